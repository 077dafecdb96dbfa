"""Django's admin is for admins alone, whatever staff flags or permissions a user has."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.apps import AdminConfig
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from loops.errors import Forbidden


class Site(admin.AdminSite):
    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active and request.user.is_superuser

    def login(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        if self.has_permission(request):
            return redirect("admin:index")
        if request.user.is_authenticated:
            return render(request, "problem.html", {"problem": Forbidden("This needs the admin role.")}, status=403)
        return redirect(f"/login/?{request.GET.urlencode()}")

    def password_change(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> Any:
        return redirect("account")


class Config(AdminConfig):
    default_site = "looptower.accounts.site.Site"
