"""Alembic runs this with the connection that `evodb.store.upgrade` gives it."""

from alembic import context

from evodb.store.database import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
