"""A run goes to an archive and back, and a bad archive changes nothing."""

import errno
import json
import os
import shutil
from functools import partial
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import pandas as pd
import pytest

import evodb
from benchmarks.histories import history
from evodb.store import chunks, transfer
from evodb.store.archives import new_file
from tests.fixtures.every_kind import KINDS, digests
from tests.support.old_databases import put_old_runs
from tests.support.small_runs import everything, evolve, fit, ones, sql
from tests.support.sqlite_files import DB, OTHER, committed, files


def writing(bits, folder):
    (folder / "deep").mkdir()
    (folder / "empty").mkdir()
    (folder / "deep" / "100%41 α.sh").write_text(str(bits))
    (folder / "deep" / "100%41 α.sh").chmod(0o750)
    (folder / "link").symlink_to("deep")
    return bits.sum()


def tree(folder):
    return {
        path.relative_to(folder): (
            path.lstat().st_mode,
            path.lstat().st_mtime_ns,
            path.readlink() if path.is_symlink() else path.is_dir() or path.read_bytes(),
        )
        for path in Path(folder).rglob("*")
    }


def rewritten(change):
    """A copy of run.zip, with sound checksums, after `change` has had its entries by name."""
    with ZipFile("run.zip") as source, ZipFile("changed.zip", "w") as target:
        entries = {name: source.read(name) for name in source.namelist()}
        entries["run.json"] = json.loads(entries["run.json"])
        change(entries)
        entries["run.json"] = json.dumps(entries["run.json"])
        for name, content in entries.items():
            target.writestr(name, content)
    return "changed.zip"


def test_every_row_comes_back_through_either_database(postgres, cli, table, monkeypatch):
    monkeypatch.setattr(chunks, "_CHUNK_ROWS", 97)
    fit(DB, table, name="it", test=0.25)
    evolve(postgres)  # so that the run gets another id
    assert cli("db", "archive", "first.zip", "--db", DB, "--json")["run"] == "it"
    cli("db", "restore", "first.zip", "--db", postgres)
    cli("db", "archive", "second.zip", "--db", postgres)
    cli("db", "restore", "second.zip", "--db", OTHER)
    assert everything(OTHER) == everything(DB)
    for db in (DB, postgres):
        evodb.resume(db=db, generations=16).replay()
    assert history(postgres) == history(DB)
    with ZipFile("first.zip").open("births.parquet") as entry:
        genomes = pd.read_parquet(entry)["genome"].tolist()
    assert genomes == [genome for (genome,) in sql(OTHER, "select genome from births")]


def test_runs_of_the_first_release_come_back_and_their_file_is_unchanged():
    put_old_runs(DB)
    before = Path(DB).read_bytes()
    waiting = next(name for name, kind in KINDS.items() if kind.ending == "waiting")
    for name in ("mixed", "failures", "constraints", "fork of a table", waiting):
        evodb.archive(f"{name}.zip", db=DB, run=name)
        run = evodb.restore(f"{name}.zip", db=OTHER)
        assert run.status == KINDS[name].ending.replace("killed", "interrupted")
        run.replay()
    assert digests(OTHER).items() <= digests(DB).items()
    assert sql(OTHER, "select 1 from parameters") and evodb.ask(db=OTHER)
    assert Path(DB).read_bytes() == before


def test_a_live_run_is_archived_as_it_stood(db):
    def archive(progress):
        if progress.generation == 3:
            committed(3, db)
            evodb.archive("run.zip", db=db)

    evolve(db, callback=archive)
    assert evodb.restore("run.zip", db=OTHER).status == "interrupted"
    evodb.resume(ones, db=OTHER).replay()
    assert history(OTHER) == history(db)


def test_an_edit_stays_noticeable_and_a_wrong_type_is_refused():
    evolve(DB)
    sql(DB, "update attempts set microseconds = microseconds + 1")
    evodb.archive("run.zip", db=DB)
    with pytest.raises(evodb.DamageError):
        evodb.restore("run.zip", db=OTHER).replay()
    for odd in ("many", 1.5):
        sql(DB, "update attempts set microseconds = ?", odd)
        with pytest.raises(evodb.EvodbError, match="attempts is damaged"):
            evodb.archive("odd.zip", db=DB)
    assert not Path("odd.zip").exists()


def test_the_attempts_files_come_back():
    evolve(DB, writing, name="it", generations=1)
    before = tree("attempts/it")
    evodb.archive("run.zip", db=DB)
    evodb.delete("it", db=DB)
    assert not tree("attempts")
    evodb.restore("run.zip", db=DB).replay()
    assert tree("attempts/it") == before
    evodb.restore("run.zip", db=DB, name="twin")
    evodb.delete("twin", db=DB)
    assert tree("attempts/it") == before and not Path("attempts/twin").exists()


@pytest.mark.parametrize("has_nameless_files", [True, False])
def test_an_archive_is_whole_or_absent_and_replaces_nothing(has_nameless_files, monkeypatch):
    def fill_the_disk(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if not has_nameless_files:
        monkeypatch.setattr(new_file, "_nameless_file", lambda folder: None)
    evolve(DB).release()
    with pytest.raises(evodb.EvodbError, match="No space left"):
        evodb.archive("run.zip", db=DB, progress=fill_the_disk)
    assert files() == [DB]
    for progress in (lambda _: Path("run.zip").write_text("mine"), lambda _: None):
        with pytest.raises(evodb.EvodbError, match="exists"):
            evodb.archive("run.zip", db=DB, progress=progress)
    evodb.archive("whole.zip", db=DB)
    assert Path("run.zip").read_text() == "mine" and files() == ["run.zip", DB, "whole.zip"]


def test_a_bad_archive_gets_one_line_and_makes_no_database(cli):
    def refusal(file):
        (line,) = cli("db", "restore", file, "--db", OTHER, code=1).splitlines()
        assert not Path(OTHER).exists()
        return line

    evolve(DB, writing, generations=1)
    evodb.archive("run.zip", db=DB)
    whole = Path("run.zip").read_bytes()
    inside = ZipFile("run.zip").getinfo("births.parquet").header_offset + 200
    for content in (whole[:-30], whole[:5000], whole[:inside] + b"??" + whole[inside + 2 :]):
        Path("bad.zip").write_bytes(content)
        assert "damaged or cut short" in refusal("bad.zip")
    assert "cannot read" in refusal("absent.zip")
    assert "not an evodb archive" in refusal(DB)
    assert "not an evodb archive" in refusal(shutil.make_archive("foreign", "zip", "attempts"))
    attempt = next(name for name in ZipFile("run.zip").namelist() if name.startswith("attempts/"))
    for words, change in (
        ("newer evodb", lambda entries: entries["run.json"].update(revision="0999")),
        ("newer evodb", lambda entries: entries["run.json"].update(evodb_archive=2)),
        ("wrong seed", lambda entries: entries["run.json"]["record"].update(seed="one")),
        ("edits.parquet", lambda entries: entries.pop("edits.parquet")),
        ("files are missing", lambda entries: entries.pop(attempt)),
        ("not in an attempt", lambda entries: entries.update({"attempts//out": ""})),
        ("not in an attempt", lambda entries: entries.update({f"{attempt}%2E%2E/../out": ""})),
    ):
        assert words in refusal(rewritten(change))
    assert "--name" in cli("db", "restore", "run.zip", "--db", DB, code=1)


def test_a_failed_restore_or_copy_removes_only_a_new_file_that_nobody_uses():
    def fail(_):
        raise KeyboardInterrupt

    def fail_beside_a_run(_):
        evolve("shared.sqlite")
        raise KeyboardInterrupt

    evolve(DB, name="it").release()
    evodb.archive("run.zip", db=DB)
    for job in (partial(evodb.restore, "run.zip", db=OTHER), partial(evodb.copy, OTHER, db=DB)):
        with pytest.raises(KeyboardInterrupt):
            job(progress=fail)
        assert files() == ["run.zip", DB]
    with pytest.raises(KeyboardInterrupt):
        evodb.restore("run.zip", db="shared.sqlite", progress=fail_beside_a_run)
    assert len(sql("shared.sqlite", "select * from runs")) == 1
    evodb.delete("it", db=DB)
    with pytest.raises(KeyboardInterrupt):
        evodb.restore("run.zip", db=DB, progress=fail)
    assert Path(DB).exists()


def test_nothing_is_written_through_a_link(tmp_path):
    def add_two_files(entries):
        entries["run.json"]["files"] += 2
        entries[link] = str(tmp_path / "outside")
        entries[f"{link.filename}/file"] = "text"

    link = ZipInfo("attempts/individual-1-generation-0-x/link")
    link.external_attr = 0o120777 << 16
    Path("outside").mkdir()
    evolve(DB, writing, generations=0, name="it")
    evodb.archive("run.zip", db=DB)
    with pytest.raises(evodb.EvodbError, match="cannot restore the files"):
        evodb.restore(rewritten(add_two_files), db=DB, name="twin")
    assert not tree("outside") and not Path("attempts/twin").exists()


def test_a_killed_restore_is_cleared_away_with_its_files(db, monkeypatch):
    def die(_):  # a killed process tidies nothing
        patch.setattr(transfer, "erase", lambda *_: None)
        patch.setattr(transfer.RunFiles, "remove", lambda _: None)
        raise SystemExit

    evolve("source.sqlite", writing, generations=1, name="it")
    evodb.archive("run.zip", db="source.sqlite")
    evodb.delete("it", db="source.sqlite")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        evodb.restore("run.zip", db=db, progress=die)
    assert not sql(db, "select * from runs")
    evodb.restore("run.zip", db=db).replay()
    assert [path.name for path in Path("attempts").iterdir()] == ["it"]
