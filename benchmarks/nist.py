"""Hold `mcfit optimize --method lsq` and scipy's curve_fit against NIST's certified minima.

usage: python benchmarks/nist.py FOLDER [GLOB...] [--seed 1]

Each subfolder of FOLDER that has a certified.json is a problem, with its formula and data in
config.yaml. The priors are made flat. A cell gives the digits that agree in the worst value and the
worst standard error, and is bold if they are fewer than 6 and 4.
"""

import argparse
import json
import subprocess
import warnings
from pathlib import Path

import numpy as np
import yaml
from scipy.optimize import curve_fit, linear_sum_assignment

from harness.cases import find_cases, read_columns
from harness.processes import MCFIT
from harness.tables import print_table

VALUE_DIGITS, ERROR_DIGITS = 6, 4
CERTIFIED_DIGITS = 11

Fit = tuple[np.ndarray, np.ndarray]  # values and standard errors
Start = dict[str, float] | None


class Problem:
    def __init__(self, folder: Path) -> None:
        config = yaml.safe_load((folder / "config.yaml").read_text())
        self.model, self.data = config["model"], (folder / config["data"]).resolve()
        self.columns = read_columns(self.data)
        self.certified = json.loads((folder / "certified.json").read_text())["parameters"]
        self.names = list(self.certified)
        self.response, formula = (side.strip() for side in self.model.split("=", 1))
        self.code = compile(formula.replace("^", "**"), "model", "eval")

    def listed(self, key: str) -> np.ndarray:
        return np.array([entry[key] for entry in self.certified.values()])

    def curve(self, values: np.ndarray) -> np.ndarray:
        return eval(self.code, vars(np) | self.columns | dict(zip(self.names, values, strict=True)))


def with_mcfit(problem: Problem, start: Start, seed: int) -> Fit | None:
    config = {"data": str(problem.data), "model": problem.model, "seed": seed}
    config |= {"priors": dict.fromkeys(problem.names, "flat")} | ({"start": start} if start else {})
    command = [*MCFIT, "optimize", "-", "--method", "lsq", "--format", "json"]
    done = subprocess.run(command, input=yaml.safe_dump(config), capture_output=True, text=True)
    if done.returncode:
        return None
    found = json.loads(done.stdout)["parameters"]
    return tuple(np.array([found[name][key] for name in problem.names], float) for key in ("value", "stderr"))


def with_curve_fit(problem: Problem, start: Start, **options: float) -> Fit | None:
    """Without a start, curve_fit begins with every parameter at 1."""
    guess = list(start.values()) if start else np.ones(len(problem.names))
    try:
        values, covariance = curve_fit(
            lambda _, *values: problem.curve(values),
            None,
            problem.columns[problem.response],
            guess,
            **options,
        )
    except RuntimeError:
        return None
    return values, np.sqrt(np.diag(covariance))


def digits(found: np.ndarray, certified: np.ndarray) -> float:
    worst = np.nan_to_num(np.abs(found / certified - 1), nan=1).max()
    return np.clip(np.log10(1 / worst), 0, CERTIFIED_DIGITS)


def relabelled(problem: Problem, fit: Fit) -> Fit:
    """Undo swapped terms and signs, such as a squared width's, provided that the curve stays the same."""
    values, errors = fit
    certified = problem.listed("value")
    _, order = linear_sum_assignment(np.nan_to_num(np.abs(np.abs(values / certified[:, None]) - 1), nan=1))
    matched = np.copysign(values[order], certified)
    is_same_curve = np.allclose(problem.curve(matched), problem.curve(values), rtol=1e-9, atol=0)
    return (matched, errors[order]) if is_same_curve else fit


def judged(problem: Problem, fit: Fit | None) -> tuple[str, bool, bool]:
    """Return the table's cell, whether the values are right, and whether the errors are too."""
    if fit is None:
        return "**failed**", False, False
    values, errors = relabelled(problem, fit)
    in_values, in_errors = digits(values, problem.listed("value")), digits(errors, problem.listed("sd"))
    is_right = in_values >= VALUE_DIGITS and in_errors >= ERROR_DIGITS
    cell = f"{int(in_values)} / {int(in_errors)}"
    return cell if is_right else f"**{cell}**", in_values >= VALUE_DIGITS, is_right


def attempts(problem: Problem, seed: int) -> dict[str, Fit | None]:
    starts = {
        key: dict(zip(problem.names, problem.listed(key).tolist(), strict=True))
        for key in ("start1", "start2")
    } | {"no start": None}
    # curve_fit's default tolerances stop short of six digits, so it also runs with the tightest.
    methods = {
        "mcfit": lambda start: with_mcfit(problem, start, seed),
        "curve_fit": lambda start: with_curve_fit(problem, start),
        "tight curve_fit": lambda start: with_curve_fit(
            problem, start, ftol=1e-15, xtol=1e-15, maxfev=100_000
        ),
    }
    return {f"{name}, {key}": fit(start) for name, fit in methods.items() for key, start in starts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("globs", nargs="*", default=["*"])
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")  # far starts overflow
    results = {}
    for folder in find_cases(options.folder, options.globs, "certified.json"):
        problem = Problem(folder)
        fits = attempts(problem, options.seed)
        results[folder.name] = [judged(problem, fit) for fit in fits.values()]
    rows = [[name, *(cell for cell, *_ in verdicts)] for name, verdicts in results.items()]
    totals = np.sum([[marks for _, *marks in verdicts] for verdicts in results.values()], axis=0).T
    rows += [[f"Values right, of {len(results)}", *totals[0]], ["Values and errors right", *totals[1]]]
    print_table("NIST's certified minima", ["Problem", *fits], rows)


if __name__ == "__main__":
    main()
