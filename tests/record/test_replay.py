"""Replay agrees with every honest record, and names the first fault in a damaged one."""

from contextlib import contextmanager

import numpy as np
import pytest

import evodb
from evodb.engine.replay import replay
from evodb.store.database import connect
from evodb.store.reader import Reader
from evodb.store.runs import find_run
from evodb.store.schema import metadata
from tests.support.small_runs import edit, evolve, fit, ones, sql, write_experiment

ONLY_CHILDREN = {"survivors": "steady_state", "children": 1, "generations": 40}
ARCHIVE = {"elite_interval": 3, "elites": 2, "operators": {"mutation": 0.3}, "generations": 12}
# Replay has nothing to hold these against.
FREE = ("run_records", "notes", "messages", "measurements")


def noisy(bits, rng):
    return bits.sum() + rng.normal()


def two(order, rng):
    if rng.random() < 0.1:
        raise RuntimeError
    return order[:2]


@contextmanager
def undone(db):
    """A connection whose changes are rolled back."""
    with connect(db, "write") as database:
        database.execute("begin")
        yield database
        database.roll_back()


def fault(database):
    try:
        replay(Reader(database, find_run(database)))
    except evodb.DamageError as error:
        return error
    return None


def test_a_changed_byte_of_any_genome_is_found_and_the_first_is_named(db, cli, table):
    fit(db, table)
    for individual in (200, 77, 3):
        ((genome, born),) = sql(
            db, "select genome, generation from births where id = ?", individual
        )
        changed = genome[:8] + bytes([genome[8] ^ 1]) + genome[9:]
        sql(db, "update births set genome = ? where id = ?", changed, individual)
        assert f"generation {born}, individual {individual}:" in cli("replay", "--db", db, code=1)


@pytest.mark.parametrize(
    "damage",
    [
        "update edits set start = start + 1, stop = stop + 1 where individual_id = {id}",
        "update births set parent_id = parent_id + 1 where id = {id}",
        "delete from edits where individual_id = {id}",
        "delete from births where id = {id}",
        "delete from attempts where individual_id = {id}",
        "update attempts set fitness = fitness - 1 where individual_id = {id}",
        "update attempts set status = 3 where individual_id = {id}",
        "delete from stays where exited = 3",
        "delete from rounds where generation = 3",
        "update rounds set mean_fitness = 0 where generation = 3",
    ],
)
def test_a_fault_is_named_before_a_later_one(db, cli, damage):
    evolve(db, operators={"two_point": 1.0})
    ((individual,),) = sql(db, "select min(individual_id) from edits where individual_id > 28")
    sql(db, "delete from births where id = 50")
    sql(db, damage.format(id=individual))
    assert "disagrees at generation 3" in cli("replay", "--db", db, code=1)
    assert cli("replay", "--db", db, "--to", 2, "--json")["ok"]


@pytest.mark.parametrize("kind", ["formula", "two objectives", "archive"])
def test_a_deleted_row_of_any_table_is_found_and_no_changed_cell_crashes(db, table, kind):
    if kind == "formula":
        fit(db, table, population=12)
    elif kind == "archive":
        evolve(db, **ARCHIVE)
    else:
        evolve(db, two, evodb.Permutation(8), direction=["minimize"] * 2, generations=3)
    unchecked = {"seconds", "microseconds", "status", "objective"}
    with undone(db) as database:
        for name, definition in metadata.tables.items():
            scored = " where status = 0" * (name == "attempts")
            rows = [] if name in FREE else database.rows(f"select * from {name}{scored}")
            if not rows:
                continue
            row = dict(zip(definition.columns.keys(), rows[len(rows) // 2], strict=True))
            keys = definition.primary_key.columns.keys()
            where = " and ".join(f"{key} = {row[key]!r}" for key in keys)
            changes = [(None, f"delete from {name} where {where}", ())] + [
                (column, f"update {name} set {column} = ? where {where}", (wrong,))
                for column, value in list(row.items())[1:]
                for wrong in [value + value[:1] + b"\xfe" if isinstance(value, bytes) else 10**6]
            ]
            for column, statement, values in changes:
                database.execute("savepoint sound")
                database.execute(statement, *values)
                described = name in ("regimes", "steps", "datasets", "checkpoints")
                assert fault(database) or described or column in unchecked, statement
                database.execute("rollback to sound")
        assert not fault(database)


def test_the_open_generation_is_checked_too(db):
    evolve(db, None)
    evodb.tell(dict.fromkeys(range(1, 11), 1), db=db).replay()
    sql(db, "update births set genome = ? where id = 15", b"\0\0\0\0")
    with connect(db) as database:
        assert fault(database).individual == 15


def test_to_shows_the_population_as_it_was(db, cli):
    seen = {}

    def watch(progress):
        seen[progress.generation] = list(zip(progress.ids, progress.fitness, strict=True))

    evolve(db, noisy, rescore=True, elites=3, callback=watch)
    for generation in (0, 2, 5):
        members = cli("replay", "--db", db, "--to", generation, "--json")["population"]
        assert [(each["id"], each["fitness"]) for each in members] == seen[generation]
    assert "generations 0 to 5" in cli("replay", "--db", db, "--to", 6, code=1)


def test_recompute_rescores(cli, table):
    fit(None, table)
    assert cli("replay", "--recompute", "--json")["rescored"] == 20 + 12 * 19
    write_experiment()
    cli("run", "it.toml")
    assert cli("replay", "it.toml", "--recompute", "--json")["rescored"] == 10 + 5 * 9
    edit("model.py", "WEIGHT = 1", "WEIGHT = 2")
    assert "individual 1: its fitness is" in cli("replay", "it.toml", "--recompute", code=1)
    cli("replay")


def rarely_viable(bits):
    return bits.sum() if bits[:6].all() else None


@pytest.mark.parametrize(
    ("score", "settings", "evidence"),
    [
        (rarely_viable, {"redraws": 100, "population": 4}, "rounds where kept = 0"),
        (noisy, {"rescore": True}, "attempts where individual_id <= 10 and generation > 0"),
        (noisy, {"rescore": True, **ONLY_CHILDREN}, "attempts where generation = 40"),
        (ones, ARCHIVE, "returns"),
        (ones, ONLY_CHILDREN, "edits where partner_id > 0"),
        (ones, {"population": 2, "generations": 20}, "edits where partner_id > 0"),
        (ones, {"survivors": "plus", "cull_past": 15}, "stays where exited = entered"),
        (ones, {"restart_after": 1, "generations": 15}, "births where parent_id = 0 and id > 10"),
        (ones, {"repair": np.sort}, "operations where operator = 'repair'"),
        (ones, {"deterministic": True, "generations": 30}, "attempts where status = 1"),
    ],
)
def test_every_kind_of_generation_replays(db, score, settings, evidence):
    run = evolve(db, score, **settings)
    assert sql(db, f"select * from {evidence}")
    code = {"score": score, "repair": settings.get("repair")}
    assert run.replay(recompute=True, **code).state.generation == run.generations
