"""The entry point: draw from a target by a plan, afresh or from where an earlier run stopped.

A run is a series of short steps: of the search, of tuning, and then of a sampler. It can be stopped, stored
and taken up again between any two.
"""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.diagnostics import Diagnostics, diagnose
from mcfit.inference import driver
from mcfit.inference.coverage import Missed, Reference
from mcfit.inference.driver import (
    CONDENSING,
    REPORTING,
    SEARCHING,
    TUNING,
    Counters,
    Driver,
    Outcome,
    Run,
    stream,
)
from mcfit.inference.metered import Meter, Metered, OutOfTimeError
from mcfit.inference.samplers.base import Block, SamplerRecord, SamplerState, empty_block
from mcfit.inference.search import search
from mcfit.inference.search.improper import with_alarms
from mcfit.inference.search.landscape import landscape_of
from mcfit.inference.search.search import Searching, Survey
from mcfit.inference.shortcut import condensed_near, holds_at
from mcfit.inference.state import flattened, restored
from mcfit.inference.strategy import Check, Strategy
from mcfit.records import Evidence
from mcfit.target import DEFAULT_CHAINS, Plan, Target

__all__ = ["Draws", "Progress", "Result", "find_start", "sample"]

CHECKPOINT_SECONDS = 20.0  # with a step and the writing, under 30
# The draws that measure the prior probability of the constraints, and the most values in them.
_SHARE_DRAWS, _SHARE_VALUES = 20_000, 4_000_000
_CUT_SHORT = (
    "The chains stick in places, and the run stopped before it had enough draws to weigh those places. "
    "Let the run go on, or narrow the priors."
)


class Progress(NamedTuple):
    stage: str
    fraction: float | None
    detail: str


class Draws(NamedTuple):
    """All that a chain keeps of a run, and so all that resuming is given. Values are in the user's units."""

    draws: FloatArray  # (chain, draw, parameter); there may be no draws yet
    log_posterior: FloatArray  # (chain, draw)
    burn_in: FloatArray  # (chain, m, parameter)
    burn_in_iterations: IntArray  # (m,)
    proposals: FloatArray | None  # (point, parameter), from importance sampling alone
    log_weights: FloatArray | None
    state: Mapping[str, np.ndarray]  # only inference reads it; it may be empty, or from another version


class Result(NamedTuple):
    kept: Draws
    record: SamplerRecord
    best: FloatArray | None  # the highest point found; None for the priors, or if the search did not end
    orderings: tuple[IntArray, ...]  # (component, parameter) tables that the draws keep in order by column 0
    diagnostics: Diagnostics | None  # of the draws, if the last check has them


class Stored(NamedTuple):
    """What a chain's `state` holds."""

    search: Searching | Survey = Searching()
    reference: Reference | None = None
    sampler: SamplerState | None = None
    counters: Counters = Counters()
    angles: FloatArray | None = None  # as they were drawn, in any turn
    may_condense: bool = True  # false once condensed rows have failed at the draws


def find_start(target: Target, plan: Plan) -> None:
    """Raise ZeroDensityError if a run would find no point with any probability."""
    with np.errstate(all="ignore"):
        search.advance(landscape_of(target), plan.start, Searching(), stream(plan.seed, SEARCHING, 0))


@np.errstate(all="ignore")
def sample(
    target: Target,
    plan: Plan,
    earlier: Draws | None = None,
    progress: Callable[[Progress], None] = lambda _: None,
    checkpoint: Callable[[Result], None] | None = None,
) -> Result:
    """Run to the plan's end. KeyboardInterrupt gives the run so far, or is raised if it has done nothing.

    An `earlier` run whose state does not fit keeps its draws, is tuned again, and goes on.
    """
    job, saved = _Job(target, plan, earlier), time.perf_counter()
    try:
        while True:
            progress(job.progress())
            if outcome := job.step():
                return job.result(outcome.stopped, outcome)
            job.meter.check()
            if checkpoint and time.perf_counter() - saved > CHECKPOINT_SECONDS:
                checkpoint(job.result("running"))
                saved = time.perf_counter()
    except OutOfTimeError:
        return job.result("time")
    except KeyboardInterrupt:
        if isinstance(job.search, Searching) and not job.search.steps and plan.sampler != "prior":
            raise
        return job.result("interrupted")


class _Job:
    """A run in progress. Each step ends in one assignment, so an interrupt leaves it whole."""

    def __init__(self, target: Target, plan: Plan, earlier: Draws | None) -> None:
        self._began = time.perf_counter()
        self.meter = Meter(np.inf if plan.iterations else self._began + plan.max_seconds)
        self._target, self._angles = Metered(target, self.meter), target.space.periodic
        stored = restored(earlier.state) if earlier else None
        self._stored = stored if isinstance(stored, Stored) else Stored()
        self._earlier = earlier if earlier and (earlier.draws.size or self._stored.sampler) else None
        self._plan = plan._replace(chains=len(self._earlier.draws)) if self._earlier else plan
        self._landscape = landscape_of(self._target)
        self.search, self._reference = self._stored.search, self._stored.reference
        self._strategy: Strategy | None = None
        self._run: Run | None = None
        self._missed: Missed | None = None  # at the last check
        self._may_condense, self._is_condensed = self._stored.may_condense, False
        if plan.sampler == "prior":
            from mcfit.inference.samplers.prior import Direct, PriorState

            self._run = self._with_earlier(
                Run(Direct(self._target), PriorState(self._plan.chains or DEFAULT_CHAINS))
            )
        elif isinstance(self.search, Survey) and self._stored.sampler:
            self._strategy = self._strategy_for(self.search)
            self._run = self._with_earlier(self._started(self._stored.sampler))

    def _strategy_for(self, survey: Survey) -> Strategy:
        """The search has seen all the rows. The draws may do with condensed ones."""
        condensed = None
        if self._may_condense and self._plan.sampler == "auto" and not survey.alarms:
            condensed = condensed_near(self._landscape, survey.modes, stream(self._plan.seed, CONDENSING))
        self._is_condensed = condensed is not None
        return Strategy(landscape_of(condensed) if condensed else self._landscape, survey, self._plan)

    def _shortcut_fails(self, run: Run) -> bool:
        if not (self._is_condensed and run.kept):
            return False
        kept = driver.concatenated(run.kept)
        return not holds_at(kept.draws, kept.log_posterior, self._target)

    def _with_earlier(self, run: Run) -> Run:
        if not (earlier := self._earlier):
            return run
        plan, draws, counters = self._plan, earlier.draws.copy(), self._stored.counters
        if self._stored.angles is None:
            # Block numbers choose the random streams, so they go on from beyond any that were used.
            iteration = plan.burn + draws.shape[1] * plan.thin
            counters = Counters(blocks=iteration, iteration=iteration)
        else:
            draws[:, :, self._angles] = self._stored.angles
        kept, blank = (
            Block(draws, earlier.log_posterior, 0 * earlier.log_posterior),
            np.zeros(earlier.burn_in.shape[:2]),
        )
        return driver.with_draws(
            run._replace(counters=counters), kept, Block(earlier.burn_in, blank, blank), plan
        )

    @property
    def _alarms(self) -> list[str]:
        return list(self.search.alarms) if isinstance(self.search, Survey) else []

    @property
    def _driver(self) -> Driver:
        return Driver(self._plan, self._angles, self._reviewed, bool(self._alarms))

    def progress(self) -> Progress:
        if self._run and self._run.counters.iteration:
            return Progress("sampling", *self._driver.progress(self._run))
        return Progress("tuning" if self._run or isinstance(self.search, Survey) else "searching", None, "")

    def step(self) -> Outcome | None:
        plan = self._plan
        if self._run:
            if not isinstance(later := self._driver.step(self._run), Outcome):
                self._run = later
            elif self._shortcut_fails(later.run):
                self._run, self._earlier, self._may_condense = None, None, False
            else:
                return later
        elif isinstance(self.search, Searching):
            found = search.advance(
                self._landscape, plan.start, self.search, stream(plan.seed, SEARCHING, self.search.steps)
            )
            self.search = with_alarms(self._landscape, found) if isinstance(found, Survey) else found
        else:
            self._strategy = self._strategy_for(self.search)
            state, self._reference = self._strategy.first(stream(plan.seed, TUNING))
            self._run = self._with_earlier(self._started(state))
        return None

    def _reviewed(self, run: Run, draws: FloatArray, ess: float, steps: float) -> Run | None:
        if not (self._strategy and self._reference):
            return None
        self._missed = self._strategy.missed(self._reference, draws, ess)
        check = Check(draws, ess, steps, run.counters.attempts, self._missed)
        rng = stream(self._plan.seed, TUNING, run.counters.blocks)
        state = self._strategy.next(run.state, self._reference, check, rng)
        return self._started(state) if state else None

    def _started(self, state: SamplerState) -> Run:
        assert self._strategy
        return Run(state.sampler(self._strategy.charts, self._plan), state)

    def result(self, stopped: str, outcome: Outcome | None = None) -> Result:
        deadline, self.meter.deadline = self.meter.deadline, np.inf
        outcome = outcome or (Outcome(self._run, self._run, stopped) if self._run else None)
        draws, plan = self._draws(outcome), self._plan
        record = SamplerRecord(
            sampler=plan.sampler, method="search", burn=plan.burn, thin=plan.thin, stopped=stopped
        )
        record["iterations"] = plan.burn + draws.draws.shape[1] * plan.thin if draws.draws.size else 0
        record["ess_goal"] = None if plan.iterations else plan.ess
        if outcome:
            record.update(self._report(outcome, draws.draws))
        record["evaluations"], record["seconds"] = self.meter.evaluations, time.perf_counter() - self._began
        self.meter.deadline = deadline
        diagnostics = outcome.diagnostics if outcome and plan.sampler != "rejection" else None
        if not isinstance(self.search, Survey):
            return Result(draws, record, None, (), diagnostics)
        best = self._landscape.density.to_user(self.search.modes.points[:1])[0]
        is_ordered = plan.sampler != "metropolis" and not plan.proposal
        return Result(draws, record, best, self.search.symmetry.tables if is_ordered else (), diagnostics)

    def _draws(self, outcome: Outcome | None) -> Draws:
        if not outcome and self._earlier:
            return self._earlier
        nothing = (empty_block(self._plan.chains or DEFAULT_CHAINS, len(self._angles)),)
        stored = Stored(self.search, may_condense=self._may_condense)
        run = outcome.run if outcome and outcome.run.kept else None
        kept, burn_in = (
            driver.concatenated(blocks) for blocks in ((run.kept, run.burn_in) if run else (nothing, nothing))
        )
        if outcome and run:
            resumable = outcome.resumable
            stored = Stored(
                self.search,
                self._reference,
                resumable.state,
                resumable.counters,
                kept.draws[:, :, self._angles],
                self._may_condense,
            )
        weighted = run.sampler.weighted(run.state) if run else None
        return Draws(
            driver.wrapped(kept.draws, kept.draws, self._angles),
            kept.log_posterior,
            driver.wrapped(burn_in.draws, kept.draws, self._angles),
            driver.burn_in_iterations(self._plan, 0, run.counters.iteration if run else 0),
            driver.wrapped(weighted[0], kept.draws, self._angles) if weighted else None,
            weighted[1] if weighted else None,
            flattened(stored),
        )

    def _report(self, outcome: Outcome, draws: FloatArray) -> SamplerRecord:
        run, plan, rng = outcome.run, self._plan, stream(self._plan.seed, REPORTING)
        sampled, is_unfinished = (
            run.counters.iteration - plan.burn,
            outcome.stopped in ("running", "interrupted"),
        )
        record = SamplerRecord(method=run.sampler.method, iterations=run.counters.iteration)
        record["acceptance"] = run.counters.accepted / sampled if sampled > 0 else None
        record.update(run.sampler.report(run.state, draws[:, :0] if is_unfinished else draws, rng))
        record["log_evidence"] = None if is_unfinished else self._normalised(record.get("log_evidence"), rng)
        record["alarms"] = self._alarms or record.get("alarms", [])
        missed, is_cut_short = (self._missed, False) if outcome.diagnostics else self._doubts(run, draws)
        if missed:
            record["alarms"] = [missed.alarm(self._target.space.names, plan.sampler == "auto")]
        elif is_cut_short and not record["alarms"]:
            record["alarms"] = [_CUT_SHORT]
        if outcome.stopped in ("time", "interrupted") and self._shortcut_fails(run):
            record["alarms"] = ["These draws rest on a shortcut that has failed. Resume the run."]
        return record

    def _doubts(self, run: Run, draws: FloatArray) -> tuple[Missed | None, bool]:
        """Judge draws that have passed no check: what they miss, and whether they are too few to believe."""
        if not (self._strategy and self._reference and draws.size) or self._alarms:
            return None, False
        diagnostics = diagnose(draws)
        missed = self._strategy.missed(self._reference, draws, np.nan_to_num(diagnostics.ess_bulk).min())
        ess = float(driver.worth(diagnostics).min())
        steps = draws[:, :, 0].size / max(ess, 1)
        check = Check(draws, ess, steps, run.counters.attempts, missed)
        return missed, bool(diagnostics.converged.all()) and self._strategy.is_cut_short(check)

    def _normalised(self, found: Evidence | None, rng: np.random.Generator) -> Evidence | None:
        """Constraints cut the priors, which must then be scaled to hold all the probability again."""
        if not (found and self._target.space.proper.all()):
            return None
        if allowed := self._target.structure.allowed:
            _, log_share, error = allowed(rng, min(_SHARE_DRAWS, _SHARE_VALUES // len(self._angles)))
            found = {"value": found["value"] - log_share, "error": float(np.hypot(found["error"], error))}
        return found if np.isfinite(found["value"]) else None
