"""mcfit summarize"""

import sys
from typing import TextIO

import click

from mcfit.analysis.summary import chosen_names, summarize
from mcfit.cli import NOT_CONVERGED, closed_pipe_ignored, options
from mcfit.output.text.summary import STYLES, Contents, render_remarks, write_summary
from mcfit.records import Summary


@click.command("summarize")
@options.chain_argument
@options.burn_option
@options.thin_option
@click.option("--interval", metavar="P", type=float, help="Probability inside the intervals, such as 0.68.")
@click.option("--hdi", is_flag=True, help="Give the shortest intervals, not those with equal tails.")
@click.option(
    "--expr", "pairs", metavar="NAME=FORMULA", multiple=True, help="Add a derived value. Repeatable."
)
@options.parameters_option
@click.option(
    "--style",
    type=click.Choice(STYLES, case_sensitive=False),
    default="full",
    help="paper gives one column, median +upper −lower, under the config's labels.",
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
    parameters: list[str],
    style: str,
    correlations: bool,
    format: str,
) -> None:
    """Print a chain's statistics, diagnostics and notes. Exits with 3 if it has not converged.

    An --expr that is a condition gives its probability.

    \b
    Examples:
      mcfit summarize chain.npz --parameters A,tau --style paper --format latex
      mcfit summarize chain.npz --expr 'rate=1/tau' --expr 'slow=tau>20'
    """
    chain = options.load_chain(chain_path, burn, thin)
    extra = None
    if pairs:
        from mcfit.jobs.summarize import expressions

        extra = expressions(chain, list(map(options.split_expression, pairs)))
    contents = Contents(correlations, chosen_names(parameters, [*chain, *(extra or ())]), style, chain.labels)
    summary = summarize(chain, interval, hdi, extra, least_correlation=contents.least_correlation(format))
    print_summary(summary, format, sys.stdout, contents)
    if not summary["converged"]:
        sys.exit(NOT_CONVERGED)


def print_summary(summary: Summary, format: str, stream: TextIO, contents: Contents) -> None:
    with closed_pipe_ignored():
        write_summary(summary, format, stream, contents)
    # CSV has no place for what went wrong, which must still be heard.
    if format == "csv" and (summary["notes"] or not summary["converged"]):
        click.echo(render_remarks(summary), err=True, nl=False)
