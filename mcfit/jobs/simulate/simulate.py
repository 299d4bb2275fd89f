"""Synthetic data from a config's model and noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcfit.arrays import FloatArray
from mcfit.config.settings import Config, DatasetSettings, Entry, PlotSettings, Value
from mcfit.config.values import RawValue
from mcfit.errors import InputError, argument, listing
from mcfit.formula.parser import parse, parse_equation, written
from mcfit.formula.tree import Node, parameters_in, walk
from mcfit.jobs.rows import combinations, dataset_number
from mcfit.jobs.simulate.columns import recorded_columns
from mcfit.model.binding.computed import computed_calls, has_own_rows
from mcfit.model.binding.equation import left_of
from mcfit.model.binding.names import declarations, likely_columns, names_of
from mcfit.model.dataset import Dataset
from mcfit.model.frame import columns_of, indices_of
from mcfit.model.load import load_model, read_files
from mcfit.model.model import Model
from mcfit.model.noise.kinds import MODEL
from mcfit.model.noise.simulation import simulate_responses
from mcfit.model.priors.prior import Prior
from mcfit.tables.read import files_of, read_table
from mcfit.tables.table import ArrayTable, Table

# Draws from the priors are tried in batches of these sizes, until one meets the constraints.
_TRIALS = (1, 100, *[5000] * 20)


class Simulation(NamedTuple):
    columns: dict[str, np.ndarray]
    drawn: dict[str, float]  # the parameters that came from the priors
    seed: int
    remarks: list[str]


def simulate(
    config: Config,
    at: Mapping[str, ArrayLike] = {},
    values: Mapping[str, float] = {},
    dataset_name: str | None = None,
) -> Simulation:
    """Draw one dataset at the rows of `at`, or else of its data file. `values` are true parameters."""
    number = dataset_number([each.name for each in config.datasets], dataset_name)
    if config.datasets[number].model is None:
        raise InputError(
            f'{config.source}: a log_likelihood does not say how to draw data. Simulating needs "model" '
            'and "noise".'
        )
    config, table = _rows(config, number, at)
    settings = config.datasets[number]
    stand_ins = _stand_ins(config, settings, table)
    tables = _placeholders(config, table) | {settings.name: table.with_columns(stand_ins)}
    config = replace(config, plot=PlotSettings())  # its columns need not be among the rows
    model = load_model(config, read_files(config, tables), observed=False).model
    dataset = model.datasets[number]
    column = _response_column(dataset, stand_ins)
    _check_independent(model, dataset, column, column in stand_ins)

    seed = config.seed if config.seed is not None else int(np.random.default_rng().integers(2**31))
    # With one seed, all datasets get the same parameters, and each its own noise.
    for_parameters, *for_noise = np.random.default_rng(seed).spawn(1 + len(model.datasets))
    given = model.vector({name: _value(name, value) for name, value in values.items()})
    priors = _priors_to_draw(model, given, dataset, stand_ins)
    point = _draw_parameters(model, priors, given, for_parameters)
    (response,), recorded = simulate_responses(dataset, point[None], for_noise[number])
    columns = {name: values[0] for name, values in recorded.items()}
    if (undefined := ~np.isfinite(response)).any():
        raise InputError(
            f"{dataset.frame.table.places(undefined)}: the model or its noise is undefined or out of range "
            f"at {_described(model, point)}. Choose other values with {argument('values')}."
        )
    changed = columns | recorded_columns(dataset, column, response, column not in stand_ins)
    drawn = {model.names[i]: float(point[i]) for i in np.flatnonzero(np.isnan(given) & ~np.isnan(point))}
    unmarked = [name for name in stand_ins if name != column]
    remarks = [f"No row is censored, as no row is marked in {listing(unmarked)}."] if unmarked else []
    return Simulation(_as_file(dataset, changed), drawn, seed, remarks)


def _value(name: str, number: float) -> Value:
    place = argument("values")
    return Value(RawValue(number, place, name).number(), place)


def _rows(config: Config, number: int, at: Mapping[str, ArrayLike]) -> tuple[Config, Table]:
    settings, example = config.datasets[number], argument("at", "t", "0:100:50")
    if not at:
        if not (settings.data and settings.data.file):
            raise InputError(
                f"{config.source}: there is no data to take rows from. Give them, as in {example}."
            )
        try:
            return config, read_table(
                settings.data, _names(config, settings) - _response_names(config, settings)
            )
        except InputError as error:
            raise InputError(
                f"{error}\nTo simulate without a data file, give its rows, as in {example}."
            ) from None
    # The filter is for the data file, whose other columns these rows lack.
    unfiltered = settings._replace(data=settings.data and replace(settings.data, where=None))
    datasets = tuple(unfiltered if each is settings else each for each in config.datasets)
    table = ArrayTable(argument("at"), combinations(at))
    given = {name.casefold() for name in table.names} | {"sigma"}
    needed = _names(config, settings) - _response_names(config, settings) - _marks(config, settings)
    if "=" in _equation(settings).text and (
        missing := sorted(n for n in needed if n.casefold() not in given)
    ):
        options = " ".join(argument("at", name) for name in missing)
        raise InputError(
            f"{table.source}: the model and its noise need {listing(missing)} too. Add {options}."
        )
    return replace(config, datasets=datasets), table


def _equation(settings: DatasetSettings) -> Entry:
    assert settings.model
    return settings.model


def _names(config: Config, settings: DatasetSettings) -> set[str]:
    """Return the names that must be columns. With several datasets, a definition may be another's."""
    return likely_columns(config if len(config.datasets) == 1 else _without_definitions(config), settings)


def _without_definitions(config: Config) -> Config:
    return replace(config, define={name: Entry("0", entry.place) for name, entry in config.define.items()})


def _free_names(config: Config, *trees: Node) -> list[str]:
    known = {*declarations(config.priors), *declarations(config.define), "pi", "inf"}
    return [node.label for node in walk(*trees) if node.kind == "name" and node.label not in known]


def _response_names(config: Config, settings: DatasetSettings) -> set[str]:
    """Return the column to fill: the first on the left of "=", or y for a model with no left side."""
    left = left_of(_equation(settings), names_of(config))
    return set(_free_names(config, left)[:1]) if left else {"y"}


def _marks(config: Config, settings: DatasetSettings) -> set[str]:
    """Return the columns that do nothing but mark censored rows."""
    limits = [settings.noise.upper_limit, settings.noise.lower_limit] if settings.noise else []
    trees = [parse(*entry) for entry in limits if entry]
    flags = [tree for tree in trees if not set(_free_names(config, tree)) & _response_names(config, settings)]
    return set(_free_names(config, *flags)) - set(_free_names(config, *_right_side(settings)))


def _right_side(settings: DatasetSettings) -> list[Node]:
    return [parse_equation(*_equation(settings))[1]] if "=" in _equation(settings).text else []


def _stand_ins(config: Config, settings: DatasetSettings, table: Table) -> dict[str, np.ndarray]:
    """Make up the columns that are to be filled, where the table lacks them."""
    present = {name.casefold() for name in table.names}
    if (
        not left_of(_equation(settings), names_of(config))
        and table.source != argument("at")
        and len(present - {"row"}) > 1
    ):
        present.add("y")  # a model named alone finds the file's own response
    values = dict.fromkeys(_response_names(config, settings), 1.0) | dict.fromkeys(
        _marks(config, settings), 0.0
    )
    return {
        name: np.full(len(table), value) for name, value in values.items() if name.casefold() not in present
    }


def _placeholders(config: Config, table: Table) -> dict[str, Table]:
    """Make up rows for the datasets that have no file yet, since a config is only bound as a whole."""
    return {
        each.name: table.with_columns(
            {name: np.ones(len(table)) for name in likely_columns(config, each) - set(table.names)}
        )
        for each in config.datasets
        if each.data and not (each.data.file and all(Path(file).is_file() for file in files_of(each.data)))
    }


def _response_column(dataset: Dataset, stand_ins: Mapping[str, np.ndarray]) -> str:
    assert dataset.response
    names = [node.label for node in walk(dataset.response) if node.kind == "column"]
    return min(names, key=lambda name: (name not in stand_ins, name in dataset.inputs))


def _check_independent(model: Model, dataset: Dataset, column: str, is_stand_in: bool) -> None:
    """Refuse a model that reads the response at other rows, unless those are measured and set apart."""
    names, used = model.symbols.names, columns_of(*dataset.trees)[0]
    for call, place in computed_calls(names).items():
        reads_response = column in map(dataset.frame.table.find, names.uses(call).columns)
        if written(call) in used and reads_response and (is_stand_in or not has_own_rows(call)):
            raise InputError(
                f"{place}: {written(call)} needs {column} at other rows, which have yet to be drawn, so this "
                "cannot be simulated. Give its values as a column of their own."
            )


def _priors_to_draw(
    model: Model, given: FloatArray, dataset: Dataset, stand_ins: Mapping[str, np.ndarray]
) -> list[Prior]:
    """Return the priors of the parameters that were not given and that the data depend on."""
    assert dataset.model and dataset.noise
    # The rows give the true x, so its population plays no part.
    noise = dataset.noise._replace(
        uncertain=tuple(x._replace(population=None) for x in dataset.noise.uncertain)
    )
    leaves = set(parameters_in(dataset.model, *noise.trees, *model.constraints)) - {MODEL}
    needed = set(indices_of(*leaves).tolist())
    priors: list[Prior] = []
    for prior in reversed(model.drawing_order):
        if needed & set(prior.indices[np.isnan(given[prior.indices])].tolist()):
            priors.insert(0, prior)
            needed |= set(indices_of(*parameters_in(*prior.trees)).tolist())
    lacking = [
        prior.name
        for prior in priors
        if not prior.proper or set(_free_names(model.config, parse(prior.text))) & set(stand_ins)
    ]
    if lacking:
        raise InputError(
            f"{listing(lacking)} cannot be drawn from a prior that is improper, or that depends on the data "
            f"to be made. Add {' '.join(argument('values', name) for name in lacking)}."
        )
    # Another dataset's parameters are drawn too where they can be, so that one seed suits all datasets.
    if len(model.datasets) > 1:
        return [
            prior for prior in model.drawing_order if prior.proper and np.isnan(given[prior.indices]).any()
        ]
    return priors


def _draw_parameters(
    model: Model, priors: Sequence[Prior], given: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Fill in what `given` leaves as NaN, under the constraints."""
    for prior in priors:
        prior.check()
    for count in _TRIALS:
        points, allowed = np.tile(given, (count, 1)), np.ones(count, dtype=bool)
        for prior in priors:
            own = given[prior.indices]
            points[:, prior.indices] = np.where(np.isnan(own), prior.draw(rng, points), own)
        for frame, tree in model.constraint_frames:
            allowed &= frame.evaluate([tree], points)[0].all(axis=1)
        if allowed.any():
            return points[allowed.argmax()]
    raise InputError(
        f"{model.config.constraints[0].place}: neither the values given nor any of {sum(_TRIALS):,} draws "
        f"from the priors meet the constraints. Give values that do with {argument('values')}."
    )


def _described(model: Model, point: FloatArray) -> str:
    pairs = zip(model.names, point, strict=True)
    return listing(f"{name} = {value:g}" for name, value in pairs if not math.isnan(value))


def _as_file(dataset: Dataset, changed: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return all the table's columns, under the headers that the config will look for."""
    table = dataset.frame.table.with_columns(changed)
    numeric, labelled = columns_of(*dataset.trees)
    mapped = dataset.settings.data.columns if dataset.settings.data else {}
    headers = {name: header for name, header in mapped.items() if isinstance(header, str)}
    return {
        headers.get(name, name): table.numbers(name) if name in numeric - labelled else table.labels(name)
        for name in table.names
        if name != "row" or name in numeric | labelled
    }
