"""mcfit optimize"""

import sys

import click

from mcfit.cli import options
from mcfit.jobs.check import what_was_read
from mcfit.jobs.optimize import METHODS, optimize
from mcfit.model.load import load_model
from mcfit.output.text.escaping import wants_colour
from mcfit.output.text.summary import render_optimum, render_prose


@click.command("optimize")
@options.config_argument
@click.option(
    "--method",
    type=click.Choice(METHODS, case_sensitive=False),
    help="Least squares, the posterior's maximum, or simulated annealing. By default lsq for normal noise "
    "with no hierarchy, and otherwise map.",
)
@options.data_option
@options.set_option
@options.seed_option
@options.correlations_option
@options.format_option
@options.jobs_option
@options.quiet_option
def command(
    config_path: str,
    method: str | None,
    data: str | None,
    overrides: options.Overrides,
    seed: int | None,
    correlations: bool,
    format: str,
    jobs: int,
    quiet: bool,
) -> None:
    """Find the best values and their standard errors, without sampling. No start is needed.

    \b
    Examples:
      mcfit optimize fit.yaml --correlations
      mcfit optimize fit.yaml --method anneal --format json
    """
    loaded = load_model(options.load_config(config_path, overrides, data, seed))
    options.say(what_was_read(loaded), quiet)
    optimum = optimize(loaded, method, jobs)
    sys.stdout.write(render_optimum(optimum, format, correlations, wants_colour(sys.stdout)))
    if format == "csv":
        click.echo(render_prose([], optimum["notes"]), err=True, nl=False)
