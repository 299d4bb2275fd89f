"""Special functions that load SciPy only when the array is large enough to repay its import."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

# At about 80 ns a value, a few hundred calls of this size cost what importing scipy.special does.
SMALL_ARRAY = 4096
# From here on, the second term of Stirling's series is below rounding.
_STIRLING_FROM = 1e4


def from_scipy(name: str) -> Callable[..., Any]:
    def evaluate(*values: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*values)

    return evaluate


def _from_math(function: Callable[[float], float], name: str, low: float, high: float) -> Callable[..., Any]:
    """Use `function` for a few values that all lie where it neither raises nor loses digits."""
    general = from_scipy(name)

    def evaluate(value: Any) -> Any:
        array = np.asarray(value)
        if array.size > SMALL_ARRAY or ((array <= low) | (array >= high)).any():
            return general(array)
        return np.fromiter(map(function, array.ravel().tolist()), np.float64).reshape(array.shape)

    return evaluate


erf = _from_math(math.erf, "erf", -math.inf, math.inf)
erfc = _from_math(math.erfc, "erfc", -math.inf, math.inf)
lgamma = _from_math(math.lgamma, "gammaln", 0, 1e300)
gamma = _from_math(math.gamma, "gamma", 1e-300, 171)
log_ndtr = _from_math(lambda z: math.log(math.erfc(-z / math.sqrt(2)) / 2), "log_ndtr", -37, math.inf)


def log_rising(start: Any, steps: Any) -> Any:
    """Return lgamma(start + steps) - lgamma(start), which loses every digit as `start` nears 1e15."""
    end = start + steps
    plain = lgamma(end) - lgamma(start)
    if not np.any(start > _STIRLING_FROM):
        return plain
    stirling = (end - 0.5) * np.log1p(steps / start) + steps * (np.log(start) - 1 - 1 / (12 * start * end))
    return np.where(np.minimum(start, end) > _STIRLING_FROM, stirling, plain)


def lambertw(value: Any) -> Any:
    return np.where(value >= -1 / np.e, from_scipy("lambertw")(value).real, np.nan)


def faddeeva_real(real: Any, imaginary: Any) -> Any:
    return from_scipy("wofz")(real + 1j * imaginary).real


def faddeeva_imaginary(real: Any, imaginary: Any) -> Any:
    return from_scipy("wofz")(real + 1j * imaginary).imag
