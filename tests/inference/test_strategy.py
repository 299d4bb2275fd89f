"""When a run starts again, and with which sampler."""

import numpy as np
import pytest

from mcfit.inference.samplers.blocks import BlocksState
from mcfit.inference.samplers.independence import IndependenceState
from mcfit.inference.search.landscape import landscape_of
from mcfit.inference.search.search import search
from mcfit.inference.strategy import Check, Strategy
from mcfit.target import Plan
from tests.support.small_fits import TWO_MODES, posterior_of

pytestmark = pytest.mark.usefixtures("infinities_allowed")


def next_state(rng, ess, steps, attempts, modes=(-4, 4)):
    """Return what follows a check of draws that lie around these modes."""
    landscape = landscape_of(posterior_of(TWO_MODES))
    strategy = Strategy(landscape, search(landscape, np.nan, rng), Plan())
    state, reference = strategy.first(rng)
    draws = rng.normal(rng.choice(modes, (4, 2000, 1)), 0.5)
    check = Check(draws, ess, steps, attempts, strategy.missed(reference, draws, ess))
    return strategy.next(state, reference, check, rng)


@pytest.mark.parametrize(("ess", "steps"), [(2000, 2), (1000, 10), (3800, 40)])
def test_a_run_goes_on_if_tuning_again_would_cost_more_than_finishing(rng, ess, steps):
    assert next_state(rng, ess, steps, 0) is None


def test_a_slow_run_is_tuned_again(rng):
    assert isinstance(next_state(rng, 30, 300, 0), IndependenceState)


def test_a_run_that_misses_a_mode_is_tuned_again_however_fast_it_is(rng):
    assert isinstance(next_state(rng, 4000, 2, 0, modes=[4]), IndependenceState)


def test_chains_that_stick_after_each_tuning_take_local_moves(rng):
    assert isinstance(next_state(rng, 30, 300, 3), BlocksState)


def test_a_run_does_not_start_again_without_end(rng):
    assert next_state(rng, 30, 300, 5) is None
