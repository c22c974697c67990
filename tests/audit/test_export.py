import csv
import io
import json
import shutil
import subprocess
import warnings
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pandas
import pytest

import evodb
from tests.support.small_runs import everyone

AWKWARD = ['say "hi"\\N', "a&amp;b <i>", "=1+1\n]; x -> y"]
SMALL = {"population": 12, "generations": 12, "seed": 3, "direction": "minimize"}


def error(formula):
    x = np.linspace(1, 2, 5)
    return None if formula.size % 8 == 1 else np.mean((formula(x, x**2, 1 / x) - np.exp(x)) ** 2)


def formulas(db="evodb.sqlite", **settings):
    genome = evodb.GEP(terminals=AWKWARD, head=4, genes=2, constants=2, linker="-")
    operators = {"mutation": 0.05, "one_point": 0.6, "two_point": 0.6}
    return evodb.evolve(error, genome, operators=operators, db=db, **SMALL | settings)


def drawn(source):
    """The lines of text in each node, and the edges, as Graphviz renders them."""
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    svg = subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True)
    assert not svg.stderr
    found = {"node": {}, "edge": {}}
    for group in ElementTree.fromstring(svg.stdout).iterfind(".//{*}g"):
        lines = [text.text for text in group.iterfind("{*}text")]
        found.get(group.get("class"), {})[group.findtext("{*}title")] = lines
    return found["node"], found["edge"]


@pytest.fixture(autouse=True)
def _short_stretches(monkeypatch):
    monkeypatch.setattr("evodb.audit.pedigree._STRETCH", 17)


def test_jsonl_and_csv_list_every_individual(cli, db):
    run = formulas(db)
    expected = [
        {"id": each.id, "generation": each.generation, "parents": each.parents}
        | {"genome": each.listed, "fitness": each.fitness, "status": each.status}
        | {"violation": None if each.fitness is None else 0}
        for each in everyone(run)
    ]
    assert None in [each["fitness"] for each in expected]
    lines = cli("export", "--format", "jsonl", "--db", db).splitlines()
    assert list(map(json.loads, lines)) == expected
    rows = csv.DictReader(io.StringIO(cli("export", "--format", "csv", "--db", db)))
    assert [
        {key: cell if key == "status" else json.loads(cell or "null") for key, cell in row.items()}
        for row in rows
    ] == expected


def test_an_id_keeps_its_ancestors_or_its_main_line(cli):
    run = formulas()

    def exported(*flags):
        return list(map(json.loads, cli("export", "best", *flags).splitlines()))

    assert [each["id"] for each in exported()] == [each.id for each in run.ancestors()]
    line = [id for step in run.lineage() for id in (step.id, *step.copies)]
    assert [(each["id"], each["parents"]) for each in exported("--first-parent")] == [
        (id, line[:place][-1:]) for place, id in enumerate(line)
    ]


def test_several_objectives_and_named_genes_have_columns_and_the_latest_scores(db):
    calls = iter(range(10**6))
    genome = evodb.Mixed({"id": evodb.Real(0, 1), "kind": evodb.Choice(["=cmd()", "plain"])})
    settings = SMALL | {"direction": ["minimize", "maximize"], "rescore": True}
    run = evodb.evolve(lambda genes: [genes["id"], next(calls)], genome, db=db, **settings)
    run.export("csv", "run.csv")
    frame, born = pandas.read_csv("run.csv"), everyone(run)
    assert frame[["fitness", "objective_1"]].to_numpy().tolist() == [each.fitness for each in born]
    assert frame["genome.id"].tolist() == [each.genome["id"] for each in born]
    assert set(frame["genome.kind"]) == {"'=cmd()", "plain"}
    run.export("jsonl", stream := io.StringIO())
    lines = map(json.loads, stream.getvalue().splitlines())
    assert [line["fitness"] for line in lines] == [each.fitness for each in born]


def test_an_outside_reader_takes_the_alife_phylogeny(db):
    with warnings.catch_warnings(action="ignore"):  # about its own optional packages
        import alifedata_phyloinformatics_convert as convert

    run = formulas(db, elites=4, elite_interval=4)
    run.export("alife", "all.csv")
    graph = convert.alife_dataframe_to_networkx_digraph(pandas.read_csv("all.csv"))
    born = everyone(run)
    assert set(graph.edges) == {(each.id, parent) for each in born for parent in each.parents}

    run.export("alife", "trees.csv", first_parent=True)
    frame = pandas.read_csv("trees.csv")
    trees = convert.alife_dataframe_to_dendropy_trees(frame, setattrs=["destruction_time"])
    nodes = {node.id: node for tree in trees for node in tree.nodes()}
    assert (len(trees), len(nodes)) == (12, len(born))
    assert evodb.open(db).sql("select * from returns")
    left = {each.id: when + 1 for when in range(13) for each in run.population(when)}
    for each in born:
        node = nodes[each.id]
        assert node.origin_time == each.generation
        assert np.nan_to_num(node.destruction_time, nan=13) == left[each.id]
        assert [parent.id for parent in [node.parent_node] if parent] == each.parents[:1]
    assert frame["destruction_time"].isna().sum() == 12


def test_a_lineage_is_drawn_with_its_operators_and_other_parents(cli):
    run = formulas(elites=0, selection={"name": "tournament", "size": 1}, generations=30)
    steps, export = run.lineage(run.individuals), ("export", run.individuals, "--format", "dot")
    nodes, edges = drawn(cli(*export))
    assert len(steps) > 2
    assert len(nodes) == len(steps) + sum(len(step.other_parents) for step in steps)
    for before, step in pairwise(steps):
        assert edges[f"{before.id}->{step.id}"] == step.operators
        assert nodes[str(step.id)][0].startswith(f"id {step.id}, generation {step.generation}")
    assert len(drawn(cli(*export, "--first-parent"))[0]) == len(steps)


def test_a_tree_shows_users_names_as_they_are(cli):
    genome = evodb.GEP(terminals=AWKWARD, head=1, genes=2, linker="-")
    start = [["/", AWKWARD[0], AWKWARD[1], AWKWARD[2], AWKWARD[0], AWKWARD[0]]]
    evodb.evolve(error, genome, start=start, **SMALL | {"generations": 0})
    nodes, edges = drawn(cli("export", 1, "--format", "tree"))
    labels = ["-", "/", "=1+1\\n]; x -> y", AWKWARD[0], AWKWARD[1]]
    assert nodes == {str(number): [label] for number, label in enumerate(labels)}
    assert set(edges) == {"0->1", "0->2", "1->3", "1->4"}


def test_a_refused_export_leaves_the_file_alone(tmp_path):
    run = evodb.evolve(np.sum, evodb.Bits(9), **SMALL)
    (path := tmp_path / "kept").write_text("mine")
    for form, individual, reason in (
        ("tree", None, "not GEP"),
        ("json", None, "jsonl"),
        ("csv", 9999, "no individual"),
    ):
        with pytest.raises(evodb.EvodbError, match=reason):
            run.export(form, path, individual)
    assert path.read_text() == "mine"


def test_a_run_that_waits_for_its_first_scores_exports_nobody(cli):
    evodb.evolve(None, evodb.Bits(9), **SMALL)
    assert cli("export") == ""
    assert cli("export", "--format", "alife").count("\n") == 1
    assert "no scored generation" in cli("export", "--format", "dot", code=1)
