"""Resuming and extending runs, refusing changed code, and living through failures."""

import os
import shlex
import time
from pathlib import Path

import numpy as np
import pytest

import evodb
from benchmarks.histories import history
from tests.support.small_runs import edit, everything, evolve, fit, ones, sql, write_experiment
from tests.support.sqlite_files import DB


@pytest.fixture(autouse=True)
def _experiment(_in_own_folder):
    write_experiment()


def notes(db, kind):
    return [detail for (detail,) in sql(db, "select detail from notes where kind = ?", kind)]


def test_an_extended_run_equals_one_that_never_stopped(db, table):
    fit(db, table, generations=7, restart_after=4)
    whole = fit(db, table, generations=20, restart_after=4)
    table.unlink()  # the database has the rows
    assert evodb.resume(db=db, run=1, generations=20, workers=2).best.id == whole.best.id
    assert history(db, 1) == history(db, 2)
    assert notes(db, "stop rule changed") == ["stop.generations = 20"]


def test_an_exhausted_search_ends_in_the_same_generation_however_it_is_resumed():
    def preempt(progress):
        if progress.generation == whole.generations - 1:
            raise KeyboardInterrupt

    settings = {"deterministic": True, "generations": None, "evaluations": 1000}
    whole = evolve(DB, genome=evodb.Bits(5), **settings)
    with pytest.raises(KeyboardInterrupt):
        evolve(DB, genome=evodb.Bits(5), callback=preempt, **settings)
    for _ in range(2):
        assert evodb.resume(ones, db=DB).reason == "exhausted"
        assert history(DB, 1) == history(DB, 2)
    assert evodb.fork(ones, db=DB, at=whole.generations).generations == whole.generations + 1


def measured(bits):
    os.environ["CALLS"] += "."
    if len(os.environ["CALLS"]) == 100:
        raise KeyboardInterrupt
    return {"fitness": bits.sum(), "first": bits[0]} if bits[1:3].any() else None


def test_a_resumed_run_spends_no_call_on_what_it_had_cached(db, monkeypatch):
    settings = {"strategy": "genetic", "deterministic": True, "generations": 99, "evaluations": 60}
    monkeypatch.setenv("CALLS", "")
    evolve(db, measured, evodb.Bits(10), **settings)
    with pytest.raises(KeyboardInterrupt):
        evolve(db, measured, evodb.Bits(10), **settings)
    evodb.resume(measured, db=db).replay()
    assert history(db, 1) == history(db, 2)
    values = "select individual_id, name, value from measurements where run_id = ? order by 1"
    assert sql(db, values, 1) == sql(db, values, 2) != []
    assert len(os.environ["CALLS"]) == 60 + 1 + 60
    fork = evodb.fork(lambda bits: -1.0, db=db, at=1)
    assert {each.fitness for each in fork.population()} == {-1}


def test_scores_from_before_an_accepted_edit_are_not_served_again():
    settings = {"deterministic": True, "distinct": False, "evaluations": 1000, "generations": 1}
    evolve(None, genome=evodb.Bits(3), **settings)
    for generations in (2, 3):
        more = {"generations": generations, "evaluations": 1000, "accept_changes": True}
        run = evodb.resume(lambda bits: -1.0, **more)
        assert run.individual(run.individuals).fitness == -1


def test_resume_does_not_read_old_generations():
    for _ in range(2):
        evolve(DB, generations=30, elites=0)
    sql(DB, "delete from edits where run_id = 1")
    sql(DB, "delete from attempts where run_id = 1")
    resumed = [evodb.resume(ones, db=DB, run=run, generations=35) for run in (1, 2)]
    assert resumed[0].history()[-1]["mean_fitness"] == resumed[1].history()[-1]["mean_fitness"]


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("model.py", "WEIGHT * helper", "WEIGHT + helper", "function score"),
        ("model.py", "bits.sum()", "bits.max()", "helper helper"),
        ("model.py", "WEIGHT = 1", "WEIGHT = 2", "value WEIGHT"),
        ("data.txt", "1", "2", "file data.txt"),
    ],
)
def test_changed_code_is_refused_until_it_is_accepted(cli, file, old, new, named):
    Path("data.txt").write_text("1")
    edit("it.toml", "[problem]", '[problem]\ndepends_on = ["data.txt"]')
    cli("run", "it.toml", "--name", "it")
    edit(file, old, new)
    before = everything("evodb.sqlite")
    for command in (["resume", "--generations", 9], ["run", "--name", "it"]):
        said = cli(*command, "it.toml", code=1)
        assert f"({named})" in said and "fork" in said
    assert everything("evodb.sqlite") == before
    cli("resume", "it.toml", "--generations", 7, "--accept-changes")
    assert cli("resume", "it.toml", "--generations", 9, "--json")["generations"] == 9
    assert notes("evodb.sqlite", "edit accepted") == [named]


def test_comments_other_functions_and_a_move_are_no_change(cli):
    cli("run", "it.toml")
    edit("model.py", "WEIGHT = 1", "# A note.\ndef unused(): pass\n\nWEIGHT = 1")
    Path("moved").mkdir()
    for name in ("model.py", "it.toml"):
        Path(name).rename(f"moved/{name}")
    assert cli("resume", "moved/it.toml", "--generations", 8, "--json")["generations"] == 8


def test_a_captured_value_counts_but_the_functions_own_log_does_not():
    def maker(weights):
        seen = []
        return lambda bits: seen.append(1) or bits @ weights

    score = maker(np.ones(30))
    evolve(None, score)
    evodb.resume(score, generations=6)
    evodb.resume(maker(np.ones(30)), generations=7)
    with pytest.raises(evodb.EvodbError, match="value weights"):
        evodb.resume(maker(np.arange(30)), generations=8)


def test_an_object_may_count_its_calls():
    class Simulator:
        calls, weight = 0, 1

        def __call__(self, bits):
            self.calls += 1
            return self.weight * bits.sum()

    simulator = Simulator()
    evolve(None, simulator)
    evodb.resume(simulator, generations=6)
    simulator.weight = 2
    with pytest.raises(evodb.EvodbError, match="object Simulator"):
        evodb.resume(simulator, generations=7)


def test_an_edit_while_the_run_goes_on_is_a_change(table):
    Path("metric.py").write_text(
        "import evodb\nPOWER = 2\n"
        "own = evodb.Metric(lambda a, b: (abs(a - b) ** POWER).mean(), 'minimize')"
    )
    own = {"fitness": "metric.py:own", "scaling": False, "tune_constants": False}
    fit(None, table, generations=0, callback=lambda _: edit("metric.py", "= 2", "= 1"), **own)
    with pytest.raises(evodb.EvodbError, match="value POWER"):
        evodb.resume(generations=1, **own)


def test_a_commands_script_counts_and_its_failures_are_kept(cli):
    Path("sim.sh").write_text('[ "$EVODB_ID" = 3 ] && echo diverged >&2 && exit 7\necho 1\n')
    edit("it.toml", 'function = "model.py:score"', 'command = ["sh", "sim.sh"]')
    assert cli("run", "it.toml", "--generations", 1, "--json")["failures"] == 1
    query = "select status, message from evaluations where individual_id = 3"
    assert sql("evodb.sqlite", query) == [("error", "exit code 7\ndiverged")]
    assert "never supplies" in cli("resume", code=1)
    edit("sim.sh", "echo 1", "echo 2")
    assert "file sim.sh" in cli("resume", "it.toml", code=1)


def test_a_changed_table_needs_a_fork(cli, table):
    Path("it.toml").write_text('problem = {data = "table.csv", target = "y"}\nstop.generations = 2')
    cli("run", "it.toml")
    table.write_text(table.read_text() + "1,1,1,1,1\n")
    for flags in ([], ["--accept-changes"]):
        assert "the training table" in cli("resume", "it.toml", *flags, code=1)


def test_changed_settings_need_a_fork(cli):
    cli("run", "it.toml", "--population", 12, "--set", "operators.mutation=0.2")
    cli("resume", "it.toml", "--workers", 2, "--set", "evaluation.retries=1", "--generations", 6)
    assert "evolution.elites" in cli("resume", "it.toml", "--set", "evolution.elites=2", code=1)
    edit("it.toml", "maximize", "minimize")
    assert "problem.direction" in cli("resume", "it.toml", "--accept-changes", code=1)


def test_a_new_stop_rule_replaces_the_one_that_was_met(cli):
    def resumed(*options):
        summary = cli("resume", "it.toml", *options, "--json")
        return summary["reason"], summary["generations"]

    cli("run", "it.toml", "--seed", 1)
    assert resumed() == resumed("--generations", 2) == ("generations", 5)
    reason, reached = resumed("--set", "stop.target_fitness=27")
    assert reason == "target_fitness" and reached > 5
    assert resumed("--generations", reached + 2) == ("generations", reached + 2)
    reason, later = resumed("--max-seconds", 0.2)
    assert reason == "max_seconds" and later > reached + 2
    assert resumed("--max-seconds", 0.2)[1] > later


def test_an_edited_stop_section_holds_as_it_is_written(cli):
    edit("it.toml", "generations = 5", "generations = 5\nevaluations = 100")
    cli("run", "it.toml")
    edit("it.toml", "generations = 5", "generations = 50")
    summary = cli("resume", "it.toml", "--json")
    assert (summary["reason"], summary["generations"]) == ("evaluations", 9)


def test_a_named_run_that_is_started_again_goes_on():
    def preempt(progress):
        if progress.generation == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        evolve(DB, name="job", seed=None, callback=preempt)
    run = evolve(DB, name="job", seed=None)
    evolve(DB, seed=run.seed)
    assert history(DB, "job") == history(DB, 2)
    evodb.resume(ones, db=DB, run="job", generations=8)
    assert evolve(DB, name="job", seed=None).generations == 8
    for change in ({"population": 11}, {"seed": run.seed + 1}, {"score": lambda bits: 1}):
        with pytest.raises(evodb.EvodbError, match="fork"):
            evolve(DB, **{"name": "job", "seed": None} | change)


def test_a_run_that_its_own_rule_ended_stays_ended():
    settings = {"name": "job", "stop_when": lambda progress: progress.generation >= 3}
    assert [evolve(None, **settings).generations for _ in range(2)] == [3, 3]


def test_repeats_have_consecutive_seeds_and_are_resumed_by_name(cli):
    first = cli("run", "it.toml", "--name", "trial", "--repeat", 2, "--json")
    again = cli("run", "it.toml", "--name", "trial", "--repeat", 3, "--json")
    assert [each["run"] for each in again] == ["trial.1", "trial.2", "trial.3"]
    assert [each["seed"] - first[0]["seed"] for each in again] == [0, 1, 2]
    cli("run", "it.toml", "--seed", again[2]["seed"])
    assert history("evodb.sqlite") == history("evodb.sqlite", "trial.3")


def test_the_database_never_supplies_code_and_reading_imports_none(cli):
    edit("model.py", "WEIGHT = 1", "WEIGHT = 1\ndef same(bits): return bits")
    cli("run", "it.toml", "--set", "problem.repair=model.py:same")
    assert "problem.repair" in cli("resume", "it.toml", code=1)
    Path("model.py").write_text("open('imported', 'w')")
    for command in (["resume"], ["fork", "--at", 1], ["replay", "--recompute"]):
        assert "never supplies" in cli(*command, code=1)
    for command in (
        "runs",
        "show best",
        "lineage best",
        "origin",
        "blame best",
        "replay",
        "export",
    ):
        cli(*command.split())
    assert not Path("imported").exists()
    cli("resume", "it.toml", code=1)  # which does load the file
    assert Path("imported").exists()


def licensed(bits):
    """Fails, or is interrupted, as the next letter of $WEATHER says."""
    now, os.environ["WEATHER"] = os.environ["WEATHER"][:1], os.environ["WEATHER"][1:]
    if now in ("x", "!"):
        raise ConnectionError("no licence") if now == "x" else KeyboardInterrupt
    return bits.sum()


def test_an_outage_pauses_the_run_and_costs_it_nothing(db, monkeypatch):
    monkeypatch.setenv("WEATHER", "." * 22 + "x" * 16 + "....!")
    with pytest.raises(evodb.RunStopped, match=r"(?s)8 of 10 .* generation 2.*no licence"):
        evolve(db, licensed)
    with pytest.raises(evodb.RunStopped):
        evodb.resume(licensed, db=db)
    assert sql(db, "select status, generations from runs") == [("paused", 1)]
    with pytest.raises(KeyboardInterrupt):  # when only a few are left to make up for
        evodb.resume(licensed, db=db)
    evodb.resume(licensed, db=db).replay()
    evolve(db)
    assert history(db, 1) == history(db, 2)


def test_an_outage_pauses_a_steady_state_run(monkeypatch):
    monkeypatch.setenv("WEATHER", "." * 14 + "x" * 10)
    with pytest.raises(evodb.RunStopped, match="paused"):
        evolve(None, licensed, survivors="steady_state", generations=20)
    run = evodb.resume(licensed)
    assert [each.status for each in run.population()] == ["ok"] * 10
    run.replay()


def test_failures_that_are_no_outage_can_be_let_through(monkeypatch):
    monkeypatch.setenv("WEATHER", "." * 10 + "x" * 9)
    with pytest.raises(evodb.RunStopped, match="pause_above"):
        evolve(None, licensed)
    run = evodb.resume(licensed, pause_above=1)
    assert (run.status, run.failures, run.best.status) == ("finished", 9, "ok")


def test_retries_are_recorded_as_attempts_and_counted(db, monkeypatch, caplog):
    monkeypatch.setenv("WEATHER", "xx" + "." * 8 + "x.x")
    run = evolve(db, licensed, retries=2)
    query = "select individual_id, attempt, status from evaluations where individual_id < 3"
    errors = [(1, 1, "error"), (1, 2, "error"), (1, 3, "error"), (2, 1, "error")]
    assert sorted(sql(db, query)) == [*errors, (2, 2, "ok")]
    assert run.individual(1).fitness is None
    assert "4 attempts failed" in caplog.text
    run.replay()


def test_if_every_founder_raises_the_traceback_is_shown_and_a_mend_is_taken(cli):
    edit("model.py", "def score(bits): return", "def mine(bits): return 1 / 0 +")
    said = cli("run", "it.toml", "--seed", 1, "--set", "problem.function=model.py:mine", code=1)
    assert "ZeroDivisionError" in said and "model.py" in said and "scorer.py" not in said
    edit("model.py", "1 / 0 +", "")
    cli(*shlex.split(said.partition("Go on with: evodb ")[2]))
    evolve("unbroken.sqlite")
    assert history("evodb.sqlite") == history("unbroken.sqlite")


def test_a_function_that_returns_nothing_can_be_mended():
    with pytest.raises(evodb.RunStopped, match="no founder was viable in 4 draws"):
        evolve(None, lambda bits: None, name="it")
    run = evolve(None, name="it")
    assert run.status == "finished"
    run.replay()


def test_an_error_in_a_callback_loses_nothing():
    with pytest.raises(ZeroDivisionError):
        evolve(DB, callback=lambda progress: 1 / (3 - progress.generation))
    assert sql(DB, "select status, generations from runs") == [("failed", 3)]
    evodb.resume(ones, db=DB).replay()


def test_each_way_to_fail_is_recorded_and_the_run_goes_on():
    def score(numbers):
        if numbers[0] == 1:
            raise ValueError("no mesh")
        if numbers[0] == 2:
            os._exit(3)
        time.sleep(60 if numbers[0] == 3 else 0)
        return numbers[0]

    settings = {"start": [[1], [2], [3], [0]], "population": 4, "workers": 2, "timeout": 2}
    run = evolve(DB, score, evodb.Integers(1, 0, 3), generations=0, **settings)
    assert [each.status for each in run.population()] == ["error", "crashed", "timeout", "ok"]
    for each, said in zip(run.population(), ("no mesh", "exit code 3", "timed out"), strict=False):
        assert said in each.message
    assert (run.best.id, run.failures) == (4, 3)
    run.replay()
