"""A report's sentences: the verdict for someone who did not run the fit, and the paragraph of methods."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from mcfit.analysis.notes import CONCERNS
from mcfit.config.functions import MEMORY_FILE
from mcfit.errors import counted, listing
from mcfit.output.report.contents import BatchReport, FitReport, ModelText
from mcfit.output.text.summary import fit_in_words
from mcfit.records import Comparison, Summary
from mcfit.rounding import percent

# The usual scale of Bayes factors, in the probability of the best model.
_STRENGTHS = ((150 / 151, "very strongly"), (20 / 21, "strongly"), (3 / 4, "moderately"))
_MOST_PRIORS = 20


class Headline(NamedTuple):
    tone: str  # good, wary or bad
    title: str
    text: str


def fit_headline(summary: Summary) -> Headline:
    if not summary["converged"]:
        text = "The sampling has not converged, so the numbers below may be wrong. The notes say what to do."
        return Headline("bad", "Do not use these results.", text)
    if summary["sampler"]["name"] == "prior":
        return Headline("wary", "This is not a fit.", "It shows what the priors alone predict.")
    kinds = dict.fromkeys(note["kind"] for note in summary["notes"])
    if concerns := listing(filter(None, (CONCERNS.get(kind, kind.replace("_", " ")) for kind in kinds))):
        text = f"The fit converged, but {concerns}."
        return Headline("wary", "Read the notes before you quote these numbers.", text)
    fit, text = summary["fit"], "No check found a problem."
    if fit and fit["p_value"] is not None:
        text += f" The misfit is no more than the noise explains: {fit_in_words(fit)}."
    elif fit and fit["rms"] is not None:
        text += f" The data scatter about the curve by {fit['rms']:.3g} (rms)."
    return Headline("good", "The fit converged.", text)


def comparison_headline(comparison: Comparison) -> Headline:
    models = comparison["models"]
    if failed := [each["model"] for each in models if not each["converged"]]:
        text = f"The sampling of {listing(failed)} has not converged."
        return Headline("bad", "Do not use this comparison.", text)
    if all(each["probability"] is not None for each in models):
        best = max(models, key=lambda each: each["probability"] or 0)
        name, chance = best["model"], best["probability"] or 0
        strength = next((word for least, word in _STRENGTHS if chance >= least), "")
        share = "over 99.9%" if chance > 0.999 else percent(chance)
        text = (
            f"Among these models, {name} has a probability of {share}. That depends on the widths of the "
            "priors, and does not show that it fits well."
        )
        if strength:
            return Headline("good", f"The data {strength} favour {name}.", text)
        return Headline("wary", "The data do not single out one model.", text)
    if any(each["elpd_loo"] is None for each in models):
        return Headline("wary", "These models cannot all be scored.", "The notes say why.")
    best, second, *_ = sorted(models, key=lambda each: -(each["elpd_loo"] or 0))
    gap, error = abs(second["elpd_difference"] or 0), second["elpd_difference_se"] or 0
    text = f"In cross-validation, {best['model']} leads {second['model']} by {gap:.1f} ± {error:.1f}."
    # A difference under 4 is small, and its error is then unreliable.
    if gap > max(4, 2 * error):
        return Headline("good", f"{best['model']} predicts the data best.", text)
    return Headline("wary", "The data do not single out one model.", text)


def batch_headline(batch: BatchReport) -> Headline:
    statuses, total = Counter(curve.status for curve in batch.curves), len(batch.curves)
    noted = sum(curve.status == "ok" and bool(curve.notes) for curve in batch.curves)
    troubles = {
        "could not be fitted": statuses["failed"],
        "did not converge, and must not be used": statuses["not_converged"],
        "converged with a note": noted,
    }
    sentences = [f"{counted(count, 'curve')} {trouble}." for trouble, count in troubles.items() if count]
    sentences += [] if batch.is_whole else ["The batch was stopped before its end."]
    title = f"{statuses['ok']:,} of {counted(total, 'curve')} converged."
    tone = "bad" if statuses["ok"] < total else "wary" if sentences else "good"
    return Headline(tone, title, " ".join(sentences) or "No check found a problem.")


def fit_methods(fit: FitReport) -> str:
    summary, sampler = fit.summary, fit.summary["sampler"]
    rows = 0 if sampler["name"] == "prior" else sum(table.reading.used for table in fit.tables)
    method = sampler["method"] or "its default method"
    if sampler["name"] in ("auto", "metropolis"):
        method = f"Markov chain Monte Carlo ({method})"
    sentences = [
        _model_in_words(fit.model, counted(rows, "data point") if rows else ""),
        f"The {'prior' if sampler['name'] == 'prior' else 'posterior'} was sampled with "
        f"{_program(fit.model)} by {method}, giving {counted(sampler['chains'], 'chain')} of "
        f"{counted(sampler['draws'], 'draw')}.",
        _diagnostics_in_words(summary),
        f"Values are medians with equal-tailed {percent(summary['interval'])} credible intervals.",
    ]
    return " ".join(filter(None, sentences))


def batch_methods(batch: BatchReport) -> str:
    return (
        f"{_model_in_words(batch.model, f'each of {len(batch.curves):,} curves separately')} The posteriors "
        f"were sampled with {_program(batch.model)}, and their convergence was judged by R-hat and the "
        "effective sample size. Values are posterior means and standard deviations."
    )


def _program(model: ModelText) -> str:
    return f"mcfit {model.versions.get('mcfit', '')}".strip()


def _model_in_words(model: ModelText, data: str) -> str:
    models = listing(dict.fromkeys(_dataset_in_words(keys) for _, keys in model.datasets))
    sentences = [f"We fitted {models} to {data}." if data else f"We studied {models.removesuffix(',')}."]
    config = model.config
    equations = [
        f"{name} = {text}" + " initially" * (key == "initial")
        for _, keys in model.datasets
        for key in ("odes", "initial", "define")
        for name, text in keys.get(key, {}).items()
    ]
    if equations := list(dict.fromkeys(equations)):
        sentences.append(f"Here {listing(equations, len(equations))}.")
    events = (in_words(event, True) for _, keys in model.datasets for event in keys.get("events", []))
    if changes := list(dict.fromkeys(events)):
        sentences.append(f"The states changed at the events {listing(changes, len(changes))}.")
    priors = (f"{name} ~ {text}" for name, text in model.priors.items())
    constraints = f", subject to {listing(config['constraints'])}" if config.get("constraints") else ""
    sentences.append(f"The priors were {listing(priors, _MOST_PRIORS)}{constraints}.")
    if model.fixed:
        sentences.append(f"We fixed {listing(map(' = '.join, model.fixed.items()), _MOST_PRIORS)}.")
    return " ".join(sentences).replace(f'"{MEMORY_FILE}":', "")


def _dataset_in_words(keys: Mapping[str, Any]) -> str:
    if "model" not in keys:
        return f"the log likelihood {keys['log_likelihood']}"
    return f"the model {in_words(keys['model'])}, with the noise {in_words(keys.get('noise', ''))},"


def in_words(value: object, is_inner: bool = False) -> str:
    """Write any of a config's values on one line."""
    if isinstance(value, list):
        return f"[{', '.join(in_words(item, True) for item in value)}]"
    if not isinstance(value, Mapping):
        return str(value)
    pairs = ((key, in_words(item, True)) for key, item in value.items())
    text = ", ".join(words if key == "distribution" else f"{key}: {words}" for key, words in pairs)
    return f"{{{text}}}" if is_inner else text


def _diagnostics_in_words(summary: Summary) -> str:
    rows = summary["parameters"].values()
    r_hats = [row["r_hat"] for row in rows if row["r_hat"] is not None]
    sizes = [size for row in rows for size in (row["ess_bulk"], row["ess_tail"]) if size is not None]
    found = [f"the largest R-hat was {max(r_hats):.3f}"] if r_hats else []
    found += [f"the smallest effective sample size was {int(min(sizes)):,}"] if sizes else []
    verdict = "The sampling converged" if summary["converged"] else "The sampling DID NOT CONVERGE"
    return f"{verdict}: {listing(found)}." if found else f"{verdict}."
