"""Notes on a Markov chain's settings: its proposal widths and its burn-in."""

import json
import math
from collections.abc import Iterator

import numpy as np

from mcfit.analysis.statistics import correlation_matrix, marginal
from mcfit.arrays import FloatArray
from mcfit.chain.stored import StoredChain
from mcfit.errors import argument, listing
from mcfit.records import Note
from mcfit.rounding import percent

# Between these acceptance rates, a random walk keeps most of its best efficiency.
_LOW_ACCEPTANCE = 0.12
_HIGH_ACCEPTANCE = 0.65
# Above this, the chain has covered too little of the posterior to show its width.
_CRAWLING_ACCEPTANCE = 0.9
# The best step on a normal target is this many sds over √parameters (Gelman, Roberts and Gilks 1996).
_BEST_STEP = 2.38
# A width this many times too small slows its parameter a hundredfold without showing in the acceptance.
_FAR_TOO_SMALL = 10
# Widths within this factor of the suggestion are not called wrong.
_CLOSE_ENOUGH = 2
# Estimating the posterior's shape takes about this many accepted moves per parameter.
_MOVES_PER_PARAMETER = 10
# A chain with over 1/4 of a free walk's variance has not seen the posterior's width, which is then
# guessed to be 3 times its own.
_CONFINED = 4
_UNSEEN_ROOM = 3
# With nothing else to go on, the widths of a chain that barely moved are cut by this factor.
_BLIND_CUT = 30
_SIMULATED_STEPS = 500
_MOST_WIDTHS_SHOWN = 12
# How far the first log posterior must lie below any that a settled chain could plausibly reach.
_DRIFT_MARGIN = 3.0
_MIN_DRAWS_FOR_DRIFT = 20


def proposal_widths(chain: StoredChain) -> Iterator[Note]:
    """Say when Metropolis's widths waste most of the run, and give better ones."""
    run = chain.run
    used = run.proposal_widths or {}
    if run.sampler != "metropolis" or run.acceptance is None or not chain.draws.size:
        return
    widths = np.array([used.get(name) or np.nan for name in chain.names], dtype=np.float64)
    if not (widths > 0).all():
        return
    acceptance = run.acceptance
    is_off = not _LOW_ACCEPTANCE <= acceptance <= _HIGH_ACCEPTANCE
    if not is_off and not run.given_widths:
        return
    better = _better_widths(chain, widths, acceptance)
    if not is_off and not (widths * _FAR_TOO_SMALL < better).any():
        return
    suggested = {name: float(f"{width:.2g}") for name, width in zip(chain.names, better, strict=True)}
    faults = _faults(chain.names, widths / better, acceptance)
    aim = ", where 20 to 50% is best" if is_off else ""
    message = f"{percent(acceptance)} of proposals were accepted{aim}: {faults}. {_to_paste(suggested)}"
    yield Note(kind="proposal_widths", message=message, widths=suggested)


def _better_widths(chain: StoredChain, widths: FloatArray, acceptance: float) -> FloatArray:
    count = len(chain.names)
    is_uniform = chain.run.proposal == "uniform"
    step = _BEST_STEP / math.sqrt(count) * (math.sqrt(3) if is_uniform else 1)
    # The first half may still be on its way from the start.
    sds = _conditional_sds(chain.draws[:, chain.draws.shape[1] // 2 :])
    stderr = {name: estimate["stderr"] for name, estimate in (chain.record.least_squares or {}).items()}
    from_fit = step * np.array([stderr.get(name) or np.nan for name in chain.names])
    if acceptance > _CRAWLING_ACCEPTANCE and (from_fit > widths).all():
        return from_fit
    if sds is not None:
        return step * sds * _calibration(widths / sds, acceptance, is_uniform)
    if acceptance >= _LOW_ACCEPTANCE:
        return widths * (_BLIND_CUT if acceptance > _HIGH_ACCEPTANCE else 1)
    is_too_large = from_fit * _CLOSE_ENOUGH < widths
    return from_fit if (from_fit > 0).all() and is_too_large.any() else widths / _BLIND_CUT


def _conditional_sds(draws: FloatArray) -> FloatArray | None:
    """Return each parameter's sd with the others held still, which is the room that a step has."""
    count = draws.shape[2]
    if np.count_nonzero(np.diff(draws[:, :, 0])) < _MOVES_PER_PARAMETER * count:
        return None
    within_chains = (draws - draws.mean(axis=1, keepdims=True)).reshape(-1, count)
    correlation = correlation_matrix(within_chains)
    if not np.isfinite(correlation).all():
        return None
    precision = np.linalg.inv(correlation + 1e-12 * np.eye(count))
    sds = np.array([marginal(column).moments[1] for column in within_chains.T])
    # A walk that never meets the posterior's sides has a variance of its summed squared steps over 6.
    free_walk = np.square(np.diff(draws, axis=1) / sds).sum(axis=1).mean(axis=0) / 6
    return np.where(free_walk < _CONFINED, _UNSEEN_ROOM * sds, sds) / np.sqrt(np.diag(precision))


def _calibration(widths_in_sds: FloatArray, acceptance: float, is_uniform: bool) -> float:
    """Return the factor on the sds at which a normal target would give the acceptance that was seen.

    The draws overstate the room for a step on a curved ridge, and understate it if the steps were tiny.
    """
    rng = np.random.default_rng(0)
    shape = (_SIMULATED_STEPS, widths_in_sds.size)
    steps = rng.uniform(-1, 1, shape) if is_uniform else rng.normal(size=shape)
    # A step of r sds is accepted when a standard normal value exceeds r / 2 in size.
    lengths = np.linalg.norm(steps * widths_in_sds, axis=1)
    needed = lengths / (2 * np.abs(rng.normal(size=(8, _SIMULATED_STEPS))))
    resolved = min(max(acceptance, 0.01), 0.99)
    factor = float(np.sort(needed, axis=None)[int(resolved * needed.size)])
    if acceptance == resolved:
        return factor
    return min(factor, 1) if acceptance < resolved else max(factor, 1)


def _faults(names: tuple[str, ...], ratios: FloatArray, acceptance: float) -> str:
    wrong = {"large": ratios > _CLOSE_ENOUGH, "small": ratios < 1 / _CLOSE_ENOUGH}
    faults = [
        f"too {size} for {listing(np.array(names)[mask], 4)}" for size, mask in wrong.items() if mask.any()
    ]
    if not faults:
        return f"the widths are too {'large' if acceptance < _LOW_ACCEPTANCE else 'small'}"
    return f"the width is {', and '.join(faults)}"


def _to_paste(widths: dict[str, float]) -> str:
    if len(widths) > _MOST_WIDTHS_SHOWN:
        return 'Leave out "proposal_widths" to have them tuned, or take better ones from the JSON output.'
    pairs = (
        f"{name if name.isidentifier() else json.dumps(name, ensure_ascii=False)}: {width:g}"
        for name, width in widths.items()
    )
    return f"Try this in the config:\nproposal_widths: {{{', '.join(pairs)}}}"


def burn_in(chain: StoredChain) -> Iterator[Note]:
    """Say when the first kept draws are still climbing towards the posterior, and how many to drop."""
    log_posterior = chain.log_posterior
    length = log_posterior.shape[1]
    if chain.run.sampler not in ("auto", "metropolis") or length < _MIN_DRAWS_FOR_DRIFT:
        return
    late = np.sort(log_posterior[:, length // 2 :], axis=1)
    typical = late[:, late.shape[1] // 2]
    lowest = float(late[:, 0].min())
    floor = lowest - (float(typical.max()) - lowest) - _DRIFT_MARGIN
    drifting = log_posterior[:, 0] < floor
    if not drifting.any():
        return
    arrival = int((log_posterior >= typical[:, None]).argmax(axis=1)[drifting].max())
    # Twice the time to arrive, so that the chain also forgets the way that it came.
    burn = _round_up(chain.run.burn + 2 * arrival * chain.run.thin)
    if 2 * arrival < length * 0.8:
        remedy = f"Drop them with {argument('burn')} {burn} when you summarize and plot, or in the config:"
    else:
        remedy = 'They may not have arrived yet. Give a better "start", or more "iterations" and this:'
    message = (
        "The first kept draws are still drifting from the start, "
        f"until about iteration {chain.iterations[arrival]:,}. {remedy}\nburn: {burn}"
    )
    yield Note(kind="burn_in", message=message, burn=burn)


def _round_up(count: int) -> int:
    """Round up to two significant digits."""
    unit = 10 ** max(len(str(count)) - 2, 0)
    return -(-count // unit) * unit


FINDERS = [proposal_widths, burn_in]


def tuning_notes(chain: StoredChain) -> list[Note]:
    return [note for find in FINDERS for note in find(chain)]
