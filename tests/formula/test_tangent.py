"""Sines and cosines by the tangent of the half angle, against NumPy's own."""

import numpy as np
import pytest

from mcfit.formula.parser import expand
from mcfit.formula.tangent import pade_tangent
from mcfit.formula.tree import Node
from mcfit.model.frame import Frame
from mcfit.tables.table import ArrayTable

EPSILON = np.finfo(float).eps


def assert_as_if_rounded(found, function, angles):
    assert (np.abs(found - function(angles)) <= 4 * EPSILON * (1 + np.abs(angles))).all()


def sines(angles):
    tangents = pade_tangent(angles / 2)
    return 2 * tangents / (1 + tangents**2)


@pytest.mark.parametrize("scale", [1, 30, 1e4, 1e9])
def test_the_error_is_that_of_rounding_the_angle(rng, scale):
    angles = scale * rng.standard_normal(20_000)
    assert_as_if_rounded(sines(angles), np.sin, angles)


def test_angles_at_a_pole_of_the_tangent_have_their_sines():
    poles = np.pi * np.arange(-9, 10, 2)[:, None]
    angles = poles + np.spacing(poles) * np.arange(-200, 200)
    assert_as_if_rounded(sines(angles), np.sin, angles)


def test_small_angles_keep_their_digits():
    angles = np.logspace(-300, -1, 300)
    np.testing.assert_allclose(pade_tangent(angles), np.tan(angles), rtol=4 * EPSILON)


def test_an_undefined_angle_has_no_tangent():
    with np.errstate(all="ignore"):
        assert np.isnan(pade_tangent(np.array([np.nan, np.inf, -np.inf]))).all()


@pytest.mark.parametrize("rows", [10, 10_000])
@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_waves_are_right_in_small_and_large_batches(rng, function, rows):
    x, points = np.arange(float(rows)), np.array([[np.pi], [np.pi / 2], [rng.random()]])
    tree = expand(f"{function.__name__}(a * x)", a=Node("parameter", 0), x=Node("column", "x"))
    assert_as_if_rounded(
        Frame(ArrayTable("data", {"x": x})).evaluate([tree], points)[0], function, points * x
    )
