"""The jobs that users wait longest for, side by side with another build of mcfit.

usage: python benchmarks/waits.py [JOB...] [--against PATH/TO/mcfit] [--scale 1] [--repeats 3] [--cap 60]

Each is the whole command on one core, and each fit runs to the default ESS of 4,000. The builds take turns,
and a time is the best of the repeats, or of as many as start within five seconds.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from harness import workloads
from harness.cases import Problem, write_problem
from harness.processes import MCFIT, Run, measure
from harness.tables import print_table

FIT = "run config.yaml --no-plots --overwrite --seed 1"
REPEAT_SECONDS = 5


class Job(NamedTuple):
    title: str  # with {} for the size
    size: int
    problem: Callable[[int], Problem]
    command: str = FIT  # any other is timed on the chain of a fit


JOBS = {
    "groups": Job(
        "{} groups of 10 rows, an amplitude each and one lifetime",
        1000,
        partial(workloads.global_fit, is_hierarchical=False, rows=10),
    ),
    "hierarchy": Job("{} groups of 8 rows, two pooled parameters each", 300, workloads.hierarchy),
    "peaks": Job("{} Gaussian peaks", 40, partial(workloads.peaks, step=0.25)),
    "rows": Job("A Lorentzian on {} rows", 1_000_000, workloads.lorentzian),
    "x_error": Job("A curve with errors in x, {} rows", 200, workloads.errors_in_x),
    "predict": Job(
        "`predict` at {} rows", 100_000, lambda _: workloads.decay(1000), "predict chain.npz --at t=0:40:{}"
    ),
    "plot": Job("`plot` of {} rows", 1000, workloads.decay, "plot chain.npz"),
    "student_t": Job("Student-t noise, {} rows", 5000, workloads.outliers),
    "linear": Job("A linear model of {} parameters", 500, workloads.linear),
}
USUAL = [name for name in JOBS if name != "linear"]


def run(program: str, command: str, folder: Path, cap: float) -> Run:
    done = measure([program, *command.split()], folder, cores=1, cap=cap)
    if done.code not in (0, 3) and not done.is_capped:
        sys.exit(f"{program} {command} failed:\n{done.errors}")
    return done


def best_runs(job: Job, size: int, programs: list[str], options: argparse.Namespace) -> list[Run]:
    with tempfile.TemporaryDirectory() as parent:
        runs: dict[Path, list[Run]] = {Path(parent, str(number)): [] for number in range(len(programs))}
        for program, folder in zip(programs, runs, strict=True):
            folder.mkdir()
            write_problem(folder, job.problem(size))
            if job.command != FIT:
                run(program, FIT, folder, options.cap)
        for _ in range(options.repeats):
            for program, (folder, earlier) in zip(programs, runs.items(), strict=True):
                if sum(each.seconds for each in earlier) < REPEAT_SECONDS:
                    done = run(program, job.command.format(size), folder, options.cap)
                    earlier.append(done._replace(seconds=done.cpu_seconds) if options.cpu else done)
    return list(map(min, runs.values()))


def cost(run: Run) -> list[str]:
    seconds = f">{run.seconds:.0f}" if run.is_capped else f"{run.seconds:.2f}"
    return [seconds + " (not converged)" * (run.code == 3), f"{run.megabytes:,.0f}"]


def rows(options: argparse.Namespace) -> Iterator[list[str]]:
    programs, ratios = [*MCFIT, *filter(None, [options.against])], []
    for job in map(JOBS.get, options.jobs):
        size = max(round(job.size * options.scale), 2)
        ours, *others = best_runs(job, size, programs, options)
        row = [job.title.format(f"{size:,}"), *cost(ours)]
        for other in others:
            ratios.append(other.seconds / ours.seconds)
            row += [*cost(other), f"{ratios[-1]:.2f}×", f"{ours.megabytes / other.megabytes:.2f}"]
        yield row
    if len(ratios) > 1:
        yield [f"Geometric mean of {len(ratios)}", *[""] * 4, f"{geometric_mean(ratios):.2f}×", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("jobs", nargs="*", default=USUAL, help=f"{', '.join(USUAL)}; also linear")
    parser.add_argument("--against", type=lambda path: Path(path).absolute(), help="another mcfit command")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the groups, peaks or rows")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cap", type=float, default=60, help="seconds, after which a run is stopped")
    parser.add_argument("--cpu", action="store_true", help="count CPU seconds, for a busy machine")
    options = parser.parse_args()
    if not set(options.jobs) <= set(JOBS):
        parser.error(f"the jobs are {', '.join(JOBS)}")
    other = ["Other build's seconds", "Its MB", "Speed-up", "Memory ratio"] if options.against else []
    print_table("Long jobs, on one core", ["Job", "Seconds", "MB", *other], rows(options))


if __name__ == "__main__":
    main()
