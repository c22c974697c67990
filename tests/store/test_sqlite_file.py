"""Whatever people do to a SQLite file and its folder, no run is lost and no answer is wrong."""

import copy
import json
import os
import pickle
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, contextmanager
from multiprocessing import get_context
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import evodb
from benchmarks.histories import history
from evodb.audit.answers import as_json
from evodb.store import writer
from evodb.store.connecting import connect
from evodb.store.sqlite import database as sqlite_database
from evodb.store.sqlite import link
from evodb.store.sqlite.files import DatabaseFile
from tests.support.small_runs import directly, everything, evolve, fit, ones, sql
from tests.support.waiting import eventually, gone

DB, OTHER = "runs.sqlite", "other.sqlite"
NOBODY, SOMEBODY = 65534, 65533

# Another program: it evaluates each line that it is sent, and answers with a line.
PROGRAM = """
import json, os, signal, sqlite3, sys
import evodb
def evolve(db, **settings):
    usual = {"direction": "maximize", "population": 10, "generations": 5, "seed": 1}
    return evodb.evolve(lambda bits: bits.sum(), evodb.Bits(30), db=db, **usual | settings).status
def add(source, db):
    return evodb.copy(db, db=source, name="added").status
def generations(store):
    return [len(run.history()) - 1 for run in store.runs()]
for line in sys.stdin:
    try:
        answer = eval(line)
    except Exception as error:
        answer = f"{type(error).__name__}: {error}"
    print(json.dumps(answer, default=repr), flush=True)
"""


@contextmanager
def program(user=None):
    command = [sys.executable, "-c", PROGRAM]
    if user:  # who may read everything, since Python may lie in root's home
        reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
        identity = [f"--reuid={user}", f"--regid={user}", "--clear-groups"]
        command = ["setpriv", *identity, *reading, *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:

        def do(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline() or "null")

        try:
            yield do
        finally:
            process.kill()


@pytest.fixture(scope="module")
def neighbour():
    with program() as do:
        yield do


@pytest.fixture
def elsewhere(neighbour):
    """Another process of the same user, in the test's folder."""
    neighbour(f"os.chdir({str(Path.cwd())!r})")
    return neighbour


@pytest.fixture(scope="module")
def two_users():
    if os.geteuid() or not shutil.which("setpriv"):
        pytest.skip("only root can become other users")
    with program(SOMEBODY) as owner, program(NOBODY) as colleague:
        if colleague("os.geteuid()") != NOBODY:
            pytest.skip("root may not become other users here")
        yield owner, colleague


@pytest.fixture
def users(two_users, monkeypatch):
    """An owner and a colleague, in a folder that both may write to.

    They write by copying runs: to evolve, they would have to compile without Numba's cache.
    """
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.chdir(folder)
        Path().chmod(0o777)
        for user in two_users:
            user(f"os.chdir({folder!r})")
        yield two_users


def files():
    return sorted(path.name for path in Path().iterdir())


def at(generation, action):
    """A callback that acts once."""
    return lambda progress: progress.generation == generation and action() and None


def committed(generation, db=DB):
    eventually(lambda: evodb.open(db).run().generations >= generation)


def assert_whole(db, run=None):
    assert sql(db, "pragma integrity_check") == [("ok",)]
    with tempfile.TemporaryDirectory() as folder:
        evolve(f"{folder}/unbroken.sqlite")
        assert history(db, run) == history(f"{folder}/unbroken.sqlite")


def keeper():
    """The process at the other end of this one's connections."""
    path = str(Path(DB).resolve())
    for process in psutil.process_iter(["cmdline"]):
        is_keeper = str(link._SCRIPT) in (process.info["cmdline"] or ())
        if is_keeper and path in [each.path for each in process.open_files()]:
            return process
    raise AssertionError("no keeper has the file open")


# Users' code and the live file.


def test_code_that_reads_the_files_in_the_driver_harms_nothing(elsewhere):
    def read_everything():
        for path in Path().iterdir():
            path.read_bytes()
        assert len(elsewhere(f"generations(evodb.open({DB!r}))")) == 1
        assert elsewhere(f"evolve({DB!r}, name='second')") == "finished"

    evolve(DB, name="first", callback=at(2, read_everything))
    assert_whole(DB, "first")
    assert_whole(DB, "second")


def test_a_function_may_change_folder():
    Path("case").mkdir()
    evolve(f"case/{DB}", name="other")
    case = Path("case").resolve()
    run = evolve(DB, lambda bits: os.chdir(case) or bits.sum(), name="mine")
    assert run.refreshed().name == "mine"
    assert_whole(case.parent / DB)


def replace_by_another():
    Path(DB).rename(OTHER)
    shutil.copy("spare.sqlite", DB)


@pytest.mark.parametrize("generation", [2, 5])
@pytest.mark.parametrize(
    ("mishap", "where"),
    [
        (lambda: Path(DB).rename(OTHER), OTHER),
        (replace_by_another, OTHER),
        (lambda: Path(f"{DB}-wal").unlink(), DB),
        (lambda: Path(f"{DB}-shm").unlink(), DB),
    ],
    ids=["moved", "replaced", "no log", "no index"],
)
def test_a_run_whose_file_is_displaced_stops_and_resumes(mishap, where, generation):
    evolve("spare.sqlite", name="spare")
    with pytest.raises(evodb.RunStopped, match="moved, removed or replaced"):
        evolve(DB, callback=at(generation, mishap))
    stopped = evodb.open(where).run()
    assert stopped.status != "finished"
    assert stopped.generations >= generation
    evodb.resume(ones, db=where)
    assert_whole(where)
    if mishap is replace_by_another:
        assert_whole(DB, "spare")


def test_a_run_whose_folder_is_moved_stops_and_resumes():
    Path("old").mkdir()
    with pytest.raises(evodb.RunStopped, match="moved"):
        evolve(f"old/{DB}", callback=at(2, lambda: Path("old").rename("new")))
    evodb.resume(ones, db=f"new/{DB}")
    assert_whole(f"new/{DB}")


def test_a_run_whose_file_is_removed_does_not_harm_its_successor(elsewhere):
    def start_afresh():
        Path(DB).unlink()
        assert elsewhere(f"evolve({DB!r}, name='second')") == "finished"

    with pytest.raises(evodb.RunStopped, match="removed"):
        evolve(DB, name="first", callback=at(2, start_afresh))
    assert sql(DB, "select name from runs") == [("second",)]
    assert_whole(DB)


def test_a_file_with_two_names_is_not_written():
    with pytest.raises(evodb.RunStopped, match="hard link"):
        evolve(DB, callback=at(2, lambda: os.link(DB, OTHER)))
    for name in (DB, OTHER):
        with pytest.raises(evodb.EvodbError, match="hard link"):
            evolve(name)
    Path(DB).unlink()
    evodb.resume(ones, db=OTHER)
    assert_whole(OTHER)


@pytest.mark.parametrize("lost", [DB, f"{DB}-wal", f"{DB}-shm"])
def test_others_wait_until_a_displaced_run_has_let_go(elsewhere, monkeypatch, lost):
    monkeypatch.setattr(writer, "_HEARTBEAT", 0.3)
    name = OTHER if lost == DB else DB

    def meanwhile():
        committed(2)
        Path(lost).rename(OTHER)
        assert elsewhere(f"generations(evodb.open({name!r}))") == [2]
        assert elsewhere(f"evolve({name!r}, name='second')") == "finished"

    with pytest.raises(evodb.RunStopped, match="moved"):
        evolve(DB, name="first", callback=at(2, meanwhile))
    evodb.resume(ones, db=name, run="first")
    assert_whole(name, "first")
    assert_whole(name, "second")


def test_a_file_that_stays_open_under_its_old_name_is_refused(monkeypatch):
    monkeypatch.setattr(sqlite_database, "_PROBING_SECONDS", 0.05)
    evolve(DB)
    with directly(DB) as execute:
        execute("select * from runs")
        Path(DB).rename(OTHER)
        with pytest.raises(evodb.EvodbError, match="under another name"):
            evolve(OTHER)
    assert files() == [OTHER, f"{DB}-shm", f"{DB}-wal"]


def test_a_copy_whose_file_is_moved_does_not_claim_success():
    evolve(DB)
    with pytest.raises(evodb.EvodbError, match="moved"):
        evodb.copy(OTHER, db=DB, progress=lambda done: done == 1 and Path(OTHER).rename("x"))


# Runs that a program holds.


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
    runs = [pickle.loads(pickled) for _ in range(200)]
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


# Other users.


@pytest.mark.parametrize(
    ("journal", "folder_mode"), [("wal", 0o1777), ("wal", 0o755), ("delete", 0o1777)]
)
def test_a_colleague_reads_and_leaves_nothing(users, journal, folder_mode):
    owner, colleague = users
    os.chown(".", SOMEBODY, SOMEBODY)
    Path().chmod(folder_mode)
    evolve(DB).release()
    sql(DB, f"pragma journal_mode = {journal}")
    os.chown(DB, SOMEBODY, SOMEBODY)
    colleague(f"(store := evodb.open({DB!r}))")
    assert colleague("generations(store)") == [5]
    assert colleague("store.sql('select count(*) as runs from runs')") == [{"runs": 1}]
    assert files() == [DB]
    assert "read-only" in colleague(f"evodb.delete(1, db={DB!r})")
    evolve(OTHER, generations=30).release()
    assert owner(f"add({OTHER!r}, {DB!r})") == "finished"
    assert colleague("generations(store)") == [5, 30]

    def look():
        eventually(lambda: colleague("generations(store)") == [5, 30, 2])

    evolve(DB, callback=at(2, look))
    assert colleague("generations(store)") == [5, 30, 5]
    assert NOBODY not in {Path(name).stat().st_uid for name in files()}


@pytest.mark.parametrize("left", [["-wal"], ["-wal", "-shm"]])
def test_a_colleague_reads_the_log_that_a_kill_left(users, left):
    owner, colleague = users

    def snapshot():
        committed(2, OTHER)
        for suffix in ["", *left]:
            shutil.copy(OTHER + suffix, DB + suffix)
            os.chown(DB + suffix, SOMEBODY, SOMEBODY)

    evolve(OTHER, callback=at(2, snapshot)).release()
    before = files()
    assert colleague(f"generations(store := evodb.open({DB!r}))") == [2]
    assert files() == before
    assert owner(f"add({OTHER!r}, {DB!r})") == "finished"
    assert colleague("generations(store)") == [2, 5]


def test_side_files_stay_while_a_guest_opens_the_file(monkeypatch):
    run = evolve(DB)
    monkeypatch.setattr(DatabaseFile, "writable", lambda _: False)
    file = DatabaseFile(Path(DB))
    with file.reading_access():
        run.release()  # the last connection would remove them
        assert file.has_side_files()


def test_a_read_only_file_gets_no_side_files(users):
    owner, _ = users
    evolve(OTHER).release()
    shutil.copy(OTHER, DB)
    os.chown(DB, SOMEBODY, SOMEBODY)
    Path(DB).chmod(0o444)
    assert owner(f"generations(evodb.open({DB!r}))") == [5]
    assert not list(Path().glob(f"{DB}-*"))
    Path(DB).chmod(0o644)
    assert owner(f"add({OTHER!r}, {DB!r})") == "finished"


def test_side_files_of_another_programs_reader_do_not_lock_the_owner_out(users):
    owner, colleague = users
    evolve(DB).release()
    os.chown(DB, SOMEBODY, SOMEBODY)
    colleague(f"(theirs := sqlite3.connect({DB!r})).execute('select * from runs').fetchall()")
    colleague("theirs.close()")
    assert Path(f"{DB}-shm").stat().st_uid == NOBODY
    assert owner(f"generations(evodb.open({DB!r}))") == [5]
    Path().chmod(0o1777)  # as in /tmp, where only a file's owner may remove it
    assert "another user's" in owner(f"add({DB!r}, {DB!r})")
    Path().chmod(0o777)
    assert owner(f"add({DB!r}, {DB!r})") == "finished"
    assert_whole(DB)


# Processes.


def test_a_killed_keeper_costs_nothing():
    def kill():
        process = keeper()
        process.kill()
        eventually(lambda: gone(process.pid))

    run = evolve(DB, callback=at(2, kill))
    kill()
    assert len(run.history()) == 6
    assert_whole(DB)


def test_the_keeper_ends_with_a_killed_program_and_tidies_up():
    evolve(DB).release()
    with program() as do:
        do(f"(store := evodb.open({DB!r})).database.command('begin'), store.runs()")
        process = keeper()
    eventually(lambda: gone(process.pid))
    assert files() == [DB]


def test_sigterm_is_heeded_while_another_program_holds_the_write_lock(monkeypatch):
    monkeypatch.setattr(writer, "_GRACE_IF_AWAY", 0.1)

    def block():
        theirs.execute("begin immediate")
        signal.raise_signal(signal.SIGTERM)

    with closing(sqlite3.connect(DB)) as theirs, pytest.raises(SystemExit, match="143"):
        evolve(DB, callback=at(2, block))
    evodb.resume(ones, db=DB)
    assert_whole(DB)


def test_a_reader_in_another_thread_does_not_hold_a_new_run_up():
    evolve(DB)
    with connect(DB) as reader, reader.snapshot():
        thread = threading.Thread(target=evolve, args=[DB], daemon=True)
        thread.start()
        thread.join(20)
        assert not thread.is_alive()


def test_a_copy_within_a_file_without_a_log_is_refused_rather_than_stuck():
    evolve(DB).release()
    sql(DB, "pragma journal_mode = delete")
    with pytest.raises(evodb.EvodbError, match="another file"):
        evodb.copy(DB, db=DB, name="twin")


# Limits and damage.


def test_a_disk_that_refuses_to_grow_loses_nothing():
    with program() as do:
        do("(resource := __import__('resource')).setrlimit(resource.RLIMIT_FSIZE, (4 << 20,) * 2)")
        said = do(f"evolve({DB!r}, population=2000, generations=100)")
    assert said.startswith("DatabaseFailure: runs.sqlite: disk")
    assert sql(DB, "pragma integrity_check") == [("ok",)]
    stopped = evodb.open(DB).run()
    assert stopped.status == "interrupted"
    stopped.replay()


def test_a_run_is_read_from_a_full_disk_without_side_files(monkeypatch):
    evolve(DB).release()
    monkeypatch.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=0))
    with evodb.open(DB) as store:
        assert len(store.run().history()) == 6
        assert files() == [DB]


def test_sqlite_with_999_variables_will_do(table, monkeypatch):
    limited = link._SCRIPT.read_text().replace(
        "        self.release_path = release_path\n",
        "        self.release_path = release_path\n"
        "        self.connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)\n",
    )
    Path("limited.py").write_text(limited)
    monkeypatch.setattr(link, "_SCRIPT", Path("limited.py").resolve())
    monkeypatch.setattr(link, "_keeper", link._Keeper())
    run = fit(DB, table, population=1200, generations=2)
    with pytest.raises(evodb.EvodbError, match="variable"):
        evodb.open(DB).sql("select ?1000")
    assert len(run.population()) == 1200
    assert evodb.copy(OTHER, db=DB).replay().state.generation == 2
    link._keeper.socket.close()


def test_commits_are_synced_against_power_cuts():
    evolve(DB)
    for mode in ("read", "write"):
        with connect(DB, mode) as database:
            assert database.command("pragma synchronous") == [(3,)]  # EXTRA
            assert database.command("pragma fullfsync") == [(1,)]


@pytest.mark.parametrize("length", [50, 100, 4096, 65536, 300_000, -65536, -4096, -1])
def test_a_file_that_is_cut_short_gets_one_line_and_is_left_alone(cli, table, length):
    fit(OTHER, table, generations=2)
    content = Path(OTHER).read_bytes()[:length]
    Path(DB).write_bytes(content)
    for command in (
        *(["runs"], ["show", "best"], ["replay"], ["sql", "select 1"], ["resume"], ["ask"]),
        *(["fork", "--at", 0], ["fit", table, "--target", "y"], ["db", "copy", "copy"]),
        ["db", "delete", "--run", 1],
    ):
        assert "cut short" in cli(*command, "--db", DB, code=1).splitlines()[-1]
    assert Path(DB).read_bytes() == content


def test_infinity_in_the_settings_is_json():
    evolve(DB, lambda _: 1, evodb.Mixed({"limit": evodb.Choice([1.0, np.inf, -np.inf])}))
    assert sql(DB, "select json_extract(settings, '$.seed') from runs") == [(1,)]
    found = sql(DB, "select value from runs, json_tree(settings) where abs(atom) > 1e308")
    assert found == [(np.inf,), (-np.inf,)]


class Reverse(evodb.Operator):
    rate = 1.0

    def draw(self, rng, genomes):
        return None

    def apply(self, genomes, drawn):
        return genomes[:, ::-1]


@pytest.mark.parametrize("odd", ["a\0b", "a\udcffb"], ids=["NUL", "surrogate"])
def test_odd_text_is_stored_or_refused_in_one_line(odd):
    import pandas as pd

    def fail(progress):
        raise RuntimeError(odd)

    with pytest.raises(RuntimeError):
        evolve(DB, callback=fail)
    assert evodb.open(DB).run().reason.startswith("RuntimeError: a\\")

    assert evolve(DB, operators={odd: Reverse()}).replay().state.generation == 5
    assert len(evolve(DB, lambda bits: {"fitness": 1, odd: 2}).best.measurements) == 1
    frame = pd.DataFrame(np.random.default_rng(0).random((30, 2)))
    frame.columns = pd.Index([odd, "y"], dtype=object)
    if "\0" in odd:
        assert fit(DB, frame, generations=1).predict(frame).shape == (30,)
        with pytest.raises(evodb.EvodbError, match="cannot name a file"):
            evolve(odd)
    else:
        assert evolve(odd).refreshed().generations == 5
        with pytest.raises(evodb.EvodbError, match="not valid Unicode"):
            fit(DB, frame)
