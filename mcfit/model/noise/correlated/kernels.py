"""The kernels of Gaussian processes. To add one, add its entry here."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray

# A(gap) and v, as nested lists of arrays, such that the correlation is (A v)[0] and A(a) A(b) = A(a + b).
Transition = tuple[Sequence[Sequence[Any]], Sequence[Any]]


class Kernel(NamedTuple):
    """Its functions take the gap in t, which is never negative, and then the arguments that follow sd."""

    arguments: tuple[str, ...]
    description: str
    states: int = 0  # of its transition. With one, the cost is linear in the rows.
    transition: Callable[..., Transition] | None = None
    dense: Callable[..., FloatArray] | None = None  # the correlation, where there is no transition

    def correlation(self, gap: FloatArray, *arguments: FloatArray) -> FloatArray:
        if self.dense:
            return self.dense(gap, *arguments)
        assert self.transition
        matrix, vector = self.transition(gap, *arguments)
        return np.asarray(sum(entry * weight for entry, weight in zip(matrix[0], vector, strict=True)))


def _matern12(gap: FloatArray, length: FloatArray) -> Transition:
    return [[np.exp(gap * (-1 / length))]], [1.0]


def _matern32(gap: FloatArray, length: FloatArray) -> Transition:
    a = gap * (np.sqrt(3) / length)
    decay = np.exp(-a)
    return [[decay, a * decay], [0.0, decay]], [1.0, 1.0]


def _matern52(gap: FloatArray, length: FloatArray) -> Transition:
    a = gap * (np.sqrt(5) / length)
    decay = np.exp(-a)
    once = a * decay
    return [[decay, once, a / 2 * once], [0.0, decay, once], [0.0, 0.0, decay]], [1.0, 1.0, 2 / 3]


def _oscillator(gap: FloatArray, period: FloatArray, quality: FloatArray) -> Transition:
    angle, damping = gap * (2 * np.pi / period), 1 / (2 * quality)
    squared = 1 - damping**2  # η², which is negative if the oscillator is overdamped
    eta = np.maximum(np.sqrt(np.abs(squared)), 1e-100)
    decay = np.exp(-damping * angle)
    cosine, sine = decay * np.cos(eta * angle), decay * np.sin(eta * angle) / eta
    if (squared < 0).any():
        # cosh and sinh times the decay, in a form that neither overflows nor cancels.
        slow, lost = np.exp(-angle / (damping + eta)), -np.expm1(-2 * eta * angle) / 2
        cosine = np.where(squared < 0, slow * (1 - lost), cosine)
        sine = np.where(squared < 0, slow * lost / eta, sine)
    return [[cosine, sine], [-squared * sine, cosine]], [1.0, damping]


def _squared_exponential(gap: FloatArray, length: FloatArray) -> FloatArray:
    # Cut off where products would become subnormal numbers, which are very slow.
    exponent = gap**2 * (-0.5 / length**2)
    return np.exp(np.maximum(exponent, -80)) * (exponent > -80)


def _quasi_periodic(
    gap: FloatArray, length: FloatArray, period: FloatArray, smoothness: FloatArray
) -> FloatArray:
    return _squared_exponential(gap, length) * _squared_exponential(np.sin(np.pi * gap / period), smoothness)


KERNELS = {
    "matern12": Kernel(("length",), "a rough drift, as of a damped random walk", 1, _matern12),
    "matern32": Kernel(("length",), "a drift with a continuous slope", 2, _matern32),
    "matern52": Kernel(("length",), "a smoother drift", 3, _matern52),
    "oscillator": Kernel(("period", "quality"), "a damped oscillator driven by noise", 2, _oscillator),
    "squared_exponential": Kernel(("length",), "a perfectly smooth drift", dense=_squared_exponential),
    "quasi_periodic": Kernel(
        ("length", "period", "smoothness"), "a cycle that slowly changes shape", dense=_quasi_periodic
    ),
}
