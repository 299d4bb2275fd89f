"""Everything that a config can call by name."""

from collections.abc import Sequence

from mcfit.formula.functions import FUNCTIONS
from mcfit.model.distributions import PRIORS
from mcfit.model.noise.kinds import NOISE_KINDS
from mcfit.model.shapes import SHAPES
from mcfit.tables.reductions import REDUCTIONS


def catalogue() -> list[dict[str, str | None]]:
    """List the shapes, priors, noise models and functions, each with its usage."""
    functions = [name for name, function in FUNCTIONS.items() if name.isidentifier() and function.partials]
    return [
        *(
            _entry("shape", name, ("x", *shape.parameters), shape.description, shape.formula)
            for name, shape in SHAPES.items()
        ),
        *(_entry("prior", name, prior.arguments, prior.description) for name, prior in PRIORS.items()),
        *(_entry("noise", name, kind.arguments, kind.description) for name, kind in NOISE_KINDS.items()),
        *(
            _entry("function", name, FUNCTIONS[name].arguments)
            for name in functions
            if name not in ("and", "or", "not")
        ),
        *(_entry("function", name, ["column"]) for name in REDUCTIONS if name not in FUNCTIONS),
        *(
            _entry("function", f"{name}_pdf", ("x", *prior.arguments))
            for name, prior in PRIORS.items()
            if prior.arguments
        ),
    ]


def _entry(
    kind: str, name: str, arguments: Sequence[str], description: str | None = None, formula: str | None = None
) -> dict[str, str | None]:
    usage = f"{name}({', '.join(arguments)})" if arguments else name
    return {"kind": kind, "name": name, "usage": usage, "description": description, "formula": formula}
