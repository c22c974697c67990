"""Small runs, and ways to look into a database, for the tests of storage and resumption."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import evodb
from evodb.store.schema import metadata

EXPERIMENT = """
[problem]
function = "model.py:score"
direction = "maximize"
[genome]
kind = "bits"
n = 30
[evolution]
population = 10
[stop]
generations = 5
"""
MODEL = """
WEIGHT = 1
def helper(bits): return bits.sum()
def score(bits): return WEIGHT * helper(bits)
"""


def ones(bits):
    return bits.sum()


def evolve(db, score=ones, genome=None, **settings):
    defaults = {"direction": "maximize", "population": 10, "generations": 5, "seed": 1}
    return evodb.evolve(score, genome or evodb.Bits(30), db=db, **defaults | settings)


def fit(db, table, **settings):
    defaults = {"population": 20, "generations": 12, "seed": 1, "genes": 2, "head": 6}
    return evodb.fit(table, "y", db=db, **defaults | settings)


def everyone(run):
    return list(run.stream(list(range(1, run.individuals + 1))))


def write_experiment():
    Path("model.py").write_text(MODEL)
    Path("it.toml").write_text(EXPERIMENT)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@contextmanager
def directly(db):
    """A function that runs any statement, with `?` for its values, and returns any rows.

    It goes straight to the driver, as another program would.
    """
    if "://" in str(db):
        import psycopg

        connection, mark = psycopg.connect(db, autocommit=True), "%s"
    else:
        connection, mark = sqlite3.connect(db, timeout=30, isolation_level=None), "?"

    def execute(statement, *values):
        statement = statement.replace("?", mark)
        cursor = connection.execute(statement, values) if values else connection.execute(statement)
        return cursor.fetchall() if cursor.description else None

    with closing(connection):
        yield execute


def sql(db, statement, *values):
    with directly(db) as execute:
        return execute(statement, *values)


def everything(db):
    """Every row of every table."""
    with directly(db) as execute:
        return {
            name: sorted(execute(f"select * from {name}"), key=repr) for name in metadata.tables
        }
