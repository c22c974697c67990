"""What earlier versions of evodb stored must open, answer, replay and resume."""

import gzip
import json
import pickle
import re
from pathlib import Path

import pytest

import evodb
from tests.fixtures.every_kind import GENERATIONS, INPUTS, KINDS, digests, tell_the_rest
from tests.support.old_databases import FOLDER, old_rows, put_old_runs, unpacked
from tests.support.small_runs import sql

HISTORIES = json.loads((FOLDER / "histories.json").read_text())
OF_EACH_REVISION = sorted(FOLDER.parent.glob("revision-*.sqlite.gz"))
# Between them, these have rows in every table in which any kind has.
SAMPLE = ["mixed", "gep", "archive", "two objectives", "constraints", "failures", "fork of a table"]


@pytest.fixture
def old(db):
    put_old_runs(db)
    return db


def kinds_to_try(db):
    """Postgres differs in how it reads a table, and not in what it makes of a kind of run."""
    return {name: KINDS[name] for name in SAMPLE} if "://" in db else KINDS


def test_no_fixture_names_a_folder():
    contents = [gzip.decompress(path.read_bytes()) for path in OF_EACH_REVISION]
    for content in (*contents, unpacked("runs.sqlite"), unpacked("estimators.pickle")):
        assert not re.search(rb"""["'\s]/\w+/\w+|site-packages|evodb-\w{8}""", content)


@pytest.mark.parametrize("path", OF_EACH_REVISION, ids=lambda path: path.name)
def test_each_revision_opens_replays_and_resumes(path, db, cli):
    """A SQLite file is upgraded in place, and Postgres gets copies of its runs."""
    file = Path("stored.sqlite" if "://" in db else db)
    file.write_bytes(gzip.decompress(path.read_bytes()))
    if "://" in db:
        for name in ("formula", "fork", "lab"):
            cli("db", "copy", db, "--run", name, "--db", file)
    for name in ("formula", "fork"):
        cli("replay", "--recompute", "--run", name, "--db", db)
        cli("lineage", "best", "--run", name, "--db", db)
        run = evodb.resume(db=db, run=name, generations=14, perfect=False)
        assert run.replay().state.generation == 14
    assert len(evodb.ask(db=db)) == 5
    while waiting := evodb.ask(db=db):
        run = evodb.tell({each.id: each.phenotype[:2] for each in waiting}, db=db)
    assert run.replay().state.generation == 4


def ask_every_question(run):
    best = run.best
    assert run.lineage()[-1].fitness == best.fitness
    assert run.origin() and len(run.blame()) == len(best.genome)
    if best.formula:
        assert len(run.mutations()) == sum(run.mutation_fates().values())
    if run.columns() or len(run.directions) > 1:
        assert run.front
    run.export("jsonl", "everyone.jsonl")
    exported = Path("everyone.jsonl").read_text().splitlines()
    assert (
        sum(json.loads(line)["generation"] <= run.generations for line in exported)
        == run.individuals
    )
    assert run.replay().state.generation == run.generations


def test_every_kind_answers_every_question_and_is_left_unchanged(old):
    if "://" in old:
        state, reader = lambda: old_rows(old), f"{old}%20-cdefault_transaction_read_only%3Don"
    else:
        Path(old).chmod(0o444)
        state, reader = Path(old).read_bytes, old
    before = state()
    with evodb.open(reader) as store:
        for name, kind in kinds_to_try(old).items():
            run = store.run(name)
            assert run.status == kind.ending.replace("killed", "interrupted")
            ask_every_question(run)
        for name in ("constraints", "fork of a table") if "://" in old else SAMPLE:
            assert name in store.run(name).report().read_text()
        assert store.compare("bits", "fork")
    for name in ("mixed", "failures", "constraints", "fork of a table"):
        evodb.copy("copies.sqlite", db=reader, run=name).replay()
    assert digests(reader) == HISTORIES["stored"]
    assert digests("copies.sqlite").items() <= HISTORIES["stored"].items()
    assert state() == before
    assert sql(old, "select * from evodb_version") == [("0001",)]


def test_every_kind_is_upgraded_and_resumes_to_the_history_that_it_would_have_had(old):
    evodb.upgrade(old)
    assert digests(old) == HISTORIES["stored"]
    with evodb.open(old) as store:
        for name, kind in kinds_to_try(old).items():
            store.run(name).replay()
            if kind.ending == "waiting":
                tell_the_rest(old, name)
            else:
                evodb.resume(db=old, run=name, accept_changes=True, **kind.code)
            run = store.run(name)
            assert (run.status, run.replay().state.generation) == ("finished", GENERATIONS), name
    found = digests(old)
    exact = [name for name, kind in kinds_to_try(old).items() if kind.exact]
    assert [name for name in exact if found[name] != HISTORIES["finished"][name]] == []


def test_an_old_run_is_forked_and_once_resumed_is_sealed(old, cli):
    code = KINDS["fork"].code
    evodb.fork(db=old, run="bits", at=2, name="again", elites=3, seed=1, **code).replay()
    # A fork scores its first population again where it cannot tell that the fitness is the same.
    assert digests(old)["again"] != HISTORIES["finished"]["fork"]
    with pytest.raises(evodb.EvodbError, match=r"accept_changes=True.*on Python 3\.11"):
        evodb.resume(db=old, run="bits", generations=99, **code)
    run = evodb.resume(db=old, run="textbook")
    sql(old, "update steps set operator = 'other' where run_id = ? and step = 1", run.id)
    assert "steps" in cli("replay", "--run", "textbook", "--db", old, code=1)


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
def test_pickled_estimators_load_whole():
    put_old_runs("evodb.sqlite")
    pickled = pickle.loads(unpacked("estimators.pickle"))
    assert len(pickled) == 4
    for known in pickled.values():
        for estimator in (known["estimator"], pickle.loads(pickle.dumps(known["estimator"]))):
            assert estimator.predict(INPUTS).tolist() == pytest.approx(known["predictions"])
            assert str(estimator.formula_) == known["formula"]
            assert [str(each.formula) for each in estimator.front_] == known["front"]
            assert [each.id for each in estimator.lineage()] == known["lineage"]
            assert estimator.score(INPUTS, known["predictions"]) == pytest.approx(1)
            assert repr(estimator) and repr(estimator.front_) and repr(estimator.lineage())
            assert hasattr(estimator, "run_") == bool(estimator.db)
            if estimator.db:
                assert str(estimator.run_.model().formula) == known["formula"]
        assert estimator.fit(INPUTS, known["predictions"]).run_.status == "finished"
