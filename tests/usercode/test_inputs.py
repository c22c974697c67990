"""Resume notices an edit of what the fitness reads when it is called, but not its outputs."""

import os
import sys
from pathlib import Path

import pytest

import evodb
from evodb.usercode.fingerprint import Fingerprint
from tests.support.small_runs import evolve

HEAD = "import glob, json, os, subprocess\nfrom pathlib import Path\nimport numpy as np\n"


@pytest.fixture(autouse=True)
def only_warnings(caplog):
    caplog.set_level("WARNING", "evodb")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def start(expression, setup=""):
    write({"model.py": f"{HEAD}{setup}\ndef score(x):\n    {expression}\n    return x.sum()"})
    evolve(None, "model.py:score", generations=1)


def resume(**settings):
    return evodb.resume(
        "model.py:score", generations=evodb.open().run().generations + 1, **settings
    )


@pytest.mark.parametrize(
    ("expression", "setup", "name"),
    [
        ("np.loadtxt('data.csv')", "", "data.csv"),
        ("np.loadtxt(DATA)", "DATA = Path(__file__).parent / 'in' / 'my data'", "in/my data"),
        ("np.loadtxt(Path(__file__).parent / 'a' / 'b' / 'c.txt')", "", "a/b/c.txt"),
        ("np.loadtxt(f'cases/{len(x)}.csv')", "", "cases/30.csv"),
        ("np.loadtxt('case_{:03}.csv'.format(len(x)))", "", "case_030.csv"),
        ("np.loadtxt(f'{os.path.dirname(__file__)}/data.csv')", "", "data.csv"),
        ("np.loadtxt(NAME + '.csv')", "NAME = 'wells'", "wells.csv"),
        ("[np.loadtxt(each) for each in glob.glob('*.dat')]", "", "a.dat"),
        ("[np.loadtxt(each) for each in Path('cases').iterdir()]", "", "cases/a"),
        ("np.loadtxt(json.loads(Path('it.json').read_text())['mesh'])", "", "wing.msh"),
    ],
)
def test_an_edited_file_that_the_function_reads_is_refused(expression, setup, name):
    write({name: "1", "it.json": '{"mesh": "wing.msh"}', "other.csv": "1"})
    start(expression, setup)
    write({name: "1", "other.csv": "2"})
    resume()
    write({name: "2"})
    with pytest.raises(evodb.EvodbError, match=rf"other code or data \(file {name}\)"):
        resume()
    resume(accept_changes=True)
    resume()


@pytest.mark.parametrize("count", [2, 150])
def test_a_further_case_is_a_change(count):
    write({f"cases/{number}.csv": "1" for number in range(count)})
    start("glob.glob('cases/*.csv')")
    write({"cases/new.csv": "1"})
    with pytest.raises(evodb.EvodbError, match="file cases/"):
        resume()


def test_a_plot_that_is_saved_after_the_run_is_only_a_doubt(caplog):
    write({"data.csv": "1"})
    start("np.loadtxt('data.csv'), PLOT and Path('fit.png').touch()", "PLOT = False")
    write({"fit.png": "1"})
    resume()
    assert "changed: file fit.png." in caplog.text
    write({"fit.png": "2"})
    resume()


def test_reuse_warns_of_a_further_case(caplog):
    write({"cases/1.csv": "1"})
    start("glob.glob('cases/*.csv')")
    write({"cases/2.csv": "1"})
    evolve(None, "model.py:score", reuse=1)
    assert "changed: file cases/2.csv. If it did, use `start_from`" in caplog.text


def test_outputs_are_no_change_even_if_another_run_has_written_them_since(caplog):
    write({"calls.csv": "", "out/0.txt": ""})
    start("print(x, file=open('calls.csv', 'a')); Path(f'out/{x @ range(30)}.txt').touch()")
    evolve(None, "model.py:score", seed=2)
    assert resume(run=1).generations > 1 and not caplog.text


def test_an_edit_while_the_run_went_on_is_refused_and_a_fork_scores_again():
    write({"data.csv": "1"})
    start("return np.loadtxt('data.csv')")
    resume(callback=lambda _: write({"data.csv": "0"}))
    with pytest.raises(evodb.EvodbError, match=r"file data\.csv"):
        resume()
    assert evodb.fork("model.py:score", at=1, generations=3).best.fitness == 0


def test_the_folder_may_move(tmp_path):
    write({"old/code/data.csv": "1", "old/beside.csv": "1", "fixed.csv": "1"})
    os.chdir("old/code")
    fixed = str(tmp_path / "fixed.csv")
    start(f"Path(__file__).with_name('data.csv'), '../beside.csv', {fixed!r}")
    (tmp_path / "new").mkdir()
    os.chdir((tmp_path / "old").rename(tmp_path / "new/place") / "code")
    resume()
    write({"../beside.csv": "2", fixed: "2"})
    with pytest.raises(evodb.EvodbError, match=r"file \.\./beside\.csv.*fixed|fixed.*beside"):
        resume()


def test_a_file_name_need_not_be_utf_8():
    write({"cases/\udcff.csv": "1"})
    start("glob.glob('cases/*.csv')")
    resume()
    write({"cases/\udcff.csv": "2"})
    with pytest.raises(evodb.EvodbError, match="file cases/"):
        resume()


def test_the_scripts_arguments_count_if_the_function_reads_them(monkeypatch):
    monkeypatch.setattr("sys.argv", ["job.py", "1"])
    start("float(sys.argv[1])", "import sys")
    resume()
    sys.argv[1] = "2"
    with pytest.raises(evodb.EvodbError, match=r"sys\.argv"):
        resume()


def test_a_variable_is_in_doubt_unless_it_describes_the_job(monkeypatch, caplog):
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    start("os.environ.get('SCALE'), os.environ['SLURM_JOB_ID']")
    monkeypatch.setenv("SLURM_JOB_ID", "2")
    resume()
    monkeypatch.setenv("SCALE", "2")
    assert not caplog.text
    resume()
    assert "changed: variable SCALE." in caplog.text


@pytest.mark.parametrize(
    "command",
    [[sys.executable, "sim/main.py"], ["sh", "go.sh"], ["sh", "-c", "python sim/main.py"]],
)
def test_what_a_commands_scripts_import_and_read_counts(command):
    inputs = {
        "sim/helper.py": "from physics import drag",
        "sim/physics/__init__.py": "",
        "sim/physics/drag.py": "from . import air",
        "sim/physics/air.py": "open(HERE / 'density.txt')",
        "sim/physics/density.txt": "1",
    }
    write(inputs | {"go.sh": 'python "$(dirname $0)/sim/main.py"', "sim/main.py": "import helper"})

    def fingerprint():
        return Fingerprint(fitness=[], search={}, depends_on=[], folder=Path(), command=command)

    stored = fingerprint().stored()
    write({"sim/unused.py": "", "sim/helper.py": "from physics import drag  # of the air"})
    assert not fingerprint().compare(stored, 0, killed=False).changed
    for name, text in inputs.items():
        write({name: text + "\n2"})
        assert fingerprint().compare(stored, 0, killed=True).changed == [f"file {name}"]
        write({name: text})
