"""Django's admin is no longer installed. Its log has foreign keys to users, which no model would know about."""

from datetime import UTC
from typing import Any

from django.db import migrations

# The admin recorded its changes to harnesses, secrets and loops under Changes too, but not those to anything else.
ENTRIES = """
    SELECT author.username, entry.action_time, entry.action_flag, entry.object_repr, kind.model
    FROM django_admin_log entry
    JOIN auth_user author ON author.id = entry.user_id
    JOIN django_content_type kind ON kind.id = entry.content_type_id
    WHERE kind.model NOT IN ('harness', 'secret', 'loop')
    ORDER BY entry.id
"""
ACTIONS = {1: "Added", 2: "Changed", 3: "Deleted"}


def move_log_to_changes(apps: Any, schema_editor: Any) -> None:
    connection = schema_editor.connection
    with connection.cursor() as cursor:
        if "django_admin_log" not in connection.introspection.table_names(cursor):
            return
        cursor.execute(ENTRIES)
        for by, at, action, subject, model in cursor.fetchall():
            apps.get_model("loops", "Change").objects.create(
                by=by,
                at=at if at.tzinfo else at.replace(tzinfo=UTC),
                area="user" if model == "user" else "installation",
                subject=subject[:150],
                text=f"{ACTIONS[action]} this {model} in Django's admin.",
            )
        cursor.execute("DROP TABLE django_admin_log")


class Migration(migrations.Migration):
    dependencies = [("loops", "0013_correct_figures")]

    operations = [migrations.RunPython(move_log_to_changes, migrations.RunPython.noop)]
