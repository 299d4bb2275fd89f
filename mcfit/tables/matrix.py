"""Read a covariance matrix."""

import math
import re

import numpy as np
from numpy.typing import NDArray

from mcfit.errors import InputError
from mcfit.tables.cells import Conventions, text_numbers
from mcfit.tables.layout.dialect import COMMENT, patterns_of, shapes_of, split, split_lines
from mcfit.tables.layout.kinds import EMPTY, NUMBER, TYPO


def parse_matrix(text: str, name: str) -> NDArray[np.float64]:
    """Read a square of numbers, with or without labels, or N and then N² numbers."""
    lines = split_lines(text)
    delimiter = _delimiter(lines.texts)
    patterns = patterns_of(shapes_of(lines.texts), delimiter)
    indices = [index for index, pattern in enumerate(patterns) if NUMBER in pattern or TYPO in pattern]
    rows = [split(lines.texts[index], delimiter) for index in indices]
    if len(rows) > 1 and len(rows[0]) == len(rows) and not rows[0][0]:  # numbered rows and columns
        indices, rows = indices[1:], [row[1:] for row in rows[1:]]
    elif all(patterns[index][0] not in (NUMBER, TYPO, EMPTY) for index in indices):  # named rows
        rows = [row[1:] for row in rows]
    rows = [[cell for cell in row if cell] for row in rows]
    cells = [cell for row in rows for cell in row]
    values = text_numbers(cells, Conventions()).values if cells else np.empty(0)
    if np.isnan(values).any():
        bad = int(np.isnan(values).argmax())
        line = np.repeat([lines.numbers[index] for index in indices], [len(row) for row in rows])[bad]
        raise InputError(f'{name}, line {line}: "{cells[bad]}" is not a number. Correct it.')
    return _square(values, [len(row) for row in rows], name)


def _delimiter(texts: list[str]) -> str:
    sample = "\n".join(text for text in texts[-5:] if not text.startswith(COMMENT))
    if ";" in sample:
        return ";"
    return "," if "," in sample and not re.search(r"\d[ \t]+[-+.\d]", sample) else " "


def _square(values: NDArray[np.float64], widths: list[int], name: str) -> NDArray[np.float64]:
    if widths and set(widths) == {len(widths)}:
        return values.reshape(len(widths), -1)
    size = math.isqrt(max(len(values) - 1, 0))
    if size and len(values) == size**2 + 1 and values[0] == size:
        return values[1:].reshape(size, size)
    raise InputError(
        f"{name} has {len(values):,} numbers on {len(widths):,} lines, which is no square matrix. "
        "Give N lines of N numbers, or N and then N² numbers."
    )
