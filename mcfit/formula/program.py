"""Trees compiled to a list of NumPy calls on a batch of points."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from mcfit.formula.functions import Function
from mcfit.formula.operator import Closure, Operator
from mcfit.formula.rearrange import Rearrangement
from mcfit.formula.tree import Node, substitute, walk, with_arguments

ColumnReader = Callable[[Node], Any]  # gives a column leaf's values
LeafReader = Callable[[Node], Callable[[Any], Any]]  # says how to take a leaf's values from a program's input

_FEWEST_SHARING = 32  # points, from which it pays to look for inputs that they share


class Program:
    """Evaluates trees, each to an array that broadcasts to (point, row).

    Whatever does not depend on the parameters is computed here, once. The first `exact` trees, by default
    all, keep their plain values even near overflow and underflow. The caller decides how to treat
    floating-point warnings, and must not write to the results.
    """

    def __init__(
        self, roots: Sequence[Node], column: ColumnReader, reader: LeafReader, exact: int | None = None
    ) -> None:
        self._roots, self._column, self._reader = _with_closures(roots), column, reader
        try:
            self._steps = _Steps(_faster_layout(tuple(self._roots), exact), column, reader)
        except _OutOfRangeError:  # in a product of the data alone
            self._steps = self._plain
        self.width = self._steps.width  # the most (point, row) arrays held at once
        limits = (node.function.most_points for node in self._steps.varying)
        self._most_points = min(filter(None, limits), default=None)

    @cached_property
    def _plain(self) -> "_Steps":
        return _Steps(_Layout(self._roots, ()), self._column, self._reader)

    def __call__(self, points: Any) -> list[Any]:
        if self._most_points and len(points) > self._most_points:
            parts = [self(some) for some in np.array_split(points, -(-len(points) // self._most_points))]
            return [
                np.vstack(each) if np.ndim(each[0]) == 2 else each[0] for each in zip(*parts, strict=True)
            ]
        try:
            return self._steps.evaluate(points)
        except _OutOfRangeError:
            return self._plain.evaluate(points)

    def cost(self, rows: int) -> int:
        """Return the work for one point, in additions."""
        return sum(_cost(node, rows) for node in self._steps.varying if node.kind == "call")

    @cached_property
    def call_cost(self) -> int:
        """The work for a call of any size that its functions add."""
        return sum(node.function.call_cost for node in self._steps.varying)


def _cost(node: Node, rows: int) -> int:
    if not isinstance(node.label, Operator):
        return node.label.cost * rows * node.by_row
    inner = [part.label.program.cost(1) for part in node.arguments if isinstance(part.label, _Capture)]
    return node.label.evaluations(rows if node.by_row else 1) * (node.label.cost + max(inner, default=0))


class _OutOfRangeError(Exception):
    pass


# The function, what fetches its arguments from the registers, a register that the result may overwrite,
# those with no further use, the result's register, and whether the step must stay within range.
_Step = tuple[Callable[..., Any], Callable[[list[Any]], Any], int | None, list[int], int, bool]


class _Layout:
    """The steps and their registers, which are the same for any data."""

    def __init__(self, roots: Sequence[Node], watched: Collection[Node]) -> None:
        order = walk(*roots)
        self.varying = [node for node in order if node.by_point]
        fixed = [node for node in order if not node.by_point]
        register = {node: index for index, node in enumerate(order)}
        last_use: dict[Node, Node | None] = {
            part: node for node in fixed + self.varying for part in node.arguments
        }
        last_use |= dict.fromkeys(roots)
        # A closure reads these later than the step that makes it.
        captured = {part for node in order if isinstance(node.label, _Capture) for part in node.arguments}

        def spent(node: Node) -> list[Node]:
            return [part for part in dict.fromkeys(node.arguments) if last_use[part] is node]

        def step(node: Node) -> _Step:
            reusable = [
                register[part] for part in spent(node) if _can_hold(part, node) and part not in captured
            ]
            return (
                itemgetter(node.label) if node.kind == "output" else node.label.evaluate,
                _fetcher([register[part] for part in node.arguments]),
                reusable[0] if reusable else None,
                [register[part] for part in spent(node)],
                register[node],
                node in watched,
            )

        self.inputs = [(register[node], node) for node in self.varying if not node.arguments]
        self.columns = [(register[node], node) for node in fixed if node.kind == "column"]
        self.numbers = [np.float64(node.label) if node.kind == "number" else None for node in order]
        self.first_steps = [step(node) for node in fixed if node.kind in ("call", "output")]
        self.steps = [step(node) for node in self.varying if node.arguments]
        self.outputs = [register[root] for root in roots]
        self.is_elementwise = all(map(_is_elementwise, self.varying))
        self.width = alive = 0
        for node in self.varying:
            alive += node.by_row - sum(part.by_row and part.by_point for part in spent(node))
            self.width = max(self.width, alive)


# A fit compiles some fifty programs, and every curve of a batch the same ones.
@lru_cache(maxsize=128)
def _faster_layout(roots: tuple[Node, ...], exact: int | None) -> _Layout:
    faster = Rearrangement(roots)
    return _Layout(faster.roots, faster.reordered.intersection(walk(*faster.roots[:exact])))


class _Steps:
    """A layout with its data."""

    def __init__(self, layout: _Layout, column: ColumnReader, reader: LeafReader) -> None:
        self.varying, self.width = layout.varying, layout.width
        self._steps, self._outputs, self._can_share = layout.steps, layout.outputs, layout.is_elementwise
        self._inputs = [(register, reader(node)) for register, node in layout.inputs]
        self._registers: list[Any] = list(layout.numbers)
        for register, node in layout.columns:
            self._registers[register] = column(node)
        with np.errstate(all="ignore"):
            _run(layout.first_steps, self._registers)

    def evaluate(self, points: Any) -> list[Any]:
        values = self._registers.copy()
        for target, read in self._inputs:
            values[target] = read(points)
        is_batch = isinstance(points, np.ndarray) and len(points) >= _FEWEST_SHARING
        is_shared = is_batch and self._can_share and self._shared(values)
        _run(self._steps, values, is_shared=is_shared)
        results = [values[output] for output in self._outputs]
        return [_for_each(result, len(points)) for result in results] if is_shared else results

    def _shared(self, values: list[Any]) -> bool:
        """Keep one copy of each input that all the points share, and say whether there was any.

        A scan moves one term at a time, so the other terms need then be computed only once.
        """
        shared = [
            target
            for target, _ in self._inputs
            if (value := values[target]).size and value[0, 0] == value[-1, 0] and (value == value[0]).all()
        ]
        for target in shared:
            values[target] = values[target][:1]
        return bool(shared)


def _is_elementwise(node: Node) -> bool:
    function = node.function
    is_special = isinstance(node.label, Operator | _Capture) or function.runs_code or function.couples_rows
    return node.kind in ("parameter", "grouped", "call") and not is_special


def _for_each(values: Any, points: int) -> Any:
    return np.broadcast_to(values, (points, values.shape[1])) if np.ndim(values) == 2 else values


def _fetcher(registers: Sequence[int]) -> Callable[[list[Any]], Any]:
    if len(registers) > 1:
        return itemgetter(*registers)
    return itemgetter(slice(registers[0], registers[0] + 1) if registers else slice(0))


def _run(steps: Sequence[_Step], values: list[Any], *, is_shared: bool = False) -> None:
    def left_range(*_: object) -> None:
        if is_watched:
            raise _OutOfRangeError

    with np.errstate(over="call", under="call", call=left_range):
        for evaluate, fetch, reusable, spent, target, is_watched in steps:  # noqa: B007
            if reusable is None or (is_shared and len(values[reusable]) == 1):
                values[target] = evaluate(*fetch(values))
            else:
                values[target] = evaluate(*fetch(values), out=values[reusable])
            for register in spent:
                values[register] = None


def _can_hold(argument: Node, node: Node) -> bool:
    """Whether a result may overwrite this argument: an array of our own making, as wide as it."""
    is_ours = argument.kind == "call" and argument.by_point and argument.by_row
    return is_ours and node.kind == "call" and isinstance(node.label.evaluate, np.ufunc)


class _Capture(Function):
    """Makes a Closure from the values that an inner formula reads."""

    def __init__(self, program: Program) -> None:
        super().__init__("capture()", lambda *captured: Closure(program, captured))
        self.program = program


def _with_closures(roots: Sequence[Node]) -> list[Node]:
    """Compile each inner formula, and drop each operator's call that another one extends or takes in."""
    order = walk(*roots, enter=lambda node: node.kind != "inner")
    calls = [node for node in order if isinstance(node.label, Operator)]
    if not calls:
        return list(roots)
    longer = {shorter: node for node in calls if (shorter := node.label.extends(node))}
    for kind in {type(node.label) for node in calls}:
        longer |= kind.merged([node for node in calls if type(node.label) is kind])
    compiled: dict[Node, Node] = {}

    def compile_tree(root: Node) -> Node:
        for node in walk(root, enter=lambda node: node.kind != "inner" and node not in compiled):
            if node in compiled:
                continue
            if node in longer:
                compiled[node] = compile_tree(longer[node])
            elif node.kind == "inner":
                program, captured = _compile_inner(node)
                compiled[node] = Node("call", _Capture(program), tuple(map(compile_tree, captured)))
            else:
                compiled[node] = with_arguments(node, tuple(compiled[part] for part in node.arguments))
        return compiled[root]

    return [compile_tree(root) for root in roots]


def _compile_inner(inner: Node) -> tuple[Program, list[Node]]:
    """Return its program, and the largest subtrees that hold no variable: these are computed outside."""

    def is_inside(node: Node) -> bool:
        return bool(node.variables) or node.kind == "inner"

    order = walk(*inner.arguments, enter=is_inside)
    captured = [node for node in order if not is_inside(node) and node.kind != "number"]
    # Inside, a captured value plays the part of a parameter, and a variable that of a row's own value.
    inputs = {node: Node("parameter", position) for position, node in enumerate(captured)}
    inputs |= {node: Node("stand_in", position) for position, node in enumerate(inner.label, len(captured))}
    bodies = [substitute(body, inputs) for body in inner.arguments]
    return Program(bodies, lambda _: None, lambda leaf: itemgetter(leaf.label)), captured
