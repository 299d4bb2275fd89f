"""A whole batch: check it, fit its curves, and keep what was asked for."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mcfit.config.settings import Config
from mcfit.errors import McfitError
from mcfit.jobs.batch.columns import find_column
from mcfit.jobs.batch.curves import Curve, Curves, Selection
from mcfit.jobs.batch.folder import Folder
from mcfit.jobs.batch.schedule import Task, in_order
from mcfit.jobs.batch.table import Layout
from mcfit.jobs.batch.task import Outcome, Record, fit_curve
from mcfit.jobs.reading import assumptions
from mcfit.model.load import load_model
from mcfit.model.python_model import Workers
from mcfit.model.python_source import Source


class Survey(NamedTuple):
    """What is learnt from loading curves before any is fitted."""

    names: list[str]  # parameters, then derived values
    sources: Mapping[str, Source]
    assumptions: list[str]


class Batch:
    def __init__(
        self, config: Config, selection: Selection, folder: Path | None = None, overwrite: bool = False
    ) -> None:
        self._config, self._keep = config, list(dict.fromkeys(selection.keep))
        self._curves = Curves(config, selection)
        self._folder = self._overview = None
        self.survey = _survey(self._curves, self._keep)
        if folder:
            # This loads matplotlib, which only a batch with a folder needs.
            from mcfit.output.figures.overview import Overview

            self._folder = Folder(folder, overwrite)
            self._overview = Overview(self.survey.names, config.labels, config.interval, selection.by)
        seeds = (config.seed, self._folder.earlier_seed() if self._folder else None, secrets.randbelow(2**32))
        self.seed = next(seed for seed in seeds if seed is not None)
        self.layout = Layout(self.survey.names, self._keep)
        self.statuses: Counter[str] = Counter()
        self.reused = 0
        self.fraction_done = 0.0

    def records(self, workers: Workers | None, tick: Callable[[], None] = lambda: None) -> Iterator[Record]:
        """Fit the curves, and yield their records in input order."""
        if self._folder:
            self._folder.begin(self.seed)
        tasks = map(self._task, self._curves)
        for outcome in _unless_all_fail(in_order(tasks, workers, tick)):
            record = outcome.record
            if self._overview:
                self._overview.add(record.label, record.status, record.statistics, outcome.chain_path)
            yield record
            tick()

    def draw_overview(self) -> Path | None:
        return self._overview.save(self._folder.path) if self._folder and self._overview else None

    def _task(self, curve: Curve) -> Task | Outcome:
        config = replace(curve.config, seed=curve_seed(self.seed, curve.label))
        curve = curve._replace(config=config, files=curve.files._replace(sources=self.survey.sources))
        folder, share = self._folder, curve.share
        work = partial(fit_curve, curve, self._keep, folder is not None)
        if folder is None:
            return Task(curve.label, work, partial(self._counted, share))
        path, fingerprint = folder.chain_path(curve.label), folder.fingerprint(curve, self._keep)
        if record := folder.finished(path, fingerprint):
            self.reused += 1
            return self._counted(share, Outcome(record, chain_path=path))

        def finish(outcome: Outcome) -> Outcome:
            if outcome.chain:
                folder.save(path, fingerprint, outcome.record, outcome.chain)
                outcome = Outcome(outcome.record, chain_path=path)
            return self._counted(share, outcome)

        return Task(curve.label, work, finish)

    def _counted(self, share: float, outcome: Outcome) -> Outcome:
        self.statuses[outcome.record.status] += 1
        self.fraction_done += share
        return outcome


def curve_seed(seed: int, label: str) -> int:
    """Give a curve a seed that its place in the batch has no part in, and that JSON readers keep whole."""
    digest = hashlib.sha256(f"{seed}:{label}".encode(errors="backslashreplace")).digest()
    return int.from_bytes(digest[:6])


def _survey(curves: Iterable[Curve], keep: Sequence[str]) -> Survey:
    """Load the first curve that can be loaded, and the rest too if they may have other groups."""
    parameters: dict[str, None] = {}
    derived: dict[str, None] = {}
    found, errors = None, []
    for curve in curves:
        try:
            found = load_model(curve.config, curve.parsed(keep))
            for name in keep:
                find_column(found.model.tables, name, "--keep")
        except McfitError as error:
            errors.append((curve.label, type(error)(str(error))))
            continue
        parameters |= dict.fromkeys(found.model.names)
        derived |= dict.fromkeys(name for quantity in found.model.derived for name in quantity.names)
        if not any("[" in name for name in (*parameters, *derived)):
            break
    if not (found and parameters):
        raise _common_error(errors)
    calls = zip(found.model.symbols.python_calls, found.model.python_calls, strict=True)
    sources = {node.label.rpartition(":")[0]: call.callee.source for node, call in calls}
    return Survey([*parameters, *derived], sources, assumptions(found))


def _unless_all_fail(outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
    """Hold back failures until some curve is fitted. If none is, the fault is most likely the config's."""
    failures = []
    for outcome in outcomes:
        failures.append(outcome)
        if not outcome.error:
            yield from failures
            yield from outcomes
            return
    raise _common_error([(outcome.record.label, outcome.error) for outcome in failures if outcome.error])


def _common_error(errors: Sequence[tuple[str, McfitError]]) -> McfitError:
    label, first = errors[0]
    if all(str(error) == str(first) for _, error in errors):
        return first
    return type(first)(f'none of the {len(errors):,} curves can be fitted. For the first, "{label}": {first}')
