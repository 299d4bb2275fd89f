"""One statistical test that every sampler passes: moments against exact ones, in standard errors."""

import numpy as np
import pytest

import mcfit

# u is gamma(4, 1), so skewed and bounded; v is normal around u, and w around -v / 2.
AS_DENSITY = {
    "log_likelihood": "3 * log(u) - u - log(6) + log(normal_pdf(v, u, 2) * normal_pdf(w, -v / 2, 1))",
    "priors": {"u": "uniform(0, 50)", "v": "uniform(-50, 50)", "w": "uniform(-50, 50)"},
}
AS_PRIORS = {
    "log_likelihood": "-u^2 - v^2 - w^2",
    "priors": {"u": "gamma(4, 1)", "v": "normal(u, 2)", "w": "normal(-v / 2, 1)"},
}
MEAN = np.array([4.0, 4.0, -2.0])
COVARIANCE = np.array([[4.0, 4.0, -2.0], [4.0, 8.0, -4.0], [-2.0, -4.0, 3.0]])
LOG_EVIDENCE = -np.log(50 * 100 * 100)
MOST_ERRORS = 4.5
BATCHES = 64


def worst_error(chain, mean=MEAN, covariance=COVARIANCE):
    """Whitened draws have means 0, variances 1 and correlations 0. Batch means give the standard errors."""
    values, weights = chain.sample()
    white = np.linalg.solve(np.linalg.cholesky(covariance), (values - mean).T)
    rows, columns = np.triu_indices(len(mean))
    deviations = np.vstack([white, white[rows] * white[columns] - (rows == columns)[:, None]])
    parts = np.array_split(deviations * (1 if weights is None else weights), BATCHES, axis=1)
    batches = np.array([part.mean(axis=1) for part in parts])
    return np.abs(batches.mean(axis=0) / batches.std(axis=0, ddof=1)).max() * np.sqrt(BATCHES)


def assert_right_and_discerning(chain):
    assert chain.summary()["converged"]
    assert worst_error(chain) < MOST_ERRORS
    less_correlated = 0.9 * COVARIANCE + 0.1 * np.diag(np.diag(COVARIANCE))
    assert worst_error(chain, mean=MEAN + 0.3) > MOST_ERRORS
    assert worst_error(chain, covariance=1.2 * COVARIANCE) > MOST_ERRORS
    assert worst_error(chain, covariance=less_correlated) > MOST_ERRORS


def test_moments_are_exact_and_wrong_ones_are_rejected(sample, method):
    chain = sample(AS_PRIORS if method == "direct draws" else AS_DENSITY)
    assert_right_and_discerning(chain)
    evidence = chain.summary()["log_evidence"]
    if method in ("random walk", "direct draws"):
        assert evidence is None
    else:
        assert evidence["error"] < 0.05
        assert evidence["value"] == pytest.approx(LOG_EVIDENCE, abs=MOST_ERRORS * evidence["error"])


@pytest.mark.parametrize("sampler", ["importance", "rejection"])
def test_moments_are_exact_from_the_users_proposal(sampler):
    proposal = {"u": "gamma(2, 0.5)", "v": "student_t(4, u, 2.5)", "w": "student_t(4, -v / 2, 1.3)"}
    chain = mcfit.run(AS_DENSITY | {"sampler": sampler, "draw_from": proposal}, seed=1)
    assert_right_and_discerning(chain)
    assert chain.summary()["log_evidence"]["value"] == pytest.approx(LOG_EVIDENCE, abs=0.05)


def test_draws_of_another_density_are_rejected():
    tempered = AS_DENSITY | {"log_likelihood": f"0.8 * ({AS_DENSITY['log_likelihood']})"}
    assert worst_error(mcfit.run(tempered, seed=1)) > MOST_ERRORS
