"""Checking an export, as someone with only the file would."""

import base64
import io
import json
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from receipts import envelopes, export, keys, statements, verify
from receipts.canonical import canonical
from tests.receipts.support import GOLDEN, GOLDEN_ROOT_KEY, add

pytestmark = pytest.mark.portable

CONTENT = (GOLDEN / "export.jsonl").read_bytes()
LINES = ONE, TWO, THREE, HEAD = CONTENT.decode().splitlines()
PEM = (GOLDEN / "public-key.pem").read_text()
KEY = envelopes.from_pem(PEM)


def check(lines, key=KEY):
    return verify.verify(io.BytesIO("".join(line + "\n" for line in lines).encode()), key)[0]


def refusal(lines, key=KEY):
    with pytest.raises(verify.BadLine) as caught:
        check(lines, key)
    return str(caught.value)


def edited(line):
    envelope = envelopes.parse(line)
    return replace(envelope, payload=envelope.payload.replace(b"complete", b"escalate")).line()


def test_the_signed_bytes_are_those_of_the_dsse_test_vector():
    signed = envelopes.signed_bytes("http://example.com/HelloWorld", b"hello world")
    assert signed == b"DSSEv1 29 http://example.com/HelloWorld 11 hello world"


def test_an_old_export_verifies_and_its_receipts_would_be_signed_the_same_today(settings):
    assert (check(LINES).chain, check(LINES, None).count) == ("fix-tests", 3)
    settings.ROOT_KEY = GOLDEN_ROOT_KEY
    for line in LINES[:-1]:
        text = canonical(json.loads(envelopes.parse(line).payload)["predicate"])
        assert envelopes.sign(statements.of_receipt(text), keys.signing_key()).line() == line


@pytest.mark.parametrize("key", [KEY, None], ids=["with a key", "without"])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        pytest.param([ONE, edited(TWO), THREE, HEAD], "line 2: The signature does not match", id="edited"),
        pytest.param([ONE, THREE, HEAD], "line 2: Receipt 3 is where receipt 2 belongs", id="removed"),
        pytest.param([TWO, THREE, HEAD], "line 1: Receipt 2 is where receipt 1 belongs", id="first removed"),
        pytest.param([ONE, TWO, HEAD], "line 3: The head's count of receipts is 3", id="last removed"),
        pytest.param([HEAD], "line 1: The head's count", id="all removed"),
        pytest.param([ONE, THREE, TWO, HEAD], "line 2: Receipt 3", id="reordered"),
        pytest.param([ONE, TWO, TWO, THREE, HEAD], "line 3: Receipt 2 is where receipt 3", id="duplicated"),
        pytest.param([ONE, TWO[:200]], "line 2: It is not JSON", id="cut off"),
        pytest.param([ONE, TWO, THREE], "line 4: The signed head is missing", id="no head"),
        pytest.param([*LINES, "", ONE], "line 6: It comes after the head", id="after the head"),
        pytest.param([], "line 1: The file is empty", id="empty"),
        pytest.param(['{"decision":"complete",' + ONE[1:]], "line 1: It is not an envelope", id="added field"),
        pytest.param(['{"payload":"",' + ONE[1:]], "line 1: It is not an envelope", id="repeated field"),
        pytest.param(["[" * 100_000], "line 1: It is not JSON", id="nested"),
    ],
)
def test_the_first_bad_line_is_named(lines, expected, key):
    assert refusal(lines, key).startswith(expected)


@given(st.integers(0, len(CONTENT) - 2), st.integers(1, 255), st.sampled_from([KEY, None]))
def test_any_changed_byte_is_found_on_its_line(place, mask, key):
    old, new = CONTENT[place], CONTENT[place] ^ mask
    if bytes([old, new]) in (b"+-", b"/_"):  # The same value in base64's other alphabet.
        return
    with pytest.raises(verify.BadLine) as caught:
        verify.verify(io.BytesIO(CONTENT[:place] + bytes([new]) + CONTENT[place + 1 :]), key)
    assert caught.value.number == CONTENT.count(b"\n", 0, place) + 1


def test_validly_signed_lines_from_another_loop_or_another_history_are_found(db, settings):
    settings.ROOT_KEY = GOLDEN_ROOT_KEY
    add("other", 3), add("fix-tests", 3)
    other, twin = list(export.lines("other")), list(export.lines("fix-tests"))
    assert refusal([ONE, other[1], THREE, HEAD]).startswith("line 2: It is of the loop 'other'")
    assert refusal([ONE, TWO, THREE, other[3]]).startswith("line 4: It is of the loop 'other'")
    assert refusal([ONE, twin[1], THREE, HEAD]).startswith("line 2: It does not follow")
    assert refusal([ONE, TWO, THREE, twin[3]]).startswith("line 4: The head was signed over other receipts")


def test_only_a_known_key_finds_a_file_that_was_signed_again():
    forger = Ed25519PrivateKey.generate()
    forged = [envelopes.sign(envelopes.parse(line).payload, forger).line() for line in LINES]
    assert check(forged, None).count == 3
    assert refusal(forged).startswith(f"line 1: It is signed with the key {envelopes.fingerprint(forger.public_key())}")
    assert refusal([ONE, *forged[1:]], None).startswith("line 2: It is signed with the key")


@pytest.mark.parametrize("payload", [b"\xff", b"[]", b"{}", envelopes.parse(ONE).payload.replace(b":v1", b":v2")])
def test_a_signed_payload_of_another_kind_is_refused(payload):
    assert "neither a receipt nor a head" in refusal(
        [envelopes.sign(payload, Ed25519PrivateKey.generate()).line()], None
    )


def test_a_file_or_key_saved_by_an_editor_verifies_the_same():
    key = envelopes.from_pem(PEM.replace("\n", " \r\n\r\n"))
    saved = b"\xef\xbb\xbf\r\n" + CONTENT.replace(b"\n", b"\r\n\r\n").rstrip()
    assert verify.verify(io.BytesIO(saved), key)[0] == check(LINES)


def test_url_safe_base64_is_accepted():
    envelope = json.loads(ONE)
    envelope["payload"] = base64.urlsafe_b64encode(base64.b64decode(envelope["payload"])).decode()
    assert envelope != json.loads(ONE)
    assert check([json.dumps(envelope), *LINES[1:]]).count == 3


def test_a_line_past_the_limit_is_not_read_to_its_end(monkeypatch):
    monkeypatch.setattr(verify, "MAX_LINE_BYTES", 100)
    file = io.BytesIO(CONTENT)
    with pytest.raises(verify.BadLine, match="line 1: It is longer than the limit"):
        verify.verify(file)
    assert file.tell() == 101
