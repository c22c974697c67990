"""SQL that decodes packed genomes and weights, with no function of ours in the database."""

from functools import partial

from evodb.store.layouts import Form, Storage
from evodb.store.sharing import REFERENCES
from evodb.store.weights import COUNT_BYTES

_ALL_BYTES = bytes(range(256)).hex()
_BYTE = {
    "sqlite": f"(instr(x'{_ALL_BYTES}', substr({{0}}, {{1}} + 1, 1)) - 1)",
    "postgresql": "cast(get_byte({0}, cast({1} as integer)) as bigint)",
}
_BLOB = {"sqlite": "blob", "postgresql": "bytea"}
_ZERO_WEIGHT = {"sqlite": "zeroblob(8)", "postgresql": "decode(repeat('00', 8), 'hex')"}


def _real(value: str) -> str:
    return f"cast({value} as double precision)"


def _shifted(bits: str) -> str:
    """Two to a power under 63."""
    return f"(cast(1 as bigint) << cast({bits} as integer))"


def _float() -> str:
    """The float64 whose bits are `raw`. Not every SQLite has `pow`, and every step is exact."""
    word = _real("4294967296")
    factors = [_real(_shifted("size & 31"))] + [
        f"case when size & {bit} > 0 then {' * '.join([word] * (bit // 32))} else 1 end"
        for bit in (32, 64, 128, 256, 512)
    ]
    return f"""(select case when raw < 0 then -1 else 1 end
        * case when exponent < 0 then fraction / power_of_two else fraction * power_of_two end
    from (select fraction, exponent, {" * ".join(factors)} as power_of_two
        from (select fraction, exponent, abs(exponent) as size
            from (select {_real("raw & 4503599627370495")} / {_real("4503599627370496")}
                    + case when (raw >> 52) & 2047 > 0 then 1 else 0 end as fraction,
                case when (raw >> 52) & 2047 > 0 then ((raw >> 52) & 2047) - 1023
                    else -1022 end as exponent) x) y) z)"""


def locus_numbers(dialect: str) -> str:
    """The number that is stored at each locus."""
    byte = partial(_BYTE[dialect].format, "b.genome")
    parts = " | ".join(
        f"case when l.width > {k} then {byte(f'l.first_byte + {k}')} << {8 * k} else 0 end"
        for k in range(8)
    )
    return f"""
        select b.run_id, b.id as individual_id, l.locus,
            case when l.storage = {Storage.BIT}
                then ({byte("l.first_byte")} >> l.width) & 1
            else (select case l.storage when {Storage.FLOAT} then {_float()}
                    when {Storage.SIGNED} then (raw << (64 - 8 * l.width)) >> (64 - 8 * l.width)
                    else raw end
                from (select {parts} as raw) r) end as number
        from births b cross join locus_layouts l
        where l.run_id = b.run_id and l.storage <> {Storage.CHROMOSOME}"""


def genome(dialect: str) -> str:
    """For a row `b` of `births`: its packed genome, put together as `sharing` describes."""
    low, high = (_BYTE[dialect].format("b.genome", f"2 * p.gene + {k}") for k in range(2))
    reference = f"({low} + 256 * {high})"
    holder = f"b.id - b.id % ({REFERENCES} / p.genes) + {reference} / p.genes"
    first = f"2 * p.genes + {reference} % p.genes * p.gene_width + p.first_byte"
    piece = f"""(select substr(h.genome, cast({first} as integer) + 1, p.width) from births h
        where h.run_id = b.run_id and h.id = {holder})"""
    # `group_concat` would be plainer, but before SQLite 3.37 it stops at the first zero byte.
    joined = f"""with recursive made (pieces, bytes) as (select 0, cast('' as {_BLOB[dialect]})
            union all select pieces + 1, cast(bytes || {piece} as {_BLOB[dialect]})
            from made, genome_pieces p where p.run_id = b.run_id and p.piece = pieces)
        select bytes from made order by pieces desc limit 1"""
    return f"""case when exists (select 1 from genome_pieces p where p.run_id = b.run_id
            and p.piece = 0 and length(b.genome) <> p.genes * p.gene_width)
        then ({joined}) else b.genome end"""


def _numbers(name: str, which: str) -> str:
    """The source of a subquery over other loci of the same individual."""
    return f"""locus_numbers {name} where {name}.run_id = n.run_id
        and {name}.individual_id = n.individual_id and {name}.locus {which}"""


def parameters(shown: str) -> str:
    own = _numbers("m", "between l.first_locus and l.last_locus")
    option = """from locus_options o
        where o.run_id = l.run_id and o.locus = l.first_locus and o.code = n.number"""
    higher_bits = _numbers("h", "between l.first_locus and m.locus")
    # A bit of a Gray code's number is whether the code has an odd count of ones as far as it.
    bit = f"""case when l.form = {Form.BINARY} then m.number
        else (select cast(sum(h.number) as bigint) & 1 from {higher_bits}) end"""
    return f"""
        select n.run_id, n.individual_id, l.name,
            case l.form when {Form.LINEAR} then l.low + l.step * n.number
                when {Form.LISTED} then (select o.value {option})
                when {Form.PLACE} then (select {_real("count(*)")} from {own}
                    and (m.number < n.number or (m.number = n.number and m.locus < n.locus)))
                else l.low + l.step * (
                    select sum({bit} * {_shifted("l.last_locus - m.locus")}) from {own})
            end as value,
            case when l.form = {Form.LISTED} then (select o.label {option}) end as label
        from locus_numbers n cross join locus_layouts l
        where l.run_id = n.run_id and l.locus = n.locus and l.name is not null and n.run_id {shown}
            and not exists (select 1 from locus_conditions c
                where c.run_id = l.run_id and c.locus = l.locus group by c.switch
                having count(case when c.code = (select s.number from {_numbers("s", "= c.switch")})
                    then 1 end) = 0)"""


def effective(dialect: str, gene_length: int | None = None) -> str:
    """For a row `w` of `woken_loci`: whether its gene has a weight in the formula that was scored.

    The weights are an intercept and then one for each gene, or one for the whole; or there is none.
    """
    width = gene_length or "(select width from locus_layouts l where l.run_id = w.run_id)"
    gene = f"case when length(a.weights) > 16 then w.expressed_locus / {width} else 0 end"
    place = f"(1 + w.expressed_locus / {width})"
    flags = _BYTE[dialect].format("a.weights", f"{COUNT_BYTES} + {place} / 8")
    return f"""coalesce((select case when length(a.weights) = 0 then 1 when a.fitness is null then 0
                when length(a.weights) % 8 > 0 then ({flags} >> cast({place} % 8 as integer)) & 1
                when substr(a.weights, 9 + 8 * ({gene}), 8) = {_ZERO_WEIGHT[dialect]} then 0
                else 1 end
            from attempts a where a.run_id = w.run_id and a.individual_id = w.expressed_id
            order by a.generation, a.attempt desc limit 1), 1) = 1"""
