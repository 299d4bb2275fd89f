"""Runs any sampler: burn and thin, when to stop, progress, checkpoints and interruption."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from mcfit.diagnostics import MIN_ESS, Diagnostics
from mcfit.inference.proposal.pool import resample
from mcfit.inference.samplers.base import Block, Sampler, State
from mcfit.inference.search.survey import Survey
from mcfit.limits import MAX_STORED_VALUES
from mcfit.target import FEWEST_DRAWS_PER_CHAIN, Plan

CHECKPOINT_SECONDS = 20.0  # with a block and the writing, under 30
_MOST_BURN_IN_STORED = 5000
# A run has stalled if this many times the iterations have not doubled its ESS.
_STALL_RATIO, _STALL_RATIO_IF_UNMIXED = 16, 8


def stream(seed: int, *key: int) -> np.random.Generator:
    """Each stage and block has its own random stream, so a run can resume at any block."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


PREPARING, SAMPLING, REVISING, REPORTING = range(4)


class Progress(NamedTuple):
    stage: str
    fraction: float | None
    detail: str


class Run(NamedTuple):
    """A run at the end of a block. It is never changed, so an interrupt cannot leave it half updated."""

    sampler: Sampler
    state: State
    kept: tuple[Block, ...] = ()
    burn_in: tuple[Block, ...] = ()
    blocks: int = 0
    iteration: int = 0
    accepted: float = 0.0  # summed over the iterations after burn-in
    next_check: int = 0  # zero until the first is scheduled
    weakest: int = -1  # the parameter that was furthest from the goal at the last check
    checks: tuple[tuple[int, float], ...] = ()  # each one's iteration and smallest ESS

    def counters(self) -> dict[str, np.ndarray]:
        numbers = np.array([self.blocks, self.iteration, self.accepted, self.next_check, self.weakest])
        return {"counters": numbers, "checks": np.array(self.checks, dtype=np.float64).reshape(-1, 2)}


class Outcome(NamedTuple):
    run: Run
    resumable: Run  # where to go on from: before the last block, if only part of that was wanted
    stopped: str
    diagnostics: Diagnostics | None = None  # of the kept draws, if they were just checked


def burn_in_iterations(plan: Plan, first: int, last: int) -> np.ndarray:
    """Return the iterations after `first`, up to `last`, that the burn-in trace keeps."""
    step = -(-plan.burn // _MOST_BURN_IN_STORED) or 1
    return np.arange(-(-first // step) * step + 1, min(last, plan.burn) + 1, step)


def resumed(
    sampler: Sampler, arrays: Mapping[str, np.ndarray], kept: Block, burn_in: Block, plan: Plan
) -> Run:
    blocks, iteration, accepted, next_check, weakest = arrays["counters"]
    kept = kept.part(slice(max(int(iteration) - plan.burn, 0) // plan.thin))
    burn_in = burn_in.part(slice(len(burn_in_iterations(plan, 0, int(iteration)))))
    checks = tuple((int(when), ess) for when, ess in arrays["checks"])
    return Run(
        sampler,
        sampler.state,
        (kept,),
        (burn_in,),
        int(blocks),
        int(iteration),
        accepted,
        int(next_check),
        int(weakest),
        checks,
    )


def _rows(block: Block, rows: np.ndarray) -> Block:
    return Block(*(array[:, rows] for array in block))


def _recorded(run: Run, block: Block, plan: Plan) -> Run:
    block = block.part(slice(plan.iterations and plan.iterations - run.iteration))
    first, last = run.iteration, run.iteration + block.draws.shape[1]
    since_burn = np.arange(first + 1, last + 1) - plan.burn
    if first < plan.burn or not run.burn_in:
        run = run._replace(
            burn_in=(*run.burn_in, _rows(block, burn_in_iterations(plan, first, last) - first - 1))
        )
    kept = _rows(block, np.flatnonzero((since_burn > 0) & (since_burn % plan.thin == 0)))
    accepted = float(block.accepted.mean(axis=0)[since_burn > 0].sum())
    return run._replace(kept=(*run.kept, kept), iteration=last, accepted=run.accepted + accepted)


def _advanced(run: Run, plan: Plan) -> Run:
    state, block = run.sampler.advance(run.state, stream(plan.seed, SAMPLING, run.blocks))
    run = run._replace(state=state, blocks=run.blocks + 1)
    if pooled := run.sampler.pooled(state):
        return _recorded(run._replace(kept=(), burn_in=(), iteration=0, accepted=0.0), pooled, plan)
    return _recorded(run, block, plan)


def whole(blocks: tuple[Block, ...]) -> Block:
    return (
        blocks[0]
        if len(blocks) == 1
        else Block(*(np.concatenate(parts, axis=1) for parts in zip(*blocks, strict=True)))
    )


def _worth(diagnostics: Diagnostics) -> np.ndarray:
    """The tails set the intervals, so they are held to half the goal, not just to the minimum."""
    return np.nan_to_num(np.minimum(diagnostics.ess_bulk, 2 * diagnostics.ess_tail))


class Driver:
    def __init__(
        self,
        plan: Plan,
        names: tuple[str, ...],
        survey: Survey | None,
        progress: Callable[[Progress], None],
        checkpoint: Callable[[Outcome], None],
    ) -> None:
        self._plan, self._names, self._survey = plan, names, survey
        self._progress, self._checkpoint = progress, checkpoint

    def drive(self, run: Run, began: float) -> Outcome:
        """Sample until done. A KeyboardInterrupt ends the run at its last whole block."""
        saved = began
        try:
            while True:
                if self._is_due(run):
                    run, outcome = self._check(run)
                    if outcome:
                        return outcome
                if stopped := self._limit(run, time.perf_counter() - began):
                    return Outcome(run, run, stopped)
                later = _advanced(run, self._plan)
                if self._plan.iterations and later.iteration >= self._plan.iterations:
                    return Outcome(later, run, "done")
                run = later
                self._report(run)
                if time.perf_counter() - saved > CHECKPOINT_SECONDS:
                    saved = time.perf_counter()
                    self._checkpoint(Outcome(run, run, "running"))
        except KeyboardInterrupt:
            if not run.kept:
                raise
            return Outcome(run, run, "interrupted")

    def _first_check(self, run: Run) -> int:
        chains = len(run.kept[0].draws)
        steps = max(min(run.sampler.steps, 100), self._plan.thin)
        wanted = max(min(max(self._plan.ess, MIN_ESS), 5000) / chains, FEWEST_DRAWS_PER_CHAIN)
        return self._plan.burn + int(wanted * steps)

    def _is_due(self, run: Run) -> bool:
        return (
            not self._plan.iterations
            and bool(run.kept)
            and run.iteration >= (run.next_check or self._first_check(run))
        )

    def _limit(self, run: Run, seconds: float) -> str | None:
        if not run.kept:
            return None
        if run.sampler.is_hopeless(run.state):
            return "stalled"
        if self._plan.iterations or run.iteration < self._plan.burn + self._plan.thin:
            return None
        if seconds > self._plan.max_seconds:
            return "time"
        chains, _, size = run.kept[0].draws.shape
        stored = chains * (size + 1) * ((run.iteration - self._plan.burn) // self._plan.thin)
        return "draw_limit" if stored > MAX_STORED_VALUES else None

    def _report(self, run: Run) -> None:
        if not run.iteration:
            self._progress(Progress("tuning", None, ""))
        elif self._plan.iterations:
            self._progress(
                Progress("sampling", run.iteration / self._plan.iterations, f"iteration {run.iteration:,}")
            )
        else:
            when, ess = run.checks[-1] if run.checks else (run.sampler.steps / len(run.kept[0].draws), 1.0)
            expected = ess * run.iteration / when
            self._progress(
                Progress("sampling", min(expected / self._plan.ess, 0.99), f"ESS about {expected:,.0f}")
            )

    def _check(self, run: Run) -> tuple[Run, Outcome | None]:
        """Decide whether to stop, to go on, or to start again with a better proposal."""
        plan, kept = self._plan, whole(run.kept)
        run, diagnostics = self._diagnosed(run._replace(kept=(kept,)))
        if self._survey and self._survey.alarms:
            return run, Outcome(run, run, "done")
        ess, converged = float(_worth(diagnostics).min()), bool(diagnostics.converged.all())
        if better := self._revised(run, kept, ess, converged):
            return Run(better, better.state, blocks=run.blocks), None
        if converged and ess >= plan.ess:
            return run, Outcome(run, run, "done", diagnostics)
        sampled = run.iteration - plan.burn
        growth = np.clip(
            1.06 * max(plan.ess, MIN_ESS) / max(ess, 1),
            1.05 if converged else 1.25,
            2 if ess < MIN_ESS else 10,
        )
        run = run._replace(next_check=plan.burn + int(sampled * growth) + 1)
        ratio = _STALL_RATIO if ess > 3 * len(kept.draws) + 20 else _STALL_RATIO_IF_UNMIXED
        if any(ratio * (when - plan.burn) <= sampled and ess < 2 * then + 1 for when, then in run.checks):
            return run, Outcome(run, run._replace(checks=()), "stalled")
        return run._replace(checks=(*run.checks, (run.iteration, ess))), None

    def _diagnosed(self, run: Run) -> tuple[Run, Diagnostics]:
        """Diagnose the weakest parameter first: while that one falls short, the others need no look."""
        draws = run.kept[0].draws
        if run.weakest >= 0 and draws.shape[2] > 2:
            diagnostics = run.sampler.diagnostics(run.state, draws[:, :, run.weakest, None])
            if _worth(diagnostics)[0] < self._plan.ess:
                return run, diagnostics
        diagnostics = run.sampler.diagnostics(run.state, draws)
        return run._replace(weakest=int(_worth(diagnostics).argmin())), diagnostics

    def _revised(self, run: Run, kept: Block, ess: float, converged: bool) -> Sampler | None:
        rng, survey = stream(self._plan.seed, REVISING, run.blocks), self._survey
        draws, steps = kept.draws, len(kept.draws) * (run.iteration - self._plan.burn) / max(ess, 1)
        if survey and survey.weights.any() and survey.unvisited(self._names, draws, ess):
            # The witnesses, in place of the draws, lead the next proposal to what was missed.
            rows = resample(np.log(survey.weights), kept.log_posterior.size, rng)
            draws, steps = survey.witnesses[rows].reshape(draws.shape), np.inf
        elif ess > self._plan.ess / 2 and converged:
            steps = run.sampler.steps  # starting again would cost more than finishing
        return run.sampler.revised(run.state, draws, steps / self._plan.thin, rng)
