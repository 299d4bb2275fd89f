"""How often a healthy fit gets a note: the data come from the model that is fitted.

python benchmarks/false_notes.py [FITS]
"""

import sys
from collections import Counter

import numpy as np

import mcfit
from harness.tables import print_table

VAGUE = "normal(0, 100)"
LINE = {"model": "y = a + b * x", "priors": {"a": VAGUE, "b": VAGUE}}
DECAY = {
    "model": "y = A * exp(-x / tau)",
    "priors": {"A": "uniform(0, 1000)", "tau": "loguniform(0.1, 100)"},
    "derived": {"rate": "1 / tau"},
}
SIGMOID = {
    "model": "y = top / (1 + exp((middle - x) / width))",
    "priors": {"top": "uniform(0, 100)", "middle": "uniform(0, 10)", "width": "loguniform(0.05, 10)"},
}
PEAK = {
    "model": "y = c + gaussian(x, height, centre, width)",
    "priors": {
        "c": VAGUE,
        "height": "uniform(0, 50)",
        "centre": "uniform(0, 10)",
        "width": "loguniform(0.1, 5)",
    },
}
# The config, the rows, and the data at x from 0 to 10.
PROBLEMS = {
    "Line, 8 rows": (LINE, 8, lambda rng, x: rng.normal(1 + 2 * x, 1)),
    "Line, 15 rows": (LINE, 15, lambda rng, x: rng.normal(x - 5, 1)),
    "Decay, 40 rows": (DECAY, 40, lambda rng, x: rng.normal(10 * np.exp(-x / 3), 0.4)),
    "Decay, 1,000 rows": (DECAY, 1000, lambda rng, x: rng.normal(10 * np.exp(-x / 3), 1)),
    "Decay, counts": (DECAY | {"noise": "poisson"}, 50, lambda rng, x: rng.poisson(80 * np.exp(-x / 3))),
    "Sigmoid, 24 rows": (SIGMOID, 24, lambda rng, x: rng.normal(10 / (1 + np.exp(5 - x)), 0.5)),
    "Peak, known noise": (
        PEAK | {"noise": "normal(1)"},
        100,
        lambda rng, x: rng.normal(8 * np.exp(-((x - 4) ** 2))),
    ),
}


def kinds_noted(problem, fits):
    config, rows, simulate = problem
    x, counts = np.linspace(0, 10, rows), Counter()
    for seed, rng in enumerate(np.random.default_rng(1).spawn(fits)):
        summary = mcfit.run(config, {"x": x, "y": simulate(rng, x)}, seed=seed, jobs=1).summary()
        kinds = {note["kind"] for note in summary["notes"]}
        counts.update([*kinds, *["any"] * bool(kinds)])
    return counts.pop("any", 0), ", ".join(f"{kind} {count}" for kind, count in counts.most_common())


def main(fits):
    rows = ((name, *kinds_noted(problem, fits)) for name, problem in PROBLEMS.items())
    print_table(f"Notes on {fits} healthy fits of each kind", ["Fit", "With a note", "Kinds"], rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
