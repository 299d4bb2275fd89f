"""Hamiltonian proposals for many parameters: all chains at once, one dense metric, jittered paths."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.inference import evidence
from mcfit.inference.coordinates.natural import Natural
from mcfit.inference.coordinates.unbounded import NonCentred, Unbounded, members_evidence, no_evidence
from mcfit.inference.proposal.mixture import scatter_factor
from mcfit.inference.samplers import moves
from mcfit.inference.samplers.base import Block, Sampler, State, empty_block
from mcfit.inference.search.modes import Mode
from mcfit.target import LogDensity, Target

CHAINS = 16
# Iterations between updates of the coordinates and the metric. The last window tunes only the step.
_WINDOWS = (10, 15, 25, 40, 15)
# Each retry after divergences asks for a higher acceptance.
_ACCEPTANCE = (0.85, 0.95, 0.99)
_MOST_LEAPS = 128
_SLOW_STEPS = 25  # iterations per effective draw at which tuning again is worth its cost
_DIVERGENT_ENERGY = 1000
# A few divergent paths in ten thousand cannot hide a noticeable share of the probability.
_DIVERGENT_SHARE = 1e-3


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
    steps = step * rng.uniform(0.6, 1.1, (len(momentum), 1))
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
    return (vectors * np.maximum(sizes, 1e-14) ** power) @ vectors.T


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
    shrinkage = np.eye(size) * min(1.0, 2 * (size / count) ** 2 + 1e-4)
    whitened, forces = np.linalg.solve(axes.T, points.T), axes @ gradients.T
    spread, stiffness = (part @ part.T / count + shrinkage for part in (whitened, forces))
    root, inverse_root = _matrix_power(stiffness, 0.5), _matrix_power(stiffness, -0.5)
    covariance = inverse_root @ _matrix_power(root @ spread @ root, 0.5) @ inverse_root
    return _matrix_power(covariance, 0.5) @ axes


def chains_for(target: Target, ess: int) -> int:
    """On a small model a call costs more than its chains, so use as many as R-hat can judge at this ESS."""
    return int(np.clip(min(ess / 160, 150_000 / Natural(target).nanoseconds), CHAINS, 64))


def starting_state(
    target: Target, mode: Mode, chains: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Start around a mode, with its Gaussian as the metric."""
    natural, unbounded = Natural(target), Unbounded(target, None)
    inside = np.minimum(0.3 * mode.sd, (natural.upper - natural.lower) / 4)
    user = natural.to_user(np.clip(mode.point, natural.lower + inside, natural.upper - inside)[None])
    user = np.where(target(user) > -np.inf, user, natural.to_user(mode.point[None]))
    position = unbounded.from_user(user)
    stretch = np.where(target.space.log_scale, user, 1) / np.abs(unbounded.transform(position)[1])
    axes = scatter_factor(
        mode.axes
        * np.minimum(
            stretch.T,
            np.where(np.isfinite(natural.lower) | np.isfinite(natural.upper), 2 / mode.sd, np.inf)[:, None],
        )
    )
    density = NonCentred(target, None, no_evidence(len(axes)))
    scattered = position + 0.5 * rng.standard_normal((chains, len(axes))) @ axes
    position = np.where(density(scattered)[:, None] > density(position) - 5 * len(axes), scattered, position)
    counts = {"window": np.array(0), "retries": np.array(0), "transitions": np.zeros(2)}
    return {
        "position": position,
        "axes": axes,
        "members": no_evidence(len(axes)),
        "path": np.array([0.3, 1.0]),
        **counts,
    }


class Hamiltonian(Sampler):
    method = "Hamiltonian proposals"
    steps = 1.2

    def __init__(
        self,
        target: Target,
        restriction: LogDensity | None,
        state: State,
        fallback: Callable[[State, FloatArray, np.random.Generator], Sampler | None] | None = None,
    ) -> None:
        """`fallback` may give a better sampler, from the draws of a run that is going badly."""
        super().__init__(state)
        self._fallback = fallback
        self._target, self._restriction = target, restriction
        self._coordinates = partial(NonCentred, target, restriction)
        self._iterations = int(
            np.clip(3e8 / (Natural(target).nanoseconds * 40 * len(state["position"])), 4, 32)
        )

    def _run(
        self, state: State, iterations: int, tuning: bool, rng: np.random.Generator
    ) -> tuple[dict[str, np.ndarray], FloatArray, FloatArray]:
        density = self._coordinates(state["members"])
        point = _Point(state["position"], *density.gradient(state["position"]))
        (step, length), transitions = state["path"], state["transitions"].copy()
        positions, chances, steps = [], [], []
        for iteration in range(iterations):
            leaps = int(
                np.clip(
                    np.ceil(length * rng.uniform(0.6, 1.4) / step),
                    1,
                    _MOST_LEAPS if not tuning or state["window"] > 1 else 24,
                )
            )
            point, chance, diverged, walled = _transition(density, point, state["axes"], step, leaps, rng)
            positions.append(point.position)
            chances.append(chance)
            if not tuning:
                transitions += diverged.sum(), len(diverged)
                continue
            # A wall, such as a constraint, refuses paths of any step.
            miss = (chance[~walled].mean() if walled.mean() < 0.8 else 0.5) - _ACCEPTANCE[state["retries"]]
            step *= np.exp(
                np.clip(
                    miss / np.sqrt(1 - _ACCEPTANCE[state["retries"]]) / np.sqrt(1 + iteration / 2), -1.2, 0.4
                )
            )
            steps.append(step)
        if tuning:
            step = np.exp(np.log(steps[len(steps) // 2 :]).mean())
        ending = {"position": point.position, "path": np.array([step, length]), "transitions": transitions}
        return {**state, **ending}, np.stack(positions, axis=1), np.stack(chances, axis=1)

    def _retuned(self, state: State, user: FloatArray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Choose the coordinates, the metric and the path length from (chain, draw, parameter) draws."""
        flat = user.reshape(-1, user.shape[-1])
        members = members_evidence(self._target, flat)
        density = self._coordinates(members)
        points = density.from_user(flat)
        values, gradients = density.gradient(points)
        # Chains that lag far behind are still on their way, or trapped; they restart from the others.
        heights = values.reshape(user.shape[:2]).mean(axis=1)
        sound = heights >= np.median(heights) - 10 - 3 * np.sqrt(user.shape[-1])
        usable = np.repeat(sound, user.shape[1]) & (values > -np.inf) & np.isfinite(gradients).all(axis=1)
        same = (np.isnan(members) == np.isnan(state["members"])).all()
        axes = _metric(points[usable], gradients[usable], state["axes"] if same else None)
        position = points.reshape(user.shape)[:, -1]
        position[~sound] = position[rng.choice(np.flatnonzero(sound), (~sound).sum())]
        widest = np.linalg.solve(axes.T, points[usable].T).std(axis=1).max()
        path = np.array([state["path"][0] if same else 0.3, 1.7 * np.clip(widest, 1, 5)])
        return {**state, "members": members, "axes": axes, "position": position, "path": path}

    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, Block]:
        (chains, size), window = state["position"].shape, int(state["window"])
        tuning = window < len(_WINDOWS)
        iterations = self._iterations
        if tuning:
            iterations = _WINDOWS[window] * (1 + int(state["retries"])) * max(1, CHAINS // chains)
            iterations = max(iterations, 3 * size // chains if window == len(_WINDOWS) - 2 else 0)
        ending, positions, chances = self._run(state, iterations, tuning, rng)
        user = self._coordinates(state["members"]).to_user(positions.reshape(-1, size))
        draws = user.reshape(positions.shape)
        if not tuning:
            return ending, Block(draws, self._target(user).reshape(chains, -1), chances)
        if window < len(_WINDOWS) - 1:
            ending = self._retuned(ending, draws[:, iterations // 4 :], rng)
        return {**ending, "window": np.array(window + 1)}, empty_block(chains, size)

    def _diverges(self, state: State) -> bool:
        divergent, total = state["transitions"]
        return bool(divergent > max(2, _DIVERGENT_SHARE * total))

    def revised(
        self, state: State, draws: FloatArray, steps: float, rng: np.random.Generator
    ) -> Sampler | None:
        is_poor = self._diverges(state) or steps > 4
        if self._fallback and is_poor and (other := self._fallback(state, draws, rng)):
            return other
        if state["retries"] >= len(_ACCEPTANCE) - 1 or not (
            self._diverges(state) or _SLOW_STEPS < steps < np.inf
        ):
            return None
        fresh = {
            "retries": state["retries"] + 1,
            "window": np.array(len(_WINDOWS) - 2),
            "transitions": np.zeros(2),
        }
        recent = draws[:, :: max(1, draws.shape[1] // 400)]
        return Hamiltonian(
            self._target, self._restriction, self._retuned({**state, **fresh}, recent, rng), self._fallback
        )

    def report(self, state: State, draws: FloatArray, rng: np.random.Generator) -> dict[str, Any]:
        divergent, total = state["transitions"]
        report: dict[str, Any] = {"divergences": int(divergent)}
        if self._diverges(state):
            report["alarms"] = [
                f"{divergent:.0f} of {total:.0f} Hamiltonian paths diverged, so a narrow part of the "
                "posterior may be missed. Give the scale parameters priors that keep them away from zero."
            ]
        elif self._target.space.proper.all() and draws.shape[1] >= 16:
            density, axes = self._coordinates(state["members"]), state["axes"]
            some = draws[:, :: max(1, draws.shape[1] // 500)]
            whitened = np.linalg.solve(axes.T, density.from_user(some.reshape(-1, len(axes))).T).T
            found = evidence.by_bridge(
                lambda points: density(points @ axes),
                np.reshape(whitened, some.shape).astype(np.float64),
                rng,
            )
            report["log_evidence"] = found | {"value": found["value"] + np.linalg.slogdet(axes)[1]}
        return report
