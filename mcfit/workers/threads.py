"""Spreads large batches over cores. NumPy releases the interpreter's lock while it computes."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

# Below this many array elements per point, threads mostly wait for each other's turn at the lock.
THREADED_COST = 20_000
# Each library obeys its own variable and, failing that, OpenMP's.
_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")


def one_blas_thread() -> dict[str, str]:
    """Return the environment that keeps BLAS to one thread, unless the user has chosen a number.

    The work is already spread over threads or processes. BLAS threads are slow to start, and far slower
    if another process wants their cores.
    """
    return {} if any(map(os.environ.get, _BLAS_VARIABLES)) else dict.fromkeys(_BLAS_VARIABLES, "1")


@contextmanager
def blas_limited() -> Iterator[None]:
    """The same for a while, in a caller's process, where NumPy has read the environment already."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1 if one_blas_thread() else None, "blas"):
        yield


@lru_cache(maxsize=4)
def _pool(jobs: int, process: int) -> "ThreadPoolExecutor":
    """Threads do not survive a fork, so each process has its own."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(jobs)


class Threads:
    def __init__(self, jobs: int = 1) -> None:
        self.jobs = jobs

    def run(self, task: Callable[[slice], None], chunks: Sequence[slice], cost: int) -> None:
        """The chunks are the same for any number of jobs, and so are the results."""
        if self.jobs > 1 and len(chunks) > 1 and cost >= THREADED_COST:
            list(_pool(self.jobs, os.getpid()).map(task, chunks))
        else:
            for chunk in chunks:
                task(chunk)
