from datetime import UTC, datetime

import pytest
import time_machine

from tests.loops.triggers.conftest import no_wait_for_a_worker  # noqa: F401
from tests.loops.triggers.queues.conftest import github  # noqa: F401


@pytest.fixture
def clock():
    """A scripted clock that keeps ticking. It starts three days before a month ends."""
    with time_machine.travel(datetime(2031, 5, 28, 9, 10, tzinfo=UTC)) as traveller:
        yield traveller
