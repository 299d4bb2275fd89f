"""Metropolis within Gibbs for many groups, at a cost in proportion to their number.

One evaluation updates every group, as each accepts its own proposal. A second moves the shared parameters,
and carries each group along to the same place within its site, which is a non-centred move.
"""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, log_sum
from mcfit.inference.coordinates.groups import Conditional, Marginal, choose
from mcfit.inference.evidence import Weights
from mcfit.inference.samplers.base import (
    ITERATIONS,
    WARM_UP_BLOCKS,
    Block,
    Sampler,
    SamplerRecord,
    empty_block,
)
from mcfit.inference.tuning import moves
from mcfit.inference.tuning.chart import Chart, Charts
from mcfit.inference.tuning.pool import FEWEST_POINTS, draw_pool
from mcfit.inference.tuning.refit import refit
from mcfit.inference.tuning.sites import reweighted
from mcfit.inference.tuning.tuning import Fitted
from mcfit.target import Plan

_LOCAL_SHARE = 0.25  # of the shared parameters' moves; the rest are independent draws
_EVIDENCE_SECONDS, _EVIDENCE_ERROR = 1.0, 0.03


class GibbsState(NamedTuple):
    fitted: Fitted
    position: FloatArray  # (chain, parameter), in the user's units
    warm_up: int = WARM_UP_BLOCKS

    def sampler(self, charts: Charts, plan: Plan) -> "Gibbs":
        return Gibbs(charts[self.fitted.choice])


class _Chains(NamedTuple):
    shared: FloatArray
    conditional: Conditional
    members: FloatArray  # as one particle
    user: FloatArray
    plain: FloatArray  # as `Marginal.parts` gives them
    values: FloatArray
    parts: FloatArray  # of the conditional's log density


def _at(marginal: Marginal, shared: FloatArray, conditional: Conditional, members: FloatArray) -> _Chains:
    user, plain, values = (array[0] for array in marginal.parts(shared, members))
    return _Chains(shared, conditional, members, user, plain, values, conditional.log_parts(members))


def _redrawn(marginal: Marginal, now: _Chains, rng: np.random.Generator) -> tuple[_Chains, FloatArray]:
    new = _at(marginal, now.shared, now.conditional, now.conditional.draw(rng, 1))
    gains = (new.values - now.values)[:, :-1] - log_sum(new.parts)[0] + log_sum(now.parts)[0]
    moved, indices, user = moves.accepted(gains, rng), marginal.groups.members, now.user.copy()
    user[:, indices] = np.where(moved[..., None], new.user[:, indices], now.user[:, indices])
    cells = np.pad(moved, ((0, 0), (0, 1)))
    return now._replace(
        members=np.where(moved, new.members, now.members),
        user=user,
        plain=np.where(cells, new.plain, now.plain),
        values=np.where(cells, new.values, now.values),
        parts=np.where(moved, new.parts, now.parts),
    ), moved.mean(axis=1)


def _carried(
    marginal: Marginal, now: _Chains, shared: FloatArray, corrections: FloatArray, rng: np.random.Generator
) -> _Chains:
    labels = choose(np.exp(now.parts - log_sum(now.parts)), rng.random(now.parts.shape[1:]))
    conditional = marginal.conditional(shared)
    new = _at(
        marginal,
        shared,
        conditional,
        conditional.from_standard(now.conditional.to_standard(now.members, labels), labels),
    )

    def log_weights(chains: _Chains) -> FloatArray:
        """The log density of the shared parameters, the labels and the standard values, less a constant."""
        own = chains.conditional.chosen(chains.conditional.log_weights, labels) - log_sum(chains.parts)
        return chains.values.sum(axis=1) + own[0].sum(axis=1)

    moved = moves.accepted(log_weights(new) - log_weights(now) + corrections, rng)[:, None]
    # Every array's last axis but one is the chain.
    arrays = (np.where(moved, *pair) for pair in zip(conditional[:-2], now.conditional[:-2], strict=True))
    conditional = Conditional._make([*arrays, conditional.degrees, conditional.angles])
    others = (np.where(moved, *pair) for pair in zip(new[2:], now[2:], strict=True))
    return _Chains._make([np.where(moved, shared, now.shared), conditional, *others])


class Gibbs(Sampler[GibbsState]):
    method = "Gibbs steps by group"
    steps = 2.0

    def __init__(self, chart: Chart) -> None:
        self._chart = chart

    def _marginal(self, state: GibbsState) -> Marginal:
        _, sites, particles = state.fitted.choice
        assert sites
        return Marginal(self._chart.natural, sites, particles)

    def advance(self, state: GibbsState, rng: np.random.Generator) -> tuple[GibbsState, Block]:
        marginal, proposal, (chains, size) = (
            self._marginal(state),
            state.fitted.mixture,
            state.position.shape,
        )
        shared = marginal.from_user(state.position)
        now = _at(marginal, shared, marginal.conditional(shared), marginal.members_of(state.position))
        block = Block(np.empty((chains, ITERATIONS, size)), *np.empty((2, chains, ITERATIONS)))
        for iteration in range(ITERATIONS):
            now, block.accepted[:, iteration] = _redrawn(marginal, now, rng)
            if proposal.size and rng.random() < _LOCAL_SHARE:
                step = moves.by_components(proposal, now.shared, np.zeros(chains, dtype=bool), rng)
                now = _carried(marginal, now, *step, rng)
            elif proposal.size:
                shared = proposal.draw(rng, chains)
                now = _carried(
                    marginal,
                    now,
                    shared,
                    proposal.log_density(now.shared) - proposal.log_density(shared),
                    rng,
                )
            block.draws[:, iteration], block.log_posterior[:, iteration] = now.user, now.plain.sum(axis=1)
        if not state.warm_up:
            return state._replace(position=now.user), block
        shared = marginal.from_user(block.draws[:, ITERATIONS // 2 :].reshape(-1, size))
        core = refit(state.fitted.core, shared, np.ones(len(shared)))
        sites = reweighted(self._chart.natural, marginal.sites, now.shared[:2], rng)[0]
        fitted = state.fitted._replace(core=core, choice=state.fitted.choice._replace(sites=sites))
        return GibbsState(fitted, now.user, state.warm_up - 1), empty_block(chains, size)

    def report(self, state: GibbsState, draws: FloatArray, rng: np.random.Generator) -> SamplerRecord:
        if not (self._chart.landscape.space.proper.all() and draws.size):
            return {}
        marginal, weights = self._marginal(state), Weights()
        most = marginal.cost.affords(_EVIDENCE_SECONDS, 2 * FEWEST_POINTS, np.inf)
        while weights.drawn < most and weights.ess < _EVIDENCE_ERROR**-2:
            weights = weights.adding(
                draw_pool(marginal, state.fitted.proposal, marginal.cost.batch(FEWEST_POINTS), rng)
            )
        return {"log_evidence": weights.evidence}
