"""Every agent here is a script."""

import pytest
from django.db import connection

from loops.errors import Refused
from loops.installation import secrets
from tests.support.tower import FIX

VALUE = "s3cret-0f-the-t3st"


def everything_stored():
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names(cursor)
        return repr([cursor.execute(f'SELECT * FROM "{table}"') and cursor.fetchall() for table in tables])


def test_a_secret_reaches_only_those_it_is_meant_for_and_no_output(tower):
    secrets.store("npm", VALUE)
    secrets.store("model", f"key-{VALUE[::-1]}")
    tower.harness(f'echo "key $KEY"; test -z "$NPM" && test -n "$KEY" && {{ {FIX}; }}', secrets={"KEY": "model"})
    goal = tower.run(
        setup='echo "setup $NPM"',
        secrets={"NPM": "npm"},
        checks=[{"name": "tests", "run": 'echo "check $NPM"; test -n "$NPM" && test -z "$KEY" && sh check.sh'}],
    )
    assert goal.state == "awaiting_approval"
    stored = everything_stored()
    assert all(f"{speaker} [redacted]" in stored for speaker in ("key", "setup", "check"))
    on_disk = b"".join(path.read_bytes() for path in (tower.folder / "home").rglob("*") if path.is_file())
    for value in (VALUE, VALUE[::-1]):
        assert value not in stored
        assert value.encode() not in on_disk


def test_a_secret_written_to_a_file_is_never_stored(tower):
    secrets.store("model", VALUE)
    tower.harness(f'echo "$KEY" > leak.env; {FIX}', "rm leak.env", secrets={"KEY": "model"})
    goal = tower.run()
    assert tower.decisions(goal) == [("continue", "rail"), ("complete", "verified")]
    assert "leak.env" in tower.prompts(goal)[1]
    assert VALUE not in everything_stored()
    assert not any(VALUE.encode() in artifact.patch for artifact in goal.artifacts.all())


def test_dispatch_names_a_secret_that_is_not_stored(tower):
    with pytest.raises(Refused, match="looptower secret set npm"):
        tower.dispatch(tower.loop(FIX, secrets={"NPM": "npm"}))


def test_a_secret_stored_under_another_key_says_so(tower, settings):
    secrets.store("npm", VALUE)
    settings.ROOT_KEY = "another"
    with pytest.raises(Refused, match="stored under another key"):
        tower.run(FIX, setup="true", secrets={"NPM": "npm"})
