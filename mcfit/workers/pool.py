"""A pool of local processes that outlives a killed worker, and never outlives its parent."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from mcfit.errors import McfitError

Result = TypeVar("Result")

WORKER_DIED = "the process doing this work died twice. It may have run out of memory, or crashed in a model."

# Set, in a worker, while it is inside a task.
_working = threading.Event()


class LocalPool(Executor):
    def __init__(self, size: int) -> None:
        self._size = size
        self._workers_end, self._lifeline = multiprocessing.Pipe(duplex=False)
        self._pool = self._new_pool()

    def _new_pool(self) -> ProcessPoolExecutor:
        # A fork could inherit locks held by the threads of a library that a Python model imports.
        context = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(self._size, context, _start_worker, (self._workers_end,))

    def submit(self, fn: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Future[Result]:
        task = partial(fn, *arguments, **keywords)
        try:
            with _interrupts_held():
                return self._pool.submit(_work, task)
        except BrokenExecutor:
            self._pool.shutdown()
            self._pool = self._new_pool()
            return self.submit(task)

    def map(
        self,
        fn: Callable[..., Result],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[Result]:
        tasks = [partial(fn, *arguments) for arguments in zip(*iterables, strict=False)]
        for _ in range(2):
            futures = [self.submit(task) for task in tasks]
            if not any(isinstance(future.exception(timeout), BrokenExecutor) for future in futures):
                return (future.result() for future in futures)
        raise McfitError(WORKER_DIED)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """End the workers now, abandoning any task that is unfinished."""
        self._lifeline.close()
        self._pool.shutdown(wait)
        self._workers_end.close()


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Workers inherit this, so that a Ctrl-C while they start reaches only the parent."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(lifeline,), daemon=True).start()


def _end_with(lifeline: Connection) -> None:
    """Exit once the parent closes its end, or dies."""
    multiprocessing.connection.wait([lifeline])
    # Leaving halfway through sending a result would keep the parent waiting for the rest.
    _working.wait(timeout=2)
    os._exit(1)


def _work(task: Callable[[], Result]) -> Result:
    _working.set()
    try:
        return task()
    finally:
        _working.clear()
