"""Judge every sampler's draws alike. Draws here are (parameter, chain, draw)."""

import numpy as np
from arviz_stats.base import array_stats

ESS = 4000
LEVELS = [0.025, 0.16, 0.5, 0.84, 0.975]


def least_ess(draws: np.ndarray) -> float:
    # arviz-stats takes draws of a tiny span for constant.
    scaled = draws / draws.std(axis=(1, 2), keepdims=True)
    return float(np.nan_to_num(array_stats.ess(scaled, method="bulk"), nan=1).min())


def reference_from(names: list[str], draws: np.ndarray) -> dict:
    quantiles = np.quantile(draws, LEVELS, axis=(1, 2)).T.tolist()
    parameters = {name: {"quantiles": values} for name, values in zip(names, quantiles, strict=True)}
    return {"levels": LEVELS, "parameters": parameters}


def fault(reference: dict, names: list[str], draws: np.ndarray, ess: float) -> str:
    """Name a reference quantile that is five standard errors from its level in the draws, if one is."""
    values = dict(zip(names, draws, strict=True))
    if components := reference.get("exchangeable"):
        order = np.argsort([values[first] for first, *_ in components], axis=0)
        for alike in zip(*components, strict=True):
            ordered = np.take_along_axis(np.array([values[name] for name in alike]), order, axis=0)
            values.update(zip(alike, ordered, strict=True))
    levels = np.array(reference["levels"])
    allowed = 5 * np.sqrt(levels * (1 - levels) / min(ess, ESS)) + 0.005  # the reference has an error too
    for name, expected in reference["parameters"].items():
        for level, quantile, slack in zip(levels, expected["quantiles"], allowed, strict=True):
            if abs((share := np.mean(values[name] < quantile)) - level) > slack:
                return f"{share:.1%} of the draws of {name} are below its {level:.1%} quantile"
    return ""
