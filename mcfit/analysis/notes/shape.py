"""Notes on the posterior's shape: several modes, a prior that cuts it off, or no news from the data."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcfit.analysis.notes.modes import valleys
from mcfit.analysis.statistics import Marginal, marginal, mean_and_sd
from mcfit.arrays import FloatArray
from mcfit.chain.record import PriorRecord
from mcfit.chain.stored import StoredChain
from mcfit.errors import listing
from mcfit.rounding import percent, plus_minus, rounded

Note = dict[str, Any]

# Chains stuck in separate modes have an ESS near 0, yet a wide enough gap between them is still real.
_MIN_ESS_FOR_MODES = 200
# With fewer effective draws, the width of the posterior and its density at a bound are guesses.
_MIN_ESS_FOR_SHAPE = 100
# Parameters that switch modes together in this share of draws are described in one note.
_AGREEMENT = 0.95
# A normal posterior is this dense, against its peak, at a bound about one sd away.
_PILED_DENSITY = 0.65
# The shares of the draws over which the density is taken at a bound, and at the peak.
_EDGE_SHARE = 0.05
_PEAK_SHARE = 0.2
# Data that leave this much of the prior's sd carry about half as much information as the prior.
_UNIDENTIFIED_WIDTH = 0.8
# Limits that keep notes readable with hundreds of parameters.
_MOST_MODE_NOTES = 3
_MOST_MODES_SHOWN = 6
_MOST_NAMES_SHOWN = 3


class _View(NamedTuple):
    """A parameter's draws and prior on the scale where its prior is flattest."""

    name: str
    draws: FloatArray  # (point,), in the chain's order
    ordered: Marginal
    bounds: dict[str, float]  # by "lower" and "upper"
    ess: float


def shape_notes(
    chain: StoredChain, ess: FloatArray, explained: set[str]
) -> tuple[list[Note], dict[str, Any]]:
    """Return the notes, and the modes by the parameter that separates them.

    The parameters in `explained` are already known to be unidentified.
    """
    labels: dict[str, NDArray[np.intp]] = {}
    wrapped, unidentified = [], []
    piled: dict[tuple[str, float], list[str]] = {}
    for name, size in zip(chain.names, np.nan_to_num(ess), strict=True):
        view = _view(chain, name, float(size))
        cuts = valleys(view.ordered.values, max(view.ess, _MIN_ESS_FOR_MODES))
        if cuts:
            labels[name] = np.searchsorted(cuts, view.draws, side="right")
        if cuts and _spans_a_turn(chain.about(name)) and _meets_both_bounds(view, cuts):
            wrapped.append(name)
        elif name in explained or view.ess < _MIN_ESS_FOR_SHAPE:
            continue
        elif not cuts and _is_as_wide_as(view, chain.about(name).prior_sd):
            unidentified.append(name)
        else:
            for side in _piled_sides(view):
                piled.setdefault((side, getattr(chain.about(name), side)), []).append(name)
    notes, modes = _multimodal_notes(chain, labels, wrapped, ess)
    if piled:
        notes.append(_at_bound_note(chain, piled))
    if unidentified:
        notes.append(_unidentified_note(unidentified))
    return notes, modes


def _view(chain: StoredChain, name: str, ess: float) -> _View:
    about, draws = chain.about(name), _draws(chain, name)
    bounds = {side: bound for side in ("lower", "upper") if (bound := getattr(about, side)) is not None}
    if about.log_scale and (draws > 0).all():
        draws = np.log(draws)
        bounds = {side: math.log(bound) for side, bound in bounds.items() if bound > 0}
    return _View(name, draws, marginal(draws), bounds, ess)


def _draws(chain: StoredChain, name: str) -> FloatArray:
    """Pool the chains. An angle's circle is cut where it is emptiest, so that no mode is cut in two."""
    draws = chain[name].ravel()
    if not chain.about(name).angle or not 0 < np.ptp(draws) < np.inf:
        return draws
    turned = draws - draws.min()
    counts, edges = np.histogram(turned, 24, (0, math.tau))
    emptiest = counts.size - 1 - counts[::-1].argmin()
    return np.where(turned > edges[emptiest : emptiest + 2].mean(), draws - math.tau, draws)


def _is_as_wide_as(view: _View, prior_sd: float | None) -> bool:
    margin = 1 + 1 / math.sqrt(2 * view.ess)
    return prior_sd is not None and view.ordered.moments()[1] > _UNIDENTIFIED_WIDTH * margin * prior_sd


def _piled_sides(view: _View) -> list[str]:
    if not view.bounds:
        return []
    cells = round(1 / _EDGE_SHARE)
    quantiles = view.ordered.quantiles(np.arange(cells + 1) / cells)
    step = round(_PEAK_SHARE / _EDGE_SHARE)
    span_at_peak = (quantiles[step:] - quantiles[:-step]).min() / step
    inner = {"lower": quantiles[1], "upper": quantiles[-2]}
    margin = math.exp(1 / math.sqrt(_EDGE_SHARE * view.ess))
    return [
        side
        for side, bound in view.bounds.items()
        if abs(inner[side] - bound) * _PILED_DENSITY * margin < span_at_peak
    ]


def _spans_a_turn(about: PriorRecord) -> bool:
    """Tell whether the prior runs once round a circle, in radians or degrees."""
    if about.lower is None or about.upper is None:
        return False
    return any(math.isclose(about.upper - about.lower, turn, rel_tol=0.005) for turn in (math.tau, 360))


def _meets_both_bounds(view: _View, cuts: list[float]) -> bool:
    values = view.ordered.values
    outer_modes = {"lower": values[values < cuts[0]], "upper": values[values >= cuts[-1]][::-1]}
    return all(
        abs(mode[0] - view.bounds.get(side, math.inf)) < mode.std() for side, mode in outer_modes.items()
    )


def _multimodal_notes(
    chain: StoredChain, labels: dict[str, NDArray[np.intp]], wrapped: list[str], ess: FloatArray
) -> tuple[list[Note], dict[str, Any]]:
    notes: list[Note] = []
    modes = {}
    waiting = sorted(labels, key=lambda name: (name not in wrapped, -labels[name].max()))
    while waiting and len(notes) < _MOST_MODE_NOTES:
        lead = waiting[0]
        names = [name for name in waiting if _follows(labels[name], labels[lead])]
        waiting = [name for name in waiting if name not in names]
        modes[lead] = _describe_modes(chain, labels[lead])
        if lead in wrapped:
            advice = (
                f'This looks like one peak cut in two by the ends of the prior: use "{lead}: angle" '
                "(in radians), which joins them."
            )
        elif ess[chain.names.index(lead)] >= _MIN_ESS_FOR_SHAPE:
            advice = "Report each mode, or narrow the prior if you can rule some out."
        else:
            advice = "The chains seldom crossed between modes, so the weights are unreliable."
        message = (
            f"{_modes_in_words(names, modes[lead])} The overall mean and sd describe no one mode. {advice}"
        )
        notes.append({"kind": "multimodal", "message": message, "parameters": names})
    if waiting:
        message = f"There are also separate modes in {listing(waiting)}. The trace plot shows them."
        notes.append({"kind": "multimodal", "message": message, "parameters": waiting})
    return notes, modes


def _follows(labels: NDArray[np.intp], lead: NDArray[np.intp]) -> bool:
    """Tell whether knowing the mode of `lead` all but settles the mode in `labels`."""
    count = labels.max() + 1
    together = np.bincount(lead * count + labels, minlength=(lead.max() + 1) * count).reshape(-1, count)
    # Measured against guessing the heaviest mode, which is nearly always right when the others are light.
    wrong_guesses = labels.size - together.sum(axis=0).max()
    return bool(labels.size - together.max(axis=1).sum() <= (1 - _AGREEMENT) * wrong_guesses)


def _describe_modes(chain: StoredChain, labels: NDArray[np.intp]) -> list[dict[str, Any]]:
    members = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    members.sort(key=len, reverse=True)
    modes: list[dict[str, Any]] = [{"weight": len(rows) / labels.size, "parameters": {}} for rows in members]
    for name in chain.names:
        draws = _draws(chain, name)
        for mode, rows in zip(modes, members, strict=True):
            mean, sd = mean_and_sd(draws[rows])
            mode["parameters"][name] = {"mean": mean, "sd": sd}
    return modes


def _modes_in_words(names: list[str], modes: list[dict[str, Any]]) -> str:
    places = [
        f"{percent(mode['weight'])} at "
        + ", ".join(
            f"{name} = {plus_minus(*mode['parameters'][name].values())}" for name in names[:_MOST_NAMES_SHOWN]
        )
        for mode in modes[:_MOST_MODES_SHOWN]
    ]
    if lighter := modes[_MOST_MODES_SHOWN:]:
        places.append(f"{percent(sum(mode['weight'] for mode in lighter))} in {len(lighter)} more")
    subject = listing(names, _MOST_NAMES_SHOWN)
    return f"The posterior of {subject} has {len(modes)} separate modes: {'; '.join(places)}."


def _at_bound_note(chain: StoredChain, piled: dict[tuple[str, float], list[str]]) -> Note:
    places = [
        f"{listing(names, _MOST_NAMES_SHOWN)} at the {side} bound {rounded(bound)}"
        for (side, bound), names in piled.items()
    ]
    if len(places) > _MOST_NAMES_SHOWN:
        places[_MOST_NAMES_SHOWN:] = [f"others at {len(places) - _MOST_NAMES_SHOWN} more bounds"]
    names = list(dict.fromkeys(name for names in piled.values() for name in names))
    message = (
        f"The posterior piles up against the edge of the prior: {'; '.join(places)}. Widen the prior. "
        "If the bound is physical, quote a one-sided limit rather than the mean and sd."
    )
    if any(_spans_a_turn(chain.about(name)) for name in names):
        message += ' For a phase in radians, use the prior "angle", which has no edge.'
    return {"kind": "at_bound", "message": message, "parameters": names}


def _unidentified_note(names: list[str]) -> Note:
    message = (
        f"The data say little about {listing(names)}: the posterior is about as wide as the prior, so the "
        "result mostly repeats the prior. Unless that is intended, fix the value, simplify the model, "
        "or add data that depend on it."
    )
    return {"kind": "unidentified", "message": message, "parameters": names}
