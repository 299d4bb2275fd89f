"""Threads, local processes and Dask clusters. Each kind loads only when it is used."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcfit.workers.tasks import Workers

# Each library obeys its own variable and, failing that, OpenMP's.
_BLAS_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread() -> dict[str, str]:
    """Return the environment that keeps BLAS to one thread, unless the user has chosen a number.

    The work is already spread over threads or processes, and idle BLAS threads are slow to start.
    """
    return {} if any(map(os.environ.get, _BLAS_VARIABLES)) else dict.fromkeys(_BLAS_VARIABLES, "1")


def can_travel(value: object) -> bool:
    """Tell whether other processes can be sent this. A function may hold a lock or an open file."""
    import cloudpickle

    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True


def open_workers(jobs: int, scheduler: str | None = None) -> "Workers":
    if scheduler:
        from mcfit.workers.cluster import Cluster

        return Cluster(scheduler)
    from mcfit.workers.pool import LocalPool

    return LocalPool(jobs)
