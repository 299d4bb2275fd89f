"""Opening and saving chains, without loading what only a fit needs."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mcfit.chain.format import ChainWriter, read_chain
from mcfit.chain.stored import StoredChain
from mcfit.errors import InputError
from mcfit.files.writing import STANDARD_STREAM, PathLike, check_writable, is_stream

__all__ = [
    "ChainWriter",
    "StoredChain",
    "check_folder",
    "check_spares",
    "check_writable",
    "is_stream",
    "load_chain",
]


def load_chain(path: PathLike, burn: int | None = None, thin: int | None = None) -> StoredChain:
    return read_chain(path).trimmed(burn, thin)


def check_spares(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse an output that is one of the job's own inputs, under any name."""
    for path in inputs:
        with suppress(OSError):
            if not is_stream(output) and os.fspath(path) != STANDARD_STREAM and Path(output).samefile(path):
                raise InputError(f"{output} is an input of this command. Give -o another name.")


def check_folder(folder: Path, remedy: str) -> None:
    """Raise InputError unless files can be written in `folder`, once it is made. Leaves nothing behind."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, where a folder is needed. Move it, or {remedy}.")
    try:
        check_writable(existing / ".mcfit-probe")
    except InputError:
        raise InputError(f"{folder}: cannot write in that folder. Allow it, or {remedy}.") from None
