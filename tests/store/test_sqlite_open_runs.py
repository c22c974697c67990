"""A program that holds a run of a SQLite file gets no wrong answer, and harms nothing."""

import copy
import pickle
import shutil
import sys
from multiprocessing import get_context
from operator import attrgetter
from pathlib import Path

import psutil
import pytest

import evodb
from evodb.audit.answers import as_json
from tests.support.small_runs import everything, evolve, fit, ones
from tests.support.sqlite_files import DB, OTHER, assert_whole, at


def test_a_plain_copy_has_all_that_was_done():
    def copied():
        shutil.copy(DB, "backup")
        return everything("backup") == everything(DB)

    held = [evolve(DB, name="first"), evolve(DB, None, name="outside")]
    for job in (
        lambda: evodb.tell({each.id: 1 for each in evodb.ask(db=DB)}, db=DB),
        lambda: evodb.fork(ones, db=DB, run="first", at=2),
        lambda: evodb.copy(DB, db=DB, run="first", name="twin"),
        lambda: evodb.delete("twin", db=DB),
    ):
        assert held[0].history()
        held.append(job())
        assert copied()


@pytest.mark.parametrize("how", ["made anew", "overwritten"])
def test_a_notebook_follows_its_file(elsewhere, how):
    if how == "overwritten":
        evolve(OTHER, name="new", population=2000, generations=9, seed=2)
    evolve(DB)
    store = evodb.open(DB)
    run = evodb.resume(ones, db=DB, generations=6, callback=at(6, store.runs))
    assert store.runs()
    if how == "made anew":
        Path(DB).unlink()
        assert elsewhere(f"evolve({DB!r}, name='new', generations=9, seed=2)") == "finished"
    else:
        shutil.copy(OTHER, DB)
    assert store.run("new").replay().state.generation == 9
    with pytest.raises(evodb.EvodbError, match="no longer has run"):
        run.history()
    evolve(DB)
    assert_whole(DB)


def test_an_idle_reader_lets_go_of_a_moved_file_but_not_of_a_removed_one(elsewhere):
    removed, moved = evolve("temporary"), evolve(DB)
    Path("temporary").unlink()
    Path(DB).rename(OTHER)
    assert elsewhere(f"evolve({OTHER!r})") == "finished"
    assert len(removed.history()) == 6
    with pytest.raises(evodb.EvodbError, match="no database"):
        moved.history()


def test_many_runs_are_held_with_few_descriptors():
    pickled, before = pickle.dumps(evolve(DB)), psutil.Process().num_fds()
    runs = [pickle.loads(pickled) for _ in range(60)]
    assert {run.identify(1) for run in runs} == {1}
    assert psutil.Process().num_fds() - before < 20
    assert runs[0].identify(2) == 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_runs_and_stores_are_copied_and_sent_to_workers():
    run, store = evolve(DB), evodb.open(DB)
    for clone in (copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))):
        assert clone(run).history() == clone(store).run().history() == run.history()
    with get_context("fork").Pool(2) as pool:
        assert pool.map(attrgetter("best.id"), [run, run]) == [run.best.id] * 2
        assert pool.apply(evodb.Store.run, [store]).best.id == run.best.id
    child = get_context("fork").Process(target=lambda: sys.exit(len(store.run().history())))
    child.start()
    child.join()
    assert child.exitcode == len(store.run().history()) == 6


def answers(run):
    questions = {
        "summary": run.summary,
        "history": run.history,
        "population": run.population,
        "front": lambda: run.front,
        "lineage": run.lineage,
        "descendants": lambda: run.descendants(run.best_id),
        "founders": run.founders,
        "origins": run.origins,
        "blame": run.blame,
        "mutations": run.mutations,
        "fates": run.mutation_fates,
        "wakings": run.wakings,
        "operators": run.operators,
        "export": lambda: run.export("jsonl", "out") or Path("out").read_text(),
    }
    return {name: as_json(question()) for name, question in questions.items()}


def test_an_open_run_stays_as_it_was_opened(table):
    returned = fit(DB, table, generations=4)
    store = evodb.open(DB)
    held = [returned, store.run(), *store.runs(), pickle.loads(pickle.dumps(returned))]
    before = answers(store.run())
    evodb.resume(db=DB, generations=12)
    for run in held:
        assert answers(run) == before
        with pytest.raises(evodb.EvodbError, match="no individual"):
            run.individual(run.individuals + 1)
