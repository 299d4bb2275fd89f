"""A chain's curve and bands, at its own rows or at new ones."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mcfit.analysis.interpolation import interpolated_bands
from mcfit.analysis.notes import NOT_ON_THE_CURVE
from mcfit.analysis.population import (
    is_population,
    populations,
    prior_trees,
    split_by_population,
    unmeasured_in,
)
from mcfit.analysis.predict import (
    Bands,
    bands,
    conditioned_bands,
    curve_of,
    innovations,
    process_trees,
    residuals,
    without_process,
)
from mcfit.analysis.summary import interval_of, summarize
from mcfit.arrays import FloatArray
from mcfit.chain.restore import runnable_model
from mcfit.chain.stored import StoredChain, generator_for, some_draws
from mcfit.config.settings import Config, Entry
from mcfit.errors import InputError, argument, listing
from mcfit.formula.tree import Node, walk
from mcfit.jobs.rows import dataset_number, in_fitted_names, read_rows, responses_of, table_at
from mcfit.model.dataset import Dataset
from mcfit.model.frame import Frame, Lookup, columns_of
from mcfit.model.model import Model
from mcfit.model.noise.simulation import Replicator, fitted_rows, replicate_trees
from mcfit.model.priors.prior import Prior
from mcfit.rounding import percent
from mcfit.tables.table import Table

_RESIDUALS = ("residual", "standardised_residual")


class Prediction(NamedTuple):
    columns: dict[str, np.ndarray]
    remarks: list[str]


def predict(
    chain: StoredChain,
    at: Mapping[str, ArrayLike] = {},
    data: Any = None,
    *,
    expression: str | None = None,
    dataset: str | None = None,
    interval: float | None = None,
    config: Config | None = None,
) -> Prediction:
    """Evaluate the model, or `expression`, at the rows of `at` or `data`; by default, at those fitted."""
    if at and data is not None:
        raise InputError(
            f"{argument('at')} and {argument('data')} both say where to predict. Give one of them."
        )
    interval, model = interval_of(chain, interval), runnable_model(chain, config)
    names = [each.name for each in model.datasets]
    numbers = responses_of(model, dataset)
    if expression:  # the two parts of complex data have one model
        is_complex = len(numbers) == 2 and model.datasets[numbers[0]].complex_model
        numbers = numbers[:1] if is_complex else [dataset_number(names, dataset)]
    first = model.datasets[numbers[0]]
    given = None if data is None else read_rows(data, first, () if expression else first.inputs)
    model = model if given is None else model.with_events_of(given)
    each = {
        names[number]: _of_response(chain, model, number, at, given, expression, interval)
        for number in numbers
    }
    remarks = [*repeated_notes(chain), *(remark for one in each.values() for remark in one.remarks)]
    return Prediction(
        _stacked({name: one.columns for name, one in each.items()}), list(dict.fromkeys(remarks))
    )


def _stacked(responses: Mapping[str, dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Put the rows of one table's responses below one another, under a column that names them."""
    if len(responses) == 1:
        return next(iter(responses.values()))
    sizes = {name: len(next(iter(columns.values()))) for name, columns in responses.items()}
    kinds = {name: values.dtype.kind for columns in responses.values() for name, values in columns.items()}
    stacked = {
        "response_name" if "response" in kinds else "response": np.repeat(list(sizes), list(sizes.values()))
    }
    for name in sorted(
        kinds, key=lambda name: name.removeprefix("conditioned_") in (*Bands._fields, *_RESIDUALS)
    ):
        empty = "" if kinds[name] == "U" else np.nan
        stacked[name] = np.concatenate(
            [responses[key].get(name, np.full(size, empty)) for key, size in sizes.items()]
        )
    return stacked


def _of_response(
    chain: StoredChain,
    model: Model,
    number: int,
    at: Mapping[str, ArrayLike],
    given: Table | None,
    expression: str | None,
    interval: float,
) -> Prediction:
    fitted = model.datasets[number]
    if not (fitted.has_data or expression):
        raise InputError(
            f"The chain has no data, and so no curve. Give a formula with {argument('expression')}."
        )
    curve = _curve(model, fitted, expression, at if given is None else given.names)
    trees = [curve] if expression else [curve, *fitted.trees, *process_trees(fitted)]
    if given is not None:
        frame = Frame(in_fitted_names(given, [*trees, *prior_trees(model.priors)]))
    else:
        frame = Frame(table_at(at, model, fitted, trees)) if at else fitted_rows(fitted)

    has_noise = bool(fitted.noise and not expression)
    noise = (*replicate_trees(fitted, len(model.names)), *process_trees(fitted)) if has_noise else ()
    rows = _Rows(model, frame, is_new=bool(at) or given is not None, is_typed=bool(at))
    rows.check(curve)
    remark = rows.why_no_band(fitted, noise)
    noise = () if remark else noise
    priors = rows.populations([curve, *noise])
    results = _evaluated(chain, model, fitted, curve, frame, priors, interval, has_band=bool(noise))
    if not has_noise:
        del results["predictive_lower"], results["predictive_upper"]

    columns = _columns_in_use(frame.table, [*trees, *prior_trees(priors)])
    columns |= {f"{name}_fit" if name in columns else name: values for name, values in results.items()}
    remarks = [remark, _on_populations(priors), _on_undefined(results["undefined"])]
    return Prediction(columns, list(filter(None, remarks)))


def repeated_notes(chain: StoredChain) -> list[str]:
    """Return the summary's notes that put a prediction in doubt."""
    notes = summarize(chain, least_correlation=np.inf)["notes"]
    return [
        f"Note ({note['kind']}): {note['message']}" for note in notes if note["kind"] not in NOT_ON_THE_CURVE
    ]


def _evaluated(
    chain: StoredChain,
    model: Model,
    fitted: Dataset,
    curve: Node,
    frame: Frame,
    priors: Sequence[Prior],
    interval: float,
    has_band: bool,
) -> dict[str, FloatArray]:
    """Return the columns of results. `has_band` tells whether the noise is known at these rows."""
    results: dict[str, FloatArray] = {}
    rng = generator_for(chain)
    # Neither the priors alone nor an unmeasured group have data to condition a process on.
    process = (
        process_trees(fitted) if curve is fitted.formula and not (priors or chain.run.is_prior_only) else []
    )

    def replicator_for(points: FloatArray) -> Replicator | None:
        return Replicator(fitted, points, rng) if has_band else None

    for rows, own, points in split_by_population(model, frame, some_draws(chain, frame.rows), priors, rng):
        band = interpolated_bands(curve, own, points, interval, replicator_for)
        found = (band or bands(curve, own, points, interval, replicator_for(points)))._asdict()
        if process and all(map(own.can_evaluate, process)):
            found |= _with_process(fitted, own, points, interval, rng)
        elif has_band and all(map(own.can_evaluate, fitted.trees)):
            misses = residuals(fitted, own, found["median"], points)
            found |= dict(zip(_RESIDUALS, (misses.raw, misses.standardised), strict=True))
        for name, values in found.items():
            results.setdefault(name, np.full(frame.rows, np.nan))[rows] = values
    # It comes last, so that the other columns keep their places whether or not there are residuals.
    return {name: results[name] for name in sorted(results, key="undefined".__eq__)}


def _with_process(
    dataset: Dataset, frame: Frame, points: FloatArray, interval: float, rng: np.random.Generator
) -> dict[str, FloatArray]:
    """Return the columns that a Gaussian process adds or changes, once it is conditioned on the data."""
    band = conditioned_bands(dataset, dataset.formula, frame, points, interval, rng)
    found = {
        f"conditioned_{name}": getattr(band, name) for name in ("mean", "sd", "median", "lower", "upper")
    }
    found |= {"predictive_lower": band.predictive_lower, "predictive_upper": band.predictive_upper}
    if all(map(frame.can_evaluate, dataset.trees)):
        misses = residuals(without_process(dataset), frame, band.median, points)
        is_fitted = frame.table is dataset.frame.table
        scaled = innovations(dataset, points) if is_fitted else misses.raw / np.hypot(misses.spread, band.sd)
        found |= dict(zip(_RESIDUALS, (misses.raw, scaled), strict=True))
    return found


def _curve(model: Model, dataset: Dataset, expression: str | None, new: Collection[str]) -> Node:
    if expression is None:
        return curve_of(dataset)
    # Columns that the fit never read are added empty, so that mean(x) and the like stay the fitted data's.
    table = dataset.frame.table
    empty = {name: np.full(len(table), np.nan) for name in new if not table.find(name)}
    scope = model.scope_of_results([table.with_columns(empty)], dataset.complex_model or dataset.model)
    return scope.formula(Entry(expression, argument("expression")))


class _Rows(NamedTuple):
    """Where to predict, and what that lacks."""

    model: Model
    frame: Frame
    is_new: bool
    is_typed: bool

    def populations(self, trees: Sequence[Node]) -> list[Prior]:
        table = self.frame.table
        grouping = {prior.leaf.label.column for prior in self.model.priors if prior.leaf.kind == "grouped"}
        labels = {column: table.labels(column) for column in grouping & set(table.names)}
        return populations(self.model, trees, list(unmeasured_in(self.model, labels)))

    def _lacking(self, trees: Sequence[Node]) -> str:
        """Say what the trees need, or nothing if they can be evaluated."""
        priors = self.populations(trees)
        for prior in (prior for prior in priors if not is_population(prior)):
            name, column = prior.name, prior.leaf.label.column
            return (
                f"a population to draw {name} from, but each {column} was fitted alone, under {prior.text}. "
                f'Fit a hierarchy, with a prior such as "{name}[{column}]: normal({name}_mean, {name}_sd)".'
            )
        missing = sorted(set.union(*columns_of(*trees, *prior_trees(priors))) - set(self.frame.table.names))
        typed = " ".join(argument("at", name) for name in missing)
        remedy = typed if self.is_typed else f"{'it' if len(missing) == 1 else 'them'} to the data"
        return f"{listing(missing)} too. Add {remedy}." if missing else ""

    def check(self, curve: Node) -> None:
        if lacking := self._lacking([curve]):
            raise InputError(f"{self.frame.table.source}: the curve needs {lacking}")
        self.model.check_times([curve], self.frame)
        unmeasured = {prior.leaf.label.column for prior in self.populations([curve])}
        for lookup in (node.label for node in walk(curve) if isinstance(node.label, Lookup)):
            if columns := listing(sorted(unmeasured & set(lookup.labels))):
                raise InputError(
                    f"{self.frame.table.source}: each {columns} has {lookup.what} of its own, so a new or "
                    f"typical one has none. List them in a table, and give that as {argument('data')}."
                )
        if self.is_new and curve.couples_rows:
            raise InputError(
                "The Python function's value at one row depends on the other rows, so it is evaluated only "
                f"at the fitted ones. Leave out {argument('at')} and {argument('data')}."
            )

    def why_no_band(self, dataset: Dataset, noise: Sequence[Node]) -> str:
        if not (noise and self.is_new):
            return ""
        if dataset.correlation and dataset.correlation.columns():
            return "There is no predictive band, as the covariance matrix covers only the fitted rows."
        lacking = self._lacking(noise)
        return lacking and f"There is no predictive band, as the noise needs {lacking}"


def _on_populations(priors: Sequence[Prior]) -> str:
    fixed = [f"{prior.name} ({prior.text})" for prior in priors if not prior.conditional]
    return f"The prior of {listing(fixed)} is taken for its population." if fixed else ""


def _on_undefined(shares: FloatArray) -> str:
    if not shares.any():
        return ""
    return (
        f"The formula is undefined in up to {percent(shares.max())} of the draws. They are left out, and the "
        "column undefined gives their share at each row."
    )


def _columns_in_use(table: Table, trees: Sequence[Node]) -> dict[str, np.ndarray]:
    numeric, labelled = columns_of(*trees)
    names = [name for name in table.names if name in numeric | labelled]
    return {name: table.labels(name) if name in labelled else table.numbers(name) for name in names}
