"""The Celery app. The settings import it, so every process that has Django can send a nudge."""

import os
from typing import Any

import kombu
from celery import Celery
from celery.app import amqp
from kombu.transport import TRANSPORT_ALIASES

# Celery prefers these variables to any setting, and in an operator's shell they belong to another project.
for name in [name for name in os.environ if name.startswith("CELERY_")]:
    del os.environ[name]

TRANSPORT_ALIASES["filesystem"] = "looptower.broker:Transport"


class Connection(kombu.Connection):  # type: ignore[misc]
    def ensure_connection(self, *args: Any, **options: Any) -> Any:
        """Retries the connection every second.

        Kombu's own waits grow to 30 s, which would stall goals for that long after the broker is back.
        """
        return super().ensure_connection(*args, **{"interval_start": 1, "interval_step": 0} | options)


class Messaging(amqp.AMQP):  # type: ignore[misc]
    Connection = Connection


# Celery's Django fixup would put the working folder first on sys.path, where a repository's own `loops` package would
# shadow Looptower's.
app = Celery("looptower", amqp=Messaging, fixups=[], include=["loops.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
# Without this, only the importing thread would see the app.
app.set_default()
