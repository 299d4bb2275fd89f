"""What `import mcfit` offers. Each call hands Python values to the job that the command of its name runs."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcfit.chain.format import meta_text, read_chain, write_chain
from mcfit.chain.stored import StoredChain
from mcfit.errors import InputError
from mcfit.files.writing import PathLike, Writer
from mcfit.records import Summary


class Chain(StoredChain):
    """Posterior draws (chain, draw, parameter). `chain["tau"]` gives one name's (chain, draw)."""

    @property
    def meta(self) -> dict[str, Any]:
        """The file's `meta`, as plain values."""
        return json.loads(meta_text(self.record))

    def summary(self, interval: float | None = None, hdi: bool = False) -> Summary:
        """Return statistics, diagnostics and notes, as the JSON fields of `mcfit summarize`."""
        from mcfit.analysis.summary import summarize

        return summarize(self, interval, hdi)

    def save(self, path: PathLike, overwrite: bool = False) -> Path | None:
        """Write the chain ("-" is standard output). Return where an existing file went, if it was kept."""
        backups: list[Path] = []
        write_chain(
            self, path, Writer(overwrite=overwrite, on_backup=lambda _, backup: backups.append(backup))
        )
        return backups[0] if backups else None


def run(
    config: str | os.PathLike[str] | Mapping[str, Any],
    data: Any = None,
    *,
    seed: int | None = None,
    prior_only: bool = False,
    jobs: int | None = None,
) -> Chain:
    """Sample the posterior that a config file, or a dict with the same keys, describes.

    `data` replaces the config's data: a path, a dict of columns, or a DataFrame. Bad input raises
    `InputError`. A run that did not converge still returns its chain, so check `summary()["converged"]`.
    """
    from mcfit.config.read import read_config
    from mcfit.jobs.run import fit
    from mcfit.model.load import load_model, read_files
    from mcfit.tables.table import ArrayTable
    from mcfit.workers import available_cores

    is_path = isinstance(data, str | os.PathLike)
    settings = read_config(
        config, [] if seed is None else [("seed", seed)], data=os.fspath(data) if is_path else None
    )
    tables = {} if data is None or is_path else {"": ArrayTable("the data", data)}
    if tables and settings.datasets[0].table_name:
        raise InputError(f'{settings.source}: with "datasets", each names its own data file.')
    loaded = load_model(settings, read_files(settings, tables))
    return Chain(**vars(fit(loaded, jobs=jobs or available_cores(), prior_only=prior_only).chain))


def load(path: PathLike) -> Chain:
    """Read a chain file ("-" is standard input). Nothing in the file is ever run."""
    return Chain(**vars(read_chain(path)))
