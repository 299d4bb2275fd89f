"""Writes down a run, finished or not, as a chain."""

import platform
import sys
from dataclasses import replace

import numpy as np

import mcfit
from mcfit.analysis.best_fit import BestFit
from mcfit.analysis.notes.data import data_notes
from mcfit.analysis.notes.fit import Fitted, fit_notes
from mcfit.arrays import FloatArray
from mcfit.chain.record import DataRecord, PriorRecord, Record, RunRecord
from mcfit.chain.stored import BurnIn, StoredChain, Weighted
from mcfit.formula.tree import parameters_in
from mcfit.inference.sampling import Result
from mcfit.jobs.resuming import fingerprint
from mcfit.model.load import Loaded, stored_form
from mcfit.posterior.hierarchy import location_and_scale
from mcfit.posterior.posterior import Posterior


def _priors_in_brief(posterior: Posterior, best: FloatArray | None) -> dict[str, PriorRecord]:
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
            described[model.names[index]] = PriorRecord(
                lower=float(lower) if np.isfinite(lower) and not is_natural else None,
                upper=float(upper) if np.isfinite(upper) else None,
                prior_sd=float(spreads[index]) if is_yardstick and unmoved[index] else None,
                log_scale=bool(space.log_scale[index]),
                angle=bool(space.periodic[index]),
                family=prior.name if prior.leaf.kind == "grouped" else None,
            )
    return described


class Recorder:
    def __init__(self, loaded: Loaded, posterior: Posterior, seed: int, earlier: StoredChain | None) -> None:
        self._loaded, self._model, self._posterior, self._seed = loaded, loaded.model, posterior, seed
        self._earlier = earlier.run if earlier else RunRecord()

    @np.errstate(all="ignore")
    def chain(self, result: Result) -> StoredChain:
        model, kept, run = self._model, result.kept, RunRecord(**result.record)
        run = run._replace(
            evaluations=run.evaluations + self._earlier.evaluations,
            seconds=run.seconds + self._earlier.seconds,
        )
        is_finished = run.stopped not in ("running", "interrupted")
        descriptions, arrays = stored_form(model)
        record = Record(
            config=model.config.plain,
            seed=self._seed,
            versions=_versions(),
            interval=model.config.interval,
            run=run,
            parameters=_priors_in_brief(self._posterior, result.best),
            data=DataRecord(descriptions, fingerprint(model)),
            notes=data_notes(self._loaded.readings),
        )
        record = self._with_best_fit(record, result) if is_finished else record
        weighted = None
        if kept.proposals is not None and kept.log_weights is not None:
            weighted = Weighted(kept.proposals, kept.log_weights)
        chain = StoredChain(
            kept.draws,
            model.names,
            kept.log_posterior,
            record,
            BurnIn(kept.burn_in_iterations, kept.burn_in),
            weighted=weighted,
            data={key.removeprefix("data/"): array for key, array in arrays.items()},
            state=kept.state,
        )
        chain = self._with_derived(chain) if model.derived else chain
        if model.python_calls and is_finished:
            from mcfit.analysis.precomputed import stored_arrays

            chain = replace(chain, precomputed=stored_arrays(chain, model))
        return chain

    def _with_derived(self, chain: StoredChain) -> StoredChain:
        names, values = self._model.derive(chain.draws.reshape(-1, len(chain.names)))
        if weighted := chain.weighted:
            weighted = weighted._replace(derived=self._model.derive(weighted.proposals)[1])
        derived = values.reshape(*chain.log_posterior.shape, len(names))
        return replace(chain, derived_names=tuple(names), derived=derived, weighted=weighted)

    def _with_best_fit(self, record: Record, result: Result) -> Record:
        if result.best is None:
            return record
        best, draws = BestFit(self._posterior, result.best), result.kept.draws
        notes = fit_notes(Fitted(best, draws[0, -1] if draws.size else result.best, result.orderings))
        # A known constant is meant to stay as wide as its prior.
        constants = (self._model.names[index] for index in best.constants)
        unjudged = {name: record.parameters[name]._replace(prior_sd=None) for name in constants}
        return record._replace(
            parameters={**record.parameters, **unjudged},
            fit=best.fit,
            least_squares=best.least_squares_table(),
            notes=[*notes, *record.notes],
        )


def _versions() -> dict[str, str]:
    loaded: dict[str, str] = {
        name: sys.modules[name].__version__ for name in ("numpy", "scipy") if name in sys.modules
    }
    return {"mcfit": mcfit.__version__, "python": platform.python_version(), **loaded}
