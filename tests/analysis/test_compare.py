import numpy as np
import pytest
from scipy import stats

from mcfit.analysis.compare import compare
from mcfit.analysis.loo import leave_one_out
from mcfit.chain.restore import model_of
from mcfit.errors import InputError
from mcfit.model import frame
from mcfit.output.text.comparison import render_comparison
from tests.support.fitted_chains import chain_with, model_for

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

ROWS, DRAWS = 20, 4000
X = np.linspace(-1, 1, ROWS)
DATA = {"x": X, "y": 1 + 2 * X + np.random.default_rng(0).normal(size=ROWS), "series": ["a", "b"] * 10}
DESIGN = np.column_stack([np.ones(ROWS), X])
LINE = {"model": "y = a + b * x", "noise": "normal(1)", "priors": {"a": "normal(0, 3)", "b": "normal(0, 3)"}}
LAGS = np.abs(np.subtract.outer(np.arange(ROWS), np.arange(ROWS)))
MATRIX = 0.5 * np.exp(-LAGS / 3) + 0.3 * np.eye(ROWS)


def exact_draws(covariance):
    spread = np.linalg.inv(DESIGN.T @ np.linalg.solve(covariance, DESIGN) + np.eye(2) / 9)
    mean = spread @ DESIGN.T @ np.linalg.solve(covariance, DATA["y"])
    return np.random.default_rng(1).multivariate_normal(mean, spread, DRAWS)


def given_the_others(misses, covariance):
    """Each row's log density, as the joint density of all rows over that of the rest."""
    others = [np.delete(np.arange(ROWS), row) for row in range(ROWS)]
    rest = [stats.multivariate_normal(cov=covariance[np.ix_(i, i)]).logpdf(misses[i]) for i in others]
    return stats.multivariate_normal(cov=covariance).logpdf(misses) - np.array(rest)


@pytest.mark.parametrize(
    ("noise", "covariance"),
    [
        ("normal(1)", np.eye(ROWS)),
        ({"distribution": "normal(1)", "ar1": 0.4}, 0.4**LAGS),
        ({"covariance": "matrix.csv"}, MATRIX),
    ],
)
def test_loo_matches_exact_refits(noise, covariance):
    model = model_for({**LINE, "noise": noise}, DATA, MATRIX if "covariance" in noise else None)
    points = exact_draws(covariance)
    score = leave_one_out(model.datasets[0], points)
    exact = given_the_others(DATA["y"], covariance + 9 * DESIGN @ DESIGN.T)
    weights = np.exp(-np.hstack([block for _, block in model.datasets[0].pointwise(points)]))
    errors = weights.std(axis=0) / weights.mean(axis=0) / np.sqrt(DRAWS)
    assert (np.abs(score.elpd - exact) < 4 * errors).all()
    assert (score.in_sample > score.elpd).all()


@pytest.mark.parametrize(
    ("noise", "covariance"),
    [
        ({"distribution": "normal(s)", "covariance": "m"}, MATRIX + 0.25 * np.eye(ROWS)),
        ({"distribution": "normal(s * (2 + x))", "covariance": "m"}, MATRIX + np.diag((1 + X / 2) ** 2)),
        (
            {"distribution": "normal(s * (2 + x))", "ar1": "s", "ar1_by": "series"},
            np.outer(1 + X / 2, 1 + X / 2) * 0.5 ** (LAGS / 2) * (LAGS % 2 == 0),
        ),
    ],
)
def test_correlated_rows_are_conditional_on_the_others(noise, covariance, monkeypatch):
    monkeypatch.setattr(frame, "_BLOCK_VALUES", 12)
    config = {**LINE, "noise": noise, "priors": LINE["priors"] | {"s": "uniform(0, 1)"}}
    draws = {"a": np.ones(4), "b": np.full(4, 2), "s": np.full(4, 0.5)}
    chain = chain_with(config, DATA, draws, MATRIX if "covariance" in noise else None)
    np.testing.assert_allclose(pointwise(chain)[2], given_the_others(DATA["y"] - 1 - 2 * X, covariance))


def pointwise(chain):
    blocks = model_of(chain).datasets[0].pointwise(chain.draws.reshape(-1, len(chain.names)))
    return np.hstack([values for _, values in blocks])


def line_chain(config=LINE, data=DATA, evidence=-30.0, **run):
    a, b = exact_draws(np.eye(ROWS)).T
    others = {"x_mean": a, "x_sd": np.abs(a)}
    log_evidence = evidence and {"value": evidence, "error": 0.03}
    return chain_with(config, data, {"a": a, "b": b} | others, log_evidence=log_evidence, **run)


def test_bayes_theorem_over_models_and_differences_in_loo():
    chains = [line_chain(), line_chain({**LINE, "noise": "normal(2)"}, evidence=-30 - np.log(3))]
    result = compare(list(zip("AB", chains, strict=True)), [1, 9])
    first, second = result["models"]
    assert (first["bayes_factor"], second["bayes_factor"]) == pytest.approx((1, 1 / 3))
    assert second["log_bayes_factor_error"] == pytest.approx(0.03 * np.sqrt(2))
    assert (first["probability"], second["probability"]) == pytest.approx((0.25, 0.75))
    scores = [-np.log(np.exp(-pointwise(c)).mean(axis=0)) for c in chains]
    difference = scores[1] - scores[0]
    assert second["elpd_difference"] == pytest.approx(difference.sum(), abs=0.05)
    assert second["elpd_difference_se"] == pytest.approx(np.sqrt(ROWS) * difference.std(ddof=1), abs=0.05)
    assert "priors' widths" in render_comparison(result, "table")


@pytest.mark.parametrize(
    ("priors", "sampler", "reason"),
    [({"a": "flat"}, "auto", "improper prior on a (flat)"), ({}, "metropolis", "Metropolis does not")],
)
def test_loo_serves_where_there_is_no_evidence(priors, sampler, reason):
    other = line_chain({**LINE, "priors": LINE["priors"] | priors}, evidence=None, sampler=sampler)
    result = compare([("A", line_chain()), ("B", other)])
    assert [row["probability"] for row in result["models"]] == [None, None]
    assert result["models"][1]["elpd_difference"] == 0
    assert reason in result["notes"][0]["message"]


def test_a_row_that_the_fit_leans_on_is_named():
    data = DATA | {"x": np.append(X[:-1], 30)}
    result = compare([("A", line_chain(data=data))])
    assert result["models"][0]["pareto_k_high"] == 1
    assert "data, line 20" in result["notes"][0]["message"]


@pytest.mark.parametrize(
    ("changes", "data", "message"),
    [
        ({"model": "exp(y) = a + b * x"}, DATA, 'one explains "y" and the other "exp'),
        ({}, {name: values[1:] for name, values in DATA.items()}, "20 and 19 rows"),
        ({}, DATA | {"y": DATA["y"] + 1}, "different data"),
        ({"noise": {"distribution": "normal(1)", "x_error": {"x": 0.1}}}, DATA, "explains x as well"),
        ({"noise": {"distribution": "normal(1)", "upper_limit": "y < 0"}}, DATA, "different rows as limits"),
    ],
)
def test_different_observations_are_refused(changes, data, message):
    with pytest.raises(InputError, match=message):
        compare([("A", line_chain()), ("B", line_chain(LINE | changes, data))])


def test_a_log_likelihood_is_compared_with_the_same_model():
    typed = {"log_likelihood": "log(normal_pdf(y, a + b * x, 1))", "priors": LINE["priors"]}
    result = compare([("A", line_chain()), ("B", line_chain(typed))])
    assert result["models"][0]["elpd_loo"] == pytest.approx(result["models"][1]["elpd_loo"])
    assert "normalisation" in [note["kind"] for note in result["notes"]]


@pytest.mark.parametrize("prior", [[1], [0, 0], [-1, 2], [np.nan, 1]])
def test_bad_model_priors_are_refused(prior):
    with pytest.raises(InputError, match="needs 2 probabilities"):
        compare([("A", line_chain()), ("B", line_chain())], prior)
