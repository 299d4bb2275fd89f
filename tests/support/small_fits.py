"""Small models and shorthands that the inference tests share."""

import numpy as np

import mcfit
from mcfit.config.read import read_config
from mcfit.model.load import load_model, read_files
from mcfit.posterior.posterior import Posterior
from mcfit.tables.table import ArrayTable

X = np.linspace(0, 10, 40)
NOISE = np.random.default_rng(0).standard_normal(len(X))
DECAY = {
    "model": "y = A * exp(-x / tau) + c",
    "priors": {
        "A": "uniform(0, 100)",
        "tau": "loguniform(0.1, 50)",
        "c": "normal(0, 20)",
        "sigma": "loguniform(0.05, 20)",
    },
}
DECAY_DATA = {"x": X, "y": 40 * np.exp(-X / 2) + 3 + NOISE}
HIERARCHY = {
    "model": "y = theta[unit]",
    "noise": "normal(1)",
    "priors": {"theta[unit]": "normal(mu, tau)", "mu": "normal(0, 5)", "tau": "halfnormal(3)"},
}
HIERARCHY_DATA = {"unit": np.arange(5), "y": 2 * NOISE[:5]}
TWO_PEAKS = {
    "model": "y = gaussian(x, h1, m1, 0.5) + gaussian(x, h2, m2, 0.5)",
    "noise": "normal(1)",
    "priors": {
        "h1": "uniform(0, 50)",
        "m1": "uniform(0, 10)",
        "h2": "uniform(0, 50)",
        "m2": "uniform(0, 10)",
    },
}
TWO_PEAKS_DATA = {"x": X, "y": 20 * np.exp(-2 * (X - 3) ** 2) + 12 * np.exp(-2 * (X - 7) ** 2) + NOISE}
# Two modes, 40 sds apart, with 30% and 70% of the probability.
TWO_MODES = {
    "log_likelihood": "log(0.3 * normal_pdf(u, -4, 0.2) + 0.7 * normal_pdf(u, 4, 0.2))",
    "priors": {"u": "uniform(-10, 10)"},
}


def loaded(config, data=None):
    settings = read_config({"seed": 1, "max_seconds": 60, **config})
    return load_model(settings, read_files(settings, {} if data is None else {"": ArrayTable("data", data)}))


def posterior_of(config, data=None):
    return Posterior(loaded(config, data).model, 1)


def summary_of(config, data=None):
    return mcfit.run({"max_seconds": 60, **config}, data, seed=1, jobs=1).summary()


def notes_of(summary):
    """Map each kind of note to all that is said under it."""
    notes = summary["notes"]
    return {
        note["kind"]: " ".join(other["message"] for other in notes if other["kind"] == note["kind"])
        for note in notes
    }
