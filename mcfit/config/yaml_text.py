"""YAML as people type it, read into raw values that know their lines.

A text that a program may have written means what the standard says. Any other is repaired first, since
formulas are full of characters that mean something to YAML. Those are swapped for private-use characters
before parsing, and swapped back afterwards, which keeps every line number.
"""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import yaml

from mcfit.config.values import RawValue, repeated
from mcfit.errors import InputError
from mcfit.files.reading import drop_zero_width
from mcfit.limits import MAX_CONFIG_CHARACTERS, MAX_CONFIG_NESTING, MAX_CONFIG_VALUES

_HIDE = {ord(character): 0xF0000 + ord(character) for character in "`:#,[]{}()|>%@*&!?-\t"}
_HIDDEN_BACKSLASH = "\U000f005c"
_SHOW = {hidden: character for character, hidden in _HIDE.items()} | {ord(_HIDDEN_BACKSLASH): ord("\\")}
_ESCAPES = r'\\[\\"/]|\\u[0-9a-fA-F]{4}|\\U00[0-9A-F]{6}|\\x[0-9A-F]{2}'
_COMMENT = re.compile(r" +#")
# What is left of \alpha, \tau or \Lambda in double quotes. A new line is meant, but for \nu and a few more.
_LOST_BACKSLASH = "[\a\b\t\v\f\r\x1b\x85\u2028\u2029][a-z]|\n(?:u|abla|eq?|ot)(?![a-z])"
_NULLS = ("", "~", "null", "Null", "NULL")

# Group 1 of each pattern is text that YAML would take for its own syntax.
_LITERAL = [
    r"""(?<![\w'"])(`(?:(?!["'][:,]|, \S+: )[^`\n])*`)""",  # a column's name, within one value
    r"(?<=\w)(\[[^][\n]*\])",  # A[sample]
    r"""(?<=["'])(\t)(?=["'])""",  # a tab as the delimiter
    r":[ \t]+([-,](?=[ \t]*(?:$|[,}])|[ \t]+#)|[%@`]|-(?= ))",  # data: - and decimal: , and z: %T
    r"\bdelimiter:[ \t]+([|:])(?=[ \t]*(?:$|[,}])|[ \t]+#)",
    r"^[ \t]+(?:after|sheet):[ \t]+(?!.*(?:, \w+:|[,}]$))([^\s\"'#]\S*(?:[ \t]+[^\s#]\S*)*)",  # after: [Data]
    *[r"(\([^()\n#:]*\))"] * MAX_CONFIG_NESTING,  # uniform(0, 1), from the innermost parentheses out
]


def parse_yaml(text: str, place_of: Callable[[int], str], folder: Path) -> RawValue:
    """Return the values of a YAML text. `place_of` words the place of a line, counted from 1."""
    try:
        standard = _as_a_program_wrote(text)
        document = standard or yaml.compose(_protect(text), Loader=yaml.BaseLoader)
    except RecursionError:
        raise _too_deep(place_of(1)) from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, place_of) from None
    except yaml.reader.ReaderError as error:
        line = _protect(text).count("\n", 0, error.position) + 1
        raise InputError(f"{place_of(line)}: remove the control character U+{error.character:04X}.") from None
    except (ValueError, OverflowError):  # an escape such as "\UFFFFFFFF"
        raise InputError(f"{place_of(1)}: a backslash is not valid here. Use single quotes.") from None
    if document is None:
        return RawValue(None, place_of(0))
    return _Builder(place_of, folder, {} if standard else _SHOW).build(document, place_of(0), "", 0)


def _as_a_program_wrote(text: str) -> yaml.Node | None:
    """Return the document, if the text is JSON, or is valid YAML with no sign that it was typed."""
    is_json = False
    with suppress(ValueError):
        is_json = isinstance(json.loads(text), dict)
    if is_json:  # YAML takes neither tabs between values nor these characters as they are
        text = re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda found: json.dumps(found[0])[1:-1], text)
    with suppress(yaml.YAMLError, ValueError, OverflowError):
        document: yaml.Node | None = yaml.compose(text.expandtabs() if is_json else text, yaml.BaseLoader)
        return document if isinstance(document, yaml.MappingNode) and not _is_typed(document, set()) else None
    return None


def _is_typed(node: yaml.Node, seen: set[int]) -> bool:
    """No program writes a comment or after: [Data], or leaves a value out as {A: normal(0, 1)} does."""
    if isinstance(node, yaml.ScalarNode):
        has_comment = _COMMENT.match(node.end_mark.buffer or "", node.end_mark.index) and not node.style
        return bool(has_comment) or node.tag[0] == "!" or not (node.value or node.style in ("'", '"'))
    if id(node) in seen:
        return False
    seen.add(id(node))
    pairs = node.value if isinstance(node, yaml.MappingNode) else [(node, item) for item in node.value]
    return any(
        (key.value in ("after", "sheet") and isinstance(value, yaml.SequenceNode)) or _is_typed(value, seen)
        for key, value in pairs
    )


def _protect(text: str) -> str:
    text = re.sub(r"(?m)^```\w*$", "", drop_zero_width(text))  # a Markdown fence that was copied along
    # YAML indents with spaces only; web pages and word processors supply no-break ones.
    spacing = r"(?m)^[ \xa0]*(?:-\xa0+|[\w\[\]]+:\xa0+)?"
    text = re.sub(spacing, lambda found: found[0].replace("\xa0", " "), text) if "\xa0" in text else text
    if "\\" in text:
        text = re.sub(r'(\b(?:data|file|covariance): +)?"(?:[^"\\\n]|\\.){0,1000}"', _hide_backslashes, text)
    for pattern in _LITERAL:
        text = re.sub(pattern, _hide_group, text, flags=re.MULTILINE)
    return text.expandtabs(min([8, *map(len, re.findall(r"(?m)^ +(?=\w)", text))]))  # a tab is one level


def _hide_group(match: re.Match[str]) -> str:
    return match[0][: match.start(1) - match.start()] + match[1].translate(_HIDE)


def _hide_backslashes(quoted: re.Match[str]) -> str:
    """In mathtext or a file's name, a backslash that was typed stands for itself."""

    def hide(part: re.Match[str]) -> str:
        if "\\" not in re.sub(rf"{_ESCAPES}|\\_", "", part[0]):  # \_ is a no-break space
            return part[0]
        return re.sub(rf"({_ESCAPES})|\\", lambda found: found[1] or _HIDDEN_BACKSLASH, part[0])

    return re.sub(r".+" if quoted[1] else r"\$[^$]*\$", hide, quoted[0])


def _too_deep(place: str) -> InputError:
    return InputError(
        f"{place}: the config is nested over {MAX_CONFIG_NESTING} levels deep, or contains itself."
    )


def _syntax_error(error: yaml.MarkedYAMLError, text: str, place_of: Callable[[int], str]) -> InputError:
    problem = error.problem or ""
    unfinished = "end of stream" in problem or "flow" in (error.context or "") or "expected ':'" in problem
    mark = (error.context_mark if unfinished else None) or error.problem_mark
    number = mark.line + 1 if mark else 1
    typed = "".join(text.split("\n")[number - 1 : number]).strip()[:80]
    if "single document" in (error.context or ""):
        advice = "A config is one document: remove this line and what follows."
    elif "expected ':'" in problem:
        advice = 'Write "name: value", with a space after the colon.'
    elif "escape" in problem:
        advice = "Put text with backslashes in single quotes."
    elif unfinished:
        advice = "Close the quote or bracket or, if it is part of the text, put the whole value in quotes."
    else:
        advice = (
            "Check the indentation and the space after each colon, here and on the line above. "
            'If the value holds ": " or begins with a quote or a symbol, put all of it in single quotes.'
        )
    return InputError(f"{place_of(number)}: cannot read «{typed}» as YAML. {advice}")


class _Builder:
    """Expands aliases, and so counts what it builds: ten lines can stand for a billion values."""

    def __init__(self, place_of: Callable[[int], str], folder: Path, hidden: dict[int, int]) -> None:
        self._place_of, self._folder, self._hidden = place_of, folder, hidden
        self._values = self._characters = 0

    def build(self, node: yaml.Node, place: str, key: str, depth: int) -> RawValue:
        self._values += 1
        if depth > MAX_CONFIG_NESTING:
            raise _too_deep(place)
        if self._values > MAX_CONFIG_VALUES:
            raise InputError(
                f"{place}: with its aliases expanded, the config has over {MAX_CONFIG_VALUES:,} values."
            )
        if not node.tag.startswith("tag:yaml.org"):
            raise InputError(
                f'{place}: YAML takes "!" for a tag. Put the value in quotes; negate with "not".'
            )
        value: object
        if isinstance(node, yaml.MappingNode):
            value = self._mapping(node, depth + 1)
        elif isinstance(node, yaml.SequenceNode):
            value = [self.build(item, self._place(item), key, depth + 1) for item in node.value]
        else:
            text = self._text(node, place)
            is_text = getattr(node, "style", None) and node.tag.endswith(":str")  # but not !!int "3"
            value = text if is_text else _scalar(text)
        return RawValue(value, place, key, self._folder)

    def _text(self, node: yaml.Node, place: str) -> str:
        self._characters += len(node.value)
        if self._characters > MAX_CONFIG_CHARACTERS:
            raise InputError(f"{place}: with its aliases expanded, the config is too long.")
        # JSON writes a rare character as two escapes, which the round trip joins.
        text: str = node.value.translate(self._hidden)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    def _place(self, node: yaml.Node) -> str:
        return self._place_of(node.start_mark.line + 1)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, RawValue]:
        merged: dict[str, RawValue] = {}
        own: dict[str, RawValue] = {}
        for name, value in node.value:
            place = self._place(name)
            if not isinstance(name, yaml.ScalarNode):
                raise InputError(f"{place}: a key must be text. Put it in quotes.")
            key = self._text(name, place)
            key = key.strip() if self._hidden else key
            child = self.build(value, place, key, depth)
            if key.lower() in ("labels", "title"):
                _check_mathtext(child)
            if key == "<<" and not name.style:
                for part in reversed(child.items()):  # the first of several wins
                    merged.update(part.mapping())
            elif key in own:
                raise repeated(key, child, own[key])
            else:
                own[key] = child
        return merged | own


def _check_mathtext(raw: RawValue) -> None:
    """Refuse a label such as "$\\tau$", in which the standard reads a tab, and which could not be drawn."""
    for label in raw.value.values() if isinstance(raw.value, dict) else [raw]:
        formulas = re.findall(r"\$[^$]*\$", label.value) if isinstance(label.value, str) else []
        if any(re.search(_LOST_BACKSLASH, formula) for formula in formulas):
            raise label.error(
                "in double quotes, a backslash and the letter after it make a control character. "
                "Put mathtext in single quotes, as in '$\\tau$'."
            )


def _scalar(text: str) -> str | float | None:
    """Unquoted text becomes a number only if that loses nothing: 007 and 1e-3 stay as typed."""
    if text in _NULLS:
        return None
    if re.fullmatch(r"0|-?[1-9][0-9]{0,99}", text):
        return int(text)
    if re.fullmatch(r"-?[0-9]+\.[0-9]+", text) and math.isfinite(float(text)) and repr(float(text)) == text:
        return float(text)
    return {"true": True, "false": False}.get(text, text)
