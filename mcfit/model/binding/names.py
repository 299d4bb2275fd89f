"""What each name in a config is. This is settled here, once, before any table is looked at.

A name that the config does not declare must be a column, unless it is one that `mcfit init` has yet to give
a prior. `scope.py` then turns names into trees.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from mcfit.config.settings import Config, DatasetSettings, Entry, NoiseSettings
from mcfit.errors import InputError
from mcfit.formula.operators import OPERATORS
from mcfit.formula.parser import parse, parse_equation, unquoted
from mcfit.formula.tree import Node
from mcfit.model.distributions import PRIORS
from mcfit.model.shapes import SHAPES
from mcfit.tables.table import folded

CONSTANTS = {"pi": math.pi, "π": math.pi, "inf": math.inf}  # unless the user has a use for the name

Role = Literal["parameter", "fixed value", "definition", "state", "table", "derived value"]


class Declaration(NamedTuple):
    """`name: formula`, `name[column]: formula` or `name(arguments): formula`."""

    name: str
    column: str | None
    formula: Entry
    role: Role = "derived value"
    arguments: tuple[str, ...] = ()
    needs: tuple[Entry, ...] = ()  # any other formulas that its value depends on

    @property
    def is_angle(self) -> bool:
        """Whether its prior covers the whole circle. With bounds, `angle` is an ordinary uniform."""
        tree = parse(*self.formula)
        return self.role == "parameter" and tree.label.lower() == "angle" and not tree.arguments


class Uses(NamedTuple):
    """The names in some formulas, and in the definitions that they reach, in order of appearance."""

    declared: tuple[str, ...] = ()
    values: Mapping[str, str | None] = {}  # the others, each with the column in A[column] if it has one
    labels: tuple[str, ...] = ()  # columns that are read as text
    functions: tuple[str, ...] = ()  # in Python, as "file.py:name"
    variables: tuple[str, ...] = ()  # of operators, which may or may not be columns

    @property
    def unknown(self) -> dict[str, str | None]:
        """The values that must be columns, or be given a prior."""
        return {name: key for name, key in self.values.items() if name not in CONSTANTS}

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys([*self.unknown, *self.labels]))

    def __or__(self, other: "Uses") -> "Uses":
        if not (any(self) and any(other)):
            return self if any(self) else other
        values = {name: self.values.get(name) or key for name, key in {**self.values, **other.values}.items()}
        declared, *others = (
            tuple(dict.fromkeys([*getattr(self, field), *getattr(other, field)]))
            for field in ("declared", "labels", "functions", "variables")
        )
        return Uses(declared, values, *others)


class DatasetNames(NamedTuple):
    response: Uses  # left of "="
    curve: Uses  # right of it, or the log likelihood
    noise: Uses
    marks: Uses  # the conditions that mark limits
    populations: Mapping[str, tuple[str, ...]] = {}  # the mean, sd and shape of each key of x_error

    @property
    def all(self) -> Uses:
        return self.response | self.curve | self.noise | self.marks


class _Visit(NamedTuple):
    node: Node
    variables: frozenset[str]  # of enclosing operators, which reach into definitions
    arguments: frozenset[str]  # of the enclosing definition, which do not


@dataclass(frozen=True, eq=False, repr=False)
class Names:
    """What each name in a config stands for."""

    config: Config
    declared: Mapping[str, Declaration]  # parameters, fixed values and definitions
    derived: Mapping[str, Declaration]  # seen only by later derived values, so one may reuse a column's name
    datasets: Mapping[str, DatasetNames]

    def of(self, role: Role) -> dict[str, Declaration]:
        return {name: each for name, each in self.declared.items() if each.role == role}

    def uses(self, *trees: Node | None, hidden: Collection[str] = ()) -> Uses:
        """List the names that parsed trees reach, but for `hidden` ones, which mean something else there."""
        declared: dict[str, None] = {}
        values: dict[str, str | None] = {}
        labels: dict[str, None] = {}
        functions: dict[str, None] = {}
        pending = [_Visit(tree, frozenset(hidden), frozenset()) for tree in reversed(trees) if tree]
        seen: set[_Visit] = set()
        while pending:
            node, variables, arguments = visit = pending.pop()
            if visit in seen or (node.kind == "name" and node.label in arguments):
                continue
            seen.add(visit)
            if column := _label_column(node):
                labels[column] = None
            if is_python(node):
                functions[node.label] = None
            if declaration := self._declaration_in(node):
                is_new = node.label not in declared
                declared[node.label] = None
                if declaration.role == "state":
                    pending += _visits_of_state(visit, declaration, is_new)
                    labels |= dict.fromkeys(
                        unquoted(by.text) for each in self.config.events for by in each.by
                    )
                    continue
                pending += [
                    _Visit(parse(*formula), variables, frozenset(declaration.arguments))
                    for formula in reversed((declaration.formula, *declaration.needs))
                    if declaration.role != "parameter"
                ]
            elif node.kind in ("name", "member") and node.label not in variables:
                values[node.label] = values.get(node.label) or column
            if not column:
                pending += reversed(list(self._inside(visit)))
        bound = {name for visit in seen for name in visit.variables}.difference(hidden)
        return Uses(tuple(declared), values, tuple(labels), tuple(functions), tuple(sorted(bound)))

    def _declaration_in(self, node: Node) -> Declaration | None:
        if node.kind == "apply":
            return self.callable(node.label)
        return self.declared.get(node.label) if node.kind in ("name", "member") else None

    def callable(self, name: str) -> Declaration | None:
        """Return the config's own function of this name. A name with no arguments hides no built-in."""
        declaration = self.declared.get(name)
        return declaration if declaration and declaration.arguments else None

    def _inside(self, visit: _Visit) -> Iterator[_Visit]:
        """Visit a node's arguments. An operator adds its variable to the names that are bound."""
        node, variables, _ = visit
        is_built_in = node.kind == "apply" and not self.callable(node.label)
        if is_built_in and (operator := OPERATORS.get(node.label.lower())):
            with suppress(InputError):  # reported, with its place, when the formula is bound
                given = operator.match(node, "")
                within = visit._replace(variables=variables | {given.pop(operator.variable).label})
                for name, part in given.items():
                    yield (within if name in operator.formulas else visit)._replace(node=part)
                return
        yield from (visit._replace(node=part) for part in node.arguments)

    def uses_of(self, *formulas: Entry | None, hidden: Collection[str] = ()) -> Uses:
        return self.uses(*(parse(*formula) for formula in formulas if formula), hidden=hidden)

    def in_model(self) -> Uses:
        """List the names in all that is fitted, derived or plotted."""
        config, priors = self.config, self.of("parameter").values()
        found = self.uses(*(part for prior in priors for part in parse(*prior.formula).arguments))
        found |= self.uses_of(
            *config.constraints, config.plot.x, *config.plot.components, *config.plot.subtract
        )
        for dataset in self.datasets.values():
            found |= dataset.all
        earlier: list[str] = []
        for name, declaration in self.derived.items():
            found |= self.uses_of(declaration.formula, hidden=earlier)
            earlier.append(name)
        groups = [each.column for each in (*priors, *self.derived.values())]
        groups += [self.declared[name].column for name in found.declared]
        groups += [unquoted(config.plot.group.text)] if config.plot.group else []
        return found | Uses(labels=tuple(filter(None, groups)))

    def with_priors(self, priors: Mapping[str, Entry]) -> "Names":
        """Add parameters, unless their names are declared already."""
        new = {name: Declaration(name, None, prior, "parameter") for name, prior in priors.items()}
        return replace(self, declared={**self.declared, **new, **self.declared})


def _visits_of_state(visit: _Visit, state: Declaration, is_new: bool) -> list[_Visit]:
    """A state uses all the equations, where the time is bound. Without a time, it uses the time column."""
    time = Node("name", state.arguments[0])
    visits = [visit._replace(node=part) for part in visit.node.arguments]
    visits = visits if visit.node.kind == "apply" else [visit._replace(node=time, arguments=frozenset())]
    within = visit.variables | {time.label}
    return visits + [_Visit(parse(*each), within, frozenset()) for each in reversed(state.needs) if is_new]


def _states(config: Config, declared: Mapping[str, Declaration]) -> dict[str, Declaration]:
    from mcfit.model.odes.equations import equations_of

    equations = equations_of(config)
    for name in (name for name in (*equations.rates, equations.time) if name in declared):
        role = "the time of the differential equations" if name == equations.time else "a state"
        raise InputError(
            f'{declared[name].formula.place}: "{name}" is both a {declared[name].role} and {role}. '
            "Rename one."
        )
    needs = equations.formulas
    return {
        name: Declaration(name, None, rate, "state", (equations.time,), needs)
        for name, rate in equations.rates.items()
    }


def names_of(config: Config) -> Names:
    declared = declarations(config.priors, "parameter")
    for name, each in declared.items():
        declared[name] = each if is_distribution(each.formula) else each._replace(role="fixed value")
    for name, each in declarations(config.define, "definition").items():
        if declared.setdefault(name, each) is not each:
            raise InputError(
                f'{each.formula.place}: "{name}" is both a definition and a parameter. Rename one.'
            )
    declared |= _states(config, declared) if config.odes else {}
    for name, source in config.tables.items():
        each = declare(name, Entry("x", source.place), "table")._replace(arguments=("x",))
        if each.name != name or declared.setdefault(name, each) is not each:
            raise InputError(f'{source.place}: "{name}" is taken, or is not a plain name. Rename the table.')
    names = Names(config, declared, declarations(config.derived), {})
    return replace(names, datasets={each.name: _dataset_names(names, each) for each in config.datasets})


def likely_columns(config: Config, dataset: DatasetSettings) -> set[str]:
    """Return the names that a dataset's table must supply, as a hint for finding it in its file."""
    names = names_of(config).datasets
    sharing = (each.name for each in config.datasets if each.table_name == dataset.table_name)
    return {column for name in sharing for column in names[name].all.columns}


def _dataset_names(names: Names, settings: DatasetSettings) -> DatasetNames:
    if not settings.model:
        return DatasetNames(Uses(), names.uses_of(settings.log_likelihood), Uses(), Uses())
    left, right = parse_equation(*settings.model)
    if not left and (shape := shape_named(right, names)):
        curve = names.uses(*(Node("name", name) for name in SHAPES[shape].parameters))
    else:
        curve = names.uses(right)
    found = DatasetNames(names.uses(left), curve, *_noise_names(names, settings.noise))
    measured = settings.noise.x_error if settings.noise else {}
    populations = {key: _population(settings.name, unquoted(key), found.all) for key in measured}
    own = [Node("name", name) for pair in populations.values() for name in pair if name in names.declared]
    return found._replace(noise=found.noise | names.uses(*own), populations=populations)


def _population(dataset: str, column: str, used: Uses) -> tuple[str, ...]:
    """Name all that the population of true x values may need, avoiding an error bar called x_sd."""
    stem = "_".join(filter(None, [dataset, column]))
    names = [f"{stem}_mean", f"{stem}_sd", *(f"{stem}_shape{number}" for number in range(1, 9))]
    is_taken = set(map(folded, names)) & set(map(folded, (*used.declared, *used.values)))
    return tuple(f"true_{name}" if is_taken else name for name in names)


def _noise_names(names: Names, noise: NoiseSettings | None) -> tuple[Uses, Uses]:
    trees: list[Node] = []
    labels, marks = [], []
    for key, value in noise_options(noise).items():
        if isinstance(value, dict):  # from columns to formulas
            trees += [tree for name, each in value.items() for tree in (column_named(name), parse(*each))]
        elif key.endswith("_by"):
            labels.append(unquoted(value.text))
        elif key.endswith("_limit"):
            marks.append(value)
        elif key != "covariance":  # which is a file
            trees += parse(*value).arguments if key == "distribution" else [parse(*value)]
    return names.uses(*trees, hidden=["model"]) | Uses(labels=tuple(labels)), names.uses_of(*marks)


def noise_options(noise: NoiseSettings | None) -> dict[str, Entry | dict[str, Entry]]:
    """Return the keys that were given under `noise`."""
    return {key: value for key, value in noise._asdict().items() if value and key != "place"} if noise else {}


def column_named(text: str) -> Node:
    return Node("name", unquoted(text))


def shape_named(right: Node, names: Names) -> str | None:
    """Return the built-in shape that a model with no left side names alone, if it does."""
    is_shape = right.kind == "name" and right.label not in names.declared and right.label.lower() in SHAPES
    return right.label.lower() if is_shape else None


def is_python(node: Node) -> bool:
    return node.kind in ("apply", "function") and ".py:" in node.label


def is_distribution(formula: Entry) -> bool:
    tree = parse(*formula)
    return tree.kind in ("name", "apply") and tree.label.lower() in PRIORS


def compared_text(node: Node) -> tuple[str, str] | None:
    """Return the column and the text of a comparison such as sample == "K12A"."""
    parts = {part.kind: part.label for part in node.arguments}
    is_one = node.kind == "apply" and node.label in ("==", "!=") and parts.keys() == {"name", "text"}
    return (parts["name"], parts["text"]) if is_one else None


def _label_column(node: Node) -> str | None:
    """Return the column that a node reads as text: in A[column], by=column or column == "text"."""
    if node.kind == "member" or (node.kind == "keyword" and node.label == "by"):
        return node.arguments[0].label if node.arguments[0].kind == "name" else None
    return compared[0] if (compared := compared_text(node)) else None


def declare(key: str, formula: Entry, role: Role = "derived value") -> Declaration:
    try:
        target = parse(key)
    except InputError:
        target = None
    if target and target.kind == "name":
        return Declaration(target.label, None, formula, role)
    if target and target.kind == "member" and target.arguments[0].kind == "name":
        return Declaration(target.label, target.arguments[0].label, formula, role)
    if target and target.kind == "apply" and target.label.isidentifier() and role == "definition":
        arguments = tuple(dict.fromkeys(part.label for part in target.arguments if part.kind == "name"))
        if not 0 < len(arguments) == len(target.arguments):
            raise InputError(
                f'{formula.place}: the arguments in "{key}" must be different names, as in E(z).'
            )
        return Declaration(target.label, None, formula, role, arguments)
    if target and target.kind == "member":
        raise InputError(
            f'{formula.place}: "{key}" is one group, but a key declares all of them: {target.label}[column]. '
            f'To treat one differently, use where(column == "{target.arguments[0].label}", ..., ...).'
        )
    raise InputError(
        f'{formula.place}: "{key}" cannot be a name. Use letters, digits and underscores, as in tau_1, '
        "or A[sample] for one value per group of a column."
    )


def declarations(entries: Mapping[str, Entry], role: Role = "derived value") -> dict[str, Declaration]:
    found: dict[str, Declaration] = {}
    for key, formula in entries.items():
        declaration = declare(key, formula, role)
        if found.setdefault(declaration.name, declaration) is not declaration:
            raise InputError(f'{formula.place}: "{declaration.name}" is declared twice. Remove one.')
    return found
