"""Bad input gets one clear line, makes no run, and harms no file."""

import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evodb
from tests.support.small_runs import edit, everything, evolve, ones, write_experiment


@pytest.fixture
def refused(cli, table):
    """The one line with which a command fails, having changed no file."""
    write_experiment()

    def contents():
        return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}

    def invoke(*arguments):
        before = contents()
        (line,) = cli(*arguments, code=1).splitlines()
        assert contents() == before
        return line

    return invoke


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("fit absent.csv --target y", "absent.csv"),
        ("fit . --target y", "directory"),
        ("fit empty.csv --target y", "empty"),
        ("fit header.csv --target y", "no rows"),
        ("fit table.csv --target yy", "'y'"),
        ("fit table.csv --target y --features a,e", "'e'"),
        ("fit table.csv --target y --test absent.csv", "absent.csv"),
        ("fit table.csv --target y --set genome.haed=3", "genome.head"),
        ("fit table.csv --target y --set genome.functions=3", "genome.functions"),
        ("fit table.csv --target y --set genome=3", "genome"),
        ("fit table.csv --target y --set problem.fitness=msee", "'mse'"),
        ("fit table.csv --target y --db table.csv", "not an evodb database"),
        ("fit table.csv --target y --db absent/runs.sqlite", "folder"),
        ("fit table.csv --target y --db mysql://127.0.0.1/x", "postgresql://"),
        ("run absent.toml", "absent.toml"),
        ("run table.csv", "not TOML"),
        ("run empty.csv", "direction"),
        ("run it.toml --set population=3", "evolution.population"),
        ("run it.toml --set evolution.population=many", "evolution.population"),
        ("run it.toml --set evolution.elites=10", "elites"),
        ("run it.toml --set evolution.start=[[1,0]]", "does not fit"),
        ("run it.toml --set operators.mutaton=0.1", "'operators.mutation'"),
        ("run it.toml --set operators.mutation=2", "mutation"),
        ("run it.toml --set operators=3", "operators"),
        ("run it.toml --set genome.kind=bit", "'bits'"),
        ("run it.toml --set stop.max_seconds=nan", "stop.max_seconds"),
        ("run it.toml --set stop.callback=model.py:WEIGHT", "not callable"),
        ("run it.toml --set problem.repair=model.py:WEIGHT", "not callable"),
        ("run it.toml --set problem.direction=up", "problem.direction"),
        ("run it.toml --set problem.function=model.py:scor", "'score'"),
        ("run it.toml --set problem.function=model.py:WEIGHT", "not callable"),
        ("run it.toml --set problem.function=absent.py:score", "absent.py"),
        ("run it.toml --set problem.function=broken.py:score", "SyntaxError"),
        ('run it.toml --set problem.depends_on=["absent"]', "absent"),
        ('run it.toml --set problem.primitives=["model.py:score"]', "Primitive"),
        ('run it.toml --set problem.command=["sh"]', "not several"),
        ("run it.toml --seed 99999999999999999999", "seed"),
        ("run it.toml --name a\0b", "name"),
        ("run it.toml --name a\udcffb", "name"),
    ],
)
def test_a_run_that_cannot_start_makes_no_database(refused, command, reason):
    Path("empty.csv").touch()
    Path("header.csv").write_text("a,y\n")
    Path("broken.py").write_text("def score(:")
    assert reason in refused(*command.split())


def test_a_missing_program_is_named(refused):
    edit("it.toml", 'function = "model.py:score"', 'command = ["./simulate"]')
    assert "simulate" in refused("run", "it.toml")


def test_a_server_that_is_not_there_is_named(refused):
    pytest.importorskip("psycopg")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgresql://127.0.0.1:{closed.getsockname()[1]}/runs"
        assert url in refused("run", "it.toml", "--db", url)


def test_bad_requests_leave_a_database_as_it_was(db, cli):
    write_experiment()
    cli("run", "it.toml", "--name", "first", "--db", db)
    before = everything(db)
    for command, reason in [
        ("resume it.toml --run frist", "'first'"),
        ("run it.toml --set evolution.start_from=absent", "unknown run"),
        ("resume it.toml --run 2", "unknown run"),
        ("resume absent.toml", "absent.toml"),
        ("resume it.toml --set stop.generatons=9", "stop.generations"),
        ("resume it.toml --set stop=9", "stop"),
        ("resume it.toml --set problem=9", "problem"),
        ("fork it.toml --at 99", "generations 0 to 5"),
        ("fork it.toml --at 1 --name first", "already has"),
        ("tell absent.csv", "fitness of its own"),
        ("show 999 --run 1", "no individual 999"),
        ("db delete --run second", "unknown run"),
        ("db copy it.toml", "not an evodb database"),
        ("db copy copy.sqlite --name a\tb", "name"),
    ]:
        said = cli(*command.split(" "), "--db", db, code=1)
        assert reason in said and said.count("\n") == 1, said
    assert everything(db) == before


def test_a_truncated_database_gets_one_line(refused, cli):
    cli("run", "it.toml")
    path = Path("evodb.sqlite")
    path.write_bytes(path.read_bytes()[:100_000])
    for command in ("runs", "replay", "resume it.toml", "run it.toml"):
        assert "malformed" in refused(*command.split())


@pytest.mark.parametrize(
    "command", ["run", "run it.toml --set seed", "run it.toml --population 1", "fork", "db copy"]
)
def test_wrong_usage_exits_with_2(cli, command):
    assert "Usage" in cli(*command.split(), code=2)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"direction": "max"}, "direction"),
        ({"generatons": 3}, "'generations'"),
        ({"genome": 30}, "evodb.Bits"),
        ({"score": 3}, "not callable"),
        ({"callback": 3}, "not callable"),
        ({"operators": ["mutation"]}, "dict"),
        ({"workers": 0}, "workers"),
        ({"depends_on": "absent.txt"}, "absent.txt"),
    ],
)
def test_bad_keywords_are_refused_before_a_database_is_made(settings, reason):
    with pytest.raises(evodb.EvodbError, match=reason):
        evolve(None, **settings)
    assert not list(Path().iterdir())


def test_a_generation_to_fork_at_is_a_whole_number():
    evolve(None)
    for at in (-1, 1.5, "2"):
        with pytest.raises(evodb.EvodbError):
            evodb.fork(ones, at=at)


def test_a_file_whose_name_begins_with_a_tilde_is_no_home_folder():
    Path("~rows.csv").write_text("x,y\n1,2\n2,4\n3,6\n")
    run = evodb.fit("~rows.csv", "y", test="~rows.csv", start=["x"], generations=0)
    assert run.predict([5.0]) == pytest.approx([10])


def test_a_fork_asks_for_a_table_that_was_given_in_python():
    x = np.arange(1.0, 11)
    frame = pd.DataFrame({"x": x, "y": 2 * x})
    evodb.fit(frame, "y", generations=0)
    with pytest.raises(evodb.EvodbError, match="give data again"):
        evodb.fork(at=0, test=0.3)
    assert "test" in evodb.fork(at=0, test=0.3, data=frame, generations=1).scores()


def test_a_repair_of_named_genes_must_return_a_list():
    genome = evodb.Mixed({"x": evodb.Real(0, 1)})
    with pytest.raises(evodb.EvodbError, match="must return all that it is given"):
        evodb.evolve(len, genome, direction="minimize", batch=True, repair=lambda _: 3)


def test_named_items_cannot_start_bits_that_stand_for_numbers():
    usual = {"direction": "minimize", "generations": 0}
    source = evodb.evolve(len, evodb.Permutation(["a", "b"]), **usual)
    with pytest.raises(evodb.EvodbError, match="must be real numbers"):
        evodb.evolve(len, evodb.Bits(4, numbers=2), start_from=source, **usual)


def test_an_object_is_not_taken_for_the_name_of_a_database():
    with pytest.raises(evodb.EvodbError, match="URL, not a function"):
        evodb.evolve(ones, evodb.Bits(4), direction="maximize", db=ones)
    assert not list(Path().iterdir())
