"""Options that several commands share, and what they load."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mcfit.errors import InputError
from mcfit.output.text.escaping import visible
from mcfit.output.text.tables import FORMATS
from mcfit.workers import available_cores

if TYPE_CHECKING:
    from mcfit.chain.stored import StoredChain
    from mcfit.config.settings import Config

Overrides = Sequence[tuple[str, str]]

# Files are checked where they are opened, with better messages. This type is for shell completion.
FILE = click.Path(readable=False, allow_dash=True)


def split_names(_context: click.Context, _option: click.Parameter, lists: Sequence[str]) -> list[str]:
    """Split at commas, but not at one inside a group's label."""
    return [name.strip() for text in lists for name in re.split(r",(?![^[]*\])", text) if name.strip()]


def split_override(text: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (equals and key) or "" in re.sub(r"\[.*?\]", "_", key).split("."):
        raise InputError(f"--set {text}: write key=value, such as iterations=1e5 or priors.A=flat.")
    return key, value


def split_expression(text: str) -> tuple[str, str]:
    """Read NAME=FORMULA, where the name is optional."""
    named = re.fullmatch(r"""([^=<>!("']+)=(?!=)(.*)""", text, re.DOTALL)
    return (named[1].strip(), named[2].strip()) if named else ("", text.strip())


def split_overrides(_context: click.Context, _option: click.Parameter, texts: Sequence[str]) -> Overrides:
    return list(map(split_override, texts))


def expand_patterns(_context: click.Context, _option: click.Parameter, files: Sequence[str]) -> list[str]:
    """Do for runs/*.csv what the shells of Windows do not."""
    if sys.platform != "win32":
        return list(files)
    from glob import glob

    matches = ([] if Path(file).exists() else sorted(glob(file)) for file in files)  # noqa: PTH207
    return [name for file, found in zip(files, matches, strict=True) for name in found or [file]]


def _chain_paths(context: click.Context, option: click.Parameter, paths: Sequence[str]) -> list[str]:
    if paths.count("-") > 1:
        raise InputError("Standard input can be read only once. Name the other chains' files.")
    return expand_patterns(context, option, paths)


config_argument = click.argument("config_path", metavar="CONFIG", type=FILE)
chain_argument = click.argument("chain_path", metavar="CHAIN", type=FILE)
chains_argument = click.argument(
    "paths", metavar="CHAIN...", nargs=-1, required=True, type=FILE, callback=_chain_paths
)

format_option = click.option(
    "--format",
    type=click.Choice(FORMATS, case_sensitive=False),
    default="table",
    help="How to print the results. JSON and CSV keep every digit.",
)
set_option = click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    callback=split_overrides,
    help="Change a key of the config, such as ess=1e4 or priors.A=flat. Repeatable.",
)
config_option = click.option(
    "--config", "config_path", metavar="FILE", type=FILE, help="The config, to run a Python model."
)
data_option = click.option("--data", metavar="FILE", type=FILE, help="Use this data file, not the config's.")
seed_option = click.option(
    "--seed", metavar="N", type=click.IntRange(min=0), help="Seed the random numbers, to repeat a result."
)
burn_option = click.option(
    "--burn", metavar="N", type=click.IntRange(min=0), help="Drop the run's first N iterations."
)
thin_option = click.option(
    "--thin", metavar="N", type=click.IntRange(min=1), help="Keep one in N of the run's iterations."
)
jobs_option = click.option(
    "-j",
    "--jobs",
    metavar="N",
    type=click.IntRange(min=1),
    default=available_cores,
    help="Cores to use; by default, all. The results do not depend on it.",
)
scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Work on a Dask cluster: tcp://head-node:8786, or its scheduler file.",
)
parameters_option = click.option(
    "--parameters",
    metavar="NAME,...",
    multiple=True,
    callback=split_names,
    help="Show only these parameters, derived values or whole families.",
)
correlations_option = click.option("--correlations", is_flag=True, help="Add the parameters' correlations.")
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Replace an existing chain or output, with no backup."
)
quiet_option = click.option("-q", "--quiet", is_flag=True, help="Print only results and errors.")


def load_config(
    path: str, overrides: Overrides = (), data: str | None = None, seed: int | None = None
) -> "Config":
    """Read CONFIG as changed by --set, --data and --seed."""
    from mcfit.config.read import read_config

    if path.endswith(".npz"):
        raise click.UsageError(f"{path} is a chain. This command takes the config, such as fit.yaml.")
    return read_config(path, [*overrides, *([] if seed is None else [("seed", seed)])], data=data)


def load_chain(path: str, burn: int | None, thin: int | None) -> "StoredChain":
    from mcfit.chain.format import read_chain

    return read_chain(path).trimmed(burn, thin)


def load_matplotlib() -> None:
    """Import it without the tables of keywords in its docstrings, which take a quarter of the time."""
    from matplotlib import artist

    artist.kwdoc = lambda artist: ""


def report_backup(path: Path, backup: Path, quiet: bool = False) -> None:
    say(f"Kept the earlier {path.name} as {path.with_name(backup.name)}.", quiet)


def say(message: str, quiet: bool = False) -> None:
    """Tell the user something that is not a result."""
    if not quiet:
        click.echo(visible(message), err=True)
