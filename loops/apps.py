from django.apps import AppConfig
from django.db.models.signals import pre_save


class LoopsConfig(AppConfig):
    name = "loops"

    def ready(self) -> None:
        from loops import autonomy, holds

        # Harnesses know nothing of loops, and are saved by both the API and the admin.
        pre_save.connect(autonomy.note_harness, sender="harnesses.Harness")
        pre_save.connect(holds.before_saving_harness, sender="harnesses.Harness")
        pre_save.connect(holds.before_saving_secret, sender="loops.Secret")
