"""Threads, local processes and Dask clusters. Each kind loads only when it is used."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcfit.workers.tasks import Workers


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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
