from django.contrib import admin
from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path, re_path

from loops.api.hooks import deliver
from looptower.accounts.first_admin import welcome
from looptower.api import api, no_such_route
from looptower.health import healthz

urlpatterns = [
    path("", include("loops.views.urls")),
    path("login/", LoginView.as_view(template_name="accounts/login.html"), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("welcome/<slug:token>/", welcome, name="welcome"),
    path("admin/", admin.site.urls),
    path("api/", api.urls),
    re_path("^api/", no_such_route),
    path("hooks/<str:loop>/<str:trigger>", deliver, name="hook"),
    path("hooks/<str:loop>/<str:trigger>/", deliver),
    path("healthz", healthz, name="healthz"),
]
