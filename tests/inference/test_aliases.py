"""Periods whose aliases one round of scans seems to resolve, held against quadrature."""

import pytest
from quadrature import RIGHT, attempt, make_problem


@pytest.mark.parametrize(
    ("kind", "signal", "seed"), [("aliased_period", "strong", 3), ("nightly_frequency", "strong", 2)]
)
def test_every_alias_gets_its_share(kind, signal, seed):
    assert attempt(make_problem(kind, signal, seed), seed).verdict == RIGHT
