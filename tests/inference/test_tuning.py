"""Shaping and repairing the independence proposal."""

import numpy as np
import pytest
from scipy import stats

from mcfit.inference.mixture import students
from mcfit.inference.search.landscape import landscape_of
from mcfit.inference.search.search import search
from mcfit.inference.tuning.chart import Chart, Choice
from mcfit.inference.tuning.tuning import Fitted, _boosted
from tests.support.small_fits import posterior_of

pytestmark = pytest.mark.usefixtures("infinities_allowed")


def with_a_crowd(share, rng, count=6000):
    """Return draws and their log density. Two of four standard normal coordinates at times roam far."""
    points = rng.standard_normal((count, 4))
    points[rng.random(count) < share, :2] *= 30
    near, far = (stats.norm.logpdf(points, scale=[sd, sd, 1, 1]).sum(axis=1) for sd in (1, 30))
    return points, np.logaddexp(np.log1p(-share) + near, np.log(share) + far)


def boosted_for(share, rng):
    core = students(np.zeros((1, 4)), np.eye(4)[None], np.arange(0), np.ones(1))
    points, values = with_a_crowd(share, rng)
    return (fitted := Fitted(Choice(), core, core, 1.0)), _boosted(
        fitted, points, values, np.ones(len(values))
    )


def test_a_second_product_covers_a_rare_crowd(rng):
    points, values = with_a_crowd(0.02, rng)
    before, after = (np.exp(values - one.proposal.log_density(points)) for one in boosted_for(0.02, rng))
    assert np.quantile(before, 0.995) > 100
    assert np.quantile(after, 0.995) < 10


def test_a_proposal_with_a_second_product_draws_from_its_density(rng):
    proposal = boosted_for(0.02, rng)[1].proposal
    points = proposal.draw(rng, 20_000)
    weights = np.exp(stats.norm.logpdf(points, scale=[8, 8, 1, 1]).sum(axis=1) - proposal.log_density(points))
    assert weights.mean() == pytest.approx(1, abs=4.5 * stats.sem(weights))


def test_a_good_mixture_gets_no_second_product(rng):
    assert not boosted_for(1e-9, rng)[1].products


def standardised_chart(config, data, rng):
    landscape = landscape_of(posterior_of(config, data))
    return Chart(landscape, search(landscape, np.nan, rng), Choice(standardised=True))


@pytest.mark.parametrize("prior", ["uniform(3.3, 9)", "uniform(1, 2.7)", "loguniform(3.3, 9)"])
@pytest.mark.parametrize("noise", ["poisson", "student_t(10, 5)", "normal(10)"])
def test_a_mode_on_a_bound_has_standard_amplitudes(rng, noise, prior):
    x = np.linspace(0, 12, 60)
    priors = {"A": "uniform(0, 900)", "c": "uniform(0, 200)", "tau": prior}
    config = {"model": "y = A * exp(-x / tau) + c", "noise": noise, "priors": priors}
    chart = standardised_chart(config, {"x": x, "y": np.rint(300 * np.exp(-x / 3) + 60)}, rng)
    assert chart.best.points[0, 2] in (chart.landscape.lower[2], chart.landscape.upper[2])
    assert chart.components(chart.best).sds[0, :2] == pytest.approx(1, abs=0.3)


def test_a_component_at_the_edge_of_a_step_has_standard_amplitudes(rng):
    x = np.arange(60.0)
    priors = {"a": "normal(0, 9)", "b": "normal(0, 9)", "edge": "uniform(0, 59)"}
    config = {"model": "y = where(x < edge, a, b)", "noise": "normal(1)", "priors": priors}
    chart = standardised_chart(config, {"x": x, "y": 4.0 * (x > 30)}, rng)
    assert chart.described(np.array([[0, 4, 30 + 1e-9]])).sds[0, :2] == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize(("rival", "is_solved"), [("", True), (" + B * x", False)])
def test_an_amplitude_on_a_ridge_is_standardised_unless_another_can_replace_it(rng, rival, is_solved):
    x = np.linspace(0.5, 4, 8)
    priors = {"V": "halfcauchy(5)", "K": "halfcauchy(5)"} | ({"B": "normal(0, 5)"} if rival else {})
    config = {"model": f"y = V * x / (K + x){rival}", "noise": "normal(0.3)", "priors": priors}
    chart = standardised_chart(config, {"x": x, "y": 20 * x / (15 + x)}, rng)
    assert chart.is_solved[0] == is_solved
