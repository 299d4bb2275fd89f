"""Models written as a Python function, `file.py:function`."""

import sys
import time
import types
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.errors import InputError, McfitError, suggestion
from mcfit.formula.tree import Node, walk
from mcfit.model.python_source import Source, module_of

if TYPE_CHECKING:
    from mcfit.workers.tasks import Workers

# Sending a batch to other processes costs a few milliseconds, and starting them far more.
_WORTH_SPREADING_SECONDS = 0.05
_SECONDS_BEFORE_SPREADING = 1.0
# An adaptive solver's own error changes with the rows that it is asked for. Up to this share of a curve's
# range, that is no dependence of one row on another.
_SOLVER_ERROR = 1e-3


class UserCodeError(McfitError):
    pass


class Callee(NamedTuple):
    """One call in a formula: the function, and what its arguments are."""

    source: Source
    name: str
    labels: tuple[str, ...]  # for messages
    keywords: tuple[str | None, ...]
    by_row: tuple[bool, ...]

    def function(self) -> Callable[..., Any]:
        members = vars(module_of(self.source))
        if not callable(members.get(self.name)):
            functions = [name for name, member in members.items() if isinstance(member, types.FunctionType)]
            raise InputError(
                f'{self.source.path} has no function "{self.name}".{suggestion(self.name, functions)}'
            )
        return members[self.name]

    def call(self, arguments: Sequence[Any], shape: tuple[int, ...]) -> FloatArray:
        # Copies, because the function may work in place on what it is given.
        copies = [np.array(value) if np.ndim(value) else np.float64(value) for value in arguments]
        pairs = list(zip(self.keywords, copies, strict=True))
        positional = [value for keyword, value in pairs if not keyword]
        with redirect_stdout(sys.stderr):  # standard output is for results
            result = self.function()(*positional, **{key: value for key, value in pairs if key})
        if result is None or np.iscomplexobj(result):
            raise TypeError(f"{self.name} must return real numbers, one per row")
        values = np.asarray(result, dtype=np.float64)
        if len(shape) == 1 and values.shape not in ((), shape):
            raise ValueError(
                f"{self.name} returned shape {values.shape}, but the columns given to it have shape {shape}"
            )
        return np.broadcast_to(values, shape).copy()

    def one_by_one(self, arguments: Sequence[Any], shape: tuple[int, int]) -> FloatArray:
        results = np.empty(shape)
        for index in range(shape[0]):
            values = [
                value if np.ndim(value) < 2 else value[index] if by_row else value[index, 0]
                for value, by_row in zip(arguments, self.by_row, strict=True)
            ]
            try:
                with np.errstate(all="ignore"):
                    results[index] = self.call(values, shape[1:])
            except OverflowError:
                results[index] = np.nan  # as NumPy would answer
            except McfitError:
                raise
            except (Exception, SystemExit) as error:
                raise UserCodeError(self.source.failure(error) + self._describe(values)) from error
        return results

    def _describe(self, values: Sequence[Any]) -> str:
        shown = [
            f"{label} = {float(value)!r}"
            for label, value in zip(self.labels, values, strict=True)
            if not np.ndim(value)
        ]
        return f"\nIt was called with {', '.join(shown)}." if shown else ""


class PythonCall:
    """Evaluates a Callee on a batch: at once if it broadcasts, else point by point."""

    def __init__(self, callee: Callee) -> None:
        callee.function()
        self.callee = callee
        self.examining = False  # while set, each call adds evidence for the two properties below
        self.workers: Workers | None = None
        # By which arguments are batches: a function may broadcast over its parameters, but not over x.
        self._broadcasts: dict[tuple[int, ...], bool] = {}
        self._coupling: list[bool] = []
        self._seconds = 0.0
        self._seconds_per_point = 0.0

    @property
    def examined(self) -> bool:
        return bool(self._broadcasts)

    @property
    def broadcasts(self) -> bool:
        return self.examined and all(self._broadcasts.values())

    @property
    def couples_rows(self) -> bool:
        return any(self.callee.by_row) and (not self._coupling or any(self._coupling))

    def __call__(self, *arguments: Any) -> FloatArray:
        points, rows = np.broadcast_shapes((1, 1), *(np.shape(value) for value in arguments))
        if self.examining:
            values = self.callee.one_by_one(arguments, (points, rows))
            self._examine(arguments, values)
        elif self._broadcasts.get(_dimensions(arguments)):
            values = self._at_once(arguments, (points, rows))
        else:
            values = self._one_by_one(arguments, (points, rows))
        return values if any(np.ndim(value) == 2 for value in arguments) else values[0]

    def _at_once(self, arguments: Sequence[Any], shape: tuple[int, int]) -> FloatArray:
        try:
            return self.callee.call(arguments, shape)
        except Exception:
            return self.callee.one_by_one(arguments, shape)  # finds the point at fault

    def _one_by_one(self, arguments: Sequence[Any], shape: tuple[int, int]) -> FloatArray:
        """Where a point is evaluated never changes its value, so the clock may decide that."""
        slow = self._seconds_per_point * shape[0] > _WORTH_SPREADING_SECONDS
        if self.workers and slow and shape[0] > 1 and self._seconds > _SECONDS_BEFORE_SPREADING:
            parts = np.array_split(np.arange(shape[0]), min(shape[0], 2 * self.workers.size))
            tasks = [[value[part] if np.ndim(value) == 2 else value for value in arguments] for part in parts]
            shapes = [(len(part), shape[1]) for part in parts]
            return np.concatenate(self.workers.map(self.callee.one_by_one, tasks, shapes))
        began = time.perf_counter()
        values = self.callee.one_by_one(arguments, shape)
        seconds = time.perf_counter() - began
        self._seconds += seconds
        self._seconds_per_point = seconds / shape[0]
        return values

    def _examine(self, arguments: Sequence[Any], expected: FloatArray) -> None:
        points, rows = expected.shape
        defined = np.isfinite(expected).any(axis=1).sum()
        if defined >= 3:
            agrees = _agrees(partial(self.callee.call, arguments, (points, rows)), expected)
            self._broadcasts[_dimensions(arguments)] = (
                self._broadcasts.get(_dimensions(arguments), True) and agrees
            )
        if not defined:
            return
        # A narrow smoothing hardly shows until the rows are far apart.
        sparse = np.arange(0, rows, max(1, rows // 3))
        for kept in (np.arange(rows // 2, rows)[::-1], np.arange(0, rows - 1, 3), sparse):
            subset = [
                value[..., kept] if by_row else value
                for value, by_row in zip(arguments, self.callee.by_row, strict=True)
            ]
            attempt = partial(self.callee.one_by_one, subset, (points, len(kept)))
            self._coupling.append(rows > 1 and not _agrees(attempt, expected[:, kept], _slack(expected)))


def _dimensions(arguments: Sequence[Any]) -> tuple[int, ...]:
    return tuple(np.ndim(value) for value in arguments)


def python_calls_in(trees: Sequence[Node]) -> list[PythonCall]:
    calls = (node.label.evaluate for node in walk(*trees) if node.kind == "call")
    return [call for call in calls if isinstance(call, PythonCall)]


def _slack(curves: FloatArray) -> FloatArray:
    """Return each curve's allowance for a solver's error. One that happens to be flat gets the usual."""
    finite = np.nan_to_num(curves, posinf=0, neginf=0)
    ranges = np.ptp(finite, axis=1, keepdims=True)
    usual = np.minimum(np.median(ranges), np.abs(finite).max(axis=1, keepdims=True))
    return _SOLVER_ERROR * np.maximum(ranges, usual)


def _agrees(attempt: Callable[[], FloatArray], expected: FloatArray, slack: Any = 0.0) -> bool:
    try:
        values = attempt()
    except Exception:
        return False
    scale = np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(axis=1, keepdims=True)
    return bool(np.isclose(values, expected, rtol=1e-10, atol=1e-13 * scale + slack, equal_nan=True).all())
