"""Waits between tries of a setup that failed. It is tried again because the usual cause is a failed download."""

import time

from django.conf import settings

from loops.sandbox.commands import CommandObserver

TRIES = 3
# Fractions of the setting RETRY_WAIT, which makes the waits 2 and 10 seconds by default.
WAITS = (1 / 15, 1 / 3)


def wait_after(failed_tries: int, observer: CommandObserver) -> None:
    """Waits before the next try. Raises the observer's exception if the observer asks to stop meanwhile."""
    until = time.monotonic() + settings.RETRY_WAIT * WAITS[min(failed_tries, len(WAITS)) - 1]
    while (left := until - time.monotonic()) > 0:
        if observer.wants_stop():
            raise observer.stop()
        time.sleep(min(left, 0.5))
