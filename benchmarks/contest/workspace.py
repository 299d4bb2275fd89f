"""One case's folder in the cache: the peers' densities, start, compiled code and run lengths."""

import hashlib
import json
import runpy
import sys
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from contest.odes import OdeTranslation
from contest.operators import ConvolutionTranslation, ProcessTranslation
from contest.translation import Translation
from harness.cases import write_columns
from harness.processes import MCFIT, Run, measure

CACHE = Path(__file__).resolve().parents[2] / ".benchmark_cache"
SCRIPTS = Path(__file__).resolve().parent / "scripts"
WALLS_COST = 0.2  # walls end Hamiltonian paths, so they must be clearly better to be chosen
ACCURACY = 0.05  # mcfit's own rule: how far a solver's error may move the log density from draw to draw
# Configs with one of these keys, at the top or under `noise`, have a translation, and peers, of their own.
TRANSLATIONS = {"odes": OdeTranslation, "tables": ConvolutionTranslation, "gp": ProcessTranslation}


def translation_of(case: Path, has_walls: bool = False) -> Translation:
    config = yaml.safe_load((case / "config.yaml").read_text())
    keys = [*config, *(noise if isinstance(noise := config.get("noise"), dict) else ())]
    return next((TRANSLATIONS[key] for key in keys if key in TRANSLATIONS), Translation)(case, has_walls)


class Workspace:
    def __init__(self, case: Path, cores: int) -> None:
        self.case, self.cores, self.translation = case, cores, translation_of(case)
        sources = self.translation.sources()
        digest = hashlib.sha256(repr(sources).encode() + self.translation.data.read_bytes()).hexdigest()
        self.folder = CACHE / f"{case.name}-{digest[:8]}"
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.remembered("has_walls", self._prepare):
            self.translation = translation_of(case, has_walls=True)

    def remembered(self, name: str, compute: Callable[[], Any]) -> Any:
        path = self.folder / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(compute()))
        return json.loads(path.read_text())

    def is_ready_for(self, peer: str) -> bool:
        """Write the peer's own files, and say whether it can take the case."""
        files = self.translation.files_for(peer, self._is_accurate)
        for path, text in ((self.folder / name, text) for name, text in (files or {}).items()):
            if not path.exists() or path.read_text() != text:  # a newer file would be compiled again
                path.write_text(text)
        return files is not None

    def _is_accurate(self, source: str) -> bool:
        def judge() -> bool:
            (self.folder / "trial.py").write_text(source.replace("cache=True", "cache=False"))
            points = np.random.default_rng(0).standard_normal((32, len(self.translation.names)))
            exact = self._log_density()(points)
            errors = (self._log_density("trial.py")(points) - exact)[np.isfinite(exact)]
            return bool(np.isfinite(errors).all() and np.abs(errors - np.median(errors)).max() < ACCURACY)

        return self.remembered(f"accurate-{hashlib.sha256(source.encode()).hexdigest()[:8]}", judge)

    def run_mcfit(self, seed: int, *options: str) -> tuple[Run, np.ndarray]:
        command = [*MCFIT, "run", self.case / "config.yaml", "--no-plots", "--overwrite", "--format", "json"]
        run = measure([*command, "--seed", seed, "--jobs", self.cores, *options], self.folder, self.cores)
        if run.code not in (0, 3):
            sys.exit(f"mcfit failed on {self.case.name}:\n{run.errors}")
        return run, self._latest_draws(self.translation)

    def _latest_draws(self, translation: Translation) -> np.ndarray:
        with np.load(self.folder / "chain.npz") as chain:
            order = [chain["names"].tolist().index(name) for name in translation.names]
            return np.moveaxis(chain["draws"], -1, 0)[order]

    def run_peer(self, peer: str, steps: int, seed: int, cap: float = 0) -> tuple[Run, np.ndarray | None]:
        """The script prints the seconds that it spent on the kept draws. A failure gives no draws."""
        variables = {
            "PYTHONPATH": str(self.folder),
            "JAX_COMPILATION_CACHE_DIR": str(CACHE / "jax"),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "NUMBA_CACHE_DIR": str(CACHE / "numba"),
            # nutpie compiles with Numba, so looking for a C compiler would only cost it time.
            "PYTENSOR_FLAGS": f"base_compiledir={CACHE / 'pytensor'},cxx=",
        }
        sampler, _, density = peer.partition("+")
        variables["DENSITY"] = f"{density or 'numpy'}_density"
        command = [sys.executable, SCRIPTS / f"with_{sampler}.py", steps, seed, self.cores]
        run = measure(command, self.folder, self.cores, cap, variables)
        if run.code:
            return run, None
        centre, axes = np.load(self.folder / "start.npz").values()
        points = centre + np.load(self.folder / "draws.npy") @ axes.T
        return run, self.translation.to_user(np.moveaxis(points, -1, 0))

    def _prepare(self) -> bool:
        """Write the peers' files in the coordinates that suit them best, and say whether those have walls."""
        write_columns(self.folder / "numbers.csv", self.translation.numbers)
        run, _ = self.run_mcfit(0)
        choices = [self.translation, translation_of(self.case, has_walls=True)]
        # The covariance of several modes suits none of them.
        if any(note["kind"] == "multimodal" for note in json.loads(run.output)["notes"]):
            centre, axes, _ = self._write(self.translation)
            np.savez(self.folder / "start.npz", centre, axes @ _local_axes(self._log_density(), len(centre)))
            return False
        unbounded, walled = map(self._distance_from_normal, choices)
        has_walls = walled < unbounded - WALLS_COST
        self._write(choices[has_walls])
        return has_walls

    def _write(self, translation: Translation) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Give the peers the best of mcfit's points, and the covariance that a perfect warm-up would find."""
        for name, source in translation.sources().items():
            (self.folder / f"{name}_density.py").write_text(source)
        points = translation.from_user(self._latest_draws(translation).reshape(len(translation.names), -1))
        centre = points[:, np.load(self.folder / "chain.npz")["log_posterior"].argmax()]
        axes = np.linalg.cholesky(np.atleast_2d(np.cov(points)))
        np.savez(self.folder / "start.npz", centre, axes)
        return centre, axes, points

    def _log_density(self, file: str = "numpy_density.py") -> Callable[[np.ndarray], np.ndarray]:
        with chdir(self.folder):
            return runpy.run_path(file)["batched"]

    def _distance_from_normal(self, translation: Translation) -> float:
        """The Kullback-Leibler divergence from the nearest normal distribution, up to a shared constant."""
        centre, axes, points = self._write(translation)
        some = np.linalg.solve(axes, points[:, :: max(1, points.shape[1] // 500)] - centre[:, None]).T
        return float(self._log_density()(some).mean() + np.linalg.slogdet(axes)[1])


def _local_axes(log_density: Callable[[np.ndarray], np.ndarray], size: int, step: float = 1e-4) -> np.ndarray:
    """The axes of the normal distribution with the same curvature at the origin."""
    shifts = step * np.eye(size)
    corners = sum(
        first * second * log_density((first * shifts[:, None] + second * shifts).reshape(-1, size))
        for first in (1, -1)
        for second in (1, -1)
    )
    curvatures, directions = np.linalg.eigh(-corners.reshape(size, size) / (4 * step**2))
    return directions / np.sqrt(np.maximum(curvatures, 1))
