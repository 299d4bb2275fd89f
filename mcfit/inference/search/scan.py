"""Scans: a block of parameters crosses its whole prior, while the others stay at a fit or are solved for.

Each parameter is first scanned along a line, which is refined until its peaks are resolved. The lines then
say where, and how densely, to scan several parameters together.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, IntArray, in_chunks
from mcfit.inference.search.landscape import Landscape
from mcfit.target import Cost

_COARSE_POINTS = 48
# Noise turns at two points in three. A line is resolved where it turns at under this share of a window.
_ROUGH, _WINDOW = 0.33, 33
_CROWDED_TURNS = 8
# A joint scan wants this many points across each turn of a crowded line, and across any other line.
_PER_TURN, _PER_SMOOTH_LINE = 2, 3
_NEIGHBOURS = 6  # a lead is higher than about this many of the nearest points
_LEVEL = 1e-3  # a smaller change in log density is neither a rise nor a fall
_SPLIT = (0.35, 0.65)  # where a cell is halved; never in the middle, which could keep step with a period
_POINTS_PER_ROW = 4  # of the finest line, unless the parameter oscillates
# The density is nil where its logarithm has fallen by this much for each row, counting some extra rows.
_NIL_PER_ROW, _NIL_ROWS = 5, 200
_LEADS_PER_ROOT = 10  # of a scan's n points, the highest 10√n may be leads
_CHUNK_VALUES, _CHUNK_ROWS = 200_000, 256

# Maps points to (point, part) values. There is one part, or one for each group.
Heights = Callable[[FloatArray], FloatArray]


class Line(NamedTuple):
    shares: FloatArray  # sorted positions, as `Landscape.positions` takes them
    values: FloatArray  # (position, part)

    @property
    def is_turn(self) -> BoolArray:
        rises = np.diff(np.maximum(self.values, -1e300).sum(axis=1))
        cells = np.flatnonzero(np.abs(rises) > _LEVEL)
        marks = np.zeros(len(self.shares), dtype=bool)
        marks[cells[1:][np.diff(rises[cells] > 0)]] = True
        return marks

    @property
    def is_rough(self) -> BoolArray:
        """Marks the cells around which the line turns so often that it must hide peaks between points."""
        total, cells = np.cumsum(self.is_turn), len(self.shares) - 1
        first = np.clip(np.arange(cells) - _WINDOW // 2, 0, max(cells - _WINDOW, 0))
        return np.greater(total[np.minimum(first + _WINDOW, cells)] - total[first], _ROUGH * _WINDOW)


class Scan(NamedTuple):
    leads: FloatArray  # (lead, parameter), best first. With groups, each has its own leads.
    values: FloatArray  # (lead, part); -inf where a group has fewer leads
    crowded: IntArray  # the block's parameters that have many peaks
    is_resolved: bool
    points: int
    # For a line: the share of it that stayed rough, if the fit itself lies where it is smooth.
    hidden: float = 0.0


class ScanTask(NamedTuple):
    base: FloatArray
    block: Sequence[IntArray]  # directions: each is one parameter, or a family that moves as one


def scan(
    landscape: Landscape,
    tasks: Sequence[ScanTask],
    heights: Heights,
    cost: Cost,
    seconds: float,
    rng: np.random.Generator,
    finest: int = 0,
) -> list[Scan]:
    """Scan each task's block, in about this time in all. Lines start with up to `finest` points."""
    wanted = {
        (task.base.tobytes(), axes[0]): ScanTask(task.base, [axes]) for task in tasks for axes in task.block
    }
    joint = sum(len(task.block) > 1 for task in tasks)
    affordable = cost.affords(seconds, 0, np.inf)
    found = _lines(landscape, list(wanted.values()), heights, affordable // (1 + bool(joint)), finest, rng)
    lines = dict(zip(wanted, found, strict=True))
    own = [[lines[task.base.tobytes(), axes[0]] for axes in task.block] for task in tasks]
    cells = [np.array([_cells(line) for line in some]) for some in own]
    needed = np.array([sizes.prod() * (len(sizes) > 1) for sizes in cells])
    counts = _shared_out(needed, affordable - sum(len(line.shares) for line in found))
    fewest = _coarse_count(affordable, len(tasks))
    designs = [
        _lattice(max(int(count), fewest), len(task.block), rng) if len(task.block) > 1 else None
        for task, count in zip(tasks, counts, strict=True)
    ]
    scans = []
    for task, some, sizes, design, need in zip(tasks, own, cells, designs, needed, strict=True):
        if design is None:
            scans.append(_of_line(landscape, task, some[0]))
            continue
        grids = [np.sort(np.append(line.shares, np.linspace(0, 1, len(line.shares) // 2))) for line in some]
        shares = np.array(
            [
                np.interp(column * (len(grid) - 1), np.arange(len(grid)), grid)
                for column, grid in zip(design.T, grids, strict=True)
            ]
        ).T
        values = _heights_at(landscape, task, shares, heights)
        rows, tops = _leads(design * sizes, sizes, values)
        crowded = [axes for axes, size in zip(task.block, sizes, strict=True) if size > _PER_SMOOTH_LINE]
        is_resolved = len(design) >= need and not any(line.is_rough.any() for line in some)
        leads = _placed(landscape, task, shares[rows])
        scans.append(Scan(leads, tops, np.concatenate([np.arange(0), *crowded]), is_resolved, len(design)))
    return scans


def _coarse_count(affordable: int, scans: int) -> int:
    return int(np.clip(affordable // scans, _COARSE_POINTS // 4, _COARSE_POINTS))


def _cells(line: Line) -> int:
    turns = int(line.is_turn.sum())
    return _PER_TURN * turns if turns >= _CROWDED_TURNS else _PER_SMOOTH_LINE


def _shared_out(needed: FloatArray, total: float) -> FloatArray:
    """Give each its need, or an equal share of what the smaller needs leave."""
    ordered = np.sort(needed)
    left = total - np.cumsum(ordered) + ordered
    return np.minimum(needed, (left / np.arange(len(needed), 0, -1)).max(initial=0))


def _lattice(count: int, size: int, rng: np.random.Generator) -> FloatArray:
    """Spread (count, size) points evenly over the unit cube: a Kronecker sequence, shifted at random."""
    root = 2.0
    for _ in range(30):
        root = (1 + root) ** (1 / (size + 1))
    return (rng.random(size) + np.arange(count)[:, None] * root ** -np.arange(1.0, size + 1)) % 1


def _placed(landscape: Landscape, task: ScanTask, shares: FloatArray) -> FloatArray:
    """Put the block at (point, direction) shares, or at (point, group, direction) ones."""
    points = np.tile(task.base, (len(shares), 1))
    for number, axes in enumerate(task.block):
        points[:, axes] = landscape.positions(
            axes, shares[..., number].reshape(len(shares), -1 if shares.size else 1)
        )
    return landscape.in_order(points)


def _heights_at(landscape: Landscape, task: ScanTask, shares: FloatArray, heights: Heights) -> FloatArray:
    return in_chunks(
        lambda some: heights(_placed(landscape, task, some)), shares, _CHUNK_VALUES // landscape.size
    )


def _lines(
    landscape: Landscape,
    tasks: list[ScanTask],
    heights: Heights,
    affordable: int,
    finest: int,
    rng: np.random.Generator,
) -> list[Line]:
    """Scan each line coarsely, then halve its rough cells for as long as that is affordable."""
    count = max(_coarse_count(affordable, len(tasks)), min(finest, affordable // (2 * len(tasks))))
    # At random within each cell, because an even grid can keep step with a periodic profile.
    added = [(np.arange(count) + rng.random(count)) / count for _ in tasks]
    lines: dict[int, Line] = {}
    rough: dict[int, IntArray] = {}
    while growing := [number for number, shares in enumerate(added) if len(shares)]:
        points = np.concatenate(
            [_placed(landscape, tasks[number], added[number][:, None]) for number in growing]
        )
        values = in_chunks(heights, points, _CHUNK_VALUES // landscape.size)
        ends = np.cumsum([len(added[number]) for number in growing])
        for number, own in zip(growing, np.split(values, ends[:-1]), strict=True):
            new = Line(added[number], own)
            lines[number] = _merged(lines[number], new) if number in lines else new
            rough[number] = _worth_halving(landscape, tasks[number].block[0][0], lines[number])
        affordable -= len(points)
        room = _shared_out(np.array([len(cells) for cells in rough.values()]), affordable).astype(int)
        added = [
            line.shares[cells[:most]]
            + np.diff(line.shares)[cells[:most]] * rng.uniform(*_SPLIT, len(cells[:most]))
            for line, cells, most in zip(lines.values(), rough.values(), room, strict=True)
        ]
    return list(lines.values())


def _merged(first: Line, second: Line) -> Line:
    order = np.argsort(shares := np.append(first.shares, second.shares))
    return Line(shares[order], np.vstack([first.values, second.values])[order])


def _worth_halving(landscape: Landscape, axis: int, line: Line) -> IntArray:
    """List the rough cells, widest first. Unless it oscillates, no model is much finer than its rows."""
    most = _POINTS_PER_ROW * (_COARSE_POINTS + landscape.structure.rows)
    if not landscape.space.oscillating[axis] and len(line.shares) > most:
        return np.arange(0)
    cells = np.flatnonzero(line.is_rough)
    return cells[np.argsort(-np.diff(line.shares)[cells])]


def _of_line(landscape: Landscape, task: ScanTask, line: Line) -> Scan:
    (axes,), count = task.block, len(line.shares)
    rows, tops = _leads(
        np.arange(count, dtype=np.float64)[:, None], np.array([count]), line.values, _NEIGHBOURS / 2
    )
    rough = _worth_halving(landscape, axes[0], line)
    # The hill that the base stands on needs no climb.
    own = np.searchsorted(landscape.positions(axes[:1], line.shares[:, None])[:, 0], task.base[axes[0]])
    if len(axes) == 1:
        others = ~_same_hill(line.values[:, 0], int(own))[rows[:, 0]]
        rows, tops = rows[others], tops[others]
    # Roughness where the density is nil, as where a recursion explodes, hides nothing.
    totals = line.values.sum(axis=1)
    matters = totals[rough] > totals.max() - _NIL_PER_ROW * (landscape.structure.rows + _NIL_ROWS)
    hidden = 0.0 if min(own, count - 2) in rough else float(np.diff(line.shares)[rough[matters]].sum())
    crowded = axes if _cells(line) > _PER_SMOOTH_LINE else axes[:0]
    return Scan(
        _placed(landscape, task, line.shares[rows, None]), tops, crowded, not matters.any(), count, hidden
    )


def _same_hill(values: FloatArray, place: int) -> BoolArray:
    """Mark the points from which a line never falls on its way to the gap before `place`."""
    rises = np.diff(values)
    first = np.flatnonzero(rises[: max(place - 1, 0)] < 0).max(initial=-1) + 1
    last = place + np.flatnonzero(rises[place:] > 0).min(initial=len(values))
    return (np.arange(len(values)) >= first) & (np.arange(len(values)) <= last)


def _leads(
    places: FloatArray, sizes: FloatArray, values: FloatArray, neighbours: float = _NEIGHBOURS
) -> tuple[IntArray, FloatArray]:
    """Find the high points that have no higher one nearby (Rinnooy Kan and Timmer 1987).

    `places` fill a box of these `sizes`. Return (lead, part) rows, and their values.
    """
    count, size = places.shape
    ball = math.pi ** (size / 2) / math.gamma(size / 2 + 1)
    radius = (neighbours * np.prod(sizes, dtype=float) / count / ball) ** (1 / size)
    rows = np.argsort(-values, axis=0, kind="stable")[: int(_LEADS_PER_ROOT * np.sqrt(count))]
    tops = np.take_along_axis(values, rows, axis=0)
    for part, high in enumerate(places[rows.T] / radius):
        squares = (high**2).sum(axis=1)
        for first in range(0, len(high), _CHUNK_ROWS):
            last = first + _CHUNK_ROWS
            distances = squares[first:last, None] + squares[:last] - 2 * high[first:last] @ high[:last].T
            tops[first:last, part][np.tril(distances < 1, first - 1).any(axis=1)] = -np.inf
    order = np.argsort(-tops, axis=0, kind="stable")[: (tops > -np.inf).sum(axis=0).max()]
    return np.take_along_axis(rows, order, axis=0), np.take_along_axis(tops, order, axis=0)
