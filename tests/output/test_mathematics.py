"""MathML must say what the formula says."""

import xml.etree.ElementTree as ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcfit.formula.parser import parse
from mcfit.formula.tree import walk
from mcfit.output.report.mathematics import symbol, typeset


def read_back(element):
    """Write MathML as a formula, bracketing only what its layout groups."""
    parts = [read_back(child) for child in element]
    if element.tag == "msup":  # The base is raised as it is seen, with no brackets of its own.
        return f"{parts[0]}^({parts[1]})"
    layouts = {"mfrac": "(({})/({}))", "msub": "{}_{}", "mspace": "*", "msqrt": f"sqrt({''.join(parts)})"}
    if element.tag in layouts:
        return layouts[element.tag].format(*parts)
    return (element.text or "") + "".join(parts)


def as_text(markup):
    return read_back(ElementTree.fromstring(markup)).replace("−", "-").replace("·", "*")


def value_of(text):
    values = {}
    for node in walk(root := parse(text)):
        left, right = [*(values[each] for each in node.arguments), 1, 1][:2]
        if node.kind == "apply":
            results = {"+": left + right, "-": left - right, "*": left * right, "/": left / (right or 1e-3)}
            # Any functions of the operands will do, so long as they are neither associative nor too large.
            values[node] = (results | {"^": left / 3 - right, "unary -": -left, "sqrt": left + 7})[node.label]
        else:
            values[node] = {"a": 1.3, "b": 2.9, "word": 0.7}.get(node.label, node.label)
    return values[root]


FORMULAS = st.recursive(
    st.sampled_from(["a", "b", "word", "2", "0.5"]),
    lambda inner: (
        st.builds("({}) {} ({})".format, inner, st.sampled_from("+-*/^"), inner)
        | st.builds("{}({})".format, st.sampled_from(["-", "sqrt"]), inner)
    ),
    max_leaves=25,
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(FORMULAS)
def test_the_brackets_that_are_left_out_were_not_needed(text):
    assert value_of(as_text(typeset(text))) == pytest.approx(value_of(text), rel=1e-6, abs=1e-6)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("y = A * exp(-t / tau1)", "y=A*exp(-((t)/(τ_1)))"),
        ("2 * pi * lambda * Omega", "2*π*λ*Ω"),
        ("K_m <= 1.5e-7", "K_m≤1.5×10^(-7)"),
        ("a + 1j * b - 2j", "a+i*b-2*i"),
        ("abs(rate) * 2", "|rate|*2"),
        ("models.py:decay(t, k=2)", "decay(t,k=2)"),
        ("not a formula (", "not a formula ("),
    ],
)
def test_a_formula_is_set_as_a_scientist_would_write_it(text, shown):
    assert as_text(typeset(text)) == shown


def test_a_members_label_is_text():
    assert as_text(symbol("tau[<b> &]")) == "τ_<b>\xa0&"
