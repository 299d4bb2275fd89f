from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from mcfit.chain.stored import Weighted
from mcfit.cli.options import split_expression
from mcfit.cli.table_options import read_at
from mcfit.errors import InputError
from mcfit.jobs.predict import predict
from mcfit.jobs.summarize import expressions
from mcfit.model import frame
from tests.support.fitted_chains import chain_with

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DRAWS = 4000
X = np.linspace(1, 2, 6)
LINE = {"model": "y = a * x", "noise": "normal(0.5)", "priors": {"a": "flat"}}
SLOPES = np.random.default_rng(0).normal(3, 0.2, DRAWS)


def quantile_error(level):
    """The Monte Carlo error of the probability below a sample quantile."""
    return np.sqrt(level * (1 - level) / DRAWS)


def test_bands_of_a_gaussian_posterior():
    found = predict(chain_with(LINE, {"x": X, "y": 3 * X + 1}, {"a": SLOPES})).columns
    np.testing.assert_allclose(found["mean"], SLOPES.mean() * X)
    np.testing.assert_allclose(found["sd"], SLOPES.std(ddof=1) * X)
    for name, sd in (("", 0.2 * X), ("predictive_", np.hypot(0.2 * X, 0.5))):
        for end, level in (("lower", 0.025), ("upper", 0.975)):
            below = stats.norm.cdf(found[name + end], 3 * X, sd)
            np.testing.assert_allclose(below, level, atol=4 * quantile_error(level))
    np.testing.assert_allclose(found["residual"], 3 * X + 1 - np.median(SLOPES) * X)
    np.testing.assert_allclose(found["standardised_residual"], found["residual"] / 0.5)


@pytest.mark.parametrize(
    ("noise", "slope", "exact"),
    [
        ("normal(0.1 * model)", 30, stats.norm(30 * X, 3 * X)),
        ("student_t(3, 2)", 30, stats.t(3, 30 * X, 2)),
        ("lognormal(0.4)", 30, stats.lognorm(0.4, scale=30 * X)),
        ("poisson", 30, stats.poisson(30 * X)),
        ("negative_binomial(4)", 30, stats.nbinom(4, 4 / (4 + 30 * X))),
        ("binomial(50)", 0.3, stats.binom(50, 0.3 * X)),
        ({"distribution": "normal(2)", "ar1": 0.8}, 30, stats.norm(30 * X, 2)),
        ({"distribution": "normal(4)", "x_jitter": {"x": 0.1}}, 30, stats.norm(30 * X, 5)),
        ({"distribution": "normal(2)", "upper_limit": "x < 1.1"}, 30, stats.norm(30 * X, 2)),
    ],
)
def test_predictive_band_covers_each_noise_model(noise, slope, exact):
    chain = chain_with({**LINE, "noise": noise}, {"x": X, "y": np.ones(6)}, {"a": slope})
    found = predict(chain, interval=0.9).columns
    step = 1 if hasattr(exact.dist, "pmf") else 0
    for end, level in (("predictive_lower", 0.05), ("predictive_upper", 0.95)):
        assert (exact.cdf(found[end]) > level - 4 * quantile_error(level)).all()
        assert (exact.cdf(found[end] - step) < level + 4 * quantile_error(level)).all()


def test_measured_x_is_shrunk_towards_its_population():
    config = {**LINE, "noise": {"distribution": "normal(0.5)", "x_error": {"x": 1}}}
    chain = chain_with(config, {"x": X, "y": X}, {"a": 2, "x_mean": 0, "x_sd": 1})
    found = predict(chain).columns
    np.testing.assert_allclose(found["median"], 2 * X)
    below = stats.norm.cdf(found["predictive_upper"], X, np.sqrt(0.25 + 2))
    np.testing.assert_allclose(below, 0.975, atol=4 * quantile_error(0.975))


def test_covariance_gives_a_band_only_at_the_fitted_rows():
    config = {**LINE, "noise": {"covariance": "matrix.csv"}}
    chain = chain_with(config, {"x": X, "y": X}, {"a": 1}, covariance=np.diag(X**2) + 0.5)
    below = stats.norm.cdf(predict(chain).columns["predictive_upper"], X, np.sqrt(X**2 + 0.5))
    np.testing.assert_allclose(below, 0.975, atol=4 * quantile_error(0.975))
    elsewhere = predict(chain, read_at(["x=3"]))
    assert np.isnan(elsewhere.columns["predictive_upper"]).all()
    assert "only the fitted rows" in elsewhere.remarks[-1]


def test_blocks_do_not_change_the_result(monkeypatch):
    chain = chain_with(LINE, {"x": X, "y": X}, {"a": SLOPES})
    whole = predict(chain).columns
    monkeypatch.setattr(frame, "_BLOCK_VALUES", 1)
    for name, values in predict(chain).columns.items():
        np.testing.assert_allclose(values, whole[name], rtol=1e-12)


def test_undefined_draws_are_left_out_of_a_row():
    chain = chain_with({**LINE, "model": "y = sqrt(a - x)"}, {"x": X, "y": X}, {"a": SLOPES})
    found = predict(chain, read_at(["x=3,100"])).columns
    assert found["mean"][0] == pytest.approx(np.sqrt(SLOPES[SLOPES > 3] - 3).mean())
    assert np.isnan(found["median"][1])


@pytest.fixture
def grouped():
    config = {
        "model": "y = A[sample] * dose * (t - mean(t))",
        "noise": "normal(dy)",
        "priors": {"A[sample]": "flat"},
        "derived": {"twice[sample]": "2 * A[sample]"},
    }
    data = {"sample": ["a", "a", "007", "007"], "dose": [1, 1, 5, 5], "t": [0, 2, 0, 2], "y": [1] * 4}
    return chain_with(config, data | {"dy": [1, 2, 3, 4]}, {"A[a]": SLOPES, "A[007]": 1})


def test_new_rows_take_each_groups_constants_and_the_fitted_mean(grouped):
    found = predict(grouped, read_at(["t=3:5:2"]))
    assert found.columns["sample"].tolist() == ["a", "a", "007", "007"]
    np.testing.assert_allclose(found.columns["mean"], [2 * SLOPES.mean(), 4 * SLOPES.mean(), 10, 20])
    assert found.remarks[-1].startswith("There is no predictive band, as the noise needs dy")
    chosen = predict(grouped, read_at(["T=3", "sample=007", "dose=1,2", "dy=1"]))
    np.testing.assert_allclose(chosen.columns["median"], [2, 4])
    assert np.isfinite(chosen.columns["predictive_upper"]).all()


def test_the_notes_that_bear_on_a_prediction_are_repeated():
    chain = chain_with(LINE, {"x": X, "y": X}, {"a": SLOPES})
    assert not predict(chain).remarks
    notes = [{"kind": kind, "message": "Look."} for kind in ("poor_fit", "rows_skipped")]
    assert predict(replace(chain, record=chain.record._replace(notes=notes))).remarks == [
        "Note (poor_fit): Look."
    ]
    assert "undefined in up to 5" in predict(chain, expression="sqrt(a - 3.01)").remarks[0]


def test_the_responses_of_one_table_come_one_below_the_other():
    config = LINE | {"model": ["u = a * x", "v = 2 * a * x"]}
    chain = chain_with(config, {"x": X, "u": X, "v": X}, {"a": 3})
    found = predict(chain, {"x": [1, 2]}).columns
    assert (found["response"].tolist(), found["median"].tolist()) == (list("uuvv"), [3, 6, 6, 12])
    assert list(predict(chain).columns)[:5] == ["response", "x", "u", "v", "mean"]
    assert predict(chain, {"x": [1]}, dataset="v").columns["median"].tolist() == [6]


def test_a_gaussian_process_is_conditioned_on_the_data():
    config = LINE | {"noise": {"distribution": "normal(0.5)", "gp": "matern12(x, 2, 0.7)"}}
    y, new = 3 * X + np.cos(5 * X), np.array([1.1, 2.5])
    chain = chain_with(config, {"x": X, "y": y}, {"a": 3})
    between, among = (4 * np.exp(-np.abs(x[:, None] - X) / 0.7) for x in (new, X))
    gain = between @ np.linalg.inv(among + 0.25 * np.eye(len(X)))
    mean, variance = 3 * new + gain @ (y - 3 * X), 4 - (gain * between).sum(axis=1)
    found = predict(chain, {"x": new}).columns
    np.testing.assert_allclose(found["median"], 3 * new)
    for name, added in (("conditioned_upper", 0), ("predictive_upper", 0.25)):
        below = stats.norm(mean, np.sqrt(variance + added)).cdf(found[name])
        np.testing.assert_allclose(below, 0.975, atol=4 * quantile_error(0.975))
    chi2 = (y - 3 * X) @ np.linalg.solve(among + 0.25 * np.eye(len(X)), y - 3 * X)
    assert (predict(chain).columns["standardised_residual"] ** 2).sum() == pytest.approx(chi2)


def test_another_formula_may_use_new_columns(grouped):
    found = predict(
        grouped, read_at(["u=1:100:3:log", "sample=007"]), expression="twice * u + mean(t)"
    ).columns
    np.testing.assert_allclose(found["mean"], [3, 21, 201])


@pytest.mark.parametrize(
    ("at", "message"),
    [
        (["dose=1"], "needs t too"),
        (["t=1", "sample=07"], 'Did you mean "007"'),
        (["tt=1"], 'Did you mean "t"'),
        (["t=0:1"], "FIRST:LAST:COUNT"),
        (["t=0:1:2.5"], "whole number"),
        (["t=0:1:5:log"], "above zero"),
        (["t=soon"], "soon"),
        (["t=0:1:1e6", "dose=0:1:1e6"], "the limit is"),
    ],
)
def test_bad_rows_are_explained(grouped, at, message):
    with pytest.raises(InputError, match=message):
        predict(grouped, read_at(at))


def test_expressions(grouped):
    typed = ['d = A["a"] - 3', "d <= 0", "same=d == d", "more[sample]=twice + dose"]
    found = expressions(grouped, list(map(split_expression, typed)))
    assert list(found) == ["d", "d <= 0", "same", "more[a]", "more[007]"]
    assert found["d <= 0"].dtype == bool
    assert found["same"].all()
    np.testing.assert_array_equal(found["d <= 0"], SLOPES <= 3)
    np.testing.assert_allclose(found["more[a]"], 2 * SLOPES + 1)


def test_expressions_of_a_weighted_chain_are_at_its_proposals():
    chain = chain_with(LINE, {"x": X, "y": X}, {"a": SLOPES})
    chain = replace(chain, weighted=Weighted(np.array([[1.0], [2.0]]), np.zeros(2)))
    assert expressions(chain, [("", "a^2")])["a^2"].tolist() == [1, 4]
