"""Set mcfit beside emcee, NumPyro, PyMC with nutpie, and bumps, each as a process of its own.

usage: python benchmarks/peers.py [--cases FOLDER] [GLOB...] [--peers emcee,numpyro] [--cores 1] [--cap 25]

A case with differential equations meets emcee with a fixed-step RK4 in Numba (unless it is too stiff), emcee
with odeint, and Stan if CMDSTAN names a folder of CmdStan. A reconvolution meets emcee with a batched FFT,
and a Gaussian process emcee with celerite2.

The peers are spared a user's work: they get well-chosen, non-centred coordinates, the best point, the
posterior's covariance, a calibrated run length and warm compile caches. mcfit gets only the config.
All that is kept in .benchmark_cache/, with the results as JSON; delete it to calibrate again.
"""

import argparse
import json
import sys
from pathlib import Path

from contest.problems import write_problems
from contest.report import Results, print_report
from contest.timing import PEERS, Result, pace, reference, time_mcfit, time_peer
from contest.translation import UntranslatableError
from contest.workspace import CACHE, Workspace
from harness.cases import find_cases


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("globs", nargs="*", default=["*"], help="which cases to run")
    parser.add_argument("--cases", type=Path, help="a folder of cases, in place of the simulated ones")
    parser.add_argument("--peers", type=lambda text: text.split(","), help="by default, all")
    parser.add_argument("--cores", type=int, default=1)
    parser.add_argument("--cap", type=float, default=25, help="seconds; a longer run is extrapolated")
    parser.add_argument("--calibrate", action="store_true", help="only fill the cache")
    parser.add_argument("--results", type=Path, default=CACHE / "peers.json", help="where to save them")
    parser.add_argument("--show", action="store_true", help="only print the saved results")
    options = parser.parse_args()
    if not {peer.partition("+")[0] for peer in options.peers or ()} <= set(PEERS):
        parser.error(f"the peers are {', '.join(PEERS)}")
    return options


def calibrate(workspace: Workspace, peers: list[str], options: argparse.Namespace) -> None:
    reference(workspace)
    for peer in peers:
        found = pace(workspace, peer)
        steps = found.steps(options.cap)
        seconds, ess = found.other_seconds + steps * found.seconds_per_step, steps * found.ess_per_step
        print(f"  {peer}: {steps:,} steps, for ESS {ess:,.0f} in about {seconds:.1f} s", file=sys.stderr)


def run_cases(options: argparse.Namespace) -> Results:
    results = {}
    for case in find_cases(options.cases or write_problems(CACHE / "problems"), options.globs):
        print(case.name, file=sys.stderr)
        try:
            workspace = Workspace(case, options.cores)
        except UntranslatableError as error:
            print(f"  skipped, since it cannot be written for the peers: {error}", file=sys.stderr)
            continue
        wanted = (peer for peer in workspace.translation.peers if peer in (options.peers or [peer]))
        if not (peers := list(filter(workspace.is_ready_for, wanted))):
            print("  skipped, since none of the peers asked for can take it", file=sys.stderr)
            continue
        calibrate(workspace, peers, options)
        if not options.calibrate:
            results[case.name] = {"mcfit": time_mcfit(workspace)}
            results[case.name] |= {peer: time_peer(workspace, peer, options.cap) for peer in peers}
            save(results, options.results)
    return results


def save(results: Results, path: Path) -> None:
    plain = {case: {name: each._asdict() for name, each in row.items()} for case, row in results.items()}
    path.write_text(json.dumps(plain, indent=1))


def load(path: Path) -> Results:
    plain = json.loads(path.read_text())
    return {case: {name: Result(**each) for name, each in row.items()} for case, row in plain.items()}


def main() -> None:
    options = parse_options()
    if results := load(options.results) if options.show else run_cases(options):
        print_report(results)


if __name__ == "__main__":
    main()
