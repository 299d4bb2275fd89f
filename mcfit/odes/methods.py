"""Two ways to take a step, each laid out as a list of NumPy calls on fixed (state, lane) arrays.

A lane is one trajectory. Each has a step of its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import partial

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.formula.tree import Node
from mcfit.odes.switches import TIME
from mcfit.odes.system import Recorded
from mcfit.odes.tape import Array, Call, play


def flat(array: Array, axes: int = 0) -> FloatArray:
    """View an array as real numbers, with all axes after the first few as one."""
    return array.view(np.float64).reshape(*array.shape[:axes], -1)


class Method(ABC):
    """Playing `calls` tries a step of `duration` from `states` at `time`. That fills `trial` and `stages`."""

    order: int  # the power of the step by which the error estimate grows
    dense_weights: FloatArray  # (power, stage): the polynomial in the fraction of the step
    stages: Array  # the first is `states`
    kept: Array  # what an accepted step overwrites...
    proposed: Array  # ...and with what; the last of each is the states

    def __init__(self, system: Recorded, constants: Mapping[Node, Array], states: Array, time: Array) -> None:
        self.system, self.time = system, time
        self.duration = np.empty_like(states)  # one row would do, but broadcasting takes NumPy longer
        self.proposed = np.empty((2, *states.shape), states.dtype)
        self.rates, self.trial = self.proposed
        self._stage_time, self._lapse = time.copy(), np.empty_like(time)
        self._leaves = {
            **constants,
            **dict(zip(system.states, self.trial, strict=True)),
            TIME: self._stage_time,
        }
        self._evaluate = system.rates.bind(self._leaves, list(self.rates))
        self.trial[...] = states
        play(self._evaluate)
        self.calls = self._lay_out()

    @abstractmethod
    def error_weights(self, tolerance: float) -> FloatArray:
        """Return (estimate, stage) weights. No estimate may be larger than the state that it is for."""

    @abstractmethod
    def _lay_out(self) -> list[Call]: ...

    def _rates_at(self, weights: FloatArray, fraction: float, result: Array) -> list[Call]:
        """Return the calls that put duration × rates in `result`, at a weighted sum of the first stages."""
        calls: list[Call] = [(weights.dot, (flat(self.stages[: len(weights)], 1), flat(self.trial)))]
        if self.system.uses_time:
            calls += [
                (np.multiply, (self.duration[0], np.array(fraction, self.time.dtype), self._lapse)),
                (np.add, (self.time, self._lapse, self._stage_time)),
            ]
        return [*calls, *self._evaluate, (np.multiply, (self.rates, self.duration, result))]


# fmt: off
class Explicit(Method):
    """Tsitouras's Runge-Kutta pair of orders 5 and 4 (2011). Its stages are duration × rates."""

    order = 5
    _fractions = (0.161, 0.327, 0.9, 0.9800255409045097, 1.0, 1.0)
    _weights = tuple(np.array([1.0, *row]) for row in (
        [0.161],
        [-0.008480655492356989, 0.335480655492357],
        [2.8971530571054935, -6.359448489975075, 4.3622954328695815],
        [5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525],
        [5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401, -0.028269050394068383],
        [0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081,
         2.324710524099774],
    ))
    _error = np.array([
        0, -0.00178001105222577714, -0.0008164344596567469, 0.007880878010261995, -0.1447110071732629,
        0.5823571654525552, -0.45808210592918697, 1 / 66,
    ])
    dense_weights = np.array([
        [1, 0, 0, 0, 0, 0, 0, 0],
        [0, 1, 0, 0, 0, 0, 0, 0],
        [0, -2.763706197274826, 0.1317, 3.9302962368947516, -12.411077166933676, 37.50931341651104,
         -27.896526289197286, 1.5],
        [0, 2.9132554618219126, -0.2234, -5.941033872131505, 30.33818863028232, -88.1789048947664,
         65.09189467479366, -4],
        [0, -1.0530884977290216, 0.1017, 2.490627285651253, -16.548102889244902, 47.37952196281928,
         -34.87065786149661, 2.5],
    ])
    # The last two stages are at one time. These give how far apart their states are, and their rates.
    _gaps = np.array([[*(_weights[-1] - [*_weights[-2], 0]), 0], [0, 0, 0, 0, 0, 0, -1, 1]])
    # fmt: on

    def error_weights(self, tolerance: float) -> FloatArray:
        return self._error[None] / tolerance

    def _lay_out(self) -> list[Call]:
        arrays = np.empty((9, *self.trial.shape), self.trial.dtype)
        self.kept, self.stages = arrays[:2], arrays[1:]  # a step's last rates are the next one's first
        self.kept[...] = self.proposed
        calls: list[Call] = [(np.multiply, (self.kept[0], self.duration, self.stages[1]))]
        for weights, fraction in zip(self._weights, self._fractions, strict=True):
            calls += self._rates_at(weights, fraction, self.stages[len(weights)])
        return calls

    def stiffness(self, scale: FloatArray) -> FloatArray:
        """Estimate duration × the fastest rate of decay in the last step, which cannot stably pass 3.5."""
        gaps = self._gaps.dot(flat(self.stages, 1)).view(self.trial.dtype).real.reshape(2, *scale.shape)
        in_states, in_rates = np.maximum.reduce(np.abs(gaps / scale), axis=1)
        return in_rates / in_states


# fmt: off
class Implicit(Method):
    """Hairer and Wanner's RODAS, an L-stable Rosenbrock pair of orders 4 and 3, with the exact Jacobian.

    After the states, its stages are duration² × the rates' slope in time, duration × the latest rates, and
    the six increments.
    """

    order = 4
    _gamma = 0.25
    _fractions = (0.0, 0.386, 0.21, 0.63, 1.0, 1.0)
    _fifth = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895)
    _weights = (np.ones(1), *(np.array([1.0, 0, 0, *row]) for row in (
        [1.544],
        [0.9466785280815826, 0.2557011698983284],
        [3.314825187068521, 2.896124015972201, 0.9986419139977817],
        _fifth,
        [*_fifth, 1],
        [*_fifth, 1, 1],
    )))
    _right_sides = tuple(map(np.array, (
        [0.25, 1],
        [-0.1043, 1, -5.6688],
        [0.1035, 1, -2.430093356833875, -0.2063599157091915],
        [-0.0362, 1, -0.1073529058151375, -9.594562251023355, -20.47028614809616],
        [0, 1, 7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616],
        [0, 1, 8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136,
         -6.058818238834054],
    )))
    _bends = np.array([
        [0, 0, 0, 10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823,
         1.025137723295662, 0],
        [0, 0, 0, -0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386,
         -6.594389125716872, 0],
    ])
    dense_weights = np.array([
        np.eye(9)[0], _weights[-1] - np.eye(9)[0] + _bends[0], _bends[1] - _bends[0], -_bends[1],
    ])
    # fmt: on

    def error_weights(self, tolerance: float) -> FloatArray:
        """The last increment overstates the error at the step's end, but is blind to that within the step.

        A fast state is right at the end of any step, however long. So its cubic term is held down too.
        """
        return np.array([np.eye(9)[8] / (3 * tolerance), self._bends[1] / (20 * tolerance**0.75)])

    def _lay_out(self) -> list[Call]:
        self.stages = np.zeros((9, *self.trial.shape), self.trial.dtype)
        self.kept, self.proposed = self.stages[:1], self.proposed[1:]
        self.kept[...] = self.proposed
        right_side = np.empty_like(self.trial)
        inversion, inverse = self._inversion()
        calls: list[Call] = []
        for stage, (weights, fraction) in enumerate(zip(self._right_sides, self._fractions, strict=True)):
            calls += self._rates_at(self._weights[stage], fraction, self.stages[2])
            calls += inversion if stage == 0 else []
            calls += [
                (weights.dot, (flat(self.stages[1 : 3 + stage], 1), flat(right_side))),
                (partial(np.einsum, "ijl,jl->il", out=self.stages[3 + stage]), (inverse, right_side)),
            ]
        return [*calls, (np.add, (self.trial, self.stages[8], self.trial))]

    def _inversion(self) -> tuple[list[Call], Array]:
        """Return the calls that invert 1/gamma - duration × Jacobian, and where they leave the inverse.

        LAPACK would take the lanes one by one. Gauss-Jordan elimination needs no pivoting here: a poor
        inverse gets the step rejected, and a shorter step makes the diagonal dominate.
        """
        size, lanes = self.trial.shape
        tape, places = self.system.jacobian
        slopes = np.zeros((size, size + 1, lanes), self.trial.dtype)
        duration, is_odd = self.duration[0], np.empty(slopes.shape, dtype=bool)
        blank = np.hstack([np.eye(size) / self._gamma, np.eye(size)])[..., None].astype(slopes.dtype)
        both = np.empty((size, 2 * size, lanes), slopes.dtype)
        matrix, scratch = both[:, :size], np.empty((size, size, lanes), slopes.dtype)
        calls = tape.bind(self._leaves, [slopes[place] for place in places])
        calls += [  # a slope can be infinite where the rate is not, as that of sqrt at 0
            (np.isfinite, (slopes, is_odd)),
            (np.logical_not, (is_odd, is_odd)),
            (slopes.__setitem__, (is_odd, 0)),
            (both.__setitem__, (..., blank)),
            (np.multiply, (slopes[:, :size], duration, scratch)),
            (np.subtract, (matrix, scratch, matrix)),
        ]
        if self.system.uses_time:
            calls += [
                (np.multiply, (slopes[:, size], self.duration, self.stages[1])),
                (np.multiply, (self.stages[1], self.duration, self.stages[1])),
            ]
        row, reciprocal = np.empty_like(self.trial), np.empty_like(duration)
        for pivot in range(size):
            window = both[:, pivot + 1 : pivot + size + 1]  # no other columns are needed and can change
            calls += [
                (np.reciprocal, (both[pivot, pivot], reciprocal)),
                (np.multiply, (window[pivot], reciprocal, row)),
                (np.multiply, (both[:, pivot, None], row, scratch)),
                (np.subtract, (window, scratch, window)),
                (window.__setitem__, (pivot, row)),
            ]
        return calls, both[:, size:]
