"""Replay agrees with every honest record, and names the first fault in a damaged one."""

import io
import os

import numpy as np
import pytest
from sqlalchemy import (
    Delete,
    Double,
    Insert,
    LargeBinary,
    Text,
    Update,
    delete,
    insert,
    select,
    update,
)

import evodb
from benchmarks.postgres_server import empty_schema
from evodb.recording import platform
from evodb.recording.replay import replay
from evodb.store.connecting import connect
from evodb.store.reader import Reader
from evodb.store.runs import find_run
from evodb.store.schema import RUN_TABLES, run_records
from tests.support.small_runs import directly, edit, evolve, fit, ones, sql, write_experiment

ONLY_CHILDREN = {"survivors": "steady_state", "children": 1, "generations": 40}
ARCHIVE = {"elite_interval": 3, "elites": 2, "operators": {"mutation": 0.3}, "generations": 12}
# No answer depends on these, and a copy of a run may change them.
FREE = {"id", "name", "heartbeat", "commits"}


def noisy(bits, rng):
    return bits.sum() + rng.normal()


def two_objectives(order, rng):
    if rng.random() < 0.1:
        raise RuntimeError
    return {"fitness": order[:2], "first": order[0]}


def fault(database):
    try:
        replay(Reader(database, find_run(database)))
    except evodb.EvodbError as error:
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
def test_a_fault_is_named_before_a_later_one(cli, damage):
    db = "runs.sqlite"
    evolve(db, operators={"two_point": 1.0})
    ((individual,),) = sql(db, "select min(individual_id) from edits where individual_id > 28")
    sql(db, "delete from births where id = 50")
    sql(db, damage.format(id=individual))
    assert "disagrees at generation 3" in cli("replay", "--db", db, code=1)
    assert cli("replay", "--db", db, "--to", 2, "--json")["ok"]


def changed(column, value):
    if isinstance(column.type, LargeBinary):
        return bytes([value[0] ^ 1]) + value[1:] if value else b"\1"
    if isinstance(column.type, Text):
        return f"{value or ''} "
    return (value or 0) + (0.5 if isinstance(column.type, Double) else 1000)


def edits_of(database, table):
    """A row is deleted, each of its cells is changed, and it is added again under other keys."""
    rows = database.rows(select(table).order_by(*table.primary_key))
    if not rows:
        return
    row = rows[len(rows) // 2]._asdict()
    this = [key == row[key.name] for key in table.primary_key]
    columns = [column for column in table.c if column.name != "run_id"]
    if table is run_records:
        columns = [column for column in columns if column.name not in FREE]
    else:
        yield delete(table).where(*this)
    for column in columns:
        other = {column.name: changed(column, row[column.name])}
        if (table.name, column.name) != ("seals", "digests"):  # a space leaves its JSON the same
            yield update(table).where(*this).values(other)
        if column.primary_key:
            yield insert(table).values(row | other)


RUNS = {
    "formula": lambda db, table: fit(
        db, table, population=12, test=0.2, operators={"mutation": 0.1}
    ),
    "shared genes": lambda db, table: fit(db, table, population=6, genes=3, generations=2),
    "archive": lambda db, _: evolve(db, **ARCHIVE),
    "two objectives": lambda db, _: evolve(
        db,
        two_objectives,
        evodb.Permutation(8),
        direction=["minimize"] * 2,
        generations=3,
        retries=1,
    ),
    "differential": lambda db, _: evolve(
        db, np.sum, evodb.Reals(3, 0, 1), strategy="differential", generations=2
    ),
    "named genes": lambda db, _: evolve(
        db,
        len,
        evodb.Mixed({"a": evodb.Choice([1, 2]), "b": evodb.Real(0, 1, when={"a": 2})}),
        generations=1,
    ),
    "asynchronous": lambda db, _: evolve(
        db, lambda x: {"fitness": x.sum(), "constraints": [-1]}, asynchronous=True, generations=2
    ),
}


TABLES = {each.name: each for each in (run_records, *RUN_TABLES) if each.name != "stop_requests"}
# By kind of run: the tables that it is there to fill, or whose rows it writes in its own way.
EDITED = {
    "formula": list(TABLES),
    "shared genes": ["genome_pieces", "births", "members"],
    "archive": ["returns", "stays", "members", "births", "edits", "checkpoints"],
    "two objectives": [
        "further_objectives",
        "fronts",
        "attempts",
        "messages",
        "measurements",
        "edits",
    ],
    "differential": ["birth_annotations", "further_parents", "edits"],
    "named genes": ["locus_layouts", "locus_options", "locus_conditions"],
    "asynchronous": ["arrivals", "attempts", "attempt_details", "stays", "rounds", "checkpoints"],
}


def missed_edits(db, tables, kinds=(Delete, Insert, Update)):
    """The edits to these tables in which replay finds no fault."""
    missed = []
    with connect(db, "write") as database:

        def try_each_edit():
            for name in tables:
                for statement in edits_of(database, TABLES[name]):
                    if not isinstance(statement, kinds):
                        continue
                    database.command("savepoint sound")
                    database.rows(statement)
                    if not fault(database):
                        missed.append(str(statement))
                    database.command("rollback to sound")

        database.transact(try_each_edit)
        assert not fault(database)
    return missed


@pytest.mark.parametrize("kind", RUNS)
def test_any_deleted_changed_or_added_row_is_found(table, kind):
    RUNS[kind]("runs.sqlite", table)
    assert not missed_edits("runs.sqlite", EDITED[kind])


def test_those_runs_fill_every_table_and_lost_or_added_rows_are_found_in_postgres(
    postgres_url, table
):
    """Cells are compared in Python, alike for both databases, but SQL searches for stray rows."""
    untried = set(TABLES)
    for kind, make in RUNS.items():
        with empty_schema(postgres_url) as db:
            make(db, table)
            with directly(db) as execute:
                filled = [name for name in EDITED[kind] if execute(f"select 1 from {name}")]
            assert not missed_edits(db, sorted(untried.intersection(filled)), (Delete, Insert))
        untried.difference_update(filled)
    assert not untried


@pytest.mark.parametrize(
    "damage",
    [
        "update attempts set microseconds = 7 where individual_id = 3",
        "update run_records set cpu_seconds = 99",
        "update notes set detail = 'other'",
    ],
)
def test_neither_a_resume_nor_a_copy_hides_an_edit(damage):
    evolve(None)
    sql("evodb.sqlite", damage)
    for run in (evodb.resume(ones, generations=7), evodb.copy("copy.sqlite")):
        with pytest.raises(evodb.DamageError, match="added, changed or deleted"):
            run.replay()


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
    assert cli("replay", "it.toml", "--recompute", "--json")["rescored"] == 10 + 5 * 10
    edit("model.py", "WEIGHT = 1", "WEIGHT = 2")
    assert "individual 1: its fitness is" in cli("replay", "it.toml", "--recompute", code=1)
    cli("replay")


CACHED_REPEATS = {"deterministic": True, "distinct": False, "generations": 30}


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
        (ones, CACHED_REPEATS, "attempts where status = 1"),
        (ones, CACHED_REPEATS | {"strategy": "genetic"}, "attempts where status = 1"),
    ],
)
def test_every_kind_of_generation_replays(db, score, settings, evidence):
    run = evolve(db, score, **settings)
    assert sql(db, f"select * from {evidence}")
    code = {"score": score, "repair": settings.get("repair")}
    assert run.replay(recompute=True, **code).state.generation == run.generations


@pytest.mark.parametrize("asynchronous", [False, True])
def test_unviable_draws_replay_wherever_the_commits_fall(asynchronous):
    evolve(None, None, population=2, redraws=2, asynchronous=asynchronous)
    for scores in ({1: None, 2: None}, {3: None, 4: None}, {5: 1, 6: None}):
        assert evodb.tell(scores).replay().state.next_id == max(scores) + 1


def test_another_cpu_is_announced_and_its_rounding_is_no_damage(cli, monkeypatch, caplog):
    def score(x):
        return (x**2).sum() * float(os.environ["ERROR"])

    monkeypatch.setenv("ERROR", "1")
    run = evolve(None, score, evodb.Reals(3, 0, 1))
    monkeypatch.setenv("ERROR", "1.00000001")
    with pytest.raises(evodb.DamageError):  # the same machine would have rounded alike
        run.replay(recompute=True, score=score)
    monkeypatch.setattr(platform, "cpu", lambda: "abacus")
    monkeypatch.setattr(platform, "description", platform.description.__wrapped__)
    assert run.replay(recompute=True, score=score).rounded == run.individuals
    monkeypatch.setenv("ERROR", "1.001")
    with pytest.raises(evodb.DamageError):
        run.replay(recompute=True, score=score)
    for generations in (6, 7):
        evodb.resume(score, generations=generations)
    assert caplog.text.count("moves to another CPU") == 1
    ((note,),) = sql("evodb.sqlite", "select detail from notes where kind = 'CPU changed'")
    assert note.endswith("to abacus")


def test_a_changed_memory_or_a_seal_that_was_switched_off_is_found():
    run = RUNS["differential"]("runs.sqlite", None)
    ((checkpoint,),) = sql("runs.sqlite", "select state from checkpoints")
    np.savez(edited := io.BytesIO(), **{**np.load(io.BytesIO(checkpoint)), "memory.F": np.ones(6)})
    sql("runs.sqlite", "update checkpoints set state = ?", edited.getvalue())
    with pytest.raises(evodb.DamageError, match="memory"):
        run.replay()
    sql("runs.sqlite", "update seals set first_generation = null")
    with pytest.raises(evodb.DamageError, match="switched off"):
        run.replay()
