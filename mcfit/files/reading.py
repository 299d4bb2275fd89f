"""The bytes of a file, and their text."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import IO

from mcfit.errors import InputError, argument, listing, suggestion
from mcfit.limits import MAX_FILE_BYTES, MAX_UNPACKED_BYTES

_CHUNK_BYTES = 1 << 24
# The module that opens each, by how a file begins.
_PACKINGS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "lzma", b"PK\x03\x04": "zip"}
_PACKINGS |= {b"BZh%d1AY&SY" % level: "bz2" for level in range(1, 10)}

# The identity of every file read so far. No output may replace one, by whatever key it came to be read.
FILES_READ: set[object] = set()


def identity(path: str | os.PathLike[str]) -> object:
    """Tell files apart under any name; None if there is none. A deleted file's inode is soon reused."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def display_name(file: str) -> str:
    return "standard input" if file == "-" else file


def _prefix(place: str) -> str:
    return f"{place}: " if place else ""


def read_bytes(file: str, place: str, limit: int | None = None) -> bytes:
    """Return a file's content; "-" is standard input, and `place` is where the file was named."""
    limit = limit or MAX_FILE_BYTES
    if not file:
        raise InputError(
            f'{_prefix(place)}no data file is named. Add "data: FILE" or give {argument("data")}.'
        )
    try:
        content = _read_up_to(file, limit)
    except (OSError, ValueError) as error:
        raise InputError(_prefix(place) + _unreadable(file, error)) from None
    if content is None:
        raise InputError(f"{_prefix(place)}{display_name(file)} is larger than the limit of {limit:,} bytes.")
    return content


def _read_up_to(file: str, limit: int) -> bytes | None:
    if file == "-":
        return _read_stream(sys.stdin.buffer, limit)
    path = Path(file)
    if path.is_file():
        FILES_READ.add(identity(path))
        return path.read_bytes() if path.stat().st_size <= limit else None
    with path.open("rb") as stream:  # a pipe has no size to ask for
        return _read_stream(stream, limit)


def _read_stream(stream: IO[bytes] | BufferedIOBase, limit: int) -> bytes | None:
    """Return all that a stream holds, or None as soon as that is more than `limit`."""
    chunks, size = [], 0
    while chunk := stream.read(_CHUNK_BYTES):
        size += len(chunk)
        if size > limit:
            return None
        chunks.append(chunk)
    return b"".join(chunks)


def _unreadable(file: str, error: Exception) -> str:
    path = Path(file)
    if isinstance(error, FileNotFoundError):
        return f"there is no file {file}.{suggestion(path.name, _neighbours(path))}"
    if isinstance(error, IsADirectoryError):
        return f"{file} is a folder. Name a file in it."
    return f"cannot read {file}: {getattr(error, 'strerror', None) or error}."


def _neighbours(path: Path) -> list[str]:
    try:
        return [other.name for other in path.parent.iterdir()]
    except OSError:
        return []


def unpack(content: bytes, name: str) -> bytes:
    """Return what gzip, bzip2, xz or a zip of one file holds, and any other content as it is."""
    kind = next((kind for start, kind in _PACKINGS.items() if content.startswith(start)), None)
    if kind is None:
        return content
    with unpacking(name, kind):
        stream = _only_member(content, name) if kind == "zip" else import_module(kind).open(BytesIO(content))
        unpacked = content if stream is None else _read_stream(stream, MAX_UNPACKED_BYTES)
    check_unpacked_size(MAX_UNPACKED_BYTES + 1 if unpacked is None else len(unpacked), name)
    return unpacked or b""


@contextmanager
def unpacking(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception:  # each library has errors of its own
        kind = {"lzma": "xz"}.get(kind, kind)
        raise InputError(f"{name} is a damaged or incomplete {kind} file. Copy or pack it again.") from None


def _only_member(content: bytes, name: str) -> IO[bytes] | None:
    """Open the one file in a zip archive. Workbooks and NumPy's .npz are zips too, and give None."""
    from zipfile import ZipFile

    archive = ZipFile(BytesIO(content))
    # macOS adds hidden files of its own.
    members = [each for each in archive.namelist() if not each.endswith("/") and Path(each).name[:1] != "."]
    if {"[Content_Types].xml", "content.xml"} & set(members) or all(
        each.endswith(".npy") for each in members
    ):
        return None
    if len(members) > 1:
        raise InputError(
            f"{name} holds several files: {listing(members)}. Unpack it, and name the one to read."
        )
    if archive.getinfo(members[0]).flag_bits & 1:
        raise InputError(f"{name} needs a password. Unpack it first.")
    return archive.open(members[0])


def check_unpacked_size(size: int, name: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(f"{name} unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes.")


def decode(content: bytes, name: str, encoding: str | None = None) -> str:
    """Return the text, with no byte-order mark and with every line ended by a bare newline."""
    text = _decode_as(content, name, encoding) if encoding else _decode_unknown(content, name)
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if (zero := text.find("\0")) >= 0:
        line = text.count("\n", 0, zero) + 1
        raise InputError(
            f"{name}, line {line}: there is a zero byte, which is not text. Remove it, or save the file as "
            'UTF-8. For UTF-16 data with no byte-order mark, set "encoding: utf-16-le" under "data".'
        )
    return text.removeprefix("\ufeff").removesuffix("\x1a")  # DOS programs end a file with Ctrl-Z


def drop_zero_width(text: str) -> str:
    """Drop the zero-width spaces of text from the web, and the byte-order marks of files that were joined."""
    return text.replace("\ufeff", "").replace("\u200b", "")


def _decode_as(content: bytes, name: str, encoding: str) -> str:
    try:
        return content.decode(encoding)
    except (UnicodeError, LookupError):
        raise InputError(f'{name} is not {encoding} text. Change or remove "encoding".') from None


def _decode_unknown(content: bytes, name: str) -> str:
    from charset_normalizer import from_bytes

    # Its scores are made for prose, and can rank "âˆ’1" above "−1". Given one character to score, it
    # goes by the byte-order mark, then by whether all of the content is valid UTF-8.
    best = from_bytes(
        content,
        steps=1,
        chunk_size=1,
        threshold=float("inf"),
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        preemptive_behaviour=False,
    ).best()
    if best is None:
        raise InputError(
            f"{name} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8 or, "
            'for a data file, give "encoding" under "data".'
        )
    return str(best)
