"""A case is a folder with config.yaml, its CSV file and, optionally, reference.json."""

import json
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml


class Problem(NamedTuple):
    columns: dict[str, np.ndarray]
    config: dict
    reference: dict | None = None


def find_cases(folder: Path, globs: list[str], needed: str = "config.yaml") -> list[Path]:
    """Cases may lie at any depth, so that one folder can hold several sets."""
    found = [path.parent.resolve() for glob in globs for path in sorted(folder.glob(f"**/{glob}/{needed}"))]
    return list(dict.fromkeys(found)) or sys.exit(f"No matching folder in {folder} has a {needed}.")


def read_columns(path: Path) -> dict[str, np.ndarray]:
    """Return each column as floats, or else as text."""
    header, *rows = np.loadtxt(path, str, delimiter=",", encoding="utf-8")
    return {str(name): _numbers(cells) for name, cells in zip(header, np.transpose(rows), strict=True)}


def _numbers(cells: np.ndarray) -> np.ndarray:
    try:
        return cells.astype(float)
    except ValueError:
        return cells


def write_columns(path: Path, columns: dict[str, np.ndarray]) -> None:
    cells = [map(str, values.tolist()) for values in columns.values()]
    lines = [",".join(columns), *map(",".join, zip(*cells, strict=True))]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def write_problem(case: Path, problem: Problem) -> None:
    case.mkdir(parents=True, exist_ok=True)
    write_columns(case / "data.csv", problem.columns)
    if problem.reference:
        (case / "reference.json").write_text(json.dumps(problem.reference))
    (case / "config.yaml").write_text(yaml.safe_dump({"data": "data.csv"} | problem.config, sort_keys=False))
