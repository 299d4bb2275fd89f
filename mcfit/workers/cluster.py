"""A Dask cluster as an Executor. Dask itself runs again the tasks of a worker that dies."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from mcfit.errors import InputError, McfitError
from mcfit.model.python_model import Workers

Result = TypeVar("Result")

CONNECT_SECONDS = 10
_RETRIES = 2


class Cluster(Executor):
    """Gives Dask's failures the meaning that they have in a local pool."""

    def __init__(self, client: Any, address: str) -> None:
        # Without pure=False, identical calls would share one result.
        self._executor = client.get_executor(pure=False)
        self._address = address

    def submit(self, fn: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Future[Result]:
        outer: Future[Result] = Future()
        outer.set_running_or_notify_cancel()
        # Dask would search bare arguments for tasks of its own.
        self._send(partial(fn, *arguments, **keywords), outer, _RETRIES)
        return outer

    def map(
        self,
        fn: Callable[..., Result],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
    ) -> Iterator[Result]:
        try:
            return iter(list(super().map(fn, *iterables, timeout=timeout)))
        except BrokenExecutor as error:
            raise McfitError(str(error)) from None

    def _send(self, task: Callable[[], Result], outer: Future[Result], retries: int) -> None:
        from distributed import KilledWorker

        def pass_on(inner: Future[Result]) -> None:
            try:
                outer.set_result(inner.result())
            except Exception as error:
                # Dask's executor reports an error if a worker dies just as its result is being fetched.
                if retries and not isinstance(error, McfitError | CancelledError | KilledWorker):
                    self._send(task, outer, retries - 1)
                else:
                    outer.set_exception(self._explained(error))

        try:
            self._executor.submit(task).add_done_callback(pass_on)
        except Exception as error:
            outer.set_exception(self._explained(error))

    def _explained(self, error: Exception) -> Exception:
        from distributed import KilledWorker

        if isinstance(error, McfitError):
            return error
        if isinstance(error, KilledWorker):
            return BrokenExecutor(
                f"several workers of {self._address} died in the same task. See their logs."
            )
        if isinstance(error, CancelledError):
            return McfitError(
                f"the Dask scheduler at {self._address} went away. Start it, and run this again."
            )
        return McfitError(
            f"the Dask cluster at {self._address} failed ({type(error).__name__}: {error}). "
            "Its scheduler and workers need the same versions of Python and mcfit as here."
        )


@contextmanager
def connect(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            "--scheduler needs Dask, which is not installed. Run: "
            'pip install "dask[distributed]" (or, in a clone of mcfit: pip install ".[cluster]")'
        ) from None
    try:
        client: Any = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError):
        raise InputError(
            f'--scheduler: no Dask scheduler answers at {address}. Start one with "dask scheduler", '
            "and give the address that it prints."
        ) from None
    with client:
        cluster = Cluster(client, address)
        # Workers may still be queueing for their machines.
        yield Workers(lambda: cluster, max(2, sum(client.nthreads().values())))
