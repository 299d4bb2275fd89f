"""Options of the commands that write rows as CSV."""

import click

from mcfit.cli.options import FILE

at_option = click.option(
    "--at",
    metavar="COLUMN=VALUES",
    multiple=True,
    help="FIRST:LAST:COUNT, with :log added for equal ratios, or a list such as 1,2,5. Repeat for each "
    "column; every combination makes a row.",
)
dataset_option = click.option("--dataset", metavar="NAME", help="Which of the config's datasets to use.")
output_option = click.option(
    "-o", "--output", metavar="FILE", type=FILE, default="-", help="Write here, not to standard output."
)
