"""Messages name keywords in Python, and flags on the command line."""

import ast
import inspect
import re
from pathlib import Path

import pytest
from evodb.cli.main import main
from evodb.cli.spellings import SPELLINGS

import evodb
from evodb.config import foreign

BOX = evodb.Reals(2, 0, 1)
SHELL = re.compile(rf"(?<![\w-])--[a-z]|\bevodb ({'|'.join(main.commands)})\b(?! on )")


@pytest.fixture(scope="module")
def nodes():
    """Each node of the library's syntax, with its file."""
    paths = [
        path for path in Path(evodb.__file__).parent.rglob("*.py") if path.parent.name != "cli"
    ]
    return [(path, node) for path in paths for node in ast.walk(ast.parse(path.read_text()))]


def test_no_text_of_the_library_names_a_flag_or_a_command(nodes):
    docstrings = {node.value for _, node in nodes if isinstance(node, ast.Expr)}
    texts = [
        f"{path.name}: {node.value}"
        for path, node in nodes
        if isinstance(node, ast.Constant) and node not in docstrings
        if isinstance(node.value, str) and SHELL.search(node.value)
    ]
    assert not texts


def test_the_command_line_has_a_spelling_for_each_marked_name(nodes):
    calls = [node for _, node in nodes if isinstance(node, ast.Call)]
    marked = {call.args[0].value for call in calls if getattr(call.func, "id", "") == "spelled"}
    assert marked == set(SPELLINGS)


def test_each_caller_gets_its_own_words_and_the_users_text_stays(cli):
    assert "db=.sqlite; choose one with --db\n" in cli("runs", "--db", "db=.sqlite", code=1)
    with pytest.raises(evodb.EvodbError, match=r"--db\.sqlite; choose one with db=$"):
        evodb.open("--db.sqlite")


def record(**keywords):
    with evodb.record(sum, BOX, direction="minimize", **keywords):
        pass


STARTS = {
    "evolve": lambda **keywords: evodb.evolve(sum, BOX, direction="minimize", **keywords),
    "fit": lambda **keywords: evodb.fit("table.csv", "y", **keywords),
    "resume": evodb.resume,
    "fork": lambda **keywords: evodb.fork(at=0, **keywords),
    "record": record,
}


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize(
    ("theirs", "ours", "is_of_the_search"),
    [
        ("n_trials", "evodb has evaluations=", True),
        ("pop_size", "evodb has population=", True),
        ("x0", "evodb has start=", True),
        ("n_jobs", "evodb has workers=", False),
        ("storage", "evodb has db=", False),
        ("verbose", "evodb has progress=", False),
        ("progres", "the nearest is 'progress'", False),
    ],
)
def test_another_librarys_keyword_points_to_ours(start, theirs, ours, is_of_the_search):
    hint = "in your optimiser" if start == "record" and is_of_the_search else ours
    with pytest.raises(evodb.EvodbError, match=f"unknown keyword '{theirs}'; .*{hint}"):
        STARTS[start](**{theirs: 2})
    assert not Path("evodb.sqlite").exists()


def test_every_hint_names_a_keyword_that_exists():
    keywords = inspect.signature(evodb.evolve).parameters.keys()
    assert set(re.findall(r"(\w+)=", " ".join(foreign._THEIRS))) <= keywords
    assert not foreign._OURS.keys() & keywords
