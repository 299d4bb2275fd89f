"""How often 95% intervals cover the true slope of a line whose x has errors.

    python benchmarks/x_errors.py [SIMULATIONS]

The errors are a third of the spread of x. Each kind of data is fitted with its own noise key, and
again with the errors ignored.
"""

import sys

import numpy as np

import mcfit

ROWS, SLOPE, INTERCEPT = 200, 2.0, 1.0
X_SPREAD, X_SD, Y_SD = 1.0, 1 / 3, 0.3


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


def main(simulations: int) -> None:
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


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 300)
