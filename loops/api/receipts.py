"""The key with which anyone can check this installation's receipts."""

from ninja import Router, Schema

from loops.api.access import Request
from receipts import envelopes, keys

router = Router(tags=["receipts"])


class SigningKeyOut(Schema):
    public_key: str


@router.get("/signing-key", response=SigningKeyOut)
def get_signing_key(request: Request) -> SigningKeyOut:
    """The Ed25519 public key, in PEM."""
    return SigningKeyOut(public_key=envelopes.to_pem(keys.signing_key().public_key()))
