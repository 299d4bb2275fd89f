"""What a model's users need in order to read and combine the trees that it hands out."""

from mcfit.formula.tree import Node, call, parameters_in, substitute, walk

__all__ = ["Node", "call", "parameters_in", "substitute", "walk"]
