"""A chain's statistics, diagnostics, verdict and notes, as plain values ready for JSON."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mcfit.analysis.notes.shape import shape_notes
from mcfit.analysis.notes.tuning import burn_in_notes, proposal_widths_notes
from mcfit.analysis.notes.verdict import judge
from mcfit.analysis.statistics import Marginal, correlation_matrix, marginal, weighted_diagnostics
from mcfit.arrays import FloatArray
from mcfit.chain.stored import StoredChain, Weighted
from mcfit.diagnostics import Diagnostics, diagnose, weight_ess
from mcfit.errors import InputError
from mcfit.records import plain

DEFAULT_INTERVAL = 0.95

_RUN_FIELDS = (
    *("method", "acceptance", "evaluations", "seconds", "iterations", "burn", "thin"),
    *("stopped", "ess_goal", "log_bound", "divergences"),
)


def interval_of(chain: StoredChain, interval: float | None = None) -> float:
    """Return the probability inside intervals: the one asked for, or else the run's."""
    if interval is None:
        interval = chain.record.interval or DEFAULT_INTERVAL
    if not 0 < interval < 1:
        raise InputError(f"The interval is a probability between 0 and 1, such as 0.68, not {interval:g}.")
    return interval


def summarize(
    chain: StoredChain,
    interval: float | None = None,
    hdi: bool = False,
    extra: Mapping[str, FloatArray] | None = None,
    diagnostics: Diagnostics | None = None,
) -> dict[str, Any]:
    """Summarise a chain, with None for every number that is undefined or does not apply.

    `interval` is the probability inside each interval, by default the run's; `hdi` makes it the shortest.
    `extra` adds derived values, each evaluated at `chain.sample().values` or given as (chain, draw).
    `diagnostics` saves diagnosing `chain.draws` again; importance sampling ignores it.
    """
    interval = interval_of(chain, interval)
    sample = chain.sample()
    marginals = [marginal(column, sample.weights) for column in sample.values.T]
    if chain.weighted:
        diagnostics = weighted_diagnostics(marginals)
    elif diagnostics is None:
        diagnostics = diagnose(chain.draws)
    verdict = judge(chain, diagnostics)
    notes, modes = _notes(chain, diagnostics)
    correlation = correlation_matrix(*sample)
    rows = np.where(np.isnan(correlation), np.array(None), correlation).tolist()
    return {
        "converged": verdict.converged,
        "verdict": verdict.line,
        "parameters": {
            name: _statistics(one, Diagnostics(*(field[[index]] for field in diagnostics)), interval, hdi)
            for index, (name, one) in enumerate(zip(chain.names, marginals, strict=True))
        },
        "derived": {
            name: _derived_statistics(chain, values, sample.weights, interval, hdi)
            for name, values in _derived_values(chain, extra or {}).items()
        },
        "interval": interval,
        "hdi": hdi,
        "correlation": {
            name: dict(zip(chain.names, row, strict=True))
            for name, row in zip(chain.names, rows, strict=True)
        },
        "least_squares": plain(chain.record.least_squares),
        "fit": plain(chain.record.fit),
        "log_evidence": plain(chain.run.log_evidence) if verdict.converged else None,
        "sampler": _sampler(chain, verdict.pareto_k),
        "modes": plain(modes),
        "notes": plain([*verdict.notes, *notes]),
    }


def _statistics(one: Marginal, diagnostics: Diagnostics, interval: float, hdi: bool) -> dict[str, Any]:
    mean, sd = one.moments()
    lower, upper = one.interval(interval, hdi)
    median = one.quantiles([0.5])[0]
    quality = {key: getattr(diagnostics, key)[0] for key in ("mcse_mean", "ess_bulk", "ess_tail", "r_hat")}
    return plain({"mean": mean, "sd": sd, "median": median, "lower": lower, "upper": upper, **quality})


def _derived_values(chain: StoredChain, extra: Mapping[str, FloatArray]) -> dict[str, NDArray[Any]]:
    stored = chain.weighted.derived if chain.weighted else None
    values = {
        name: chain[name] if stored is None else stored[:, index]
        for index, name in enumerate(chain.derived_names)
    }
    for name in extra:
        if name in chain:
            raise InputError(f'The chain already has "{name}". Give the new value another name.')
    return values | {name: np.asarray(array) for name, array in extra.items()}


def _derived_statistics(
    chain: StoredChain, given: NDArray[Any], weights: FloatArray | None, interval: float, hdi: bool
) -> dict[str, Any]:
    """Add `undefined`, the share of draws left out as NaN, and `condition`, for a mean that is a chance."""
    values = given.astype(np.float64)
    if weights is not None and values.ndim < 2:
        one = marginal(np.broadcast_to(values, weights.shape), weights)
        diagnostics = weighted_diagnostics([one])
    else:
        shape = chain.log_posterior.shape
        values = np.broadcast_to(values, shape) if values.size == 1 else values.reshape(shape)
        one = marginal(values)
        diagnostics = _diagnose_derived(chain, values, one)
    statistics = _statistics(one, diagnostics, interval, hdi)
    if statistics["sd"] == 0:
        statistics.update(mcse_mean=0.0, ess_bulk=None, ess_tail=None, r_hat=None)
    is_binary = bool(statistics["sd"]) and bool(((one.values == 0) | (one.values == 1)).all())
    return {**statistics, "undefined": one.undefined, "condition": is_binary or given.dtype == np.bool_}


def _diagnose_derived(chain: StoredChain, values: FloatArray, one: Marginal) -> Diagnostics:
    mean, sd = one.moments()
    if chain.weighted:
        ess = _resampled_ess(chain.weighted, chain.log_posterior.size) * (1 - one.undefined) or math.nan
        return Diagnostics(*np.array([[math.nan], [ess], [math.nan], [sd / math.sqrt(ess)]]))
    # Undefined draws set to the mean add nothing to its error, and keep the chains in step.
    diagnostics = diagnose(np.where(np.isfinite(values), values, mean)[:, :, None])
    share = 1 - one.undefined or math.nan
    return Diagnostics(
        diagnostics.r_hat,
        diagnostics.ess_bulk * share,
        diagnostics.ess_tail * share,
        diagnostics.mcse_mean / share,
    )


def _resampled_ess(weighted: Weighted, count: int) -> float:
    """Return the worth of draws resampled from weights, which carry the errors of both steps."""
    ess = weight_ess(weighted.log_weights)
    return ess * count / (ess + count) if count else 0.0


def _notes(chain: StoredChain, diagnostics: Diagnostics) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    from_model: list[Any] = list(chain.record.notes)
    tuning = [*proposal_widths_notes(chain), *burn_in_notes(chain)]
    # The shape of draws that are still on their way says nothing of the posterior's.
    is_drifting = any(note["kind"] == "burn_in" for note in tuning)
    if chain.run.sampler == "prior" or is_drifting or not chain.draws.size:
        return [*tuning, *from_model], {}
    explained = {
        name for note in from_model if note["kind"] == "unidentified" for name in note.get("parameters") or ()
    }
    ess = (
        np.full(len(chain.names), _resampled_ess(chain.weighted, chain.log_posterior.size))
        if chain.weighted
        else diagnostics.ess_bulk
    )
    shape, modes = shape_notes(chain, ess, explained)
    return [*tuning, *shape, *from_model], modes


def _sampler(chain: StoredChain, pareto_k: float | None) -> dict[str, Any]:
    run = chain.run
    chains, draws, _ = chain.draws.shape
    identity = {"name": run.sampler, "seed": chain.record.seed, "chains": chains, "draws": draws}
    return plain({**identity, **{key: getattr(run, key) for key in _RUN_FIELDS}, "pareto_k": pareto_k})
