"""Fit simulated problems with many modes, and count the wrong answers. No reference is needed.

Each problem is fitted twice: as a user would, and with the true values as `start` and another seed. The
first run is silently wrong if it is called converged, and yet the second finds more evidence, a much higher
density or other quantiles. The problems are drawn afresh unless --seed is given.
"""

import argparse
import fnmatch
import sys
import time
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import mcfit
from known_answers.grids import LEVELS
from known_answers.problem import EVIDENCE_TOLERANCE, SHARE_TOLERANCE
from known_answers.rugged import KINDS, Simulated

RIGHT, NOT_CONVERGED, WRONG = "right", "not converged", "silently wrong"
# In noise sds: from a signal that the noise can mimic to a plain one.
_SIGNALS = (4.0, 15.0)
# A missed mode must be this much higher than the draws, in log density and in their own sds.
_MUCH_HIGHER, _MUCH_HIGHER_SDS = 5.0, 2.0


class Trial(NamedTuple):
    verdict: str
    detail: str
    seconds: float


def make_problem(kind: str, seed: int) -> Simulated:
    rng = np.random.default_rng([seed, zlib.crc32(kind.encode())])
    return KINDS[kind](rng, float(np.exp(rng.uniform(*np.log(_SIGNALS)))))


def _comparable(chain: Any, problem: Simulated) -> np.ndarray:
    """Return (draw, quantity) values that depend neither on an angle's turn nor on the order of labels."""
    priors = {key.partition("[")[0]: prior for key, prior in problem.config["priors"].items()}
    alike: dict[str, list[np.ndarray]] = {}
    can_swap = any(note["kind"] == "interchangeable" for note in chain.summary()["notes"])
    for name in chain.names:
        prior, values = priors[name.partition("[")[0]], chain[name].ravel()
        alike.setdefault(prior if can_swap else name, []).append(
            np.cos(values) if prior == "angle" else values
        )
    return np.vstack([np.sort(values, axis=0) for values in alike.values()]).T


def differences(problem: Simulated, blind: Any, helped: Any) -> list[str]:
    """Say what the run that was given the truth found, and the other did not."""
    found, heights = [], blind.log_posterior
    higher = np.quantile(helped.log_posterior, 0.99) - heights.max() if helped.draws.size else 0
    if higher > _MUCH_HIGHER + _MUCH_HIGHER_SDS * heights.std():
        found.append(f"log density {higher:.1f} too low")
    summaries = blind.summary(), helped.summary()
    if not summaries[1]["converged"]:
        return found
    first, second = (summary["log_evidence"] for summary in summaries)
    if not (first and second):
        return [*found, "no evidence"]
    if abs(first["value"] - second["value"]) > np.sqrt(2) * EVIDENCE_TOLERANCE:
        found.append(
            f"log evidence {first['value']:.2f} ± {first['error']:.2f}, "
            f"not {second['value']:.2f} ± {second['error']:.2f}"
        )
    draws, others = _comparable(blind, problem), _comparable(helped, problem)
    shares = (draws[:, None] < np.quantile(others, LEVELS, axis=0)).mean(axis=0)
    errors = np.abs(shares - LEVELS[:, None]) / (np.sqrt(2) * SHARE_TOLERANCE[:, None])
    if errors.max() > 1:
        level, quantity = np.unravel_index(errors.argmax(), errors.shape)
        found.append(f"quantity {quantity}: {shares[level, quantity]:.3f} below its {LEVELS[level]} quantile")
    return found


def attempt(problem: Simulated, seed: int, max_seconds: float = 60) -> Trial:
    config, began = problem.config | {"max_seconds": max_seconds}, time.process_time()
    blind = mcfit.run(config, problem.data, seed=2 * seed, jobs=1)
    summary, seconds = blind.summary(), time.process_time() - began
    if not summary["converged"]:
        return Trial(NOT_CONVERGED, summary["notes"][0]["message"], seconds)
    helped = mcfit.run(config | {"start": problem.truth}, problem.data, seed=2 * seed + 1, jobs=1)
    found = differences(problem, blind, helped)
    return Trial(WRONG if found else RIGHT, "; ".join(found), seconds)


def trial_of(kind: str, max_seconds: float, seed: int) -> Trial:
    trial = attempt(make_problem(kind, seed), seed, max_seconds)
    if trial.verdict != RIGHT:
        print(f"  {kind} {seed}: {trial.verdict}: {trial.detail[:200]}", file=sys.stderr)
    return trial


def print_row(label: str, trials: list[Trial]) -> None:
    counts, seconds = Counter(trial.verdict for trial in trials), [trial.seconds for trial in trials]
    figures = f"{counts[RIGHT]:6}{counts[NOT_CONVERGED]:15}{counts[WRONG]:16}"
    print(f"{label:26}{figures}{np.median(seconds):10.2f}{max(seconds):11.2f}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["*"], help="patterns such as '*_per_group'")
    parser.add_argument("--size", type=int, default=3, help="problems per kind")
    parser.add_argument("--seed", type=int, help="of the first problem of each kind")
    parser.add_argument("--max-seconds", type=float, default=60)
    parser.add_argument("--jobs", type=int, default=1, help="processes")
    options = parser.parse_args()
    first = np.random.default_rng().integers(10**8) if options.seed is None else options.seed
    print(f"--seed {first}; times are CPU seconds")
    print(f"{'kind':26}{RIGHT:>6}{NOT_CONVERGED:>15}{WRONG:>16}{'median s':>10}{'longest s':>11}")
    everything = []
    kinds = [kind for kind in KINDS if any(fnmatch.fnmatch(kind, pattern) for pattern in options.kinds)]
    with ProcessPoolExecutor(options.jobs) as pool:
        seeds = range(first, first + options.size)
        running = [pool.map(partial(trial_of, kind, options.max_seconds), seeds) for kind in kinds]
        for kind, results in zip(kinds, running, strict=True):
            print_row(kind, trials := list(results))
            everything += trials
    print_row("all", everything)
    return int(any(trial.verdict == WRONG for trial in everything))


if __name__ == "__main__":
    raise SystemExit(main())
