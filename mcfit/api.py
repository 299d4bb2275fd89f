"""What `import mcfit` offers. Each call hands Python values to the job that the command of its name runs.

A call imports its job only when it is made, so that a small fit does not wait for the others.
"""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mcfit.chain.format import meta_text, read_chain, write_chain
from mcfit.chain.stored import StoredChain
from mcfit.config.read import read_config
from mcfit.config.settings import Config
from mcfit.errors import InputError
from mcfit.files.writing import PathLike, Writer
from mcfit.records import Comparison, Description, Optimum, Summary, plain
from mcfit.workers import available_cores
from mcfit.workers.threads import blas_limited

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ConfigLike = PathLike | Mapping[str, Any]
# A path, a DataFrame, a dict of columns, a record array or a two-dimensional array.
DataLike = Any
# A formula, a list of equations, or a function.
ModelLike = str | Sequence[str] | Callable[..., ArrayLike]
NamedArrays = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Chain(StoredChain):
    """Posterior draws (chain, draw, parameter). `chain["tau"]` gives one name's (chain, draw)."""

    # The user's own, which alone may say what code to run. It is never saved.
    _config: Config | None = None

    @property
    def meta(self) -> dict[str, Any]:
        """The file's `meta`, as plain values."""
        return json.loads(meta_text(self.record))

    def summary(self, interval: float | None = None, hdi: bool = False) -> Summary:
        """Return statistics, diagnostics and notes, as the JSON fields of `mcfit summarize`."""
        from mcfit.analysis.summary import summarize

        return summarize(self, interval, hdi)

    def __str__(self) -> str:
        from mcfit.output.text.summary import render_summary

        return render_summary(self.summary()).rstrip()

    def _repr_html_(self) -> str:
        from mcfit.output.report.pages import summary_html

        return summary_html(self.summary())

    def predict(
        self,
        data: DataLike = None,
        *,
        at: Mapping[str, ArrayLike] | None = None,
        expression: str | None = None,
        dataset: str | None = None,
        interval: float | None = None,
        **columns: ArrayLike,
    ) -> NamedArrays:
        """Return the curve and its bands: at every combination of `columns`, or at the rows of `data`.

        `at` takes the columns whose names cannot be keywords. By default, the rows are those fitted.
        """
        from mcfit.jobs.predict import predict

        found = predict(
            self,
            at={**(at or {}), **columns},
            data=data,
            expression=expression,
            dataset=dataset,
            interval=interval,
            config=self._config,
        )
        _warn(found.remarks)
        return found.columns

    def solve(
        self,
        column: str,
        data: DataLike,
        *,
        by: str | None = None,
        dataset: str | None = None,
        interval: float | None = None,
    ) -> NamedArrays:
        """Read `column` off the fitted curve, for each measured response in `data`. `by` pools replicates."""
        from mcfit.jobs.solve import solve_unknowns

        found = solve_unknowns(
            self, column, data, by=by, dataset=dataset, interval=interval, config=self._config
        )
        _warn(found.remarks)
        return found.columns

    def plot(
        self,
        kind: str = "fit",
        ax: "Axes | None" = None,
        *,
        parameters: str | Sequence[str] = (),
        dataset: str | None = None,
        **plot_keys: Any,
    ) -> "Figure":
        """Return the fit, corner or trace figure. `plot_keys` are the config's under `plot`, and `labels`."""
        from mcfit.jobs.plot import figures
        from mcfit.output.figures.saving import write_figure

        pages = figures(
            self,
            kind,
            parameters=_listed(parameters),
            keys=plot_keys,
            dataset=dataset,
            ax=ax,
            config=self._config,
        )
        if (page := next(iter(pages), None)) is None:
            raise InputError(f'This chain has no {kind} figure. Try "trace" or "corner".')
        _warn(page.remarks)

        def png() -> bytes:
            write_figure(page.figure, handle := BytesIO(), "png", dpi=110)
            return handle.getvalue()

        # Without this, a notebook shows a figure only once pyplot has been used.
        page.figure._repr_png_ = png  # type: ignore[attr-defined]
        return page.figure

    def to_pandas(self) -> Any:
        """Return a DataFrame with a row for each draw, as `mcfit export` writes."""
        from mcfit.output.exports import draw_columns, optional_module

        return optional_module("pandas", "to_pandas", "pip install pandas").DataFrame(draw_columns(self))

    def to_arviz(self) -> Any:
        """Return ArviZ's tree, with the data, each row's log likelihood and a posterior predictive."""
        from mcfit.jobs.export import arviz_tree

        return arviz_tree(self, self._config)

    def report(self, path: PathLike, overwrite: bool = False) -> Path:
        """Write the report of this fit as one HTML file."""
        return report(self, path, overwrite=overwrite)

    def save(self, path: PathLike, overwrite: bool = False) -> Path | None:
        """Write the chain ("-" is standard output). Return where an existing file went, if it was kept."""
        backups: list[Path] = []
        write_chain(
            self, path, Writer(overwrite=overwrite, on_backup=lambda _, backup: backups.append(backup))
        )
        return backups[0] if backups else None


Chains = Iterable[Chain | PathLike] | Mapping[str, Chain | PathLike]


class Simulated(NamedArrays):
    """The columns of synthetic data, with how they were made."""

    seed: int
    drawn: dict[str, float]  # the parameters that came from the priors


@blas_limited()
def run(
    config: ConfigLike,
    data: DataLike = None,
    *,
    seed: int | None = None,
    prior_only: bool = False,
    resume: Chain | None = None,
    jobs: int | None = None,
    progress: bool = True,
) -> Chain:
    """Sample the posterior that a config file, or a dict with the same keys, describes.

    `data` replaces the config's data, and `resume` is a chain to go on from. A run that did not converge
    still returns its chain, so check `summary()["converged"]`.
    """
    from mcfit.jobs.run import fit
    from mcfit.model.load import load_model
    from mcfit.output.progress import ProgressBar

    if not isinstance(resume, Chain | None):
        raise InputError("`resume` must be the Chain to go on from.")
    settings = _read(config, data, seed)
    with ProgressBar(quiet=not progress) as bar:
        finished = fit(
            load_model(settings),
            jobs=_jobs(jobs),
            prior_only=prior_only,
            resume=resume,
            progress=lambda at: bar.update(*at),
        )
    return _chain(finished.chain, settings)


def load(path: PathLike, config: ConfigLike | None = None) -> Chain:
    """Read a chain file ("-" is standard input). Nothing in it is ever run: a Python model needs `config`."""
    return _chain(read_chain(path), None if config is None else _read(config))


@blas_limited()
def init(data: DataLike, model: ModelLike, *, jobs: int | None = None, **keys: Any) -> dict[str, Any]:
    """Return a config that runs as it is, with wide priors to review. Other `keys` of a config are kept."""
    from mcfit.jobs.init.init import draft_config
    from mcfit.jobs.init.writing import draft_mapping
    from mcfit.model.odes.equations import keys_for

    given = {"data": data, "model": model, **keys}
    if isinstance(model, list | tuple) and model and all(isinstance(each, str) for each in model):
        given = {"data": data, **keys_for(model), **keys}
    return draft_mapping(draft_config(read_config(given, name="mcfit.init"), jobs=_jobs(jobs)))


def check(config: ConfigLike, data: DataLike = None) -> Description:
    """Return what was read and understood, or raise the InputError that would keep a run from starting."""
    from mcfit.jobs.check import check_fit, describe
    from mcfit.model.load import load_model

    check_fit(loaded := load_model(_read(config, data)))
    return plain(describe(loaded))


@blas_limited()
def optimize(
    config: ConfigLike,
    data: DataLike = None,
    *,
    method: str | None = None,
    seed: int | None = None,
    jobs: int | None = None,
) -> Optimum:
    """Return the best values and their standard errors, without sampling."""
    from mcfit.jobs.optimize import optimize
    from mcfit.model.load import load_model

    return plain(optimize(load_model(_read(config, data, seed)), method, _jobs(jobs)))


def simulate(
    config: ConfigLike,
    data: DataLike = None,
    *,
    at: Mapping[str, ArrayLike] | None = None,
    values: Mapping[str, float] | None = None,
    dataset: str | None = None,
    seed: int | None = None,
    **columns: ArrayLike,
) -> Simulated:
    """Draw data at every combination of `columns` and `at`, or at the rows of the data.

    `values` are true parameters, and the rest are drawn from their priors.
    """
    from mcfit.jobs.simulate import simulate

    if (rows := {**(at or {}), **columns}) and data is not None:
        raise InputError(f"`data` and {', '.join(rows)} both give the rows. Give one of them.")
    simulation = simulate(_read(config, data, seed), rows, values or {}, dataset)
    _warn(simulation.remarks)
    made = Simulated(simulation.columns)
    made.seed, made.drawn = simulation.seed, simulation.drawn
    return made


@blas_limited()
def batch(
    config: ConfigLike,
    data: DataLike = None,
    *,
    by: str | None = None,
    each: str | None = None,
    keep: str | Sequence[str] = (),
    group: str | None = None,
    output: PathLike | None = None,
    overwrite: bool = False,
    plots: bool = True,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> list[dict[str, Any]]:
    """Fit many curves, and return a row for each. `data` is one table to split, or a list of files."""
    from mcfit.jobs.batch.batch import Batch
    from mcfit.jobs.batch.curves import Selection
    from mcfit.output.progress import ProgressBar

    is_files = isinstance(data, list | tuple) and all(isinstance(file, str | os.PathLike) for file in data)
    if isinstance(data, list | tuple) and not (is_files or by or each):
        raise InputError("Curves in memory go in one table. Give `by` the column that tells them apart.")
    selection = Selection(list(map(os.fspath, data)) if is_files else [], by, each, _listed(keep), group)
    settings = _read(config, None if is_files else data, seed)
    fits = Batch(settings, selection, None if output is None else Path(output), overwrite, plots)
    with ProgressBar(quiet=not progress) as bar:
        rows = [fits.table.row(result) for result in fits.results(_jobs(jobs), scheduler, bar.update)]
    fits.save_groups()
    fits.draw_overview(lambda remark: _warn([remark]))
    keys = [column.key for column in fits.table.columns("json")]
    return [{key: row.get(key) for key in keys} for row in rows]


def compare(chains: Chains, prior: Sequence[float] | None = None) -> Comparison:
    """Weigh models fitted to the same data. A dict gives them their names."""
    from mcfit.analysis.compare import compare

    return compare(_named(chains), prior)


def report(chains: Chains | Chain | PathLike, path: PathLike, *, overwrite: bool = False) -> Path:
    """Write one HTML file on a fit, on several fits with their comparison, or on a batch's folder."""
    from mcfit.jobs.report import check_report_path, report_on_chains, report_on_files

    writer = Writer(overwrite=overwrite)
    check_report_path(path, writer)
    if isinstance(chains, str | os.PathLike):
        page = report_on_files([os.fspath(chains)], writer)
    else:
        page = report_on_chains(_named({"": chains} if isinstance(chains, Chain) else chains), writer)
    with writer.open(path) as handle:
        handle.write(page.encode())
    return Path(path)


def _read(config: ConfigLike, data: DataLike = None, seed: int | None = None) -> Config:
    if not isinstance(config, str | os.PathLike | Mapping):
        raise InputError(f"The config must be a path or a dict, not a {type(config).__name__}.")
    return read_config(config, [] if seed is None else [("seed", seed)], data=data)


def _chain(stored: StoredChain, config: Config | None) -> Chain:
    return Chain(**{each.name: getattr(stored, each.name) for each in fields(StoredChain)}, _config=config)


def _named(chains: Chains) -> list[tuple[str, StoredChain]]:
    if isinstance(chains, str | os.PathLike | Chain):
        raise InputError("Give a list of chains, or a dict of them by name.")
    pairs = chains.items() if isinstance(chains, Mapping) else ((None, chain) for chain in chains)
    named: list[tuple[str, StoredChain]] = []
    for number, (name, chain) in enumerate(pairs, 1):
        if not isinstance(chain, str | os.PathLike | Chain):
            raise InputError(f"Chain {number} must be a Chain or a path, not a {type(chain).__name__}.")
        usual = f"model {number}" if isinstance(chain, Chain) else os.fspath(chain)
        named.append(
            (usual if name is None else str(name), chain if isinstance(chain, Chain) else load(chain))
        )
    if not named:
        raise InputError("The list of chains is empty. Give one or more.")
    return named


def _jobs(jobs: int | None) -> int:
    if jobs is not None and not (isinstance(jobs, int | np.integer) and jobs >= 0):
        raise InputError(f"`jobs` must be a number of cores, or None for all of them, not {jobs!r}.")
    return int(jobs or available_cores())


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _warn(remarks: Iterable[str]) -> None:
    """What a command says on standard error is a warning here."""
    for remark in remarks:
        warnings.warn(remark, stacklevel=3)
