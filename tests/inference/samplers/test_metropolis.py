"""Vectorised Metropolis is the plain loop, and reproduces the textbook's figures."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mcfit
from known_answers.classic import CONFIG, DATA
from mcfit.inference.samplers.metropolis import StandIn, random_walk
from tests.support.small_fits import DECAY, DECAY_DATA, notes_of, summary_of


def half_gaussian(points):
    return np.where(points[..., 0] > 0, -0.5 * (points**2).sum(axis=-1), -np.inf)


def plain_loop(position, steps, thresholds):
    trace = []
    for step, threshold in zip(steps, thresholds, strict=True):
        if half_gaussian(position + step) - half_gaussian(position) > threshold:
            position = position + step
        trace.append(position)
    return trace


@pytest.mark.parametrize("stand_in", [StandIn(np.zeros(2), np.eye(2)), StandIn(np.ones(2), 0.1 * np.eye(2))])
@pytest.mark.parametrize("ahead", [1, 5, 400])
@pytest.mark.parametrize("width", [0.01, 1, 8, 1e6])
def test_looking_ahead_gives_the_chain_of_a_plain_loop(rng, ahead, width, stand_in):
    starts, steps, thresholds = (
        rng.random((3, 2)),
        rng.normal(0, width, (3, 300, 2)),
        np.log(rng.random((3, 300))),
    )
    block, _ = random_walk(half_gaussian, stand_in, starts, half_gaussian(starts), steps, thresholds, ahead)
    expected = np.array([plain_loop(*chain) for chain in zip(starts, steps, thresholds, strict=True)])
    assert_array_equal(block.draws, expected)
    assert_array_equal(block.log_posterior, half_gaussian(expected))
    assert_array_equal(block.accepted, np.diff(expected, axis=1, prepend=starts[:, None]).any(axis=2))


@pytest.fixture(scope="module")
def classic():
    return mcfit.run(CONFIG, DATA, seed=1, jobs=1)


def test_the_classic_run_gives_the_published_figures(classic):
    summary = classic.summary()
    tau, squares = summary["parameters"]["tau"], summary["least_squares"]
    assert classic.draws.shape == (4, 9800, 2)
    assert tau["mean"] == pytest.approx(19.755, abs=4 * tau["mcse_mean"])
    assert tau["sd"] == pytest.approx(0.269, rel=0.06)
    assert summary["sampler"]["acceptance"] == pytest.approx(0.027, abs=0.003)
    assert squares["tau"]["value"] == pytest.approx(19.7517, abs=1e-4)
    assert squares["A"]["value"] == pytest.approx(0.02992492, abs=1e-8)


def test_the_classic_least_squares_errors_are_the_published_ones():
    """They were published with the noise level taken from the residuals."""
    squares = summary_of({"model": CONFIG["model"], "priors": CONFIG["priors"]}, DATA)["least_squares"]
    assert squares["tau"]["stderr"] == pytest.approx(0.26919, rel=1e-4)
    assert squares["A"]["stderr"] == pytest.approx(0.00028730, rel=1e-4)


def test_the_suggested_widths_are_accepted_often_enough(classic):
    (note,) = (note for note in classic.summary()["notes"] if note["kind"] == "proposal_widths")
    again = summary_of(CONFIG | {"proposal_widths": note["widths"], "iterations": 4000}, DATA)
    assert 0.2 < again["sampler"]["acceptance"] < 0.5
    assert "proposal_widths" not in notes_of(again)


def test_given_widths_are_used_exactly_and_the_rest_are_tuned():
    config = DECAY | {"proposal": "uniform", "proposal_widths": {"tau": 0.05}, "iterations": 3000}
    chain = mcfit.run(config, DECAY_DATA, seed=1)
    assert 0.049 < np.abs(np.diff(chain["tau"])).max() <= 0.05
    assert 0.15 < chain.run.acceptance < 0.6
