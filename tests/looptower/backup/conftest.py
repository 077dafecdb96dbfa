import json
from pathlib import Path

import pytest

from tests.support.installation import Installation

BACKUPS = sorted(Path(__file__).with_name("stored").glob("*.zip"))


def expected_of(backup):
    return json.loads(backup.with_suffix(".json").read_text())


@pytest.fixture
def copy(tmp_path):
    """An installation whose home does not exist yet."""
    with Installation(tmp_path / "copy") as site:
        yield site
