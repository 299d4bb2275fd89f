"""How often a process of our own looks for garbage."""

import gc


def collect_garbage_rarely() -> None:
    """Imports make lasting objects, which Python would scan over and over."""

    def spare_the_first(*_: object) -> None:
        gc.callbacks.remove(spare_the_first)
        gc.freeze()

    gc.set_threshold(100_000)
    gc.callbacks.append(spare_the_first)
