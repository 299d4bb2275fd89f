"""Past each stated limit there is a quick, clear refusal, in a process with little memory and time."""

import gzip
import resource
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mcfit import limits, load
from tests.support.command_line import COMMAND, CONFIG, mcfit, noisy, write_table

pytestmark = pytest.mark.usefixtures("decay_project")

MEMORY_BYTES = 2_000_000_000
CPU_SECONDS = 15


def capped(*arguments, file_bytes=resource.RLIM_INFINITY):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))

    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, preexec_fn=cap)


def assert_refused(words, *arguments):
    result = capped(*(arguments or ("run", "fit.yaml")))
    assert result.returncode == 2, result.stderr
    assert words in result.stderr.partition("Error: ")[2]
    assert len(result.stderr) < 1000


def with_formula(text):
    return CONFIG.replace("A * exp(-t / tau)", text)


def aliases():
    levels = [f"  a{level}: &a{level} [{', '.join([f'*a{level - 1}'] * 10)}]\n" for level in range(1, 10)]
    return f"{CONFIG}labels:\n  a0: &a0 x\n{''.join(levels)}"


def chained_definitions(count):
    lines = "".join(f"  d{index + 1}: d{index} + 1\n" for index in range(count))
    return with_formula(f"A * d{count}") + f"define:\n  d0: t * tau\n{lines}"


CONFIGS = {
    "size": (CONFIG + "#" * limits.MAX_CONFIG_BYTES, f"{limits.MAX_CONFIG_BYTES:,} bytes"),
    "aliases": (aliases(), f"{limits.MAX_CONFIG_VALUES:,}"),
    "nesting": (f"{CONFIG}labels: {'[' * 5000}{']' * 5000}", f"{limits.MAX_CONFIG_NESTING}"),
    "formula length": (
        with_formula("A" + "+t" * limits.MAX_FORMULA_LENGTH),
        f"{limits.MAX_FORMULA_LENGTH:,}",
    ),
    "formula nesting": (with_formula("(" * 5000 + "A" + ")" * 5000), f"{limits.MAX_FORMULA_NESTING}"),
    "definitions": (chained_definitions(2000), f"{limits.MAX_DEFINITION_DEPTH} deep"),
    "draws": (CONFIG + "iterations: 1e12\n", "limit"),
}


@pytest.mark.parametrize("limit", CONFIGS)
def test_limits_on_a_config(limit):
    text, words = CONFIGS[limit]
    Path("fit.yaml").write_text(text)
    assert_refused(words)


def test_the_limit_on_a_file():
    with Path("decay.csv").open("r+b") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)  # sparse, so it takes no room
    assert_refused(f"decay.csv is larger than the limit of {limits.MAX_FILE_BYTES:,} bytes.")


def test_the_limit_on_an_unpacked_file():
    member = gzip.compress(b"0" * 10_000_000)
    Path("decay.csv").write_bytes(member * (3 * limits.MAX_UNPACKED_BYTES // 10_000_000))
    assert_refused(f"decay.csv unpacks to more than the limit of {limits.MAX_UNPACKED_BYTES:,} bytes.")


def test_the_limit_on_columns():
    write_table("decay.csv", {f"c{index}": [1, 2, 3] for index in range(limits.MAX_COLUMNS + 1)})
    assert_refused(f"{limits.MAX_COLUMNS:,}")


def test_the_limit_on_parameters():
    many = range(20 * limits.MAX_PARAMETERS)
    write_table("decay.csv", {"t": many, "y": many})
    Path("fit.yaml").write_text(CONFIG.replace("A:", "A[t]:"))
    assert_refused(f"the limit is {limits.MAX_PARAMETERS:,}")


def test_the_limit_on_an_unpacked_chain():
    with zipfile.ZipFile("large.npz", "w") as file:
        file.writestr("draws.npy", "")
        file.getinfo("draws.npy").file_size = limits.MAX_CHAIN_BYTES + 1
    assert_refused("limit", "summarize", "large.npz")


def test_the_limit_on_rows_to_make():
    assert_refused(
        f"{limits.MAX_NEW_ROWS:,}", "simulate", "fit.yaml", "--at", f"t=0:1:{1000 * limits.MAX_NEW_ROWS}"
    )


def test_the_limit_on_a_pointwise_likelihood():
    t = np.linspace(0, 100, 10_000)
    write_table("decay.csv", {"t": t, "y": noisy(3 * np.exp(-t / 20))})
    mcfit("run", "fit.yaml", "--no-plots")
    chain = load("chain.npz")
    repeats = 1 + limits.MAX_LOG_LIKELIHOOD_VALUES // (len(t) * chain.log_posterior.size)
    draws, log_posterior = (array.repeat(repeats, axis=1) for array in (chain.draws, chain.log_posterior))
    replace(chain, draws=draws, log_posterior=log_posterior).save("long.npz")
    assert_refused("--thin", "export", "long.npz", "--format", "netcdf")


def test_a_full_disk_leaves_the_last_good_chain():
    mcfit("run", "fit.yaml", "--no-plots")
    before = Path("chain.npz").read_bytes()
    result = capped("run", "fit.yaml", "--overwrite", "--quiet", file_bytes=20_000)
    assert result.returncode == 1
    assert result.stderr.startswith("Error: chain.npz: could not be written (file too large).")
    assert Path("chain.npz").read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["chain.npz", "decay.csv", "fit.yaml"]
