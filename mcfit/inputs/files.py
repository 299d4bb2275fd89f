"""Read tables and matrices from files."""

import csv
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from mcfit.inputs.content import decode, display_name, read_bytes
from mcfit.inputs.settings import DataSource
from mcfit.inputs.table import ArrayTable, Table

__all__ = ["read_bytes", "read_matrix", "read_table"]


def read_table(source: DataSource, needed: Collection[str] = (), content: bytes | None = None) -> Table:
    content = read_bytes(source.file, source.place) if content is None else content
    name = display_name(source.file)
    header, *rows = csv.reader(decode(content, name, source.encoding).strip().splitlines())
    labels = dict(zip(header, zip(*rows, strict=True), strict=True))
    numbers = {}
    for key, column in labels.items():
        try:
            numbers[key] = np.array(column, dtype=np.float64)
        except ValueError:
            continue
    return ArrayTable(name, numbers, labels, np.arange(len(rows)) + 2)


def read_matrix(file: str, place: str, content: bytes | None = None) -> NDArray[np.float64]:
    content = read_bytes(file, place) if content is None else content
    return np.loadtxt(decode(content, file).replace(",", " ").splitlines(), ndmin=2)
