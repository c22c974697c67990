"""Seals, annotations, arrivals, details of attempts, stop requests, and layouts of genomes."""

import re

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "birth_annotations",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("individual_id", sa.BigInteger, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "individual_id", "name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "seals",
        sa.Column("run_id", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("first_generation", sa.BigInteger),
        sa.Column("digests", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("run_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "arrivals",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("individual_id", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "generation", "individual_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "attempt_details",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("individual_id", sa.BigInteger, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.Double),
        sa.Column("text", sa.Text),
        sa.PrimaryKeyConstraint("run_id", "individual_id", "generation", "kind", "name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "stop_requests",
        sa.Column("run_id", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("at_once", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("run_id"),
        sqlite_with_rowid=False,
    )
    _create_layouts()
    _allow_no_constants()
    # An empty seal says that a run never had one. It is filled when the run is next written to.
    op.execute("insert into seals (run_id, digests) select id, '{}' from run_records")
    _write_infinity_as_json("run_records", "id")
    _write_infinity_as_json("regimes", "run_id", "generation")


def _create_layouts() -> None:
    """`store.upgrade` fills them, since that takes an encoding's own code."""
    whole_numbers = ("storage", "first_byte", "width")
    op.create_table(
        "locus_layouts",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("locus", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Integer, nullable=False) for name in whole_numbers),
        sa.Column("name", sa.Text),
        sa.Column("form", sa.Integer, nullable=False),
        sa.Column("first_locus", sa.Integer, nullable=False),
        sa.Column("last_locus", sa.Integer, nullable=False),
        sa.Column("low", sa.Double, nullable=False),
        sa.Column("step", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "locus"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "locus_options",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("locus", sa.Integer, nullable=False),
        sa.Column("code", sa.BigInteger, nullable=False),
        sa.Column("value", sa.Double),
        sa.Column("label", sa.Text),
        sa.PrimaryKeyConstraint("run_id", "locus", "code"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "locus_conditions",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("locus", sa.Integer, nullable=False),
        sa.Column("switch", sa.Integer, nullable=False),
        sa.Column("code", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "locus", "switch", "code"),
        sqlite_with_rowid=False,
    )
    piece = ("piece", "gene", "first_byte", "width", "genes", "gene_width")
    op.create_table(
        "genome_pieces",
        sa.Column("run_id", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Integer, nullable=False) for name in piece),
        sa.PrimaryKeyConstraint("run_id", "piece"),
        sqlite_with_rowid=False,
    )


def _allow_no_constants() -> None:
    """NULL takes no room, where a 0 may take eight bytes."""
    if op.get_bind().dialect.name != "sqlite":
        for name in ("old_constant", "new_constant"):
            op.alter_column("mutated_loci", name, nullable=True)
        return
    # SQLite has to copy the table. Any indexes and triggers of the user's are made again.
    listing = """select sql from sqlite_master where tbl_name = 'mutated_loci' and sql is not null
        order by type <> 'table'"""
    table, *others = op.get_bind().exec_driver_sql(listing).scalars()
    for statement in (
        "pragma legacy_alter_table = on",  # views are to go on naming the table, not follow it
        "alter table mutated_loci rename to evodb_old_mutated_loci",
        re.sub(r"(_constant \w+) NOT NULL", r"\1", table),
        "insert into mutated_loci select * from evodb_old_mutated_loci",
        "drop table evodb_old_mutated_loci",
        "pragma legacy_alter_table = off",
        *others,
    ):
        op.get_bind().exec_driver_sql(statement)


def _write_infinity_as_json(name: str, *keys: str) -> None:
    table = sa.table(name, sa.column("settings"), *map(sa.column, keys))
    holding = sa.select(table).where(table.c.settings.contains("Infinity"))
    for settings, *values in op.get_bind().execute(holding).all():
        mended = re.sub(
            r'("(?:[^"\\]|\\.)*")|Infinity', lambda found: found[1] or "1e999", settings
        )
        row = (table.c[key] == value for key, value in zip(keys, values, strict=True))
        op.execute(table.update().where(*row).values(settings=mended))
