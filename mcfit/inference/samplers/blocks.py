"""Chains of local steps, jumps and block moves, for models that neither a mixture nor a gradient suits."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference import evidence
from mcfit.inference.coordinates.natural import Evaluated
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
from mcfit.inference.tuning.pool import resample
from mcfit.inference.tuning.refit import refit
from mcfit.inference.tuning.tuning import Fitted, Tuned
from mcfit.records import Evidence
from mcfit.target import Plan

_ARCHIVE_SIZE = 2000


class Guide(NamedTuple):
    """What shapes the moves."""

    fitted: Fitted
    archive: FloatArray  # points from the posterior, whose differences are steps


class BlocksState(NamedTuple):
    guide: Guide
    position: FloatArray  # (chain, parameter), in the guide's coordinates
    warm_up: int = WARM_UP_BLOCKS

    def sampler(self, charts: Charts, plan: Plan) -> "Blocks":
        return Blocks(charts[self.guide.fitted.choice])


def guide_of(tuned: Tuned, rng: np.random.Generator) -> Guide:
    return Guide(
        tuned.fitted, tuned.sample.inside.points[resample(tuned.sample.log_weights, _ARCHIVE_SIZE, rng)]
    )


def swept(
    chart: Chart, guide: Guide, current: Evaluated, steps: int, rng: np.random.Generator
) -> tuple[Evaluated, FloatArray]:
    """Take several moves, each followed by a redraw. Also return the share that each chain accepted."""
    accepted = np.zeros(len(current.points))
    for _ in range(steps):
        current, moved = moves.moved(chart, guide.fitted.core, guide.archive, current, moves.SAMPLING, rng)
        current, redrawn = moves.redrawn(chart, guide.fitted.core, current, rng)
        accepted += np.mean([moved, redrawn], axis=0) / steps
    return current, accepted


def bridged(chart: Chart, guide: Guide, draws: FloatArray, rng: np.random.Generator) -> Evidence:
    """Find the evidence from (chain, draw, parameter) draws in the user's units, in any number of modes."""
    some = evidence.thinned(draws)
    points = chart.coordinates.from_user(some.reshape(-1, some.shape[-1])).reshape(some.shape)
    (training, testing), core = evidence.halves(points), guide.fitted.core
    for _ in range(2):
        core = refit(core, training, np.ones(len(training)))
    proposal = guide.fitted._replace(core=core).mixture
    return evidence.by_bridge(
        lambda some: chart.coordinates.evaluate(some, rng).values, proposal, testing, rng
    )


class Blocks(Sampler[BlocksState]):
    method = "block moves"
    steps = 2.0

    def __init__(self, chart: Chart) -> None:
        self._chart = chart

    def advance(self, state: BlocksState, rng: np.random.Generator) -> tuple[BlocksState, Block]:
        chart, guide, (chains, size) = self._chart, state.guide, state.position.shape
        current, visited = chart.coordinates.evaluate(state.position, rng), []
        block = Block(np.empty((chains, ITERATIONS, size)), *np.empty((2, chains, ITERATIONS)))
        for iteration in range(ITERATIONS):
            current, block.accepted[:, iteration] = swept(chart, guide, current, 3 + size // 2, rng)
            block.draws[:, iteration], block.log_posterior[:, iteration] = current.user, current.log_posterior
            visited.append(current.points)
        if not state.warm_up:
            return state._replace(position=current.points), block
        archive = np.vstack([guide.archive, *visited])[-_ARCHIVE_SIZE:]
        fitted = guide.fitted._replace(core=refit(guide.fitted.core, archive, np.ones(len(archive))))
        return BlocksState(Guide(fitted, archive), current.points, state.warm_up - 1), empty_block(
            chains, size
        )

    def report(self, state: BlocksState, draws: FloatArray, rng: np.random.Generator) -> SamplerRecord:
        if draws.shape[1] < ITERATIONS or not self._chart.landscape.space.proper.all():
            return {}
        return {"log_evidence": bridged(self._chart, state.guide, draws, rng)}
