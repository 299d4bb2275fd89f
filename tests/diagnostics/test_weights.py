import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from mcfit.diagnostics import pareto_smooth, pareto_threshold, weight_ess

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_weight_ess_counts_equal_weights():
    assert weight_ess(np.array([-1e4, -1e4, -1e4, -np.inf])) == pytest.approx(3)
    assert weight_ess(np.log([1.0, 3.0])) == pytest.approx(1.6)
    assert weight_ess(np.full(5, -np.inf)) == weight_ess(np.empty(0)) == 0


@pytest.mark.parametrize("count", [100, 4000])
def test_smoothing_agrees_with_arviz(count):
    log_weights = np.random.default_rng(0).normal(size=(2, 3, count)) * [[0.1], [1], [4]] - 5000
    smoothed, shape = pareto_smooth(log_weights)
    # ArviZ takes log likelihoods, whose negatives are the log weights.
    expected, expected_shape = array_stats.psislw(-log_weights)
    np.testing.assert_allclose(shape, expected_shape, atol=1e-8)
    np.testing.assert_allclose(smoothed, expected, atol=1e-8)


@pytest.mark.parametrize("shape", [0.3, 0.9])
def test_recovers_the_shape_of_pareto_weights(shape):
    estimates = pareto_smooth(shape * np.random.default_rng(1).exponential(size=(30, 40_000)))[1]
    assert abs(estimates.mean() - shape) < 4 * stats.sem(estimates)


@pytest.mark.parametrize("noise", [0, 1e-15])
def test_equal_weights_raise_no_alarm(noise):
    log_weights = 3 + noise * np.random.default_rng(2).standard_cauchy(5000)
    log_weights[100:] = -np.inf
    smoothed, shape = pareto_smooth(log_weights)
    assert shape < 0
    np.testing.assert_allclose(np.exp(smoothed), np.where(np.arange(5000) < 100, 0.01, 0))


@pytest.mark.parametrize("rest", [-np.inf, -1e5])
def test_one_dominant_weight_is_an_alarm(rest):
    assert pareto_smooth(np.r_[0, np.full(999, rest)])[1] > pareto_threshold(1000)


def test_threshold():
    assert [pareto_threshold(count) for count in (100, 10**6)] == [0.5, 0.7]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(arrays(float, st.integers(1, 120), elements=st.floats(-2000, 2000) | st.just(-np.inf)))
def test_smoothed_weights_are_normalised_and_keep_their_zeros(log_weights):
    smoothed, shape = pareto_smooth(log_weights)
    assert not np.isnan(shape)
    assert np.exp(smoothed).sum() == pytest.approx(float(np.isfinite(log_weights).any()))
    assert np.array_equal(np.isinf(smoothed), np.isinf(log_weights))
