"""mcfit models"""

import sys
import textwrap

import click

from mcfit.cli import options
from mcfit.errors import InputError, suggestion
from mcfit.jobs.models import catalogue
from mcfit.output.text.tables import Row, text_column, write_table

_HEADINGS = {"shape": "Shapes", "prior": "Priors (each also takes lower= and upper=)", "noise": "Noise"}
_HEADINGS["kernel"] = "Kernels (for gp, under noise)"


@click.command("models")
@click.argument("name", required=False)
@options.format_option
def command(name: str | None, format: str) -> None:
    """List the built-in shapes, priors, noise models and functions, or show the one called NAME.

    \b
    Examples:
      mcfit models
      mcfit models voigt
    """
    entries = catalogue()
    chosen = [entry for entry in entries if name is None or entry["name"] == name.lower()]
    if not chosen:
        hint = suggestion(str(name), (str(entry["name"]) for entry in entries))
        raise InputError(f'There is no built-in "{name}".' + (hint or ' "mcfit models" lists them.'))
    if format != "table":
        write_table([text_column(key) for key in entries[0]], chosen, format, sys.stdout)
    elif name:
        click.echo("\n\n".join(map(_in_full, chosen)))
    else:
        for kind, heading in _HEADINGS.items():
            columns = [text_column("usage", heading), text_column("description", "")]
            write_table(columns, [entry for entry in entries if entry["kind"] == kind], format, sys.stdout)
            click.echo()
        functions = ", ".join(str(entry["name"]) for entry in entries if entry["kind"] == "function")
        click.echo(textwrap.fill(f"Functions: {functions}", 100))


def _in_full(entry: Row) -> str:
    about = ": ".join(filter(None, [entry["kind"].capitalize(), entry["description"]]))
    return f"{about}\n  {entry['usage']}" + (f"\n  = {entry['formula']}" if entry["formula"] else "")
