"""Gives each name in a formula its meaning: column, parameter, definition or function."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path

import numpy as np

from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.functions import FUNCTIONS, Function
from mcfit.formula.parser import expand, parse
from mcfit.formula.tree import Node, call, number, substitute, walk
from mcfit.inputs.files import read_bytes
from mcfit.inputs.settings import Entry
from mcfit.inputs.table import Table
from mcfit.model.distributions import PRIORS, density
from mcfit.model.frame import Family, Frame, HasLabel
from mcfit.model.python_model import Callee, PythonCall, Source
from mcfit.model.shapes import SHAPES
from mcfit.model.statements import match_arguments

# Real configs chain two or three.
MAX_DEFINITION_DEPTH = 100

_CONSTANTS = {"pi": math.pi, "π": math.pi, "inf": math.inf}
_AGGREGATES: dict[str, Callable[[np.ndarray], float]] = {
    "min": np.min,
    "max": np.max,
    "mean": np.mean,
    "sum": np.sum,
}
_DENSITIES = {f"{name}_pdf": prior for name, prior in PRIORS.items() if prior.arguments}

# Gives the text of a Python file that a config names. None where no code may run.
SourceReader = Callable[[str, str], Source] | None


class Symbols:
    """The names that all of a config's formulas share, and a record of what they have used."""

    def __init__(self, definitions: Mapping[str, Entry], read_source: SourceReader) -> None:
        self.parameters: dict[str, Node] = {}
        self.definitions = dict(definitions)
        self.read_source = read_source
        self.used: set[str] = set()
        self.numeric_columns: set[str] = set()
        self.label_columns: set[str] = set()
        self.other_case: dict[str, str] = {}
        self.python_calls: dict[Node, Function] = {}


def columns_of(*trees: Node) -> tuple[set[str], set[str]]:
    """Return the columns that bound trees read as numbers, and as labels."""
    leaves = [node.label for node in walk(*trees) if node.kind in ("column", "grouped")]
    labels = {leaf.column for leaf in leaves if isinstance(leaf, HasLabel | Family)}
    return {leaf for leaf in leaves if isinstance(leaf, str)}, labels


class Scope:
    def __init__(self, symbols: Symbols, tables: Sequence[Table], known: Mapping[str, Node] = {}) -> None:
        self.symbols = symbols
        self.tables = tables
        self._known = dict(known)
        self._open: list[str] = []

    def knowing(self, **known: Node) -> "Scope":
        """Return a scope with more names, such as `model`."""
        return Scope(self.symbols, self.tables, self._known | known)

    def formula(self, entry: Entry) -> Node:
        return self.bind(parse(*entry), entry.place)

    def bind(self, root: Node, place: str) -> Node:
        bound: dict[Node, Node] = {}
        for node in walk(root, enter=lambda node: node.kind != "member" and not _compares_text(node)):
            bound[node] = self._bind_node(node, bound, place)
        return bound[root]

    def _bind_node(self, node: Node, bound: dict[Node, Node], place: str) -> Node:
        match node.kind:
            case "name":
                return self._name(node.label, place)
            case "member":
                return self._member(node.label, node.arguments[0], place)
            case "keyword":
                return bound[node.arguments[0]]
            case "apply":
                return (
                    self._has_label(node, place) if _compares_text(node) else self._apply(node, bound, place)
                )
            case "text":
                raise InputError(
                    f'{place}: the text "{node.label}" can only be compared with a column, as in '
                    f'sample == "{node.label}". Put a column\'s header in backticks.'
                )
        return node

    def find_column(self, name: str) -> str | None:
        headers = {header for table in self.tables for header in table.names}
        if name in headers:
            return name
        alike = [header for header in headers if header.casefold() == name.casefold()]
        if len(alike) != 1:
            return None
        self.symbols.other_case[name] = alike[0]
        return alike[0]

    def label_column(self, name: str, place: str) -> str:
        column = self.find_column(name)
        if column is None:
            hint = suggestion(name, self._headers()) or self._list_columns()
            raise InputError(f'{place}: there is no column "{name}".{hint}')
        self.symbols.label_columns.add(column)
        return column

    def _headers(self) -> list[str]:
        return list(dict.fromkeys(header for table in self.tables for header in table.names))

    def _list_columns(self) -> str:
        quoted = [name if name.isidentifier() else f"`{name}`" for name in self._headers() if name != "row"]
        sources = listing(dict.fromkeys(table.source for table in self.tables))
        return f" The columns of {sources} are {listing(quoted, 20)}." if quoted else ""

    def _name(self, name: str, place: str) -> Node:
        symbols = self.symbols
        symbols.used.add(name)
        if name in symbols.parameters:
            return self._parameter(symbols.parameters[name], place)
        if name in self._known:
            return self._known[name]
        if name in symbols.definitions:
            return self._definition(name, place)
        if name in _CONSTANTS and name not in self._headers():
            return number(_CONSTANTS[name])
        if column := self.find_column(name):
            symbols.numeric_columns.add(column)
            return Node("column", column)
        hint = suggestion(name, [*symbols.parameters, *symbols.definitions, *self._known, *self._headers()])
        if name == "e":
            hint = " Write exp(x) for e^x."
        raise InputError(
            f'{place}: the formula uses "{name}", which is not a column, a parameter or a definition.'
            + (hint or f" If it is a parameter, give it a prior under priors.{self._list_columns()}")
        )

    def _parameter(self, leaf: Node, place: str) -> Node:
        if leaf.kind == "grouped":
            self.label_column(leaf.label.column, place)
        return leaf

    def _definition(self, name: str, place: str) -> Node:
        if name in self._open:
            raise InputError(f"{place}: a definition uses itself: {' uses '.join([*self._open, name])}.")
        if len(self._open) >= MAX_DEFINITION_DEPTH:
            raise InputError(f"{place}: definitions nest more than {MAX_DEFINITION_DEPTH} deep. Merge some.")
        self._open.append(name)
        self._known[name] = self.formula(self.symbols.definitions[name])
        return self._known[self._open.pop()]

    def _member(self, name: str, key: Node, place: str) -> Node:
        leaf = self._name(name, place)
        families = [node for node in walk(leaf) if node.kind == "grouped"]
        if name not in self.symbols.parameters and key.kind == "name" and leaf.by_row:
            return leaf  # a definition that already differs between groups
        if not families:
            raise InputError(
                f'{place}: "{name}" has no groups. Write its prior as {name}[column]: ..., '
                "or drop the brackets."
            )
        if key.kind == "name":
            return Node("grouped", leaf.label._replace(column=self.label_column(key.label, place)))
        return _for_label(leaf, families, key.label, place)

    def _has_label(self, node: Node, place: str) -> Node:
        column, text = sorted(node.arguments, key=lambda part: part.kind)
        leaf = Node("column", HasLabel(self.label_column(column.label, place), text.label))
        return leaf if node.label == "==" else call("not", leaf)

    def _apply(self, node: Node, bound: dict[Node, Node], place: str) -> Node:
        if ".py:" in node.label:
            return self._python(node, tuple(bound[part] for part in node.arguments), place)
        name = node.label.lower()
        if name in SHAPES:
            given = match_arguments(node, ("x", *SHAPES[name].parameters), place)
            return expand(SHAPES[name].formula, **{key: bound[part] for key, part in given.items()})
        if name in _DENSITIES:
            given = match_arguments(node, ("x", *_DENSITIES[name].arguments), place)
            arguments = tuple(bound[given[key]] for key in _DENSITIES[name].arguments)
            return density(_DENSITIES[name], bound[given["x"]], arguments)
        if name in _AGGREGATES and len(node.arguments) == 1:
            return self._aggregate(name, bound[node.arguments[0]], place)
        if name in ("min", "max") and node.arguments:
            return reduce(lambda a, b: call(name, a, b), (bound[part] for part in node.arguments))
        if name in FUNCTIONS:
            names = tuple("abc"[: len(FUNCTIONS[name].partials)])
            given = match_arguments(node, names, place)
            return call(name, *(bound[given[key]] for key in names))
        if node.label in self.symbols.parameters or node.label in self._headers():
            raise InputError(f'{place}: "{node.label}" is not a function. Write {node.label} * (...).')
        known = [name for name in (*FUNCTIONS, *SHAPES, *_DENSITIES, *_AGGREGATES) if name.isidentifier()]
        hint = suggestion(name, known) or ' "mcfit models" lists them.'
        raise InputError(f'{place}: there is no function "{node.label}".{hint}')

    def _aggregate(self, name: str, argument: Node, place: str) -> Node:
        needed = set.union(*columns_of(argument))
        tables = [table for table in self.tables if needed <= set(table.names)]
        if argument.by_point or not argument.by_row or not tables:
            raise InputError(f"{place}: {name}(...) of one argument takes a column, or a formula of columns.")
        values = np.concatenate([Frame(table).constant(argument) for table in tables])
        values = values[~np.isnan(values)]
        return number(_AGGREGATES[name](values) if values.size else math.nan)

    def _python(self, node: Node, arguments: tuple[Node, ...], place: str) -> Node:
        key = Node("apply", node.label, arguments)
        if key not in self.symbols.python_calls:
            evaluate: Callable[..., np.ndarray] = _refusal(node.label)
            if self.symbols.read_source:
                file, _, name = node.label.rpartition(":")
                callee = Callee(
                    self.symbols.read_source(file, place),
                    name,
                    tuple(_describe(part, position) for position, part in enumerate(node.arguments)),
                    tuple(part.label if part.kind == "keyword" else None for part in node.arguments),
                    tuple(argument.by_row for argument in arguments),
                )
                evaluate = PythonCall(callee)
            self.symbols.python_calls[key] = Function(node.label, evaluate)
        return call(self.symbols.python_calls[key], *arguments)


def _for_label(tree: Node, families: list[Node], label: str, place: str) -> Node:
    members = {}
    for leaf in families:
        family: Family = leaf.label
        if label not in family.labels:
            hint = suggestion(label, family.labels) or f" Its groups are {listing(family.labels)}."
            raise InputError(f'{place}: {family.name} has no group "{label}".{hint}')
        members[leaf] = Node("parameter", family.first + family.labels.index(label))
    return substitute(tree, members)


def _compares_text(node: Node) -> bool:
    kinds = sorted(part.kind for part in node.arguments)
    return node.kind == "apply" and node.label in ("==", "!=") and kinds == ["name", "text"]


def _describe(argument: Node, position: int) -> str:
    return argument.label if argument.kind in ("name", "keyword", "member") else f"argument {position + 1}"


def _refusal(name: str) -> Callable[..., np.ndarray]:
    def refuse(*_: object) -> np.ndarray:
        raise InputError(
            f"This needs the Python model {name}, and a chain never runs code that it names. "
            "Name the config that it was fitted with: --config FILE."
        )

    return refuse


def source_reader(folder: Path) -> SourceReader:
    return lambda file, place: Source(str(folder / file), read_bytes(str(folder / file), place))
