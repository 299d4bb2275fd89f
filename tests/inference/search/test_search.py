"""Climbing to modes, and scanning for others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mcfit.inference.search.climb import climb
from mcfit.inference.search.landscape import landscape_of
from mcfit.inference.search.modes import modes_at
from mcfit.inference.search.search import search
from mcfit.inference.search.swaps import swap_leads, with_vacancies
from tests.support.small_fits import TWO_MODES, posterior_of

pytestmark = pytest.mark.usefixtures("infinities_allowed")


def valley(u_prior):
    """Rosenbrock's, whose floor v = u² is lowest at u = 1."""
    config = {
        "log_likelihood": "-(1 - u)^2 - 100 * (v - u^2)^2",
        "priors": {"u": u_prior, "v": "uniform(-5, 5)"},
    }
    return landscape_of(posterior_of(config))


@pytest.mark.parametrize(("prior", "top"), [("uniform(-5, 5)", [1, 1]), ("uniform(-5, 0.5)", [0.5, 0.25])])
def test_climbers_follow_a_curved_valley_to_its_end_or_to_a_bound(rng, prior, top):
    points, _ = climb(valley(prior), rng.uniform(-2, 0, (5, 2)), tolerance=1e-12, to_beat=None)
    assert_allclose(points, np.tile(top, (5, 1)), atol=1e-4)


def test_a_held_parameter_stays():
    points, _ = climb(valley("uniform(-5, 5)"), np.array([[-1.5, 0]]), held=np.array([True, False]))
    assert_allclose(points, [[-1.5, 2.25]], atol=1e-3)


def test_the_search_finds_and_weighs_both_modes(rng):
    modes = search(landscape_of(posterior_of(TWO_MODES)), np.nan, rng).modes
    order = np.argsort(modes.points[:, 0])
    assert_allclose(modes.points[order, 0], [-4, 4], atol=0.01)
    assert_allclose(modes.shares[order], [0.3, 0.7], atol=0.02)


def test_a_roaming_line_is_tried_in_the_place_of_a_strong_one_that_cannot_take_its_own(rng):
    config = {
        "model": "y = 20 * exp(-(x - strong)^2) + 2 * exp(-(x - roaming)^2)",
        "noise": "normal(1)",
        "priors": {"strong": "uniform(25, 35)", "roaming": "uniform(0, 100)"},
    }
    landscape = landscape_of(posterior_of(config, {"x": np.arange(100.0), "y": np.zeros(100)}))
    ((strong, roaming),) = swap_leads(landscape, np.array([30.0, 80.0]), np.array([False, True]), True, rng)
    assert roaming == 30
    assert 25 < strong < 35
    assert swap_leads(landscape, np.array([30.0, 27.0]), np.array([False, True]), True, rng).tolist() == [
        [27, 30]
    ]


def test_a_line_that_has_lost_its_place_gets_gaussians_as_wide_as_its_window():
    x = np.arange(100.0)
    config = {
        "model": "y = a * exp(-(x - strong)^2 / 4) + b * exp(-(x - roaming)^2 / 4)",
        "noise": "normal(1)",
        "priors": {"strong": "uniform(20, 40)", "roaming": "uniform(0, 100)"}
        | dict.fromkeys("ab", "uniform(0, 30)"),
    }
    landscape = landscape_of(posterior_of(config, {"x": x, "y": 20 * np.exp(-((x - 30) ** 2) / 4)}))
    point = np.array(
        [[{"a": 20, "strong": 30, "b": 0, "roaming": 80.0}[name] for name in landscape.space.names]]
    )
    added = with_vacancies(landscape, modes_at(landscape, point, landscape.density(point))).take(
        slice(1, None)
    )
    b, strong, roaming = map(landscape.space.names.index, ("b", "strong", "roaming"))
    assert len(added) == 4
    assert_allclose(added.points[:, [b, roaming]], np.tile([20, 30], (4, 1)), atol=0.2)
    assert (added.gaussians.sds[:, strong] > 4).all()
