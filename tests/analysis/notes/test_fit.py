"""Each note that needs a model, from a fit that deserves it."""

import numpy as np
import pytest
import yaml
from scipy.signal import lfilter

from mcfit.jobs.optimize import optimize
from tests.support.small_fits import (
    DECAY,
    DECAY_DATA,
    NOISE,
    TWO_MODES,
    TWO_PEAKS,
    TWO_PEAKS_DATA,
    X,
    loaded,
    notes_of,
    summary_of,
)

LINE = {"model": "y = m * x + c", "priors": {"m": "normal(0, 50)", "c": "normal(0, 50)"}}
DATA = {"x": X, "y": 2 * X + NOISE}
PRODUCT = {"model": "y = a * b * x", "priors": {"a": "uniform(0.5, 4)", "b": "uniform(0.5, 4)"}}
CUT_OFF = LINE | {"priors": {"m": "uniform(0, 1.95)", "c": "normal(0, 50)"}}

# Each has some words that its message must hold.
DESERVED = {
    "poor_fit": (LINE | {"noise": "normal(0.4)"}, DATA, "χ²"),
    "correlated_residuals": (LINE, DATA | {"y": DATA["y"] + 4 * np.sin(X)}, "residuals"),
    "unidentified": (PRODUCT, DATA, "a and b"),
    "interchangeable": (TWO_PEAKS, TWO_PEAKS_DATA, "m1 < m2"),
    "rows_skipped": (LINE, DATA | {"y": np.where(X > 9.6, np.nan, DATA["y"])}, "2"),
    "unused_errors": (LINE, DATA | {"y_err": 1 + X / 100}, "y_err"),
    "at_bound": (CUT_OFF, DATA, "1.95"),
    "multimodal": (TWO_MODES, None, "u"),
}


@pytest.mark.parametrize("kind", DESERVED)
def test_a_fit_gets_the_note_that_it_deserves(kind):
    config, data, words = DESERVED[kind]
    summary = summary_of(config, data)
    assert summary["converged"]
    assert words in notes_of(summary)[kind]


@pytest.mark.parametrize(("config", "data"), [(DECAY, DECAY_DATA), (LINE | {"noise": "normal(1)"}, DATA)])
def test_a_healthy_fit_gets_no_note(config, data):
    assert summary_of(config, data)["notes"] == []


def test_modes_have_their_true_weights():
    chance = summary_of(TWO_MODES | {"derived": {"above": "u > 0"}})["derived"]["above"]
    assert chance["mean"] == pytest.approx(0.7, abs=4.5 * chance["mcse_mean"])


def test_an_angle_across_the_wrap_is_one_mode():
    config = {"model": "y = 5 * sin(x + phase)", "noise": "normal(1)", "priors": {"phase": "angle"}}
    for truth in (0, np.pi):
        summary = summary_of(config, {"x": X, "y": 5 * np.sin(X + truth) + NOISE})
        phase = summary["parameters"]["phase"]
        assert summary["notes"] == []
        assert phase["sd"] == pytest.approx(1 / np.linalg.norm(5 * np.cos(X)), rel=0.1)
        assert np.cos(phase["mean"] - truth) > np.cos(4 * phase["sd"])


def merged(config, note):
    """Follow a note's advice."""
    changes = yaml.safe_load(note["message"].partition("\n")[2])
    return config | changes | {"priors": config["priors"] | changes.get("priors", {})}


def notes_at_best(config, data):
    return {note["kind"]: note for note in optimize(loaded(config, data))["notes"]}


RNG = np.random.default_rng(1)
LONG = np.linspace(1, 10, 120)
WANDER = lfilter([0.6], [1, -0.8], RNG.normal(size=120))
GROWING = {"x": LONG, "y": 3 * LONG**2 * RNG.normal(1, 0.1, 120)}
POWER = {"model": "y = m * x^c", "priors": {"m": "uniform(0, 50)", "c": "uniform(0, 5)"}}
FOLLOWED = {
    "small errors": ("poor_fit", LINE | {"noise": "normal(0.1 + x / 100)"}, DATA),
    "overdispersed": (
        "poor_fit",
        POWER | {"noise": "poisson"},
        {"x": LONG, "y": RNG.poisson(RNG.gamma(3, 9 * LONG))},
    ),
    "wandering": ("correlated_residuals", LINE, {"x": LONG, "y": LONG + WANDER}),
    "weights": ("unused_errors", LINE, DATA | {"weight": 1 + X / 10}),
    "errors in x": ("unused_errors", LINE, DATA | {"dx": 0.1 + 0 * X}),
    "proportional": ("unequal_scatter", POWER, GROWING),
    "own prior": (
        "unequal_scatter",
        POWER | {"noise": "normal(s)", "priors": POWER["priors"] | {"s": "uniform(5, 40)"}},
        GROWING,
    ),
    "logarithms": (
        "unequal_scatter",
        LINE | {"model": "log(y) = m * x + c"},
        {"x": LONG, "y": RNG.normal(9 * np.exp(-LONG / 3), 0.05)},
    ),
}


@pytest.mark.parametrize("case", FOLLOWED)
def test_following_the_config_in_a_note_cures_it(case):
    kind, config, data = FOLLOWED[case]
    assert notes_at_best(merged(config, notes_at_best(config, data)[kind]), data) == {}


@pytest.mark.parametrize("noise", ["poisson", "student_t(4, 3)", {"distribution": "normal(3)", "ar1": 0.1}])
def test_ar1_is_not_advised_where_it_cannot_be_added(noise):
    data = {"x": LONG, "y": RNG.poisson(50 + 20 * np.sin(2 * LONG))}
    assert "ar1" not in notes_at_best(LINE | {"noise": noise}, data)["correlated_residuals"]["message"]


def test_residuals_are_tested_along_each_of_many_columns():
    others = {f"z{index}": RNG.normal(size=120) for index in range(6)}
    config = LINE | {"model": f"y = m * x + c + ({' + '.join(others)}) / 100"}
    note = notes_at_best(config, others | {"x": LONG, "y": LONG + np.sin(2 * LONG)})["correlated_residuals"]
    assert "along x" in note["message"]


@pytest.mark.parametrize(
    ("formula", "prior", "kinds"),
    [
        ("k * m * x", "normal(1, 0.01)", []),
        ("m * x + c + k", "normal(0, 0.1)", []),
        ("m * x + c + k", "normal(0, 40)", ["unidentified"]),
    ],
)
def test_a_known_constant_is_not_called_unidentified(formula, prior, kinds):
    priors = {"m": "flat", "k": prior} | ({"c": "normal(0, 50)"} if "c" in formula else {})
    summary = summary_of({"model": f"y = {formula}", "noise": "normal(1)", "priors": priors}, DATA)
    assert list(notes_of(summary)) == kinds


@pytest.mark.parametrize("prior", ["uniform(-1, 0.5)", "loguniform(5, 50)"])
def test_following_the_config_at_a_bound_frees_the_posterior(prior):
    config, data = {"model": "y = b * x", "priors": {"b": prior}}, {"x": X, "y": 2 * X + NOISE}
    advice = notes_of(summary_of(config, data))["at_bound"].partition("\n")[2]
    assert "at_bound" not in notes_of(summary_of(config | yaml.safe_load(advice), data))
