"""Commits are searched for secrets with the matcher that serves logs."""

import base64
import json
from urllib.parse import quote

from harnesses.text.redaction import Redactor
from tests.support.repos import write

TOKEN = 'tok_9fQ2/x+Lm"7Zr81bWc44Hd'
BODY = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj"
KEY = f"-----BEGIN PRIVATE KEY-----\n{BODY}\nMzEfYyjiWA4R4/M2bS1GB4t7NXp98C3SC6dV==\n-----END PRIVATE KEY-----\n"
SETTINGS = """{
  "type": "service_account",
  "token_uri": "https://oauth2.example.com/token",
  "password": "swordfish",
  "private_key_id": "7f3a9c01d2e4b5a6"
}"""


def test_a_value_is_withheld_in_each_encoding(start):
    project, raw = start({"a": "1"}), TOKEN.encode()
    files = {
        "base64": base64.b64encode(raw),
        "base64-with-newline": base64.b64encode(raw + b"\n"),
        "basic-auth": base64.b64encode(b"user:" + raw),
        "hex": raw.hex(),
        "json": json.dumps({"token": TOKEN}),
        "url": quote(TOKEN, safe=""),
        "utf-16": TOKEN.encode("utf-16"),
        "wrapped": base64.encodebytes(b"x" * 50 + raw),
    }
    write(project.checkout, {**files, "a": "2"})
    made = project.capture(secrets=[TOKEN])
    assert (made.withheld, [change.path for change in made.files]) == (list(files), ["a"])


def test_only_the_telling_lines_of_a_long_value_count_alone(start):
    project = start({"a": "1"})
    harmless = '-----BEGIN PRIVATE KEY-----\n"type": "service_account",\n' + SETTINGS.splitlines()[2]
    telling = {"body": BODY, "id": SETTINGS.splitlines()[4], "password": SETTINGS.splitlines()[3]}
    write(project.checkout, {"parser.py": harmless, **telling})
    assert project.capture(secrets=[KEY, SETTINGS]).withheld == list(telling)
    assert Redactor([KEY, SETTINGS]).text(harmless) == harmless
