"""Textbook laws with true values, and data simulated from them, to judge the priors that `init` writes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy import geomspace, linspace, repeat

from mcfit.config.read import read_config
from mcfit.model.load import load_model


class Law(NamedTuple):
    model: str  # of the column x, and of g where there are groups
    x: np.ndarray
    truth: Mapping[str, float | Sequence[float]]  # a list has one value for each group
    scatter: float  # as a share of the curve's range; for lognormal noise, the sd of the logarithm
    noise: str | None = None

    @property
    def groups(self) -> int:
        return max(np.size(value) for value in self.truth.values())

    @property
    def true_values(self) -> dict[str, float]:
        """The truth under the names that a summary gives."""
        values = {}
        for name, value in self.truth.items():
            names = [f"{name}[{group}]" for group in range(self.groups)] if np.ndim(value) else [name]
            values |= zip(names, np.atleast_1d(value).tolist(), strict=True)
        return values

    def columns(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        columns = {"x": np.tile(self.x, self.groups)}
        if self.groups > 1:
            columns["g"] = repeat(np.arange(self.groups), len(self.x))
        curve = self._curve(columns)
        if self.noise == "poisson":
            return columns | {"y": rng.poisson(curve)}
        if self.noise:
            return columns | {"y": curve * rng.lognormal(0, self.scatter, len(curve))}
        return columns | {"y": rng.normal(curve, self.scatter * np.ptp(curve))}

    def _curve(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        priors = {f"{name}[g]" if np.ndim(value) else name: "flat" for name, value in self.truth.items()}
        data = {**columns, "y": columns["x"]}
        keys = {"data": data, "model": self.model, "noise": "normal(1)", "priors": priors}
        model = load_model(read_config(keys)).model
        point = np.array([[self.true_values[name] for name in model.names]])
        return model.datasets[0].frame.evaluate([model.datasets[0].model], point)[0][0]


def _values(text: str) -> dict[str, float | list[float]]:
    """Read "A=3,12 tau=20" as {"A": [3, 12], "tau": 20}."""
    pairs = (pair.split("=") for pair in text.split())
    return {name: [*map(float, value.split(","))] if "," in value else float(value) for name, value in pairs}


def law(model: str, x: Sequence[float], truth: str, scatter: float, noise: str | None = None) -> Law:
    return Law(model, np.asarray(x, dtype=float), _values(truth), scatter, noise)


def _irregular(low: float, high: float, count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(count).uniform(low, high, count))


DOSES = repeat([0, 10, 20, 40, 80, 160, 320, 640], 3)

SHAPES = {
    each.model: each
    for each in [
        law("line", linspace(1990, 2020, 7), "slope=0.02 intercept=-25", 0.15),
        law("quadratic", linspace(280, 360, 12), "c0=100 c1=-0.5 c2=0.001", 0.05),
        law("cubic", linspace(-2, 3, 15), "c0=1 c1=-2 c2=0 c3=0.5", 0.05),
        law("quartic", linspace(0, 1e4, 20), "c0=3 c1=1e-3 c2=-2e-7 c3=0 c4=1e-15", 0.05),
        law("quintic", linspace(1, 2, 30), "c0=1 c1=1 c2=-3 c3=2 c4=0.5 c5=-0.4", 0.03),
        law("exponential_decay", linspace(3e-9, 9e-9, 10), "amplitude=5e4 tau=2e-9", 0.08),
        law("double_exponential", linspace(0, 30, 60), "amplitude1=6 tau1=1.2 amplitude2=3 tau2=8", 0.015),
        law("stretched_exponential", geomspace(0.01, 30, 25), "amplitude=1 tau=20 beta=0.55", 0.04),
        law("power_law", linspace(1e4, 5e4, 10), "amplitude=3e9 exponent=-2.2", 0.07),
        law("gaussian", linspace(650, 662, 30), "height=-0.4 centre=656.3 sd=0.9", 0.2),
        law("lorentzian", 9.19e9 + linspace(-50, 50, 40), "height=2e-12 centre=9.19e9 fwhm=18", 0.12),
        law("breit_wigner", linspace(88, 94, 7), "height=30 centre=91.19 fwhm=2.5", 0.05),
        law("voigt", linspace(-5, 5, 60), "height=9 centre=0.3 gaussian_sd=0.5 lorentzian_fwhm=1.2", 0.05),
        law("pseudo_voigt", linspace(27, 30, 60), "height=900 centre=28.4 fwhm=0.4 fraction=0.7", 0.06),
        law("skewed_gaussian", linspace(0, 20, 50), "amplitude=4 centre=6 sd=4 skew=3", 0.04),
        law("exponentially_modified_gaussian", linspace(2, 9, 50), "area=70 centre=4 sd=0.3 tau=0.5", 0.05),
        law("fano", linspace(58, 62, 50), "amplitude=1.2 centre=60.1 fwhm=0.35 q=-2.7", 0.05),
        law("sine", linspace(0, 0.01, 40), "amplitude=2 frequency=1500 phase=-2", 0.15),
        law("damped_sine", linspace(0, 6, 70), "amplitude=3 frequency=1.1 phase=1 tau=9", 0.1),
        law(
            "kepler_velocity",
            _irregular(0, 300, 50),
            "amplitude=30 period=23.4 conjunction=150 eccentricity=0.3 omega=1",
            0.06,
        ),
        law("logistic", linspace(1950, 2010, 13), "height=40 rate=0.09 midpoint=2005", 0.025),
        law("gompertz", linspace(0, 24, 13), "height=1.4 rate=0.2 inflection=14", 0.04),
        law("hill", DOSES, "bottom=3.9 top=0.9 ec50=60 slope=2.5", 0.11),
        law("michaelis_menten", [1, 2, 3, 4, 6, 8, 10, 12], "vmax=10 km=30", 0.07),
        law("arrhenius", linspace(300, 340, 6), "prefactor=1e9 activation_energy=70000", 0.06),
        law("step", linspace(1870, 1970, 40), "before=1100 after=850 position=1898", 0.4),
    ]
}

TYPED = {
    "Arrhenius": law("y = A * exp(-E / (8.314 * x))", linspace(300, 340, 6), "A=1e9 E=70000", 0.06),
    "Arrhenius in joules": law(
        "y = A * exp(-E / (1.381e-23 * x))", linspace(700, 900, 9), "A=2e-5 E=2.4e-19", 0.04
    ),
    "Negative prefactor": law("y = A * exp(-E / x)", linspace(300, 340, 8), "A=-1e9 E=8400", 0.06),
    "Growth in years": law("y = a * exp(b * x)", linspace(1990, 2020, 11), "a=1e-50 b=0.06", 0.06),
    "Logistic, no plateau": law("y = L / (1 + exp(-k * (x - x0)))", range(15), "L=800 k=0.4 x0=19", 0.01),
    "Saturation, no plateau": law("y = V * x / (K + x)", linspace(1e-6, 12e-6, 8), "V=1e-8 K=4e-5", 0.06),
    "Cooling, no plateau": law("y = c + A * exp(-x / tau)", linspace(0, 10, 12), "c=20 A=60 tau=25", 0.03),
    "Charging, no plateau": law("y = c - A * exp(-k * x)", linspace(0, 10, 12), "c=5 A=4.5 k=0.05", 0.03),
    "Four points": law("y = A * exp(-k * x)", [0, 1, 2, 4], "A=100 k=0.4", 0.04),
    "Three points on a line": law("y = a + b * x", [1, 2, 3], "a=0.5 b=2", 0.05),
    "Hill, typed": law("y = b + (t - b) * x^n / (K^n + x^n)", DOSES * 1e-9, "b=5 t=95 n=1.3 K=2e-7", 0.06),
    "Broken stick": law(
        "y = y0 + where(x < x0, k1, k2) * (x - x0)",
        linspace(500, 700, 15),
        "y0=0 x0=610 k1=0.02 k2=0.05",
        0.07,
    ),
    "Weak peak": law(
        "y = c + h * exp(-(x - m)^2 / (2 * s^2))", linspace(-10, 10, 60), "c=10 h=1 m=-3 s=1.2", 0.45
    ),
    "Two peaks": law(
        "y = gaussian(x, h1, m1, s1) + gaussian(x, h2, m2, s2)",
        linspace(400, 500, 80),
        "h1=3 m1=440 s1=6 h2=5 m2=458 s2=8",
        0.05,
    ),
    "Orbit in Julian days": law(
        "y = K * sin(2 * pi * (x - t0) / P) + c",
        2459000 + _irregular(0, 200, 40),
        "K=23 t0=2459101 P=17.3 c=-4",
        0.1,
    ),
    "Counts": law("y = N * exp(-x / tau) + b", linspace(0, 8, 30), "N=40 tau=2.2 b=1.5", 0, "poisson"),
    "Allometry": law("y = a * x^b", geomspace(20, 5e6, 12), "a=0.02 b=0.75", 0.3, "lognormal(s)"),
    "Grouped decays": law("y = A[g] * exp(-x / tau)", linspace(0, 50, 8), "A=0.3,3,12,-2 tau=20", 0.02),
    "Grouped saturation": law(
        "y = V[g] * x / (K[g] + x)", [1, 2, 4, 8, 16, 32], "V=10,8,12,9 K=2,6,20,60", 0.03
    ),
    "Grouped doses": law(
        "y = hill(x, bottom, top[g], ec50[g], slope[g])",
        DOSES,
        "bottom=5 top=100,80,95 ec50=25,70,300 slope=1,2,1.4",
        0.05,
    ),
}

LAWS = SHAPES | TYPED
