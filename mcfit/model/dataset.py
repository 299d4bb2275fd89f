"""One table with its model and noise."""

from functools import cached_property

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.config.settings import DatasetSettings
from mcfit.errors import InputError
from mcfit.formula.parser import left_side, parse_equation
from mcfit.formula.tree import Node
from mcfit.model.frame import Frame, columns_of, single_row
from mcfit.model.noise import likelihood
from mcfit.model.noise.kinds import Noise, bind_noise
from mcfit.model.noise.likelihood import REFERENCE, Likelihood
from mcfit.model.python_model import PythonCall, python_calls_in
from mcfit.model.scope import Scope, Symbols
from mcfit.tables.table import Table


class Dataset:
    """`response`, `model` and `noise` are None where the config gives a `log_likelihood`."""

    def __init__(
        self, settings: DatasetSettings, symbols: Symbols, table: Table | None, covariance: FloatArray | None
    ) -> None:
        self.name, self.settings, self.covariance = settings.name, settings, covariance
        self.frame = single_row() if table is None else Frame(table)
        self.has_data = table is not None
        self.response: Node | None = None
        self.model: Node | None = None
        self.noise: Noise | None = None
        self.scope = Scope(symbols, [] if table is None else [table])
        scope = Scope(symbols, self.scope.tables, wraps_angles=True)
        if settings.log_likelihood:
            self._formula = scope.formula(settings.log_likelihood)
            return
        assert settings.model and settings.noise
        left, right = parse_equation(*settings.model)
        assert left
        self.model = self._formula = scope.bind(right, settings.model.place)
        self.response = scope.bind(left, settings.model.place)
        if self.response.by_point or not self.response.by_row:
            raise InputError(
                f'{settings.model.place}: the left of "=" must be a column, or a formula of columns.'
            )
        self.noise = bind_noise(settings, scope)
        self.scope = self.scope.knowing(model=self.model)

    @property
    def response_text(self) -> str:
        """The left of the model's "=", as typed."""
        text = left_side(self.settings.model.text) if self.settings.model else ""
        return text[1:-1] if text[:1] == text[-1:] == "`" and text.count("`") == 2 else text

    @property
    def trees(self) -> list[Node]:
        return [self._formula, *filter(None, [self.response]), *(self.noise.trees if self.noise else [])]

    @property
    def inputs(self) -> list[str]:
        """The numeric columns that the model, or the log likelihood, reads."""
        used = columns_of(self._formula)[0]
        return [name for name in self.frame.table.names if name in used]

    @property
    def python_calls(self) -> list[PythonCall]:
        return python_calls_in(self.trees)

    @property
    def couples_rows(self) -> bool:
        """Whether a row's likelihood can be found only together with the others."""
        correlated = self.covariance is not None or bool(self.noise and self.noise.ar1)
        return correlated or any(call.couples_rows for call in self.python_calls)

    @cached_property
    def likelihood(self) -> Likelihood:
        if not (self.response and self.model and self.noise):
            return likelihood.of_formula(self._formula)
        self.frame.extra[REFERENCE] = self.reference(None)
        return likelihood.of_noise(self.response, self.model, self.noise, self.frame, self.covariance)

    def reference(self, point: FloatArray | None, frame: Frame | None = None) -> FloatArray:
        """Return fitted values to weight rows by, kept from the edges where a weight is infinite."""
        assert self.response and self.model and self.noise
        frame = frame or self.frame
        observed = frame.constant(self.response)
        fitted = observed if point is None else frame.evaluate([self.model], point[None])[0][0]
        if self.noise.kind.name == "binomial":
            return np.full(frame.rows, 0.5) if point is None else np.clip(fitted, 0.01, 0.99)
        if self.noise.kind.counts:
            return ((fitted + observed.mean()) / 2 if point is None else fitted) + 0.1
        return fitted
