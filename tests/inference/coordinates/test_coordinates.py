"""Every change of coordinates inverts, carries its Jacobian, and has the gradient of its values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mcfit.inference.coordinates.linear import Standardised
from mcfit.inference.coordinates.natural import Natural
from mcfit.inference.coordinates.unbounded import NonCentred, no_centring
from mcfit.inference.search.landscape import landscape_of
from mcfit.inference.search.modes import Symmetry
from tests.support.small_fits import DECAY, DECAY_DATA, HIERARCHY, HIERARCHY_DATA, posterior_of

pytestmark = pytest.mark.usefixtures("infinities_allowed")

NEAR_THE_FIT = np.array([40.0, 2.0, 3.0, 1.0])


def decay(rng, build):
    target = posterior_of(DECAY, DECAY_DATA)
    return target, build(target), NEAR_THE_FIT * rng.uniform(0.95, 1.05, (6, 4))


def standardised(target):
    landscape = landscape_of(target)
    best = landscape.density.from_user(NEAR_THE_FIT[None])[0]
    return Standardised(landscape.density, landscape.projection, best, np.full(4, 0.5), (0, 0))


def wave(rng):
    priors = {"A": "uniform(0, 50)", "f": "uniform(0, 5)", "p": "angle"}
    target = posterior_of({"model": "y = A * cos(f * x - p)", "priors": priors}, DECAY_DATA)
    assert len(target.structure.linear.waves) == 1
    return target, standardised(target), rng.uniform(0.2, 2, (6, 4))


def hierarchy(rng, prior, knee=np.nan):
    target = posterior_of(
        HIERARCHY | {"priors": HIERARCHY["priors"] | {"theta[unit]": prior}}, HIERARCHY_DATA
    )
    size = len(target.space.names)
    knees = [knee if name == "tau" else np.nan for name in target.space.names]
    centring = np.vstack([rng.uniform(0.5, 2, (2, size)), knees])
    return target, NonCentred(target, None, centring), rng.uniform(0.5, 2, (6, size))


CHANGES = {
    "natural": lambda rng: decay(rng, Natural),
    "unbounded": lambda rng: decay(rng, lambda target: NonCentred(target, None, no_centring(4))),
    "normal members": lambda rng: hierarchy(rng, "normal(mu, tau)"),
    "lognormal members": lambda rng: hierarchy(rng, "lognormal(mu, tau)"),
    "a mirrored scatter": lambda rng: hierarchy(rng, "normal(mu, tau)", knee=0.7),
    "truncated members": lambda rng: hierarchy(rng, "normal(mu, tau, lower=0)"),
    "standardised wave": wave,
    "standardised": lambda rng: decay(rng, standardised),
}


def differences(function, points, step=1e-5):
    steps = step * np.eye(points.shape[1])
    return np.stack(
        [(function(points + one) - function(points - one)) / (2 * step) for one in steps], axis=-1
    )


@pytest.mark.parametrize("name", CHANGES)
def test_coordinates_invert_and_carry_their_jacobian(rng, name):
    target, density, user = CHANGES[name](rng)
    points = density.from_user(user)
    assert_allclose(density.evaluate(points).user, user, rtol=1e-9)
    log_jacobian = np.linalg.slogdet(differences(lambda some: density.evaluate(some).user, points))[1]
    assert_allclose(density.evaluate(points).values, target(user) + log_jacobian, atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", [name for name in CHANGES if "standardised" not in name])
def test_gradients_match_differences(rng, name):
    _, density, user = CHANGES[name](rng)
    points = density.from_user(user)
    values, gradients = density.gradient(points)
    assert_allclose(values, density(points))
    assert_allclose(gradients, differences(density, points), rtol=1e-5, atol=1e-5)


def test_standardised_amplitudes_are_near_standard_normal(rng):
    _, density, user = decay(rng, standardised)
    points, amplitudes = density.from_user(user), [0, 2]
    slopes = differences(lambda some: density.evaluate(some).values, points)
    assert_allclose(slopes[:, amplitudes], -points[:, amplitudes], atol=0.05)


def test_folding_orders_components(rng):
    symmetry = Symmetry((np.array([[0, 1], [2, 3], [4, 5]]),))
    points = rng.normal(0, 10, (200, 7))
    folded = symmetry.fold(points)
    assert_allclose(symmetry(folded), np.log(6))
    assert_array_equal(np.isfinite(symmetry(points)), (folded == points).all(axis=1))
    pairs_before, pairs_after = (array[:, 0:6:2] + 1j * array[:, 1:6:2] for array in (points, folded))
    assert_array_equal(pairs_after, np.sort(pairs_before, axis=1))
