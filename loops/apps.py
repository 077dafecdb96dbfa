from django.apps import AppConfig
from django.db.models.signals import pre_save


class LoopsConfig(AppConfig):
    name = "loops"

    def ready(self) -> None:
        from loops import autonomy

        # Harnesses know nothing of loops, and are saved by both the API and the admin.
        pre_save.connect(autonomy.note_harness, sender="harnesses.Harness")
