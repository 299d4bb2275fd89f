"""The time origin of a periodic model, such as t0 in sin(2 * pi * (t - t0) / P)."""

import math
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.formula.derivative import derivatives, is_opaque
from mcfit.formula.tree import Node, call, number, walk
from mcfit.model.model import Model


class Epoch(NamedTuple):
    position: int  # in a point
    period: float
    middle: float  # of the times that it is taken from


def likely_epochs(model: Model, values: FloatArray) -> list[Epoch]:
    """List each parameter that is subtracted from a column inside a periodic function."""
    epochs = []
    for dataset in model.datasets:
        for cycle in walk(*filter(None, [dataset.model])):
            if cycle.operation not in ("sin", "cos", "mod") or is_opaque(cycle):
                continue
            phase, *modulus = cycle.arguments
            turn = modulus[0] if modulus else number(2 * math.pi)
            for time, origin in _differences(phase):
                length = call("/", turn, derivatives(phase).get(origin, number(0)))
                periods, times = dataset.frame.evaluate([length, time], values[None])
                period = float(np.abs(periods).min())
                if 0 < period < math.inf:
                    epochs.append(Epoch(int(origin.label), period, float(times.mean())))
    return epochs


def _differences(phase: Node) -> list[tuple[Node, ...]]:
    pairs = [node.arguments for node in walk(phase) if node.operation == "-"]
    return [pair for pair in pairs if pair[0].by_row and not pair[0].by_point and pair[1].kind == "parameter"]
