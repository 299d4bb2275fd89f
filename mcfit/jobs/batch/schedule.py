"""Doing tasks on any workers, with results in the tasks' order and only a few in memory at once."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from typing import NamedTuple

from mcfit.errors import McfitError
from mcfit.jobs.batch.task import Outcome, failure
from mcfit.model.python_model import Workers
from mcfit.workers.pool import WORKER_DIED

# How far the others may run ahead of a slow curve. Each that waits for its turn holds one row.
_MOST_WAITING = 10_000
# Tasks handed out per worker, so that none stands idle between two.
_TASKS_PER_WORKER = 3
_TICK_SECONDS = 0.5


class Task(NamedTuple):
    label: str
    work: Callable[[], Outcome]  # is sent to a worker
    finish: Callable[[Outcome], Outcome]  # runs here as soon as the work is done, and drops what is large


def in_order(
    tasks: Iterable[Task | Outcome], workers: Workers | None, tick: Callable[[], None]
) -> Iterator[Outcome]:
    """Yield each task's outcome; some are known already. `tick` is called now and then while waiting."""
    if workers is None:
        for task in tasks:
            yield task if isinstance(task, Outcome) else task.finish(task.work())
        return
    running: dict[Future[Outcome], tuple[int, Task]] = {}
    finished: dict[int, Outcome] = {}
    turn = 0

    def collect(most_running: int) -> Iterator[Outcome]:
        nonlocal turn
        while True:
            while turn in finished:
                yield finished.pop(turn)
                turn += 1
            if len(running) <= most_running and len(finished) < _MOST_WAITING:
                return
            for future in wait(running, _TICK_SECONDS, FIRST_COMPLETED).done:
                if isinstance(future.exception(), BrokenExecutor):
                    wait(running)  # so that only the task at fault can break the pool again
                index, task = running.pop(future)
                finished[index] = task.finish(_outcome(future, task, workers.start()))
            tick()

    for index, task in enumerate(tasks):
        if isinstance(task, Outcome):
            finished[index] = task
        else:
            running[workers.start().submit(task.work)] = index, task
        yield from collect(_TASKS_PER_WORKER * workers.size - 1)
    yield from collect(0)


def _outcome(future: Future[Outcome], task: Task, executor: Executor) -> Outcome:
    """A task that was lost with its worker gets a second try, alone."""
    if isinstance(future.exception(), BrokenExecutor):
        future = executor.submit(task.work)
    if isinstance(future.exception(), BrokenExecutor):
        return failure(task.label, McfitError(WORKER_DIED))
    return future.result()
