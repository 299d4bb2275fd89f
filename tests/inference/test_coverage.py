"""Aliases that one round of scans seems to resolve, and ridges that tangents miss, against quadrature."""

import pytest
from quadrature import RIGHT, attempt, make_problem


@pytest.mark.parametrize(
    ("kind", "signal", "seed"), [("aliased_period", "strong", 3), ("nightly_frequency", "strong", 2)]
)
def test_every_alias_gets_its_share(kind, signal, seed):
    assert attempt(make_problem(kind, signal, seed), seed).verdict == RIGHT


@pytest.mark.parametrize("seed", [3, 4])
def test_a_thin_ridge_is_covered_to_both_ends(seed):
    assert attempt(make_problem("banana", "strong", seed), seed).verdict == RIGHT
