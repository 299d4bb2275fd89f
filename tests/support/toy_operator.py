"""The operator of the recipe in docs/architecture.md."""

import numpy as np

from mcfit.formula.operator import Operator
from mcfit.formula.operators import OPERATORS, Usage
from mcfit.formula.tree import Node, call, inner_formula, output, value_at


class Average(Operator):
    """The mean of a formula between two limits, by Gauss-Legendre quadrature."""

    signature = "average(f, low, high)"
    linear_arguments = ("f",)

    def evaluations(self, rows):
        return rows * 6 * 2**self.refinement

    def outputs(self, f, low, high):
        nodes, weights = np.polynomial.legendre.leggauss(self.evaluations(1))
        shape = np.broadcast_shapes(f.shape, np.shape(low), np.shape(high))
        places = low + (high - low) * (1 + nodes.reshape(-1, *[1] * len(shape))) / 2
        (values,) = f(places)
        return [np.tensordot(weights / 2, np.broadcast_to(values, (len(nodes), *shape)), 1)]

    def slopes(self, node, leaves, slope_of):
        f, low, high = node.arguments
        (at_low,), (at_high,), mean = value_at(f, low), value_at(f, high), output(node)

        def slope(leaf):
            inside = Node("inner", f.label, (slope_of(f.arguments[0], leaf),))
            ends = (at_high - mean) * slope_of(high, leaf) - (at_low - mean) * slope_of(low, leaf)
            return output(call(self, inside, low, high)) + ends / (high - low)

        return [[slope(leaf)] for leaf in leaves]


def average(refinement, f, u, low, high):
    return output(call(Average(refinement), inner_formula([u], f), low, high))


def with_average(monkeypatch):
    monkeypatch.setitem(OPERATORS, "average", Usage(f"{__name__}:average", ("f",), "u"))
