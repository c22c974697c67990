"""The audit commands as people meet them. test_audit.py checks the answers themselves."""

import re

import numpy as np
import pytest

import evodb
from tests.support.tracker import Tracker

X = np.linspace(1, 3, 12)
OPERATORS = {"mutation": 0.05, "is_transposition": 0.3, "one_point": 0.5, "constant_mutation": 0.1}


def error(formula):
    return np.mean((formula(X) - np.exp(X)) ** 2)


@pytest.fixture(scope="module")
def shared_run(tmp_path_factory):
    genome = evodb.GEP(terminals=["x"], head=5, genes=2, constants=2)
    settings = {"population": 30, "generations": 40, "seed": 2, "selection": "tournament"}
    settings["db"] = tmp_path_factory.mktemp("audited") / "runs.sqlite"
    return evodb.evolve(error, genome, direction="minimize", operators=OPERATORS, **settings)


@pytest.fixture
def run(shared_run, monkeypatch):
    """A run of formulas, which commands find by default. Tests only read it."""
    monkeypatch.setenv("EVODB_DB", str(shared_run.location))
    return shared_run


def test_json_holds_the_answers_of_the_literal_tracker(cli, run):
    def listed(command, key, *names):
        assert cli(*command.split()).strip()
        return [tuple(row[name] for name in names) for row in cli(*command.split(), "--json")[key]]

    with evodb.open() as store:
        tracker = Tracker(store.sql, run.id)
    best, fates = tracker.best, tracker.fates()
    steps = listed("lineage", "steps", "id", "copies")
    assert [[id, *copies] for id, copies in steps] == tracker.lineage(best)
    assert listed("lineage --all", "ancestors", "id", "parents", "fitness") == [
        (id, tracker.parents[id], tracker.fitness(id)) for id in sorted(tracker.ancestry(best))
    ]
    assert listed("origin --history", "history", "operators") == [
        (tracker.mattered(tracker.origin(id)[0]),) for id in dict.fromkeys(tracker.champions)
    ]
    assert cli("origin", "--json")["birth"]["id"] == tracker.origin(best)[0]
    assert listed("blame", "loci", "writer", "written_id") == [
        (symbol.writer, symbol.written[0]) for symbol in tracker.symbols[best]
    ]
    assert listed("mutations", "mutations", "individual_id", "locus", "fate") == [
        (*key, fate) for key, fate in fates.items()
    ]
    assert listed("mutations --fate dormant", "mutations", "individual_id", "locus") == [
        key for key, fate in fates.items() if fate == "dormant"
    ]
    assert sorted(listed("operators", "operators", "operator", "applied", "improved")) == sorted(
        (name, counts["applied"], counts["improved"]) for name, counts in tracker.credit().items()
    )
    elder = tracker.main_line(best)[-2]
    assert listed(f"descendants {elder}", "descendants", "id") == list(
        zip(tracker.descendants(elder))
    )
    assert dict(listed("founders", "founders", "id", "share")) == pytest.approx(
        {id: share for id, (share, _) in tracker.founders(run.generations).items()}
    )
    pairs = enumerate(zip(tracker.listed(1), tracker.listed(best), strict=True))
    assert listed("diff 1 best", "loci", "locus", "first", "second") == [
        (locus, first, second) for locus, (first, second) in pairs if first != second
    ]


def test_answers_become_data_frames(run):
    assert run.lineage().to_pandas()["id"].tolist() == [step.id for step in run.lineage()]
    assert run.origins().to_pandas()["birth.id"].iloc[-1] == run.origin().birth.id
    assert run.mutations(1).to_pandas()["fate"].tolist() == []


def test_mutations_lists_the_wakings_in_the_fittest_improved_children(cli, run):
    woken, text = run.mutations(fate="expressed"), cli("mutations", "--limit", 3)
    assert f"{sum(each.effective for each in woken)} woke in a gene that counted" in text
    better = [
        each
        for each in woken
        if each.fitness_after is not None and each.fitness_after < (each.fitness_before or np.inf)
    ]
    fittest = sorted(better, key=lambda each: each.fitness_after)[:3]
    assert re.findall(r"  expressed +(\d+)", text) == [str(each.expressed_id) for each in fittest]
    sleeps = [each.dormant_generations for each in woken if each.operator == "mutation"]
    improved = sum(each.operator == "mutation" for each in better)
    row = re.search("^mutation (.*)", text, re.MULTILINE)[1].split()
    expected = [len(sleeps), improved, len(sleeps), np.mean(sleeps), max(sleeps)]
    assert list(map(float, row)) == pytest.approx(expected, abs=0.051)
    assert "None of them counts" in cli("mutations", "--in", 1)


def test_a_mutations_story_says_each_step(cli, run):
    woken, lost = (run.mutations(fate=fate)[0] for fate in ("expressed", "lost"))
    text = cli("mutation", woken.individual_id, woken.locus)
    assert f"Woken by {woken.operator} in individual {woken.expressed_id}," in text
    assert re.search(f"on the line {woken.individual_id} → .*{woken.expressed_id}\\.", text)
    assert run.individual(woken.expressed_id).formula.text(4) in text
    assert "no copy is left" in cli("mutation", lost.individual_id, lost.locus)
    story = cli("mutation", woken.individual_id, woken.locus, "--json")
    assert story["counted"]["id"] == woken.expressed_id
    assert "no non-coding mutation at locus 0" in cli("mutation", 1, 0, code=1)


def test_origin_marks_the_subtree_that_changed(cli, run):
    act = next(act for act in run.origin().acts if act.mattered)
    assert all(part.after.count("⟦") == 1 and part.before != part.after for part in act.subtrees)
    assert act.subtrees[0].after in cli("origin")


def test_founders_and_lineage_agree_about_restarts(cli):
    settings = {"population": 10, "generations": 30, "seed": 1, "restart_after": 4}
    run = evodb.evolve(np.sum, evodb.Bits(6), direction="maximize", strategy="genetic", **settings)
    text = cli("founders")
    assert f"last in generation {run.restarts()[-1]}." in text and "is from before that" in text
    assert f"restarted, in generation {run.restarts()[-1]}." in cli("lineage", run.individuals)


def test_a_tour_is_told_in_edges(cli):
    def length(order):
        return np.abs(np.diff(order, append=order[0])).sum()

    run = evodb.evolve(length, evodb.Permutation(12), direction="minimize", generations=9, seed=1)
    assert re.search(r"cut \d+–\d+.*; joined \d+–\d+", cli("lineage"))
    assert len(re.findall(r"^\d+–\d+ ", cli("blame"), re.MULTILINE)) == 12
    assert len(cli("blame", "--json")["edges"]) == len(run.edges()) == 12
    assert "written by" in cli("blame", "--positions")
    assert "As a tour: cut" in cli("diff", 1, "best")


def test_blame_prints_each_locus_once(cli, run):
    spans = re.findall(r"^(\d+)-?(\d*) ", cli("blame"), re.MULTILINE)
    loci = [locus for first, last in spans for locus in range(int(first), int(last or first) + 1)]
    assert loci == list(range(len(run.best.genome)))


def test_a_long_lineage_shows_its_ends_and_accounts_for_the_rest(cli, run):
    id = next(each.id for each in run.population() if len(run.lineage(each.id)) > 8)
    steps, text = run.lineage(id), cli("lineage", id, "--limit", 4)
    ids = list(map(int, re.findall(r"^gen \d+ +id (\d+)", text, re.MULTILINE)))
    assert len(ids) <= 4 < len(steps)
    assert (ids[0], ids[-1]) == (steps[0].id, steps[-1].id)
    assert len(ids) + sum(map(int, re.findall(r"(\d+) other change", text))) == len(steps)


def test_ablation_rescores_each_stage_and_its_shares_add_up(run):
    origins = [
        each
        for each in run.origins(range(31, 60), ablate=True, score=error)
        if each.parent
        and each.parent.fitness
        and each.birth.fitness not in (None, each.parent.fitness)
    ]
    assert any(len(each.operators) > 1 for each in origins)
    for origin in origins:
        assert origin.acts[-1].fitness == origin.birth.fitness
        shares = [act.share for act in origin.acts]
        assert sum(shares) == pytest.approx(1, abs=1e-9 * max(shares))
        for act in origin.acts:
            assert act.fitness is None or act.fitness == pytest.approx(error(act.after))
            assert act.expressed or act.share == 0


def test_a_lineage_gives_no_change_across_a_change_of_fitness():
    settings = {"population": 10, "generations": 9, "seed": 1, "elites": 0}
    genome, operators = evodb.Reals(3, 0, 1), {"gaussian": 1}
    evodb.evolve(np.sum, genome, direction="minimize", operators=operators, **settings)
    fork = evodb.fork(lambda vector: 1000 + vector.sum(), at=4, generations=9)
    changes = [step.change for step in fork.lineage()[1:]]
    assert changes.count(None) == 1
    assert all(abs(change or 0) < 3 for change in changes)


def test_questions_that_have_no_answer_say_why(cli):
    evodb.evolve(np.sum, evodb.Bits(9), direction="maximize", population=10, generations=2, seed=1)
    assert "only a GEP genome" in cli("mutations", code=1)
    assert "no individual 999" in cli("blame", 999, code=1)
    assert "an id or `best`" in cli("lineage", "worst", code=1)
    assert "generations 0 to 2" in cli("founders", "--generation", 3, code=1)
    assert "not both" in cli("ancestor", 1, 2, "--generation", 1, code=2)
    assert "no common ancestor" in cli("ancestor", 1, 2)
    assert "Produced by: founder (drawn)" in cli("origin", 1)
