"""Loops, harnesses and secrets in Django's admin, through the same functions as the commands and the API."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest

from harnesses.models import Harness
from loops import changes, revisions, secrets
from loops.errors import Problem
from loops.models import Loop, Notice, Secret
from loops.text import listed


class LoopForm(forms.ModelForm[Loop]):
    source = forms.CharField(
        label="LOOP.md",
        strip=False,
        widget=forms.Textarea({"rows": 32, "cols": 100, "class": "source", "spellcheck": "false"}),
        help_text="Saving a change makes a new revision. It starts nothing.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.instance.pk:
            self.initial["source"] = self.instance.revision.source

    def clean_source(self) -> str:
        latest = self.instance.latest
        try:
            self.draft = revisions.review_edit(self.cleaned_data["source"], latest)
        except Problem as problem:
            raise forms.ValidationError(str(problem).splitlines()) from None
        name = self.draft.parsed.definition.name
        if not latest and Loop.objects.filter(name=name).exists():
            raise forms.ValidationError(f"There is already a loop {name!r}. Edit that one, or choose another name.")
        return self.draft.parsed.source


@admin.register(Loop)
class LoopAdmin(admin.ModelAdmin[Loop]):
    form = LoopForm
    fields = ["source"]
    list_display = ["name", "latest__number", "created_at"]
    search_fields = ["name"]

    def save_model(self, request: HttpRequest, obj: Loop, form: LoopForm, change: bool) -> None:
        obj.pk = revisions.apply(form.draft, by=request.user.get_username())[0].pk
        obj.refresh_from_db()
        for warning in form.draft.warnings:
            messages.warning(request, warning.message)

    def has_delete_permission(self, request: HttpRequest, obj: Loop | None = None) -> bool:
        # Its receipts are kept for ever.
        return False


class RecordsDeletions(admin.ModelAdmin[Any]):
    area: changes.Area

    def log_deletions(self, request: HttpRequest, queryset: QuerySet[Any]) -> Any:
        for each in queryset:
            changes.record(request.user.get_username(), self.area, str(each), "Deleted it.")
        return super().log_deletions(request, queryset)


@admin.register(Harness)
class HarnessAdmin(RecordsDeletions):
    area = changes.Area.HARNESS
    list_display = ["name", "kind", "model", "capacity", "held_until"]

    def get_readonly_fields(self, request: HttpRequest, obj: Harness | None = None) -> list[str]:
        # Loops refer to a harness by name.
        return ["name"] if obj else []

    def save_model(self, request: HttpRequest, obj: Harness, form: forms.ModelForm[Harness], change: bool) -> None:
        if form.changed_data:
            text = f"Changed {listed(form.changed_data, 12)}." if change else "Added it."
            changes.record(request.user.get_username(), self.area, obj.name, text)
        obj.save()


class SecretForm(forms.ModelForm[Secret]):
    value = forms.CharField(strip=False, widget=forms.PasswordInput, help_text="It is never shown again.")

    def clean(self) -> None:
        name, value = self.cleaned_data.get("name", self.instance.name), self.cleaned_data.get("value")
        try:
            if name and value:
                secrets.validate(name, value)
        except Problem as problem:
            raise forms.ValidationError(str(problem)) from None
        super().clean()


@admin.register(Secret)
class SecretAdmin(RecordsDeletions):
    area = changes.Area.SECRET
    form = SecretForm
    fields = ["name", "value"]
    list_display = ["name", "changed_at"]

    def get_readonly_fields(self, request: HttpRequest, obj: Secret | None = None) -> list[str]:
        return ["name"] if obj else []

    def save_model(self, request: HttpRequest, obj: Secret, form: SecretForm, change: bool) -> None:
        obj.pk = secrets.store(obj.name, form.cleaned_data["value"], by=request.user.get_username()).pk


@admin.register(Notice)
class NoticeAdmin(admin.ModelAdmin[Notice]):
    """To see what was sent, and why something was not."""

    list_display = ["text", "receiver", "sent_at", "attempts", "due_at", "failure"]
    list_filter = ["receiver"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Notice | None = None) -> bool:
        return False
