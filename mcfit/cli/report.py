"""mcfit report"""

from pathlib import Path

import click

from mcfit.cli import options
from mcfit.files.writing import STANDARD_STREAM, Writer, is_stream


@click.command("report")
@options.chains_argument
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=options.FILE,
    help="By default, chain.html beside the first chain.npz.",
)
@options.overwrite_option
def command(paths: list[str], output: str | None, overwrite: bool) -> None:
    """Write one HTML file to send to a colleague: the answer, the model, the figures and the methods.

    Several chains get their comparison too. CHAIN may also be the folder of a batch.

    \b
    Examples:
      mcfit report chain.npz -o fit.html
      mcfit report one_peak.npz two_peaks.npz -o peaks.html
      mcfit report fits -o plate.html
    """
    options.load_matplotlib()
    from mcfit.jobs.report import check_report_path, report_on_files

    path = output or _default_output(paths[0])
    writer = Writer(paths, overwrite, on_backup=options.report_backup)
    check_report_path(path, writer)
    page = report_on_files(paths, writer)
    with writer.open(path, "named" if output else "unnamed") as handle:
        handle.write(page.encode())
    if not is_stream(path):
        click.echo(path)


def _default_output(first: str) -> str:
    if first == STANDARD_STREAM:
        return first
    return str(Path(first, "report.html") if Path(first).is_dir() else Path(first).with_suffix(".html"))
