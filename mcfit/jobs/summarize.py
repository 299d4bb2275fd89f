"""Further formulas, evaluated at a finished chain's draws for its summary."""

import re
from collections.abc import Sequence

import numpy as np

from mcfit.chain.restore import model_of
from mcfit.chain.stored import StoredChain
from mcfit.config.settings import Entry
from mcfit.errors import InputError, argument, listing
from mcfit.formula.tree import Node, walk
from mcfit.model.names import Declaration, declare

_NAMED = re.compile(r"""([^=<>!("']+)=(?!=)(.*)""", re.DOTALL)
_CONDITIONS = ("<", "<=", ">", ">=", "==", "!=", "and", "or", "not")


def declaration_of(pair: str) -> Declaration:
    """Read NAME=FORMULA, or a bare formula, which is its own name."""
    if named := _NAMED.fullmatch(pair):
        return declare(named[1].strip(), Entry(named[2].strip(), argument("expression")))
    return Declaration(pair.strip(), None, Entry(pair.strip(), argument("expression")))


def expressions(chain: StoredChain, pairs: Sequence[str]) -> dict[str, np.ndarray]:
    """Evaluate each formula at `chain.sample().values`. A formula may use those before it."""
    if not pairs:
        return {}
    model, points = model_of(chain), chain.sample().values
    found: dict[str, np.ndarray] = {}
    for pair in pairs:
        model = model.with_derived(declaration_of(pair))
        quantity = model.derived[-1]
        _check_needs_no_code(quantity.tree)
        values = quantity.evaluate(points)
        columns = values.T != 0 if quantity.tree.operation in _CONDITIONS else values.T
        found |= dict(zip(quantity.names, columns, strict=True))
    return found


def _check_needs_no_code(tree: Node) -> None:
    if names := sorted({node.function.name for node in walk(tree) if node.function.runs_code}):
        raise InputError(
            f"{argument('expression')}: this needs {listing(names)}, and a chain never runs code that it "
            'names. Put the formula under "derived" in the config, and repeat the run with '
            f"{argument('resume')}, which keeps its draws."
        )
