"""Bayesian curve fitting from the command line, and from Python.

>>> chain = mcfit.run("fit.yaml")
>>> print(chain)
>>> chain["tau"].mean(), chain.predict(t=[0, 10, 20]), chain.plot()
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcfit.api import Chain, batch, check, compare, init, load, optimize, report, run, simulate
    from mcfit.errors import InputError, McfitError

__version__ = "0.2.0"
__all__ = [
    "Chain",
    "InputError",
    "McfitError",
    "batch",
    "check",
    "compare",
    "init",
    "load",
    "optimize",
    "report",
    "run",
    "simulate",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `mcfit --help` loads no NumPy."""
    if name not in __all__:
        raise AttributeError(f"module 'mcfit' has no attribute {name!r}")
    return getattr(import_module("mcfit.errors" if name.endswith("Error") else "mcfit.api"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
