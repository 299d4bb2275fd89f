"""The main job: sample a model's posterior."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from mcfit.chain import resuming
from mcfit.chain.chain import Chain
from mcfit.config.read import read_config
from mcfit.errors import InputError
from mcfit.inference.driver import PREPARING, Driver, Outcome, Plan, Progress, Run, stream
from mcfit.inference.rebuilding import DEFAULT_CHAINS, rebuild
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.starts import ZeroDensityError
from mcfit.inference.search.survey import Survey, survey_from_arrays
from mcfit.inference.strategy import prepare
from mcfit.jobs import requests
from mcfit.jobs.recording import Recorder
from mcfit.model.load import Loaded, load_model, read_files
from mcfit.model.python_model import Workers
from mcfit.posterior.posterior import Posterior
from mcfit.tables.table import ArrayTable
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
        chain, outcome = _sample(loaded, jobs, prior_only, resume, monitor)
    # Wrapping angles changes the draws that the sampler diagnosed.
    unchanged = not chain.arrays["state/angles"].size and chain.run["sampler"] != "rejection"
    return Fit(chain, chain.summary(diagnostics=outcome.diagnostics if unchanged else None))


@contextmanager
def _interrupt_on_terminate() -> Iterator[None]:
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def _prior_run(posterior: Posterior, plan: Plan, resume: Chain | None) -> tuple[Landscape, None, Run]:
    from mcfit.inference.samplers.prior import PriorDraws

    requests.require_proper(posterior.model.priors, "drawing from the priors")
    sampler = PriorDraws(posterior, {"chains": np.array(posterior.model.config.chains or DEFAULT_CHAINS)})
    first = (
        resuming.stored_run(resume, sampler, resuming.stored_state(resume), plan)
        if resume
        else Run(sampler, sampler.state)
    )
    return Landscape(posterior), None, first


def _posterior_run(posterior: Posterior, plan: Plan, resume: Chain | None) -> tuple[Landscape, Survey, Run]:
    request = requests.request_for(posterior, plan)
    if resume:
        state = resuming.stored_state(resume)
        survey = survey_from_arrays(state)
        landscape = survey.landscape(posterior)
        return (
            landscape,
            survey,
            resuming.stored_run(resume, rebuild(landscape, survey, request, state), state, plan),
        )
    landscape, survey, sampler = prepare(posterior, request, stream(plan.seed, PREPARING))
    if request.sampler == "metropolis":
        requests.require_possible(sampler.state["log_posterior"], posterior.model.config)
    return landscape, survey, Run(sampler, sampler.state)


def _sample(
    loaded: Loaded, jobs: int, prior_only: bool, resume: Chain | None, monitor: Monitor
) -> tuple[Chain, Outcome]:
    model, began = loaded.model, time.perf_counter()
    if resume:
        resuming.check_resumable(resume, model, prior_only)
        plan = requests.plan_for(model, resume.meta["seed"], resume.burn, prior_only)
    else:
        plan = requests.plan_for(model, requests.seed_of(model.config), model.config.burn, prior_only)
    progress = monitor.progress or (lambda _: None)
    progress(Progress("searching", None, ""))
    posterior = Posterior(model, jobs)
    with np.errstate(all="ignore"):
        try:
            landscape, survey, first = (_prior_run if prior_only else _posterior_run)(posterior, plan, resume)
            recorder = Recorder(loaded, posterior, landscape, survey, plan, began, resume)

            def checkpoint(outcome: Outcome) -> None:
                if monitor.checkpoint:
                    monitor.checkpoint(recorder.chain(outcome))

            outcome = Driver(plan, model.names, survey, progress, checkpoint).drive(first, began)
        except ZeroDensityError:
            raise requests.zero_density(posterior) from None
        if outcome.stopped == "interrupted" and not monitor.catch_signals:
            raise KeyboardInterrupt
        return recorder.chain(outcome), outcome
