"""The contest's tables. Results are by case, then by sampler, with mcfit first."""

from collections.abc import Callable
from statistics import geometric_mean

from contest.answers import ESS
from contest.timing import Result
from harness.tables import print_table

Results = dict[str, dict[str, Result]]

TITLES = {"numpyro": "NumPyro", "nutpie": "PyMC + nutpie", "stan": "Stan"}
TITLES |= {"emcee+rk4": "emcee + Numba RK4", "emcee+odeint": "emcee + odeint"}
LEGEND = """
A wrong answer is struck out, and left out of the ratios. ~ marks a time extrapolated from a run that
reached under half the ESS, and > a run that was stopped. A ratio in bold is a case that mcfit loses."""


def _seconds(result: Result) -> str:
    mark = ">" if not result.ess else "~" if result.ess < ESS / 2 else ""
    return f"{mark}{result.seconds:,.{2 if result.seconds < 10 else 0}f}"


def _rate(result: Result) -> str:
    return f"{float(f'{result.ess_per_second:.3g}'):,.0f}" if result.ess else "-"


def _advantage(samplers: dict[str, Result], speed: Callable[[Result], float]) -> float | None:
    """mcfit's speed over that of the fastest peer with a right answer. It is 0 if mcfit is wrong."""
    ours, *peers = samplers.values()
    best = max((speed(peer) for peer in peers if not peer.fault), default=0)
    return 0 if ours.fault else speed(ours) / best if best else None


def _ratio(ratio: float | None) -> str:
    return "no right peer" if ratio is None else f"{ratio:.1f}×" if ratio >= 1 else f"**{ratio:.2f}×**"


def _print_speeds(
    title: str, results: Results, cell: Callable[[Result], str], speed: Callable[[Result], float]
) -> None:
    ratios = {case: _advantage(samplers, speed) for case, samplers in results.items()}
    cells = _rows(results, lambda r: f"<s>{cell(r)}</s>" if r.fault else cell(r))
    rows = [[*row, _ratio(ratio)] for row, ratio in zip(cells, ratios.values(), strict=True)]
    header = _header(results)
    if len(known := [ratio for ratio in ratios.values() if ratio]) > 1:
        rows.append(
            [f"Geometric mean of {len(known)}", *[""] * len(header[1:]), _ratio(geometric_mean(known))]
        )
    print_table(title, [*header, "mcfit against the best peer"], rows)


def _samplers(results: Results) -> list[str]:
    return list(dict.fromkeys(name for samplers in results.values() for name in samplers))


def _header(results: Results) -> list[str]:
    return ["Case", *(TITLES.get(name, name) for name in _samplers(results))]


def _rows(results: Results, cell: Callable[[Result], str]) -> list[list[str]]:
    """A peer that cannot take a case has an empty cell."""
    return [
        [case, *(cell(samplers[name]) if name in samplers else "" for name in _samplers(results))]
        for case, samplers in results.items()
    ]


def print_report(results: Results) -> None:
    _print_speeds(f"Seconds from the command to ESS {ESS:,}", results, _seconds, lambda r: 1 / r.seconds)
    print(LEGEND)
    _print_speeds("Effective draws per second", results, _rate, lambda r: r.ess_per_second)
    print(
        f"\nmcfit's is of a run to ESS {10 * ESS:,}, with its search and tuning. A peer's is sampling only."
    )
    print_table("Peak memory in MB", _header(results), _rows(results, lambda r: f"{r.megabytes:,.0f}"))
    faults = [
        [case, TITLES.get(name, name), result.fault]
        for case, samplers in results.items()
        for name, result in samplers.items()
        if result.fault
    ]
    if faults:
        print_table("Wrong answers", ["Case", "Sampler", "What is wrong"], faults)
