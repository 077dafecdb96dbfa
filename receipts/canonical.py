"""The one spelling of a JSON value that gets hashed."""

import hashlib
import json


def canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def stable(value: object) -> str:
    """Canonical text that parses and spells the same again. Keys that are numbers sort differently once read back."""
    return canonical(json.loads(canonical(value)))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
