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


def peaks(count: int) -> Problem:
    """Three parameters for each peak, and two for the baseline and the noise."""
    rng, x = np.random.default_rng(1), np.arange(0, 10 * max(count, 3), 0.4).round(1)
    y, terms, priors = rng.normal(1, 0.1, x.size), ["base"], {"base": "normal(0, 5)"} | SIGMA
    for peak in range(count):
        centre = 10 * peak + 5
        y += rng.uniform(2, 6) * np.exp(-0.5 * ((x - centre - rng.uniform(-1, 1)) / rng.uniform(1, 2)) ** 2)
        terms.append(f"gaussian(x, h{peak}, c{peak}, w{peak})")
        priors |= {f"h{peak}": "uniform(0, 10)", f"w{peak}": "uniform(0.5, 3)"}
        priors[f"c{peak}"] = f"uniform({centre - 3}, {centre + 3})"
    return Problem({"x": x, "y": y}, {"model": "y = " + " + ".join(terms), "priors": priors})


def global_fit(groups: int, is_hierarchical: bool) -> Problem:
    rng = np.random.default_rng(1)
    sample, t = np.repeat(np.arange(groups), 20), np.tile(np.arange(0.0, 40, 2), groups)
    lifetimes = rng.lognormal(2.5, 0.2 * is_hierarchical, groups)
    y = rng.normal(rng.uniform(40, 120, groups)[sample] * np.exp(-t / lifetimes[sample]), 2)
    population = {"tau[sample]": "lognormal(mu, spread)", "mu": "normal(2, 2)", "spread": "halfnormal(1)"}
    priors = {"A[sample]": PRIORS["A"]} | SIGMA | (population if is_hierarchical else {"tau": PRIORS["tau"]})
    model = f"y = A[sample] * exp(-t / {'tau[sample]' if is_hierarchical else 'tau'})"
    return Problem({"sample": sample, "t": t, "y": y}, {"model": model, "priors": priors})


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
