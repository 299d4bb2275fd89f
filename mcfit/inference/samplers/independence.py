"""Metropolis-Hastings with a frozen independence proposal.

The proposals do not depend on the chains, so thousands are evaluated in one batch, and only the
cheap accept step is sequential.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.inference import evidence
from mcfit.inference.coordinates.natural import Coordinates
from mcfit.inference.proposal.adaptation import Tuned, point_nanoseconds, population_size, refine, tried
from mcfit.inference.proposal.mixture import mixture_from_arrays
from mcfit.inference.proposal.pool import draw_pool, resample
from mcfit.inference.samplers.base import Block, Sampler, State, block_points
from mcfit.inference.samplers.moves import Population

MOST_RETRIES = 5
_HOPELESS_STEPS = 100
_MIXTURES = ("searched", "core", "proposal")


def walk(log_weights: FloatArray, thresholds: FloatArray, current: float) -> IntArray:
    """Return which proposal a chain holds after each step; -1 is where it started."""
    held, path = -1, []
    for step, (log_weight, threshold) in enumerate(
        zip(log_weights.tolist(), thresholds.tolist(), strict=True)
    ):
        if threshold > current:
            held, current = step, log_weight
        path.append(held)
    return np.array(path, dtype=np.intp)


def tuning_state(tuned: Tuned, goal: float, attempt: int = 0) -> dict[str, np.ndarray]:
    state = {"tuning": np.array([tuned.steps, goal, attempt]), "weights": evidence.NO_WEIGHTS}
    for name in _MIXTURES:
        state |= getattr(tuned, name).to_arrays(name)
    return state


def retries(state: State) -> int:
    return int(state["tuning"][2])


def readapted(
    density: Coordinates, state: State, draws: FloatArray, rng: np.random.Generator
) -> tuple[Tuned, dict[str, np.ndarray]]:
    """Adapt again, starting from draws that have shown where the proposal is thin."""
    searched, core, proposal = (mixture_from_arrays(state, name) for name in _MIXTURES)
    user, goal = draws.reshape(-1, draws.shape[-1]), state["tuning"][1]
    count = population_size(user.shape[1])
    tuned = tried(density, searched, core, proposal, count, rng)
    if len(tuned.pool.points):
        points = density.from_user(user[rng.integers(len(user), size=count)])
        tuned = refine(tuned, Population(points, density(points)), 4 * goal, rng)
    return tuned, tuning_state(tuned, goal, retries(state) + 1)


def starting_state(tuned: Tuned, chains: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Start each chain at a proposal drawn by weight, so that there is nothing to burn in."""
    starts = tuned.pool.take(resample(tuned.pool.log_weights, chains, rng))
    return {"position": starts.user, "log_posterior": starts.log_posterior, "log_weight": starts.log_weights}


class Independence(Sampler):
    method = "independence proposals"

    def __init__(
        self,
        density: Coordinates,
        state: State,
        fallback: Callable[[np.random.Generator], Sampler] | None = None,
    ) -> None:
        """`fallback` gives a sampler to turn to if this one proves far worse than its pilot said."""
        super().__init__(state)
        self._fallback = fallback
        self._density, self._proposal = density, mixture_from_arrays(state, "proposal")
        self.steps = float(state["tuning"][0]) * (1.15 if density.nanoseconds < 5000 else 1)  # spares a check
        chains, size = state["position"].shape
        self._nanoseconds = point_nanoseconds(density, self._proposal, size)
        self._points = max(
            block_points(state, self._nanoseconds, 2048 if self.steps < 8 else 8192), 8 * chains
        )

    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, Block]:
        pool = draw_pool(self._density, self._proposal, self._points, rng)
        chains = len(state["position"])
        # A block with too few proposals inside the support still takes a step, in place.
        length = len(pool.points) // chains
        log_weights = pool.log_weights[: chains * length].reshape(chains, length)
        thresholds = log_weights + rng.standard_exponential(log_weights.shape)
        paths = np.array(
            [walk(*chain) for chain in zip(log_weights, thresholds, state["log_weight"], strict=True)]
        )
        if not length:
            paths = np.full((chains, 1), -1)
        first = np.arange(chains)[:, None]
        rows = np.where(paths < 0, first, chains + first * length + paths)
        draws = np.concatenate([state["position"], pool.user])[rows]
        log_posterior = np.concatenate([state["log_posterior"], pool.log_posterior])[rows]
        ending = {
            "position": draws[:, -1].copy(),
            "log_posterior": log_posterior[:, -1].copy(),
            "log_weight": np.concatenate([state["log_weight"], pool.log_weights])[rows[:, -1]],
            "weights": evidence.with_weights(state["weights"], pool),
        }
        return {**state, **ending}, Block(
            draws, log_posterior, (paths == np.arange(paths.shape[1])).astype(np.float64)
        )

    def revised(
        self, state: State, draws: FloatArray, steps: float, rng: np.random.Generator
    ) -> Sampler | None:
        if self._fallback and _HOPELESS_STEPS < steps < np.inf and (retries(state) or draws.shape[2] > 25):
            return self._fallback(rng)
        if retries(state) >= MOST_RETRIES or steps < max(2.5 * self.steps, 8):
            return None
        tuned, tuning = readapted(self._density, state, draws, rng)
        if not len(tuned.pool.points):
            return None
        return Independence(
            self._density, {**state, **tuning, **starting_state(tuned, len(draws), rng)}, self._fallback
        )

    def report(self, state: State, draws: FloatArray, rng: np.random.Generator) -> dict[str, Any]:
        return {"log_evidence": evidence.from_weights(state["weights"])}
