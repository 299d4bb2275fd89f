"""Models built from a config's keys and columns in memory."""

import numpy as np
import pytest

from mcfit.config.read import read_config
from mcfit.errors import InputError
from mcfit.model.load import load_model, read_files
from mcfit.posterior.posterior import Posterior
from mcfit.tables.table import ArrayTable

X = np.array([0.5, 1.0, 1.5, 2.0, 2.5, 3.0])
Y = np.array([1.2, 1.7, 3.4, 3.9, 5.3, 5.8])
COLUMNS = {
    "x": X,
    "y": Y,
    "dy": np.array([0.2, 0.3, 0.2, 0.4, 0.3, 0.5]),
    "k": np.array([0, 2, 1, 5, 4, 9]),
    "well": ["w2", "w1", "w2", "007", "w1", "007"],
    "medium": ["rich", "rich", "rich", "poor", "rich", "poor"],
    "dose": np.array([10, 20, 10, 30, 20, 30]),
}


def flat(names):
    return dict.fromkeys(names.split(), "flat")


def loaded(columns=COLUMNS, **keys):
    """`columns` is None where the keys name files, or need no data."""
    config = read_config(keys, name="fit.yaml")
    return load_model(
        config, read_files(config, {} if columns is None else {"": ArrayTable("data.csv", columns)})
    )


def posterior(columns=COLUMNS, **keys):
    return Posterior(loaded(columns, **keys).model)


def log_likelihood(target, *point):
    points = np.array([point], dtype=float)
    return (target(points) - target.log_prior(points))[0]


def fitted(model, *point):
    dataset = model.datasets[0]
    return dataset.frame.evaluate([dataset.model], np.array([point], dtype=float))[0][0]


def refusal(columns=COLUMNS, **keys):
    with pytest.raises(InputError) as error:
        posterior(columns, **keys)
    return str(error.value)
