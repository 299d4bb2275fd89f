"""The search for every mode that matters: guess, climb, scan, and climb again."""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.inference.search import scans
from mcfit.inference.search.climbing import climb
from mcfit.inference.search.families import Landmark, level_scales, scan_members
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import MOST_MODES, Mode, merged, shares
from mcfit.inference.search.starts import affordable, first_climb, guesses
from mcfit.inference.search.symmetry import Symmetry, symmetry_at
from mcfit.target import ZeroDensityError

# With more nonlinear parameters than this, grouped ones are scanned family by family.
MOST_SCANNED_AXES = 48
_MOST_ROUNDS = 30


class Found(NamedTuple):
    landscape: Landscape  # as seen from the best mode
    symmetry: Symmetry
    modes: list[Mode]  # highest first, folded
    profiles: list[scans.Profile]
    landmarks: list[Landmark]
    crossings: list[scans.Profile]  # scans of crowded axes, with their partners moved off the mode
    poles: FloatArray  # p, where the density grows as distance^-p towards a bound of that axis


def term_axes(landscape: Landscape) -> list[IntArray]:
    """List the sets of nonlinear parameters that can wander together when their term vanishes."""
    nonlinear = set(landscape.nonlinear[~level_scales(landscape)[landscape.nonlinear]].tolist())
    sets = [tuple(axis for axis in term.tolist() if axis in nonlinear) for term in landscape.target.terms]
    return [np.array(axes) for axes in dict.fromkeys([*sets, tuple(sorted(nonlinear))]) if 1 < len(axes) <= 8]


def scanned_axes(landscape: Landscape) -> list[int]:
    axes = landscape.nonlinear[~level_scales(landscape)[landscape.nonlinear]]
    if len(axes) > MOST_SCANNED_AXES or landscape.target.levels:
        axes = axes[~np.isin(axes, np.concatenate([[], *landscape.target.families]))]
    return axes.tolist()


def _is_repeatable(landscape: Landscape, *profiles: scans.Profile) -> bool:
    """Whether scans took little enough work, about a second, to be done a few times more."""
    return sum(len(profile.grid) for profile in profiles) * (landscape.density.nanoseconds + 2500) < 1e9


def crossings(
    landscape: Landscape, profiles: list[scans.Profile], rng: np.random.Generator
) -> list[scans.Profile]:
    """Scan crowded axes again at other values of their partners.

    A frequency's peaks show only at the right phase, and a line's only near the right width.
    """
    found: list[scans.Profile] = []
    for profile in profiles:
        terms = [term for term in term_axes(landscape) if profile.axis in term and profile.is_crowded]
        if not terms or not _is_repeatable(landscape, profile):
            continue
        partners = [axis for axis in min(terms, key=len) if axis != profile.axis]
        quarters = np.array([rng.permutation(4) + rng.random() for _ in partners]).T / 4
        for rows in (quarters * len(landscape.guesses)).astype(int):
            point = profile.base.point.copy()
            point[partners] = landscape.guesses[rows, partners]
            found += scans.scan(landscape, profile.base._replace(point=point), [profile.axis], rng)
    return found


def _surprises(landscape: Landscape, modes: list[Mode], rng: np.random.Generator) -> FloatArray:
    """Return the guesses that lie highest above what the known modes explain.

    With no rows to show them from afar, narrow modes are found only by many cheap guesses.
    """
    points = guesses(landscape, 120_000 // landscape.size, rng)
    explained = np.max([mode.value - mode.distance(points) ** 2 / 2 for mode in modes[:8]], axis=0)
    return points[np.argsort(np.nan_to_num(explained - landscape.density(points), nan=np.inf))[:8]]


def _leads(found: Found, bases: list[Mode], rng: np.random.Generator) -> tuple[FloatArray, Found]:
    """Scan through the bases, and return the places worth climbing from."""
    landscape, axes = found.landscape, scanned_axes(found.landscape)
    profiles = scans.scan(landscape, bases[0], axes, rng)
    if _is_repeatable(landscape, *profiles):
        profiles += [profile for base in bases[1:] for profile in scans.scan(landscape, base, axes, rng)]
    leads, landmarks = [np.empty((0, landscape.size))], []
    most = affordable(landscape, 0.3, 4, MOST_MODES, climbing=True)
    crossed = crossings(landscape, profiles[: len(axes)], rng)
    for profile in (*profiles, *crossed):
        points, values = scans.peaks(profile, found.modes, most)
        # A few low peaks are climbed too, since the other parameters may raise them.
        leads.append(
            points[(values > profile.base.value - 12) | (np.arange(len(values)) < 2 + 6 // len(axes))]
        )
    for term in term_axes(landscape) if axes else ():
        points, values, _ = scans.redraw(
            landscape, bases[0], term, affordable(landscape, 0.004, 16, 256), rng
        )
        remote = bases[0].distance(points) > 5
        leads.append(points[remote][np.argsort(-values[remote])[:1]])
    if not landscape.target.rows:
        leads.append(_surprises(landscape, found.modes, rng))
    for family, members in enumerate(landscape.target.families):
        if not landscape.solved[members].all():
            improved, rivals = scan_members(landscape, bases[0], family)
            leads.append(improved[None][: int((improved != bases[0].point).any())])
            landmarks += rivals
    points, values, _ = landscape.polish(np.concatenate(leads))
    highest = np.argsort(-values)[: 2 * most if crossed else most]
    return points[highest], found._replace(profiles=profiles, landmarks=landmarks, crossings=crossed)


def _seen_from(landscape: Landscape, modes: list[Mode]) -> Found:
    best = modes[0]
    symmetry = symmetry_at(landscape.target, best.point, best.sd, landscape.solved)
    if symmetry:
        points = symmetry.fold(np.array([mode.point for mode in modes]))
        modes = merged(landscape, [], points, np.array([mode.value for mode in modes]))
    return Found(
        landscape.around(modes[0].point, modes[0].sd), symmetry, modes, [], [], [], np.zeros(landscape.size)
    )


def _pole_orders(landscape: Landscape, point: FloatArray, bounds: FloatArray, inwards: int) -> FloatArray:
    """Near a pole, the log density gains the same in each decade."""
    orders, widths = np.zeros(landscape.size), landscape.typical_widths
    for axis in np.flatnonzero(np.abs(point - bounds) < 1e-3 * widths):
        distances = inwards * max(widths[axis], abs(bounds[axis])) * np.array([1e-8, 1e-10, 1e-12])
        values = landscape.density(scans.along(point, int(axis), bounds[axis] + distances))
        gains = np.diff(values) / np.log(100)
        if gains[1] > 0.05 and abs(gains[0] - gains[1]) < 0.02:
            orders[axis] = gains[1]
    return orders


def search(landscape: Landscape, start: FloatArray, rng: np.random.Generator) -> Found:
    """`start` is in the user's units, with NaN where none was given."""
    points, values = first_climb(landscape, start, rng)
    below = _pole_orders(landscape, points[values.argmax()], landscape.lower, 1)
    above = _pole_orders(landscape, points[values.argmax()], landscape.upper, -1)
    if below.any() or above.any():
        landscape = landscape.inside_poles(below > 0, above > 0)
        points, values = climb(landscape, np.clip(points[values > -np.inf], landscape.lower, landscape.upper))
    if not (modes := merged(landscape, [], points, values)):
        raise ZeroDensityError
    return _improved(landscape, modes, rng)._replace(poles=below + above)


def _improved(landscape: Landscape, modes: list[Mode], rng: np.random.Generator) -> Found:
    """Scan and climb until that finds nothing higher."""
    scales = level_scales(landscape)
    for _ in range(_MOST_ROUNDS):
        found = _seen_from(landscape, modes)
        best, weights = found.modes[0], shares(found.modes)
        has_one_axis = len(found.landscape.nonlinear) <= 1
        rivals = [found.modes[rank] for rank in np.argsort(-weights)[:3] if rank and weights[rank] > 0.02]
        leads, found = _leads(found, [best] if has_one_axis else [best, *rivals], rng)
        points, values = climb(found.landscape, leads, held=scales, to_beat=best.value)
        modes = merged(landscape, found.modes, found.symmetry.fold(points), values)
        if modes[0].value < best.value + 0.5:
            break
        if has_one_axis and landscape.linear and landscape.linear.exact:
            # A second scan would be the same.
            return _seen_from(landscape, modes)._replace(profiles=found.profiles)
    return found._replace(modes=modes)
