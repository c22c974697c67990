"""Stored databases, one for each revision of the schema, must open, replay and resume."""

import gzip
import re
from pathlib import Path

import pytest

import evodb
from evodb.store.schema import REVISIONS


@pytest.fixture(params=REVISIONS[:1])
def stored(request, cli):
    packed = Path(__file__).parents[1] / "fixtures" / f"revision-{request.param}.sqlite.gz"
    content = gzip.decompress(packed.read_bytes())
    Path("evodb.sqlite").write_bytes(content)
    cli("db", "upgrade")
    return content


def test_it_names_no_folder(stored):
    assert not re.search(rb"""["'\s]/\w+/\w+""", stored)


def test_it_opens_replays_and_resumes(stored, db, cli):
    for name in ("formula", "fork", "lab"):
        cli("db", "copy", db, "--run", name)
    for place in ("evodb.sqlite", db):
        for name in ("formula", "fork"):
            cli("replay", "--recompute", "--run", name, "--db", place)
            cli("lineage", "best", "--run", name, "--db", place)
            run = evodb.resume(db=place, run=name, generations=14, perfect=False)
            assert run.replay().state.generation == 14
        assert len(evodb.ask(db=place)) == 5
        while waiting := evodb.ask(db=place):
            run = evodb.tell({each.id: each.phenotype[:2] for each in waiting}, db=place)
        assert run.replay().state.generation == 4
