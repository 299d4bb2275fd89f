"""Synthetic data from a config's model and noise."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcfit.arrays import FloatArray
from mcfit.config.settings import Config, Value
from mcfit.config.values import RawValue
from mcfit.errors import InputError, argument, listing
from mcfit.formula.parser import parse, written
from mcfit.formula.tree import parameters_in, walk
from mcfit.jobs.rows import dataset_number
from mcfit.jobs.simulate.columns import complex_columns, recorded_columns
from mcfit.jobs.simulate.rows import Blank, blank_model
from mcfit.model.binding.computed import computed_calls, has_own_rows
from mcfit.model.dataset import Dataset
from mcfit.model.frame import columns_of, indices_of
from mcfit.model.model import Model
from mcfit.model.noise.simulation import simulate_responses
from mcfit.model.priors.draws import PriorDraws
from mcfit.model.priors.prior import Prior
from mcfit.posterior.plan import seed_of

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
    """Draw one table at the rows of `at`, or else of its data file. `values` are true parameters."""
    table_names = list(dict.fromkeys(each.table_name for each in config.datasets))
    wanted = next((each.table_name for each in config.datasets if each.name == dataset_name), dataset_name)
    table_name = table_names[dataset_number(table_names, wanted)]
    model, _, stand_ins = blank = blank_model(config, table_name, at)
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
    blank: Blank, datasets: Sequence[Dataset], point: FloatArray, streams: Sequence[np.random.Generator]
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
            changes[dataset] |= recorded_columns(dataset, column, response, column not in blank.stand_ins)
        elif dataset.settings.part == "real":
            real = response
        else:
            changes[dataset] |= complex_columns(dataset, real + 1j * response)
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
    names, used, column = (
        model.symbols.names,
        columns_of(*dataset.trees)[0],
        _response_column(dataset, stand_ins),
    )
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


def _as_file(blank: Blank, changes: Mapping[Dataset, Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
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
