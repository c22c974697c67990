"""The first schema: tables, and the views that users read."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


# The latest attempt of each individual. A survivor that is rescored has later generations.
_LATEST = """(select {} from attempts a where a.run_id = b.run_id and a.individual_id = b.id
    order by a.generation desc, a.attempt desc limit 1)"""

# Whether the driver of a run that says it is running is alive.
_ALIVE = {
    "sqlite": "heartbeat > cast(strftime('%s', 'now') as real) - 10",
    "postgresql": """exists (select 1 from pg_locks l join pg_database d on d.oid = l.database
        where l.locktype = 'advisory' and d.datname = current_database() and l.objsubid = 2
        and l.classid = 'run_records'::regclass::oid and l.objid = r.id::oid)""",
}

# A constant as the same text on both databases, whose own casts give different digits.
_CONSTANT = {
    "sqlite": "printf(case when abs({0}) between 0.001 and 1e6 then '%.6f' else '%.6e' end, {0})",
    "postgresql": """case when abs({0}) between 0.001 and 1e6 then round({0}::numeric, 6)::text
        else trim(to_char({0}, '9.999999EEEE')) end""",
}

# Postgres takes a run for smaller than it is, and may then compare every row of one table with
# every row of another. A lateral subquery or a function leaves it no plan but to look each row up.
_PARENTS = {
    # Not a UNION of the tables, which SQLite would build whole inside a recursive query.
    "sqlite": """
        select b.run_id, b.id as child_id,
            case k.place when 0 then b.parent_id when 1 then b.second_parent_id
                else f.parent_id end as parent_id,
            case k.place when 0 then 1 else 0 end as copied
        from births b cross join (select 0 as place union all select 1 union all select 2) k
        left join further_parents f on k.place = 2 and f.run_id = b.run_id and f.child_id = b.id
        where case k.place when 0 then b.parent_id when 1 then b.second_parent_id
            else f.parent_id end > 0""",
    "postgresql": """
        select b.run_id, b.id as child_id, p.parent_id, p.copied
        from births b cross join lateral (
            select b.parent_id, 1 as copied union all select b.second_parent_id, 0
            union all select f.parent_id, 0 from further_parents f
            where f.run_id = b.run_id and f.child_id = b.id and b.second_parent_id > 0) p
        where p.parent_id > 0""",
}

_STAYS = """(select run_id, first_id, last_id, entered, exited from stays
    union all select run_id, first_id, last_id, entered, 9223372036854775807 from members) s"""
_DURING = """g.run_id = s.run_id and g.generation >= s.entered and g.generation < s.exited
    and g.kept = 1"""
_POPULATION = {
    "sqlite": f"""
        select s.run_id, g.generation, b.id as individual_id
        from {_STAYS} cross join rounds g cross join births b
        where {_DURING} and b.run_id = s.run_id and b.id between s.first_id and s.last_id""",
    "postgresql": f"""
        select s.run_id, g.generation, b.id as individual_id from {_STAYS}
        cross join lateral (select distinct g.generation from rounds g where {_DURING}) g
        cross join generate_series(s.first_id, s.last_id) b (id)""",
}
_LEAVERS = {
    "sqlite": "births b where b.run_id = s.run_id and b.id between s.first_id and s.last_id",
    "postgresql": "generate_series(s.first_id, s.last_id) b (id)",
}

_BORN = "(select generation from births b where b.run_id = w.run_id and b.id = w.{})"

_VIEWS = {
    "runs": """
        select id, name,
            case when status <> 'running' or {alive} then status else 'interrupted' end as status,
            seed, reason, created, generation as generations, individuals, failures, best_id,
            best_fitness, seconds, cpu_seconds, forked_from, forked_at, settings
        from run_records r where status <> 'hidden'""",
    "generations": """
        select run_id, generation, best_id, best_fitness, mean_fitness, diversity, champion_id,
            champion_fitness, size, first_id, births, evaluations, seconds
        from rounds where kept = 1""",
    "individuals": f"""
        select run_id, id, generation, genome, {_LATEST.format("fitness")} as fitness,
            {_LATEST.format("violation")} as violation,
            {_LATEST.format("nullif(size, 0)")} as size,
            case when parent_id > 0 then parent_id end as parent_id,
            case parent_id when 0 then 'drawn' when -1 then 'seeded' else 'bred' end as origin
        from births b""",
    "population": "{population}",
    "parents": "{parents}",
    "operations": """
        select e.run_id, e.individual_id, e.step, s.operator,
            case s.effect when 0 then 'reverse' when 1 then 'insert' when 2 then 'move'
                when 3 then 'exchange' when 4 then 'mask' when 5 then 'write' when 6 then 'blend'
                else 'map' end as effect,
            e.expressed = 1 as expressed, nullif(e.partner_id, 0) as partner_id,
            case when s.effect <= 3 then e.start end as start,
            case when s.effect <= 3 then e.stop end as stop,
            case when s.effect in (1, 2) then e.target end as target,
            case when s.effect = 1 then e.boundary end as boundary,
            case when s.effect > 3 then e.data end as data
        from edits e cross join steps s where s.run_id = e.run_id and s.step = e.step""",
    "evaluations": """
        select a.run_id, a.individual_id, a.generation, a.attempt,
            case a.status when 0 then 'ok' when 1 then 'cached' when 2 then 'invalid'
                when 3 then 'error' when 4 then 'timeout' else 'crashed' end as status,
            a.fitness, a.violation, nullif(a.size, 0) as size, a.pole,
            cast(a.microseconds as double precision) / 1000000 as seconds, m.message
        from attempts a left join messages m on m.run_id = a.run_id
            and m.individual_id = a.individual_id and m.generation = a.generation
            and m.attempt = a.attempt""",
    "objectives": """
        select run_id, individual_id, generation, 0 as objective, fitness as value
        from attempts where fitness is not null
        union all
        select run_id, individual_id, generation, objective, value from further_objectives""",
    "mutations": """
        select m.run_id, m.individual_id, m.locus,
            coalesce(o.name, {old_constant}) as old_value,
            coalesce(n.name, {new_constant}) as new_value,
            m.coding = 1 as coding, s.operator,
            case when m.old_code < 0 then m.old_constant end as old_constant,
            case when m.new_code < 0 then m.new_constant end as new_constant
        from mutated_loci m
        left join steps s on s.run_id = m.run_id and s.step = m.step
        left join symbols o on o.run_id = m.run_id and o.code = m.old_code
        left join symbols n on n.run_id = m.run_id and n.code = m.new_code""",
    # Subqueries, since after joins Postgres would expect a single row.
    "activations": f"""
        select run_id, mutated_id, locus, expressed_id, expressed_locus,
            {_BORN.format("expressed_id")} as generation,
            {_BORN.format("expressed_id")} - {_BORN.format("mutated_id")} as dormant_generations,
            (select operator from steps s where s.run_id = w.run_id and s.step = w.step) as operator
        from woken_loci w""",
    "events": """
        select run_id, generation, 'birth' as kind, id as individual_id, 0 as phase, 0 as position
        from births
        union all
        select e.run_id, b.generation, 'operation', e.individual_id, 1, e.step
        from edits e join births b on b.run_id = e.run_id and b.id = e.individual_id
        union all
        select run_id, generation, 'evaluation', individual_id, 2, attempt from attempts
        union all
        select s.run_id, s.exited, 'exit', b.id, 3, 0 from stays s cross join {leavers}
        union all
        select run_id, generation, 'return', individual_id, 4, 0 from returns""",
}


def upgrade() -> None:
    op.create_table(
        "run_records",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("seed", sa.BigInteger, nullable=False),
        sa.Column("created", sa.Text, nullable=False),
        sa.Column("heartbeat", sa.Double, nullable=False),
        sa.Column("commits", sa.BigInteger, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("individuals", sa.BigInteger, nullable=False),
        sa.Column("failures", sa.BigInteger, nullable=False),
        sa.Column("best_id", sa.BigInteger),
        sa.Column("best_fitness", sa.Double),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("cpu_seconds", sa.Double, nullable=False),
        sa.Column("forked_from", sa.Text),
        sa.Column("forked_at", sa.BigInteger),
        sa.Column("settings", sa.Text, nullable=False),
        sa.Column("file_settings", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "regimes",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("settings", sa.Text, nullable=False),
        sa.Column("ideal", sa.Double),
        sa.Column("tolerance", sa.Double, nullable=False),
        sa.Column("rescore", sa.Integer, nullable=False),
        sa.Column("recipe", sa.Text),
        sa.PrimaryKeyConstraint("run_id", "generation"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "datasets",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("part", sa.Text, nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("cells", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "generation", "part", "position"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "symbols",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("code", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "code"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "steps",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("step", sa.Integer, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("operator", sa.Text, nullable=False),
        sa.Column("effect", sa.Integer, nullable=False),
        sa.Column("mutates", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "step"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "notes",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("time", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "number"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "births",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("id", sa.BigInteger, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("parent_id", sa.BigInteger, nullable=False),
        sa.Column("second_parent_id", sa.BigInteger, nullable=False),
        sa.Column("checksum", sa.Integer, nullable=False),
        sa.Column("genome", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "edits",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("individual_id", sa.BigInteger, nullable=False),
        sa.Column("step", sa.Integer, nullable=False),
        sa.Column("partner_id", sa.BigInteger, nullable=False),
        sa.Column("start", sa.Integer, nullable=False),
        sa.Column("stop", sa.Integer, nullable=False),
        sa.Column("target", sa.Integer, nullable=False),
        sa.Column("boundary", sa.Integer, nullable=False),
        sa.Column("expressed", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "individual_id", "step"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "attempts",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("individual_id", sa.BigInteger, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("status", sa.Integer, nullable=False),
        sa.Column("fitness", sa.Double),
        sa.Column("violation", sa.Double, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("pole", sa.Integer, nullable=False),
        sa.Column("microseconds", sa.BigInteger, nullable=False),
        sa.Column("weights", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "individual_id", "generation", "attempt"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "messages",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("individual_id", sa.BigInteger, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "individual_id", "generation", "attempt"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "further_objectives",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("individual_id", sa.BigInteger, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("objective", sa.Integer, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "individual_id", "generation", "objective"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "measurements",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("individual_id", sa.BigInteger, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "individual_id", "generation", "name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "stays",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("exited", sa.BigInteger, nullable=False),
        sa.Column("first_id", sa.BigInteger, nullable=False),
        sa.Column("last_id", sa.BigInteger, nullable=False),
        sa.Column("entered", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "exited", "first_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "returns",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("individual_id", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "generation", "individual_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "fronts",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("individual_id", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "generation", "individual_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "further_parents",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("child_id", sa.BigInteger, nullable=False),
        sa.Column("parent_id", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "child_id", "parent_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "rounds",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("draw", sa.Integer, nullable=False),
        sa.Column("kept", sa.Integer, nullable=False),
        sa.Column("first_id", sa.BigInteger, nullable=False),
        sa.Column("births", sa.Integer, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("best_id", sa.BigInteger),
        sa.Column("best_fitness", sa.Double),
        sa.Column("mean_fitness", sa.Double),
        sa.Column("diversity", sa.Double),
        sa.Column("champion_id", sa.BigInteger),
        sa.Column("champion_fitness", sa.Double),
        sa.Column("evaluations", sa.BigInteger, nullable=False),
        sa.Column("checksum", sa.LargeBinary, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "generation", "draw"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "mutated_loci",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("individual_id", sa.BigInteger, nullable=False),
        sa.Column("locus", sa.Integer, nullable=False),
        sa.Column("step", sa.Integer, nullable=False),
        sa.Column("coding", sa.Integer, nullable=False),
        sa.Column("old_code", sa.Integer, nullable=False),
        sa.Column("new_code", sa.Integer, nullable=False),
        sa.Column("old_constant", sa.Double, nullable=False),
        sa.Column("new_constant", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "individual_id", "locus"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "woken_loci",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("expressed_id", sa.BigInteger, nullable=False),
        sa.Column("expressed_locus", sa.Integer, nullable=False),
        sa.Column("mutated_id", sa.BigInteger, nullable=False),
        sa.Column("locus", sa.Integer, nullable=False),
        sa.Column("step", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "expressed_id", "expressed_locus"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "members",
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("first_id", sa.BigInteger, nullable=False),
        sa.Column("last_id", sa.BigInteger, nullable=False),
        sa.Column("entered", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "first_id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "checkpoints",
        sa.Column("run_id", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("state", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("run_id"),
        sqlite_with_rowid=False,
    )
    dialect = op.get_bind().dialect.name
    parts = {name: _CONSTANT[dialect].format(name) for name in ("old_constant", "new_constant")}
    choices = {"alive": _ALIVE, "parents": _PARENTS, "population": _POPULATION, "leavers": _LEAVERS}
    parts |= {name: texts[dialect] for name, texts in choices.items()}
    if dialect == "postgresql":
        # By statistics that are older than a run it has no rows, and any plan looks cheap.
        for table in sa.inspect(op.get_bind()).get_table_names():
            if table not in ("run_records", "evodb_version"):
                op.execute(f"alter table {table} alter column run_id set statistics 0")
    for name, query in _VIEWS.items():
        op.get_bind().exec_driver_sql(f"create view {name} as {query.format(**parts)}")
