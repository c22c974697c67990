from benchmarks.histories import history


def test_a_resumed_fit_has_the_history_of_an_unbroken_one(cli, db, table):
    fit = ("fit", table, "--target", "y", "--seed", 1, "--population", 40, "--db", db, "--json")
    whole = cli(*fit, "--generations", 30, "--name", "whole")
    cli(*fit, "--generations", 11, "--name", "parts", "--workers", 2)
    parts = cli("resume", "--generations", 30, "--db", db, "--json")
    assert parts["best"] == whole["best"]
    assert history(db, "parts") == history(db, "whole")
    assert cli("replay", "--recompute", "--db", db, "--json")["rescored"] == whole["individuals"]
