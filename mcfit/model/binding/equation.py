"""Writes a `model` out as `response = formula`, and refuses an equation that cannot be read so.

A chain stores the result as text. A header can be any text, so every name passes through `quoted`.
"""

import numpy as np

from mcfit.config.functions import MEMORY_FILE
from mcfit.config.settings import Entry
from mcfit.errors import InputError, suggestion
from mcfit.formula.parser import left_side, parse_equation, quoted
from mcfit.formula.spellings import derivative_hint
from mcfit.formula.tree import ONES, Node, walk
from mcfit.model.binding.names import Names, shape_named
from mcfit.model.binding.scope import SourceReader, built_in_arguments
from mcfit.model.dataset import Dataset
from mcfit.model.frame import x_and_y
from mcfit.model.shapes import SHAPES
from mcfit.tables.table import Table, folded


def complete_equation(model: Entry, table: Table, names: Names, read_source: SourceReader) -> Entry:
    """Return the model as `response = formula`, however it was given."""
    left, right = parse_equation(*model)
    text, place = model.text.strip(), model.place
    if not left and (shape := shape_named(right, names)):
        remedy = f"say which to fit: model: Y = {shape}(X, {', '.join(SHAPES[shape].parameters)})"
        x, y = x_and_y(table, place, remedy)
        return Entry(f"{quoted(y)} = {text}({', '.join([quoted(x), *SHAPES[shape].parameters])})", place)
    if right.kind == "function":
        call = _python_call(right.label, place, {*names.declared, *table.names}, read_source)
        written = f"{left_side(text)} = {call}" if left else call
        return complete_equation(Entry(written, place), table, names, read_source)
    if left and not _names_a_function(left, right, table, names):
        _check_left_side(left, table, names, place)
        return Entry(text, place)
    if left:
        text = text.partition("=")[2].strip()
    if right.kind == "name" and right.label not in names.declared:
        hint = suggestion(text, SHAPES) or ' "mcfit models" lists them.'
        raise InputError(f'{place}: there is no built-in model "{text}".{hint}')
    used = {folded(name) for name in (*names.uses(left, right).columns, "row")}
    spare = [name for name in table.names if folded(name) not in used]
    is_only_one = len(spare) == 1 and not np.isnan(table.cells(spare[0]).numbers.values).all()
    response = spare[0] if is_only_one else table.find("y")
    if left and (own := table.find(left.label)) in spare:
        response = own
    if not response or response not in spare:
        example = 'with the key "response".' if MEMORY_FILE in text else f"as in model: y = {text}"
        raise InputError(f"{place}: say which column the model predicts, {example}")
    return Entry(f"{quoted(response)} = {text}", place)


def _names_a_function(left: Node, right: Node, table: Table | None, names: Names) -> bool:
    """Tell f(x) = ..., which names the curve, from log(y) = ..., which transforms the response."""
    is_call = left.kind == "apply" and left.label.isidentifier() and not names.callable(left.label)
    if not is_call or derivative_hint(left) or any(part.kind != "name" for part in left.arguments):
        return False
    if left.label.lower() not in built_in_arguments():
        return True
    # As in gamma(T) = a + b * T, where gamma is a column.
    is_column = table is not None and bool(table.find(left.label))
    return is_column and set(names.uses(left).columns) <= set(names.uses(right).columns)


def left_of(model: Entry, names: Names) -> Node | None:
    """Return the response as far as it is known without a table: None if the model does not name it."""
    left, right = parse_equation(*model)
    return None if left is None or _names_a_function(left, right, None, names) else left


def _check_left_side(left: Node, table: Table, names: Names, place: str) -> None:
    uses = names.uses(left)
    if (hint := derivative_hint(left)) and not (left.label == "/" and all(map(table.find, uses.columns))):
        raise InputError(f'{place}: the left of "=" is a derivative. {hint}')
    if not uses.columns or names.of("parameter").keys() & set(uses.declared):
        raise InputError(
            f'{place}: the left of "=" must be a column, or a formula of columns. Move any parameters to the '
            'right. For an implicit curve, such as a circle, give a "log_likelihood" of each point\'s '
            "distance from it, as in log(normal_pdf(hypot(x - a, y - b), r, sigma))."
        )


def check_explicit(dataset: Dataset) -> None:
    """Refuse a response that is on the right too: its own noise would then pass for the model's."""
    if not (dataset.response and dataset.model and dataset.settings.model):
        return
    parts = walk(dataset.model, enter=lambda node: not node.function.runs_code)
    responses = [node for node in walk(dataset.response) if node.kind == "column" and node is not ONES]
    if responses and set(responses) <= set(parts):
        text, place = dataset.settings.model
        name, left = quoted(str(responses[0].label)), left_side(text)
        right = text[len(left) :].strip().removeprefix("=").strip()
        raise InputError(
            f'{place}: {name} is on both sides of "=", which biases the fit. Solve the equation for {name}, '
            f"or have it solved between two limits: {name} = solve({left} == {right}, {name}, low, high)"
        )


def _python_call(function: str, place: str, known: set[str], read_source: SourceReader) -> str:
    """Call a function with the names in its signature."""
    assert read_source
    file, _, name = function.rpartition(":")
    positional, keywords = read_source(file, place).arguments(name, known, place)
    arguments = [*map(quoted, positional), *(f"{quoted(key)}={quoted(key)}" for key in keywords)]
    return f'"{file}":{name}({", ".join(arguments)})'
