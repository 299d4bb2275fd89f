"""A chain's curve and bands, at its own rows or at new ones."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcfit.analysis.fit_view.grid import groups_by
from mcfit.analysis.predict import bands, curve_of, residuals
from mcfit.analysis.summary import interval_of
from mcfit.arrays import IntArray
from mcfit.chain.restore import generator_for, runnable_model, some_draws
from mcfit.chain.stored import StoredChain
from mcfit.config.settings import Config, DataSource
from mcfit.errors import InputError, listing, suggestion
from mcfit.files.reading import read_bytes
from mcfit.formula.tree import Node
from mcfit.jobs.rows import combinations, dataset_number
from mcfit.jobs.summarize import declaration_of
from mcfit.model.dataset import Dataset
from mcfit.model.frame import Frame, columns_of, couples_rows
from mcfit.model.model import Model
from mcfit.model.noise.simulation import Replicator, fitted_rows, replicate_trees
from mcfit.tables.read import read_table
from mcfit.tables.table import ArrayTable, Table


class Prediction(NamedTuple):
    columns: dict[str, np.ndarray]
    remarks: list[str]


def predict(
    chain: StoredChain,
    at: Mapping[str, np.ndarray] = {},
    data: str | None = None,
    expression: str | None = None,
    dataset_name: str | None = None,
    interval: float | None = None,
    config: Config | None = None,
) -> Prediction:
    """Evaluate the model, or `expression`, at the rows of `at` or `data`; by default, at those fitted."""
    if at and data:
        raise InputError("--at and --data both say where to predict. Give one of them.")
    interval = interval_of(chain, interval)
    model = runnable_model(chain, config)
    dataset = model.datasets[dataset_number([each.name for each in model.datasets], dataset_name)]
    if not (dataset.has_data or expression):
        raise InputError("The chain was fitted to no data, so it has no curve. Give a formula with --expr.")
    axes, table = at, _read(data, dataset, expression) if data else None
    curve = _curve(model, dataset, expression, table.names if table else axes)
    noise = replicate_trees(dataset, len(model.names)) if dataset.noise and not expression else ()
    wanted = [curve] if expression else [curve, *dataset.trees]
    is_fitted = table is None and not axes
    if is_fitted:
        frame = fitted_rows(dataset)
    else:
        frame = Frame(_renamed(table, wanted) if table else _table_at(axes, dataset, wanted))
        _check_new_rows(curve, frame, bool(axes))

    remark = _why_no_band(dataset, noise, frame, is_fitted, bool(axes))
    points = some_draws(chain, frame.rows)
    replicator = Replicator(dataset, points, generator_for(chain)) if noise and not remark else None
    results = bands(curve, frame, points, interval, replicator)._asdict()
    if not noise:
        del results["predictive_lower"], results["predictive_upper"]
    elif dataset.response and not remark and not _missing(dataset.trees, frame):
        misses = residuals(dataset, frame, results["median"], points)
        results |= {"residual": misses.raw, "standardised_residual": misses.standardised}
    columns = _columns_in_use(frame.table, wanted)
    columns |= {f"{name}_fit" if name in columns else name: values for name, values in results.items()}
    return Prediction(columns, [remark] if remark else [])


def _curve(model: Model, dataset: Dataset, expression: str | None, new: Collection[str]) -> Node:
    if expression is None:
        return curve_of(dataset)
    # Columns that the fit never read are added empty, so that mean(x) and the like stay the fitted data's.
    table = dataset.frame.table
    taken = {name.casefold() for name in table.names}
    empty = {name: np.full(len(table), np.nan) for name in new if name.casefold() not in taken}
    scope = model.scope_of_results([table.with_columns(empty)], dataset.model)
    return scope.formula(declaration_of(expression).formula)


def _read(file: str, dataset: Dataset, expression: str | None) -> Table:
    """Read a table laid out as the config says the fitted data were, or failing that, a plain one."""
    needed = () if expression else dataset.inputs
    plain = DataSource(file, "--data")
    mapped = replace(dataset.settings.data or plain, file=file, place=plain.place, where=None)
    content = read_bytes(file, plain.place)
    try:
        return read_table(mapped, needed, content)
    except InputError:
        return read_table(plain, needed, content)


def _in_fitted_case(names: Collection[str], trees: Sequence[Node]) -> dict[str, str]:
    """Map the columns that the trees read to those of `names`, which may differ in letter case."""
    folded = {name.casefold(): name for name in names}
    found = {
        column: column if column in names else folded.get(column.casefold())
        for column in sorted(set.union(*columns_of(*trees)))
    }
    return {column: name for column, name in found.items() if name}


def _renamed(table: Table, trees: Sequence[Node]) -> Table:
    labelled = columns_of(*trees)[1]
    others = {column: name for column, name in _in_fitted_case(table.names, trees).items() if column != name}
    read = {
        column: (table.labels if column in labelled else table.numbers)(n) for column, n in others.items()
    }
    return table.with_columns(read)


def _table_at(axes: Mapping[str, np.ndarray], dataset: Dataset, trees: Sequence[Node]) -> Table:
    """Combine the values given. Groups that are not named are all taken, each with its own constants."""
    found = _in_fitted_case(axes, trees)
    if unused := [name for name in axes if name not in found.values()]:
        used = sorted(set.union(*columns_of(trees[0])))
        hint = suggestion(unused[0], used) or f" It uses {listing(used) or 'no column'}."
        raise InputError(f'--at {unused[0]}: the curve does not use "{unused[0]}".{hint}')
    given = {column: axes[name] for name in axes for column in found if found[column] == name}
    fitted, (numeric, labelled) = dataset.frame.table, columns_of(*trees)
    grouping = sorted(columns_of(trees[0])[1] & set(fitted.names))
    if not grouping:
        return ArrayTable("--at", combinations(given))
    groups = groups_by(dataset.frame, grouping)
    named = {name: given.pop(name) for name in grouping if name in given}
    columns = combinations({"": _chosen(fitted, groups.first_rows, named), **given})
    rows = columns.pop("")
    response = columns_of(*filter(None, [dataset.response]))[0] - columns_of(trees[0])[0]
    constants = {name: fitted.labels(name)[rows] for name in grouping}
    for name in fitted.names:
        if name in (numeric | labelled) - response - {*given, *grouping}:
            values = fitted.labels(name) if name in labelled else fitted.numbers(name)
            constants |= {name: values[rows]} if groups.is_constant(values) else {}
    return ArrayTable("--at", constants | columns)


def _chosen(fitted: Table, rows: IntArray, named: Mapping[str, np.ndarray]) -> IntArray:
    """Keep those of the groups' first rows that have the labels named."""
    for name, values in named.items():
        known = fitted.labels(name)[rows].tolist()
        wanted = ArrayTable("--at", {name: values}).labels(name).tolist()
        if unknown := [label for label in wanted if label not in known]:
            hint = suggestion(unknown[0], known) or f" The groups are {listing(dict.fromkeys(known))}."
            raise InputError(f'--at {name}: no fitted group is called "{unknown[0]}".{hint}')
        rows = rows[np.isin(known, wanted)]
    return rows


def _missing(trees: Sequence[Node], frame: Frame) -> list[str]:
    return sorted(set.union(*columns_of(*trees)) - set(frame.table.names))


def _remedy(missing: Sequence[str], is_typed: bool) -> str:
    if is_typed:
        return f"Add {' '.join(f'--at {name}=...' for name in missing)}."
    return f"Add {'it' if len(missing) == 1 else 'them'} to the file."


def _check_new_rows(curve: Node, frame: Frame, is_typed: bool) -> None:
    if missing := _missing([curve], frame):
        raise InputError(
            f"{frame.table.source}: the curve needs {listing(missing)} too. {_remedy(missing, is_typed)}"
        )
    if couples_rows([curve]):
        raise InputError(
            "The Python function's value at one row depends on the other rows, so it is evaluated only at "
            "the fitted ones. Leave out --at and --data."
        )


def _why_no_band(
    dataset: Dataset, noise: Sequence[Node], frame: Frame, is_fitted: bool, is_typed: bool
) -> str:
    if not noise or is_fitted:
        return ""
    if dataset.covariance is not None:
        return "There is no predictive band, as the covariance matrix covers only the fitted rows."
    if missing := _missing(noise, frame):
        remedy = _remedy(missing, is_typed)
        return f"There is no predictive band, as the noise needs {listing(missing)}. {remedy}"
    return ""


def _columns_in_use(table: Table, trees: Sequence[Node]) -> dict[str, np.ndarray]:
    numeric, labelled = columns_of(*trees)
    names = [name for name in table.names if name in numeric | labelled]
    return {name: table.labels(name) if name in labelled else table.numbers(name) for name in names}
