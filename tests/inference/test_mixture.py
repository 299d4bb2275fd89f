"""The mixture proposal, its pool of weighted points, and the evidence and alarm built on them."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from mcfit.inference import evidence
from mcfit.inference.coordinates.natural import Unchanged
from mcfit.inference.coverage import Reference, mass_that_matters
from mcfit.inference.mixture import Mixture, degrees_for, roots_of_scatter
from mcfit.inference.state import flattened, restored
from mcfit.inference.tuning.pool import draw_pool, resample
from mcfit.inference.tuning.refit import refit
from tests.support.small_fits import posterior_of

pytestmark = pytest.mark.usefixtures("infinities_allowed")

AXES = np.array([[[1.5, 0], [0.8, 0.6]], [[1, -1], [0, 2]]])
MEANS = np.array([[1.0, -1.0], [-2.0, 0.0]])
MIXTURE = Mixture(np.array([0.75, 0.25]), MEANS, roots_of_scatter(AXES), np.array([5.0, 4.0]), np.arange(0))
# Half of a standard normal in u, on a prior area of 200.
HALF_NORMAL = {
    "log_likelihood": "log(normal_pdf(u, 0, 1) * normal_pdf(v, -1, 0.5))",
    "priors": {"u": "uniform(0, 10)", "v": "uniform(-10, 10)"},
}


def test_a_component_is_a_student_t(rng):
    points = rng.normal(0, 5, (50, 2))
    expected = stats.multivariate_t(MEANS[0], AXES[0] @ AXES[0].T, 5).logpdf(points)
    assert_allclose(MIXTURE.take(slice(1)).log_density(points), expected)


@pytest.mark.parametrize("angles", [[], [1]])
def test_a_mixture_draws_from_its_density(rng, angles):
    """Weighing draws by one over their density measures the area of any box, also on a cylinder."""
    mixture = replace(MIXTURE, angles=np.array(angles, dtype=int))
    points = mixture.draw(rng, 50_000)
    points[:, angles] = (points[:, angles] + np.pi) % (2 * np.pi) - np.pi
    for low, high in (([-3, -3], [-0.5, 0]), ([-0.5, -1], [4, 3])):
        is_inside = ((points > low) & (points < high)).all(axis=1)
        areas = np.where(is_inside, np.exp(-mixture.log_density(points)), 0)
        assert areas.mean() == pytest.approx(np.subtract(high, low).prod(), abs=4.5 * stats.sem(areas))


def test_refitting_recovers_a_mixture_from_its_draws(rng):
    truth = MIXTURE.widened(1, degrees_for(2))
    points = truth.draw(rng, 20_000)
    fitted = replace(truth, means=2 * MEANS, weights=np.array([0.5, 0.5]))
    for _ in range(30):
        fitted = refit(fitted, points, np.ones(len(points)))
    assert (truth.log_density(points) - fitted.log_density(points)).mean() < 0.03


def test_a_mixture_survives_storage(rng):
    points = MIXTURE.draw(rng, 100)
    assert_array_equal(restored(flattened(MIXTURE)).log_density(points), MIXTURE.log_density(points))


@pytest.mark.parametrize(
    ("old", "new"), [(b"mixture.Mixture", b"mixture.replace"), (b"degrees", b"freedom"), (b"[", b"[[")]
)
def test_a_state_of_other_types_is_not_restored(old, new):
    arrays = flattened(MIXTURE)
    layout = np.frombuffer(arrays["layout"].tobytes().replace(old, new), dtype=np.uint8)
    assert restored(arrays | {"layout": layout}) is None


def test_a_pool_drops_points_outside_the_support_but_counts_them_in_the_evidence(rng):
    pool = draw_pool(Unchanged(posterior_of(HALF_NORMAL)), MIXTURE, 20_000, rng)
    found = evidence.Weights().adding(pool).evidence
    assert pool.inside.user[:, 0].min() >= 0
    assert found["value"] == pytest.approx(np.log(0.5 / 200), abs=4.5 * found["error"])


def test_uneven_weights_predict_a_slower_chain(rng):
    pool = draw_pool(Unchanged(posterior_of(HALF_NORMAL)), MIXTURE, 2000, rng)
    assert pool._replace(log_weights=0 * pool.log_weights).steps == pytest.approx(1)
    assert pool.steps > 1.5


def test_resampling_gives_each_row_its_share_to_within_one(rng):
    weights = rng.dirichlet(np.ones(30))
    counts = np.bincount(resample(np.log(weights) - 5000, 1000, rng), minlength=30)
    assert np.abs(counts - 1000 * weights).max() < 1


def test_bridge_sampling_finds_a_normalising_constant(rng):
    training, testing = evidence.halves(rng.laplace(size=(4, 2000, 5)))
    proposal = evidence.student_around(training)
    found = evidence.by_bridge(lambda points: 7 - np.abs(points).sum(axis=1), proposal, testing, rng)
    assert found["error"] < 0.03
    assert found["value"] == pytest.approx(7 + 5 * np.log(2), abs=4.5 * found["error"])


@pytest.mark.parametrize(
    ("share", "interval", "matters"),
    [(0, 0.99, False), (0.004, 0.95, False), (0.004, 0.99, True), (0.01, 0.95, True)],
)
def test_unvisited_mass_matters_by_the_interval(rng, share, interval, matters):
    points = rng.standard_normal((4000, 2))
    points[: int(4000 * share), 1] += 30
    missed = Reference(points, np.full(4000, 1 / 4000)).missed(rng.standard_normal((16_000, 2)), 16_000)
    assert bool(missed and missed.share > mass_that_matters(interval)) == matters


def test_the_alarm_names_the_parameter_that_differs_most_with_enough_digits(rng):
    centre, sds = np.array([4.78, 2458329.25]), np.array([0.01, 0.001])
    points = centre + sds * (rng.standard_normal((1000, 2)) * 0.01 + [6, 20])
    missed = Reference(points, np.full(1000, 3e-4)).missed(rng.normal(centre, sds, (4000, 2)), 4000)
    assert "About 30% " in (alarm := missed.alarm(("P", "epoch"), True))
    assert "near epoch = 2458329.27" in alarm
