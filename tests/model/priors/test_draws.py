"""Draws from all the priors, and the share of them that constraints allow."""

import math

import numpy as np
import pytest
from scipy import stats

import mcfit
from mcfit.model.priors.draws import PriorDraws
from tests.support.built_models import loaded

NAMES = [f"m{index}" for index in range(12)]


def draws_of(priors, constraints=()):
    config = {"log_likelihood": " + ".join(priors), "priors": priors, "constraints": list(constraints)}
    return PriorDraws(loaded(None, **config).model)


@pytest.mark.parametrize("constraints", [[" < ".join(NAMES)], [" >= ".join(NAMES[::-1])]])
def test_parameters_with_one_prior_are_ordered_by_sorting(rng, constraints):
    points, log_share, error = draws_of(dict.fromkeys(NAMES, "uniform(0, 1)"), constraints).allowed(rng, 4000)
    assert (log_share, error) == (pytest.approx(-math.lgamma(13)), 0)
    assert stats.kstest(points[:, 2], stats.beta(3, 10).cdf).pvalue > 1e-3


def test_unlike_priors_are_not_sorted(rng):
    draws = draws_of({"a": "uniform(0, 2)", "b": "uniform(0, 1)"}, ["a < b"])
    _, log_share, error = draws.allowed(rng, 4000)
    assert log_share == pytest.approx(np.log(0.25), abs=4 * error)


def test_splitting_measures_a_share_that_rejection_cannot(rng):
    """Eight uniform values sum to under 1 with probability 1 / 8!, and each is then beta(1, 8)."""
    names = NAMES[:8]
    draws = draws_of(dict.fromkeys(names, "uniform(0, 2)"), [" + ".join(names) + " < 1"])
    points, log_share, error = draws.allowed(rng, 20_000)
    assert error < 0.08
    assert log_share == pytest.approx(-math.lgamma(9) - 8 * np.log(2), abs=4.5 * error)
    assert points.mean(axis=0) == pytest.approx(1 / 9, abs=0.01)


def test_constraints_that_cannot_hold_give_no_points():
    assert not len(draws_of({"a": "uniform(0, 1)", "b": "uniform(2, 3)"}, ["a > b"]).samples())


def test_draws_that_underflow_still_count():
    config = {"log_likelihood": "-p", "priors": {"p": "gamma(0.001, 0.001)"}, "iterations": 20_000}
    share, exact = (mcfit.run(config, seed=1, prior_only=True)["p"] > 1).mean(), stats.gamma.sf(1e-3, 1e-3)
    assert share == pytest.approx(exact, abs=4 * np.sqrt(exact / 80_000))
