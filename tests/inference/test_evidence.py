"""The evidence of models where it is known exactly."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from tests.support.small_fits import HIERARCHY, HIERARCHY_DATA, NOISE, X, summary_of

Y = 0.1 * X + 0.3 + NOISE
LINE = {"model": "y = m * x + c", "noise": "normal(1)", "priors": {"m": "normal(0, 2)", "c": "normal(0, 2)"}}
DESIGN = np.column_stack([X, np.ones_like(X)])
LINE_EVIDENCE = stats.multivariate_normal(cov=np.eye(len(X)) + 4 * DESIGN @ DESIGN.T).logpdf(Y)


def assert_evidence(config, data, exact):
    evidence = summary_of(config, data)["log_evidence"]
    assert evidence["error"] < 0.04
    assert evidence["value"] == pytest.approx(exact, abs=4.5 * evidence["error"])


def posterior_chance_above(direction, limit):
    covariance = np.linalg.inv(DESIGN.T @ DESIGN + np.eye(2) / 4)
    mean = covariance @ DESIGN.T @ Y
    return stats.norm.sf(limit, direction @ mean, np.sqrt(direction @ covariance @ direction))


@pytest.mark.parametrize("sampler", ["auto", "importance", "rejection"])
def test_a_line_with_normal_priors(sampler):
    assert_evidence(LINE | {"sampler": sampler}, {"x": X, "y": Y}, LINE_EVIDENCE)


def test_a_truncated_prior_is_normalised():
    config = LINE | {"priors": {"m": "normal(0, 2)", "c": "normal(0, 2, lower=0.4)"}}
    ratio = posterior_chance_above(np.array([0, 1]), 0.4) / stats.norm.sf(0.4, 0, 2)
    assert_evidence(config, {"x": X, "y": Y}, LINE_EVIDENCE + np.log(ratio))


def test_a_constraint_is_normalised():
    ratio = posterior_chance_above(np.array([1, -1]), 0.2) / stats.norm.sf(0.2, 0, np.sqrt(8))
    assert_evidence(LINE | {"constraints": ["m > c + 0.2"]}, {"x": X, "y": Y}, LINE_EVIDENCE + np.log(ratio))


def test_a_constraint_that_never_binds_changes_nothing_under_a_vague_gamma():
    """Half of that prior's draws underflow to zero, and they break no constraint."""
    config = LINE | {"noise": "normal(1 / sqrt(p))", "priors": LINE["priors"] | {"p": "gamma(0.001, 0.001)"}}
    free = summary_of(config, {"x": X, "y": Y})["log_evidence"]["value"]
    assert_evidence(config | {"constraints": ["m < c + 100"]}, {"x": X, "y": Y}, free)


def test_counts_with_a_gamma_prior(rng):
    counts = rng.poisson(3, 20)
    shape, rate = 2 + counts.sum(), 0.5 + len(counts)
    exact = (
        2 * np.log(0.5) + special.gammaln(shape) - shape * np.log(rate) - special.gammaln(counts + 1).sum()
    )
    assert_evidence(
        {"model": "y = r", "noise": "poisson", "priors": {"r": "gamma(2, 0.5)"}}, {"y": counts}, exact
    )


@pytest.mark.parametrize("constraints", [[], ["m1 < m2", "m2 < m3"]])
def test_interchangeable_terms_count_every_ordering(constraints):
    """Peaks far apart are fitted one by one, in each of 3! orders."""
    x, centres, grid = np.linspace(0, 30, 120), (5, 14, 24), np.linspace(-2, 2, 4001)
    y = sum(8 * np.exp(-2 * (x - centre) ** 2) for centre in centres) + np.resize(NOISE, len(x))
    exact = stats.norm.logpdf(y).sum() + np.log(6)
    for centre in centres:
        peak = 8 * np.exp(-2 * (x - centre - grid[:, None]) ** 2)
        exact += special.logsumexp((peak * y - peak**2 / 2).sum(axis=1), b=(grid[1] - grid[0]) / 30)
    names = ("m1", "m2", "m3")
    config = {
        "model": "y = " + " + ".join(f"gaussian(x, 8, {name}, 0.5)" for name in names),
        "noise": "normal(1)",
        "priors": dict.fromkeys(names, "uniform(0, 30)"),
    }
    assert_evidence(config | ({"constraints": constraints} if constraints else {}), {"x": x, "y": y}, exact)


def test_a_hierarchy():
    y = HIERARCHY_DATA["y"]

    def given_scatter(tau):
        return stats.multivariate_normal(cov=(1 + tau**2) * np.eye(len(y)) + 25).pdf(y) * stats.halfnorm.pdf(
            tau, 0, 3
        )

    assert_evidence(HIERARCHY, HIERARCHY_DATA, np.log(integrate.quad(given_scatter, 0, 30, epsabs=0)[0]))


def test_an_improper_prior_has_no_evidence():
    summary = summary_of(LINE | {"priors": {"m": "flat", "c": "normal(0, 2)"}}, {"x": X, "y": Y})
    assert summary["converged"]
    assert summary["log_evidence"] is None
