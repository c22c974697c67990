"""The views that users read, as they are now. Every upgrade ends by putting these in place.

They are written in SQL, because their join order is part of them: see "Quick queries" in
docs/data-model.md. A value that this version does not know reads as NULL.
"""

from collections.abc import Iterable
from enum import IntEnum

from sqlalchemy import column, table

from evodb.events import SPANNING_EFFECTS, DetailKind, Effect, Founding, Status
lazy from evodb.store import decoding

# The revision that added each view, if not the first.
SINCE = dict.fromkeys(
    ("annotations", "constraints", "texts", "trials", "locus_numbers", "parameters"), "0002"
)

# What evodb's own queries use of them.
runs = table("runs", column("id"), column("status"))
_GENERATION_COLUMNS = (
    *("run_id", "generation", "best_id", "best_fitness", "mean_fitness", "diversity"),
    *("champion_id", "champion_fitness", "size", "first_id", "births", "evaluations", "seconds"),
)
generations = table("generations", *map(column, _GENERATION_COLUMNS))
_EVALUATION_COLUMNS = ("run_id", "individual_id", "generation", "status", "message")
evaluations = table("evaluations", *map(column, _EVALUATION_COLUMNS))

# A run that is half copied or half deleted is in no view.
_SHOWN = "not in (select id from run_records where status = 'hidden')"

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
    # A UNION of the tables would be simpler, but SQLite would build it whole in a recursion.
    "sqlite": f"""
        select b.run_id, b.id as child_id,
            case k.place when 0 then b.parent_id when 1 then b.second_parent_id
                else f.parent_id end as parent_id,
            case k.place when 0 then 1 else 0 end as copied
        from births b cross join (select 0 as place union all select 1 union all select 2) k
        left join further_parents f on k.place = 2 and f.run_id = b.run_id and f.child_id = b.id
        where case k.place when 0 then b.parent_id when 1 then b.second_parent_id
            else f.parent_id end > 0 and b.run_id {_SHOWN}""",
    "postgresql": f"""
        select b.run_id, b.id as child_id, p.parent_id, p.copied
        from births b cross join lateral (
            select b.parent_id, 1 as copied union all select b.second_parent_id, 0
            union all select f.parent_id, 0 from further_parents f
            where f.run_id = b.run_id and f.child_id = b.id and b.second_parent_id > 0) p
        where p.parent_id > 0 and b.run_id {_SHOWN}""",
}

_STAYS = """(select run_id, first_id, last_id, entered, exited from stays
    union all select run_id, first_id, last_id, entered, 9223372036854775807 from members) s"""
_DURING = """g.run_id = s.run_id and g.generation >= s.entered and g.generation < s.exited
    and g.kept = 1"""
_POPULATION = {
    "sqlite": f"""
        select s.run_id, g.generation, b.id as individual_id
        from {_STAYS} cross join rounds g cross join births b
        where {_DURING} and b.run_id = s.run_id and b.id between s.first_id and s.last_id
            and s.run_id {_SHOWN}""",
    "postgresql": f"""
        select s.run_id, g.generation, b.id as individual_id from {_STAYS}
        cross join lateral (select distinct g.generation from rounds g where {_DURING}) g
        cross join generate_series(s.first_id, s.last_id) b (id) where s.run_id {_SHOWN}""",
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
        from rounds where kept = 1 and run_id {shown}""",
    "individuals": f"""
        select run_id, id, generation, {{genome}} as genome,
            {_LATEST.format("fitness")} as fitness,
            {_LATEST.format("violation")} as violation,
            {_LATEST.format("nullif(size, 0)")} as size,
            case when parent_id > 0 then parent_id end as parent_id,
            case when parent_id > 0 then 'bred' else {{founding}} end as origin
        from births b where run_id {{shown}}""",
    "population": "{population}",
    "parents": "{parents}",
    "operations": """
        select e.run_id, e.individual_id, e.step, s.operator,
            {effect} as effect,
            e.expressed = 1 as expressed, nullif(e.partner_id, 0) as partner_id,
            case when s.effect in {spanning} then e.start end as start,
            case when s.effect in {spanning} then e.stop end as stop,
            case when s.effect in {targeted} then e.target end as target,
            case when s.effect in {bounded} then e.boundary end as boundary,
            case when s.effect not in {spanning} then e.data end as data
        from edits e cross join steps s
        where s.run_id = e.run_id and s.step = e.step and e.run_id {shown}""",
    "evaluations": """
        select a.run_id, a.individual_id, a.generation, a.attempt,
            {status} as status,
            a.fitness, a.violation, nullif(a.size, 0) as size, a.pole,
            cast(a.microseconds as double precision) / 1000000 as seconds, m.message
        from attempts a left join messages m on m.run_id = a.run_id
            and m.individual_id = a.individual_id and m.generation = a.generation
            and m.attempt = a.attempt
        where a.run_id {shown}""",
    # The filter stands outside the union, or else Postgres could not look one individual up.
    "objectives": """
        select * from (
            select run_id, individual_id, generation, 0 as objective, fitness as value from attempts
            union all
            select run_id, individual_id, generation, objective, value from further_objectives
        ) o where value is not null and run_id {shown}""",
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
        left join symbols n on n.run_id = m.run_id and n.code = m.new_code
        where m.run_id {shown}""",
    # These are subqueries, since after joins Postgres would expect a single row.
    "activations": f"""
        select run_id, mutated_id, locus, expressed_id, expressed_locus,
            {_BORN.format("expressed_id")} as generation,
            {_BORN.format("expressed_id")} - {_BORN.format("mutated_id")} as dormant_generations,
            (select operator from steps s where s.run_id = w.run_id and s.step = w.step)
                as operator, {{effective}} as effective
        from woken_loci w where run_id {{shown}}""",
    "annotations": """
        select run_id, individual_id, name, value from birth_annotations where run_id {shown}""",
    "constraints": f"""
        select run_id, individual_id, generation, name, value,
            kind = {DetailKind.EQUALITY} as equality
        from attempt_details where kind in ({DetailKind.CONSTRAINT}, {DetailKind.EQUALITY})
            and run_id {{shown}}""",
    "texts": f"""
        select run_id, individual_id, generation, name, text as value
        from attempt_details where kind = {DetailKind.TEXT} and run_id {{shown}}""",
    "trials": """
        select b.run_id, b.id, b.generation, coalesce({status}, 'unscored') as status, a.fitness,
            case when a.fitness is not null then a.violation end as violation,
            cast(a.microseconds as double precision) / 1000000 as seconds
        from births b left join attempts a on a.run_id = b.run_id and a.individual_id = b.id
            and not exists (select 1 from attempts later where later.run_id = a.run_id
                and later.individual_id = a.individual_id
                and (later.generation, later.attempt) > (a.generation, a.attempt))
        where b.run_id {shown}""",
    "locus_numbers": "{locus_numbers} and b.run_id {shown}",
    "parameters": "{parameters}",
    "events": """
        select * from (
            select run_id, generation, 'birth' as kind, id as individual_id, 0 as phase,
                0 as position
            from births
            union all
            select e.run_id, b.generation, 'operation', e.individual_id, 1, e.step
            from edits e join births b on b.run_id = e.run_id and b.id = e.individual_id
            union all
            select run_id, generation, 'evaluation', individual_id, 2, attempt from attempts
            union all
            select s.run_id, s.exited, 'exit', b.id, 3, 0 from stays s cross join {leavers}
            union all
            select run_id, generation, 'return', individual_id, 4, 0 from returns
            union all
            select run_id, generation, 'arrival', individual_id, 2, 2147483647 from arrivals
        ) e where run_id {shown}""",
}


def _named(value: str, members: Iterable[IntEnum]) -> str:
    cases = (f"when {member.value} then '{member.name.lower()}'" for member in members)
    return f"case {value} {' '.join(cases)} end"


def _listed(members: Iterable[IntEnum]) -> str:
    return f"({', '.join(str(member.value) for member in sorted(members))})"


def statements(dialect: str) -> list[str]:
    """What makes the views, or replaces older ones."""
    parts = {
        "shown": _SHOWN,
        "genome": decoding.genome(dialect),
        "effective": decoding.effective(dialect),
        "locus_numbers": decoding.locus_numbers(dialect),
        "parameters": decoding.parameters(_SHOWN),
        "alive": _ALIVE[dialect],
        "parents": _PARENTS[dialect],
        "population": _POPULATION[dialect],
        "leavers": _LEAVERS[dialect],
        "old_constant": _CONSTANT[dialect].format("old_constant"),
        "new_constant": _CONSTANT[dialect].format("new_constant"),
        "effect": _named("s.effect", Effect),
        "status": _named("a.status", Status),
        "founding": _named("parent_id", Founding),
        "spanning": _listed(SPANNING_EFFECTS),
        "targeted": _listed([Effect.INSERT, Effect.MOVE]),
        "bounded": _listed([Effect.INSERT]),
    }
    found = []
    for name, query in _VIEWS.items():
        if dialect == "sqlite":
            found.append(f"drop view if exists {name}")
            found.append(f"create view {name} as {query.format(**parts)}")
        else:  # replacing a view keeps its grants, and users' views that are built on it
            found.append(f"create or replace view {name} as {query.format(**parts)}")
    return found
