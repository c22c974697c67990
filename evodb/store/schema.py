"""The tables. Users read the views that `views` puts over them; see docs/data-model.md.

Every key leads with the run and then grows with time, so each insert is an append.

A table's `info` says how its rows belong to a point in the run, which is what a fork goes by:
`generation` or `individual` names the column that holds one, and `inherited` stands alone where no
column does. `since` is the revision that added the table. Revisions after the first only add
tables and allow NULL, so that a reader can take an older database as it is.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    ColumnElement,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    String,
    Table,
    Text,
    bindparam,
)

REVISIONS = ("0001", "0002")  # in order; a test holds this against Alembic, which is slow to import

metadata = MetaData()

# Alembic's own table, which it does not count as part of the schema.
version = Table(
    "evodb_version",
    MetaData(),
    Column("version_num", String(32), nullable=False),
    PrimaryKeyConstraint("version_num", name="evodb_version_pkc"),
)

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

# What the run is.

regimes = Table(
    "regimes",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("settings", Text, nullable=False),
    Column("ideal", Double),
    Column("tolerance", Double, nullable=False),
    Column("rescore", Integer, nullable=False),
    Column("recipe", Text),
    info={"generation": "generation"},
    sqlite_with_rowid=False,
)

datasets = Table(
    "datasets",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("part", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("cells", LargeBinary, nullable=False),
    info={"generation": "generation"},
    sqlite_with_rowid=False,
)

symbols = Table(
    "symbols",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("code", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    info={"inherited": True},
    sqlite_with_rowid=False,
)

locus_layouts = Table(
    "locus_layouts",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("locus", Integer, primary_key=True),
    Column("storage", Integer, nullable=False),
    Column("first_byte", Integer, nullable=False),
    Column("width", Integer, nullable=False),
    Column("name", Text),
    Column("form", Integer, nullable=False),
    Column("first_locus", Integer, nullable=False),
    Column("last_locus", Integer, nullable=False),
    Column("low", Double, nullable=False),
    Column("step", Double, nullable=False),
    info={"inherited": True, "since": "0002"},
    sqlite_with_rowid=False,
)

locus_options = Table(
    "locus_options",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("locus", Integer, primary_key=True),
    Column("code", BigInteger, primary_key=True),
    Column("value", Double),
    Column("label", Text),
    info={"inherited": True, "since": "0002"},
    sqlite_with_rowid=False,
)

locus_conditions = Table(
    "locus_conditions",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("locus", Integer, primary_key=True),
    Column("switch", Integer, primary_key=True),
    Column("code", Double, primary_key=True),
    info={"inherited": True, "since": "0002"},
    sqlite_with_rowid=False,
)

genome_pieces = Table(
    "genome_pieces",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("piece", Integer, primary_key=True),
    Column("gene", Integer, nullable=False),
    Column("first_byte", Integer, nullable=False),
    Column("width", Integer, nullable=False),
    Column("genes", Integer, nullable=False),
    Column("gene_width", Integer, nullable=False),
    info={"inherited": True, "since": "0002"},
    sqlite_with_rowid=False,
)

steps = Table(
    "steps",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("step", Integer, primary_key=True),
    Column("generation", BigInteger, nullable=False),
    Column("operator", Text, nullable=False),
    Column("effect", Integer, nullable=False),
    Column("mutates", Integer, nullable=False),
    info={"generation": "generation"},
    sqlite_with_rowid=False,
)

notes = Table(
    "notes",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("generation", BigInteger, nullable=False),
    Column("time", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("detail", Text, nullable=False),
    info={"inherited": False},
    sqlite_with_rowid=False,
)

# Events, which are only ever appended.

births = Table(
    "births",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("id", BigInteger, primary_key=True),
    Column("generation", BigInteger, nullable=False),
    Column("parent_id", BigInteger, nullable=False),
    Column("second_parent_id", BigInteger, nullable=False),
    Column("checksum", Integer, nullable=False),
    Column("genome", LargeBinary, nullable=False),
    info={"individual": "id"},
    sqlite_with_rowid=False,
)

edits = Table(
    "edits",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    Column("step", Integer, primary_key=True),
    Column("partner_id", BigInteger, nullable=False),
    Column("start", Integer, nullable=False),
    Column("stop", Integer, nullable=False),
    Column("target", Integer, nullable=False),
    Column("boundary", Integer, nullable=False),
    Column("expressed", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
    info={"individual": "individual_id"},
    sqlite_with_rowid=False,
)

attempts = Table(
    "attempts",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("status", Integer, nullable=False),
    Column("fitness", Double),
    Column("violation", Double, nullable=False),
    Column("size", Integer, nullable=False),
    Column("pole", Integer, nullable=False),
    Column("microseconds", BigInteger, nullable=False),
    Column("weights", LargeBinary, nullable=False),
    info={"generation": "generation"},
    sqlite_with_rowid=False,
)

messages = Table(
    "messages",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("message", Text, nullable=False),
    info={"generation": "generation"},
    sqlite_with_rowid=False,
)

further_objectives = Table(
    "further_objectives",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("objective", Integer, primary_key=True),
    Column("value", Double, nullable=False),
    info={"generation": "generation"},
    sqlite_with_rowid=False,
)

measurements = Table(
    "measurements",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Double, nullable=False),
    info={"generation": "generation"},
    sqlite_with_rowid=False,
)

stays = Table(
    "stays",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("exited", BigInteger, primary_key=True),
    Column("first_id", BigInteger, primary_key=True),
    Column("last_id", BigInteger, nullable=False),
    Column("entered", BigInteger, nullable=False),
    info={"generation": "exited"},
    sqlite_with_rowid=False,
)

returns = Table(
    "returns",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    info={"generation": "generation"},
    sqlite_with_rowid=False,
)

birth_annotations = Table(
    "birth_annotations",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Double, nullable=False),
    info={"individual": "individual_id", "since": "0002"},
    sqlite_with_rowid=False,
)

arrivals = Table(
    "arrivals",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    info={"generation": "generation", "since": "0002"},
    sqlite_with_rowid=False,
)

attempt_details = Table(
    "attempt_details",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("kind", Integer, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Double),
    Column("text", Text),
    info={"generation": "generation", "since": "0002"},
    sqlite_with_rowid=False,
)

# Derived from the events, and committed with them.

fronts = Table(
    "fronts",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    info={"generation": "generation"},
    sqlite_with_rowid=False,
)

further_parents = Table(
    "further_parents",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("child_id", BigInteger, primary_key=True),
    Column("parent_id", BigInteger, primary_key=True),
    info={"individual": "child_id"},
    sqlite_with_rowid=False,
)

rounds = Table(
    "rounds",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("draw", Integer, primary_key=True),
    Column("kept", Integer, nullable=False),
    Column("first_id", BigInteger, nullable=False),
    Column("births", Integer, nullable=False),
    Column("size", Integer, nullable=False),
    Column("best_id", BigInteger),
    Column("best_fitness", Double),
    Column("mean_fitness", Double),
    Column("diversity", Double),
    Column("champion_id", BigInteger),
    Column("champion_fitness", Double),
    Column("evaluations", BigInteger, nullable=False),
    Column("checksum", LargeBinary, nullable=False),
    Column("seconds", Double, nullable=False),
    info={"generation": "generation"},
    sqlite_with_rowid=False,
)

mutated_loci = Table(
    "mutated_loci",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    Column("locus", Integer, primary_key=True),
    Column("step", Integer, nullable=False),
    Column("coding", Integer, nullable=False),
    Column("old_code", Integer, nullable=False),
    Column("new_code", Integer, nullable=False),
    Column("old_constant", Double),
    Column("new_constant", Double),
    info={"individual": "individual_id"},
    sqlite_with_rowid=False,
)

woken_loci = Table(
    "woken_loci",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("expressed_id", BigInteger, primary_key=True),
    Column("expressed_locus", Integer, primary_key=True),
    Column("mutated_id", BigInteger, nullable=False),
    Column("locus", Integer, nullable=False),
    Column("step", Integer, nullable=False),
    info={"individual": "expressed_id"},
    sqlite_with_rowid=False,
)

# The present state, replaced at each commit.

members = Table(
    "members",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("first_id", BigInteger, primary_key=True),
    Column("last_id", BigInteger, nullable=False),
    Column("entered", BigInteger, nullable=False),
    info={"inherited": False},
    sqlite_with_rowid=False,
)

checkpoints = Table(
    "checkpoints",
    metadata,
    Column("run_id", Integer, primary_key=True, autoincrement=False),
    Column("state", LargeBinary, nullable=False),
    info={"inherited": False},
    sqlite_with_rowid=False,
)

seals = Table(
    "seals",
    metadata,
    Column("run_id", Integer, primary_key=True, autoincrement=False),
    Column("first_generation", BigInteger),
    Column("digests", Text, nullable=False),
    info={"inherited": False, "since": "0002"},
    sqlite_with_rowid=False,
)

# What another process asks of a live run. Its writer looks here at each commit.

stop_requests = Table(
    "stop_requests",
    metadata,
    Column("run_id", Integer, primary_key=True, autoincrement=False),
    Column("at_once", Integer, nullable=False),
    info={"inherited": False, "since": "0002"},
    sqlite_with_rowid=False,
)

RUN_TABLES = [table for table in metadata.tables.values() if "run_id" in table.c]


def of_run(table: Any) -> ColumnElement[bool]:
    """The rows of the run whose id is the parameter `run`."""
    return table.c.run_id == bindparam("run")  # type: ignore[no-any-return]
