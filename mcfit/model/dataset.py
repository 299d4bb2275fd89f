"""One table with its model and noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.config.settings import DatasetSettings
from mcfit.errors import InputError
from mcfit.formula.complex import is_complex, parts
from mcfit.formula.functions import COMPLEX
from mcfit.formula.parser import left_side, parse, parse_equation, unquoted
from mcfit.formula.structure import is_proportional
from mcfit.formula.tree import Node, parameters_in, walk
from mcfit.model.binding.names import Names
from mcfit.model.binding.scope import Scope, Symbols
from mcfit.model.frame import Frame, columns_of, single_row
from mcfit.model.noise import likelihood
from mcfit.model.noise.correlated.base import Correlation, RowBlocks, Scatter, bind_correlation
from mcfit.model.noise.kinds import Noise, bind_noise
from mcfit.model.noise.likelihood import Likelihood
from mcfit.tables.table import Table


class Data(NamedTuple):
    """A dataset's settings, and what was read for it."""

    settings: DatasetSettings
    table: Table | None
    covariance: FloatArray | None = None
    # The rows that pass `where`, complete or not, and which of them `table` has. A chain keeps the first
    # for differential equations, whose doses may be on rows with no response.
    whole: Table | None = None
    rows: IntArray | None = None

    def take(self, rows: IntArray) -> "Data":
        if self.table is None or len(rows) == len(self.table):
            return self
        covariance = None if self.covariance is None else self.covariance[np.ix_(rows, rows)]
        kept = None if self.rows is None else self.rows[rows]
        return self._replace(table=self.table.take(rows), covariance=covariance, rows=kept)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """`response` and `noise` are None where the config gives a `log_likelihood`."""

    data: Data
    frame: Frame
    formula: Node  # the model, or the log likelihood
    response: Node | None = None
    noise: Noise | None = None
    complex_model: Node | None = None  # of which `formula` is one part, for complex data

    @property
    def settings(self) -> DatasetSettings:
        return self.data.settings

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def has_data(self) -> bool:
        return self.data.table is not None

    @property
    def correlation(self) -> Correlation | None:
        return self.noise.correlation if self.noise else None

    @property
    def model(self) -> Node | None:
        return self.formula if self.response else None

    @property
    def response_text(self) -> str:
        """The left of the model's "=", as typed."""
        text = unquoted(left_side(self.settings.model.text)) if self.settings.model else ""
        if self.settings.part and self.response:
            return self.response.label if self.response.kind == "column" else f"{self.settings.part}({text})"
        return text

    @property
    def trees(self) -> list[Node]:
        return [self.formula, *filter(None, [self.response]), *(self.noise.trees if self.noise else [])]

    @property
    def inputs(self) -> list[str]:
        """The numeric columns that the model, or the log likelihood, reads."""
        used = columns_of(self.formula)[0]
        return [name for name in self.frame.table.names if name in used]

    @property
    def couples_rows(self) -> bool:
        """Whether a row's likelihood can be found only together with the others."""
        return self.likelihood.log_density.couples_rows

    @cached_property
    def likelihood(self) -> Likelihood:
        if not (self.response and self.noise):
            return likelihood.of_formula(self.formula)
        return likelihood.of_noise(self.response, self.formula, self.noise, self.frame)

    @property
    def located(self) -> dict[int, float]:
        """Rough values of the parameters of the populations of true x, by their positions."""
        found: dict[Node, float] = {}
        for x in self.noise.uncertain if self.noise else ():
            if x.population:
                recorded = self.frame.constant(x.column)
                found |= zip(x.population, (recorded.mean(), recorded.std() or 1), strict=True)
                found |= dict.fromkeys(x.shape, 0.0)
        return {leaf.label: value for leaf, value in found.items() if leaf.kind == "parameter"}

    def pointwise(self, points: FloatArray) -> RowBlocks:
        """Yield blocks of rows, each with its (point, row) log likelihood given all the other rows."""
        if self.correlation:
            return self.correlation.leave_one_out(points)
        return (
            (rows, values) for rows, (values,) in self.frame.in_blocks([self.likelihood.log_density], points)
        )

    def is_scaled_by(self, leaf: Node) -> bool:
        """Whether a parameter multiplies all the scatter, and has no part in the curve."""
        scale = self.likelihood.scale
        return bool(scale and is_proportional(scale, leaf) and leaf not in parameters_in(self.formula))

    def reference(self, point: FloatArray | None, frame: Frame | None = None) -> FloatArray:
        """Return fitted values to weight rows by, kept from the edges where a weight is infinite."""
        assert self.response and self.model and self.noise
        frame = frame or self.frame
        observed = frame.constant(self.response)
        fitted = observed if point is None else frame.evaluate([self.model], point[None])[0][0]
        if self.noise.kind.name == "binomial":
            return np.full(frame.rows, 0.5) if point is None else np.clip(fitted, 0.01, 0.99)
        if self.noise.kind.counts:
            return ((fitted + np.nanmean(observed)) / 2 if point is None else fitted) + 0.1
        return fitted


def bind_dataset(data: Data, symbols: Symbols) -> Dataset:
    settings, table = data.settings, data.table
    frame = single_row() if table is None else Frame(table)
    scope = Scope(symbols, [] if table is None else [table], wraps_angles=True)
    if settings.log_likelihood:
        return Dataset(data, frame, scope.formula(settings.log_likelihood))
    assert settings.model
    (left, right), place = parse_equation(*settings.model), settings.model.place
    assert left
    model, response = scope.bind_complex(right, place), scope.bind_complex(left, place)
    if is_complex(model) and not is_complex(response):
        raise InputError(
            f"{place}: the model is complex, but the data are real. Take abs(...) or real(...) of the model, "
            "or give both parts of the data, as in Zre + 1j * Zim = ..."
        )
    if response.by_point or not response.by_row:
        raise InputError(f'{place}: the left of "=" must be a column, or a formula of columns.')
    of_curve = scope.knowing({"model": model})
    noise = bind_noise(settings, of_curve if settings.part else scope)
    complex_model = model if settings.part else None
    if settings.part:
        _check_complex(model, response, noise, settings)
        model, response = (getattr(parts(tree), settings.part) for tree in (model, response))
    if settings.noise and noise.kind.name == "normal":
        scatter = Scatter(frame, model, response - model, noise.tree("sd", model), data.covariance)
        noise = noise._replace(correlation=bind_correlation(settings.noise, of_curve, scatter))
    return Dataset(data, frame, model, response, noise, complex_model)


def responses_in(data: Data, names: Names) -> list[Data]:
    """Part complex data into the real and the imaginary response. Other data are one response."""
    settings = data.settings
    if not settings.model or data.table is None or not (left := parse_equation(*settings.model)[0]):
        return [data]
    formulas = [left, *(parse(*names.declared[name].formula) for name in names.uses(left).declared)]
    if not any(node.label == COMPLEX.name for node in walk(*formulas)):
        return [data]
    if not is_complex(Scope(Symbols(names), [data.table]).bind_complex(left, settings.model.place)):
        return [data]
    real, imag = ("_".join(filter(None, [settings.name, part])) for part in ("real", "imag"))
    shared = settings._replace(listed_in=settings.table_name)
    return [
        data._replace(settings=shared._replace(name=real, part="real")),
        data._replace(settings=shared._replace(name=imag, part="imag")),
    ]


def _check_complex(model: Node, response: Node, noise: Noise, settings: DatasetSettings) -> None:
    assert settings.model and settings.noise
    if not is_complex(model) or not all(part.by_row for part in parts(response)):
        raise InputError(
            f'{settings.model.place}: complex data need a real and an imaginary part on each side of "=". '
            "To fit one part, put its column alone on the left."
        )
    given = settings.noise
    if noise.kind.name not in ("normal", "student_t") or given.x_error or given.x_jitter:
        raise InputError(
            f"{noise.place}: complex data take normal or student_t noise, with no errors in x. "
            "For other noise, list the size and the phase as two equations under model."
        )
