"""Sums of slopes' outer products, whichever of their factors are the same for all rows or all points."""

from itertools import product

import numpy as np
import pytest

from mcfit.posterior.squares import Slope, Squares

POINTS = 5


@pytest.mark.parametrize("rows", [30, 2000])
def test_sums_match_the_definition_for_every_shape_of_slope_and_weight(rows):
    rng = np.random.default_rng(0)
    for shapes in product([(), (POINTS, 1), (rows,), (POINTS, rows)], repeat=3):
        weight, *values = (rng.uniform(1, 2, shape) for shape in shapes)
        squares = Squares(np.zeros((POINTS, 2, 2)))
        squares.add([Slope(*slope) for slope in enumerate(values)], weight, rows)
        vectors = np.array([np.broadcast_to(part * weight, (POINTS, rows)) for part in values])
        np.testing.assert_allclose(squares.gram, np.einsum("ipr,jpr->pij", vectors, vectors), rtol=1e-12)
