"""A Dask cluster as workers. Dask itself runs again the tasks of a worker that dies."""

import logging
import pickle
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from mcfit import __version__
from mcfit.errors import InputError, McfitError, argument
from mcfit.workers.tasks import TaskResult, Workers

CONNECT_SECONDS = 10
_RETRIES = 2
_LOGGERS = ("distributed", "distributed.client", "tornado", "tornado.application", "asyncio")
_RECOUNT_SECONDS = 1.0


class Cluster(Workers):
    def __init__(self, scheduler: str) -> None:
        """`scheduler` is an address, or the file that `dask scheduler --scheduler-file` writes."""
        self._scheduler = scheduler
        self._threads, self._counted = 0, -_RECOUNT_SECONDS
        try:
            import distributed
        except ImportError:
            raise InputError(
                f"{argument('scheduler')} needs Dask, which is not installed. Run: "
                'pip install "dask[distributed]" (or, in a clone of mcfit: pip install ".[cluster]")'
            ) from None
        with ExitStack() as stack:
            # Dask logs a traceback for every broken connection, where users need one message.
            for logger in map(logging.getLogger, _LOGGERS):
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL + 1)
            self._client = stack.enter_context(_connected(distributed.Client, scheduler))
            self._closing = stack.pop_all()

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    @property
    def size(self) -> int:
        """Workers come and go, and at first may all be queueing for their machines."""
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            with suppress(Exception):  # The tasks will report a scheduler that has gone.
                self._threads = sum(self._client.nthreads().values())
            self._counted = time.monotonic()
        return max(2, self._threads)

    def submit(self, work: Callable[[], TaskResult]) -> Future[TaskResult]:
        import cloudpickle

        outcome: Future[TaskResult] = Future()
        outcome.set_running_or_notify_cancel()
        self._send(pickle.dumps(_Parcel(cloudpickle.dumps(work))), outcome, _RETRIES)
        return outcome

    def _send(self, parcel: bytes, outcome: Future[Any], retries: int) -> None:
        def pass_on(future: Any) -> None:
            try:
                outcome.set_result(future.result())
            except BaseException as error:
                # Fetching a result fails if its worker dies just then.
                if retries and not self._explained(error):
                    self._send(parcel, outcome, retries - 1)
                else:
                    outcome.set_exception(self._explained(error) or self._failed(error))

        try:
            # Without pure=False, identical calls would share one result.
            self._client.submit(pickle.loads, parcel, pure=False).add_done_callback(pass_on)
        except Exception as error:
            outcome.set_exception(self._explained(error) or self._failed(error))

    def _explained(self, error: BaseException) -> Exception | None:
        from distributed import CancelledError, KilledWorker

        if isinstance(error, McfitError):
            return error
        if isinstance(error, KilledWorker):
            return BrokenExecutor()
        if isinstance(error, CancelledError) or self._client.status != "running":
            return McfitError(
                f"the Dask scheduler at {self._scheduler} went away. Start it, and run this again."
            )
        return None

    def _failed(self, error: BaseException) -> McfitError:
        return McfitError(
            f"the Dask cluster at {self._scheduler} failed ({type(error).__name__}: {error}). "
            f"Its workers need the same versions of Python and mcfit ({__version__}) as here."
        )


class _Parcel:
    """Work that is done as it is unpickled.

    Dask closes a worker that cannot unpickle a task, and waits for another. Sent as `pickle.loads` of
    this, work that finds no mcfit is an ordinary error.
    """

    def __init__(self, work: bytes) -> None:
        self._work = work

    def __reduce__(self) -> tuple[Any, ...]:
        return _do, (__version__, self._work)


def _do(version: str, work: bytes) -> Any:
    if version != __version__:
        raise ImportError(f"a worker has mcfit {__version__}")
    return pickle.loads(work)()


def _connected(client: Callable[..., Any], scheduler: str) -> Any:
    option = argument("scheduler")
    is_file = scheduler.endswith(".json") or Path(scheduler).is_file()
    if is_file and not Path(scheduler).is_file():
        raise InputError(
            f'{option}: there is no file {scheduler}. "dask scheduler --scheduler-file" writes it.'
        )
    place = {"scheduler_file" if is_file else "address": scheduler}
    try:
        return client(**place, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:
        if "tls" in f"{scheduler} {error}".lower():
            raise InputError(
                f"{option}: cannot connect to {scheduler} with TLS. Check the address, and name the "
                'certificates under "distributed.comm.tls" in Dask\'s own configuration.'
            ) from None
        raise InputError(
            f'{option}: no Dask scheduler answers at {scheduler}. Start one with "dask scheduler", '
            "and give the address that it prints."
        ) from None
