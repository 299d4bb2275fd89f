"""Importance sampling and rejection sampling: independent proposals, judged by their weights."""

from typing import Any

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.diagnostics import Diagnostics, diagnose, pareto_smooth, pareto_threshold, weight_ess
from mcfit.inference import evidence
from mcfit.inference.coordinates.natural import Coordinates
from mcfit.inference.proposal.mixture import Mixture, mixture_from_arrays, mixture_of
from mcfit.inference.proposal.pool import draw_pool, resample
from mcfit.inference.samplers.base import Block, Sampler, State, block_points, empty_block
from mcfit.inference.samplers.independence import MOST_RETRIES, readapted, retries
from mcfit.target import Proposal

# Pareto k looks only at the largest 3√n weights.
_LARGEST_KEPT = 8192
_PATIENCE_NANOSECONDS, _LEAST_EFFICIENCY = 2e9, 2e-4


def starting_state(chains: int, size: int) -> dict[str, np.ndarray]:
    empty = {name: np.empty(0) for name in ("log_posterior", "log_weights", "largest")}
    return {
        "points": np.empty((0, size)),
        "chains": np.array(chains),
        "inside": np.array(0),
        "weights": evidence.NO_WEIGHTS,
        **empty,
    }


def _cautious(mixture: Mixture) -> Mixture:
    """Give much of the proposal heavier tails: here a large weight cannot be waited out, as in a chain."""
    size = len(mixture.components[0].mean) + 1
    wider = [component.widened(1 + 0.5 / np.sqrt(size), 4) for component in mixture.components]
    return mixture.with_share(mixture_of(wider, np.sqrt(mixture.weights)), 0.3)


class Importance(Sampler):
    method = "importance sampling"

    def __init__(
        self, density: Coordinates, proposal: Proposal | None, limit: int | None, state: State
    ) -> None:
        """Without the user's own `proposal`, the state holds a fitted one. `limit` is `iterations`."""
        super().__init__(state)
        self._density, self._given, self._limit = density, proposal, limit
        self._proposal = proposal or _cautious(mixture_from_arrays(state, "proposal"))

    def _kept(
        self, log_weights: FloatArray, bound: float, rng: np.random.Generator
    ) -> tuple[FloatArray, float]:
        """Return what is stored for each proposal, and the least of that worth keeping."""
        return log_weights, -np.inf

    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, Block]:
        count = max(
            block_points(state, self._density.nanoseconds),
            min(int(state["weights"][2]) // 4, block_points(state, self._density.nanoseconds / 20, 65_536)),
        )
        pool = draw_pool(self._density, self._proposal, count, rng)
        largest = np.sort(np.concatenate([state["largest"], pool.log_weights]))[-_LARGEST_KEPT:]
        scores, least = self._kept(pool.log_weights, largest.max(initial=-np.inf), rng)
        added = {"points": pool.user, "log_posterior": pool.log_posterior, "log_weights": scores}
        arrays = {name: np.concatenate([state[name], array]) for name, array in added.items()}
        arrays = {name: array[arrays["log_weights"] >= least] for name, array in arrays.items()}
        totals = {
            "largest": largest,
            "inside": state["inside"] + len(scores),
            "weights": evidence.with_weights(state["weights"], pool),
        }
        return {**state, **arrays, **totals}, empty_block(int(state["chains"]), pool.points.shape[1])

    def _rows(self, state: State) -> slice:
        return slice(self._limit and self._limit * int(state["chains"]))

    def _order(self, state: State) -> np.ndarray:
        log_weights = state["log_weights"][self._rows(state)]
        return (
            resample(log_weights, len(log_weights), np.random.default_rng(len(log_weights)))
            if len(log_weights)
            else np.arange(0)
        )

    def pooled(self, state: State) -> Block:
        chains, rows = int(state["chains"]), self._order(state)
        rows = rows[: len(rows) // chains * chains].reshape(-1, chains).T
        return Block(state["points"][rows], state["log_posterior"][rows], np.ones(rows.shape))

    def pareto_k(self, state: State) -> float:
        largest, inside = state["largest"], min(int(state["inside"]), (_LARGEST_KEPT // 3 - 1) ** 2)
        return (
            float(pareto_smooth(np.pad(largest, (max(inside - len(largest), 0), 0), "edge"))[1])
            if inside
            else np.inf
        )

    def _covers(self, state: State) -> bool:
        return self.pareto_k(state) <= pareto_threshold(int(state["inside"]))

    def diagnostics(self, state: State, draws: FloatArray) -> Diagnostics:
        ess = np.full(draws.shape[-1], weight_ess(state["log_weights"][self._rows(state)]))
        return Diagnostics(np.full_like(ess, 1 if self._covers(state) else np.inf), ess, ess, 0 * ess)

    def is_hopeless(self, state: State) -> bool:
        first, second, drawn = state["weights"]
        if drawn * (self._density.nanoseconds + 300) < _PATIENCE_NANOSECONDS and drawn < 1e6:
            return False
        return not (np.exp(2 * first - second) > _LEAST_EFFICIENCY * drawn and self._covers(state))

    def revised(
        self, state: State, draws: FloatArray, steps: float, rng: np.random.Generator
    ) -> Sampler | None:
        if self._given or retries(state) >= MOST_RETRIES or (self._covers(state) and steps < np.inf):
            return None
        fresh = starting_state(int(state["chains"]), draws.shape[-1])
        return type(self)(
            self._density,
            None,
            self._limit,
            {**state, **readapted(self._density, state, draws, rng)[1], **fresh},
        )

    def report(self, state: State, draws: FloatArray, rng: np.random.Generator) -> dict[str, Any]:
        rows = self._rows(state)
        return {
            "log_evidence": evidence.from_weights(state["weights"]),
            "pareto_k": self.pareto_k(state),
            "acceptance": None,
            "arrays": {"proposals": state["points"][rows], "log_weights": state["log_weights"][rows]},
        }


class Rejection(Importance):
    """The bound is the largest weight seen. When it rises, all earlier proposals are judged again."""

    method = "rejection sampling"

    def _kept(
        self, log_weights: FloatArray, bound: float, rng: np.random.Generator
    ) -> tuple[FloatArray, float]:
        return log_weights + rng.standard_exponential(len(log_weights)), bound

    def _order(self, state: State) -> np.ndarray:
        return np.arange(len(state["points"]))

    def diagnostics(self, state: State, draws: FloatArray) -> Diagnostics:
        found = diagnose(draws)
        return found if self._covers(state) else found._replace(r_hat=found.r_hat + np.inf)

    def report(self, state: State, draws: FloatArray, rng: np.random.Generator) -> dict[str, Any]:
        report = super().report(state, draws, rng)
        del report["arrays"]
        return report | {
            "acceptance": len(state["points"]) / state["weights"][2],
            "log_bound": state["largest"].max(initial=-np.inf),
        }
