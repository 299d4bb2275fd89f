"""Fits at the edges of what people bring: extreme units, poles, redundancy and nothing left to fit."""

import numpy as np
import pytest
from scipy import stats

import mcfit

X = np.linspace(0, 10, 40)
NOISE = np.random.default_rng(0).normal(0, 0.1, X.size)
DECAY = 2 * np.exp(-X / 3) + NOISE
MODELS = {
    "decay": ("A * exp(-x / length)", {"A": "flat", "length": "positive"}, DECAY),
    "peak": (
        "A * exp(-0.5 * ((x - m) / length)^2) + c",
        {"A": "flat", "m": "flat", "c": "flat", "length": "positive"},
        3 * np.exp(-0.5 * (X - 4) ** 2) + 1 + NOISE,
    ),
}


def fitted(config, data):
    summary = mcfit.run(config, data, seed=1).summary()
    assert summary["converged"]
    return summary["parameters"]


def assert_mean(found, expected):
    assert found["mean"] == pytest.approx(expected, abs=4 * found["mcse_mean"])


@pytest.mark.parametrize(
    ("x_unit", "y_unit"), [(1, 1e30), (1e30, 1), (1e-23, 1), (1e-23, 1e30), (1e60, 1e-60)]
)
@pytest.mark.parametrize("name", MODELS)
def test_flat_priors_give_the_same_answer_in_any_units(name, x_unit, y_unit):
    formula, priors, y = MODELS[name]
    config = {"model": f"y = {formula}", "priors": priors}
    plain = fitted(config, {"x": X, "y": y})["length"]
    scaled = fitted(config, {"x": X * x_unit, "y": y * y_unit})["length"]
    error = np.hypot(plain["mcse_mean"], scaled["mcse_mean"] / x_unit)
    assert scaled["mean"] / x_unit == pytest.approx(plain["mean"], abs=4 * error)


def test_a_cubic_in_calendar_years_matches_the_centred_fit():
    years = np.arange(1981.0, 2021)
    y = ((years - 2003) / 10) ** 3 + NOISE
    config = {"model": "y = a + b * x + c * x^2 + d * x^3", "priors": dict.fromkeys("abcd", "flat")}
    found = fitted(config, {"x": years, "y": y})
    assert_mean(found["d"], np.polyfit(years - 2000, y, 3)[0])


@pytest.mark.parametrize("successes", [0, 10])
def test_a_density_that_is_infinite_at_a_bound(successes):
    config = {"model": "k = p", "noise": "binomial(10)", "priors": {"p": "beta(0.5, 0.5)"}}
    assert_mean(fitted(config, {"k": [successes]})["p"], (successes + 0.5) / 11)


def test_redundant_parameters_whose_ridge_the_bounds_end():
    config = {"model": "y = a + 2 * b", "noise": "normal(0.1)", "priors": {"a": "positive", "b": "positive"}}
    y = 3 + NOISE
    assert_mean(fitted(config, {"y": y})["a"], y.mean() / 2)


def test_only_the_noise_level_is_left_to_fit():
    config = {"model": "y = A * exp(-x / tau)", "priors": {"A": 2, "tau": 3}}
    exact = stats.invgamma(X.size / 2, scale=(NOISE**2).sum() / 2).expect(np.sqrt)
    assert_mean(fitted(config, {"x": X, "y": DECAY})["sigma"], exact)


def test_a_parameter_used_only_in_derived_values_gets_no_note():
    priors = {"A": "uniform(0, 10)", "tau": "uniform(0.1, 20)", "gain": "normal(1, 0.1)"}
    config = {"model": "y = A * exp(-x / tau)", "priors": priors, "derived": {"signal": "gain * A"}}
    assert mcfit.run(config, {"x": X, "y": DECAY}, seed=1).summary()["notes"] == []
