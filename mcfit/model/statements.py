"""A config's formulas, parsed but not yet given a meaning."""

from collections.abc import Iterator
from typing import NamedTuple

from mcfit.errors import InputError
from mcfit.formula.parser import parse
from mcfit.formula.tree import Node, walk
from mcfit.inputs.settings import Config, DatasetSettings, Entry
from mcfit.model.distributions import PRIORS


class Declaration(NamedTuple):
    """`name: formula` or `name[column]: formula`."""

    name: str
    column: str | None
    formula: Entry


def declare(key: str, formula: Entry) -> Declaration:
    try:
        target = parse(key)
    except InputError:
        target = None
    if target and target.kind == "name":
        return Declaration(target.label, None, formula)
    if target and target.kind == "member" and target.arguments[0].kind == "name":
        return Declaration(target.label, target.arguments[0].label, formula)
    raise InputError(
        f'{formula.place}: "{key}" cannot be a name. Use letters, digits and underscores, as in tau_1, '
        "or A[sample] for one value per group of a column."
    )


def declarations(entries: dict[str, Entry]) -> dict[str, Declaration]:
    found: dict[str, Declaration] = {}
    for key, formula in entries.items():
        declaration = declare(key, formula)
        if found.setdefault(declaration.name, declaration) is not declaration:
            raise InputError(f'{formula.place}: "{declaration.name}" is declared twice. Remove one.')
    return found


def is_distribution(formula: Entry) -> bool:
    tree = parse(*formula)
    return tree.kind in ("name", "apply") and tree.label.lower() in PRIORS


def _entries(value: object) -> Iterator[Entry]:
    if isinstance(value, Entry):
        yield value
    elif isinstance(value, dict | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _entries(part)


def likely_columns(config: Config, dataset: DatasetSettings) -> set[str]:
    """Return the names that are neither parameters nor definitions, as a hint for finding the table."""
    noise = dataset.noise and dataset.noise._replace(covariance=None)
    sides = [
        Entry(side, entry.place)
        for entry in _entries((dataset.model, dataset.log_likelihood, noise, config.define))
        for side in entry.text.split("=", 1 if entry is dataset.model else 0)
    ]
    names: set[str] = set()
    for side in sides:
        try:
            names |= {node.label for node in walk(parse(*side)) if node.kind == "name"}
        except InputError:
            continue  # reported, in full, when the formula is bound
    return names - {*declarations(config.priors), *config.define, "pi", "inf", "model", "poisson"}


def split_call(tree: Node) -> tuple[list[Node], dict[str, Node]]:
    """Return a call's positional and keyword arguments."""
    keywords = {part.label: part.arguments[0] for part in tree.arguments if part.kind == "keyword"}
    return [part for part in tree.arguments if part.kind != "keyword"], keywords


def match_arguments(
    tree: Node, names: tuple[str, ...], place: str, optional: tuple[str, ...] = ()
) -> dict[str, Node]:
    """Name each argument of a call, as Python would."""
    positional, keywords = split_call(tree)
    given = dict(zip(names, positional, strict=False)) | keywords
    if len(given) != len(tree.arguments) or not set(names) <= set(given) <= {*names, *optional}:
        usage = f"{tree.label}({', '.join(names)})" if names else tree.label
        extras = f", optionally with {' and '.join(f'{name}=' for name in optional)}" if optional else ""
        raise InputError(f'{place}: the arguments of "{tree.label}" do not fit. Write {usage}{extras}.')
    return given
