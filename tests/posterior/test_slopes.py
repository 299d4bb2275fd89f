"""Gradients and curvature against finite differences, for every kind of model."""

import numpy as np
import pytest

from mcfit.model.shapes import SHAPES
from mcfit.posterior.posterior import Posterior
from tests.support.built_models import COLUMNS, X, fitted, flat, loaded, posterior

COVARIANCE = 0.2 * np.exp(-np.abs(X[:, None] - X)) + 0.1 * np.eye(6)
NOISES = [
    "normal(s)",
    "normal(sqrt(dy^2 + (s * model)^2))",
    "student_t(3 + b, s)",
    "negative_binomial(s)",
    {"distribution": "normal(s)", "ar1": "b / 2"},
    {"distribution": "normal(s * model)", "ar1": "b / 2", "ar1_by": "well"},
    {"distribution": "normal(s)", "covariance": "covariance.txt"},
    {"distribution": "normal(s * dy)", "covariance": "covariance.txt"},
    {"distribution": "student_t(3 + b, s)", "upper_limit": "k < 2", "lower_limit": "k > 8"},
    {"distribution": "negative_binomial(s)", "upper_limit": "k < 2", "lower_limit": "k > 8"},
    {"distribution": "normal(s)", "x_error": {"x": 0.1}},
    {"distribution": "normal(1)", "x_jitter": {"x": "s / 5"}},
]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("covariance.txt", COVARIANCE)
    (tmp_path / "curves.py").write_text("def power(x, a, b):\n    return a * x**b\n")


def points_for(target):
    return np.random.default_rng(1).uniform(0.6, 0.95, (2, len(target.space.names)))


def differences(function, points):
    steps = 1e-6 * np.eye(points.shape[-1])
    return np.stack([(function(points + step) - function(points - step)) / 2e-6 for step in steps], axis=-1)


def assert_gradient(target):
    points = points_for(target)
    values, gradients = target.gradient(points)
    assert np.isfinite(values).all()
    np.testing.assert_allclose(values, target(points))
    np.testing.assert_allclose(gradients, differences(target, points), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("noise", NOISES, ids=str)
@pytest.mark.parametrize("family", ["a", "a[well]"])
def test_gradient_under_each_noise(noise, family):
    model = loaded(model="k = a * exp(b * x)", noise=noise, priors=flat(f"{family} b s")).model
    # Unrefined, the differences of an integral over x would mostly measure its rule's error.
    assert_gradient(Posterior(model.with_runtime(refinement=2)))


@pytest.mark.parametrize(
    "keys",
    [
        {"model": "k = a * x + b", "noise": "poisson"},
        {"model": "k = expit(a * x - b)", "noise": "binomial(dose)"},
        {"model": "y = a * x + b", "noise": "lognormal(dy)"},
        {"model": "log(y) = a * x + b", "noise": {"distribution": "normal(dy)", "x_error": {"x": 0.1}}},
        {"model": "y = curves.py:power(x, a, b)"},
        {"model": "y = curves.py:power(x, a, b)", "priors": flat("a[well] b")},
        {"model": 'y = a * x + a["w1"] * b', "priors": {"a[well]": "flat", "b": "angle"}},
        {
            "model": "y = a * x",
            "priors": {"a[well]": "normal(m, s, lower=0)", "m[medium]": "gamma(s, 2)", "s": "beta(2, 3)"},
        },
        {
            "model": "y = a * x",
            "priors": {"a": "student_t(3, b, 1, lower=b - 1, upper=3)", "b": "halfcauchy(1)"},
        },
        {"log_likelihood": "log(a * normal_pdf(x, b, 1) + (1 - a) * uniform_pdf(x, 0, 2 * b))"},
    ],
    ids=str,
)
def test_gradient_of_other_models(keys):
    assert_gradient(posterior(**{"priors": flat("a b")} | keys))


@pytest.mark.parametrize("name", SHAPES)
def test_gradient_of_each_shape_with_a_row_at_zero(name):
    assert_gradient(
        posterior(COLUMNS | {"x": X - 0.5}, model=name, priors=flat(" ".join(SHAPES[name].parameters)))
    )


LAGS = np.abs(np.arange(6)[:, None] - np.arange(6))


@pytest.mark.parametrize("formula", ["a * x^b", "curves.py:power(x, a, b)"])
@pytest.mark.parametrize("family", ["a", "a[well]"])
@pytest.mark.parametrize(
    ("noise", "covariance"),
    [
        ("normal(dy)", lambda mean: np.diag(COLUMNS["dy"] ** 2)),
        ("poisson", np.diag),
        ("negative_binomial(3)", lambda mean: np.diag(mean + mean**2 / 3)),
        ("student_t(3, 1)", lambda mean: np.eye(6) * 6 / 4),
        ({"covariance": "covariance.txt"}, lambda mean: COVARIANCE),
        ({"distribution": "normal(2)", "ar1": 0.5}, lambda mean: 4 * 0.5**LAGS),
    ],
)
def test_curvature_is_the_weighted_square_of_the_jacobian(formula, family, noise, covariance):
    target = posterior(model=f"k = {formula}", noise=noise, priors=flat(f"{family} b"))
    point = points_for(target)[0]
    jacobian = differences(lambda point: fitted(target.model, *point), point)
    factor = target.curvature(point[None])[0]
    expected = jacobian.T @ np.linalg.solve(covariance(fitted(target.model, *point)), jacobian)
    np.testing.assert_allclose(factor.T @ factor, expected, rtol=1e-4, atol=1e-6)
