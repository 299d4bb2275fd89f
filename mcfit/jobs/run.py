"""The main job: sample a model's posterior, and write the run down as a chain."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcfit import __version__
from mcfit.analysis.best_fit import BestFit
from mcfit.analysis.notes.data import data_notes
from mcfit.analysis.notes.fit import FitFacts, fit_notes
from mcfit.arrays import FloatArray
from mcfit.chain.record import DataRecord, PriorRecord, ReadingRecord, Record, RunRecord
from mcfit.chain.restore import check_resumable, fingerprint, folder_remover
from mcfit.chain.stored import BurnIn, StoredChain, Weighted
from mcfit.diagnostics import Diagnostics
from mcfit.formula.tree import parameters_in
from mcfit.inference.sampling import Draws, Progress, Result, sample
from mcfit.model.load import Loaded, Reading, stored_form
from mcfit.model.model import Model
from mcfit.posterior.accuracy import accurate_for_derived, blow_up_alarm, check_accuracy
from mcfit.posterior.hierarchy import location_and_scale
from mcfit.posterior.plan import plan_for, seed_of, zero_density
from mcfit.posterior.posterior import Posterior
from mcfit.target import Plan, ZeroDensityError
from mcfit.workers import can_travel, open_workers

# Draws that took longer than this are saved before anything is worked out from them, in case of a kill.
_WORTH_SAVING_SECONDS = 2.0

Save = Callable[[StoredChain], None] | None


class FinishedRun(NamedTuple):
    chain: StoredChain
    diagnostics: Diagnostics | None  # the sampler's own, which spare the summary some work


def fit(
    loaded: Loaded,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    prior_only: bool = False,
    resume: StoredChain | None = None,
    progress: Callable[[Progress], None] = lambda _: None,
    save: Save = None,
    with_fit: bool = True,
) -> FinishedRun:
    """Sample a model. `save` gets each checkpoint, and the last draws however the run ends, even by Ctrl-C.

    If the draws show that the model's numerical steps were too coarse, it is refined and sampled again.
    Without `with_fit`, the chain lacks the best fit's statistics and least-squares errors.
    """
    model = loaded.model
    with ExitStack() as stack:
        functions = model.config.functions
        if model.python_calls and (jobs > 1 or scheduler) and (not functions or can_travel(functions)):
            model = model.with_runtime(workers=stack.enter_context(open_workers(jobs, scheduler)))
        earlier = resume.run if resume else RunRecord()
        if earlier.refinement:
            model = model.with_runtime(refinement=earlier.refinement)
        posterior = Posterior(model, jobs)
        if resume:
            check_resumable(resume, model, prior_only)
            plan = plan_for(posterior, resume.record.seed or 0, resume.run.burn, prior_only)
        else:
            plan = plan_for(posterior, seed_of(model.config), model.config.burn, prior_only)
        recorder = _Recorder(loaded._replace(model=model), posterior, plan.seed, earlier, with_fit)
        kept, chain = _draws_of(resume) if resume else None, None
        while not chain:
            result = _sample(recorder, plan, kept, progress, save)
            plan = plan._replace(max_seconds=plan.max_seconds - result.record["seconds"])
            with _keeping_draws(result, recorder, save):
                finer, chain = _checked(result, recorder, may_refine=plan.max_seconds > 0)
                if chain and save:
                    save(chain)
            if finer:
                spent, kept = recorder.draws_alone(result, "running").run, None
                loaded, posterior = loaded._replace(model=finer), Posterior(finer, jobs)
                recorder = _Recorder(loaded, posterior, plan.seed, spent, with_fit)
    if chain.run.stopped == "interrupted":
        raise KeyboardInterrupt
    return FinishedRun(chain, result.diagnostics)


def _sample(
    recorder: "_Recorder", plan: Plan, kept: Draws | None, progress: Callable[[Progress], None], save: Save
) -> Result:
    checkpoint = (lambda result: save(recorder.whole(result))) if save else None
    try:
        return sample(recorder.posterior, plan, kept, progress, checkpoint)
    except ZeroDensityError:
        raise zero_density(recorder.posterior) from None


def _checked(
    result: Result, recorder: "_Recorder", may_refine: bool
) -> tuple[Model | None, StoredChain | None]:
    """Check the numerical steps. Return either a finer model to sample again, or the whole chain."""
    model = recorder.loaded.model
    if result.record["sampler"] == "prior" or result.record["stopped"] == "interrupted":
        return None, recorder.whole(result)
    needed, alarm = check_accuracy(model, result.kept.draws)
    if may_refine and needed > model.symbols.runtime.refinement:
        return model.with_runtime(refinement=needed), None
    return None, _with_alarm(
        recorder.whole(result), alarm or blow_up_alarm(recorder.posterior, result.kept.draws)
    )


@contextmanager
def _keeping_draws(result: Result, recorder: "_Recorder", save: Save) -> Iterator[None]:
    """Save the draws if anything goes wrong while more is worked out from them."""
    try:
        if save and result.record["seconds"] > _WORTH_SAVING_SECONDS:
            save(recorder.draws_alone(result, "running"))
        yield
    except BaseException:
        if save:
            save(recorder.draws_alone(result, "interrupted"))
        raise


def _with_alarm(chain: StoredChain, alarm: str) -> StoredChain:
    run = chain.run._replace(alarms=[*chain.run.alarms, alarm])
    return replace(chain, record=chain.record._replace(run=run)) if alarm else chain


def _draws_of(chain: StoredChain) -> Draws:
    iterations, trace = chain.burn_in
    proposals, log_weights = chain.weighted[:2] if chain.weighted else (None, None)
    return Draws(chain.draws, chain.log_posterior, trace, iterations, proposals, log_weights, chain.state)


class _Recorder:
    """Turns what the sampler returns into a chain."""

    def __init__(
        self, loaded: Loaded, posterior: Posterior, seed: int, earlier: RunRecord, with_fit: bool
    ) -> None:
        """`earlier` is of the run that this one continues."""
        self.loaded, self.posterior, self.seed, self.earlier = loaded, posterior, seed, earlier
        self.without_folders, self.with_fit = folder_remover(loaded.model.config), with_fit

    @np.errstate(all="ignore")
    def draws_alone(self, result: Result, stopped: str) -> StoredChain:
        """Record all that resuming needs, with no work that is slow or that runs the model."""
        model, kept, run = self.loaded.model, result.kept, RunRecord(**result.record)
        descriptions, arrays = stored_form(model)
        record = Record(
            config=self.without_folders(model.config.plain),
            seed=self.seed,
            versions=_versions(),
            interval=model.config.interval,
            run=run._replace(
                stopped=stopped,
                refinement=model.symbols.runtime.refinement,
                chains=len(kept.draws),
                evaluations=self.earlier.evaluations + run.evaluations,
                seconds=self.earlier.seconds + run.seconds,
            ),
            parameters=_prior_records(self.posterior, result.best),
            data=DataRecord(
                self.without_folders(descriptions),
                fingerprint(model),
                list(map(self._reading_record, self.loaded.readings)),
            ),
            notes=self.without_folders(data_notes(self.loaded.readings)),
        )
        weighted = None
        if kept.proposals is not None and kept.log_weights is not None:
            weighted = Weighted(kept.proposals, kept.log_weights)
        return StoredChain(
            kept.draws,
            model.names,
            kept.log_posterior,
            record,
            BurnIn(kept.burn_in_iterations, kept.burn_in),
            weighted=weighted,
            data={key.removeprefix("data/"): array for key, array in arrays.items()},
            state=kept.state,
        )

    @np.errstate(all="ignore")
    def whole(self, result: Result) -> StoredChain:
        """Add the derived values and, once the run has ended, all that later commands cannot work out."""
        model, chain = self.loaded.model, self.draws_alone(result, result.record["stopped"])
        chain = _with_derived(chain, model) if model.derived else chain
        if chain.run.stopped in ("running", "interrupted"):
            return chain
        chain = replace(chain, record=self._with_best_fit(chain.record, result))
        if model.python_calls:
            from mcfit.analysis.precomputed import stored_arrays

            chain = replace(chain, precomputed=stored_arrays(chain, model))
        return chain

    def _with_best_fit(self, record: Record, result: Result) -> Record:
        if result.best is None:
            return record
        best, draws = BestFit(self.posterior, result.best), result.kept.draws
        notes = fit_notes(FitFacts(best, draws[0, -1] if draws.size else result.best, result.orderings))
        # A known constant is meant to stay as wide as its prior.
        constants = (self.loaded.model.names[index] for index in best.constants)
        unjudged = {name: record.parameters[name]._replace(prior_sd=None) for name in constants}
        if self.with_fit:
            record = record._replace(fit=best.fit, least_squares=best.least_squares_table())
        return record._replace(
            parameters={**record.parameters, **unjudged},
            notes=[*self.without_folders(notes), *record.notes],
        )

    def _reading_record(self, reading: Reading) -> ReadingRecord:
        table, skipped = reading.table, len(reading.skipped)
        texts = self.without_folders({"source": table.source, "reading": table.reading})
        used = len(table) - reading.filtered - skipped - reading.only_events
        return ReadingRecord(
            reading.dataset, texts["source"], texts["reading"], used, reading.filtered, skipped
        )


def _with_derived(chain: StoredChain, model: Model) -> StoredChain:
    model, alarm = accurate_for_derived(model, chain.draws)
    names, values = model.derive(chain.draws.reshape(-1, len(chain.names)))
    if weighted := chain.weighted:
        weighted = weighted._replace(derived=model.derive(weighted.proposals)[1])
    derived = values.reshape(*chain.log_posterior.shape, len(names))
    return _with_alarm(replace(chain, derived_names=tuple(names), derived=derived, weighted=weighted), alarm)


def _prior_records(posterior: Posterior, best: FloatArray | None) -> dict[str, PriorRecord]:
    model, space = posterior.model, posterior.space
    guesses = posterior.guess(np.random.default_rng(0), 512)
    points = np.vstack([guesses[np.isfinite(guesses).all(axis=1)], guesses[0] if best is None else best])
    log_scale = space.log_scale.copy()
    for prior in model.priors:
        log_scale[prior.indices] |= prior.distribution.name == "loguniform"  # also where it is negative
    points = np.where(log_scale, np.log(np.maximum(np.abs(points), 1e-300)), points)
    spreads = points[:-1].std(axis=0)
    # The notes compare a posterior's width with its prior's. That means something only if the parameter
    # enters the model, and the data have not moved it far.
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
                positive=bool(is_natural),
                prior_sd=float(spreads[index]) if is_yardstick and unmoved[index] else None,
                log_scale=bool(log_scale[index]),
                angle=bool(space.periodic[index]),
                family=prior.name if prior.leaf.kind == "grouped" else None,
            )
    return described


def _versions() -> dict[str, str]:
    loaded: dict[str, str] = {
        name: sys.modules[name].__version__ for name in ("numpy", "scipy") if name in sys.modules
    }
    return {"mcfit": __version__, "python": sys.version.split()[0], **loaded}
