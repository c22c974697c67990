"""Databases as evodb 0.1.0 left them."""

import lzma
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from alembic import command

from evodb.store import schema, upgrade
from evodb.store.columns import by_column
from evodb.store.connecting import located
from tests.support.small_runs import directly

FOLDER = Path(__file__).parents[1] / "fixtures" / "evodb-0.1.0"
OLD_TABLES = [table for table in schema.metadata.tables.values() if "since" not in table.info]


@cache
def unpacked(name):
    return lzma.decompress((FOLDER / f"{name}.xz").read_bytes())


def put_old_runs(db):
    """Fill a new SQLite file or an empty Postgres schema with the stored runs of every kind."""
    if "://" not in str(db):
        Path(db).write_bytes(unpacked("runs.sqlite"))
        return
    with TemporaryDirectory() as folder, located(db, "create") as database:
        put_old_runs(source := Path(folder, "runs.sqlite"))
        config = upgrade.configuration()
        config.attributes["connection"] = database.connection
        database.transact(lambda: command.upgrade(config, "0001"))
        for name, rows in old_rows(source).items():
            table = schema.metadata.tables[name]
            database.insert(table, by_column(table.c.keys(), rows))
        database.command("select setval('run_records_id_seq', max(id)) from run_records")


def old_rows(db):
    """Every row of the tables that 0.1.0 had."""
    with directly(db) as execute:
        return {
            table.name: sorted(execute(f"select * from {table.name}"), key=repr)
            for table in OLD_TABLES
        }
