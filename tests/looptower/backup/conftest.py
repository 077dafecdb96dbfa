import json
from pathlib import Path

import pytest

from tests.support.installation import Installation

STORED = Path(__file__).with_name("stored")
BACKUPS = sorted(STORED.glob("[0-9]*.zip"))
QUEUE_BACKUPS = sorted(STORED.glob("queue-*.zip"))


def expected_of(backup):
    return json.loads(backup.with_suffix(".json").read_text())


@pytest.fixture
def copy(tmp_path):
    """An installation whose home does not exist yet."""
    with Installation(tmp_path / "copy") as site:
        yield site
