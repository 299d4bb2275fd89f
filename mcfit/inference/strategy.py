"""Chooses the sampler: the first, from what the search found, and the next if a run goes badly.

Samplers are imported as they are needed, since most runs need only independence proposals.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray, IntArray
from mcfit.inference.coordinates.natural import Unchanged
from mcfit.inference.coverage import Missed, Reference, mass_that_matters, reference_of
from mcfit.inference.mixture import whole_turns
from mcfit.inference.samplers import independence
from mcfit.inference.samplers.base import Sampler, chains_for
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.modes import Modes
from mcfit.inference.search.ridges import ridges
from mcfit.inference.search.search import Survey, inside_poles
from mcfit.inference.tuning.chart import Chart, Choice
from mcfit.inference.tuning.pool import FEWEST_POINTS, draw_pool, fill_pool, resample
from mcfit.inference.tuning.tuning import Fitted, Tuned, as_sample, pilot, repaired
from mcfit.target import DEFAULT_CHAINS, Plan, ZeroDensityError

if TYPE_CHECKING:
    from mcfit.inference.coordinates.groups import Sites

# The thresholds, all in one place. Steps are independence steps per effective draw.
MOST_MIXTURE_AXES = 100  # that are not standardised, past which no mixture is tried
_MOST_TUNED_AXES = 40  # past which a mixture for one mode is not repaired
FEW_AXES = 10  # below which even a poor mixture outruns Hamiltonian paths
MOST_STEPS_IF_SMOOTH, MOST_STEPS = 25, 200  # past which chains that move locally take over
_GOOD_STEPS = 2.0
_MOST_JOINT_AXES = 20  # up to which groups with one mode each share one mixture
MOST_PARTICLES = 24  # past which groups take Gibbs steps
_PARTICLE_VARIANCE = 0.4  # of the log density's estimate (Pitt et al. 2012)
_MOST_ATTEMPTS = 5
_WORSE = 2.5  # times the steps foretold, at which a run is tuned again
_RIDGE_MODES, _RIDGE_SHARE = 2, 0.05
_RIVAL_SHARE = 1e-4


class Setup(NamedTuple):
    """A sampler's first state, and what its draws will be checked against."""

    state: Any
    reference: Reference


class Trouble(NamedTuple):
    """How a run is going, at a check."""

    draws: FloatArray  # (chain, draw, parameter)
    steps: float  # that an effective draw has really taken
    reference: Reference
    is_missing: bool  # whether the draws leave some of that unvisited
    attempts: int  # the times that it has started again


class Strategy:
    def __init__(self, landscape: Landscape, survey: Survey, plan: Plan) -> None:
        self.landscape, self.survey, self.plan = inside_poles(landscape, survey.poles), survey, plan
        self._target, self._tail = landscape.target, mass_that_matters(plan.interval)
        self._charts: dict[int, Chart] = {}

    def _chart(self, choice: Choice) -> Chart:
        key = id(choice.sites) if choice.sites else choice.standardised
        if key not in self._charts or self._charts[key].choice.particles != choice.particles:
            self._charts[key] = Chart(self.landscape, self.survey, choice)
        return self._charts[key]

    def first(self, rng: np.random.Generator) -> Setup:
        tuned = self._pilot(rng)
        if self.survey.alarms:  # the result is void, so a glimpse is enough
            tuned = tuned and tuned._replace(fitted=tuned.fitted._replace(steps=1.0))
        elif tuned and self._is_tuned(tuned):
            tuned = repaired(tuned, self._goal, self._tail, rng)
        if tuned and tuned.sample.size >= FEWEST_POINTS:
            reference = reference_of(tuned.sample.inside.user, tuned.sample.log_weights, rng)
        else:
            tuned, reference = None, self._rivals(rng)
        return Setup(self._state(tuned, rng), reference)

    def next(self, state: Any, trouble: Trouble, rng: np.random.Generator) -> Any:
        """Return the state of a better sampler to start again with, if there is need and hope."""
        sampler = self.sampler(state)
        is_slow = trouble.steps > max(_WORSE * sampler.steps, 4 * _GOOD_STEPS)
        if trouble.attempts >= _MOST_ATTEMPTS or not (
            is_slow or trouble.is_missing or sampler.is_unsound(state)
        ):
            return None
        if hasattr(sampler, "warmed_again"):
            is_needed = sampler.is_unsound(state) or trouble.steps > MOST_STEPS_IF_SMOOTH
            return sampler.warmed_again(state, trouble.draws, rng) if is_needed else None
        if not (fitted := getattr(state, "fitted", None)):
            return None
        if hasattr(state, "warm_up"):  # Gibbs steps
            is_stuck = trouble.steps > MOST_STEPS_IF_SMOOTH * _GOOD_STEPS and not self._has_rivals(fitted.choice.sites)
            return self._local_state(None, True, rng) if is_stuck else None
        user = trouble.draws.reshape(-1, self.landscape.size)
        user = user[rng.integers(len(user), size=4000)]
        if len(trouble.reference.weights):  # the draws alone could lose a place that they seldom reach
            user[::2] = trouble.reference.points[resample(np.log(trouble.reference.weights), len(user) // 2, rng)]
        fitted = fitted._replace(choice=fitted.choice._replace(particles=2 * fitted.choice.particles))
        chart = self._chart(fitted.choice)
        pool = fill_pool(chart.coordinates, fitted.proposal, 1000, rng)
        sample = as_sample(chart.coordinates.evaluate(chart.coordinates.from_user(user), rng))
        tuned = repaired(Tuned(chart, fitted, pool, sample), 4 * self._goal, self._tail / 2, rng)
        if trouble.attempts > 2 and is_slow:  # tuning has been too hopeful before
            tuned = tuned._replace(
                fitted=tuned.fitted._replace(steps=np.sqrt(tuned.fitted.steps * trouble.steps))
            )
        return self._state(tuned, rng) if tuned.pool.size else None

    def sampler(self, state: Any) -> Sampler[Any]:
        """Build the sampler that a state belongs to."""
        target, plan = self._target, self.plan
        match type(state).__name__:
            case "IndependenceState":
                return independence.Independence(self._chart(state.fitted.choice), state, self._tail)
            case "GibbsState":
                from mcfit.inference.samplers.gibbs import Gibbs

                return Gibbs(self._chart(state.fitted.choice))
            case "HamiltonianState":
                from mcfit.inference.samplers.hamiltonian import Hamiltonian

                return Hamiltonian(
                    self._chart(state.guide.fitted.choice if state.guide else Choice()), len(state.position)
                )
            case "BlocksState":
                from mcfit.inference.samplers.blocks import Blocks

                return Blocks(self._chart(state.guide.fitted.choice))
            case "MetropolisState":
                from mcfit.inference.samplers.metropolis import Metropolis

                return Metropolis(target, plan.uniform)
        from mcfit.inference.samplers.weighted import Importance, Rejection, cautious

        kind = Importance if plan.sampler == "importance" else Rejection
        if plan.proposal:
            return kind(target.structure, Unchanged(target), plan.proposal, plan.iterations)
        coordinates = self._chart(state.fitted.choice).coordinates
        return kind(target.structure, coordinates, cautious(state.fitted.mixture), plan.iterations)

    def missed(self, reference: Reference, draws: FloatArray, ess: float) -> Missed | None:
        """Say where (chain, draw, parameter) draws leave more mass unvisited than the interval allows."""
        draws, points = (
            self._comparable(array) for array in (draws.reshape(-1, draws.shape[-1]), reference.points)
        )
        missed = reference._replace(points=points).missed(draws, ess)
        return missed if missed and missed.share > self._tail else None

    def _comparable(self, user: FloatArray) -> FloatArray:
        user, angles = self.survey.symmetry.fold(user), self.landscape.space.periodic
        user[:, angles] -= whole_turns(user[:, angles] - self.survey.modes.points[0, angles])
        return user

    @property
    def _goal(self) -> float:
        """Weighted samplers need more of a proposal than a chain does."""
        return self.plan.ess * (4 if self.plan.sampler in ("importance", "rejection") else 1)

    def _has_rivals(self, sites: "Sites | None" = None) -> bool:
        """Whether there are several modes, of the whole or of a group."""
        if sites and len(sites.log_heights) > 2:
            return True
        return bool(self.survey.modes.shares.max() < 1 - _RIVAL_SHARE)

    def _is_tuned(self, tuned: Tuned) -> bool:
        if tuned.chart.choice.particles > MOST_PARTICLES:
            return False
        return (
            len(tuned.chart.axes) <= _MOST_TUNED_AXES
            or self._has_rivals()
            or tuned.fitted.steps < MOST_STEPS_IF_SMOOTH
        )

    def _pilot(self, rng: np.random.Generator) -> Tuned | None:
        """Try a first mixture, unless a funnel, a pole or the number of parameters rules that out."""
        landscape, structure = self.landscape, self.landscape.structure
        is_needed = self.plan.sampler in ("importance", "rejection") or bool(self.survey.alarms)
        if 0 < np.abs(self.survey.poles).max() < 0.99 and not is_needed:
            return None
        is_nested = any(level.indices[0] in landscape.outer for level in structure.levels)
        has_groups = landscape.groups and not is_nested and len(landscape.outer) <= _MOST_TUNED_AXES
        if has_groups and not self.survey.alarms and (tuned := self._pilot_by_groups(rng)):
            return tuned
        solved = len(landscape.projection.axes) if landscape.projection else 0
        is_ruled_out = bool(structure.levels) or landscape.size - solved > MOST_MIXTURE_AXES
        if is_ruled_out and not (is_needed or self._has_rivals() or structure.jumping):
            return None
        chart = self._chart(Choice(standardised=bool(solved)))
        modes = self._with_ridges(chart)
        tuned = pilot(chart, modes, rng)
        is_dear = chart.coordinates.cost.point > 2 * chart.natural.cost.point + 1e-6
        if not (solved and len(modes) == 1 and (is_dear or tuned.fitted.steps > _GOOD_STEPS)):
            return tuned
        # Natural coordinates cost less, and will do if they cover all the mass that standardised ones found.
        natural = pilot(self._chart(Choice()), modes, rng)
        if natural.pool.size < FEWEST_POINTS or not tuned.sample.size:
            return tuned if tuned.sample.size else natural
        user = tuned.sample.inside.user[resample(tuned.sample.log_weights, natural.pool.drawn, rng)]
        points = chart.natural.evaluate(chart.natural.from_user(user))
        waits = natural.pool.holding_times(points.values - natural.fitted.proposal.log_density(points.points))
        steps = max(natural.fitted.steps, 2 * waits.mean() - 1)
        return natural if steps**2 * natural.cost.point < tuned.fitted.steps**2 * tuned.cost.point else tuned

    def _with_ridges(self, chart: Chart) -> Modes:
        modes, landscape = chart.own(self.survey.modes), chart.landscape
        axes: IntArray = landscape.searched[~landscape.is_jumping[landscape.searched]]
        if self.survey.alarms or not 0 < len(axes) <= _MOST_TUNED_AXES:
            return modes
        heavy = np.argsort(-modes.shares)[: min(_RIDGE_MODES, (modes.shares > _RIDGE_SHARE).sum())]
        for stretches in [ridges(landscape, modes.take(np.array([rank])), axes) for rank in heavy]:
            modes = modes.joined(stretches) if len(stretches) else modes
        return modes

    def _pilot_by_groups(self, rng: np.random.Generator) -> Tuned | None:
        from mcfit.inference.tuning.sites import first_sites, reweighted

        landscape, modes = self.landscape, self.survey.modes
        sites, natural = first_sites(landscape, modes, self.survey.effort, rng), self._chart(Choice()).natural
        if (
            not landscape.structure.levels
            and len(sites.log_heights) == 2
            and landscape.size <= _MOST_JOINT_AXES
        ):
            return None
        count = landscape.density.cost.affords(1e-3, 2, 16)
        centres = self._chart(Choice(sites=sites)).unbiased(sites.modes).means
        for _ in range(3):
            shared = centres[resample(np.log(sites.modes.weights) / 2, count, rng)]
            sites, variance = reweighted(natural, sites, shared, rng)
        chart = self._chart(
            Choice(sites=sites, particles=2 + int(variance / _PARTICLE_VARIANCE))
        )
        if chart.choice.particles <= MOST_PARTICLES:
            return pilot(chart, modes, rng)
        core = chart.components(modes)
        fitted = Fitted(chart.choice, core.weighted(np.sqrt(core.weights)), core, np.inf)
        pool = draw_pool(chart.coordinates, core, 2 * FEWEST_POINTS, rng)
        return Tuned(chart, fitted, pool, pool)

    def _rivals(self, rng: np.random.Generator) -> Reference:
        """With no pilot, the reference is a few points near each lesser mode."""
        modes, copies = self.survey.modes, 16
        ranks = np.repeat(np.flatnonzero(modes.shares > _RIVAL_SHARE)[1:], copies)
        points = modes.points[ranks]
        points[:, modes.outer] = modes.gaussians.from_standard(
            0.1 * rng.standard_normal((len(ranks), len(modes.outer))), ranks
        )
        return Reference(self.landscape.density.to_user(points), modes.shares[ranks] / copies)

    def _state(self, tuned: Tuned | None, rng: np.random.Generator) -> Any:
        plan, chains = self.plan, self.plan.chains or DEFAULT_CHAINS
        if plan.sampler == "metropolis":
            return self._metropolis_state(tuned, chains, rng)
        if plan.sampler != "auto":
            from mcfit.inference.samplers.weighted import WeightedState

            if not (tuned or plan.proposal):
                raise ZeroDensityError
            return WeightedState(
                tuned.fitted if tuned and not plan.proposal else None,
                chains,
                np.empty((0, self.landscape.size)),
            )
        if tuned and tuned.chart.choice.sites:
            if tuned.chart.choice.particles <= MOST_PARTICLES and tuned.fitted.steps < MOST_STEPS_IF_SMOOTH:
                return independence.starting_state(tuned, chains, rng)
            from mcfit.inference.samplers.gibbs import GibbsState

            chains = plan.chains or chains_for(tuned.chart.natural.cost.times(4), plan.ess)
            return GibbsState(
                tuned.fitted, tuned.pool.inside.user[resample(tuned.pool.log_weights / 4, chains, rng)]
            )
        structure = self.landscape.structure
        has_paths = not structure.jumping and (self.landscape.size >= FEW_AXES or bool(structure.levels))
        most = MOST_STEPS_IF_SMOOTH if has_paths else MOST_STEPS
        if (
            tuned
            and tuned.pool.size
            and tuned.fitted.steps < most
            and (self.survey.alarms or not structure.levels)
        ):
            return independence.starting_state(tuned, chains, rng)
        return self._local_state(tuned, has_paths, rng)

    def _local_state(self, tuned: Tuned | None, has_paths: bool, rng: np.random.Generator) -> Any:
        from mcfit.inference.samplers import blocks, hamiltonian

        chains = self.plan.chains or chains_for(self.landscape.density.cost, self.plan.ess)
        if tuned and not has_paths:
            guide = blocks.guide_of(tuned, rng)
            return blocks.BlocksState(guide, guide.archive[rng.integers(len(guide.archive), size=chains)])
        if tuned and (self._has_rivals() or len(tuned.fitted.core) > 1):
            return hamiltonian.starting_state(tuned.chart, blocks.guide_of(tuned, rng), chains, rng)
        return hamiltonian.starting_state(self._chart(Choice()), None, chains, rng)

    def _metropolis_state(self, tuned: Tuned | None, chains: int, rng: np.random.Generator) -> Any:
        from mcfit.inference.samplers.metropolis import StandIn, starting_state

        chart, target, given = self._chart(Choice()), self._target, self.plan.start
        best = chart.natural.to_user(chart.best.points)
        scattered = (
            tuned.sample.inside.user[resample(tuned.sample.log_weights, chains, rng)] if tuned else best
        )
        scattered, fallback = (np.where(np.isnan(given), part, given) for part in (scattered, best))
        position = np.resize(
            np.where(target(scattered)[:, None] > -np.inf, scattered, fallback), (chains, best.size)
        )
        if (target(position) == -np.inf).any():
            raise ZeroDensityError
        return starting_state(
            target, self.plan, position, StandIn(best[0], chart.best.roots[0] / chart.natural.slopes(best))
        )
