"""Choosing among aliases: on evenly spaced data, endless frequencies fit exactly as well."""

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from mcfit.api.widening import CLEARLY_BETTER, estimates, scale_names
from mcfit.errors import McfitError
from mcfit.model.model import Model
from mcfit.model.posterior import Posterior

Optimum = dict[str, Any]


def slowest_alias(
    model: Model, optimum: Optimum, names: Collection[str], refit: Callable[[str, str], Optimum]
) -> Optimum:
    """Prefer a fit below the Nyquist frequency unless it is clearly worse. `refit` changes one prior."""
    posterior, periods = Posterior(model), scale_names(model)
    # Every parameter of a Python function counts as oscillating.
    oscillating = [] if model.python_calls else np.flatnonzero(posterior.space.oscillating).tolist()
    for index in oscillating:
        name, values = model.names[index], estimates(model, optimum)[0]
        if name not in names or posterior.space.periodic[index]:
            continue
        for prior in _resolved_priors(model, name in periods):
            try:
                rival = refit(name, prior)
            except McfitError:
                continue
            before, after = posterior(np.array([values, estimates(model, rival)[0]]))
            if after > before - CLEARLY_BETTER:
                optimum = rival
                break
    return optimum


def _resolved_priors(model: Model, is_period: bool) -> list[str]:
    """List the ranges that the rows can resolve, narrowest first, in cycles and in radians."""
    (dataset,) = model.datasets
    columns = [np.unique(dataset.frame.table.numbers(name)) for name in dataset.inputs]
    limits = sorted(
        (half_turn / float(np.median(np.diff(column))), float(np.ptp(column)))
        for column in columns
        if len(column) > 2
        for half_turn in (0.5, math.pi)
    )
    return [
        f"loguniform({1 / highest}, {100 * span})" if is_period else f"uniform(0, {highest})"
        for highest, span in limits
    ]
