"""Finds waves with an amplitude and a free phase: A sin(u + p) is linear in A cos p and A sin p."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from mcfit.formula.derivative import derivatives, is_opaque
from mcfit.formula.structure import linear_parameters
from mcfit.formula.tree import MINUS_ONE, ONE, ZERO, Node, number, parameters_in, substitute, walk


class Wave(NamedTuple):
    amplitude: Node
    phase: Node
    sine: Node  # the call of sin or cos

    def in_cartesian_form(self, tree: Node) -> Node:
        """Let the amplitude's leaf stand for A cos p, and the phase's for A sin p."""
        first, second = (substitute(self.sine, {self.phase: number(angle)}) for angle in (0.0, math.pi / 2))
        return substitute(
            tree, {self.amplitude: ONE, self.sine: self.amplitude * first + self.phase * second}
        )


def _sine_of(roots: Sequence[Node], phase: Node) -> Node | None:
    """Return the one sine or cosine through which a phase acts, if it just adds to the argument."""
    sines = [
        node for node in walk(*roots) if node.operation in ("sin", "cos") and phase in parameters_in(node)
    ]
    if len(sines) != 1 or derivatives(sines[0].arguments[0], [phase]).get(phase) not in (ONE, MINUS_ONE):
        return None
    return sines[0] if linear_parameters(roots, sines) else None


def find_waves(roots: Sequence[Node], amplitudes: Sequence[Node], phases: Sequence[Node]) -> list[Wave]:
    """The roots are linear in the amplitudes. A wave's two parameters act only through their product."""
    waves, everything = [], parameters_in(*roots)

    def without(node: Node) -> list[Node]:
        return parameters_in(*(substitute(root, {node: ZERO}) for root in roots))

    for phase in () if is_opaque(*roots) else phases:
        if not (sine := _sine_of(roots, phase)) or phase in (others := without(sine)):
            continue
        own = [leaf for leaf in amplitudes if leaf in everything and leaf not in others]
        if len(own) == 1 and phase not in without(own[0]):
            waves.append(Wave(own[0], phase, sine))
    return waves
