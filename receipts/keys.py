"""The installation's keys, each derived for one purpose from the root key."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from django.conf import settings


def derive(purpose: str) -> bytes:
    """Returns 32 bytes derived from the root key with HKDF. Each purpose gets a different key."""
    return HKDF(SHA256(), length=32, salt=None, info=f"looptower {purpose}".encode()).derive(settings.ROOT_KEY.encode())


def signing_key() -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(derive("receipts"))
