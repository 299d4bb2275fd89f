"""Metropolis-Hastings with a frozen independence proposal.

The proposals do not depend on the chains, so thousands are evaluated in one batch, and only the
cheap accept step is sequential.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray
from mcfit.inference.coverage import mass_that_matters
from mcfit.inference.evidence import Weights
from mcfit.inference.samplers.base import BLOCK_POINTS, Block, Sampler, SamplerRecord, block_points
from mcfit.inference.tuning.chart import Chart, Charts
from mcfit.inference.tuning.pool import draw_pool, resample
from mcfit.inference.tuning.tuning import Fitted, Tuned, proposal_cost
from mcfit.target import Plan

# The least ESS falls short of the typical one by chance, and more so among many parameters. This margin, and
# its growth with their logarithm, usually spares a second check of convergence.
_MARGIN, _MARGIN_GROWTH = 1.1, 0.04
# A block that is cut to length has this many times the proposals needed, lest it fall just short.
_SPARE, _LARGEST_BLOCK = 1.06, 10_000
_CHANCE_DRAWS = 20  # one proposal may weigh as much as this many effective draws by chance


class IndependenceState(NamedTuple):
    fitted: Fitted
    position: FloatArray  # (chain, parameter), in the user's units
    log_posterior: FloatArray
    log_weight: FloatArray
    inside: float  # the share of the latest proposals that were in the support
    weights: Weights = Weights()

    def sampler(self, charts: Charts, plan: Plan) -> "Independence":
        return Independence(charts[self.fitted.choice], self, mass_that_matters(plan.interval))


def starting_state(tuned: Tuned, chains: int, rng: np.random.Generator) -> IndependenceState:
    """Start each chain at a proposal drawn by weight, so that there is nothing to burn in."""
    rows = resample(tuned.pool.log_weights, chains, rng)
    starts = tuned.pool.inside.take(rows)
    log_weights = tuned.pool.log_weights[rows]
    return IndependenceState(tuned.fitted, starts.user, starts.log_posterior, log_weights, tuned.pool.share)


def _accepted(log_weights: FloatArray, thresholds: FloatArray, current: float) -> BoolArray:
    """Mark the proposals that a chain takes: those whose threshold is above the weight that it holds."""
    before, length = np.concatenate([[current], log_weights]), len(thresholds)
    accepted, weights, bars, step = np.ones(length, dtype=bool), before.data, thresholds.data, 0
    marks = accepted.data  # Python reads and writes these views faster than arrays.
    # A wait can begin only where a proposal loses to the one before it.
    for first in (thresholds <= before[:-1]).nonzero()[0].tolist():
        if first >= step:
            step, current = first, weights[first]
            while step < length and bars[step] <= current:
                marks[step] = False
                step += 1
    return accepted


class Independence(Sampler[IndependenceState]):
    method = "independence proposals"

    def __init__(self, chart: Chart, state: IndependenceState, tail: float) -> None:
        """`tail` is the share of the mass that matters."""
        self._coordinates, self._proposal, self._tail = chart.coordinates, state.fitted.proposal, tail
        cost = proposal_cost(chart, self._proposal)
        self.steps = state.fitted.steps * (_MARGIN + _MARGIN_GROWTH * np.log(chart.landscape.size))
        self._block_points = partial(block_points, chart.landscape.structure, cost)

    def advance(self, state: IndependenceState, rng: np.random.Generator) -> tuple[IndependenceState, Block]:
        return self._proposing(state, rng, BLOCK_POINTS * int(np.sqrt(self.steps)))

    def advance_by(
        self, state: IndependenceState, rng: np.random.Generator, iterations: int
    ) -> tuple[IndependenceState, Block]:
        wanted = _SPARE * iterations * len(state.position) / max(state.inside, 1 / BLOCK_POINTS)
        return self._proposing(state, rng, min(int(wanted), _LARGEST_BLOCK))

    def _proposing(
        self, state: IndependenceState, rng: np.random.Generator, most: int
    ) -> tuple[IndependenceState, Block]:
        chains = len(state.position)
        pool = draw_pool(self._coordinates, self._proposal, max(self._block_points(most), 8 * chains), rng)
        length = pool.size // chains
        log_weights = pool.log_weights[: chains * length].reshape(chains, length)
        thresholds = log_weights + rng.standard_exponential(log_weights.shape)
        accepted = np.array(list(map(_accepted, log_weights, thresholds, state.log_weight)))
        if not length:  # with too few proposals inside the support, a block still takes a step, in place
            accepted = np.zeros((chains, 1), dtype=bool)
        # The proposal that each chain holds after each step; -1 is where it started.
        paths = np.maximum.accumulate(np.where(accepted, np.arange(accepted.shape[1]), -1), axis=1)
        first = np.arange(chains)[:, None]
        rows = np.where(paths < 0, first, chains + first * length + paths)
        draws = np.concatenate([state.position, pool.inside.user]).take(rows, axis=0)
        log_posterior = np.concatenate([state.log_posterior, pool.inside.log_posterior])[rows]
        log_weight = np.concatenate([state.log_weight, pool.log_weights])[rows[:, -1]]
        ending = IndependenceState(
            state.fitted,
            draws[:, -1].copy(),
            log_posterior[:, -1].copy(),
            log_weight,
            pool.share,
            state.weights.adding(pool),
        )
        return ending, Block(draws, log_posterior, accepted.astype(np.float64))

    def is_unsound(self, state: IndependenceState) -> bool:
        """One proposal with much of the weight shows a region that is reached too seldom to be measured."""
        weights = state.weights
        most = max(2 * self._tail, _CHANCE_DRAWS * self.steps / weights.drawn)
        return bool(np.exp(weights.largest - weights.total) > most)

    def report(self, state: IndependenceState, draws: FloatArray, rng: np.random.Generator) -> SamplerRecord:
        return {"log_evidence": state.weights.evidence}
