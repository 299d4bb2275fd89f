"""Textbook random-walk Metropolis, vectorised without changing a single draw.

The random numbers are drawn beforehand, so a Gaussian stand-in for the posterior can foretell
which steps will be accepted, and with that where each proposal will lie. Those proposals are
evaluated in one batch, and each chain advances to the first decision that was foretold wrongly.
"""

from bisect import bisect_left
from operator import add, mul
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray
from mcfit.inference.samplers.base import BLOCK_POINTS, Block, Sampler, SamplerRecord, block_points
from mcfit.inference.tuning.chart import Chart, Charts
from mcfit.inference.tuning.moves import BEST_STEP
from mcfit.target import Cost, LogDensity, Plan, Target, ZeroDensityError

_TUNING_ITERATIONS = 100
_PROBES = 48  # trial steps along each axis, by which its width is tuned
_UNIFORM_WIDTH = np.sqrt(3)  # the half-range whose sd is 1
_BULK_SDS = 2.5  # beyond the typical distance from the centre
_MOST_AHEAD = 512
_PROBE_ACCEPTANCES = (0.03, 0.97)  # beyond which so few probes say nothing more
_SMALL_LOG_CHANGE, _SMALL_GAIN = 0.7, 0.3  # a change that may be noise is taken only in part


class StandIn(NamedTuple):
    """A Gaussian with precision RᵀR. A poor one costs time, and never changes the chain."""

    centre: FloatArray
    factor: FloatArray


class _Forecast:
    """One chain's steps as the stand-in sees them."""

    def __init__(self, stand_in: StandIn, steps: FloatArray, thresholds: FloatArray) -> None:
        self._stand_in = stand_in
        whitened = steps @ stand_in.factor.T
        squares = np.einsum("ik,ik->i", whitened, whitened)
        limits = -thresholds - squares / 2
        # Steps too long to succeed from anywhere in the bulk are left out of the slow loop.
        hopeful = np.flatnonzero(-np.sqrt(squares) * (np.sqrt(steps.shape[1]) + _BULK_SDS) < limits)
        self._hopeful = hopeful.tolist()
        self._steps = list(
            zip(self._hopeful, whitened[hopeful].tolist(), limits[hopeful].tolist(), strict=True)
        )

    def foretell(self, position: FloatArray, first: int, accepted: BoolArray) -> None:
        """Mark the steps that the stand-in accepts, from iteration `first` on."""
        here = (self._stand_in.factor @ (position - self._stand_in.centre)).tolist()
        start, end = bisect_left(self._hopeful, first), bisect_left(self._hopeful, first + len(accepted))
        for index, step, limit in self._steps[start:end]:
            if sum(map(mul, here, step)) < limit:
                accepted[index - first], here = True, list(map(add, here, step))


def _verified(
    density: LogDensity,
    position: FloatArray,
    value: FloatArray,
    steps: FloatArray,
    thresholds: FloatArray,
    foretold: BoolArray,
) -> tuple[Block, np.ndarray]:
    """Evaluate the foretold paths. Return them, and how many iterations of each are right."""
    chains, length, size = steps.shape
    # A cumulative sum adds in the plain loop's order, so it rounds alike.
    before = np.cumsum(
        np.concatenate([position[:, None], (steps * foretold[..., None])[:, :-1]], axis=1), axis=1
    )
    proposals = before + steps
    values = np.concatenate(
        [value[:, None], density(proposals.reshape(-1, size)).reshape(chains, length)], axis=1
    )
    latest = np.zeros((chains, length), dtype=np.intp)
    np.maximum.accumulate(foretold[:, :-1] * np.arange(1, length), axis=1, out=latest[:, 1:])
    held = values[np.arange(chains)[:, None], latest]
    with np.errstate(invalid="ignore"):  # past a mistake, the path may hold a point of zero density
        accepted = values[:, 1:] - held > thresholds
    wrong = accepted != foretold
    block = Block(
        np.where(accepted[..., None], proposals, before),
        np.where(accepted, values[:, 1:], held),
        accepted.astype(np.float64),
    )
    return block, np.where(wrong.any(axis=1), wrong.argmax(axis=1) + 1, length)


def random_walk(
    density: LogDensity,
    stand_in: StandIn,
    position: FloatArray,
    value: FloatArray,
    steps: FloatArray,
    thresholds: FloatArray,
    ahead: int,
) -> tuple[Block, float]:
    """Run (chain, iteration, parameter) `steps`; one is accepted if it gains more than its threshold.

    Also return the share of decisions that were foretold wrongly.
    """
    chains, length, size = steps.shape
    forecasts = [_Forecast(stand_in, *chain) for chain in zip(steps, thresholds, strict=True)]
    # NaN steps past the end are outside any support, so they cost no evaluation.
    steps = np.concatenate([steps, np.full((chains, ahead, size), np.nan)], axis=1)
    thresholds = np.concatenate([thresholds, np.zeros((chains, ahead))], axis=1)
    found = Block(np.empty_like(steps), np.empty_like(thresholds), np.empty_like(thresholds))
    rows, at, mistakes = np.arange(chains), np.zeros(chains, dtype=np.intp), 0
    while (at < length).any():
        window = rows[:, None], at[:, None] + np.arange(ahead)
        coming, limits = steps[window], thresholds[window]
        foretold = np.zeros((chains, ahead), dtype=bool)
        for chain, forecast in enumerate(forecasts):
            forecast.foretell(position[chain], int(at[chain]), foretold[chain])
        block, right = _verified(density, position, value, coming, limits, foretold)
        for array, part in zip(found, block, strict=True):
            array[window] = part  # what lies past a mistake is written over in the next round
        position, value = block.draws[rows, right - 1], block.log_posterior[rows, right - 1]
        mistakes += int((right < ahead).sum())
        at = np.minimum(at + right, length)
    return found.part(slice(length)), mistakes / (chains * length)


def look_ahead(mistakes: float, chains: int, cost: Cost) -> int:
    """Choose the number of proposals per batch that costs least per iteration gained."""
    counts, rate = 1 + np.arange(_MOST_AHEAD), np.clip(mistakes, 1e-4, 0.999)
    return int(counts[np.argmin((cost.call + counts * chains * cost.point) / (1 - (1 - rate) ** counts))])


class MetropolisState(NamedTuple):
    position: FloatArray  # (chain, parameter), in the user's units
    log_posterior: FloatArray
    widths: FloatArray
    is_tuned: BoolArray  # the widths that the user did not give
    warm_up: int  # the iterations left in which to tune those
    stand_in: StandIn
    mistakes: float = 0.02  # the recent share of decisions that were foretold wrongly

    def sampler(self, charts: Charts, plan: Plan) -> "Metropolis":
        return Metropolis(charts.landscape.target, plan.uniform)


def starting_state(chart: Chart, plan: Plan, scattered: FloatArray) -> MetropolisState:
    """Start at the user's values, and otherwise at (chain, parameter) points from the posterior."""
    target, best = chart.natural.target, chart.natural.to_user(chart.best.points)
    scattered, fallback = (np.where(np.isnan(plan.start), part, plan.start) for part in (scattered, best))
    position = np.where(target(scattered)[:, None] > -np.inf, scattered, fallback)
    if ((values := target(position)) == -np.inf).any():
        raise ZeroDensityError
    stand_in = StandIn(best[0], chart.best.roots[0] / chart.natural.slopes(best))
    is_tuned = np.isnan(np.broadcast_to(plan.widths, best.size))
    widths = _width_per_sd(best.size, plan.uniform) / np.linalg.norm(stand_in.factor, axis=0)
    widths, warm_up = np.where(is_tuned, widths, plan.widths), plan.burn if is_tuned.any() else 0
    return MetropolisState(position, values, widths, is_tuned, warm_up, stand_in)


def _width_per_sd(size: int, uniform: bool) -> float:
    return BEST_STEP / np.sqrt(size) * (_UNIFORM_WIDTH if uniform else 1)


class Metropolis(Sampler[MetropolisState]):
    method = "random walk"

    def __init__(self, target: Target, uniform: bool) -> None:
        self._target, self._uniform, size = target, uniform, len(target.space.names)
        self._cost = target.structure.cost.times(1, 1e-7 * size)
        self.steps = 4.0 * size

    def advance(self, state: MetropolisState, rng: np.random.Generator) -> tuple[MetropolisState, Block]:
        chains, size = state.position.shape
        length = max(
            block_points(self._target.structure, self._cost, BLOCK_POINTS * min(chains, 4)) // chains, 16
        )
        length = min(length, _TUNING_ITERATIONS, state.warm_up) if state.warm_up else length
        shape = (chains, length, size)
        steps = state.widths * (rng.uniform(-1, 1, shape) if self._uniform else rng.standard_normal(shape))
        thresholds = -rng.standard_exponential(shape[:2])
        ahead = min(look_ahead(state.mistakes, chains, self._cost._replace(call=2 * self._cost.call)), length)
        block, mistakes = random_walk(
            self._target, state.stand_in, state.position, state.log_posterior, steps, thresholds, ahead
        )
        state = state._replace(
            position=block.draws[:, -1],
            log_posterior=block.log_posterior[:, -1],
            mistakes=(state.mistakes + 3 * mistakes) / 4,
        )
        if state.warm_up:
            state = state._replace(widths=self._retuned(state, block, rng), warm_up=state.warm_up - length)
        return state, block

    def _retuned(self, state: MetropolisState, block: Block, rng: np.random.Generator) -> FloatArray:
        """Measure each conditional sd by trial steps in that axis alone, so given widths cannot mislead."""
        size, axes = len(state.widths), np.flatnonzero(state.is_tuned)
        trial = 2 * state.widths[axes] / _width_per_sd(size, self._uniform)
        rows = rng.integers(block.log_posterior.size, size=len(axes) * _PROBES)
        points, steps = block.draws.reshape(-1, size)[rows], rng.standard_normal(len(rows))
        points[np.arange(len(rows)), np.repeat(axes, _PROBES)] += np.repeat(trial, _PROBES) * steps
        chances = np.exp(np.minimum(self._target(points) - block.log_posterior.ravel()[rows], 0))
        # For a Gaussian, the acceptance of steps of sd w is (2 / π) arctan(2 sd / w).
        change = np.tan(np.pi / 2 * np.clip(chances.reshape(-1, _PROBES).mean(axis=1), *_PROBE_ACCEPTANCES))
        widths = state.widths.copy()
        widths[axes] *= change ** np.where(np.abs(np.log(change)) > _SMALL_LOG_CHANGE, 1, _SMALL_GAIN)
        return widths

    def report(self, state: MetropolisState, draws: FloatArray, rng: np.random.Generator) -> SamplerRecord:
        names = self._target.space.names
        return {
            "proposal": "uniform" if self._uniform else "normal",
            "proposal_widths": dict(zip(names, state.widths.tolist(), strict=True)),
            "given_widths": [names[axis] for axis in np.flatnonzero(~state.is_tuned)],
        }
