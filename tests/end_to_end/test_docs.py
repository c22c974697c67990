"""The `python` and `sh` blocks of each page run, in order, in a folder with the examples.

A block whose first line is `# file: NAME` is saved under that name instead. The Python blocks of
a page share their variables. The README starts the installed `evodb`. On the other pages, the
shell hands each `evodb` command to this process, which has imported everything already.
"""

import re
import shutil
import subprocess
import sys
import textwrap
import traceback
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryFile

import pytest
from click.testing import CliRunner
from evodb.cli.main import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)

# The shell's stdout carries only the names of folders, each of which holds one call of `evodb`.
PRELUDE = "exec 3>&1 >/dev/null\n"
STAND_IN = r"""
evodb() (
    call=$(mktemp -d)
    trap 'rm -r "$call"' EXIT
    printf '%s\0' "$@" >"$call/arguments"
    env -0 >"$call/environment"
    cat >"$call/stdin"
    mkfifo "$call/status"
    echo "$call" >&3
    read -r status <"$call/status"
    cat "$call/stdout"
    cat "$call/stderr" >&2
    exit "$status"
)
"""


def blocks(page):
    """Each block's language, its code, and the number of lines above that code."""
    text = page.read_text("utf-8")
    for found in FENCE.finditer(text):
        yield found[2], textwrap.dedent(found[3]), text.count("\n", 0, found.start(3))


def answer(call):
    """Run the command that the stand-in has left in this folder."""
    arguments = (call / "arguments").read_text().split("\0")[:-1]
    variables = (call / "environment").read_text().split("\0")[:-1]
    environment = dict(variable.split("=", 1) for variable in variables)
    with chdir(environment["PWD"]):
        result = CliRunner().invoke(main, arguments, (call / "stdin").read_bytes(), environment)
    errors = result.stderr
    if result.exception:
        errors += "".join(traceback.format_exception(result.exception))
    (call / "stdout").write_bytes(result.stdout_bytes)
    (call / "stderr").write_text(errors)
    (call / "status").write_text(f"{result.exit_code}\n")


def run_shell(script):
    """The exit code, and what was written to stderr."""
    command = ["sh", "-ec", PRELUDE + script]
    with TemporaryFile("w+") as errors:
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as shell:
            for line in shell.stdout:
                answer(Path(line.strip()))
        errors.seek(0)
        return shell.returncode, errors.read()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch, own_programs):
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setenv("REPEATS", "2")  # of each experiment in experiments.md
    monkeypatch.syspath_prepend(tmp_path)
    variables = {"__name__": "__main__"}
    for language, code, above in blocks(page):
        if saved := re.match(r"# file: (\S+)\n", code):
            Path(saved[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(saved[1]).write_text(code, "utf-8")
        elif language == "python":
            exec(compile("\n" * above + code, page, "exec"), variables)
        elif language == "sh":
            status, errors = run_shell(code if page.name == "README.md" else STAND_IN + code)
            assert status == 0, f"{page.name}, line {above + 1}:\n{code}\n{errors}"
    # Another page may save a module of the same name.
    for saved in tmp_path.glob("*.py"):
        if getattr(sys.modules.get(saved.stem), "__file__", None) == str(saved):
            del sys.modules[saved.stem]
