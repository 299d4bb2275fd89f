"""Solutions agree with closed forms and with SciPy's Radau, and their slopes with finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import expm
from scipy.special import erf, gammainc

from mcfit.odes import solve as solver
from tests.support.ode_systems import Equations, radau

PREDATORS = Equations({"u": "(a - b * v) * u", "v": "(d * u - c) * v"}, ["u0", 6], "a b c d u0")
ROBERTSON = Equations(
    {"A": "-k1 * A + k3 * B * C", "B": "k1 * A - k3 * B * C - k2 * B^2", "C": "k2 * B^2"},
    [1, 0, 0],
    "k1 k2 k3",
)
SATURATED = {"gut": "-ka * gut", "C": "ka * gut - Vm * C / (2 + C)"}
DOSED = Equations(SATURATED, [0, 0], "ka Vm dose late", [([0, 12, "late"], {"gut": "gut + dose"})])
DOSED_LINEAR = Equations(
    {"gut": "-ka * gut", "C": "ka * gut - k * C + where(t < late / 2, 0.3, 0)"},
    [0, 0],
    "ka k dose late",
    [([0, 12, "late"], {"gut": "gut + dose"})],
)
INFUSED = Equations({"C": "where(t < stop, rate, 0) - C^n / (1 + C^n)"}, [0], "stop rate n")
FORCED_STIFF = Equations({"y": "-k * (y^3 - (2 + sin(w * t))^3)"}, ["y0"], "k w y0", start="w / 10")


def robertson(_, y, k1=0.04, k2=3e7, k3=1e4):
    fluxes = np.array([k1 * y[0], k3 * y[1] * y[2], k2 * y[1] ** 2])
    return np.array([[-1, 1, 0], [1, -1, -1], [0, 0, 1]]) @ fluxes


def assert_converges(equations, point, times, exact, first=2e-4):
    """Each refinement must cut the error, as a share of each state's peak, about tenfold or more."""
    exact = np.atleast_2d(exact)
    for refinement in range(3):
        errors = np.abs(equations(point, times, refinement)[:, 0] - exact) / np.abs(exact).max(
            1, keepdims=True
        )
        assert errors.max() < first / 10**refinement


def test_an_oscillator_agrees_with_radau():
    times = np.linspace(0.5, 20, 40)
    exact = radau(lambda _, y: [(0.55 - 0.028 * y[1]) * y[0], (0.024 * y[0] - 0.8) * y[1]], [34, 6], times)
    assert_converges(PREDATORS, [0.55, 0.028, 0.8, 0.024, 34], times, exact, first=5e-4)


def test_logistic_growth_from_a_tiny_seed_keeps_its_relative_accuracy():
    times = np.linspace(0, 40, 21)
    found = Equations({"N": "r * N * (1 - N)"}, [1e-12], "r")([1.0], times)[0, 0]
    assert_allclose(found, 1 / (1 + (1e12 - 1) * np.exp(-times)), rtol=3e-4)


def test_stiff_reactions_agree_with_radau_over_ten_decades():
    times = np.logspace(-4, 6, 31)
    exact = radau(robertson, [1, 0, 0], times)
    assert_converges(ROBERTSON, [0.04, 3e7, 1e4], times, exact)
    assert_allclose(ROBERTSON([0.04, 3e7, 1e4], times)[:2, 0], exact[:2], rtol=1e-3)


def test_a_stiff_system_that_follows_time():
    times = np.linspace(0.5, 10, 20)
    equations = Equations({"y": "-k * (y - sin(t)) + cos(t)"}, [1], "k")
    assert_converges(equations, [1e6], times, np.sin(times), first=1e-3)


def test_a_relaxation_oscillator_agrees_with_radau():
    times = np.linspace(20, 200, 10)
    exact = radau(lambda _, y: [y[1], 100 * (1 - y[0] ** 2) * y[1] - y[0]], [2, 0], times)
    found = Equations({"x": "v", "v": "mu * (1 - x^2) * v - x"}, [2, 0], "mu")([100], times)
    assert_allclose(found[0, 0], exact[0], atol=1e-3)


def test_doses_agree_with_radau_and_a_row_at_one_sees_the_state_before_it():
    times = np.array([0.5, 2, 12, 12.001, 20, 24.5, 25, 48])
    exact = radau(
        lambda _, y: [-y[0], y[0] - 0.7 * y[1] / (2 + y[1])],
        [5, 0],
        times,
        [12, 24.5],
        lambda _, y: y + np.array([5, 0]),
    )
    assert_converges(DOSED, [1, 0.7, 5, 24.5], times, exact)
    assert (DOSED([1, 0.7, 5, 24.5], [0]) == 0).all()


def test_events_at_one_time_happen_in_the_order_of_their_listing():
    events = [([1], {"y": "y + 1"}), ([1, 2], {"y": "y * a"})]
    assert_allclose(Equations({"y": "0"}, [1], "a", events)([3], [1, 2, 3])[0, 0], [1, 6, 18])


def test_an_infusion_that_stops_agrees_with_radau():
    times = np.array([1, 3, 3.5, 5, 6])
    exact = radau(lambda t, y: (t < 3.3) * 2 - abs(y) ** 1.5 / (1 + abs(y) ** 1.5), [0], times, [3.3])
    assert_converges(INFUSED, [3.3, 2, 1.5], times, exact)


@pytest.mark.parametrize("decay", ["", "- 1e-30 * y^2"], ids=["linear", "stepped"])
@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        ("where(537 < t < 537 + w, 1, 0)", 1e-3),
        ("abs(t - 537) < w", 2e-3),
        ("mod(t - 7, 100) < w", 1e-2),
        ("(t / 60 >= 9) * (t / 60 <= 9 + w)", 6e-2),
        ("floor(t / w) == 1", None),
        ("max(0, 1 - abs(537 - t) / w)", 1e-3),
        ("exp(-((t - 537) / w)^2)", 1e-3 * np.sqrt(np.pi)),
        ("expit((t - 537) * 1e4) - expit((t - 537 - w) * 1e4)", 1e-3),
        ("sin(t / 100) > 1 - w / 1000", 2 * 200 * np.arccos(1 - 1e-6)),
    ],
)
def test_a_short_pulse_is_never_stepped_over(pulse, area, decay):
    end = 1000 if area else 0.1
    found = Equations({"y": f"({pulse}) {decay}"}, [0], "w")([1e-3], [end])
    assert_allclose(found.item(), area or 1e-3, rtol=5e-3)


def test_a_gaussian_source_has_its_closed_form():
    times = np.linspace(0, 10, 21)
    exact = np.sqrt(np.pi) / 2 * 0.3 * (erf((times - 4) / 0.3) + 1)
    assert_converges(Equations({"y": "exp(-((t - 4) / w)^2)"}, [0], "w"), [0.3], times, exact)


def test_a_switch_on_a_state_is_crossed():
    times = np.array([0.5, 1.5, 4])
    found = Equations({"x": "1", "y": "where(x > level, 2, 0)"}, [0, 0], "level")([1], times)
    assert_allclose(found[1, 0], [0, 1, 6], rtol=1e-3)


def test_a_tank_can_run_dry():
    times = np.array([1, 1.9, 3, 10])
    found = Equations({"h": "-k * sqrt(h)"}, [1], "k")([1], times)
    assert_allclose(found[0, 0], [0.25, 0.0025, 0, 0], atol=1e-5)


@pytest.fixture
def no_stepping(monkeypatch):
    monkeypatch.setattr(solver, "step_across", None)


@given(st.integers(1, 7), st.integers(0, 2**32))
@settings(max_examples=15, deadline=None, derandomize=True)
def test_any_linear_network_has_its_matrix_exponential(size, seed):
    rng = np.random.default_rng(seed)
    flows = 10 ** rng.uniform(-2, 3, (size, size)) * (rng.random((size, size)) < 0.6)
    matrix = np.zeros((size + 1, size + 1))
    matrix[:size] = np.column_stack([flows - np.diag(flows.sum(0) + flows.diagonal()), rng.random(size)])
    terms = [*(f"y{at}" for at in range(size)), "1"]
    rates = {
        f"y{at}": " + ".join(f"k * {value!r} * {term}" for value, term in zip(row, terms, strict=True))
        for at, row in enumerate(matrix[:size].tolist())
    }
    times = rng.uniform(0, 5, 6)
    exact = np.array([expm(matrix * time).sum(axis=1)[:size] for time in times]).T
    assert_allclose(Equations(rates, [1] * size, "k")([1], times)[:, 0], exact, rtol=1e-8, atol=1e-12)


@pytest.mark.usefixtures("no_stepping")
def test_a_chain_of_fifty_equal_rates_needs_no_steps():
    rates = (
        {"y0": "-k * y0"} | {f"y{at}": f"k * (y{at - 1} - y{at})" for at in range(1, 49)} | {"out": "k * y48"}
    )
    times = np.linspace(10, 40, 7)
    assert_allclose(
        Equations(rates, [1] + [0] * 49, "k")([2], times)[-1, 0], gammainc(49, 2 * times), rtol=1e-8
    )


@pytest.mark.usefixtures("no_stepping")
def test_linear_doses_and_switches_need_no_steps():
    times = np.array([1.0, 10, 12, 13, 30])
    doses = sum(np.where(times > at, 5 * (times - at) * np.exp(at - times), 0) for at in (0, 12, 20))
    infusion = 0.3 * (1 - np.exp(-np.minimum(times, 10))) * np.exp(-np.maximum(times - 10, 0))
    assert_allclose(DOSED_LINEAR([1, 1, 5, 20], times)[1, 0], doses + infusion, rtol=1e-9)


def test_linear_rates_too_far_apart_for_squaring_are_stepped():
    found = Equations({"a": "-k * a", "b": "k * a - b"}, [1, 0], "k")([[1e15], [2]], [1, 3])
    assert_allclose(found[1], [np.exp([-1, -3]), 2 * (np.exp([-1, -3]) - np.exp([-2, -6]))], rtol=1e-4)


def test_a_solution_is_undefined_from_where_it_blows_up():
    found = Equations({"y": "k * y^2"}, [1], "k")([[1], [0.1], [np.nan]], [0.5, 2, 5])[0]
    assert_allclose(found, [[2, np.nan, np.nan], [1 / 0.95, 1.25, 2], [np.nan] * 3], rtol=1e-4)


def test_a_stiff_solution_does_not_step_over_a_pole():
    found = Equations({"y": "x * y", "x": "-k * (x - y)"}, [1, 1], "k")([1e7], [0.5, 2])[0, 0]
    assert_allclose(found, [2, np.nan], rtol=1e-3)


def test_the_steps_are_capped():
    found = Equations({"x": "w * v", "v": "-w * sin(x)"}, [1, 0], "w")([[1], [1e6]], [1e-5, 10])[0]
    assert np.isfinite(found).tolist() == [[True, True], [True, False]]


@pytest.mark.parametrize(
    ("equations", "low", "high", "end"),
    [
        (PREDATORS, [0.1, 0.01, 0.1, 0.01, 3], [3, 0.1, 3, 0.1, 100], 20),
        (ROBERTSON, [1e-3, 1, 1], [1, 1e9, 1e6], 100),  # some are stiff, and some are not
        (DOSED, [0.1, 0.1, 1, 1], [1e4, 10, 10, 40], 30),
        (DOSED_LINEAR, [0.1, 0.1, 1, 1], [1e12, 10, 10, 40], 30),
    ],
)
def test_a_point_has_the_same_result_in_any_batch(equations, low, high, end):
    points = np.exp(np.random.default_rng(0).uniform(np.log(low), np.log(high), (400, len(low))))
    times = np.linspace(0, end, 12)
    together = equations(points, times)
    assert np.isfinite(together).all()
    for some in (slice(0, 1), slice(7, 8), slice(100, 103)):
        assert_allclose(equations(points[some], times), together[:, some], rtol=1e-12, atol=1e-18)


@pytest.mark.parametrize(
    ("equations", "point"),
    [
        (PREDATORS, [0.55, 0.028, 0.8, 0.024, 34]),
        (ROBERTSON, [0.04, 3e7, 1e4]),
        (DOSED, [1, 0.7, 5, 6.5]),
        (DOSED_LINEAR, [1, 0.2, 5, 6.5]),
        (INFUSED, [3.3, 2, 1.5]),
        (FORCED_STIFF, [1e4, 0.7, 1]),
    ],
)
def test_slopes_agree_with_finite_differences(equations, point):
    times, point = np.array([0.3, 1, 2, 5, 7, 13]), np.array(point)
    moves = 1e-3 * np.diag(point)
    exact = (equations(point + moves, times, 3) - equations(point - moves, times, 3)).swapaxes(0, 1) / 2e-3
    found = equations.slopes(point, times)[:, :, 0] * point[:, None, None]
    assert np.abs((found - exact) / np.abs(equations(point, times)[:, 0]).max(1, keepdims=True)).max() < 2e-3
