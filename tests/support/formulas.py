"""A formula's values and derivatives, with every name but x a parameter."""

import numpy as np

from mcfit.formula.derivative import derivatives
from mcfit.formula.tree import ZERO, Node
from tests.support.built_models import flat, loaded


class Formula:
    def __init__(self, text, names="", x=(0.0, 1.0), columns={}, **keys):  # noqa: B006
        """Its one value that is sure to be defined lets the model load, whatever the formula does."""
        keys["define"] = keys.get("define", {}) | {"formula": text}
        priors = flat(f"{names} spare")
        model = f"y = spare + 0 * ({' + '.join(['x', *names.split()])})"
        columns = {"x": np.asarray(x, dtype=float), "y": np.zeros(len(x)), **columns}
        self.model = loaded(columns, model=model, noise="normal(1)", priors=priors, **keys).model
        self.tree = self.model.scope.bind(Node("name", "formula"), "formula")
        self.frame = self.model.datasets[0].frame

    def __call__(self, *point):
        return self.at([point])[0]

    def at(self, points, tree=None):
        points = np.array([(*point, 0) for point in points], dtype=float)
        return self.frame.evaluate([tree or self.tree], points)[0]

    def assert_slopes_are_right(self, *point, step=1e-5, tolerance=1e-5):
        slopes = derivatives(self.tree)
        for index, change in enumerate(step * np.eye(len(point))):
            expected = (self(*(point + change)) - self(*(point - change))) / (2 * step)
            found = self.at([point], slopes.get(Node("parameter", index), ZERO))[0]
            assert np.isfinite(expected).all()
            np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max() + 1e-9)

    def assert_points_are_independent(self, points):
        together = self.at(points)
        for point, values in zip(points, together, strict=True):
            np.testing.assert_allclose(
                self(*point), values, rtol=1e-12, atol=1e-13 * np.nanmax(np.abs(values))
            )
