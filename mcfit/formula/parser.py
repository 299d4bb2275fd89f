"""A Pratt parser for formulas. It builds a tree and never runs anything."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, NoReturn
from unicodedata import normalize

from mcfit.errors import InputError
from mcfit.formula.functions import COMPLEX, FUNCTIONS
from mcfit.formula.spellings import (
    SYMBOL_HINTS,
    SYMBOLS,
    missing_operator,
    operand_hint,
)
from mcfit.formula.tree import Node, call, number, walk
from mcfit.limits import MAX_FORMULA_LENGTH, MAX_FORMULA_NESTING

# A path's length is bounded, or a-b-c-... would be scanned to its end from every name.
PYTHON_FUNCTION = r"""(?:/?[\w.][\w.\-/\\]{0,255}\.py|"[^"]+\.py"):\w+"""
_PYTHON = re.compile(rf"\s*(?P<python>{PYTHON_FUNCTION})")
_NAME = r"[^\W\d][\w\u0300-\u036f]*"
_WORDS = ("and", "or", "not")
_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?:[jJ]\b)?)
    | (?P<name>{_NAME})
    | `(?P<header>(?:[^`]|``)+)`
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<symbol>\.?\*\*|\.[*/^]|[<>=!~]=|<>|\S)
    )""",
    re.VERBOSE,
)
_COMPARISON, _SIGN = 4, 7
_PRECEDENCE = {"or": 1, "and": 2, "+": 5, "-": 5, "*": 6, "/": 6, "^": 8}
_PRECEDENCE |= dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), _COMPARISON)


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


def _tokens(text: str) -> Iterator[_Token]:
    position, may_be_path = 0, True
    has_python = ".py" in text
    while match := (
        (has_python and may_be_path and _PYTHON.match(text, position)) or _TOKEN.match(text, position)
    ):
        kind = match.lastgroup or ""
        word, start, position = match[kind], match.start(kind), match.end()
        if kind == "symbol" or (kind == "name" and word in _WORDS):
            kind, word = "symbol", SYMBOLS.get(word, word)
        elif kind == "text":
            word = normalize("NFC", word)  # as labels are
        elif kind == "header":
            word = word.replace("``", "`")
        # After an operand, a slash divides.
        may_be_path = kind == "symbol" and word not in (")", "]")
        yield _Token(kind, word, start)
    yield _Token("end", "", len(text))


class _Parser:
    def __init__(self, text: str, place: str) -> None:
        if len(text) > MAX_FORMULA_LENGTH:
            raise InputError(
                f"{place}: the formula has {len(text):,} characters, and the limit is "
                f"{MAX_FORMULA_LENGTH:,}. Use grouped parameters or a Python model."
            )
        self.text, self.place = text, place
        self.tokens = list(_tokens(text))
        self.position = self.nesting = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def accept(self, symbol: str) -> bool:
        found = self.next.kind == "symbol" and self.next.text == symbol
        self.position += found
        return found

    def fail(self, problem: str) -> NoReturn:
        first = max(0, self.next.start - 50)
        excerpt = re.sub(r"\s", " ", self.text[first : first + 90])
        raise InputError(f"{self.place}: {problem}\n  {excerpt}\n  {' ' * (self.next.start - first)}^")

    def expect(self, closing: str) -> None:
        """Pass a closing bracket, or the end of the formula if `closing` is empty."""
        token = self.next
        if self.accept(closing) or (token.kind == "end" and not closing):
            return
        if token.kind == "end":
            self.fail(f'the formula lacks a closing "{closing}".')
        if token.kind != "symbol" or token.text == "(":
            before = self.tokens[self.position - 1].text
            self.fail(f'an operator is missing before "{token.text}". {missing_operator(before, token.text)}')
        self.fail(f'"{token.text}" does not belong here. {SYMBOL_HINTS.get(token.text, "")}'.rstrip())

    def expression(self, weakest: int = 1) -> Node:
        self.nesting += 1
        if self.nesting > MAX_FORMULA_NESTING:
            self.fail(f"the formula nests more than {MAX_FORMULA_NESTING} deep. Name its parts under define.")
        left = self.operand()
        compared = None
        while self.next.kind == "symbol" and (precedence := _PRECEDENCE.get(self.next.text, 0)) >= weakest:
            operator = self.next.text
            self.position += 1
            right = self.expression(_SIGN if operator == "^" else precedence + 1)
            if precedence == _COMPARISON and compared:
                left = Node("apply", "and", (left, Node("apply", operator, (compared, right))))
            else:
                left = Node("apply", operator, (left, right))
            compared = right if precedence == _COMPARISON else None
        self.nesting -= 1
        return left

    def operand(self) -> Node:
        if self.accept("-"):
            return Node("apply", "unary -", (self.expression(_SIGN),))
        if self.accept("+"):
            return self.expression(_SIGN)
        if self.accept("not"):
            return Node("apply", "not", (self.expression(_COMPARISON),))
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        kind, text, _ = self.next
        if kind in ("symbol", "end"):
            found = f'"{text}"' if text else "the end"
            self.fail(f"a number or a name is missing before {found}. {SYMBOL_HINTS.get(text, '')}".rstrip())
        self.position += 1
        if kind == "number" and text[-1] in "jJ":
            return Node("apply", COMPLEX.name, (number(0), number(float(text[:-1]))))
        if kind == "number":
            return number(float(text))
        if kind == "text":
            return Node("text", text[1:-1])
        if kind == "name" and (hint := operand_hint(text, self.text[self.next.start :])):
            self.position -= 1
            self.fail(hint)
        if kind != "header" and self.accept("("):
            return Node("apply", text.replace('"', ""), self.arguments())
        if kind == "python":
            return Node("function", text.replace('"', ""))
        if self.accept("["):
            return Node("member", text, (self.key(),))
        return Node("name", text)

    def key(self) -> Node:
        kind, text, _ = self.next
        if kind not in ("name", "header", "text", "number"):
            self.fail('write a column or a quoted label in the brackets, as in A[sample] or A["K12A"].')
        self.position += 1
        self.expect("]")
        if kind in ("name", "header"):
            return Node("name", text)
        return Node("text", text[1:-1] if kind == "text" else text)

    def arguments(self) -> tuple[Node, ...]:
        arguments: list[Node] = []
        while not self.accept(")"):
            argument = self.expression()
            if argument.kind == "name" and self.accept("="):
                argument = Node("keyword", argument.label, (self.expression(),))
            arguments.append(argument)
            if not self.accept(","):
                self.expect(")")
                break
        return tuple(arguments)


def quoted(name: str) -> str:
    """Write any text so that a formula reads it as one name."""
    return name if re.fullmatch(_NAME, name) and name not in _WORDS else f"`{name.replace('`', '``')}`"


def written(tree: Node) -> str:
    """Return the text of a parsed formula, spelled one way however it was typed."""
    texts: dict[Node, str] = {}
    for node in walk(tree):
        parts = [texts[part] for part in node.arguments]
        if _is_operation(node):
            parts = [f"({texts[part]})" if _is_operation(part) else texts[part] for part in node.arguments]
            sign = {"unary -": "-", "not": "not "}.get(node.label)
            texts[node] = sign + parts[0] if sign else f" {node.label} ".join(parts)
        elif node.kind == "number":
            texts[node] = repr(node.label).removesuffix(".0")
        else:
            forms = {
                "name": "{name}",
                "text": '"{label}"',
                "member": "{name}[{parts}]",
                "keyword": "{name}={parts}",
            }
            form = forms.get(node.kind, "{label}({parts})")
            texts[node] = form.format(name=quoted(node.label), label=node.label, parts=", ".join(parts))
    return texts[tree]


def _is_operation(node: Node) -> bool:
    return node.kind == "apply" and node.label in (*_PRECEDENCE, "unary -", "not")


def unquoted(text: str) -> str:
    """Return the header that a key or an option names, where backticks are optional."""
    match = _TOKEN.fullmatch(text)
    return match["header"].replace("``", "`") if match and match["header"] else text


@lru_cache(maxsize=256)
def parse(text: str, place: str = "formula") -> Node:
    parser = _Parser(text, place)
    tree = parser.expression()
    parser.expect("")
    return tree


@lru_cache(maxsize=16)
def parse_equation(text: str, place: str) -> tuple[Node | None, Node]:
    """Parse `left = right`, or a formula with no left side."""
    parser = _Parser(text, place)
    left, right = None, parser.expression()
    if parser.accept("="):
        left, right = right, parser.expression()
    parser.expect("")
    return left, right


def left_side(equation: str) -> str:
    """Return what stands before an equation's "=", as typed."""
    depth = 0
    for kind, text, start in _tokens(equation):
        if kind == "symbol" and text == "=" and not depth:
            return equation[:start].strip()
        depth += (kind == "symbol") * ((text == "(") - (text == ")"))
    return ""


def match_arguments(
    tree: Node, names: tuple[str, ...], place: str, optional: tuple[str, ...] = ()
) -> dict[str, Node]:
    """Name each argument of a parsed call, as Python would."""
    positional = [part for part in tree.arguments if part.kind != "keyword"]
    given = dict(zip(names, positional, strict=False))
    given |= {part.label: part.arguments[0] for part in tree.arguments if part.kind == "keyword"}
    if len(given) != len(tree.arguments) or not set(names) <= set(given) <= {*names, *optional}:
        usage = f"{tree.label}({', '.join(names)})" if names else tree.label
        extras = f", optionally with {' and '.join(f'{name}=' for name in optional)}" if optional else ""
        raise InputError(f'{place}: the arguments of "{tree.label}" do not fit. Write {usage}{extras}.')
    return given


@lru_cache(maxsize=512)
def _template(text: str) -> list[Node]:
    return walk(parse(text))


@lru_cache(maxsize=256)
def expand(text: str, /, **values: Node) -> Node:
    """Build the tree of one of mcfit's own formulas, with its names replaced by `values`."""
    built: dict[Node, Node] = {}
    for node in _template(text):
        if node.kind == "apply":
            built[node] = call(FUNCTIONS[node.label], *(built[argument] for argument in node.arguments))
        elif node.kind == "name":
            built[node] = values.get(node.label) or number({"pi": math.pi, "inf": math.inf}[node.label])
        else:
            built[node] = node
    return built[node]
