"""The tangent of many angles at once. That of a half angle gives both the sine and the cosine.

NumPy's sin, cos and tan take one value at a time, except that its tan is vectorised on some processors.
Elsewhere a ratio of polynomials is three times as fast. Its error is that of rounding the angle itself.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray

_FEWEST_ANGLES = 3000  # that repay the ratio's many calls
# Padé's approximant of exp(2πi t) is p(t) / p(-t), so tan(πt) is p's imaginary part over its real part.
_DEGREE = 11  # the least that is right to rounding for |t| up to a half
_PADE = [
    (-1) ** (power // 2) * math.comb(_DEGREE, power) / math.perm(2 * _DEGREE, power) * math.tau**power
    for power in range(_DEGREE + 1)
]
_NEAR_POLE = 1e-100  # in place of a denominator that rounds to zero


@cache
def _is_vectorised() -> bool:
    loops = np.lib.introspect.opt_func_info("^tan$", "float64").get("tan", {})
    return any(not loop["current"].startswith("baseline") for loop in loops.values())


def tangent(angles: Any) -> Any:
    if np.size(angles) < _FEWEST_ANGLES or _is_vectorised():
        return np.tan(angles)
    return pade_tangent(angles)


def pade_tangent(angles: FloatArray) -> FloatArray:
    periods = angles * (1 / np.pi)
    periods -= (whole := np.rint(periods))
    squares = np.square(periods, out=whole)
    periods *= _polynomial(_PADE[1::2], squares)
    denominators = _polynomial(_PADE[::2], squares)
    denominators += _NEAR_POLE
    periods /= denominators
    return periods


def _polynomial(coefficients: Sequence[float], x: FloatArray) -> FloatArray:
    """Horner's rule in place, which NumPy's polyval is not."""
    total = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total += coefficient
        total *= x
    total += coefficients[0]
    return total
