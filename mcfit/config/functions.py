"""A Python function as the `model` of a dict. It is given a name in a file that does not exist.

From there on it is a Python model like any other, and a chain stores only that name.
"""

import re

from mcfit.config.settings import Fields, Functions
from mcfit.formula.parser import quoted

MEMORY_FILE = "<memory>.py"


def take_function(fields: Fields, functions: Functions) -> Fields:
    """Move a dataset's function to `functions`, and write its `model` and `response` as an equation."""
    fields = dict(fields)
    model, response = fields.get("model"), fields.pop("response", None)
    if not (model and callable(model.value)):
        if response:
            raise response.error(
                '"response" goes with a Python function as the "model". A formula names its own, as the y in '
                '"y = a + b * x".'
            )
        return fields
    name = getattr(model.value, "__name__", "")
    name = name if re.fullmatch(r"\w+", name) else "function"
    while functions.setdefault(name, model.value) is not model.value:
        name += "_"
    left = f"{quoted(response.text('a column'))} = " if response else ""
    return fields | {"model": model._replace(value=f'{left}"{MEMORY_FILE}":{name}')}
