"""Curves with normal noise. Each generator takes a random stream and the signal's size in noise sds."""

from functools import partial

import numpy as np
from numpy.random import Generator

from known_answers.grids import Axis, Exact, Reference, Regression, log_normal
from known_answers.problem import Problem, in_order, regression_problem, with_priors

FITTED_NOISE = Axis("sigma", 0.1, 20.0, 40, logarithmic=True)
# A normal prior this many times wider than the data allow stands in for a flat one.
_NEARLY_FLAT = 1e6


def observed(rng: Generator, shape: np.ndarray, signal: float, level: float = 0.0) -> np.ndarray:
    """Scale a shape so that its length is `signal`, and add noise of sd 1."""
    return level + signal * shape / np.linalg.norm(shape) + rng.standard_normal(len(shape))


def bump(x: np.ndarray, centre: np.ndarray | float, width: np.ndarray | float) -> np.ndarray:
    return np.exp(-0.5 * np.minimum(((x - centre) / width) ** 2, 400))


def _sinusoid(rng: Generator, signal: float, nights: int, axis: Axis, noise: Axis | float) -> tuple:
    rows = int(rng.integers(20, 50))
    x = np.sort(rng.choice(nights, rows) + rng.normal(0, rng.uniform(0.01, 0.08), rows))
    y = observed(rng, np.sin(2 * np.pi * (rng.uniform(0.05, 1.2) * x + rng.random())), signal, 0.7)

    def columns(value: np.ndarray) -> list:
        angle = 2 * np.pi * x * (1 / value if axis.name == "P" else value)
        return [np.sin(angle), np.cos(angle), 1]

    return x, Regression(y, columns, {"a": 4.0, "b": 4.0, "c": 3.0}, [axis], noise)


def sinusoid(
    rng: Generator, signal: float, nights: int, axis: Axis, noise: Axis | float = FITTED_NOISE
) -> Problem:
    angle = "2 * pi * x / P" if axis.name == "P" else "2 * pi * f * x"
    return regression_problem(
        f"a * sin({angle}) + b * cos({angle}) + c", *_sinusoid(rng, signal, nights, axis, noise)
    )


def phased_sinusoid(rng: Generator, signal: float) -> Problem:
    x, regression = _sinusoid(rng, signal, 40, Axis("f", 0.03, 1.4, 3000), FITTED_NOISE)

    def reference(fineness: float) -> Reference:
        exact = regression.exact(fineness)
        a, b = exact.values.pop("a"), exact.values.pop("b")
        exact.values["A"] = amplitude = np.hypot(a, b)
        polar = np.where(amplitude < 15, -np.log(15 * 2 * np.pi * amplitude), -np.inf)
        return exact.reweighted(polar - log_normal(a, 0, 4) - log_normal(b, 0, 4)).reference()

    problem = regression_problem("A * sin(2 * pi * f * x + phase) + c", x, regression)
    return with_priors(problem, reference, a=None, b=None, A="uniform(0, 15)", phase="angle")


def _positive(exact: Exact, *names: str) -> Exact:
    """Turn normal priors into halfnormal ones."""
    allowed = np.all([exact.values[name] > 0 for name in names], axis=0)
    return exact.reweighted(np.where(allowed, len(names) * np.log(2), -np.inf))


def line(rng: Generator, signal: float, positive: bool = False, origin: float = 0.0) -> Problem:
    rows, width = int(rng.integers(300, 900)), round(rng.uniform(0.6, 2), 2)
    x = origin + np.arange(rows, dtype=float)
    y = observed(rng, bump(x, rng.uniform(x[0], x[-1]), width), signal, 2)
    axes = [Axis("centre", origin, origin + rows, 8 * rows)]
    regression = Regression(
        y, lambda centre: [bump(x, centre, width), 1], {"h": 8.0, "c": 5.0}, axes, FITTED_NOISE
    )
    problem = regression_problem(f"c + h * exp(-0.5 * ((x - centre) / {width})**2)", x, regression)
    if not positive:
        return problem
    return with_priors(
        problem, lambda fineness: _positive(regression.exact(fineness), "h").reference(), h="halfnormal(8)"
    )


def line_of_unknown_width(rng: Generator, signal: float) -> Problem:
    x = np.arange(150.0)
    y = observed(rng, bump(x, rng.uniform(10, 140), rng.uniform(0.8, 3)), signal, 2)
    axes = [Axis("centre", 0.0, 150.0, 600), Axis("w", 0.5, 30.0, 30, logarithmic=bool(rng.integers(2)))]
    regression = Regression(y, lambda centre, w: [bump(x, centre, w), 1], {"h": 8.0, "c": 5.0}, axes, 1.0)
    return regression_problem("c + h * exp(-0.5 * ((x - centre) / w)**2)", x, regression)


def decay(
    rng: Generator, signal: float, longest: float, rows: int = 30, x_unit: float = 1.0, y_unit: float = 1.0
) -> Problem:
    """The fall of the curve is what is marginal, so a long plateau in tau can rival the peak."""
    x = np.linspace(0, 10, rows)
    y = observed(rng, (shape := np.exp(-x / rng.uniform(2, 30))), 0) + signal * shape / np.sqrt(
        rows * shape.var()
    )
    x, y = x * x_unit, y * y_unit
    axes = [Axis("tau", 0.0, longest * x_unit, 500, crowded=True)]
    noise = Axis("sigma", 0.1 * y_unit, 20 * y_unit, 60, logarithmic=True)
    regression = Regression(y, lambda tau: [np.exp(-x / tau)], {"A": 30 * y_unit}, axes, noise)
    return regression_problem("A * exp(-x / tau)", x, regression)


def decay_with_offset(rng: Generator, signal: float) -> Problem:
    x = np.linspace(0, 10, 40)
    y = observed(rng, np.exp(-x / rng.uniform(1, 10)), 2 * signal, 3)
    axes = [Axis("tau", 1e-3, 1e5, 2000, logarithmic=True)]
    regression = Regression(
        y, lambda tau: [np.exp(-x / tau), 1], {"A": 100.0, "c": 100.0}, axes, FITTED_NOISE
    )
    return regression_problem("A * exp(-x / tau) + c", x, regression)


def saturation(rng: Generator, signal: float) -> Problem:
    x = np.geomspace(0.1, 10, 12)
    y = observed(rng, x / (10 ** rng.uniform(0, 1.5) + x), 3 * signal)
    axes = [Axis("K", 0.0, 1e4, 1000, crowded=True)]
    regression = Regression(y, lambda half: [x / (half + x)], {"V": 1e4}, axes, FITTED_NOISE)
    return regression_problem("V * x / (K + x)", x, regression)


def _two_components(formula: str, x: np.ndarray, regression: Regression, positive: bool) -> Problem:
    components = [
        (axis.name, height) for axis, height in zip(regression.axes, regression.prior_sds, strict=True)
    ]

    def reference(fineness: float) -> Reference:
        exact = regression.exact(fineness)
        exact = _positive(exact, *regression.prior_sds) if positive else exact
        return exact._replace(values=in_order(exact.values, components)).reference()

    priors = {name: f"halfnormal({sd})" for name, sd in regression.prior_sds.items() if positive}
    problem = regression_problem(formula, x, regression)._replace(exchangeable=components)
    return with_priors(problem, reference, **priors)


def two_peaks(rng: Generator, signal: float, second: float, positive: bool = False) -> Problem:
    """`second` is the height of the second true peak, relative to the first."""
    x = np.linspace(0, 20, 50)
    y = observed(
        rng, bump(x, rng.uniform(3, 17), 0.8) + second * bump(x, rng.uniform(3, 17), 0.8), 1.5 * signal
    )
    axes = [Axis("m1", 0.0, 20.0, 150), Axis("m2", 0.0, 20.0, 150)]
    regression = Regression(
        y, lambda *centres: [bump(x, centre, 0.8) for centre in centres], {"h1": 10.0, "h2": 10.0}, axes, 1.0
    )
    formula = "h1 * exp(-0.5 * ((x - m1) / 0.8)**2) + h2 * exp(-0.5 * ((x - m2) / 0.8)**2)"
    return _two_components(formula, x, regression, positive)


def biexponential(rng: Generator, signal: float, positive: bool = False) -> Problem:
    x = np.linspace(0, 15, 50)
    y = observed(rng, np.exp(-x / 1.5) + np.exp(-x / rng.uniform(2, 5)), 30 * signal)
    axes = [Axis(name, 0.1, 50.0, 150, logarithmic=True) for name in ("tau1", "tau2")]
    sds = dict.fromkeys(("A1", "A2"), 20.0 * signal)
    regression = Regression(y, lambda *taus: [np.exp(-x / tau) for tau in taus], sds, axes, 1.0)
    return _two_components("A1 * exp(-x / tau1) + A2 * exp(-x / tau2)", x, regression, positive)


def step(rng: Generator, signal: float) -> Problem:
    x = np.sort(rng.uniform(0, 100, int(rng.integers(30, 300))))
    y = observed(rng, x > rng.uniform(30, 90), 1.5 * signal)
    axes = [Axis("x0", 0.0, 100.0, 200, breaks=x)]
    regression = Regression(
        y, lambda x0: [x < x0, x >= x0], {"early": 10.0, "late": 10.0}, axes, FITTED_NOISE
    )
    return regression_problem("where(x < x0, early, late)", x, regression)


def hinge(rng: Generator, signal: float) -> Problem:
    x = np.sort(rng.uniform(0, 10, 40))
    y = observed(rng, np.maximum(x - rng.uniform(3, 8), 0), 2 * signal, 1)
    regression = Regression(
        y,
        lambda x0: [np.maximum(x - x0, 0), 1],
        {"slope": 20.0, "c": 10.0},
        [Axis("x0", 0.0, 10.0, 1000)],
        FITTED_NOISE,
    )
    return regression_problem("c + slope * where(x > x0, x - x0, 0)", x, regression)


def sigmoid(rng: Generator, signal: float) -> Problem:
    x = np.linspace(0, 10, 25)
    y = observed(rng, 1 / (1 + np.exp((rng.uniform(3, 11) - x) / rng.uniform(0.1, 1))), 2 * signal)
    axes = [Axis("x0", -5.0, 20.0, 400), Axis("w", 0.03, 10.0, 60, logarithmic=True)]
    regression = Regression(y, lambda x0, w: [1 / (1 + np.exp((x0 - x) / w))], {"top": 30.0}, axes, 1.0)
    return regression_problem("top / (1 + exp((x0 - x) / w))", x, regression)


def flat_polynomial(
    rng: Generator, signal: float, degree: int, rows: int, origin: float, span: float
) -> Problem:
    """Solved in a centred variable, where it is well conditioned, and then expanded."""
    centred = np.linspace(-1, 1, rows)
    y = observed(rng, np.polyval(rng.standard_normal(degree + 1), centred), signal)
    names, powers = [f"c{power}" for power in range(degree + 1)], range(degree + 1)
    noise = Axis("sigma", 1e-3, 1e4, 1000, logarithmic=True)
    regression = Regression(
        y, lambda: [centred**power for power in powers], dict.fromkeys(names, _NEARLY_FLAT), [], noise
    )

    def reference(fineness: float) -> Reference:
        exact, variable = regression.exact(fineness), np.polynomial.Polynomial([-origin / span, 1 / span])
        expansion = np.array([np.pad((variable**power).coef, (0, degree - power)) for power in powers])
        exact.values.update(zip(names, expansion.T @ [exact.values[name] for name in names], strict=True))
        return exact.reference(proper=False)

    formula = " + ".join(["c0", *(f"c{power} * x**{power}" for power in powers[1:])])
    problem = regression_problem(formula, origin + span * centred, regression)
    return with_priors(problem, reference, sigma="jeffreys", **dict.fromkeys(names, "flat"))


def wide_priors(rng: Generator, signal: float, flat: bool) -> Problem:
    x = np.linspace(1, 10, 30)
    y = observed(rng, x ** rng.uniform(-1.5, 1.5), 10 * signal)
    noise = Axis("sigma", 1e-9, 1e9, 400, logarithmic=True)
    # With wide priors on the amplitude, a steep power that fits one end point has a huge prior volume.
    regression = Regression(y, lambda power: [x**power], {"A": 1e9}, [Axis("p", -30.0, 30.0, 3000)], noise)
    problem = regression_problem("A * x**p", x, regression)
    if not flat:
        return problem
    return with_priors(
        problem,
        lambda fineness: regression.exact(fineness).reference(proper=False),
        A="flat",
        sigma="jeffreys",
    )


KINDS = {
    "aliased_frequency": partial(sinusoid, nights=40, axis=Axis("f", 0.03, 2.2, 5000)),
    "aliased_phase": phased_sinusoid,
    "aliased_period": partial(sinusoid, nights=40, axis=Axis("P", 0.6, 50.0, 20_000, crowded=True)),
    "nightly_frequency": partial(sinusoid, nights=700, axis=Axis("f", 0.002, 1.6, 60_000), noise=1.0),
    "nightly_log_frequency": partial(sinusoid, nights=300, axis=Axis("f", 0.01, 1.6, 80_000, True)),
    "nightly_log_period": partial(sinusoid, nights=300, axis=Axis("P", 0.7, 200.0, 80_000, True)),
    "line": line,
    "line_positive": partial(line, positive=True),
    "line_absent": lambda rng, _: line(rng, 0, positive=bool(rng.integers(2))),
    "line_unix_time": partial(line, origin=1.7e9),
    "line_unknown_width": line_of_unknown_width,
    "decay_plateau": lambda rng, signal: decay(rng, signal, float(10 ** rng.integers(3, 9))),
    "decay_few_rows": partial(decay, longest=100, rows=4),
    "decay_against_bound": partial(decay, longest=5),
    "decay_tiny_units": partial(decay, longest=300, x_unit=1e-15, y_unit=1e-23),
    "decay_huge_units": partial(decay, longest=300, x_unit=1e17, y_unit=1e30),
    "decay_with_offset": decay_with_offset,
    "saturation": saturation,
    "two_peaks": partial(two_peaks, second=0.7),
    "peak_too_many": partial(two_peaks, second=0),
    "peak_too_many_positive": partial(two_peaks, second=0, positive=True),
    "biexponential": biexponential,
    "biexponential_positive": partial(biexponential, positive=True),
    "step": step,
    "hinge": hinge,
    "sigmoid": sigmoid,
    "flat_calendar_cubic": partial(flat_polynomial, degree=3, rows=40, origin=2005.0, span=15.0),
    "flat_unix_line": partial(flat_polynomial, degree=1, rows=20, origin=1.7e9, span=600.0),
    "flat_few_rows": partial(flat_polynomial, degree=1, rows=5, origin=1.0, span=1.0),
    "flat_power_law": partial(wide_priors, flat=True),
    "wide_power_law": partial(wide_priors, flat=False),
}
