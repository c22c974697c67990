"""The rules of docs/architecture.md that `lint-imports` cannot see."""

import ast
import re
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[2]


def modules(folder):
    for path in sorted((ROOT / folder).rglob("*.py")):
        yield ".".join(path.relative_to(ROOT).with_suffix("").parts), path.read_text("utf-8")


def imports(node):
    """Every name that is imported at run time, inside functions too."""
    if isinstance(node, ast.ImportFrom) and node.module:
        yield node.module
        yield from (f"{node.module}.{each.name}" for each in node.names)
    elif isinstance(node, ast.Import):
        yield from (each.name for each in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):  # an expression holds no statement
                yield from imports(child)


@cache
def imported(text):
    return set(imports(ast.parse(text)))


def test_no_modules_import_each_other_in_a_circle():
    graph = {name: imported(text) - {name} for name, text in modules("evodb")}
    TopologicalSorter(graph).prepare()  # raises CycleError, which names the modules


def test_only_the_store_builds_queries():
    for name, text in (*modules("evodb"), *modules("cli")):
        drivers = {"sqlalchemy", "sqlite3", "psycopg"} & imported(text)
        assert name.startswith("evodb.store.") or not drivers, name


def test_the_command_line_touches_no_reader():
    for name, text in modules("cli"):
        assert not re.search(r"\.reader\b|evodb\.(store|engine|recording|config)\b", text), name


def test_the_benchmarks_import_nothing_from_the_tests():
    for name, text in modules("benchmarks"):
        assert "tests" not in {each.partition(".")[0] for each in imported(text)}, name
