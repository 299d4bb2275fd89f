"""The rows and the dataset that a command is asked to work on."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mcfit.analysis.population import populations, prior_trees, unmeasured_in
from mcfit.config.settings import DataSource
from mcfit.config.values import InMemory, RawValue, file_name
from mcfit.errors import InputError, argument, listing, suggestion
from mcfit.files.reading import read_bytes
from mcfit.formula.tree import Node
from mcfit.limits import MAX_NEW_ROWS
from mcfit.model.dataset import Dataset
from mcfit.model.frame import columns_of, groups_by
from mcfit.model.model import Model
from mcfit.tables.table import ArrayTable, Table, folded


def dataset_number(names: Sequence[str], wanted: str | None) -> int:
    """Find the dataset asked for among a config's."""
    dataset = argument("dataset")
    if wanted is None and len(names) > 1:
        raise InputError(f"There are several datasets: {listing(names)}. Choose one with {dataset}.")
    if wanted is None or wanted in names:
        return names.index(wanted) if wanted else 0
    if not any(names):
        raise InputError(f'The config has no "datasets". Leave out {dataset}.')
    hint = suggestion(wanted, names) or f" The datasets are {listing(names)}."
    raise InputError(f'{dataset}: there is no dataset "{wanted}".{hint}')


def responses_of(model: Model, wanted: str | None) -> list[int]:
    """Number the datasets that are asked for: all the responses of one table, or one of them."""
    tables = [each.settings.table_name for each in model.datasets]
    if wanted in tables or (wanted is None and len(set(tables)) == 1):
        return [number for number, table in enumerate(tables) if wanted in (None, table)]
    return [dataset_number([each.name for each in model.datasets], wanted)]


def combinations(at: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]:
    """Return a row for every combination of the values; the first column changes slowest."""
    axes = {name: _values(name, values) for name, values in at.items()}
    sizes = [len(values) for values in axes.values()]
    if (rows := math.prod(sizes)) > MAX_NEW_ROWS:
        raise InputError(
            f"{argument('at')} asks for {rows:,} rows, and the limit is {MAX_NEW_ROWS:,}. Give fewer values."
        )
    indices = np.unravel_index(np.arange(rows), sizes)
    return {name: values[index] for (name, values), index in zip(axes.items(), indices, strict=True)}


def _values(name: str, given: ArrayLike) -> np.ndarray:
    with suppress(ValueError):  # nested lists of unequal lengths
        if (values := np.atleast_1d(given)).ndim == 1 and values.size:
            return values
    raise InputError(f"{argument('at', name)} needs one value, or a one-dimensional list of them.")


def read_rows(data: Any, dataset: Dataset, needed: Collection[str], unknown: str | None = None) -> Table:
    """Read a file or arrays: laid out as the fitted data were, or failing that, as a plain table.

    A table that lacks the column `unknown` is laid out differently, so it is tried as a plain one first.
    """
    from mcfit.tables.read import read_table

    place = argument("data")
    file = file_name(RawValue(data, place, "data"))
    plain = DataSource(file, place)
    content = None if isinstance(file, InMemory) else read_bytes(file, place)
    fitted = dataset.settings.data or plain
    columns = {name: header for name, header in fitted.columns.items() if name != unknown}
    alike = fitted._replace(file=file, place=place, where=None, columns=columns)
    with suppress(InputError):
        table = read_table(plain if unknown else alike, needed, content)
        if not unknown or all(map(table.find, needed)):
            return table
    with suppress(InputError):
        return read_table(alike if unknown else plain, needed, content)
    return read_table(plain, needed, content)


def in_fitted_names(table: Table, trees: Sequence[Node], unknown: str | None = None) -> Table:
    """Add the columns that the trees read under their fitted names, where the table spells them otherwise."""
    numeric, labelled = columns_of(*trees)
    headers = {column: table.find(column) for column in sorted((numeric | labelled) - {unknown})}
    return table.with_columns(
        {
            column: (table.labels if column in labelled else table.numbers)(header)
            for column, header in headers.items()
            if header and header != column
        }
    )


def table_at(at: Mapping[str, ArrayLike], model: Model, dataset: Dataset, trees: Sequence[Node]) -> Table:
    """Combine the values given. Groups that are not named are all taken, each with its own constants.

    The first tree is the curve.
    """
    source, fitted = argument("at"), dataset.frame.table
    known = sorted(set.union(*columns_of(*trees, *prior_trees(model.priors))))
    given = {_column(name, known, trees[0]): _values(name, values) for name, values in at.items()}
    labelled = columns_of(*(prior.leaf for prior in model.priors), trees[0])[1] & set(fitted.names)
    named = {name: ArrayTable(source, {name: given[name]}).labels(name) for name in labelled & set(given)}
    unmeasured = unmeasured_in(model, named)
    parents = prior_trees(populations(model, trees, list(unmeasured)))
    grouping = sorted(columns_of(trees[0], *parents)[1] & set(fitted.names))
    if not grouping:
        return ArrayTable(source, combinations(given))
    named = {name: labels for name, labels in named.items() if name in grouping}
    others = {name: values for name, values in given.items() if name not in named}
    response = columns_of(*filter(None, [dataset.response]))[0] - columns_of(trees[0])[0]
    numeric, labelled = (names - response - set(others) for names in columns_of(*trees, *parents))

    # The fitted groups that are named make one part, and each unmeasured one another.
    choices = []
    for name, labels in named.items():
        measured = labels[~np.isin(labels, unmeasured.get(name, []))].tolist()
        choices.append([*[measured] * bool(measured), *unmeasured.get(name, [])])
    parts = [
        _groups(dataset, grouping, dict(zip(named, choice, strict=True)), numeric, labelled)
        for choice in itertools.product(*choices)
    ]
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    groups = {name: np.concatenate([part[name] for part in parts]) for name in shared}
    columns = combinations({"": np.arange(len(groups[grouping[0]])), **others})
    rows = columns.pop("")
    return ArrayTable(source, {name: values[rows] for name, values in groups.items()} | columns)


def _column(name: str, known: Sequence[str], curve: Node) -> str:
    alike = [name] if name in known else [column for column in known if folded(column) == folded(name)]
    if not alike:
        used = sorted(set.union(*columns_of(curve)))
        hint = suggestion(name, used) or f" It uses {listing(used) or 'no column'}."
        raise InputError(f'{argument("at")} {name}: the curve does not use "{name}".{hint}')
    return alike[0]


def _groups(
    dataset: Dataset,
    grouping: Sequence[str],
    wanted: Mapping[str, list[str] | str],
    numeric: Collection[str],
    labelled: Collection[str],
) -> dict[str, np.ndarray]:
    """Return a row for each group that is wanted, with the columns that are constant within it.

    A column is wanted with a list of fitted labels, or with the word for an unmeasured group.
    """
    fitted = dataset.frame.table
    words = {name: word for name, word in wanted.items() if isinstance(word, str)}
    groups = groups_by(dataset.frame, [name for name in grouping if name not in words])
    rows = groups.first_rows
    for name in wanted.keys() - words.keys():
        known = fitted.labels(name)[rows].tolist()
        if unknown := [label for label in wanted[name] if label not in known]:
            hint = suggestion(unknown[0], known) or f" The groups are {listing(dict.fromkeys(known))}."
            raise InputError(f'{argument("at")} {name}: no fitted group is called "{unknown[0]}".{hint}')
        rows = rows[np.isin(known, wanted[name])]
    columns = {
        name: np.full(len(rows), words[name]) if name in words else fitted.labels(name)[rows]
        for name in grouping
    }
    for name in (name for name in fitted.names if name in {*numeric, *labelled} - set(grouping)):
        values = fitted.labels(name) if name in labelled else fitted.numbers(name)
        columns |= {name: values[rows]} if groups.is_constant(values) else {}
    return columns
