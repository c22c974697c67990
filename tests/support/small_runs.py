"""Small runs, and ways to look into a database, for the tests of storage and resumption."""

from pathlib import Path

import evodb
from evodb.store.database import connect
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


def write_experiment():
    Path("model.py").write_text(MODEL)
    Path("it.toml").write_text(EXPERIMENT)


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def sql(db, statement, *parameters):
    """Run any statement, and return its rows, if it has any."""
    with connect(db, "write") as database:
        cursor = database.execute(statement, *parameters)
        return cursor.fetchall() if cursor.description else None


def everything(db):
    """Every row of every table."""
    with connect(db) as database:
        return {
            name: sorted(database.rows(f"select * from {name}"), key=repr)
            for name in metadata.tables
        }
