"""Wide proper priors, in round numbers, around a best fit."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.config.settings import Entry
from mcfit.formula.tree import Node, walk
from mcfit.jobs.init.epochs import Epoch, likely_epochs
from mcfit.model.model import Model
from mcfit.model.names import declare
from mcfit.posterior.posterior import Posterior
from mcfit.rounding import plus_minus, rounded

# A prior reaches as far from the value as zero is, but within these numbers of standard errors. The
# upper limit keeps the position of a narrow peak, or a Unix time, near the data.
_FEWEST_ERRORS = 20
_MOST_ERRORS = 1000
# Where the data do not determine a value, its prior reaches this many times its size.
_UNDETERMINED_REACH = 10
# A noise level's prior runs from this factor below the best fit to this factor above.
_NOISE_FACTOR = 100
# The gain in log likelihood that justifies an odd fit, such as one with a negative lifetime.
CLEARLY_BETTER = 5.0


def declared_name(key: str) -> str:
    return declare(key, Entry("", "the model")).name


def scale_names(model: Model) -> set[str]:
    """Name the parameters that the model divides by, as a lifetime, or takes to a real power, as an EC50."""
    nodes = list(walk(*_curves(model)))
    divisors = [node.arguments[1] for node in nodes if node.operation == "/"]
    bases = [node.arguments[0] for node in nodes if _needs_positive_base(node)]
    factors = set(walk(*divisors, *bases, enter=_is_product))
    return {prior.name for prior in model.priors if prior.leaf in factors}


def _curves(model: Model) -> list[Node]:
    return [dataset.model for dataset in model.datasets if dataset.model]


def _needs_positive_base(node: Node) -> bool:
    if node.operation != "^":
        return False
    exponent = node.arguments[1]
    return exponent.by_point or (exponent.kind == "number" and exponent.label % 1 != 0)


def _is_product(node: Node) -> bool:
    return node.operation in ("*", "/", "square", "sqrt")


def estimates(model: Model, optimum: Mapping[str, Any]) -> tuple[FloatArray, FloatArray]:
    """Return the best values, and their standard errors with NaN for those that have none."""
    values, errors = (
        np.array([optimum["parameters"].get(name, {}).get(field) for name in model.names], dtype=float)
        for field in ("value", "stderr")
    )
    return np.nan_to_num(values), errors


def suggest_priors(
    model: Model, optimum: Mapping[str, Any], keys: Sequence[str], noise_keys: Sequence[str]
) -> dict[str, tuple[str, str]]:
    """Return a prior, and a comment on it, for each of `keys`."""
    (values, errors), posterior = estimates(model, optimum), Posterior(model)
    angles = np.flatnonzero(posterior.space.periodic).tolist()
    epochs = _epochs(posterior, model, values)
    values = _fewest_negatives(posterior, values, angles, epochs)
    scales = scale_names(model)
    priors = {}
    for key in keys:
        name = declared_name(key)
        indices = model.indices_of(name, "")
        comment = _comment(values[indices], errors[indices], posterior.smooth)
        if key in noise_keys:
            text = _noise_prior(values[indices])
        elif set(indices) <= set(angles):
            text = "angle"
        elif epoch := epochs.get(int(indices[0])):
            text = _one_cycle(epoch, values[epoch.position])
            comment = "one cycle in the middle of the data, as every other cycle fits alike"
        else:
            text = _uniform_prior(values[indices], errors[indices], name in scales)
        priors[key] = (text, comment)
    return priors


def _same_density(posterior: Posterior, first: FloatArray, second: FloatArray) -> bool:
    before, after = posterior(np.array([first, second]))
    return bool(np.isfinite(before) and abs(float(before) - float(after)) < 1e-6 * max(1, abs(before)))


def _epochs(posterior: Posterior, model: Model, values: FloatArray) -> dict[int, Epoch]:
    """Find the time origins that can move by a period with no change to the fit."""
    found: dict[int, Epoch] = {}
    for epoch in likely_epochs(model, values):
        # A squared sine repeats after half its period.
        for period in (epoch.period / 2, epoch.period):
            moved = values + period * (np.arange(len(values)) == epoch.position)
            if _same_density(posterior, values, moved):
                found.setdefault(epoch.position, epoch._replace(period=period))
    return found


def _one_cycle(epoch: Epoch, value: float) -> str:
    """In the middle of the data, the origin is best known and least tied to the period."""
    centre = value + epoch.period * round((epoch.middle - value) / epoch.period)
    exponent = math.floor(math.log10(epoch.period)) - 1
    low, high = ((centre + side * epoch.period / 2) / 10.0**exponent for side in (-1, 1))
    return f"uniform({_written(math.ceil(low), exponent)}, {_written(math.floor(high), exponent)})"


def angle_names(model: Model) -> set[str]:
    """Name the parameters that can turn by 2π, but not by a fraction of that, with no change to the fit."""
    posterior = Posterior(model)
    # A frequency repeats too where x is whole, but it multiplies x.
    products = [node for node in walk(*_curves(model)) if _is_product(node) and node.by_row]
    rates = set(walk(*products, enter=_is_product))

    def is_angle(indices: IntArray) -> bool:
        turn = 2 * math.pi * np.isin(np.arange(len(model.names)), indices)
        points = np.where(turn, 1.0, posterior.allowed_samples(32))
        here, whole, part = (posterior(points + share * turn) for share in (0, 1, 1 / 7))
        with np.errstate(invalid="ignore"):
            changed = np.abs(part - here) > 1e-9 * np.abs(here)
            repeats = np.abs(whole - here) < 1e-4 * np.abs(part - here)
        return bool(repeats[changed].sum() > changed.sum() / 2)

    oscillating = [prior for prior in model.priors if posterior.space.oscillating[prior.indices].all()]
    return {prior.name for prior in oscillating if prior.leaf not in rates and is_angle(prior.indices)}


def _fewest_negatives(
    posterior: Posterior, values: FloatArray, angles: Sequence[int], epochs: Mapping[int, Epoch]
) -> FloatArray:
    """Among fits that differ only in signs and phases, choose the one with positive amplitudes."""
    for index in np.flatnonzero(values < 0):
        flipped = values * np.where(np.arange(len(values)) == index, -1, 1)
        candidates = [flipped]
        for angle, (sign, shift) in itertools.product(angles, [(1, math.pi), (-1, math.pi), (-1, 0)]):
            candidates.append(flipped.copy())
            candidates[-1][angle] = sign * values[angle] + shift
        for epoch in epochs.values():
            candidates.append(flipped + epoch.period / 2 * (np.arange(len(values)) == epoch.position))
        values = next((one for one in candidates if _same_density(posterior, values, one)), values)
    values[angles] = (values[angles] + math.pi) % (2 * math.pi) - math.pi
    return values


def _uniform_prior(values: FloatArray, errors: FloatArray, is_scale: bool) -> str:
    sizes = np.abs(values)
    reach = np.clip(sizes, _FEWEST_ERRORS * errors, _MOST_ERRORS * errors)
    # Data without noise give errors of nothing but rounding.
    reach = np.where(errors > 1e-13 * sizes, reach, sizes)
    reach = np.where(np.isfinite(errors), reach, _UNDETERMINED_REACH * sizes)
    reach = np.where(reach > 0, reach, 1.0)
    low, high = (values - reach).min(), (values + reach).max()
    exponent = math.floor(math.log10((high - low) / 2))
    low, high = math.floor(low / 10.0**exponent + 1e-9), math.ceil(high / 10.0**exponent)
    if is_scale or (sizes > _FEWEST_ERRORS * errors).all():
        low, high = max(low, 0) if (values > 0).all() else low, min(high, 0) if (values < 0).all() else high
    return f"uniform({_written(low, exponent)}, {_written(high, exponent)})"


def _noise_prior(values: FloatArray) -> str:
    largest = values.max() if values.max() > 0 else 1.0
    # A level that fits as zero says nothing of its size, so the prior stays within a few more decades.
    low, high = max(values.min(), 1e-3 * largest) / _NOISE_FACTOR, largest * _NOISE_FACTOR
    return (
        f"loguniform({_written(1, math.floor(math.log10(low)))}, {_written(1, math.ceil(math.log10(high)))})"
    )


def _written(digits: int, exponent: int) -> str:
    text = f"{float(f'{digits}e{exponent}'):.15g}"
    short = np.format_float_scientific(float(text), trim="-", exp_digits=1).replace("e+", "e")
    return short if "e" in text or len(text) > len(short) + 2 else text


def _comment(values: FloatArray, errors: FloatArray, is_smooth: bool) -> str:
    # The place of a jump has no standard error, however well it is known.
    if is_smooth and not np.isfinite(errors).all():
        return "the data do not determine this: fix it, or give it a prior from what you know"
    if len(values) > 1:
        error = float(errors.min())
        return f"best fits {rounded(values.min(), error)} to {rounded(values.max(), error)}"
    return f"best fit {plus_minus(values[0], errors[0] if np.isfinite(errors[0]) else None)}"
