"""mcfit plot"""

from pathlib import Path

import click

from mcfit.cli import options
from mcfit.errors import InputError
from mcfit.files.writing import figure_folder
from mcfit.jobs.plot import KINDS, plot_chain

_FORMATS = ("png", "svg", "pdf")


@click.command("plot")
@options.chain_argument
@click.option(
    "-o", "--output", metavar="DIR", type=options.FILE, help="By default, chain_plots beside chain.npz."
)
@click.option(
    "--kind",
    "kinds",
    metavar="KIND,...",
    multiple=True,
    callback=options.split_names,
    help="trace, corner or fit; by default, all.",
)
@options.parameters_option
@click.option("--format", type=click.Choice(_FORMATS, case_sensitive=False), default="png")
@click.option("--logx", is_flag=True, help="Give the fit figure a logarithmic x axis.")
@click.option("--logy", is_flag=True, help="Give the fit figure a logarithmic y axis.")
@click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    callback=options.split_overrides,
    help="Change plot.KEY or labels.NAME, such as plot.width=85mm. Repeatable.",
)
@options.config_option
@options.burn_option
@options.thin_option
def command(
    chain_path: str,
    output: str | None,
    kinds: list[str],
    parameters: list[str],
    format: str,
    logx: bool,
    logy: bool,
    overrides: options.Overrides,
    config_path: str | None,
    burn: int | None,
    thin: int | None,
) -> None:
    """Draw a chain's figures, and print their paths.

    \b
    Examples:
      mcfit plot chain.npz --kind fit --logy --format pdf
      mcfit plot chain.npz --kind fit --set plot.width=85mm --set 'labels.t=Time (s)'
      mcfit plot chain.npz --kind corner --parameters A,tau -o figures
    """
    if output:
        _check_is_folder(output)
    chain = options.load_chain(chain_path, burn, thin)
    folder = output or figure_folder(chain_path)
    config = options.load_config(config_path) if config_path else None
    overrides = [*overrides, *[("plot.logx", "true")] * logx, *[("plot.logy", "true")] * logy]
    options.load_matplotlib()
    paths = plot_chain(
        chain, folder, kinds or KINDS, parameters, format, overrides=overrides, config=config, say=options.say
    )
    if not paths:
        raise InputError(
            "This chain has no fit figure. One needs a model with data, or a log_likelihood of one column; "
            "a Python model's is stored when its run ends. Choose --kind trace or corner."
        )
    click.echo("\n".join(map(str, paths)))


def _check_is_folder(output: str) -> None:
    if output == "-":
        raise click.UsageError("Figures are files in a folder, so -o cannot be standard output.")
    ending = output.rpartition(".")[2].lower()
    if ending in _FORMATS and "." in output and not Path(output).is_dir():
        raise click.UsageError(f"-o names a folder, not a figure. Try -o figures --format {ending}.")
