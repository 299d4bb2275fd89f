"""Differential evolution, where independent proposals are too poor and a gradient would not help."""

from typing import Any

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference import evidence
from mcfit.inference.coordinates.natural import Coordinates
from mcfit.inference.proposal.mixture import mixture_from_arrays
from mcfit.inference.samplers import moves
from mcfit.inference.samplers.base import Block, Sampler, State, empty_block
from mcfit.inference.samplers.moves import Population

CHAINS = 32
_ARCHIVE_SIZE = 2000
_WARM_UP_BLOCKS = 6
_ITERATIONS = 32


def starting_state(archive: FloatArray, chains: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    return {
        "position": archive[rng.integers(len(archive), size=chains)],
        "archive": archive,
        "window": np.array(0),
    }


class Evolution(Sampler):
    """Steps are differences of points in an archive, which is frozen after warm-up.

    An iteration is one independence step, which can change mode, and several such local steps.
    """

    method = "differential evolution"
    steps = 2.0

    def __init__(self, density: Coordinates, state: State) -> None:
        super().__init__(state)
        self._density, self._proposal = density, mixture_from_arrays(state, "proposal")

    def _iterate(
        self, population: Population, archive: FloatArray, rng: np.random.Generator
    ) -> tuple[Population, FloatArray]:
        count, size = population.points.shape
        accepted = np.zeros(count)
        for step in range(steps := 3 + size // 2):
            if step:
                points, correction = (
                    population.points + moves.differences(archive, count, rng),
                    np.zeros(count),
                )
            else:
                points, correction = moves.independent_proposals(self._proposal, population.points, rng)
            proposed = Population(points, self._density(points))
            moved = moves.accepted(proposed.values - population.values + correction, rng)
            population = moves.updated(population, proposed, moved)
            accepted += moved / steps
        return population, accepted

    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, Block]:
        chains, size = state["position"].shape
        population = Population(state["position"], self._density(state["position"]))
        points, accepted = np.empty((chains, _ITERATIONS, size)), np.empty((chains, _ITERATIONS))
        for iteration in range(_ITERATIONS):
            population, accepted[:, iteration] = self._iterate(population, state["archive"], rng)
            points[:, iteration] = population.points
        ending = {**state, "position": population.points}
        if state["window"] < _WARM_UP_BLOCKS:
            archive = np.concatenate([state["archive"], points.reshape(-1, size)])[-_ARCHIVE_SIZE:]
            return {**ending, "archive": archive, "window": state["window"] + 1}, empty_block(chains, size)
        _, user, log_posterior = self._density.evaluate(points.reshape(-1, size))
        return ending, Block(user.reshape(points.shape), log_posterior.reshape(chains, -1), accepted)

    def report(self, state: State, draws: FloatArray, rng: np.random.Generator) -> dict[str, Any]:
        if draws.shape[1] < 16:
            return {}
        some = draws[:, :: max(1, draws.shape[1] // 500)]
        points = self._density.from_user(some.reshape(-1, some.shape[-1])).reshape(some.shape)
        return {"log_evidence": evidence.by_bridge(self._density, points, rng)}
