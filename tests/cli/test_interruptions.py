"""Real processes that are stopped mid-run, or that share a folder."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from mcfit import load
from tests.support.command_line import COMMAND, CONFIG, mcfit, shell

pytestmark = pytest.mark.usefixtures("decay_project", "ctrl_c_heard")

# Saves at every chance, and waits after its first save for the test to stop it.
LAUNCHER = """
import sys
import mcfit.cli.run
import mcfit.inference.sampling
from mcfit.cli import main

def save_then_wait(destination, chain, save=mcfit.cli.run._Destination.save):
    save(destination, chain)
    if chain.run.stopped == "running" and chain.draws.size:
        print("saved", flush=True)
        sys.stdin.read()

mcfit.inference.sampling.CHECKPOINT_SECONDS = 0
mcfit.cli.run._Destination.save = save_then_wait
main()
"""
RUN = ["run", "fit.yaml", "--no-plots", "--seed", "1"]
SAMPLERS = {"auto": ["--set=ess=40000"], "metropolis": ["--set=sampler=metropolis", "--set=iterations=8000"]}


@pytest.mark.parametrize(
    ("stop", "sampler"),
    [
        (signal.SIGINT, "auto"),
        (signal.SIGTERM, "metropolis"),
        (signal.SIGKILL, "auto"),
        (signal.SIGKILL, "metropolis"),
    ],
)
def test_a_stopped_run_resumes_to_the_draws_of_an_unbroken_one(stop, sampler):
    arguments = [*RUN, *SAMPLERS[sampler]]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", LAUNCHER, *arguments], text=True, **pipes) as process:
        assert process.stdout.readline() == "saved\n"
        process.send_signal(stop)
        errors = process.communicate(timeout=60)[1]
    if stop != signal.SIGKILL:
        assert process.returncode == 130
        assert errors.endswith("Interrupted. The draws so far are in chain.npz. Continue with --resume.\n")
    partial = load("chain.npz")
    assert mcfit(*arguments, "--resume").exit_code == 0
    assert mcfit(*arguments, "-o", "unbroken.npz").exit_code == 0
    assert partial.draws.size < load("chain.npz").draws.size
    np.testing.assert_array_equal(load("chain.npz").draws, load("unbroken.npz").draws)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_run_stopped_before_any_draw_leaves_the_earlier_chain(stop):
    Path("chain.npz").write_text("earlier")
    Path("slow.py").write_text(
        "import os, time\ndef f(t, A, tau):\n    os.mkdir('called')\n    while True: time.sleep(0.01)\n"
    )
    with subprocess.Popen([*COMMAND, *RUN, "--set=model=slow.py:f"], stderr=subprocess.PIPE) as process:
        while process.poll() is None and not Path("called").exists():
            time.sleep(0.01)
        process.send_signal(stop)
        assert process.communicate(timeout=60)[1] == b"Interrupted.\n"
    assert process.returncode == 130
    assert Path("chain.npz").read_text() == "earlier"


def test_a_signal_while_derived_values_are_worked_out_keeps_the_draws():
    Path("rate.py").write_text(
        "import itertools, os, signal, time\n"
        "calls = itertools.count()\n"
        "def f(tau):\n"
        "    if 'STOP' in os.environ and next(calls) > 1000:\n"
        "        os.kill(os.getpid(), signal.SIGTERM)\n"
        "        time.sleep(60)\n"
        "    return 1 / tau\n"
    )
    Path("fit.yaml").write_text(CONFIG + "derived:\n  rate: rate.py:f(tau)\n")
    result = shell(f"mcfit {' '.join(RUN)}", STOP="1")
    assert (result.returncode, result.stderr.endswith("Continue with --resume.\n")) == (130, True)
    draws = load("chain.npz").draws
    assert mcfit(*RUN, "--resume").exit_code == 0
    np.testing.assert_array_equal(load("chain.npz").draws, draws)
    np.testing.assert_allclose(load("chain.npz")["rate"], 1 / draws[:, :, 1])


def test_runs_in_one_folder_lose_no_chain():
    processes = [
        subprocess.Popen([*COMMAND, *RUN, "--seed", seed, "--quiet"], stdout=subprocess.DEVNULL)
        for seed in "123"
    ]
    assert [process.wait() for process in processes] == [0, 0, 0]
    chains = sorted(Path().glob("*chain*"))
    assert [path.name for path in chains] == ["chain.npz", "chain.npz.1", "chain.npz.2"]
    assert {load(path).meta["seed"] for path in chains} == {1, 2, 3}
