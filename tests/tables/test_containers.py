"""NumPy's files, JSON and packed files."""

import bz2
import io
import json
import lzma
import zipfile

import numpy as np
import pytest

from tests.support.read_tables import POSITIONS, ROWS, X, Y, message, read

TEXT = ("x,y\n" + ROWS).encode()
RECORDS = [{"x": x, "y": y} for x, y in zip(X, Y, strict=True)]


def saved(save, *arrays, **named):
    save(stream := io.BytesIO(), *arrays, **named)
    return stream.getvalue()


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


FORMATS = {
    "npy": (saved(np.save, np.column_stack([X, Y])), POSITIONS),
    "npy of rows": (saved(np.save, np.array([X, Y])), {"transpose": True, **POSITIONS}),
    "npy of records": (saved(np.save, np.rec.fromarrays([X, Y], names="x,y")), {}),
    "npz": (saved(np.savez_compressed, x=X, y=Y, gain=10), {}),
    "records": (json.dumps(RECORDS), {}),
    "columns": (json.dumps({"x": X, "y": Y, "unit": "s"}), {}),
    "nested": (json.dumps({"settings": {"gain": 10}, "data": RECORDS}, indent=2), {}),
    "records beside limits": (json.dumps({"x": [0, 1], "y": [0, 9], "data": RECORDS}), {}),
    "rows of text": (json.dumps([[str(x), str(y)] for x, y in zip(X, Y, strict=True)]), POSITIONS),
    "records by their index": (json.dumps(dict(enumerate(RECORDS))), {}),
    "records with a schema": (json.dumps({"schema": {"fields": [{"name": "x"}]}, "data": RECORDS}), {}),
    "a record a line": ("\n".join(map(json.dumps, RECORDS)), {}),
    "bz2": (bz2.compress(TEXT), {}),
    "xz": (lzma.compress(TEXT), {}),
    "zip": (zipped({"run/a.csv": TEXT, "__MACOSX/._a.csv": b"\0"}), {}),
}


@pytest.mark.parametrize("name", FORMATS)
def test_formats(name):
    content, keys = FORMATS[name]
    table = read(content, **keys)
    assert (table.numbers("x").tolist(), table.numbers("y").tolist()) == (X, Y)


REFUSED = {
    "Parquet": b"PAR1\0\0",
    "HDF5": b"\x89HDF\r\n",
    "FITS": b"SIMPLE  =  T",
    "MATLAB": b"MATLAB 5.0 MAT-file",
    "XML": b'<?xml version="1.0"?>\n<a>1 2</a>',
    "several files: a.csv and b.csv": zipped({"a.csv": TEXT, "b.csv": TEXT}),
    "Python objects": saved(np.save, np.array([{}, {}])),
    "not valid JSON": json.dumps(RECORDS)[:-1],
    "several, under a and b": json.dumps({"a": RECORDS, "b": RECORDS}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_read_is_named(cause):
    assert cause in message(REFUSED[cause])
