"""What an evaluation leaves: constraints, names, texts and files."""

import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import evodb
from tests.support.small_runs import sql

BOX = evodb.Reals(2, -1, 1)


def evolve(score, **settings):
    usual = {"direction": "minimize", "population": 4, "generations": 1, "seed": 1, "name": "it"}
    return evodb.evolve(score, BOX, **usual | settings)


def named(x):
    a, b = x.T
    return {"cost": b, "mass": a, "constraints": {"heat": a - 5}, "equalities": 0 * b, "by": "me"}


@pytest.mark.parametrize(
    ("batch", "db"), [(False, "sqlite"), (True, "sqlite"), (False, "postgres")], indirect=["db"]
)
def test_objectives_and_constraints_by_name(batch, db, cli):
    directions = {"mass": "minimize", "cost": "maximize"}
    run = evolve(named, direction=directions, batch=batch, db=db)
    best = run.best
    mass, cost = best.listed
    assert (best.fitness, best.objectives) == ([mass, cost], {"mass": mass, "cost": cost})
    assert (best.constraints, best.equalities) == ({"heat": mass - 5}, {"equality_0": 0})
    assert best.measurements == {"by": "me"}
    rows = sql(
        db, "select name, value from constraints where individual_id = ? order by 1", best.id
    )
    assert rows == [("equality_0", 0), ("heat", mass - 5)]
    assert sql(db, "select distinct name, value from texts") == [("by", "me")]
    assert f"heat = {mass - 5:.6g}" in cli("show", "--db", db)
    run.replay()
    sql(db, "update attempt_details set value = 1 where name = 'heat'")
    with pytest.raises(evodb.DamageError, match="details"):
        run.replay()


def test_a_missing_objective_is_named():
    with pytest.raises(evodb.RunStopped, match='the key "weight"'):
        evolve(named, direction={"weight": "minimize", "cost": "minimize"})


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        (Path("out/1.csv"), "out/1.csv"),
        ("a\0b", "a\\0b"),
        ([1, 2.5], "[1, 2.5]"),
        (np.eye(2), "[[1.0, 0.0], [0.0, 1.0]]"),
        ({"é": None}, '{"é": null}'),
        (1j, "1j"),
        (True, 1.0),
        (None, None),
    ],
)
def test_no_measurement_costs_the_score(value, kept):
    run = evolve(lambda x: {"fitness": 1, "odd": value}, deterministic=True)
    assert not run.failures and run.best.measurements.get("odd") == kept


def writing(x, id, folder):
    (folder / "mesh").mkdir()
    (folder / "mesh" / "out.txt").write_text(str(id))
    return x.sum()


def test_a_function_gets_its_id_and_a_folder(cli):
    run = evolve(writing)
    (file,) = run.files(3)
    assert file.read_text() == "3" and file.is_relative_to(Path.cwd() / "attempts" / "it")
    assert str(file) in cli("show", 3)


def test_a_parameter_with_a_default_is_the_functions_own():
    assert evolve(lambda x, folder="data", id=7: len(folder) + id).best.fitness == 11
    assert not Path("attempts").exists()


def test_the_files_of_an_attempt_that_was_killed_are_found():
    def hanging(x, id, folder):
        score = writing(x, id, folder)
        time.sleep(600 if id == 2 else 0)
        return score

    run = evolve(hanging, generations=0, timeout=1)
    assert run.individual(2).status == "timeout" and len(run.files(2)) == 1


def test_forks_and_copies_have_files_of_their_own(db, tmp_path):
    evolve(writing, db=db)
    fork = evodb.fork(writing, at=0, name="fork", db=db)
    (tmp_path / "far").mkdir()
    copy = evodb.copy(tmp_path / "far" / "copy.sqlite", db=db, run="it")
    Path("attempts/it/notes.txt").write_text("mine")
    evodb.delete("it", db=db)
    assert [path.name for path in Path("attempts/it").iterdir()] == ["notes.txt"]
    for run in (fork, copy):
        assert [[path.read_text() for path in run.files(id)] for id in (1, 8)] == [["1"], ["8"]]
        run.replay()
    assert copy.files(1)[0].is_relative_to(tmp_path / "far")


def test_another_database_keeps_its_files():
    first = evolve(writing)
    second = evolve(writing, db="other.sqlite")
    shutil.copy("evodb.sqlite", "backup.sqlite")
    assert first.files(1) != second.files(1)
    evodb.delete("it", db="other.sqlite")
    evodb.delete("it", db="backup.sqlite")
    assert len(first.files(1)) == 1
