from django.contrib import admin
from django.contrib.auth.views import LogoutView
from django.urls import include, path, re_path

from loops.api.hooks import deliver
from looptower.accounts import oidc, views
from looptower.accounts.first_admin import welcome
from looptower.api import api, no_such_route
from looptower.health import healthz

urlpatterns = [
    path("", include("loops.views.urls")),
    path("login/", views.Login.as_view(), name="login"),
    path("login/oidc/", oidc.start, name="oidc"),
    path("login/oidc/callback/", oidc.callback, name="oidc-callback"),
    path("join/<slug:token>/", views.join, name="join"),
    path("people/", views.index, name="people"),
    path("account/", views.account, name="account"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("welcome/<slug:token>/", welcome, name="welcome"),
    path("admin/", admin.site.urls),
    path("api/", api.urls),
    re_path("^api/", no_such_route),
    path("hooks/<str:loop>/<str:trigger>", deliver, name="hook"),
    path("hooks/<str:loop>/<str:trigger>/", deliver),
    path("healthz", healthz, name="healthz"),
]
