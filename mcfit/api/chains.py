"""Opening and saving chains, without loading what only a fit needs."""

from mcfit.results.chain import Chain, ChainWriter, check_writable, load
from mcfit.results.files import PathLike

__all__ = ["Chain", "ChainWriter", "check_writable", "load_chain"]


def load_chain(path: PathLike, burn: int | None = None, thin: int | None = None) -> Chain:
    return load(path).trimmed(burn, thin)
