"""Metropolis within Gibbs for groups, at a cost in proportion to their number.

A chain holds the shared parameters, and the noise from which each group's proposal makes its members. One
call of the model tries fresh noise, which each group accepts on its own. A second tries other shared
parameters with the same noise, so that the members follow them. Each call may hold several tries.

Where the proposals fit badly, each group holds several particles, and the second move sums over them: a
correlated pseudo-marginal method (Deligiannidis, Doucet and Pitt 2018).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mcfit.arrays import BoolArray, FloatArray, log_sum
from mcfit.diagnostics import normalised_weights
from mcfit.inference.coordinates.groups import Marginal, Particles, Sites
from mcfit.inference.coverage import Reference
from mcfit.inference.evidence import Weights
from mcfit.inference.mixture import Mixture, blended, roots_of_scatter
from mcfit.inference.samplers.base import ITERATIONS, Block, Sampler, SamplerRecord, empty_block
from mcfit.inference.tuning import moves
from mcfit.inference.tuning.chart import Chart, Charts
from mcfit.inference.tuning.pool import FEWEST_POINTS, draw_pool, resample
from mcfit.inference.tuning.refit import as_counts, refit
from mcfit.inference.tuning.sites import refitted
from mcfit.inference.tuning.tuning import MOST_PILOT, Fitted, Tuned
from mcfit.target import Plan

# More chains need fewer calls, so there are as many as R-hat can judge.
_ESS_PER_CHAIN, _CHAINS = 165, (8, 64)
_WARM_UP_BLOCKS = 4
_GOOD_VARIANCE = 0.02  # of a group's weights, below which its sites need no correction
_SITE_POINTS = 128  # at which the sites are corrected
# Of the shared parameters' tries: below the first the chains take more particles, and past the second
# warm-up may end early.
_POOR_ACCEPTANCE, _GOOD_ACCEPTANCE = 0.42, 0.72
_UNCOVERED_SDS, _BIRTHS = 2.0, 2  # points this far beyond a component's typical draws get new components
_LOCAL_EVERY = 4  # iterations, at which the shared parameters also try a local step, unless two tries will do
_ROUGH_TRIES = 2  # at the start of warm-up, if the sites need correction
_MOST_TRIES = 8
_MOST_PARTICLES = 32
_MOST_VALUES = 15_000_000  # in an array of one call
_STAYING = 0.1  # the share of moves in which every try may be refused
_TAIL_POWER = 1.5  # of the mean acceptance, to give that of a chain in a tail
# A scatter's logarithm has one long tail, so this share of the proposal is stretched along one parameter.
_STRETCHED_SHARE, _STRETCH, _STRETCHED_DEGREES, _MOST_STRETCHED = 0.25, 3.0, 8.0, 3
_FEW_GROUPS = 50  # past which that tail fades, and the share with it
_EVIDENCE_SECONDS, _EVIDENCE_ERROR = 1.0, 0.03


class GibbsState(NamedTuple):
    fitted: Fitted
    shared: FloatArray  # (chain, shared), in natural coordinates
    noise: FloatArray  # one particle for each chain, as `Marginal.noise` gives it
    member_tries: float  # in a call, on average
    shared_tries: float
    particles: int = 1
    warm_up: int = _WARM_UP_BLOCKS

    @property
    def sites(self) -> Sites:
        assert self.fitted.choice.sites
        return self.fitted.choice.sites

    def sampler(self, charts: Charts, plan: Plan) -> "Gibbs":
        return Gibbs(charts[self.fitted.choice])


def _is_rough(sites: Sites) -> bool:
    return sites.variance > _GOOD_VARIANCE * sites.groups


def starting_state(tuned: Tuned, plan: Plan, rng: np.random.Generator) -> GibbsState:
    marginal, sample = tuned.chart.coordinates, tuned.sample
    assert isinstance(marginal, Marginal)
    fitted = _adapted(
        tuned.fitted, sample.inside.points, as_counts(normalised_weights(sample.log_weights)), rng
    )
    chains = plan.chains or int(np.clip(plan.ess // _ESS_PER_CHAIN, *_CHAINS))
    shared = sample.inside.points[resample(sample.log_weights, chains, rng)]
    tries = _ROUGH_TRIES if _is_rough(marginal.sites) else 1
    return GibbsState(fitted, shared, marginal.noise(rng, 1, chains), tries, tries)


def _adapted(fitted: Fitted, shared: FloatArray, weights: FloatArray, rng: np.random.Generator) -> Fitted:
    """Refit the mixture, with new components at a few of the points that lie far from all the others."""
    core = fitted.core
    if not core.size:
        return fitted
    distances = core.squared_distances(shared)
    far = weights * (np.sqrt(distances.min(axis=0)) > np.sqrt(core.size) + _UNCOVERED_SDS)
    if far.any():
        rows = np.flatnonzero(np.bincount(resample(np.log(far), _BIRTHS, rng)))
        born = replace(core.take(distances[:, rows].argmin(axis=0)), means=shared[rows])
        core = blended([core, born.weighted(np.ones(len(rows)))], [weights.sum(), far.sum()])
    return fitted._replace(core=refit(refit(core, shared, weights), shared, weights))


def _proposal(state: GibbsState) -> Mixture:
    """Add copies of the main components, each stretched along the regression of all parameters on one."""
    core = state.fitted.core
    if not core.size:
        return core
    main = core.take(np.argsort(-core.weights)[:_MOST_STRETCHED])
    lines = (main.axes @ main.axes.swapaxes(1, 2) / main.sds[..., None]).reshape(-1, core.size, 1)
    copies = main.take(np.repeat(np.arange(len(main)), core.size)).widened(1, _STRETCHED_DEGREES)
    roots = roots_of_scatter(np.dstack([copies.axes, np.sqrt(_STRETCH**2 - 1) * lines]))
    stretched = Mixture(copies.weights, copies.means, roots, copies.degrees, copies.angles)
    share = _STRETCHED_SHARE * min(1, _FEW_GROUPS / state.sites.groups)
    return blended([state.fitted.mixture, stretched], [1 - share, share])


class _Chains:
    """The chains in the course of one block. Their first particle is the draw, and the rest its companions.

    Each move returns the share of its tries that it accepted.
    """

    def __init__(self, marginal: Marginal, state: GibbsState) -> None:
        self._marginal, self._proposal = marginal, _proposal(state)
        self.shared, self.noise = state.shared.copy(), state.noise.repeat(state.particles, axis=1)
        self._conditional = marginal.conditional(self.shared)
        self.held = marginal.weighed(self.shared, self._conditional, self.noise)
        members = marginal.groups.members
        self._part = np.full(self.held.user.shape[-1], len(members))  # that each parameter belongs to
        self._part[members] = np.arange(len(members))[:, None]

    def _take(self, particles: Particles, noise: FloatArray, number: int, moved: BoolArray) -> None:
        """Make this particle the draw of the (chain, part) cells that have moved."""
        np.copyto(self.noise[:, 0], noise[:, number], where=moved[:, :-1])
        masks = moved.take(self._part, axis=1), moved, moved
        for own, new, cells in zip(self.held, particles, masks, strict=True):
            np.copyto(own[0], new[number], where=cells)

    def move_members(self, tries: int, rng: np.random.Generator) -> FloatArray:
        """Also draw fresh companions."""
        noise = self._marginal.noise(rng, tries + self.noise.shape[1] - 1, len(self.shared))
        tried = self._marginal.weighed(self.shared, self._conditional, noise)
        accepted = np.zeros(tried.log_weights.shape[1:])
        for number in range(tries):
            moved = moves.accepted(tried.log_weights[number] - self.held.log_weights[0], rng)
            self._take(tried, noise, number, moved)
            accepted += moved
        self.noise[:, 1:] = noise[:, tries:]
        for own, new in zip(self.held, tried, strict=True):
            own[1:] = new[tries:]
        return accepted[:, :-1] / tries

    def move_shared(self, tries: int, is_local: bool, rng: np.random.Generator) -> FloatArray:
        """The tries are independent draws, after one local step if that is asked for."""
        proposal, chains = self._proposal, np.arange(len(self.shared))
        points, held = proposal.draw(rng, tries * len(chains)), 0 * chains
        if is_local:
            stepped, corrections = moves.by_components(proposal, self.shared, held > 0, rng)
            points = np.vstack([stepped, points])
        conditional = self._marginal.conditional(points)
        tried = self._marginal.weighed(points, conditional, np.tile(self.noise, (1, 1, is_local + tries, 1)))
        # These are (try, chain), with the present values first.
        totals = np.append(_total(self.held), _total(tried)).reshape(-1, len(chains))
        ratios = totals - proposal.log_density(np.vstack([self.shared, points])).reshape(totals.shape)
        if is_local:
            held[moves.accepted(totals[1] - totals[0] + corrections, rng)] = 1
        accepted = np.zeros(len(chains))
        for number in range(1 + is_local, len(ratios)):
            moved = moves.accepted(ratios[number] - ratios[held, chains], rng)
            held[moved] = number
            accepted += moved
        rows = np.flatnonzero(held)
        picks = (held[rows] - 1) * len(chains) + rows
        self.shared[rows] = points[picks]
        for own, new in zip(self.held, tried, strict=True):
            own[:, rows] = new[:, picks]
        self._conditional.put(rows, conditional, picks)
        return accepted / tries

    def choose_draws(self, rng: np.random.Generator) -> None:
        """Give each group one of its particles, by weight (reservoir sampling)."""
        total = self.held.log_weights[0]
        for number, log_weights in enumerate(self.held.log_weights[1:], 1):
            total = np.logaddexp(total, log_weights)
            self._take(self.held, self.noise, number, moves.accepted(log_weights - total, rng))


def _total(particles: Particles) -> FloatArray:
    """Return each point's log density with the choice among its particles summed out, less a constant."""
    log_weights = particles.log_weights
    return np.sum(log_sum(log_weights) if len(log_weights) > 1 else log_weights[0], axis=1)


def _tries_for(acceptance: float) -> float:
    """The tails set the pace, and a chain there accepts fewer tries than the average."""
    in_tail = max(acceptance, 1e-3) ** _TAIL_POWER
    return float(np.clip(np.log(_STAYING) / np.log1p(-in_tail), 1, _MOST_TRIES))


def _more_particles(state: GibbsState) -> int:
    sites = state.sites
    values = _MOST_TRIES * state.noise.size * len(sites.log_heights)
    return max(state.particles, min(2 * state.particles, _MOST_PARTICLES, _MOST_VALUES // values))


def _paced(state: GibbsState, by_members: float, by_shared: float) -> GibbsState:
    """Set the tries and particles from the acceptance in a block of warm-up."""
    particles, shared_tries = state.particles, _tries_for(by_shared)
    if by_shared < _POOR_ACCEPTANCE and state.warm_up < _WARM_UP_BLOCKS:  # at first the mixture is to blame
        particles = max(particles, min(_more_particles(state), state.sites.particles))
    return state._replace(
        # A group can stick in a tail that its acceptance does not show, so its move gets a share of the work.
        member_tries=max(_tries_for(by_members), shared_tries * particles / 2),
        shared_tries=shared_tries,
        particles=particles,
        warm_up=0 if by_shared > _GOOD_ACCEPTANCE and not _is_rough(state.sites) else state.warm_up - 1,
    )


class Gibbs(Sampler[GibbsState]):
    method = "Gibbs steps by group"
    steps = 1.1

    def __init__(self, chart: Chart) -> None:
        self._natural = chart.natural

    def advance(self, state: GibbsState, rng: np.random.Generator) -> tuple[GibbsState, Block]:
        marginal = Marginal(self._natural, state.sites, 1)
        now = _Chains(marginal, state)
        chains, size = now.held.user.shape[1:]
        block = Block(np.empty((chains, ITERATIONS, size)), *np.empty((2, chains, ITERATIONS)))
        by_members, by_shared = np.zeros(state.noise.shape[-1]), float(not now.shared.size)
        totals = np.outer(np.arange(ITERATIONS + 1), [state.member_tries, state.shared_tries]).astype(int)
        for iteration, (member_tries, shared_tries) in enumerate(np.diff(totals, axis=0).tolist()):
            accepted = now.move_members(member_tries, rng)
            by_members += accepted.mean(axis=0) / ITERATIONS
            if now.shared.size:
                is_local = state.shared_tries > 2 and iteration % _LOCAL_EVERY == 0
                by_shared += now.move_shared(shared_tries, is_local, rng).mean() / ITERATIONS
            now.choose_draws(rng)
            block.draws[:, iteration], block.accepted[:, iteration] = now.held.user[0], accepted.mean(axis=1)
            block.log_posterior[:, iteration] = now.held.log_posterior[0].sum(axis=1)
        state = state._replace(shared=now.shared, noise=now.noise[:, :1])
        if not state.warm_up:
            return state, block
        # A chain may have started with noise that gives a group no density.
        if np.isfinite(now.held.log_weights[0]).all():
            state = _paced(state, by_members.min(), by_shared)
        shared = marginal.from_user(block.draws.reshape(-1, size))
        return self._retuned(state, shared, rng), empty_block(chains, size)

    def _retuned(self, state: GibbsState, shared: FloatArray, rng: np.random.Generator) -> GibbsState:
        """New sites give the noise a new meaning, so they are followed by more warm-up."""
        fitted = _adapted(state.fitted, shared, np.ones(len(shared)), rng)
        if state.warm_up and _is_rough(state.sites):
            sites = refitted(self._natural, state.sites, rng.permutation(shared)[:_SITE_POINTS], rng)
            fitted = fitted._replace(choice=fitted.choice._replace(sites=sites))
        return state._replace(fitted=fitted)

    def warmed_again(
        self, state: GibbsState, draws: FloatArray, reference: Reference, rng: np.random.Generator
    ) -> GibbsState:
        """Tune again from the draws, and from the reference, as they may have missed a place."""
        user = draws.reshape(-1, draws.shape[-1])
        user = user[rng.integers(len(user), size=2 * MOST_PILOT)]
        user[::2] = reference.points[resample(np.log(reference.weights), MOST_PILOT, rng)]
        shared = Marginal(self._natural, state.sites, 1).from_user(user)
        state = state._replace(
            shared=shared[: len(state.shared)], warm_up=_WARM_UP_BLOCKS, particles=_more_particles(state)
        )
        return self._retuned(state, shared, rng)

    def report(self, state: GibbsState, draws: FloatArray, rng: np.random.Generator) -> SamplerRecord:
        if not (self._natural.target.space.proper.all() and draws.size):
            return {}
        proposal, weights = _proposal(state), Weights()
        marginal = Marginal(self._natural, state.sites, max(state.sites.particles, 2 * state.particles))
        most = marginal.cost.affords(_EVIDENCE_SECONDS, 2 * FEWEST_POINTS, np.inf)
        count = marginal.cost.batch(2 * FEWEST_POINTS)
        while not weights.drawn or (weights.drawn < most and weights.evidence["error"] > _EVIDENCE_ERROR):
            weights = weights.adding(draw_pool(marginal, proposal, count, rng))
        return {"log_evidence": weights.evidence}
