"""Least squares against scipy, the posterior's maximum against closed forms, and annealing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit

from mcfit import InputError
from mcfit.inference.optimize.annealing import temperatures
from mcfit.jobs.optimize import optimize
from tests.support.small_fits import DECAY, DECAY_DATA, NOISE, TWO_MODES, X, loaded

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
    with pytest.raises(InputError, match="--method map"):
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
