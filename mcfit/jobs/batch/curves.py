"""The curves of a batch: one per file, per value of a column, or per column."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcfit.arrays import IntArray
from mcfit.config.settings import Config, DatasetSettings
from mcfit.errors import InputError, McfitError, argument, listing
from mcfit.files.reading import display_name, read_bytes
from mcfit.formula.parser import parse_equation
from mcfit.formula.tree import walk
from mcfit.model.binding.computed import with_computed
from mcfit.model.binding.equation import left_of
from mcfit.model.binding.names import likely_columns, names_of
from mcfit.model.binding.scope import source_reader
from mcfit.model.frame import Frame, groups_by
from mcfit.model.load import (
    Files,
    Loaded,
    load_model,
    read_side_files,
    rows_passing,
    sought_columns,
    stored_form,
)
from mcfit.model.shapes import SHAPES
from mcfit.tables.read import read_table
from mcfit.tables.table import Cells, Table, find_column, folded

# Gives the files of the curve with a label, holding only the named columns, or all for None.
CurveFiles = Callable[[str, Collection[str] | None], Files]


class Selection(NamedTuple):
    files: Sequence[str] = ()
    by: str | None = None
    each: str | None = None
    keep: Sequence[str] = ()
    group: str | None = None


class Curve(NamedTuple):
    """All that one fit needs, so that it can be done on a machine with none of the files."""

    label: str
    share: float  # of the whole batch, for showing progress
    config: Config
    files: Files
    content: bytes | None = None  # a data file that is left for the worker to parse
    error: McfitError | None = None  # why there is nothing to fit

    def parsed(self, also: Sequence[str] = ()) -> Files:
        """Return the files with every table read. `also` names columns that the config does not."""
        if self.error:
            raise self.error
        tables = dict(self.files.tables)
        for settings in self.config.datasets:
            if settings.data and settings.table_name not in tables:
                needed = {*sought_columns(self.config, settings), *also}
                tables[settings.table_name] = read_table(settings.data, needed, self.content)
        return self.files._replace(tables=tables)

    def bound(self, keep: Sequence[str]) -> Loaded:
        """Learn what the model's names mean. Its Python function is not called, as that might crash."""
        loaded = load_model(self.config, self.parsed(keep), observed=False)
        for name in keep:
            required_column(loaded.model.tables, name, "keep")
        return loaded


class CurveSource:
    """Yields a batch's curves, as often as it is iterated. Only one data file is in memory at a time."""

    def __init__(self, config: Config, selection: Selection) -> None:
        _check(config, selection)
        self._config, self._selection = config, selection
        self._shared = read_side_files(config)
        self._pipes: dict[str, bytes] = {}
        self._own = None
        if not selection.files:
            self._own = self._parsed(Curve("", 1.0, config, self._shared))

    def __iter__(self) -> Iterator[Curve]:
        if self._own:
            yield from self._split(self._own)
        for file in self._selection.files:
            curve = Curve(display_name(file), 1 / len(self._selection.files), self._for(file), self._shared)
            try:
                curve = curve._replace(content=self._content(file))
                if self._selection.by or self._selection.each:
                    yield from self._split(self._parsed(curve))
                else:
                    # A joined table is part of the curve's data, and a worker may not have its file.
                    data = curve.config.datasets[0].data
                    yield self._parsed(curve) if data and data.join else curve
            except InputError as error:
                yield curve._replace(error=error)

    def _for(self, file: str) -> Config:
        responses = self._config.datasets
        assert responses[0].data
        data = responses[0].data._replace(file=file)
        return self._config._replace(datasets=tuple(each._replace(data=data) for each in responses))

    def _content(self, file: str) -> bytes:
        if file != "-" and Path(file).is_file():
            return read_bytes(file, "")
        if file not in self._pipes:  # which can be read only once
            self._pipes[file] = read_bytes(file, "")
        return self._pipes[file]

    def _parsed(self, curve: Curve) -> Curve:
        files = curve.parsed([*filter(None, [self._selection.by]), *self._selection.keep])
        return curve._replace(files=files, content=None)

    def _split(self, whole: Curve) -> Iterator[Curve]:
        """Split a table. The first curve that binds shows which of its columns the rest need to carry."""
        files, by, each, keep, _ = self._selection
        labels, part = _split_rows(whole, by) if by else _split_columns(whole, each or "", keep)
        prefix, share, needed = f"{whole.label}:" * (len(files) > 1), whole.share / len(labels), None
        for label in labels:
            curve = Curve(prefix + label, share, whole.config, self._shared)
            try:
                needed = needed or _columns_needed(curve._replace(files=part(label, None)), keep)
                curve = curve._replace(files=part(label, needed))
            except McfitError as error:
                curve = curve._replace(error=error)
            yield curve


def required_column(tables: Sequence[Table], name: str, argument_name: str) -> str:
    if not (column := find_column(tables, name.strip("`"))):
        raise InputError(f"{argument(argument_name)}: {tables[0].missing(name.strip('`'))}")
    return column


def _check(config: Config, selection: Selection) -> None:
    by, each = argument("by"), argument("each")
    if selection.by and selection.each:
        raise InputError(f"{by} and {each} are two ways to split a table. Give one of them.")
    if not (selection.files or selection.by or selection.each):
        raise InputError(
            f"Say which curves to fit: name the data files, or give {by} a column or {each} a glob."
        )
    if not any(settings.data for settings in config.datasets):
        raise InputError(f'{config.source} has no "data". Add it, if only as "data: {{}}", to fit tables.')
    if len({each.table_name for each in config.datasets}) > 1 and (selection.files or selection.each):
        raise InputError(f'{config.source} has several "datasets", which only {by} can split.')
    if len(config.datasets) > 1 and selection.each:
        raise InputError(
            f"{config.source} has several responses, so no one of them can stand for each column."
        )
    for file, count in Counter(selection.files).items():
        if count > 1:
            raise InputError(f"{display_name(file)} is named {count} times. Name each file once.")
    if "-" in selection.files and config.source == display_name("-"):
        raise InputError("standard input can be read only once. Name a file for the config or the data.")


def _columns_needed(curve: Curve, keep: Sequence[str]) -> dict[str, None]:
    """Return, in their tables' order, the columns that a curve's fit uses or that its config may name."""
    loaded = curve.bound(keep)
    stored = stored_form(loaded.model)[0]
    used = {name for each in stored for name in (*each["numbers"], *each["labels"])}
    for bars in filter(None, (reading.unused_errors for reading in loaded.readings)):
        used |= {*bars.columns, *bars.doubtful}
    typed = folded(json.dumps([curve.config.plain, list(keep)], ensure_ascii=False))
    return {
        name: None
        for table in curve.files.tables.values()
        for name in table.names
        if name in used or folded(json.dumps(name, ensure_ascii=False)[1:-1]) in typed
    }


def _split_rows(whole: Curve, by: str) -> tuple[list[str], CurveFiles]:
    """Split each table that has the column. One without it is shared by all the curves."""
    # Columns computed from other curves' rows, such as the mean of the blanks, must be made before the split.
    names = names_of(whole.config)
    tables = {key: with_computed(names, each, only_own_rows=True) for key, each in whole.files.tables.items()}
    files = whole.files._replace(tables=tables)
    required_column(list(files.tables.values()), by, "by")
    groups = {
        settings.table_name: _groups(whole.config, settings, table, column)
        for settings in whole.config.datasets
        if (table := files.tables.get(settings.table_name)) is not None
        and (column := table.find(by.strip("`")))
    }
    labels = list(dict.fromkeys(label for rows in groups.values() for label in rows))
    if not labels:
        raise InputError(f'{argument("by")}: the column "{by}" is empty. Choose another.')

    def part(label: str, columns: Collection[str] | None) -> Files:
        tables = {
            name: table.select({column: column for column in table.names if not columns or column in columns})
            for name, table in files.tables.items()
        }
        covariances = dict(files.covariances)
        for name, by_label in groups.items():
            rows = by_label.get(label, np.empty(0, dtype=np.intp))
            # A matrix of another size is for one curve, and serves them all.
            for own in (each.name for each in whole.config.datasets if each.table_name == name):
                if own in covariances and len(covariances[own]) == len(tables[name]):
                    covariances[own] = covariances[own][np.ix_(rows, rows)]
            tables[name] = tables[name].take(rows)
        return files._replace(tables=tables, covariances=covariances)

    return labels, part


def _groups(config: Config, settings: DatasetSettings, table: Table, column: str) -> Mapping[str, IntArray]:
    """Return each label's rows, in order of first appearance, unless `where` leaves it none."""
    groups = groups_by(Frame(table), [column])
    rows = dict(zip(groups.labels, groups.rows(), strict=True))
    wanted = dict.fromkeys(table.labels(column)[rows_passing(config, settings, table)].tolist())
    return {label: rows[label] for label in wanted if label}


def _split_columns(whole: Curve, pattern: str, keep: Sequence[str]) -> tuple[list[str], CurveFiles]:
    """Each matching column takes the response's name in turn."""
    config, (settings,), (table,) = whole.config, whole.config.datasets, whole.files.tables.values()
    needed = likely_columns(config, settings)
    response = _response(config, table, needed)
    reserved = {folded(name) for name in (*needed, *keep, "row") if name != response}
    reserved |= set(map(folded, _implied_columns(config, settings, table)))
    matches = [name for name in table.names if fnmatchcase(name, pattern) and folded(name) not in reserved]
    if not matches:
        raise InputError(
            f'{argument("each")}: no column of {table.source} matches "{pattern}". Its columns are '
            f"{listing(name for name in table.names if name != 'row')}. Put the pattern in quotes, or the "
            "shell expands it."
        )
    excluded, names = {*matches, response}, names_of(config)
    worded = {*names.in_model().labels, *keep}
    worded |= set(names.uses_of(settings.data.where).labels if settings.data and settings.data.where else ())

    def part(label: str, columns: Collection[str] | None) -> Files:
        shared = {name: name for name in columns or table.names if name not in excluded}
        chosen = table.select(shared | {response: label})
        return whole.files._replace(
            tables={settings.name: _without_text(chosen, worded) if columns else chosen}
        )

    return matches, part


def _implied_columns(config: Config, settings: DatasetSettings, table: Table) -> list[str]:
    """Return the names that a shape or a function reads when it is named alone."""
    if not settings.model:
        return []
    right = parse_equation(*settings.model)[1]
    if right.kind == "function":
        (file, _, name), place = right.label.rpartition(":"), settings.model.place
        return list(chain(*source_reader(config)(file, place).arguments(name, table.names, place)))
    return [table.find("x") or table.names[0]] if settings.model.text.strip().lower() in SHAPES else []


def _without_text(table: Table, worded: Collection[str]) -> Table:
    """Keep only the values of numeric columns. To get at any one's text, a whole wide file must be split."""
    kept = {folded(name.strip("`")) for name in worded}

    def plain(name: str, cells: Cells) -> Cells:
        if folded(name) in kept or cells.numbers.faulty_rows().size:
            return cells
        return Cells(lambda: cells.numbers, None, lambda: cells.origin)

    return table.with_cells([(name, plain(name, cells)) for name, cells in table.columns])


def _response(config: Config, table: Table, needed: set[str]) -> str:
    """Find the name that stands for each column in turn."""
    names, (settings,) = needed, config.datasets
    if settings.model:
        left = left_of(settings.model, names_of(config))
        names = needed & {node.label for node in walk(left) if node.kind == "name"} if left else {"y"}
    candidates = [name for name in names if not table.find(name)] or list(names)
    if len(candidates) != 1:
        formula = settings.model or settings.log_likelihood
        assert formula
        raise InputError(
            f"{formula.place}: {argument('each')} needs one name to stand for the columns that it matches, "
            f'such as y in "y = a + b * x". Here it could be {listing(sorted(candidates)) or "none"}.'
        )
    return candidates[0]
