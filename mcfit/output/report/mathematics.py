"""Formulas as MathML, which browsers set with no script.

A browser breaks no line inside a <math> element. So a formula is a list of pieces, and each gets its own.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mcfit.errors import InputError
from mcfit.formula.parser import parse, parse_equation
from mcfit.formula.tree import Node, walk
from mcfit.output.report.markup import Html, join_html, tag
from mcfit.output.text.latex import GREEK

_OR, _AND, _COMPARISON, _SUM, _PRODUCT, _POWER, _ATOM = range(7)
_OPERATORS = {
    "or": ("or", _OR),
    "and": ("and", _AND),
    **{sign: (sign, _COMPARISON) for sign in "<>"},
    "<=": ("≤", _COMPARISON),
    ">=": ("≥", _COMPARISON),
    "==": ("=", _COMPARISON),
    "!=": ("≠", _COMPARISON),
    "+": ("+", _SUM),
    "-": ("−", _SUM),
    "*": ("·", _PRODUCT),
}
_LETTERS = GREEK | {"inf": "∞"}
# In characters. Anything wider is written so that it can be broken, to fit a phone.
_WIDEST = 30


class _Term(NamedTuple):
    pieces: Sequence[str]
    width: int
    binding: int = _ATOM
    is_letter: bool = False  # whether it can stand in a product with no sign
    negated: "_Term | None" = None  # what it is the negative of

    @property
    def whole(self) -> Html:
        return tag("mrow", *self.pieces)


def typeset(text: str) -> Html:
    """Set a formula or an equation. What cannot be parsed is shown as it was typed."""
    try:
        left, right = parse_equation(text, "")
    except InputError:
        return tag("code", text)
    return _set(_infix(_term(left), "=", _term(right), _OR) if left else _term(right))


def rate(key: str, text: str) -> Html:
    """Set a differential equation, from a key such as dC/dtime and its rate."""
    if not (names := re.fullmatch(r"d\s*(\w+)\s*/\s*d\s*(\w+)", key)):
        return typeset(f"{key} = {text}")
    top, bottom = (_prefixed(tag("mtext", "d\u2009"), _name(name), _ATOM, 1) for name in names.groups())
    return _set(_infix(_fraction(top, bottom), "=", _term(parse(text)), _OR))


def symbol(name: str) -> Html:
    """Set a parameter's name, such as tau_1 or A[wild type]."""
    family, bracket, member = name.partition("[")
    if not family.isidentifier() or len(name) > _WIDEST:
        return join_html([name])
    letter = _name(family)
    return _set(_subscripted(letter, _text(member.removesuffix("]"))) if bracket else letter)


def _set(term: _Term) -> Html:
    pieces = (tag("math", piece, displaystyle="true") for piece in term.pieces)
    return tag("span", *pieces, class_="formula")


def _term(root: Node) -> _Term:
    terms: dict[Node, _Term] = {}
    for node in walk(root):
        terms[node] = _node(node, [terms[argument] for argument in node.arguments])
    return terms[root]


def _node(node: Node, parts: Sequence[_Term]) -> _Term:
    match node.kind:
        case "number":
            return _number(node.label)
        case "name":
            return _name(node.label)
        case "member":
            key = node.arguments[0]
            return _subscripted(_name(node.label), _text(str(key.label)))
        case "keyword":
            return _infix(_text(node.label), "=", parts[0], _OR)
        case "apply":
            return _applied(node, parts)
    return _text(f"“{node.label}”" if node.kind == "text" else str(node.label))


def _applied(node: Node, parts: Sequence[_Term]) -> _Term:
    name, is_narrow = node.label, all(part.width <= _WIDEST for part in parts)
    match name.lower(), parts:
        case "/", [top, bottom] if is_narrow and top.negated:
            return _negative(_fraction(top.negated, bottom))
        case "/", [top, bottom] if is_narrow:
            return _fraction(top, bottom)
        case "/", [top, bottom]:
            return _infix(_at_least(top, _PRODUCT), "/", _at_least(bottom, _POWER), _PRODUCT)
        case "^", [base, exponent] if exponent.width <= _WIDEST:
            *first, last = (base := _at_least(base, _ATOM)).pieces
            raised = tag("msup", tag("mrow", last), exponent.whole)
            return _Term([*first, raised], base.width + exponent.width, _POWER, base.is_letter)
        case "^", [base, exponent]:
            return _infix(_at_least(base, _ATOM), "^", _fenced(exponent), _POWER)
        case "unary -", [value]:
            return _negative(value)
        case "not", [value]:
            return _prefixed(tag("mtext", "not\xa0"), _at_least(value, _COMPARISON), _COMPARISON, 4)
        case "sqrt", [value] if is_narrow:
            return _Term([tag("msqrt", *value.pieces)], value.width + 2, _POWER, True)
        case "complex value", [_, size]:  # a number such as 2j
            unit = _Term([tag("mi", "i", mathvariant="normal")], 1, is_letter=True)
            return unit if node.arguments[1].label == 1 else _infix(size, "", unit, _PRODUCT)
        case "abs", [value]:
            return _fenced(value, "||")
        case "integral", [body, variable, low, high] if not _has_keywords(node):
            sign = tag("msubsup", tag("mo", "∫"), low.whole, high.whole)
            step = _prefixed(tag("mtext", "\u2009d"), variable, _ATOM, 1)
            inside = _infix(_at_least(body, _PRODUCT), "", step, _SUM)
            return _prefixed(sign, inside, _SUM, 2 + max(low.width, high.width))
        case _, [left, right] if name in _OPERATORS:
            return _binary(node, left, right)
    return _call(name.rpartition(":")[2], parts)


def _fraction(top: _Term, bottom: _Term) -> _Term:
    return _Term([tag("mfrac", top.whole, bottom.whole)], max(top.width, bottom.width), _POWER)


def _negative(term: _Term) -> _Term:
    sign = tag("mo", "−", form="prefix")
    return _prefixed(sign, _signless(_at_least(term, _PRODUCT)), _PRODUCT, 1)._replace(negated=term)


def _signless(term: _Term) -> _Term:
    """Two signs must not meet."""
    return _fenced(term) if term.negated else term


def _has_keywords(node: Node) -> bool:
    return any(argument.kind == "keyword" for argument in node.arguments)


def _binary(node: Node, left: _Term, right: _Term) -> _Term:
    sign, binding = _OPERATORS[node.label]
    is_negative = bool(right.negated) and binding >= _SUM
    needs_brackets = is_negative or right.binding < binding + (node.label == "-" or binding == _COMPARISON)
    left = _at_least(left, binding + (binding == _COMPARISON))
    right = _fenced(right) if needs_brackets else right
    is_plain = (
        node.label == "*" and (left.is_letter or node.arguments[0].kind == "number") and right.is_letter
    )
    return _infix(left, "" if is_plain else sign, right, binding)._replace(
        is_letter=is_plain and left.is_letter
    )


def _call(name: str, arguments: Sequence[_Term]) -> _Term:
    pieces: list[str] = []
    for argument in arguments:
        if pieces:
            pieces[-1] = join_html([pieces[-1], tag("mo", ",")])
        pieces += argument.pieces
    inside = _Term(pieces or [Html()], sum(argument.width + 2 for argument in arguments))
    called = _prefixed(tag("mi", name), _fenced(inside), _ATOM, len(name))
    return called._replace(is_letter=name in ("exp", "log", "sin", "cos"))


def _infix(left: _Term, sign: str, right: _Term, binding: int) -> _Term:
    if sign:
        room = "0.4em" if sign.isalpha() else ""
        between = tag("mo", sign, form="infix", stretchy="false", lspace=room, rspace=room)
    else:
        between = tag("mspace", width="0.17em")
    pieces = [*left.pieces, join_html([between, right.pieces[0]]), *right.pieces[1:]]
    width = left.width + 2 * len(sign) + right.width
    return _Term([join_html(pieces)] if width <= _WIDEST // 2 else pieces, width, binding)


def _prefixed(mark: Html, term: _Term, binding: int, width: int) -> _Term:
    return _Term([join_html([mark, term.pieces[0]]), *term.pieces[1:]], term.width + width, binding)


def _at_least(term: _Term, binding: int) -> _Term:
    return term if term.binding >= binding else _fenced(term)


def _fenced(term: _Term, fences: str = "()") -> _Term:
    if term.width <= _WIDEST:
        stretchy = "" if any("<mfrac" in piece for piece in term.pieces) else "false"
        opening, closing = (tag("mo", fence, stretchy=stretchy, lspace="0", rspace="0") for fence in fences)
        return _Term([tag("mrow", opening, *term.pieces, closing)], term.width + 2)
    opening, closing = (tag("mo", fence, stretchy="false", lspace="0", rspace="0") for fence in fences)
    *first, last = _prefixed(opening, term, _ATOM, 1).pieces
    return _Term([*first, join_html([last, closing])], term.width + 2)


def _subscripted(base: _Term, below: _Term) -> _Term:
    return base._replace(pieces=[tag("msub", base.whole, below.whole)], width=base.width + below.width)


def _number(value: float) -> _Term:
    digits, _, power = f"{value:.15g}".replace("inf", "∞").partition("e")
    if not power:
        return _Term([tag("mn", digits)], len(digits))
    scale = tag("msup", tag("mn", "10"), tag("mn", str(int(power)).replace("-", "−")))
    factor = [] if digits == "1" else [tag("mn", digits), tag("mo", "×")]
    return _Term([tag("mrow", *factor, scale)], len(digits) + 5, _PRODUCT)


def _name(name: str) -> _Term:
    """Write tau as τ, and x0, K_m and tau1 with subscripts. A word stays a word."""
    parts = re.fullmatch(r"([^\W\d_]+)(?:_([^\W_]{1,10})|(\d+))?", name)
    if not parts or len(letter := _LETTERS.get(parts[1], parts[1])) > 1:
        return _text(name)
    term = _Term([tag("mi", letter)], 1, is_letter=True)
    below = parts[2] or parts[3]
    return _subscripted(term, _text(_LETTERS.get(below, below))) if below else term


def _text(text: str) -> _Term:
    """A long header is cut into pieces, so that it can be broken too."""
    lines = [text[start : start + _WIDEST] for start in range(0, len(text) or 1, _WIDEST)]
    return _Term([tag("mtext", line.replace(" ", "\xa0")) for line in lines], len(text))
