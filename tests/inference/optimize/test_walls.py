"""A best fit that a constraint holds back."""

import numpy as np
import pytest

from mcfit.jobs.optimize import optimize
from tests.support.small_fits import loaded

X = np.linspace(0, 1, 30)
DATA = {"x": X, "y": 1 + 2 * X + np.random.default_rng(1).normal(0, 0.1, 30)}
LINE = {"model": "y = a + b * x", "noise": "normal(0.1)", "priors": {"a": "flat", "b": "flat"}, "seed": 1}


@pytest.mark.parametrize("method", ["lsq", "map", "anneal"])
def test_the_best_fit_along_a_constraint_is_found_and_noted(method):
    found = optimize(loaded(LINE | {"constraints": ["b < a"]}, DATA), method)
    on_the_wall = DATA["y"] @ (1 + X) / ((1 + X) @ (1 + X))
    assert [each["value"] for each in found["parameters"].values()] == pytest.approx(
        [on_the_wall] * 2, abs=1e-5
    )
    assert "at_bound" in [note["kind"] for note in found["notes"]]


def test_a_constraint_that_does_not_bind_changes_nothing():
    found = optimize(loaded(LINE | {"constraints": ["b > a"]}, DATA), "lsq")
    assert found["parameters"]["b"]["value"] == pytest.approx(np.polyfit(X, DATA["y"], 1)[0], rel=1e-9)
    assert found["notes"] == []
