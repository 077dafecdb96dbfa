"""Receipts and events in the database: signatures, digests, guards and export."""

import io
import json
from datetime import UTC, datetime, timedelta, timezone

import pytest
from django.core import serializers
from django.core.management import call_command
from django.db import IntegrityError, connection, models, transaction
from django.db.models import F

from receipts import chain, envelopes, events, export, keys, verify
from receipts.canonical import digest
from receipts.envelopes import VerificationError
from receipts.models import Event, Head, Receipt
from tests.receipts.support import add
from tests.support.flush import unguarded

pytestmark = [pytest.mark.django_db, pytest.mark.portable]

AT = datetime(2026, 1, 2, 5, 4, 5, 678901, timezone(timedelta(hours=2)))
AWKWARD = {"z": 1.0, "aa": 1e22, "minus": -0.0, "text": "\0 é \ud800", "big": 2**70}


def head_of(lines):
    return verify.verify(io.BytesIO("\n".join(lines).encode()), keys.signing_key().public_key())[0]


def test_a_statement_is_about_the_commit_or_else_the_receipt():
    [made], [bare] = add(artifact={"commit": "b" * 40}), add(artifact=None, by_number={9: "a", 10: "b"}, **AWKWARD)
    lines = list(export.lines("fix"))
    first, second, _ = (json.loads(envelopes.parse(line).payload) for line in lines)
    assert (first["predicate"], first["subject"][0]["digest"]) == (made.body, {"gitCommit": "b" * 40})
    assert (second["predicate"], second["subject"][0]["digest"]) == (bare.body, {"sha256": bare.digest})
    assert head_of(lines).digest == bare.digest


def test_a_loop_with_no_receipts_exports_a_head():
    assert head_of(export.lines("fix")).count == 0


def test_an_export_leaves_out_what_is_added_while_it_runs(monkeypatch):
    monkeypatch.setattr(export, "BATCH", 2)
    add(count=5)
    assert head_of([line for line in export.lines("fix") if add()]).count == 5
    assert head_of(export.lines("fix")).count == 11


def rewrite(rows):
    text = rows.get().text.replace("repair", "complete")
    rows.update(text=text, digest=digest(text))
    Head.objects.update(digest=digest(text))


@pytest.mark.parametrize(
    "alter",
    [
        rewrite,
        lambda rows: rows.update(text="{"),
        lambda rows: rows.update(text="[]", digest=digest("[]")),
        lambda rows: rows.update(signature=""),
        lambda rows: rows.update(key_id="junk"),
        lambda rows: rows.update(kind="answer"),
        lambda rows: Receipt.objects.filter(position=1).delete(),
    ],
)
def test_an_altered_chain_is_not_intact_and_gets_no_head(alter):
    add(count=2, decision="repair")
    with unguarded():
        alter(Receipt.objects.filter(position=2))
    assert not chain.is_intact(Receipt.objects.get(position=2))
    with pytest.raises(VerificationError, match=r"Receipt 2 .* does not verify"):
        list(export.lines("fix"))


@pytest.mark.parametrize("rows", [Receipt.objects.filter(position=2), Head.objects.all()])
def test_a_chain_that_lost_its_end_gets_no_head(rows):
    add(count=2)
    with unguarded():
        rows.all().delete()
    with pytest.raises(VerificationError, match="do not end where"):
        list(export.lines("fix"))


def test_a_changed_root_key_is_named(settings):
    [receipt], old = add(), envelopes.fingerprint(keys.signing_key().public_key())
    assert chain.is_intact(receipt)
    settings.ROOT_KEY = "another"
    assert old in chain.fault(receipt)
    with pytest.raises(VerificationError, match="put the old one back"):
        list(export.lines("fix"))


def test_events_keep_their_digest_through_later_events_and_a_dump():
    assert events.is_intact("s", events.summary("s"))
    events.append("s", [("output", AT, AWKWARD), ("ended", AT, {})])
    summary = events.summary("s")
    # Stored receipts hold digests like this one, so the way it is made must never change.
    assert summary == {"count": 2, "digest": "0b27b7721c5fa530af89b455f164f6203e8b68247920a16b711c340c6343e526"}
    events.record("s", "later")
    dump = serializers.serialize("json", Event.objects.all())
    Event.objects.all().delete()
    for row in serializers.deserialize("json", dump):
        row.save()
    assert events.is_intact("s", summary)
    assert repr(sorted(events.after("s")[0].data.items())) == repr(sorted(AWKWARD.items()))


@pytest.mark.parametrize(
    "change",
    [{"text": '{"n":1.0}'}, {"kind": "other"}, {"at": F("at") + timedelta(microseconds=1)}, {"stream": "gone"}],
)
@pytest.mark.parametrize("position", [1, 2])
def test_an_altered_or_missing_event_is_found(change, position):
    events.append("s", [("output", datetime.now(UTC), {"n": 1})] * 2)
    with unguarded():
        Event.objects.filter(position=position).update(**change)
    assert not events.is_intact("s", events.summary("s"))


def attempts():
    yield from ["UPDATE receipts_receipt SET text = ''", "DELETE FROM receipts_receipt"]
    yield "UPDATE receipts_event SET text = ''"
    if connection.vendor == "postgresql":
        yield "TRUNCATE receipts_receipt"
        return
    rest = "goal, text, digest, previous, key_id, signature, created_at"
    # Each collides on one key only.
    for key in ["9, id, '', 9, ''", "9, '', chain, 1, ''", "9, '', '', 9, subject", "rowid, '', '', 9, ''"]:
        columns = f"rowid, id, chain, position, subject, kind, {rest}"
        yield f"INSERT OR REPLACE INTO receipts_receipt ({columns}) SELECT {key}, kind, {rest} FROM receipts_receipt"
    for key in ["id, '', 9", "NULL, stream, position"]:
        columns = "id, stream, position, kind, at, text"
        yield f"INSERT OR REPLACE INTO receipts_event ({columns}) SELECT {key}, kind, at, '' FROM receipts_event"


def assert_guarded():
    add()
    events.record("s", "output")
    for sql in attempts():
        with pytest.raises(IntegrityError, match="append-only"), transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(sql)
    assert Event.objects.all().delete()[0] == 1


def test_the_database_refuses_to_change_a_receipt_or_an_event():
    assert_guarded()


@pytest.mark.django_db(transaction=True)
def test_migrate_puts_the_guards_back_on_a_rebuilt_table():
    wider = models.CharField(max_length=65)
    wider.set_attributes_from_name("subject")
    with connection.schema_editor() as editor:
        editor.alter_field(Receipt, wider, Receipt._meta.get_field("subject"))
    call_command("migrate", verbosity=0, skip_checks=True)
    assert_guarded()
