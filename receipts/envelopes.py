"""DSSE envelopes, signed with Ed25519. Nothing here imports Django."""

import base64
import hashlib
import json
from dataclasses import dataclass
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

from receipts.canonical import canonical

PAYLOAD_TYPE = "application/vnd.in-toto+json"


class VerificationError(Exception):
    """A receipt, an export or a key does not verify. The message tells a person why."""


@dataclass(frozen=True)
class Envelope:
    """A payload with one signature."""

    payload: bytes
    key_id: str
    signature: str  # in base64

    def line(self) -> str:
        """Returns the envelope as one line of JSON, as an export holds it."""
        signatures = [{"keyid": self.key_id, "sig": self.signature}]
        return canonical({"payload": _encode(self.payload), "payloadType": PAYLOAD_TYPE, "signatures": signatures})

    def verify(self, key: Ed25519PublicKey) -> None:
        """Raises VerificationError unless this key signed the payload."""
        if self.key_id != key_id(key):
            raise VerificationError(
                f"It is signed with the key {fingerprint(key_named(self.key_id))}, not with {fingerprint(key)}."
            )
        try:
            key.verify(_decode(self.signature), signed_bytes(PAYLOAD_TYPE, self.payload))
        except (InvalidSignature, ValueError):
            raise VerificationError("The signature does not match: it was altered after it was signed.") from None


def signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """Returns the bytes that are signed, which DSSE calls the pre-authentication encoding."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def sign(payload: bytes, key: Ed25519PrivateKey) -> Envelope:
    return Envelope(payload, key_id(key.public_key()), _encode(key.sign(signed_bytes(PAYLOAD_TYPE, payload))))


def parse(line: str) -> Envelope:
    """Reads an envelope from one line of JSON, without verifying it. Raises VerificationError if it is none.

    Added and repeated fields are refused: no signature covers them, yet another reader might believe them.
    """
    try:
        match json.loads(line, object_pairs_hook=_without_repeats):
            case {
                "payload": str(payload),
                "payloadType": kind,
                "signatures": [{"keyid": str(signer), "sig": str(signature), **beside_signature}],
                **beside_payload,
            } if kind == PAYLOAD_TYPE and not beside_signature and not beside_payload:
                return Envelope(_decode(payload), signer, signature)
    except (json.JSONDecodeError, RecursionError):
        raise VerificationError("It is not JSON on one line: the file was cut off, edited or reformatted.") from None
    except ValueError:
        pass
    raise VerificationError("It is not an envelope as Looptower writes them.")


def key_id(key: Ed25519PublicKey) -> str:
    """Returns a key's id: the public key itself in hex, so that each line of an export can be checked as it is read."""
    return key.public_bytes_raw().hex()


def key_named(id: str) -> Ed25519PublicKey:
    """Returns the public key that a key id spells out. Raises VerificationError if the id is no key."""
    try:
        return Ed25519PublicKey.from_public_bytes(bytes.fromhex(id))
    except ValueError:
        raise VerificationError("Its key id is not an Ed25519 public key.") from None


def fingerprint(key: Ed25519PublicKey) -> str:
    return "sha256:" + hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).hexdigest()


def to_pem(key: Ed25519PublicKey) -> str:
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def from_pem(text: str) -> Ed25519PublicKey:
    lines = filter(None, map(str.strip, text.splitlines()))
    try:
        key = load_pem_public_key("\n".join(lines).encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise VerificationError("It is not an Ed25519 public key in PEM, as `looptower receipts key` prints it.")
    return key


def _encode(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _decode(text: str) -> bytes:
    """Decodes base64 in either alphabet, as DSSE requires. Raises ValueError for any other spelling of the bytes."""
    standard = text.replace("-", "+").replace("_", "/")
    content = base64.b64decode(standard)
    if _encode(content) != standard:
        raise ValueError("not base64")
    return content


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a repeated field")
    return fields
