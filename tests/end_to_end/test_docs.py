"""The `python` and `sh` blocks of each page run, in order, in a folder with the examples.

A block whose first line is `# file: NAME` is saved under that name instead. The Python blocks of
a page share their variables. The README's first commands start the installed `evodb`. Everywhere
else, the shell hands each `evodb` command to this process, which has imported everything already.

An `output` block shows the stdout of the block before it and, if it is marked `warnings`, evodb's
warnings too. `tests/support/shown_output.py` compares them, and `make docs` rewrites them. Where
the prose relies on something in that output, a comment `<!-- expect: TEXT -->` after it says so.
"""

import difflib
import io
import logging
import os
import re
import shutil
import subprocess
import sys
import textwrap
import traceback
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryFile

import pytest
from click.testing import CliRunner
from evodb.cli.main import main

from tests.support import shown_output
from tests.support.cluster import local_cluster

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(
    r"^(?P<indent> *)```(?P<language>\w*)(?P<marks>[^\n`]*)\n(?P<code>.*?)^(?P=indent)```$",
    re.MULTILINE | re.DOTALL,
)
EXPECTATION = re.compile(r"\s*<!-- expect: (.*?) -->")

# The shell's own stdout carries only the names of folders, each of which holds one call of `evodb`.
PRELUDE = "exec 3>&1 >.stdout\n"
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


def run_python(code, variables):
    """What it printed: by itself, and together with evodb's warnings."""
    printed, everything = io.StringIO(), io.StringIO()

    class Both(io.StringIO):
        def write(self, text):
            printed.write(text)
            return everything.write(text)

    logger, handler = logging.getLogger("evodb"), logging.StreamHandler(everything)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        with redirect_stdout(Both()):
            exec(code, variables)
    finally:
        logger.removeHandler(handler)
    return printed.getvalue(), everything.getvalue()


def run_page(page, text):
    """Run its code. For each `output` block, yield its match, its place and the true output."""
    variables = {"__name__": "__main__"}
    printed = with_warnings = ""
    stand_in = "" if page.name == "README.md" else STAND_IN
    for block in FENCE.finditer(text):
        code, above = textwrap.dedent(block["code"]), text.count("\n", 0, block.start("code"))
        place = f"{page.name}, line {above + 1}"
        if saved := re.match(r"# file: (\S+)\n", code):
            Path(saved[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(saved[1]).write_text(code, "utf-8")
        elif block["language"] == "python":
            compiled = compile("\n" * above + code, page, "exec")
            printed, with_warnings = run_python(compiled, variables)
        elif block["language"] == "sh":
            status, errors = run_shell(stand_in + code)
            stand_in = STAND_IN
            assert status == 0, f"{place}:\n{code}\n{errors}"
            printed = Path(".stdout").read_text("utf-8")
            with_warnings = errors + printed
        elif block["language"] == "output":
            yield block, place, with_warnings if "warnings" in block["marks"] else printed


def expectations(block):
    position = block.end()
    while found := EXPECTATION.match(block.string, position):
        position = found.end()
        yield found[1]


def rewritten(block, printed):
    """The block with its true output, unless only times or last digits would change."""
    if shown_output.same_text(shown := textwrap.dedent(block["code"]), printed):
        printed = shown
    opening = " ".join(["```output", *shown_output.updated(block["marks"].split())])
    lines = [opening, *map(str.rstrip, printed.rstrip().splitlines()), "```"]
    return textwrap.indent("\n".join(lines), block["indent"])


@pytest.fixture
def folder(tmp_path, monkeypatch, own_programs):
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setenv("REPEATS", "2")  # of each experiment in experiments.md
    monkeypatch.syspath_prepend(tmp_path)
    yield
    # Another page may save a module of the same name.
    for saved in tmp_path.glob("*.py"):
        if getattr(sys.modules.get(saved.stem), "__file__", None) == str(saved):
            del sys.modules[saved.stem]


@pytest.fixture
def services(page, request, monkeypatch):
    """A page that needs a server names its address by a variable."""
    text = page.read_text("utf-8")
    if "$SERVER" in text:
        monkeypatch.setenv("SERVER", request.getfixturevalue("postgres"))
    if "$SCHEDULER" in text:
        with local_cluster(workers=1) as cluster:
            monkeypatch.setenv("SCHEDULER", cluster.scheduler_address)
            yield
    else:
        yield


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs_and_shows_its_true_output(page, folder, services):
    text = page.read_text("utf-8")
    outputs, faults = list(run_page(page, text)), []
    is_rewriting = bool(os.environ.get("EVODB_REWRITE_DOCS"))
    for block, place, printed in outputs:
        shown = textwrap.dedent(block["code"])
        if not (is_rewriting or shown_output.agrees(shown, printed, block["marks"].split())):
            changes = difflib.ndiff(shown.splitlines(), printed.splitlines())
            faults += [f"{place} is out of date; `make docs` rewrites it.", *changes]
        for expected in expectations(block):
            if expected not in " ".join(printed.split()):
                faults += [f"{place}: the prose needs {expected!r} in this output.", printed]
    if is_rewriting and outputs:
        for block, _, printed in reversed(outputs):
            text = text[: block.start()] + rewritten(block, printed) + text[block.end() :]
        page.write_text(text, "utf-8")
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = FENCE.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", target.read_text("utf-8")))
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{path}#{anchor}"


SHOWN = (
    "Run a finished: 40 generations, 0.3 s, 1.2 MB written\nBest: individual 75, fitness 1.23456"
)


@pytest.mark.parametrize(
    ("old", "new", "here", "elsewhere"),
    [
        ("0.3 s, 1.2 MB", "12.0 s,   1.4 MB", True, True),
        ("1.23456", "1.23457", True, True),
        ("1.23456", "1.3", False, True),
        ("75", "76", False, True),
        ("fitness", "score", False, True),
        (SHOWN, "Done after 40 rounds. The winner is 75.", False, False),
        (SHOWN, "", False, False),
    ],
)
def test_outdated_output_differs_from_that_of_another_machine(old, new, here, elsewhere):
    printed = SHOWN.replace(old, new)
    assert shown_output.agrees(SHOWN, printed, []) == here
    assert shown_output.agrees(SHOWN, printed, shown_output.updated(["rounding"])) == here
    assert shown_output.agrees(SHOWN, printed, ["rounding=other"]) == elsewhere
