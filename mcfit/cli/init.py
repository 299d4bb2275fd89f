"""mcfit init"""

import os
import stat
import sys
from contextlib import suppress
from itertools import chain
from pathlib import Path

import click

from mcfit.cli import options
from mcfit.config.read import read_config
from mcfit.jobs.init.init import draft_config
from mcfit.jobs.init.writing import draft_text
from mcfit.model.odes.equations import keys_for


@click.command("init")
@click.argument("data", type=options.FILE)
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option(
    "--noise",
    metavar="NOISE",
    help="Such as poisson or 'normal(dy)'. By default the file's error bars or weights, or fitted scatter.",
)
@options.set_option
@options.jobs_option
@options.quiet_option
def command(
    data: str,
    models: tuple[str, ...],
    noise: str | None,
    overrides: options.Overrides,
    jobs: int,
    quiet: bool,
) -> None:
    """Print a config that runs as it is, with priors that hold all that the data allow.

    MODEL is a formula, a built-in shape or file.py:function. Every name in it that is not a column of
    DATA becomes a parameter. A prior given with --set is kept. Give several equations to
    fit several responses together, or to add differential equations and their initial values.

    \b
    Examples:
      mcfit init decay.csv 'y = A * exp(-t / tau)' > fit.yaml
      mcfit init peak.txt gaussian --noise poisson | mcfit run -
      mcfit init growth.csv 'dN/dt = r * N * (1 - N / K)' 'N(0) = 5' 'cells = N'
      mcfit init log.xlsx 'y = a + b * x' --set data.columns.x=2 --set data.columns.y=5
    """
    keys = {"data": data, **keys_for(models), "noise": noise}
    draft = draft_config(read_config(keys, overrides, name="mcfit init"), jobs=jobs)
    if draft.noise_remark:
        options.say(draft.noise_remark, quiet)
    # As bytes, because a config is UTF-8 whatever the locale.
    click.echo(draft_text(draft, _output_folder()).encode(errors="surrogateescape"), nl=False)


def _output_folder() -> Path | None:
    """Return where the config will be, since its paths count from there; None if that cannot be told."""
    try:
        output = os.fstat(sys.stdout.fileno())
    except (OSError, ValueError):
        return Path()
    if not stat.S_ISREG(output.st_mode):
        return Path()  # a terminal, or a pipe to "mcfit run -"
    # Only some systems name the file behind a descriptor.
    for file in chain([Path(f"/dev/fd/{sys.stdout.fileno()}").resolve()], Path().iterdir()):
        with suppress(OSError):
            if os.path.samestat(file.lstat(), output) and file.parent != Path("/dev/fd"):
                return file.parent
    return None
