"""Counts, outliers, hierarchies, and densities with no data."""

from functools import partial
from math import lgamma

import numpy as np
from numpy.random import Generator

from known_answers.curves import bump, observed
from known_answers.grids import DRAWS, Axis, Exact, Reference, log_normal, on_grid
from known_answers.problem import Problem


def _gridded(formula: str, noise: str, data: dict, axes: list[Axis], log_row) -> Problem:
    """`log_row` takes one row's x and y, and then the parameters."""

    def likelihood(*values: np.ndarray) -> np.ndarray:
        return sum(log_row(x, y, *values) for x, y in zip(data["x"], data["y"], strict=True))

    config = {"model": f"y = {formula}", "noise": noise, "priors": {axis.name: axis.prior for axis in axes}}
    return Problem(config, data, lambda fineness: on_grid(axes, likelihood, fineness).reference())


def _log_poisson(count: float, rate: np.ndarray) -> np.ndarray:
    return count * np.log(rate) - rate - lgamma(count + 1)


def poisson_line(rng: Generator, signal: float) -> Problem:
    x, background = np.arange(80.0), 10 ** rng.uniform(-0.5, 1)
    y = rng.poisson(background + 0.8 * signal * np.sqrt(background) * bump(x, rng.uniform(5, 75), 0.9))
    axes = [
        Axis("centre", 0.0, 80.0, 300),
        Axis("h", 0.0, 80.0, 30),
        Axis("b", 0.05, 20.0, 20, logarithmic=True),
    ]

    def log_row(x: float, y: float, centre: np.ndarray, h: np.ndarray, b: np.ndarray) -> np.ndarray:
        return _log_poisson(y, b + h * bump(x, centre, 0.9))

    return _gridded("b + h * exp(-0.5 * ((x - centre) / 0.9)**2)", "poisson", {"x": x, "y": y}, axes, log_row)


def poisson_step(rng: Generator, signal: float) -> Problem:
    x = np.arange(50.0)
    y = rng.poisson(np.where(x < rng.uniform(5, 45), 2, 2 + signal / 2))
    axes = [Axis("x0", 0.0, 50.0, 50, breaks=x), Axis("early", 0.0, 20.0, 50), Axis("late", 0.0, 20.0, 50)]

    def log_row(x: float, y: float, x0: np.ndarray, early: np.ndarray, late: np.ndarray) -> np.ndarray:
        return np.where(x < x0, _log_poisson(y, early), _log_poisson(y, late))

    return _gridded("where(x < x0, early, late)", "poisson", {"x": x, "y": y}, axes, log_row)


def outliers(rng: Generator, signal: float, share: float) -> Problem:
    """The outliers lie on a second line, which is a rival mode when they are many."""
    x = np.linspace(-1, 1, 16)
    y = np.where(rng.random(len(x)) < share, -1, 1) * signal * (x + 0.5) + rng.standard_normal(len(x))
    axes = [
        Axis("m", -30.0, 30.0, 120),
        Axis("c", -30.0, 30.0, 120),
        Axis("sigma", 0.3, 30.0, 20, logarithmic=True),
    ]

    def log_row(x: float, y: float, m: np.ndarray, c: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        return -1.5 * np.log(2 + ((y - m * x - c) / sigma) ** 2) - np.log(sigma)

    return _gridded("m * x + c", "student_t(2, sigma)", {"x": x, "y": y}, axes, log_row)


def product(rng: Generator, signal: float) -> Problem:
    """Only a·b is measured, so the posterior is a hyperbola, with a second arm where both are negative."""
    x = np.linspace(0, 1, 10)
    axes = [Axis("a", -5.0, 10.0, 700), Axis("b", -5.0, 10.0, 700)]
    data = {"x": x, "y": observed(rng, x, 2 * signal)}
    return _gridded("a * b * x", "normal(1)", data, axes, lambda x, y, a, b: log_normal(y, a * b * x, 1))


def hierarchy(rng: Generator, signal: float, groups: int, scatter: float) -> Problem:
    errors = rng.uniform(0.5, 2, groups)
    y = rng.normal(1, np.hypot(scatter * signal, errors))
    axes = [Axis("mu", -60.0, 60.0, 400), Axis("tau", 0.0, 100.0, 300, crowded=True)]

    def likelihood(mu: np.ndarray, tau: np.ndarray) -> np.ndarray:
        return sum(
            log_normal(value, mu, np.hypot(tau, error)) for value, error in zip(y, errors, strict=True)
        )

    def reference(fineness: float) -> Reference:
        exact = on_grid(axes, likelihood, fineness)
        mu, tau = exact.values["mu"], exact.values["tau"]
        for group in range(min(groups, 5)):
            trust = tau**2 / (tau**2 + errors[group] ** 2)
            draws = np.random.default_rng(group).normal(
                mu + trust * (y[group] - mu), errors[group] * np.sqrt(trust)
            )
            exact.values[f"theta[{group}]"] = draws
        return exact.reference()

    priors = {"theta[unit]": "normal(mu, tau)"} | {axis.name: axis.prior for axis in axes}
    config = {"model": "y = theta[unit]", "noise": "normal(error)", "priors": priors}
    return Problem(config, {"unit": np.arange(groups), "y": y, "error": errors}, reference)


def _normalised(log_density: str, draw, half_range: float) -> Problem:
    """A density of integral 1 that can be drawn from directly, under uniform priors."""

    values = draw(np.random.default_rng(0))
    # Equal priors would make some parameters interchangeable, and so reported in order.
    limits = half_range + np.arange(len(values))

    def reference(_: float) -> Reference:
        inside = (limits > np.abs(list(values.values())).T).all(axis=1)
        return Exact(values, np.where(inside, -np.log(2 * limits).sum(), -np.inf)).reference()

    priors = {name: f"uniform({-limit}, {limit})" for name, limit in zip(values, limits, strict=True)}
    return Problem({"log_likelihood": log_density, "priors": priors}, None, reference)


def _log_normal_text(name: str, mean: object, sd: object) -> str:
    return f"(-0.5 * (({name} - {mean}) / {sd})**2 - log({sd} * sqrt(2 * pi)))"


def banana(rng: Generator, signal: float) -> Problem:
    bend, thickness = round(rng.uniform(0.5, 3), 2), round(rng.uniform(1, 3) / signal**2, 4)

    def draw(rng: Generator) -> dict:
        u = rng.standard_normal(DRAWS)
        return {"u": u, "v": rng.normal(bend * u**2, thickness)}

    return _normalised(
        f"{_log_normal_text('u', 0, 1)} + {_log_normal_text('v', f'{bend} * u**2', thickness)}", draw, 100
    )


def funnel(rng: Generator, signal: float) -> Problem:
    spread, names = round(np.sqrt(signal) / 2, 2), [f"z{index}" for index in range(rng.integers(1, 5))]

    def draw(rng: Generator) -> dict:
        v = rng.normal(0, spread, DRAWS)
        return {"v": v} | {name: rng.normal(0, np.exp(v)) for name in names}

    terms = [_log_normal_text("v", 0, spread), *(_log_normal_text(name, 0, "exp(v)") for name in names)]
    return _normalised(" + ".join(terms), draw, 200)


def ring(rng: Generator, signal: float) -> Problem:
    thickness = round(rng.uniform(0.3, 1) / signal, 3)

    def draw(rng: Generator) -> dict:
        points = rng.normal(3, thickness, DRAWS) * np.exp(2j * np.pi * rng.random(DRAWS))
        return {"u": points.real, "v": points.imag}

    radius = "sqrt(u**2 + v**2)"
    return _normalised(f"{_log_normal_text(radius, 3, thickness)} - log(2 * pi * {radius})", draw, 10)


def unequal_modes(rng: Generator, signal: float) -> Problem:
    """A narrow mode and a broad one of equal mass, apart in every parameter."""
    centres, sds = rng.uniform(-6, 6, (2, 3)).round(2), np.array([1, round(1 / signal, 3)])

    def draw(rng: Generator) -> dict:
        modes = rng.integers(2, size=DRAWS)
        return dict(zip("uvw", rng.normal(centres[modes], sds[modes, None]).T, strict=True))

    terms = [
        " + ".join(_log_normal_text(name, value, sd) for name, value in zip("uvw", centre, strict=True))
        for centre, sd in zip(centres, sds, strict=True)
    ]
    return _normalised(f"log(0.5 * exp({terms[0]}) + 0.5 * exp({terms[1]}))", draw, 10)


KINDS = {
    "poisson_line": poisson_line,
    "poisson_step": poisson_step,
    "outliers_few": partial(outliers, share=0.15),
    "outliers_many": partial(outliers, share=0.45),
    "product": product,
    "hierarchy_small_scatter": partial(hierarchy, groups=6, scatter=0.05),
    "hierarchy_large_scatter": partial(hierarchy, groups=6, scatter=2),
    "hierarchy_three_groups": partial(hierarchy, groups=3, scatter=0.3),
    "hierarchy_many_groups": partial(hierarchy, groups=30, scatter=0.2),
    "banana": banana,
    "funnel": funnel,
    "ring": ring,
    "unequal_modes": unequal_modes,
}
