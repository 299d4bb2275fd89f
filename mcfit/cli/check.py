"""mcfit check"""

import sys

import click

from mcfit.cli import closed_pipe_ignored, options
from mcfit.jobs.check import check_fit, describe
from mcfit.model.load import load_model
from mcfit.output.text.description import render_description
from mcfit.output.text.escaping import wants_colour
from mcfit.output.text.tables import json_text


@click.command("check")
@options.config_argument
@options.data_option
@options.set_option
@click.option("--format", type=click.Choice(["table", "json"], case_sensitive=False), default="table")
def command(config_path: str, data: str | None, overrides: options.Overrides, format: str) -> None:
    """Show what was read and understood, without sampling. Exits with 2 if a run could not start.

    \b
    Examples:
      mcfit check fit.yaml
      mcfit check fit.yaml --data day2.xlsx --set data.sheet=Results
    """
    loaded = load_model(options.load_config(config_path, overrides, data))
    description = describe(loaded)
    # What was read comes first, as it often explains the problem.
    with closed_pipe_ignored():
        if format == "json":
            sys.stdout.write(json_text(description))
        else:
            sys.stdout.write(render_description(description, wants_colour(sys.stdout)))
    check_fit(loaded)
    options.say("Ready to run.")
