"""A setup that fails is tried again after a wait, since the usual cause is a download."""

import time

from django.conf import settings

from loops.sandbox.commands import CommandObserver

TRIES = 3
# As parts of the installation's wait between retries, which makes them 2 and 10 seconds by default.
WAITS = (1 / 15, 1 / 3)


def wait_after(failed_tries: int, observer: CommandObserver) -> None:
    """Raises what the witness gives if the step is ended meanwhile."""
    until = time.monotonic() + settings.RETRY_WAIT * WAITS[min(failed_tries, len(WAITS)) - 1]
    while (left := until - time.monotonic()) > 0:
        if observer.wants_stop():
            raise observer.stop()
        time.sleep(min(left, 0.5))
