"""Wall time and peak memory of mcfit's commands, on small and large inputs.

usage: python benchmarks/commands.py [SECTION...] [--repeats 3]

Each time is the best of the repeats, or of as many as start within five seconds. Fits run to the default
ESS of 4,000 without plots, on all cores, unless a row says otherwise.
"""

import argparse
import json
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness import workloads
from harness.cases import Problem, write_problem
from harness.processes import MCFIT, Run, measure
from harness.tables import print_table

ROOT = Path(__file__).resolve().parent.parent
REPEAT_SECONDS = 5
FIT = "--no-plots --overwrite --seed 1"
COST = ["Seconds", "MB"]
FIT_COST = [*COST, "Seconds sampling", "Least ESS"]

Rows = Iterator[list[object]]


class Bench:
    def __init__(self, folder: Path, repeats: int) -> None:
        self.folder, self.repeats = folder, repeats
        for examples in ("configs", "sample_data"):
            shutil.copytree(ROOT / examples, folder / examples)

    def best(self, line: str) -> Run:
        program, *arguments = shlex.split(line)
        command = {"mcfit": MCFIT, "python": [sys.executable]}[program] + arguments
        runs: list[Run] = []
        while len(runs) < self.repeats and sum(run.seconds for run in runs) < REPEAT_SECONDS:
            runs.append(measure(command, self.folder))
            if runs[-1].code not in (0, 3):
                sys.exit(f"{line} failed:\n{runs[-1].errors}")
        return min(runs)

    def lines(self, *lines: str) -> Rows:
        return ([f"`{line}`", *cost(self.best(line))] for line in lines)

    def fit(self, problem: Problem, options: str = "") -> Run:
        write_problem(self.folder, problem)
        return self.best(f"mcfit run config.yaml {FIT} --format json {options}")


def cost(run: Run) -> list[str]:
    return [f"{run.seconds:.2f}" + (" (not converged)" if run.code else ""), f"{run.megabytes:,.0f}"]


def fit_cost(run: Run) -> list[str]:
    summary = json.loads(run.output)
    ess = min(parameter["ess_bulk"] or 0 for parameter in summary["parameters"].values())
    return [*cost(run), f"{summary['sampler']['seconds']:.2f}", f"{ess:,.0f}"]


def commands(bench: Bench) -> None:
    config = "configs/decay.yaml"
    rows = bench.lines(
        'python -c "import numpy"',
        "mcfit --help",
        "mcfit models",
        'mcfit init sample_data/decay.csv "y = A * exp(-t / tau)"',
        f"mcfit check {config}",
        f"mcfit run {config}",
        f"mcfit run {config} --no-plots --prior-only",
        *(f"mcfit run {config} --no-plots --set sampler={name}" for name in ("importance", "rejection")),
        "mcfit run configs/decay_metropolis.yaml --no-plots",
        f"mcfit run {config} --no-plots -o other.npz --set priors.tau=loguniform(1,100)",
        f"mcfit run {config} --no-plots",
        "mcfit summarize chain.npz",
        "mcfit summarize chain.npz --expr rate=1/tau",
        "mcfit plot chain.npz",
        "mcfit report chain.npz",
        "mcfit predict chain.npz",
        "mcfit compare chain.npz other.npz",
        *(f"mcfit export chain.npz --format {name}" for name in ("csv", "getdist", "netcdf")),
        *(f"mcfit optimize {config} --method {name}" for name in ("lsq", "map", "anneal")),
        f"mcfit simulate {config}",
        "mcfit batch configs/plate.yaml --by well",
        f"python -c \"import mcfit; mcfit.run('{config}').summary()\"",
        "python -c \"import mcfit; mcfit.load('chain.npz').summary()\"",
    )
    print_table("Commands and the Python API, on the sample data", ["Command", *COST], rows)


def noise(bench: Bench) -> None:
    problems = workloads.noise_models(bench.folder)
    rows = ([f"`{name}`", *fit_cost(bench.fit(problem))] for name, problem in problems.items())
    print_table(f"Noise models, on {workloads.NOISE_ROWS} rows", ["Noise", *FIT_COST], rows)


def python(bench: Bench) -> None:
    source = "import numpy as np\n\ndef decay(t, A, tau):\n    return A * np.exp(-t / tau)\n"
    (bench.folder / "configs" / "own.py").write_text(source)
    command = f"mcfit run configs/decay.yaml {FIT} --format json"
    runs = {
        "Formula": bench.best(command),
        "Python function": bench.best(f"{command} --set 'model=y = own.py:decay(t, A, tau)'"),
    }
    rows = (
        [name, *fit_cost(run), f"{run.seconds / runs['Formula'].seconds:.2f}"] for name, run in runs.items()
    )
    print_table("A Python model that broadcasts", ["Model", *FIT_COST, "Time over the formula's"], rows)


def rows(bench: Bench) -> None:
    def row(count: int) -> list[object]:
        run = bench.fit(workloads.decay(count))
        return [f"{count:,}", *fit_cost(run), f"{1e6 * run.seconds / count:,.1f}"]

    counts = [20, 1000, 10_000, 100_000, 1_000_000]
    print_table("Growth with the rows", ["Rows", *FIT_COST, "µs per row"], map(row, counts))


def parameters(bench: Bench) -> None:
    table = (
        [2 + 3 * count, *fit_cost(bench.fit(workloads.peaks(count)))] for count in (0, 1, 3, 6, 16, 33, 66)
    )
    print_table("Growth with the parameters: peaks on a baseline", ["Parameters", *FIT_COST], table)


def groups(bench: Bench) -> None:
    table = (
        [name, *fit_cost(bench.fit(workloads.global_fit(200, is_hierarchical)))]
        for name, is_hierarchical in [("One shared lifetime", False), ("A population of lifetimes", True)]
    )
    print_table("Global fits of 200 decays, each with its own amplitude", ["Model", *FIT_COST], table)


def draws(bench: Bench) -> None:
    length = "--set chains=4 --set iterations=250000 --set burn=0"
    table = bench.lines(
        f"mcfit run configs/decay.yaml {FIT} {length}", "mcfit summarize chain.npz", "mcfit plot chain.npz"
    )
    print_table("A chain of a million draws", ["Command", *COST], table)


def threads(bench: Bench) -> None:
    problem, runs, chains = workloads.decay(200_000), {}, {}
    for jobs in (1, 2):
        runs[jobs] = bench.fit(problem, f"--jobs {jobs}")
        chains[jobs] = np.load(bench.folder / "chain.npz")["draws"]
    table = (
        [
            jobs,
            *fit_cost(run),
            f"{runs[1].seconds / run.seconds:.2f}",
            np.array_equal(chains[jobs], chains[1]),
        ]
        for jobs, run in runs.items()
    )
    print_table("Threads, on 200,000 rows", ["`--jobs`", *FIT_COST, "Speed-up", "Same draws"], table)


SECTIONS = {
    each.__name__: each for each in (commands, noise, python, rows, parameters, groups, draws, threads)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS), help=", ".join(SECTIONS))
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if not set(options.sections) <= set(SECTIONS):
        parser.error(f"the sections are {', '.join(SECTIONS)}")
    for name in options.sections:
        with tempfile.TemporaryDirectory() as folder:
            SECTIONS[name](Bench(Path(folder), options.repeats))


if __name__ == "__main__":
    main()
