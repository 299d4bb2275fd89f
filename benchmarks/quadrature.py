"""Fit random problems whose posteriors are known by quadrature, and count the wrong answers.

A run is right, not converged, or silently wrong: called converged, with a quantile or the evidence off.
An answer is only called wrong after the reference has been computed again on a finer grid.
"""

import argparse
import fnmatch
import tempfile
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import mcfit
from known_answers import curves, densities
from known_answers.problem import Problem, disagreements, write_case, write_reference

KINDS = curves.KINDS | densities.KINDS
SIGNALS = {"weak": 2.5, "marginal": 5.0, "strong": 12.0}
RIGHT, NOT_CONVERGED, WRONG = "right", "not converged", "silently wrong"
_FINER = 1.7


class Trial(NamedTuple):
    verdict: str
    detail: str
    seconds: float


def make_problem(kind: str, signal: str, seed: int) -> Problem:
    rng = np.random.default_rng([seed, zlib.crc32(f"{kind} {signal}".encode())])
    return KINDS[kind](rng, SIGNALS[signal])


def attempt(problem: Problem, seed: int, as_python: bool = False) -> Trial:
    with tempfile.TemporaryDirectory() as folder:
        chain = mcfit.run(write_case(problem, Path(folder), as_python), seed=seed, jobs=1)
    summary, seconds = chain.summary(), chain.run.seconds
    if not summary["converged"]:
        return Trial(NOT_CONVERGED, summary["notes"][0]["message"], seconds)
    found = disagreements(problem, problem.reference(1), chain)
    found = found and disagreements(problem, problem.reference(_FINER), chain)
    return Trial(WRONG if found else RIGHT, "; ".join(found[:3]), seconds)


def reference_drift(problem: Problem) -> str:
    """Say how far the reference moves on a finer grid, with quantiles in units of the 68% interval."""
    coarse, fine = problem.reference(1), problem.reference(_FINER)
    moves = [
        abs(coarse.quantiles[name] - values)[1:-1].max() / (values[3] - values[1])
        for name, values in fine.quantiles.items()
    ]
    change = abs((coarse.log_evidence or 0) - (fine.log_evidence or 0))
    return f"quantiles {max(moves):.3f}, log evidence {change:.3f}"


def run_kind(kind: str, options: argparse.Namespace) -> list[Trial]:
    trials = []
    for signal in options.signals:
        for seed in range(options.first_seed, options.first_seed + options.size):
            problem = make_problem(kind, signal, seed)
            problem.config.update(sampler=options.sampler, max_seconds=options.max_seconds)
            name = f"{kind}_{signal}_{seed}_{options.sampler}{'_python' * options.python}"
            trials.append(trial := attempt(problem, seed, options.python))
            if trial.verdict != RIGHT:
                print(f"  {name}: {trial.verdict}: {trial.detail[:200]}", flush=True)
            if trial.verdict != RIGHT and options.save:
                write_case(
                    problem,
                    options.save / name,
                    options.python,
                    f"seed {seed}: {trial.verdict}: {trial.detail}",
                )
                write_reference(problem, problem.reference(_FINER), options.save / name)
    return trials


def print_row(label: str, trials: list[Trial]) -> None:
    counts, seconds = Counter(trial.verdict for trial in trials), [trial.seconds for trial in trials]
    print(
        f"{label:26}{counts[RIGHT]:6}{counts[NOT_CONVERGED]:15}{counts[WRONG]:16}{np.median(seconds):10.2f}{max(seconds):11.2f}",
        flush=True,
    )


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["*"], help="patterns such as 'line*'")
    parser.add_argument("--size", type=int, default=3, help="problems per kind and signal")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--signals", nargs="+", choices=SIGNALS, default=list(SIGNALS))
    parser.add_argument("--sampler", default="auto")
    parser.add_argument("--python", action="store_true", help="give the models as Python functions")
    parser.add_argument("--max-seconds", type=float, default=20)
    parser.add_argument("--save", type=Path, help="a folder for the problems that were not right")
    parser.add_argument("--check-references", action="store_true", help="only compare two grids")
    return parser.parse_args()


def main() -> int:
    options = read_options()
    kinds = [kind for kind in KINDS if any(fnmatch.fnmatch(kind, pattern) for pattern in options.kinds)]
    if options.check_references:
        for kind in kinds:
            for signal in options.signals:
                print(
                    f"{kind:26}{signal:10}{reference_drift(make_problem(kind, signal, options.first_seed))}",
                    flush=True,
                )
        return 0
    print(f"{'kind':26}{RIGHT:>6}{NOT_CONVERGED:>15}{WRONG:>16}{'median s':>10}{'longest s':>11}")
    everything = []
    for kind in kinds:
        print_row(kind, trials := run_kind(kind, options))
        everything += trials
    print_row("all", everything)
    return int(any(trial.verdict == WRONG for trial in everything))


if __name__ == "__main__":
    raise SystemExit(main())
