"""Writes out a `model` that is a shape or a Python function named alone, or has no left side.

A chain stores the result as text. A header can be any text, so every name passes through `quoted`.
"""

from mcfit.config.settings import Entry
from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.parser import left_side, parse_equation, quoted
from mcfit.model.names import Names, shape_named
from mcfit.model.scope import SourceReader
from mcfit.model.shapes import SHAPES
from mcfit.tables.table import Table, folded


def complete_equation(model: Entry, table: Table, names: Names, read_source: SourceReader) -> Entry:
    """Return the model as `response = formula`, however it was given."""
    left, right = parse_equation(*model)
    text, place = model.text.strip(), model.place
    if not left and (shape := shape_named(right, names)):
        x, y = _x_and_y(table, shape, place)
        return Entry(f"{quoted(y)} = {text}({', '.join([quoted(x), *SHAPES[shape].parameters])})", place)
    if right.kind == "function":
        call = _python_call(right.label, place, {*names.declared, *table.names}, read_source)
        written = f"{left_side(text)} = {call}" if left else call
        return complete_equation(Entry(written, place), table, names, read_source)
    if left:
        return Entry(text, place)
    if right.kind == "name" and right.label not in names.declared:
        hint = suggestion(text, SHAPES) or ' "mcfit models" lists them.'
        raise InputError(f'{place}: there is no built-in model "{text}".{hint}')
    used = {folded(name) for name in (*names.uses(right).columns, "row")}
    spare = [name for name in table.names if folded(name) not in used]
    response = spare[0] if len(spare) == 1 else table.find("y")
    if not response or response not in spare:
        raise InputError(f"{place}: say which column the model predicts, as in model: y = {text}")
    return Entry(f"{quoted(response)} = {text}", place)


def _python_call(function: str, place: str, known: set[str], read_source: SourceReader) -> str:
    """Call a function with the names in its signature."""
    assert read_source
    file, _, name = function.rpartition(":")
    positional, keywords = read_source(file, place).arguments(name, known, place)
    arguments = [*map(quoted, positional), *(f"{quoted(key)}={quoted(key)}" for key in keywords)]
    return f'"{file}":{name}({", ".join(arguments)})'


def _x_and_y(table: Table, shape: str, place: str) -> tuple[str, str]:
    columns = [name for name in table.names if name != "row"]
    x, y = table.find("x"), table.find("y")
    if len(columns) == 2 and not (x and y):
        x, y = columns[::-1] if x == columns[1] or y == columns[0] else columns
    if not (x and y):
        raise InputError(
            f"{place}: {table.source} has the columns {listing(columns)}, so say which to fit: "
            f"model: Y = {shape}(X, {', '.join(SHAPES[shape].parameters)})"
        )
    return x, y
