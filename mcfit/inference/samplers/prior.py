"""Direct draws from the priors, and the share of them that the constraints allow."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference.samplers.base import Block, Sampler, State
from mcfit.target import Target, ZeroDensityError

_MOST_VALUES = 30_000_000  # drawn in search of the few that tight constraints allow


def allowed_draws(target: Target, wanted: int, rng: np.random.Generator) -> tuple[FloatArray, int]:
    """Return at least `wanted` draws if that is affordable, and how many were tried."""
    size, parts, tried = len(target.space.names), list[FloatArray](), 0
    while sum(map(len, parts)) < wanted and tried * size < _MOST_VALUES:
        points = target.guess(rng, min(max(wanted, tried), 2_000_000 // size))
        parts.append(points[target.log_prior(points) > -np.inf])
        tried += len(points)
    return np.concatenate(parts), tried


def log_allowed_share(target: Target, rng: np.random.Generator) -> tuple[float, float]:
    """Return the log prior probability that the constraints hold, and its error."""
    points, tried = allowed_draws(target, min(20_000, 2_000_000 // len(target.space.names)), rng)
    found = np.float64(len(points))
    return float(np.log(found / tried)), float(np.sqrt(1 / found - 1 / tried))


class PriorDraws(Sampler):
    method = "direct draws"

    def __init__(self, target: Target, state: State) -> None:
        super().__init__(state)
        self._target = target

    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, Block]:
        chains = int(state["chains"])
        points, tried = allowed_draws(self._target, max(2048, 8 * chains), rng)
        if not (length := len(points) // chains):
            raise ZeroDensityError
        draws = points[: length * chains]
        values = self._target.log_prior(draws).reshape(chains, length)
        return state, Block(
            draws.reshape(chains, length, -1), values, np.full(values.shape, len(points) / tried)
        )
