"""A problem with a known answer, and how a run is judged against it."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from known_answers.grids import LEVELS, Axis, Reference, Regression, Values

# Five standard errors of a share among 4,000 independent draws, and a margin for the reference.
SHARE_TOLERANCE = 5 * np.sqrt(LEVELS * (1 - LEVELS) / 4000) + 0.005
EVIDENCE_TOLERANCE = 0.15


class Problem(NamedTuple):
    config: dict[str, Any]
    data: Values | None
    reference: Callable[[float], Reference]  # from the grid's fineness
    exchangeable: Sequence[Sequence[str]] = ()  # components, compared in the order of their first names


def regression_problem(formula: str, x: np.ndarray, regression: Regression) -> Problem:
    priors = {name: f"normal(0, {sd!r})" for name, sd in regression.prior_sds.items()}
    priors |= {axis.name: axis.prior for axis in regression.all_axes}
    noise = regression.noise.name if isinstance(regression.noise, Axis) else regression.noise
    config = {"model": f"y = {formula}", "noise": f"normal({noise})", "priors": priors}
    return Problem(
        config, {"x": x, "y": regression.y}, lambda fineness: regression.exact(fineness).reference()
    )


def with_priors(problem: Problem, reference: Callable[[float], Reference], **priors: str | None) -> Problem:
    """Replace some priors, or remove those given as None."""
    merged = {name: prior for name, prior in (problem.config["priors"] | priors).items() if prior}
    return problem._replace(config=problem.config | {"priors": merged}, reference=reference)


def in_order(values: Values, components: Sequence[Sequence[str]]) -> Values:
    if not components:
        return values
    table = np.array([[values[name] for name in component] for component in components])
    table = np.take_along_axis(table, table[:, :1].argsort(axis=0), axis=0)
    names = [name for component in components for name in component]
    return values | dict(zip(names, table.reshape(len(names), -1), strict=True))


def disagreements(problem: Problem, reference: Reference, chain: Any) -> list[str]:
    """Say where a chain's quantiles and evidence differ from the reference by more than chance allows."""
    draws = in_order({name: chain[name].ravel() for name in chain.names}, problem.exchangeable)
    found = []
    for name, quantiles in reference.quantiles.items():
        shares = (draws[name][:, None] < quantiles).mean(axis=0)
        errors = np.abs(shares - LEVELS) / SHARE_TOLERANCE
        if errors[worst := errors.argmax()] > 1:
            found.append(f"{name}: {shares[worst]:.3f} below its {LEVELS[worst]} quantile")
    if reference.log_evidence is not None and chain.run.sampler != "metropolis":
        evidence = (chain.run.log_evidence or {}).get("value", np.nan)
        if not abs(evidence - reference.log_evidence) <= EVIDENCE_TOLERANCE:
            found.append(f"log evidence {evidence:.2f}, not {reference.log_evidence:.2f}")
    return found


def write_case(problem: Problem, folder: Path, as_python: bool = False, comment: str = "") -> Path:
    """Write the config and data as a user would have them, and return the config's path."""
    folder.mkdir(parents=True, exist_ok=True)
    config = dict(problem.config)
    if problem.data:
        config["data"] = "data.csv"
        table, header = np.column_stack(list(problem.data.values())), ",".join(problem.data)
        np.savetxt(folder / "data.csv", table, "%.17g", ",", header=header, comments="")
    if as_python and config.get("model", "").startswith("y = ") and "[" not in "".join(config["priors"]):
        formula = config["model"].removeprefix("y = ")
        names = ", ".join(name for name in ("x", *config["priors"]) if re.search(rf"\b{name}\b", formula))
        source = (
            f"from numpy import cos, exp, pi, sin, where\n\n\ndef curve({names}):\n    return {formula}\n"
        )
        (folder / "model.py").write_text(source)
        config["model"] = f"y = model.py:curve({names})"
    path = folder / "config.yaml"
    path.write_text(f"# {comment}\n{yaml.safe_dump(config, sort_keys=False, width=200)}")
    return path


def write_reference(problem: Problem, reference: Reference, folder: Path) -> None:
    plain = {
        "log_evidence": reference.log_evidence,
        "levels": LEVELS.tolist(),
        "exchangeable": problem.exchangeable,
        "parameters": {name: {"quantiles": values.tolist()} for name, values in reference.quantiles.items()},
    }
    (folder / "reference.json").write_text(json.dumps(plain))
