import numpy as np
import pytest

from mcfit.inference.samplers.independence import _accepted


@pytest.mark.parametrize("length", [0, 1, 500])
@pytest.mark.parametrize("spread", [0, 0.3, 5])
@pytest.mark.parametrize("current", [-np.inf, 0.0, 4.0])
def test_a_chain_takes_the_proposals_that_it_would_step_by_step(length, spread, current):
    rng = np.random.default_rng(0)
    log_weights = spread * rng.standard_normal(length)
    thresholds = log_weights + rng.standard_exponential(length)
    accepted = _accepted(log_weights, thresholds, current)
    for log_weight, threshold, is_accepted in zip(log_weights, thresholds, accepted, strict=True):
        assert is_accepted == (threshold > current)
        current = log_weight if is_accepted else current
