"""mcfit compare"""

import sys

import click

from mcfit.analysis.compare import compare
from mcfit.chain.format import read_chain
from mcfit.cli import options
from mcfit.errors import InputError
from mcfit.files.reading import display_name
from mcfit.output.text.comparison import render_comparison
from mcfit.output.text.escaping import wants_colour
from mcfit.output.text.summary import render_prose


@click.command("compare")
@options.chains_argument
@click.option(
    "--prior", metavar="P,P,...", help="Each model's probability before the data; by default, equal."
)
@options.format_option
def command(paths: list[str], prior: str | None, format: str) -> None:
    """Weigh models fitted to the same data, by their evidence and by leave-one-out cross-validation.

    Bayes factors and LOO differences are against the best model. The evidence needs proper priors, and
    depends on their widths; LOO needs neither.

    \b
    Example:
      mcfit compare background.npz peak.npz --prior 0.9,0.1
    """
    try:
        weights = None if prior is None else [float(part) for part in prior.split(",")]
    except ValueError:
        raise InputError(f"--prior {prior}: write one probability for each chain, as in 0.9,0.1.") from None
    comparison = compare([(display_name(path), read_chain(path)) for path in paths], weights)
    sys.stdout.write(render_comparison(comparison, format, wants_colour(sys.stdout)))
    if format in ("csv", "latex"):
        click.echo(render_prose([], comparison["notes"]), err=True, nl=False)
