"""One line of progress on stderr, which terminals and notebooks redraw in place."""

import sys
import time

WIDTH = 30
REDRAW_SECONDS = 0.1


class Progress:
    def __init__(self, total: int, shown: bool) -> None:
        self._total, self._shown = total, shown and total > 0
        self._done = self._failed = 0
        self._began = self._drawn = time.monotonic()

    def __enter__(self) -> None:
        self._draw("")

    def __exit__(self, *details: object) -> None:
        self._draw("\n")

    def advance(self, failed: bool) -> None:
        self._done += 1
        self._failed += failed
        if time.monotonic() - self._drawn >= REDRAW_SECONDS:
            self._draw("")

    def _draw(self, end: str) -> None:
        if not self._shown:
            return
        self._drawn = time.monotonic()
        bar = "#" * (WIDTH * self._done // self._total)
        counts = f"{self._done}/{self._total}, {self._failed} failed"
        line = f"\r[{bar:<{WIDTH}}] {counts}, {self._drawn - self._began:.0f} s"
        print(line, end=end, file=sys.stderr, flush=True)
