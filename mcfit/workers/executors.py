"""The processes that work is sent to: a local pool or a Dask cluster, behind one Executor interface."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING

from mcfit.model.python_model import Workers

if TYPE_CHECKING:
    from concurrent.futures import Executor


@contextmanager
def open_workers(jobs: int, scheduler: str | None = None) -> Iterator[Workers | None]:
    """Yield None where this process is to do all the work. A local pool starts only when first used."""
    if scheduler:
        from mcfit.workers.cluster import connect

        with connect(scheduler) as workers:
            yield workers
        return
    with ExitStack() as stack:

        @cache
        def start() -> "Executor":
            from mcfit.workers.pool import LocalPool

            return stack.enter_context(LocalPool(jobs))

        yield Workers(start, jobs) if jobs > 1 else None
