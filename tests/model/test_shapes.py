"""Each built-in shape against a form written another way."""

import numpy as np
import pytest
from scipy import constants, optimize, special, stats

from mcfit.model.shapes import SHAPES
from tests.support.built_models import fitted, flat, loaded, refusal

X = np.linspace(0.25, 6, 24)
VALUES = (2.0, 3.0, 1.5, 0.4, -0.7, 0.1)


def polynomial(*coefficients):
    return np.polynomial.Polynomial(coefficients)(X)


def peak(height, distribution, centre):
    return height * distribution.pdf(X) / distribution.pdf(centre)


def lorentzian(height, centre, fwhm):
    return peak(height, stats.cauchy(centre, fwhm / 2), centre)


def kepler_velocity(amplitude, period, conjunction, e, omega):
    ratio = np.sqrt((1 + e) / (1 - e))
    start = 2 * np.arctan(np.tan((np.pi / 2 - omega) / 2) / ratio)
    mean = 2 * np.pi * (X - conjunction) / period + start - e * np.sin(start)
    anomaly = optimize.newton(lambda value: value - e * np.sin(value) - mean, mean, tol=1e-13)
    return amplitude * (np.cos(2 * np.arctan(ratio * np.tan(anomaly / 2)) + omega) + e * np.cos(omega))


REFERENCES = {
    "kepler_velocity": kepler_velocity,
    "line": lambda slope, intercept: polynomial(intercept, slope),
    **dict.fromkeys(["quadratic", "cubic", "quartic", "quintic"], polynomial),
    "exponential_decay": lambda a, tau: a * stats.expon(scale=tau).sf(X),
    "double_exponential": lambda a, s, b, t: a * stats.expon(scale=s).sf(X) + b * stats.expon(scale=t).sf(X),
    "stretched_exponential": lambda a, tau, beta: a * stats.weibull_min(beta, scale=tau).sf(X),
    "power_law": lambda a, power: a * np.exp(power * np.log(X)),
    "gaussian": lambda a, centre, sd: peak(a, stats.norm(centre, sd), centre),
    "lorentzian": lorentzian,
    "breit_wigner": lorentzian,
    "voigt": lambda a, centre, sd, fwhm: (
        a * special.voigt_profile(X - centre, sd, fwhm / 2) / special.voigt_profile(0, sd, fwhm / 2)
    ),
    "pseudo_voigt": lambda a, centre, fwhm, share: (
        share * lorentzian(a, centre, fwhm)
        + (1 - share) * peak(a, stats.norm(centre, fwhm / np.sqrt(8 * np.log(2))), centre)
    ),
    "skewed_gaussian": lambda a, centre, sd, skew: peak(a, stats.skewnorm(skew, centre, sd), centre),
    "exponentially_modified_gaussian": lambda a, centre, sd, tau: (
        a * stats.exponnorm(tau / sd, centre, sd).pdf(X)
    ),
    "fano": lambda a, centre, fwhm, q: a * np.abs(1 + (q - 1j) * fwhm / 2 / (X - centre + 0.5j * fwhm)) ** 2,
    "sine": lambda a, f, phase: (a * np.exp(1j * (2 * np.pi * f * X + phase))).imag,
    "damped_sine": lambda a, f, phase, tau: (a * np.exp(1j * (2 * np.pi * f * X + phase) - X / tau)).imag,
    "logistic": lambda a, rate, middle: a * stats.logistic(middle, 1 / rate).cdf(X),
    "gompertz": lambda a, rate, middle: a * stats.gumbel_r(middle, 1 / rate).cdf(X),
    "hill": lambda low, high, ec50, slope: low + (high - low) * stats.fisk(slope, scale=ec50).cdf(X),
    "michaelis_menten": lambda vmax, km: 1 / (km / vmax / X + 1 / vmax),
    "arrhenius": lambda a, energy: a * np.exp(-energy / constants.R / X),
    "step": lambda before, after, position: before + (after - before) * np.heaviside(X - position, 1),
}


def curve(name, x, values):
    model = loaded({"time": x, "signal": x}, model=name, priors=flat(" ".join(SHAPES[name].parameters))).model
    return fitted(model, *values, 1)


@pytest.mark.parametrize("name", SHAPES)
def test_shape(name):
    values = VALUES[: len(SHAPES[name].parameters)]
    np.testing.assert_allclose(curve(name, X, values), REFERENCES[name](*values), rtol=1e-9)


@pytest.mark.parametrize(("name", "more"), [("lorentzian", ()), ("pseudo_voigt", (0.3,))])
def test_fwhm_is_the_full_width_at_half_height(name, more):
    np.testing.assert_allclose(curve(name, [2.25, 3, 3.75], (2, 3, 1.5, *more)), [1, 2, 1])


def test_limits_are_finite():
    np.testing.assert_allclose(curve("hill", [0, 1e300], (1, 5, 2, 1.5)), [1, 5])
    narrow = curve("exponentially_modified_gaussian", [-1e4, 0, 1e4], (1, 0, 1, 1e-6))
    np.testing.assert_allclose(narrow, [0, stats.norm.pdf(0), 0], atol=1e-9)


def test_a_shape_named_alone_says_what_it_needs():
    assert "Give intercept a prior" in refusal(model="line", priors=flat("slope"))
    assert 'Did you mean "gaussian"' in refusal(model="gausian", priors=flat("a"))
    assert "say which to fit" in refusal(
        {"t": X, "u": X, "v": X}, model="line", priors=flat("slope intercept")
    )
