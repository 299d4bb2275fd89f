"""Models written as a Python function, `file.py:function`."""

import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.config.functions import MEMORY_FILE
from mcfit.errors import InputError, McfitError, UserCodeError, argument
from mcfit.formula.functions import Function
from mcfit.formula.tree import ONE, Node, substitute, walk
from mcfit.model.frame import Frame
from mcfit.model.python.source import SourceCode

if TYPE_CHECKING:
    from mcfit.workers.tasks import Workers

# Sending a batch to other processes costs a few milliseconds, and starting them far more.
_WORTH_SPREADING_SECONDS = 0.05
_SECONDS_BEFORE_SPREADING = 1.0
# An adaptive solver's error changes with the rows that it is asked for. So a change of up to this share of
# a curve's range is not taken to mean that the function couples rows.
_SOLVER_ERROR = 1e-3


class Callee(NamedTuple):
    """One call in a formula: the function, and what its arguments are."""

    source: SourceCode
    name: str
    labels: tuple[str, ...]  # for messages
    keywords: tuple[str | None, ...]
    by_row: tuple[bool, ...]

    def call(self, arguments: Sequence[Any], shape: tuple[int, ...]) -> FloatArray:
        # Copies, because the function may work in place on what it is given.
        copies = [np.array(value) if np.ndim(value) else np.float64(value) for value in arguments]
        pairs = list(zip(self.keywords, copies, strict=True))
        positional = [value for keyword, value in pairs if not keyword]
        with redirect_stdout(sys.stderr):  # standard output is for results
            result = self.source.function(self.name)(
                *positional, **{key: value for key, value in pairs if key}
            )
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


class Traits(NamedTuple):
    """What trying a function has shown. The defaults are for one that is never tried."""

    broadcasts: bool = False  # whether it takes a batch of points at once, as the model calls it
    # Each pattern of its arguments' dimensions that it takes. It may fail on an x that differs by point.
    batches: frozenset[tuple[int, ...]] = frozenset()
    couples_rows: bool = False


class PythonCall(Function):
    """Evaluates a call on a batch: at once if it broadcasts, else point by point."""

    def __init__(
        self,
        parsed: Node,
        source: SourceCode,
        by_row: Sequence[bool],
        traits: Traits,
        workers: "Workers | None",
    ) -> None:
        super().__init__(f"{parsed.label}()", self._values, runs_code=True, couples_rows=traits.couples_rows)
        file, _, name = parsed.label.rpartition(":")
        source.function(name)
        labels = tuple(
            part.label if part.kind in ("name", "keyword", "member") else f"argument {position}"
            for position, part in enumerate(parsed.arguments, 1)
        )
        keywords = tuple(part.label if part.kind == "keyword" else None for part in parsed.arguments)
        self.callee = Callee(source, name, labels, keywords, tuple(by_row))
        self.parsed, self.file, self.traits, self.workers = parsed, file, traits, workers
        self._identity = (parsed, self.callee, traits, workers)
        self._seconds = self._seconds_per_point = 0.0

    def __eq__(self, other: object) -> bool:
        """Equal calls are one node, so a call that several formulas reach is computed once."""
        return isinstance(other, type(self)) and other._identity == self._identity

    def __hash__(self) -> int:
        return hash(self.parsed)

    @property
    def broadcasts(self) -> bool:
        return self.traits.broadcasts

    def _values(self, *arguments: Any) -> FloatArray:
        shape = np.broadcast_shapes(*map(np.shape, arguments))
        pairs = zip(arguments, self.callee.by_row, strict=True)
        if any(np.shape(value)[-1:] > (1,) and not by_row for value, by_row in pairs):
            return self._by_runs(arguments, shape)
        batch = _as_batch(arguments, shape)
        points, rows = np.broadcast_shapes((1, 1), *map(np.shape, batch))
        at_once = _dimensions(batch) in self.traits.batches
        return (self._at_once if at_once else self._one_by_one)(batch, (points, rows)).reshape(shape or 1)

    def _by_runs(self, arguments: Sequence[Any], shape: tuple[int, ...]) -> FloatArray:
        """An operator may lay points and rows along one axis. Make one call for each run of one point."""
        flat = [np.broadcast_to(value, shape).T.ravel() for value in arguments]
        pairs = list(zip(flat, self.callee.by_row, strict=True))
        changes = np.any([values[1:] != values[:-1] for values, by_row in pairs if not by_row], axis=0)
        results = np.empty(len(flat[0]))
        for start, end in pairwise([0, *np.flatnonzero(changes) + 1, len(results)]):
            run = [values[start:end] if by_row else values[start] for values, by_row in pairs]
            results[start:end] = self.callee.one_by_one(run, (1, end - start))[0]
        return results.reshape(shape[::-1]).T

    def _at_once(self, arguments: Sequence[Any], shape: tuple[int, int]) -> FloatArray:
        try:
            return self.callee.call(arguments, shape)
        except Exception:
            return self.callee.one_by_one(arguments, shape)  # finds the point at fault

    def _one_by_one(self, arguments: Sequence[Any], shape: tuple[int, int]) -> FloatArray:
        """Spread a slow function over the workers. That changes no value, so the clock may decide it."""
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


def refused_call(parsed: Node) -> Function:
    """Stand in for a function whose code must not run."""

    def refuse(*_: object) -> FloatArray:
        remedy = f"Name the config that it was fitted with: {argument('config')} FILE."
        if parsed.label.startswith(MEMORY_FILE):
            remedy = "Give it the function again, in Python: mcfit.load(path, config)."
        raise InputError(
            f"This needs the Python model {parsed.label}, and a chain never runs code that it names. {remedy}"
        )

    return Function(f"{parsed.label}()", refuse, runs_code=True)


def _as_batch(arguments: Sequence[Any], shape: tuple[int, ...]) -> list[Any]:
    """Fold an operator's inner axes into the points."""
    return [
        np.broadcast_to(value, (*shape[:-1], value.shape[-1])).reshape(-1, value.shape[-1])
        if np.ndim(value) >= 2
        else value
        for value in arguments
    ]


def _dimensions(arguments: Sequence[Any]) -> tuple[int, ...]:
    return tuple(np.ndim(value) for value in arguments)


def python_calls_in(trees: Iterable[Node]) -> list[PythonCall]:
    return list(dict.fromkeys(node.label for node in walk(*trees) if isinstance(node.label, PythonCall)))


def examine(uses: Iterable[tuple[Frame, Sequence[Node]]], points: FloatArray) -> dict[Node, Traits]:
    """Try each call in some trees on their frames. Return its traits, by its parsed tree."""
    found: dict[Node, Traits] = {}
    for frame, trees in uses:
        for node in (node for node in walk(*trees) if isinstance(node.label, PythonCall)):
            traits = _traits(node, frame, points)
            earlier = found.get(node.label.parsed, traits)
            found[node.label.parsed] = Traits(
                traits.broadcasts and earlier.broadcasts,
                traits.batches & earlier.batches,
                traits.couples_rows or earlier.couples_rows,
            )
    return found


@np.errstate(all="ignore")
def _traits(node: Node, frame: Frame, points: FloatArray) -> Traits:
    callee, count = node.label.callee, 7 if frame.rows != 7 else 6  # equal sizes would hide a transpose
    # An operator's variable may take any value. It gets a ramp in place of a column, or else a number.
    ramp = Node("column", ("ramp",))
    trees = [
        substitute(tree, dict.fromkeys(node.variables, ramp if by_row else ONE))
        for tree, by_row in zip(node.arguments, callee.by_row, strict=True)
    ]
    program = frame.with_extra({ramp: np.linspace(0.1, 1, frame.rows)}).compile(trees)
    batching: dict[tuple[int, ...], bool] = {}
    coupling: list[bool] = []
    for number, first in enumerate(range(0, len(points), count)):
        # Two batches or more, since a branch on a parameter may go wrong for only some mixtures of values.
        if number >= 2 and batching:
            break
        arguments = program(points[first : first + count])
        shape = np.broadcast_shapes((1, 1), *map(np.shape, arguments))
        expected = callee.one_by_one(arguments, shape)
        defined = np.isfinite(expected).any(axis=1).sum()
        for batch in _batches(arguments, callee.by_row, shape) if defined >= 3 else ():
            agrees = _agrees(partial(callee.call, batch, shape), expected)
            batching[_dimensions(batch)] = batching.get(_dimensions(batch), True) and agrees
        coupling += [_couples_rows(callee, arguments, expected)] if defined else []
    couples = any(coupling) if coupling else any(callee.by_row) and not node.variables
    batches = frozenset(key for key, agrees in batching.items() if agrees)
    return Traits(next(iter(batching.values()), False), batches, couples)


def _batches(arguments: Sequence[Any], by_row: Sequence[bool], shape: tuple[int, ...]) -> list[list[Any]]:
    """Return the arguments as they are, and with each column in turn given for every point."""
    columns = [at for at, value in enumerate(arguments) if by_row[at] and np.ndim(value) == 1]
    widened = (
        [*arguments[:at], np.broadcast_to(arguments[at], shape), *arguments[at + 1 :]] for at in columns
    )
    return [list(arguments), *widened]


def _couples_rows(callee: Callee, arguments: Sequence[Any], expected: FloatArray) -> bool:
    points, rows = expected.shape

    def changes(kept: np.ndarray) -> bool:
        pairs = zip(arguments, callee.by_row, strict=True)
        subset = [value[..., kept] if by_row else value for value, by_row in pairs]
        attempt = partial(callee.one_by_one, subset, (points, len(kept)))
        return not _agrees(attempt, expected[:, kept], _slack(expected))

    # A narrow smoothing hardly shows until the rows are far apart.
    sparse = np.arange(0, rows, max(1, rows // 3))
    return rows > 1 and any(
        map(changes, (np.arange(rows // 2, rows)[::-1], np.arange(0, rows - 1, 3), sparse))
    )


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
