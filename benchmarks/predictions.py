"""How often 95% intervals hold the truth: for unknowns read off a standard curve, and for a new group.

    python benchmarks/predictions.py [FITS]

Each fit is to fresh data, and is asked about 20 unknowns or new groups. The standard error is over the fits.
The last table times `mcfit predict --solve` on 10,000 unknowns.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mcfit
from harness.tables import print_table
from mcfit.jobs.predict import predict
from mcfit.jobs.solve import solve_unknowns

ASKED, TIMED = 20, 10_000
VAGUE = "normal(0, 100)"


class Assay(NamedTuple):
    config: dict
    standards: np.ndarray
    measure: object  # from a generator and true values of x to readings
    replicates: int = 1


def sigmoid(x):
    return 0.1 + 2.4 * x**1.2 / (20**1.2 + x**1.2)


LINE = {"model": "y = a + b * x", "priors": {"a": VAGUE, "b": VAGUE}}
SIGMOID = {
    "model": "y = bottom + (top - bottom) / (1 + (half / x)^slope)",
    "priors": {
        "bottom": "uniform(0, 1)",
        "top": "uniform(1, 10)",
        "half": "loguniform(0.1, 1000)",
        "slope": "uniform(0.2, 5)",
    },
}
DOSES = np.repeat([0, 1, 3, 10, 30, 100, 300], 2)
ASSAYS = {
    "Line, 6 standards": Assay(LINE, np.arange(1.0, 7), lambda rng, x: rng.normal(1 + 2 * x, 0.3)),
    "Line, in triplicate": Assay(LINE, np.arange(1.0, 7), lambda rng, x: rng.normal(1 + 2 * x, 0.3), 3),
    "Sigmoid": Assay(SIGMOID, DOSES, lambda rng, x: rng.normal(sigmoid(x), 0.05)),
    "Sigmoid, noise of 8%, in duplicate": Assay(
        SIGMOID
        | {"noise": "normal(cv * model)", "priors": SIGMOID["priors"] | {"cv": "loguniform(0.001, 1)"}},
        DOSES,
        lambda rng, x: sigmoid(x) * rng.normal(1, 0.08, x.shape),
        2,
    ),
    "Counts": Assay(LINE | {"noise": "poisson"}, np.arange(1.0, 9), lambda rng, x: rng.poisson(3 + 8 * x)),
}


def fitted(config, data, rng):
    return mcfit.run(config | {"ess": 500}, data, seed=int(rng.integers(2**31)), jobs=1)


def share_held(found, truth, band=""):
    return np.mean((found[f"{band}lower"] <= truth) & (truth <= found[f"{band}upper"]))


def unknowns_held(assay, rng):
    chain = fitted(assay.config, {"x": assay.standards, "y": assay.measure(rng, assay.standards)}, rng)
    ends = assay.standards[assay.standards > 0][[0, -1]]
    truth = np.exp(rng.uniform(*np.log(ends), ASKED))
    samples = np.repeat(np.arange(ASKED), assay.replicates)
    data = {"sample": samples, "y": assay.measure(rng, truth[samples])}
    return share_held(solve_unknowns(chain, "x", data, by="sample").columns, truth)


def new_groups_held(subjects, rng):
    """Return the shares for a new subject's curve, for a measurement of it, and for the typical curve."""
    config = {
        "model": "y = level - rate * t",
        "priors": {
            "level[subject]": "normal(level_mean, level_sd)",
            "level_mean": VAGUE,
            "level_sd": "halfnormal(3)",
            "rate": VAGUE,
        },
    }
    subject, t = np.repeat(np.arange(subjects), 4), np.tile(np.arange(4.0), subjects)
    y = rng.normal(rng.normal(10, 1, subjects)[subject] - 0.5 * t, 0.5)
    chain = fitted(config, {"subject": subject, "t": t, "y": y}, rng)
    new, typical = (predict(chain, {"subject": [word], "t": [2]}).columns for word in ("new", "typical"))
    curves = rng.normal(9, 1, ASKED)
    return (
        share_held(new, curves),
        share_held(new, rng.normal(curves, 0.5), "predictive_"),
        share_held(typical, 9),
    )


def coverage(shares):
    return f"{np.mean(shares):.1%} ± {np.std(shares) / np.sqrt(len(shares)):.1%}"


def seconds_to_solve(assay, rng):
    with tempfile.TemporaryDirectory() as folder:
        chain, unknowns = Path(folder, "chain.npz"), Path(folder, "unknowns.csv")
        mcfit.run(
            assay.config, {"x": assay.standards, "y": assay.measure(rng, assay.standards)}, seed=1
        ).save(chain)
        readings = assay.measure(rng, rng.uniform(0, assay.standards.max(), TIMED))
        np.savetxt(unknowns, readings, header="y", comments="")
        began = time.perf_counter()
        command = [sys.executable, "-m", "mcfit", "predict", chain, "--data", unknowns, "--solve", "x"]
        subprocess.run(command, check=True, capture_output=True)
        return f"{time.perf_counter() - began:.2f}"


def main(fits):
    def repeated(trial, subject):
        return np.array([trial(subject, rng) for rng in np.random.default_rng(1).spawn(fits)])

    rows = ((name, coverage(repeated(unknowns_held, assay))) for name, assay in ASSAYS.items())
    print_table("Unknowns", ["Standard curve", "Held"], rows)
    rows = ((subjects, *map(coverage, repeated(new_groups_held, subjects).T)) for subjects in (8, 20))
    print_table("New groups", ["Subjects", "new: curve", "new: measurement", "typical: curve"], rows)
    single = {name: assay for name, assay in ASSAYS.items() if assay.replicates == 1}
    rows = ((name, seconds_to_solve(assay, np.random.default_rng(1))) for name, assay in single.items())
    print_table(f"{TIMED:,} unknowns", ["Standard curve", "Seconds"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
