"""The textbook decay, and its hand-tuned Metropolis run."""

import numpy as np

NOISE = 0.002
_TIMES = np.linspace(0, 100, 1000)
DATA = {"t": _TIMES, "y": 0.03 * np.exp(-_TIMES / 20) + np.random.RandomState(6041510).normal(0, NOISE, 1000)}
CONFIG = {
    "model": "y = A * exp(-t / tau)",
    "noise": f"normal({NOISE})",
    "priors": {"tau": "positive", "A": "positive"},
    "start": {"tau": 19, "A": 0.025},
    "proposal": "uniform",
    "proposal_widths": {"tau": 0.5, "A": 0.01},
    "iterations": 50_000,
    "burn": 1000,
    "thin": 5,
}
