"""Predictions for a new group, and for a typical one."""

import numpy as np
import pytest
from scipy import stats

from mcfit.errors import InputError
from mcfit.jobs.predict import predict
from tests.support.fitted_chains import chain_with, model_for

DRAWS = 4000
DATA = {
    "subject": list("aabbcc"),
    "site": list("ppppqq"),
    "weight": [1, 1, 2, 2, 3, 3],
    "t": [1, 2] * 3,
    "y": [1] * 6,
}
MU = np.random.default_rng(0).normal(5, 0.3, DRAWS)


def hierarchy(priors, formula="A * t", more={}, **values):  # noqa: B006
    config = {"model": f"y = {formula}", "noise": "normal(1.2)", "priors": {"mu": "flat", **priors}, **more}
    draws = dict.fromkeys(model_for(config, DATA).names, 100.0) | {"mu": MU} | values
    return chain_with(config, DATA, draws)


def assert_band(found, exact, row=0, band=""):
    for name, level in ((f"{band}lower", 0.025), (f"{band}upper", 0.975)):
        assert exact.cdf(found[name][row]) == pytest.approx(level, abs=4 * np.sqrt(0.025 * 0.975 / DRAWS))


@pytest.mark.parametrize(
    ("priors", "formula"),
    [({"A[subject]": "normal(mu, 0.4)"}, "A * t"), ({"z[subject]": "normal(0, 1)"}, "(mu + 0.4 * z) * t")],
)
def test_a_new_group_has_the_populations_spread_and_a_typical_one_has_not(priors, formula):
    found = predict(hierarchy(priors, formula), {"subject": ["b", "new", "typical"], "t": [1]}).columns
    assert found["subject"].tolist() == ["b", "new", "typical"] and found["median"][0] > 40
    assert_band(found, stats.norm(5, 0.5), 1)
    assert_band(found, stats.norm(5, 1.3), 1, "predictive_")
    assert_band(found, stats.norm(5, 0.3), 2)


def test_a_populations_covariates_must_be_given():
    chain = hierarchy({"A[subject]": "lognormal(mu * weight, 0.4)"})
    with pytest.raises(InputError, match="needs weight too"):
        predict(chain, {"subject": ["new"], "t": [1]})
    found = predict(chain, data={"subject": ["typical", "new"], "t": [1, 1], "weight": [2, 1]}).columns
    assert_band(found, stats.lognorm(0.6, scale=np.exp(10)), 0)
    assert_band(found, stats.lognorm(0.5, scale=np.exp(5)), 1)


def test_a_new_subject_is_of_each_site_or_of_a_new_one():
    chain = hierarchy({"A[subject]": "normal(B, 1.2)", "B[site]": "normal(mu, 0.4)"}, **{"B[q]": 7})
    found = predict(chain, {"subject": ["new"], "t": [1]}).columns
    assert found["site"].tolist() == ["p", "q"]
    assert_band(found, stats.norm(7, 1.2), 1)
    assert_band(predict(chain, {"subject": ["new"], "site": ["new"], "t": [1]}).columns, stats.norm(5, 1.3))


def test_a_new_group_meets_the_constraints():
    chain = hierarchy({"A[subject]": "normal(mu, 0.4)"}, more={"constraints": ["A > 5"]})
    assert 5 < predict(chain, {"subject": ["new"], "t": [1]}).columns["lower"][0] < 5.05


def test_groups_that_were_fitted_alone_have_no_population():
    with pytest.raises(InputError, match=r"A\[subject\]: normal\(A_mean, A_sd\)"):
        predict(hierarchy({"A[subject]": "normal(0, 100)"}, "A * t + mu"), {"subject": ["new"], "t": [1]})
