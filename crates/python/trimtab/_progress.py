"""The progress line of a long call."""

import contextlib
import math
import sys
import time
from collections.abc import Callable, Iterator
from typing import TypeAlias

Progress: TypeAlias = bool | Callable[[float], object] | None

_DELAY_SECONDS = 0.5
_BAR_WIDTH = 24


def _is_interactive() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextlib.contextmanager
def report_progress(label: str, progress: Progress) -> Iterator[Callable[[float, str], object]]:
    """Yields the callback for the extension module, whose fraction is NaN while it is unknown."""
    if callable(progress):
        yield lambda fraction, _: progress(0.0 if math.isnan(fraction) else fraction)
        return
    is_shown = _is_interactive() if progress is None else progress
    start, width = time.monotonic(), 0

    def draw_line(fraction: float, detail: str) -> None:
        nonlocal width
        elapsed = time.monotonic() - start
        if not is_shown or elapsed < _DELAY_SECONDS:
            return
        line = label
        if not math.isnan(fraction):
            line += f" [{'#' * int(fraction * _BAR_WIDTH):<{_BAR_WIDTH}}] {fraction:4.0%}"
        line += f"  {elapsed:.0f} s  {detail}"
        width = max(width, len(line))
        print(f"\r{line:<{width}}", end="", file=sys.stderr, flush=True)

    try:
        yield draw_line
    finally:
        if width:
            print(f"\r{'':<{width}}\r", end="", file=sys.stderr, flush=True)
