"""Direct draws from the priors, and the share of them that the constraints allow."""

import numpy as np

from mcfit.inference.samplers.base import Block, Sampler, State
from mcfit.target import Target, ZeroDensityError


class PriorDraws(Sampler):
    method = "direct draws"

    def __init__(self, target: Target, state: State) -> None:
        super().__init__(state)
        self._target = target

    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, Block]:
        chains = int(state["chains"])
        points, log_share, _ = self._target.allowed(rng, max(2048, 8 * chains))
        if not (length := len(points) // chains):
            raise ZeroDensityError
        draws = points[: length * chains]
        values = self._target.log_prior(draws).reshape(chains, length)
        return state, Block(
            draws.reshape(chains, length, -1), values, np.full(values.shape, np.exp(log_share))
        )
