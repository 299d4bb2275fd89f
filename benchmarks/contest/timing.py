"""Calibrate each peer's run length, then time every sampler by the same rule."""

import json
import math
import sys
from collections.abc import Callable
from typing import NamedTuple

from contest.answers import ESS, fault, least_ess, reference_from
from contest.workspace import Workspace

# The steps of each peer's first pilot run: of all its walkers, or of one chain.
PEERS = {"emcee": 150, "numpyro": 1500, "nutpie": 1500, "bumps": 150, "stan": 500}
PILOT_ESS, PILOT_SECONDS = 1500, 3
REPEATS, REPEAT_SECONDS = 3, 6  # the best of three runs, or of as many as start within this time


class Result(NamedTuple):
    seconds: float  # from the command to ESS 4,000
    megabytes: float
    ess: float = 0  # what the timed run reached; 0 if it did not finish
    ess_per_second: float = 0
    fault: str = ""


class Pace(NamedTuple):
    ess_per_step: float
    seconds_per_step: float
    other_seconds: float

    def steps(self, cap: float) -> int:
        affordable = max(cap - self.other_seconds, cap / 4) / self.seconds_per_step
        return math.ceil(min(ESS / self.ess_per_step, affordable))


def _pilot(workspace: Workspace, peer: str) -> Pace:
    """Run until the ESS can be trusted, or time is up. This also warms the compile caches."""
    steps = PEERS[peer.partition("+")[0]]
    while True:
        run, draws = workspace.run_peer(peer, steps, seed=0)
        if draws is None:
            sys.exit(f"{peer} failed on {workspace.case.name}:\n{run.errors}")
        own_share = min(1, run.cpu_seconds / run.seconds)  # so that a busy machine does not shorten the runs
        ess, sampling = least_ess(draws), float(run.output)
        growth = min(1.5 * PILOT_ESS / ess, PILOT_SECONDS / (own_share * sampling))
        if ess >= PILOT_ESS or growth < 2:
            return Pace(ess / steps, own_share * sampling / steps, own_share * (run.seconds - sampling))
        steps = round(steps * growth)


def pace(workspace: Workspace, peer: str) -> Pace:
    return Pace(*workspace.remembered(f"{peer}-{workspace.cores}", lambda: _pilot(workspace, peer)))


def reference(workspace: Workspace) -> dict:
    """The case's own, or else a long run of a peer's, which sees only one mode."""
    if (path := workspace.case / "reference.json").exists():
        return json.loads(path.read_text())

    def long_run() -> dict:
        peer, steps = workspace.translation.reference_run
        workspace.is_ready_for(peer)
        run, draws = workspace.run_peer(peer, steps, seed=99)
        return sys.exit(run.errors) if draws is None else reference_from(workspace.translation.names, draws)

    return workspace.remembered("reference", long_run)


def _best(attempt: Callable[[int], tuple[float, Result]]) -> Result:
    """Take the fastest run. A wrong answer in any of them counts."""
    spent, results = 0.0, []
    while len(results) < REPEATS and spent < REPEAT_SECONDS:
        seconds, result = attempt(len(results) + 1)
        spent += seconds
        results.append(result)
    return min(results)._replace(fault=max(result.fault for result in results))


def time_peer(workspace: Workspace, peer: str, cap: float) -> Result:
    steps, expected = pace(workspace, peer).steps(cap), reference(workspace)

    def attempt(seed: int) -> tuple[float, Result]:
        run, draws = workspace.run_peer(peer, steps, seed, 1.5 * cap)
        if draws is None:
            problem = "" if run.is_capped else f"it exited with {run.code}: {run.errors.strip()[-100:]}"
            return run.seconds, Result(run.seconds, run.megabytes, fault=problem)
        ess, sampling = least_ess(draws), float(run.output)
        # Credit an overshoot and charge a shortfall, as if it had known just when to stop.
        seconds = run.seconds + sampling * (ESS / ess - 1)
        problem = fault(expected, workspace.translation.names, draws, ess)
        return run.seconds, Result(seconds, run.megabytes, ess, ess / sampling, problem)

    return _best(attempt)


def time_mcfit(workspace: Workspace) -> Result:
    """mcfit gets no start and no run length, and no credit for an overshoot."""
    expected = reference(workspace)

    def attempt(seed: int, *options: str) -> tuple[float, Result]:
        run, draws = workspace.run_mcfit(seed, *options)
        ess, sampling = least_ess(draws), json.loads(run.output)["sampler"]["seconds"]
        problem = "not converged" if run.code else fault(expected, workspace.translation.names, draws, ess)
        return run.seconds, Result(run.seconds, run.megabytes, ess, ess / sampling, problem)

    short, (_, long) = _best(attempt), attempt(1, "--set", f"ess={10 * ESS}")
    return short._replace(ess_per_second=long.ess_per_second, fault=short.fault or long.fault)
