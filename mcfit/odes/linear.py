"""Solves rates that are linear in the states by the matrix exponential, whether or not they are stiff.

A time is a whole number of short ticks and a remainder. The remainder takes a Taylor series, and the ticks
one product for each binary digit, by the exponentials that repeated squaring gives. Unlike eigenvectors,
this holds when rates coincide.
"""

import math
from collections.abc import Mapping

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.formula.tree import Node
from mcfit.odes.system import RateMatrix
from mcfit.odes.tape import Array

_DEGREE, _TICK_NORM = 10, 0.5  # the series then errs by 1e-11
_FACTORS = np.array([1 / math.factorial(power) for power in range(_DEGREE + 1)])
MOST_SQUARINGS = 30  # each doubles the rounding error, so a lane that needs more is left to the stepper
_LARGEST_FOR_EINSUM = 5


def _product(first: Array, second: Array) -> Array:
    """Multiply (row, column, lane) matrices. BLAS takes them one by one, which only pays for large ones."""
    if len(first) <= _LARGEST_FOR_EINSUM:
        return np.einsum("ijl,jkl->ikl", first, second)
    first, second = (np.ascontiguousarray(matrix.transpose(2, 0, 1)) for matrix in (first, second))
    return (first @ second).transpose(1, 2, 0)


class Propagator:
    """Moves each lane's states on by any time up to its `reach`. None longer than `span` is asked for."""

    def __init__(
        self, linear: RateMatrix, constants: Mapping[Node, Array], size: int, span: FloatArray
    ) -> None:
        dtype = next(iter(constants.values())).dtype
        matrix = np.zeros((linear.size, linear.size, len(span)), dtype)
        matrix[linear.rows, linear.columns] = linear.entries(constants, span.shape, dtype)
        norm = np.abs(matrix[:, :size].real).sum(axis=0).max(axis=0)
        self._tick = np.minimum(_TICK_NORM / norm, span)
        self.reach = 2**MOST_SQUARINGS * self._tick
        self._matrix = matrix * self._tick
        identity = np.eye(linear.size)[..., None]
        exponential = self._matrix * _FACTORS[-1]
        for factor in _FACTORS[-2:0:-1]:
            exponential = _product(self._matrix, exponential + factor * identity)
        self._exponentials = [exponential + identity]  # of 1, 2, 4, ... ticks

    def __call__(self, states: Array, elapsed: Array) -> Array:
        """Return the (state, time, lane) values after (time, lane) durations, or NaN where those are."""
        ticks = elapsed / self._tick
        whole = np.where((elapsed.real < self.reach) & (ticks.real > 0), ticks.real, 0).astype(np.int64)
        term = np.ones((len(self._matrix), 1, states.shape[1]), states.dtype)
        term[: len(states), 0] = states
        terms = [term]
        for _ in range(_DEGREE):
            terms.append(_product(self._matrix, terms[-1]))
        coefficients = np.array(terms) * _FACTORS[:, None, None, None]
        remainder = ticks - whole
        values = coefficients[-1] * remainder
        for coefficient in coefficients[-2:0:-1]:
            values += coefficient
            values *= remainder
        values += term
        for digit in range(int(whole.max()).bit_length()):
            if digit == len(self._exponentials):
                self._exponentials.append(_product(self._exponentials[-1], self._exponentials[-1]))
            values = np.where(whole & (1 << digit), _product(self._exponentials[digit], values), values)
        return values[: len(states)]
