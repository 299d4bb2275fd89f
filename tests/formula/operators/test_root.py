"""Roots, maxima and Kepler's equation, against closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from tests.support.built_models import X, fitted, flat, loaded, refusal
from tests.support.formulas import Formula

QUICK = settings(max_examples=25, deadline=None, derandomize=True)


def decades(low, high):
    return st.floats(low, high).map(lambda power: 10**power)


def test_a_diode_against_lamberts_function():
    volts = np.linspace(0.2, 30, 12)
    formula = Formula("solve(i == s * exp((x - i * r) / 0.03), i, 0, x / r)", "s r", volts)

    @QUICK
    @given(decades(-18, -7), decades(-2, 3))
    def check(saturation, resistance):
        expected = (
            0.03 / resistance * special.wrightomega(np.log(saturation * resistance / 0.03) + volts / 0.03)
        )
        np.testing.assert_allclose(formula(saturation, resistance), expected, rtol=1e-10)

    check()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u^3 == -1e30, u, -inf, inf", -1e10),
        ("log(u) == -30, u, 0, inf", np.exp(-30)),
        ("u * log(u) == -0.1, u, 0, 0.3", np.exp(special.lambertw(-0.1, -1).real)),
        ("u * exp(-u) == 0.1, u, 1, inf", -special.lambertw(-0.1, -1).real),
        ("u^2 == 2, u, 5, 0", np.sqrt(2)),
        ("u == 1, u, 1, 2", 1),
        ("u^3 == 0, u, -1, 2", 0),
        ("where(u < 0.3, -1, 1) == 0, u, 0, 1", 0.3),
        ("integral(normal_pdf(v, 0, 1), v, -inf, u) == 0.975, u, 0, 9", special.ndtri(0.975)),
        ("u^2 == 2, u, 2, 5", np.nan),
        ("u^2 == 2, u, -5, 5", np.nan),
        ("tan(u) == 0, u, 1, 2", np.nan),
    ],
)
def test_known_roots(text, expected):
    np.testing.assert_allclose(Formula(f"solve({text})")(), expected, rtol=1e-8, atol=1e-30)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("argmax(u * exp(-u / 3), u, 0, 100)", 3),
        ("argmax(u * exp(-u / 3e-9), u, 0, inf)", 3e-9),
        ("max_over(u * exp(-u), u, 0, 100)", np.exp(-1)),
        ("argmax(u^2, u, -1, 2)", 2),
        ("argmax(sin(u) + gaussian(u, 3, 512.3, 1e-4), u, 0, 1000)", 512.3),
        ("argmax(cos(u) + u / 1000, u, -1, 14)", 4 * np.pi + np.arcsin(1e-3)),
        ("argmax(-abs(u - 0.123), u, -inf, inf)", 0.123),
        ("argmax(sqrt(u) - u, u, -1, 1)", 0.25),
        ("argmax(u, u, 0, inf)", np.nan),
    ],
)
def test_known_maxima(text, expected):
    np.testing.assert_allclose(Formula(text)(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "solve(u^3 + a * u == b * x, u, -9, 9)",
        "argmax(exp(-a * u) - exp(-b * x * u), u, 0, 20)",
        "max_over(exp(-a * u) - exp(-b * x * u), u, 0, 20)",
        "max_over(a * u^2, u, 0, b * x)",
        "argmax(min(a * u, b * x - u), u, 0, 9)",
        "eccentric_anomaly(b * x, a)",
        "kepler_velocity(x, 2, b, a, a / 2, b)",
    ],
)
def test_derivatives_are_exact_and_points_independent(text):
    formula = Formula(text, "a b", [0.9, 1.1, 2.5])
    formula.assert_slopes_are_right(0.7, 1.3, step=1e-3, tolerance=3e-4)
    formula.assert_points_are_independent([(0.7, 1.3), (0.1, 2), (0.5, 9)])


def test_keplers_equation():
    mean = np.array([-100, -np.pi, -1e-8, 0, 1e-3, 1, 3, np.pi, 7])
    formula = Formula("eccentric_anomaly(x + m, e)", "m e", mean)

    @QUICK
    @given(st.floats(-7, 7), decades(-9, 0))
    def check(shift, one_less_e):
        anomaly = formula(shift, 1 - one_less_e)
        np.testing.assert_allclose(anomaly - (1 - one_less_e) * np.sin(anomaly), mean + shift, atol=1e-13)

    check()
    assert np.isnan(formula.at([(0, 1), (0, -0.1)])).all()


def test_derived_values_of_the_model():
    derived = {
        "area[well]": "integral(model, x, 0, inf)",
        "peak": "argmax(model, x, 0, 24)",
        "half[well]": "solve(model == max_over(model, x, 0, 24) / 2, x, 0, 1 / k0)",
    }
    priors = {"A[well]": "uniform(1, 9)", "k0": "uniform(0.1, 3)"}
    model = loaded(model="y = A * x * exp(-k0 * x)", noise="normal(1)", priors=priors, derived=derived).model
    values = model.derive(np.array([[1.0, 2, 3, 0.5]]))[1][0]
    half = -2 * special.lambertw(-np.exp(-1) / 2).real
    np.testing.assert_allclose(values, [4, 8, 12, 2, 2, 2, half, half, half], rtol=1e-6)


def test_mistakes_get_a_remedy():
    priors = {"a": "uniform(1, 2)"}
    assert "same sign at both limits" in refusal(model="y = solve(u^2 == -a * x, u, 0, 9)", priors=priors)
    assert "same sign" in refusal(
        model="y = a * x", priors=priors, derived={"r": "solve(model == -1, x, 0, 9)"}
    )
    assert '"=="' in refusal(model="y = solve(u = a * x, u, 0, 9)", priors=priors)
    assert "left == right" in refusal(model="y = solve(u > a * x, u, 0, 9)", priors=priors)


def test_a_root_that_few_parameters_bracket_is_accepted():
    loaded(model="y = solve(u == a * x, u, 0, 1)", priors={"a": "uniform(0, 100)"})


def test_the_new_functions_leave_their_names_free():
    model = loaded(
        {"real": [1.0, 2], "y": [1.0, 2]},
        model="y = solve * real + integral + abs(solve * 1j)",
        noise="normal(1)",
        define={"integral": "2 * arg"},
        priors=flat("solve arg"),
    ).model
    dataset = model.datasets[0]
    np.testing.assert_allclose(dataset.frame.evaluate([dataset.model], np.array([[3.0, 5]]))[0], [[16, 19]])


def test_operators_take_the_states_of_differential_equations():
    derived = {
        "area": "integral(sqrt(C), x, 0, 3)",
        "half_life": "solve(C == 0.5, x, 0, 9)",
        "peak": "argmax(x * C, x, 0, 9)",
    }
    keys = {"odes": {"dC/dx": "-a * C"}, "initial": {"C": 1}, "priors": {"a": "uniform(1, 3)"}}
    curve = "y = convolve(C, normal_pdf(x, 0, 0.1), x, 0, inf)"
    model = loaded(model=curve, noise="normal(1)", derived=derived, **keys).model
    np.testing.assert_allclose(
        model.derive(np.array([[2.0]]))[1], [[1 - np.exp(-3), np.log(2) / 2, 0.5]], 1e-3
    )
    np.testing.assert_allclose(fitted(model, 2), np.exp(0.02 - 2 * X), 1e-3)
