"""From a simulated response to the columns that a data file would hold."""

import numpy as np

from mcfit.arrays import BoolArray, FloatArray
from mcfit.errors import InputError, argument
from mcfit.formula.parser import expand
from mcfit.formula.tree import ONE, Node, substitute, walk
from mcfit.model.dataset import Dataset
from mcfit.model.frame import Frame, columns_of

_DRAWN = Node("column", ("drawn response",))


def recorded_columns(
    dataset: Dataset, column: str, drawn: FloatArray, limits_known: bool
) -> dict[str, np.ndarray]:
    """Return the column that makes the response equal `drawn`, and any that mark censored rows.

    `limits_known` says that the dataset's own response is real, so that its marked rows give the limits.
    """
    assert dataset.noise and dataset.response
    changed: dict[str, np.ndarray] = {}
    sides = [(dataset.noise.upper_limit, -1), (dataset.noise.lower_limit, 1)]
    censored = []
    for marks, direction in sides:
        if marks:
            limits = _limits(dataset, marks, limits_known)
            beyond = direction * (drawn - limits) >= 0
            drawn = np.where(beyond, limits, drawn)
            censored.append((marks, beyond))
    if censored:
        changed = _flags(dataset, censored)
    changed[column] = _solved(dataset, dataset.response, column, drawn)
    result = Frame(dataset.frame.table.with_columns(changed))
    if any(((result.constant(marks) != 0) != beyond).any() for marks, beyond in censored):
        raise InputError(
            f"{dataset.noise.place}: simulated rows cannot be marked as limits by this condition. Mark them "
            f"by a column of their own, or by a condition such as {column} <= 0.5."
        )
    return changed


def complex_columns(imaginary: Dataset, drawn: np.ndarray) -> dict[str, np.ndarray]:
    """Return the two columns of complex data that are given as a size and an angle."""
    assert imaginary.response and imaginary.settings.model
    sines = [node for node in walk(imaginary.response) if node.operation == "sin"]
    sides = [substitute(imaginary.response, {sines[0]: ONE}), sines[0].arguments[0]] if sines else []
    columns = [name for side in sides for name in columns_of(side)[0]]
    if not len(columns) == len(set(columns)) == 2:
        raise InputError(
            f'{imaginary.settings.model.place}: "{imaginary.response_text}" cannot be simulated. Write '
            "complex data as re + 1j * im, or as size * exp(1j * angle)."
        )
    each = zip(sides, columns, (np.abs(drawn), np.angle(drawn)), strict=True)
    return {column: _solved(imaginary, side, column, values) for side, column, values in each}


def _limits(dataset: Dataset, marks: Node, limits_known: bool) -> FloatArray:
    """Return each row's detection limit, or NaN where nothing gives one."""
    assert dataset.response
    frame = dataset.frame
    if marks.operation in ("<=", "==", ">=") and dataset.response in marks.arguments:
        return frame.constant(next(part for part in marks.arguments if part is not dataset.response))
    marked = (frame.constant(marks) != 0) & limits_known
    limits = np.where(marked, frame.constant(dataset.response), np.nan)
    is_shared = marked.any() and np.ptp(limits[marked]) == 0
    return np.full(frame.rows, limits[marked][0]) if is_shared else limits


def _flags(dataset: Dataset, censored: list[tuple[Node, BoolArray]]) -> dict[str, np.ndarray]:
    """Copy the marking columns from a row of the same kind, so that any spelling of a mark works."""
    assert dataset.response and dataset.model
    frame = dataset.frame
    was = sum((frame.constant(marks) != 0) * side for side, (marks, _) in enumerate(censored, 1))
    now = sum(beyond * side for side, (_, beyond) in enumerate(censored, 1))
    examples = np.array([np.argmax(was == side) for side in range(len(censored) + 1)])[now]
    numeric, labelled = columns_of(*(marks for marks, _ in censored))
    # A column that the response is compared with holds limits, not marks.
    fixed = set.union(
        *columns_of(dataset.model, *(marks for marks, _ in censored if dataset.response in walk(marks)))
    )
    flags: dict[str, np.ndarray] = {name: frame.table.numbers(name)[examples] for name in numeric - fixed}
    return flags | {name: frame.table.labels(name)[examples] for name in labelled - fixed}


def _solved(dataset: Dataset, response: Node, column: str, drawn: FloatArray) -> FloatArray:
    """Undo the left of the model's "=", one function at a time."""
    assert dataset.settings.model
    place, leaf = dataset.settings.model.place, Node("column", column)
    side, result = response, _DRAWN
    while side is not leaf:
        holding = [index for index, part in enumerate(side.arguments) if leaf in walk(part)]
        if len(holding) != 1 or not side.function.inverses:
            raise InputError(
                f'{place}: "{dataset.response_text}" cannot be solved for {column}, so it cannot be '
                'simulated. Put a plain column on the left of "=".'
            )
        (index,) = holding
        arguments = dict(zip(side.function.arguments, side.arguments, strict=True))
        result = expand(side.function.inverses[index], result=result, **arguments)
        side = side.arguments[index]
    if result is _DRAWN:
        return drawn
    values = Frame(dataset.frame.table, {_DRAWN: drawn}).constant(result)
    again = Frame(dataset.frame.table, {leaf: values}).constant(response)
    if (wrong := ~np.isclose(again, drawn, rtol=1e-6, atol=1e-9 * np.abs(drawn).max())).any():
        raise InputError(
            f'{place}: the noise made "{dataset.response_text}" equal {drawn[wrong][0]:g}, which no value of '
            f"{column} gives. Choose other parameters with {argument('values')}, or a noise that suits "
            f"{column} itself."
        )
    return values
