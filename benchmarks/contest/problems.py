"""The contest's own cases, simulated afresh from fixed seeds."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy.integrate import odeint

from contest.answers import LEVELS
from harness.cases import Problem, write_problem


def cooling(rng: np.random.Generator, rows: int) -> Problem:
    t = np.linspace(0, 60, rows).round(5)
    y = rng.normal(21 + 64 * np.exp(-t / 14), 0.8).round(4)
    priors = {"room": "normal(20, 10)", "excess": "uniform(0, 100)", "tau": "loguniform(1, 100)"}
    config = {"model": "y = room + excess * exp(-t / tau)", "priors": priors | {"sigma": "halfnormal(5)"}}
    return Problem({"t": t, "y": y}, config)


def gamma_line(rng: np.random.Generator) -> Problem:
    energy = np.arange(600.0, 720)
    counts = rng.poisson(55 * np.exp(-0.5 * ((energy - 661.7) / 4) ** 2) + 30 - 0.1 * (energy - 660))
    priors = {"height": "uniform(0, 300)", "centre": "uniform(640, 680)", "sd": "loguniform(1, 20)"}
    priors |= {"level": "uniform(0, 100)", "tilt": "normal(0, 0.3)"}
    model = "counts = height * exp(-0.5 * ((energy - centre) / sd)^2) + level + tilt * (energy - 660)"
    return Problem(
        {"energy": energy, "counts": counts}, {"model": model, "noise": "poisson", "priors": priors}
    )


def saturation(rng: np.random.Generator) -> Problem:
    """The data stop short of the plateau, so the posterior is a curved ridge."""
    x = np.linspace(0.2, 4, 20)
    priors = {"top": "loguniform(1, 1000)", "half": "loguniform(0.5, 500)", "power": "lognormal(0, 0.5)"}
    config = {"model": "y = top / (1 + (half / x)^power)", "priors": priors | {"sigma": "halfnormal(1)"}}
    return Problem({"x": x, "y": rng.normal(20 / (1 + (5 / x) ** 1.4), 0.1)}, config)


def chromatogram(rng: np.random.Generator) -> Problem:
    t = np.linspace(0, 14, 700).round(4)
    y, terms, priors = rng.normal(0.5, 0.1, t.size), ["base"], {"base": "normal(0, 2)"}
    for peak, centre in enumerate([2, 4, 5, 8, 10, 11]):
        y += rng.uniform(2, 8) * np.exp(-0.5 * ((t - centre) / rng.uniform(0.2, 0.35)) ** 2)
        terms.append(f"h{peak} * exp(-0.5 * ((t - t{peak}) / w{peak})^2)")
        priors |= {f"h{peak}": "uniform(0, 20)", f"w{peak}": "loguniform(0.05, 1)"}
        priors[f"t{peak}"] = f"uniform({centre - 0.5}, {centre + 0.5})"
    config = {"model": "y = " + " + ".join(terms), "priors": priors | {"sigma": "halfnormal(1)"}}
    return Problem({"t": t, "y": y.round(4)}, config)


def undersampled_tone(rng: np.random.Generator) -> Problem:
    """Nearly even sampling leaves aliases. The amplitude integrates out, so the answer is exact."""
    t, sd = np.arange(1, 25) + rng.normal(0, 0.015, 24), 0.5
    y = rng.normal(np.sin(2 * np.pi * 0.27 * t), sd)
    frequency = np.linspace(0.05, 2, 200_000)
    wave = np.sin(2 * np.pi * frequency[:, None] * t) / sd
    precision = 1 + (wave**2).sum(axis=1)
    mass = np.cumsum(np.exp((wave @ y / sd) ** 2 / (2 * precision)) / np.sqrt(precision))
    quantiles = np.interp(LEVELS, mass / mass[-1], frequency).tolist()
    config = {"model": "y = a * sin(2 * pi * f * t)", "noise": f"normal({sd})"}
    config["priors"] = {"a": "normal(0, 1)", "f": "uniform(0.05, 2)"}
    return Problem(
        {"t": t, "y": y}, config, {"levels": LEVELS, "parameters": {"f": {"quantiles": quantiles}}}
    )


def pharmacokinetics(rng: np.random.Generator) -> Problem:
    """An injected drug in 16 patients, each with a clearance and a volume from the population's."""
    patient, t = np.repeat(np.arange(16), 7), np.tile([0.5, 1, 2, 4, 8, 12, 24], 16)
    clearance, volume = rng.lognormal([1.4, 3.7], [0.3, 0.2], (16, 2))[patient].T
    level = rng.lognormal(np.log(500 / volume) - clearance / volume * t, 0.15)
    priors = {"sigma": "halfnormal(0.5)"}
    for name, typical in [("clearance", 1.5), ("volume", 3.5)]:
        priors |= {f"{name}[patient]": f"lognormal(mean_{name}, sd_{name})"}
        priors |= {f"mean_{name}": f"normal({typical}, 1)", f"sd_{name}": "halfnormal(0.5)"}
    model = "level = 500 / volume[patient] * exp(-clearance[patient] / volume[patient] * t)"
    columns = {"patient": np.char.mod("P%d", patient), "t": t, "level": level}
    return Problem(columns, {"model": model, "noise": "lognormal(sigma)", "priors": priors})


def predator_and_prey(rng: np.random.Generator) -> Problem:
    t = np.arange(25.0)
    exact = odeint(lambda y, _: y * [0.7 - 0.04 * y[1], 0.02 * y[0] - 0.6], [45, 6], t, rtol=1e-10)
    prey, predators = rng.lognormal(np.log(exact), 0.2).T
    config = {
        "odes": {"dx/dt": "(birth - kill * y) * x", "dy/dt": "(feed * x - death) * y"},
        "initial": {"x": "x0", "y": "y0"},
        "model": ["prey = x", "predators = y"],
        "noise": "lognormal(sigma)",
        "priors": dict.fromkeys(["birth", "death"], "lognormal(0, 0.7)")
        | dict.fromkeys(["kill", "feed"], "lognormal(-3, 1)")
        | dict.fromkeys(["x0", "y0"], "lognormal(3, 1)")
        | {"sigma": "halfnormal(0.5)"},
    }
    return Problem({"t": t, "prey": prey, "predators": predators}, config)


def stiff_enzyme(rng: np.random.Generator) -> Problem:
    """An enzyme binds its substrate in milliseconds, and takes minutes to use it up."""

    def rates(y: np.ndarray, _: float) -> list[float]:
        binding = 40 * (0.1 - y[1]) * y[0] - 300 * y[1]
        return [-binding, binding - 2 * y[1]]

    t = np.logspace(-3.5, 2.5, 25)
    exact = odeint(rates, [20, 0], [0, *t], rtol=1e-10, atol=1e-12)[1:]
    substrate, bound = rng.lognormal(np.log(exact), 0.04).T
    binding = "(on * (0.1 - C) * S - off * C)"
    config = {
        "odes": {"dS/dt": f"-{binding}", "dC/dt": f"{binding} - turnover * C"},
        "initial": {"S": 20, "C": 0},
        "model": ["substrate = S", "bound = C"],
        "noise": "lognormal(0.04)",
        "priors": {
            "on": "loguniform(1, 1e3)",
            "off": "loguniform(10, 1e4)",
            "turnover": "loguniform(0.1, 30)",
        },
    }
    return Problem({"t": t, "substrate": substrate, "bound": bound}, config)


def reconvolution(rng: np.random.Generator) -> Problem:
    """Two lifetimes in 1,024 channels, through a response that was measured beside them."""
    t, since = np.arange(1024) / 40, np.arange(0.0025, 26, 0.005)
    prompt = rng.poisson(6000 * np.exp(-0.5 * ((t - 1.5) / 0.15) ** 2))
    decay = 3 * np.exp(-since / 0.7) + np.exp(-since / 4)
    counts = rng.poisson(0.005 * np.interp(t[:, None] - 0.03 - since, t, prompt) @ decay + 5)
    priors = dict.fromkeys(["A1", "A2", "dark"], "uniform(0, 50)") | {"shift": "uniform(-0.3, 0.3)"}
    convolution = "convolve(A1 * exp(-t / tau1) + A2 * exp(-t / tau2), irf(t - shift), t, 0, inf)"
    config = {
        "tables": {"irf": {"file": "data.csv", "columns": {"x": "t", "y": "prompt"}, "outside": 0}},
        "model": f"counts = {convolution} + dark",
        "noise": "poisson",
        "priors": priors | {"tau1": "loguniform(0.1, 2)", "tau2": "loguniform(2, 20)"},
    }
    return Problem({"t": t, "counts": counts, "prompt": prompt}, config)


def wandering_baseline(rng: np.random.Generator) -> Problem:
    t = np.sort(rng.uniform(0, 60, 250))
    gaps = np.sqrt(3) * np.abs(t - t[:, None]) / 5
    covariance = 0.6**2 * (1 + gaps) * np.exp(-gaps) + 0.2**2 * np.eye(len(t))
    y = rng.multivariate_normal(2 + 5 * np.exp(-0.5 * (t - 35) ** 2), covariance, method="cholesky")
    priors = {"level": "normal(0, 10)", "height": "uniform(0, 20)", "centre": "uniform(0, 60)"}
    priors |= dict.fromkeys(["sigma", "wander"], "loguniform(0.01, 10)") | {"length": "loguniform(1, 50)"}
    noise = {"distribution": "normal(sigma)", "gp": "matern32(t, wander, length)"}
    model = "y = level + gaussian(t, height, centre, 1)"
    return Problem({"t": t, "y": y}, {"model": model, "noise": noise, "priors": priors})


PROBLEMS = {
    "cooling": partial(cooling, rows=300),
    "gamma_line": gamma_line,
    "saturation": saturation,
    "chromatogram": chromatogram,
    "cooling_100k": partial(cooling, rows=100_000),
    "undersampled_tone": undersampled_tone,
    "pharmacokinetics": pharmacokinetics,
    "reconvolution": reconvolution,
    "wandering_baseline": wandering_baseline,
    "ode_predator_and_prey": predator_and_prey,
    "ode_stiff_enzyme": stiff_enzyme,
}


def write_problems(folder: Path) -> Path:
    for name, simulate in PROBLEMS.items():
        write_problem(folder / name, simulate(np.random.default_rng(1)))
    return folder
