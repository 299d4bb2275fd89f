"""Notes on the posterior's shape: several modes, heavy tails, a cut by the prior, a limit, or no update."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mcfit.analysis.modes import Split, flattest, on_flattest_scale
from mcfit.analysis.notes import config_lines
from mcfit.analysis.statistics import MarginalDraws, marginal
from mcfit.chain.record import PriorRecord
from mcfit.chain.stored import StoredChain
from mcfit.errors import listing
from mcfit.records import Mode, Note
from mcfit.rounding import percent, plus_minus, rounded

# With fewer effective draws, the width of the posterior, its tails and its density at a bound are guesses.
_MIN_ESS = 100
# Draws pile up at a bound if their density there is this share of the peak's: a normal's at about one sd.
_PILED_DENSITY = 0.65
# A scale that reaches a bound is measured only from the other side if its 95% interval spans this factor.
_RUNAWAY_FACTOR = 10
# Parameters with this correlation run away together, and the nearest bound stops them all.
_TIED = 0.9
_COMPARED_DRAWS = 1000
# The shares of the draws over which the density is taken at a bound, and at the peak.
_EDGE_SHARE = 0.05
_PEAK_SHARE = 0.2
# Data that leave this much of the prior's sd carry about half as much information as the prior.
_UNIDENTIFIED_WIDTH = 0.8
# A variance that rests on fewer draws than this leaves the sd uncertain by a tenth or more.
_FEWEST_IN_VARIANCE = 30
# Below this kurtosis, that is the fault of a short run and not of the tails. A normal's is 3.
_HEAVY_KURTOSIS = 20
# Far draws mislead only if they raise the sd to this many half-widths of the central 68%.
_INFLATED_SD = 1.75
# Limits that keep notes readable with hundreds of parameters.
_MOST_MODE_NOTES = 3
_MOST_MODES_SHOWN = 6
_MOST_NAMES_SHOWN = 3


@dataclass(eq=False, repr=False)
class ShapeFacts:
    """What these notes look at."""

    chain: StoredChain
    marginals: Mapping[str, MarginalDraws]  # of the parameters and the derived values
    flat: Mapping[str, MarginalDraws]  # of the parameters, each on the scale where its prior is flattest
    ess: Mapping[str, float]  # of the parameters
    splits: list[Split]
    modes: Mapping[str, list[Mode]]

    @cached_property
    def judged(self) -> dict[str, MarginalDraws]:
        """The parameters that can be set against their priors, as in `flat`."""
        if self.chain.run.is_prior_only:
            return {}
        notes = [note for note in self.chain.record.notes if note["kind"] == "unidentified"]
        explained = {name for note in notes for name in note.get("parameters") or ()}
        explained |= {split.separated[0] for split in self.splits if _is_cut_in_two(self.chain, split)}
        names = [name for name, ess in self.ess.items() if ess >= _MIN_ESS and name not in explained]
        return {name: self.flat[name] for name in names}

    @cached_property
    def limited(self) -> dict[str, bool]:
        """The parameters that the data limit on one side only, and whether that limit is the lower one."""
        wide = [
            name
            for name, one in self.judged.items()
            if self.chain.about(name).log_scale and np.ptp(one.interval(0.95)) > math.log(_RUNAWAY_FACTOR)
        ]
        if not wide:
            return {}
        names = list(self.judged)
        limited: dict[str, bool] = {}
        kept = slice(None, None, math.ceil(self.chain.log_posterior.size / _COMPARED_DRAWS))
        draws = np.array([flattest(self.chain, name)[kept] for name in names])
        scores = (draws - draws.mean(axis=1, keepdims=True)) / draws.std(axis=1, keepdims=True)
        for name, own in zip(names, scores, strict=True):
            if len(sides := _level_sides(self.judged[name], _bounds(self.chain.about(name)))) == 1:
                correlations = zip(names, (scores @ own / len(own)).tolist(), strict=True)
                tied = {other: each > 0 for other, each in correlations if abs(each) > _TIED}
                if tied.keys() & wide:
                    limited |= {other: rises == (sides == ["upper"]) for other, rises in tied.items()}
        return limited

    @cached_property
    def like_their_priors(self) -> list[str]:
        separated = {name for split in self.splits for name in split.separated}
        return [
            name
            for name, one in self.judged.items()
            if name not in separated
            and name not in self.limited
            and (prior_sd := self.chain.about(name).prior_sd) is not None
            and one.moments[1] > _UNIDENTIFIED_WIDTH * (1 + 1 / math.sqrt(2 * self.ess[name])) * prior_sd
        ]


def multimodal(shape: ShapeFacts) -> Iterator[Note]:
    splits = sorted(shape.splits, key=lambda split: not _is_cut_in_two(shape.chain, split))
    # Many splits, as when each group has its own, share one note.
    told = splits if len(splits) <= _MOST_MODE_NOTES else splits[:1]
    for split in told:
        lead = split.separated[0]
        if _is_cut_in_two(shape.chain, split):
            advice = (
                "This looks like one peak cut in two by the ends of the prior. In radians, this prior joins "
                f"them:\npriors:\n  {_prior_key(shape.chain, lead)}: angle"
            )
        elif shape.ess[lead] >= _MIN_ESS:
            advice = "Report each mode, or narrow the prior if you can rule some out."
        else:
            advice = "The chains seldom crossed between modes, so the weights are unreliable."
        message = f"{_modes_in_words(split.separated, shape.modes[lead])} An average describes none. {advice}"
        yield Note(kind="multimodal", message=message, parameters=split.separated)
    if names := [name for split in splits[len(told) :] for name in split.separated]:
        message = f"There are also separate modes in {listing(names)}, which vary apart from one another."
        yield Note(kind="multimodal", message=message, parameters=names)


def _modes_in_words(names: list[str], modes: list[Mode]) -> str:
    def place(mode: Mode) -> str:
        shown = {name: mode["parameters"][name] for name in names[:_MOST_NAMES_SHOWN]}
        return ", ".join(f"{name} = {plus_minus(each['mean'], each['sd'])}" for name, each in shown.items())

    places = [f"{percent(mode['weight'])} at {place(mode)}" for mode in modes[:_MOST_MODES_SHOWN]]
    if lighter := modes[_MOST_MODES_SHOWN:]:
        places.append(f"{percent(sum(mode['weight'] for mode in lighter))} in {len(lighter)} more")
    subject = listing(names, _MOST_NAMES_SHOWN)
    return f"The posterior of {subject} has {len(modes)} separate modes: {'; '.join(places)}."


def _prior_key(chain: StoredChain, name: str) -> str:
    """Return the key under `priors` that gives a parameter its prior: A[sample] for A[WT]."""
    family = chain.about(name).family
    keys = (key for key in chain.record.config.get("priors") or () if key.startswith(f"{family}["))
    return next(keys, name) if family else name


def _bounds(about: PriorRecord) -> dict[str, float]:
    """Return the prior's bounds on its flattest scale, by side."""
    bounds = {"lower": about.lower, "upper": about.upper}
    return {
        side: float(on_flattest_scale(about, np.array(bound)))
        for side, bound in bounds.items()
        if bound is not None and (bound or not about.log_scale)
    }


def _spans_a_turn(about: PriorRecord) -> bool:
    """Tell whether the prior runs once round a circle, in radians or degrees."""
    if about.lower is None or about.upper is None:
        return False
    return any(math.isclose(about.upper - about.lower, turn, rel_tol=0.005) for turn in (math.tau, 360))


def _is_cut_in_two(chain: StoredChain, split: Split) -> bool:
    """Tell whether a phase has a mode against each end of its prior."""
    about = chain.about(split.separated[0])
    if not _spans_a_turn(about):
        return False
    values, bounds = np.sort(flattest(chain, split.separated[0])), _bounds(about)
    outer = {"lower": values[values < split.cuts[0]], "upper": values[values >= split.cuts[-1]][::-1]}
    return all(abs(mode[0] - bounds.get(side, math.inf)) < mode.std() for side, mode in outer.items())


def at_bound(shape: ShapeFacts) -> Iterator[Note]:
    chain = shape.chain
    piled: dict[tuple[str, float], list[str]] = {}
    for name, one in shape.judged.items():
        if name not in shape.like_their_priors and name not in shape.limited:
            for side in _piled_sides(one, _bounds(chain.about(name)), shape.ess[name]):
                piled.setdefault((side, getattr(chain.about(name), side)), []).append(name)
    if not piled:
        return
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
    elif priors := _wider_priors(chain, piled):
        message += config_lines("", {}, priors)
    yield Note(kind="at_bound", message=message, parameters=names)


def _wider_priors(chain: StoredChain, piled: Mapping[tuple[str, float], list[str]]) -> dict[str, str]:
    """Move each end of a uniform prior that the draws pile against. An end at 0 or 1 is likely physical."""
    ends: dict[str, dict[str, float]] = {}
    wider = {}
    for (side, bound), names in piled.items():
        for name in names if bound not in (0, 1) else ():
            about, key = chain.about(name), _prior_key(chain, name)
            kind = str((chain.record.config.get("priors") or {}).get(key)).partition("(")[0]
            if kind not in ("uniform", "loguniform") or about.lower is None or about.upper is None:
                continue
            direction = 1 if side == "upper" else -1
            moved = bound + 3 * direction * (about.upper - about.lower)
            if kind == "loguniform":
                moved = bound * 100.0 ** math.copysign(1, direction * bound)
            own = ends.setdefault(key, {"lower": about.lower, "upper": about.upper})
            own[side] = moved if moved * bound > 0 else 0
            wider[key] = f"{kind}({own['lower']:.12g}, {own['upper']:.12g})"
    return wider


def _piled_sides(one: MarginalDraws, bounds: Mapping[str, float], ess: float) -> list[str]:
    if not bounds:
        return []
    cells = round(1 / _EDGE_SHARE)
    quantiles = one.quantiles(np.arange(cells + 1) / cells)
    step = round(_PEAK_SHARE / _EDGE_SHARE)
    span_at_peak = (quantiles[step:] - quantiles[:-step]).min() / step
    inner = {"lower": quantiles[1], "upper": quantiles[-2]}
    margin = math.exp(1 / math.sqrt(_EDGE_SHARE * ess))
    return [
        side
        for side, bound in bounds.items()
        if abs(inner[side] - bound) * _PILED_DENSITY * margin < span_at_peak
    ]


def _level_sides(one: MarginalDraws, bounds: Mapping[str, float]) -> list[str]:
    """List the bounds that the density reaches without falling by half over its last few per cent."""
    tails = {"lower": one.quantiles([0.01, 0.03]), "upper": one.quantiles([0.99, 0.97])}
    return [side for side, bound in bounds.items() if abs(bound - tails[side][0]) < np.ptp(tails[side])]


def only_a_limit(shape: ShapeFacts) -> Iterator[Note]:
    def limit(name: str, is_lower: bool) -> str:
        value, median = marginal(shape.chain[name]).quantiles([0.05 if is_lower else 0.95, 0.5])
        return f"{name} {'>' if is_lower else '<'} {rounded(value, min(abs(value), abs(median - value)))}"

    if shape.limited:
        limits = [limit(*each) for each in shape.limited.items()]
        message = (
            f"The data give only a limit: {listing(limits)} (95%). Values as far as the prior's other bound "
            "fit too, so that bound sets the mean, the sd and the other end of the interval. Quote the limit."
        )
        yield Note(kind="only_a_limit", message=message, parameters=list(shape.limited))


def unidentified(shape: ShapeFacts) -> Iterator[Note]:
    if names := shape.like_their_priors:
        message = (
            f"The data say little about {listing(names)}: the posterior is about as wide as the prior, so "
            "the result mostly repeats the prior. Unless that is intended, fix the value, simplify the "
            "model, or add data that depend on it."
        )
        yield Note(kind="unidentified", message=message, parameters=names)


def heavy_tails(shape: ShapeFacts) -> Iterator[Note]:
    if min(shape.ess.values()) < _MIN_ESS:
        return
    in_modes = {name for split in shape.splits for name in split.differing}
    if names := [name for name, one in shape.marginals.items() if name not in in_modes and is_unsettled(one)]:
        message = (
            f"The mean and sd of {listing(names)} rest on a few far draws, so they change from run to run, "
            "and may not exist. Quote the median and the interval, which are sound."
        )
        yield Note(kind="heavy_tails", message=message, parameters=names)


def is_unsettled(one: MarginalDraws) -> bool:
    """Tell whether a few draws make up most of the variance, as they always do if it is infinite."""
    mean, sd = one.moments
    if not 0 < sd < math.inf:
        return False
    squares = ((one.values - mean) / sd) ** 2
    shares = squares * (1 / len(squares) if one.weights is None else one.weights)
    if shares @ squares < _HEAVY_KURTOSIS or sd < _INFLATED_SD * np.ptp(one.quantiles([0.16, 0.84])) / 2:
        return False
    # A draw that a chain repeated counts once. A few values that are all repeated are a count, not a tail.
    distinct = np.flatnonzero(np.append(True, one.values[1:] != one.values[:-1]))
    shares = np.add.reduceat(shares, distinct)
    return len(distinct) >= _MIN_ESS and bool(shares.sum() ** 2 < _FEWEST_IN_VARIANCE * (shares @ shares))


FINDERS = [multimodal, at_bound, only_a_limit, unidentified, heavy_tails]


def shape_notes(shape: ShapeFacts) -> list[Note]:
    return [note for find in FINDERS for note in find(shape)]
