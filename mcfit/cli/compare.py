"""mcfit compare"""

import sys

import click

from mcfit.cli import options
from mcfit.jobs.compare import compare_files
from mcfit.output.text.comparison import render_comparison, render_notes
from mcfit.output.text.escaping import wants_colour


@click.command("compare")
@click.argument("chain_paths", metavar="CHAIN...", nargs=-1, required=True, type=options.FILE)
@click.option(
    "--prior", metavar="P,P,...", help="Each model's probability before the data; by default, equal."
)
@options.format_option
def command(chain_paths: tuple[str, ...], prior: str | None, format: str) -> None:
    """Weigh models fitted to the same data, by their evidence and by leave-one-out cross-validation.

    Bayes factors and LOO differences are against the best model. The evidence needs proper priors, and
    depends on their widths; LOO needs neither.

    \b
    Example:
      mcfit compare background.npz peak.npz --prior 0.9,0.1
    """
    comparison = compare_files(chain_paths, prior)
    sys.stdout.write(render_comparison(comparison, format, wants_colour(sys.stdout)))
    if format in ("csv", "latex"):
        click.echo(render_notes(comparison), err=True, nl=False)
