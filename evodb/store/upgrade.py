"""Creates or upgrades the schema, with Alembic, in one transaction."""

import threading

from alembic import command
from alembic.config import Config
from sqlalchemy import Engine, StaticPool, create_engine

from evodb.store.database import REVISIONS, Database

_alembic = threading.Lock()  # it keeps the migration under way in globals


def engine(database: Database) -> Engine:
    """SQLAlchemy over the database's own connection."""
    url = "sqlite://" if database.dialect == "sqlite" else "postgresql+psycopg://"
    return create_engine(url, creator=lambda: database.connection, poolclass=StaticPool)


def configuration() -> Config:
    config = Config()
    config.set_main_option("script_location", "evodb.migrations:")
    return config


def upgrade(database: Database) -> None:
    # SQLAlchemy rolls back when it first connects, so it connects before the transaction begins.
    with engine(database).connect() as connection:
        config = configuration()
        config.attributes["connection"] = connection
        connection.begin()  # or else Alembic would commit

        def migrate() -> None:
            database.lock_schema()
            if database.revision() != REVISIONS[-1]:  # another process may have been first
                with _alembic:
                    command.upgrade(config, "head")

        database.transact(migrate)
