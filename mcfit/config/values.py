"""A config as a tree whose nodes know where they were typed, and checked access to their values."""

import math
import os
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from mcfit.config.settings import Entry
from mcfit.errors import InputError, listing, suggestion
from mcfit.limits import MAX_CONFIG_NESTING, MAX_CONFIG_VALUES

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Node(NamedTuple):
    value: "dict[str, Node] | list[Node] | str | float | None"
    place: str
    key: str  # what messages call it

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")

    def must_be(self, expected: str, advice: str = "") -> InputError:
        subject = f'"{self.key}"' if self.key else "the config"
        return self.error(f"{subject} must be {expected}, not {self._shown()}.{advice}")

    def _shown(self) -> str:
        if isinstance(self.value, dict | list):
            return "a mapping" if isinstance(self.value, dict) else "a list"
        text = "" if self.value is None else str(self.value).strip()
        return f'"{text if len(text) <= 60 else text[:57] + "..."}"' if text else "empty"

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        return [child.plain() for child in self.value] if isinstance(self.value, list) else self.value

    def text(self, expected: str = "text") -> str:
        if isinstance(self.value, dict | list):
            raise self.must_be(expected, " If it is text, put it in quotes.")
        if self.value is None or not str(self.value).strip():
            raise self.must_be(expected)
        return str(self.value).lower() if isinstance(self.value, bool) else str(self.value).strip()

    def entry(self, expected: str = "a formula") -> Entry:
        return Entry(self.text(expected), self.place)

    def number(self, expected: str = "a number", infinite: bool = False) -> float:
        text = self.text(expected).replace("−", "-")
        try:
            number = float(re.sub(r"(?i)\.(?=inf$)", "", text))  # YAML spells it .inf
        except ValueError:
            advice = " Write numbers with a decimal point and no commas." if "," in text else ""
            raise self.must_be(expected, advice) from None
        if math.isnan(number) or (math.isinf(number) and not infinite):
            raise self.must_be(expected)
        return number

    def positive(self, infinite: bool = False) -> float:
        number = self.number("a number above 0", infinite)
        if number <= 0:
            raise self.must_be("a number above 0")
        return number

    def whole(self, least: int) -> int:
        expected = f"a whole number, {least} or more"
        number = self.number(expected)
        if number < least or not number.is_integer():
            raise self.must_be(expected)
        digits = self.text().lstrip("0")
        return int(digits) if digits.isdecimal() else int(number)  # a long seed keeps every digit

    def flag(self) -> bool:
        word = self.text("true or false").lower()
        if word not in _FLAGS:
            raise self.must_be("true or false")
        return _FLAGS[word]

    def choice(self, *choices: str) -> str:
        expected = f"{', '.join(choices[:-1])} or {choices[-1]}"
        word = fold(self.text(expected))
        if word not in choices:
            raise self.must_be(expected, suggestion(word, choices))
        return word

    def items(self) -> "list[Node]":
        """Return a list's items; a single value stands for a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def mapping(self) -> "dict[str, Node]":
        if isinstance(self.value, dict):
            return self.value
        raise self.must_be(
            "a mapping", ' Write one "name: value" on each line, with a space after the colon.'
        )

    def fields(self, known: Collection[str], homes: Mapping[str, str] | None = None) -> "dict[str, Node]":
        """Return the keys that have values. `homes` says where keys that are often misplaced belong."""
        fields: dict[str, Node] = {}
        for typed, child in self.mapping().items():
            key = fold(typed)
            if key not in known:
                raise child.error(f'unknown key "{typed}"' + self._advice(key, known, homes or {}))
            if key in fields:
                raise repeated(typed, child, fields[key])
            fields[key] = child
        return {key: child for key, child in fields.items() if child.value is not None}

    def _advice(self, key: str, known: Collection[str], homes: Mapping[str, str]) -> str:
        within = f' in "{self.key}".' if self.key else "."
        if key in homes:
            return f"{within} {homes[key]}"
        return within + (suggestion(key, known) or f" The keys are {listing(known, len(known))}.")


def fold(key: str) -> str:
    """Spell a fixed key or choice the one way: "Max-Seconds" is "max_seconds"."""
    return re.sub(r"[- ]", "_", key.lower())


def repeated(key: str, second: Node, first: Node) -> InputError:
    return second.error(f'"{key}" is given twice; the first is at {first.place}. Remove one.')


class Budget:
    """Stops a tree from growing without end, through aliases or through objects that hold themselves."""

    def __init__(self) -> None:
        self._values = 0

    def spend(self, place: str, depth: int) -> None:
        self._values += 1
        if depth > MAX_CONFIG_NESTING:
            raise too_deep(place)
        if self._values > MAX_CONFIG_VALUES:
            raise InputError(
                f"{place}: with its aliases expanded, the config has over {MAX_CONFIG_VALUES:,} values."
            )


def too_deep(place: str) -> InputError:
    return InputError(
        f"{place}: the config is nested over {MAX_CONFIG_NESTING} levels deep, or contains itself."
    )


def from_python(mapping: Mapping[Any, Any], name: str) -> Node:
    """Return the tree of a mapping, whose places are dotted keys."""
    budget = Budget()

    def convert(value: Any, path: tuple[str, ...]) -> Node:
        budget.spend(name, len(path))
        place, key = (f"{name}, {'.'.join(path)}", path[-1]) if path else (name, "")
        if hasattr(value, "tolist"):  # NumPy's numbers and arrays
            value = value.tolist()
        if isinstance(value, Mapping):
            return Node(
                {str(part): convert(item, (*path, str(part))) for part, item in value.items()}, place, key
            )
        if isinstance(value, list | tuple):
            items = [convert(item, (*path, str(index))) for index, item in enumerate(value, 1)]
            return Node([item._replace(key=key) for item in items], place, key)
        if isinstance(value, os.PathLike) or (isinstance(value, float) and not math.isfinite(value)):
            value = str(value)  # JSON has neither
        if value is not None and not isinstance(value, str | int | float):
            raise InputError(
                f"{place}: expected text, a number, a list or a mapping, not {type(value).__name__}."
            )
        return Node(value, place, key)

    return convert(mapping, ())
