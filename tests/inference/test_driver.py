"""Seeds, run lengths, and taking a run up again."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import mcfit
from mcfit.analysis.summary import summarize
from mcfit.inference import sampling
from mcfit.jobs.run import fit
from tests.support.small_fits import DECAY, DECAY_DATA, loaded

SHORT = DECAY | {"iterations": 150, "chains": 3}


def through_a_file(chain, folder):
    mcfit.Chain(**vars(chain)).save(folder / "chain.npz", overwrite=True)
    return mcfit.load(folder / "chain.npz")


def assert_same_run(chain, other):
    assert_array_equal(chain.draws, other.draws)
    assert_array_equal(chain.log_posterior, other.log_posterior)
    assert chain.run.log_evidence == other.run.log_evidence


def test_a_seed_repeats_and_chains_and_other_seeds_differ(sample):
    chain = sample(SHORT, DECAY_DATA)
    assert chain.draws.shape == (3, 150 - chain.run.burn, 4)
    assert_same_run(chain, sample(SHORT, DECAY_DATA))
    assert not np.array_equal(chain.draws[0], chain.draws[1])
    assert not np.array_equal(chain.draws, sample(SHORT | {"seed": 2}, DECAY_DATA).draws)


def test_a_drawn_seed_is_recorded():
    chain = mcfit.run(SHORT, DECAY_DATA)
    assert_same_run(chain, mcfit.run(SHORT, DECAY_DATA, seed=chain.meta["seed"]))


def test_jobs_do_not_change_the_draws(rng):
    x = np.linspace(0, 10, 30_000)
    data = {"x": x, "y": rng.normal(40 * np.exp(-x / 2))}
    assert_same_run(*(mcfit.run(SHORT, data, seed=1, jobs=jobs) for jobs in (1, 3)))


def test_burn_and_thin_keep_the_stated_iterations(sample, method):
    if method == "importance sampling":
        with pytest.raises(mcfit.InputError, match="remove burn and thin"):
            sample(SHORT | {"thin": 7}, DECAY_DATA)
        return
    # Widths that are left out would be tuned for as long as the burn-in lasts.
    widths = {"proposal_widths": dict.fromkeys(DECAY["priors"], 0.1)} if method == "random walk" else {}
    everything = sample(SHORT | widths | {"burn": 0}, DECAY_DATA)
    kept = sample(SHORT | widths | {"burn": 40, "thin": 7}, DECAY_DATA)
    assert_array_equal(kept.iterations, np.arange(47, 151, 7))
    assert_array_equal(kept.draws, everything.draws[:, kept.iterations - 1])
    iterations, trace = kept.burn_in
    assert_array_equal(iterations, np.arange(1, 41))
    assert_array_equal(trace, everything.draws[:, :40])


def test_an_extended_run_is_the_unbroken_one(sample, method, tmp_path):
    config = SHORT | {"burn": 0 if method == "importance sampling" else 30}
    longer = config | {"iterations": 900}
    earlier = through_a_file(sample(config, DECAY_DATA), tmp_path)
    assert_same_run(sample(longer, DECAY_DATA, resume=earlier), sample(longer, DECAY_DATA))


def test_a_run_resumed_from_a_checkpoint_is_the_unbroken_one(sample, monkeypatch, tmp_path):
    monkeypatch.setattr(sampling, "CHECKPOINT_SECONDS", -1)
    checkpoints, config = [], DECAY | {"ess": 500}
    unbroken = sample(config, DECAY_DATA, save=checkpoints.append)
    for index in {0, 3 * len(checkpoints) // 4}:
        earlier = through_a_file(checkpoints[index], tmp_path)
        assert_same_run(sample(config, DECAY_DATA, resume=earlier), unbroken)


def test_a_higher_goal_extends_a_finished_run():
    earlier = mcfit.run(DECAY | {"ess": 1000}, DECAY_DATA, seed=1)
    later = fit(loaded(DECAY | {"ess": 9000}, DECAY_DATA), resume=earlier)
    assert_array_equal(later.chain.draws[:, : earlier.draws.shape[1]], earlier.draws)
    assert min(one["ess_bulk"] for one in summarize(later.chain)["parameters"].values()) >= 9000


def test_a_changed_fit_is_not_resumed():
    earlier = mcfit.run(SHORT, DECAY_DATA, seed=1)
    with pytest.raises(mcfit.InputError, match="the data changed"):
        fit(loaded(SHORT, DECAY_DATA | {"y": DECAY_DATA["y"] + 1}), resume=earlier)
    with pytest.raises(mcfit.InputError, match='"noise" changed'):
        fit(loaded(SHORT | {"noise": "normal(2 * sigma)"}, DECAY_DATA), resume=earlier)
