"""A config's formulas, parsed but not yet given a meaning."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from mcfit.config.settings import Config, DatasetSettings, Entry
from mcfit.errors import InputError
from mcfit.formula.parser import parse, parse_equation
from mcfit.formula.tree import Node, walk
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
    if target and target.kind == "member":
        raise InputError(
            f'{formula.place}: "{key}" is one group, but a key declares all of them: {target.label}[column]. '
            f'To treat one differently, use where(column == "{target.arguments[0].label}", ..., ...).'
        )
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


def is_angle(formula: Entry) -> bool:
    """Whether a prior covers the whole circle. With bounds, `angle` is an ordinary uniform."""
    tree = parse(*formula)
    return is_distribution(formula) and tree.label.lower() == "angle" and not tree.arguments


def entries_in(value: object) -> Iterator[Entry]:
    if isinstance(value, Entry):
        yield value
    elif isinstance(value, dict | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from entries_in(part)


def names_in(*trees: Node | None) -> set[str]:
    return {node.label for node in walk(*filter(None, trees)) if node.kind in ("name", "member")}


def names_reached(formula: Entry, definitions: Mapping[str, Entry]) -> set[str]:
    """Return the names in a formula or equation, and in the definitions that it uses."""
    names = names_in(*parse_equation(*formula))
    unread = list(names)
    while unread:
        if definition := definitions.get(unread.pop()):
            more = names_in(parse(*definition)) - names
            names |= more
            unread += more
    return names


def formulas_of(entries: dict[str, Entry]) -> dict[str, Entry]:
    """Key each formula by its name alone, without any [column]."""
    return {name: declaration.formula for name, declaration in declarations(entries).items()}


def likely_columns(config: Config, dataset: DatasetSettings) -> set[str]:
    """Return the names that are neither parameters nor definitions, as a hint for finding the table."""
    noise = dataset.noise and dataset.noise._replace(covariance=None)
    names: set[str] = set()
    for entry in entries_in((dataset.model, dataset.log_likelihood, noise, config.define)):
        with suppress(InputError):  # reported, in full, when the formula is bound
            names |= names_in(*parse_equation(*entry))
    return names - {
        *declarations(config.priors),
        *declarations(config.define),
        "pi",
        "π",
        "inf",
        "model",
        "poisson",
    }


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
