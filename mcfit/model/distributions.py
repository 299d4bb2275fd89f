"""Each distribution, written once as formulas. It serves as prior, as noise and as `name_pdf`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mcfit.formula.parser import expand
from mcfit.formula.tree import Node

Draw = Callable[..., Any]  # (rng, shape, *arguments)


class Distribution(NamedTuple):
    """The formulas use the argument names, and `x` for the value."""

    name: str
    arguments: tuple[str, ...]
    description: str
    log_density: str  # normalised, and needed only between `lower` and `upper`
    draw: Draw | None = None  # None if improper
    log_below: str = ""  # log P(X <= x)
    log_above: str = ""  # log P(X >= x)
    lower: str = "-inf"
    upper: str = "inf"
    positive: tuple[str, ...] = ()
    # Pairs (u, w) such that the Fisher information is the sum of w² ∇u ∇uᵀ, at least roughly.
    information: tuple[tuple[str, str], ...] = ()
    location_and_scale: tuple[str, str] | None = None
    logarithmic: bool = False  # whether log x is the natural variable

    def tree(self, formula: str, arguments: tuple[Node, ...], **more: Node) -> Node:
        return expand(formula, **dict(zip(self.arguments, arguments, strict=True)), **more)


def _gaussian(z: str, sd: str) -> str:
    return f"-0.5 * ({z})^2 - (log({sd}) + 0.5 * log(2 * pi))"


_LOG_Z = "(log(x) - mean_of_log) / sd_of_log"
_T = "(x - centre) / scale"


def _count_times_log(count: str, value: str) -> str:
    """Keeps 0 * log(0) at zero. What is added depends on the data alone, so it is computed once."""
    return f"({count}) * log({value} + (({count}) == 0) * 1e-300)"


_ALL = (
    Distribution(
        "uniform",
        ("low", "high"),
        "equally likely between the bounds",
        "-log(high - low)",
        lambda rng, shape, low, high: low + (high - low) * rng.random(shape),
        "log((x - low) / (high - low))",
        "log((high - x) / (high - low))",
        lower="low",
        upper="high",
    ),
    Distribution(
        "loguniform",
        ("low", "high"),
        "every decade between the bounds is equally likely",
        "-log(x) - log(log(high) - log(low))",
        lambda rng, shape, low, high: np.exp(np.log(low) + (np.log(high) - np.log(low)) * rng.random(shape)),
        "log(log(x / low) / log(high / low))",
        "log(log(high / x) / log(high / low))",
        lower="low",
        upper="high",
        positive=("low",),
        logarithmic=True,
    ),
    Distribution(
        "normal",
        ("mean", "sd"),
        "Gaussian",
        _gaussian("(x - mean) / sd", "sd"),
        lambda rng, shape, mean, sd: mean + sd * rng.standard_normal(shape),
        "log_ndtr((x - mean) / sd)",
        "log_ndtr((mean - x) / sd)",
        positive=("sd",),
        information=(("x - mean", "1 / sd"), ("sd", "sqrt(2) / sd")),
        location_and_scale=("mean", "sd"),
    ),
    Distribution(
        "lognormal",
        ("mean_of_log", "sd_of_log"),
        "the logarithm is Gaussian",
        _gaussian(_LOG_Z, "sd_of_log") + " - log(x)",
        lambda rng, shape, mean, sd: np.exp(mean + sd * rng.standard_normal(shape)),
        f"log_ndtr({_LOG_Z})",
        f"log_ndtr(-{_LOG_Z})",
        lower="0",
        positive=("sd_of_log",),
        information=(("log(x) - mean_of_log", "1 / sd_of_log"), ("sd_of_log", "sqrt(2) / sd_of_log")),
        location_and_scale=("mean_of_log", "sd_of_log"),
        logarithmic=True,
    ),
    Distribution(
        "halfnormal",
        ("sd",),
        "the positive half of a Gaussian around zero",
        _gaussian("x / sd", "sd / 2"),
        lambda rng, shape, sd: sd * np.abs(rng.standard_normal(shape)),
        "log(erf(x / sd / sqrt(2)))",
        "log(2) + log_ndtr(-x / sd)",
        lower="0",
        positive=("sd",),
        information=(("x", "1 / sd"), ("sd", "sqrt(2) / sd")),
    ),
    Distribution(
        "cauchy",
        ("centre", "half_width"),
        "Breit-Wigner, with very heavy tails",
        "-log1p(((x - centre) / half_width)^2) - log(pi * half_width)",
        lambda rng, shape, centre, width: centre + width * rng.standard_cauchy(shape),
        "log(arctan2(half_width, centre - x) / pi)",
        "log(arctan2(half_width, x - centre) / pi)",
        positive=("half_width",),
        information=(("x - centre", "sqrt(0.5) / half_width"), ("half_width", "sqrt(0.5) / half_width")),
        location_and_scale=("centre", "half_width"),
    ),
    Distribution(
        "halfcauchy",
        ("scale",),
        "the positive half of a Cauchy around zero",
        "-log1p((x / scale)^2) - log(pi * scale / 2)",
        lambda rng, shape, scale: scale * np.abs(rng.standard_cauchy(shape)),
        "log(2 * arctan2(x, scale) / pi)",
        "log(2 * arctan2(scale, x) / pi)",
        lower="0",
        positive=("scale",),
        information=(("x", "sqrt(0.5) / scale"), ("scale", "sqrt(0.5) / scale")),
    ),
    Distribution(
        "student_t",
        ("nu", "centre", "scale"),
        "like a Gaussian, with heavier tails for small nu",
        f"-(nu + 1) / 2 * log1p(({_T})^2 / nu) + (log_rising(nu / 2, 0.5) - log(scale * sqrt(pi * nu)))",
        lambda rng, shape, nu, centre, scale: centre + scale * rng.standard_t(nu, shape),
        f"log(stdtr(nu, {_T}))",
        f"log(stdtr(nu, -{_T}))",
        positive=("nu", "scale"),
        information=(
            ("x - centre", "sqrt((nu + 1) / (nu + 3)) / scale"),
            # A smaller scale makes up for heavier tails, so the two are correlated (Lange et al. 1989).
            ("log(scale) + log1p(1 / nu)", "sqrt(2 * nu / (nu + 3))"),
            ("nu", "1.22 / (nu * (nu + 1.1))"),
        ),
        location_and_scale=("centre", "scale"),
    ),
    Distribution(
        "exponential",
        ("rate",),
        "positive, with mean 1 / rate",
        "log(rate) - rate * x",
        lambda rng, shape, rate: rng.standard_exponential(shape) / rate,
        "log(-expm1(-rate * x))",
        "-rate * x",
        lower="0",
        positive=("rate",),
        information=(("x", "rate"), ("rate", "1 / rate")),
    ),
    Distribution(
        "gamma",
        ("shape", "rate"),
        "positive, with mean shape / rate",
        "(shape - 1) * log(x) - rate * x + (shape * log(rate) - lgamma(shape))",
        lambda rng, size, shape, rate: rng.standard_gamma(shape, size) / rate,
        "log(gammainc(shape, rate * x))",
        "log(gammaincc(shape, rate * x))",
        lower="0",
        positive=("shape", "rate"),
        information=(("log(x * rate / shape)", "sqrt(shape)"), ("shape", "sqrt(0.6) / shape")),
        logarithmic=True,
    ),
    Distribution(
        "beta",
        ("a", "b"),
        "between 0 and 1, with mean a / (a + b)",
        "(a - 1) * log(x) + (b - 1) * log1p(-x) + (lgamma(a + b) - lgamma(a) - lgamma(b))",
        lambda rng, shape, a, b: rng.beta(a, b, shape),
        "log(betainc(a, b, x))",
        "log(betainc(b, a, 1 - x))",
        lower="0",
        upper="1",
        positive=("a", "b"),
        information=(("logit(x) - log(a / b)", "sqrt(a * b / (a + b))"), ("a + b", "sqrt(0.6) / (a + b)")),
    ),
    Distribution(
        "angle",
        (),
        "uniform on the circle, in radians",
        "-log(2 * pi)",
        lambda rng, shape: rng.uniform(-np.pi, np.pi, shape),
    ),
    Distribution("flat", (), "any value (improper)", "0"),
    Distribution("positive", (), "any positive value (improper)", "0", lower="0"),
    Distribution(
        "jeffreys", (), "1 / x: any positive scale (improper)", "-log(x)", lower="0", logarithmic=True
    ),
)
PRIORS = {distribution.name: distribution for distribution in _ALL}
# What loguniform means between negative bounds.
NEGATIVE_LOGUNIFORM = Distribution(
    "loguniform",
    ("low", "high"),
    "every decade between the bounds is equally likely",
    "-log(-x) - log(log(-low) - log(-high))",
    lambda rng, shape, low, high: -np.exp(rng.uniform(np.log(-high), np.log(-low), shape)),
    "log(log(low / x) / log(low / high))",
    "log(log(x / high) / log(low / high))",
    lower="low",
    upper="high",
)

POISSON = Distribution(
    "poisson",
    ("mean",),
    "counts",
    _count_times_log("x", "mean") + " - mean - lgamma(x + 1)",
    lambda rng, shape, mean: rng.poisson(mean, shape),
    "log(gammaincc(x + 1, mean))",
    "where(x > 0, log(gammainc(x, mean)), 0)",
    information=(("mean", "1 / sqrt(mean)"),),
)
NEGATIVE_BINOMIAL = Distribution(
    "negative_binomial",
    ("mean", "phi"),
    "counts with variance mean + mean² / phi",
    _count_times_log("x", "mean")
    + " - x * log(phi) - (x + phi) * log1p(mean / phi) + log_rising(phi, x) - lgamma(x + 1)",
    lambda rng, shape, mean, phi: rng.negative_binomial(phi, phi / (phi + mean), shape),
    "log(betainc(phi, x + 1, phi / (phi + mean)))",
    "where(x > 0, log(betainc(x, phi, mean / (phi + mean))), 0)",
    positive=("phi",),
    information=(
        ("mean", "1 / sqrt(mean + mean^2 / phi)"),
        ("phi", "sqrt(0.5) * mean / (phi * (phi + mean))"),
    ),
)
BINOMIAL = Distribution(
    "binomial",
    ("n", "p"),
    "successes out of n trials",
    f"{_count_times_log('x', 'p')} + {_count_times_log('round(n - x)', '1 - p')}"
    " + (lgamma(n + 1) - lgamma(x + 1) - lgamma(n - x + 1))",
    lambda rng, shape, n, p: rng.binomial(np.rint(n).astype(np.int64), p, shape),
    "where(x < n, log(betainc(n - x, x + 1, 1 - p)), 0)",
    "where(x > 0, log(betainc(x, n - x + 1, p)), 0)",
    information=(("p", "sqrt(n / (p * (1 - p)))"),),
)


def density(distribution: Distribution, x: Node, arguments: tuple[Node, ...]) -> Node:
    """Build `name_pdf(x, ...)`, which is zero outside the support."""
    formula = distribution.log_density
    if distribution.lower != "-inf":
        below = "<=" if distribution.name == "lognormal" else "<"
        formula = f"where(x {below} {distribution.lower} or x > {distribution.upper}, -inf, {formula})"
    # With exp outermost, log(name_pdf(...)) cancels it, and far tails do not underflow.
    return distribution.tree(f"exp({formula})", arguments, x=x)


def cumulative(distribution: Distribution, x: Node, arguments: tuple[Node, ...]) -> Node:
    """Build `name_cdf(x, ...)`, which is 0 below the support and 1 above it."""
    formula = distribution.log_below
    if distribution.lower != "-inf":
        formula = f"where(x <= {distribution.lower}, -inf, where(x >= {distribution.upper}, 0, {formula}))"
    return distribution.tree(f"exp({formula})", arguments, x=x)
