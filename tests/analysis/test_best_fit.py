"""The scores of the best fit, against SciPy and statsmodels."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.discrete.discrete_model import Poisson
from statsmodels.regression.linear_model import OLS

from mcfit.analysis.best_fit import chi2_above
from mcfit.jobs.optimize import optimize
from tests.support.small_fits import NOISE, X, loaded, summary_of

DESIGN = np.column_stack([np.ones_like(X), X])
PRIORS = {"a": "flat", "b": "flat"}


@pytest.mark.parametrize("dof", [1, 2, 3, 10, 101, 100_000])
def test_the_chance_of_a_larger_chi2_matches_scipy(dof):
    for chance in (1e-30, 1e-4, 0.5, 0.9999):
        assert chi2_above(stats.chi2.isf(chance, dof), dof) == pytest.approx(chance, rel=1e-6, abs=0)
    assert (chi2_above(0, dof), chi2_above(np.inf, dof)) == (1, 0)


def test_a_line_has_the_scores_of_ordinary_least_squares():
    y = 1 + 0.3 * X + NOISE
    fit, exact = (
        summary_of({"model": "y = a + b * x", "priors": PRIORS}, {"x": X, "y": y})["fit"],
        OLS(y, DESIGN).fit(),
    )
    assert fit["r_squared"] == pytest.approx(exact.rsquared)
    assert fit["rms"] == pytest.approx(np.sqrt(exact.ssr / len(y)))
    # statsmodels counts the noise level only when asked to.
    assert [fit[key] for key in ("aic", "bic")] == pytest.approx(
        [exact.info_criteria(key, dk_params=1) for key in ("aic", "bic")]
    )


def test_counts_have_the_scores_of_poisson_regression():
    y = np.random.default_rng(0).poisson(np.exp(1 + 0.2 * X))
    config = {
        "model": "y = exp(a + b * x)",
        "noise": "poisson",
        "priors": dict.fromkeys("ab", "cauchy(0, 1)"),
    }
    fit, exact = optimize(loaded(config, {"x": X, "y": y}))["fit"], Poisson(y, DESIGN).fit(disp=False)
    assert (fit["aic"], fit["bic"]) == pytest.approx((exact.aic, exact.bic))
    assert fit["rms"] == pytest.approx(np.sqrt(np.mean(exact.resid**2)), rel=1e-4)


def test_r_squared_ignores_the_weights():
    y, errors = 1 + 0.3 * X + NOISE, 0.2 + X
    config = {"model": "y = a + b * x", "noise": "normal(dy)", "priors": PRIORS}
    misses = y - np.polyval(np.polyfit(X, y, 1, w=1 / errors), X)
    fit = optimize(loaded(config, {"x": X, "y": y, "dy": errors}))["fit"]
    assert fit["r_squared"] == pytest.approx(1 - np.mean(misses**2) / y.var())


def test_given_error_bars_are_tested_beside_a_fitted_process():
    t, rng = np.arange(200.0), np.random.default_rng(0)
    priors = {"m": "normal(0, 5)", "s": "loguniform(0.1, 5)", "length": "loguniform(10, 100)"}
    data = {"t": t, "y": rng.normal(np.sin(t / 15), 0.2)}

    def p_value(sd):
        noise = {"distribution": f"normal({sd})", "gp": "matern32(t, s, length)"}
        return optimize(loaded({"model": "y = m", "noise": noise, "priors": priors}, data))["fit"]["p_value"]

    assert p_value(0.2) > 0.01 > p_value(0.1)
