"""mcfit summarize"""

import sys
from collections.abc import Mapping
from typing import Any, TextIO

import click

from mcfit.analysis.summary import summarize
from mcfit.cli import NOT_CONVERGED, options
from mcfit.jobs.chains import load_chain
from mcfit.output.text.summary import render_remarks, write_summary


@click.command("summarize")
@options.chain_argument
@options.burn_option
@options.thin_option
@click.option("--interval", metavar="P", type=float, help="Probability inside the intervals, such as 0.68.")
@click.option("--hdi", is_flag=True, help="Give the shortest intervals, not those with equal tails.")
@click.option(
    "--expr", "pairs", metavar="NAME=FORMULA", multiple=True, help="Add a derived value. Repeatable."
)
@options.correlations_option
@options.format_option
def command(
    chain_path: str,
    burn: int | None,
    thin: int | None,
    interval: float | None,
    hdi: bool,
    pairs: tuple[str, ...],
    correlations: bool,
    format: str,
) -> None:
    """Print a chain's statistics, diagnostics and notes. Exits with 3 if it has not converged.

    An --expr that is a condition gives its probability.

    \b
    Examples:
      mcfit summarize chain.npz --interval 0.68 --format latex
      mcfit summarize chain.npz --expr 'rate=1/tau' --expr 'slow=tau>20'
    """
    chain = load_chain(chain_path, burn, thin)
    extra = None
    if pairs:
        from mcfit.jobs.stored import expressions

        extra = expressions(chain, pairs)
    summary = summarize(chain, interval, hdi, extra)
    print_summary(summary, format, sys.stdout, correlations)
    if not summary["converged"]:
        sys.exit(NOT_CONVERGED)


def print_summary(summary: Mapping[str, Any], format: str, stream: TextIO, correlations: bool) -> None:
    write_summary(summary, format, stream, correlations)
    stream.flush()
    # CSV has no place for what went wrong, which must still be heard.
    if format == "csv" and (summary["notes"] or not summary["converged"]):
        click.echo(render_remarks(summary), err=True, nl=False)
