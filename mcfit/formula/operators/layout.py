"""Lays out an operator's arguments, which may have any shapes that broadcast, as its method needs them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.formula.operator import Closure, flattened_to
from mcfit.formula.operators.table import EVEN_WITHIN


def along_one_axis(*arguments: Any) -> tuple[tuple[int, ...], list[Any]]:
    """Return the shape that closures and arrays broadcast to, and each laid out along one axis."""
    shape = np.broadcast_shapes(*(np.shape(each) for each in arguments))
    return shape, [
        each.flattened(shape) if isinstance(each, Closure) else flattened_to(each, shape)
        for each in arguments
    ]


def sharing_parameters(
    solve: Callable[..., FloatArray], t: FloatArray, arguments: Sequence[Any]
) -> FloatArray:
    """Gather the elements that differ only in t. Return (output, ...) values of the shape of all together."""
    shape = np.broadcast_shapes(t.shape, *map(np.shape, arguments))
    own = np.broadcast_shapes((1,) * len(shape), *map(np.shape, arguments))
    if t.ndim == 1 and own[-1] == 1:  # as in an ordinary fit, which this spares the rest
        return solve(t[None], *along_one_axis(*arguments)[1]).reshape(-1, *shape)
    if own[-1:] > (1,) and len(groups := _groups(arguments, own[-1])) <= own[-1] // 8:
        parts = [
            sharing_parameters(solve, _columns(t, rows), [_columns(each, rows[:1]) for each in arguments])
            for rows in groups
        ]
        parts = [
            np.broadcast_to(part, (*part.shape[:-1], len(rows)))
            for part, rows in zip(parts, groups, strict=True)
        ]
        return np.concatenate(parts, axis=-1)[..., np.argsort(np.concatenate(groups))]
    order = sorted(range(len(shape)), key=lambda axis: own[axis] == 1)
    times = np.broadcast_to(t, shape).transpose(order)
    rows = times.reshape(int(np.prod(own)), -1)
    is_shared = all(size == 1 for size, axis in zip(t.shape[::-1], own[::-1], strict=False) if axis > 1)
    flat = along_one_axis(np.empty(own), *arguments)[1][1:]
    values = solve(rows[:1] if is_shared else rows, *flat).reshape(-1, *times.shape)
    return values.transpose(0, *(1 + np.argsort(order)))


def _columns(argument: Any, rows: IntArray) -> Any:
    if isinstance(argument, Closure):
        return argument.mapped(lambda value: _columns(value, rows))
    return argument[..., rows] if np.shape(argument)[-1:] > (1,) else argument


def _groups(arguments: Sequence[Any], rows: int) -> list[IntArray]:
    """Group the positions along the last axis at which every argument is the same."""
    values = [
        value for each in arguments for value in (each.captured if isinstance(each, Closure) else [each])
    ]
    keys = np.vstack([np.reshape(value, (-1, rows)) for value in values if np.shape(value)[-1:] == (rows,)])
    # Equal bits give equal sums, and different ones all but never do.
    multipliers = np.random.default_rng(0).integers(2**63, size=(len(keys), 1), dtype=np.uint64) * 2 + 1
    bits = keys.view(np.uint64)
    digests = ((bits ^ (bits >> 32)) * multipliers).sum(axis=0)
    order = np.argsort(digests, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(digests[order])) + 1)


def is_on_lattice(t: FloatArray, step: float) -> bool:
    offsets = (t - t[:, :1]) / step
    return len(t) == 1 and bool(np.abs(offsets - np.rint(offsets)).max() < EVEN_WITHIN)
