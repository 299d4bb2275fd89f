"""mcfit init"""

import os
import sys
from contextlib import suppress

import click

from mcfit.cli import options
from mcfit.jobs.init.init import start
from mcfit.jobs.init.writing import render_starter


@click.command("init")
@click.argument("data", type=options.FILE)
@click.argument("model")
@click.option(
    "--noise",
    metavar="NOISE",
    help="Such as poisson or 'normal(dy)'. By default an evident column of error bars, or fitted scatter.",
)
@options.set_option
@options.jobs_option
@options.quiet_option
def command(
    data: str, model: str, noise: str | None, overrides: tuple[str, ...], jobs: int, quiet: bool
) -> None:
    """Print a config that runs as it is, with wide priors around the best fit for you to review.

    MODEL is a formula, a built-in shape or file.py:function. Every name in it that is not a column of
    DATA becomes a parameter. A prior given with --set is kept.

    \b
    Examples:
      mcfit init decay.csv 'y = A * exp(-t / tau)' > fit.yaml
      mcfit init peak.txt gaussian --noise poisson | mcfit run -
      mcfit init log.xlsx 'y = a + b * x' --set data.columns.x=2 --set data.columns.y=5
    """
    starter = start(data, model, noise, overrides, jobs, absolute=not _output_is_here())
    for remark in starter.remarks.values():
        options.say(remark, quiet)
    # As bytes, because a config is UTF-8 whatever the locale.
    click.echo(render_starter(starter).encode(errors="surrogateescape"), nl=False)


def _output_is_here() -> bool:
    """Paths in a config count from its own folder, so those typed hold only if it is saved in this one."""
    with suppress(OSError, ValueError), os.scandir() as entries:
        output = os.fstat(sys.stdout.fileno())
        return any(os.path.samestat(entry.stat(follow_symlinks=False), output) for entry in entries)
    return False
