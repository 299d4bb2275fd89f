"""Simulated fits with many modes. Each generator takes a random stream and the signal's size in noise sds.

Only the true values are known, not the posterior. The formulas are valid Python too, so the data are made
without mcfit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

_NAMESPACE = {name: getattr(np, name) for name in ("sin", "cos", "exp", "sqrt", "where", "mod", "abs", "pi")}
_NAMESPACE |= {"max": np.maximum, "tanh": np.tanh}
FITTED_NOISE = {"sigma": "loguniform(0.1, 10)"}


class Simulated(NamedTuple):
    config: dict[str, Any]
    data: dict[str, np.ndarray]
    truth: dict[str, float]  # by reported name


KINDS: dict[str, Callable[[Generator, float], Simulated]] = {}


def kind(generator: Callable[[Generator, float], Simulated]) -> Callable[[Generator, float], Simulated]:
    KINDS[generator.__name__] = generator
    return generator


def simulated(
    rng: Generator,
    formula: str,
    columns: dict[str, np.ndarray],
    noise: str = "normal(1)",
    constraints: tuple[str, ...] = (),
    **parameters: tuple[str, Any],
) -> Simulated:
    """Each parameter is its prior and its true value. An array is one value for each group of column g."""
    priors, truth, values = {}, {}, dict(columns)
    for name, (prior, value) in parameters.items():
        if np.ndim(value):
            priors[f"{name}[g]"], values[name] = prior, value[columns["g"]]
            truth |= {f"{name}[{group}]": float(one) for group, one in enumerate(value)}
        else:
            priors[name], values[name], truth[name] = prior, value, float(value)
    curve = eval(formula, _NAMESPACE, values)
    if noise == "poisson":
        y = rng.poisson(curve)
    else:
        y = curve + (rng.standard_t(4, len(curve)) if "student" in noise else rng.standard_normal(len(curve)))
    if "sigma" in noise:
        priors, truth = priors | FITTED_NOISE, truth | {"sigma": 1.0}
    config = {"model": f"y = {formula}", "noise": noise, "priors": priors, "constraints": list(constraints)}
    return Simulated(config, columns | {"y": y}, truth)


def uniform(rng: Generator, low: float, high: float, groups: int | None = None) -> tuple[str, Any]:
    return f"uniform({low!r}, {high!r})", rng.uniform(low, high, groups)


def loguniform(rng: Generator, low: float, high: float, groups: int | None = None) -> tuple[str, Any]:
    return f"loguniform({low!r}, {high!r})", low * (high / low) ** rng.random(groups)


def angle(rng: Generator, groups: int | None = None) -> tuple[str, Any]:
    return "angle", rng.uniform(-np.pi, np.pi, groups)


def height(value: Any) -> tuple[str, Any]:
    return "uniform(0, 30)", np.minimum(value, 29)


def level(rng: Generator, groups: int | None = None) -> tuple[str, Any]:
    return "normal(0, 5)", rng.normal(0, 2, groups)


def nightly(rng: Generator, rows: int, nights: int) -> np.ndarray:
    return np.sort(rng.choice(nights, rows) + rng.normal(0, rng.uniform(0.02, 0.1), rows))


def wave_height(signal: Any, rows: int) -> tuple[str, Any]:
    return height(signal * np.sqrt(2 / rows))


def in_groups(groups: int, x: np.ndarray) -> dict[str, np.ndarray]:
    return {"g": np.repeat(np.arange(groups), len(x)), "x": np.tile(x, groups)}


# Coupled frequencies and epochs


@kind
def harmonics(rng: Generator, signal: float) -> Simulated:
    x = nightly(rng, rows := int(rng.integers(30, 70)), 120)
    return simulated(
        rng,
        "c + A * sin(2 * pi * f * x + p) + B * sin(4 * pi * f * x + q)",
        {"x": x},
        "normal(sigma)",
        c=level(rng),
        f=uniform(rng, 0.02, 1.3),
        A=wave_height(signal, rows),
        p=angle(rng),
        B=wave_height(signal * rng.uniform(0.3, 1), rows),
        q=angle(rng),
    )


@kind
def three_tones(rng: Generator, signal: float) -> Simulated:
    x, tones = np.sort(rng.uniform(0, 60, rows := int(rng.integers(50, 90)))), {}
    for tone, share in enumerate((1.5, 1.2, 0.8)):
        tones |= {f"A{tone}": wave_height(share * signal, rows)}
        tones |= {f"f{tone}": uniform(rng, 0.05, 1.5), f"p{tone}": angle(rng)}
    formula = " + ".join(f"A{tone} * sin(2 * pi * f{tone} * x + p{tone})" for tone in range(3))
    return simulated(rng, formula, {"x": x}, **tones)


@kind
def julian_phase(rng: Generator, signal: float) -> Simulated:
    """The phase refers to a time long before the data."""
    x = 2_459_000 + nightly(rng, rows := int(rng.integers(30, 60)), 150)
    return simulated(
        rng,
        "c + A * sin(2 * pi * f * x + p)",
        {"x": x},
        c=level(rng),
        A=wave_height(signal, rows),
        f=uniform(rng, 0.01, 1.2),
        p=angle(rng),
    )


@kind
def period_and_epoch(rng: Generator, signal: float) -> Simulated:
    x = nightly(rng, rows := int(rng.integers(50, 100)), 300)
    return simulated(
        rng,
        "zero + K * sin(2 * pi * (x - epoch) / P)",
        {"x": x, "g": np.arange(rows) % 3},
        "normal(sigma)",
        zero=level(rng, 3),
        K=wave_height(signal, rows),
        P=loguniform(rng, 1.5, 100),
        epoch=uniform(rng, 0, 8),
    )


@kind
def vibrato(rng: Generator, signal: float) -> Simulated:
    x = np.sort(rng.uniform(0, 20, rows := 80))
    return simulated(
        rng,
        "A * sin(2 * pi * f * x + depth * sin(2 * pi * rate * x) + p)",
        {"x": x},
        A=wave_height(1.3 * signal, rows),
        f=uniform(rng, 0.5, 2),
        depth=uniform(rng, 0, 3),
        rate=uniform(rng, 0.05, 0.3),
        p=angle(rng),
    )


@kind
def ringdown(rng: Generator, signal: float) -> Simulated:
    return simulated(
        rng,
        "where(x > onset, A * exp(-abs(x - onset) / tau) * sin(2 * pi * f * (x - onset)), 0)",
        {"x": np.linspace(0, 50, 250)},
        A=height(signal / 2),
        onset=uniform(rng, 0, 40),
        tau=loguniform(rng, 2, 10),
        f=uniform(rng, 0.2, 2),
    )


@kind
def box_transit(rng: Generator, signal: float) -> Simulated:
    return simulated(
        rng,
        "c - where(mod(x - epoch, P) < length, depth, 0)",
        {"x": np.sort(rng.uniform(0, 30, 300))},
        c=level(rng),
        depth=height(signal / 4),
        P=uniform(rng, 3, 9),
        epoch=uniform(rng, 0, 3),
        length=uniform(rng, 0.2, 0.6),
    )


@kind
def pulse_train(rng: Generator, signal: float) -> Simulated:
    return simulated(
        rng,
        "b + h * exp(12 * (cos(2 * pi * (x - epoch) / P) - 1))",
        {"x": np.arange(200.0)},
        "poisson",
        b=("uniform(0.5, 20)", 4.0),
        h=height(signal / 1.5),
        P=uniform(rng, 8, 40),
        epoch=uniform(rng, 0, 8),
    )


# Positions


@kind
def doublet(rng: Generator, signal: float) -> Simulated:
    return simulated(
        rng,
        "c + h * (exp(-0.5 * (x - centre)**2) + 0.6 * exp(-0.5 * (x - centre - split)**2))",
        {"x": np.arange(300.0)},
        "normal(sigma)",
        c=level(rng),
        h=height(signal / 1.4),
        centre=uniform(rng, 0, 250),
        split=uniform(rng, 3, 50),
    )


@kind
def two_stars(rng: Generator, signal: float) -> Simulated:
    u, v = (axis.ravel() for axis in np.mgrid[:16.0, :16.0])
    stars = {f"{axis}{star}": uniform(rng, 0, 15) for star in (1, 2) for axis in "uv"}
    formula = " + ".join(f"h{star} * exp(-((u - u{star})**2 + (v - v{star})**2) / 2)" for star in (1, 2))
    heights = {"h1": height(2 * signal), "h2": height(signal * rng.uniform(0.5, 1.2))}
    return simulated(
        rng, f"b + {formula}", {"u": u, "v": v}, "poisson", b=("uniform(0.5, 20)", 3.0), **stars, **heights
    )


@kind
def unlike_peaks(rng: Generator, signal: float) -> Simulated:
    """Any of three shapes may take any of three peaks."""
    return simulated(
        rng,
        "h1 * exp(-0.5 * ((x - m1) / 2)**2) + h2 / (1 + ((x - m2) / 2)**2)"
        " + h3 * max(1 - abs(x - m3) / 5, 0)",
        {"x": np.arange(100.0)},
        **{f"h{peak}": height(signal * rng.uniform(0.5, 1)) for peak in (1, 2, 3)},
        **{f"m{peak}": uniform(rng, 0, 100) for peak in (1, 2, 3)},
    )


@kind
def faint_lines(rng: Generator, signal: float) -> Simulated:
    """Six strong lines in windows of their own, and two faint ones that may be anywhere."""
    lines: dict[str, tuple[str, Any]] = {}
    for line in range(6):
        lines |= {f"h{line}": height(rng.uniform(10, 25)), f"w{line}": uniform(rng, 1, 2.5)}
        lines |= {f"m{line}": uniform(rng, 40 * line + 15, 40 * line + 25)}
    for line in (6, 7):
        lines |= {f"h{line}": height(signal / 2.5), f"m{line}": uniform(rng, 0, 240)}
    widths = [*(f"w{line}" for line in range(6)), 1.2, 1.2]
    terms = [f"h{line} * exp(-0.5 * ((x - m{line}) / {width})**2)" for line, width in enumerate(widths)]
    return simulated(rng, " + ".join(["c", *terms]), {"x": np.arange(240.0)}, c=level(rng), **lines)


# Steps


def _staircase(levels: list[str]) -> str:
    formula = levels[-1]
    for step in reversed(range(1, len(levels))):
        formula = f"where(x < c{step}, {levels[step - 1]}, {formula})"
    return formula


def _change_points(rng: Generator, count: int, end: float) -> dict[str, Any]:
    places = np.sort(rng.uniform(0, end, count))
    order = " < ".join(f"c{step + 1}" for step in range(count))
    points = {f"c{step + 1}": (f"uniform(0, {end})", place) for step, place in enumerate(places)}
    return points | {"constraints": (order,)}


@kind
def level_steps(rng: Generator, signal: float) -> Simulated:
    count = int(rng.integers(2, 6))
    levels = {f"m{step}": ("normal(0, 5)", rng.normal(0, signal / 5)) for step in range(count + 1)}
    columns, steps = {"x": np.arange(200.0)}, _change_points(rng, count, 199)
    return simulated(rng, _staircase(list(levels)), columns, "normal(sigma)", **levels, **steps)


@kind
def rate_steps(rng: Generator, signal: float) -> Simulated:
    count = int(rng.integers(2, 4))
    rates = {f"r{step}": ("exponential(0.2)", 4 * rng.lognormal(0, signal / 12)) for step in range(count + 1)}
    columns, steps = {"x": np.arange(120.0)}, _change_points(rng, count, 119)
    return simulated(rng, _staircase(list(rates)), columns, "poisson", **rates, **steps)


@kind
def broken_line(rng: Generator, signal: float) -> Simulated:
    bends = {f"s{bend}": ("normal(0, 3)", rng.normal(0, signal / 8)) for bend in range(3)}
    return simulated(
        rng,
        "a + s0 * x + s1 * max(x - c1, 0) + s2 * max(x - c2, 0)",
        {"x": np.sort(rng.uniform(0, 20, 60))},
        "student_t(4, sigma)",
        a=level(rng),
        **bends,
        **_change_points(rng, 2, 20),
    )


# Groups


def _population(rng: Generator, groups: int, centre: float, spread: float) -> tuple[dict, tuple[str, Any]]:
    """Return the priors of mu and tau, and of the members that scatter around them."""
    mu, tau = rng.normal(centre, spread / 2), spread * rng.uniform(0.1, 0.6)
    shared = {"mu": (f"normal({centre}, {spread})", mu), "tau": (f"halfnormal({spread})", tau)}
    return shared, ("normal(mu, tau)", rng.normal(mu, tau, groups))


@kind
def step_per_group(rng: Generator, signal: float) -> Simulated:
    shared, onset = _population(rng, groups := int(rng.integers(5, 25)), 20, 6)
    columns = in_groups(groups, np.arange(40.0))
    return simulated(rng, "where(x > onset, h, 0)", columns, onset=onset, h=height(signal / 7), **shared)


@kind
def frequency_per_group(rng: Generator, signal: float) -> Simulated:
    groups = int(rng.integers(4, 10))
    return simulated(
        rng,
        "A * sin(2 * pi * f * x + p)",
        in_groups(groups, nightly(rng, 25, 20)),
        A=wave_height(signal, 25),
        f=uniform(rng, 0.1, 1.4, groups),
        p=angle(rng, groups),
    )


@kind
def phase_per_group(rng: Generator, signal: float) -> Simulated:
    groups = int(rng.integers(4, 12))
    return simulated(
        rng,
        "A * sin(2 * pi * f * x + p)",
        in_groups(groups, nightly(rng, 20, 30)),
        "normal(sigma)",
        A=wave_height(signal / 1.5, 20),
        f=uniform(rng, 0.05, 1.3),
        p=angle(rng, groups),
    )


@kind
def peak_per_group(rng: Generator, signal: float) -> Simulated:
    shared, centre = _population(rng, groups := int(rng.integers(5, 20)), 25, 8)
    return simulated(
        rng,
        "h * exp(-0.5 * ((x - centre) / w)**2)",
        in_groups(groups, np.arange(50.0)),
        h=height(signal / 2 * rng.uniform(0.2, 1.2, groups)),
        centre=centre,
        w=uniform(rng, 1, 3),
        **shared,
    )


@kind
def sign_per_group(rng: Generator, signal: float) -> Simulated:
    """Only a square is measured, so each group's sign is open, and so is the population's."""
    shared, a = _population(rng, groups := int(rng.integers(5, 40)), 0.5, 3)
    columns = in_groups(groups, np.linspace(0, signal / 4, 6))
    return simulated(rng, "b + x * a**2", columns, "normal(sigma)", a=a, b=level(rng), **shared)


@kind
def rise_and_fall(rng: Generator, signal: float) -> Simulated:
    """The two rates can change places, in one group or in all."""
    groups = int(rng.integers(4, 16))
    rates = {}
    for name, centre in (("u", -1.5), ("v", 0.0)):
        rates |= {f"mu_{name}": ("normal(-0.5, 1.5)", centre), f"tau_{name}": ("halfnormal(0.5)", 0.25)}
        rates |= {name: (f"lognormal(mu_{name}, tau_{name})", rng.lognormal(centre, 0.25, groups))}
    rates["mu_v"] = ("normal(0, 1.5)", 0.0)
    return simulated(
        rng,
        "h * (exp(-u * x) - exp(-v * x)) / (v - u)",
        in_groups(groups, np.geomspace(0.2, 15, 8)),
        h=("uniform(0, 100)", 3 * signal),
        **rates,
    )
