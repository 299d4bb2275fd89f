"""What a user should know about a fit, and what to do about it.

A note is one function that yields `Note`s, listed in the `FINDERS` of the module that has what it looks at:

    data    the tables as they were read
    fit     the best fit and its residuals; found when a run ends, and stored in the chain
    shape   the draws
    tuning  the sampler's settings

`convergence` gives the verdict, and its reasons as notes.
"""

import math
from collections.abc import Mapping
from typing import Any


def config_lines(dataset: str, changes: dict[str, Any], priors: Mapping[str, str]) -> str:
    """Write the config that changes these keys of a dataset, and adds these priors."""
    import yaml

    changes = {"datasets": {dataset: changes}} if dataset else changes
    changes |= {"priors": dict(priors)} if priors else {}
    return "\n" + yaml.safe_dump(changes, sort_keys=False, allow_unicode=True, width=math.inf).rstrip()
