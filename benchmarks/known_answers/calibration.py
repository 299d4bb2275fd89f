"""Simulation-based calibration (Talts et al. 2018): a truth drawn from the prior has a uniform rank."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import stats

from known_answers.grids import Values

BINS = 10
_RANKED_DRAWS = 99  # so that the 100 possible ranks fill the bins evenly


class Experiment(NamedTuple):
    config: dict[str, Any]
    draw_truth: Callable[[Generator], dict[str, float]]  # from the priors
    typical: dict[str, float]  # a truth well inside the priors, which the data measure well
    simulate: Callable[..., Values]


def _decay(rng: Generator, amplitude: float, tau: float, sigma: float) -> Values:
    x = np.linspace(0, 30, 40)
    return {"x": x, "y": rng.normal(amplitude * np.exp(-x / tau), sigma)}


def _peak(rng: Generator, height: float, centre: float, width: float, background: float) -> Values:
    x = np.arange(60.0)
    return {"x": x, "y": rng.poisson(background + height / (1 + ((x - centre) / width) ** 2))}


def _wave(rng: Generator, a: float, b: float, frequency: float, scale: float) -> Values:
    x = np.sort(rng.uniform(0, 20, 35))
    angle = 2 * np.pi * frequency * x
    return {"x": x, "y": a * np.sin(angle) + b * np.cos(angle) + scale * rng.standard_t(4, len(x))}


def _experiment(model: str, noise: str, simulate: Callable[..., Values], **parameters: tuple) -> Experiment:
    """Each parameter is its prior's name and two arguments, and then its typical value."""

    def draw(rng: Generator, prior: str, first: float, second: float) -> float:
        if prior == "loguniform":
            return first * (second / first) ** rng.random()
        return getattr(rng, prior)(first, second)

    priors = {name: f"{prior}({first}, {second})" for name, (prior, first, second, _) in parameters.items()}
    return Experiment(
        {"model": model, "noise": noise, "priors": priors},
        lambda rng: {name: draw(rng, *entry[:3]) for name, entry in parameters.items()},
        {name: entry[3] for name, entry in parameters.items()},
        simulate,
    )


EXPERIMENTS = {
    "decay": _experiment(
        "y = amplitude * exp(-x / tau)",
        "normal(sigma)",
        _decay,
        amplitude=("uniform", 0, 20, 8),
        tau=("loguniform", 1, 100, 9),
        sigma=("loguniform", 0.05, 3, 0.4),
    ),
    "counts": _experiment(
        "y = background + height / (1 + ((x - centre) / width)^2)",
        "poisson",
        _peak,
        height=("uniform", 0, 150, 60),
        centre=("uniform", 5, 55, 27),
        width=("lognormal", 1, 0.7, 3),
        background=("uniform", 0.5, 40, 12),
    ),
    "wave": _experiment(
        "y = a * sin(2 * pi * frequency * x) + b * cos(2 * pi * frequency * x)",
        "student_t(4, scale)",
        _wave,
        a=("normal", 0, 3, 2),
        b=("normal", 0, 3, -1.5),
        frequency=("uniform", 0.05, 1, 0.4),
        scale=("loguniform", 0.05, 5, 0.5),
    ),
}


def ranks(truth: dict[str, float], chain: Any) -> list[int]:
    """Count the draws below the truth, among draws far enough apart to be independent."""
    rows = np.linspace(0, chain.log_posterior.size - 1, _RANKED_DRAWS).astype(int)
    return [int((chain[name].ravel()[rows] < value).sum()) for name, value in truth.items()]


def histogram(column: np.ndarray) -> np.ndarray:
    return np.bincount(column * BINS // (_RANKED_DRAWS + 1), minlength=BINS)


def uniformity(column: np.ndarray) -> tuple[float, float]:
    """Return p-values for the histogram's χ², and for the ranks' spread, which sees a wrong width sooner."""
    possible = stats.norm.ppf((np.arange(_RANKED_DRAWS + 1) + 0.5) / (_RANKED_DRAWS + 1))
    squares = (possible[column] ** 2).sum() / possible.var()
    below = stats.chi2.cdf(squares, len(column))
    return float(stats.chisquare(histogram(column)).pvalue), float(2 * min(below, 1 - below))
