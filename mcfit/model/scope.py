"""Gives each name in a formula its meaning: column, parameter, definition or function."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path

import numpy as np

from mcfit.config.settings import Entry
from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.functions import FUNCTIONS, Function
from mcfit.formula.parser import expand, parse
from mcfit.formula.tree import HasLabel, Node, call, number, walk
from mcfit.limits import MAX_DEFINITION_DEPTH
from mcfit.model.distributions import PRIORS, density
from mcfit.model.frame import Frame, columns_of
from mcfit.model.groups import finest_column, group_labels, in_group
from mcfit.model.names import match_arguments
from mcfit.model.python_model import Callee, PythonCall
from mcfit.model.python_source import Source, read_source
from mcfit.model.shapes import SHAPES
from mcfit.tables.table import Table

__all__ = ["CALLABLE_NAMES", "Scope", "SourceReader", "Symbols", "columns_of", "source_reader"]


_CONSTANTS = {"pi": math.pi, "π": math.pi, "inf": math.inf}
_AGGREGATES: dict[str, Callable[[np.ndarray], float]] = {
    "min": np.min,
    "max": np.max,
    "mean": np.mean,
    "sum": np.sum,
}
_DENSITIES = {f"{name}_pdf": prior for name, prior in PRIORS.items() if prior.arguments}
CALLABLE_NAMES = [name for name in (*FUNCTIONS, *SHAPES, *_DENSITIES, *_AGGREGATES) if name.isidentifier()]

# Gives the text of a Python file that a config names. None where no code may run.
SourceReader = Callable[[str, str], Source] | None


class Symbols:
    """The names that all of a config's formulas share, and a record of what they have used."""

    def __init__(self, definitions: Mapping[str, Entry], read_source: SourceReader) -> None:
        self.parameters: dict[str, Node] = {}
        self.angles: set[str] = set()
        self.groups: dict[str, str] = {}  # the column of each formula declared as name[column]
        self.fixed: dict[str, Node] = {}
        self.definitions = dict(definitions)
        self.read_source = read_source
        self.used: set[str] = set()
        self.numeric_columns: set[str] = set()
        self.label_columns: set[str] = set()
        self.other_case: dict[str, str] = {}
        self.python_calls: dict[Node, Function] = {}


class Scope:
    def __init__(
        self,
        symbols: Symbols,
        tables: Sequence[Table],
        known: Mapping[str, Node] = {},
        *,
        wraps_angles: bool = False,
    ) -> None:
        """A density needs `wraps_angles`, so that it repeats every 2π whatever the formula."""
        self.symbols = symbols
        self.tables = tables
        self._known = dict(known)
        self._wraps_angles = wraps_angles
        self._open: list[str] = []

    def knowing(self, /, **known: Node) -> "Scope":
        """Return a scope with more names, such as `model`."""
        return Scope(self.symbols, self.tables, self._known | known, wraps_angles=self._wraps_angles)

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
            return self._parameter(name, None, place)
        if name in self._known:
            return self._known[name]
        if name in symbols.fixed:
            return symbols.fixed[name]
        if name in symbols.definitions:
            return self._definition(name, place)
        if name in _CONSTANTS and name not in self._headers():
            return number(_CONSTANTS[name])
        if column := self.find_column(name):
            symbols.numeric_columns.add(column)
            return Node("column", column)
        raise InputError(
            f'{place}: the formula uses "{name}", which is not a column, a parameter or a definition.'
            + self._remedy(name)
        )

    def _remedy(self, name: str) -> str:
        if name == "e":
            return " Write exp(x) for e^x. If it is a parameter, give it a prior under priors."
        if name == "model":
            return " It means the fitted value only under noise."
        if name in SHAPES:
            return f" For the built-in shape, write {name}(x, {', '.join(SHAPES[name].parameters)})."
        if power := re.fullmatch(r"(\w+)([²³])", name):
            return f" For a power, write {power[1]}^{'²³'.index(power[2]) + 2}."
        names = [*self.symbols.parameters, *self.symbols.definitions, *self._known, *self._headers()]
        return (
            suggestion(name, names)
            or f" If it is a parameter, give it a prior under priors.{self._list_columns()}"
        )

    def _parameter(self, name: str, key: str | None, place: str) -> Node:
        """`key` picks a family's members by another column than the one that it was declared with."""
        leaf = self.symbols.parameters[name]
        if leaf.kind == "grouped":
            family = leaf.label._replace(column=self.label_column(key or leaf.label.column, place))
            labels = group_labels(self.tables, family.column) if family != leaf.label else ()
            if unknown := sorted(set(labels) - set(family.labels)):
                raise InputError(
                    f'{place}: {name} has one value per {leaf.label.column}, and none for "{unknown[0]}" in '
                    f'column "{family.column}". Write {name}[{leaf.label.column}], with that column spelt '
                    "alike in every table."
                )
            leaf = Node("grouped", family)
        return self._wrapped(name, leaf)

    def _wrapped(self, name: str, leaf: Node) -> Node:
        wraps = self._wraps_angles and name in self.symbols.angles
        return expand("mod(angle + pi, 2 * pi) - pi", angle=leaf) if wraps else leaf

    def _definition(self, name: str, place: str) -> Node:
        if name in self._open:
            raise InputError(f"{place}: a definition uses itself: {' uses '.join([*self._open, name])}.")
        if len(self._open) >= MAX_DEFINITION_DEPTH:
            raise InputError(f"{place}: definitions nest more than {MAX_DEFINITION_DEPTH} deep. Merge some.")
        self._open.append(name)
        self._known[name] = self.formula(self.symbols.definitions[name])
        return self._known[self._open.pop()]

    def _member(self, name: str, key: Node, place: str) -> Node:
        leaf = self.symbols.parameters.get(name)
        if leaf is None or leaf.kind != "grouped":
            return self._member_of_formula(name, key, place)
        self.symbols.used.add(name)
        if key.kind == "name":
            return self._parameter(name, key.label, place)
        labels = leaf.label.labels
        if key.label not in labels:
            hint = suggestion(key.label, labels) or f" Its groups are {listing(labels)}."
            raise InputError(f'{place}: {name} has no group "{key.label}".{hint}')
        return self._wrapped(name, Node("parameter", leaf.label.first + labels.index(key.label)))

    def _member_of_formula(self, name: str, key: Node, place: str) -> Node:
        tree = self._name(name, place)
        is_named = name in self.symbols.definitions or name in self._known
        group = self.symbols.groups.get(name) or finest_column(tree)
        if name in self.symbols.fixed and key.kind == "name":
            self.label_column(key.label, place)
            return tree
        if not (is_named and group):
            raise InputError(
                f'{place}: "{name}" has no groups. Declare it as {name}[column]: ..., or drop the brackets.'
            )
        group = self.label_column(group, place)
        if key.kind == "text":
            return in_group(tree, self.tables, group, key.label, place)
        if self.label_column(key.label, place) != group:
            raise InputError(
                f'{place}: "{name}" has one value per {group}, not per {key.label}. Write {name}[{group}].'
            )
        return tree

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
        if name in ("min", "max") and len(node.arguments) > 1:
            return reduce(lambda a, b: call(name, a, b), (bound[part] for part in node.arguments))
        if name in _AGGREGATES:
            (argument,) = match_arguments(node, ("column",), place).values()
            return self._aggregate(name, bound[argument], place)
        if name in FUNCTIONS:
            names = FUNCTIONS[name].arguments
            given = match_arguments(node, names, place)
            return call(name, *(bound[given[key]] for key in names))
        if node.label in (*self.symbols.parameters, *self.symbols.definitions, *self._headers()):
            raise InputError(f'{place}: "{node.label}" is not a function. Write {node.label} * (...).')
        hint = suggestion(name, CALLABLE_NAMES) or ' "mcfit models" lists them.'
        raise InputError(f'{place}: there is no function "{node.label}".{hint}')

    def _aggregate(self, name: str, argument: Node, place: str) -> Node:
        needed = set.union(*columns_of(argument))
        tables = [table for table in self.tables if needed <= set(table.names)]
        if argument.by_point or not argument.by_row or not tables:
            raise InputError(
                f"{place}: {name}(...) of one argument takes a column, or a formula of columns. "
                "Move any parameters outside it."
            )
        values = np.concatenate([Frame(table).constant(argument) for table in tables])
        values = values[~np.isnan(values)]
        return number(_AGGREGATES[name](values) if values.size else math.nan)

    def _python(self, node: Node, arguments: tuple[Node, ...], place: str) -> Node:
        keywords = tuple(part.label if part.kind == "keyword" else None for part in node.arguments)
        key = Node("apply", node.label, (Node("keyword", keywords), *arguments))
        if key not in self.symbols.python_calls:
            evaluate: Callable[..., np.ndarray] = _refusal(node.label)
            if self.symbols.read_source:
                file, _, name = node.label.rpartition(":")
                callee = Callee(
                    _source(self.symbols.read_source, file, place),
                    name,
                    tuple(_describe(part, position) for position, part in enumerate(node.arguments)),
                    keywords,
                    tuple(argument.by_row for argument in arguments),
                )
                evaluate = PythonCall(callee)
            self.symbols.python_calls[key] = Function(f"{node.label}()", evaluate, runs_code=True)
        return call(self.symbols.python_calls[key], *arguments)


def _source(read_source: Callable[[str, str], Source], file: str, place: str) -> Source:
    try:
        return read_source(file, place)
    except InputError as error:
        if not (parts := re.fullmatch(r"(\w[\w.]*)([-/])(.+)", file)):
            raise
        raise InputError(
            f'{error} If "{parts[2]}" is arithmetic, put spaces around it: {" ".join(parts.groups())}:...'
        ) from None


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
    return lambda file, place: read_source(folder / file, place)
