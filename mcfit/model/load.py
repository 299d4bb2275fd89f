"""From a config and its files to a checked model, and to and from the form that a chain stores."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.config.read import read_config
from mcfit.config.settings import Config, DatasetSettings, DataSource, Entry
from mcfit.errors import InputError, argument, listing
from mcfit.formula.parser import parse_equation
from mcfit.formula.tree import substitute
from mcfit.model.binding.computed import computed_names, with_computed
from mcfit.model.binding.equation import check_explicit, complete_equation
from mcfit.model.binding.names import Names, likely_columns, names_of, shape_named
from mcfit.model.binding.scope import Runtime, Scope, SourceReader, Symbols, source_reader
from mcfit.model.dataset import Data, Dataset, responses_in
from mcfit.model.frame import Frame, columns_of, present_values
from mcfit.model.model import Model, bind_model
from mcfit.model.noise.checks import check_model
from mcfit.model.noise.kinds import MODEL, default_priors, leaves_out_noise, with_default_noise
from mcfit.model.noise.uncertain_x import as_recorded
from mcfit.model.priors.draws import PriorDraws
from mcfit.model.shapes import SHAPES
from mcfit.model.undefined import check_defined
from mcfit.records import StoredColumns, StoredDataset
from mcfit.tables.table import ArrayTable, Table

if TYPE_CHECKING:
    from mcfit.model.noise.error_columns import ErrorBars
    from mcfit.model.python.source import SourceCode


class Reading(NamedTuple):
    """What became of one table."""

    dataset: str
    table: Table  # as read
    filtered: int  # rows that `where` left out
    skipped: IntArray  # the lines of rows with a missing value
    unused_errors: "ErrorBars | None"  # the noise that the columns call for, where noise was left out
    only_events: int = 0  # rows that give an event, such as a dose, and nothing to fit
    labels: tuple[str, ...] = ()  # the columns that are read as text


class Loaded(NamedTuple):
    model: Model
    readings: list[Reading]


class Files(NamedTuple):
    """Everything that a config names, already read, so that it can travel to another machine."""

    tables: Mapping[str, Table]  # by `table_name`; "" where there is only one
    covariances: Mapping[str, FloatArray]
    sources: Mapping[str, "SourceCode"]  # by file, as typed
    lookups: Mapping[str, FloatArray] = {}  # the x and y of each of the config's `tables`


def read_files(config: Config, tables: Mapping[str, Table] = {}) -> Files:
    """Read all but the Python models, and the data that `tables` already gives."""
    from mcfit.tables.read import read_tables  # A chain's model is restored without the readers.

    sources: dict[str, tuple[DataSource, set[str]]] = {}
    for settings in config.datasets:
        if settings.data and settings.table_name not in tables:
            if not settings.data.file:
                raise InputError(
                    f'{config.source}: there is no data. Add "data: FILE", or give {argument("data")}.'
                )
            sources.setdefault(settings.table_name, (settings.data, sought_columns(config, settings)))
    return read_side_files(config)._replace(tables={**tables, **read_tables(sources)})


def read_side_files(config: Config) -> Files:
    """Read the covariances and the config's `tables`, which all the curves of a batch share."""
    from mcfit.tables.read import read_matrix

    covariances = {
        settings.name: read_matrix(*settings.noise.covariance)
        for settings in config.datasets
        if settings.noise and settings.noise.covariance
    }
    return Files({}, covariances, {}, _read_lookups(config))


def sought_columns(config: Config, settings: DatasetSettings) -> set[str]:
    """Return the names to find a table by. Those of `where` and of groups may tell its scans apart."""
    names, where = names_of(config), settings.data.where if settings.data else None
    return {*likely_columns(config, settings), *names.uses_of(where).columns, *names.in_model().labels}


def _read_lookups(config: Config) -> dict[str, FloatArray]:
    if not config.tables:
        return {}
    from mcfit.model.binding.lookups import points_of
    from mcfit.tables.read import read_table

    lookups = {}
    for name, source in config.tables.items():
        table = read_table(source, names_of(config).uses_of(source.where).columns)
        rows = rows_passing(config, DatasetSettings(name, source), table)
        lookups[name] = points_of(name, table.take(rows), source)
    return lookups


def _no_python(file: str, place: str) -> "SourceCode":
    raise InputError(f'{place}: "where" cannot call a Python function. Write the condition as a formula.')


def rows_passing(config: Config, settings: DatasetSettings, table: Table) -> IntArray:
    """Return the rows that pass `where`."""
    if not (settings.data and settings.data.where):
        return np.arange(len(table))
    where, names = settings.data.where, names_of(config)
    if fitted := [name for name in names.uses_of(where).declared if name in names.of("parameter")]:
        raise InputError(
            f'{where.place}: rows are chosen before the fit, so "where" cannot use the parameter '
            f'"{fitted[0]}". Use columns and fixed numbers.'
        )
    table = with_computed(names, table)
    tree = Scope(Symbols(names, Runtime(_no_python)), [table]).formula(where)
    marks = Frame(table).constant(tree)
    if not (rows := np.flatnonzero(np.nan_to_num(marks))).size:
        raise InputError(f"{where.place}: no row of {table.source} has {where.text}. Check the condition.")
    return rows


def _complete_rows(dataset: Dataset) -> np.ndarray:
    table = dataset.frame.table
    # A row with no mark is not a limit, and is no less complete for that.
    limits = dataset.noise.limits if dataset.noise else []
    present = present_values(table, [tree for tree in dataset.trees if tree not in limits])
    if dataset.correlation and dataset.correlation.by:
        present[dataset.correlation.by] = table.labels(dataset.correlation.by) != ""
    complete = np.all([np.ones(len(table), dtype=bool), *present.values()], axis=0)
    if not complete.any():
        empty = [f'"{name}"' for name, mask in sorted(present.items()) if not mask.all()]
        raise InputError(
            f"{table.source}: no row is complete. Values are missing in {listing(empty)}. "
            "Fill them in, or use other columns."
        )
    return complete


def _check_shape_has_priors(model: Entry, equation: Entry, names: Names) -> None:
    left, right = parse_equation(*model)
    shape = None if left else shape_named(right, names)
    if shape and (missing := [name for name in SHAPES[shape].parameters if name not in names.declared]):
        raise InputError(
            f"{model.place}: {model.text.strip()} is {equation.text.rpartition(' = ')[2]}. "
            f"Give {listing(missing)} a prior under priors."
        )


def _gather(names: Names, settings: DatasetSettings, files: Files, read_source: SourceReader) -> Data:
    table, covariance = files.tables.get(settings.table_name), files.covariances.get(settings.name)
    if table is None:
        return Data(settings, None)
    if covariance is not None and len(covariance) != len(table):
        assert settings.noise and settings.noise.covariance
        raise InputError(
            f"{settings.noise.covariance.text}: the covariance is {len(covariance)} by {len(covariance)}, "
            f"but {table.source} has {len(table)} rows. Give one row and column for each row of the data."
        )
    if settings.model:
        equation = complete_equation(settings.model, table, names, read_source)
        _check_shape_has_priors(settings.model, equation, names)
        settings = settings._replace(model=equation)
    table = with_computed(names, table, only_own_rows=True)
    data = Data(settings, table, covariance).take(passing := rows_passing(names.config, settings, table))
    assert data.table is not None
    table = with_computed(names, data.table, cut_from=(table, passing))
    return data._replace(table=table, whole=table, rows=np.arange(len(passing)))


def bind(config: Config, data: Sequence[Data], runtime: Runtime, chosen: Collection[str] = ()) -> Model:
    """Fill in the defaults and give every name its meaning, without looking at the rows.

    A population of true x gets those of its shape's parameters that are among the `chosen` names.
    """
    complete = [part._replace(settings=with_default_noise(part.settings)) for part in data]
    names = names_of(config._replace(datasets=tuple(part.settings for part in complete)))
    priors: dict[str, Entry] = {}
    for settings, table, *_ in data:
        priors |= default_priors(names, settings, table, chosen) if table is not None else {}
    return bind_model(config, names.with_priors(priors), complete, runtime)


def load_model(config: Config, files: Files | None = None, *, observed: bool = True) -> Loaded:
    """Build and check the model. With `observed` off, the response is a stand-in and goes unchecked."""
    files = files or read_files(config)
    names, read_source = names_of(config), source_reader(config, files.sources)
    data = [_gather(names, settings, files, read_source) for settings in config.datasets]
    data = [response for part in data for response in responses_in(part, names)]
    runtime = Runtime(read_source, lookups=files.lookups)
    model = bind(config, data, runtime)
    for dataset in model.datasets:
        check_explicit(dataset)
    complete = [_complete_rows(dataset) for dataset in model.datasets]
    readings = [
        _reading(model, part, dataset, files.tables[dataset.settings.table_name], rows)
        for part, dataset, rows in zip(data, model.datasets, complete, strict=True)
        if dataset.has_data
    ]
    if not all(rows.all() for rows in complete):
        # Groups, and constants such as mean(x), come from the rows that are used.
        data = [part.take(np.flatnonzero(rows)) for part, rows in zip(data, complete, strict=True)]
        model = bind(config, data, runtime)
    for dataset in model.datasets:
        model.check_times(dataset.trees, dataset.frame)
    if observed:
        check_model(model)
        if shapes := [name for dataset in model.datasets for name in _shape_needed(dataset)]:
            model = bind(config, data, runtime, shapes)
        model = _examined(model)
        check_defined(model)
    return Loaded(model, readings)


def _shape_needed(dataset: Dataset) -> Sequence[str]:
    """Name the parameters that the shape of a population of true x needs. A straight line needs none."""
    x = dataset.likelihood.integrated if dataset.noise and dataset.noise.uncertain else None
    if not (x and x.population):
        return ()
    from mcfit.model.noise.population import shape_parameters

    return x.shape_names[: shape_parameters(*as_recorded(x, dataset.frame))]


def _reading(model: Model, data: Data, dataset: Dataset, table: Table, complete: np.ndarray) -> Reading:
    sharing = [each for each in model.datasets if each.settings.table_name == data.settings.table_name]
    used = set.union(*columns_of(*(tree for each in sharing for tree in each.trees)))
    unused = None
    if leaves_out_noise(data.settings) and "sigma" not in {name.casefold() for name in used}:
        from mcfit.model.noise.error_columns import find_error_bars

        unused = find_error_bars(dataset.frame.table, dataset.response_text, dataset.inputs, used, "sigma")
    is_event = np.zeros_like(complete)
    if model.config.events:
        from mcfit.model.odes.events import event_rows

        is_event = event_rows(model.scope.for_odes(), dataset.frame.table) & ~complete
    skipped = dataset.frame.table.lines[~complete & ~is_event]
    where = data.settings.data.where if data.settings.data else None
    labels = tuple(filter(None, map(table.find, (model.uses | model.symbols.names.uses_of(where)).labels)))
    filtered = len(table) - len(complete)
    return Reading(dataset.name, table, filtered, skipped, unused, int(is_event.sum()), labels)


def _examined(model: Model) -> Model:
    """Learn whether each Python function broadcasts, and whether it couples rows."""
    if not model.python_calls:
        return model
    from mcfit.model.python.call import examine

    uses = []
    for dataset in model.datasets:
        trees = [substitute(tree, {MODEL: dataset.formula}) for tree in dataset.trees]
        uses.append((dataset.frame, [*trees, *filter(dataset.frame.can_evaluate, model.plotted)]))
    return model.with_runtime(traits=examine(uses, PriorDraws(model).samples(32)))


def stored_form(model: Model) -> tuple[list[StoredDataset], dict[str, np.ndarray]]:
    """Return the description and the arrays that `restore_model` needs: only the columns in use."""
    numeric, labelled = model.columns
    columns = numeric | computed_names(model.symbols.names), labelled
    descriptions: list[StoredDataset] = []
    arrays: dict[str, np.ndarray] = {}
    for number, dataset in enumerate(model.datasets):
        table, whole = dataset.frame.table, dataset.data.whole
        equation = dataset.settings.model.text if dataset.settings.model else None
        described = StoredDataset(source=table.source, equation=equation, numbers=[], labels=[])
        if dataset.has_data:
            described = {**described, **_store_table(table, columns, f"data/{number}", arrays)}
            described["headers"] = _headers_by_position(dataset, described["numbers"])
        if model.config.odes and whole and len(whole) > len(table):
            described["whole"] = _store_table(whole, columns, f"data/{number}/whole", arrays)
        if dataset.data.covariance is not None:
            arrays[f"data/{number}/covariance"] = dataset.data.covariance
        descriptions.append(described)
    lookups = model.symbols.runtime.lookups
    return descriptions, arrays | {
        f"data/tables/{place}": lookups[name] for place, name in enumerate(sorted(lookups))
    }


def _headers_by_position(dataset: Dataset, names: Sequence[str]) -> dict[str, str]:
    chosen = dataset.settings.data.columns if dataset.settings.data else {}
    numbered = (name for name in names if isinstance(chosen.get(name), int))
    return {name: dataset.frame.table.cells(name).origin.sources[0].header for name in numbered}


def _store_table(
    table: Table, columns: tuple[set[str], set[str]], prefix: str, arrays: dict[str, np.ndarray]
) -> StoredColumns:
    """Add those of the columns in use that a table has to `arrays`, and return their names."""
    numeric = [name for name in table.names if name in columns[0] or name == "row"]
    numeric = [name for name in numeric if not table.cells(name).numbers.faulty_rows().size]
    labelled = [name for name in table.names if name in columns[1]]
    arrays[f"{prefix}/lines"] = table.lines
    arrays |= {f"{prefix}/numbers/{place}": table.numbers(name) for place, name in enumerate(numeric)}
    arrays |= {f"{prefix}/labels/{place}": table.labels(name) for place, name in enumerate(labelled)}
    return {"numbers": numeric, "labels": labelled, "dates": list(filter(table.is_date, numeric))}


def _restore_table(
    source: str, described: StoredColumns | None, prefix: str, arrays: Mapping[str, np.ndarray]
) -> Table | None:
    if not described or (lines := arrays.get(f"{prefix}/lines")) is None:
        return None
    numbers, labels = (
        {name: arrays[f"{prefix}/{kind}/{place}"] for place, name in enumerate(names)}
        for kind, names in [("numbers", described["numbers"]), ("labels", described["labels"])]
    )
    return ArrayTable(source, numbers, labels, lines)


def restore_model(
    plain_config: Mapping[str, Any],
    descriptions: Sequence[StoredDataset],
    arrays: Mapping[str, np.ndarray],
    read_source: SourceReader = None,
    refinement: int = 0,
    parameters: Collection[str] = (),
) -> Model:
    """Rebuild a model from a chain's own data. No code runs unless `read_source` is given."""
    config = read_config(dict(plain_config), name="the chain's config")
    names, data = names_of(config), list[Data]()
    for settings in config.datasets:
        number, described = len(data), descriptions[len(data)]
        table = _restore_table(described["source"], described, f"data/{number}", arrays)
        whole = _restore_table(described["source"], described.get("whole"), f"data/{number}/whole", arrays)
        if settings.model:
            settings = settings._replace(model=Entry(described["equation"] or "", settings.model.place))
        data += responses_in(Data(settings, table, arrays.get(f"data/{number}/covariance"), whole), names)
    lookups = {name: arrays[f"data/tables/{place}"] for place, name in enumerate(sorted(config.tables))}
    return _examined(
        bind(config, data, Runtime(read_source, refinement=refinement, lookups=lookups), parameters)
    )
