"""Several responses on one table."""

import numpy as np
import pytest
from scipy import stats

import mcfit
from mcfit.chain.restore import last_densities, model_of
from mcfit.config.read import read_config
from mcfit.formula.functions import FUNCTIONS, Function
from mcfit.posterior.posterior import Posterior
from tests.support.built_models import X, Y, flat, loaded, log_likelihood, posterior, refusal

U, V = np.where(X == 1, np.nan, Y), np.where(X > 2, np.nan, 2 * Y)
COLUMNS = {"x": X, "u": U, "v": V}
KEYS = {
    "model": ["u = a * exp(x / b)", "v = c + 2 * exp(x / b)"],
    "noise": ["normal(s)", "lognormal(s)"],
    "priors": flat("a b c") | {"s": "positive"},
}


def test_an_empty_cell_skips_only_its_own_response():
    target = posterior(COLUMNS, **KEYS)
    u, v = stats.norm(1.2 * np.exp(X / 2), 0.4), stats.lognorm(0.4, scale=0.3 + 2 * np.exp(X / 2))
    assert target.rows == 9
    assert log_likelihood(target, 1.2, 2, 0.3, 0.4) == pytest.approx(np.nansum([u.logpdf(U), v.logpdf(V)]))


def test_one_tree_gives_what_separate_tables_do():
    keys = KEYS | {"noise": "normal(s)"}
    joined = posterior(COLUMNS, **keys)
    datasets = {
        name: {"data": COLUMNS, "model": model} for name, model in zip("uv", keys.pop("model"), strict=True)
    }
    apart = posterior(None, datasets=datasets, **keys)
    points = np.array([[1.2, 2, 0.3, 0.4], [0.5, 1, -1, 2]])
    np.testing.assert_allclose(joined.gradient(points)[1], apart.gradient(points)[1])
    np.testing.assert_allclose(joined.curvature(points), apart.curvature(points), atol=1e-12)
    for one, other in zip(joined.linear.system(points), apart.linear.system(points), strict=True):
        np.testing.assert_allclose(one, other, atol=1e-12)


def test_shared_work_is_done_once(monkeypatch):
    calls = []
    counted = Function("counted(x)", lambda x: calls.append(1) or np.exp(x), "result")
    monkeypatch.setitem(FUNCTIONS, "counted", counted)
    keys = KEYS | {"model": [text.replace("exp", "counted") for text in KEYS["model"]]}
    Posterior(loaded(COLUMNS, **keys).model)(np.ones((3, 4)))
    assert len(calls) == 1


@pytest.mark.parametrize("noise", [{}, {"noise": "normal(1)"}, {"noise": ["normal(1)", {"ar1": "0.5"}]}])
def test_a_list_survives_the_chain(noise, tmp_path):
    config = {"model": ["u = a * x", "v = 2 * a * x"], "priors": {"a": "normal(0, 10)"}, "ess": 200} | noise
    assert read_config(read_config(config).plain).plain == read_config(config).plain
    chain = mcfit.run(config, COLUMNS, seed=1)
    assert chain.names == ("a", "sigma")[: 1 if noise.get("noise") == "normal(1)" else 2]
    assert last_densities(chain).are_those_of(model_of(chain))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"noise": ["poisson"]}, 'one "noise" for all or for each'),
        ({"model": ["u = a * b", "u = c * s"]}, "a response of its own"),
        ({"model": ["u = a * b", "c * s"]}, "a response of its own"),
    ],
)
def test_refusals(keys, words):
    assert words in refusal(COLUMNS, **KEYS | keys)
