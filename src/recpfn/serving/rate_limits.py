"""Rate limits in memory of a fixed size, which all workers of one service share."""

import hashlib
import mmap
import secrets
import time

import numpy as np

from recpfn.io.time_units import DAY

CELLS = 1 << 18  # of each limit. Two keys that hash to one cell share their allowance
MINUTE = 60


class RateLimit:
    """Lets each key spend `count` in a `period` of seconds, also all at once (the generic cell rate algorithm).

    Workers do not lock a cell, so two that spend at the same instant may be charged once.
    """

    def __init__(self, count: int, period: float, what: str = "") -> None:
        self.count = count
        self.period = period
        self.what = what  # is counted, for a refusal's message
        self._salt = secrets.token_bytes(16)  # so that nobody can aim at another's cell
        self._full_at = np.frombuffer(mmap.mmap(-1, CELLS * 8), np.float64)  # when each allowance is whole again

    def spend(self, key: object, cost: int = 1) -> float:
        """Charge a key and return 0. If its allowance is too small, return the seconds until it is large enough."""
        digest = hashlib.blake2b(repr(key).encode(), digest_size=8, key=self._salt).digest()
        cell = int.from_bytes(digest) % CELLS
        now = time.monotonic()
        debt = max(float(self._full_at[cell]) - now, 0) + cost * self.period / self.count
        if debt > self.period:
            return debt - self.period
        self._full_at[cell] = now + debt
        return 0


class RateLimits:
    """The limits on browsers. They must be made before the workers are forked."""

    def __init__(self) -> None:
        self.address = RateLimit(1200, MINUTE, "requests and events of an address")
        self.visitor = RateLimit(240, MINUTE, "requests and events of a visitor")
        self.shared_events = RateLimit(300, DAY)  # of a customer, which count in other people's lists
        self.logins = RateLimit(50, DAY, "logins of a customer")
        self.explored = RateLimit(1, DAY)  # showings of one explored item to one customer that are counted
