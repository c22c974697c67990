"""The `python` and `sh` blocks of each page run, in order, in a folder with the examples.

A block whose first line is `# file: NAME` is saved under that name instead. The Python blocks of
a page share their variables.
"""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    """Each block's language, its code, and the number of lines above that code."""
    text = page.read_text("utf-8")
    for found in FENCE.finditer(text):
        yield found[2], textwrap.dedent(found[3]), text.count("\n", 0, found.start(3))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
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
            done = subprocess.run(
                ["sh", "-ec", code], stdin=subprocess.DEVNULL, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{page.name}, line {above + 1}:\n{code}\n{done.stderr}"
    # Another page may save a module of the same name.
    for saved in tmp_path.glob("*.py"):
        if getattr(sys.modules.get(saved.stem), "__file__", None) == str(saved):
            del sys.modules[saved.stem]
