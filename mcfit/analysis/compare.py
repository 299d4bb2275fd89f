"""Models side by side: by their evidence, and by how well they predict rows left out."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mcfit.analysis.explained import Named, check_same_observations, in_order
from mcfit.analysis.precomputed import cross_validation
from mcfit.analysis.summary import summarize
from mcfit.arrays import FloatArray
from mcfit.chain.restore import is_prior_only, model_of
from mcfit.chain.stored import StoredChain
from mcfit.diagnostics import normalised_weights, pareto_threshold
from mcfit.errors import InputError, listing
from mcfit.model.model import Model
from mcfit.records import plain

FIELDS = (
    *("model", "converged", "log_evidence", "log_evidence_error"),
    *("log_bayes_factor", "log_bayes_factor_error", "bayes_factor", "prior", "probability"),
    *("elpd_loo", "elpd_loo_se", "elpd_difference", "elpd_difference_se", "p_loo"),
    *("pareto_k_max", "pareto_k_high"),
)

Row = dict[str, Any]


class _Entry(NamedTuple):
    row: Row
    elpd: FloatArray | None
    notes: list[dict[str, str]]


def compare(
    chains: Sequence[tuple[str, StoredChain]], prior: Sequence[float] | None = None
) -> dict[str, Any]:
    """Return a row of FIELDS for each named chain, and notes. `prior` weighs the models."""
    weights = _prior_probabilities(prior, len(chains))
    models = [_model(name, chain) for name, chain in chains]
    for other in models[1:]:
        check_same_observations(models[0], other)
    entries = [_entry(name, chain, named.model) for (name, chain), named in zip(chains, models, strict=True)]
    rows = [entry.row | {"prior": weight} for entry, weight in zip(entries, weights, strict=True)]
    _add_bayes_factors(rows)
    _add_differences(rows, [entry.elpd for entry in entries])
    notes = [note for entry in entries for note in entry.notes] + _general_notes(rows, models)
    return plain({"models": rows, "notes": notes})


def _prior_probabilities(prior: Sequence[float] | None, count: int) -> FloatArray:
    weights = np.ones(count) if prior is None else np.array(prior, dtype=np.float64)
    if len(weights) != count or not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError(f"--prior needs {count} probabilities, one for each chain, none of them negative.")
    return weights / weights.sum()


def _model(name: str, chain: StoredChain) -> Named:
    if is_prior_only(chain):
        raise InputError(f"{name} holds draws from the priors alone. Run the fit without --prior-only.")
    if not chain.draws.size:
        raise InputError(f"{name} has no draws yet. Continue the run with --resume.")
    try:
        return Named(name, model_of(chain))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _note(kind: str, message: str) -> dict[str, str]:
    return {"kind": kind, "message": message}


def _at_bound(name: str, parameters: Sequence[str]) -> dict[str, str]:
    message = (
        f"{name} piles up against the edge of the prior in {listing(parameters)}. Unless that bound is "
        "physical, it handicaps the model in both scores: widen it and fit again."
    )
    return _note("at_bound", message)


def _entry(name: str, chain: StoredChain, model: Model) -> _Entry:
    summary = summarize(chain)
    row: Row = dict.fromkeys(FIELDS) | {"model": name, "converged": summary["converged"]}
    notes = [_at_bound(name, note["parameters"]) for note in summary["notes"] if note["kind"] == "at_bound"]
    evidence = chain.run.log_evidence
    if not row["converged"]:
        message = f"{name} has not converged, so it has no evidence and its LOO is unreliable."
        notes.append(_note("not_converged", message))
    elif evidence is None:
        notes.append(_note("no_evidence", f"{name} has no evidence: {_why_no_evidence(chain, model)}"))
    else:
        row |= {"log_evidence": evidence["value"], "log_evidence_error": evidence["error"]}
    return _with_loo(_Entry(row, None, notes), chain, model)


def _why_no_evidence(chain: StoredChain, model: Model) -> str:
    if improper := [f"{prior.name} ({prior.text})" for prior in model.priors if not prior.proper]:
        return f"it has an improper prior on {listing(improper)}. Give proper priors, or go by LOO."
    if chain.run.sampler == "metropolis":
        return 'Metropolis does not estimate it. Use "sampler: auto", or go by LOO.'
    return "the run could not estimate it. Go by LOO."


def _with_loo(entry: _Entry, chain: StoredChain, model: Model) -> _Entry:
    name, numbers = entry.row["model"], in_order(model)
    scores = [score for number in numbers if (score := cross_validation(chain, model, number))]
    if not scores or len(scores) < len(numbers):
        reason = "its Python model's scores were not stored. Finish the run" if numbers else "it has no rows"
        return entry._replace(notes=[*entry.notes, _note("no_loo", f"{name} has no LOO: {reason}.")])
    elpd, in_sample, pareto_k = (np.concatenate([score[field] for score in scores]) for field in range(3))
    places, high, limit = [], 0, math.inf
    for number, score in zip(numbers, scores, strict=True):
        limit = min(limit, pareto_threshold(int(score.draws)))
        if (doubtful := score.pareto_k > limit).any():
            places.append(model.datasets[number].frame.lines_of(doubtful))
            high += int(doubtful.sum())
    row = entry.row | {
        "elpd_loo": elpd.sum(),
        "elpd_loo_se": _error_of_sum(elpd),
        "p_loo": (in_sample - elpd).sum(),
        "pareto_k_max": np.fmax.reduce(pareto_k),
        "pareto_k_high": high,
    }
    message = (
        f"{name}: LOO is unreliable, as Pareto k is above {limit:.2f} at {'; '.join(places)}. The fit leans "
        "heavily on each such row: look for outliers, try student_t noise, or go by the evidence."
    )
    return _Entry(row, elpd, entry.notes + [_note("pareto_k", message)] * bool(high))


def _error_of_sum(values: FloatArray) -> float:
    return math.sqrt(len(values) * values.var(ddof=1)) if len(values) > 1 else math.nan


def _add_bayes_factors(rows: Sequence[Row]) -> None:
    """Set each model against the one with the most evidence."""
    known = [row for row in rows if row["log_evidence"] is not None]
    if len(known) < 2:
        return
    best = max(known, key=lambda row: row["log_evidence"])
    for row in known:
        errors = () if row is best else (row["log_evidence_error"] or 0, best["log_evidence_error"] or 0)
        row["log_bayes_factor"] = row["log_evidence"] - best["log_evidence"]
        row["log_bayes_factor_error"] = math.hypot(*errors)
        row["bayes_factor"] = math.exp(row["log_bayes_factor"])
    if len(known) == len(rows):
        with np.errstate(divide="ignore"):
            log_weights = np.array([row["log_bayes_factor"] + np.log(row["prior"]) for row in rows])
        for row, probability in zip(rows, normalised_weights(log_weights), strict=True):
            row["probability"] = probability


def _add_differences(rows: Sequence[Row], scores: Sequence[FloatArray | None]) -> None:
    """The models err on the same rows, so a difference is known far better than either score."""
    known = [(row, elpd) for row, elpd in zip(rows, scores, strict=True) if elpd is not None]
    if len(known) < 2:
        return
    best = max((elpd for _, elpd in known), key=lambda elpd: np.nan_to_num(elpd.sum(), nan=-np.inf))
    for row, elpd in known:
        row |= {"elpd_difference": (elpd - best).sum(), "elpd_difference_se": _error_of_sum(elpd - best)}


def _general_notes(rows: Sequence[Row], models: Sequence[Named]) -> list[dict[str, str]]:
    datasets = [dataset for named in models for dataset in named.model.datasets]
    noises = [dataset.noise for dataset in datasets if dataset.noise]
    counting = {tuple(d.noise.kind.counts for d in named.model.datasets if d.noise) for named in models}
    cases = {
        "prior_widths": (
            any(row["log_evidence"] is not None for row in rows),
            "Bayes factors depend on the priors' widths: a prior ten times wider than it need be divides its "
            "model's evidence by about ten. LOO hardly depends on them.",
        ),
        "correlated_noise": (
            any(dataset.covariance is not None for dataset in datasets) or any(noise.ar1 for noise in noises),
            "Under correlated noise, LOO predicts each row from all the others, its neighbours included. It "
            "measures filling in a gap, not forecasting, and its standard errors are rough.",
        ),
        "x_error": (
            any(x.population for noise in noises for x in noise.uncertain),
            "With x_error, the evidence and LOO cover the recorded x as well as the response.",
        ),
        "normalisation": (
            any(dataset.noise is None for dataset in datasets),
            "A log_likelihood is taken as typed, so the comparison holds only if it is normalised, with "
            "every constant term.",
        ),
        "counts": (
            len({tuple(sorted(each)) for each in counting if each}) > 1,
            "A probability of counts is set against a density, which is fair only where the scatter is "
            "several counts wide.",
        ),
    }
    return [_note(kind, message) for kind, (applies, message) in cases.items() if applies]
