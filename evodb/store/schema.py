"""The tables. Users read the views that the migrations put over them; see docs/data-model.md.

Every key leads with the run and then grows with time, so each insert is an append.
"""

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
)
from sqlalchemy.types import TypeEngine

metadata = MetaData()

run_records = Table(
    "run_records",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("status", Text, nullable=False),
    Column("reason", Text),
    Column("seed", BigInteger, nullable=False),
    Column("created", Text, nullable=False),
    Column("heartbeat", Double, nullable=False),
    Column("commits", BigInteger, nullable=False),
    Column("generation", BigInteger, nullable=False),
    Column("individuals", BigInteger, nullable=False),
    Column("failures", BigInteger, nullable=False),
    Column("best_id", BigInteger),
    Column("best_fitness", Double),
    Column("seconds", Double, nullable=False),
    Column("cpu_seconds", Double, nullable=False),
    Column("forked_from", Text),
    Column("forked_at", BigInteger),
    Column("settings", Text, nullable=False),
    Column("file_settings", Text, nullable=False),
    Column("fingerprint", Text, nullable=False),
    sqlite_autoincrement=True,  # a deleted run's id is not used again
)

Kind = type[TypeEngine]  # type: ignore[type-arg]


def _table(name: str, key: int, /, **columns: Kind | list[Kind]) -> Table:
    """A table of one run's rows, keyed by the first `key` columns. A type in a list may be NULL."""
    return Table(
        name,
        metadata,
        Column("run_id", Integer, nullable=False, autoincrement=False),
        *(
            Column(title, kind[0] if isinstance(kind, list) else kind, nullable=type(kind) is list)
            for title, kind in columns.items()
        ),
        PrimaryKeyConstraint("run_id", *list(columns)[:key]),
        sqlite_with_rowid=False,
    )


Id = BigInteger

# What the run is.
_table(
    "regimes",
    1,
    generation=Id,
    settings=Text,
    ideal=[Double],
    tolerance=Double,
    rescore=Integer,
    recipe=[Text],
)
_table("datasets", 3, generation=Id, part=Text, position=Integer, cells=LargeBinary)
_table("symbols", 1, code=Integer, name=Text)
_table("steps", 1, step=Integer, generation=Id, operator=Text, effect=Integer, mutates=Integer)
_table("notes", 1, number=Integer, generation=Id, time=Text, kind=Text, detail=Text)

# Events, which are only ever appended.
_table(
    "births",
    1,
    id=Id,
    generation=Id,
    parent_id=Id,
    second_parent_id=Id,
    checksum=Integer,
    genome=LargeBinary,
)
_table(
    "edits",
    2,
    individual_id=Id,
    step=Integer,
    partner_id=Id,
    start=Integer,
    stop=Integer,
    target=Integer,
    boundary=Integer,
    expressed=Integer,
    data=LargeBinary,
)
_table(
    "attempts",
    3,
    individual_id=Id,
    generation=Id,
    attempt=Integer,
    status=Integer,
    fitness=[Double],
    violation=Double,
    size=Integer,
    pole=Integer,
    microseconds=BigInteger,
    weights=LargeBinary,
)
_table("messages", 3, individual_id=Id, generation=Id, attempt=Integer, message=Text)
_table("further_objectives", 3, individual_id=Id, generation=Id, objective=Integer, value=Double)
_table("measurements", 3, individual_id=Id, generation=Id, name=Text, value=Double)
_table("stays", 2, exited=Id, first_id=Id, last_id=Id, entered=Id)
_table("returns", 2, generation=Id, individual_id=Id)

# Derived from the events, and committed with them.
_table("fronts", 2, generation=Id, individual_id=Id)
_table("further_parents", 2, child_id=Id, parent_id=Id)
_table(
    "rounds",
    2,
    generation=Id,
    draw=Integer,
    kept=Integer,
    first_id=Id,
    births=Integer,
    size=Integer,
    best_id=[Id],
    best_fitness=[Double],
    mean_fitness=[Double],
    diversity=[Double],
    champion_id=[Id],
    champion_fitness=[Double],
    evaluations=BigInteger,
    checksum=LargeBinary,
    seconds=Double,
)
_table(
    "mutated_loci",
    2,
    individual_id=Id,
    locus=Integer,
    step=Integer,
    coding=Integer,
    old_code=Integer,
    new_code=Integer,
    old_constant=Double,
    new_constant=Double,
)
_table(
    "woken_loci",
    2,
    expressed_id=Id,
    expressed_locus=Integer,
    mutated_id=Id,
    locus=Integer,
    step=Integer,
)

# The present state, replaced at each commit.
_table("members", 1, first_id=Id, last_id=Id, entered=Id)
_table("checkpoints", 0, state=LargeBinary)
