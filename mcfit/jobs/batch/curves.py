"""The curves of a batch: one per file, per value of a column, or per column."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.config.settings import Config, DatasetSettings
from mcfit.errors import InputError
from mcfit.files.reading import display_name
from mcfit.jobs.batch.columns import find_column, split_columns
from mcfit.model.load import Files, rows_passing
from mcfit.model.names import likely_columns
from mcfit.tables.read import read_bytes, read_matrix, read_table
from mcfit.tables.table import Table


class Selection(NamedTuple):
    files: Sequence[str] = ()
    by: str | None = None
    each: str | None = None
    keep: Sequence[str] = ()


class Curve(NamedTuple):
    """All that one fit needs, so that it can be done on a machine with none of the files."""

    label: str
    share: float  # of the whole batch, for showing progress
    config: Config
    files: Files
    content: bytes | None = None  # a data file that is left for the worker to parse
    error: InputError | None = None  # why there is nothing to fit

    def parsed(self, also: Sequence[str] = ()) -> Files:
        """Return the files with every table read. `also` names columns that the config does not."""
        if self.error:
            raise self.error
        tables = dict(self.files.tables)
        for settings in self.config.datasets:
            if settings.data and settings.name not in tables:
                needed = {*likely_columns(self.config, settings), *also}
                tables[settings.name] = read_table(settings.data, needed, self.content)
        return self.files._replace(tables=tables)


class Curves:
    """Can be gone through again and again, and holds one file at a time."""

    def __init__(self, config: Config, selection: Selection) -> None:
        _check(config, selection)
        self._config, self._selection = config, selection
        covariances = {
            settings.name: read_matrix(*settings.noise.covariance)
            for settings in config.datasets
            if settings.noise and settings.noise.covariance
        }
        self._shared = Files({}, covariances, {})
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
                is_split = self._selection.by or self._selection.each
                yield from self._split(self._parsed(curve)) if is_split else [curve]
            except InputError as error:
                yield curve._replace(error=error)

    def _for(self, file: str) -> Config:
        (settings,) = self._config.datasets
        assert settings.data
        return replace(self._config, datasets=(settings._replace(data=replace(settings.data, file=file)),))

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
        prefix = f"{whole.label}:" if len(self._selection.files) > 1 else ""
        if self._selection.by:
            labels, parts = _split_rows(whole, self._selection.by)
        else:
            assert self._selection.each
            (name, table), keep = next(iter(whole.files.tables.items())), self._selection.keep
            labels, tables = split_columns(whole.config, table, self._selection.each, keep)
            parts = (whole.files._replace(tables={name: one}) for one in tables)
        for label, files in zip(labels, parts, strict=True):
            yield Curve(prefix + label, whole.share / len(labels), whole.config, files)


def _check(config: Config, selection: Selection) -> None:
    if selection.by and selection.each:
        raise InputError("--by and --each are two ways to split a table. Give one of them.")
    if not (selection.files or selection.by or selection.each):
        raise InputError("Say which curves to fit: name the data files, or give --by COLUMN or --each GLOB.")
    if not any(settings.data for settings in config.datasets):
        raise InputError(f'{config.source} has no "data". Add it, if only as "data: {{}}", to fit tables.')
    if len(config.datasets) > 1 and (selection.files or selection.each):
        raise InputError(f'{config.source} has several "datasets", which only --by can split.')
    for file, count in Counter(selection.files).items():
        if count > 1:
            raise InputError(f"{display_name(file)} is named {count} times. Name each file once.")
    if "-" in selection.files and config.source == display_name("-"):
        raise InputError("standard input can be read only once. Name a file for the config or the data.")


def _split_rows(whole: Curve, by: str) -> tuple[list[str], Iterator[Files]]:
    """Split each table that has the column. One without it is shared by all the curves."""
    tables = whole.files.tables
    find_column(list(tables.values()), by, "--by")
    groups = {
        settings.name: _groups(whole.config, settings, tables[settings.name], by)
        for settings in whole.config.datasets
        if settings.name in tables
        and by.strip("`").casefold() in map(str.casefold, tables[settings.name].names)
    }
    labels = list(dict.fromkeys(label for rows in groups.values() for label in rows))
    if not labels:
        raise InputError(f'--by: the column "{by}" is empty. Choose another.')
    return labels, (_part(whole.files, groups, label) for label in labels)


def _groups(config: Config, settings: DatasetSettings, table: Table, by: str) -> dict[str, IntArray]:
    """Return each label's rows, in order of first appearance, unless `where` leaves it none."""
    labels = table.labels(find_column([table], by, "--by"))
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    rows = dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))
    wanted = dict.fromkeys(labels[rows_passing(config, settings, table)].tolist())
    return {label: rows[label] for label in wanted if label}


def _part(files: Files, groups: Mapping[str, Mapping[str, IntArray]], label: str) -> Files:
    tables = dict(files.tables)
    covariances: dict[str, FloatArray] = dict(files.covariances)
    for name, by_label in groups.items():
        rows = by_label.get(label, np.empty(0, dtype=np.intp))
        # A matrix of another size is for one curve, and serves them all.
        if name in covariances and len(covariances[name]) == len(tables[name]):
            covariances[name] = covariances[name][np.ix_(rows, rows)]
        tables[name] = tables[name].take(rows)
    return Files(tables, covariances, files.sources)
