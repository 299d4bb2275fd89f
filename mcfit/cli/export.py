"""mcfit export"""

from pathlib import Path

import click

from mcfit.cli import options
from mcfit.jobs.chains import check_spares, load_chain
from mcfit.output.exports import EXPORT_FORMATS, export_csv, export_getdist, export_netcdf


@click.command("export")
@options.chain_argument
@click.option(
    "--format",
    type=click.Choice(EXPORT_FORMATS, case_sensitive=False),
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
    help="The config of a Python model, which netcdf's pointwise log likelihood needs.",
)
@options.burn_option
@options.thin_option
def command(
    chain_path: str,
    format: str | None,
    output: str | None,
    config_path: str | None,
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
    chain = load_chain(chain_path, burn, thin)
    output = output or _default_output(chain_path, format)
    if format == "getdist":
        click.echo("\n".join(map(str, export_getdist(chain, output))))
        return
    check_spares(output, filter(None, [chain_path, config_path]))
    if format == "csv":
        export_csv(chain, output)
    else:
        from mcfit.jobs.stored import observed_and_log_likelihood

        export_netcdf(chain, output, *observed_and_log_likelihood(chain, config_path))
    if not options.is_standard_output(output):
        click.echo(output)


def _default_output(chain_path: str, format: str) -> str:
    if format == "csv" or chain_path == "-":
        return "-"
    return str(Path(chain_path).with_suffix(".nc" if format == "netcdf" else ""))
