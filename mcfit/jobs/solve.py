"""Unknowns read off a standard curve."""

from contextlib import suppress
from typing import Any

import numpy as np

from mcfit.analysis.inverse import other_columns, read_unknowns, with_exact_x
from mcfit.analysis.predict import process_trees
from mcfit.analysis.summary import interval_of
from mcfit.chain.restore import runnable_model
from mcfit.chain.stored import StoredChain
from mcfit.config.settings import Config
from mcfit.errors import InputError, argument, counted, listing, suggestion
from mcfit.jobs.predict import Prediction, repeated_notes
from mcfit.jobs.rows import dataset_number, in_fitted_names, read_rows
from mcfit.model.dataset import Dataset
from mcfit.model.frame import Frame, RowGroups, columns_of, groups_by
from mcfit.tables.table import Table


def solve_unknowns(
    chain: StoredChain,
    column: str,
    data: Any,
    *,
    by: str | None = None,
    dataset: str | None = None,
    interval: float | None = None,
    config: Config | None = None,
) -> Prediction:
    """Find `column` from the responses in `data`. Rows with one label in `by` are replicates of a sample."""
    interval, model = interval_of(chain, interval), runnable_model(chain, config)
    standards = model.datasets[dataset_number([each.name for each in model.datasets], dataset)]
    column = _invertible(standards, column)
    standards = with_exact_x(standards)
    assert standards.response and standards.noise
    responses = sorted(columns_of(standards.response)[0])
    needed = [*responses, *other_columns(standards, column)]
    given = read_rows(data, standards, needed, unknown=column)
    frame = Frame(in_fitted_names(given, standards.trees, unknown=column))
    for name in (name for name in needed if name not in frame.table.names):
        raise InputError(f"{given.missing(name)} To find {column}, each row needs {listing(needed)}.")

    samples = _samples(given, by)
    is_read = np.isfinite(frame.constant(standards.response))
    for name in needed:
        is_label = name in columns_of(*standards.trees)[1]
        is_read &= frame.table.labels(name) != "" if is_label else ~np.isnan(frame.table.numbers(name))
    if not is_read.any():
        raise InputError(f"{given.source}: no row has a value for {listing(needed)}.")
    own = [rows[is_read[rows]] for rows in samples.rows()]
    found = read_unknowns(chain, standards, column, frame, own, interval)._asdict()

    columns = {name: _as_given(given, name, name in responses) for name in given.names if name != "row"}
    if by:
        kept = [name for name in columns if samples.is_constant(given.labels(name)) and name not in responses]
        columns = {name: columns[name][samples.first_rows] for name in kept}
        found = {"replicates": np.array([len(rows) for rows in own])} | found
    columns |= {f"{name}_fit" if name in columns else name: values for name, values in found.items()}
    remarks = repeated_notes(chain)
    if unread := int((~is_read).sum()):
        remarks.append(f"Left out {counted(unread, 'row')} with a missing value: {given.places(~is_read)}.")
    return Prediction(columns, remarks)


def _invertible(standards: Dataset, name: str) -> str:
    """Return the fitted column of this name, if the curve can be solved for it."""
    start, table = f"{argument('solve')} {name}:", standards.frame.table
    if not (standards.response and standards.noise):
        raise InputError(
            f"{start} a log_likelihood has no curve to read from. Fit the standards with a model."
        )
    column = table.find(name) or name
    if column in columns_of(standards.response)[0]:
        raise InputError(f'{start} that is the measured response. Name a column on the right of "=".')
    if column not in standards.inputs:
        hint = (
            suggestion(name, standards.inputs)
            or f" Its numeric columns are {listing(standards.inputs) or 'none'}."
        )
        raise InputError(f'{start} the curve is not a function of a number "{name}".{hint}')
    if column in columns_of(*standards.trees)[1]:
        raise InputError(f"{start} it also tells groups apart, so it has no values between them.")
    if not np.ptp(table.numbers(column)):
        raise InputError(f"{start} all the standards have the same {column}. Fit several values.")
    if standards.formula.couples_rows:
        raise InputError(f"{start} the Python function couples its rows, so it has only the fitted ones.")
    if process_trees(standards):
        raise InputError(
            f"{start} with a Gaussian process the formula is only a part of the curve. Fit the standards "
            'without "gp".'
        )
    if standards.data.covariance is not None:
        raise InputError(
            f"{start} the covariance matrix covers only the fitted rows, so new noise is unknown. "
            "Fit the standards with noise such as normal(sigma)."
        )
    return column


def _samples(table: Table, by: str | None) -> RowGroups:
    if by is None:
        return groups_by(Frame(table.with_columns({"row": np.arange(len(table))})), ["row"])
    if not (column := table.find(by)):
        raise InputError(f"{argument('by')} {by}: {table.missing(by)}")
    if (is_empty := table.labels(column) == "").any():
        raise InputError(f'{table.places(is_empty)}: column "{column}" is empty. Name each row\'s sample.')
    return groups_by(Frame(table), [column])


def _as_given(table: Table, name: str, is_number: bool) -> np.ndarray:
    """Return a column as numbers only if that loses nothing, as it would of a sample called 007."""
    if is_number or not table.cells(name).has_text:
        return table.numbers(name)
    labels = table.labels(name)
    for kind in (np.int64, np.float64):
        with suppress(ValueError, OverflowError):
            if ((numbers := labels.astype(kind)).astype(np.str_) == labels).all():
                return numbers
    return labels
