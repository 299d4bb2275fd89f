"""The entry point: draw from a target by a plan, afresh or from where an earlier run stopped."""

import time
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypedDict

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.diagnostics import Diagnostics, diagnose
from mcfit.inference.driver import (
    PREPARING,
    REPORTING,
    Driver,
    Outcome,
    Progress,
    Run,
    burn_in_iterations,
    resumed,
    stream,
    whole,
)
from mcfit.inference.rebuilding import rebuild
from mcfit.inference.samplers.base import Block
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.search import search
from mcfit.inference.search.survey import Survey, survey_from_arrays
from mcfit.inference.strategy import prepare
from mcfit.target import DEFAULT_CHAINS, Plan, Target

__all__ = ["Draws", "Evidence", "Progress", "Record", "Result", "find_start", "sample"]

# Raise this when a state's layout or meaning changes. A run with any other is tuned again.
_STATE_VERSION = 1


class Evidence(TypedDict):
    value: float
    error: float


class Record(TypedDict, total=False):
    """How the sampler ran, as docs/chain-format.md describes it."""

    sampler: str
    method: str
    iterations: int
    burn: int
    thin: int
    stopped: str
    ess_goal: int | None
    acceptance: float | None
    alarms: list[str]
    log_evidence: Evidence | None
    evaluations: int  # this and `seconds` count the present call alone
    seconds: float
    pareto_k: float
    log_bound: float
    divergences: int
    proposal: str
    proposal_widths: dict[str, float]
    given_widths: list[str]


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
    record: Record
    best: FloatArray | None  # the highest point found; None for the priors, or if the search did not end
    orderings: tuple[IntArray, ...]  # (component, parameter) tables that the draws keep in order by column 0
    diagnostics: Diagnostics | None  # of the draws, if the last check has them


def find_start(target: Target, plan: Plan) -> None:
    """Raise ZeroDensityError if a run would find no point with any probability."""
    with np.errstate(all="ignore"):
        search(Landscape(target), plan.start, stream(plan.seed, PREPARING))


def sample(
    target: Target,
    plan: Plan,
    earlier: Draws | None = None,
    progress: Callable[[Progress], None] = lambda _: None,
    checkpoint: Callable[[Result], None] | None = None,
) -> Result:
    """Run to the plan's end. KeyboardInterrupt gives the run so far, or is raised if there is none.

    An `earlier` run whose state does not fit keeps its draws, is tuned again, and goes on.
    """
    began = time.perf_counter()
    progress(Progress("searching", None, ""))
    with np.errstate(all="ignore"):
        survey, first = _first_run(target, plan, earlier)

        def save(outcome: Outcome) -> None:
            if checkpoint:
                checkpoint(_result(target, plan, survey, outcome, began))

        outcome = Driver(plan, target.space.names, survey, progress, save).drive(first, began)
        return _result(target, plan, survey, outcome, began)


def _first_run(target: Target, plan: Plan, earlier: Draws | None) -> tuple[Survey | None, Run]:
    fits = earlier is not None and earlier.state.get("version") == _STATE_VERSION
    if earlier:
        plan = plan._replace(chains=len(earlier.draws))
    if plan.sampler == "prior":
        from mcfit.inference.samplers.prior import PriorDraws

        survey = None
        first = Run(
            sampler := PriorDraws(target, {"chains": np.array(plan.chains or DEFAULT_CHAINS)}), sampler.state
        )
    elif earlier and fits:
        survey = survey_from_arrays(earlier.state)
        first = Run(rebuilt := rebuild(survey.landscape(target), survey, plan, earlier.state), rebuilt.state)
    else:
        _, survey, prepared = prepare(target, plan, stream(plan.seed, PREPARING))
        first = Run(prepared, prepared.state)
    if not earlier:
        return survey, first
    draws, blank = earlier.draws.copy(), np.zeros(earlier.burn_in.shape[:2])
    iteration = plan.burn + draws.shape[1] * plan.thin if draws.size else 0
    # Block numbers choose the random streams, so they go on from beyond any that were used.
    counters = first._replace(iteration=iteration, blocks=iteration).counters()
    if fits:
        draws[:, :, target.space.periodic], counters = earlier.state["unwrapped"], dict(earlier.state)
    kept = Block(draws, earlier.log_posterior, 0 * earlier.log_posterior)
    return survey, resumed(first.sampler, counters, kept, Block(earlier.burn_in, blank, blank), plan)


def _result(target: Target, plan: Plan, survey: Survey | None, outcome: Outcome, began: float) -> Result:
    run, angles, rng = outcome.run, target.space.periodic, stream(plan.seed, REPORTING)
    kept, unfinished = whole(run.kept), outcome.stopped in ("running", "interrupted")
    report = run.sampler.report(run.state, kept.draws[:, :0] if unfinished else kept.draws, rng)
    weighted = report.pop("arrays", {})
    record = Record(
        sampler=plan.sampler,
        method=run.sampler.method,
        iterations=run.iteration,
        burn=plan.burn,
        thin=plan.thin,
        stopped=outcome.stopped,
        ess_goal=None if plan.iterations else plan.ess,
        acceptance=run.accepted / (run.iteration - plan.burn) if run.iteration > plan.burn else None,
    )
    record.update(report)  # type: ignore[typeddict-item]
    record["alarms"] = _alarms(target, survey, outcome, kept.draws) or record.get("alarms", [])
    record["log_evidence"] = None if unfinished else _normalised(target, record.get("log_evidence"), rng)
    record["evaluations"], record["seconds"] = target.evaluations, time.perf_counter() - began
    state = {
        **outcome.resumable.state,
        **outcome.resumable.counters(),
        **(survey.to_arrays() if survey else {}),
        "unwrapped": kept.draws[:, :, angles],
        "version": np.array(_STATE_VERSION),
    }
    centres = np.angle(np.exp(1j * kept.draws[:, :, angles]).sum(axis=(0, 1)))

    def wrapped(values: FloatArray) -> FloatArray:
        if angles.any():
            values = values.copy()
            values[..., angles] -= 2 * np.pi * np.round((values[..., angles] - centres) / (2 * np.pi))
        return values

    draws = Draws(
        wrapped(kept.draws),
        kept.log_posterior,
        wrapped(whole(run.burn_in).draws),
        burn_in_iterations(plan, 0, run.iteration),
        wrapped(weighted["proposals"]) if weighted else None,
        weighted.get("log_weights"),
        {key: np.asarray(array) for key, array in state.items()},
    )
    is_ordered = survey and plan.sampler != "metropolis" and not plan.proposal
    return Result(
        draws,
        record,
        np.where(target.space.log_scale, np.exp(survey.best), survey.best) if survey else None,
        survey.symmetry.tables if survey and is_ordered else (),
        None if angles.any() or plan.sampler == "rejection" else outcome.diagnostics,
    )


def _alarms(target: Target, survey: Survey | None, outcome: Outcome, draws: FloatArray) -> list[str]:
    if not (survey and draws.size) or survey.alarms:
        return survey.alarms if survey else []
    ess = np.nan_to_num((outcome.diagnostics or diagnose(draws)).ess_bulk).min()
    return survey.unvisited(target.space.names, draws, ess)


def _normalised(target: Target, found: Evidence | None, rng: np.random.Generator) -> Evidence | None:
    if not (found and target.space.proper.all()):
        return None
    if target.is_constrained:
        _, log_share, error = target.allowed(rng, 20_000)
        found = {"value": found["value"] - log_share, "error": float(np.hypot(found["error"], error))}
    return found if np.isfinite(found["value"]) else None
