"""Chooses the sampler: the first, from what the search found, and the next if a run goes badly.

Samplers are imported as they are needed, since most runs need only independence proposals.
"""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.diagnostics import MIN_ESS
from mcfit.inference.coverage import Missed, Reference, mass_that_matters, reference_of
from mcfit.inference.mixture import whole_turns
from mcfit.inference.samplers import independence
from mcfit.inference.samplers.base import SamplerState, chains_for
from mcfit.inference.search.landscape import Landscape
from mcfit.inference.search.ridges import with_ridges
from mcfit.inference.search.search import Survey, inside_poles
from mcfit.inference.search.swaps import with_vacancies
from mcfit.inference.tuning.chart import Charts, Choice
from mcfit.inference.tuning.pool import FEWEST_POINTS, fill_pool, resample
from mcfit.inference.tuning.tuning import MOST_PILOT, Fitted, Tuned, as_sample, judged, pilot, repaired
from mcfit.target import DEFAULT_CHAINS, Plan, ZeroDensityError

# The thresholds. Steps are independence steps per effective draw.
MOST_MIXTURE_AXES = 300  # that are not standardised, past which no mixture is tried
_MOST_TUNED_AXES = 40  # past which a poor mixture for one mode is not repaired
FEW_AXES = 10  # below which even a poor mixture outruns Hamiltonian paths
MOST_STEPS_IF_SMOOTH, MOST_STEPS = 25, 200  # past which chains that move locally take over
_GOOD_STEPS = 2.0
# A run is tuned again if it needs this many times the steps foretold, and more points than that would take.
_SLOW_RATIO, _TUNING_POINTS = 2.5, 50_000
_MOST_ATTEMPTS = 5
_EXACTING = 4  # times the ESS that tuning aims at, where a thin place in the proposal costs more
_RIVAL_SHARE = 1e-4  # of a second mode that counts
_DEAR_RATIO, _DEAR_SECONDS = 1.25, 1e-6  # past which standardising a point makes a second pilot worth trying
_NEAR_SDS = 0.1  # the spread of reference points around a mode


class Check(NamedTuple):
    """How a run is going."""

    draws: FloatArray  # (chain, draw, parameter)
    ess: float
    steps: float  # that an effective draw has really taken
    attempts: int  # the times that the run has started again
    missed: Missed | None


class Strategy:
    def __init__(self, landscape: Landscape, survey: Survey, plan: Plan) -> None:
        self.landscape, self.survey, self.plan = inside_poles(landscape, survey.poles), survey, plan
        self.charts, self._tail = Charts(self.landscape, survey), mass_that_matters(plan.interval)
        self._has_rivals = bool(survey.modes.shares.max() < 1 - _RIVAL_SHARE)
        self._is_weighted = plan.sampler in ("importance", "rejection")
        # Weighted samplers need more of a proposal than a chain does.
        self._goal = plan.ess * (_EXACTING if self._is_weighted else 1)

    def first(self, rng: np.random.Generator) -> tuple[SamplerState, Reference]:
        """Return a sampler's first state, and what its draws will be checked against."""
        tuned = self._tuned(self._pilot_by_groups(rng) or self._joint_pilot(rng), rng)
        if not tuned:
            return self._state(None, rng), self._lesser_modes(rng)
        return self._state(tuned, rng), reference_of(tuned.sample.inside.user, tuned.sample.log_weights, rng)

    def next(
        self, state: SamplerState, reference: Reference, check: Check, rng: np.random.Generator
    ) -> SamplerState | None:
        """Return the state of a better sampler to start again with, if there is need and hope."""
        sampler = state.sampler(self.charts, self.plan)
        is_unsound = sampler.is_unsound(state)
        points_left = check.steps * max(self.plan.ess - check.ess, MIN_ESS)
        points_afresh = _SLOW_RATIO * sampler.steps * self.plan.ess + _TUNING_POINTS
        is_slow = points_left > points_afresh * 2**check.attempts  # each failure makes another less hopeful
        if check.attempts >= _MOST_ATTEMPTS or not (is_slow or check.missed or is_unsound):
            return None
        from mcfit.inference.samplers import gibbs, hamiltonian, weighted

        match state:
            case hamiltonian.HamiltonianState() if is_unsound or check.steps > MOST_STEPS_IF_SMOOTH:
                return state.sampler(self.charts, self.plan).warmed_again(state, check.draws, rng)
            case gibbs.GibbsState():
                return state.sampler(self.charts, self.plan).warmed_again(state, check.draws, reference, rng)
            case independence.IndependenceState() | weighted.WeightedState() if state.fitted:
                tuned = self._retuned(state.fitted, reference, check.draws, rng)
                if check.steps > MOST_STEPS and check.attempts > 2:  # tuning was too hopeful each time
                    tuned = tuned._replace(fitted=tuned.fitted._replace(steps=check.steps))
                return self._state(tuned, rng) if tuned.pool.size else None
        return None

    def missed(self, reference: Reference, draws: FloatArray, ess: float) -> Missed | None:
        """Say where (chain, draw, parameter) draws leave more mass unvisited than the interval allows."""
        draws, points = map(self._comparable, (draws.reshape(-1, draws.shape[-1]), reference.points))
        missed = reference._replace(points=points).missed(draws, ess)
        return missed if missed and missed.share > self._tail else None

    def is_cut_short(self, check: Check) -> bool:
        """Whether chains that stick have stopped too soon to be believed.

        Their ESS is too high until they have met their longest waits, and may then fall tenfold.
        """
        has_stuck = check.attempts > 0 or check.steps > MOST_STEPS_IF_SMOOTH
        is_automatic = self.plan.sampler == "auto" and not self.plan.iterations
        return is_automatic and has_stuck and check.ess < min(self.plan.ess, Plan().ess)

    def _comparable(self, user: FloatArray) -> FloatArray:
        user, angles = self.survey.symmetry.fold(user), self.landscape.space.periodic
        user[:, angles] -= whole_turns(user[:, angles] - self.survey.modes.points[0, angles])
        return user

    def _pilot_by_groups(self, rng: np.random.Generator) -> Tuned | None:
        """Try a mixture for the shared parameters alone, if the groups need that and allow it."""
        landscape, levels = self.landscape, self.landscape.structure.levels
        is_nested = any(level.indices[0] in landscape.outer for level in levels)
        if (
            not landscape.groups
            or is_nested
            or len(landscape.outer) > _MOST_TUNED_AXES
            or self.survey.alarms
            or self.survey.poles.any()
        ):
            return None
        from mcfit.inference.tuning.sites import fitted_sites

        choice, has_rivals = fitted_sites(self.charts, self.survey, rng)
        if not (levels or has_rivals or landscape.size > _MOST_TUNED_AXES / 2):
            return None
        return pilot(self.charts[choice], self.survey.modes, rng)

    def _joint_pilot(self, rng: np.random.Generator) -> Tuned | None:
        """Try a mixture for all the parameters, unless a funnel, a pole or their number rules that out."""
        landscape, survey = self.landscape, self.survey
        solved = len(landscape.projection.axes) if landscape.projection else 0
        is_ruled_out = landscape.structure.levels or landscape.size - solved > MOST_MIXTURE_AXES
        is_needed = self._is_weighted or survey.alarms
        # Hamiltonian chains need a mixture to jump between modes, or over steps.
        if not is_needed and (
            survey.poles.any() or (is_ruled_out and not (self._has_rivals or landscape.structure.jumping))
        ):
            return None
        chart = self.charts[Choice(standardised=bool(solved))]
        modes = chart.own(survey.modes)
        if not survey.alarms and len(chart.landscape.searched) <= _MOST_TUNED_AXES:
            modes = with_ridges(chart.landscape, modes)
        if self._has_rivals and not survey.alarms:
            modes = with_vacancies(chart.landscape, modes)
        tuned = pilot(chart, modes, rng)
        is_dear = chart.coordinates.cost.point > _DEAR_RATIO * chart.natural.cost.point + _DEAR_SECONDS
        if not (solved and len(modes) == 1 and (is_dear or tuned.fitted.steps > _GOOD_STEPS)):
            return tuned
        # Natural coordinates cost less, and will do if they cover all the mass that standardised ones found.
        natural = pilot(self.charts[Choice()], modes, rng)
        if natural.pool.size < FEWEST_POINTS or not tuned.sample.size:
            return tuned if tuned.sample.size else natural
        user = tuned.sample.inside.user[resample(tuned.sample.log_weights, natural.pool.drawn, rng)]
        steps, _ = judged(natural, as_sample(chart.natural.evaluate(chart.natural.from_user(user))))
        work = max(natural.fitted.steps, steps) ** 2 * natural.cost.point
        return natural if work < tuned.fitted.steps**2 * tuned.cost.point else tuned

    def _tuned(self, tuned: Tuned | None, rng: np.random.Generator) -> Tuned | None:
        if not tuned or tuned.sample.size < FEWEST_POINTS:
            return None
        if self.survey.alarms:  # the run will not count, so it need only be short
            return tuned._replace(fitted=tuned.fitted._replace(steps=1.0))
        is_large = len(tuned.chart.axes) > _MOST_TUNED_AXES and not self._has_rivals
        if (tuned.chart.choice.sites and not self._is_weighted) or (
            is_large and tuned.fitted.steps > MOST_STEPS_IF_SMOOTH
        ):
            return tuned
        return repaired(tuned, self._goal, self._tail, rng)

    def _retuned(
        self, fitted: Fitted, reference: Reference, draws: FloatArray, rng: np.random.Generator
    ) -> Tuned:
        """Repair a proposal from its draws, and from the reference, as they may have missed a place."""
        user = draws.reshape(-1, self.landscape.size)
        user = user[rng.integers(len(user), size=2 * len(reference.weights) + MOST_PILOT)]
        user[::2] = reference.points[resample(np.log(reference.weights), len(user) // 2, rng)]
        fitted = fitted._replace(choice=fitted.choice._replace(particles=2 * fitted.choice.particles))
        coordinates = (chart := self.charts[fitted.choice]).coordinates
        sample = as_sample(coordinates.evaluate(coordinates.from_user(user), rng))
        first = Tuned(chart, fitted, fill_pool(coordinates, fitted.proposal, MOST_PILOT, rng), sample)
        return repaired(first, _EXACTING * self._goal, self._tail / 2, rng)

    def _lesser_modes(self, rng: np.random.Generator) -> Reference:
        """With no pilot, the reference is a few points near each mode but the best."""
        modes = self.survey.modes
        ranks = np.repeat(np.flatnonzero(modes.shares > _RIVAL_SHARE)[1:], FEWEST_POINTS)
        points, near = modes.points[ranks], _NEAR_SDS * rng.standard_normal((len(ranks), len(modes.outer)))
        points[:, modes.outer] = modes.gaussians.from_standard(near, ranks)
        return Reference(self.landscape.density.to_user(points), modes.shares[ranks] / FEWEST_POINTS)

    def _state(self, tuned: Tuned | None, rng: np.random.Generator) -> SamplerState:
        plan, chains = self.plan, self.plan.chains or DEFAULT_CHAINS
        if plan.sampler == "metropolis":
            from mcfit.inference.samplers.metropolis import starting_state

            starts = self.landscape.density.to_user(self.survey.modes.points[[0] * chains])
            if tuned:
                starts = tuned.sample.inside.user[resample(tuned.sample.log_weights, chains, rng)]
            return starting_state(self.charts[Choice()], plan, starts)
        if self._is_weighted:
            from mcfit.inference.samplers.weighted import WeightedState

            if not (tuned or plan.proposal):
                raise ZeroDensityError
            fitted = tuned.fitted if tuned and not plan.proposal else None
            return WeightedState(fitted, chains, np.empty((0, self.landscape.size)))
        return self._automatic_state(tuned, chains, rng)

    def _automatic_state(self, tuned: Tuned | None, chains: int, rng: np.random.Generator) -> SamplerState:
        if tuned and tuned.chart.choice.sites:
            from mcfit.inference.samplers import gibbs

            return gibbs.starting_state(tuned, self.plan, rng)
        structure = self.landscape.structure
        has_funnel = bool(structure.levels) and not self.survey.alarms
        is_smooth = not structure.jumping and (self.landscape.size >= FEW_AXES or has_funnel)
        most = MOST_STEPS_IF_SMOOTH if is_smooth and not self._has_rivals else MOST_STEPS
        if tuned and tuned.pool.size and tuned.fitted.steps < most and not has_funnel:
            return independence.starting_state(tuned, chains, rng)
        from mcfit.inference.samplers import blocks, hamiltonian

        chains = self.plan.chains or chains_for(self.landscape.density.cost, self.plan.ess)
        if tuned and not is_smooth:
            guide = blocks.guide_of(tuned, rng)
            return blocks.BlocksState(guide, guide.archive[rng.integers(len(guide.archive), size=chains)])
        if tuned and (self._has_rivals or len(tuned.fitted.core) > 1):
            return hamiltonian.starting_state(tuned.chart, blocks.guide_of(tuned, rng), chains, rng)
        return hamiltonian.starting_state(self.charts[Choice()], None, chains, rng)
