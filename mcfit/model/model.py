"""A config bound to its data: parameters, priors, datasets, constraints and derived values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.config.settings import Config, Entry, Value
from mcfit.errors import InputError, listing, suggestion
from mcfit.formula.parser import parse, unquoted
from mcfit.formula.tree import ZERO, Family, Node, number, parameters_in
from mcfit.limits import MAX_PARAMETERS
from mcfit.model.binding.names import CONSTANTS, Declaration, Names, Uses, declarations
from mcfit.model.binding.scope import Runtime, Scope, Symbols, built_in_arguments
from mcfit.model.dataset import Data, Dataset, bind_dataset
from mcfit.model.distributions import PRIORS
from mcfit.model.frame import Frame, columns_of, finest_column, frame_for, frames_covering, group_labels
from mcfit.model.priors.prior import Prior
from mcfit.model.shapes import SHAPES
from mcfit.tables.table import Table, find_column

if TYPE_CHECKING:
    from mcfit.model.python.call import PythonCall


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


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A config bound to its data."""

    config: Config  # as the user gave it; `symbols.names` has the defaults too
    symbols: Symbols
    names: tuple[str, ...]  # of the values in a point
    priors: list[Prior]
    datasets: list[Dataset]
    constraints: list[Node]
    derived: tuple[Quantity, ...]
    plot_x: Node | None
    plot_group: str | None
    components: Mapping[str, Node]
    subtracted: Mapping[str, Node]

    def with_runtime(self, **changes: Any) -> "Model":
        """Bind the same model again, with some fields of its `Runtime` changed."""
        if (runtime := self.symbols.runtime._replace(**changes)) == self.symbols.runtime:
            return self
        return bind_model(self.config, self.symbols.names, [each.data for each in self.datasets], runtime)

    @property
    def tables(self) -> list[Table]:
        return [dataset.frame.table for dataset in self.datasets if dataset.has_data]

    @property
    def scope(self) -> Scope:
        return Scope(self.symbols, self.tables)

    @property
    def fixed(self) -> dict[str, Entry]:
        return {name: each.formula for name, each in self.symbols.names.of("fixed value").items()}

    @property
    def plotted(self) -> list[Node]:
        return [*self.components.values(), *self.subtracted.values(), *filter(None, [self.plot_x])]

    @property
    def trees(self) -> list[Node]:
        parts: list[Prior | Dataset] = [*self.priors, *self.datasets]
        fitted = [tree for part in parts for tree in part.trees]
        return [*fitted, *(each.tree for each in self.derived), *self.constraints, *self.plotted]

    @cached_property
    def uses(self) -> Uses:
        """The names in all its formulas. Even a definition that nothing uses must find its columns."""
        names = self.symbols.names
        formulas = (Node("name", name) for name, each in names.declared.items() if each.role != "parameter")
        return names.in_model() | names.uses(*formulas, hidden=["model"])

    @property
    def columns(self) -> tuple[set[str], set[str]]:
        """The columns that it reads as numbers, and as labels, if only for a constant such as mean(x)."""
        numeric, labelled = columns_of(*self.trees)
        numeric |= {self._header(name) for name in (*self.uses.values, *self.uses.variables)}
        labelled |= {self._header(name) for name in self.uses.labels}
        return numeric - {""}, labelled - {""}

    @property
    def other_case(self) -> dict[str, str]:
        """The names that were taken for a header that is spelled differently."""
        return {
            name: header for name in self.uses.columns if (header := self._header(name)) not in ("", name)
        }

    def _header(self, name: str) -> str:
        header = find_column(self.tables, name) or ""
        return header if header == name or name not in (*CONSTANTS, "model") else ""

    def with_events_of(self, table: Table) -> "Model":
        """Take the events that rows list, such as doses, from this table if it has the columns for them."""
        needed = self.symbols.names.uses_of(*(event.when for event in self.config.events)).columns
        return self.with_runtime(events=table) if needed and all(map(table.find, needed)) else self

    def check_times(self, trees: Sequence[Node], frame: Frame) -> None:
        """Refuse rows at which the trees need a state before its differential equations start."""
        if states := self.symbols.names.of("state"):
            from mcfit.model.odes.states import check_times

            check_times(trees, frame, time=states.popitem()[1].arguments[0])

    def scope_of_results(self, tables: Sequence[Table] | None = None, curve: Node | None = None) -> Scope:
        """Return the scope that also has the derived values and `model`: by default, the only one."""
        tables = self.tables if tables is None else tables
        curve = curve or self._only_curve
        taken = {*self.symbols.names.declared, *(name for table in self.tables for name in table.names)}
        known = {"model": curve} if curve and "model" not in taken else {}
        known |= {quantity.name: quantity.tree for quantity in self.derived}
        return Scope(
            self.symbols, tables, known, {quantity.name: quantity.column for quantity in self.derived}
        )

    @property
    def _only_curve(self) -> Node | None:
        first = self.datasets[0]
        return (first.complex_model or first.model) if len(self.config.datasets) == 1 else None

    def with_derived(self, declaration: Declaration) -> "Model":
        """Add a derived value, which may use those before it."""
        name, key, formula = declaration[:3]
        if name in self.symbols.parameters or any(name == quantity.name for quantity in self.derived):
            raise InputError(f'{formula.place}: the name "{name}" is taken. Choose another.')
        tree = self.scope_of_results().formula(formula)
        column = self.scope.label_column(key, formula.place) if key else finest_column(tree)
        return replace(
            self, derived=(*self.derived, Quantity(name, tree, column, self.tables, formula.place))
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
    def python_calls(self) -> "list[PythonCall]":
        """Those that can run. `uses.functions` names them all, even in a model restored without its code."""
        if not self.uses.functions:
            return []
        from mcfit.model.python.call import python_calls_in

        return python_calls_in(self.trees)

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
            if key in (prior.name, prior.key):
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


def bind_model(config: Config, names: Names, data: Sequence[Data], runtime: Runtime) -> Model:
    """Give every name its meaning, without looking at the rows. `names` and `data` have the defaults."""
    tables = [part.table for part in data if part.table is not None]
    _check_distinct(names, tables)
    parameters, reported = _lay_out(Scope(Symbols(names), tables))
    whole = {part.table: part.whole or part.table for part in data if part.table is not None}
    symbols = Symbols(names, runtime, parameters, whole_tables=whole)
    scope = Scope(symbols, tables)
    fixed = {name: _fixed_value(each, scope) for name, each in names.of("fixed value").items()}
    symbols = symbols._replace(fixed=fixed)
    scope, periodic = Scope(symbols, tables), Scope(symbols, tables, wraps_angles=True)
    plot = config.plot
    model = Model(
        config,
        symbols,
        reported,
        priors=[
            Prior(name, leaf, names.declared[name].formula, periodic) for name, leaf in parameters.items()
        ],
        datasets=[bind_dataset(part, symbols) for part in data],
        constraints=[_condition(entry, periodic) for entry in config.constraints],
        derived=(),
        plot_x=scope.formula(plot.x) if plot.x else None,
        plot_group=scope.label_column(unquoted(plot.group.text), plot.group.place) if plot.group else None,
        components={entry.text: scope.formula(entry) for entry in plot.components},
        subtracted={entry.text: scope.formula(entry) for entry in plot.subtract},
    )
    for declaration in names.derived.values():
        model = model.with_derived(declaration)
    _check_used(model)
    return model


def _check_distinct(names: Names, tables: Sequence[Table]) -> None:
    for table in tables:
        for name in (name for name in table.names if name in names.declared and name != "row"):
            formula, role = names.declared[name][2:4]
            raise InputError(
                f'{formula.place}: "{name}" is both a {role} and a column of {table.source}. Rename one.'
            )


def _lay_out(scope: Scope) -> tuple[dict[str, Node], tuple[str, ...]]:
    """Give each parameter its place in a point. Return its leaf, and the name of each place."""
    leaves: dict[str, Node] = {}
    reported: list[str] = []
    for name, declaration in scope.symbols.names.of("parameter").items():
        leaves[name], labels, place = Node("parameter", len(reported)), None, declaration.formula.place
        if declaration.column:
            column = scope.label_column(declaration.column, place)
            labels = group_labels(scope.tables, column)
            leaves[name] = Node("grouped", Family(name, column, labels, len(reported)))
        reported += member_names(name, labels)
        if len(reported) > MAX_PARAMETERS:
            raise InputError(
                f'{place}: with "{name}" there are {len(reported):,} parameters, and the limit is '
                f'{MAX_PARAMETERS:,}. To fit groups separately, use "mcfit batch --by COLUMN".'
            )
    return leaves, tuple(reported)


def _fixed_value(declaration: Declaration, scope: Scope) -> Node:
    formula = declaration.formula
    tree = parse(*formula)
    word = tree.label if tree.kind in ("name", "apply") and tree.label.isidentifier() else ""
    try:
        value = scope.formula(formula)
    except InputError:
        # Unless a real function failed, the likeliest slip is in the name of a prior.
        if not word or (tree.arguments and word.lower() in built_in_arguments().keys() - SHAPES.keys()):
            raise
        value = number(math.nan)
    if value.kind != "number" or not math.isfinite(value.label):
        hint = ' Did you mean "normal"?' if word.lower().startswith("gauss") else suggestion(word, PRIORS)
        remedy = (
            f" Write {declaration.name}: uniform(low, high), or put a formula under define. "
            '"mcfit models" lists the priors.'
        )
        raise InputError(
            f'{formula.place}: "{formula.text}" is neither a prior nor a number.{hint or remedy}'
        )
    return value


def _condition(formula: Entry, scope: Scope) -> Node:
    tree = scope.formula(formula)
    if not (tree.by_point and tree.function.is_condition and tree.function.jumps):
        raise InputError(
            f"{formula.place}: a constraint is an inequality on the parameters, such as tau1 < tau2. "
            "To make two parameters equal, use one name, or define one by the other."
        )
    return tree


def _check_used(model: Model) -> None:
    """Refuse a prior that no formula uses, and a mistake in a definition that none does."""
    names = model.symbols.names
    filters = [settings.data.where for settings in model.config.datasets if settings.data]
    fixed = [each.formula for each in names.of("fixed value").values()]
    used = (names.in_model() | names.uses_of(*filters, *fixed)).declared
    if (states := names.of("state")) and states.keys().isdisjoint(used):
        name, declaration = next(iter(states.items()))
        raise InputError(
            f"{declaration.formula.place}: no formula uses a state of odes. Write one in the model, "
            f'as in "y = {name}".'
        )
    for name, declaration in declarations(model.config.priors).items():
        if name not in used:
            raise InputError(
                f'{declaration.formula.place}: no formula uses "{name}". Remove its prior, or use it.'
                + suggestion(name, sorted(model.other_case))
            )
    if not model.names:
        raise InputError(
            f"{model.config.source}: there is nothing to fit. Give a parameter a prior under priors."
        )
    for name, declaration in names.of("definition").items():
        if name not in used:
            anything = {key: Node("stand_in", key) for key in declaration.arguments}
            model.scope.knowing({"model": ZERO, **anything}).bind_complex(
                parse(*declaration.formula), declaration.formula.place
            )
