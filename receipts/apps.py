from django.apps import AppConfig
from django.db.models.signals import post_migrate

from receipts import guards


class ReceiptsConfig(AppConfig):
    name = "receipts"

    def ready(self) -> None:
        post_migrate.connect(guards.install, sender=self)
