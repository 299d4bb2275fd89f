"""Tail shares, down to 0.3%, against exact answers."""

import numpy as np
import pytest
from scipy import stats

import mcfit
from mcfit.diagnostics import effective_size

LEVELS = np.array([0.003, 0.025, 0.5, 0.975, 0.997])


def assert_shares(chain, name, quantiles):
    assert chain.summary()["converged"]
    for level, quantile in zip(LEVELS, quantiles, strict=True):
        marks = (chain[name] < quantile).astype(float)
        # An effective size of at least 1,000 keeps a sticky chain from excusing itself.
        ess = np.fmax(effective_size(marks), 1000)
        assert marks.mean() == pytest.approx(level, abs=4 * np.sqrt(level * (1 - level) / ess))
        assert 0 < marks.mean() < 1


@pytest.mark.parametrize("seed", range(3))
def test_a_line_through_three_points_has_a_cauchy_slope(seed):
    data, priors = {"x": [0.0, 1, 2], "y": [0.1, 1.3, 1.9]}, {"m": "flat", "c": "flat"}
    chain, exact = (
        mcfit.run({"model": "y = m * x + c", "priors": priors}, data, seed=seed),
        stats.linregress(*data.values()),
    )
    assert_shares(chain, "m", stats.cauchy.ppf(LEVELS, exact.slope, exact.stderr))


@pytest.mark.parametrize("seed", range(3))
def test_a_half_cauchy_prior_keeps_its_tail_where_the_data_cannot_cut_it(seed):
    x = np.linspace(0.5, 4, 8)
    y = 10 * x / (6 + x) + np.random.default_rng(0).normal(0, 0.3, 8)
    priors = {"V": "halfcauchy(5)", "K": "halfcauchy(5)"}
    chain = mcfit.run(
        {"model": "y = V * x / (K + x)", "noise": "normal(0.3)", "priors": priors},
        {"x": x, "y": y},
        seed=seed,
    )
    grid, slopes = np.geomspace(0.1, 1e6, 3000), np.geomspace(0.5, 5, 300)[:, None]
    heights = slopes * (grid + 2)
    misfit = ((heights[..., None] * x / (grid[:, None] + x) - y) ** 2).sum(axis=2) / (2 * 0.3**2)
    masses = (np.exp(-misfit) * heights * stats.halfcauchy.pdf(heights, 0, 5)).sum(axis=0)
    masses *= grid * stats.halfcauchy.pdf(grid, 0, 5)
    assert_shares(chain, "K", np.interp(LEVELS, (np.cumsum(masses) - masses / 2) / masses.sum(), grid))


def test_counts_that_are_all_zero_give_an_exponential():
    config = {"model": "y = rate", "noise": "poisson", "priors": {"rate": "uniform(0, 10)"}}
    assert_shares(mcfit.run(config, {"y": np.zeros(80)}, seed=1), "rate", stats.expon.ppf(LEVELS, 0, 1 / 80))
