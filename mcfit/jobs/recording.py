"""Writes down a run, finished or not, as a chain."""

import platform
import sys
from typing import Any

import numpy as np

import mcfit
from mcfit.analysis.best_fit import findings_near, interchangeable_notes
from mcfit.analysis.notes.goodness import reading_notes
from mcfit.arrays import FloatArray
from mcfit.chain.chain import FORMAT_VERSION, Chain
from mcfit.chain.resuming import fingerprint
from mcfit.formula.tree import parameters_in
from mcfit.inference.sampling import Result
from mcfit.model.load import Loaded, stored_form
from mcfit.posterior.hierarchy import location_and_scale
from mcfit.posterior.posterior import Posterior


def _priors_in_brief(posterior: Posterior, best: FloatArray | None) -> dict[str, dict[str, Any]]:
    model, space = posterior.model, posterior.space
    guesses = posterior.guess(np.random.default_rng(0), 512)
    points = np.vstack([guesses[np.isfinite(guesses).all(axis=1)], guesses[0] if best is None else best])
    points = np.where(space.log_scale, np.log(np.maximum(points, 1e-300)), points)
    spreads = points[:-1].std(axis=0)
    # A prior's width is a yardstick only if the data bear on the parameter, and have not moved it far.
    bearing = parameters_in(
        *(tree for parts in (model.datasets, model.priors) for part in parts for tree in part.trees)
    )
    unmoved = (np.abs(points[-1] - np.sort(points, axis=0)[len(points) // 2]) < 2 * spreads) | (best is None)
    scatters = {tree for prior in model.priors for tree in location_and_scale(prior)[1:]}
    described = {}
    for prior in model.priors:
        is_yardstick = prior.proper and not prior.conditional and prior.leaf in bearing
        for index in prior.indices:
            lower, upper = space.lower[index], space.upper[index]
            # Groups that hardly differ put their scatter near zero, and that is no fault of the prior.
            is_natural = lower == 0 and (prior.leaf in scatters or prior.distribution.logarithmic)
            described[model.names[index]] = {
                "lower": lower if np.isfinite(lower) and not is_natural else None,
                "upper": upper if np.isfinite(upper) else None,
                "prior_sd": spreads[index] if is_yardstick and unmoved[index] else None,
                "log_scale": space.log_scale[index],
                "angle": space.periodic[index],
                "family": prior.name if prior.leaf.kind == "grouped" else None,
            }
    return described


class Recorder:
    def __init__(self, loaded: Loaded, posterior: Posterior, seed: int, earlier: Chain | None) -> None:
        self._loaded, self._model, self._posterior, self._seed = loaded, loaded.model, posterior, seed
        self._earlier = earlier.run if earlier else {}

    @np.errstate(all="ignore")
    def chain(self, result: Result) -> Chain:
        model, kept, record = self._model, result.kept, result.record.copy()
        record["evaluations"] += self._earlier.get("evaluations", 0)
        record["seconds"] += self._earlier.get("seconds", 0)
        is_finished = record["stopped"] not in ("running", "interrupted")
        descriptions, arrays = stored_form(model)
        arrays |= {"burn_in": kept.burn_in, "burn_in_iterations": kept.burn_in_iterations}
        if kept.proposals is not None and kept.log_weights is not None:
            arrays |= {"proposals": kept.proposals, "log_weights": kept.log_weights}
        arrays |= {f"state/{key}": array for key, array in kept.state.items()}
        arrays |= self._derived(kept.draws, arrays)
        meta = {
            "format_version": FORMAT_VERSION,
            "config": model.config.plain,
            "seed": self._seed,
            "versions": _versions(),
            "interval": model.config.interval,
            "run": record,
            "parameters": _priors_in_brief(self._posterior, result.best),
            "data": {"datasets": descriptions, "fingerprint": fingerprint(model)},
            **self._findings(result, is_finished),
        }
        chain = Chain(kept.draws, model.names, kept.log_posterior, meta, arrays)
        if model.python_calls and is_finished:
            from mcfit.analysis.precomputed import stored_arrays

            chain.arrays |= stored_arrays(chain, model)
        return chain

    def _derived(self, draws: FloatArray, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if not self._model.derived:
            return {}
        names, values = self._model.derive(draws.reshape(-1, draws.shape[-1]))
        found = {"derived_names": np.array(names), "derived": values.reshape(*draws.shape[:2], len(names))}
        return found | (
            {"derived_proposals": self._model.derive(arrays["proposals"])[1]} if "proposals" in arrays else {}
        )

    def _findings(self, result: Result, is_finished: bool) -> dict[str, Any]:
        notes, draws = reading_notes(self._loaded.readings), result.kept.draws
        if result.best is None or not is_finished:
            return {"notes": notes}
        findings = findings_near(self._posterior, result.best, draws[0, -1] if draws.size else result.best)
        notes += interchangeable_notes(result.orderings, self._model.names)
        return findings | {"notes": findings["notes"] + notes}


def _versions() -> dict[str, str]:
    loaded: dict[str, str] = {
        name: sys.modules[name].__version__ for name in ("numpy", "scipy") if name in sys.modules
    }
    return {"mcfit": mcfit.__version__, "python": platform.python_version(), **loaded}
