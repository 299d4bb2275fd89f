"""Importance sampling and rejection sampling: independent proposals, judged by their weights."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.diagnostics import Diagnostics, diagnose, pareto_smooth, pareto_threshold, weight_ess
from mcfit.inference.coordinates.natural import Coordinates, Unchanged
from mcfit.inference.evidence import Weights
from mcfit.inference.mixture import Mixture, blended
from mcfit.inference.samplers.base import Block, Sampler, SamplerRecord, block_points, empty_block
from mcfit.inference.tuning.chart import Charts
from mcfit.inference.tuning.pool import draw_pool, resample
from mcfit.inference.tuning.tuning import Fitted
from mcfit.target import Plan, Proposal, Structure

# Pareto k looks only at the largest 3√n weights.
_LARGEST_KEPT = 8192
# A run is given up after this much work, or this many proposals, at below this efficiency.
_PATIENCE_SECONDS, _PATIENCE_POINTS, _LEAST_EFFICIENCY = 2.0, 1e6, 2e-4
_CAUTIOUS_SHARE, _CAUTIOUS_DEGREES = 0.3, 4.0


class WeightedState(NamedTuple):
    fitted: Fitted | None  # None if the user gave the proposal
    chains: int
    points: FloatArray
    log_posterior: FloatArray = np.empty(0)
    scores: FloatArray = np.empty(0)  # log weights; for rejection, the bounds up to which each is accepted
    largest: FloatArray = np.empty(0)  # of the log weights
    inside: int = 0  # proposals in the support
    weights: Weights = Weights()

    def sampler(self, charts: Charts, plan: Plan) -> "Importance":
        target, kind = charts.landscape.target, Importance if plan.sampler == "importance" else Rejection
        if plan.proposal:
            return kind(target.structure, Unchanged(target), plan.proposal, plan.iterations)
        assert self.fitted
        coordinates = charts[self.fitted.choice].coordinates
        return kind(target.structure, coordinates, _cautious(self.fitted.mixture), plan.iterations)


def _cautious(mixture: Mixture) -> Mixture:
    """Give much of a proposal heavier tails: here a large weight cannot be waited out, as in a chain."""
    wider = mixture.weighted(np.sqrt(mixture.weights)).widened(
        1 + 0.5 / np.sqrt(mixture.size + 1), _CAUTIOUS_DEGREES
    )
    return blended([mixture, wider], [1 - _CAUTIOUS_SHARE, _CAUTIOUS_SHARE])


class Importance(Sampler[WeightedState]):
    method = "importance sampling"

    def __init__(
        self, structure: Structure, coordinates: Coordinates, proposal: Proposal, iterations: int | None
    ) -> None:
        self._structure, self._coordinates, self._proposal = structure, coordinates, proposal
        self._iterations = iterations

    def _scored(
        self, log_weights: FloatArray, bound: float, rng: np.random.Generator
    ) -> tuple[FloatArray, float]:
        """Return what is stored for each proposal, and the least of that worth keeping."""
        return log_weights, -np.inf

    def advance(self, state: WeightedState, rng: np.random.Generator) -> tuple[WeightedState, Block]:
        cost = self._coordinates.cost
        # Blocks grow with the run, since each one goes through all the draws again.
        most = block_points(self._structure, cost._replace(point=cost.point / 20), 65_536)
        count = max(block_points(self._structure, cost), min(state.weights.drawn // 4, most))
        pool = draw_pool(self._coordinates, self._proposal, count, rng)
        largest = np.sort(np.append(state.largest, pool.log_weights))[-_LARGEST_KEPT:]
        scores, least = self._scored(pool.log_weights, largest.max(initial=-np.inf), rng)
        is_kept = (scores := np.append(state.scores, scores)) >= least
        return state._replace(
            points=np.vstack([state.points, pool.inside.user])[is_kept],
            log_posterior=np.append(state.log_posterior, pool.inside.log_posterior)[is_kept],
            scores=scores[is_kept],
            largest=largest,
            inside=state.inside + pool.size,
            weights=state.weights.adding(pool),
        ), empty_block(state.chains, state.points.shape[1])

    def _rows(self, state: WeightedState) -> slice:
        return slice(self._iterations and self._iterations * state.chains)

    def _order(self, state: WeightedState) -> IntArray:
        count = len(scores := state.scores[self._rows(state)])
        return resample(scores, count, np.random.default_rng(count)) if count else np.arange(0)

    def pooled(self, state: WeightedState) -> Block:
        rows = self._order(state)
        rows = rows[: len(rows) // state.chains * state.chains].reshape(-1, state.chains).T
        return Block(state.points[rows], state.log_posterior[rows], np.ones(rows.shape))

    def weighted(self, state: WeightedState) -> tuple[FloatArray, FloatArray] | None:
        return state.points[self._rows(state)], state.scores[self._rows(state)]

    def _pareto_k(self, state: WeightedState) -> float:
        if not (inside := min(state.inside, (_LARGEST_KEPT // 3 - 1) ** 2)):
            return np.inf
        return float(
            pareto_smooth(np.pad(state.largest, (max(inside - len(state.largest), 0), 0), "edge"))[1]
        )

    def is_unsound(self, state: WeightedState) -> bool:
        return not self._pareto_k(state) <= pareto_threshold(state.inside)

    def diagnostics(self, state: WeightedState, draws: FloatArray) -> Diagnostics:
        ess = np.full(draws.shape[-1], weight_ess(state.scores[self._rows(state)]))
        return Diagnostics(np.full_like(ess, np.inf if self.is_unsound(state) else 1), ess, ess, 0 * ess)

    def is_hopeless(self, state: WeightedState) -> bool:
        drawn = state.weights.drawn
        if self._coordinates.cost.of(drawn) < _PATIENCE_SECONDS and drawn < _PATIENCE_POINTS:
            return False
        return state.weights.ess < _LEAST_EFFICIENCY * drawn or self.is_unsound(state)

    def report(self, state: WeightedState, draws: FloatArray, rng: np.random.Generator) -> SamplerRecord:
        return {"log_evidence": state.weights.evidence, "pareto_k": self._pareto_k(state), "acceptance": None}


class Rejection(Importance):
    """The bound is the largest weight seen. When it rises, all earlier proposals are judged again."""

    method = "rejection sampling"

    def _scored(
        self, log_weights: FloatArray, bound: float, rng: np.random.Generator
    ) -> tuple[FloatArray, float]:
        return log_weights + rng.standard_exponential(len(log_weights)), bound

    def _order(self, state: WeightedState) -> IntArray:
        return np.arange(len(state.points))

    def weighted(self, state: WeightedState) -> None:
        return None

    def diagnostics(self, state: WeightedState, draws: FloatArray) -> Diagnostics:
        found = diagnose(draws)
        return found._replace(r_hat=found.r_hat + np.inf) if self.is_unsound(state) else found

    def report(self, state: WeightedState, draws: FloatArray, rng: np.random.Generator) -> SamplerRecord:
        report = super().report(state, draws, rng)
        report["acceptance"] = len(state.points) / max(state.weights.drawn, 1)
        report["log_bound"] = state.weights.largest
        return report
