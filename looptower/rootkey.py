"""All hosts of an installation must have the same root key. The database holds its fingerprint, never the key."""

import os

from django.conf import settings
from django.db import transaction

from loops.errors import Refused
from loops.installation import heartbeats
from loops.models import Installation
from receipts import envelopes, keys
from receipts.models import Receipt


def own_fingerprint() -> str:
    """Returns the fingerprint of this host's signing key, which receipts show."""
    return envelopes.fingerprint(keys.signing_key().public_key())


def recorded() -> str:
    """Returns the fingerprint that the database holds, or "" before first use.

    For a database from before fingerprints were recorded, it is that of the latest receipt's key.
    """
    if key_id := Installation.objects.values_list("key_id", flat=True).first():
        return key_id
    signer = Receipt.objects.order_by("created_at").values_list("key_id", flat=True).last()
    return envelopes.fingerprint(envelopes.key_named(signer)) if signer else ""


def require() -> None:
    """Records this host's key on first use. From then on, raises Refused if this host has another key."""
    if not Installation.objects.exclude(key_id="").exists():
        with transaction.atomic():
            Installation.lock()
            Installation.objects.update(key_id=recorded() or own_fingerprint())
    if (theirs := recorded()) != own_fingerprint():
        source = "LOOPTOWER_KEY" if os.environ.get("LOOPTOWER_KEY") else settings.HOME / "keys" / "root.key"
        raise Refused(
            f"The root key in {source} is not this installation's: its fingerprint is {own_fingerprint()}, "
            f"not {theirs}. "
            "Set LOOPTOWER_KEY to the installation's key, or copy keys/root.key from the home that first used this "
            "database. If that key is lost for good, run: looptower adopt-key"
        )


@transaction.atomic
def adopt() -> None:
    """Makes this host's key the installation's. Raises Refused while any worker still runs."""
    Installation.lock()
    if hosts := sorted({beat.host for beat in heartbeats.alive() if beat.host}):
        raise Refused(
            f"Workers still run with the old key, on {', '.join(hosts)}. Take the key from there, or stop them."
        )
    Installation.objects.update(key_id=own_fingerprint())
