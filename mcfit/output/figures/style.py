"""What every figure shares: its style, its labels and their fonts."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.mathtext import MathTextParser
from matplotlib.rcsetup import cycler
from matplotlib.text import Text

from mcfit.errors import InputError, listing, suggestion
from mcfit.output.text.escaping import labelled, visible

# Okabe and Ito's palette, which stays distinct with any colour blindness.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
DARK = "#222222"
PALE = "#9CC7E4"

_FONT_SIZE = 9
# A style that the user names may change these.
_LOOK: dict[Any, Any] = {
    "axes.linewidth": 0.7,
    "axes.prop_cycle": cycler("color", COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.0,
}
# It may not change these.
_FIXED: dict[Any, Any] = {
    # A fixed position saves measuring each panel's ticks to place its title.
    "axes.titley": 1.0,
    "text.usetex": False,
    "text.parse_math": True,
    "axes.formatter.use_mathtext": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "savefig.bbox": "standard",
    "savefig.facecolor": "auto",
    # Journals refuse the default Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.hashsalt": "mcfit",
}
_LONGEST_NAME = 40


class FigurePage(NamedTuple):
    """A figure that is ready to show or to save."""

    name: str  # of its file, without the ending
    figure: Figure
    remarks: list[str]  # for the user, on what the figure leaves out


@contextmanager
def style(name: str | None = None, font_size: float | None = None) -> Iterator[None]:
    """Apply our look, and over it the Matplotlib style of this name."""
    size = font_size or _FONT_SIZE
    sizes: dict[Any, Any] = dict.fromkeys(["font.size", "axes.titlesize", "axes.labelsize"], size)
    sizes |= dict.fromkeys(["xtick.labelsize", "ytick.labelsize", "legend.fontsize"], size * 8 / 9)
    with matplotlib.rc_context(_LOOK):
        if name:
            _use_style(name)
        matplotlib.rcParams.update(sizes | _FIXED)
        yield


def _use_style(name: str) -> None:
    """Matplotlib would also open a path or a URL, which a chain from elsewhere must not make it do."""
    import matplotlib.style  # which reads the file of every style

    known = ["default", *matplotlib.style.available]
    if name not in known:
        hint = suggestion(name, known) or f" The styles are {listing(known, len(known))}."
        raise InputError(f'plot.style: Matplotlib has no style "{name}".{hint}')
    matplotlib.style.use(name)


def em() -> float:
    """Return the font's size in inches."""
    return matplotlib.rcParams["font.size"] / 72


def size_of(axes: Axes) -> tuple[float, float]:
    """Return a panel's width and height in inches."""
    return axes.bbox.width / axes.figure.dpi, axes.bbox.height / axes.figure.dpi


def literal(text: str) -> str:
    """Make matplotlib show `text` as it is, shortened in the middle if it is very long."""
    text = visible(text)
    if len(text) > _LONGEST_NAME:
        text = f"{text[: _LONGEST_NAME // 2]}…{text[-_LONGEST_NAME // 2 + 1 :]}"
    return text.replace("$", r"\$")


def label_for(name: str, labels: Mapping[str, str]) -> str:
    """Return the axis label of a parameter or column. Only the config's `labels` may use mathtext."""
    return labelled(name, labels, mathtext, literal)


@cache
def mathtext(label: str) -> str:
    """Return `label` if it is valid mathtext, and otherwise as literal text."""
    label = visible(label)
    if "$" not in label:
        return label
    try:
        # It would log each character that its own font lacks.
        MathTextParser("path").parse(label.encode("ascii", "replace").decode())
    except (ValueError, RecursionError):
        return literal(label)
    return label


def find_fonts(figure: Figure) -> list[str]:
    """Give each text a font that has its characters. Return a remark on those that no font has."""
    lacking: dict[str, None] = {}
    for text in figure.findobj(Text):
        if (words := text.get_text()).isascii():
            continue
        own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        if not (missing := "".join(sorted(_missing_from(own, words)))):
            continue
        if family := _family_with(missing):
            # Mathtext uses only the first font of a list.
            families = [*text.get_fontfamily(), family]
            text.set_fontfamily(families[::-1] if "$" in words else families)
        else:
            lacking[words] = None
    if not lacking:
        return []
    names = listing((f'"{words}"' for words in lacking), 3)
    return [
        f"No font that Matplotlib knows can draw {names}. Give other text under labels; or install a font "
        f"for it, such as Noto Sans, and delete fontlist-*.json in {matplotlib.get_cachedir()}."
    ]


def _missing_from(font: FT2Font, text: str) -> set[str]:
    return {letter for letter in text if not (letter.isspace() or font.get_char_index(ord(letter)))}


@cache
def _family_with(characters: str) -> str | None:
    # The Last Resort font has a box for every character.
    fonts = [font for font in font_manager.fontManager.ttflist if "Last Resort" not in font.name]
    # Its list of fonts is kept from run to run, and may be stale.
    fonts = [font for font in fonts if Path(font.fname).exists()]
    for font in sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name)):
        if (
            font.style == "normal"
            and font.weight == 400
            and not _missing_from(FT2Font(font.fname), characters)
        ):
            return font.name
    return None


def page_name(kind: str, index: int, count: int) -> str:
    """Name pages kind, kind_2, kind_3, ..., so that the first has the same name however many there are."""
    return f"{kind}_{index + 1:0{len(str(count))}}" if index else kind


def evenly_spaced(count: int, most: int) -> slice:
    """Pick at most `most` evenly spaced items of `count`, for drawing."""
    return slice(None, None, max(1, math.ceil(count / most)))
