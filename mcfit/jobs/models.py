"""Everything that a config can call by name."""

from collections.abc import Sequence

from mcfit.model.binding.scope import built_in_arguments
from mcfit.model.distributions import PRIORS
from mcfit.model.noise.correlated.kernels import KERNELS
from mcfit.model.noise.kinds import NOISE_KINDS
from mcfit.model.shapes import SHAPES


def catalogue() -> list[dict[str, str | None]]:
    """List the shapes, priors, noise models, kernels and functions, each with its usage."""
    built_in = built_in_arguments()
    return [
        *(
            _entry("shape", name, built_in[name], each.description, each.formula)
            for name, each in SHAPES.items()
        ),
        *(_entry("prior", name, prior.arguments, prior.description) for name, prior in PRIORS.items()),
        *(_entry("noise", name, kind.arguments, kind.description) for name, kind in NOISE_KINDS.items()),
        *(
            _entry("kernel", name, ("t", "sd", *each.arguments), each.description)
            for name, each in KERNELS.items()
        ),
        *(_entry("function", name, arguments) for name, arguments in built_in.items() if name not in SHAPES),
    ]


def _entry(
    kind: str, name: str, arguments: Sequence[str], description: str | None = None, formula: str | None = None
) -> dict[str, str | None]:
    usage = f"{name}({', '.join(arguments)})" if arguments else name
    return {"kind": kind, "name": name, "usage": usage, "description": description, "formula": formula}
