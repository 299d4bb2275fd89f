"""Integrals against closed forms and SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from mcfit.formula.derivative import is_opaque
from tests.support.built_models import flat, posterior, refusal
from tests.support.formulas import Formula

QUICK = settings(max_examples=25, deadline=None, derandomize=True)
DECADES = st.floats(-6, 6).map(lambda power: 10**power)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("exp(-u^2), u, -inf, inf", np.sqrt(np.pi)),
        ("1 / (1 + u^2), u, inf, 0", -np.pi / 2),
        ("exp(u), u, -inf, 1", np.e),
        ("u^3 / (exp(u) - 1), u, 0, inf", np.pi**4 / 15),
        ("u^4 * exp(u) / (exp(u) - 1)^2, u, 0, 5000", 4 * np.pi**4 / 15),
        ("u^-0.9, u, 0, 1", 10),
        ("u^-1.2, u, 1, inf", 5),
        ("log(u) * log(1 - u), u, 0, 1", 2 - np.pi**2 / 6),
        ("1 / sqrt(1 - u^2), u, -1, 1", np.pi),
        ("1 / sqrt(abs(u - 0.3)), u, 0, 1", 2 * np.sqrt(0.3) + 2 * np.sqrt(0.7)),
        ("sin(u) / u, u, -1, 1", 2 * special.sici(1)[0]),
        ("(1 - cos(u)) / u^2, u, 0, 1", special.sici(1)[0] + np.cos(1) - 1),
        ("cos(300 * u), u, 0, 1", np.sin(300) / 300),
        ("floor(u), u, 0, 5.5", 12.5),
        ("where(sin(u) > 0.5, 1, 0), u, 0, 6", 2 * np.pi / 3),
        ("where(400 < u < 400.001, 1000, 0), u, 0, 1000", 1),
        ("u^60 * exp(-u), u, 0, inf", special.gamma(61)),
        ("gamma_pdf(u, 1e6, 1e3), u, 0, inf", 1),
        ("exp(-0.5 * (log(u / 40) / 1e-4)^2) / u, u, 0, 1e3", 1e-4 * np.sqrt(2 * np.pi)),
        ("(hill(u, 0, 1, 300, 5e3) - hill(u, 0, 1, 301, 5e3)) / u, u, 0, 1e4", np.log(301 / 300)),
        ("integral(exp(-u^2 - v^2), v, -inf, inf), u, -inf, inf", np.pi),
        ("1 / u, u, 2, 2", 0),
        ("integral(u * v, v, 0, u), u, 0, 2", 2),
        ("solve(v^2 == u, v, 0, 10), u, 0, 4", 16 / 3),
    ],
)
def test_known_integrals(text, expected):
    np.testing.assert_allclose(Formula(f"integral({text})")(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "1 / u, u, 0, 1",
        "1 / u, u, 1, inf",
        "u, u, -inf, inf",
        "1 / (u - 1)^2, u, 0, 3",
        "sqrt(1 - u), u, 0, 2",
    ],
)
def test_an_integral_with_no_value_is_nan(text):
    assert np.isnan(Formula(f"integral({text})")()).all()


@pytest.mark.parametrize("limits", ["-1e8, 1e8", "-inf, inf"])
def test_a_narrow_peak_is_found_between_wide_limits(limits):
    normal = Formula(f"integral(exp(-(u - c)^2 / (2 * s^2)), u, {limits})", "c s")
    cauchy = Formula(f"integral(cauchy_pdf(u, c, s) + 1e-9 * (abs(u) < 1e7), u, {limits})", "c s")

    @QUICK
    @given(st.floats(-1e3, 1e3), st.floats(-4, 1).map(lambda power: 10**power))
    def check(centre, width):
        np.testing.assert_allclose(normal(centre, width), width * np.sqrt(2 * np.pi), rtol=1e-6)
        np.testing.assert_allclose(cauchy(centre, width), 1.02, rtol=1e-6)

    check()


def test_any_units_will_do():
    formula = Formula("integral(u * lognormal_pdf(u, log(m), 0.01) + exp(-u / m), u, 0, inf)", "m")

    @QUICK
    @given(DECADES, DECADES)
    def check(first, second):
        median = first * second
        np.testing.assert_allclose(formula(median), median * (1 + np.exp(0.01**2 / 2)), rtol=1e-6)

    check()


def test_against_scipy_with_limits_from_the_row():
    x = np.array([-1, 0.2, 1.5, 7])
    formula = Formula("integral(exp(a * sin(b * u)) / (1 + (u - x)^2), u, a, x)", "a b", x)

    @QUICK
    @given(st.floats(-2, 2), st.floats(0, 8))
    def check(a, b):
        def f(u, row):
            return np.exp(a * np.sin(b * u)) / (1 + (u - row) ** 2)

        expected = [integrate.quad(f, a, row, args=(row,), limit=200)[0] for row in x]
        np.testing.assert_allclose(formula(a, b), expected, rtol=1e-6, atol=1e-12)

    check()


@pytest.mark.parametrize(
    "text",
    [
        "gaussian(u, 1, a, b) + a, u, x - 1, x * b",
        "u^(a - 1) * exp(-b * u), u, 0, inf",
        "where(u < a, exp(b * u), u), u, 0, x",
        "where(u >= a, b, 0) + sign(b - u^2), u, x, 0",
        "(abs(u - a) < b) * u, u, -5, 5",
        "integral(cos(a * u * v), v, b, u), u, 0, x",
        "solve(v^3 + a * v == u, v, -9, 9), u, b, x",
    ],
)
def test_derivatives_are_exact(text):
    formula = Formula(f"integral({text})", "a b", [0.3, 1.1, 2.5])
    assert not is_opaque(formula.tree)
    formula.assert_slopes_are_right(0.7, 1.3, step=1e-4)


@pytest.mark.parametrize("text", ["floor(a * u), u, 0, x", "1 / sqrt(cos(u) - cos(a)), u, 0, a"])
def test_derivatives_that_cannot_be_written_are_left_to_differences(text):
    assert is_opaque(Formula(f"integral({text})", "a").tree)


def test_points_are_independent():
    formula = Formula("integral(lorentzian(u, 1, a, b), u, x, x + 1)", "a b", np.arange(20))
    formula.assert_points_are_independent(np.random.default_rng(1).uniform(0, 1, (12, 2)) ** 4 * [20, 3])


def test_linear_parameters_stay_linear():
    model = "y = integral(gaussian(u, h, c, 0.1) + b, u, x, x + 1)"
    assert posterior(model=model, noise="normal(1)", priors=flat("h c b")).linear.indices.tolist() == [0, 2]


def test_derivative():
    x = np.array([0.3, 1.1, 2.5])
    np.testing.assert_allclose(Formula("derivative(sin(a * x), x)", "a", x)(2), 2 * np.cos(2 * x))
    np.testing.assert_allclose(Formula("derivative(sin(a * x), a)", "a", x)(2), x * np.cos(2 * x))
    twice = Formula("derivative(derivative(integral(exp(a * u * x), u, 0, 1), x), x)", "a", x)
    np.testing.assert_allclose(twice(1), (np.exp(x) * (x**2 - 2 * x + 2) - 2) / x**3)
    twice.assert_slopes_are_right(0.5)
    slope = Formula("slope(2 * x, x)", x=x, define={"slope(z, k)": "derivative(k * z^2, z)"})
    np.testing.assert_allclose(slope(), 4 * x**2)
    assert '"v"' in refusal(model="y = derivative(a * v, v)", priors=flat("a"))


@pytest.mark.parametrize(
    ("call", "reference"),
    [
        ("normal_cdf(x, 1, 2)", stats.norm(1, 2)),
        ("uniform_cdf(x, 0.2, 2)", stats.uniform(0.2, 1.8)),
        ("loguniform_cdf(x, 0.2, 2)", stats.loguniform(0.2, 2)),
        ("lognormal_cdf(x, 0, 2)", stats.lognorm(2)),
        ("halfnormal_cdf(x, 2)", stats.halfnorm(0, 2)),
        ("cauchy_cdf(x, 1, 2)", stats.cauchy(1, 2)),
        ("halfcauchy_cdf(x, 2)", stats.halfcauchy(0, 2)),
        ("student_t_cdf(x, 3, 1, 2)", stats.t(3, 1, 2)),
        ("exponential_cdf(x, 2)", stats.expon(0, 0.5)),
        ("gamma_cdf(x, 3, 2)", stats.gamma(3, 0, 0.5)),
        ("beta_cdf(x, 3, 2)", stats.beta(3, 2)),
    ],
)
def test_distribution_functions(call, reference):
    x = np.array([-30, -1, 0, 0.1, 0.5, 1, 2, 40])
    np.testing.assert_allclose(Formula(call, x=x)(), reference.cdf(x), rtol=1e-12)


def test_a_divergent_integral_is_refused():
    message = refusal(model="y = integral(a / u + u, u, 0, x)", priors={"a": "uniform(1, 2)"})
    assert "integral(...) has no value at data.csv" in message
    assert "diverges" in message


def test_a_value_that_the_integrand_shares_with_a_limit_is_not_overwritten():
    x = np.array([0.3, 1.1])
    formula = Formula("integral(cos(u * exp(a * x)), u, 0, sqrt(exp(a * x)))", "a", x)
    np.testing.assert_allclose(formula(1), np.sin(np.exp(1.5 * x)) / np.exp(x))
