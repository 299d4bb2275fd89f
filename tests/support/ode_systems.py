"""Systems of differential equations from plain text, with no config, and SciPy's solutions of them."""

from itertools import pairwise
from operator import itemgetter

import numpy as np
from scipy.integrate import solve_ivp

from mcfit.formula.derivative import derivatives
from mcfit.formula.parser import expand
from mcfit.formula.program import Program
from mcfit.formula.tree import ZERO, Node
from mcfit.odes.operator import state_at
from mcfit.odes.switches import TIME
from mcfit.odes.system import Event, System, state_leaf

ROW_TIME = Node("column", "t")


def evaluate(trees, points, times):
    program = Program(
        trees, lambda _: np.asarray(times, float), lambda leaf: itemgetter(np.s_[:, leaf.label, None])
    )
    with np.errstate(all="ignore"):
        values = program(np.atleast_2d(points).astype(float))
    return np.array([np.broadcast_to(each, (len(np.atleast_2d(points)), len(times))) for each in values])


class Equations:
    """`events` are pairs of times and {state: new value}. The time is `t`."""

    def __init__(self, rates, initial, parameters, events=(), start="0"):
        self.parameters = [Node("parameter", position) for position in range(len(parameters.split()))]
        self.names = dict(zip(parameters.split(), self.parameters, strict=True)) | {"t": TIME}
        self.names |= {name: state_leaf(position) for position, name in enumerate(rates)}
        changes = [
            Event(self.trees(times), self.trees(changed.get(name, name) for name in rates))
            for times, changed in events
        ]
        self.system = System(
            self.trees(rates.values()), self.trees(initial), *self.trees([start]), tuple(changes)
        )

    def trees(self, formulas):
        return tuple(expand(str(formula), **self.names) for formula in formulas)

    def states(self, refinement=0, time=ROW_TIME):
        return [state_at(self.system, at, ZERO, time, refinement) for at in range(len(self.system.rates))]

    def __call__(self, points, times, refinement=0):
        """Return (state, point, time) values."""
        return evaluate(self.states(refinement), points, times)

    def slopes(self, points, times, refinement=0):
        """Return (parameter, state, point, time) derivatives."""
        found = [derivatives(state) for state in self.states(refinement)]
        values = evaluate([each.get(leaf, ZERO) for leaf in self.parameters for each in found], points, times)
        return values.reshape(len(self.parameters), len(found), *values.shape[1:])


def radau(rates, initial, times, stops=(), jump=lambda time, states: states):
    """Return (state, time) values. The solver begins again at each stop, after the `jump` there."""
    states, found, times = np.array(initial, float), [], np.asarray(times, float)
    edges = [0, *stops, times.max()]
    for low, high in pairwise(edges):
        inside = (low + 1e-13 * high, high * (1 - 1e-13))  # so that a switch stays on one side

        def within(time, states, inside=inside):
            return rates(np.clip(time, *inside), states)

        solved = solve_ivp(within, (low, high), states, "Radau", dense_output=True, rtol=1e-9, atol=1e-13)
        found += [solved.sol(time) for time in times if low < time <= high]
        states = jump(high, solved.y[:, -1])
    return np.array(found).T
