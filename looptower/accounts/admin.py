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
