"""Time `mcfit batch` on decays of 60 points, each to ESS 4,000, beside a loop over emcee.

usage: python benchmarks/batch.py [--curves 1000] [--emcee 50] [--memory 10000] [--against COMMAND]

The true values are drawn from the priors, so 95% intervals should hold them 95% of the time.
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

ESS = 4000
TIMES = np.linspace(0, 100, 60)
BOUNDS = {"A": (0.5, 2.0), "tau": (5.0, 40.0), "sigma": (0.01, 0.1)}
LOWS, HIGHS = np.array(list(BOUNDS.values())).T
WALKERS = 64


class Run(NamedTuple):
    seconds: float
    megabytes: float  # the peak of its largest process
    intervals: np.ndarray  # (curve, parameter, 2)
    not_ok: int


def decays(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the true (curve, parameter) and the data (curve, time). Fewer curves are the same first ones."""
    truths = np.random.default_rng(1).uniform(LOWS, HIGHS, (count, len(BOUNDS)))
    noise = np.random.default_rng(2).standard_normal((count, len(TIMES)))
    amplitude, tau, sigma = truths.T[:, :, None]
    return truths, amplitude * np.exp(-TIMES / tau) + sigma * noise


def write_job(folder: Path, data: np.ndarray) -> list[str]:
    """Write a file per curve, and return their names."""
    priors = "".join(f"  {name}: uniform{bounds}\n" for name, bounds in BOUNDS.items())
    (folder / "fit.yaml").write_text(f"model: y = A * exp(-t / tau)\ness: {ESS}\nseed: 1\npriors:\n{priors}")
    names = [f"{index}.csv" for index in range(len(data))]
    for name, y in zip(names, data, strict=True):
        np.savetxt(folder / name, np.c_[TIMES, y], "%.9g", ",", header="t,y", comments="")
    return names


def run_mcfit(command: str, folder: Path, files: list[str], jobs: int) -> Run:
    arguments = [command, "batch", "fit.yaml", *files, "--jobs", str(jobs), "--format", "csv", "--quiet"]
    with (folder / "table.txt").open("w+") as table:
        began = time.perf_counter()
        process = subprocess.Popen(arguments, cwd=folder, stdout=table)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in (0, 3):
            sys.exit(f"mcfit exited with {process.returncode}")
        table.seek(0)
        rows = list(csv.DictReader(table))
    intervals = [
        [[float(row[f"{name}_{end}"] or "nan") for end in ("lower", "upper")] for name in BOUNDS]
        for row in rows
    ]
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Run(seconds, megabytes, np.array(intervals), sum(row["status"] != "ok" for row in rows))


def fit_with_emcee(y: np.ndarray, rng: np.random.Generator) -> tuple[float, np.ndarray]:
    """Return the seconds and intervals. Walkers start at the best fit, and checking the ESS is not timed."""
    import emcee
    from arviz_stats.base import array_stats
    from scipy.optimize import curve_fit

    def log_density(points: np.ndarray) -> np.ndarray:
        inside = ((points > LOWS) & (points < HIGHS)).all(axis=1)
        amplitude, tau, sigma = np.where(inside[:, None], points, LOWS).T
        squares = ((y - amplitude[:, None] * np.exp(-TIMES / tau[:, None])) ** 2).sum(axis=1)
        return np.where(inside, -0.5 * squares / sigma**2 - len(y) * np.log(sigma), -np.inf)

    def decay(t: np.ndarray, amplitude: float, tau: float) -> np.ndarray:
        return amplitude * np.exp(-t / tau)

    began = time.perf_counter()
    best, covariance = curve_fit(decay, TIMES, y, (1, 20))
    sigma = np.std(y - decay(TIMES, *best))
    spreads = [*np.sqrt(np.diag(covariance)), sigma / np.sqrt(2 * len(y))]
    centre = np.clip([*best, sigma], LOWS, HIGHS)
    start = rng.normal(centre, spreads, (20 * WALKERS, len(BOUNDS)))
    sampler = emcee.EnsembleSampler(WALKERS, 3, log_density, moves=emcee.moves.DEMove(), vectorize=True)
    state = sampler.run_mcmc(start[np.isfinite(log_density(start))][:WALKERS], 50, store=False)
    seconds, ess = time.perf_counter() - began, 0
    while ess < ESS:
        began = time.perf_counter()
        state = sampler.run_mcmc(state, 100)
        seconds += time.perf_counter() - began
        ess = array_stats.ess(sampler.get_chain().T, method="bulk").min()
    return seconds, np.quantile(sampler.get_chain(flat=True), [0.025, 0.975], axis=0).T


def report(name: str, seconds: float, intervals: np.ndarray, truths: np.ndarray, not_ok: object) -> None:
    truths = truths[: len(intervals)]
    covered = ((intervals[..., 0] <= truths) & (truths <= intervals[..., 1])).mean(axis=0)
    coverage = " | ".join(f"{share:.1%}" for share in covered)
    print(f"| {name} | {len(truths):,} | {len(truths) / seconds:.1f} | {coverage} | {not_ok} |", flush=True)


def located(command: str) -> str:
    """The runs take place in another folder."""
    return str(Path(shutil.which(command) or sys.exit(f"There is no command {command}.")).absolute())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--curves", type=int, default=1000)
    parser.add_argument("--emcee", type=int, default=50, help="how many of the curves emcee fits, or 0")
    parser.add_argument("--memory", type=int, default=10_000, help="curves in the memory test, or 0")
    parser.add_argument("--mcfit", default=shutil.which("mcfit", path=Path(sys.executable).parent) or "mcfit")
    parser.add_argument("--against", metavar="COMMAND", help="another build, to run beside this one")
    options = parser.parse_args()
    command = located(options.mcfit)
    truths, data = decays(max(options.curves, options.memory, options.emcee))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = write_job(folder, data)
        print(f"| | Curves | Fits/s | {' | '.join(f'{name} covered' for name in BOUNDS)} | Not ok |")
        print("|---" * (4 + len(BOUNDS)) + "|")
        other = options.against and run_mcfit(located(options.against), folder, files[: options.curves], 1)
        one, two = (run_mcfit(command, folder, files[: options.curves], jobs) for jobs in (1, 2))
        large = run_mcfit(command, folder, files[: options.memory], 2) if options.memory else None
    titles = "mcfit, one core", "mcfit, two cores", "mcfit, two cores", "other build, one core"
    for title, run in zip(titles, (one, two, large, other), strict=True):
        if run:
            report(title, run.seconds, run.intervals, truths, run.not_ok)
    if options.emcee:
        rng = np.random.default_rng(3)
        seconds, intervals = zip(*(fit_with_emcee(y, rng) for y in data[: options.emcee]), strict=True)
        report("emcee loop, one core", sum(seconds), np.array(intervals), truths, "-")
    print(f"\nTwo cores are {one.seconds / two.seconds:.2f} times as fast as one.")
    if other:
        print(f"One core is {other.seconds / one.seconds:.2f} times as fast as in the other build.")
    for run in filter(None, [two, large]):
        print(f"Largest process with {len(run.intervals):,} curves: {run.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
