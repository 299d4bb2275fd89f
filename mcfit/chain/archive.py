"""The .npz container: named arrays in a zip, with no pickles and a limit on size."""

import io
import math
import os
import re
import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from mcfit.errors import InputError
from mcfit.files.reading import display_name
from mcfit.files.writing import STANDARD_STREAM, PathLike
from mcfit.limits import MAX_CHAIN_BYTES

_ZIP_SIGNATURE = b"PK"
_READ_BYTES = 2**24
# Zip cuts a name at NUL and may rewrite backslashes, and ".." would lead out of an unpacked folder.
_UNSAFE_IN_NAME = re.compile(r"[%\\\x00-\x1f\ud800-\udfff]|(?<=\.\.)/")


def write_arrays(handle: BinaryIO, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write arrays as numpy.savez does, under any names. Draws barely compress, so none is tried."""
    with zipfile.ZipFile(handle, "w") as archive:
        for key, array in arrays.items():
            name = _UNSAFE_IN_NAME.sub(lambda found: quote(found[0], safe="", errors="surrogatepass"), key)
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, np.asarray(array), allow_pickle=False)


def read_arrays(path: PathLike) -> dict[str, NDArray[Any]]:
    """Read every array of an .npz file, or raise InputError."""
    source = display_name(os.fspath(path))
    try:
        if os.fspath(path) == STANDARD_STREAM:
            if sys.stdin.isatty():
                raise InputError('"-" reads a chain from a pipe, not from a terminal. Give a file name.')
            return _unpack(sys.stdin.buffer, source)
        with Path(path).open("rb") as handle:
            return _unpack(handle, source)
    except FileNotFoundError:
        raise InputError(f'{source}: no such file. "mcfit run CONFIG" writes a chain.') from None
    except OSError as error:
        raise InputError(f"{source}: cannot be read ({error.strerror}). Give a chain file.") from None


def _unpack(handle: BinaryIO, source: str) -> dict[str, NDArray[Any]]:
    start = handle.read(len(_ZIP_SIGNATURE))
    if start != _ZIP_SIGNATURE:
        problem = "is not a chain file" if start else "is empty"
        raise InputError(f'{source} {problem}. Give the .npz file that "mcfit run" wrote.')
    if not handle.seekable():
        handle = _spooled(start, handle, source)
    try:
        with zipfile.ZipFile(handle) as archive:
            members = archive.infolist()
            _check_size(sum(member.file_size for member in members), source)
            return {
                unquote(member.filename.removesuffix(".npy"), errors="surrogatepass"): _read(archive, member)
                for member in members
            }
    except InputError:
        raise
    except MemoryError:
        raise InputError(f"{source} does not fit in memory. Open it on a larger machine.") from None
    except Exception as error:  # zipfile, its codecs and NumPy's header parser each raise their own kinds.
        raise InputError(
            f"{source} is cut short, damaged or not a chain file ({error}). Copy it again, or rerun the fit."
        ) from None


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with archive.open(member) as stream:
        is_first_version = npy.read_magic(stream) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(
            stream
        )
        if dtype.hasobject:
            raise ValueError(f"{member.filename} holds pickled objects, which are never opened")
        # NumPy allocates what the header claims, so the claim must match the size already checked.
        if not dtype.itemsize or math.prod(shape) * dtype.itemsize != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} is not the size that its header gives")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def _spooled(start: bytes, stream: BinaryIO, source: str) -> BinaryIO:
    """Hold a pipe's contents in memory, since a zip is read from its end."""
    buffer = io.BytesIO()
    buffer.write(start)
    while block := stream.read(_READ_BYTES):
        buffer.write(block)
        _check_size(buffer.tell(), source)
    return buffer


def _check_size(size: int, source: str) -> None:
    if size > MAX_CHAIN_BYTES:
        raise InputError(
            f"{source} unpacks to more than the limit of {MAX_CHAIN_BYTES / 2**30:g} GiB. "
            'Rerun the fit with a larger "thin".'
        )
