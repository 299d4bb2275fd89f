"""Time one chain of the textbook Metropolis run: the whole `mcfit.run` call, against a tutorial's loop."""

import argparse
import time
from collections.abc import Callable

import numpy as np

import mcfit
from known_answers.classic import CONFIG, DATA, NOISE


def log_posterior(tau: float, amplitude: float) -> float:
    if tau <= 0 or amplitude <= 0:
        return -np.inf
    return -0.5 * np.sum(((DATA["y"] - amplitude * np.exp(-DATA["t"] / tau)) / NOISE) ** 2)


def tutorial_loop(iterations: int, seed: int) -> np.ndarray:
    """One evaluation per iteration, with the current value remembered."""
    rng, widths = np.random.default_rng(seed), np.array(list(CONFIG["proposal_widths"].values()))
    position = np.array(list(CONFIG["start"].values()))
    value, trace = log_posterior(*position), np.empty((iterations, 2))
    for iteration in range(iterations):
        proposal = position + widths * rng.uniform(-1, 1, 2)
        proposed = log_posterior(*proposal)
        if np.log(rng.random()) < proposed - value:
            position, value = proposal, proposed
        trace[iteration] = position
    return trace[CONFIG["burn"] + CONFIG["thin"] - 1 :: CONFIG["thin"], 0]


def with_mcfit(iterations: int, seed: int) -> np.ndarray:
    return mcfit.run(CONFIG | {"iterations": iterations, "chains": 1}, DATA, seed=seed, jobs=1)["tau"]


def timed(sample: Callable[[int, int], np.ndarray], iterations: int, repeats: int) -> float:
    seconds = []
    for seed in range(repeats):
        began = time.perf_counter()
        tau = sample(iterations, seed)
        seconds.append(time.perf_counter() - began)
    print(f"{sample.__name__:14}{np.median(seconds):7.3f} s   tau = {tau.mean():.3f} ± {tau.std():.3f}")
    return float(np.median(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=CONFIG["iterations"], help="iterations")
    parser.add_argument("--repeats", type=int, default=7, help="the median time is reported")
    options = parser.parse_args()
    loop, ours = (timed(sample, options.size, options.repeats) for sample in (tutorial_loop, with_mcfit))
    print(f"mcfit is {loop / ours:.1f} times as fast.")


if __name__ == "__main__":
    main()
