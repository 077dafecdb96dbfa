import django_celery_beat.admin  # noqa: F401 (registers the models that are taken out below)
from django.apps import apps
from django.contrib import admin
from django.http import HttpRequest

from looptower.accounts.models import Token


@admin.register(Token)
class TokenAdmin(admin.ModelAdmin[Token]):
    """Deleting a token revokes it. `looptower token create` makes one."""

    list_display = ["user", "role", "created_at"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return False


# Beat's one schedule comes from the settings, and editing it would only stop the tick.
admin.site.unregister(
    [model for model in apps.get_app_config("django_celery_beat").get_models() if admin.site.is_registered(model)]
)
