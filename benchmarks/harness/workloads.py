"""Simulated fits of any size, and one for each noise model."""

from pathlib import Path

import numpy as np

from harness.cases import Problem

NOISE_ROWS = 300
DECAY = "y = A * exp(-t / tau)"
PRIORS = {"A": "uniform(0, 200)", "tau": "loguniform(1, 100)"}
SIGMA = {"sigma": "halfnormal(10)"}


def _curve(t: np.ndarray) -> np.ndarray:
    return 80 * np.exp(-t / 12)


def decay(rows: int) -> Problem:
    t = np.linspace(0, 40, rows).round(6)
    y = np.random.default_rng(1).normal(_curve(t), 2).round(4)
    return Problem({"t": t, "y": y}, {"model": DECAY, "priors": PRIORS | SIGMA})


def outliers(rows: int) -> Problem:
    t = np.linspace(0, 40, rows)
    y = _curve(t) + 2 * np.random.default_rng(1).standard_t(4, rows)
    priors = PRIORS | SIGMA | {"nu": "gamma(2, 0.1)"}
    return Problem({"t": t, "y": y}, {"model": DECAY, "noise": "student_t(nu, sigma)", "priors": priors})


def errors_in_x(rows: int) -> Problem:
    rng = np.random.default_rng(1)
    t = rng.normal(20, 6, rows)
    columns = {"t": rng.normal(t, 0.5), "y": rng.normal(_curve(t), 2), "dt": np.full(rows, 0.5)}
    noise = {"distribution": "normal(sigma)", "x_error": {"t": "dt"}}
    return Problem(columns, {"model": DECAY, "noise": noise, "priors": PRIORS | SIGMA})


def lorentzian(rows: int) -> Problem:
    x = np.linspace(0, 100, rows).round(6)
    y = np.random.default_rng(1).normal(1 + 5 / (1 + ((x - 43) / 3) ** 2), 0.5).round(4)
    priors = {
        "base": "normal(0, 5)",
        "h": "uniform(0, 20)",
        "c": "uniform(0, 100)",
        "w": "loguniform(0.1, 30)",
    }
    model = "y = base + h / (1 + ((x - c) / w)^2)"
    return Problem({"x": x, "y": y}, {"model": model, "priors": priors | SIGMA})


def linear(count: int) -> Problem:
    """A regression on `count` columns, with four rows for each."""
    rng = np.random.default_rng(1)
    inputs = rng.normal(size=(count, 4 * count)).round(3)
    columns = {f"x{number}": column for number, column in enumerate(inputs)}
    columns["y"] = rng.normal(rng.normal(size=count) @ inputs, 1)
    model = "y = " + " + ".join(f"b{number} * x{number}" for number in range(count))
    priors = {f"b{number}": "normal(0, 5)" for number in range(count)}
    return Problem(columns, {"model": model, "priors": priors | SIGMA})


def peaks(count: int, step: float = 0.4) -> Problem:
    """Three parameters for each peak, and two for the baseline and the noise."""
    rng, x = np.random.default_rng(1), np.arange(0, 10 * max(count, 3), step).round(2)
    y, terms, priors = rng.normal(1, 0.1, x.size), ["base"], {"base": "normal(0, 5)"} | SIGMA
    for peak in range(count):
        centre = 10 * peak + 5
        y += rng.uniform(2, 6) * np.exp(-0.5 * ((x - centre - rng.uniform(-1, 1)) / rng.uniform(1, 2)) ** 2)
        terms.append(f"gaussian(x, h{peak}, c{peak}, w{peak})")
        priors |= {f"h{peak}": "uniform(0, 10)", f"w{peak}": "uniform(0.5, 3)"}
        priors[f"c{peak}"] = f"uniform({centre - 3}, {centre + 3})"
    return Problem({"x": x, "y": y}, {"model": "y = " + " + ".join(terms), "priors": priors})


def global_fit(groups: int, is_hierarchical: bool, rows: int = 20) -> Problem:
    rng = np.random.default_rng(1)
    sample, t = np.repeat(np.arange(groups), rows), np.tile(np.arange(0, 40, 40 / rows), groups)
    lifetimes = rng.lognormal(2.5, 0.2 * is_hierarchical, groups)
    y = rng.normal(rng.uniform(40, 120, groups)[sample] * np.exp(-t / lifetimes[sample]), 2)
    population = {"tau[sample]": "lognormal(mu, spread)", "mu": "normal(2, 2)", "spread": "halfnormal(1)"}
    priors = {"A[sample]": PRIORS["A"]} | SIGMA | (population if is_hierarchical else {"tau": PRIORS["tau"]})
    model = f"y = A[sample] * exp(-t / {'tau[sample]' if is_hierarchical else 'tau'})"
    return Problem({"sample": sample, "t": t, "y": y}, {"model": model, "priors": priors})


def hierarchy(groups: int) -> Problem:
    """Decays of 8 rows, whose amplitudes and lifetimes each come from a population."""
    rng = np.random.default_rng(1)
    sample, t = np.repeat(np.arange(groups), 8), np.tile(np.arange(0.0, 40, 5), groups)
    amplitudes, lifetimes = rng.normal(80, 12, groups), rng.lognormal(2.5, 0.2, groups)
    y = rng.normal(amplitudes[sample] * np.exp(-t / lifetimes[sample]), 2)
    priors = {"A[sample]": "normal(A0, A_sd)", "A0": "normal(100, 50)", "A_sd": "halfnormal(30)"}
    priors |= {"tau[sample]": "lognormal(mu, spread)", "mu": "normal(2, 2)", "spread": "halfnormal(1)"}
    model = "y = A[sample] * exp(-t / tau[sample])"
    return Problem({"sample": sample, "t": t, "y": y}, {"model": model, "priors": priors | SIGMA})


def noise_models(folder: Path) -> dict[str, Problem]:
    """The same decay under each kind of noise. The covariance matrix is written to `folder`."""
    rng, t, lags = np.random.default_rng(1), np.linspace(0, 40, NOISE_ROWS), np.arange(NOISE_ROWS)
    mean, normal = _curve(t), rng.normal(_curve(t), 2)
    covariance = 4 * 0.6 ** np.abs(lags[:, None] - lags)
    np.savetxt(folder / "covariance.txt", covariance)
    correlated = rng.multivariate_normal(mean, covariance)
    true_t = rng.normal(20, 6, NOISE_ROWS)

    def problem(noise: object, y: np.ndarray, priors: dict, model: str = DECAY, t: np.ndarray = t) -> Problem:
        columns = {"t": t, "y": y, "dt": np.full(NOISE_ROWS, 0.5), "n": np.full(NOISE_ROWS, 50)}
        return Problem(columns, {"model": model, "noise": noise, "priors": PRIORS | priors})

    def normal_with(y: np.ndarray, priors: dict = SIGMA, t: np.ndarray = t, **options: object) -> Problem:
        return problem({"distribution": "normal(sigma)"} | options, y, priors, t=t)

    return {
        "normal": problem("normal(sigma)", normal, SIGMA),
        "normal(f * model)": problem(
            "normal(f * model)", rng.normal(mean, mean / 10), {"f": "halfnormal(1)"}
        ),
        "student_t": problem(
            "student_t(nu, sigma)", mean + 2 * rng.standard_t(4, t.size), SIGMA | {"nu": "gamma(2, 0.1)"}
        ),
        "lognormal": problem("lognormal(sigma)", rng.lognormal(np.log(mean), 0.1), SIGMA),
        "poisson": problem("poisson", rng.poisson(mean), {}),
        "negative_binomial": problem(
            "negative_binomial(phi)", rng.negative_binomial(8, 8 / (8 + mean)), {"phi": "loguniform(1, 100)"}
        ),
        "binomial": problem("binomial(n)", rng.binomial(50, mean / 200), {}, f"{DECAY} / 200"),
        "covariance": problem({"covariance": "covariance.txt"}, correlated, {}),
        "ar1": normal_with(correlated, SIGMA | {"rho": "uniform(-1, 1)"}, ar1="rho"),
        "upper_limit": normal_with(np.maximum(normal, 5), upper_limit="y <= 5"),
        "x_error": normal_with(rng.normal(_curve(true_t), 2), t=rng.normal(true_t, 0.5), x_error={"t": "dt"}),
        "x_jitter": normal_with(rng.normal(_curve(rng.normal(t, 0.5)), 2), x_jitter={"t": "dt"}),
    }
