"""A whole batch: check it, fit its curves, and keep what was asked for."""

import gc
import hashlib
import math
import secrets
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mcfit.analysis.summary import summarize
from mcfit.chain.format import read_chain
from mcfit.chain.restore import Densities, last_densities
from mcfit.chain.stored import StoredChain
from mcfit.config.settings import Config
from mcfit.errors import SPELLING, InputError, McfitError, Spelling, argument, counted, spelled
from mcfit.jobs.batch.curves import Curve, CurveSource, Selection, required_column
from mcfit.jobs.batch.folder import Folder
from mcfit.jobs.batch.table import STATISTICS, BatchTable, CurveResult, GroupTable
from mcfit.jobs.check import assumptions
from mcfit.jobs.run import fit
from mcfit.model.load import Loaded, load_model
from mcfit.output.text.tables import write_columns
from mcfit.records import Note, Summary
from mcfit.tables.table import Table
from mcfit.workers import can_travel, open_workers
from mcfit.workers.tasks import Task, WorkerDiedError


class _Outcome(NamedTuple):
    result: CurveResult
    chain: StoredChain | None = None  # until it is saved
    error: McfitError | None = None
    chain_path: Path | None = None


class _Earlier(NamedTuple):
    """A fit from an earlier run, which stands if the Python model still gives its densities."""

    result: CurveResult
    densities: Densities


class Batch:
    def __init__(
        self,
        config: Config,
        selection: Selection,
        output: Path | None = None,
        overwrite: bool = False,
        plots: bool = True,
    ) -> None:
        self._keep = list(dict.fromkeys(filter(None, [*selection.keep, selection.group])))
        selection = selection._replace(keep=self._keep)
        self._curves, self._functions = CurveSource(config, selection), config.functions
        names, loaded = _names_in(self._curves, self._keep)
        self._sources = {call.file: call.callee.source for call in loaded.model.python_calls}
        self._folder = Folder(output, selection, overwrite) if output else None
        self._overview = None
        if output and plots:
            from mcfit.output.figures.overview import Overview

            self._overview = Overview(names, config.labels, config.interval, selection.by, selection.group)
        self.groups = GroupTable(selection.group, names) if selection.group else None
        seeds = (config.seed, self._folder.earlier_seed() if self._folder else None, secrets.randbelow(2**32))
        self.seed = next(seed for seed in seeds if seed is not None)
        self.assumptions = assumptions(loaded)
        self.table = BatchTable(names, self._keep)
        self.statuses: Counter[str] = Counter()
        self._reused, self._share_done = 0, 0.0

    def results(
        self, jobs: int, scheduler: str | None, progress: Callable[[str, float, str], None]
    ) -> Generator[CurveResult, None, None]:
        """Fit the curves, and yield their results in input order."""

        def tick() -> None:
            progress("fitting", self._share_done, self.tally())

        with ExitStack() as stack:
            tasks = map(self._task, self._curves)
            if self._needs_workers(jobs, scheduler):
                outcomes = stack.enter_context(open_workers(jobs, scheduler)).in_order(tasks, tick)
            else:
                outcomes = (task.finish(task.work() if task.work else None) for task in tasks)
            if self._folder:
                self._folder.begin(self.seed)
                stack.callback(self._folder.end)
            for result, _, error, path in _unless_all_fail(outcomes):
                if self._folder and path and error:
                    self._folder.withdraw(path)
                if self._folder:
                    self._folder.list_curve(result, None if error else path)
                if self.groups:
                    self.groups.add(result)
                if self._overview:
                    group = result.kept.get(self.groups.column, "") if self.groups else ""
                    self._overview.add(
                        result.label, result.status, result.statistics, None if error else path, group
                    )
                yield result
                tick()
            if self._folder:
                self._folder.finish()

    def _needs_workers(self, jobs: int, scheduler: str | None) -> bool:
        if not self._functions:
            # A Python model may crash, so even on one core it gets a process of its own.
            return bool(jobs > 1 or scheduler or self._sources)
        if (jobs > 1 or scheduler) and not can_travel(self._functions):
            raise InputError(
                "The model's function holds something that cannot be sent to other processes, such as an "
                f"open file. Fit the curves here, with {argument('jobs')} as 1."
            )
        return bool(jobs > 1 or scheduler)

    def draw_overview(self, say: Callable[[str], object] = lambda remark: None) -> Path | None:
        if not (self._folder and self._overview):
            return None
        from mcfit.output.figures.saving import save_figure

        page = self._overview.page()
        for remark in page.remarks:
            say(remark)
        return save_figure(page.figure, self._folder.path, page.name)

    def save_groups(self) -> Path | None:
        if not (self._folder and self.groups):
            return None
        path = self._folder.path / "groups.csv"
        with self._folder.writer.open(path, "unnamed") as handle:
            write_columns(self.groups.columns(), handle)
        return path

    def tally(self) -> str:
        counts = {
            "failed": self.statuses["failed"],
            "not converged": self.statuses["not_converged"],
            "unchanged since the last run": self._reused,
            "earlier files kept as NAME.1 and so on": len(self._folder.backups) if self._folder else 0,
        }
        remarks = ", ".join(f"{count:,} {remark}" for remark, count in counts.items() if count)
        return counted(self.statuses.total(), "curve") + (f" ({remarks})" if remarks else "")

    def _task(self, curve: Curve) -> Task[_Outcome]:
        config = curve.config._replace(seed=_curve_seed(self.seed, curve.label))
        curve = curve._replace(config=config, files=curve.files._replace(sources=self._sources))
        folder, label, share = self._folder, curve.label, curve.share
        path, fingerprint, result, earlier = None, "", None, None
        if folder:
            path, fingerprint = folder.chain_path(label), folder.fingerprint(curve, self._keep)
            if (result := folder.finished(path, fingerprint)) and self._sources:
                earlier = _Earlier(result, last_densities(read_chain(path)))
        known = _Outcome(result) if result and not earlier else None

        def finish(outcome: _Outcome | None) -> _Outcome:
            outcome = known or outcome or _failure(label, WorkerDiedError())
            if folder and path and outcome.chain:
                folder.save(path, fingerprint, outcome.result, outcome.chain)
            self._reused += bool(folder) and not (outcome.chain or outcome.error)
            self.statuses[outcome.result.status] += 1
            self._share_done += share
            return outcome._replace(chain=None, chain_path=path)

        work = partial(_fit_curve, curve, self._keep, bool(folder), earlier, SPELLING.get())
        return Task(None if known else work, finish)


def _curve_seed(seed: int, label: str) -> int:
    """Seed a curve by its label, not its position. 48 bits stay exact where JSON is read as floats."""
    digest = hashlib.sha256(f"{seed}:{label}".encode(errors="backslashreplace")).digest()
    return int.from_bytes(digest[:6])


def _names_in(curves: Iterable[Curve], keep: Sequence[str]) -> tuple[list[str], Loaded]:
    """Return the parameters and derived values of the first curve that binds, and any other's groups."""
    parameters: dict[str, None] = {}
    derived: dict[str, None] = {}
    loaded, errors = None, []
    for curve in curves:
        try:
            loaded = curve.bound(keep)
        except McfitError as error:
            errors.append((curve.label, _without_traceback(error)))
            continue
        parameters |= dict.fromkeys(loaded.model.names)
        derived |= dict.fromkeys(name for quantity in loaded.model.derived for name in quantity.names)
        if not any("[" in name for name in (*parameters, *derived)):
            break
    if not loaded:
        raise _common_error(errors)
    return [*parameters, *derived], loaded


def _unless_all_fail(outcomes: Iterator[_Outcome]) -> Iterator[_Outcome]:
    """Hold back failures until some curve is fitted. If none is, the fault is most likely the config's."""
    failures = []
    for outcome in outcomes:
        failures.append(outcome)
        if not outcome.error:
            yield from failures
            yield from outcomes
            return
    raise _common_error([(outcome.result.label, outcome.error) for outcome in failures if outcome.error])


def _common_error(errors: Sequence[tuple[str, McfitError]]) -> McfitError:
    label, first = errors[0]
    if all(str(error) == str(first) for _, error in errors):
        return first
    return type(first)(f'none of the {len(errors):,} curves can be fitted. For the first, "{label}": {first}')


def _fit_curve(
    curve: Curve, keep: Sequence[str], with_chain: bool, earlier: _Earlier | None, spelling: Spelling
) -> _Outcome:
    """Fit one curve. This is what a worker runs."""
    kept: dict[str, str] = {}
    gc.collect(0)  # The last curve's data hang in cycles, which are too few to set off a collection.
    try:
        with spelled(spelling):
            files = curve.parsed(keep)
            kept = _kept_values(list(files.tables.values()), keep)
            loaded = load_model(curve.config, files)
            if earlier and earlier.densities.are_those_of(loaded.model):
                return _Outcome(earlier.result)
            # Leaving rows out may make a column constant.
            kept |= _kept_values(loaded.model.tables, keep)
            chain, diagnostics = fit(loaded, with_fit=with_chain)
            summary = summarize(chain, diagnostics=diagnostics, least_correlation=math.inf)
            result = _result(curve.label, summary, keep, kept)
    except McfitError as error:
        return _failure(curve.label, error, kept)
    except Exception as error:  # One curve's odd data must not cost the others their fits.
        return _failure(curve.label, McfitError(f"{type(error).__name__}: {error}"), kept)
    return _Outcome(result, chain if with_chain else None)


def _failure(label: str, error: McfitError, kept: dict[str, str] | None = None) -> _Outcome:
    result = CurveResult(label, "failed", {}, kept or {}, [Note(kind="error", message=str(error))])
    return _Outcome(result, error=_without_traceback(error))


def _without_traceback(error: McfitError) -> McfitError:
    """A traceback would keep the curve's data alive."""
    return (InputError if isinstance(error, InputError) else McfitError)(str(error))


def _kept_values(tables: Sequence[Table], keep: Sequence[str]) -> dict[str, str]:
    """Return, as typed, each column that has one value throughout."""
    kept = {}
    for name in keep:
        with suppress(InputError):  # a column that no curve has is refused before any is fitted
            column = required_column(tables, name, "keep")
            values = {value for table in tables if column in table.names for value in table.labels(column)}
            if len(values := values - {""}) <= 1:
                kept[name] = "".join(values)
    return kept


def _result(label: str, summary: Summary, keep: Sequence[str], kept: dict[str, str]) -> CurveResult:
    statistics = {
        name: {key: values[key] for key in STATISTICS}
        for name, values in (summary["parameters"] | summary["derived"]).items()
    }
    notes = [Note(kind=note["kind"], message=note["message"]) for note in summary["notes"]]
    notes += [
        Note(kind="not_kept", message=f'"{name}" does not have one value in this curve.')
        for name in keep
        if name not in kept
    ]
    return CurveResult(label, "ok" if summary["converged"] else "not_converged", statistics, kept, notes)
