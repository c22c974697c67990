"""Alembic runs this with the connection that `evodb.store.upgrade` gives it."""

from alembic import context

from evodb.store.schema import version

context.configure(connection=context.config.attributes["connection"], version_table=version.name)
context.run_migrations()
