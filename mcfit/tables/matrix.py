"""Read a covariance matrix."""

import math
import re
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.errors import InputError
from mcfit.tables.cells import Conventions, text_numbers
from mcfit.tables.layout.delimiters import split, split_lines
from mcfit.tables.layout.page import COMMENT, EMPTY, FAULTY, NUMBER, patterns_of


def from_array(value: Any, name: str) -> FloatArray:
    try:
        matrix = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not np.isfinite(matrix).all():
        raise InputError(f"{name} is no square matrix. Give N rows of N finite numbers.")
    return matrix


def from_text(text: str, name: str) -> FloatArray:
    """Read a square of numbers, with or without labels, or N and then N² numbers."""
    texts, numbers = split_lines(text)
    delimiter = _delimiter(texts)
    patterns = patterns_of(texts, delimiter)
    indices = [index for index, pattern in enumerate(patterns) if NUMBER in pattern or FAULTY in pattern]
    rows = [split(texts[index], delimiter) for index in indices]
    if len(rows) > 1 and len(rows[0]) == len(rows) and not rows[0][0]:  # numbered rows and columns
        indices, rows = indices[1:], [row[1:] for row in rows[1:]]
    elif all(patterns[index][0] not in (NUMBER, FAULTY, EMPTY) for index in indices):  # named rows
        rows = [row[1:] for row in rows]
    rows = [[cell for cell in row if cell] for row in rows]
    cells = [cell for row in rows for cell in row]
    values = text_numbers(cells, Conventions()).values if cells else np.empty(0)
    if np.isnan(values).any():
        bad = int(np.isnan(values).argmax())
        line = np.repeat([numbers[index] for index in indices], [len(row) for row in rows])[bad]
        raise InputError(f'{name}, line {line}: "{cells[bad]}" is not a number. Correct it.')
    return _square(values, [len(row) for row in rows], name)


def _delimiter(texts: list[str]) -> str:
    sample = "\n".join(text for text in texts[-5:] if not text.startswith(COMMENT))
    if ";" in sample:
        return ";"
    return "," if "," in sample and not re.search(r"\d[ \t]+[-+.\d]", sample) else " "


def _square(values: FloatArray, widths: list[int], name: str) -> FloatArray:
    if widths and set(widths) == {len(widths)}:
        return values.reshape(len(widths), -1)
    size = math.isqrt(max(len(values) - 1, 0))
    if size and len(values) == size**2 + 1 and values[0] == size:
        return values[1:].reshape(size, size)
    raise InputError(
        f"{name} has {len(values):,} numbers on {len(widths):,} lines, which is no square matrix. "
        "Give N lines of N numbers, or N and then N² numbers."
    )
