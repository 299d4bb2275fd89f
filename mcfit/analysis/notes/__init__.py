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

# What each kind of note means for the answer, in a report's headline. Those left empty cast no doubt on it.
CONCERNS = {
    "multimodal": "more than one solution fits the data",
    "at_bound": "a prior's edge cuts off the answer",
    "only_a_limit": "the data give only a limit",
    "unidentified": "the data do not settle every parameter",
    "heavy_tails": "a mean is not well defined",
    "poor_fit": "the model does not match the data within their errors",
    "correlated_residuals": "the data depart from the curve in a pattern",
    "unequal_scatter": "the scatter is not the same along the curve",
    "unused_errors": "error bars in the data were not used",
    "similar_labels": "one group may be spelled in two ways",
    "interchangeable": "some parameters can swap their roles",
    "burn_in": "the early draws had not settled",
    "rows_skipped": "",
    "proposal_widths": "",
}
# These leave the curve and its bands as good as they were, so `predict` does not repeat them.
NOT_ON_THE_CURVE = ("rows_skipped", "interchangeable", "heavy_tails", "proposal_widths")


def config_lines(dataset: str, changes: dict[str, Any], priors: Mapping[str, str]) -> str:
    """Write the config that changes these keys of a dataset, and adds these priors."""
    import yaml

    changes = {"datasets": {dataset: changes}} if dataset else changes
    changes |= {"priors": dict(priors)} if priors else {}
    return "\n" + yaml.safe_dump(changes, sort_keys=False, allow_unicode=True, width=math.inf).rstrip()
