"""Direct draws from the priors, under the constraints."""

from typing import NamedTuple

import numpy as np

from mcfit.inference.samplers.base import BLOCK_POINTS, Block, Sampler
from mcfit.target import Allowed, Target, ZeroDensityError


class PriorState(NamedTuple):
    chains: int


class Direct(Sampler[PriorState]):
    method = "direct draws"

    def __init__(self, target: Target) -> None:
        self._target = target

    def advance(self, state: PriorState, rng: np.random.Generator) -> tuple[PriorState, Block]:
        chains, allowed, count = (
            state.chains,
            self._target.structure.allowed,
            max(BLOCK_POINTS, 8 * state.chains),
        )
        points, log_share, _ = (
            allowed(rng, count) if allowed else Allowed(self._target.guess(rng, count), 0, 0)
        )
        if not (length := len(points) // chains):
            raise ZeroDensityError
        draws = points[: length * chains]
        values = self._target.log_prior(draws).reshape(chains, length)
        return state, Block(
            draws.reshape(chains, length, -1), values, np.full(values.shape, np.exp(log_share))
        )
