"""The keys that describe one data set: data, model, log_likelihood and noise."""

import os
import re
from contextlib import suppress
from pathlib import Path

from mcfit.config.settings import DatasetSettings, DataSource, Entry, NoiseSettings
from mcfit.config.values import Node

DATASET_KEYS = ("data", "model", "noise", "log_likelihood")
DATA_KEYS = (
    *("file", "columns", "where", "sheet", "after", "transpose"),
    *("delimiter", "decimal", "skip", "encoding", "dates"),
)
NOISE_KEYS = (
    "distribution",
    "covariance",
    "ar1",
    "ar1_by",
    "upper_limit",
    "lower_limit",
    "x_error",
    "x_jitter",
)
HOMES = {
    **dict.fromkeys(DATA_KEYS, 'It belongs under "data".'),
    **dict.fromkeys(NOISE_KEYS, 'It belongs under "noise".'),
}
_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";"} | dict.fromkeys(
    ("space", "spaces", "whitespace"), " "
)
_DECIMALS = {".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}


def read_dataset(name: str, node: Node, fields: dict[str, Node], folder: Path) -> DatasetSettings:
    if "log_likelihood" in fields:
        for key in ("model", "noise"):
            if key in fields:
                raise fields[key].error(f'"log_likelihood" takes the place of "{key}". Remove one of them.')
    elif "model" not in fields:
        raise node.error(
            'there is no "model". Add one, such as "model: y = a + b * x", or a "log_likelihood".'
        )
    unnamed = DataSource("", node.place) if "model" in fields else None
    return DatasetSettings(
        name,
        _data(fields["data"], folder) if "data" in fields else unnamed,
        optional_entry(fields, "model"),
        optional_entry(fields, "log_likelihood"),
        _noise(fields["noise"], folder) if "noise" in fields else None,
    )


def optional_entry(fields: dict[str, Node], key: str, expected: str = "a formula") -> Entry | None:
    return fields[key].entry(expected) if key in fields else None


def named(fields: dict[str, Node], key: str) -> dict[str, Node]:
    return fields[key].mapping() if key in fields else {}


def entries(fields: dict[str, Node], key: str, expected: str = "a formula") -> dict[str, Entry]:
    return {name: node.entry(expected) for name, node in named(fields, key).items()}


def _file(node: Node, folder: Path) -> str:
    name = node.text("a file name")
    if name == "-":
        return name
    if not os.path.lexists(folder / name):
        name = name.replace("\\", "/")  # a config written on Windows
    # Unlike Path's method, this leaves a name such as "~old.csv" alone.
    return str(_without_detours(folder / os.path.expanduser(name.replace("\0", ""))))  # noqa: PTH111


def _without_detours(path: Path) -> Path:
    """Write configs/../data.csv as data.csv, unless a symbolic link makes that another file."""
    direct = Path(os.path.normpath(path))
    with suppress(OSError, ValueError):
        if direct != Path("-") and direct.name == path.name and direct.parent.samefile(path.parent):
            return direct
    return path


def _data(node: Node, folder: Path) -> DataSource:
    if isinstance(node.value, list):
        raise node.must_be("one file", ' For several, use "datasets" or "mcfit batch".')
    fields = node.fields(DATA_KEYS) if isinstance(node.value, dict) else {"file": node}
    return DataSource(
        file=_file(fields["file"], folder) if "file" in fields else "",
        place=fields.get("file", node).place,
        columns={name: _column(column) for name, column in named(fields, "columns").items()},
        where=optional_entry(fields, "where", "a condition"),
        sheet=fields["sheet"].text() if "sheet" in fields else None,
        after=fields["after"].text() if "after" in fields else None,
        transpose="transpose" in fields and fields["transpose"].flag(),
        delimiter=_delimiter(fields["delimiter"]) if "delimiter" in fields else None,
        decimal=_decimal(fields["decimal"]) if "decimal" in fields else None,
        skip=fields["skip"].whole(0) if "skip" in fields else None,
        encoding=_encoding(fields["encoding"]) if "encoding" in fields else None,
        dates=fields["dates"].choice("day_first", "month_first") if "dates" in fields else None,
    )


def _column(node: Node) -> str | int:
    if isinstance(node.value, int) and not isinstance(node.value, bool):
        if node.value < 1:
            raise node.must_be("a header or a position counted from 1", " Put a header like this in quotes.")
        return node.value
    return node.text("a header or a position counted from 1")


def _delimiter(node: Node) -> str:
    expected = "one character, tab or space"
    text = str(node.value) if node.value in (" ", "\t") else node.text(expected)
    delimiter = _DELIMITERS.get(text.lower(), text)
    if len(delimiter) != 1 or delimiter.isalnum() or delimiter in '".+-\0':
        raise node.must_be(expected)
    return delimiter


def _decimal(node: Node) -> str:
    text = node.text("point or comma").lower()
    if text not in _DECIMALS:
        raise node.must_be("point or comma")
    return _DECIMALS[text]


def _encoding(node: Node) -> str:
    try:
        "a".encode(node.text())
    except (LookupError, ValueError):
        raise node.must_be("the name of an encoding, such as utf-8, cp1251 or shift_jis") from None
    return node.text()


def _noise(node: Node, folder: Path) -> NoiseSettings | None:
    fields = node.fields(NOISE_KEYS) if isinstance(node.value, dict) else {"distribution": node}
    if not fields:
        return None
    covariance = fields.get("covariance")
    noise = NoiseSettings(
        place=node.place,
        distribution=optional_entry(fields, "distribution", "a distribution such as normal(sigma)"),
        covariance=Entry(_file(covariance, folder), covariance.place) if covariance else None,
        ar1=optional_entry(fields, "ar1"),
        ar1_by=optional_entry(fields, "ar1_by", "a column"),
        upper_limit=optional_entry(fields, "upper_limit", "a column or a condition"),
        lower_limit=optional_entry(fields, "lower_limit", "a column or a condition"),
        x_error=entries(fields, "x_error"),
        x_jitter=entries(fields, "x_jitter"),
    )
    _check_correlation(fields)
    for column, entry in named(fields, "x_jitter").items():
        if column in noise.x_error:
            raise entry.error(f'"{column}" is in both "x_error" (measured) and "x_jitter" (set). Keep one.')
    return noise


def _check_correlation(fields: dict[str, Node]) -> None:
    if "ar1_by" in fields and "ar1" not in fields:
        raise fields["ar1_by"].error('"ar1_by" needs "ar1", the correlation between successive rows.')
    key = next((key for key in ("covariance", "ar1") if key in fields), None)
    if key is None:
        return
    for other, node in fields.items():
        if other not in (key, "distribution", "ar1_by"):
            raise node.error(f'"{key}" cannot be combined with "{other}". Remove one of them.')
    distribution = fields.get("distribution")
    if distribution and not re.match(r"(?i)normal\b", distribution.text()):
        raise distribution.error(f'"{key}" goes with normal noise only. Use normal(sd), or remove "{key}".')
