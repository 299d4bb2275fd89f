"""Turns a config's sampling keys into a plan for inference, and refuses those that cannot work."""

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.config.settings import Config
from mcfit.errors import InputError, listing
from mcfit.limits import MAX_STORED_VALUES
from mcfit.model.binding.names import declarations, is_distribution
from mcfit.model.model import Model
from mcfit.model.priors.draws import PriorDraws
from mcfit.model.priors.prior import Prior
from mcfit.posterior.posterior import Posterior
from mcfit.target import DEFAULT_CHAINS, FEWEST_DRAWS_PER_CHAIN, Plan


def seed_of(config: Config) -> int:
    return config.seed if config.seed is not None else int(np.random.default_rng().integers(2**31))


def checked_start(posterior: Posterior) -> FloatArray:
    """Return the config's start, with NaN where it gives none."""
    model, space = posterior.model, posterior.space
    for key, (value, place) in model.config.start.items():
        for index in model.indices_of(key, place):
            if not space.lower[index] <= value <= space.upper[index]:
                raise InputError(
                    f"{place}: the start {key} = {value:g} is outside its prior, which runs from "
                    f"{space.lower[index]:g} to {space.upper[index]:g}. Move the start, or widen the prior."
                )
    start = model.vector(model.config.start)
    if model.constraints and np.isfinite(start).any():
        rng, draws = np.random.default_rng(0), posterior.prior_draws
        completed = np.where(np.isnan(start), np.vstack([draws.draw(rng, 1000), draws.samples()]), start)
        if not (posterior.log_prior(completed) > -np.inf).any():
            raise InputError(
                f"{start_place(model.config)}: the start breaks a constraint. Move it, or leave it out."
            )
    return start


def start_place(config: Config) -> str:
    return next(iter(config.start.values())).place


def _impossible_start(config: Config) -> InputError:
    return InputError(
        f"{start_place(config)}: the density is zero at the start, so Metropolis cannot begin there. "
        "Move the start, or leave it out."
    )


def zero_density(posterior: Posterior) -> InputError:
    """Explain why no point with any probability was found."""
    config, points = posterior.model.config, posterior.allowed_samples()
    if config.sampler == "metropolis" and config.start and (posterior(points) > -np.inf).any():
        return _impossible_start(config)
    if not len(points):
        place = config.constraints[0].place if config.constraints else config.source
        return InputError(
            f"{place}: no values were found that satisfy all the priors and constraints. Check them against "
            "each other."
        )
    for dataset in posterior.model.datasets:
        formula = dataset.settings.model or dataset.settings.log_likelihood
        assert formula
        never = ~np.isfinite(dataset.frame.evaluate([dataset.likelihood.log_density], points[:16])[0]).any(
            axis=0
        )
        if never.any():
            rows = (
                f" It fails on {dataset.frame.table.places(np.asarray(never))}."
                if dataset.has_data and not never.all()
                else ""
            )
            return InputError(
                f"{formula.place}: the density is zero at every point tried: the formula is undefined, or "
                f"gives values that the noise cannot have, such as a negative count.{rows} Check the formula "
                "and the priors, or give a start."
            )
    return InputError(
        f"{config.source}: the density is zero at every point tried. Check the formula and the priors, or "
        "give a start."
    )


def require_proper(priors: list[Prior], purpose: str) -> None:
    if improper := [prior for prior in priors if not prior.proper]:
        raise InputError(
            f"{improper[0].place}: {purpose} needs a proper distribution for "
            f"{listing(prior.name for prior in improper)}, not {improper[0].text}. Give one such as "
            "uniform(low, high)."
        )


def _proposal(model: Model) -> PriorDraws:
    """Read `draw_from`. A parameter that it leaves out is drawn from its prior."""
    priors = {prior.name: prior for prior in model.priors}
    for name, declaration in declarations(model.config.draw_from).items():
        formula = declaration.formula
        model.indices_of(name, formula.place)
        if not is_distribution(formula):
            raise InputError(
                f'{formula.place}: "{formula.text}" is not a distribution. Write one such as '
                "normal(mean, sd)."
            )
        priors[name] = Prior(name, priors[name].leaf, formula, model.scope)
        priors[name].check()
    require_proper(list(priors.values()), "draw_from")
    return PriorDraws(model, list(priors.values()))


def _default_burn(config: Config, sampler: str, size: int) -> int:
    """Only a random walk starts away from the posterior, or tunes as it goes."""
    if sampler != "metropolis":
        return 0
    burn = max(1000, 100 * size)
    return min(burn, config.iterations // 5, config.iterations - config.thin) if config.iterations else burn


def plan_for(posterior: Posterior, seed: int, burn: int | None, prior_only: bool = False) -> Plan:
    """`seed` and `burn` are those of the config, or of the run that is resumed."""
    model, config = posterior.model, posterior.model.config
    sampler = "prior" if prior_only else config.sampler
    if prior_only:
        require_proper(model.priors, "drawing from the priors")
    if sampler == "importance" and (config.burn or config.thin > 1):
        raise InputError(
            f"{config.source}: importance sampling weighs every proposal, so remove burn and thin."
        )
    burn = _default_burn(config, sampler, len(model.names)) if burn is None else burn
    chains = config.chains or DEFAULT_CHAINS
    draws = (
        chains * ((config.iterations - burn) // config.thin)
        if config.iterations
        else max(config.ess, FEWEST_DRAWS_PER_CHAIN * chains)
    )
    derived = sum(len(quantity.names) for quantity in model.derived)
    if draws * (len(model.names) + derived + 1) > MAX_STORED_VALUES:
        remedy = (
            'Raise "thin", or lower "iterations" or "chains".'
            if config.iterations
            else 'Lower "ess" or "chains".'
        )
        raise InputError(
            f"{config.source}: {draws:,} draws of {len(model.names) + derived:,} values are more than the "
            f"limit of {MAX_STORED_VALUES:,} stored values. {remedy}"
        )
    with np.errstate(all="ignore"):
        start = checked_start(posterior)
        if sampler == "metropolis" and np.isfinite(start).all() and posterior(start[None])[0] == -np.inf:
            raise _impossible_start(config)
    return Plan(
        derived=derived,
        start=start,
        widths=model.vector(config.proposal_widths),
        sampler=sampler,
        seed=seed,
        chains=config.chains,
        iterations=config.iterations,
        burn=burn,
        thin=config.thin,
        ess=config.ess,
        max_seconds=config.max_seconds,
        interval=config.interval,
        uniform=config.proposal == "uniform",
        proposal=_proposal(model) if config.draw_from else None,
    )
