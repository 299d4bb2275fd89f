"""Climbing to modes, and scanning for others."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mcfit.inference.search import scans
from mcfit.inference.search.climbing import climb
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import describe
from tests.support.small_fits import TWO_MODES, posterior_of

pytestmark = pytest.mark.usefixtures("infinities_allowed")


def valley(u_prior):
    """Rosenbrock's, whose floor v = u² is lowest at u = 1."""
    config = {
        "log_likelihood": "-(1 - u)^2 - 100 * (v - u^2)^2",
        "priors": {"u": u_prior, "v": "uniform(-5, 5)"},
    }
    return Landscape(posterior_of(config))


@pytest.mark.parametrize(("prior", "top"), [("uniform(-5, 5)", [1, 1]), ("uniform(-5, 0.5)", [0.5, 0.25])])
def test_climbers_follow_a_curved_valley_to_its_end_or_to_a_bound(rng, prior, top):
    points, _ = climb(valley(prior), rng.uniform(-2, 0, (5, 2)), tolerance=1e-12, to_beat=None)
    assert_allclose(points, np.tile(top, (5, 1)), atol=1e-4)


def test_a_held_parameter_stays():
    points, _ = climb(valley("uniform(-5, 5)"), np.array([[-1.5, 0]]), held=np.array([True, False]))
    assert_allclose(points, [[-1.5, 2.25]], atol=1e-3)


def test_a_scan_finds_and_weighs_the_other_mode(rng):
    landscape, point = Landscape(posterior_of(TWO_MODES)), np.array([[-4.0]])
    (mode,) = describe(landscape, point, landscape.density(point))
    assert mode.sd[0] == pytest.approx(0.2, rel=0.01)
    (profile,) = scans.scan(landscape, mode, [0], rng)
    assert scans.peaks(profile, [mode], 1)[0].item() == pytest.approx(4, abs=0.3)
    masses = scans.cell_masses(profile.grid, profile.log_mass)
    assert masses[profile.grid[1:] > 0].sum() == pytest.approx(0.7, abs=0.1)


def test_cell_masses_are_exact_for_an_exponential():
    grid = np.array([0, 0.1, 1, 4, 9.0])
    assert_allclose(scans.cell_masses(grid, -grid), np.diff(np.exp(-grid)) / np.expm1(-9))
