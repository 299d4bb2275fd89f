"""Writing files so that a crash, a full disk or another run never destroys a good one."""

import errno
import itertools
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from mcfit.errors import InputError, McfitError

PathLike = str | os.PathLike[str]
STANDARD_STREAM = "-"


def is_stream(path: PathLike) -> bool:
    """Tell whether `path` is standard output, a device or a pipe, which a rename must not replace."""
    if os.fspath(path) == STANDARD_STREAM:
        return True
    try:
        mode = Path(path).stat().st_mode
    except OSError:
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def check_writable(path: PathLike) -> None:
    """Raise InputError unless a binary file can be written at `path`. Leaves nothing behind."""
    if os.fspath(path) == STANDARD_STREAM:
        if sys.stdout.isatty():
            raise InputError("The output is binary, not for a terminal. Pipe it, or give -o a file name.")
        return
    if is_stream(path):
        if not os.access(path, os.W_OK):
            raise InputError(f"{path}: cannot write there (permission denied). Choose another output.")
        return
    target = _real(path)
    try:
        if target.is_dir() or os.fspath(path).endswith(os.sep):
            raise InputError(f"{path} is a folder. Give the output a file name.")
        if not target.parent.is_dir():
            raise InputError(f"{path}: there is no folder {target.parent}. Create it, or choose another.")
        probe = _temporary_name(target)
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise InputError(f"{path}: cannot write there ({_reason(error)}). Choose another output.") from None


@contextmanager
def writing(
    path: PathLike, install: Callable[[Path, Path], object] = os.replace, seekable: bool = True
) -> Iterator[BinaryIO]:
    """Yield a file whose contents reach `path` whole, or not at all.

    `install(temporary, target)` moves the finished file into place. What goes to a pipe or a device is
    held in memory until the end, unless it need not be `seekable`.
    """
    try:
        if not is_stream(path):
            with _staged(_real(path), install) as handle:
                yield handle
        else:
            with _opened_stream(path) as stream:
                buffer = BytesIO()
                yield buffer if seekable else stream
                stream.write(buffer.getbuffer())
    except BrokenPipeError:
        raise
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space, or write elsewhere." if full else "Choose another output."
        kept = "" if is_stream(path) else " Any earlier file there is unchanged."
        raise McfitError(f"{path}: could not be written ({_reason(error)}).{kept} {remedy}") from None


def back_up(path: Path) -> Path:
    """Give the file a second name, the first free one of path.1, path.2, ..., and return it."""
    for number in itertools.count(1):
        backup = path.with_name(f"{path.name}.{number}")
        with suppress(FileExistsError):
            _link_or_copy(path, backup)
            break
    return backup


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Keep other runs from renaming in `folder`, where the file system has locks.

    The lock is on the folder itself, so there is no lock file for a killed run to leave behind.
    """
    descriptor = None
    try:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        if descriptor is not None:
            # A rename survives a power cut only once its folder is flushed.
            with suppress(OSError):
                os.fsync(descriptor)
            os.close(descriptor)


@contextmanager
def _staged(target: Path, install: Callable[[Path, Path], object]) -> Iterator[BinaryIO]:
    temporary = _temporary_name(target)
    try:
        with temporary.open("x+b") as handle:
            yield handle
            handle.flush()
            os.fsync(handle.fileno())
        install(temporary, target)
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def _opened_stream(path: PathLike) -> Iterator[BinaryIO]:
    if os.fspath(path) == STANDARD_STREAM:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with Path(path).open("wb") as stream:
            yield stream


def _link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination)
    except FileExistsError:
        raise
    except OSError:
        # Memory sticks and some network shares have no hard links.
        from shutil import copy2

        destination.touch(exist_ok=False)
        try:
            copy2(source, destination)
        except BaseException:
            destination.unlink()
            raise


def _real(path: PathLike) -> Path:
    """Follow symbolic links, so that a rename replaces the file and not the link."""
    return Path(os.path.realpath(path))


def _temporary_name(target: Path) -> Path:
    return target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")


def _reason(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
