"""Telling how far a long fit has come, in lines on stderr that suit a terminal and a nightly job's log alike."""

import sys
import time

PAUSE = 15  # seconds between two lines. A fit that ends sooner prints none


class Progress:
    """Reports the present stage, the share of it that is done, and the time that it still needs."""

    def __init__(self) -> None:
        self._last_line = time.monotonic()
        self.start("starting")

    def start(self, stage: str) -> None:
        self.stage = stage
        self._started = time.monotonic()

    def reached(self, done: int, total: int | None) -> None:
        now = time.monotonic()
        if now - self._last_line < PAUSE:
            return
        self._last_line = now
        if not total or not done or done >= total:
            print(f"recpfn: {self.stage}, {done:,} done.", file=sys.stderr)
            return
        seconds_left = (now - self._started) * (total - done) / done
        left = f"{seconds_left:.0f} s" if seconds_left < 120 else f"{seconds_left / 60:.0f} min"
        print(f"recpfn: {self.stage}, {done / total:.0%} done, about {left} left in this stage.", file=sys.stderr)
