"""A config's values as they were given, and the readers that check them.

A reader is a function from a `RawValue` to a checked value. `settings.py` gives one to each key.
"""

import math
import os
import re
from collections.abc import Callable, Collection, Mapping, Sized
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mcfit.errors import InputError, listing, suggestion
from mcfit.files.reading import drop_zero_width
from mcfit.limits import MAX_ITERATIONS

Checked = TypeVar("Checked")
Reader = Callable[["RawValue"], Checked]

_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# What double quotes make of a backslash before these characters, in YAML and in Python.
_AS_TYPED = str.maketrans(
    {
        escape: f"\\{letter}"
        for escape, letter in zip("\0\a\b\t\n\v\f\r\x1b\x85\u2028\u2029", "0abtnvfreNLP", strict=True)
    }
)


class Entry(NamedTuple):
    text: str
    place: str  # such as "fit.yaml, line 4", to begin an error message


class Value(NamedTuple):
    number: float
    place: str


class RawValue(NamedTuple):
    """A value from YAML, whose parts are raw values too, or from Python, whose parts are wrapped on use."""

    value: Any
    place: str
    key: str = ""  # what messages call it
    folder: Path = Path()  # where a file's name starts from
    overrides: tuple[tuple[tuple[str, ...], "RawValue"], ...] = ()  # new values, by the keys below this one

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")

    def must_be(self, expected: str, advice: str = "") -> InputError:
        subject = f'"{self.key}"' if self.key else "the config"
        return self.error(f"{subject} must be {expected}, not {self._shown()}.{advice}")

    def _shown(self) -> str:
        if isinstance(self.value, Mapping | list | tuple):
            return "a mapping" if isinstance(self.value, Mapping) else "a list"
        text = "" if self.value is None else str(self.value).strip()
        return f'"{text if len(text) <= 60 else text[:57] + "..."}"' if text else "empty"

    def overridden(self, keys: tuple[str, ...], value: "RawValue") -> "RawValue":
        """Note a change, to be made once a reader has said what kind of value this is."""
        return self._replace(overrides=(*self.overrides, (keys, value)))

    @property
    def is_given(self) -> bool:
        return self.value is not None or bool(self.overrides)

    def python(self) -> Any:
        """Return a value that has no keys under it, with NumPy's numbers and arrays as Python's."""
        if self.overrides:
            raise self.overrides[0][1].error(f'"{self.key}" has no keys under it. Set it as a whole.')
        return self.value.tolist() if hasattr(self.value, "tolist") else self.value

    def text(self, expected: str = "text") -> str:
        """Return a name, a formula or a number, in which what cannot be seen has no meaning."""
        return drop_zero_width(self.literal(expected)).strip()

    def literal(self, expected: str) -> str:
        value = self.python()
        if callable(value):
            raise self.error(
                f'"{self.key}" must be {expected}, as a chain cannot store a function. Only a single '
                '"model" may be one. Elsewhere, put it in a file, and call it as file.py:function(...).'
            )
        if isinstance(value, Mapping | list | tuple):
            raise self.must_be(expected, " If it is text, put it in quotes.")
        if not isinstance(value, str | int | float | os.PathLike) or not drop_zero_width(str(value)).strip():
            raise self.must_be(expected)
        return str(value).lower() if isinstance(value, bool) else str(value).strip()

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

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, list | tuple | range) or getattr(self.value, "ndim", 0) > 0

    def items(self) -> "list[RawValue]":
        """Return a list's items; a single value stands for a list of one."""
        if not self.is_list:
            return [self]
        return [self._part(item, str(at))._replace(key=self.key) for at, item in enumerate(self.python(), 1)]

    def formulas(self) -> "list[RawValue]":
        """Return a list's items. YAML parts [max(a, b)] at the comma, so an unclosed one takes the next."""
        items: list[RawValue] = []
        for item in self.items():
            last = items[-1].value if items and isinstance(items[-1].value, str) else ""
            bare = re.sub(r"""`[^`]*`|"[^"]*"|'[^']*'""", "", last)
            if bare.count("(") > bare.count(")"):
                items[-1] = items[-1]._replace(value=f"{last}, {item.text()}")
            else:
                items.append(item)
        return items

    def _part(self, value: Any, key: str) -> "RawValue":
        if isinstance(value, RawValue):
            return value
        return RawValue(value, f"{self.place}{'.' if self.key else ', '}{key}", key, self.folder)

    def mapping(self, spelling: Callable[[str], str] = str) -> "dict[str, RawValue]":
        """Return the parts by their keys. An override changes the key that has the same `spelling`."""
        if not (isinstance(self.value, Mapping) or (self.value is None and self.overrides)):
            advice = ' Write one "name: value" on each line, with a space after the colon.'
            raise self.must_be("a mapping", advice)
        pairs = ((drop_zero_width(str(key)), value) for key, value in (self.value or {}).items())
        parts = {key: self._part(value, key) for key, value in pairs}
        for (typed, *below), new in self.overrides:
            key = next((key for key in parts if spelling(key) == spelling(typed)), typed)
            if below and (key in parts or new.is_given):
                parts[key] = parts.get(key, RawValue(None, new.place, key)).overridden(tuple(below), new)
            elif new.is_given:
                parts[key] = new
            else:
                parts.pop(key, None)
        return parts

    def fields(self, known: Collection[str], hints: Mapping[str, str] = {}) -> "dict[str, RawValue]":
        """Return the fixed keys that have values. `hints` is advice on keys that are often tried."""
        fields: dict[str, RawValue] = {}
        for typed, part in self.mapping(fold).items():
            key = fold(typed)
            if key not in known:
                within = f' in "{self.key}"' if self.key else ""
                advice = f" {hints[key]}" if key in hints else suggestion(key, known)
                advice = advice or f" The keys are {listing(known, len(known))}."
                raise part.error(f'unknown key "{typed}"{within}.{advice}')
            if key in fields:
                raise repeated(typed, part, fields[key])
            fields[key] = part
        return {key: part for key, part in fields.items() if part.is_given}


def fold(key: str) -> str:
    """Spell a fixed key or choice the one way: "Max-Seconds" is "max_seconds"."""
    return re.sub(r"[- ]", "_", key.lower())


def repeated(key: str, second: RawValue, first: RawValue) -> InputError:
    return second.error(f'"{key}" is given twice; the first is at {first.place}. Remove one.')


# Readers of single values


def text(raw: RawValue) -> str:
    return raw.text()


def formula(expected: str = "a formula") -> Reader[Entry]:
    return lambda raw: Entry(raw.text(expected), raw.place)


def formulas(expected: str) -> Reader[tuple[Entry, ...]]:
    return lambda raw: tuple(map(formula(expected), raw.formulas()))


def label(raw: RawValue) -> str:
    return raw.literal("text")


def equation(raw: RawValue) -> Entry:
    """Read a model. R writes "y ~" or "y <-" for "y =", Excel begins with "=", and MATLAB ends with ";"."""
    text = raw.text("a formula").removeprefix("=").removesuffix(";").strip()
    left = r"""^((?:`[^`]*`|[^`"'=~])+?)\s*~(?!=)\s*|^(\w+|`[^`]*`)\s*<-\s*(?!.*[^<>=!]=[^=])"""
    return Entry(re.sub(left, lambda found: f"{found[1] or found[2]} = ", text), raw.place)


def any_number(raw: RawValue) -> float:
    return raw.number()


def positive(infinite: bool = False) -> Reader[float]:
    def read(raw: RawValue) -> float:
        if (value := raw.number("a number above 0", infinite)) <= 0:
            raise raw.must_be("a number above 0")
        return value

    return read


def with_place(reader: Reader[float]) -> Reader[Value]:
    return lambda raw: Value(reader(raw), raw.place)


def whole(least: int, most: float = MAX_ITERATIONS) -> Reader[int]:
    def read(raw: RawValue) -> int:
        expected = f"a whole number, {least} or more"
        value = raw.number(expected)
        if value < least or not value.is_integer():
            raise raw.must_be(expected)
        if value > most:
            raise raw.must_be(f"within the limit of {most:,}")
        digits = raw.text().lstrip("0")
        return int(digits) if digits.isdecimal() else int(value)  # a long seed keeps every digit

    return read


def flag(raw: RawValue) -> bool:
    word = raw.text("true or false").lower()
    if word not in _FLAGS:
        raise raw.must_be("true or false")
    return _FLAGS[word]


def choice(*choices: str) -> Reader[str]:
    def read(raw: RawValue) -> str:
        expected = f"{', '.join(choices[:-1])} or {choices[-1]}"
        word = fold(raw.text(expected))
        if word not in choices:
            raise raw.must_be(expected, suggestion(word, choices))
        return word

    return read


class InMemory(str):
    """Data from Python, in the place of a file's name. As text, it is what messages call the data."""

    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)  # a config that goes to another process leaves the data behind


def file_names(raw: RawValue) -> str | tuple[str, ...]:
    """Read one file, a list of them, or data in their place."""
    is_list = isinstance(raw.value, list | tuple) and raw.value
    if is_list and all(isinstance(item.value, str | os.PathLike) for item in raw.items()):
        return listed(file_name)(raw)
    return file_name(raw)


def file_name(raw: RawValue) -> str:
    """Return the name by which a file is opened; "-" is standard input."""
    if isinstance(raw.value, Sized) and not isinstance(raw.value, str):
        if not len(raw.value):
            raise raw.error(f'"{raw.key}" is empty. Give a file, or data that have rows.')
        data = InMemory(raw.place if "datasets" in raw.place else f"the {raw.key.replace('file', 'data')}")
        data.value = _unwrapped(raw.value)
        return data
    name = raw.literal("a file name")
    if name == "-":
        return name
    if not os.path.lexists(raw.folder / name):
        # A config that was written on Windows has names such as "new\table.csv".
        name = drop_zero_width(name).translate(_AS_TYPED).replace("\\", "/")
    # Unlike Path's method, this leaves a name such as "~old.csv" alone.
    path = raw.folder / os.path.expanduser(name)  # noqa: PTH111
    direct = Path(os.path.normpath(path))  # configs/../data.csv is data.csv, unless configs is a link
    with suppress(OSError, ValueError):
        if direct.name == path.name and direct.parent.samefile(path.parent):
            path = direct
    return "./-" if path == Path("-") else str(path)


def _unwrapped(value: Any) -> Any:
    if isinstance(value, RawValue):
        return _unwrapped(value.value)
    if isinstance(value, dict):
        return {key: _unwrapped(part) for key, part in value.items()}
    is_yaml = isinstance(value, list) and value and isinstance(value[0], RawValue)
    return list(map(_unwrapped, value)) if is_yaml else value


# Readers of lists and mappings


def listed(reader: Reader[Checked]) -> Reader[tuple[Checked, ...]]:
    return lambda raw: tuple(map(reader, raw.items()))


def named(reader: Reader[Checked]) -> Reader[dict[str, Checked]]:
    """Read a mapping whose keys are the user's own names."""
    return lambda raw: {name: reader(part) for name, part in raw.mapping().items()}


class Section(NamedTuple):
    """Reads a mapping of fixed keys into the class of settings that declares them."""

    kind: type
    short_for: str = ""  # the key that a single value stands for, as in "data: FILE"
    without: tuple[str, ...] = ()  # keys of the class that have no meaning here

    @property
    def known(self) -> list[str]:
        return [key for key in keys_of(self.kind) if key not in self.without]

    def __call__(self, raw: RawValue) -> Any:
        if self.short_for and raw.value is not None and not self._has_keys(raw):
            raw = raw._replace(value={self.short_for: raw._replace(overrides=())})
        return build(self.kind, raw, raw.fields(self.known))

    def _has_keys(self, raw: RawValue) -> bool:
        """A mapping may also be the data themselves: columns under their names."""
        if not isinstance(raw.value, Mapping):
            return False
        parts = raw._replace(overrides=()).mapping()
        are_columns = self.short_for == "file" and all(part.is_list for part in parts.values())
        return not are_columns or set(map(fold, parts)) <= set(self.known)


def keys_of(kind: type) -> dict[str, Reader[Any]]:
    """Return the keys that a class of settings declares, each with its reader."""
    hints = getattr(kind, "__annotations__", {})
    return {name: hint.__metadata__[0] for name, hint in hints.items() if hasattr(hint, "__metadata__")}


def build(kind: type[Checked], raw: RawValue, fields: dict[str, RawValue], **others: Any) -> Checked:
    """Make settings from their keys. The class's method `checked`, if any, has the rules between keys."""
    values = {key: read(fields[key]) for key, read in keys_of(kind).items() if key in fields}
    if "place" in kind.__annotations__:
        values["place"] = raw.place
    settings: Any = kind(**values, **others)
    return settings.checked(fields) if hasattr(settings, "checked") else settings
