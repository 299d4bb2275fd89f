import numpy as np
import pytest
from scipy import stats

from mcfit.analysis.priors import prior_and_posterior
from mcfit.chain.restore import model_of
from tests.support.fitted_chains import chain_with

LEVELS = (np.arange(4000) + 0.5) / 4000


def densities(prior, draws):
    config = {"model": "y = a * x", "noise": "normal(1)", "priors": {"a": prior}}
    chain = chain_with(config, {"x": [1.0], "y": [1.0]}, {"a": draws})
    return prior_and_posterior(chain, model_of(chain).priors[0], 0)


@pytest.mark.parametrize(
    ("prior", "exact"),
    [
        ("normal(3, 2)", stats.norm(3, 2)),
        ("uniform(-1, 4)", stats.uniform(-1, 5)),
        ("lognormal(0, 2)", stats.lognorm(2)),
    ],
)
def test_draws_from_the_prior_have_its_shape(prior, exact):
    found = densities(prior, exact.ppf(LEVELS))
    np.testing.assert_allclose(found.posterior, found.prior, atol=0.03)


def test_a_wide_prior_is_level():
    assert densities("uniform(0, 100)", stats.norm(20, 1).ppf(LEVELS)).prior.min() == 1


def test_draws_that_never_moved_have_no_density():
    assert densities("flat", 1.0) is None
