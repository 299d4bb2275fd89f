"""A one-line progress bar, for long jobs on a terminal."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mcfit.output.text.escaping import visible

# A bar on a job that is over at once would only flicker.
DELAY_SECONDS = 1.0
_REDRAW_SECONDS = 0.1
_WIDTH = 20


class Bar:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._began = time.monotonic()
        self._due = self._began + DELAY_SECONDS
        self._line = ""
        self._showing = False

    def update(self, stage: str, fraction: float | None, detail: str) -> None:
        now = time.monotonic()
        if self._enabled and now >= self._due:
            self._due = now + _REDRAW_SECONDS
            minutes, seconds = divmod(int(now - self._began), 60)
            parts = [stage.capitalize(), _gauge(fraction), f"{minutes}:{seconds:02}", detail]
            self._line = visible("  ".join(filter(None, parts)))
            self._showing = False
        if self._line and not self._showing:
            self._draw(self._line)

    def clear(self) -> None:
        """Make way for other output. The next update brings the bar back."""
        if self._showing:
            self._draw("")

    def _draw(self, line: str) -> None:
        columns = 80
        with suppress(OSError, ValueError):
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or columns
        # A line that wraps could not be drawn over.
        sys.stderr.write(f"\r{line[: columns - 1]}\x1b[K")
        sys.stderr.flush()
        self._showing = bool(line)


def _gauge(fraction: float | None) -> str:
    if fraction is None or not fraction >= 0:
        return ""
    fraction = min(fraction, 1)
    return f"[{'#' * round(_WIDTH * fraction):-<{_WIDTH}}] {fraction:4.0%}"


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Bar]:
    bar = Bar(not quiet and sys.stderr.isatty() and os.environ.get("TERM") != "dumb")
    try:
        yield bar
    finally:
        bar.clear()
