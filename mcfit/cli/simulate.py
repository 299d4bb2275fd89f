"""mcfit simulate"""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from mcfit.cli import options, table_options
from mcfit.errors import InputError
from mcfit.files.writing import Writer
from mcfit.jobs.simulate import simulate
from mcfit.output.text.tables import write_columns
from mcfit.tables.read import files_of


def _read_values(_context: click.Context, _option: click.Parameter, pairs: Sequence[str]) -> dict[str, float]:
    values = {}
    for pair in pairs:
        name, _, text = pair.rpartition("=")
        if not (name and table_options.is_number(text)):
            raise InputError(f"--value {pair}: write NAME=NUMBER, as in tau=20.")
        values[name.strip()] = float(text)
    return values


@click.command("simulate")
@options.config_argument
@table_options.at_option
@click.option(
    "--value",
    "values",
    metavar="NAME=NUMBER",
    multiple=True,
    callback=_read_values,
    help="A parameter's true value. Repeatable; the rest are drawn from their priors.",
)
@table_options.dataset_option
@options.data_option
@options.set_option
@options.seed_option
@table_options.output_option
@options.overwrite_option
@options.quiet_option
def command(
    config_path: str,
    at: dict[str, np.ndarray],
    values: dict[str, float],
    dataset: str | None,
    data: str | None,
    overrides: options.Overrides,
    seed: int | None,
    output: str,
    overwrite: bool,
    quiet: bool,
) -> None:
    """Print synthetic data as CSV, drawn from the config's model and noise.

    The rows are those of --at, or else of the config's data file. The seed, and the parameters drawn from
    the priors, go to standard error.

    \b
    Example:
      mcfit simulate fit.yaml --at t=0:100:200 --value tau=20 | mcfit run fit.yaml --data -
    """
    if at and data:
        raise click.UsageError("--at and --data both give the rows. Give one of them.")
    config = options.load_config(config_path, overrides, data, seed)
    data_names = [Path(file).name for each in config.datasets if each.data for file in files_of(each.data)]
    writer = Writer((), overwrite, data_names, options.report_backup)
    writer.check(output)
    simulation = simulate(config, at, values, dataset)
    options.say(f"Seed {simulation.seed}." + " Drawn from the priors:" * bool(simulation.drawn), quiet)
    for line in [*(f"  {name}={value!r}" for name, value in simulation.drawn.items()), *simulation.remarks]:
        options.say(line, quiet)
    with writer.open(output) as handle:
        write_columns(simulation.columns, handle)
