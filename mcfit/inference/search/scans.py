"""Profile scans: one parameter crosses its whole prior while the solvable ones follow it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray
from mcfit.inference.search.landscape import Landscape, Polished
from mcfit.inference.search.modes import Mode, reach_of

_EVEN_CELLS = 48
# A profile is resolved where it turns less often than once in five cells, over this many cells.
_WINDOW, _ROUGH = 33, 0.2
# Limits on one scan: cells, and estimated seconds of arithmetic.
_MOST_CELLS, _MOST_CELLS_UNBOUNDED, _MOST_SECONDS = 600_000, 8000, 20
_CHUNK = 16_384


class Profile(NamedTuple):
    axis: int
    base: Mode
    grid: FloatArray
    values: FloatArray
    log_volume: FloatArray  # of the solved parameters, up to a constant
    is_crowded: bool  # whether it had more peaks than a coarse grid resolves
    unresolved: float  # the share of the prior's range with more peaks than the scan could afford

    @property
    def log_mass(self) -> FloatArray:
        """Per unit length, up to a constant."""
        return self.values + self.log_volume


def _within_bounds(landscape: Landscape, axis: int, grid: FloatArray) -> FloatArray:
    grid = np.sort(
        grid[(grid >= landscape.lower[axis]) & (grid <= landscape.upper[axis]) & np.isfinite(grid)]
    )
    return grid[np.diff(grid, prepend=-np.inf) > 0]


def _reach(landscape: Landscape, base: Mode, axis: int) -> tuple[float, float]:
    """Return the range worth scanning: the prior's, or as far as the fit's scale suggests."""
    centre, sd = base.point[axis], base.sd[axis]
    if landscape.space.periodic[axis]:
        return centre - np.pi, centre + np.pi
    if landscape.space.proper[axis]:
        low, high = landscape.guesses[[0, -1], axis]
        low, high = (
            min(low - (high - low) / 4, centre - 10 * sd),
            max(high + (high - low) / 4, centre + 10 * sd),
        )
    else:
        span = reach_of(landscape, base)[axis]
        low, high = centre - span, centre + span
    lower, upper = landscape.lower[axis], landscape.upper[axis]
    return lower if lower > -np.inf else low, upper if upper < np.inf else high


def _coarse_grid(landscape: Landscape, base: Mode, axis: int, rng: np.random.Generator) -> FloatArray:
    low, high = _reach(landscape, base, axis)
    plausible = landscape.target.plausible(rng, 64 if landscape.space.proper[axis] else 256)
    # The few wildest values suit a first guess, but a scan would waste its cells between them.
    plausible = plausible[np.argsort(np.abs(plausible))[len(plausible) // 40 : -len(plausible) // 40]]
    grid = np.log(plausible) if landscape.space.log_scale[axis] else plausible
    if landscape.space.proper[axis]:
        # Jittered, because an even grid can keep step with a periodic profile.
        even = low + (high - low) * (np.arange(_EVEN_CELLS) + rng.random(_EVEN_CELLS)) / _EVEN_CELLS
        grid = np.concatenate([grid, even, [low, high], landscape.guesses[16::32, axis]])
        grid = grid[(grid >= low) & (grid <= high)]
    return _within_bounds(landscape, axis, grid)


def _ladders(landscape: Landscape, base: Mode, axis: int, stride: int) -> FloatArray:
    """Step geometrically away from the mode and towards each bound, where even cells miss mass."""
    low, high = _reach(landscape, base, axis)
    centre, width = base.point[axis], 1 / np.linalg.norm(base.factor[:, axis])
    rungs = int(np.clip(np.log2((high - low) / width) + 1, 1, 120))
    away = np.geomspace(width, max(high - low, 2 * width), rungs + 1)[::stride]
    inwards = 0.3 ** np.arange(1, 9, stride)
    mirrored = -centre + width * np.arange(-2, 3)
    grid = [
        [centre],
        centre - away,
        centre + away,
        low + (centre - low) * inwards,
        high - (high - centre) * inwards,
    ]
    grid_array = np.concatenate([*grid, [] if landscape.space.log_scale[axis] else mirrored])
    # A point just out of reach ends the last cell that counts.
    fences = (
        []
        if landscape.space.proper[axis]
        else centre + np.array([-1.001, 1.001]) * reach_of(landscape, base)[axis]
    )
    return _within_bounds(
        landscape, axis, np.append(grid_array[(grid_array >= low) & (grid_array <= high)], fences)
    )


def along(base: FloatArray, axes: np.ndarray | int, positions: FloatArray) -> FloatArray:
    points = np.tile(base, (len(positions), 1))
    points[np.arange(len(positions)), axes] = positions
    return points


def _evaluate(landscape: Landscape, base: Mode, grids: dict[int, FloatArray]) -> dict[int, FloatArray]:
    """Map each axis to its grid with the values and log volumes beside it, as (3, cell)."""
    sizes = [len(grid) for grid in grids.values()]
    positions, axes = np.concatenate(list(grids.values())), np.repeat(list(grids), sizes)
    table = np.empty((3, len(positions)))
    for first in range(0, len(positions), _CHUNK):
        part = slice(first, first + _CHUNK)
        found = landscape.profile(along(base.point, axes[part], positions[part]))
        table[:, part] = positions[part], found.values, found.log_volume
    # Places out of reach may lead to a higher peak, but their mass does not count.
    table[2, np.abs(positions - base.point[axes]) > reach_of(landscape, base)[axes]] = -np.inf
    return dict(zip(grids, np.split(table, np.cumsum(sizes)[:-1], axis=1), strict=True))


def _joined(*tables: FloatArray) -> FloatArray:
    table = np.concatenate(tables, axis=1)
    table = table[:, np.argsort(table[0], kind="stable")]
    return table[:, np.diff(table[0], prepend=-np.inf) > 0]


def _rough_cells(values: FloatArray, rate: float = _ROUGH) -> BoolArray:
    """Mark the cells around which the profile turns so often that it must hide peaks between points."""
    rises = np.diff(values)
    cells = np.flatnonzero(np.abs(rises) > 1e-3)
    turns = np.zeros(len(rises) + 1)
    turns[cells[1:][np.diff(rises[cells] > 0)] + 1] = 1
    total, index = np.cumsum(turns), np.arange(len(rises))
    first = np.clip(index - _WINDOW // 2, 0, max(len(rises) - _WINDOW, 0))
    return total[np.minimum(first + _WINDOW, len(rises))] - total[first] > rate * _WINDOW


def _thirds(grid: FloatArray, cells: np.ndarray) -> FloatArray:
    return (grid[cells, None] + np.diff(grid)[cells, None] * np.array([0.35, 0.68])).ravel()


def _budget(landscape: Landscape, axis: int) -> int:
    cells = _MOST_CELLS if landscape.space.proper[axis] else _MOST_CELLS_UNBOUNDED
    if not landscape.space.oscillating[axis]:
        cells = min(cells, 300 + 8 * landscape.target.rows)  # no feature is much finer than the rows
    return int(min(cells, max(300, _MOST_SECONDS * 1e9 / (2 * landscape.density.nanoseconds))))


def _next_cells(landscape: Landscape, axis: int, table: FloatArray) -> FloatArray:
    rough = np.flatnonzero(_rough_cells(table[1]))
    room = max(_budget(landscape, axis) - table.shape[1], 0) // 2
    if room < len(rough):
        # A bounded range is best covered evenly; an endless one, from its small values up.
        order = np.argsort(np.diff(table[0])[rough])
        rough = (rough[order[::-1]] if landscape.space.proper[axis] else rough[order])[:room]
    return _thirds(table[0], rough)


def cell_masses(grid: FloatArray, log_mass: FloatArray) -> FloatArray:
    """Return each cell's share of the mass, taking the density to be exponential across it."""
    if len(grid) < 2 or log_mass.max() == -np.inf:
        return np.zeros(max(len(grid) - 1, 0))
    higher = np.maximum(log_mass[:-1], log_mass[1:])
    drop = np.clip(np.nan_to_num(np.abs(np.diff(log_mass))), 1e-6, 20)
    logs = higher + np.log(np.diff(grid) * -np.expm1(-drop) / drop)
    masses = np.exp(logs - logs.max())
    return masses / masses.sum()


def _heavy_cells(table: FloatArray, steepest: float) -> FloatArray:
    """Split the cells that hold mass but are too coarse to say how much."""
    log_mass = table[1] + table[2]
    steep = ~(np.abs(np.diff(log_mass)) < steepest)
    return _thirds(table[0], np.flatnonzero(steep & (cell_masses(table[0], log_mass) > 1e-3)))


def scan(landscape: Landscape, base: Mode, axes: Sequence[int], rng: np.random.Generator) -> list[Profile]:
    if not len(axes):
        return []
    # Dozens of axes come with narrow priors, or no search could succeed; so each gets fewer cells.
    stride = min(1 + len(axes) // 32, 4)
    tables = _evaluate(
        landscape, base, {axis: _coarse_grid(landscape, base, axis, rng)[::stride] for axis in axes}
    )

    def add(grids: dict[int, FloatArray]) -> bool:
        grids = {axis: grid for axis, grid in grids.items() if grid.size}
        for axis, table in (_evaluate(landscape, base, grids) if grids else {}).items():
            tables[axis] = _joined(tables[axis], table)
        return bool(grids)

    crowded = {axis: bool(_rough_cells(table[1], 2 * _ROUGH).any()) for axis, table in tables.items()}
    for _ in range(16):
        if not add({axis: _next_cells(landscape, axis, table) for axis, table in tables.items()}):
            break
    unresolved = {axis: _unresolved(landscape, axis, table) for axis, table in tables.items()}
    add({axis: _ladders(landscape, base, axis, stride) for axis in axes})
    # No climb will find the best tread of a staircase, so the scan must.
    passes, steepest = (2 // stride, 2.5) if landscape.target.smooth else (6, 0.01)
    for _ in range(passes):
        add({axis: _heavy_cells(table, steepest) for axis, table in tables.items()})
    return [
        Profile(axis, base, table[0], table[1], table[2], crowded[axis], unresolved[axis])
        for axis, table in tables.items()
    ]


def _unresolved(landscape: Landscape, axis: int, table: FloatArray) -> float:
    """Count only where the scan ran out of work, and its turns are as frequent as chance would make them."""
    widths = np.diff(table[0])
    finer_than_rows = not landscape.space.oscillating[axis] and len(widths) > 2 * landscape.target.rows
    if finer_than_rows or len(widths) < _budget(landscape, axis) - 4:
        return 0.0
    return float(widths[_rough_cells(table[1], 0.5)].sum() / widths.sum())


def peaks(profile: Profile, known: Sequence[Mode], most: int) -> tuple[FloatArray, FloatArray]:
    """Return the highest local maxima of a profile that are no known mode, and their values."""
    padded = np.pad(profile.values, 1, constant_values=-np.inf)
    cells = np.flatnonzero((profile.values > padded[:-2]) & (profile.values >= padded[2:]))
    for mode in known:
        near = np.abs(profile.grid[cells] - mode.point[profile.axis]) < 2 * mode.sd[profile.axis]
        cells = cells[~near | (profile.values[cells] > mode.value + 0.1)]
    cells = cells[np.argsort(-profile.values[cells], kind="stable")[:most]]
    return along(profile.base.point, profile.axis, profile.grid[cells]), profile.values[cells]


def redraw(
    landscape: Landscape, base: Mode, axes: np.ndarray, count: int, rng: np.random.Generator
) -> Polished:
    """Move several parameters at once, such as one peak's place and width, to draws from their priors."""
    points = np.tile(base.point, (count, 1))
    points[:, axes] = landscape.guesses[rng.integers(len(landscape.guesses), size=(count, len(axes))), axes]
    return landscape.profile(points)
