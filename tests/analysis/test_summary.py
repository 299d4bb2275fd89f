import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from mcfit.analysis.summary import named_correlations, summarize
from mcfit.diagnostics import diagnose, normalised_weights
from mcfit.errors import InputError
from mcfit.rounding import percent, plus_minus, rounded
from tests.support.made_chains import chain_of, with_repeats

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SHAPE = (4, 2000)
EVIDENCE = {"value": -3.0, "error": 0.01}


def normal_chain(seed=0, **run):
    return chain_of({"x": np.random.default_rng(seed).normal(size=SHAPE)}, run=run)


def importance_chain(proposal_sd, seed=0, count=8000):
    """Weighted proposals for a standard normal, with the square as a derived value."""
    rng = np.random.default_rng(seed)
    proposals = rng.normal(0.5, proposal_sd, count)
    log_weights = -(proposals**2) / 2 + ((proposals - 0.5) / proposal_sd) ** 2 / 2
    draws = rng.choice(proposals, SHAPE, p=normalised_weights(log_weights))
    stored = {
        "proposals": proposals[:, None],
        "log_weights": log_weights,
        "derived": draws[:, :, None] ** 2,
        "derived_proposals": proposals[:, None] ** 2,
        "derived_names": np.array(["square"]),
    }
    return chain_of({"x": draws}, run={"sampler": "importance", "log_evidence": EVIDENCE}, arrays=stored)


def quantile_error(distribution, level, ess):
    return np.sqrt(level * (1 - level) / ess) / distribution.pdf(distribution.ppf(level))


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-23, 0), (1e200, 0), (0.01, 1.7e9)])
def test_statistics_match_the_exact_posterior(scale, offset):
    first, second = np.random.default_rng(1).normal(size=(2, *SHAPE))
    summary = chain_of({"x": offset + scale * first, "y": 0.6 * first + 0.8 * second}).summary(0.9)
    x, count = summary["parameters"]["x"], first.size
    assert abs(x["mean"] - offset) < 4 * x["mcse_mean"]
    assert abs(x["sd"] / scale - 1) < 4 / np.sqrt(2 * count)
    for key, level in {"lower": 0.05, "median": 0.5, "upper": 0.95}.items():
        assert abs((x[key] - offset) / scale - stats.norm.ppf(level)) < 4 * quantile_error(
            stats.norm, level, count
        )
    assert abs(summary["correlation"]["x"]["y"] - 0.6) < 4 * 0.64 / np.sqrt(count)
    assert (summary["converged"], summary["notes"], summary["interval"]) == (True, [], 0.9)


def test_the_shortest_interval_of_an_exponential_starts_at_zero():
    x = chain_of({"x": np.random.default_rng(2).exponential(size=SHAPE)}).summary(hdi=True)["parameters"]["x"]
    assert x["lower"] < 0.005
    assert abs(x["upper"] - np.log(20)) < 4 * quantile_error(stats.expon, 0.95, 8000)


def test_given_diagnostics_are_used():
    chain = normal_chain()
    poor = diagnose(chain.draws)._replace(r_hat=np.array([1.5]))
    assert summarize(chain, diagnostics=poor)["parameters"]["x"]["r_hat"] == 1.5


def test_importance_errors_match_the_scatter_between_runs():
    summaries = [importance_chain(2.5, seed, 3000).summary() for seed in range(60)]
    for group, name, exact in [("parameters", "x", 0), ("derived", "square", 1)]:
        scores = [(each[group][name]["mean"] - exact) / each[group][name]["mcse_mean"] for each in summaries]
        assert abs(np.mean(scores)) < 4 / np.sqrt(60)
        assert abs(np.std(scores) - 1) < 4 / np.sqrt(120)
    uppers = [each["parameters"]["x"]["upper"] for each in summaries]
    assert abs(np.mean(uppers) - stats.norm.ppf(0.975)) < 4 * stats.sem(uppers)
    assert all(each["converged"] and each["parameters"]["x"]["r_hat"] is None for each in summaries)
    assert summaries[0]["log_evidence"] == EVIDENCE


def test_a_narrow_proposal_fails_although_its_resampled_draws_mix():
    chain = importance_chain(0.2)
    summary = chain.summary()
    assert diagnose(chain.draws).r_hat < 1.01
    assert (summary["converged"], summary["log_evidence"]) == (False, None)
    assert "Pareto k" in summary["notes"][0]["message"]


@pytest.mark.parametrize(("sampler", "converged"), [("rejection", False), ("auto", True)])
def test_pareto_k_judges_only_samplers_that_rest_on_it(sampler, converged):
    assert normal_chain(sampler=sampler, pareto_k=0.9).summary()["converged"] is converged


@pytest.mark.parametrize("chain", [normal_chain(), importance_chain(2)], ids=["draws", "weighted"])
def test_extra_values(chain):
    x = chain.sample().values[:, 0]
    extra = {
        "above": x > 1,
        "above, by draw": 1.0 * (chain["x"] > 1),
        "half": np.where(x > 0, x, np.nan),
        "never": x > 99,
        "constant": np.array(0.1),
        "nothing": x * np.nan,
    }
    derived = summarize(chain, extra=extra)["derived"]
    exact = {"above": stats.norm.sf(1), "above, by draw": stats.norm.sf(1), "half": np.sqrt(2 / np.pi)}
    for name, mean in exact.items():
        assert abs(derived[name]["mean"] - mean) < 4 * derived[name]["mcse_mean"] < 0.05
    assert [name for name in extra if derived[name]["condition"]] == ["above", "above, by draw", "never"]
    assert derived["half"]["undefined"] == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(4000))
    assert [derived["constant"][key] for key in ("mean", "sd", "mcse_mean", "ess_bulk")] == [0.1, 0, 0, None]
    assert derived["nothing"]["mean"] is None


def test_bad_options_are_refused():
    with pytest.raises(InputError, match="between 0 and 1"):
        normal_chain().summary(95)
    with pytest.raises(InputError, match='already has "x"'):
        summarize(normal_chain(), extra={"x": np.array(1.0)})


def test_an_alarm_overrules_good_diagnostics():
    summary = normal_chain(alarms=["x runs away."], log_evidence=EVIDENCE).summary()
    assert (summary["converged"], summary["log_evidence"]) == (False, None)
    assert summary["notes"] == [{"kind": "not_converged", "message": "x runs away."}]
    assert summary["verdict"].startswith("Not converged")


@pytest.mark.parametrize(
    ("stopped", "remedy"),
    [("time", "max_seconds"), ("draw_limit", "thin"), ("stalled", "`resume`"), ("interrupted", "`resume`")],
)
def test_stopping_short_of_the_goal_is_said(stopped, remedy):
    summary = normal_chain(stopped=stopped, ess_goal=50_000).summary()
    assert summary["converged"]
    assert "of 50,000" in summary["verdict"] and remedy in summary["verdict"]


def test_the_failing_parameter_is_named():
    rng = np.random.default_rng(3)
    columns = {"good": rng.normal(size=SHAPE), "slow": with_repeats(rng, rng.normal(size=SHAPE), 0.02)}
    note = chain_of(columns).summary()["notes"][0]
    assert (note["kind"], note["parameters"]) == ("not_converged", ["slow"])
    assert "slow" in note["message"] and '"iterations"' in note["message"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    arrays(
        float, st.tuples(st.just(2), st.integers(1, 3), st.integers(0, 60)), elements=st.floats(-1e100, 1e100)
    ),
    st.floats(0.01, 0.99),
    st.booleans(),
)
def test_any_short_chain_gives_valid_json_and_fails(columns, interval, hdi):
    run = {"sampler": "metropolis", "acceptance": 0.01, "proposal_widths": {"a": 1, "b": 1}}
    about = {"a": {"lower": -1e100, "prior_sd": 1, "log_scale": True}, "b": {"angle": True}}
    chain = chain_of(dict(zip("ab", columns, strict=True)), about, run)
    summary = summarize(chain, interval, hdi, {"twice": 2 * chain["a"]})
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    assert not summary["converged"]


@pytest.mark.parametrize(
    ("value", "uncertainty", "text"),
    [
        (19.7517, 0.2692, "19.75 ± 0.27"),
        (0.0020314, 0.000046, "0.002031 ± 0.000046"),
        (1.380649e-23, 2.4e-27, "1.38065e-23 ± 2.4e-27"),
        (1700000000.1234, 0.031, "1700000000.123 ± 0.031"),
        (1.23456e30, 4.5e27, "1.2346e+30 ± 4.5e+27"),
        (12345.6, 234.0, "12350 ± 230"),
        (1.23456, 0.0999, "1.23 ± 0.10"),
        (-0.0001, 0.5, "0.00 ± 0.50"),
        (3.0, 0.0, "3 ± 0"),
        (None, None, "-"),
    ],
)
def test_values_are_rounded_to_their_uncertainty(value, uncertainty, text):
    assert plus_minus(value, uncertainty) == text


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e150, 1e150), st.floats(1e-150, 1e150))
def test_rounding_loses_little_of_the_uncertainty(value, uncertainty):
    assert abs(float(rounded(value, uncertainty)) - value) <= 0.11 * uncertainty


def test_percentages_stay_clear_of_the_ends():
    assert [percent(each) for each in (0, 0.027, 0.6, 0.9996, 1)] == ["0%", "2.7%", "60%", "99.96%", "100%"]


def test_weak_correlations_can_be_left_out():
    matrix = np.array([[1, -0.95, 0.2], [-0.95, 1, np.nan], [0.2, np.nan, 1]])
    named = named_correlations(["a", "b", "c"], matrix, least=0.9)
    assert named == {
        "a": {"a": 1, "b": -0.95},
        "b": {"a": -0.95, "b": 1, "c": None},
        "c": {"b": None, "c": 1},
    }
