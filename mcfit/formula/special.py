"""Special functions that load SciPy only when the array is large enough to repay its import."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mcfit.formula.tangent import tangent

# At about 80 ns a value, a few hundred calls of this size cost what importing scipy.special does.
SMALL_ARRAY = 4096
# From here on, the second term of Stirling's series is below rounding.
_STIRLING_FROM = 1e4
# Abramowitz and Stegun 6.3.18, in falling powers of 1 / x². From x = 10 on, the next term is below 1e-15.
_DIGAMMA_STEPS, _DIGAMMA_SERIES = 10, (-691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12, 0)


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


def digamma(value: Any) -> Any:
    """For a few positive values, step up by the recurrence to where the asymptotic series holds."""
    array = np.asarray(value)
    if array.size > SMALL_ARRAY or not (array > 0).all():
        return from_scipy("digamma")(array)
    far = array + _DIGAMMA_STEPS
    series = np.log(far) - 0.5 / far - np.polyval(_DIGAMMA_SERIES, (1 / far) ** 2)
    return series - sum(1 / (array + step) for step in range(_DIGAMMA_STEPS))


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


def eccentric_anomaly(mean_anomaly: Any, eccentricity: Any) -> Any:
    """Solve Kepler's equation with no iteration: Markley's cubic, and one correction of the fourth order."""
    e = np.where((eccentricity >= 0) & (eccentricity < 1), eccentricity, np.nan)
    turns = 2 * np.pi * np.rint(mean_anomaly * (0.5 / np.pi))
    start = turns + _kepler_start(np.float32(mean_anomaly - turns), np.float32(e), np.float32(1 - e))
    half_tangent = tangent(0.5 * start)  # gives the sine and the cosine at the cost of one
    scale = e / (1 + half_tangent * half_tangent)
    half_e_sin = scale * half_tangent
    shortfall, slope = mean_anomaly - start + 2 * half_e_sin, (1 + e) - 2 * scale
    return start + shortfall / (slope + _kepler_bend(*map(np.float32, (shortfall, slope, half_e_sin))))


def _kepler_bend(shortfall: Any, slope: Any, half_e_sin: Any) -> Any:
    """How much the mean slope over Halley's step exceeds the slope at its start."""
    step = shortfall / (slope + half_e_sin * shortfall / slope)
    return step * (half_e_sin + step * (1 - slope) * (1 / 6))


def _kepler_start(mean: Any, e: Any, one_less_e: Any) -> Any:
    """Good to three digits, so single precision serves, and is twice as fast."""
    alpha = 3 * np.pi**2 / (np.pi**2 - 6) + 1.6 * np.pi / (np.pi**2 - 6) / (1 + e) * (np.pi - np.abs(mean))
    d = 3 * one_less_e + alpha * e
    squared, alpha_d = mean * mean, alpha * d
    q = 2 * one_less_e * alpha_d - squared
    r = (3 * alpha_d * (d - one_less_e) + squared) * mean
    w = np.square(np.cbrt(np.abs(r) + np.sqrt(q * q * q + r * r)))
    return (2 * r * w / (w * (w + q) + q * q) + mean) / d
