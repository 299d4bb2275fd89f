"""Chains with given draws, holding a real config and data, so that tests need no sampler."""

import numpy as np

from mcfit.config.read import read_config
from mcfit.model.load import Files, load_model, stored_form
from mcfit.tables.table import ArrayTable
from tests.support.made_chains import chain_from


def model_for(config, data, covariance=None):
    settings = read_config(config)
    covariances = {} if covariance is None else {"": covariance}
    return load_model(settings, Files({"": ArrayTable("data", data)}, covariances, {})).model


def chain_with(config, data, draws, covariance=None, **run):
    """`draws` maps each parameter to its draws, or to one value for all of them."""
    model = model_for(config, data, covariance)
    count = max(4000 if np.ndim(values) == 0 else len(values) for values in draws.values())
    values = np.column_stack([np.broadcast_to(draws[name], count) for name in model.names])
    descriptions, arrays = stored_form(model)
    meta = {"config": model.config.plain, "seed": 1, "data": {"datasets": descriptions}, "run": run}
    shaped = values.astype(float).reshape(4, -1, len(model.names))
    return chain_from(shaped, model.names, np.zeros(shaped.shape[:2]), meta, arrays)
