"""Whether a run can be trusted, and if not, why and what to do."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcfit.chain.stored import StoredChain
from mcfit.diagnostics import MAX_R_HAT, MIN_ESS, Diagnostics, pareto_smooth, pareto_threshold
from mcfit.errors import argument, listing
from mcfit.records import Note

# How a run ended early, and how to go on.
_EARLY_STOPS = {
    "time": ("stopped at its time limit", 'raise "max_seconds" and run again with {resume}'),
    "draw_limit": ("stopped at the limit on stored draws", 'raise "thin", or lower "ess"'),
    "stalled": (
        "stopped as the ESS was barely growing",
        "run again with {resume}, or narrow the priors or simplify the model",
    ),
    "interrupted": ("was interrupted", "run again with {resume}"),
    "running": ("had not finished", "wait for it, or if it was killed, run again with {resume}"),
}
_MOST_NAMES_SHOWN = 5


class Verdict(NamedTuple):
    converged: bool
    line: str
    notes: list[Note]
    pareto_k: float | None


def judge(chain: StoredChain, diagnostics: Diagnostics) -> Verdict:
    """Apply the rule for convergence, and the run's own alarms."""
    if chain.weighted:
        passed = (diagnostics.ess_bulk >= MIN_ESS) & (diagnostics.ess_tail >= MIN_ESS)
    else:
        passed = diagnostics.converged
    early_stop = _early_stop(chain, diagnostics)
    if early_stop and not chain.draws.size:
        note = Note(kind="not_converged", message=f"The run ended before its first draw. {early_stop}")
        return Verdict(False, f"Not converged: no draws. {early_stop}", [note], None)
    alarms = chain.run.alarms
    shape, limit = _pareto_k(chain)
    is_uncovered = shape is not None and not shape <= limit

    notes = [Note(kind="not_converged", message=alarm) for alarm in alarms]
    if is_uncovered:
        message = (
            f"The proposal does not cover the posterior's tails: Pareto k is {shape:.2f}, above {limit:.2f}. "
            'Widen "draw_from", or leave it out, or use "sampler: auto".'
        )
        notes.append(Note(kind="not_converged", message=message))
    if not passed.all():
        # More draws cure neither an alarm nor an uncovered tail, and those notes have their own remedies.
        remedy = "" if notes else f" {_remedy(chain, early_stop)}"
        failing = [name for name, ok in zip(chain.names, passed, strict=True) if not ok]
        notes.append(
            Note(kind="not_converged", message=_failures(chain, diagnostics) + remedy, parameters=failing)
        )

    if not notes:
        line = f"Converged: {_figures(diagnostics)}."
    elif passed.all():
        line = "Not converged: the draws may miss part of the posterior. Do not use these results."
    else:
        line = f"Not converged: {_figures(diagnostics)}. Do not use these results."
    return Verdict(not notes, f"{line} {early_stop}".strip(), notes, shape)


def _pareto_k(chain: StoredChain) -> tuple[float | None, float]:
    """Return k and its limit. It judges only the samplers whose answer rests on the weights."""
    shape = chain.run.pareto_k
    if chain.weighted:
        log_weights = chain.weighted.log_weights
        shape = float(pareto_smooth(log_weights)[1]) if shape is None else shape
        return shape, pareto_threshold(log_weights.size)
    if chain.run.sampler == "rejection":
        return shape, pareto_threshold(max(chain.run.evaluations, chain.log_posterior.size))
    return shape, math.inf


def _early_stop(chain: StoredChain, diagnostics: Diagnostics) -> str:
    if chain.run.stopped not in _EARLY_STOPS:
        return ""
    event, remedy = _EARLY_STOPS[chain.run.stopped]
    goal, reached = chain.run.ess_goal, np.nan_to_num(diagnostics.ess_bulk).min()
    short = f", at ESS {int(reached):,} of {goal:,.0f}" if goal and reached < goal else ""
    return f"The run {event}{short}; to go on, {remedy.format(resume=argument('resume'))}."


def _figures(diagnostics: Diagnostics) -> str:
    ess = np.minimum(diagnostics.ess_bulk, diagnostics.ess_tail).min()
    if np.isnan(ess):
        return "too few distinct draws"
    r_hat = diagnostics.r_hat.max()
    return ("" if np.isnan(r_hat) else f"largest R-hat {r_hat:.3f}, ") + f"smallest ESS {int(ess):,}"


def _failures(chain: StoredChain, diagnostics: Diagnostics) -> str:
    def worst_first(mask: NDArray[np.bool_], badness: NDArray[np.float64]) -> str:
        order = np.argsort(-badness, kind="stable")
        return listing((chain.names[index] for index in order if mask[index]), _MOST_NAMES_SHOWN)

    r_hat, ess = diagnostics.r_hat, np.minimum(diagnostics.ess_bulk, diagnostics.ess_tail)
    sentences = []
    if names := worst_first(np.isnan(ess), ess):
        sentences.append(f"There are too few distinct draws of {names} to judge.")
    if names := worst_first(r_hat > MAX_R_HAT, r_hat):
        who = "The chains" if len(chain.draws) > 1 else "The two halves of the chain"
        sentences.append(
            f"{who} disagree on {names} (R-hat up to {np.nanmax(r_hat):.3f}, above {MAX_R_HAT})."
        )
    if names := worst_first(ess < MIN_ESS, -ess):
        fewest = int(np.nanmin(ess))
        sentences.append(f"There are too few effective draws of {names} (down to {fewest}, below {MIN_ESS}).")
    return " ".join(sentences)


def _remedy(chain: StoredChain, early_stop: str) -> str:
    run = chain.run
    if run.sampler in ("importance", "rejection"):
        otherwise = 'Bring "draw_from" closer to the posterior, or use "sampler: auto"'
    elif run.sampler == "metropolis":
        otherwise = 'Use "sampler: auto" with no "proposal_widths", which tunes itself'
    else:
        otherwise = "Narrow the priors or simplify the model"
    if early_stop:
        return f"{otherwise}, or let the run go on."
    if run.ess_goal:
        return f'{otherwise}, or raise "ess":\ness: {max(round(4 * run.ess_goal), 4 * MIN_ESS)}'
    # Without "iterations", a run goes on until it has converged.
    return f'{otherwise}; or leave out "iterations", so that the run goes on until it has enough draws.'
