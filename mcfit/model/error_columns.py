"""Recognises columns of error bars and weights by their headers, for `init` and `unused_errors`."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.errors import InputError, listing
from mcfit.formula.parser import quoted
from mcfit.tables.table import Table

# Headers are matched in lower case, with nothing between their words.
_KINDS = {
    "sd": "sd|std|stdev|stddev|stdv|standarddeviation",
    "error": "err(?:or)?s?(?:bars?)?|sigma|σ|±|unc(?:ert(?:ainty)?)?|sem?|st(?:an)?d(?:ard)?err(?:or)?",
    "variance": "var(?:iance)?",
    "inverse variance": "ivar|inv(?:erse)?var(?:iance)?",
    "weight": "weights?|wt|wgt",
}
_DOWN = "low(?:er)?|lo|minus|neg(?:ative)?|down|-"
_UP = "high(?:er)?|hi|upper|up|plus|pos(?:itive)?|\\+"
_COUNTS = "n|count|n?rep(?:licate)?s|nobs|samplesize"
# The SD of fewer replicates is itself so uncertain that normal noise would give intervals too narrow.
_MANY_REPLICATES = 30
_MOST_COLUMNS = 8  # a wider table has no evident x and y


class ErrorBars(NamedTuple):
    """The noise that a table's unused columns call for."""

    columns: list[str]  # those that it uses
    doubtful: list[str]  # those that look like errors, but cannot be used as they are
    noise: str | dict[str, Any]  # as in a config
    fits_scale: bool  # whether the noise has a parameter
    explanation: str


class _Found(NamedTuple):
    header: str
    kind: str
    side: str  # "down", "up" or nothing
    values: FloatArray  # NaN if they cannot be used


def find_error_bars(
    table: Table, response: str | None, inputs: Sequence[str], used: Collection[str], scale: str
) -> ErrorBars:
    """Look among the columns that are not `used`. `scale` names the noise's parameter, if it needs one."""
    spare = [header for header in table.names if header not in {*used, "row"}]
    of_inputs = {column: _errors_of(table, column, spare, is_response=False) for column in inputs}
    taken = [found.header for own in of_inputs.values() for found in own]
    spare = [header for header in spare if header not in taken]
    candidates = _errors_of(table, response, spare, is_response=True) if response else []
    columns, distribution, explanation = _of_response(table, candidates, spare, scale)
    fits_scale = not columns or candidates[0].kind == "weight" == candidates[-1].kind
    noise: dict[str, Any] = {"distribution": distribution}
    for column, own in of_inputs.items():
        if (
            len(own) == 1
            and own[0].kind in ("sd", "error")
            and not own[0].side
            and _is_positive(own[0].values)
        ):
            key, how = ("x_jitter", "set") if _was_set(table.numbers(column)) else ("x_error", "measured")
            noise.setdefault(key, {})[column] = quoted(own[0].header)
            columns.append(own[0].header)
            explanation += f' The column "{own[0].header}" is taken as the error of "{column}", as {how}.'
    doubtful = [found.header for found in candidates if fits_scale] + taken
    if doubtful := [header for header in doubtful if header not in columns]:
        explanation += (
            f" There may be error bars in {listing(doubtful)}, but it is not clear how to use them."
        )
    return ErrorBars(columns, doubtful, noise if len(noise) > 1 else distribution, fits_scale, explanation)


def error_headers(table: Table) -> list[str]:
    """List the columns that only go with another one: its errors, or its numbers of replicates."""
    headers = [header for header in table.names if header != "row"]
    errors = {
        found.header
        for column in headers[:_MOST_COLUMNS]
        for found in _errors_of(table, column, headers[:_MOST_COLUMNS], is_response=True)
    }
    return [
        header
        for header in headers
        if header in errors or (errors and re.fullmatch(_COUNTS, _squeezed(header)))
    ]


def _name_and_unit(header: str) -> tuple[str, str]:
    name, unit = re.fullmatch(r"(.+?)\s*(?:[(\[](.*)[)\]]|(?=%))?%?", header, re.DOTALL).groups()  # type: ignore[union-attr]
    return name, "%" if header.endswith("%") else (unit or "").strip()


def _squeezed(text: str) -> str:
    return re.sub(r"[\s_.()\[\]]|-(?=\w)", "", text.replace("+/-", "±").replace("+-", "±")).casefold()


def _errors_of(table: Table, column: str, headers: Sequence[str], *, is_response: bool) -> list[_Found]:
    """List the headers that name an error of the column. One that names no column is the response's."""
    name, unit = _name_and_unit(column)
    own = f"(?:{re.escape(_squeezed(name))}{'|y' * is_response})"
    side = f"(?:{_DOWN}|{_UP})?"
    found = []
    for header in headers:
        # What stands in brackets is a unit, unless it is needed, as in "err(y)".
        for text, its_unit in (_name_and_unit(header), (header, ""))[:: 1 - 2 * (f"({name})" in header)]:
            if kind := _kind(_squeezed(text), own, side, is_response):
                is_alike = its_unit == unit or (its_unit != "%" and not (its_unit and unit))
                if kind[0] != "weight" or not its_unit:  # a weight in grams is no statistical one
                    found.append(_Found(header, *kind, _numbers(table, header) + (0 if is_alike else np.nan)))
                break
    return found


def _kind(text: str, own: str, side: str, is_response: bool) -> tuple[str, str] | None:
    """Return the kind of error that a squeezed header names, and its side."""
    for kind, words in _KINDS.items():
        forms = [f"{own}({side})(?:{words})({side})", f"({side})(?:{words})({side})(?:of)?{own}({side})"]
        forms += [f"({side})(?:{words})({side})"] * is_response
        if kind == "error":
            forms += [f"(?:d|δ|delta|e|s|u){own}({side})", f"{own}(plus|minus)"]
        if match := re.fullmatch("|".join(forms), text):
            sides = "".join(filter(None, match.groups()))
            return kind, sides and ("down" if re.fullmatch(_DOWN, sides) else "up")
    return None


def _numbers(table: Table, header: str) -> FloatArray:
    try:
        return table.numbers(header)
    except InputError:
        return np.full(len(table), np.nan)


def _is_positive(values: FloatArray) -> bool:
    return bool((values > 0).any() and not (values <= 0).any())


def _of_response(
    table: Table, candidates: list[_Found], spare: Sequence[str], scale: str
) -> tuple[list[str], str, str]:
    """Return the columns to use, the distribution, and the reason."""
    sides = {found.side: found for found in candidates if found.side and _is_positive(np.abs(found.values))}
    if len(sides) == 2 == sum(bool(found.side) for found in candidates):
        down, up = sides["down"], sides["up"]
        sizes = [
            quoted(one.header) if _is_positive(one.values) else f"abs({quoted(one.header)})"
            for one in (down, up)
        ]
        reason = f'The columns "{down.header}" and "{up.header}" are taken as the error bars below and above.'
        return [down.header, up.header], f"split_normal({', '.join(sizes)})", reason
    usable = [found for found in candidates if not found.side and _is_positive(found.values)]
    # An SD beside an error of the mean is that of the replicates, and weights add nothing to error bars.
    for kind in ("error", "sd", "variance", "inverse variance", "weight"):
        if chosen := [found for found in usable if found.kind == kind]:
            if len(chosen) == 1:
                return _symmetric(table, chosen[0], spare, scale)
            break
    return [], f"normal({scale})", "The scatter is fitted."


def _symmetric(table: Table, found: _Found, spare: Sequence[str], scale: str) -> tuple[list[str], str, str]:
    header, column = found.header, quoted(found.header)
    sd, role = {
        "variance": (f"sqrt({column})", "the variances"),
        "inverse variance": (f"1 / sqrt({column})", "the inverse variances"),
        "weight": (
            f"{scale} / sqrt({column})",
            f"weights, whose scale is fitted: {scale} is 1 if they are 1/variance",
        ),
    }.get(found.kind, (column, "the error bars"))
    counts = [other for other in spare if re.fullmatch(_COUNTS, _squeezed(other))]
    replicates = _numbers(table, counts[0]) if len(counts) == 1 else np.zeros(len(table))
    replicates = replicates[~np.isnan(found.values)]
    if found.kind not in ("sd", "error") or not ((replicates >= 2) & (replicates % 1 == 0)).all():
        return [header], f"normal({sd})", f'The column "{header}" is taken as {role}.'
    count = quoted(counts[0])
    if found.kind == "sd":
        sd, role = f"{column} / sqrt({count})", "the SD"
    elif not re.search("sem?|d(ard)?err", _squeezed(header)):
        return [header], f"normal({sd})", f'The column "{header}" is taken as {role}.'
    else:
        role = "the standard error"
    reason = f'Each row is taken as a mean of "{counts[0]}" values, with {role} "{header}".'
    if replicates.min() >= _MANY_REPLICATES or not _scatters_like_samples(found.values, replicates):
        return [header, counts[0]], f"normal({sd})", reason
    reason += " So few values leave that uncertain, which Student's t allows for."
    return [header, counts[0]], f"student_t({count} - 1, {sd})", reason


def _scatters_like_samples(sds: FloatArray, replicates: FloatArray) -> bool:
    """Tell SDs that each come from their own few values from a pooled or a modelled one, which is smooth."""
    jumps = np.diff(np.log(sds[~np.isnan(sds)]), n=min(2, len(replicates) - 1))
    # The log of a sample's SD has a variance near 1 / (2 (n - 1)), and a second difference six times that.
    return bool(np.mean(jumps**2) > 0.1 * 3 / np.median(replicates - 1))


def _was_set(values: FloatArray) -> bool:
    """Values that were chosen are evenly spaced, in amount or in ratio, or are repeated."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) <= len(values) / 2:
        return True
    steps = [np.diff(distinct), np.diff(np.log(np.abs(distinct) + 1e-300))]
    return len(distinct) > 2 and any(np.ptp(step) < 0.05 * np.abs(step).max() for step in steps)
