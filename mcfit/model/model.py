"""A config bound to its data: parameters, priors, datasets, constraints and derived values."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.config.settings import Config, DatasetSettings, Entry, Value
from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.parser import parse
from mcfit.formula.tree import ZERO, Node, number, parameters_in
from mcfit.limits import MAX_PARAMETERS
from mcfit.model.dataset import Dataset
from mcfit.model.distributions import PRIORS
from mcfit.model.frame import Family, Frame
from mcfit.model.groups import finest_column, frame_for, frames_covering, group_labels
from mcfit.model.names import Declaration, declarations, formulas_of, is_angle, is_distribution, names_reached
from mcfit.model.priors import Prior
from mcfit.model.python_model import PythonCall
from mcfit.model.scope import CALLABLE_NAMES, Scope, SourceReader, Symbols
from mcfit.model.shapes import SHAPES
from mcfit.tables.table import Table


class Data(NamedTuple):
    """A dataset's settings, complete with defaults, and what was read for it."""

    settings: DatasetSettings
    table: Table | None
    covariance: FloatArray | None = None


class Quantity(NamedTuple):
    """A formula of the parameters: one value, or one per group."""

    name: str
    tree: Node
    column: str | None
    tables: Sequence[Table]
    place: str

    def frame(self) -> Frame:
        return frame_for(self.tables, self.column, [self.tree], self.place)

    @property
    def names(self) -> list[str]:
        return member_names(self.name, group_labels(self.tables, self.column) if self.column else None)

    def evaluate(self, points: FloatArray) -> FloatArray:
        """Return (point, member) values."""
        return self.frame().evaluate([self.tree], points)[0]


def member_names(name: str, labels: Sequence[str] | None) -> list[str]:
    return [name] if labels is None else [f"{name}[{label}]" for label in labels]


def _condition(formula: Entry, scope: Scope) -> Node:
    tree = scope.formula(formula)
    if not tree.by_point or tree.operation not in ("<", "<=", ">", ">=", "and", "or", "not"):
        raise InputError(
            f"{formula.place}: a constraint is an inequality on the parameters, such as tau1 < tau2. "
            "To make two parameters equal, use one name, or define one by the other."
        )
    return tree


class Model:
    def __init__(
        self, config: Config, priors: dict[str, Entry], data: Sequence[Data], read_source: SourceReader
    ) -> None:
        """`priors` are the config's, and the defaults. Without `read_source`, no code runs."""
        self.config = config
        self.tables = [part.table for part in data if part.table is not None]
        declared = declarations(priors)
        self.fixed = {
            name: entry.formula for name, entry in declared.items() if not is_distribution(entry.formula)
        }
        free = [entry for name, entry in declared.items() if name not in self.fixed]
        definitions = formulas_of(config.define)
        self._check_distinct(declared, definitions)
        self.symbols = Symbols(definitions | self.fixed, read_source)
        self.symbols.groups = {name: key for name, key, _ in declarations(config.define).values() if key}
        self.scope = Scope(self.symbols, self.tables)
        self.names = self._lay_out(free)
        # Bound once, so that mean(x) is the same number in every dataset.
        self.symbols.fixed = {name: self._fixed_value(name, formula) for name, formula in self.fixed.items()}
        periodic = Scope(self.symbols, self.tables, wraps_angles=True)
        leaves = self.symbols.parameters
        self.priors = [Prior(entry.name, leaves[entry.name], entry.formula, periodic) for entry in free]
        self.datasets = [Dataset(settings, self.symbols, table, matrix) for settings, table, matrix in data]
        self.constraints = [_condition(entry, periodic) for entry in config.constraints]
        self.derived: list[Quantity] = []
        for declaration in declarations(config.derived).values():
            self.derived.append(self.quantity(declaration))
        self.plot_x = self.scope.formula(config.plot.x) if config.plot.x else None
        group = config.plot.group
        self.plot_group = self.scope.label_column(group.text.strip("`"), group.place) if group else None
        self.components = {entry.text: self.scope.formula(entry) for entry in config.plot.components}
        self._check_used(declared)
        spare = self.scope.knowing(model=ZERO)
        for name, formula in definitions.items():
            if name not in self.symbols.used:
                spare.formula(formula)

    def _check_distinct(self, priors: Mapping[str, Declaration], definitions: Mapping[str, Entry]) -> None:
        entries = [(name, "a parameter", entry.formula) for name, entry in priors.items()]
        entries += [(name, "a definition", formula) for name, formula in definitions.items()]
        roles = {
            name: f"a column of {table.source}"
            for table in self.tables
            for name in table.names
            if name != "row"
        }
        for name, role, formula in entries:
            if name in roles:
                raise InputError(f'{formula.place}: "{name}" is both {role} and {roles[name]}. Rename one.')
            roles[name] = role

    def _lay_out(self, free: Sequence[Declaration]) -> tuple[str, ...]:
        names: list[str] = []
        for name, key, formula in free:
            labels = None
            if is_angle(formula):
                self.symbols.angles.add(name)
            self.symbols.parameters[name] = Node("parameter", len(names))
            if key:
                column = self.scope.label_column(key, formula.place)
                labels = group_labels(self.tables, column)
                self.symbols.parameters[name] = Node("grouped", Family(name, column, labels, len(names)))
            names += member_names(name, labels)
            if len(names) > MAX_PARAMETERS:
                raise InputError(
                    f'{formula.place}: with "{name}" there are {len(names):,} parameters, and the limit is '
                    f'{MAX_PARAMETERS:,}. To fit groups separately, use "mcfit batch --by COLUMN".'
                )
        return tuple(names)

    def _fixed_value(self, name: str, formula: Entry) -> Node:
        tree = parse(*formula)
        word = tree.label if tree.kind in ("name", "apply") and tree.label.isidentifier() else ""
        try:
            value = self.scope.formula(formula)
        except InputError:
            # Unless a real function failed, the likeliest slip is in the name of a prior.
            if not word or (tree.arguments and word.lower() in CALLABLE_NAMES and word.lower() not in SHAPES):
                raise
            value = number(math.nan)
        if value.kind != "number" or not math.isfinite(value.label):
            hint = ' Did you mean "normal"?' if word.lower().startswith("gauss") else suggestion(word, PRIORS)
            remedy = (
                f" Write {name}: uniform(low, high), or put a formula under define. "
                '"mcfit models" lists the priors.'
            )
            raise InputError(
                f'{formula.place}: "{formula.text}" is neither a prior nor a number.{hint or remedy}'
            )
        return value

    def quantity(self, declaration: Declaration) -> Quantity:
        """Bind a derived value, which may use those before it."""
        name, key, formula = declaration
        earlier = {quantity.name: quantity.tree for quantity in self.derived}
        self.symbols.groups |= {
            quantity.name: quantity.column for quantity in self.derived if quantity.column
        }
        if name in self.symbols.parameters or name in earlier:
            raise InputError(f'{formula.place}: the name "{name}" is taken. Choose another.')
        tree = self.scope.knowing(**earlier).formula(formula)
        column = self.scope.label_column(key, formula.place) if key else finest_column(tree)
        return Quantity(name, tree, column, self.tables, formula.place)

    def _check_used(self, declared: Mapping[str, Declaration]) -> None:
        used = set(self.symbols.used)
        for settings in self.config.datasets:
            if settings.data and settings.data.where:
                used |= names_reached(settings.data.where, self.symbols.definitions)
        for name, declaration in declared.items():
            if name not in used:
                raise InputError(
                    f'{declaration.formula.place}: no formula uses "{name}". Remove its prior, or use it.'
                    + suggestion(name, sorted(self.symbols.other_case))
                )
        if not self.names:
            raise InputError(
                f"{self.config.source}: there is nothing to fit. Give a parameter a prior under priors."
            )

    @cached_property
    def drawing_order(self) -> list[Prior]:
        return self.in_drawing_order(self.priors)

    @staticmethod
    def in_drawing_order(priors: Sequence[Prior]) -> list[Prior]:
        """Put each prior after those that it depends on."""
        owners = {int(index): prior for prior in priors for index in prior.indices}

        def parents(prior: Prior) -> list[Prior]:
            leaves = parameters_in(*prior.trees)
            return [owners[leaf.label.first if leaf.kind == "grouped" else leaf.label] for leaf in leaves]

        try:
            return list(TopologicalSorter({prior: parents(prior) for prior in priors}).static_order())
        except CycleError as error:
            circle = error.args[1][:-1]
            raise InputError(
                f"{circle[0].place}: the priors of {listing(prior.name for prior in circle)} depend on "
                "themselves. Use constraints to relate parameters both ways."
            ) from None

    @cached_property
    def constraint_frames(self) -> list[tuple[Frame, Node]]:
        pairs = zip(self.constraints, self.config.constraints, strict=True)
        return [
            (frame, tree)
            for tree, entry in pairs
            for frame in frames_covering(self.tables, tree, entry.place)
        ]

    @property
    def python_calls(self) -> list[PythonCall]:
        calls = [function.evaluate for function in self.symbols.python_calls.values()]
        return [call for call in calls if isinstance(call, PythonCall)]

    def derive(self, points: FloatArray) -> tuple[list[str], FloatArray]:
        """Return the names of the derived values, and their (point, value) array."""
        names = [name for quantity in self.derived for name in quantity.names]
        return names, np.hstack([points[:, :0], *(quantity.evaluate(points) for quantity in self.derived)])

    def indices_of(self, key: str, place: str) -> list[int]:
        """Find a parameter by its reported name, or all the members of a family."""
        plain = key.replace('["', "[").replace('"]', "]")
        if plain in self.names:
            return [self.names.index(plain)]
        for prior in self.priors:
            if prior.leaf.kind == "grouped" and key in (
                prior.name,
                f"{prior.name}[{prior.leaf.label.column}]",
            ):
                return prior.indices.tolist()
        hint = " It is fixed by its prior." if key in self.fixed else suggestion(key, self.names)
        raise InputError(f'{place}: "{key}" is not a parameter.{hint}')

    def vector(self, values: Mapping[str, Value]) -> FloatArray:
        """Lay out values given by name, with NaN for the rest."""
        vector = np.full(len(self.names), np.nan)
        found = [(self.indices_of(key, place), value) for key, (value, place) in values.items()]
        for indices, value in sorted(found, key=lambda pair: -len(pair[0])):  # a member overrides its family
            vector[indices] = value
        return vector
