from django.urls import include, path, re_path

from loops.api.hooks import deliver
from looptower.api import api, no_such_route
from looptower.health import healthz

urlpatterns = [
    path("", include("loops.views.urls")),
    path("", include("looptower.accounts.urls")),
    path("admin/", include("looptower.administration")),
    path("api/", api.urls),
    re_path("^api/", no_such_route),
    path("hooks/<str:loop>/<str:trigger>", deliver, name="hook"),
    path("hooks/<str:loop>/<str:trigger>/", deliver),
    path("healthz", healthz, name="healthz"),
]
