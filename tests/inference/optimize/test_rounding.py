"""Rounding error must not choose the best fit, or stop a climb short of it."""

import numpy as np
import pytest

from mcfit.inference.optimize.aliases import plainest
from mcfit.inference.search.landscape import landscape_of
from mcfit.jobs.optimize import optimize
from tests.support.small_fits import NOISE, loaded, posterior_of


@pytest.mark.usefixtures("infinities_allowed")
@pytest.mark.parametrize(("turns", "wins"), [(1e11, False), (3, True)])
def test_a_slightly_better_alias_wins_unless_rounding_could_explain_it(turns, wins):
    x = np.arange(40.0)
    config = {"model": "y = sin(2 * pi * x / period)", "noise": "normal(1)", "priors": {"period": "flat"}}
    landscape = landscape_of(posterior_of(config, {"x": x, "y": np.sin(2 * np.pi * x / 7) + NOISE}))
    periods = np.array([[7], [1 / (1 / 7 + turns)]])
    assert plainest(landscape, periods, np.array([0, 0.1])) == periods[int(wins)]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_ratio_of_polynomials_is_fitted_to_the_last_digits(seed):
    x = np.linspace(-2, 2, 40)
    y = (900 + 700 * x + 300 * x**2 + 40 * x**3) / (1 + 0.5 * x + 0.3 * x**2) + 3 * NOISE
    start = {"a": 900, "b": 700, "c": 300, "d": 40, "p": 0.5, "q": 0.3}
    config = {"model": "y = (a + b*x + c*x^2 + d*x^3) / (1 + p*x + q*x^2)", "start": start, "seed": seed}
    found = optimize(loaded(config | {"priors": dict.fromkeys(start, "flat")}, {"x": x, "y": y}), "lsq")
    a, b, c, d, p, q = (found["parameters"][name]["value"] for name in start)
    below = np.polyval([q, p, 1], x)
    curve = np.polyval([d, c, b, a], x) / below
    slopes = np.array([x**0, x, x**2, x**3, -curve * x, -curve * x**2]) / below
    # At the minimum, no part of the residuals lies along a slope.
    assert np.linalg.norm((y - curve) @ np.linalg.qr(slopes.T)[0]) < 1e-6 * np.std(y - curve)
