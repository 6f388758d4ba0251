"""Work that is repeated in the background for as long as a `with` block lasts."""

import threading
from collections.abc import Callable


class Repeated:
    """Calls an action in a thread of its own, after each pause, until the block ends.

    Leaving the block waits for a call that is under way. After an exception, such as Ctrl-C, it does so only with
    `always_wait`.
    """

    def __init__(self, action: Callable[[], object], pause_seconds: float, *, always_wait: bool = False) -> None:
        self._action = action
        self._pause_seconds = pause_seconds
        self._always_wait = always_wait
        self._ended = threading.Event()
        # A daemon, so that it keeps no process alive.
        self._thread = threading.Thread(target=self._repeat, daemon=True)

    @property
    def has_ended(self) -> bool:
        """Whether the block has ended, for an action that can stop part of the way."""
        return self._ended.is_set()

    def _repeat(self) -> None:
        while not self._ended.wait(self._pause_seconds):
            self._action()

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._ended.set()
        if error_type is None or self._always_wait:
            self._thread.join()
