"""Convolutions and tables, against closed forms and plain quadrature."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from tests.support.built_models import flat, posterior, refusal
from tests.support.formulas import Formula

QUICK = settings(max_examples=15, deadline=None, derandomize=True)
EVEN = np.linspace(-2, 18, 401)
UNEVEN = np.random.default_rng(1).uniform(-2, 18, 300)
KNOTS = np.linspace(0.5, 2.5, 41)
PULSE = np.random.default_rng(2).poisson(3 + 1000 * np.exp(-0.5 * ((KNOTS - 1.2) / 0.2) ** 2)).astype(float)
CROOKED = KNOTS + 0.02 * np.sin(40 * KNOTS)


def decades(low, high):
    return st.floats(low, high).map(lambda power: 10**power)


def table(knots=KNOTS, values=PULSE, **keys):
    return {"irf": {"file": {"x": knots, "y": values}, **keys}}


def assert_close(found, expected, tolerance):
    np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max(), rtol=0)


def decay_through_table(t, tau, knots=KNOTS):
    """Exact: each straight piece of the table is a step and a ramp."""
    slopes = np.diff(np.diff(PULSE) / np.diff(knots), prepend=0, append=0)
    since = np.maximum(t[:, None] - knots, 0)
    step = -tau * np.expm1(-since / tau)
    return tau * (since - step) @ slopes + PULSE[0] * step[:, 0] - PULSE[-1] * step[:, -1]


@pytest.mark.parametrize(
    ("t", "knots", "tolerance"),
    [
        (EVEN, KNOTS, 2e-5),
        (np.roll(EVEN, 99), KNOTS, 2e-5),
        (UNEVEN, KNOTS, 1e-4),
        (EVEN, CROOKED, 1e-4),
        (np.array([1.3, 2.0, 9.0]), KNOTS, 1e-4),
        (np.linspace(1, 900, 100), KNOTS, 1e-4),
    ],
)
def test_a_decay_through_a_measured_response(t, knots, tolerance):
    """With no upper limit it has a closed form."""
    exact, general = (
        Formula(
            f"convolve(exp(-x / tau), irf(x - shift), x, 0, {high})",
            "tau shift",
            t,
            tables=table(knots, outside=0),
        )
        for high in ("inf", "1e9")
    )

    @QUICK
    @given(decades(-3, 3), st.floats(-0.3, 0.3))
    def check(tau, shift):
        expected = decay_through_table(t - shift, tau, knots)
        assert_close(exact(tau, shift), expected, 1e-8)
        assert_close(general(tau, shift), expected, tolerance if tau > 0.01 else 10 * tolerance)

    check()


@pytest.mark.parametrize(
    "text",
    [
        "convolve(irf(x), where(x > 0, exp(-x / 2), 0), x)",
        "convolve(irf(x), exp(-x / 2), x, 0, x)",
        "convolve(exp(-x / 2), 3 * irf(x), x, 0, x) / 3",
        "convolve(exp(-x / 2), irf(x) + 0 * x + (x < -99), x, 0, 30)",
        "convolve(exp(-t / 4), irf(t / 2), t, 0, inf) / 2",
        "through(x, 2)",
        "convolve(irf(x), (x > 0) * exp(-x / 2) + (x > 0) * 1e-9 * exp(-999 * x), x)",
        "convolve(exp(-x) * (3 * exp(x / 2) - 1 / exp(-x / 2)) / 2, irf(x), x, 0, inf)",
        "convolve(exp(-(x - 1) / 2), irf(x + 1), x, 1, inf)",
    ],
)
def test_other_ways_to_write_it(text):
    define = {"t": "2 * x", "through(z, tau)": "convolve(exp(-z / tau), irf(z), z, 0, inf)"}
    formula = Formula(text, x=EVEN[::8], tables=table(outside=0), define=define)
    assert_close(formula(), decay_through_table(EVEN[::8], 2), 1e-5)


@pytest.mark.parametrize(("t", "high"), [(EVEN, "1e9"), (UNEVEN, "1e9"), (UNEVEN, "inf")])
def test_a_decay_through_a_gaussian_of_any_width(t, high):
    formula = Formula(f"convolve(exp(-x / tau), normal_pdf(x, c, s), x, 0, {high})", "tau c s", t)

    @QUICK
    @given(decades(-1.5, 2), st.floats(0, 1), decades(-5, 0.5))
    def check(tau, centre, sd):
        assert_close(formula(tau, centre, sd), tau * stats.exponnorm.pdf(t, tau / sd, centre, sd), 1e-4)

    check()


@pytest.mark.parametrize("order", [1, -1])
def test_a_voigt_profile(order):
    pair = ", ".join(["cauchy_pdf(x, 8, w)", "normal_pdf(x, 0, s)"][::order])
    formula = Formula(f"convolve({pair}, x)", "w s", EVEN)

    @QUICK
    @given(decades(-4, 1), decades(-3, 1))
    def check(width, sd):
        assert_close(formula(width, sd), special.voigt_profile(EVEN - 8, sd, width), 1e-4)

    check()


@pytest.mark.parametrize(
    ("response", "exact"),
    [
        ("cauchy_pdf(x, 1, s)", lambda w, s: stats.cauchy.pdf(UNEVEN, 9, w + s)),
        ("(1 < x < 1 + s)", lambda w, s: stats.cauchy.cdf(UNEVEN, 9, w) - stats.cauchy.cdf(UNEVEN, 9 + s, w)),
    ],
)
def test_a_response_that_fades_slowly_or_has_edges(response, exact):
    formula = Formula(f"convolve(cauchy_pdf(x, 8, w), {response}, x)", "w s", UNEVEN)

    @QUICK
    @given(decades(-3, 1), decades(-2, 1))
    def check(width, size):
        assert_close(formula(width, size), exact(width, size), 1e-4)

    check()


T = np.linspace(0.1, 6, 12)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cauchy_pdf(x, 1, 0.01), cauchy_pdf(x, 2, 0.3), x", stats.cauchy.pdf(T, 3, 0.31)),
        ("exp(-x), exp(-3 * x), x, 0, x", (np.exp(-T) - np.exp(-3 * T)) / 2),
        ("exp(-x), (x > 0) * exp(-3 * x), x, 0, inf", (np.exp(-T) - np.exp(-3 * T)) / 2),
        ("sin(x), abs(x) < 0.5, x", 2 * np.sin(0.5) * np.sin(T)),
        ("x^-0.5, x^-0.5, x, 0, x", np.pi + 0 * T),
        ("1, normal_pdf(x, 0, 0.5), x, 1, 4", stats.norm.cdf(T, 1, 0.5) - stats.norm.cdf(T, 4, 0.5)),
        ("1, normal_pdf(x, 0, 0.5), x, 4, 1", stats.norm.cdf(T, 4, 0.5) - stats.norm.cdf(T, 1, 0.5)),
        (
            "cos(x), normal_pdf(x, 0, 1) + normal_pdf(x, 0.01, 1e-4), x",
            np.cos(T) / np.e**0.5 + np.cos(T - 0.01),
        ),
        ("cos(x), normal_pdf(x, 0, width), x", np.cos(T) * np.exp(-((T / 9) ** 2) / 2)),
        ("solve(v^3 == x^6, v, 0, inf), normal_pdf(x, 0, 0.2), x", T**2 + 0.04),
    ],
)
def test_known_convolutions(text, expected):
    assert_close(Formula(f"convolve({text})", x=T, columns={"width": T / 9})(), expected, 2e-5)


def test_an_integral_of_a_convolution():
    text = "integral(convolve(exp(-x / tau), irf(x), x, 0, inf), x, 0, 60)"
    assert_close(Formula(text, "tau", tables=table(outside=0))(2), 2 * np.trapezoid(PULSE, KNOTS), 1e-5)


def test_groups_have_their_own_parameters():
    t, group = np.repeat(EVEN, 2), np.tile(["a", "b"], len(EVEN))
    target = posterior(
        {"x": t, "y": t, "g": group},
        model="y = convolve(A * exp(-x / tau) + B * exp(-x), irf(x), x, 0, inf)",
        noise="normal(1)",
        tables=table(outside=0),
        priors={"tau[g]": "uniform(1, 9)", **flat("A B")},
    )
    dataset = target.model.datasets[0]
    found = dataset.frame.evaluate([dataset.model], np.array([[2.0, 5, 1, 0], [3, 3, 1, 0]]))[0]
    assert_close(found[0], np.where(group == "a", decay_through_table(t, 2), decay_through_table(t, 5)), 1e-6)
    assert_close(found[1], decay_through_table(t, 3), 1e-6)
    assert target.linear.indices.tolist() == [2, 3]


@pytest.mark.parametrize("t", [EVEN[::2], UNEVEN[:100]])
@pytest.mark.parametrize(
    "text",
    [
        "convolve(exp(-(x / a)^0.7), irf(x - b), x, 0, inf)",
        "convolve(b * exp(-x / a) + 1, irf(x - b), x, a, inf)",
        "convolve(where(x < 3 * a, 1, x), irf(x), x, b, inf)",
        "convolve(exp(-x / a), gaussian(x, a, b, a / 3), x, 0, inf)",
        "convolve(exp(-x / a), gaussian(x, a, b, a / 3), x, 0, 5)",
        "convolve(sin(b * x), abs(x - b) < a, x)",
        "derivative(convolve(exp(-x / a), gaussian(x, 1, b, 0.4), x, 0, inf), x)",
        "irf(a * x - b)",
        "integral(irf(u - b) * exp(-a * u), u, 0, x)",
    ],
)
def test_derivatives_are_exact_and_points_independent(text, t):
    formula = Formula(text, "a b", t, tables=table(outside=0))
    formula.assert_slopes_are_right(0.713, 0.1317, tolerance=3e-3)
    formula.assert_points_are_independent([(0.7, 0.13), (0.05, 0.3), (3, -0.2)])


def test_each_refinement_cuts_the_error_tenfold():
    formula = Formula("convolve(exp(-x / 0.1), irf(x), x, 0, 99)", x=UNEVEN, tables=table(outside=0))
    errors = []
    for refinement in (0, 1):
        scope = formula.model.with_runtime(refinement=refinement).scope
        found = formula.at([()], scope.formula(formula.model.config.define["formula"]))[0]
        errors.append(np.abs(found - decay_through_table(UNEVEN, 0.1)).max())
    assert errors[1] < errors[0] / 10


def test_the_mean_of_a_count_is_never_negative():
    pulse = table(values=np.where(abs(KNOTS - 1.2) < 0.5, PULSE, 0), outside=0)
    for t in (EVEN, UNEVEN):
        assert Formula("convolve(exp(-x / 0.1), irf(x), x, 0, 99)", x=t, tables=pulse)().min() >= 0


@pytest.mark.parametrize("knots", [KNOTS, CROOKED, KNOTS[::-1]])
@pytest.mark.parametrize(
    ("outside", "edges"), [(7, (7, 7)), ("nearest", (None, None)), (None, (np.nan, np.nan))]
)
def test_a_table_is_straight_between_its_points(knots, outside, edges):
    x, order = np.append(knots, np.linspace(0, 3, 50)), np.argsort(knots)
    keys = {} if outside is None else {"outside": outside}
    found = Formula("irf(x)", x=x, tables=table(knots, **keys))()
    np.testing.assert_allclose(found, np.interp(x, knots[order], PULSE[order], *edges))


@pytest.mark.parametrize(
    ("content", "model", "words"),
    [
        ("x,y\n0,1\n2,2\n1,3\n9,4\n", "a * f(x)", ["f.csv, line 4", "Sort"]),
        ("x,y\n0,1\n2,2\n2,3\n9,4\n", "a * f(x)", ["f.csv, line 4", "repeats x = 2"]),
        ("x,y\n0,1\n", "a * f(x)", ["f.csv", "two points"]),
        ("p,q,r\n0,1,1\n9,2,2\n", "a * f(x)", ["columns: {x: 1, y: 2}"]),
        ("x,y\n0,1\n2.2,2\n", "a * f(x)", ["f(...) has no value at data.csv", "from 0 to 2.2", "outside"]),
        ("x,y\n0,1\n9,2\n", "a * f", ["f(x)"]),
        ("x,y\n0,1\n9,2\n", "convolve(exp(-a * x), f(x), x, 0, inf)", ["outside: 0"]),
        ("x,y\n0,1\n9,2\n", "convolve(exp(-a * x), 1 / (1 + x^2), x)", ["diverges", "0, inf"]),
    ],
)
def test_mistakes_get_a_place_and_a_remedy(tmp_path, content, model, words):
    (tmp_path / "f.csv").write_text(content)
    message = refusal(model=f"y = {model}", tables={"f": tmp_path / "f.csv"}, priors={"a": "uniform(1, 2)"})
    assert all(word in message for word in words), message
