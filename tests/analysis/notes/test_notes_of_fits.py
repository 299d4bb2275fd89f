"""Each note that needs a model, from a fit that deserves it."""

import numpy as np
import pytest
from scipy import stats

from mcfit.analysis.notes.goodness import chi2_above
from tests.support.small_fits import (
    DECAY,
    DECAY_DATA,
    NOISE,
    TWO_MODES,
    TWO_PEAKS,
    TWO_PEAKS_DATA,
    X,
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


@pytest.mark.parametrize("dof", [1, 2, 3, 10, 101, 100_000])
def test_the_chance_of_a_larger_chi2_matches_scipy(dof):
    for chance in (1e-30, 1e-4, 0.5, 0.9999):
        assert chi2_above(stats.chi2.isf(chance, dof), dof) == pytest.approx(chance, rel=1e-6, abs=0)
    assert (chi2_above(0, dof), chi2_above(np.inf, dof)) == (1, 0)
