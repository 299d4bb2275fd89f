"""How often 95% intervals cover the truth when x has errors.

    python benchmarks/x_errors.py [LINES] [CURVES]

The errors are a third of the spread of x. Each kind of data is fitted with its own noise key, and
again with the errors ignored. Then two curves are fitted with x_error, to skewed and to clustered x.
"""

import sys
from itertools import product

import numpy as np

import mcfit

ROWS, SLOPE, INTERCEPT = 200, 2.0, 1.0
X_SPREAD, X_SD, Y_SD = 1.0, 1 / 3, 0.3
# Each has a mean of 3 and an sd of about 1.
POPULATIONS = {
    "skewed": lambda rng: 2 + rng.exponential(1, ROWS),
    "clustered": lambda rng: rng.normal(rng.choice([2.05, 3.95], ROWS), 0.3),
}
CURVES = {"a * exp(-x / b)": ({"a": 10, "b": 1.5}, 0.1), "a * expit(2 * (x - b))": ({"a": 4, "b": 3}, 0.2)}


def simulate(key: str, rng: np.random.Generator) -> dict[str, np.ndarray]:
    values = rng.normal(0, X_SPREAD, ROWS)
    missed = values + rng.normal(0, X_SD, ROWS)
    true, recorded = (values, missed) if key == "x_error" else (missed, values)
    return {"x": recorded, "y": SLOPE * true + INTERCEPT + rng.normal(0, Y_SD, ROWS)}


def fit_slope(columns: dict[str, np.ndarray], key: str | None, seed: int) -> tuple[float, bool, bool]:
    """Return the posterior mean, whether the interval covers the truth, and whether the run converged."""
    config = {
        "model": "y = slope * x + intercept",
        "noise": {"distribution": f"normal({Y_SD})"} | ({key: {"x": X_SD}} if key else {}),
        "priors": {"slope": "normal(0, 10)", "intercept": "normal(0, 10)"},
    }
    if not key:  # the scatter is fitted, as it would be by someone who ignores the errors
        del config["noise"]
    summary = mcfit.run(config, columns, seed=seed, jobs=1).summary()
    slope = summary["parameters"]["slope"]
    return slope["mean"], slope["lower"] <= SLOPE <= slope["upper"], summary["converged"]


def curve_coverage(formula: str, population: str, seed: int) -> list[bool]:
    """Return whether each parameter's interval covers the truth, and whether the run converged."""
    truth, sd = CURVES[formula]
    config = {
        "model": f"y = {formula}",
        "noise": {"distribution": f"normal({sd})", "x_error": {"x": X_SD}},
        "priors": {"a": "loguniform(0.1, 100)", "b": "uniform(0.1, 10)"},
        "ess": 400,
    }
    true_x = POPULATIONS[population](np.random.default_rng([1, seed]))
    columns = mcfit.simulate(config, x=true_x, values=truth, seed=seed)
    summary = mcfit.run(config, columns, seed=seed, jobs=1).summary()
    found = summary["parameters"]
    covers = [found[name]["lower"] <= value <= found[name]["upper"] for name, value in truth.items()]
    return [*covers, summary["converged"]]


def main(simulations: int = 300, curves: int = 60) -> None:
    print("| Data | Fit | Mean slope | Coverage | Converged |\n|---|---|---|---|---|")
    for key in ("x_error", "x_jitter"):
        samples = [simulate(key, rng) for rng in np.random.default_rng(1).spawn(simulations)]
        for fitted in (key, None):
            results = [fit_slope(columns, fitted, seed) for seed, columns in enumerate(samples)]
            mean, coverage, converged = np.mean(results, axis=0)
            print(
                f"| {key} | {fitted or 'errors ignored'} | {mean:.3f} | {coverage:.1%} | {converged:.1%} |",
                flush=True,
            )
    print("\n| Curve | True x | Coverage of a | Of b | Converged |\n|---|---|---|---|---|")
    for formula, population in product(CURVES, POPULATIONS):
        results = [curve_coverage(formula, population, seed) for seed in range(curves)]
        a, b, converged = np.mean(results, axis=0)
        print(f"| `{formula}` | {population} | {a:.1%} | {b:.1%} | {converged:.1%} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
