"""Changes to a config from the command line."""

import re
from collections.abc import Sequence

from mcfit.config.values import Node, fold, too_deep
from mcfit.config.yaml_text import parse_yaml
from mcfit.errors import InputError
from mcfit.limits import MAX_CONFIG_NESTING

# "data: FILE" is short for "data: {file: FILE}".
SHORT_FOR = {"data": "file", "noise": "distribution"}
# Below these, keys are the user's own names, whose letter case matters.
_NAMED = (
    *("priors", "define", "derived", "start", "proposal_widths", "draw_from", "labels"),
    *("datasets", "columns", "x_error", "x_jitter"),
)


def apply_override(root: Node, override: str) -> Node:
    """Return the tree changed by one `--set dotted.key=value`."""
    dotted, equals, text = (part.strip() for part in override.partition("="))
    path = [key.strip() for key in re.split(r"\.(?![^[]*\])", dotted)]  # A[0.5] is one key
    place = f"--set {dotted}"
    if not equals or not all(path):
        raise InputError(f"--set {override}: write key=value, such as iterations=1e5 or priors.A=flat.")
    if len(path) > MAX_CONFIG_NESTING:
        raise too_deep(place)
    # The value is read beside its key, as in a file, so that the same spellings work.
    label = path[-1] if path[-1].isidentifier() else "value"
    value = parse_yaml(f" {label}: {text}", lambda line: place).mapping()[label]
    return with_value(root, path, value._replace(key=path[-1]))


def with_value(node: Node, path: Sequence[str], value: Node, named: bool = False) -> Node:
    """Return `node` with `value` at `path`; an empty value removes the key."""
    children = dict(_children(node, value))
    key = next((key for key in children if not named and fold(key) == fold(path[0])), path[0])
    if len(path) > 1 and (key in children or value.value is not None):
        child = children.get(key, Node(None, value.place, key))
        children[key] = with_value(child, path[1:], value, not named and fold(key) in _NAMED)
    elif value.value is None:
        children.pop(key, None)
    else:
        children[key] = value
    return node._replace(value=children)


def _children(node: Node, value: Node) -> dict[str, Node]:
    if isinstance(node.value, dict):
        return node.value
    if node.value is None:
        return {}
    if fold(node.key) in SHORT_FOR:
        return {SHORT_FOR[fold(node.key)]: node}
    raise value.error(f'"{node.key}" has no keys under it. Set it as a whole.')
