"""A wrong answer must not be called converged, and a sound one must."""

import re

import numpy as np
import pytest

from mcfit.inference.search import search
from tests.support.small_fits import DECAY, DECAY_DATA, NOISE, TWO_MODES, X, notes_of, summary_of


def curve(formula, truth, noise="normal(1)", **priors):
    return {"model": f"y = {formula}", "noise": noise, "priors": priors}, {"x": X, "y": truth + NOISE}


def density(formula, **priors):
    return {"log_likelihood": formula, "priors": priors}, None


# Each has a pattern for the names that its note must give.
IMPROPER = {
    "product": ("gain|rate", *curve("gain * rate * x", 2 * X, gain="flat", rate="flat")),
    "sum": ("first|second", *curve("first + second", 3, first="flat", second="flat")),
    "plateau": ("tau", *curve("A * exp(-x / tau)", 3 * np.exp(-X / 10), A="flat", tau="positive")),
    "unsaturated": ("V|K", *curve("V * x / (K + x)", 20 * X / (15 + X), V="positive", K="positive")),
    "lost peak": ("centre", *curve("gaussian(x, h, centre, 1)", 0, h="normal(0, 5)", centre="flat")),
    "flat phase": ("phase", *curve("5 * sin(x + phase)", 5 * np.sin(X), phase="flat")),
    "normal limit": ("nu", *curve("m * x", X, "student_t(nu, 1)", m="flat", nu="positive")),
    "pole": ("u", *density("-log(u)", u="uniform(0, 1)")),
    "freed height": ("h", *curve("gaussian(x, h, centre, 1)", 0, h="flat", centre="uniform(-30, 40)")),
    "exact fit": ("sigma", {"model": "y = m * x", "priors": {"m": "flat"}}, {"x": X, "y": 2 * X}),
    "no spare rows": (
        "sigma",
        {"model": "y = m * x", "priors": {"m": "flat", "sigma": "positive"}},
        {"x": [1.0, 2.0], "y": [1.0, 3.0]},
    ),
    "below rounding": ("u", *density("-0.5 * ((u - 1) / 1e-17)^2", u="normal(1, 1e-13)")),
    "one open side": ("u", *density("-log(1 + exp(u))", u="flat")),
    "slow tail": ("u", *density("-0.5 * log(1 + u^2)", u="flat")),
}
PROPER = {
    "decay": (DECAY | {"priors": {"A": "flat", "tau": "positive", "c": "flat"}}, DECAY_DATA),
    "product with one bounded": curve("a * b * x", 2 * X, a="flat", b="uniform(1, 3)"),
    "heavy tail": density("-log(1 + u^2)", u="flat"),
    "far from zero": density("-0.5 * (u - 1e9)^2", u="flat"),
    "tiny": density("-0.5 * ((u - 1e-20) / 1e-22)^2", u="flat"),
    "integrable pole": density("-0.5 * log(u) - u", u="positive"),
}


@pytest.mark.parametrize("name", IMPROPER)
def test_an_improper_posterior_is_refused_by_name(name):
    pattern, config, data = IMPROPER[name]
    summary = summary_of(config | {"max_seconds": 20}, data)
    assert not summary["converged"]
    assert summary["sampler"]["stopped"] != "time"
    assert re.search(rf"\b({pattern})\b", notes_of(summary)["not_converged"])


@pytest.mark.parametrize("name", PROPER)
def test_a_proper_posterior_under_flat_priors_converges(name):
    summary = summary_of(*PROPER[name])
    assert summary["converged"], summary["notes"]


def test_a_search_whose_answer_never_recurs_raises_an_alarm(monkeypatch):
    monkeypatch.setattr(search, "_MOST_SECONDS", 0.1)
    times = np.sort(np.random.default_rng(1).uniform(0, 1000, len(X)))
    config = {"model": "y = 4 * sin(f * x)", "noise": "normal(1)", "priors": {"f": "uniform(0, 1e7)"}}
    summary = summary_of(config, {"x": times, "y": 4 * np.sin(times * 1234567) + NOISE})
    assert not summary["converged"]
    assert "the prior of f spans more peaks" in summary["notes"][0]["message"]


def test_a_run_that_ends_in_its_search_says_so():
    summary = summary_of(DECAY | {"max_seconds": 1e-6}, DECAY_DATA)
    assert (summary["converged"], summary["sampler"]["stopped"]) == (False, "time")
    assert "before its first draw" in notes_of(summary)["not_converged"]


def test_metropolis_stuck_in_one_mode_is_not_converged():
    summary = summary_of(TWO_MODES | {"start": {"u": 4}, "proposal_widths": {"u": 0.4}, "iterations": 8000})
    assert summary["parameters"]["u"]["r_hat"] < 1.01
    assert not summary["converged"]
    assert "near u = -" in notes_of(summary)["not_converged"]


@pytest.mark.parametrize("sampler", ["importance", "rejection"])
@pytest.mark.parametrize(
    ("config", "proposal"),
    [
        (TWO_MODES, "normal(4, 0.4)"),
        (density("-u^2 / 2", u="uniform(-20, 20)")[0], "normal(0, 0.3)"),
        (density("-u^2 / 2", u="uniform(-20, 20)")[0], "uniform(-1, 5)"),
    ],
    ids=["one mode of two", "too narrow", "cut short"],
)
def test_a_proposal_that_cannot_cover_the_target_is_not_converged(sampler, config, proposal):
    summary = summary_of(config | {"sampler": sampler, "draw_from": {"u": proposal}})
    assert not summary["converged"]
    assert summary["log_evidence"] is None


def test_a_run_that_is_too_short_is_not_converged():
    assert not summary_of(DECAY | {"iterations": 50}, DECAY_DATA)["converged"]
