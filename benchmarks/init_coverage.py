"""How often the 95% intervals of `init | run` hold the truth, on data simulated from textbook laws.

A refusal, or a run that does not converge, counts as a miss of every parameter.
"""

import argparse
import fnmatch
import time
import zlib
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import numpy as np

import mcfit
from harness.tables import print_table
from known_answers.laws import LAWS, Law

LEAST_OVERALL, LEAST_FOR_A_LAW = 0.9, 0.8


@dataclass
class Tally:
    runs: int = 0
    held: Counter = field(default_factory=Counter)  # by parameter
    events: Counter = field(default_factory=Counter)  # refusals, and the kinds of notes
    init_seconds: float = 0


def try_once(law: Law, rng: np.random.Generator, tally: Tally) -> None:
    columns = law.columns(rng)
    tally.runs += 1
    try:
        began = time.process_time()
        config = mcfit.init(columns, law.model, noise=law.noise, jobs=1)
        tally.init_seconds += time.process_time() - began
        summary = mcfit.run(config | {"max_seconds": 20}, seed=tally.runs, jobs=1).summary()
    except mcfit.McfitError:
        tally.events["refused"] += 1
        return
    tally.events.update({note["kind"] for note in summary["notes"]})
    for name, truth in law.true_values.items():
        found = summary["parameters"][name]
        tally.held[name] += summary["converged"] and found["lower"] <= truth <= found["upper"]


def try_law(name: str, repeats: int, seed: int) -> Tally:
    tally = Tally()
    for repeat in range(repeats):
        try_once(LAWS[name], np.random.default_rng([seed, zlib.crc32(name.encode()), repeat]), tally)
    return tally


def rows(names: list[str], tallies: Iterable[Tally], coverages: list[float]):
    for name, tally in zip(names, tallies, strict=True):
        law, repeats = LAWS[name], tally.runs
        shares = {parameter: tally.held[parameter] / repeats for parameter in law.true_values}
        coverages.append(float(np.mean([*shares.values()])))
        worst = min(shares, key=shares.get)
        events = ", ".join(f"{kind} {count}" for kind, count in tally.events.most_common())
        seconds = tally.init_seconds / repeats
        yield name, f"{coverages[-1]:.0%}", f"{worst} {shares[worst]:.0%}", f"{seconds:.2f}", events


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("globs", nargs="*", default=["*"], help="the laws to try")
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, help="processes; by default, one for each core")
    options = parser.parse_args()
    names = [name for name in LAWS if any(fnmatch.fnmatch(name, glob) for glob in options.globs)]
    coverages: list[float] = []
    with ProcessPoolExecutor(options.jobs) as pool:
        tallies = pool.map(partial(try_law, repeats=options.repeats, seed=options.seed), names)
        print_table(
            f"Coverage of 95% intervals in {options.repeats} simulations of each law",
            ["Law", "Coverage", "Worst parameter", "init (CPU s)", "Refusals and notes"],
            rows(names, tallies, coverages),
        )
    print(f"\nOverall {np.mean(coverages):.1%}; the worst law {min(coverages):.0%}.")
    return int(np.mean(coverages) < LEAST_OVERALL or min(coverages) < LEAST_FOR_A_LAW)


if __name__ == "__main__":
    raise SystemExit(main())
