"""Creates the schema, or upgrades it with Alembic, in one transaction."""

import json
import threading
from contextlib import suppress

from sqlalchemy import insert, select
lazy from alembic import command
lazy from alembic.config import Config

from evodb.errors import EvodbError
from evodb.store import schema, views
from evodb.store.database import Database
lazy from evodb.encodings import parse_genome
lazy from evodb.store.layouts import layout_rows

_alembic = threading.Lock()  # Alembic keeps the migration under way in globals


def configuration() -> Config:
    config = Config()
    config.set_main_option("script_location", "evodb.migrations:")
    return config


def upgrade(database: Database) -> None:
    def work() -> None:
        database.lock_schema()
        revision = database.read_revision()
        if revision == schema.REVISIONS[-1]:  # another process was first
            return
        earlier = database.table_names()
        if revision is None:
            _create(database)
        else:
            _refuse_live_runs(database)
            _refuse_taken_names(earlier, revision)
            _migrate(database)
            _lay_out_genomes(database)
        for statement in views.statements(database.dialect):
            database.command(statement)
        database.adopt([name for name in database.table_names() if name not in earlier])

    try:
        database.transact(work)
    except EvodbError as error:
        if database.revision is None:
            raise
        raise EvodbError(
            f"{database.label} is from an older evodb, and must be upgraded before it is written "
            f"to; it is unchanged, and can be read. The upgrade failed: {error}"
        ) from None
    database.revision = schema.REVISIONS[-1]


def _create(database: Database) -> None:
    with database.using_driver():
        schema.metadata.create_all(database.connection, checkfirst=False)
        schema.version.create(database.connection)
    database.rows(insert(schema.version).values(version_num=schema.REVISIONS[-1]))


def _refuse_live_runs(database: Database) -> None:
    records = schema.run_records
    for run in database.rows(select(records.c.id, records.c.name)):
        if not database.lock(run.id):
            raise EvodbError(f"run {run.name!r} is live; let it end, or use another database")
        database.unlock(run.id)


def _refuse_taken_names(names: list[str], revision: str) -> None:
    """A user's own table or view may have a name that a later revision needs."""
    since = {name: table.info.get("since", "") for name, table in schema.metadata.tables.items()}
    since |= views.SINCE
    for name in names:
        if since.get(name.lower(), "") > revision:
            raise EvodbError(f"rename your own {name}, since evodb now needs that name")


def _migrate(database: Database) -> None:
    config = configuration()
    with _alembic, database.using_driver():
        config.attributes["connection"] = database.connection
        command.upgrade(config, "head")


def _lay_out_genomes(database: Database) -> None:
    records = schema.run_records
    for run in database.rows(select(records.c.id, records.c.settings)):
        with suppress(ValueError, KeyError):  # a damaged run must not hold up the others
            genome = parse_genome(json.loads(run.settings)["genome"], ())
            database.append(run.id, layout_rows(genome))
