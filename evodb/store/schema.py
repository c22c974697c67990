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


def _run_table(name: str, *columns: Column[Any], **info: str | bool) -> Table:
    """A table whose key is the run's id, and then those of `columns` that are marked."""
    run_id = Column("run_id", Integer, primary_key=True, autoincrement=False)
    return Table(name, metadata, run_id, *columns, info=info, sqlite_with_rowid=False)


# What the run is.

regimes = _run_table(
    "regimes",
    Column("generation", BigInteger, primary_key=True),
    Column("settings", Text, nullable=False),
    Column("ideal", Double),
    Column("tolerance", Double, nullable=False),
    Column("rescore", Integer, nullable=False),
    Column("recipe", Text),
    generation="generation",
)

datasets = _run_table(
    "datasets",
    Column("generation", BigInteger, primary_key=True),
    Column("part", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("cells", LargeBinary, nullable=False),
    generation="generation",
)

symbols = _run_table(
    "symbols",
    Column("code", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    inherited=True,
)

locus_layouts = _run_table(
    "locus_layouts",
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
    inherited=True,
    since="0002",
)

locus_options = _run_table(
    "locus_options",
    Column("locus", Integer, primary_key=True),
    Column("code", BigInteger, primary_key=True),
    Column("value", Double),
    Column("label", Text),
    inherited=True,
    since="0002",
)

locus_conditions = _run_table(
    "locus_conditions",
    Column("locus", Integer, primary_key=True),
    Column("switch", Integer, primary_key=True),
    Column("code", Double, primary_key=True),
    inherited=True,
    since="0002",
)

genome_pieces = _run_table(
    "genome_pieces",
    Column("piece", Integer, primary_key=True),
    Column("gene", Integer, nullable=False),
    Column("first_byte", Integer, nullable=False),
    Column("width", Integer, nullable=False),
    Column("genes", Integer, nullable=False),
    Column("gene_width", Integer, nullable=False),
    inherited=True,
    since="0002",
)

steps = _run_table(
    "steps",
    Column("step", Integer, primary_key=True),
    Column("generation", BigInteger, nullable=False),
    Column("operator", Text, nullable=False),
    Column("effect", Integer, nullable=False),
    Column("mutates", Integer, nullable=False),
    generation="generation",
)

notes = _run_table(
    "notes",
    Column("number", Integer, primary_key=True),
    Column("generation", BigInteger, nullable=False),
    Column("time", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("detail", Text, nullable=False),
    inherited=False,
)

# Events, which are only ever appended.

births = _run_table(
    "births",
    Column("id", BigInteger, primary_key=True),
    Column("generation", BigInteger, nullable=False),
    Column("parent_id", BigInteger, nullable=False),
    Column("second_parent_id", BigInteger, nullable=False),
    Column("checksum", Integer, nullable=False),
    Column("genome", LargeBinary, nullable=False),
    individual="id",
)

edits = _run_table(
    "edits",
    Column("individual_id", BigInteger, primary_key=True),
    Column("step", Integer, primary_key=True),
    Column("partner_id", BigInteger, nullable=False),
    Column("start", Integer, nullable=False),
    Column("stop", Integer, nullable=False),
    Column("target", Integer, nullable=False),
    Column("boundary", Integer, nullable=False),
    Column("expressed", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
    individual="individual_id",
)

attempts = _run_table(
    "attempts",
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
    generation="generation",
)

messages = _run_table(
    "messages",
    Column("individual_id", BigInteger, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("attempt", Integer, primary_key=True),
    Column("message", Text, nullable=False),
    generation="generation",
)

further_objectives = _run_table(
    "further_objectives",
    Column("individual_id", BigInteger, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("objective", Integer, primary_key=True),
    Column("value", Double, nullable=False),
    generation="generation",
)

measurements = _run_table(
    "measurements",
    Column("individual_id", BigInteger, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Double, nullable=False),
    generation="generation",
)

stays = _run_table(
    "stays",
    Column("exited", BigInteger, primary_key=True),
    Column("first_id", BigInteger, primary_key=True),
    Column("last_id", BigInteger, nullable=False),
    Column("entered", BigInteger, nullable=False),
    generation="exited",
)

returns = _run_table(
    "returns",
    Column("generation", BigInteger, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    generation="generation",
)

birth_annotations = _run_table(
    "birth_annotations",
    Column("individual_id", BigInteger, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Double, nullable=False),
    individual="individual_id",
    since="0002",
)

arrivals = _run_table(
    "arrivals",
    Column("generation", BigInteger, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    generation="generation",
    since="0002",
)

attempt_details = _run_table(
    "attempt_details",
    Column("individual_id", BigInteger, primary_key=True),
    Column("generation", BigInteger, primary_key=True),
    Column("kind", Integer, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Double),
    Column("text", Text),
    generation="generation",
    since="0002",
)

# Derived from the events, and committed with them.

fronts = _run_table(
    "fronts",
    Column("generation", BigInteger, primary_key=True),
    Column("individual_id", BigInteger, primary_key=True),
    generation="generation",
)

further_parents = _run_table(
    "further_parents",
    Column("child_id", BigInteger, primary_key=True),
    Column("parent_id", BigInteger, primary_key=True),
    individual="child_id",
)

rounds = _run_table(
    "rounds",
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
    generation="generation",
)

mutated_loci = _run_table(
    "mutated_loci",
    Column("individual_id", BigInteger, primary_key=True),
    Column("locus", Integer, primary_key=True),
    Column("step", Integer, nullable=False),
    Column("coding", Integer, nullable=False),
    Column("old_code", Integer, nullable=False),
    Column("new_code", Integer, nullable=False),
    Column("old_constant", Double),
    Column("new_constant", Double),
    individual="individual_id",
)

woken_loci = _run_table(
    "woken_loci",
    Column("expressed_id", BigInteger, primary_key=True),
    Column("expressed_locus", Integer, primary_key=True),
    Column("mutated_id", BigInteger, nullable=False),
    Column("locus", Integer, nullable=False),
    Column("step", Integer, nullable=False),
    individual="expressed_id",
)

# The present state, replaced at each commit.

members = _run_table(
    "members",
    Column("first_id", BigInteger, primary_key=True),
    Column("last_id", BigInteger, nullable=False),
    Column("entered", BigInteger, nullable=False),
    inherited=False,
)

checkpoints = _run_table(
    "checkpoints",
    Column("state", LargeBinary, nullable=False),
    inherited=False,
)

seals = _run_table(
    "seals",
    Column("first_generation", BigInteger),
    Column("digests", Text, nullable=False),
    inherited=False,
    since="0002",
)

# What another process asks of a live run. Its writer looks here at each commit.

stop_requests = _run_table(
    "stop_requests",
    Column("at_once", Integer, nullable=False),
    inherited=False,
    since="0002",
)

RUN_TABLES = [table for table in metadata.tables.values() if "run_id" in table.c]


def of_run(table: Any) -> ColumnElement[bool]:
    """The rows of the run whose id is the parameter `run`."""
    return table.c.run_id == bindparam("run")  # type: ignore[no-any-return]
