from dataclasses import replace

import numpy as np
import pytest
import yaml

from tests.support.made_chains import chain_of, metropolis, notes_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def correlated(correlation):
    """A normal log density with sds of 0.3 and 0.0003."""

    def log_density(position):
        x, y = (position / [0.3, 3e-4]).T
        return -(x**2 - 2 * correlation * x * y + y**2) / (2 * (1 - correlation**2))

    return log_density


@pytest.mark.parametrize(
    ("correlation", "proposal", "widths", "fault"),
    [
        (-0.7, "uniform", (0.5, 0.01), "too large for A[no 1]."),
        (0.99, "normal", (0.5, 5e-4), "too large for tau and A[no 1]"),
        (0, "normal", (0.02, 2e-5), "too small for tau and A[no 1]"),
    ],
)
def test_suggested_widths_work(correlation, proposal, widths, fault):
    widths = dict(zip(["tau", "A[no 1]"], widths, strict=True))
    (note,) = notes_of(metropolis(correlated(correlation), 0, widths, proposal), "proposal_widths")
    assert fault in note["message"]
    assert yaml.load(note["message"].splitlines()[-1], yaml.BaseLoader) == {
        "proposal_widths": {name: f"{width:g}" for name, width in note["widths"].items()}
    }
    again = metropolis(correlated(correlation), 0, note["widths"], proposal, seed=1)
    assert 0.2 < again.run.acceptance < 0.5
    assert not notes_of(again, "proposal_widths")


def test_one_tiny_width_is_noticed_at_a_healthy_acceptance():
    chain = metropolis(correlated(0), 0, {"tau": 0.7, "A": 5e-6})
    (note,) = notes_of(chain, "proposal_widths")
    assert 0.2 < chain.run.acceptance < 0.5
    assert "too small for A." in note["message"]
    assert metropolis(correlated(0), 0, note["widths"], seed=1).summary()["notes"] == []


@pytest.mark.parametrize("width", [1e3, 1e-9])
def test_a_chain_that_barely_moved_gets_widths_from_least_squares(width):
    chain = metropolis(correlated(0), 0, {"tau": width, "A": width}, iterations=600)
    (blind,) = notes_of(chain, "proposal_widths")
    assert (blind["widths"]["tau"] < width) == (width > 1)
    fitted = {"tau": {"value": 0, "stderr": 0.3}, "A": {"value": 0, "stderr": 3e-4}}
    chain = replace(chain, record=chain.record._replace(least_squares=fitted))
    (note,) = notes_of(chain, "proposal_widths")
    assert 0.2 < metropolis(correlated(0), 0, note["widths"]).run.acceptance < 0.5


def test_the_suggested_burn_removes_the_drift():
    chain = metropolis(correlated(0), [30, 0], {"tau": 0.5, "A": 5e-4}, burn=20)
    (note,) = notes_of(chain, "burn_in")
    summary = chain.trimmed(note["burn"]).summary()
    assert note["burn"] < 1500
    assert summary["notes"] == []
    assert abs(summary["parameters"]["tau"]["mean"]) < 4 * summary["parameters"]["tau"]["mcse_mean"]


@pytest.mark.parametrize("parameters", [1, 3, 300])
def test_settled_chains_get_no_burn_in_note(parameters):
    rng = np.random.default_rng(0)
    chains = (
        chain_of({"x": np.zeros((4, 200))}, log_posterior=-rng.gamma(parameters / 2, size=(4, 200)))
        for _ in range(100)
    )
    assert not any(notes_of(chain, "burn_in") for chain in chains)
