"""Textbook random-walk Metropolis, vectorised without changing a single draw.

After a rejection the next proposal starts from the same point. So the next few proposals of
every chain are evaluated in one batch, and each chain advances to its first acceptance.
"""

from typing import Any

import numpy as np

from mcfit.density import FloatArray, LogDensity
from mcfit.inference.sampler import Block, Sampler, State, block_points

_TUNING_ITERATIONS = 100
_CALL_NANOSECONDS = 35_000  # the fixed cost of one batch
_UNIFORM_WIDTH = np.sqrt(3)  # the half-range whose sd is 1


def walk(
    density: LogDensity,
    position: FloatArray,
    value: FloatArray,
    steps: FloatArray,
    thresholds: FloatArray,
    ahead: int,
) -> Block:
    """Run (chain, iteration, parameter) `steps`; one is accepted if it gains more than its threshold."""
    chains, length, size = steps.shape
    # NaN steps past the end are outside any support, so they cost no evaluation.
    steps = np.concatenate([steps, np.full((chains, ahead, size), np.nan)], axis=1).reshape(-1, size)
    limits = np.concatenate([thresholds, np.zeros((chains, ahead))], axis=1).ravel()
    draws, values = np.empty((len(steps) + chains, size)), np.empty(len(steps) + chains)
    draws[-chains:], values[-chains:] = position, value
    accepted = np.zeros(len(values), dtype=bool)
    first = np.arange(chains) * (length + ahead)
    at, held = first.copy(), np.arange(len(steps), len(values))
    offsets, starts, ends = np.arange(ahead), np.arange(chains) * ahead, first + length
    while (at < ends).any():
        window = at[:, None] + offsets
        proposals = (draws[held, None] + steps[window]).reshape(-1, size)
        proposed = density(proposals)
        passes = proposed.reshape(chains, ahead) - values[held, None] > limits[window]
        waits = passes.argmax(axis=1)
        best, at = starts + waits, at + waits
        draws[at], values[at] = proposals[best], proposed[best]
        accepted[at] = moved = passes.ravel()[best]
        held = np.where(moved, at, held)
        at = np.minimum(at + np.where(moved, 1, ahead), ends)
    rows = first[:, None] + np.arange(length)
    latest = np.maximum.accumulate(np.where(accepted[rows], rows, -1), axis=1)
    latest = np.where(latest < 0, np.arange(len(steps), len(values))[:, None], latest)
    return Block(draws[latest], values[latest], accepted[rows].astype(np.float64))


def look_ahead(acceptance: float, chains: int, nanoseconds: float) -> int:
    """Choose the number of proposals per batch that costs least per iteration gained."""
    counts, rate = np.arange(1, 129), np.clip(acceptance, 1e-3, 0.999)
    return int(
        counts[np.argmin((_CALL_NANOSECONDS + counts * chains * nanoseconds) / (1 - (1 - rate) ** counts))]
    )


def starting_state(
    position: FloatArray,
    values: FloatArray,
    given: FloatArray,
    conditional_sd: FloatArray,
    uniform: bool,
    burn: int,
) -> dict[str, np.ndarray]:
    """`given` has NaN for each width that is to be tuned during the `burn` iterations."""
    tuned = np.isnan(given)
    widths = np.where(tuned, conditional_sd * _width_per_sd(len(given), uniform), given)
    return {
        "position": position,
        "log_posterior": values,
        "widths": widths,
        "tuned": tuned,
        "uniform": np.array(uniform),
        "tuning": np.array([0, burn if tuned.any() else 0]),
        "acceptance": np.array(0.25),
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
        length = max(block_points(self._nanoseconds + 40 * size, 4096) // chains, 16)
        length = min(length, _TUNING_ITERATIONS, due - done) if done < due else length
        shape = (chains, length, size)
        steps = state["widths"] * (
            rng.uniform(-1, 1, shape) if state["uniform"] else rng.standard_normal(shape)
        )
        thresholds = -rng.standard_exponential(shape[:2])
        ahead = look_ahead(float(state["acceptance"]), chains, self._nanoseconds)
        block = walk(self._density, state["position"], state["log_posterior"], steps, thresholds, ahead)
        ending = {
            "position": block.draws[:, -1],
            "log_posterior": block.log_posterior[:, -1],
            "acceptance": block.accepted.mean(),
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
