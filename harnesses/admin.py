from django.contrib import admin
from django.http import HttpRequest

from harnesses.models import Harness


@admin.register(Harness)
class HarnessAdmin(admin.ModelAdmin[Harness]):
    list_display = ["name", "kind", "model", "capacity", "held_until"]

    def get_readonly_fields(self, request: HttpRequest, obj: Harness | None = None) -> list[str]:
        # Loops refer to a harness by name.
        return ["name"] if obj else []
