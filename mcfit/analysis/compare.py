"""Models side by side: by their evidence, and by how well they predict rows left out."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, NoReturn, cast

import numpy as np

from mcfit.analysis.precomputed import cross_validation
from mcfit.analysis.predict import limit_directions
from mcfit.analysis.summary import summarize
from mcfit.arrays import FloatArray
from mcfit.chain.restore import model_of
from mcfit.chain.stored import StoredChain
from mcfit.diagnostics import normalised_weights, pareto_threshold
from mcfit.errors import InputError, argument, listing
from mcfit.model.dataset import Dataset
from mcfit.model.model import Model
from mcfit.records import Comparison, Note, Scores, plain


class _Entrant(NamedTuple):
    name: str
    chain: StoredChain
    model: Model


def compare(chains: Sequence[tuple[str, StoredChain]], prior: Sequence[float] | None = None) -> Comparison:
    """Score each named chain. `prior` gives the models' probabilities before the data."""
    weights = _prior_probabilities(prior, len(chains))
    entrants = [_entrant(name, chain) for name, chain in chains]
    for other in entrants[1:]:
        _check_same_observations(entrants[0], other)
    rows, scores = [], []
    notes: list[Note] = []
    for entrant, weight in zip(entrants, weights, strict=True):
        row = cast(Scores, dict.fromkeys(Scores.__annotations__) | {"model": entrant.name, "prior": weight})
        notes += _add_evidence(row, entrant)
        elpd, loo_notes = _add_loo(row, entrant)
        rows.append(row)
        scores.append(elpd)
        notes += loo_notes
    _add_bayes_factors(rows)
    _add_differences(rows, scores)
    return plain(Comparison(models=rows, notes=notes + _general_notes(rows, entrants)))


def _prior_probabilities(prior: Sequence[float] | None, count: int) -> FloatArray:
    weights = np.ones(count) if prior is None else np.array(prior, dtype=np.float64)
    if len(weights) != count or not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError(
            f"{argument('prior')} needs {count} probabilities, one for each chain, none of them negative."
        )
    return weights / weights.sum()


def _entrant(name: str, chain: StoredChain) -> _Entrant:
    if chain.run.is_prior_only:
        raise InputError(
            f"{name} holds draws from the priors alone. Run the fit without {argument('prior_only')}."
        )
    if not chain.draws.size:
        raise InputError(f"{name} has no draws yet. Continue the run with {argument('resume')}.")
    try:
        return _Entrant(name, chain, model_of(chain))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _add_evidence(row: Scores, entrant: _Entrant) -> Iterator[Note]:
    """Fill in what the summary has: the verdict, the evidence, AIC and BIC."""
    name, summary = entrant.name, summarize(entrant.chain)
    row["converged"] = summary["converged"]
    if fit := summary["fit"]:
        row["aic"], row["bic"] = fit["aic"], fit["bic"]
    for note in summary["notes"]:
        if note["kind"] == "at_bound":
            message = (
                f"{name} piles up against the edge of the prior in {listing(note['parameters'])}. Unless "
                "that bound is physical, it handicaps the model in every score: widen it and fit again."
            )
            yield Note(kind="at_bound", message=message)
    if not summary["converged"]:
        message = f"{name} has not converged, so it has no evidence and its LOO is unreliable."
        yield Note(kind="not_converged", message=message)
    elif evidence := summary["log_evidence"]:
        row["log_evidence"], row["log_evidence_error"] = evidence["value"], evidence["error"]
    else:
        message = f"{name} has no evidence: {_why_no_evidence(entrant.chain, entrant.model)}"
        yield Note(kind="no_evidence", message=message)


def _why_no_evidence(chain: StoredChain, model: Model) -> str:
    if improper := [f"{prior.name} ({prior.text})" for prior in model.priors if not prior.proper]:
        return f"it has an improper prior on {listing(improper)}. Give proper priors, or go by LOO."
    if chain.run.sampler == "metropolis":
        return 'Metropolis does not estimate it. Use "sampler: auto", or go by LOO.'
    return "the run could not estimate it. Go by LOO."


def _add_loo(row: Scores, entrant: _Entrant) -> tuple[FloatArray | None, list[Note]]:
    """Fill in the cross-validation, and return each row's score, with notes."""
    name, chain, model = entrant
    numbers = _in_order(model)
    scores = [score for number in numbers if (score := cross_validation(chain, model, number))]
    if not scores or len(scores) < len(numbers):
        reason = "its Python model's scores were not stored. Finish the run" if numbers else "it has no rows"
        return None, [Note(kind="no_loo", message=f"{name} has no LOO: {reason}.")]
    elpd, in_sample, pareto_k = (np.concatenate([score[field] for score in scores]) for field in range(3))
    places, high, limit = [], 0, math.inf
    for number, score in zip(numbers, scores, strict=True):
        limit = min(limit, pareto_threshold(int(score.draws)))
        if (doubtful := score.pareto_k > limit).any():
            places.append(model.datasets[number].frame.table.places(doubtful))
            high += int(doubtful.sum())
    row["elpd_loo"], row["elpd_loo_se"] = elpd.sum(), _error_of_sum(elpd)
    row["p_loo"] = (in_sample - elpd).sum()
    row["pareto_k_max"] = np.fmax.reduce(pareto_k)
    row["pareto_k_high"] = high
    message = (
        f"{name}: LOO is unreliable, as Pareto k is above {limit:.2f} at {'; '.join(places)}. The fit leans "
        "heavily on each such row: look for outliers, try student_t noise, or go by the evidence."
    )
    return elpd, [Note(kind="pareto_k", message=message)] if high else []


def _error_of_sum(values: FloatArray) -> float:
    return math.sqrt(len(values) * values.var(ddof=1)) if len(values) > 1 else math.nan


def _add_bayes_factors(rows: Sequence[Scores]) -> None:
    """Set each model against the one with the most evidence."""
    known = [(value, row) for row in rows if (value := row["log_evidence"]) is not None]
    if len(known) < 2:
        return
    most, best = max(known, key=lambda pair: pair[0])
    for value, row in known:
        errors = () if row is best else (row["log_evidence_error"] or 0, best["log_evidence_error"] or 0)
        row["log_bayes_factor"], row["bayes_factor"] = value - most, math.exp(value - most)
        row["log_bayes_factor_error"] = math.hypot(*errors)
    if len(known) == len(rows):
        with np.errstate(divide="ignore"):
            log_weights = np.array([value - most + np.log(row["prior"]) for value, row in known])
        for row, probability in zip(rows, normalised_weights(log_weights), strict=True):
            row["probability"] = probability


def _add_differences(rows: Sequence[Scores], scores: Sequence[FloatArray | None]) -> None:
    """Take the differences row by row: the models' scores are correlated, so that has a far smaller error."""
    known = [(row, elpd) for row, elpd in zip(rows, scores, strict=True) if elpd is not None]
    if len(known) < 2:
        return
    best = max((elpd for _, elpd in known), key=lambda elpd: np.nan_to_num(elpd.sum(), nan=-np.inf))
    for row, elpd in known:
        row["elpd_difference"], row["elpd_difference_se"] = (elpd - best).sum(), _error_of_sum(elpd - best)


def _general_notes(rows: Sequence[Scores], entrants: Sequence[_Entrant]) -> list[Note]:
    by_model = [[dataset.noise for dataset in each.model.datasets] for each in entrants]
    noises = [noise for own in by_model for noise in own if noise]
    counting = {tuple(sorted(noise.kind.counts for noise in own if noise)) for own in by_model} - {()}
    cases = {
        "prior_widths": (
            any(row["log_evidence"] is not None for row in rows),
            "Bayes factors depend on the priors' widths: a prior ten times wider than it need be divides its "
            "model's evidence by about ten. LOO hardly depends on them.",
        ),
        "correlated_noise": (
            any(noise.correlation for noise in noises),
            "Under correlated noise, LOO predicts each row from all the others, its neighbours included. It "
            "measures filling in a gap, not forecasting, and its standard errors are rough.",
        ),
        "x_error": (
            any(x.population for noise in noises for x in noise.uncertain),
            "With x_error, the evidence and LOO cover the recorded x as well as the response.",
        ),
        "normalisation": (
            not all(map(all, by_model)),
            "A log_likelihood is taken as typed, so the comparison holds only if it is normalised, with "
            "every constant term.",
        ),
        "counts": (
            len(counting) > 1,
            "A probability of counts is set against a density, which is fair only where the scatter is "
            "several counts wide.",
        ),
    }
    return [Note(kind=kind, message=message) for kind, (applies, message) in cases.items() if applies]


def _in_order(model: Model) -> list[int]:
    """Number the datasets that have rows by name, so that their order in a config does not matter."""
    numbers = [number for number, dataset in enumerate(model.datasets) if dataset.has_data]
    return sorted(numbers, key=lambda number: model.datasets[number].name)


def _check_same_observations(first: _Entrant, second: _Entrant) -> None:
    """Scores can be compared only if the models explain the same observations."""

    def refuse(problem: str, remedy: str) -> NoReturn:
        raise InputError(f"{first.name} and {second.name} cannot be compared: {problem}. {remedy}")

    ours, theirs = (
        [one.model.datasets[number] for number in _in_order(one.model)] for one in (first, second)
    )
    counts = [[dataset.frame.rows for dataset in datasets] for datasets in (ours, theirs)]
    if counts[0] != counts[1]:
        refuse(
            " and ".join(" + ".join(f"{rows:,}" for rows in each) or "no" for each in counts)
            + " rows were fitted",
            "Fit both to the same rows; a row with a value missing in any column in use is skipped.",
        )
    for one, other in zip(ours, theirs, strict=True):
        if not any(_agree(a, b) for a in _responses(one) for b in _responses(other)) or _differ(one, other):
            if one.response_text != other.response_text and one.response and other.response:
                refuse(
                    f'one explains "{one.response_text}" and the other "{other.response_text}"',
                    "Give both the same response; in place of log(y) = ..., use noise: lognormal(s).",
                )
            refuse("they were fitted to different data", "Fit both to the same rows, in the same order.")
        if not np.array_equal(limit_directions(one, one.frame), limit_directions(other, other.frame)):
            refuse("they treat different rows as limits", "Give both the same upper_limit and lower_limit.")
        our_x, their_x = _measured(one), _measured(other)
        if len(our_x) != len(their_x) or not all(map(_agree, our_x.values(), their_x.values())):
            refuse(
                f"with x_error a model explains {listing(our_x | their_x)} as well as the "
                "response, and the two do not explain the same columns",
                "Give both the same x_error.",
            )


def _agree(first: FloatArray, second: FloatArray) -> bool:
    return bool(np.allclose(first, second, rtol=1e-12, atol=0))


def _responses(dataset: Dataset) -> list[FloatArray]:
    """List the values that may be the response. For a log likelihood, that is any column that it reads."""
    if dataset.response:
        return [dataset.frame.constant(dataset.response)]
    return [dataset.frame.table.numbers(name) for name in dataset.inputs] or [np.zeros(dataset.frame.rows)]


def _differ(one: Dataset, other: Dataset) -> bool:
    """Whether a column that might be a log likelihood's response has other values in the other fit."""
    if one.response and other.response:
        return False
    first, second = one.frame.table, other.frame.table
    shared = (set(first.names) & set(second.names) & {*one.inputs, *other.inputs}) - {"row"}
    return not all(_agree(first.numbers(name), second.numbers(name)) for name in shared)


def _measured(dataset: Dataset) -> dict[str, FloatArray]:
    uncertain = dataset.noise.uncertain if dataset.noise else ()
    names = sorted(each.column.label for each in uncertain if each.population)
    return {name: dataset.frame.table.numbers(name) for name in names}
