"""mcfit export"""

from pathlib import Path

import click

from mcfit.cli import options
from mcfit.errors import listing
from mcfit.files.writing import Writer, is_standard_output
from mcfit.output.exports import draw_columns, undefined_names, write_getdist, write_netcdf
from mcfit.output.text.tables import write_columns


@click.command("export")
@options.chain_argument
@click.option(
    "--format",
    type=click.Choice(["csv", "netcdf", "getdist"], case_sensitive=False),
    help="By default csv, or netcdf if the output ends in .nc.",
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=options.FILE,
    help="For getdist, the start of the files' names. By default csv is printed, and the others are named "
    "after the chain.",
)
@click.option(
    "--config",
    "config_path",
    metavar="FILE",
    type=options.FILE,
    help="The config of a Python model, which netcdf's log likelihood and predictions need.",
)
@options.overwrite_option
@options.burn_option
@options.thin_option
def command(
    chain_path: str,
    format: str | None,
    output: str | None,
    config_path: str | None,
    overwrite: bool,
    burn: int | None,
    thin: int | None,
) -> None:
    """Write a chain's draws for other tools: CSV, netCDF for ArviZ, or GetDist's text files.

    \b
    Examples:
      mcfit export chain.npz --thin 10 > draws.csv
      mcfit export chain.npz --format netcdf -o fit.nc
      mcfit export chain.npz --format getdist -o chains/fit
    """
    format = format or ("netcdf" if output and output.endswith(".nc") else "csv")
    chain = options.load_chain(chain_path, burn, thin)
    config = options.load_config(config_path) if config_path else None
    path = output or _default_output(chain_path, format)
    if format == "getdist":
        # Its names are those that measurements often have, such as decay_1.txt.
        data = [Path(path).parent / name for name in chain.data_names]
        paths = write_getdist(chain, path, Writer([chain_path, *data], on_backup=options.report_backup))
        if undefined := undefined_names(chain):
            options.say(f"Left out {listing(undefined)}: GetDist cannot take values that are undefined.")
        click.echo("\n".join(map(str, paths)))
        return
    writer = Writer([chain_path], overwrite, chain.data_names, options.report_backup)
    writer.check(path, binary=format == "netcdf")
    if format == "csv":
        with writer.open(path) as handle:
            write_columns(draw_columns(chain), handle)
    else:
        from mcfit.jobs.export import arviz_tree

        tree = arviz_tree(chain, config)
        with writer.open(path, "named" if output else "unnamed", binary=True) as handle:
            write_netcdf(tree, handle)
    if not is_standard_output(path):
        click.echo(path)


def _default_output(chain_path: str, format: str) -> str:
    if format == "csv" or chain_path == "-":
        return "-"
    return str(Path(chain_path).with_suffix(".nc" if format == "netcdf" else ""))
