from pathlib import Path

from benchmarks.histories import history
from tests.support.small_runs import write_experiment


def test_a_resumed_fit_has_the_history_of_an_unbroken_one(cli, db, table):
    fit = ("fit", table, "--target", "y", "--seed", 1, "--population", 40, "--db", db, "--json")
    whole = cli(*fit, "--generations", 30, "--name", "whole")
    cli(*fit, "--generations", 11, "--name", "parts", "--workers", 2)
    parts = cli("resume", "--generations", 30, "--db", db, "--json")
    assert parts["best"] == whole["best"]
    assert history(db, "parts") == history(db, "whole")
    assert cli("replay", "--recompute", "--db", db, "--json")["rescored"] == whole["individuals"]


def test_a_run_that_a_broken_pipe_cuts_short_has_failed(cli):
    write_experiment()
    Path("hook.py").write_text("def report(progress): raise BrokenPipeError('the logger left')")
    said = cli("run", "it.toml", "--set", "stop.callback=hook.py:report", code=1)
    assert "the logger left" in said
