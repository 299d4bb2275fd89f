"""The folder that keeps a batch's chains, and knows which of them need no fitting again."""

import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mcfit import __version__
from mcfit.chain.format import write_chain
from mcfit.chain.stored import StoredChain
from mcfit.errors import InputError, argument
from mcfit.files.writing import Writer, check_folder, checksum, safe_file_name
from mcfit.jobs.batch.curves import Curve
from mcfit.jobs.batch.table import CurveResult


class Folder:
    def __init__(self, path: Path, inputs: Sequence[str], overwrite: bool) -> None:
        self.path, self._records = path, path / ".finished"
        check_folder(self._records, f"give {argument('output')} another folder")
        self.backups: list[Path] = []
        self.writer = Writer(inputs, overwrite, on_backup=lambda _, backup: self.backups.append(backup))
        self._taken: set[str] = set()
        self._has_changed = False

    def earlier_seed(self) -> int | None:
        with suppress(OSError, ValueError):
            return int((self._records / "seed").read_text())
        return None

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
            saved = json.loads(self._record_path(chain_path).read_bytes())
            if saved["fingerprint"] == fingerprint and saved["checksum"] == checksum(chain_path):
                return CurveResult(**saved["record"])
        return None

    def save(self, chain_path: Path, fingerprint: str, result: CurveResult, chain: StoredChain) -> None:
        self._has_changed = True
        write_chain(chain, chain_path, self.writer)
        saved = {"fingerprint": fingerprint, "checksum": checksum(chain_path), "record": result._asdict()}
        with Writer().open(self._record_path(chain_path)) as handle:
            handle.write(json.dumps(saved).encode())

    def withdraw(self, chain_path: Path) -> None:
        """Take away the earlier chain of a curve that has now failed."""
        if self._record_path(chain_path).exists():
            self._has_changed = True
            self.writer.withdraw(chain_path, "chain")
            self._record_path(chain_path).unlink()

    def begin(self, seed: int) -> None:
        self._records.mkdir(parents=True, exist_ok=True)
        with Writer().open(self._records / "seed") as handle:
            handle.write(f"{seed}\n".encode())

    def end(self) -> None:
        """An earlier overview and table of groups go the way of the chains that they show."""
        for name in ("overview.png", "groups.csv") if self._has_changed else ():
            self.writer.withdraw(self.path / name, "unnamed", keep=bool(self.backups))

    def _record_path(self, chain_path: Path) -> Path:
        return self._records / f"{chain_path.stem}.json"
