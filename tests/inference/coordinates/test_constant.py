"""A wholly linear model of many parameters, against its exact posterior."""

import numpy as np
import pytest

from mcfit.diagnostics import diagnose
from mcfit.inference.sampling import sample
from mcfit.target import Plan
from tests.support.built_models import posterior

SIZE, PRIOR_MEAN, PRIOR_SD = 30, 0.5, 0.7


def exact(inputs, y, sigmas):
    """Return the coefficients' means and sds and the log evidence, with these noise levels equally likely."""
    logs, means, variances = [], [], []
    for sigma in sigmas:
        covariance = sigma**2 * np.eye(len(y)) + PRIOR_SD**2 * inputs.T @ inputs
        miss, gain = y - PRIOR_MEAN * inputs.sum(axis=0), PRIOR_SD**2 * np.linalg.solve(covariance, inputs.T)
        log_determinant = np.linalg.slogdet(2 * np.pi * covariance)[1]
        logs.append(-(miss @ np.linalg.solve(covariance, miss) + log_determinant) / 2)
        means.append(PRIOR_MEAN + miss @ gain)
        variances.append(PRIOR_SD**2 * (1 - np.diag(inputs @ gain)))
    weights, means = np.exp(logs - np.logaddexp.reduce(logs)), np.array(means)
    mean = weights @ means
    sd = np.sqrt(weights @ (variances + (means - mean) ** 2))
    return mean, sd, np.logaddexp.reduce(logs) - np.log(len(sigmas))


@pytest.mark.parametrize(("noise", "sigmas"), [("uniform(0.5, 4.5)", np.arange(0.505, 4.5, 0.01)), (2, [2])])
def test_means_sds_and_evidence_are_exact_where_the_priors_matter(noise, sigmas):
    rng = np.random.default_rng(1)
    inputs = rng.normal(size=(SIZE, 45)) + rng.normal(size=45)
    inputs[1] = inputs[0]  # which only the priors tell apart
    y = rng.normal(rng.normal(PRIOR_MEAN, PRIOR_SD, SIZE) @ inputs, 2)
    target = posterior(
        {"y": y} | {f"x{at}": column for at, column in enumerate(inputs)},
        model="y = " + " + ".join(f"b{at} * x{at}" for at in range(SIZE)),
        noise="normal(s)",
        priors={f"b{at}": f"normal({PRIOR_MEAN}, {PRIOR_SD})" for at in range(SIZE)} | {"s": noise},
    )
    result, (mean, sd, log_evidence) = sample(target, Plan(seed=1)), exact(inputs, y, sigmas)
    draws, evidence = result.kept.draws[:, :, :SIZE], result.record["log_evidence"]
    errors = diagnose(draws).mcse_mean
    assert (np.abs(draws.mean(axis=(0, 1)) - mean) < 4 * errors).all()
    assert (np.abs(draws.std(axis=(0, 1)) - sd) < 4 * errors).all()
    assert abs(evidence["value"] - log_evidence) < 4 * evidence["error"]
