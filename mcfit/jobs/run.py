"""The main job: sample a model's posterior."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from mcfit.analysis.summary import summarize
from mcfit.chain.stored import StoredChain
from mcfit.inference.sampling import Progress, Result, sample
from mcfit.jobs import resuming
from mcfit.jobs.recording import Recorder
from mcfit.model.load import Loaded
from mcfit.model.python_model import Workers
from mcfit.posterior.plan import plan_for, seed_of, zero_density
from mcfit.posterior.posterior import Posterior
from mcfit.records import Summary
from mcfit.target import ZeroDensityError


class Monitor(NamedTuple):
    progress: Callable[[Progress], None] | None = None
    checkpoint: Callable[[StoredChain], None] | None = None
    catch_signals: bool = False  # whether Ctrl-C and SIGTERM return the chain so far


class Fit(NamedTuple):
    chain: StoredChain
    summary: Summary


def fit(
    loaded: Loaded,
    *,
    jobs: int = 1,
    prior_only: bool = False,
    resume: StoredChain | None = None,
    monitor: Monitor | None = None,
    workers: Workers | None = None,
) -> Fit:
    for call in loaded.model.python_calls:
        call.workers = workers
    monitor = monitor or Monitor()
    with _interrupt_on_terminate() if monitor.catch_signals else nullcontext():
        chain, result = sample_chain(loaded, jobs, prior_only, resume, monitor)
    return Fit(chain, summarize(chain, diagnostics=result.diagnostics))


@contextmanager
def _interrupt_on_terminate() -> Iterator[None]:
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def sample_chain(
    loaded: Loaded, jobs: int, prior_only: bool, resume: StoredChain | None, monitor: Monitor
) -> tuple[StoredChain, Result]:
    model, posterior = loaded.model, Posterior(loaded.model, jobs)
    if resume:
        resuming.check_resumable(resume, model, prior_only)
        plan = plan_for(posterior, resume.record.seed or 0, resume.run.burn, prior_only)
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
