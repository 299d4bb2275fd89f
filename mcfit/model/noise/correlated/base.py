"""What a kind of correlated noise must provide. Nothing outside its own file knows which kind it is."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.config.settings import Entry, NoiseSettings
from mcfit.formula.functions import Function
from mcfit.formula.parser import unquoted
from mcfit.formula.tree import ZERO, Node, call, parameters_in
from mcfit.model.binding.scope import Scope
from mcfit.model.frame import Frame, distinct

# Each kind's key under `noise`, and its class, which is imported only when it is used.
CORRELATIONS = {
    "ar1": "mcfit.model.noise.correlated.autoregressive:Autoregressive",
    "covariance": "mcfit.model.noise.correlated.covariance:Covariance",
    "gp": "mcfit.model.noise.correlated.process:GaussianProcess",
}

RowBlocks = Iterator[tuple[IntArray, FloatArray]]  # some rows, and their (point, row) values


class Scatter(NamedTuple):
    """A dataset's rows, and what is correlated among them."""

    frame: Frame
    curve: Node
    residual: Node
    sd: Node  # of the noise's normal distribution
    matrix: FloatArray | None  # from the file that the noise names


class Correlation(ABC):
    trees: Sequence[Node] = ()  # all that it reads, so that the columns are checked and stored
    by: str | None = None  # a column whose groups are independent
    # Added in quadrature to the sd, it gives the scatter of one row taken alone.
    added_sd: Node = ZERO
    is_scaled_by_sd = False  # whether all the scatter is proportional to the sd
    allows_zero_sd = False
    is_process = False  # whether it has `conditioned`

    def __init__(self, settings: NoiseSettings, scope: Scope, scatter: Scatter) -> None:
        """Bind its formulas. Some rows may still be incomplete, so leave their values until later."""
        self.settings, self.scatter = settings, scatter

    def check(self) -> None:  # noqa: B027
        """Raise InputError for data that it cannot describe."""

    def columns(self) -> Mapping[Node, FloatArray]:
        """Return any columns that `added_sd` reads and that only the fitted rows have."""
        return {}

    @abstractmethod
    def whitened(self) -> tuple[Node, Node]:
        """Return the residuals made independent and standard normal, and the sds that divided them."""

    @abstractmethod
    def leave_one_out(self, points: FloatArray) -> RowBlocks:
        """Yield each row's log likelihood given all the other rows."""

    @abstractmethod
    def draw(self, points: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Draw (point, row) residuals."""

    def conditioned(self, frame: Frame, points: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the (point, row) mean and sd, at any rows, of the correlated part given the data."""
        raise NotImplementedError

    def series(self) -> IntArray:
        """Number each row's group of `by`."""
        frame = self.scatter.frame
        return distinct(frame.table.labels(self.by))[2] if self.by else np.zeros(frame.rows, dtype=np.intp)

    def kept_apart(self) -> list[str]:
        """List the columns of the grouped parameters that have one member throughout each series."""
        frame, series = self.scatter.frame, self.series()
        first_rows = np.unique(series, return_index=True)[1][series]
        return [
            leaf.label.column
            for leaf in parameters_in(self.scatter.residual, self.scatter.sd, *self.trees)
            if leaf.kind == "grouped"
            and (np.take(frame.position(leaf), first_rows) == frame.position(leaf)).all()
        ]


def bind_correlation(settings: NoiseSettings, scope: Scope, scatter: Scatter) -> Correlation | None:
    for key, path in CORRELATIONS.items():
        if getattr(settings, key):
            return resolve_name(path)(settings, scope, scatter)
    return None


def group_column(entry: Entry | None, scope: Scope) -> str | None:
    return scope.label_column(unquoted(entry.text), entry.place) if entry else None


def row_constants(values: FloatArray) -> Node:
    """Return the tree of values that belong to these very rows."""
    return call(Function("row constants()", lambda: values, couples_rows=True))


def linear_map(forward: Any, transpose: Any, keeps_apart: Sequence[str] = ()) -> Function:
    return Function("mix rows(x)", forward, couples_rows=True, transpose=transpose, keeps_apart=keeps_apart)


def given_the_others(pull: FloatArray, precision: FloatArray) -> FloatArray:
    """Return log p(row | the others) from Q r and the diagonal of the precision matrix Q.

    Given the others, row i has variance 1 / Qᵢᵢ and misses its mean by (Q r)ᵢ / Qᵢᵢ (Bürkner, Gabry and
    Vehtari 2021).
    """
    return 0.5 * (np.log(precision / (2 * np.pi)) - pull**2 / precision)
