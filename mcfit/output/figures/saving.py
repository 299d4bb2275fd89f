"""Writing a figure as a file."""

import math
import warnings
from pathlib import Path
from typing import IO, Any

from matplotlib.figure import Figure

from mcfit.errors import InputError, listing
from mcfit.files.writing import PathLike, Writer, safe_file_name
from mcfit.output.figures.style import style

_DPI = 200
# A figure for one column of a journal is printed finely, and a large one coarsely: time goes with pixels.
_FEWEST_ACROSS, _MOST_PIXELS = 1200, 5e6
# Without dates, the same chain gives the same file.
_METADATA: dict[str, dict[str, None]] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


def write_figure(figure: Figure, handle: IO[bytes], format: str = "png", dpi: int | None = None) -> None:
    if format not in _METADATA:
        raise InputError(f'There is no figure format "{format}". The formats are {listing(_METADATA)}.')
    width, height = figure.get_size_inches()
    dpi = dpi or int(min(max(_DPI, _FEWEST_ACROSS / width), math.sqrt(_MOST_PIXELS / (width * height))))
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 2}} if format == "png" else {}
    with style(), warnings.catch_warnings():
        # `find_fonts` has already said so, once.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(handle, format=format, dpi=dpi, metadata=_METADATA[format], **options)


def save_figure(figure: Figure, folder: PathLike, name: str, format: str = "png") -> Path:
    """Write folder/name.format whole or not at all, making the folder if need be."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot make that folder ({error.strerror}). Choose another.") from None
    path = Path(folder) / f"{safe_file_name(name)}.{format}"
    with Writer().open(path, "unnamed", binary=True) as handle:
        write_figure(figure, handle, format)
    return path
