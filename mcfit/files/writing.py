"""The one way that files are written: whole or not at all, and never at the cost of a file that matters."""

import errno
import itertools
import json
import os
import re
import stat
import sys
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, Literal

from mcfit.errors import InputError, McfitError, argument, system_reason
from mcfit.files.reading import FILES_READ, identity

PathLike = str | os.PathLike[str]
# What is being written decides which earlier file at the same path it may replace:
#   "named"    a result at a path that the user typed: any, but a chain, a workbook, data or a read-only file
#   "unnamed"  a result at a path that mcfit chose, such as a figure: one that mcfit wrote and nobody changed
#   "chain"    only a checkpoint of the same run
FileKind = Literal["named", "unnamed", "chain"]

STANDARD_STREAM = "-"

# In a folder with "unnamed" files, this holds their checksums.
_CHECKSUMS = ".mcfit"
_LONGEST_FILE_NAME = 50
_DEVICE_ON_WINDOWS = r"(?i)(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³])(\..*)?"
# Windows cannot replace a file while another program reads it.
_WAITS_FOR_READERS = (0.01, 0.1, 0.5, 1, 2, 4, 8)


class Writer:
    """Writes one job's files. An earlier file that may not be replaced is kept as NAME.1, NAME.2, ...

    `overwrite` does without the backup of a "named" file or a chain.
    A file that the job has read is refused even so, and so are any further `inputs`.
    `data_names` are the names of data files that it knows of, wherever they are.
    """

    def __init__(
        self,
        inputs: Iterable[PathLike] = (),
        overwrite: bool = False,
        data_names: Collection[str] = (),
        on_backup: Callable[[Path, Path], None] = lambda path, backup: None,
    ) -> None:
        self._inputs = {identity(path) for path in inputs if not is_stream(path)}
        self._overwrite, self._data_names, self._on_backup = overwrite, set(data_names), on_backup
        self._written: dict[Path, object] = {}

    def spare(self, data_names: Iterable[str]) -> None:
        self._data_names.update(data_names)

    def check(self, path: PathLike, binary: bool = False) -> None:
        """Raise InputError unless a file can be written at `path`. Leaves nothing behind."""
        if is_standard_output(path):
            if binary and sys.stdout.isatty():
                output = argument("output")
                raise InputError(
                    f"The output is binary, not for a terminal. Pipe it, or give {output} a file name."
                )
            return
        if (found := identity(path)) and (found in self._inputs or found in FILES_READ):
            raise InputError(f"{path} is an input of this command. Give {argument('output')} another name.")
        try:
            _probe(path)
        except OSError as error:
            raise InputError(
                f"{path}: cannot write there ({system_reason(error)}). Choose another output."
            ) from None

    @contextmanager
    def open(self, path: PathLike, kind: FileKind = "named", binary: bool = False) -> Iterator[BinaryIO]:
        """Yield a file whose contents reach `path` whole, or not at all.

        Text flows to a pipe as it is written. A `binary` format may need to seek, so it is sent at the end.
        """
        self.check(path, binary)
        with _failures_explained(path):
            if is_stream(path):
                with _opened_stream(path) as stream:
                    buffer = BytesIO()
                    yield buffer if binary else stream
                    stream.write(buffer.getbuffer())
                return
            target = _real(path)
            with _staged(target) as (handle, temporary):
                yield handle
                _flush(handle)
                with _folder_lock(target.parent):
                    is_checkpoint = target in self._written and self._is_replaceable(target, "chain")
                    backup = self._kept(target, kind)
                    _rename(temporary, target)
                    self._written[target] = identity(target)
                    if kind == "unnamed":
                        _record_checksum(target)
                    if kind == "chain" and not is_checkpoint:
                        _move_figures(Path(path), backup)
        if backup:
            self._on_backup(Path(path), backup)

    def withdraw(self, path: Path, kind: FileKind, keep: bool = False) -> None:
        """Take away a result that is out of date and has no successor. `keep` insists on a backup."""
        if not (target := _real(path)).is_file():
            return
        self.check(path)
        with _failures_explained(path), _folder_lock(target.parent):
            backup = self._kept(target, kind, keep)
            target.unlink()
            if kind == "chain":
                _move_figures(path, backup)
        if backup:
            self._on_backup(path, backup)

    def _kept(self, target: Path, kind: FileKind, keep: bool = False) -> Path | None:
        """Give a file that may not be replaced a second name, and return that."""
        if not target.is_file() or (not keep and self._is_replaceable(target, kind)):
            return None
        for number in itertools.count(1):
            backup = target.with_name(f"{target.name}.{number}")
            with suppress(FileExistsError):
                if not (kind == "chain" and figure_folder(backup).exists()):
                    _link_or_copy(target, backup)
                    break
        return backup

    def _is_replaceable(self, target: Path, kind: FileKind) -> bool:
        if target in self._written:  # Another run may have written there since.
            return identity(target) == self._written[target]
        status = target.stat()
        if kind == "unnamed":
            return _is_unchanged(target)
        if self._overwrite or not status.st_size:
            return True
        if kind == "chain":
            return False
        with target.open("rb") as handle:
            is_zip = handle.read(2) == b"PK"
        return not (is_zip or target.name in self._data_names or not status.st_mode & stat.S_IWUSR)


def is_standard_output(path: PathLike) -> bool:
    return os.fspath(path) in (STANDARD_STREAM, "/dev/stdout")


def is_stream(path: PathLike) -> bool:
    """Tell whether `path` is a standard stream, a device or a pipe, which a rename must not replace."""
    if is_standard_output(path):
        return True
    try:
        mode = Path(path).stat().st_mode
    except (OSError, ValueError):
        return False
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def check_folder(folder: Path, remedy: str) -> None:
    """Raise InputError unless files can be written in `folder`, once it is made. Leaves nothing behind."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, where a folder is needed. Move it, or {remedy}.")
    try:
        _probe(existing / _CHECKSUMS)
    except OSError:
        raise InputError(f"{folder}: cannot write in that folder. Allow it, or {remedy}.") from None


def figure_folder(chain_path: PathLike) -> Path:
    """Return where a chain's figures go: chain_plots for chain.npz, and chain_plots.1 for chain.npz.1."""
    path = Path("chain" if os.fspath(chain_path) == STANDARD_STREAM else chain_path)
    if path.suffix[1:].isdigit() and Path(path.stem).suffix:
        return path.with_name(f"{Path(path.stem).stem}_plots{path.suffix}")
    return path.with_name(f"{path.stem}_plots")


def safe_file_name(text: str) -> str:
    """Make any text one file name. Text that had to change gets a checksum, to stay apart from others."""
    name = re.sub(r"[^\w.-]+", "_", text).strip("._-")[:_LONGEST_FILE_NAME]
    if re.fullmatch(_DEVICE_ON_WINDOWS, name):
        name = f"_{name}"
    return name if name and name == text else f"{name}_{zlib.crc32(text.encode(errors='replace')):08x}"


def _move_figures(chain_path: Path, backup: Path | None) -> None:
    """Move a replaced chain's figures beside its backup, or delete them if it has none."""
    folder = figure_folder(chain_path)
    if not folder.is_dir():
        return
    # A temporary file is a figure that another run is still writing.
    for path in [path for path in folder.iterdir() if path.suffix != ".tmp"]:
        if backup:
            moved = folder.with_name(folder.name + backup.suffix)
            moved.mkdir(exist_ok=True)
            with suppress(OSError):
                path.rename(moved / path.name)
        elif _is_unchanged(path):
            path.unlink()
    with suppress(OSError):
        if [path.name for path in folder.iterdir()] == [_CHECKSUMS]:
            (folder / _CHECKSUMS).unlink()
        folder.rmdir()


def checksum(path: Path) -> int:
    total = 0
    with path.open("rb") as handle:
        while block := handle.read(2**20):
            total = zlib.crc32(block, total)
    return total


def _checksums(folder: Path) -> dict[str, int]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / _CHECKSUMS).read_bytes()))
    return {}


def _is_unchanged(path: Path) -> bool:
    recorded = _checksums(path.parent).get(path.name)
    return recorded is not None and path.is_file() and recorded == checksum(path)


def _record_checksum(path: Path) -> None:
    """Losing this record costs only a needless backup, so it is written without precautions."""
    with suppress(OSError):
        (path.parent / _CHECKSUMS).write_text(
            json.dumps(_checksums(path.parent) | {path.name: checksum(path)})
        )


def _probe(path: PathLike) -> None:
    if is_stream(path):
        if not os.access(path, os.W_OK):
            raise PermissionError("permission denied")
        return
    target = _real(path)
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
        raise InputError(f"{path} is a folder. Give the output a file name.")
    if not target.parent.is_dir():
        raise InputError(f"{path}: there is no folder {target.parent}. Create it, or choose another.")
    with _staged(target):
        pass


@contextmanager
def _failures_explained(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space, or write elsewhere." if full else "Choose another output."
        kept = "" if is_stream(path) else " Any earlier file there is unchanged."
        raise McfitError(f"{path}: could not be written ({system_reason(error)}).{kept} {remedy}") from None


@contextmanager
def _staged(target: Path) -> Iterator[tuple[BinaryIO, Path]]:
    """Yield a temporary file beside `target`, as private as that is, and remove it unless it was renamed."""
    temporary = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        with temporary.open("x+b") as handle:
            with suppress(OSError):  # There may be no earlier file, or no permissions on this disk.
                earlier = target.stat()
                temporary.chmod(stat.S_IMODE(earlier.st_mode))
                if sys.platform != "win32":
                    os.chown(temporary, -1, earlier.st_gid)
            yield handle, temporary
    finally:
        with suppress(OSError):
            temporary.unlink()


def _flush(handle: BinaryIO) -> None:
    handle.flush()
    os.fsync(handle.fileno())
    handle.close()


def _rename(temporary: Path, target: Path) -> None:
    for seconds in _WAITS_FOR_READERS if sys.platform == "win32" else ():
        with suppress(PermissionError):
            temporary.replace(target)
            return
        time.sleep(seconds)
    temporary.replace(target)


@contextmanager
def _folder_lock(folder: Path) -> Iterator[None]:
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
def _opened_stream(path: PathLike) -> Iterator[BinaryIO]:
    if is_standard_output(path):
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
