"""Takes one step through the migrations of Django's own applications, and then writes to every table.

Usage: history.py DATABASE_URL forwards|backwards

It prints the migration that it ran, or nothing if there is none left in that direction.
"""

import sys

import django
from django.conf import settings
from django.db import connection, models
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone
from psycopg.conninfo import conninfo_to_dict

APPLICATIONS = ["contenttypes", "auth", "admin", "sessions", "sites", "flatpages", "redirects"]


def set_up(url):
    options = conninfo_to_dict(url)
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}
    settings.configure(
        DATABASES={"default": database}, INSTALLED_APPS=[f"django.contrib.{name}" for name in APPLICATIONS]
    )
    django.setup()


def step(backwards):
    executor = MigrationExecutor(connection)
    history = [migration for migration, _ in executor.migration_plan(executor.loader.graph.leaf_nodes(), True)]
    applied = executor.loader.applied_migrations
    due = [migration for migration in history if ((migration.app_label, migration.name) in applied) == backwards]
    if not due:
        return None
    migration = due[-1] if backwards else due[0]
    executor.migrate([], plan=[(migration, backwards)])
    return migration


def value(field, number):
    if field.is_relation:
        return field.related_model._base_manager.order_by("pk").last()
    if isinstance(field, models.BooleanField):
        return number % 2 == 0
    if isinstance(field, models.DateTimeField):
        return timezone.now()
    return number % 1000 if isinstance(field, models.IntegerField) else f"é{number}"


def depth(model):
    """More than that of any model which it refers to."""
    return max((1 + depth(field.related_model) for field in model._meta.fields if field.is_relation), default=0)


def write():
    """Adds two rows to each table, and updates one. Then it deletes a user, and what refers to that."""
    loader = MigrationExecutor(connection).loader
    everything = loader.project_state(list(loader.applied_migrations)).apps.get_models(include_auto_created=True)
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_current_xact_id()::text::bigint")
        first = 2 * cursor.fetchone()[0]
    for number in (first, first + 1):
        for model in sorted(everything, key=depth):
            fields = [field for field in model._meta.fields if not isinstance(field, models.AutoField)]
            model._base_manager.create(**{field.name: value(field, number) for field in fields}).save()
    for model in everything:
        if model._meta.label == "auth.User":
            model._base_manager.order_by("pk").first().delete()


if __name__ == "__main__":
    set_up(sys.argv[1])
    if done := step(sys.argv[2] == "backwards"):
        write()
        print(done)
