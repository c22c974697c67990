"""Whatever a command does, Python can do, with keywords that an editor can complete."""

import inspect
from pathlib import Path

import pytest

import evodb
from benchmarks.histories import history
from evodb import keywords
from evodb.audit.answers import Rows
from evodb.audit.lineage import Descent
from evodb.settings import KEYS
from tests.support.small_runs import edit, evolve, fit, write_experiment


def test_an_experiment_file_runs_resumes_and_forks_as_on_the_command_line(cli):
    write_experiment()
    evodb.run_experiment("it.toml", seed=1, elites=2, db="python.sqlite")
    evodb.resume(experiment="it.toml", generations=8, db="python.sqlite")
    fork = evodb.fork(experiment="it.toml", at=6, seed=2, db="python.sqlite")
    assert fork.replay(recompute=True, experiment="it.toml").rescored == 2 * 8
    cli("run", "it.toml", "--seed", 1, "--set", "evolution.elites=2")
    cli("resume", "it.toml", "--generations", 8)
    cli("fork", "it.toml", "--at", 6, "--seed", 2)
    assert history("python.sqlite") == history("evodb.sqlite")


def test_repeats_have_consecutive_seeds(table):
    runs = evolve(None, name="trial", seed=5, repeat=2) + fit(None, table, seed=9, repeat=1)
    assert [(run.name, run.seed) for run in runs] == [
        ("trial.1", 5),
        ("trial.2", 6),
        ("run-3.1", 9),
    ]
    with pytest.raises(evodb.EvodbError, match="repeat is a whole number"):
        evolve(None, repeat=0)


def test_a_run_is_copied_and_deleted(db):
    evolve("first.sqlite", name="it")
    copy = evodb.copy(db, db="first.sqlite", name="copy")
    assert (copy.name, copy.best.fitness) == ("copy", evodb.open("first.sqlite").run().best.fitness)
    with pytest.raises(evodb.EvodbError, match="say which run"):
        evodb.delete(None, db=db)
    assert evodb.delete("copy", db=db) == "copy"
    assert evodb.open(db).runs() == []


def test_a_sheet_goes_out_and_comes_back():
    evolve(None, None, population=3)
    evodb.ask(sheet="sheet.csv")
    edit("sheet.csv", ",\n", ",7\n")
    with pytest.raises(FileExistsError):  # its scores are not yet told
        evodb.ask(sheet="sheet.csv")
    assert evodb.tell(Path("sheet.csv")).best.fitness == 7


def test_every_setting_is_a_typed_keyword():
    genome = set(evodb.GEP.__struct_fields__) - {"terminals"}
    assert set(keywords.AnyKeywords.__annotations__) == {*KEYS, *genome, "genome"} - {"function"}
    for function, keyword in ((evodb.evolve, "timeout"), (evodb.fit, "genes")):
        parameters = inspect.signature(function).parameters
        assert {keyword, "stall", "strategy"} <= set(parameters)
        assert all(each.kind != each.VAR_KEYWORD for each in parameters.values())


def test_every_public_function_and_method_has_a_signature():
    """Annotations are evaluated late, when a method may have taken the name of a module."""
    signatures = {}
    for name in evodb.__all__:
        public = getattr(evodb, name)
        members = vars(public).values() if inspect.isclass(public) else [public]
        for function in filter(inspect.isfunction, members):
            signatures[function.__qualname__] = inspect.signature(function)
    assert signatures["Run.lineage"].return_annotation == Rows[Descent]
