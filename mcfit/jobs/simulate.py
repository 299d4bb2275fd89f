"""Synthetic data from a config's model and noise."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcfit.arrays import BoolArray, FloatArray
from mcfit.config.settings import Config, DatasetSettings, PlotSettings, Value
from mcfit.config.values import RawValue
from mcfit.errors import InputError, argument, listing
from mcfit.formula.functions import COMPLEX
from mcfit.formula.parser import expand, parse, written
from mcfit.formula.tree import ONE, Node, parameters_in, substitute, walk
from mcfit.jobs.rows import combinations, dataset_number
from mcfit.model.binding.computed import computed_calls, has_own_rows
from mcfit.model.binding.equation import left_of
from mcfit.model.binding.names import Names, likely_columns, names_of
from mcfit.model.binding.scope import Scope, Symbols
from mcfit.model.dataset import Dataset
from mcfit.model.frame import Frame, columns_of, indices_of
from mcfit.model.load import load_model, read_files
from mcfit.model.model import Model
from mcfit.model.noise.simulation import simulate_responses
from mcfit.model.priors.draws import PriorDraws
from mcfit.model.priors.prior import Prior
from mcfit.posterior.plan import seed_of
from mcfit.tables.read import files_of, read_table
from mcfit.tables.table import ArrayTable, Table

# Draws from the priors are tried in batches of these sizes, until one meets the constraints.
_TRIALS = (1, 100, *[5000] * 20)
_DRAWN = Node("column", ("drawn response",))


class Simulation(NamedTuple):
    columns: dict[str, np.ndarray]
    drawn: dict[str, float]  # the parameters that came from the priors
    seed: int
    remarks: list[str]


class _Blank(NamedTuple):
    model: Model
    columns: tuple[str, ...]  # of the file to be written
    stand_ins: list[str]  # those that the rows did not have


def simulate(
    config: Config,
    at: Mapping[str, ArrayLike] = {},
    values: Mapping[str, float] = {},
    dataset_name: str | None = None,
) -> Simulation:
    """Draw one table at the rows of `at`, or else of its data file. `values` are true parameters."""
    table_names = list(dict.fromkeys(each.table_name for each in config.datasets))
    wanted = next((each.table_name for each in config.datasets if each.name == dataset_name), dataset_name)
    table_name = table_names[dataset_number(table_names, wanted)]
    model, _, stand_ins = blank = _blank_model(config, table_name, at)
    datasets = [each for each in model.datasets if each.settings.table_name == table_name]
    for dataset in datasets:
        _check_independent(model, dataset, stand_ins)

    # With one seed, all datasets get the same parameters, and each its own noise.
    seed = seed_of(config)
    for_parameters, *for_noise = np.random.default_rng(seed).spawn(1 + len(model.datasets))
    given = model.vector({name: _value(name, value) for name, value in values.items()})
    point = _draw_parameters(model, _priors_to_draw(model, given, datasets, stand_ins), given, for_parameters)
    changes = _draw_columns(
        blank, datasets, point, [for_noise[model.datasets.index(each)] for each in datasets]
    )
    drawn = {model.names[i]: float(point[i]) for i in np.flatnonzero(np.isnan(given) & ~np.isnan(point))}
    unmarked = [name for name in stand_ins if all(name not in _response_columns(each) for each in datasets)]
    remarks = [f"No row is censored, as no row is marked in {listing(unmarked)}."] if unmarked else []
    data = datasets[0].settings.data
    if keys := [key for key in ("lines", "stack", "join") if getattr(data, key, None)]:
        remarks.append(f'This table is as it would be read. To fit it, take {listing(keys)} out of "data".')
    return Simulation(_as_file(blank, changes), drawn, seed, remarks)


def _draw_columns(
    blank: _Blank, datasets: Sequence[Dataset], point: FloatArray, streams: Sequence[np.random.Generator]
) -> dict[Dataset, dict[str, np.ndarray]]:
    """Return the columns that each response changes, at its own rows."""
    changes, real = {}, np.empty(0)
    for dataset, rng in zip(datasets, streams, strict=True):
        (response,), recorded = simulate_responses(dataset, point[None], rng)
        if (undefined := ~np.isfinite(response)).any():
            raise InputError(
                f"{dataset.frame.table.places(undefined)}: the model or its noise is undefined or out of "
                f"range at {_described(blank.model, point)}. Choose other values with {argument('values')}."
            )
        column = _response_column(dataset, blank.stand_ins)
        changes[dataset] = {name: values[0] for name, values in recorded.items()}
        if len(_response_columns(dataset)) == 1 or not dataset.settings.part:
            changes[dataset] |= _recorded_columns(dataset, column, response, column not in blank.stand_ins)
        elif dataset.settings.part == "real":
            real = response
        else:
            changes[dataset] |= _complex_columns(dataset, real + 1j * response)
    return changes


def _value(name: str, number: float) -> Value:
    place = argument("values")
    return Value(RawValue(number, place, name).number(), place)


def _response_columns(dataset: Dataset) -> list[str]:
    assert dataset.response
    return [
        node.label for node in walk(dataset.response) if node.kind == "column" and isinstance(node.label, str)
    ]


def _response_column(dataset: Dataset, stand_ins: Sequence[str]) -> str:
    return min(_response_columns(dataset), key=lambda name: (name not in stand_ins, name in dataset.inputs))


def _check_independent(model: Model, dataset: Dataset, stand_ins: Sequence[str]) -> None:
    """Refuse a model that reads the response at other rows, unless those are measured and set apart."""
    names, used = model.symbols.names, columns_of(*dataset.trees)[0]
    column = _response_column(dataset, stand_ins)
    for call, place in computed_calls(names).items():
        reads_response = column in map(dataset.frame.table.find, names.uses(call).columns)
        if written(call) in used and reads_response and (column in stand_ins or not has_own_rows(call)):
            raise InputError(
                f"{place}: {written(call)} needs {column} at other rows, which have yet to be drawn, so this "
                "cannot be simulated. Give its values as a column of their own."
            )


def _priors_to_draw(
    model: Model, given: FloatArray, datasets: Sequence[Dataset], stand_ins: Sequence[str]
) -> list[Prior]:
    """Return the priors of the parameters that were not given and that the data depend on."""
    # The rows give the true x, so its population plays no part.
    trees = [tree for each in datasets if each.noise for tree in (each.formula, *each.noise.scatter_trees)]
    needed = set(indices_of(*parameters_in(*trees, *model.constraints)).tolist())
    priors: list[Prior] = []
    for prior in reversed(model.drawing_order):
        if needed & set(prior.indices[np.isnan(given[prior.indices])].tolist()):
            priors.insert(0, prior)
            needed |= set(indices_of(*parameters_in(*prior.trees)).tolist())
    lacking = [
        prior.name
        for prior in priors
        if not prior.proper
        or set(model.symbols.names.uses(*parse(prior.text).arguments).columns) & set(stand_ins)
    ]
    if lacking:
        raise InputError(
            f"{listing(lacking)} cannot be drawn from a prior that is improper, or that depends on the data "
            f"to be made. Add {' '.join(argument('values', name) for name in lacking)}."
        )
    # Another dataset's parameters are drawn too where they can be, so that one seed suits all datasets.
    if len(model.datasets) > len(datasets):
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
    is_wanted = ~np.isnan(given)
    is_wanted[indices_of(*(prior.leaf for prior in priors))] = True
    for count in _TRIALS:
        points = np.where(is_wanted, PriorDraws(model).draw(rng, count, given), np.nan)
        allowed = np.ones(count, dtype=bool)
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


def _as_file(blank: _Blank, changes: Mapping[Dataset, Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Return all the table's columns, under the headers that the config will look for.

    Rows that are not drawn are left out, unless the config has events, which such rows may give.
    """
    first = next(iter(changes))
    whole, data = first.data.whole, first.settings.data
    assert whole and data
    numeric, labelled = columns_of(*(tree for dataset in changes for tree in dataset.trees))
    columns = {
        name: whole.numbers(name).copy() if name in numeric - labelled else whole.labels(name).astype(object)
        for name in blank.columns
        if name != "row" or name in numeric | labelled
    }
    # These may come from rows that are left out, so they could not be worked out again.
    own = (written(call) for call in computed_calls(blank.model.symbols.names) if has_own_rows(call))
    columns |= {name: whole.numbers(name) for name in own if name in numeric}
    is_kept = np.full(len(whole), bool(blank.model.config.events))
    for dataset, changed in changes.items():
        is_kept[dataset.data.rows] = True
        for name, values in changed.items():
            columns[name][dataset.data.rows] = values
    headers = {name: header for name, header in data.columns.items() if isinstance(header, str)}
    return {
        headers.get(name, name): values[is_kept].astype(np.str_ if values.dtype == object else np.float64)
        for name, values in columns.items()
    }


# The table to start from, with stand-ins for the columns that will be filled


def _blank_model(config: Config, table_name: str, at: Mapping[str, ArrayLike]) -> _Blank:
    """Bind the config to the rows of `at`, or else to those of its data file."""
    names, own = names_of(config), [each for each in config.datasets if each.table_name == table_name]
    responses = [name for settings in own for name in _responses(names, settings)]
    uses = [names.datasets[settings.name] for settings in own]
    # A mark that is not compared with the response is a column of flags.
    flags = {
        name for each in uses for name in each.marks.columns if not set(responses) & set(each.marks.columns)
    }
    flags -= {name for each in uses for name in each.curve.columns}
    needed = likely_columns(config, own[0]) - {*responses, *flags, "sigma"}
    table = _typed_rows(at, needed) if at else _rows_of_file(config, own[0], needed)
    if not at and own[0].model and not left_of(own[0].model, names) and len(set(table.names) - {"row"}) > 1:
        responses = []  # a model with no left side finds the file's own response
    stand_ins = {name: np.where(_only_events(names, table), np.nan, 1.0) for name in responses}
    stand_ins |= {name: np.zeros(len(table)) for name in sorted(flags)}
    stand_ins = {name: values for name, values in stand_ins.items() if not table.find(name)}
    tables = _other_tables(config, table) | {table_name: table.with_columns(stand_ins)}
    # The filter is for the data file, and the plot's columns need not be among these rows.
    datasets = tuple(
        each._replace(data=each.data._replace(where=None)) if at and each in own and each.data else each
        for each in config.datasets
    )
    config = config._replace(datasets=datasets, plot=PlotSettings())
    model = load_model(config, read_files(config, tables), observed=False).model
    return _Blank(model, tables[table_name].names, list(stand_ins))


def _responses(names: Names, settings: DatasetSettings) -> list[str]:
    """Return the column to fill: the first on the left of "=", or else y. Complex data have two."""
    if not settings.model:
        raise InputError(
            f"{names.config.source}: a log_likelihood does not say how to draw data. Simulating needs "
            '"model" and "noise".'
        )
    if not (left := left_of(settings.model, names)):
        return ["y"]
    return list(names.uses(left).unknown)[: 1 + any(node.label == COMPLEX.name for node in walk(left))]


def _typed_rows(at: Mapping[str, ArrayLike], needed: set[str]) -> Table:
    table = ArrayTable(argument("at"), combinations(at))
    if missing := sorted(name for name in needed if not table.find(name)):
        options = " ".join(argument("at", name) for name in missing)
        raise InputError(
            f"{table.source}: the model and its noise need {listing(missing)} too. Add {options}."
        )
    return table


def _rows_of_file(config: Config, settings: DatasetSettings, needed: set[str]) -> Table:
    example = argument("at", "t", "0:100:50")
    if not (settings.data and settings.data.file):
        raise InputError(f"{config.source}: there is no data to take rows from. Give them, as in {example}.")
    try:
        return read_table(settings.data, needed)
    except InputError as error:
        raise InputError(
            f"{error}\nTo simulate without a data file, give its rows, as in {example}."
        ) from None


def _only_events(names: Names, table: Table) -> np.ndarray:
    """In a table that has no response yet, a row that gives a dose is taken to be no measurement."""
    if not names.config.events:
        return np.zeros(len(table), dtype=bool)
    from mcfit.model.odes.events import event_rows

    return event_rows(Scope(Symbols(names), [table]).for_odes(), table)


def _other_tables(config: Config, table: Table) -> dict[str, Table]:
    """Make up rows for the datasets that have no file yet, since a config is only bound as a whole."""
    return {
        each.table_name: table.with_columns(
            {name: np.ones(len(table)) for name in likely_columns(config, each) - set(table.names)}
        )
        for each in config.datasets
        if each.data and not (each.data.file and all(Path(file).is_file() for file in files_of(each.data)))
    }


# From a drawn response to the columns that a data file would hold


def _recorded_columns(
    dataset: Dataset, column: str, drawn: FloatArray, limits_known: bool
) -> dict[str, np.ndarray]:
    """Return the column that makes the response equal `drawn`, and any that mark censored rows.

    `limits_known` says that the dataset's own response is real, so that its marked rows give the limits.
    """
    assert dataset.noise and dataset.response
    sides = [(dataset.noise.upper_limit, -1), (dataset.noise.lower_limit, 1)]
    censored = []
    for marks, direction in sides:
        if marks:
            limits = _limits(dataset, marks, limits_known)
            beyond = direction * (drawn - limits) >= 0
            drawn = np.where(beyond, limits, drawn)
            censored.append((marks, beyond))
    changed = _flags(dataset, censored) if censored else {}
    changed[column] = _solved(dataset, dataset.response, column, drawn)
    result = Frame(dataset.frame.table.with_columns(changed))
    if any(((result.constant(marks) != 0) != beyond).any() for marks, beyond in censored):
        raise InputError(
            f"{dataset.noise.place}: simulated rows cannot be marked as limits by this condition. Mark them "
            f"by a column of their own, or by a condition such as {column} <= 0.5."
        )
    return changed


def _complex_columns(imaginary: Dataset, drawn: np.ndarray) -> dict[str, np.ndarray]:
    """Return the two columns of complex data that are given as a size and an angle."""
    assert imaginary.response and imaginary.settings.model
    sines = [node for node in walk(imaginary.response) if node.operation == "sin"]
    sides = [substitute(imaginary.response, {sines[0]: ONE}), sines[0].arguments[0]] if sines else []
    columns = [name for side in sides for name in columns_of(side)[0]]
    if not len(columns) == len(set(columns)) == 2:
        raise InputError(
            f'{imaginary.settings.model.place}: "{imaginary.response_text}" cannot be simulated. Write '
            "complex data as re + 1j * im, or as size * exp(1j * angle)."
        )
    each = zip(sides, columns, (np.abs(drawn), np.angle(drawn)), strict=True)
    return {column: _solved(imaginary, side, column, values) for side, column, values in each}


def _limits(dataset: Dataset, marks: Node, limits_known: bool) -> FloatArray:
    """Return each row's detection limit, or NaN where nothing gives one."""
    assert dataset.response
    frame = dataset.frame
    if marks.operation in ("<=", "==", ">=") and dataset.response in marks.arguments:
        return frame.constant(next(part for part in marks.arguments if part is not dataset.response))
    marked = (frame.constant(marks) != 0) & limits_known
    limits = np.where(marked, frame.constant(dataset.response), np.nan)
    is_shared = marked.any() and np.ptp(limits[marked]) == 0
    return np.full(frame.rows, limits[marked][0]) if is_shared else limits


def _flags(dataset: Dataset, censored: list[tuple[Node, BoolArray]]) -> dict[str, np.ndarray]:
    """Copy the marking columns from a row of the same kind, so that any spelling of a mark works."""
    assert dataset.response and dataset.model
    frame = dataset.frame
    was = sum((frame.constant(marks) != 0) * side for side, (marks, _) in enumerate(censored, 1))
    now = sum(beyond * side for side, (_, beyond) in enumerate(censored, 1))
    examples = np.array([np.argmax(was == side) for side in range(len(censored) + 1)])[now]
    numeric, labelled = columns_of(*(marks for marks, _ in censored))
    # A column that the response is compared with holds limits, not marks.
    fixed = set.union(
        *columns_of(dataset.model, *(marks for marks, _ in censored if dataset.response in walk(marks)))
    )
    flags: dict[str, np.ndarray] = {name: frame.table.numbers(name)[examples] for name in numeric - fixed}
    return flags | {name: frame.table.labels(name)[examples] for name in labelled - fixed}


def _solved(dataset: Dataset, response: Node, column: str, drawn: FloatArray) -> FloatArray:
    """Undo the left of the model's "=", one function at a time."""
    assert dataset.settings.model
    place, leaf = dataset.settings.model.place, Node("column", column)
    side, result = response, _DRAWN
    while side is not leaf:
        holding = [index for index, part in enumerate(side.arguments) if leaf in walk(part)]
        if len(holding) != 1 or not side.function.inverses:
            raise InputError(
                f'{place}: "{dataset.response_text}" cannot be solved for {column}, so it cannot be '
                'simulated. Put a plain column on the left of "=".'
            )
        (index,) = holding
        arguments = dict(zip(side.function.arguments, side.arguments, strict=True))
        result = expand(side.function.inverses[index], result=result, **arguments)
        side = side.arguments[index]
    if result is _DRAWN:
        return drawn
    values = Frame(dataset.frame.table, {_DRAWN: drawn}).constant(result)
    again = Frame(dataset.frame.table, {leaf: values}).constant(response)
    if (wrong := ~np.isclose(again, drawn, rtol=1e-6, atol=1e-9 * np.abs(drawn).max())).any():
        raise InputError(
            f'{place}: the noise made "{dataset.response_text}" equal {drawn[wrong][0]:g}, which no value of '
            f"{column} gives. Choose other parameters with {argument('values')}, or a noise that suits "
            f"{column} itself."
        )
    return values
