"""A first config for a table and a model: its parameters, its noise, and their priors.

The steps are in this order: `fits` finds the best fits, `symmetries` removes their repeats, `profiles` and
`allowed` find how far each parameter can go, and `priors` adds margins and rounds.
"""

import math
import operator
import re
import shlex
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.config.read import read_config
from mcfit.config.settings import Config, DatasetSettings, Entry
from mcfit.errors import InputError, argument, listing
from mcfit.formula.parser import match_arguments, parse, parse_equation, quoted
from mcfit.formula.spellings import name_hint
from mcfit.formula.tree import Node, walk
from mcfit.jobs.check import what_was_read
from mcfit.jobs.init.fits import best_fits
from mcfit.jobs.init.parameters import Parameter, Span, curve_parameters
from mcfit.jobs.init.priors import suggest_priors
from mcfit.jobs.init.profiles import RULED_OUT
from mcfit.jobs.init.surface import Surface
from mcfit.model.binding.equation import complete_equation
from mcfit.model.binding.names import DatasetNames, Uses, names_of
from mcfit.model.binding.scope import source_reader
from mcfit.model.load import Files, Loaded, load_model, read_files, rows_passing
from mcfit.model.noise.error_columns import error_headers, find_error_bars
from mcfit.model.noise.kinds import NOISE_KINDS, leaves_out_noise
from mcfit.model.odes.equations import equations_of
from mcfit.model.shapes import SHAPES
from mcfit.posterior.posterior import Posterior
from mcfit.tables.table import Table

# Data often set no limit on these arguments of the noise, so no best fit can place their priors.
_USUAL_PRIORS = {"nu": "gamma(2, 0.1)", "phi": "loguniform(0.01, 10000)", "ar1": "uniform(-1, 1)"}
# Past this many decades from 1, the square of a value, or of its effect on the curve, overflows.
_MOST_DECADES = 150
_SCALES = ("sigma", "scatter", "noise_sd", "noise_scale")  # the first that is free names the noise level
_PLACE = "the model"


class Draft(NamedTuple):
    config: Config  # complete, and ready to run
    comments: dict[str, str]  # on the priors, by key
    noise_remark: str  # the reason for the noise, unless that was given
    reading: str


class _Unknowns(NamedTuple):
    """The parameters that have no prior yet, each with its key under priors: `A` or `A[sample]`."""

    curve: dict[str, str]
    noise: dict[str, str]


class _Search(NamedTuple):
    loaded: Loaded
    surface: Surface
    parameters: list[Parameter]
    found: FloatArray


def draft_config(config: Config, jobs: int = 1) -> Draft:
    """Complete a config that has data and a model, or a list of models. Whatever else it gives is kept."""
    if not all(dataset.model and not dataset.table_name for dataset in config.datasets):
        raise InputError('init takes one data file and its "model". Add other data sets to its output.')
    files = read_files(config)
    table, remarks = files.tables[""], []
    config = config._replace(datasets=tuple(_with_equation(config, each, table) for each in config.datasets))
    for dataset in filter(leaves_out_noise, config.datasets):
        config, remark = _with_noise(config, dataset, table)
        remarks.append(remark)
    config, unknowns = _unknowns(_with_start(config, table) if config.odes else config, table)
    with np.errstate(all="ignore"):
        loaded, surface, parameters, found = _search(config, files, unknowns, jobs)
        noise = {name: np.array(loaded.model.indices_of(name, _PLACE)) for name in unknowns.noise}
        suggested = suggest_priors(surface, parameters, noise, found)
    _check_sizes(loaded, suggested.needed)
    priors = {key: suggested.priors[name] for name, key in (unknowns.curve | unknowns.noise).items()}
    orders = [Entry(" < ".join(map(quoted, names)), _PLACE) for names in suggested.orders]
    config = _with_priors(config, {key: prior for key, (prior, _) in priors.items()})
    config = config._replace(constraints=(*config.constraints, *orders))
    comments = {key: comment for key, (_, comment) in priors.items()}
    return Draft(config, comments, " ".join(dict.fromkeys(remarks)), what_was_read(loaded))


def _with_priors(config: Config, priors: Mapping[str, str]) -> Config:
    return config._replace(priors={key: Entry(text, _PLACE) for key, text in priors.items()} | config.priors)


def _with_equation(config: Config, dataset: DatasetSettings, table: Table) -> DatasetSettings:
    """Write the model out as `response = formula`."""
    assert dataset.model
    text = dataset.model.text.strip()
    # Error bars are neither x nor y.
    errors = [] if parse_equation(text, _PLACE)[0] else error_headers(table)
    table = table.select({name: name for name in table.names if name not in errors or name in text})
    equation = complete_equation(Entry(text, _PLACE), table, names_of(config), source_reader(config))
    return dataset._replace(model=equation)


def _with_start(config: Config, table: Table) -> Config:
    """Start differential equations at the first row if 0 is far off, as for years, and no state is known."""
    time, _, initial, start, _ = equations_of(config)
    if (
        start
        or not (column := table.find(time))
        or any(entry.text != f"{state}0" for state, entry in initial.items())
    ):
        return config
    first, last = np.nanpercentile(table.numbers(column), [0, 100])
    if 0 <= first <= last - first:
        return config
    return config._replace(initial=config.initial | {time: Entry(f"min({quoted(time)})", _PLACE)})


def _with_noise(config: Config, dataset: DatasetSettings, table: Table) -> tuple[Config, str]:
    """Give a response the noise that the table's error bars call for. Return the reason too."""
    assert dataset.model and dataset.data
    uses, left = _uses(config), parse_equation(*dataset.model)[0]
    response = table.find(left.label) if left and left.kind == "name" else None
    taken = {name.casefold() for name in (*uses.all.values, *uses.all.declared, *table.names, *config.define)}
    suffix = f"_{dataset.name}" if len(config.datasets) > 1 else ""
    scale = next(quoted(name + suffix) for name in _SCALES if (name + suffix).casefold() not in taken)
    used = _columns(uses.all, table)
    # Errors in x go with no other key of the noise, and no other response.
    inputs = [] if dataset.noise or suffix else [used[name] for name in uses.curve.unknown if name in used]
    rows = table.take(rows_passing(config, dataset, table))
    bars = find_error_bars(rows, response, inputs, used.values(), scale)
    noise = read_config({"model": "y = x", "noise": bars.noise}, name=_PLACE).datasets[0].noise
    assert noise
    noise = dataset.noise._replace(distribution=noise.distribution) if dataset.noise else noise
    data = config.datasets[0].data or dataset.data
    if bars.where:
        where = f"({data.where.text}) and {bars.where}" if data.where else bars.where
        data = data._replace(where=Entry(where, _PLACE))
    datasets = (
        each._replace(data=data, noise=noise if each.name == dataset.name else each.noise)
        for each in config.datasets
    )
    return config._replace(datasets=tuple(datasets)), bars.explanation


def _uses(config: Config) -> DatasetNames:
    """Gather the names of all the responses."""
    each = [names[:4] for names in names_of(config).datasets.values()]
    return DatasetNames(*(reduce(operator.or_, part) for part in zip(*each, strict=True)))


def _columns(uses: Uses, table: Table) -> dict[str, str]:
    """Find the names that are columns. In "A * exp(-t / T)" the column t is spoken for, so T is not."""
    found = {name: table.find(name) for name in uses.columns}
    return {
        name: column for name, column in found.items() if column and (column == name or column not in found)
    }


def _unknowns(config: Config, table: Table) -> tuple[Config, _Unknowns]:
    """Find the parameters that need a prior, and give the usual one to those that have one."""
    uses = _uses(config)
    columns = _columns(uses.all, table)
    # Neither t² nor the e of e^x is a parameter. The model's own message gives their spelling.
    powers = [node.arguments for node in _nodes(config) if node.label == "^" and node.kind == "apply"]
    is_euler = any(base.label == "e" and power.kind != "number" for base, power in powers)
    keys = {
        name: f"{quoted(name)}[{quoted(group)}]" if group else quoted(name)
        for name, group in (uses.curve | uses.noise).unknown.items()
        if name not in columns and not (is_euler if name == "e" else name_hint(name))
    }
    curve = {name: key for name, key in keys.items() if name in uses.curve.values}
    if len(curve) > 1 and not (
        columns.keys() & uses.curve.values or any(map(table.find, uses.curve.variables))
    ):
        headers = [quoted(name) for name in table.names if name != "row"]
        renaming = _likely_renaming([*uses.response.values, *uses.curve.unknown], table)
        raise InputError(
            f"{_PLACE} uses no column of {table.source}, which has {listing(headers, 20)}. "
            f"Use those names, or give a column yours, as in {renaming}."
        )
    noise = {name: key for name, key in keys.items() if name not in curve}
    usual = {noise.pop(name): prior for name, prior in _usual_priors(config).items() if name in noise}
    return _with_priors(config, usual), _Unknowns(curve, noise)


def _nodes(config: Config) -> list[Node]:
    """List the nodes of the models' formulas and of the definitions, as typed."""
    curves = [parse_equation(*dataset.model)[1] for dataset in config.datasets if dataset.model]
    return list(walk(*curves, *(parse(*entry) for entry in config.define.values())))


def _usual_priors(config: Config) -> dict[str, str]:
    arguments = []
    for noise in filter(None, (dataset.noise for dataset in config.datasets)):
        arguments += [("ar1", parse(*noise.ar1))] if noise.ar1 else []
        if noise.distribution and (tree := parse(*noise.distribution)).label.lower() in NOISE_KINDS:
            roles = NOISE_KINDS[tree.label.lower()].arguments
            arguments += match_arguments(tree, roles, noise.distribution.place).items()
    return {node.label: _USUAL_PRIORS[role] for role, node in arguments if role in _USUAL_PRIORS}


def _likely_renaming(names: Sequence[str], table: Table) -> str:
    """Give each name the column whose header begins with it, as S does `[S] (µM)`."""
    renamings = {}
    for name in names:
        headers = [header for header in table.names if re.match(rf"\W*{re.escape(name)}\b", header)]
        if len(headers) == 1 and headers != [name]:
            renamings[name] = shlex.quote(f'"{headers[0]}"')
    renamings = renamings or {names[-1]: "1"}
    return " ".join(
        argument("overrides", f"data.columns.{name}", header) for name, header in renamings.items()
    )


def _signs_of_shapes(config: Config) -> dict[str, str]:
    """Return a flat prior for each parameter that a shape in the formula says is positive, or a fraction."""
    priors = {}
    for node in _nodes(config):
        if node.kind == "apply" and (shape := SHAPES.get(node.label.lower())):
            roles = dict.fromkeys((*shape.positive, *shape.mirror), "positive")
            roles |= dict.fromkeys(shape.fractions, "uniform(0, 1)")
            for role, given in match_arguments(node, ("x", *shape.parameters), _PLACE).items():
                if role in roles and given.kind in ("name", "member"):
                    priors[given.label] = roles[role]
    return priors


def _search(config: Config, files: Files, unknowns: _Unknowns, jobs: int) -> _Search:
    """Fit under flat priors, with the signs that shapes give unless those make the fit clearly worse."""

    def load(signs: Mapping[str, str]) -> Loaded:
        priors = {key: signs.get(name, "flat") for name, key in unknowns.curve.items()}
        priors |= dict.fromkeys(unknowns.noise.values(), "positive")
        loaded = load_model(_with_priors(config, priors), files)
        return loaded._replace(model=loaded.model.with_runtime(is_draft=bool(config.odes)))

    def search(signs: Mapping[str, str]) -> _Search:
        surface = Surface((loaded := load(signs)).model, jobs)
        if unknowns.noise and surface.rows <= surface.in_curve.sum():
            raise InputError(
                f"{files.tables[''].source}: {surface.rows} rows cannot give both the scatter and "
                f"{surface.in_curve.sum()} parameters. Give the error bars, as in "
                f"{argument('noise')} 'normal(0.1)', or fix a parameter."
            )
        parameters = curve_parameters(loaded.model, unknowns.curve)

        def positive(names: list[str]) -> Posterior:
            return Posterior(load(dict.fromkeys(names, "positive") | dict(signs)).model, jobs)

        return _Search(loaded, surface, parameters, best_fits(surface, parameters, positive))

    signed = search(signs := _signs_of_shapes(config))
    surface, best = signed.surface, signed.found[0]
    room = np.minimum(best - surface.lower, surface.upper - best) / surface.errors(best)
    if not signs or (room[surface.in_curve] > RULED_OUT).all():
        return signed
    free = search({})
    heights = free.surface.density(np.array([free.found[0], np.where(surface.in_curve, best, free.found[0])]))
    return free if surface.sigmas(heights[:1] - heights[1:])[0] > RULED_OUT else signed


def _check_sizes(loaded: Loaded, needed: Mapping[str, Span]) -> None:
    """Refuse a prefactor so far from the data that it overflows, as in a * exp(b * date)."""
    dataset = loaded.model.datasets[0]
    extreme = [
        name
        for name, span in needed.items()
        if any(abs(math.log10(abs(end) or 1)) > _MOST_DECADES for end in span)
    ]
    columns = {name: dataset.frame.table.numbers(name) for name in dataset.inputs}
    remote = [quoted(name) for name, values in columns.items() if np.abs(values).min() > np.ptp(values)]
    if extreme and remote:
        raise InputError(
            f'{_PLACE}: "{extreme[0]}" would overflow, since {remote[0]} is so far from zero. Count from the '
            f"first value: write ({remote[0]} - min({remote[0]})) in its place."
        )
