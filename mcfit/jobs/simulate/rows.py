"""The table that a simulation starts from, with stand-ins for the columns that it will fill."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcfit.config.settings import Config, DatasetSettings, PlotSettings
from mcfit.errors import InputError, argument, listing
from mcfit.formula.functions import COMPLEX
from mcfit.formula.tree import walk
from mcfit.jobs.rows import combinations
from mcfit.model.binding.equation import left_of
from mcfit.model.binding.names import Names, likely_columns, names_of
from mcfit.model.binding.scope import Scope, Symbols
from mcfit.model.load import load_model, read_files
from mcfit.model.model import Model
from mcfit.tables.read import files_of, read_table
from mcfit.tables.table import ArrayTable, Table


class Blank(NamedTuple):
    model: Model
    columns: tuple[str, ...]  # of the file to be written
    stand_ins: list[str]  # those that the rows did not have


def blank_model(config: Config, table_name: str, at: Mapping[str, ArrayLike]) -> Blank:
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
    return Blank(model, tables[table_name].names, list(stand_ins))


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
