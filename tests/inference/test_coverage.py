"""Modes and ridges that a search can miss: aliases, thin curves, and rivals of a given start."""

import hidden_modes
import pytest
from quadrature import RIGHT, attempt, make_problem

import mcfit


@pytest.mark.parametrize(
    ("kind", "signal", "seed"), [("aliased_period", "strong", 3), ("nightly_frequency", "strong", 2)]
)
def test_every_alias_gets_its_share(kind, signal, seed):
    assert attempt(make_problem(kind, signal, seed), seed).verdict == RIGHT


@pytest.mark.parametrize("seed", [3, 4])
def test_a_thin_ridge_is_covered_to_both_ends(seed):
    assert attempt(make_problem("banana", "strong", seed), seed).verdict == RIGHT


def test_a_start_at_one_mode_does_not_hide_another():
    """Three unlike shapes fit three peaks in two orders, and the lesser has a tenth of the mass."""
    problem = hidden_modes.make_problem("unlike_peaks", 34143574)
    blind = mcfit.run(problem.config, problem.data, seed=0)
    for seed in range(1, 5):
        started = mcfit.run(problem.config | {"start": problem.truth}, problem.data, seed=seed)
        assert not hidden_modes.differences(problem, started, blind)
        assert (started["m1"] > 80).mean() == pytest.approx(0.11, abs=0.03)
