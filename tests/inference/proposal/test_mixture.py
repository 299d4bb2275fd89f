"""The mixture proposal, its pool of weighted points, and the evidence and alarm built on them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from mcfit.inference import evidence
from mcfit.inference.coordinates.natural import Unchanged
from mcfit.inference.proposal.mixture import Component, Histogram, mixture_from_arrays, mixture_of
from mcfit.inference.proposal.pool import autocorrelation_time, draw_pool, resample
from mcfit.inference.search.survey import Survey
from mcfit.inference.search.symmetry import Symmetry
from tests.support.small_fits import posterior_of

pytestmark = pytest.mark.usefixtures("infinities_allowed")

FACTOR = np.array([[1.5, 0.8], [0, 0.6]])
STUDENT = Component(np.array([1.0, -1.0]), FACTOR, 5)
STAIRS = Histogram(0, np.array([-4.0, -1.0, 0.0, 3.0]), np.array([0.2, 0.5, 0.3]))
MIXTURE = mixture_of([STUDENT, STUDENT.swept([STAIRS], 4)], [1, 3])
# Half of a standard normal in u, on a prior area of 200.
HALF_NORMAL = {
    "log_likelihood": "log(normal_pdf(u, 0, 1) * normal_pdf(v, -1, 0.5))",
    "priors": {"u": "uniform(0, 10)", "v": "uniform(-10, 10)"},
}


def test_a_component_is_a_student_t(rng):
    points = rng.normal(0, 5, (50, 2))
    expected = stats.multivariate_t(STUDENT.mean, FACTOR.T @ FACTOR, 5).logpdf(points)
    assert_allclose(STUDENT.log_density(points.T), expected)


def test_a_mixture_draws_from_its_density(rng):
    """Weighing draws by one over their density measures the area of any box."""
    points = MIXTURE.draw(rng, 50_000)
    for low, high in (([-3, -2], [-0.5, 0]), ([-0.5, -1], [4, 1])):
        areas = ((points > low) & (points < high)).all(axis=1) / np.exp(MIXTURE.log_density(points))
        assert areas.mean() == pytest.approx(np.subtract(high, low).prod(), abs=4.5 * stats.sem(areas))


def test_a_mixture_survives_storage(rng):
    points = MIXTURE.draw(rng, 100)
    restored = mixture_from_arrays(MIXTURE.to_arrays("stored"), "stored")
    assert_array_equal(restored.log_density(points), MIXTURE.log_density(points))


def test_a_pool_drops_points_outside_the_support_but_counts_them_in_the_evidence(rng):
    pool = draw_pool(Unchanged(posterior_of(HALF_NORMAL)), MIXTURE, 20_000, rng)
    found = evidence.from_weights(evidence.with_weights(evidence.NO_WEIGHTS, pool))
    assert pool.user[:, 0].min() >= 0
    assert found["value"] == pytest.approx(pool.log_evidence)
    assert found["value"] == pytest.approx(np.log(0.5 / 200), abs=4.5 * found["error"])


def test_uneven_weights_predict_a_slower_chain(rng):
    pool = draw_pool(Unchanged(posterior_of(HALF_NORMAL)), MIXTURE, 2000, rng)
    assert autocorrelation_time(pool._replace(log_weights=0 * pool.log_weights)) == pytest.approx(1)
    assert autocorrelation_time(pool) > 1.5


def test_resampling_gives_each_row_its_share_to_within_one(rng):
    weights = rng.dirichlet(np.ones(30))
    counts = np.bincount(resample(np.log(weights) - 5000, 1000, rng), minlength=30)
    assert np.abs(counts - 1000 * weights).max() < 1


def test_bridge_sampling_finds_a_normalising_constant(rng):
    found = evidence.by_bridge(
        lambda points: 7 - np.abs(points).sum(axis=1), rng.laplace(size=(4, 2000, 5)), rng
    )
    assert found["error"] < 0.03
    assert found["value"] == pytest.approx(7 + 5 * np.log(2), abs=4.5 * found["error"])


@pytest.mark.parametrize(("missed", "is_alarm"), [(0, False), (10, False), (200, True)])
def test_witnesses_far_from_every_draw_raise_an_alarm(rng, missed, is_alarm):
    witnesses = rng.standard_normal((2000, 2))
    witnesses[:missed, 1] += 30
    symmetry = Symmetry((), np.arange(0), np.empty(0))
    survey = Survey(np.zeros(2), np.ones(2), symmetry, [], witnesses, np.full(2000, 1 / 2000), [])
    alarms = survey.unvisited(("u", "v"), rng.standard_normal((4000, 2)), 4000)
    assert ["near v = " in alarm for alarm in alarms] == [True] * is_alarm
