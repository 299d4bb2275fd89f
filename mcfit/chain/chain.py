"""A run's draws with all that is known about them, and the file that holds them."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mcfit.arrays import FloatArray
from mcfit.chain.archive import read_arrays, source_name, write_arrays
from mcfit.chain.validation import FORMAT_VERSION, REQUIRED_ARRAYS, validated_meta
from mcfit.diagnostics import Diagnostics, normalised_weights
from mcfit.errors import InputError, listing, suggestion
from mcfit.files.writing import (
    STANDARD_STREAM,
    PathLike,
    back_up,
    check_writable,
    folder_lock,
    is_stream,
    writing,
)

__all__ = ["FORMAT_VERSION", "Chain", "ChainWriter", "Sample", "UnknownNameError", "load"]


class UnknownNameError(InputError, KeyError):
    """A name that is neither a parameter nor a derived value."""

    # KeyError would put the message in quotes.
    __str__ = InputError.__str__


class Sample(NamedTuple):
    """The points that statistics are taken over: the pooled draws, or importance sampling's proposals."""

    values: FloatArray  # (point, parameter)
    weights: FloatArray | None  # (point,), summing to 1; None if they are equal


class Chain:
    """Posterior draws (chain, draw, parameter). `chain["tau"]` gives one name's (chain, draw)."""

    def __init__(
        self,
        draws: FloatArray,
        names: tuple[str, ...],
        log_posterior: FloatArray,
        meta: dict[str, Any],
        arrays: dict[str, NDArray[Any]] | None = None,
    ) -> None:
        self.draws = draws
        self.names = tuple(names)
        self.log_posterior = log_posterior
        self.meta = meta
        self.arrays = arrays or {}

    def __repr__(self) -> str:
        chains, length, _ = self.draws.shape
        derived = f"; derived {listing(self.derived_names)}" if self.derived_names else ""
        return f"<Chain: {chains} × {length:,} draws of {listing(self.names)}{derived}>"

    def __contains__(self, name: object) -> bool:
        return name in self.names or name in self.derived_names

    def __getitem__(self, name: str) -> FloatArray:
        if name in self.names:
            return self.draws[:, :, self.names.index(name)]
        if name in self.derived_names:
            return self.arrays["derived"][:, :, self.derived_names.index(name)]
        known = self.names + self.derived_names
        hint = suggestion(str(name), known) or f" It has {listing(known)}."
        raise UnknownNameError(f'The chain has no parameter or derived value "{name}".{hint}')

    @property
    def derived_names(self) -> tuple[str, ...]:
        return tuple(self.arrays["derived_names"].tolist()) if "derived_names" in self.arrays else ()

    @property
    def run(self) -> dict[str, Any]:
        """The record of how the sampler ran, without its null fields."""
        return {key: value for key, value in (self.meta.get("run") or {}).items() if value is not None}

    @property
    def labels(self) -> dict[str, str]:
        """The config's axis labels, by name."""
        return (self.meta.get("config") or {}).get("labels") or {}

    @property
    def burn(self) -> int:
        return self.run.get("burn", 0)

    @property
    def thin(self) -> int:
        return self.run.get("thin") or 1

    @property
    def iterations(self) -> NDArray[np.int64]:
        """The iteration at which each draw was kept."""
        return self.burn + self.thin * np.arange(1, self.draws.shape[1] + 1)

    @property
    def is_weighted(self) -> bool:
        """Whether the draws were resampled from weighted proposals, which statistics then use."""
        return "log_weights" in self.arrays and "proposals" in self.arrays

    def sample(self) -> Sample:
        if self.is_weighted:
            return Sample(self.arrays["proposals"], normalised_weights(self.arrays["log_weights"]))
        return Sample(self.draws.reshape(-1, len(self.names)), None)

    def about(self, name: str) -> dict[str, Any]:
        """Return what is recorded of a parameter's prior: its bounds, sd, scale and family."""
        return (self.meta.get("parameters") or {}).get(name) or {}

    def burn_in(self) -> tuple[NDArray[np.int64], FloatArray]:
        """Return the iterations (m,) and the trace (chain, m, parameter) stored from before the draws."""
        if "burn_in" in self.arrays and self.arrays["burn_in"].size:
            return self.arrays["burn_in_iterations"], self.arrays["burn_in"]
        return self.iterations[:0], self.draws[:, :0]

    def summary(
        self,
        interval: float | None = None,
        hdi: bool = False,
        extra: Mapping[str, FloatArray] | None = None,
        diagnostics: Diagnostics | None = None,
    ) -> dict[str, Any]:
        """Return statistics, diagnostics and notes as plain values. See `summary.summarize`."""
        from mcfit.analysis.summary import summarize

        return summarize(self, interval, hdi, extra, diagnostics)

    def save(self, path: PathLike, overwrite: bool = False) -> Path | None:
        """Write the chain ("-" is standard output). Return where an existing file went, if it was kept."""
        check_writable(path)
        return ChainWriter(path, overwrite).write(self, final=True)

    def trimmed(self, burn: int | None = None, thin: int | None = None) -> "Chain":
        """Keep the draws that a run with this larger `burn` and `thin` would have kept."""
        burn = self.burn if burn is None else burn
        thin = self.thin if thin is None else thin
        if (burn, thin) == (self.burn, self.thin):
            return self
        self._check_trim(burn, thin)
        dropped, step = (burn - self.burn) // self.thin, thin // self.thin
        kept = slice(dropped + step - 1, None, step)
        if not self.iterations[kept].size:
            last = self.burn + self.thin * self.draws.shape[1]
            raise InputError(
                f"A burn of {burn:,} and a thin of {thin:,} leave none of the {last:,} iterations. Drop less."
            )
        # The sampler's state continues the whole chain, not this part of it.
        arrays = {key: array for key, array in self.arrays.items() if not key.startswith("state/")}
        if self.derived_names:
            arrays["derived"] = arrays["derived"][:, kept]
        iterations, trace = self.burn_in()
        arrays["burn_in_iterations"] = np.concatenate([iterations, self.iterations[:dropped]])
        arrays["burn_in"] = np.concatenate([trace, self.draws[:, :dropped]], axis=1)
        run = {**(self.meta.get("run") or {}), "burn": self.burn + dropped * self.thin, "thin": thin}
        meta = {**self.meta, "run": run}
        return Chain(self.draws[:, kept], self.names, self.log_posterior[:, kept], meta, arrays)

    def _check_trim(self, burn: int, thin: int) -> None:
        if self.is_weighted:
            raise InputError("Importance sampling has no iterations to drop. Leave out --burn and --thin.")
        if burn < self.burn:
            raise InputError(
                f"--burn counts from the run's first iteration, and the run already dropped {self.burn:,}. "
                f"Give {self.burn:,} or more."
            )
        if thin < self.thin or thin % self.thin:
            raise InputError(
                f"--thin counts the run's iterations, of which it kept one in {self.thin:,}. "
                f"Give a multiple of that, such as {2 * self.thin}."
            )


class ChainWriter:
    """Writes one run's checkpoints and final chain to one path, destroying no other run's chain."""

    def __init__(self, path: PathLike, overwrite: bool = False) -> None:
        self.path = path
        self._may_overwrite = overwrite
        self._own_file: tuple[int, int, int] | None = None
        self._backup: Path | None = None

    def write(self, chain: Chain, final: bool = False) -> Path | None:
        """Write `chain`, and return where another chain at the path went, if one was kept.

        A pipe can take only one chain, so it is not sent one that is still running, unless `final`.
        """
        if is_stream(self.path) and chain.run.get("stopped") == "running" and not final:
            return None
        if os.fspath(self.path) == STANDARD_STREAM:
            check_writable(self.path)
        self._backup = None
        with writing(self.path, self._install) as handle:
            write_arrays(handle, _to_arrays(chain))
        return self._backup

    def _install(self, temporary: Path, target: Path) -> None:
        with folder_lock(target.parent):
            is_foreign = target.is_file() and target.stat().st_size and _identity(target) != self._own_file
            if is_foreign and not self._may_overwrite:
                self._backup = back_up(target)
            temporary.replace(target)
            self._own_file, self._may_overwrite = _identity(target), False


def load(path: PathLike) -> Chain:
    """Read a chain file ("-" is standard input). Nothing in the file is ever run."""
    arrays = read_arrays(path)
    meta = validated_meta(arrays, source_name(path))
    draws, names, log_posterior, _ = (arrays.pop(key) for key in REQUIRED_ARRAYS)
    return Chain(draws.astype(np.float64, copy=False), tuple(names.tolist()), log_posterior, meta, arrays)


def _to_arrays(chain: Chain) -> dict[str, NDArray[Any]]:
    meta = json.dumps({"format_version": FORMAT_VERSION, **chain.meta}, default=_plain)
    return {
        **chain.arrays,
        "draws": np.asarray(chain.draws, dtype=np.float64),
        "names": np.array(chain.names, dtype=str),
        "log_posterior": np.asarray(chain.log_posterior, dtype=np.float64),
        "meta": np.array(meta),
    }


def _plain(value: object) -> object:
    """Convert what JSON lacks: NumPy values, and the paths and dates of a config."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _identity(path: Path) -> tuple[int, int, int]:
    """Tell files apart. The inode alone would not, as a deleted file's is reused."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
