"""Further formulas, evaluated at a finished chain's draws for its summary."""

from collections.abc import Sequence

import numpy as np

from mcfit.chain.restore import model_of
from mcfit.chain.stored import StoredChain
from mcfit.config.settings import Entry
from mcfit.errors import InputError, argument, listing
from mcfit.formula.tree import Node, walk
from mcfit.model.binding.names import Declaration, declare


def _declaration(name: str, formula: str) -> Declaration:
    """A formula with no name is its own."""
    entry = Entry(formula, argument("expression"))
    return declare(name, entry) if name else Declaration(formula, None, entry)


def expressions(chain: StoredChain, pairs: Sequence[tuple[str, str]]) -> dict[str, np.ndarray]:
    """Evaluate each (name, formula) at `chain.sample().values`. A formula may use those before it."""
    if not pairs:
        return {}
    model, points = model_of(chain), chain.sample().values
    found: dict[str, np.ndarray] = {}
    for pair in pairs:
        model = model.with_derived(_declaration(*pair))
        quantity = model.derived[-1]
        _check_needs_no_code(quantity.tree)
        values = quantity.evaluate(points)
        columns = values.T != 0 if quantity.tree.function.is_condition else values.T
        found |= dict(zip(quantity.names, columns, strict=True))
    return found


def _check_needs_no_code(tree: Node) -> None:
    if names := sorted({node.function.name for node in walk(tree) if node.function.runs_code}):
        raise InputError(
            f"{argument('expression')}: this needs {listing(names)}, and a chain never runs code that it "
            'names. Put the formula under "derived" in the config, and repeat the run with '
            f"{argument('resume')}, which keeps its draws."
        )
