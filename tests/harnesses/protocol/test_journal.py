import json

import pytest

from harnesses.protocol import journal
from harnesses.protocol.journal import Journal
from harnesses.text.redaction import Redactor


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal"


def write(path, *events, secrets=()):
    writer = Journal(path, Redactor(secrets))
    for data in events:
        writer.add("tool_call", data)
    writer.flush()


def test_a_half_written_line_waits_for_its_end(path):
    write(path, {"text": "one"}, {"text": "two\u2028\r"})
    whole = path.read_bytes()
    path.write_bytes(whole[:-5])
    first, cursor = journal.read(path, 0)
    assert journal.read(path, cursor) == ([], cursor)
    path.write_bytes(whole)
    second, cursor = journal.read(path, cursor)
    assert [entry.data["text"] for entry in first + second] == ["one", "two\u2028\r"]
    assert cursor == len(whole)


def test_a_batch_is_bounded(path):
    write(path, *[{"text": "x" * 50_000}] * 30)
    first, cursor = journal.read(path, 0)
    assert (len(first), len(journal.read(path, cursor)[0])) == (20, 10)


def test_a_damaged_line_does_not_hold_up_the_rest(path):
    path.write_bytes(b"\0\0\0\n")
    write(path, {"text": "after"})
    assert [entry.kind for entry in journal.read(path, 0)[0]] == ["notice", "tool_call"]


def test_nested_data_is_redacted_and_storable(path):
    write(path, {"input": {"hunter2\0": ["\ud800", float("nan"), 123456, 7]}}, secrets=["hunter2", "123456", "input"])
    assert journal.read(path, 0)[0][0].data == {"input": {"[redacted]\ufffd": ["\ufffd", "nan", "[redacted]", 7]}}


def test_a_summary_is_one_line_that_is_redacted_before_it_is_cut(path):
    write(path, {"summary": "a\n" + "x" * 194 + "hunter2-and-more"}, secrets=["hunter2-and-more"])
    assert journal.read(path, 0)[0][0].data == {"summary": "a " + "x" * 194 + "[red"}


@pytest.mark.parametrize(
    "value", ["\x01" * 100_000, ["word"] * 50_000, {"k" * 100_000: 1}], ids=["text", "items", "key"]
)
def test_an_event_of_any_shape_is_cut_to_the_limit(path, value):
    write(path, {"name": "Write", "input": {"content": value}})
    data = journal.read(path, 0)[0][0].data
    assert (data["name"], data["truncated"]) == ("Write", True)
    assert len(json.dumps(data)) <= journal.MAX_EVENT


def test_many_small_events_fill_the_journal_too(path):
    write(path, *[{}] * (journal.MAX_EVENTS + 10))
    lines = path.read_bytes().splitlines()
    assert (len(lines), json.loads(lines[-1])[0]) == (journal.MAX_EVENTS + 1, "truncated")
