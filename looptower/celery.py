"""The Celery app. The settings import it, so every process that has Django can send a nudge."""

import os

from celery import Celery
from kombu.transport import TRANSPORT_ALIASES

# Celery prefers these variables to any setting, and in an operator's shell they belong to another project.
for name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[name]

TRANSPORT_ALIASES["filesystem"] = "looptower.broker:Transport"

# Celery's Django fixup would put the working folder first on sys.path, where a repository's own `loops` would win.
app = Celery("looptower", fixups=[], include=["loops.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
# Without this, only the importing thread would see the app.
app.set_default()
