"""What every figure shares: its style, layout, labels and ticks, and how it is saved.

Figures are laid out in inches by hand, since matplotlib's layout engines cost more than the drawing.
"""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator

from mcfit.arrays import FloatArray
from mcfit.errors import InputError, listing
from mcfit.files.writing import PathLike, Writer, safe_file_name
from mcfit.output.text.escaping import visible

FIGURE_FORMATS = ("png", "svg", "pdf")

# Okabe and Ito's palette, which stays distinct with any colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
DARK = "#222222"
PALE = "#9CC7E4"

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.linewidth": 0.7,
    "axes.prop_cycle": cycler("color", COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    # A fixed position saves measuring each panel's ticks to place its title.
    "axes.titley": 1.0,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.0,
    "text.usetex": False,
    "text.parse_math": True,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": "standard",
    # Journals refuse the default Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.hashsalt": "mcfit",
}
_DPI = 200
# Large figures are saved more coarsely, as time and memory go with the pixels.
_MOST_PIXELS = 5e6
# Without dates, the same chain gives the same file.
_METADATA: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_LONGEST_NAME = 40
# Ticks stay short while the values are within this many ranges of zero, and these powers of ten.
_OFFSET_BEYOND = 1000
_PLAIN_EXPONENTS = range(-2, 5)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@contextmanager
def style() -> Iterator[None]:
    """Apply the style. Both build and save a figure inside this, as ticks are made when it is drawn."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A name in a script that the font lacks shows as boxes; nothing else is wrong.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def add_panel(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Add axes at a place given in inches from the figure's top left corner."""
    across, down = figure.get_size_inches()
    return figure.add_axes((left / across, 1 - (top + height) / down, width / across, height / down))


def save_figure(figure: Figure, folder: PathLike, name: str, format: str = "png") -> Path:
    """Write folder/name.format whole or not at all, making the folder if need be."""
    if format not in FIGURE_FORMATS:
        raise InputError(f'There is no figure format "{format}". The formats are {listing(FIGURE_FORMATS)}.')
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make that folder ({error.strerror}). Choose another.") from None
    path = Path(folder) / f"{safe_file_name(name)}.{format}"
    dpi = min(_DPI, int(math.sqrt(_MOST_PIXELS / figure.get_size_inches().prod())))
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 2}} if format == "png" else {}
    with style(), Writer().open(path, "unnamed", binary=True) as handle:
        figure.savefig(handle, format=format, dpi=dpi, metadata=_METADATA[format], **options)
    return path


def literal(text: str) -> str:
    """Make matplotlib show `text` as it is, shortened in the middle if it is very long."""
    text = visible(text)
    if len(text) > _LONGEST_NAME:
        text = f"{text[: _LONGEST_NAME // 2]}…{text[-_LONGEST_NAME // 2 + 1 :]}"
    return text.replace("$", r"\$")


def label_for(name: str, labels: Mapping[str, str] | None) -> str:
    """Return the axis label of a parameter or column. Only the config's `labels` may use mathtext.

    A family's label serves its members: with A labelled $A_0$, A[wild type] is $A_0$[wild type].
    """
    labels = labels or {}
    family, bracket, member = name.partition("[")
    if labels.get(name) is not None:
        return _checked(labels[name])
    if bracket and labels.get(family) is not None:
        return _checked(labels[family]) + literal(bracket + member)
    return literal(name)


@cache
def _checked(label: str) -> str:
    """Return `label` if it is valid mathtext, and otherwise as literal text."""
    label = visible(label)
    if "$" not in label:
        return label
    try:
        MathTextParser("path").parse(label)
    except (ValueError, RecursionError):
        return literal(label)
    return label


class Scale(NamedTuple):
    """A change of origin and unit that keeps tick labels short; the axis label states it."""

    offset: float = 0.0
    exponent: int = 0
    is_log: bool = False

    def __call__(self, values: FloatArray | float) -> FloatArray:
        if self.is_log:
            with np.errstate(divide="ignore", invalid="ignore"):
                values = np.log10(values)
        return (np.asarray(values) - self.offset) / 10.0**self.exponent

    def label(self, label: str, separator: str = " ") -> str:
        """Return, for example, 't − 1700000000 (×10⁻³)'."""
        parts = [f"log₁₀ {label}" if self.is_log else label]
        if self.offset:
            size = repr(abs(self.offset)).removesuffix(".0")
            mantissa, _, power = size.partition("e")
            size = f"{mantissa}×{power_of_ten(int(power))}" if power else size
            parts.append(f"{'−' if self.offset > 0 else '+'} {size}")
        if self.exponent:
            parts.append(f"(×{power_of_ten(self.exponent)})")
        return separator.join(filter(None, [parts[0], " ".join(parts[1:])]))


def scale_for(low: float, high: float) -> Scale:
    """Choose the scale for an axis that runs from `low` to `high`."""
    span, offset = high - low, 0.0
    if span > 0 and abs(low) > _OFFSET_BEYOND * span:
        offset = round(float(low + span / 2), -math.ceil(math.log10(span)))
    largest = max(abs(low - offset), abs(high - offset))
    exponent = math.floor(math.log10(largest)) if largest > 1e-300 else 0
    return Scale(offset, 0 if exponent in _PLAIN_EXPONENTS else exponent)


def set_ticks(axis: Axis, low: float, high: float, most: int = 4, margin: float = 0.0) -> None:
    """Fix a few round ticks, at least `margin` of the range from either end, labelled in full."""
    inches = axis.axes.bbox.width / axis.figure.dpi if isinstance(axis, XAxis) else math.inf
    for count in range(most, 1, -1):
        ticks = round_ticks(low + margin * (high - low), high - margin * (high - low), count)
        labels = tick_labels(ticks)
        # Labels side by side must not touch.
        if len(ticks) < 2 or room_for(labels) < inches * (ticks[1] - ticks[0]) / (high - low):
            break
    axis.set_ticks(ticks, labels)


def round_ticks(low: float, high: float, most: int) -> list[float]:
    """Return as many round values from `low` to `high` as will go, up to `most`."""
    for intervals in range(most + 1, 0, -1):
        candidates = MaxNLocator(intervals, steps=[1, 2, 4, 5, 10]).tick_values(low, high)
        ticks = [float(tick) for tick in candidates if low <= tick <= high]
        if len(ticks) <= most:
            break
    return ticks


def tick_labels(ticks: Sequence[float]) -> list[str]:
    """Write ticks with the same number of decimals: just enough to tell them apart."""
    step = ticks[1] - ticks[0] if len(ticks) > 1 else 0.01
    decimals = max(0, -math.floor(math.log10(step) + 1e-6))
    # Four digits are often a year.
    commas = "," if any(abs(tick) >= 10_000 for tick in ticks) else ""
    return [f"{tick:z{commas}.{decimals}f}".replace("-", "−") for tick in ticks]


def room_for(labels: Iterable[str]) -> float:
    """Estimate the inches from an axis to the far side of its longest tick label."""
    return 0.14 + 0.07 * max(map(len, labels), default=0)


def thinned(count: int, most: int) -> slice:
    """Pick at most `most` evenly spaced items of `count`, for drawing."""
    return slice(None, None, max(1, math.ceil(count / most)))


def power_of_ten(exponent: int) -> str:
    return f"10{str(exponent).translate(_SUPERSCRIPTS)}"
