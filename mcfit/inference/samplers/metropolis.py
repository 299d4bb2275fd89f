"""Textbook random-walk Metropolis, vectorised without changing a single draw.

The random numbers are drawn beforehand, so a Gaussian stand-in for the posterior can foretell
which steps will be accepted, and with that where each proposal will lie. Those proposals are
evaluated in one batch, and each chain advances to the first decision that was foretold wrongly.
"""

from bisect import bisect_left
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray
from mcfit.inference.samplers.base import Block, Sampler, State, block_points
from mcfit.target import LogDensity

_TUNING_ITERATIONS = 100
_CALL_NANOSECONDS = 180_000  # the fixed cost of one batch
_UNIFORM_WIDTH = np.sqrt(3)  # the half-range whose sd is 1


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
        hopeful = np.flatnonzero(-np.sqrt(squares) * (np.sqrt(steps.shape[1]) + 2.5) < limits)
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


def walk(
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


def look_ahead(mistakes: float, chains: int, nanoseconds: float) -> int:
    """Choose the number of proposals per batch that costs least per iteration gained."""
    counts, rate = np.arange(1, 513), np.clip(mistakes, 1e-4, 0.999)
    return int(
        counts[np.argmin((_CALL_NANOSECONDS + counts * chains * nanoseconds) / (1 - (1 - rate) ** counts))]
    )


def starting_state(
    position: FloatArray,
    values: FloatArray,
    given: FloatArray,
    stand_in: StandIn,
    uniform: bool,
    burn: int,
) -> dict[str, np.ndarray]:
    """`given` has NaN for each width that is to be tuned during the `burn` iterations."""
    tuned = np.isnan(given)
    conditional_sd = 1 / np.linalg.norm(stand_in.factor, axis=0)
    widths = np.where(tuned, conditional_sd * _width_per_sd(len(given), uniform), given)
    return {
        "position": position,
        "log_posterior": values,
        "widths": widths,
        "tuned": tuned,
        "uniform": np.array(uniform),
        "tuning": np.array([0, burn if tuned.any() else 0]),
        "stand-in": np.vstack(stand_in),
        "mistakes": np.array(0.02),
    }


def _width_per_sd(size: int, uniform: bool) -> float:
    """The best scale for a Gaussian (Roberts, Gelman and Gilks 1997)."""
    return 2.38 / np.sqrt(size) * (_UNIFORM_WIDTH if uniform else 1)


class Metropolis(Sampler):
    method = "random walk"

    def __init__(self, density: LogDensity, nanoseconds: float, names: tuple[str, ...], state: State) -> None:
        super().__init__(state)
        self._density, self._nanoseconds, self._names = density, nanoseconds, names
        self.steps = 4.0 * len(names)

    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, Block]:
        chains, size = state["position"].shape
        done, due = state["tuning"]
        length = max(block_points(state, self._nanoseconds + 40 * size, 2048 * min(chains, 4)) // chains, 16)
        length = min(length, _TUNING_ITERATIONS, due - done) if done < due else length
        shape = (chains, length, size)
        steps = state["widths"] * (
            rng.uniform(-1, 1, shape) if state["uniform"] else rng.standard_normal(shape)
        )
        thresholds = -rng.standard_exponential(shape[:2])
        ahead = look_ahead(float(state["mistakes"]), chains, self._nanoseconds + 100 * size)
        stand_in = StandIn(state["stand-in"][0], state["stand-in"][1:])
        block, mistakes = walk(
            self._density,
            stand_in,
            state["position"],
            state["log_posterior"],
            steps,
            thresholds,
            min(ahead, length),
        )
        ending = {
            "position": block.draws[:, -1],
            "log_posterior": block.log_posterior[:, -1],
            "mistakes": (state["mistakes"] + 3 * mistakes) / 4,
        }
        if done < due:
            ending |= {"widths": self._retuned(state, block, rng), "tuning": np.array([done + length, due])}
        return {**state, **ending}, block

    def _retuned(self, state: State, block: Block, rng: np.random.Generator) -> FloatArray:
        """Measure each conditional sd by trial steps in that axis alone, so given widths cannot mislead."""
        size, probes = len(self._names), 48
        axes, ratio = np.flatnonzero(state["tuned"]), _width_per_sd(size, bool(state["uniform"]))
        trial = 2 * state["widths"][axes] / ratio
        rows = rng.integers(block.log_posterior.size, size=len(axes) * probes)
        points = block.draws.reshape(-1, size)[rows]
        points[np.arange(len(rows)), np.repeat(axes, probes)] += np.repeat(
            trial, probes
        ) * rng.standard_normal(len(rows))
        chances = np.exp(np.minimum(self._density(points) - block.log_posterior.ravel()[rows], 0))
        # For a Gaussian, the acceptance of steps of sd w is (2 / π) arctan(2 sd / w).
        change = np.tan(np.pi / 2 * np.clip(chances.reshape(-1, probes).mean(axis=1), 0.03, 0.97))
        widths = state["widths"].copy()
        widths[axes] *= change ** np.where(np.abs(np.log(change)) > 0.7, 1, 0.3)
        return widths

    def report(self, state: State, draws: FloatArray, rng: np.random.Generator) -> dict[str, Any]:
        return {
            "proposal": "uniform" if state["uniform"] else "normal",
            "proposal_widths": dict(zip(self._names, state["widths"].tolist(), strict=True)),
            "given_widths": [
                name for name, tuned in zip(self._names, state["tuned"], strict=True) if not tuned
            ],
        }
