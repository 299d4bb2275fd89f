"""Keeps Ctrl-C out of code that it would leave holding a lock."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def signals_held() -> Iterator[None]:
    """Run Python's signal handlers only after the block, which must therefore be brief.

    A signal mask would not do: another thread would take the signal, and this one still run its handler.
    """
    is_main = threading.current_thread() is threading.main_thread()  # where alone they run
    heard: list[int] = []
    try:
        with ExitStack() as restoring:
            for number in signal.valid_signals() if is_main else ():
                if callable(handler := signal.getsignal(number)):
                    restoring.callback(signal.signal, number, handler)
                    signal.signal(number, lambda number, _: heard.append(number))
            yield
    finally:
        for held in heard:
            signal.raise_signal(held)
