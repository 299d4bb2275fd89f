"""A pool of local processes that outlives a killed worker, and never outlives its parent."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager, suppress
from typing import Any

from mcfit.workers.garbage import collect_garbage_rarely
from mcfit.workers.tasks import TaskResult, Workers
from mcfit.workers.threads import one_blas_thread

# Without this, Python would look in the working folder for every module, and run a user's signal.py.
_SAFE_PATH = "PYTHONSAFEPATH"
# Windows can wait on only so many processes.
_MOST_ON_WINDOWS = 60


class LocalPool(Workers):
    """Starts no process until there is work. Unlike `multiprocessing`, loky reruns no caller's script."""

    def __init__(self, size: int) -> None:
        self._size = min(size, _MOST_ON_WINDOWS) if sys.platform == "win32" else size
        self._executor: Any = None

    @property
    def size(self) -> int:
        return self._size

    def submit(self, work: Callable[[], TaskResult]) -> Future[TaskResult]:
        if self._executor:
            with suppress(BrokenExecutor):
                return self._executor.submit(work)
            self._executor.shutdown()
        from multiprocessing import Pipe

        from loky import ProcessPoolExecutor

        # The workers hold one end of this pipe, and see it close when this process dies.
        self._lifeline = Pipe(duplex=False)
        with _starting_processes():
            environment = {_SAFE_PATH: "1", **one_blas_thread()}
            self._executor = ProcessPoolExecutor(
                self._size, initializer=_start_worker, initargs=self._lifeline[:1], env=environment
            )
            return self._executor.submit(work)

    def __exit__(self, *exception: object) -> None:
        if self._executor:
            self._executor.shutdown(kill_workers=any(exception))
            self._executor = None


@contextmanager
def _starting_processes() -> Iterator[None]:
    """Set what loky's processes inherit: a safe path, and a blocked SIGINT, as Ctrl-C is for the parent."""
    safe_path, mask = os.environ.get(_SAFE_PATH), None
    os.environ[_SAFE_PATH] = "1"
    try:
        if sys.platform != "win32":
            from multiprocessing import resource_tracker

            resource_tracker.ensure_running()  # now, as starting it unblocks the signal
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        yield
    finally:
        del os.environ[_SAFE_PATH]
        os.environ.update({_SAFE_PATH: safe_path} if safe_path else {})
        if mask is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _start_worker(lifeline: Any) -> None:
    del os.environ[_SAFE_PATH]  # A Python model may start scripts of its own.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    collect_garbage_rarely()

    def end_with_parent() -> None:
        with suppress(OSError):
            lifeline.poll(None)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
