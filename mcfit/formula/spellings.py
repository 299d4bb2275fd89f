"""How R, MATLAB, gnuplot, Excel and papers write formulas.

A spelling with one meaning is accepted. For any other, the message gives ours.
"""

import re
from unicodedata import normalize

from mcfit.formula.functions import FUNCTIONS
from mcfit.formula.tree import Node

SYMBOLS = {"**": "^", "−": "-", "–": "-", "×": "*", "·": "*", "÷": "/", "≤": "<=", "≥": ">=", "≠": "!="}
SYMBOLS |= {".*": "*", "./": "/", ".^": "^", ".**": "^", "~=": "!=", "<>": "!="}

_CHOICE = "Write where(condition, a, b)."
_RATE = 'A differential equation goes under "odes", as in "odes: {dy/dt: -k * y}".'
SYMBOL_HINTS = {
    "&": 'Write "and".',
    "|": 'Write "or", or abs(x) for an absolute value.',
    "%": "Write mod(a, b).",
    "!": 'Write "not", or gamma(n + 1) for a factorial.',
    "~": 'Write "not", or "=" between the response and its model.',
    "?": _CHOICE,
    "=": 'Write "==" to compare.',
    ",": "Write decimals with a point.",
    ";": 'Write commas between arguments, and put other equations under "define".',
    ".": "Write functions without a prefix, as exp(x), and put a header with a dot in backticks.",
    "$": "Write the column's header alone.",
    "@": 'Write "y = " in place of "@(x)".',
    "√": "Write sqrt(x).",
    "`": "Close the backtick.",
    '"': "Close the quote.",
    "'": "Close the quote.",
    "[": "Group with round brackets.",
    "{": "Group with round brackets.",
    "\\": "Write it without LaTeX, as in exp(-t / tau).",
}
_CALL_HINTS = {
    **dict.fromkeys(("if", "ifelse", "if_else", "iif", "piecewise", "case_when"), _CHOICE),
    **dict.fromkeys(("diff", "d", "deriv"), f"Write derivative(f, x). {_RATE}"),
    **dict.fromkeys(("heaviside", "unitstep"), "Write (x >= 0)."),
    "i": "Leave out I, and keep its brackets.",
    "pi": "Write pi, with no brackets.",
    "pmin": "Write min(a, b).",
    "pmax": "Write max(a, b).",
    "average": "Write mean(column).",
    "stdev": "Write sd(column).",
    "lag": "Write previous(column).",
    "sgn": "Write sign(x).",
    "ceiling": "Write ceil(x).",
    "rem": "Write mod(a, b).",
    "plogis": "Write expit(x).",
    **dict.fromkeys(("dnorm", "normpdf"), "Write normal_pdf(x, mean, sd)."),
    **dict.fromkeys(("pnorm", "normcdf", "norm"), "Write normal_cdf(x, mean, sd)."),
    **dict.fromkeys(("besj0", "besselj"), "Write j0(x) or j1(x)."),
    "normal": 'Write the mean as the model, and normal(sd) under "noise". The density is normal_pdf.',
}
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹"


def operand_hint(name: str, following: str) -> str:
    """Say what is wrong with a name, given the text after it, where only another tool would write that."""
    is_primed = following.startswith(("'", "′")) and re.match(r"['′]+\s*(\(\w+\)\s*)?=", following)
    if is_primed or re.match(r"d\^2\s*\w+\s*/\s*d", name + following):
        return f"this is a derivative. {_RATE}"
    if name == "LOG" and following.startswith("("):
        return "LOG is log10 in a spreadsheet, and ln elsewhere. Write the one that you mean."
    # A plain name or label in the brackets may pick a group.
    if following.startswith("[") and not re.match(r"\[\s*(?:[\w.]+\s*]|[`\"'])", following):
        own = f"Write {name.lower()}(...), with round brackets." * (name.lower() in FUNCTIONS)
        advice = own or _CALL_HINTS.get(name.lower(), "")
        return advice and f"square brackets only pick a group. {advice}"
    return ""


def missing_operator(before: str, after: str) -> str:
    if not after.strip(_RAISED):
        return f"For a power, write ^{normalize('NFKC', after)}."
    if after == "if":
        return _CHOICE
    if re.fullmatch(r"[\d.]+(?:[eE].?\d+)?", before):
        return f"Write {before} * {after}{'...)' * (after == '(')} for a product."
    return "Write * for a product, and put a header with spaces in backticks."


def name_hint(name: str) -> str:
    """Return the right spelling, as a sentence, of an unknown name that was hardly meant as one."""
    if name == "e":
        return " Write exp(x) for e^x. If it is a parameter, give it a prior under priors."
    if power := re.fullmatch(rf"(\w+?)([{_RAISED}]+)", name):
        return f" For a power, write {power[1]}^{normalize('NFKC', power[2])}."
    return ""


def call_hint(call: Node) -> str:
    """The same for an unknown function."""
    if [part.kind for part in call.arguments] == ["number"] and len(call.label) == 1:
        return f" Give each parameter a name of its own, such as {call.label}{call.arguments[0].label:g}."
    hint = _CALL_HINTS.get(call.label.lower())
    return f" {hint}" if hint else ""


def derivative_hint(left: Node) -> str:
    """Say where a differential equation goes, if the left of an equation looks like dy/dx."""
    labels = [str(part.label) for part in left.arguments if part.kind in ("name", "apply")]
    is_rate = left.label == "/" and len(labels) == 2 and all(label[0] == "d" for label in labels)
    return _RATE if is_rate or (left.kind == "apply" and left.label in ("diff", "D", "derivative")) else ""
