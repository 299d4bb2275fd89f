"""Calibrate the default sampler on three unlike models, and count the notes that healthy fits get."""

import argparse
from collections import Counter

import numpy as np

import mcfit
from known_answers.calibration import EXPERIMENTS, Experiment, histogram, ranks, uniformity

# Over the 22 tests made, a calibrated sampler then fails about one run in 100.
LEAST_P_VALUE = 0.0005
MOST_NOTED = 1 / 50


def calibrate(experiment: Experiment, size: int, rng: np.random.Generator) -> bool:
    table, unconverged = [], 0
    for seed in range(size):
        truth = experiment.draw_truth(rng)
        chain = mcfit.run(
            experiment.config | {"max_seconds": 20}, experiment.simulate(rng, **truth), seed=seed, jobs=1
        )
        unconverged += not chain.summary()["converged"]
        table.append(ranks(truth, chain))
    print(f"  {unconverged} of {size} runs did not converge; their ranks are counted too")
    p_values = []
    for name, column in zip(experiment.typical, np.transpose(table), strict=True):
        p_values += (found := uniformity(column))
        counts = "".join(f"{count:5}" for count in histogram(column))
        print(f"  {name:12}{counts}   p(χ²) = {found[0]:.3f}, p(spread) = {found[1]:.3f}")
    return min(p_values) > LEAST_P_VALUE


def count_noted(experiment: Experiment, size: int, rng: np.random.Generator) -> int:
    noted, kinds = 0, Counter()
    for seed in range(size):
        data = experiment.simulate(rng, **experiment.typical)
        notes = mcfit.run(experiment.config, data, seed=seed, jobs=1).summary()["notes"]
        noted += bool(notes)
        kinds.update(note["kind"] for note in notes)
    print(
        f"  {noted} of {size} healthy fits got a note",
        *(f"({kind}: {count})" for kind, count in kinds.items()),
        flush=True,
    )
    return noted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1000, help="fits per model, for each of the two checks")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    rng, calibrated, noted = np.random.default_rng(options.seed), True, 0
    for name, experiment in EXPERIMENTS.items():
        print(name)
        calibrated &= calibrate(experiment, options.size, rng)
        noted += count_noted(experiment, options.size, rng)
    share = noted / (options.size * len(EXPERIMENTS))
    print(f"Ranks are {'' if calibrated else 'NOT '}uniform. {share:.1%} of healthy fits got a note.")
    return int(not calibrated or share > MOST_NOTED)


if __name__ == "__main__":
    raise SystemExit(main())
