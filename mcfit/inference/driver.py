"""Runs any sampler, a block at a time: burn and thin, when to check, when to start again, when to stop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray
from mcfit.diagnostics import MIN_ESS, Diagnostics
from mcfit.inference.mixture import whole_turns
from mcfit.inference.samplers.base import Block, Sampler
from mcfit.limits import MAX_STORED_VALUES
from mcfit.target import DEFAULT_CHAINS, FEWEST_DRAWS_PER_CHAIN, Plan

_MOST_BURN_IN_STORED = 5000
_FIRST_CHECK_ESS, _FIRST_CHECK_STEPS = 5000, 100  # the most that the first check waits for
# A run has stalled if this many times the iterations have not doubled its ESS.
_STALL_RATIO = 12
# The next check comes a little after the goal should be met, and not too soon if R-hat is still high.
# Nor is it too late, since one long wait can make a short run seem far slower than it is.
_MARGIN, _LEAST_GROWTH, _MOST_GROWTH = 1.06, 1.25, 3

SEARCHING, SAMPLING, TUNING, REPORTING, CONDENSING = range(5)


def stream(seed: int, *key: int) -> np.random.Generator:
    """Each stage and block has its own random stream, so a run can resume at any block."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


class Counters(NamedTuple):
    blocks: int = 0
    attempts: int = 0  # the times that the run has started again
    iteration: int = 0
    accepted: float = 0.0  # summed over the iterations after burn-in
    next_check: int = 0  # zero until the first is scheduled
    weakest: int = -1  # the parameter that was furthest from the goal at the last check
    checks: tuple[tuple[int, float], ...] = ()  # each one's iteration and smallest ESS


class Run(NamedTuple):
    """A run at the end of a block. It is never changed, so an interrupt cannot leave it half updated."""

    sampler: Sampler[Any]
    state: Any
    counters: Counters = Counters()
    kept: tuple[Block, ...] = ()
    burn_in: tuple[Block, ...] = ()

    def counting(self, **changes: Any) -> "Run":
        return self._replace(counters=self.counters._replace(**changes))


class Outcome(NamedTuple):
    run: Run
    resumable: Run  # where to go on from: before the last block, if only part of that was wanted
    stopped: str
    diagnostics: Diagnostics | None = None  # of the kept draws, if they were just checked


# Given a run, its draws, their ESS and the steps that each took, this may return a run to start again with.
Review = Callable[[Run, FloatArray, float, float], Run | None]


def burn_in_iterations(plan: Plan, first: int, last: int) -> IntArray:
    """Return the iterations after `first`, up to `last`, that the burn-in trace keeps."""
    step = -(-plan.burn // _MOST_BURN_IN_STORED) or 1
    return np.arange(-(-first // step) * step + 1, min(last, plan.burn) + 1, step)


def with_draws(run: Run, kept: Block, burn_in: Block, plan: Plan) -> Run:
    """Give a restored run those of the stored draws that come before its state."""
    iteration = run.counters.iteration
    kept = kept.part(slice(max(iteration - plan.burn, 0) // plan.thin))
    return run._replace(
        kept=(kept,), burn_in=(burn_in.part(slice(len(burn_in_iterations(plan, 0, iteration)))),)
    )


def concatenated(blocks: tuple[Block, ...]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    return Block(*(np.concatenate(parts, axis=1) for parts in zip(*blocks, strict=True)))


def wrapped(values: FloatArray, draws: FloatArray, angles: BoolArray) -> FloatArray:
    """Put each angle in the turn that is centred on the mean direction of its (chain, draw) draws."""
    if angles.any():
        values, centres = values.copy(), np.angle(np.exp(1j * draws[:, :, angles]).sum(axis=(0, 1)))
        values[..., angles] -= whole_turns(values[..., angles] - centres)
    return values


def _recorded(run: Run, block: Block, plan: Plan) -> Run:
    first = run.counters.iteration
    block = block.part(slice(plan.iterations and plan.iterations - first))
    last = first + block.draws.shape[1]
    burnt = max(plan.burn - first, 0)  # of this block
    if first < plan.burn or not run.burn_in:
        run = run._replace(
            burn_in=(*run.burn_in, block.part(burn_in_iterations(plan, first, last) - first - 1))
        )
    kept = block.part(slice(burnt + (plan.burn - first - burnt - 1) % plan.thin, None, plan.thin))
    if kept.draws.size < block.draws.size:  # A view would keep the rest in memory.
        kept = Block(*map(np.copy, kept))
    accepted = run.counters.accepted + float(block.accepted[:, burnt:].sum()) / len(block.accepted)
    return run._replace(kept=(*run.kept, kept)).counting(iteration=last, accepted=accepted)


def worth(diagnostics: Diagnostics) -> FloatArray:
    """The tails set the intervals, so they are held to half the goal, not just to the minimum."""
    return np.nan_to_num(np.minimum(diagnostics.ess_bulk, 2 * diagnostics.ess_tail))


class Driver(NamedTuple):
    plan: Plan
    angles: BoolArray
    review: Review
    is_void: bool  # whether an alarm is raised already, so that one check is enough

    def step(self, run: Run) -> Run | Outcome:
        """Check the run if that is due, or else take one block."""
        plan = self.plan
        if not plan.iterations and run.kept and self._until_check(run) <= 0:
            return self._checked(run)
        if stopped := self._limit(run):
            return Outcome(run, run, stopped)
        later = self._advanced(run)
        return (
            Outcome(later, run, "done") if later.counters.iteration >= (plan.iterations or np.inf) else later
        )

    def progress(self, run: Run) -> tuple[float, str]:
        plan, (_, _, iteration, *_, checks) = self.plan, run.counters
        if plan.iterations:
            return iteration / plan.iterations, f"iteration {iteration:,}"
        when, ess = checks[-1] if checks else (run.sampler.steps / len(run.kept[0].draws), 1.0)
        return min(ess * iteration / when / plan.ess, 0.99), f"ESS about {ess * iteration / when:,.0f}"

    def _advanced(self, run: Run) -> Run:
        rng = stream(self.plan.seed, SAMPLING, run.counters.blocks)
        if self.plan.iterations:  # Its blocks must not depend on its length, which a resumed run changes.
            state, block = run.sampler.advance(run.state, rng)
        else:
            wanted = min(self._until_check(run), self._until_full(run))
            state, block = run.sampler.advance_by(run.state, rng, wanted)
        run = run._replace(state=state).counting(blocks=run.counters.blocks + 1)
        if pooled := run.sampler.pooled(state):
            run, block = run._replace(kept=(), burn_in=()).counting(iteration=0, accepted=0.0), pooled
        return _recorded(run, block, self.plan)

    def _until_check(self, run: Run) -> int:
        return (run.counters.next_check or self._first_check(run)) - run.counters.iteration

    def _until_full(self, run: Run) -> int:
        """Return the iterations that will take the draws past the most that may be stored."""
        draws = MAX_STORED_VALUES // (self._chains(run) * (len(self.angles) + self.plan.derived + 1)) + 1
        return self.plan.burn + draws * self.plan.thin - run.counters.iteration

    def _chains(self, run: Run) -> int:
        return len(run.kept[0].draws) if run.kept else self.plan.chains or DEFAULT_CHAINS

    def _first_check(self, run: Run) -> int:
        steps = max(min(run.sampler.steps, _FIRST_CHECK_STEPS), self.plan.thin)
        wanted = min(max(self.plan.ess, MIN_ESS), _FIRST_CHECK_ESS) / self._chains(run)
        return self.plan.burn + int(max(wanted, FEWEST_DRAWS_PER_CHAIN) * steps)

    def _limit(self, run: Run) -> str | None:
        if run.kept and run.sampler.is_hopeless(run.state):
            return "stalled"
        if self.plan.iterations or not run.kept:
            return None
        return "draw_limit" if self._until_full(run) <= 0 else None

    def _checked(self, run: Run) -> Run | Outcome:
        """Decide whether to stop, to go on, or to start again with a better sampler."""
        plan, kept = self.plan, concatenated(run.kept)
        run, diagnostics = self._diagnosed(run._replace(kept=(kept,)))
        if self.is_void:
            return Outcome(run, run, "done")
        ess, converged = float(worth(diagnostics).min()), bool(diagnostics.converged.all())
        sampled, checks = run.counters.iteration - plan.burn, run.counters.checks
        if better := self.review(run, kept.draws, ess, kept.log_posterior.size / max(ess, 1)):
            return better.counting(blocks=run.counters.blocks, attempts=run.counters.attempts + 1)
        if converged and ess >= plan.ess:
            return Outcome(run, run, "done", diagnostics)
        needed = _MARGIN * max(plan.ess, MIN_ESS) / max(ess, 1)
        growth = np.clip(
            needed, _MARGIN if converged else _LEAST_GROWTH, 2 if ess < MIN_ESS else _MOST_GROWTH
        )
        run = run.counting(next_check=plan.burn + int(sampled * growth) + 1)
        if any(_STALL_RATIO * (when - plan.burn) <= sampled and ess < 2 * then + 1 for when, then in checks):
            return Outcome(run, run.counting(checks=()), "stalled")
        return run.counting(checks=(*checks, (run.counters.iteration, ess)))

    def _diagnosed(self, run: Run) -> tuple[Run, Diagnostics]:
        """Diagnose the weakest parameter first: while that one falls short, the others need no look."""
        draws, weakest = wrapped(run.kept[0].draws, run.kept[0].draws, self.angles), run.counters.weakest
        if weakest >= 0 and draws.shape[2] > 2:
            diagnostics = run.sampler.diagnostics(run.state, draws[:, :, weakest, None])
            if worth(diagnostics)[0] < self.plan.ess:
                return run, diagnostics
        diagnostics = run.sampler.diagnostics(run.state, draws)
        return run.counting(weakest=int(worth(diagnostics).argmin())), diagnostics
