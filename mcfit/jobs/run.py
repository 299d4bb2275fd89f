"""The main job: sample a model's posterior."""

import os
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from mcfit.chain import resuming
from mcfit.chain.chain import Chain
from mcfit.config.read import read_config
from mcfit.errors import InputError
from mcfit.inference.sampling import Progress, Result, sample
from mcfit.jobs.recording import Recorder
from mcfit.model.load import Loaded, load_model, read_files
from mcfit.model.python_model import Workers
from mcfit.posterior.plan import plan_for, seed_of, zero_density
from mcfit.posterior.posterior import Posterior
from mcfit.tables.table import ArrayTable
from mcfit.target import ZeroDensityError
from mcfit.workers.threads import available_cores

__all__ = ["Fit", "Monitor", "Progress", "fit", "run"]


class Monitor(NamedTuple):
    progress: Callable[[Progress], None] | None = None
    checkpoint: Callable[[Chain], None] | None = None
    catch_signals: bool = False  # whether Ctrl-C and SIGTERM return the chain so far


class Fit(NamedTuple):
    chain: Chain
    summary: dict[str, Any]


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
    is_path = isinstance(data, str | os.PathLike)
    settings = read_config(
        config, [] if seed is None else [f"seed={seed}"], data=os.fspath(data) if is_path else None
    )
    tables = {} if data is None or is_path else {"": ArrayTable("the data", data)}
    if tables and settings.datasets[0].name:
        raise InputError(f'{settings.source}: with "datasets", each names its own data file.')
    loaded = load_model(settings, read_files(settings, tables))
    return _sample(loaded, jobs or available_cores(), prior_only, None, Monitor())[0]


def fit(
    loaded: Loaded,
    *,
    jobs: int = 1,
    prior_only: bool = False,
    resume: Chain | None = None,
    monitor: Monitor | None = None,
    workers: Workers | None = None,
) -> Fit:
    for call in loaded.model.python_calls:
        call.workers = workers
    monitor = monitor or Monitor()
    with _interrupt_on_terminate() if monitor.catch_signals else nullcontext():
        chain, result = _sample(loaded, jobs, prior_only, resume, monitor)
    return Fit(chain, chain.summary(diagnostics=result.diagnostics))


@contextmanager
def _interrupt_on_terminate() -> Iterator[None]:
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _sample(
    loaded: Loaded, jobs: int, prior_only: bool, resume: Chain | None, monitor: Monitor
) -> tuple[Chain, Result]:
    model, posterior = loaded.model, Posterior(loaded.model, jobs)
    if resume:
        resuming.check_resumable(resume, model, prior_only)
        plan = plan_for(posterior, resume.meta["seed"], resume.burn, prior_only)
    else:
        plan = plan_for(posterior, seed_of(model.config), model.config.burn, prior_only)
    recorder, save = Recorder(loaded, posterior, plan.seed, resume), monitor.checkpoint
    try:
        result = sample(
            posterior,
            plan,
            resuming.stored_draws(resume) if resume else None,
            monitor.progress or (lambda _: None),
            (lambda result: save(recorder.chain(result))) if save else None,
        )
    except ZeroDensityError:
        raise zero_density(posterior) from None
    if result.record["stopped"] == "interrupted" and not monitor.catch_signals:
        raise KeyboardInterrupt
    return recorder.chain(result), result
