"""Likelihoods with errors in x, against brute-force integration over the true x."""

import numpy as np
import pytest
from scipy import integrate, stats

from tests.support.built_models import X, flat, log_likelihood, posterior

ERROR = 0.2
MISSES = np.array([0.3, -1.2, 0.8, 2.1, -0.4, -1.7])
CURVES = {
    "a * x + 1": lambda x: 1.5 * x + 1,
    "exp(a * x / 2)": lambda x: np.exp(0.75 * x),
    "4 / (1 + exp(-a * (x - 2)))": lambda x: 4 / (1 + np.exp(-1.5 * (x - 2))),
    "a * (x - 1.6)^2": lambda x: 1.5 * (x - 1.6) ** 2,
    "sin(2 * a * x)": lambda x: np.sin(3 * x),
}


def integrated(log_density, population=None):
    """`log_density` maps (node, row) true values to each row's log density of y."""
    true = X + ERROR * np.linspace(-9, 9, 40_001)[:, None]
    logs = (
        log_density(true) + stats.norm(true, ERROR).logpdf(X) + (population.logpdf(true) if population else 0)
    )
    return np.log(integrate.simpson(np.exp(logs), x=true, axis=0)).sum()


@pytest.mark.parametrize("formula", CURVES)
@pytest.mark.parametrize("sd", [0.005, 0.05, 2])
@pytest.mark.parametrize("key", ["x_error", "x_jitter"])
def test_normal_noise(formula, sd, key):
    curve = CURVES[formula]
    y = curve(X + ERROR * MISSES) + sd * MISSES[::-1]
    noise = {"distribution": f"normal({sd})", key: {"x": ERROR}}
    target = posterior({"x": X, "y": y}, model=f"y = {formula}", noise=noise, priors=flat("a"))
    population = (1.6, 0.9) if key == "x_error" else ()
    expected = integrated(
        lambda x: stats.norm(curve(x), sd).logpdf(y), population and stats.norm(*population)
    )
    # The rule is weakest where y pins x tightly on both sides of a turning point.
    tolerance = 0.05 if sd < 0.01 and ("sin" in formula or "^2" in formula) else 0.002
    assert log_likelihood(target, 1.5, *population) == pytest.approx(expected, abs=tolerance)


K = np.array([1, 4, 2, 7, 5, 14])


@pytest.mark.parametrize(
    ("noise", "log_density"),
    [
        ({"distribution": "poisson"}, lambda mean: stats.poisson(mean).logpmf(K)),
        ({"distribution": "student_t(3, 0.5)"}, lambda mean: stats.t(3, mean, 0.5).logpdf(K)),
        ({"distribution": "normal(0.2 * model)"}, lambda mean: stats.norm(mean, 0.2 * mean).logpdf(K)),
        (
            {"distribution": "normal(1)", "upper_limit": "k < 3"},
            lambda mean: np.where(K < 3, stats.norm(mean).logcdf(K), stats.norm(mean).logpdf(K)),
        ),
    ],
)
def test_other_noise(noise, log_density):
    noise = noise | {"x_jitter": {"x": ERROR}}
    target = posterior({"x": X, "k": K}, model="k = exp(a * x)", noise=noise, priors=flat("a"))
    expected = integrated(lambda x: log_density(np.exp(0.8 * x)))
    assert log_likelihood(target, 0.8) == pytest.approx(expected, abs=1e-3)


def test_two_straight_columns():
    noise = {"distribution": "normal(0.5)", "x_jitter": {"x": 0.2, "z": 0.3}}
    target = posterior(
        {"x": X, "z": MISSES, "k": K}, model="k = a * x + b * z", noise=noise, priors=flat("a b")
    )
    expected = stats.norm(3 * X + 2 * MISSES, np.sqrt(0.5**2 + 0.6**2 + 0.6**2)).logpdf(K).sum()
    assert log_likelihood(target, 3, 2) == pytest.approx(expected)


@pytest.mark.parametrize(("columns", "priors"), [({"x_sd": 0.1 * X}, {}), ({}, {"x_sd": "halfnormal(1)"})])
def test_an_error_called_x_sd_is_not_the_population(columns, priors):
    noise = {"distribution": "normal(1)", "x_error": {"x": "x_sd"}}
    target = posterior({"x": X, "k": K} | columns, model="k = a * x", noise=noise, priors=flat("a") | priors)
    assert target.space.names == ("a", *priors, "true_x_mean", "true_x_sd")
