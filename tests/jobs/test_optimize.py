"""Least squares against scipy, the posterior's maximum against closed forms, and annealing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit

from mcfit import InputError
from mcfit.inference.optimize.annealing import temperatures
from mcfit.jobs.optimize import optimize
from tests.support.small_fits import DECAY, DECAY_DATA, HIERARCHY, NOISE, TWO_MODES, X, loaded

CURVES = {
    "a * exp(-x / b) + c": (lambda x, a, b, c: a * np.exp(-x / b) + c, (40, 2, 3)),
    "a / (1 + exp(b * (c - x)))": (lambda x, a, b, c: a / (1 + np.exp(b * (c - x))), (60, 1.2, 4)),
    "a * x^b + c": (lambda x, a, b, c: a * x**b + c, (3, 1.6, -5)),
}
COUNTS = {"model": "y = r", "noise": "poisson", "priors": {"r": "gamma(3, 2)"}}, {"y": [2, 0, 5, 3]}


def column(result, field):
    return [result["parameters"][name][field] for name in "abc"]


@pytest.mark.parametrize("errors_given", [False, True])
@pytest.mark.parametrize("formula", CURVES)
def test_least_squares_matches_scipy_without_a_start(formula, errors_given):
    function, truth = CURVES[formula]
    errors = 0.5 + X / 10 if errors_given else np.ones_like(X)
    data = {"x": X + 0.1, "y": function(X + 0.1, *truth) + errors * NOISE, "dy": errors}
    config = {"model": f"y = {formula}", "priors": dict.fromkeys("abc", "flat")}
    result = optimize(loaded(config | ({"noise": "normal(dy)"} if errors_given else {}), data), "lsq")
    values, covariance = curve_fit(
        function, data["x"], data["y"], truth, errors, errors_given, ftol=1e-14, xtol=1e-14
    )
    stderr = np.sqrt(np.diag(covariance))
    assert_allclose(column(result, "value"), values, rtol=1e-6)
    assert_allclose(column(result, "stderr"), stderr, rtol=1e-4)
    assert result["correlation"]["a"]["b"] == pytest.approx(
        covariance[0, 1] / stderr[0] / stderr[1], abs=1e-4
    )
    assert result["fit"]["dof"] == len(X) - 3


@pytest.mark.parametrize("method", ["map", "anneal"])
def test_the_maximum_of_a_gamma_posterior(method):
    shape, rate = 3 + 10, 2 + 4
    found = optimize(loaded(*COUNTS), method)["parameters"]["r"]
    assert found["value"] == pytest.approx((shape - 1) / rate, rel=1e-6)
    assert found["stderr"] == pytest.approx(np.sqrt(shape - 1) / rate, rel=1e-3)


def test_least_squares_refuses_counts():
    with pytest.raises(InputError, match="map for this model"):
        optimize(loaded(*COUNTS), "lsq")


def test_a_best_fit_on_a_bound_says_so():
    result = optimize(loaded(DECAY | {"priors": DECAY["priors"] | {"tau": "uniform(0.1, 1.8)"}}, DECAY_DATA))
    assert result["parameters"]["tau"]["value"] == 1.8
    assert "at_bound" in [note["kind"] for note in result["notes"]]


@pytest.mark.parametrize(
    "annealing",
    [
        {"schedule": "geometric"},
        {"schedule": "linear"},
        {"schedule": [300, 30, 3]},
        {"start_temperature": "inf"},
    ],
    ids=str,
)
def test_annealing_leaves_the_lesser_mode(annealing):
    result = optimize(loaded(TWO_MODES | {"start": {"u": -4}, "annealing": annealing}), "anneal")
    assert result["parameters"]["u"]["value"] == pytest.approx(4, abs=1e-5)


@pytest.mark.parametrize(("schedule", "spacing"), [("geometric", np.log), ("linear", np.asarray)])
def test_a_schedule_falls_evenly_and_ends_at_zero(schedule, spacing):
    found = temperatures(schedule, 50, 100)
    assert (len(found), found[0], found[-1]) == (100, pytest.approx(50), 0)
    falls = np.diff(spacing(found[found > 0]))
    assert falls[0] < 0
    assert_allclose(falls, falls[0])


def test_listed_temperatures_share_the_steps_and_end_at_zero():
    assert_array_equal(temperatures([9, 3], 1, 6), [9, 9, 3, 3, 0, 0])
    assert_array_equal(temperatures([9, 0], 1, 4), [9, 9, 0, 0])


@pytest.mark.parametrize("gain", ["normal(1, 0.02)", "lognormal(0, 0.02)"])
def test_a_calibration_constant_adds_its_error_and_counts_as_a_measurement(gain):
    config = {"model": "y = gain * a * x", "noise": "normal(1)", "priors": {"a": "flat", "gain": gain}}
    y = 3 * X + NOISE
    result, slope = optimize(loaded(config, {"x": X, "y": y})), X @ y / (X @ X)
    assert result["parameters"]["a"]["value"] == pytest.approx(slope, rel=1e-3)
    assert result["parameters"]["a"]["stderr"] == pytest.approx(
        np.hypot(0.02 * slope, (X @ X) ** -0.5), rel=1e-3
    )
    assert result["fit"]["chi2"] == pytest.approx(((y - slope * X) ** 2).sum(), abs=1e-3)
    assert (result["fit"]["dof"], result["notes"]) == (len(X) - 1, [])


def test_a_measured_prior_is_weighed_with_the_data():
    config = {"model": "y = a", "noise": "normal(1)", "priors": {"a": "normal(0, 0.5)"}}
    result = optimize(loaded(config, {"y": [1.0, 3.0, 2.0, 2.0]}))
    assert result["parameters"]["a"] == pytest.approx({"value": 1, "stderr": 8**-0.5})
    assert (result["fit"]["chi2"], result["fit"]["dof"]) == (pytest.approx(6 + 4), 4)


@pytest.mark.parametrize(("method", "has_population"), [(None, True), ("lsq", False)])
def test_a_hierarchy_reports_its_population_or_says_why_not(method, has_population):
    y = 3 + 4 * NOISE[:20]
    result = optimize(loaded(HIERARCHY, {"unit": np.arange(20), "y": y}), method)
    assert ({"mu", "tau"} <= set(result["parameters"])) == has_population
    assert [note["kind"] for note in result["notes"]] == ["unidentified"]
    if has_population:
        assert result["parameters"]["mu"]["value"] == pytest.approx(y.mean(), abs=0.2)
        assert result["parameters"]["tau"]["value"] == pytest.approx(y.std(), rel=0.4)
