"""The folder that keeps a batch's chains, and knows which of them need no fitting again."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mcfit import __version__
from mcfit.chain.format import write_chain
from mcfit.chain.stored import StoredChain
from mcfit.errors import InputError, argument
from mcfit.files.writing import Writer, check_folder, checksum, safe_file_name
from mcfit.jobs.batch.curves import Curve, Selection
from mcfit.jobs.batch.table import CurveResult

_RECORDS = ".finished"
# Lists the last run's curves: each as the name of its chain or, if it failed, as its result.
_INDEX = "curves"


class KeptCurve(NamedTuple):
    result: CurveResult
    path: Path | None  # of its chain


class KeptBatch(NamedTuple):
    curves: list[KeptCurve]
    seed: int | None
    by: str | None
    group: str | None
    is_whole: bool


def read_folder(path: Path) -> KeptBatch:
    """Return what the last run of a batch left. With no index, that is every fit in the folder."""
    records = path / _RECORDS
    try:
        index = json.loads((records / _INDEX).read_bytes()) if (records / _INDEX).exists() else {}
        entries = index.get("curves") or sorted(f"{file.stem}.npz" for file in records.glob("*.json"))
        curves = [_kept_curve(path, entry) for entry in entries]
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{path}: some of the batch's files have changed or gone. Run the batch again to restore them."
        ) from None
    if not any(curve.path for curve in curves):
        raise InputError(f'{path} holds no batch. Give the folder that "mcfit batch" wrote, or chain files.')
    return KeptBatch(curves, _seed(records), index.get("by"), index.get("group"), index.get("is_whole", True))


def _kept_curve(folder: Path, entry: str | Mapping[str, Any]) -> KeptCurve:
    if not isinstance(entry, str):
        return KeptCurve(CurveResult(**entry), None)
    chain_path = folder / Path(entry).name
    saved = json.loads(_record_path(chain_path).read_bytes())
    if saved["checksum"] != checksum(chain_path):
        raise ValueError(entry)
    return KeptCurve(CurveResult(**saved["record"]), chain_path)


def _record_path(chain_path: Path) -> Path:
    return chain_path.parent / _RECORDS / f"{chain_path.stem}.json"


def _write_json(path: Path, value: object) -> None:
    with Writer().open(path) as handle:
        handle.write(json.dumps(value).encode())


def _seed(records: Path) -> int | None:
    with suppress(OSError, ValueError):
        return int((records / "seed").read_text())
    return None


class Folder:
    def __init__(self, path: Path, selection: Selection, overwrite: bool) -> None:
        self.path, self._records = path, path / _RECORDS
        check_folder(self._records, f"give {argument('output')} another folder")
        self.backups: list[Path] = []
        self.writer = Writer(
            selection.files, overwrite, on_backup=lambda _, backup: self.backups.append(backup)
        )
        self._taken: set[str] = set()
        self._has_changed = self._is_whole = False
        self._selection = selection
        self._listed: list[object] = []

    def earlier_seed(self) -> int | None:
        return _seed(self._records)

    def chain_path(self, label: str) -> Path:
        """Give out a name that no other curve has, even on a disk that ignores letter case."""
        name = safe_file_name(label)
        while name.casefold() in self._taken:
            label += " "
            name = safe_file_name(label)
        self._taken.add(name.casefold())
        return self.path / f"{name}.npz"

    def fingerprint(self, curve: Curve, keep: Sequence[str]) -> str:
        """Digest all that a curve's result depends on. Its place in the file is no part of that."""
        config = json.dumps(curve.config.plain)
        parts = [json.dumps([__version__, curve.label, config, list(keep)]).encode(), curve.content or b""]
        parts += [text for source in curve.files.sources.values() for text in source.files.values()]
        parts += [
            matrix.tobytes() for matrix in (*curve.files.covariances.values(), *curve.files.lookups.values())
        ]
        for table in curve.files.tables.values():
            for name in table.names:
                if name != "row" or re.search(r"(?i)\brow\b", config):
                    with suppress(InputError):  # a repeated header, which no formula can use
                        parts.append(json.dumps([name, table.labels(name).tolist()]).encode())
        return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()

    def finished(self, chain_path: Path, fingerprint: str) -> CurveResult | None:
        """Return the result of an earlier fit, if its inputs are unchanged and its chain is intact."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            saved = json.loads(_record_path(chain_path).read_bytes())
            if saved["fingerprint"] == fingerprint and saved["checksum"] == checksum(chain_path):
                return CurveResult(**saved["record"])
        return None

    def save(self, chain_path: Path, fingerprint: str, result: CurveResult, chain: StoredChain) -> None:
        self._has_changed = True
        write_chain(chain, chain_path, self.writer)
        saved = {"fingerprint": fingerprint, "checksum": checksum(chain_path), "record": result._asdict()}
        _write_json(_record_path(chain_path), saved)

    def withdraw(self, chain_path: Path) -> None:
        """Take away the earlier chain of a curve that has now failed."""
        if _record_path(chain_path).exists():
            self._has_changed = True
            self.writer.withdraw(chain_path, "chain")
            _record_path(chain_path).unlink()

    def begin(self, seed: int) -> None:
        self._records.mkdir(parents=True, exist_ok=True)
        _write_json(self._records / "seed", seed)
        self._write_index()

    def list_curve(self, result: CurveResult, chain_path: Path | None) -> None:
        self._listed.append(chain_path.name if chain_path else result._asdict())

    def finish(self) -> None:
        self._is_whole = True

    def end(self) -> None:
        """Write the index. If any chain has changed, withdraw the earlier overview and table of groups."""
        self._write_index()
        for name in ("overview.png", "groups.csv") if self._has_changed else ():
            self.writer.withdraw(self.path / name, "unnamed", keep=bool(self.backups))

    def _write_index(self) -> None:
        splits = {"by": self._selection.by, "group": self._selection.group}
        _write_json(self._records / _INDEX, {"curves": self._listed, "is_whole": self._is_whole, **splits})
