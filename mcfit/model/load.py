"""From a config and its files to a checked model, and to and from the form that a chain stores."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.config.read import read_config
from mcfit.config.settings import Config, DatasetSettings, Entry
from mcfit.errors import InputError, listing
from mcfit.model.checks import check_model
from mcfit.model.dataset import Dataset
from mcfit.model.defaults import complete_equation, default_priors, leaves_out_noise, with_default_noise
from mcfit.model.frame import Frame, columns_of, present_values
from mcfit.model.model import Data, Model
from mcfit.model.names import formulas_of, is_distribution, likely_columns, names_reached
from mcfit.model.python_source import Source
from mcfit.model.scope import Scope, SourceReader, Symbols, source_reader
from mcfit.posterior.posterior import Posterior
from mcfit.tables.read import read_matrix, read_table
from mcfit.tables.table import ArrayTable, Table

_ERROR_WORDS = r"err(or|ors)?|sigma|sd|std|stdev|stddev|stderr|sem|se|unc|uncert(ainty)?|σ|±"


class Reading(NamedTuple):
    """What became of one table."""

    dataset: str
    table: Table  # as read
    filtered: int  # rows that `where` left out
    skipped: IntArray  # the lines of rows with a missing value
    unused_errors: list[str]  # columns that look like error bars, where noise was left out


class Loaded(NamedTuple):
    model: Model
    readings: list[Reading]


class Files(NamedTuple):
    """Everything that a config names, already read, so that it can travel to another machine."""

    tables: Mapping[str, Table]  # by dataset; "" where there is only one
    covariances: Mapping[str, FloatArray]
    sources: Mapping[str, Source]  # by file, as typed


def read_files(config: Config, tables: Mapping[str, Table] = {}) -> Files:
    """Read the data that `tables` does not already give, the covariances and any Python models."""
    found, covariances = dict(tables), {}
    for settings in config.datasets:
        if settings.data and settings.name not in found:
            if not settings.data.file:
                raise InputError(f'{config.source}: there is no data. Add "data: FILE", or give --data FILE.')
            found[settings.name] = read_table(settings.data, likely_columns(config, settings))
        if settings.noise and settings.noise.covariance:
            covariances[settings.name] = read_matrix(*settings.noise.covariance)
    return Files(found, covariances, {})


def error_columns(table: Table, response: str) -> list[str]:
    """List the columns whose headers suggest error bars on the response."""
    name = re.escape(re.sub(r"\s*[(\[].*", "", response))
    pattern = rf"(?:{name}[\s_.-]*)?(?:{_ERROR_WORDS})(?:[\s_.(-]*{name}\)?)?"
    pattern += rf"|(?:d|Δ|e|s|u|delta)[\s_]?(?:{name}|y)|y_?err"
    return [
        header
        for header in table.names
        if header != response and re.fullmatch(rf"(?:{pattern})(?:\s*[(\[].*)?", header, re.IGNORECASE)
    ]


def _no_python(file: str, place: str) -> Source:
    raise InputError(f'{place}: "where" cannot call a Python function. Write the condition as a formula.')


def rows_passing(config: Config, settings: DatasetSettings, table: Table) -> IntArray:
    """Return the rows that pass `where`."""
    if not (settings.data and settings.data.where):
        return np.arange(len(table))
    where = settings.data.where
    priors, definitions = formulas_of(config.priors), formulas_of(config.define)
    definitions |= {name: formula for name, formula in priors.items() if not is_distribution(formula)}
    if fitted := sorted(names_reached(where, definitions) & priors.keys() - definitions.keys()):
        raise InputError(
            f'{where.place}: rows are chosen before the fit, so "where" cannot use the parameter '
            f'"{fitted[0]}". Use columns and fixed numbers.'
        )
    tree = Scope(Symbols(definitions, _no_python), [table]).formula(where)
    marks = Frame(table).constant(tree)
    if not (rows := np.flatnonzero(np.nan_to_num(marks))).size:
        raise InputError(f"{where.place}: no row of {table.source} has {where.text}. Check the condition.")
    return rows


def _complete_rows(dataset: Dataset) -> np.ndarray:
    table = dataset.frame.table
    # A row with no mark is not a limit, and is no less complete for that.
    limits = dataset.noise.limits if dataset.noise else []
    present = present_values(table, [tree for tree in dataset.trees if tree not in limits])
    if dataset.noise and dataset.noise.ar1_by:
        present[dataset.noise.ar1_by] = table.labels(dataset.noise.ar1_by) != ""
    complete = np.all([np.ones(len(table), dtype=bool), *present.values()], axis=0)
    if not complete.any():
        empty = [f'"{name}"' for name, mask in sorted(present.items()) if not mask.all()]
        raise InputError(
            f"{table.source}: no row is complete. Values are missing in {listing(empty)}. "
            "Fill them in, or use other columns."
        )
    return complete


def _cut(data: Data, rows: IntArray) -> Data:
    if data.table is None or len(rows) == len(data.table):
        return data
    covariance = None if data.covariance is None else data.covariance[np.ix_(rows, rows)]
    return Data(data.settings, data.table.take(rows), covariance)


def _gather(config: Config, settings: DatasetSettings, files: Files, read_source: SourceReader) -> Data:
    table, covariance = files.tables.get(settings.name), files.covariances.get(settings.name)
    if table is None:
        return Data(settings, None)
    if covariance is not None and len(covariance) != len(table):
        assert settings.noise and settings.noise.covariance
        raise InputError(
            f"{settings.noise.covariance.text}: the covariance is {len(covariance)} by {len(covariance)}, "
            f"but {table.source} has {len(table)} rows. Give one row and column for each row of the data."
        )
    if settings.model:
        settings = settings._replace(model=complete_equation(settings.model, table, config, read_source))
    return _cut(Data(settings, table, covariance), rows_passing(config, settings, table))


def bind(config: Config, data: Sequence[Data], read_source: SourceReader) -> Model:
    """Fill in the defaults and give every name its meaning, without looking at the rows."""
    priors = dict(config.priors)
    for settings, table, _ in data:
        if table is not None and settings.model:
            defaults = default_priors(config, settings, table)
            priors |= {name: Entry(text, settings.model.place) for name, text in defaults.items()}
    complete = [part._replace(settings=with_default_noise(part.settings)) for part in data]
    return Model(config, priors, complete, read_source)


def load_model(config: Config, files: Files | None = None, *, observed: bool = True) -> Loaded:
    """Build and check the model. With `observed` off, the response is a stand-in and goes unchecked."""
    files = files or read_files(config)
    from_disk = source_reader(config.folder)
    assert from_disk

    def read_source(file: str, place: str) -> Source:
        return files.sources.get(file) or from_disk(file, place)

    data = [_gather(config, settings, files, read_source) for settings in config.datasets]
    model = bind(config, data, read_source)
    complete = [_complete_rows(dataset) for dataset in model.datasets]
    readings = [
        _reading(part, dataset, files.tables[dataset.name], rows)
        for part, dataset, rows in zip(data, model.datasets, complete, strict=True)
        if dataset.has_data
    ]
    if not all(rows.all() for rows in complete):
        # Groups, and constants such as mean(x), come from the rows that are used.
        model = bind(
            config,
            [_cut(part, np.flatnonzero(rows)) for part, rows in zip(data, complete, strict=True)],
            read_source,
        )
    if observed:
        check_model(model)
        examine_python(model)
    return Loaded(model, readings)


def _reading(data: Data, dataset: Dataset, table: Table, complete: np.ndarray) -> Reading:
    used = set.union(*columns_of(*dataset.trees))
    unused = []
    if leaves_out_noise(data.settings) and "sigma" not in {name.casefold() for name in used}:
        unused = [name for name in error_columns(table, dataset.response_text) if name not in used]
    return Reading(
        dataset.name, table, len(table) - len(complete), dataset.frame.table.lines[~complete], unused
    )


def examine_python(model: Model) -> None:
    """Learn whether each Python function broadcasts, and whether it couples rows."""
    if not model.python_calls:
        return
    points = Posterior(model).allowed_samples(32)
    for dataset in model.datasets:
        calls = dataset.python_calls
        count = 7 if dataset.frame.rows != 7 else 6  # equal sizes would hide a transposed result
        for call in calls:
            call.examining = True
        # Two batches or more, since a branch on a parameter may go wrong for only some mixtures of values.
        for batch, first in enumerate(range(0, len(points), count)):
            if calls and (batch < 2 or not all(call.examined for call in calls)):
                dataset.frame.evaluate([dataset.likelihood.log_density], points[first : first + count])
        for call in calls:
            call.examining = False


def stored_form(model: Model) -> tuple[list[dict[str, Any]], dict[str, np.ndarray]]:
    """Return the description and the arrays that `restore_model` needs: only the columns in use."""
    descriptions = []
    arrays: dict[str, np.ndarray] = {}
    for number, dataset in enumerate(model.datasets):
        table = dataset.frame.table
        names = table.names if dataset.has_data else ()
        numeric = [name for name in names if name in model.symbols.numeric_columns or name == "row"]
        labelled = [name for name in names if name in model.symbols.label_columns]
        if dataset.has_data:
            arrays[f"data/{number}/lines"] = table.lines
        arrays |= {
            f"data/{number}/numbers/{place}": table.numbers(name) for place, name in enumerate(numeric)
        }
        arrays |= {f"data/{number}/labels/{place}": table.labels(name) for place, name in enumerate(labelled)}
        if dataset.covariance is not None:
            arrays[f"data/{number}/covariance"] = dataset.covariance
        equation = dataset.settings.model.text if dataset.settings.model else None
        descriptions.append(
            {"source": table.source, "equation": equation, "numbers": numeric, "labels": labelled}
        )
    return descriptions, arrays


def restore_model(
    plain_config: Mapping[str, Any],
    descriptions: Sequence[Mapping[str, Any]],
    arrays: Mapping[str, np.ndarray],
    read_source: SourceReader = None,
) -> Model:
    """Rebuild a model from a chain's own data. No code runs unless `read_source` is given."""
    config, data = read_config(dict(plain_config), name="the chain's config"), []
    for number, (settings, described) in enumerate(zip(config.datasets, descriptions, strict=True)):
        table = None
        if (lines := arrays.get(f"data/{number}/lines")) is not None:
            numbers, labels = (
                {name: arrays[f"data/{number}/{kind}/{place}"] for place, name in enumerate(described[kind])}
                for kind in ("numbers", "labels")
            )
            table = ArrayTable(described["source"], numbers, labels, lines)
        if settings.model:
            settings = settings._replace(model=Entry(described["equation"], settings.model.place))
        data.append(Data(settings, table, arrays.get(f"data/{number}/covariance")))
    model = bind(config, data, read_source)
    examine_python(model)
    return model
