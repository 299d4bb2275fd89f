"""The folder that keeps a batch's chains, and knows which of them need no fitting again."""

import hashlib
import json
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mcfit import __version__
from mcfit.chain.format import ChainWriter
from mcfit.chain.stored import StoredChain
from mcfit.errors import InputError
from mcfit.files.writing import writing
from mcfit.jobs.batch.curves import Curve
from mcfit.jobs.batch.task import Record
from mcfit.jobs.chains import check_folder
from mcfit.output.text.escaping import safe_file_name


class Folder:
    def __init__(self, path: Path, overwrite: bool) -> None:
        self.path = path
        self._records = path / ".finished"
        check_folder(self._records, "give -o another folder")
        self._overwrite = overwrite
        self._taken: set[str] = set()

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
        parts += [source.text for source in curve.files.sources.values()]
        parts += [matrix.tobytes() for matrix in curve.files.covariances.values()]
        for table in curve.files.tables.values():
            for name in table.names:
                if name != "row" or re.search(r"(?i)\brow\b", config):
                    with suppress(InputError):  # a repeated header, which no formula can use
                        parts.append(json.dumps([name, table.labels(name).tolist()]).encode())
        return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()

    def finished(self, chain_path: Path, fingerprint: str) -> Record | None:
        """Return the record of an earlier fit, if its inputs are unchanged and its chain is intact."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            saved = json.loads(self._record_path(chain_path).read_bytes())
            if saved["fingerprint"] == fingerprint and saved["checksum"] == _checksum(chain_path):
                return Record(**saved["record"])
        return None

    def save(self, chain_path: Path, fingerprint: str, record: Record, chain: StoredChain) -> None:
        ChainWriter(chain_path, self._overwrite).write(chain, final=True)
        saved = {"fingerprint": fingerprint, "checksum": _checksum(chain_path), "record": record._asdict()}
        with writing(self._record_path(chain_path)) as handle:
            handle.write(json.dumps(saved).encode())

    def begin(self, seed: int) -> None:
        self._records.mkdir(parents=True, exist_ok=True)
        with writing(self._records / "seed") as handle:
            handle.write(f"{seed}\n".encode())

    def _record_path(self, chain_path: Path) -> Path:
        return self._records / f"{chain_path.stem}.json"


def _checksum(path: Path) -> int:
    return zlib.crc32(path.read_bytes())
