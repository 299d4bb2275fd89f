"""The separate modes of a chain's draws, found from the valleys between one parameter's peaks.

The density over a run of sorted draws is their share of the whole divided by their span, so no bandwidth
is needed and a narrow peak is as visible as a wide one. A valley is a run whose density is surely lower
than that of some run on each side of it, which cannot happen with a single peak of any shape.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mcfit.analysis.statistics import MarginalDraws, marginal, ranks
from mcfit.arrays import FloatArray, IntArray
from mcfit.chain.record import PriorRecord
from mcfit.chain.stored import StoredChain
from mcfit.records import Mode

# Runs are made of whole cells of equally many distinct draws, from 0.5% to 16% of them.
_CELLS = 400
_MIN_CELL_DRAWS = 4
_RUN_CELLS = np.array([2, 4, 8, 16, 32, 64])
# A shallower dip does not make the mean and sd misleading.
_DEPTH = 1.5
# Each density must hold by this many standard errors, since thousands of runs are compared.
_STANDARD_ERRORS = 3.0
# A peak needs this many independent draws, so a point where a chain stuck is none.
_MIN_PEAK_DRAWS = 6
# Chains stuck in separate modes have an ESS near 0, yet a wide enough gap between them is still real.
_MIN_ESS = 200
# Parameters that switch modes together in this share of draws have the same modes.
_AGREEMENT = 0.95
# A value differs between modes if two of them put it this many of its sds apart.
_APART = 1.0
# Enough draws to tell what differs, even in a mode of 1%.
_COMPARED_DRAWS = 8000
# The modes of the first few splits describe every name. Those of later ones describe only what differs, or
# a fit with two modes in each group would grow with the square of the groups.
_FULLY_DESCRIBED = 3


class Split(NamedTuple):
    """One way in which the draws fall into separate modes. Each group of a fit may have its own."""

    separated: list[str]  # the parameters with a peak for each mode; the first has the most
    differing: list[str]  # those, and the other parameters and derived values that move with them
    cuts: list[float]  # the first parameter's valleys, on its flattest scale
    modes: list[IntArray]  # the positions of each mode's draws, the heaviest mode first


def unwrapped(chain: StoredChain, name: str) -> FloatArray:
    """Pool the chains. An angle's circle is cut where it is emptiest, so that no mode is cut in two."""
    draws = chain[name].ravel()
    if not chain.about(name).angle or not 0 < np.ptp(draws) < np.inf:
        return draws
    turned = draws - draws.min()
    counts, edges = np.histogram(turned, 24, (0, math.tau))
    emptiest = counts.size - 1 - counts[::-1].argmin()
    return np.where(turned > edges[emptiest : emptiest + 2].mean(), draws - math.tau, draws)


def flattest(chain: StoredChain, name: str) -> FloatArray:
    """Return a parameter's pooled draws on the scale where its prior is flattest."""
    return on_flattest_scale(chain.about(name), unwrapped(chain, name))


def on_flattest_scale(about: PriorRecord, values: FloatArray) -> FloatArray:
    sign = -1 if (about.upper or 0) < 0 else 1
    return sign * np.log(np.maximum(sign * values, 1e-300)) if about.log_scale else values


def flattest_marginal(chain: StoredChain, name: str, own: MarginalDraws) -> MarginalDraws:
    """Return the marginal of `flattest`. `own`, on the parameter's own scale, mostly saves sorting again."""
    about = chain.about(name)
    if about.angle or chain.weighted:
        return marginal(flattest(chain, name))
    return MarginalDraws(on_flattest_scale(about, own.values)) if about.log_scale else own


def splits_of(
    chain: StoredChain, flat: Mapping[str, MarginalDraws], ess: FloatArray, derived: Mapping[str, FloatArray]
) -> list[Split]:
    """Find the modes, given the parameters' flattest marginals and ESS, and the pooled derived values."""
    cuts, labels = {}, {}
    for name, size in zip(chain.names, ess, strict=True):
        if found := valleys(flat[name].values, max(size, _MIN_ESS)):
            cuts[name], labels[name] = found, np.searchsorted(found, flattest(chain, name), side="right")
    if not cuts:
        return []
    compared = slice(None, None, math.ceil(chain.log_posterior.size / _COMPARED_DRAWS))
    columns = {name: flattest(chain, name) for name in chain.names} | dict(derived)
    names = np.array(list(columns))
    # Ranks make the comparison the same on any scale, and safe from heavy tails.
    ranked = np.array([ranks(values[compared]) for values in columns.values()])
    splits: list[Split] = []
    taken: set[str] = set()
    for lead in sorted(cuts, key=lambda name: -len(cuts[name])):
        if lead in taken:
            continue
        moving = {lead, *names[_differs(ranked, labels[lead][compared])].tolist()} - taken
        followers = [name for name in cuts if name in moving and _follows(labels[name], labels[lead])]
        differing = [name for name in columns if name in followers or (name in moving and name not in cuts)]
        modes = [np.flatnonzero(labels[lead] == label) for label in range(len(cuts[lead]) + 1)]
        separated = list(dict.fromkeys([lead, *followers]))
        splits.append(Split(separated, differing, cuts[lead], sorted(modes, key=len, reverse=True)))
        taken.update(differing)
    return splits


def _differs(values: FloatArray, labels: IntArray) -> np.ndarray:
    """Mark the rows of (name, draw) whose mean depends on the mode, by more than chance."""
    members = labels == np.flatnonzero(np.bincount(labels))[:, None]
    counts = members.sum(axis=1)
    means = values @ members.T / counts
    within = np.sqrt(np.maximum(np.vecdot(values, values) - means**2 @ counts, 0) / len(labels))
    slack = _STANDARD_ERRORS * within[:, None] / np.sqrt(counts)
    return (means - slack).max(axis=1) - (means + slack).min(axis=1) > _APART * within + 1e-9


def _follows(labels: IntArray, lead: IntArray) -> bool:
    """Tell whether knowing the mode of `lead` all but settles the mode in `labels`."""
    count = labels.max() + 1
    together = np.bincount(lead * count + labels, minlength=(lead.max() + 1) * count).reshape(-1, count)
    # Measured against guessing the heaviest mode, which is nearly always right when the others are light.
    wrong_guesses = labels.size - together.sum(axis=0).max()
    return bool(labels.size - together.max(axis=1).sum() <= (1 - _AGREEMENT) * wrong_guesses)


def described_modes(
    chain: StoredChain, splits: list[Split], derived: Mapping[str, FloatArray], interval: float, hdi: bool
) -> dict[str, list[Mode]]:
    """Return each split's modes, under the name of the parameter that separates them."""
    columns = {name: unwrapped(chain, name) for name in chain.names if splits} | dict(derived)

    def mode(rows: IntArray, split: Split, is_full: bool) -> Mode:
        names = columns if is_full else split.differing
        found = {name: marginal(columns[name][rows]).estimates(interval, hdi) for name in names}
        return Mode(
            weight=len(rows) / chain.log_posterior.size,
            parameters={name: each for name, each in found.items() if name not in derived},
            derived={name: each for name, each in found.items() if name in derived},
            differing=split.differing,
        )

    return {
        split.separated[0]: [mode(rows, split, number < _FULLY_DESCRIBED) for rows in split.modes]
        for number, split in enumerate(splits)
    }


def valleys(ordered: FloatArray, ess: float) -> list[float]:
    """Return the values that separate the modes of sorted draws worth `ess` independent ones."""
    if not ordered.size:
        return []
    edges = np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]).nonzero()[0]
    starts, repeats = edges[:-1], (edges[1:] - edges[:-1]).astype(np.float64)
    # Repeats are counted where they occur; `worth` covers what else the draws lose to correlation.
    worth = min(1.0, ess * float(repeats @ repeats) / ordered.size**2)
    return _valleys(ordered[starts], repeats, worth)


def _valleys(points: FloatArray, repeats: FloatArray, worth: float) -> list[float]:
    cut = _deepest_valley(points, repeats, worth)
    if cut is None:
        return []
    index = np.searchsorted(points, cut)
    return [
        *_valleys(points[:index], repeats[:index], worth),
        cut,
        *_valleys(points[index:], repeats[index:], worth),
    ]


def _deepest_valley(points: FloatArray, repeats: FloatArray, worth: float) -> float | None:
    cells = min(_CELLS, (points.size - 1) // _MIN_CELL_DRAWS)
    if cells < 3 * _RUN_CELLS[0]:
        return None
    edges = np.arange(cells + 1) * (points.size - 1) // cells
    # (run length, first cell); runs that would pass the last cell are cut short, and not used.
    first = np.arange(cells)
    last = np.minimum(first + _RUN_CELLS[:, None], cells)
    whole = last - first == _RUN_CELLS[:, None]
    mass, squares, span = (
        at_edges.take(last) - at_edges[:-1]
        for at_edges in (repeats.cumsum()[edges], (repeats**2).cumsum()[edges], points[edges])
    )
    log_density = np.log(mass) - np.log(span)
    # A run that happens to hold few repeats is no more precise for it.
    independent = worth * mass / np.maximum(squares / mass, repeats @ repeats / repeats.sum())
    error = _STANDARD_ERRORS / np.sqrt(independent)
    height = np.where(whole & (independent >= _MIN_PEAK_DRAWS), log_density - error, -np.inf)

    # The highest peak that lies wholly before, and wholly after, each edge.
    ending = np.full(cells + 1, -np.inf)
    np.maximum.at(ending, last.ravel(), height.ravel())
    before = np.maximum.accumulate(ending)
    after = np.maximum.accumulate(np.append(height.max(axis=0), -np.inf)[::-1])[::-1]

    depth = np.minimum(before[first], after[last]) - (log_density + error)
    length, start = np.unravel_index(depth.argmax(), depth.shape)
    if not depth[length, start] > np.log(_DEPTH):
        return None
    run = points[edges[start] : edges[last[length, start]] + 1]
    widest = np.diff(run).argmax()
    return float(run[widest + 1])
