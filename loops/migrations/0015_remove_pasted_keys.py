"""Takes out the keys that were pasted into a harness where they could not work, and the sentences that repeated them.

A key in `env` or among a command's arguments works, and only admins see it, so it stays. Receipts are never altered.
"""

import re
from typing import Any

from django.db import migrations

from loops.definitions.pasted_keys import can_be_a_name, find_keys

PLACEHOLDER = "[redacted]"
# The sentence outlives a harness that was corrected since. It may have been cut short.
MISSING_SECRET = re.compile(r"The secret '([^']+?)(?:' is not stored|…?\Z)")
# Whatever is left of a key that was cut short starts with this many of its characters.
RECOGNISABLE = 16
SENTENCES = {
    "Firing": ["reason"],
    "Goal": ["detail"],
    "Escalation": ["detail"],
    "Iteration": ["detail", "halt_detail", "fault_detail"],
    "Notice": ["text"],
    "Proposal": ["reason"],
    "Change": ["subject", "text"],
}


def remove_pasted_keys(apps: Any, schema_editor: object) -> None:
    stored = set(apps.get_model("loops", "Secret").objects.values_list("name", flat=True))
    revisions = apps.get_model("loops", "LoopRevision").objects
    keys: set[str] = set()
    for harness in apps.get_model("harnesses", "Harness").objects.all():
        found = _take_keys_out(harness, stored)
        # A name that a loop refers to has to stay.
        if any(find_keys(harness.name)) and not revisions.filter(source__contains=harness.name).exists():
            found.add(harness.name)
            harness.name = f"harness-{harness.pk}"
        if found:
            keys |= found
            harness.save()
            text = "Removed what seemed to be a pasted key. Others may have seen it, so revoke it and store a new one."
            apps.get_model("loops", "Change").objects.create(
                by="Looptower", area="harness", subject=harness.name, text=text
            )

    columns = [(apps.get_model("loops", model), field) for model, fields in SENTENCES.items() for field in fields]
    for model, field in columns:
        for sentence in _sentences(model, field, "The secret '"):
            names = (name.replace("\\r", "\r").replace("\\n", "\n") for name in MISSING_SECRET.findall(sentence))
            keys |= {name for name in names if _is_key(name, stored)}
    forms = {form for key in keys for form in (key, repr(key)[1:-1]) if len(form) >= 8}
    for form in sorted(forms, key=len, reverse=True):
        for model, field in columns:
            for sentence in _sentences(model, field, form[:RECOGNISABLE]):
                model.objects.filter(**{field: sentence}).update(**{field: _without(form, sentence)})


def _is_key(name: str, stored: set[str]) -> bool:
    return bool(name) and name not in stored and not can_be_a_name(name)


def _take_keys_out(harness: Any, stored: set[str]) -> set[str]:
    """Puts the name of a missing secret in each key's place, so that the pages ask for it. Returns the keys."""
    keys = set()
    for number, (variable, name) in enumerate(harness.secrets.items(), 1):
        if _is_key(name, stored):
            keys.add(name)
            harness.secrets[variable] = f"harness-{harness.pk}-key-{number}"
    if _is_key(harness.secret, stored):
        keys.add(harness.secret)
        harness.secret = f"harness-{harness.pk}-token"
    for field in ("model", "harness_id"):
        if found := set(find_keys(getattr(harness, field))):
            keys |= found
            setattr(harness, field, "")
    if harness.command and (found := set(find_keys(harness.command[0]))):
        keys |= found
        harness.command[0] = PLACEHOLDER
    return keys


def _sentences(model: Any, field: str, containing: str) -> list[str]:
    rows = model.objects.filter(**{f"{field}__contains": containing})
    return list(rows.order_by().values_list(field, flat=True).distinct())


def _without(key: str, sentence: str) -> str:
    sentence = sentence.replace(key, PLACEHOLDER)
    start = sentence.rfind(key[:RECOGNISABLE])
    if start >= 0 and key.startswith(sentence[start:].removesuffix("…")):
        return sentence[:start] + PLACEHOLDER
    return sentence


class Migration(migrations.Migration):
    dependencies = [("loops", "0014_retire_admin_log"), ("harnesses", "0003_deleted_harnesses")]

    operations = [migrations.RunPython(remove_pasted_keys, migrations.RunPython.noop)]
