"""Diffs, reports and receipts."""

from django.urls import path

from loops.views import artifacts, exports, files, receipts

urlpatterns = [
    path("goals/<slug:id>/changes/", artifacts.changes, name="goal-changes"),
    path("receipts/", receipts.index, name="receipts"),
    path("receipts/key.pem", exports.public_key, name="signing-key"),
    path("loops/<slug:name>/receipts/export/", exports.receipts, name="loop-receipts-export"),
    path("receipts/<slug:id>/", receipts.show, name="receipt"),
    path("artifacts/<int:pk>/patch/", artifacts.patch, name="artifact-patch"),
    path("artifacts/<int:pk>/report/", artifacts.report, name="artifact-report"),
    path("artifacts/<int:pk>/files/<int:index>/", files.lines, name="artifact-lines"),
    path("artifacts/<int:pk>/context/<int:index>/", files.context, name="artifact-context"),
    path("artifacts/<int:pk>/colours/", files.colours, name="artifact-colours"),
]
