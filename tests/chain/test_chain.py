import errno
import io
import json
import os
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcfit import load
from mcfit.chain import archive
from mcfit.chain.format import write_chain
from mcfit.errors import InputError, McfitError
from mcfit.files.writing import Writer
from tests.support.made_chains import chain_from


def numbered(seed=0, stopped="done", **arrays):
    """A chain whose draws equal their iteration numbers."""
    iterations = np.tile(100.0 + 5 * np.arange(1, 41), (2, 1))
    arrays = {"derived": 2 * iterations[:, :, None], "derived_names": np.array(["twice"]), **arrays}
    meta = {"seed": seed, "run": {"burn": 100, "thin": 5, "stopped": stopped}}
    return chain_from(
        np.stack([iterations, -iterations], axis=-1), ("tau", "A[é/1]"), iterations, meta, arrays
    )


def seeds_in(folder):
    return {path.name: load(path).meta["seed"] for path in folder.iterdir()}


def rewritten(folder, **changes):
    path = folder / "chain.npz"
    numbered().save(path)
    with np.load(path) as file:
        arrays = {**file, **changes}
    np.savez(path, **{key: array for key, array in arrays.items() if array is not None})
    return path


def meta_text(**fields):
    return np.array(json.dumps({"format_version": 1, **fields}))


def test_numpy_alone_opens_the_file(tmp_path):
    numbered(seed=2**100).save(tmp_path / "no_suffix")
    with np.load(tmp_path / "no_suffix", allow_pickle=False) as file:
        assert file["names"].tolist() == ["tau", "A[é/1]"]
        assert np.array_equal(file["draws"], numbered().draws)
        meta = json.loads(str(file["meta"]))
    assert (meta["format_version"], meta["seed"]) == (1, 2**100)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.sets(st.text() | st.sampled_from(["a\0b", "a\\b", "%00", "../x", "x.npy", "x", "\udce9", "x/"])))
def test_any_array_name_survives(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "names.npz"
    arrays = {f"state/{name}": np.array([index]) for index, name in enumerate(sorted(names))}
    numbered(**arrays).save(path, overwrite=True)
    assert {f"state/{key}": array for key, array in load(path).state.items()} == arrays


def test_names_select_draws():
    chain = numbered()
    assert np.array_equal(chain["twice"], 2 * chain["tau"])
    assert repr(chain) == "<Chain: 2 × 40 draws of tau and A[é/1]; derived twice>"
    with pytest.raises(KeyError, match=r'^The chain has no .* "tua"\. Did you mean "tau"\?$'):
        chain["tua"]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(100, 250), st.sampled_from([5, 10, 35]))
def test_trimming_counts_iterations(burn, thin):
    trimmed = numbered().trimmed(burn, thin)
    expected = np.arange(burn - burn % 5 + thin, 301, thin)
    for found in (trimmed.iterations, trimmed["tau"][0], trimmed["twice"][1] / 2, trimmed.log_posterior[0]):
        assert np.array_equal(found, expected)
    iterations, trace = trimmed.burn_in
    assert iterations.tolist() == trace[0, :, 0].tolist() == list(range(105, burn + 1, 5))


@pytest.mark.parametrize(
    ("burn", "thin", "message"), [(50, None, "100 or more"), (None, 7, "multiple"), (300, None, "none of")]
)
def test_impossible_trims_are_refused(burn, thin, message):
    with pytest.raises(InputError, match=message):
        numbered().trimmed(burn, thin)


@pytest.mark.parametrize("hard_links", [True, False])
def test_existing_chains_are_kept(tmp_path, monkeypatch, hard_links):
    def refuse(*_):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    backups = [numbered(seed).save(tmp_path / "c.npz", overwrite=seed == 3) for seed in range(4)]
    assert backups == [None, tmp_path / "c.npz.1", tmp_path / "c.npz.2", None]
    assert seeds_in(tmp_path) == {"c.npz": 3, "c.npz.1": 0, "c.npz.2": 1}


def test_checkpoints_replace_only_their_own_file(tmp_path):
    path = tmp_path / "c.npz"
    numbered(0).save(path)
    write = partial(write_chain, path=path, writer=Writer())
    write(numbered(1))
    write(numbered(2))
    assert seeds_in(tmp_path) == {"c.npz": 2, "c.npz.1": 0}
    numbered(3).save(path, overwrite=True)
    write(numbered(4))
    assert seeds_in(tmp_path) == {"c.npz": 4, "c.npz.1": 0, "c.npz.2": 3}


def test_simultaneous_runs_lose_nothing(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda seed: numbered(seed).save(tmp_path / "c.npz"), range(24)))
    assert sorted(seeds_in(tmp_path).values()) == list(range(24))


def test_a_full_disk_leaves_the_last_chain(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    write = partial(write_chain, path=tmp_path / "c.npz", writer=Writer())
    write(numbered(1))
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(McfitError, match=r"no space left.*Free some space") as caught:
        write(numbered(2))
    assert caught.value.exit_code == 1
    assert seeds_in(tmp_path) == {"c.npz": 1}


def test_a_symbolic_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")
    numbered(5).save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert load(tmp_path / "real").meta["seed"] == 5


def test_standard_streams(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO())
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stdin", stream)
    numbered(7).save("-")
    stream.buffer.seek(0)
    assert load("-").meta["seed"] == 7
    stream.isatty = lambda: True
    for action in (load, numbered().save):
        with pytest.raises(InputError, match="terminal"):
            action("-")


def test_unwritable_outputs_are_found_early(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        Writer().check(tmp_path)
    with pytest.raises(InputError, match="no folder"):
        Writer().check(tmp_path / "missing" / "c.npz")
    Writer().check(tmp_path / "c.npz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"meta": None}, 'not an mcfit chain: it lacks "meta"'),
        ({"meta": np.array("[")}, "lacks a format version"),
        ({"meta": meta_text(format_version=2)}, "Upgrade"),
        ({"meta": meta_text(run={"thin": "five"})}, r"meta\.run\.thin"),
        ({"meta": meta_text(notes=[{"kind": "x"}])}, r"notes\[0\]\.message"),
        ({"names": np.array(["a"])}, "parameter axis"),
        ({"names": np.array(["a", "a"])}, "repeated"),
        ({"draws": np.zeros(4)}, '"draws" is not'),
        ({"derived_names": None}, "without"),
        ({"other": np.array([None])}, "pickled"),
    ],
)
def test_bad_contents_are_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=rf"chain\.npz.*{message}"):
        load(rewritten(tmp_path, **changes))


def test_missing_and_truncated_files_are_refused(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        load(tmp_path / "none.npz")
    path = rewritten(tmp_path)
    whole = path.read_bytes()
    for length in (0, 1, *range(2, len(whole), 199)):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"chain\.npz is"):
            load(path)


def test_a_lying_header_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "c.npz", "w") as file, file.open("draws.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f8", "fortran_order": False, "shape": (2**40,)}
        )
    with pytest.raises(InputError, match="not the size that its header gives"):
        load(tmp_path / "c.npz")


def test_the_unpacked_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_CHAIN_BYTES", 2**20)
    np.savez_compressed(tmp_path / "c.npz", draws=np.zeros(2**18))
    with pytest.raises(InputError, match="limit of"):
        load(tmp_path / "c.npz")
