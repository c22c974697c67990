"""docs/reference.md names every command, key, function, encoding, operator and metric."""

import re
from pathlib import Path

import pytest
from evodb.cli.main import main

from evodb.encodings import KINDS
from evodb.gep.primitives import PRIMITIVES
from evodb.operators.catalogue import OPERATORS
from evodb.operators.selection import SELECTIONS
from evodb.problems.table.metrics import METRICS
from evodb.settings import KEYS

PAGE = (Path(__file__).parents[2] / "docs" / "reference.md").read_text("utf-8")
QUOTED = {word for code in re.findall(r"`([^`\n]+)`", PAGE) for word in re.split(r"[\s\[\]]", code)}
NAMED = [KINDS, OPERATORS, SELECTIONS, METRICS]


@pytest.mark.parametrize(
    "names",
    [
        main.commands,
        main.commands["db"].commands,
        KEYS,
        PRIMITIVES,
        *NAMED,
        [key for kinds in NAMED for kind in kinds.values() for key in kind.__struct_fields__],
    ],
)
def test_the_reference_names_everything(names):
    assert not set(names) - QUOTED
