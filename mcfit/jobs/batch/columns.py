"""Splitting a wide table, which has a column for each curve."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from mcfit.config.settings import Config
from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.parser import parse_equation
from mcfit.formula.tree import walk
from mcfit.model.names import likely_columns
from mcfit.model.shapes import SHAPES
from mcfit.tables.table import Table


def find_column(tables: Sequence[Table], name: str, option: str) -> str:
    """Return the header that an option names, in any letter case."""
    name = name.strip("`")
    headers = list(dict.fromkeys(header for table in tables for header in table.names))
    alike = [header for header in headers if header.casefold() == name.casefold()]
    if name in alike or len(alike) == 1:
        return name if name in alike else alike[0]
    hint = suggestion(name, headers) or f" Its columns are {_listed(headers)}."
    raise InputError(f'{option}: {tables[0].source} has no column "{name}".{hint}')


def split_columns(
    config: Config, table: Table, pattern: str, keep: Sequence[str]
) -> tuple[list[str], Iterator[Table]]:
    """Return the matching headers, and for each a table in which it has the response's name."""
    (settings,) = config.datasets
    needed = likely_columns(config, settings)
    response = _response(config, table, needed)
    reserved = {name.casefold() for name in (*needed, *keep, "row") if name != response}
    if settings.model and settings.model.text.strip().lower() in SHAPES:
        # A shape named alone reads x, or else the first column.
        reserved.add("x" if "x" in map(str.casefold, table.names) else table.names[0].casefold())
    matches = [name for name in table.names if fnmatchcase(name, pattern) and name.casefold() not in reserved]
    if not matches:
        raise InputError(
            f'--each: no column of {table.source} matches "{pattern}". Its columns are '
            f"{_listed(table.names)}. Put the pattern in quotes, or the shell expands it."
        )
    excluded = {*matches, response}
    shared = {name: name for name in table.names if name not in excluded}
    return matches, (table.select(shared | {response: column}) for column in matches)


def _response(config: Config, table: Table, needed: set[str]) -> str:
    """Find the name that stands for each column in turn."""
    (settings,) = config.datasets
    names = needed
    if settings.model:
        left = parse_equation(*settings.model)[0] if "=" in settings.model.text else None
        names = needed & {node.label for node in walk(left) if node.kind == "name"} if left else {"y"}
    headers = {header.casefold() for header in table.names}
    candidates = [name for name in names if name.casefold() not in headers] or list(names)
    if len(candidates) != 1:
        formula = settings.model or settings.log_likelihood
        assert formula
        raise InputError(
            f"{formula.place}: --each needs one name to stand for the columns that it matches, such as y in "
            f'"y = a + b * x". Here it could be {listing(sorted(candidates)) or "none"}.'
        )
    return candidates[0]


def _listed(headers: Sequence[str]) -> str:
    return listing(header for header in headers if header != "row")
