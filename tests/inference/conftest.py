"""Lets the tests choose among the samplers."""

import pytest

from mcfit import Chain
from mcfit.inference import strategy
from mcfit.jobs.run import fit
from tests.support.small_fits import loaded

SAMPLERS = {
    "independence proposals": "auto",
    "Hamiltonian proposals": "auto",
    "block moves": "auto",
    "random walk": "metropolis",
    "importance sampling": "importance",
    "rejection sampling": "rejection",
    "direct draws": "auto",
}


@pytest.fixture(params=SAMPLERS)
def method(request, monkeypatch):
    """Each way to sample. A small problem is steered to the proposals that only a large one would get."""
    if request.param == "Hamiltonian proposals":
        for threshold in ("MOST_MIXTURE_AXES", "FEW_AXES", "MOST_STEPS", "MOST_STEPS_IF_SMOOTH"):
            monkeypatch.setattr(strategy, threshold, 0)
    if request.param == "block moves":
        monkeypatch.setattr(strategy, "MOST_STEPS", 0)
    return request.param


@pytest.fixture
def sample(method):
    """Return a function that runs a config by each method in turn."""

    def run(config, data=None, **options):
        model = loaded({"sampler": SAMPLERS[method], **config}, data)
        chain = Chain(**vars(fit(model, prior_only=method == "direct draws", **options).chain))
        assert chain.run.method == method
        return chain

    return run
