"""The addresses of the pages for logging in and for managing people."""

from django.urls import path

from loops.views.access import log_out
from looptower.accounts import oidc, views
from looptower.accounts.first_admin import welcome

urlpatterns = [
    path("login/", views.Login.as_view(), name="login"),
    path("login/oidc/", oidc.start, name="oidc"),
    path("login/oidc/callback/", oidc.callback, name="oidc-callback"),
    path("logout/", log_out, name="logout"),
    path("welcome/<slug:token>/", welcome, name="welcome"),
    path("join/<slug:token>/", views.join, name="join"),
    path("people/", views.index, name="people"),
    path("people/<int:user_id>/remove/", views.remove, name="person-remove"),
    path("people/<int:user_id>/reset-password/", views.reset_password, name="person-reset-password"),
    path("account/", views.account, name="account"),
    path("admin/locked-logins/", views.locked_logins, name="locked-logins"),
]
