"""The local pool and a Dask cluster on loopback, with real processes that are killed."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from threading import Barrier, Event, Thread
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from mcfit import load
from mcfit.cli import main
from mcfit.errors import McfitError
from mcfit.model.python.call import PythonCall
from mcfit.workers.cluster import Cluster
from mcfit.workers.tasks import Task, Workers
from tests.support.command_line import COMMAND, shell
from tests.support.plates import batch, rows_of, write_long

pytestmark = pytest.mark.usefixtures("plate_project", "ctrl_c_heard")

LIFETIMES = {f"well {tau}": tau for tau in range(10, 50, 5)}
WITH_PYTHON = ("--by", "well", "--set", "model=y = model.py:decay(t, dose, A, tau)")
MODEL = """\
import os, pathlib, signal, time
import numpy as np

def decay(t, dose, A, tau):
    if np.max(dose) == {dose} and ({when}):
        {action}
    return A * np.exp(-t / tau)
"""
DIE = "os.kill(os.getpid(), signal.SIGKILL)"


def write_model(when="False", action="pass", dose=2.5):
    """The model does `action` on one curve: by default the fourth, which is midway."""
    write_long(LIFETIMES)
    Path("model.py").write_text(MODEL.format(when=when, action=action, dose=dose))


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Threads(Workers):
    size = 2

    def __init__(self):
        self.pool = ThreadPoolExecutor(8)

    def submit(self, work):
        return self.pool.submit(work)

    def __exit__(self, *exception):
        self.pool.shutdown()


def test_results_come_in_order_while_few_tasks_are_handed_out():
    finished, second_is_done = [], Event()

    def work(index):
        if index == 0:
            assert second_is_done.wait(60)
        second_is_done.set()
        return index

    def tasks():
        for index in range(200):
            assert index - len(finished) < 6
            yield Task(partial(work, index), lambda result: finished.append(1) or result)

    with Threads() as workers:
        assert list(workers.in_order(tasks(), lambda: None)) == list(range(200))


def test_workers_that_join_late_are_given_tasks():
    all_running = Barrier(8, timeout=60)
    with Threads() as workers:
        workers.size = 1
        tasks = [Task(all_running.wait, lambda result: result)] * 8
        assert sorted(workers.in_order(tasks, lambda: setattr(workers, "size", 8))) == list(range(8))


class Idle(Workers):
    """Finishes its first task, and never the others."""

    size = 1

    def __init__(self):
        self.futures = [Future() for _ in range(3)]
        self.futures[0].set_result(0)
        self.unused = iter(self.futures)

    def submit(self, work):
        return next(self.unused)

    def __exit__(self, *exception):
        pass


@pytest.mark.parametrize("moment", range(0, 40, 3))
def test_ctrl_c_at_any_moment_of_a_wait_leaves_the_pool_free_to_end_its_work(moment):
    workers, moments = Idle(), iter(range(moment, -1, -1))

    def interrupt(frame, *_):
        if "concurrent" in frame.f_code.co_filename and next(moments, None) == 0:
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            workers.map(abs, range(3))
    finally:
        sys.setprofile(None)
    ending = Thread(target=lambda: [future.cancel() for future in workers.futures[1:]], daemon=True)
    ending.start()
    ending.join(5)
    assert not ending.is_alive()


def test_a_killed_local_worker_changes_nothing():
    write_model("not os.path.exists('killed')", f"open('killed', 'w'); {DIE}")
    result = batch(*WITH_PYTHON, "--jobs=2")
    assert Path("killed").exists()
    assert (result.exit_code, result.stdout) == (0, batch(*WITH_PYTHON).stdout)


@pytest.mark.parametrize("jobs", ["--jobs=1", "--jobs=2"])
def test_a_first_curve_that_always_kills_its_process_fails_alone(jobs):
    write_model("True", DIE, dose=1)
    rows = rows_of(batch(*WITH_PYTHON, jobs))
    assert "died twice" in rows.pop("well 10")["notes"]
    assert [row["status"] for row in rows.values()] == ["ok"] * 7


@pytest.mark.parametrize(("send", "stop"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)])
def test_rows_stream_and_a_stopped_batch_leaves_no_worker_and_can_be_finished(send, stop):
    write_model("not os.path.exists('stuck')", "open('stuck', 'w'); time.sleep(600)")
    arguments = (*WITH_PYTHON, "-o", "fits", "--no-plots")
    command = [sys.executable, "-m", "mcfit", "batch", "fit.yaml", *arguments, "--jobs=2", "--format=csv"]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        early = "".join(process.stdout.readline() for _ in range(4))
        wait_for(Path("stuck").exists)
        send(process.pid, stop)
        errors = process.communicate(timeout=60)[1]  # which ends only once the workers have closed it too
    if stop == signal.SIGINT:
        assert process.returncode == 130
        assert errors.startswith("Interrupted after ")
        assert errors.count("\n") == 1
    result = batch(*arguments, seed=None)
    assert result.stdout.startswith(early)
    assert (result.exit_code, "unchanged since the last run" in result.stderr) == (0, True)


@contextmanager
def launched(folder, role):
    """Run a scheduler or a worker on loopback, which find each other by a file in the folder."""
    own = {"scheduler": ["--port=0"], "worker": ["--nthreads=1", "--no-nanny", "--local-directory=."]}
    command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *own[role], "--host=127.0.0.1"]
    command += ["--no-dashboard", "--dashboard-address=127.0.0.1:0", "--scheduler-file=scheduler.json"]
    environment = os.environ | {"IN_CLUSTER": "1"}
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Yield the address and workers of a cluster, whose folder holds none of the project's files."""
    distributed = pytest.importorskip("distributed")
    folder = tmp_path_factory.mktemp("cluster")
    file = folder / "scheduler.json"
    with ExitStack() as stack:
        stack.enter_context(launched(folder, "scheduler"))
        workers = [stack.enter_context(launched(folder, "worker")) for _ in range(2)]
        with distributed.Client(scheduler_file=str(file), timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads(file.read_text())["address"], workers, folder


@pytest.mark.parametrize("place", ["pool", "cluster"])
def test_a_slow_python_model_is_spread_with_the_same_draws(place, request, monkeypatch):
    address = ["--scheduler", request.getfixturevalue("cluster")[0]] if place == "cluster" else ["--jobs=2"]
    Path("slow.py").write_text(
        "import math, os\nimport numpy as np\n"
        "def decay(t, A, tau):\n"
        f"    if os.getpid() != {os.getpid()}: open({str(Path.cwd() / 'spread')!r}, 'w').close()\n"
        "    return math.fabs(A) * np.exp(-t / tau)\n"
    )
    keys = ["model=y = slow.py:decay(t, A, tau)", 'data.where=well == "NA"', "iterations=10", "seed=1"]
    keys += ["start={A: 3, tau: 20, sigma: 0.05}", "proposal_widths={A: 0.03, tau: 0.3, sigma: 0.005}"]
    run = ["run", "fit.yaml", "--no-plots", *(f"--set={key}" for key in keys)]
    CliRunner().invoke(main, [*run, "--jobs=1", "-o", "alone.npz"])
    monkeypatch.setattr("mcfit.model.python.call._SECONDS_BEFORE_SPREADING", 0)
    monkeypatch.setattr("mcfit.model.python.call._WORTH_SPREADING_SECONDS", 0)
    spread = PythonCall._one_by_one

    def spread_once(call, *arguments):
        """A function this quick would spend the test on round trips."""
        call.workers = None if Path("spread").exists() else call.workers
        return spread(call, *arguments)

    monkeypatch.setattr(PythonCall, "_one_by_one", spread_once)
    CliRunner().invoke(main, [*run, *address])
    assert Path("spread").exists()
    np.testing.assert_array_equal(load("chain.npz").draws, load("alone.npz").draws)


def test_a_cluster_that_loses_a_worker_gives_the_local_table(cluster):
    address, workers, folder = cluster
    write_model("'IN_CLUSTER' in os.environ and not os.path.exists('killed')", f"open('killed', 'w'); {DIE}")
    result = batch(*WITH_PYTHON, "--scheduler", address, "-o", "fits", "--no-plots")
    assert result.exit_code == 0, result.stderr
    assert (folder / "killed").exists()
    wait_for(lambda: any(worker.poll() for worker in workers))
    assert {worker.poll() for worker in workers} == {None, -signal.SIGKILL}
    assert result.stdout == batch(*WITH_PYTHON).stdout
    assert len(list(Path("fits").glob("*.npz"))) == len(LIFETIMES)


def test_a_result_lost_on_its_way_from_the_cluster_is_made_again(cluster, tmp_path):
    def fails_once():
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            raise OSError
        return 1

    with Cluster(cluster[0]) as workers:
        assert workers.submit(fails_once).result() == 1
        with pytest.raises(McfitError, match=r"cluster at .* failed \(ValueError"):
            workers.submit(partial(int, "x")).result()


def test_a_missing_extra_gets_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = batch("--by", "well", "--scheduler", "unused")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr == (
        "Error: --scheduler needs Dask, which is not installed. Run: "
        'pip install "dask[distributed]" (or, in a clone of mcfit: pip install ".[cluster]")\n'
    )


def test_a_worker_without_mcfit_gets_the_message_about_versions(cluster, monkeypatch):
    def unimportable():
        raise AssertionError

    unimportable.__module__, unimportable.__qualname__ = "absent_on_workers", "do"
    monkeypatch.setitem(sys.modules, "absent_on_workers", SimpleNamespace(do=unimportable))
    with Cluster(cluster[0]) as workers:
        with monkeypatch.context() as patch:
            patch.setattr("mcfit.workers.cluster._do", unimportable)
            with pytest.raises(McfitError, match=r"No module named .* same versions of Python and mcfit"):
                workers.submit(int).result(60)
        assert workers.submit(int).result(60) == 0


def test_a_scheduler_file_stands_for_the_address(cluster):
    with Cluster(str(cluster[2] / "scheduler.json")) as workers:
        assert workers.submit(int).result(60) == 0


@pytest.mark.parametrize(("protocol", "message"), [("tls", "with TLS"), ("tcp", "no Dask scheduler answers")])
def test_a_scheduler_that_cannot_be_reached_is_one_message(protocol, message, monkeypatch):
    monkeypatch.setattr("mcfit.workers.cluster.CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = batch("--by", "well", "--scheduler", f"{protocol}://127.0.0.1:{deaf.getsockname()[1]}")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


def test_a_lost_scheduler_is_one_message(tmp_path):
    file = tmp_path / "scheduler.json"
    write_model("True", f"open({str(tmp_path / 'began')!r}, 'w'); time.sleep(600)", dose=1)
    command = [*COMMAND, "batch", "fit.yaml", *WITH_PYTHON, "--scheduler", file]
    with launched(tmp_path, "scheduler") as scheduler, launched(tmp_path, "worker"):
        wait_for(file.exists)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            wait_for((tmp_path / "began").exists)
            scheduler.kill()
            errors = process.communicate(timeout=60)[1]
    assert process.returncode == 1
    assert errors == f"Error: the Dask scheduler at {file} went away. Start it, and run this again.\n"


def test_a_worker_imports_nothing_from_the_working_folder():
    Path("signal.py").write_text("open('ran', 'w')")
    assert shell("mcfit batch fit.yaml --by well --jobs 2").returncode == 0
    assert not Path("ran").exists()
