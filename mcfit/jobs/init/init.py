"""A first config for a data file and a model: its parameters, its noise, and priors around the best fit."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mcfit.config.read import read_config
from mcfit.config.settings import Config, Entry
from mcfit.errors import InputError, McfitError, listing
from mcfit.formula.parser import parse, parse_equation
from mcfit.formula.tree import Node, walk
from mcfit.jobs.check import what_was_read
from mcfit.jobs.init.priors import CLEARLY_BETTER, angle_names, declared_name, scale_names, suggest_priors
from mcfit.jobs.init.writing import Starter
from mcfit.jobs.optimize import optimize
from mcfit.model.defaults import complete_equation, quoted
from mcfit.model.load import Files, Loaded, error_columns, load_model, read_files
from mcfit.model.names import declarations, split_call
from mcfit.model.noise.kinds import NOISE_KINDS
from mcfit.model.scope import source_reader
from mcfit.model.shapes import SHAPES
from mcfit.tables.table import Table

# Data often set no upper limit on these arguments of the noise, so no best fit can place their priors.
_NOISE_SHAPE_PRIORS = {"nu": "gamma(2, 0.1)", "phi": "loguniform(0.01, 10000)"}
_PLACE = "the model"


def start(
    data: str,
    model: str,
    noise: str | None = None,
    overrides: Sequence[str] = (),
    jobs: int = 1,
    absolute: bool = True,
) -> Starter:
    """Work out a config. With `absolute` paths it runs wherever it is saved."""
    keys = {"data": data, "model": model} | ({"noise": noise} if noise else {})
    config = read_config(keys, overrides, name="mcfit init")
    if len(config.datasets) > 1 or not config.datasets[0].model:
        raise InputError("init takes one data file and one model. Add anything else to its output.")
    files = read_files(config)
    table = files.tables[""]
    equation = _equation(config, table)
    settings = {**config.plain, "model": equation}
    remarks = {}
    if not (config.datasets[0].noise and _noise_entries(config)):
        distribution, remarks["noise"] = _choose_noise(config, equation, table)
        others = settings.get("noise")
        settings["noise"] = {**others, "distribution": distribution} if others else distribution
    config = read_config(settings, name="mcfit init")
    in_model, in_noise, conventional = _unknowns(config, table)
    given = {key: entry.text for key, entry in config.priors.items()} | conventional
    loaded, optimum = _best_fit(config, files, given, in_model, in_noise, jobs)
    priors = suggest_priors(loaded.model, optimum, [*in_model, *in_noise], in_noise)
    priors |= {key: (text, "") for key, text in given.items()}
    settings.pop("priors", None)
    settings = _with_absolute_paths(settings, loaded) if absolute else settings
    return Starter(settings, priors, remarks, what_was_read(loaded))


def _equation(config: Config, table: Table) -> str:
    """Write the model out as `response = formula`."""
    text = str(config.plain["model"]).strip()
    shape = SHAPES.get(text.lower())
    flat = dict.fromkeys(shape.parameters if shape else (), Entry("flat", _PLACE))
    with_priors = replace(config, priors=flat | config.priors)
    return complete_equation(Entry(text, _PLACE), table, with_priors, source_reader(config.folder)).text


def _names(*trees: Node) -> dict[str, str]:
    """Map each name, in order of appearance, to its key under priors: `A` or `A[sample]`."""
    names: dict[str, str] = {}
    for node in walk(*trees, enter=lambda node: node.kind != "member"):
        if node.kind == "member" and node.arguments[0].kind == "name":
            names[node.label] = f"{quoted(node.label)}[{quoted(node.arguments[0].label)}]"
        elif node.kind in ("name", "member"):
            names.setdefault(node.label, quoted(node.label))
    return names


def _model_names(config: Config, equation: str) -> dict[str, str]:
    return _names(parse_equation(equation, _PLACE)[1], *(parse(*entry) for entry in config.define.values()))


def _noise_entries(config: Config) -> list[Entry]:
    noise = config.datasets[0].noise
    return list(filter(None, [noise.distribution, noise.covariance])) if noise else []


def _choose_noise(config: Config, equation: str, table: Table) -> tuple[str, str]:
    """Return the noise, and the reason for it."""
    response = parse_equation(equation, _PLACE)[0]
    used = _model_names(config, equation)
    # Error bars on y are not those of a formula of y.
    candidates = error_columns(table, response.label) if response and response.kind == "name" else []
    candidates = [name for name in candidates if name not in used]
    usable = [name for name in candidates if _is_positive(table, name)]
    if len(usable) == 1:
        return f"normal({quoted(usable[0])})", f'The column "{usable[0]}" is taken as the error bars.'
    taken = {name.casefold() for name in (*used, *table.names, *config.define)}
    scale = next(name for name in ("sigma", "scatter", "noise_sd", "noise_scale") if name not in taken)
    reason = "The scatter is fitted."
    if candidates:
        fault = "it is not clear which to use" if usable else "not all its values are above zero"
        reason += f" The error bars may be in {listing(usable or candidates)}, but {fault}."
    return f"normal({scale})", reason


def _is_positive(table: Table, column: str) -> bool:
    try:
        values = table.numbers(column)
    except InputError:
        return False
    return bool((values > 0).any() and not (values <= 0).any())


def _unknowns(config: Config, table: Table) -> tuple[list[str], list[str], dict[str, str]]:
    """Return the keys that need a prior in the model and in the noise, and those that have a usual one."""
    (settings,) = config.datasets
    assert settings.model and settings.noise
    in_model = _model_names(config, settings.model.text)
    arguments: dict[str, Node] = {}
    if settings.noise.distribution:
        tree = parse(*settings.noise.distribution)
        kind = NOISE_KINDS.get(tree.label.lower()) if tree.kind == "apply" else None
        positional, keywords = split_call(tree)
        arguments = dict(zip(kind.arguments, positional, strict=False)) | keywords if kind else {}
    in_noise = _names(*arguments.values())
    response = _names(*filter(None, parse_equation(*settings.model)[:1]))
    # In "y = A * exp(-t / T)" the column t is spoken for, so T is a parameter.
    spare = {name.casefold() for name in table.names if name not in {*in_model, *in_noise, *response}}
    columns = {name for name in (*in_model, *in_noise) if name in table.names or name.casefold() in spare}
    known = {*columns, *declarations(config.priors), *declarations(config.define), "pi", "π", "inf", "model"}
    unknown = [key for name, key in in_model.items() if name not in known]
    if len(unknown) > 1 and not columns & in_model.keys():
        headers = [quoted(name) for name in table.names if name != "row"]
        renaming = _likely_renaming([*in_model, *response], table) or f"--set data.columns.{unknown[-1]}=1"
        raise InputError(
            f"{_PLACE} uses no column of {table.source}, which has {listing(headers, 20)}. "
            f"Use those names, or give a column yours, as in {renaming}."
        )
    conventional = {
        in_noise[node.label]: _NOISE_SHAPE_PRIORS[role]
        for role, node in arguments.items()
        if role in _NOISE_SHAPE_PRIORS and node.kind == "name" and node.label not in known
    }
    known |= {*in_model, *conventional}
    return unknown, [key for name, key in in_noise.items() if name not in known], conventional


def _likely_renaming(names: Sequence[str], table: Table) -> str:
    """Write the options that give each name the column whose header begins with it, as S does `[S] (µM)`."""
    options = []
    for name in names:
        headers = [header for header in table.names if re.match(rf"\W*{re.escape(name)}\b", header)]
        if len(headers) == 1 and headers != [name]:
            options += ["--set", f'data.columns.{name}="{headers[0]}"']
    return shlex.join(options)


def _best_fit(
    config: Config,
    files: Files,
    given: Mapping[str, str],
    in_model: Sequence[str],
    in_noise: Sequence[str],
    jobs: int,
) -> tuple[Loaded, Mapping[str, Any]]:
    """Fit under flat priors, with widths and lifetimes positive unless that is clearly worse."""

    def load(priors: Mapping[str, str]) -> Loaded:
        entries = {key: Entry(text, config.source) for key, text in {**priors, **given}.items()}
        # A fixed seed, so that the same file always gives the same config.
        return load_model(replace(config, priors=entries, seed=config.seed or 0), files)

    free = dict.fromkeys(in_model, "flat") | dict.fromkeys(in_noise, "positive")
    model = load(free).model
    scales, angles = scale_names(model), angle_names(model)
    free |= {key: "angle" for key in in_model if declared_name(key) in angles}
    positive = free | {key: "positive" for key in in_model if declared_name(key) in scales}
    fits, errors = [], []
    for priors, handicap in [(positive, 0.0), (free, CLEARLY_BETTER)][positive == free :]:
        try:
            optimum = optimize(load(priors), None, jobs)
        except McfitError as error:
            errors.append(error)
        else:
            height = optimum["log_posterior"]
            fits.append((np.inf if height is None else height - handicap, priors, optimum))
    if not fits:
        raise errors[-1]
    _, priors, optimum = max(fits, key=lambda fit: fit[0])
    return load(priors), optimum


def _with_absolute_paths(settings: Mapping[str, Any], loaded: Loaded) -> dict[str, Any]:
    def absolute(file: object) -> str:
        return "-" if file == "-" else os.path.abspath(os.path.expanduser(str(file)))  # noqa: PTH100, PTH111

    data, noise, equation = settings["data"], settings["noise"], settings["model"]
    data = {**data, "file": absolute(data["file"])} if isinstance(data, dict) else absolute(data)
    if isinstance(noise, dict) and "covariance" in noise:
        noise = {**noise, "covariance": absolute(noise["covariance"])}
    for file in {node.label.rpartition(":")[0] for node in loaded.model.symbols.python_calls}:
        spelling = f'"{file}":' if f'"{file}":' in equation else f"{file}:"
        equation = equation.replace(spelling, f'"{absolute(file)}":')
    return {**settings, "data": data, "model": equation, "noise": noise}
