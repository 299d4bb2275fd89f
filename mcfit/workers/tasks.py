"""Doing tasks in other processes, with results in the tasks' order and only a few in memory at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

from mcfit.errors import McfitError
from mcfit.workers.signals import signals_held

TaskResult = TypeVar("TaskResult")

# How far the others may run ahead of a slow task. Each that waits for its turn holds its result.
_MOST_WAITING = 10_000
# Tasks handed out per worker, so that none stands idle between two.
_TASKS_PER_WORKER = 3
_TICK_SECONDS = 0.5


class Task(NamedTuple, Generic[TaskResult]):
    work: Callable[[], TaskResult] | None  # is sent to a worker; None if there is nothing to do but finish
    # Runs here as soon as the work is done, with its result, or None if it killed its process.
    finish: Callable[[TaskResult | None], TaskResult]


class WorkerDiedError(McfitError):
    def __init__(self) -> None:
        super().__init__(
            "the process doing this work died twice. It may have run out of memory, or crashed in a model."
        )


class Workers(ABC):
    """A local pool or a Dask cluster, for use in a `with` block."""

    @property
    @abstractmethod
    def size(self) -> int:
        """How many tasks can run at once, just now."""

    @abstractmethod
    def submit(self, work: Callable[[], TaskResult]) -> Future[TaskResult]:
        """Start some work. Its future fails with BrokenExecutor if it is lost with its process."""

    @abstractmethod
    def __exit__(self, *exception: object) -> None:
        """Abandon any work that is unfinished."""

    def __enter__(self) -> Self:
        return self

    def map(self, function: Callable[..., TaskResult], *arguments: Iterable[Any]) -> list[TaskResult]:
        def finish(result: TaskResult | None) -> TaskResult:
            if result is None:
                raise WorkerDiedError
            return result

        tasks = (Task(partial(function, *each), finish) for each in zip(*arguments, strict=True))
        return list(self.in_order(tasks, lambda: None))

    def in_order(self, tasks: Iterable[Task[TaskResult]], tick: Callable[[], None]) -> Iterator[TaskResult]:
        """Yield what each task finishes with. `tick` is called now and then while waiting."""
        running: dict[Future[TaskResult], tuple[int, Task[TaskResult]]] = {}
        finished: dict[int, TaskResult] = {}
        turn = 0

        def collect(is_last: bool) -> Iterator[TaskResult]:
            nonlocal turn
            while True:
                while turn in finished:
                    yield finished.pop(turn)
                    turn += 1
                has_room = len(running) < _TASKS_PER_WORKER * self.size and len(finished) < _MOST_WAITING
                if not running or (has_room and not is_last):
                    return
                for future in _done_soon(running):
                    if _is_lost(future):
                        _wait_for_all(running)  # so that only the task at fault can break the pool again
                    index, task = running.pop(future)
                    finished[index] = task.finish(self._result(future, task))
                tick()

        for index, task in enumerate(tasks):
            if task.work:
                running[self._started(task.work)] = index, task
            else:
                finished[index] = task.finish(None)
            yield from collect(is_last=False)
        yield from collect(is_last=True)

    def _started(self, work: Callable[[], TaskResult]) -> Future[TaskResult]:
        with signals_held():
            return self.submit(work)

    def _result(self, future: Future[TaskResult], task: Task[TaskResult]) -> TaskResult | None:
        """Work that was lost with its process gets a second try, alone."""
        if task.work and _is_lost(future):
            _wait_for_all([future := self._started(task.work)])
        return None if _is_lost(future) else future.result()


def _done_soon(futures: Iterable[Future[TaskResult]]) -> set[Future[TaskResult]]:
    """Ctrl-C within `wait` can leave a future locked, and the pool then hangs as it shuts down."""
    with signals_held():
        return wait(futures, _TICK_SECONDS, FIRST_COMPLETED).done


def _wait_for_all(futures: Iterable[Future[TaskResult]]) -> None:
    pending = set(futures)
    while pending:
        pending -= _done_soon(pending)


def _is_lost(future: Future[Any]) -> bool:
    return isinstance(future.exception(), BrokenExecutor)
