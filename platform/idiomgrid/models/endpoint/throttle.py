"""Slows requests down to a server's rate limit, which it need not state."""

from asyncio import sleep
from functools import cache
from time import monotonic

PATIENCE_SECONDS = 150
"""Limits are counted by the minute. One that lasts longer than this is a quota, which waiting does not mend."""
_LONGEST_PAUSE, _FIRST_PAUSE, _FIRST_GAP = 8.0, 0.5, 0.02


class Throttle:
    """Each time the limit is met, the gap between requests doubles; each answer shortens it a little.

    While the limit holds, requests go one at a time with growing pauses, since refused ones may count against it too.
    """

    def __init__(self) -> None:
        self._gap = self._pause = self._next = self._since = self._given_up_until = 0.0
        self._round = 0

    async def turn(self) -> int:
        """Waits until a request may go. Gives what `answered` and `limited` need to know of it."""
        while (left := self._next - monotonic()) > 0 and monotonic() >= self._given_up_until:
            await sleep(min(left, _FIRST_PAUSE))
        self._next = monotonic() + max(self._gap, self._pause)
        return self._round

    def answered(self, turn: int) -> None:
        """A request from before the last refusal shows that the work goes on, but not that the limit has lifted."""
        self._since = monotonic()
        if turn == self._round:
            self._pause, self._given_up_until, self._gap = 0.0, 0.0, self._gap * 0.95
            self._next = min(self._next, monotonic() + self._gap)

    def limited(self, turn: int, retry_after: float | None) -> bool:
        """Whether to try again. Requests that were under way together count as one."""
        now = monotonic()
        if now >= self._given_up_until and turn == self._round:
            if not self._pause:
                self._since, self._gap = now, min(max(2 * self._gap, _FIRST_GAP), _LONGEST_PAUSE)
            self._round += 1
            self._pause = min(max(2 * self._pause, _FIRST_PAUSE), _LONGEST_PAUSE)
            self._next = now + (self._pause if retry_after is None else retry_after)
            if self._next - self._since > PATIENCE_SECONDS:
                # The other waiting requests fail at once too, and a later run starts afresh.
                self._gap = self._pause = self._next = 0.0
                self._given_up_until = now + 60
        return now >= self._given_up_until


@cache
def throttle_of(url: str, model: str | None) -> Throttle:
    """A limit is the account's, so the cells and judges of a run share it."""
    return Throttle()
