"""Hamiltonian proposals for many parameters: all chains at once, one dense metric, jittered paths.

Paths never cross between modes. Where there are several, jumps and block moves follow each path.
"""

from typing import NamedTuple

import numpy as np

from mcfit.arrays import ROUNDING, FloatArray, factor_of_vectors, median
from mcfit.inference import evidence
from mcfit.inference.coordinates.unbounded import NonCentred, Unbounded, fitted_centring, no_centring
from mcfit.inference.mixture import whole_turns
from mcfit.inference.samplers import blocks
from mcfit.inference.samplers.base import ITERATIONS, Block, Sampler, SamplerRecord, empty_block
from mcfit.inference.tuning import moves
from mcfit.inference.tuning.chart import Chart, Charts, Choice
from mcfit.records import Evidence
from mcfit.target import BATCH_SECONDS, Plan

# Iterations between updates of the coordinates and the metric. The last window tunes only the step.
_WINDOWS = (10, 15, 25, 40, 15)
_WINDOW_CHAINS = 16  # fewer chains need longer windows
# Each new warm-up, after divergences, asks for a higher acceptance.
_ACCEPTANCE = (0.85, 0.95, 0.99)
_FIRST_STEP, _MOST_LEAPS, _MOST_EARLY_LEAPS = 0.3, 128, 24
_PATH_SDS = 1.7  # a little over a quarter of an orbit
_DIVERGENT_ENERGY = 1000
# A few divergent paths in ten thousand cannot hide a noticeable share of the probability.
_DIVERGENT_SHARE = 1e-3
_STEP_JITTER, _LENGTH_JITTER = (0.6, 1.1), (0.6, 1.4)  # multiples, which keep paths out of resonance
_LOG_STEP_CHANGES = (-1.2, 0.4)  # in one iteration of warm-up
_WALLED_SHARE = 0.8  # of the paths, past which the rest say too little of the step
_LONGEST_PATH = 5  # in units of the metric, where it is too narrow
_LEAST_SHRINKAGE = 1e-4  # of the metric towards the last one
_INSIDE_SDS = 0.3  # how far from a bound the chains start
_START_FALL = 5  # in log density for each parameter, past which a scattered start goes back to the mode
_LAG, _LAG_PER_SD = 10, 3  # in log density, behind the median chain
_BLOCKS_PER_JUMP = 8  # each path is followed by two moves, and one more for this many blocks


class HamiltonianState(NamedTuple):
    position: FloatArray  # (chain, parameter), in the coordinates that `centring` gives
    centring: FloatArray
    axes: FloatArray  # the metric: each row is a unit step
    guide: blocks.Guide | None  # of the moves between modes
    step: float = _FIRST_STEP
    length: float = 1.0
    window: int = 0
    retries: int = 0
    divergent: int = 0
    paths: int = 0

    def sampler(self, charts: Charts, plan: Plan) -> "Hamiltonian":
        return Hamiltonian(charts[self.guide.fitted.choice if self.guide else Choice()], len(self.position))


class _Point(NamedTuple):
    position: FloatArray
    value: FloatArray
    gradient: FloatArray


def _transition(
    density: NonCentred, start: _Point, axes: FloatArray, step: float, leaps: int, rng: np.random.Generator
) -> tuple[_Point, FloatArray, np.ndarray, np.ndarray]:
    """Return the next points, each one's chance of acceptance, and which diverged or hit a wall."""
    momentum = rng.standard_normal(start.position.shape)
    energy = (momentum**2).sum(axis=1) / 2 - start.value
    # Each chain has its own step, so that one in a narrow place sometimes gets one small enough.
    steps = step * rng.uniform(*_STEP_JITTER, (len(momentum), 1))
    position, value, force = start.position, start.value, start.gradient @ axes.T
    diverged = np.zeros(len(momentum), dtype=bool)
    for _ in range(leaps):
        momentum = momentum + steps / 2 * force
        position = position + (steps * momentum) @ axes
        value, gradient = density.gradient(position)
        force = gradient @ axes.T
        momentum += steps / 2 * force
        error = np.einsum("ck,ck->c", momentum, momentum) / 2 - value - energy
        diverged |= (error > _DIVERGENT_ENERGY) & (value > -np.inf)
    moved = moves.accepted(np.where(diverged, -np.inf, -error), rng)
    ends = (
        np.where(moved.reshape(-1, *[1] * (new.ndim - 1)), new, old)
        for new, old in zip((position, value, gradient), start, strict=True)
    )
    return (
        _Point(*ends),
        np.nan_to_num(np.exp(np.minimum(-error, 0))) * ~diverged,
        diverged,
        (value == -np.inf) & ~diverged,
    )


def _matrix_power(matrix: FloatArray, power: float) -> FloatArray:
    sizes, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(sizes, ROUNDING) ** power) @ vectors.T


def _metric(points: FloatArray, gradients: FloatArray, axes: FloatArray | None) -> FloatArray:
    """Match the covariances of the draws and of their gradients (Seyboldt et al., nutpie).

    This is exact for a Gaussian as soon as there are more draws than parameters. With fewer, it
    is drawn towards the earlier `axes`, whose rows are unit steps.
    """
    points, gradients = points - points.mean(axis=0), gradients - gradients.mean(axis=0)
    if axes is None:
        ratio = points.std(axis=0) / gradients.std(axis=0)
        axes = np.diag(np.sqrt(np.where((ratio > 0) & (ratio < np.inf), ratio, 1)))
    count, size = points.shape
    shrinkage = np.eye(size) * min(1.0, 2 * (size / count) ** 2 + _LEAST_SHRINKAGE)
    whitened, forces = np.linalg.solve(axes.T, points.T), axes @ gradients.T
    spread, stiffness = (part @ part.T / count + shrinkage for part in (whitened, forces))
    root, inverse_root = _matrix_power(stiffness, 0.5), _matrix_power(stiffness, -0.5)
    covariance = inverse_root @ _matrix_power(root @ spread @ root, 0.5) @ inverse_root
    return _matrix_power(covariance, 0.5) @ axes


def starting_state(
    chart: Chart, guide: blocks.Guide | None, chains: int, rng: np.random.Generator
) -> HamiltonianState:
    """Start around the best mode, with its Gaussian as the metric."""
    natural, target, mode = chart.natural, chart.natural.target, chart.best.gaussians
    unbounded, size = Unbounded(target, None), mode.size
    inside = np.minimum(_INSIDE_SDS * mode.sds[0], (natural.upper - natural.lower) / 4)
    user = natural.to_user(np.clip(mode.means, natural.lower + inside, natural.upper - inside))
    user = np.where(natural(natural.from_user(user)) > -np.inf, user, natural.to_user(mode.means))
    position = unbounded.from_user(user)
    stretch = (natural.slopes(user) / np.abs(unbounded.transform(position)[1]))[0]
    most = np.where(np.isfinite(natural.lower) | np.isfinite(natural.upper), 2 / mode.sds[0], np.inf)
    axes = factor_of_vectors(mode.axes * np.minimum(stretch, most)[:, None])[0]
    density = NonCentred(target, natural.restriction, no_centring(size))
    scattered = position + 0.5 * rng.standard_normal((chains, size)) @ axes
    is_near = density(scattered) > density(position) - _START_FALL * size
    position = np.where(is_near[:, None], scattered, position)
    return HamiltonianState(position, no_centring(size), axes, guide)


class Hamiltonian(Sampler[HamiltonianState]):
    method = "Hamiltonian proposals"
    steps = 1.2

    def __init__(self, chart: Chart, chains: int) -> None:
        self._chart, self._target = chart, chart.natural.target
        self._angles = np.flatnonzero(self._target.space.periodic)
        self._iterations = int(np.clip(BATCH_SECONDS / 2 / chart.natural.cost.of(chains), 2, 2 * ITERATIONS))

    def _density(self, centring: FloatArray) -> NonCentred:
        return NonCentred(self._target, self._chart.natural.restriction, centring)

    def _turns(self, points: FloatArray) -> FloatArray:
        """Return how far each angle lies outside the turn around its best value."""
        return whole_turns(points[:, self._angles] - self._chart.survey.modes.points[0, self._angles])

    def _jumped(
        self, density: NonCentred, guide: blocks.Guide, point: _Point, rng: np.random.Generator
    ) -> _Point:
        chart = self._chart
        current = chart.coordinates.evaluate(
            chart.coordinates.from_user(density.to_user(point.position)), rng
        )
        position = density.from_user(
            blocks.swept(chart, guide, current, 2 + len(chart.blocks) // _BLOCKS_PER_JUMP, rng)[0].user
        )
        return _Point(position, *density.gradient(position))

    def _run(
        self, state: HamiltonianState, iterations: int, rng: np.random.Generator
    ) -> tuple[HamiltonianState, FloatArray, FloatArray]:
        """Return the last state, the (chain, iteration, parameter) draws, and their chances of acceptance."""
        density, step, is_warming = self._density(state.centring), state.step, state.window < len(_WINDOWS)
        point, goal = _Point(state.position, *density.gradient(state.position)), _ACCEPTANCE[state.retries]
        positions, chances, steps, divergent = [], [], [], 0
        for iteration in range(iterations):
            leaps = np.ceil(state.length * rng.uniform(*_LENGTH_JITTER) / step)
            leaps = np.clip(leaps, 1, _MOST_LEAPS if state.window > 1 else _MOST_EARLY_LEAPS)
            point, chance, diverged, walled = _transition(density, point, state.axes, step, int(leaps), rng)
            point = self._jumped(density, state.guide, point, rng) if state.guide else point
            point.position[:, self._angles] -= self._turns(point.position)
            positions.append(point.position)
            chances.append(chance)
            divergent += int(diverged.sum())
            if is_warming:
                # A wall, such as a constraint, refuses paths of any step.
                miss = (chance[~walled].mean() if walled.mean() < _WALLED_SHARE else 0.5) - goal
                step *= np.exp(np.clip(miss / np.sqrt((1 - goal) * (1 + iteration / 2)), *_LOG_STEP_CHANGES))
                steps.append(step)
        if is_warming:
            state = state._replace(step=float(np.exp(np.log(steps[len(steps) // 2 :]).mean())))
        else:
            state = state._replace(
                divergent=state.divergent + divergent, paths=state.paths + np.size(chances)
            )
        stacked = np.stack(positions, axis=1)
        draws = density.to_user(stacked.reshape(-1, stacked.shape[-1])).reshape(stacked.shape)
        return state._replace(position=point.position), draws, np.stack(chances, axis=1)

    def _retuned(
        self, state: HamiltonianState, user: FloatArray, rng: np.random.Generator
    ) -> HamiltonianState:
        """Choose the coordinates, the metric and the path length from (chain, draw, parameter) draws."""
        flat = user.reshape(-1, user.shape[-1])
        density = self._density(centring := fitted_centring(self._target, flat))
        points = density.from_user(flat)
        values, gradients = density.gradient(points)
        # Chains that lag far behind are still on their way, or trapped; they restart from the others.
        heights = values.reshape(user.shape[:2]).mean(axis=1)
        sound = heights >= median(heights) - _LAG - _LAG_PER_SD * np.sqrt(user.shape[-1])
        usable = np.repeat(sound, user.shape[1]) & (values > -np.inf) & np.isfinite(gradients).all(axis=1)
        same = (np.isnan(centring) == np.isnan(state.centring)).all()
        axes = _metric(points[usable], gradients[usable], state.axes if same else None)
        position = points.reshape(user.shape)[:, -1]
        position[~sound] = position[rng.choice(np.flatnonzero(sound), (~sound).sum())]
        widest = np.linalg.solve(axes.T, points[usable].T).std(axis=1).max()
        # With jumps, the widest direction is between modes, and no path needs to span it.
        length = _PATH_SDS * (1 if state.guide else float(np.clip(widest, 1, _LONGEST_PATH)))
        step = state.step if same else _FIRST_STEP
        return state._replace(position=position, centring=centring, axes=axes, step=step, length=length)

    def advance(self, state: HamiltonianState, rng: np.random.Generator) -> tuple[HamiltonianState, Block]:
        (chains, size), window = state.position.shape, state.window
        if window == len(_WINDOWS):
            state, draws, chances = self._run(state, self._iterations, rng)
            return state, Block(draws, self._target(draws.reshape(-1, size)).reshape(chains, -1), chances)
        iterations = _WINDOWS[window] * (1 + state.retries) * max(1, _WINDOW_CHAINS // chains)
        # The last metric needs more draws than there are parameters.
        iterations = max(iterations, 3 * size // chains if window == len(_WINDOWS) - 2 else 0)
        state, draws, _ = self._run(state, iterations, rng)
        if window < len(_WINDOWS) - 1:
            state = self._retuned(state, draws[:, iterations // 4 :], rng)
        return state._replace(window=window + 1), empty_block(chains, size)

    def warmed_again(
        self, state: HamiltonianState, draws: FloatArray, rng: np.random.Generator
    ) -> HamiltonianState | None:
        """Return the state that repeats the end of warm-up with smaller steps, unless they are the least."""
        if state.retries == len(_ACCEPTANCE) - 1:
            return None
        state = state._replace(window=len(_WINDOWS) - 2, retries=state.retries + 1, divergent=0, paths=0)
        return self._retuned(state, evidence.thinned(draws), rng)

    def is_unsound(self, state: HamiltonianState) -> bool:
        return state.divergent > max(2, _DIVERGENT_SHARE * state.paths)

    def report(self, state: HamiltonianState, draws: FloatArray, rng: np.random.Generator) -> SamplerRecord:
        report: SamplerRecord = {"divergences": state.divergent}
        if self.is_unsound(state):
            report["alarms"] = [
                f"{state.divergent} of {state.paths} Hamiltonian paths diverged, so a narrow part of the "
                "posterior may be missed. Give the scale parameters priors that keep them away from zero."
            ]
        elif self._target.space.proper.all() and draws.shape[1] >= ITERATIONS:
            guide = state.guide
            report["log_evidence"] = (
                blocks.bridged(self._chart, guide, draws, rng) if guide else self._bridged(state, draws, rng)
            )
        return report

    def _bridged(self, state: HamiltonianState, draws: FloatArray, rng: np.random.Generator) -> Evidence:
        density, some = self._density(state.centring), evidence.thinned(draws)
        points = density.from_user(some.reshape(-1, len(state.axes)))
        points[:, self._angles] -= self._turns(points)
        training, testing = evidence.halves(
            np.reshape(points @ np.linalg.inv(state.axes), some.shape).astype(np.float64)
        )

        def whitened(standard: FloatArray) -> FloatArray:
            points = standard @ state.axes
            return np.where(self._turns(points).any(axis=1), -np.inf, density(points))

        found = evidence.by_bridge(whitened, evidence.student_around(training), testing, rng)
        return {"value": found["value"] + np.linalg.slogdet(state.axes)[1], "error": found["error"]}
