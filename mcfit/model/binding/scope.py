"""Turns a parsed formula into a tree of columns, parameters and calls."""

import re
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cache, reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.config.functions import MEMORY_FILE
from mcfit.config.settings import Config, Entry
from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.complex import is_complex, lowered, needs_real, parts
from mcfit.formula.functions import FUNCTIONS, Function
from mcfit.formula.operators import OPERATORS, Usage
from mcfit.formula.parser import expand, match_arguments, parse, quoted, written
from mcfit.formula.spellings import call_hint, name_hint
from mcfit.formula.tree import ONES, HasLabel, Node, call, number, substitute, walk
from mcfit.limits import MAX_DEFINITION_CALLS, MAX_DEFINITION_DEPTH
from mcfit.model.binding.names import CONSTANTS, Declaration, Names, compared_text, is_python
from mcfit.model.distributions import PRIORS, cumulative, density
from mcfit.model.frame import Frame, columns_of, finest_column, group_labels, in_group
from mcfit.model.shapes import SHAPES
from mcfit.tables.reductions import REDUCTIONS, RUNNING, SUMMARIES, summarised
from mcfit.tables.table import Table, find_column

if TYPE_CHECKING:
    from mcfit.model.odes.formulas import Context
    from mcfit.model.odes.states import States
    from mcfit.model.python.call import Traits
    from mcfit.model.python.source import SourceCode
    from mcfit.workers.tasks import Workers

# Gives the code of a Python file that a config names, from the file as typed and its place.
SourceReader = Callable[[str, str], "SourceCode"] | None

_DISTRIBUTIONS = {
    f"{name}_{suffix}": (prior, build)
    for suffix, build in (("pdf", density), ("cdf", cumulative))
    for name, prior in PRIORS.items()
    if prior.arguments
}


class Runtime(NamedTuple):
    """How a model's formulas are to be evaluated, as opposed to what they say."""

    read_source: SourceReader = None  # without it, no code runs
    traits: Mapping[Node, "Traits"] = {}  # of each Python call that has been examined, by its parsed tree
    workers: "Workers | None" = None  # to spread a slow Python function over
    refinement: int = 0  # of every numerical operator
    lookups: Mapping[str, FloatArray] = {}  # the x and y of each of the config's `tables`
    events: Table | None = None  # whose rows list the doses and the like, in place of the fitted data's
    is_draft: bool = False  # whether there are no priors yet to rule out absurdly fast oscillations


class Symbols(NamedTuple):
    """What all of a config's formulas share."""

    names: Names
    runtime: Runtime = Runtime()
    parameters: Mapping[str, Node] = {}
    fixed: Mapping[str, Node] = {}  # bound once, so that mean(x) is the same number in every dataset
    whole_tables: Mapping[Table, Table] = {}  # each dataset's, with the rows that are not fitted


def source_reader(
    config: Config, known: Mapping[str, "SourceCode"] = {}
) -> Callable[[str, str], "SourceCode"]:
    """Read each file once, from the config's folder unless it is among those `known`."""

    @cache
    def read(file: str, place: str) -> "SourceCode":
        from mcfit.model.python.source import SourceCode, read_source

        if file == MEMORY_FILE and config.functions:
            return SourceCode(file, b"", functions=tuple(config.functions.items()))
        try:
            return known.get(file) or read_source(config.folder / file, place)
        except InputError as error:
            if not (parts := re.fullmatch(r"(\w[\w.]*)([-/])(.+)", file)):
                raise
            spaced = " ".join(parts.groups())
            raise InputError(
                f'{error} If "{parts[2]}" is arithmetic, put spaces around it: {spaced}:...'
            ) from None

    return read


def built_in_arguments() -> dict[str, tuple[str, ...]]:
    """Name the arguments of all that a formula can call."""
    return {
        **dict.fromkeys(REDUCTIONS, ("column",)),
        **{name: each.arguments for name, each in FUNCTIONS.items() if quoted(name) == name},
        **{name: usage.arguments for name, usage in OPERATORS.items()},
        **{name: ("x", *prior.arguments) for name, (prior, _) in _DISTRIBUTIONS.items()},
        **{name: ("x", *shape.parameters) for name, shape in SHAPES.items()},
    }


class Scope:
    def __init__(
        self,
        symbols: Symbols,
        tables: Sequence[Table],
        known: Mapping[str, Node] = {},
        groups: Mapping[str, str | None] = {},
        *,
        wraps_angles: bool = False,
    ) -> None:
        """`known` has further names, such as `model`, and `groups` the column of any with a value per group.

        A density needs `wraps_angles`, so that it repeats every 2π whatever the formula.
        """
        self.symbols, self.tables = symbols, tables
        self._known, self._groups, self._wraps_angles = known, groups, wraps_angles
        self._definitions: dict[tuple[object, ...], Node] = {}  # bound so far, by name and arguments
        self._open: tuple[str, ...] = ()  # the definitions being bound
        self._arguments: Mapping[str, Node] = {}  # of the innermost
        self._states: list[States] = []  # once they are bound; every copy shares this

    def knowing(self, known: Mapping[str, Node]) -> "Scope":
        scope = copy(self)
        scope._known = {**self._known, **known}
        scope._definitions = {}  # any of them may use the new names
        return scope

    def for_odes(self) -> "Context":
        from mcfit.model.odes.formulas import Context

        def bind(formula: Entry, tables: Sequence[Table], known: Mapping[str, Node]) -> Node:
            return Scope(self.symbols, tables, known, wraps_angles=self._wraps_angles).formula(formula)

        symbols, runtime = self.symbols, self.symbols.runtime
        return Context(
            symbols.names, bind, symbols.whole_tables, runtime.events, runtime.refinement, runtime.is_draft
        )

    def formula(self, entry: Entry) -> Node:
        return self.bind(parse(*entry), entry.place)

    def bind(self, root: Node, place: str) -> Node:
        if is_complex(tree := self.bind_complex(root, place)):
            raise needs_real(place, "this formula")
        return tree

    def bind_complex(self, root: Node, place: str) -> Node:
        """Bind a formula whose value may be complex."""
        bound: dict[Node, Node] = {}
        for node in walk(root, enter=self._binds_arguments_first):
            bound[node] = self._bind_node(node, bound, place)
            if any(is_complex(bound[part]) for part in node.arguments if part in bound):
                bound[node] = lowered(bound[node], place)
        return bound[root]

    def _binds_arguments_first(self, node: Node) -> bool:
        is_built_in = node.kind == "apply" and not self.symbols.names.callable(node.label)
        is_operator = is_built_in and node.label.lower() in OPERATORS
        is_column = compared_text(node) or is_computed(node, self.symbols.names)
        return not (is_operator or is_column or node.kind == "member")

    def _bind_node(self, node: Node, bound: Mapping[Node, Node], place: str) -> Node:
        match node.kind:
            case "name":
                return self._name(node.label, place)
            case "member":
                return self._member(node.label, node.arguments[0], place)
            case "keyword":
                return bound[node.arguments[0]]
            case "apply":
                return self._apply(node, bound, place)
            case "function":
                raise InputError(f"{place}: give {node.label} its arguments, as in {node.label}(x, a, b).")
            case "text":
                raise InputError(
                    f'{place}: the text "{node.label}" can only be compared with a column, as in '
                    f'sample == "{node.label}". Put a column\'s header in backticks.'
                )
        return node

    def label_column(self, name: str, place: str) -> str:
        if column := find_column(self.tables, name):
            return column
        hint = suggestion(name, self._headers()) or self._list_columns()
        raise InputError(f'{place}: there is no column "{name}".{hint}')

    def _headers(self) -> list[str]:
        return list(dict.fromkeys(header for table in self.tables for header in table.names))

    def _list_columns(self) -> str:
        headers = [quoted(name) for name in self._headers() if name != "row"]
        sources = listing(dict.fromkeys(table.source for table in self.tables))
        return f" The columns of {sources} are {listing(headers, 20)}." if headers else ""

    def _name(self, name: str, place: str) -> Node:
        symbols = self.symbols
        if name in self._arguments:
            return self._arguments[name]
        if name in symbols.parameters:
            return self._parameter(name, None, place)
        if tree := self._known.get(name) or symbols.fixed.get(name):
            return tree
        if name in symbols.names.declared:
            return self._declared(symbols.names.declared[name], {}, place)
        if name in CONSTANTS and name not in self._headers():
            return number(CONSTANTS[name])
        if column := find_column(self.tables, name):
            return Node("column", column)
        raise InputError(
            f'{place}: the formula uses "{name}", which is not a column, a parameter or a definition.'
            + (
                _misspelling(name)
                or suggestion(name, [*symbols.names.declared, *self._known, *self._headers()])
                or f" If it is a parameter, give it a prior under priors.{self._list_columns()}"
            )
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
        wraps = self._wraps_angles and self.symbols.names.declared[name].is_angle
        return expand("mod(angle + pi, 2 * pi) - pi", angle=leaf) if wraps else leaf

    def _declared(self, declaration: Declaration, arguments: Mapping[str, Node], place: str) -> Node:
        """Bind a name of the config's own that is no parameter. `arguments` are empty if it stands alone."""
        name = declaration.name
        if declaration.role == "state":
            return self._state(declaration, arguments, place)
        if declaration.arguments and not arguments:
            raise InputError(
                f"{place}: give {name} its arguments: {name}({', '.join(declaration.arguments)})."
            )
        if declaration.role == "table":
            return call(self._lookup(name, place), arguments["x"])
        key = (name, *arguments.values())
        if key not in self._definitions:
            self._definitions[key] = self._inside(name, arguments, place).bind_complex(
                parse(*declaration.formula), declaration.formula.place
            )
        return self._definitions[key]

    def _state(self, declaration: Declaration, arguments: Mapping[str, Node], place: str) -> Node:
        from mcfit.model.odes.states import States

        name, (time,) = declaration.name, declaration.arguments
        if name in self._known:
            raise InputError(
                f"{place}: {name}(...) is a state at another time, which the equations cannot use. "
                "For a delay, pass it through a chain of further states."
            )
        if not self._states:
            self._states.append(States(self.for_odes(), self.tables))
        return self._states[0].at(name, arguments.get(time) or self._known.get(time))

    def _lookup(self, name: str, place: str) -> Function:
        from mcfit.model.binding.lookups import function_of

        if (points := self.symbols.runtime.lookups.get(name)) is None:
            raise InputError(f'{place}: "where" cannot use the table {name}. Use columns and fixed numbers.')
        return function_of(name, points, self.symbols.names.config.tables[name])

    def _inside(self, name: str, arguments: Mapping[str, Node], place: str) -> "Scope":
        """Return the scope of a definition's own formula."""
        if name in self._open:
            raise InputError(f"{place}: a definition uses itself: {' uses '.join([*self._open, name])}.")
        if len(self._open) >= MAX_DEFINITION_DEPTH:
            raise InputError(f"{place}: definitions nest more than {MAX_DEFINITION_DEPTH} deep. Merge some.")
        if arguments and len(self._definitions) >= MAX_DEFINITION_CALLS:
            raise InputError(
                f"{place}: the definitions expand to more than {MAX_DEFINITION_CALLS:,} different calls. "
                "Use fewer levels of them, or a Python model."
            )
        scope = copy(self)
        scope._open, scope._arguments = (*self._open, name), arguments
        return scope

    def _member(self, name: str, key: Node, place: str) -> Node:
        leaf = self.symbols.parameters.get(name)
        if leaf is None or leaf.kind != "grouped":
            return self._member_of_formula(name, key, place)
        if key.kind == "name":
            return self._parameter(name, key.label, place)
        labels = leaf.label.labels
        if key.label not in labels:
            hint = suggestion(key.label, labels) or f" Its groups are {listing(labels)}."
            raise InputError(f'{place}: {name} has no group "{key.label}".{hint}')
        return self._wrapped(name, Node("parameter", leaf.label.first + labels.index(key.label)))

    def _member_of_formula(self, name: str, key: Node, place: str) -> Node:
        if name.lower() in FUNCTIONS and name not in (*self.symbols.names.declared, *self._known):
            raise InputError(
                f"{place}: write {name.lower()}({key.label}), with round brackets. If {name} is a parameter, "
                f"give {name}[{key.label}] a prior under priors."
            )
        tree, declaration = self._name(name, place), self.symbols.names.declared.get(name)
        if name in self.symbols.fixed and key.kind == "name":
            self.label_column(key.label, place)
            return tree
        declared_by = declaration.column if declaration and declaration.role == "definition" else None
        group = self._groups.get(name) or declared_by or finest_column(tree)
        if not (group and (declaration or name in self._known)):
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

    def _apply(self, node: Node, bound: Mapping[Node, Node], place: str) -> Node:
        if compared := compared_text(node):
            leaf = Node("column", HasLabel(self.label_column(compared[0], place), compared[1]))
            return leaf if node.label == "==" else call("not", leaf)
        if is_computed(node, self.symbols.names):
            return self._computed(node, place)
        if is_python(node):
            return self._python(node, [bound[part] for part in node.arguments], place)
        name = node.label.lower()

        def given(*names: str) -> list[Node]:
            matched = match_arguments(node, names, place)
            return [bound[matched[key]] for key in names]

        if own := self.symbols.names.callable(node.label):
            return self._declared(own, dict(zip(own.arguments, given(*own.arguments), strict=True)), place)
        if name in OPERATORS:
            return self._operator(OPERATORS[name], node, place)
        if name in SHAPES:
            names = ("x", *SHAPES[name].parameters)
            return expand(SHAPES[name].formula, **dict(zip(names, given(*names), strict=True)))
        if name in _DISTRIBUTIONS:
            prior, build = _DISTRIBUTIONS[name]
            x, *arguments = given("x", *prior.arguments)
            return build(prior, x, tuple(arguments))
        if name in SUMMARIES and name in FUNCTIONS and len(node.arguments) > 1:
            return reduce(lambda a, b: call(name, a, b), (bound[part] for part in node.arguments))
        if name in SUMMARIES:
            return self._summary(node, place)
        if name in FUNCTIONS:
            return call(name, *given(*FUNCTIONS[name].arguments))
        if node.label in (*self.symbols.names.declared, *self._headers()):
            raise InputError(f'{place}: "{node.label}" is not a function. Write {node.label} * (...).')
        hint = call_hint(node) or suggestion(name, built_in_arguments()) or ' "mcfit models" lists them.'
        raise InputError(f'{place}: there is no function "{node.label}".{hint}')

    def _python(self, node: Node, arguments: Sequence[Node], place: str) -> Node:
        from mcfit.model.python.call import PythonCall, Traits, refused_call

        read_source, traits, workers, *_ = self.symbols.runtime
        if not read_source:
            return call(refused_call(node), *arguments)
        source = read_source(node.label.rpartition(":")[0], place)
        by_row = [tree.by_row for tree in arguments]
        return call(PythonCall(node, source, by_row, traits.get(node, Traits()), workers), *arguments)

    def _operator(self, usage: Usage, node: Node, place: str) -> Node:
        given = usage.match(node, place)
        variable = given.pop(usage.variable)
        name = variable.label
        # A definition, such as a column in other units, may be varied if the formulas use nothing behind it.
        is_defined = variable.kind == "name" and name in self.symbols.names.declared
        is_defined &= name not in self._arguments and name not in self.symbols.parameters
        behind = self._name(name, place) if is_defined else ONES
        if variable.kind != "name" or behind.by_point or not behind.by_row:
            raise InputError(
                f"{place}: in {node.label}({', '.join(usage.arguments)}), {usage.variable} must be a new "
                "name, a column or a parameter."
            )
        leaf = self._variable(name, [given[key] for key in usage.formulas])
        # What a caller passed to a definition keeps its own value, even if it holds the same leaf.
        held = {
            part: Node("stand_in", part)
            for tree in self._arguments.values()
            for part in parts(tree)
            if leaf in walk(part)
        }
        within = self.knowing({name: leaf})
        within._arguments = {
            key: substitute(tree, held) if held.keys() & parts(tree) else tree
            for key, tree in self._arguments.items()
        }
        within._arguments |= {name: leaf}
        trees = {
            key: (within if key in usage.formulas else self).bind_complex(given[key], place) for key in given
        }
        formulas = [trees[key] for key in usage.formulas]
        if both := columns_of(behind)[0] & columns_of(*formulas)[0]:
            raise InputError(
                f"{place}: {node.label} cannot vary the definition {name} while its column {min(both)} stays "
                f"fixed. Use {min(both)} as the variable, or write the formula in {name} alone."
            )
        for part in walk(*formulas):
            if part.function.couples_rows and leaf in walk(part):
                raise InputError(
                    f"{place}: {part.function.name} depends on other rows, so {node.label} cannot vary "
                    f"{name} in it. Move it outside."
                )
        built = usage.build(self.symbols.runtime.refinement, trees | {usage.variable: leaf}, place)
        outside = {stand_in: tree for tree, stand_in in held.items()}
        if usage.is_at_variable and name not in self.symbols.parameters.keys() - self._arguments.keys():
            outside[leaf] = self.bind(variable, place)
        return substitute(built, outside)

    def _variable(self, name: str, formulas: Sequence[Node]) -> Node:
        """Return the leaf that an operator takes over: a parameter, a column, or one for a new name."""
        if name in self.symbols.parameters:
            return self.symbols.parameters[name]
        column = find_column(self.tables, name)
        # In integral(U * u, u, 0, 1), the two spellings are two things.
        if column and (
            column == name or not {name, column} <= set(self.symbols.names.uses(*formulas).values)
        ):
            return Node("column", column)
        return Node("stand_in", name)

    def reduction_arguments(self, node: Node, place: str) -> tuple[Node, list[str], Node | None]:
        """Bind a call such as mean(od, by=time, where=od < 1). Return its column, `by` and `where`."""
        by = [part for part in node.arguments if part.kind == "keyword" and part.label == "by"]
        others = Node("apply", node.label, tuple(part for part in node.arguments if part not in by[1:]))
        given = match_arguments(others, ("column",), place, ("by", "where"))
        if any(part.arguments[0].kind != "name" for part in by):
            raise InputError(f"{place}: by= takes a column. For several, repeat it: by=plate, by=time.")
        column = self.bind(given["column"], place)
        condition = self.bind(given["where"], place) if "where" in given else None
        if column.by_point or not column.by_row or (condition and condition.by_point):
            raise _not_columns(node, place)
        return column, [self.label_column(part.arguments[0].label, place) for part in by], condition

    def _summary(self, node: Node, place: str) -> Node:
        """Return a number such as mean(x), over the rows of all the tables that have the columns."""
        column = self.reduction_arguments(node, place)[0]
        frames = [frame for frame in map(Frame, self.tables) if frame.can_evaluate(column)]
        if not frames:
            raise _not_columns(node, place)
        values = np.concatenate([frame.constant(column) for frame in frames])
        return number(summarised(node.label.lower(), values))

    def _computed(self, node: Node, place: str) -> Node:
        """Return the column that `computed.py` added for a call, or its value if it has only one."""
        name = written(node)
        if any(part.kind == "name" and part.label in self._arguments for part in walk(node)):
            raise InputError(f"{place}: {name} takes columns, not arguments. Name the column itself.")
        tables = [table for table in self.tables if name in table.names]
        if not tables:
            self.reduction_arguments(node, place)  # which reports any slip in them
            raise InputError(f"{place}: {name} is worked out as a table is read. Put it in the config.")
        if node.label.lower() in RUNNING or "by" in _keywords(node):
            return Node("column", name)
        value, *others = np.unique([table.numbers(name)[0] for table in tables])
        if others:
            raise InputError(f"{place}: {name} differs between the datasets. Use it in their own formulas.")
        return number(value)


def _keywords(node: Node) -> set[str]:
    return {part.label for part in node.arguments if part.kind == "keyword"}


def _not_columns(node: Node, place: str) -> InputError:
    return InputError(
        f"{place}: {node.label}(...) of one argument takes a column, or a formula of columns. "
        "Move any parameters outside it."
    )


def is_computed(node: Node, names: Names) -> bool:
    """Say whether a parsed call is a reduction that becomes a column of its table."""
    name = node.label.lower() if node.kind == "apply" and not names.callable(node.label) else ""
    return name in RUNNING or (name in SUMMARIES and bool(_keywords(node) & {"by", "where"}))


def _misspelling(name: str) -> str:
    """Return a sentence of advice if an unknown name is a known slip, such as a shape with no arguments."""
    if name == "model":
        return " It means the fitted value under noise, and under derived if there is one model."
    if name in SHAPES:
        return f" For the built-in shape, write {name}(x, {', '.join(SHAPES[name].parameters)})."
    return name_hint(name)
