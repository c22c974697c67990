"""The genes and pictures of docs/concepts.md, against the product and the textbook's Karva."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest

from tests.support.karva import gene_value

DOCS = Path(__file__).parents[2] / "docs"
DRAWING = runpy.run_path(str(DOCS / "pictures" / "draw.py"))
PAGE = (DOCS / "concepts.md").read_text("utf-8")
EXAMPLES = re.findall(r"\| `(.*) \[(.*)\]` \| `(.*)` \|", PAGE)


@pytest.mark.parametrize(("used", "unused", "formula"), EXAMPLES)
def test_an_example_gene_reads_as_the_page_says(used, unused, formula):
    genome, gene = DRAWING["GENOME"], [*used.split(), *unused.split()]
    rows = genome.parse(gene)[None]
    assert genome.coding(rows)[0].tolist() == [at < len(used.split()) for at in range(len(gene))]
    inputs = {"a": np.array([2.0, 7.0]), "b": np.array([5.0, 3.0])}
    expected = eval(formula, {}, inputs)
    assert (genome.decode(rows)[0](**inputs) == expected).all()
    assert (gene_value(gene, inputs, constants=0) == expected).all()


def test_the_table_and_the_picture_show_the_same_two_mutations():
    parent, child, grandchild, _ = ("".join(each[:2]).replace(" ", "") for each in EXAMPLES)
    assert [parent, child, grandchild] == [DRAWING[n] for n in ("PARENT", "CHILD", "GRANDCHILD")]
    for before, after, locus in ((parent, child, "ASLEEP"), (child, grandchild, "WAKER")):
        assert [at for at in range(len(before)) if before[at] != after[at]] == [DRAWING[locus]]


@pytest.mark.parametrize("name", DRAWING["PICTURES"])
def test_a_picture_is_up_to_date(name):
    assert (DOCS / "pictures" / name).read_text("utf-8") == DRAWING["PICTURES"][name]()
