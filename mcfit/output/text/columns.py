"""Whole columns as CSV, with every digit."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from mcfit.files.writing import PathLike, writing
from mcfit.output.text.escaping import csv_text

# Rows are turned into text in blocks of this many, which bounds the memory.
_BLOCK_ROWS = 20_000
_NUMBER = re.compile(r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?", re.ASCII)


def write_columns(columns: Mapping[str, np.ndarray], path: PathLike) -> None:
    """Write columns of numbers or text ("-" is standard output). NaN is an empty cell."""
    with writing(path, seekable=False) as handle:
        handle.write(f"{','.join(map(csv_text, columns))}\n".encode())
        for first in range(0, max(map(len, columns.values())), _BLOCK_ROWS):
            cells = (_cells(column[first : first + _BLOCK_ROWS]) for column in columns.values())
            handle.write("\n".join([*map(",".join, zip(*cells, strict=True)), ""]).encode())


def _cells(values: np.ndarray) -> Iterable[str]:
    if values.dtype.kind == "U":
        # A label such as -5 is no formula to a spreadsheet, and must read back as it was.
        texts = {text: text if _NUMBER.fullmatch(text) else csv_text(text) for text in set(values.tolist())}
        return map(texts.__getitem__, values.tolist())
    if (np.abs(values) < 1e15).all() and (values == np.rint(values)).all():
        return map(str, values.astype(np.int64).tolist())
    cells = map(repr, values.tolist())
    return ("" if cell == "nan" else cell for cell in cells) if np.isnan(values).any() else cells
