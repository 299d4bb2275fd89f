"""Recognises columns of error bars and weights by their headers, for `init` and `unused_errors`."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from mcfit.arrays import FloatArray
from mcfit.errors import InputError, listing
from mcfit.formula.parser import quoted
from mcfit.tables.table import Table

# Headers are matched in lower case, with nothing between their words. Of two kinds, the earlier is used: an
# SD beside an error of the mean is that of the replicates, and weights add nothing to error bars.
_KINDS = {
    "standard error": "sem?|st(?:an)?d(?:ard)?err(?:or)?",
    "error": "err(?:or)?s?(?:bars?)?|sigma|σ|±|unc(?:ert(?:ainty)?)?",
    "SD": "sd|std|stdev|stddev|stdv|standarddeviation",
    "variance": "var(?:iance)?",
    "inverse variance": "ivar|inv(?:erse)?var(?:iance)?",
    "weight": "weights?|wt|wgt",
}
_DOWN = "low(?:er)?|lo|minus|neg(?:ative)?|down|-"
_SIDE = f"({_DOWN}|high(?:er)?|hi|upper|up|plus|pos(?:itive)?|\\+)?"
# Multiples of an error, as in "±2σ", "2SE" or "95% CI". They are only mentioned.
_MULTIPLES = r"±?[123](?:σ|sigma|s[de]|s$)|95%ci"
_COUNTS = "n|count|n?rep(?:licate)?s|nobs|samplesize"
# The SD of fewer replicates is itself so uncertain that normal noise would give intervals too narrow.
_MANY_REPLICATES = 30
_MOST_COLUMNS = 8  # a wider table has no evident x and y


class ErrorBars(NamedTuple):
    """The noise that a table's unused columns call for."""

    distribution: str
    explanation: str
    columns: tuple[str, ...] = ()  # those that it uses
    scale: str | None = None  # its parameter, if it has one
    where: str | None = None  # the rows that have any weight, unless all do
    x_errors: tuple[tuple[str, str, str], ...] = ()  # the key of the noise, the column, and its sd
    doubtful: tuple[str, ...] = ()  # columns that look like errors, but cannot be used as they are

    @property
    def noise(self) -> str | dict[str, object]:
        """The value of `noise` in a config."""
        keys: dict[str, dict[str, str]] = {}
        for key, column, sd in self.x_errors:
            keys.setdefault(key, {})[column] = sd
        return {"distribution": self.distribution, **keys} if keys else self.distribution


class _Found(NamedTuple):
    header: str
    kind: str
    side: str  # "down", "up" or nothing
    values: FloatArray  # NaN if they cannot be used

    @property
    def is_weight(self) -> bool:
        return self.kind in ("weight", "inverse variance")

    @property
    def is_usable(self) -> bool:
        """A weight of 0 masks a row, and an error below a value may be written with a minus sign."""
        sizes = np.abs(self.values) if self.side else self.values
        return bool((sizes > 0).any() and not (sizes < 0 if self.is_weight else sizes <= 0).any())


def find_error_bars(
    table: Table, response: str | None, inputs: Sequence[str], used: Collection[str], scale: str
) -> ErrorBars:
    """Look among the columns that are not `used`. `scale` names the noise's parameter, if it needs one."""
    spare = [header for header in table.names if header not in used and header != "row"]
    of_inputs = {column: _errors_of(table, column, spare, is_response=False) for column in inputs}
    seen = [found.header for own in of_inputs.values() for found in own]
    spare = [header for header in spare if header not in seen]
    candidates = _errors_of(table, response, spare, is_response=True) if response else []
    bars = _of_response(table, candidates, spare, scale)
    seen += [] if bars.columns else [found.header for found in candidates]
    seen += [] if bars.columns else [each for each in spare if re.match(_MULTIPLES, _squeezed(each))]
    for column, own in of_inputs.items():
        if len(own) == 1 and bars.distribution.startswith("normal("):
            bars = _with_x_error(bars, table, column, own[0])
    if doubtful := tuple(header for header in dict.fromkeys(seen) if header not in bars.columns):
        remark = f"There may be error bars in {listing(doubtful)}, but it is not clear how to use them."
        return bars._replace(doubtful=doubtful, explanation=f"{bars.explanation} {remark}")
    return bars


def error_headers(table: Table) -> list[str]:
    """List the columns that only go with another one: its errors, or its numbers of replicates."""
    headers = [header for header in table.names if header != "row"][:_MOST_COLUMNS]
    errors = [one.header for name in headers for one in _errors_of(table, name, headers, is_response=True)]
    return errors and errors + _counts_among(headers)


# Headers


def _name_and_unit(header: str) -> tuple[str, str]:
    parts = re.fullmatch(r"(.*?)\s*(?:[(\[](.*)[)\]]|(%))?", header, re.DOTALL)
    assert parts
    return parts[1], (parts[2] or parts[3] or "").strip()


def _squeezed(text: str) -> str:
    return re.sub(r"[\s_.()\[\]]|-(?=\w)", "", text.replace("+/-", "±").replace("+-", "±")).casefold()


def _counts_among(headers: Sequence[str]) -> list[str]:
    return [header for header in headers if re.fullmatch(_COUNTS, _squeezed(header))]


def _patterns(name: str, is_response: bool) -> dict[str, str]:
    """For each kind, match the headers that name it for a column. The groups hold the side."""
    own = f"(?:{re.escape(_squeezed(name))}{'|y' * is_response})"
    of_own = f"(?:(?:of)?{own}){'?' * is_response}"  # an error that names no column is the response's
    patterns = {
        kind: f"{own}{_SIDE}(?:{words}){_SIDE}|{_SIDE}(?:{words}){_SIDE}{of_own}{_SIDE}"
        for kind, words in _KINDS.items()
    }
    patterns["error"] += f"|(?:d|δ|delta|e|s|u){own}{_SIDE}|{own}(plus|minus)"
    return patterns


def _errors_of(table: Table, column: str, headers: Sequence[str], *, is_response: bool) -> list[_Found]:
    name, unit = _name_and_unit(column)
    patterns, found = _patterns(name, is_response), []
    for header in headers:
        # What stands in brackets is a unit, unless it is the column, as in "err(y)".
        text, its_unit = (header, "") if f"({name})" in header else _name_and_unit(header)
        text = _squeezed(text)
        for kind, pattern in patterns.items():
            # Compiling every pattern would take a tenth of a small fit, and most headers have no such word.
            may_be_short = kind == "error" and (_squeezed(name) in text or "y" in text)
            if not (may_be_short or re.search(_KINDS[kind], text)):
                continue
            # A weight in grams is no statistical one.
            if (match := re.fullmatch(pattern, text)) and not (kind == "weight" and its_unit):
                side = "".join(filter(None, match.groups()))
                side = side and ("down" if re.fullmatch(_DOWN, side) else "up")
                is_alike = its_unit == unit or (its_unit != "%" and not (its_unit and unit))
                found.append(
                    _Found(header, kind, side, _numbers(table, header) + (0 if is_alike else np.nan))
                )
                break
    return found


def _numbers(table: Table, header: str) -> FloatArray:
    try:
        return table.numbers(header)
    except InputError:
        return np.full(len(table), np.nan)


# The noise


def _of_response(table: Table, candidates: list[_Found], spare: Sequence[str], scale: str) -> ErrorBars:
    sided = sorted((found for found in candidates if found.side), key=lambda found: found.side)
    if [found.side for found in sided] == ["down", "up"] and all(found.is_usable for found in sided):
        sizes = [
            f"abs({quoted(one.header)})" if (one.values < 0).any() else quoted(one.header) for one in sided
        ]
        down, up = (found.header for found in sided)
        reason = f'The columns "{down}" and "{up}" are taken as the error bars below and above.'
        return ErrorBars(f"split_normal({', '.join(sizes)})", reason, (down, up))
    usable = [found for found in candidates if found.is_usable and not found.side]
    kind = next((kind for kind in _KINDS for found in usable if found.kind == kind), None)
    if len(chosen := [found for found in usable if found.kind == kind]) != 1:
        return ErrorBars(f"normal({scale})", "The scatter is fitted.", scale=scale)
    return _of_means(table, chosen[0], spare) or _symmetric(chosen[0], scale)


def _symmetric(found: _Found, scale: str) -> ErrorBars:
    column = quoted(found.header)
    sd, role = {
        "variance": (f"sqrt({column})", "the variances"),
        "inverse variance": (f"1 / sqrt({column})", "the inverse variances"),
        "weight": (f"{scale} / sqrt({column})", f"weights: the fitted {scale} is 1 if they are 1/variance"),
    }.get(found.kind, (column, "the error bars"))
    return ErrorBars(
        f"normal({sd})",
        f'The column "{found.header}" is taken as {role}.',
        (found.header,),
        scale if found.kind == "weight" else None,
        f"{column} > 0" if (found.values == 0).any() else None,
    )


def _of_means(table: Table, found: _Found, spare: Sequence[str]) -> ErrorBars | None:
    """Take each row as a mean, if a column gives the numbers of replicates."""
    if found.kind not in ("SD", "standard error") or len(counts := _counts_among(spare)) != 1:
        return None
    given = ~np.isnan(found.values)
    sds, replicates = found.values[given], _numbers(table, counts[0])[given]
    if not ((replicates >= 2) & (replicates % 1 == 0)).all():
        return None
    count, columns = quoted(counts[0]), (found.header, counts[0])
    error = f"{quoted(found.header)} / sqrt({count})" if found.kind == "SD" else quoted(found.header)
    reason = f'Each row is taken as a mean of "{counts[0]}" values, with the {found.kind} "{found.header}".'
    if replicates.min() >= _MANY_REPLICATES or not _scatters_like_samples(sds, replicates):
        return ErrorBars(f"normal({error})", reason, columns)
    reason += " So few values leave that uncertain, which Student's t allows for."
    return ErrorBars(f"student_t({count} - 1, {error})", reason, columns)


def _scatters_like_samples(sds: FloatArray, replicates: FloatArray) -> bool:
    """Tell SDs that each come from their own few values from a pooled or a modelled one, which is smooth."""
    bends = np.diff(np.log(sds), n=min(2, len(sds) - 1))
    # The log of a sample's SD has a variance near 1 / (2 (n - 1)), and a second difference six times that.
    return bool(np.mean(bends**2) > 0.1 * 3 / np.median(replicates - 1))


def _with_x_error(bars: ErrorBars, table: Table, column: str, found: _Found) -> ErrorBars:
    if found.kind not in ("standard error", "error", "SD") or found.side or not found.is_usable:
        return bars
    key, how = ("x_jitter", "set") if _was_set(table.numbers(column)) else ("x_error", "measured")
    remark = f'The column "{found.header}" is taken as the error of "{column}", as {how}.'
    return bars._replace(
        explanation=f"{bars.explanation} {remark}",
        columns=(*bars.columns, found.header),
        x_errors=(*bars.x_errors, (key, quoted(column), quoted(found.header))),
    )


def _was_set(values: FloatArray) -> bool:
    """Values that were chosen are evenly spaced, in amount or in ratio, or are repeated."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) <= len(values) / 2:
        return True
    steps = [np.diff(distinct), np.diff(np.log(np.abs(distinct) + 1e-300))]
    return len(distinct) > 2 and any(np.ptp(step) < 0.05 * np.abs(step).max() for step in steps)
