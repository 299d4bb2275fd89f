"""Writes down a run, finished or not, as a chain."""

import platform
import sys
import time
from typing import Any

import numpy as np

import mcfit
from mcfit.analysis.best_fit import best_fit_findings, interchangeable_notes
from mcfit.analysis.notes.goodness import reading_notes
from mcfit.arrays import FloatArray
from mcfit.chain.chain import FORMAT_VERSION, Chain
from mcfit.chain.resuming import fingerprint
from mcfit.diagnostics import diagnose
from mcfit.formula.tree import parameters_in
from mcfit.inference.driver import REPORTING, Outcome, Plan, burn_in_iterations, stream, whole
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.survey import Survey
from mcfit.model.load import Loaded, stored_form
from mcfit.posterior.hierarchy import location_and_scale
from mcfit.posterior.posterior import Posterior


def _around_circular_mean(values: FloatArray, sample: FloatArray) -> FloatArray:
    centre = np.angle(np.exp(1j * sample).sum(axis=(0, 1)))
    return values - 2 * np.pi * np.round((values - centre) / (2 * np.pi))


def _priors_in_brief(
    posterior: Posterior, landscape: Landscape, survey: Survey | None
) -> dict[str, dict[str, Any]]:
    model, space = posterior.model, posterior.space
    spreads = landscape.guesses.std(axis=0)
    # A prior's width is a yardstick only if the data bear on the parameter, and have not moved it far.
    bearing = parameters_in(
        *(tree for parts in (model.datasets, model.priors) for part in parts for tree in part.trees)
    )
    unmoved = np.abs((survey.best if survey else landscape.centre) - landscape.centre) < 2 * spreads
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
    def __init__(
        self,
        loaded: Loaded,
        posterior: Posterior,
        landscape: Landscape,
        survey: Survey | None,
        plan: Plan,
        began: float,
        earlier: Chain | None,
    ) -> None:
        """There is no survey where only the priors are drawn from."""
        self._loaded, self._model, self._posterior = loaded, loaded.model, posterior
        self._landscape, self._survey, self._plan, self._began = landscape, survey, plan, began
        self._earlier = earlier.run if earlier else {}

    def chain(self, outcome: Outcome) -> Chain:
        model, run = self._model, outcome.run
        kept, burn_in = whole(run.kept), whole(run.burn_in)
        record = self._record(outcome, kept.draws)
        descriptions, arrays = stored_form(model)
        arrays |= record.pop("arrays", {})
        arrays |= {
            "burn_in": burn_in.draws,
            "burn_in_iterations": burn_in_iterations(self._plan, 0, run.iteration),
        }
        angles, draws = np.flatnonzero(self._posterior.space.periodic), kept.draws
        state = {
            **outcome.resumable.state,
            **outcome.resumable.counters(),
            **(self._survey.to_arrays() if self._survey else {}),
        }
        state |= {"angles": angles, "unwrapped": draws[:, :, angles]}
        if angles.size:
            draws = self._wrapped(draws, kept.draws)
            arrays |= {
                key: self._wrapped(arrays[key], kept.draws)
                for key in ("burn_in", "proposals")
                if key in arrays
            }
        arrays |= {f"state/{key}": np.asarray(array) for key, array in state.items()} | self._derived(
            draws, arrays
        )
        meta = {
            "format_version": FORMAT_VERSION,
            "config": model.config.plain,
            "seed": self._plan.seed,
            "versions": _versions(),
            "interval": model.config.interval,
            "run": record,
            "parameters": _priors_in_brief(self._posterior, self._landscape, self._survey),
            "data": {"datasets": descriptions, "fingerprint": fingerprint(model)},
            **self._findings(outcome, kept.draws),
        }
        chain = Chain(draws, model.names, kept.log_posterior, meta, arrays)
        if model.python_calls and outcome.stopped not in ("running", "interrupted"):
            from mcfit.analysis.precomputed import stored_arrays

            chain.arrays |= stored_arrays(chain, model)
        return chain

    def _wrapped(self, values: FloatArray, draws: FloatArray) -> FloatArray:
        periodic = self._posterior.space.periodic
        values = values.copy()
        values[..., periodic] = _around_circular_mean(values[..., periodic], draws[..., periodic])
        return values

    def _derived(self, draws: FloatArray, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if not self._model.derived:
            return {}
        names, values = self._model.derive(draws.reshape(-1, draws.shape[-1]))
        found = {"derived_names": np.array(names), "derived": values.reshape(*draws.shape[:2], len(names))}
        return found | (
            {"derived_proposals": self._model.derive(arrays["proposals"])[1]} if "proposals" in arrays else {}
        )

    def _record(self, outcome: Outcome, draws: FloatArray) -> dict[str, Any]:
        plan, run, survey = self._plan, outcome.run, self._survey
        rng = stream(plan.seed, REPORTING)
        unfinished = outcome.stopped in ("running", "interrupted")
        record = {
            "sampler": self._model.config.sampler if survey else "prior",
            "method": run.sampler.method,
            "iterations": run.iteration,
            "burn": plan.burn,
            "thin": plan.thin,
            "stopped": outcome.stopped,
            "ess_goal": None if plan.iterations else plan.ess,
            "acceptance": run.accepted / (run.iteration - plan.burn) if run.iteration > plan.burn else None,
            **run.sampler.report(run.state, draws[:, :0] if unfinished else draws, rng),
        }
        record["alarms"] = self._alarms(outcome, draws) or record.get("alarms", [])
        record["log_evidence"] = None if unfinished else self._evidence(record.get("log_evidence"), rng)
        record["evaluations"] = self._earlier.get("evaluations", 0) + self._posterior.evaluations
        record["seconds"] = self._earlier.get("seconds", 0) + time.perf_counter() - self._began
        return record

    def _alarms(self, outcome: Outcome, draws: FloatArray) -> list[str]:
        if not (self._survey and draws.size) or self._survey.alarms:
            return self._survey.alarms if self._survey else []
        ess = np.nan_to_num((outcome.diagnostics or diagnose(draws)).ess_bulk).min()
        return self._survey.unvisited(self._model.names, draws, ess)

    def _evidence(self, found: dict[str, float] | None, rng: np.random.Generator) -> dict[str, float] | None:
        model = self._model
        if not (found and self._posterior.space.proper.all()):
            return None
        if model.constraints or any(prior.conditional for prior in model.priors):
            from mcfit.inference.samplers.prior import log_allowed_share

            log_share, error = log_allowed_share(self._posterior, rng)
            found = {"value": found["value"] - log_share, "error": float(np.hypot(found["error"], error))}
        return found if np.isfinite(found["value"]) else None

    def _findings(self, outcome: Outcome, draws: FloatArray) -> dict[str, Any]:
        survey, notes = self._survey, reading_notes(self._loaded.readings)
        if not survey or outcome.stopped in ("running", "interrupted"):
            return {"notes": notes}
        likelihood = self._landscape.on(self._posterior.likelihood_only(), jacobian=False).unregularised()
        typical = likelihood.density.from_user(draws[:1, -1])[0] if draws.size else survey.best
        findings = best_fit_findings(
            likelihood, self._model, survey.best, typical, bool(self._posterior.levels)
        )
        config = self._model.config
        if config.sampler != "metropolis" and not config.draw_from:
            notes += interchangeable_notes(survey.symmetry, self._model.names)
        return findings | {"notes": findings["notes"] + notes}


def _versions() -> dict[str, str]:
    loaded: dict[str, str] = {
        name: sys.modules[name].__version__ for name in ("numpy", "scipy") if name in sys.modules
    }
    return {"mcfit": mcfit.__version__, "python": platform.python_version(), **loaded}
