import subprocess
import sys

import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, stats

from mcfit.diagnostics import autocorrelation, diagnose
from mcfit.diagnostics.ranks import score_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def autoregressive(correlation, chains=4, length=1000, seed=0):
    noise = np.random.default_rng(seed).normal(size=(chains, length + 500))
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)[:, 500:]


def with_repeats(series, acceptance, seed=1):
    moved = np.random.default_rng(seed).random(series.shape) < acceptance
    return np.take_along_axis(series, np.maximum.accumulate(moved * np.arange(series.shape[1]), axis=1), 1)


def diagnose_one(series):
    return np.ravel(diagnose(series[:, :, None]))


def reference(series):
    return [
        array_stats.rhat(series),
        array_stats.ess(series, method="bulk"),
        array_stats.ess(series, method="tail", prob=0.05),
        array_stats.mcse(series, method="mean"),
    ]


SERIES = {
    "independent": autoregressive(0),
    "antithetic": autoregressive(-0.6),
    "correlated": autoregressive(0.8),
    "slow": autoregressive(0.995),
    "repeats": with_repeats(autoregressive(0.5), 0.1),
    "heavy tails": np.tan(autoregressive(0.3)),
    "shifted chain": autoregressive(0.3) + np.array([[0], [0], [0], [1]]),
    "wide chain": autoregressive(0.3) * np.array([[1], [1], [1], [3]]),
    "whole numbers": np.round(autoregressive(0.5)),
    "many short": autoregressive(0.5, chains=64, length=40),
}


@pytest.mark.parametrize("kind", SERIES)
def test_agrees_with_arviz(kind):
    np.testing.assert_allclose(diagnose_one(SERIES[kind]), reference(SERIES[kind]), rtol=1e-6)


def test_odd_length_drops_only_the_middle_draw():
    series = autoregressive(0.5, length=1001)
    np.testing.assert_allclose(diagnose_one(series), reference(np.delete(series, 500, axis=1)), rtol=1e-6)


@pytest.mark.parametrize(("scale", "offset"), [(1e-20, 0), (1e30, 0), (1e-200, 0), (1e200, 0), (1, 1.7e9)])
def test_units_do_not_matter(scale, offset):
    series = SERIES["repeats"]
    expected = np.multiply(reference(series), [1, 1, 1, scale])
    np.testing.assert_allclose(diagnose_one(series * scale + offset), expected, rtol=1e-4)


def test_ess_of_an_autoregression_is_the_exact_one():
    estimates = [diagnose_one(autoregressive(0.6, length=5000, seed=seed))[1] for seed in range(20)]
    assert abs(np.mean(estimates) - 20_000 * 0.4 / 1.6) < 4 * stats.sem(estimates)


def test_one_chain_is_split():
    steady = autoregressive(0.2, chains=1, length=4000)
    draws = np.stack([steady, steady + np.linspace(0, 2, 4000)], axis=-1)
    assert diagnose(draws).converged.tolist() == [True, False]


@pytest.mark.parametrize(
    "series",
    [
        np.full((4, 1000), 0.1),
        np.repeat([[0.1], [0.2], [0.3], [0.4]], 1000, axis=1),
        autoregressive(0) * np.array([[1], [1], [1], [0]]),
        autoregressive(0, length=3),
        np.empty((4, 0)),
        np.where(np.arange(1000) == 7, np.nan, autoregressive(0)),
        np.where(np.arange(1000) == 7, np.inf, autoregressive(0)),
    ],
    ids=["frozen", "frozen apart", "one frozen", "short", "empty", "nan", "inf"],
)
def test_useless_draws_fail_quietly(series):
    assert not diagnose(series[:, :, None]).converged.any()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(2, 5), st.integers(20, 200), st.floats(-0.5, 0.9), st.floats(0.3, 1), st.integers(0, 999))
def test_r_hat_agrees_with_arviz_on_any_shape(chains, half, correlation, acceptance, seed):
    series = with_repeats(autoregressive(correlation, chains, 2 * half, seed), acceptance, seed)
    assert diagnose_one(series)[0] == pytest.approx(array_stats.rhat(series), rel=1e-6)


def test_scores_are_normal_quantiles():
    ranks = np.arange(1, 5000.1, 0.5)
    np.testing.assert_allclose(score_table(5000), stats.norm.ppf((ranks - 3 / 8) / 5000.25), atol=1e-8)


@pytest.mark.parametrize("lags", [10, 200])
def test_autocorrelation_is_the_direct_sum(lags):
    series = autoregressive(0.8)
    centred = series - series.mean(axis=1, keepdims=True)
    sums = np.array([(centred[:, lag:] * centred[:, : 1000 - lag]).sum() for lag in range(lags)])
    np.testing.assert_allclose(autocorrelation(series * 1e-200, lags), sums / sums[0], atol=1e-12)


def test_scipy_is_not_imported():
    code = (
        "import sys, numpy; from mcfit.diagnostics import *; x = numpy.random.rand(2, 99, 1);"
        "diagnose(x); pareto_smooth(x[..., 0]); sys.exit('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
