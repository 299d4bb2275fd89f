"""A progress bar for long jobs, on a terminal or in a notebook."""

import os
import sys
import time
import warnings
from typing import Any, Self

from mcfit.output.text.escaping import visible

# A bar on a job that is over at once would only flicker, and tqdm takes time to import.
DELAY_SECONDS = 1.0

_WITH_GAUGE = "{desc} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
_WITHOUT_GAUGE = "{desc} {elapsed}{postfix}"


class ProgressBar:
    """Use it in a `with` block, which erases it."""

    def __init__(self, quiet: bool = False) -> None:
        self._is_wanted = not quiet and _is_watched()
        self._began = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def update(self, stage: str, fraction: float | None, detail: str) -> None:
        if not self._is_wanted or time.monotonic() - self._began < DELAY_SECONDS:
            return
        is_new = self._bar is None
        bar = self._bar = self._new_bar() if is_new else self._bar
        bar.bar_format = _WITHOUT_GAUGE if fraction is None else _WITH_GAUGE
        bar.set_description_str(stage.capitalize(), refresh=False)
        bar.set_postfix_str(visible(detail), refresh=False)
        bar.n = min(fraction or 0, 1)
        if is_new:
            bar.refresh()
        bar.update(0)  # which draws only ten times a second

    def clear(self) -> None:
        """Make way for other output. A later update brings the bar back."""
        if self._bar is not None:
            self._bar.clear()

    def _new_bar(self) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # A notebook with no widgets gets a bar of text.
            from tqdm.auto import tqdm

        bar = tqdm(total=1, leave=False, miniters=0, dynamic_ncols=True, bar_format=" ")
        bar.start_t -= time.monotonic() - self._began
        return bar


def _is_watched() -> bool:
    is_terminal = sys.stderr is not None and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
    return is_terminal or "ipykernel" in sys.modules
