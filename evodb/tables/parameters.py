"""The cells of a table as the values of genes."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from evodb.errors import EvodbError, listing, require
from evodb.genomes.base import Genome
from evodb.genomes.genes import Choice, Order
from evodb.genomes.mixed import Mixed
from evodb.genomes.options import Option
from evodb.genomes.vectors import Bits, Integers, Permutation, Reals
from evodb.tables.cells import AMBIGUOUS, MISSING_NUMBER, fold, number, numeral
from evodb.tables.scores import read_collection, read_floats
from evodb.tables.spreadsheets import unguarded
from evodb.tables.table import TEXT, Table

Values = dict[str, Any]  # by the name of a parameter

# Those of an export, of Optuna and of a sheet. They go first, as a plain `id` may be no gene.
PREFIXES = ("genome.", "params_", "gene ", "")

_ABSENT = object()  # the value of an empty cell, since None may be an option
_BOOLEANS = dict.fromkeys(("true", "yes", "wahr", "vrai", "verdadero"), True) | dict.fromkeys(
    ("false", "no", "falsch", "faux", "falso"), False
)


def read_parameters(
    table: Table, genome: Genome, assumed: Mapping[str, Any], taken: Collection[str]
) -> tuple[list[Values], set[str], list[str]]:
    """Each row's values; the columns that they came from, none of which is `taken`; and the genes
    that the table varies but the genome does not have."""
    names = list(dict.fromkeys([*genome.parameter_names, *assumed]))
    free = [column for column in table.columns if column not in taken]
    columns = _columns(free, _spellings(free, genome, assumed), names)
    whole = table.match("genome")
    others: dict[str, list[Any]]  # the cells of genes that the genome does not have
    if whole and columns.keys().isdisjoint(genome.parameter_names):
        rows, used = _from_genome_column(table, whole, genome), {whole, *columns.values()}
        present = set(columns).union(*rows)
        others = {name: [row.get(name) for row in rows] for name in sorted(present - set(names))}
    else:
        rows, used = [{} for _ in table.lines], set(columns.values())
        present = set(columns)
        others = {
            name: table.texts(column)
            for column in free
            if column not in used and (name := _gene_name(column, genome))
        }
    pinned = {name: value for name, value in _pinned(genome).items() if name not in present}
    _check_names(table, genome, assumed, present | set(pinned))
    dropped = [name for name, cells in others.items() if len(set(map(repr, cells))) > 1]
    for name, column in columns.items():
        for row, value in zip(rows, _values(table, column, name, genome, assumed), strict=True):
            if value is not _ABSENT:
                row[name] = value
    if defaults := {name: value for name, value in pinned.items() if name not in assumed}:
        rows = [defaults | row for row in rows]
    return rows, used, dropped


def _spellings(columns: list[str], genome: Genome, assumed: Collection[str]) -> dict[str, str]:
    """x1 to xn for x0 to xn-1, if the table can only be counting from 1."""
    count = len(genome.parameter_names)
    if genome.gene_names or "x0" in assumed:
        return {}
    found = _columns(columns, {}, [f"x{place}" for place in range(count + 2)])
    if list(found) != [f"x{place + 1}" for place in range(count)]:
        return {}
    return {f"x{place}": f"x{place + 1}" for place in range(count + 1)}


def _columns(columns: list[str], spellings: Mapping[str, str], names: list[str]) -> dict[str, str]:
    """The column of each name that has one. Letter case only matters where it tells two apart."""
    by_fold = defaultdict(list)
    for column in columns:
        by_fold[fold(unguarded(column))].append(column)
    exact = {prefix + name for name in names for prefix in PREFIXES}
    found = {}
    for name in names:
        for prefix in PREFIXES:
            wanted = prefix + spellings.get(name, name)
            alike = by_fold.get(fold(wanted), [])
            fitting = [wanted] if wanted in alike else [it for it in alike if it not in exact]
            if len(fitting) > 1:
                raise EvodbError(f"column {wanted!r} could be {fitting[0]!r} or {fitting[1]!r}")
            if fitting:
                found[name] = fitting[0]
                break
    return found


def _gene_name(column: str, genome: Genome) -> str | None:
    """The gene that a column holds, if its name shows that it is no measurement."""
    for prefix in ("genome.", "params_"):
        if column.casefold().startswith(prefix):
            return column[len(prefix) :]
    return column if not genome.gene_names and re.fullmatch(r"x\d+", fold(column)) else None


def _pinned(genome: Genome) -> Values:
    if isinstance(genome, Mixed):
        genes = genome.genes.items()
        return {name: gene.value(gene.bounds[0]) for name, gene in genes if gene.is_pinned}
    if isinstance(genome, Reals | Integers):
        bounds = zip(genome.parameter_names, *genome.bounds, strict=True)
        return {name: float(low) for name, low, high in bounds if low == high}
    return {}


def _check_names(table: Table, genome: Genome, assumed: Collection[str], known: set[str]) -> None:
    for name in assumed:
        require(
            name in known or name in genome.parameter_names,
            f"evolution.assume names {name!r}, which is no gene and no column of {table.source}",
        )
    if missing := [it for it in genome.parameter_names if it not in known and it not in assumed]:
        raise EvodbError(
            f"{table.source} has no column for {listing(missing)}; add it, or give the value that "
            f"all its rows had in `assume` (its columns are {listed_columns(table)})"
        )


def listed_columns(table: Table) -> str:
    names = list(table.columns)
    return ", ".join(names[:30]) + (f" and {len(names) - 30} more" if len(names) > 30 else "")


def _from_genome_column(table: Table, column: str, genome: Genome) -> list[Values]:
    takes_numbers = not genome.is_named
    rows = []
    for row in range(len(table.lines)):
        values = read_collection(table, column, row) or []
        if isinstance(values, list):
            if takes_numbers and not all(isinstance(each, int | float) for each in values):
                raise table.bad_cell(column, row, "has a value that is not a number")
            if isinstance(genome, Bits) and genome.numbers and _are_bits(values, genome):
                values = genome.described(genome.parse(values))  # an export has the bits
            if genome.gene_names and len(values) != len(genome.gene_names):
                raise table.bad_cell(column, row, "does not have one value for each gene")
            names = genome.gene_names or [f"x{place}" for place in range(len(values))]
            values = dict(zip(names, values, strict=True))
        rows.append({str(name): value for name, value in values.items()})
    return rows


def _are_bits(values: list[Any], genome: Bits) -> bool:
    return len(values) == genome.length != genome.numbers and set(values) <= {0, 1}


def _values(
    table: Table, column: str, name: str, genome: Genome, assumed: Mapping[str, Any]
) -> list[Any]:
    """A column as the values of the parameter `name`, which may be one that was dropped."""
    gene = genome.genes.get(name) if isinstance(genome, Mixed) else None
    is_dropped = name in assumed and name not in genome.parameter_names
    if isinstance(gene, Order) or (is_dropped and isinstance(assumed[name], list)):
        orders = (read_collection(table, column, row) for row in range(len(table.lines)))
        return [_ABSENT if order is None else order for order in orders]
    if is_dropped:
        return _options(table, column, [assumed[name]])
    if isinstance(gene, Choice):
        return _options(table, column, gene.options)
    if isinstance(genome, Permutation) and genome.items:
        return _options(table, column, genome.items)
    if isinstance(genome, Bits) and fold(str(table.columns[column][0])) in _BOOLEANS:
        return [
            int(value) if isinstance(value, bool) else _ABSENT
            for value in _options(table, column, [False, True])
        ]
    numbers = read_floats(table, column).tolist()
    return [_ABSENT if math.isnan(each) else each for each in numbers]


def _options(table: Table, column: str, options: Sequence[Option]) -> list[Any]:
    cells = table.texts(column)
    # A workbook, or a column of floats, writes 1.0 as 1.
    is_verbatim = table.columns[column].dtype == TEXT and (table.typed or table.unit == "line")
    values: dict[str, Any] = {}
    for cell in dict.fromkeys(cells):
        meant = _meant(cell, options, is_verbatim, table.decimal_marks)
        if len(distinct := list(dict.fromkeys(map(repr, meant)))) > 1:
            problem = f"could be the option {distinct[0]} or {distinct[1]}"
            raise table.bad_cell(column, cells.index(cell), problem)
        is_empty = fold(cell) in MISSING_NUMBER
        values[cell] = meant[0] if meant else _ABSENT if is_empty else cell.strip()
    return [values[cell] for cell in cells]


def _meant(
    cell: str, options: Sequence[Option], is_verbatim: bool, marks: set[str]
) -> list[Option]:
    """The options that a cell may stand for, by the strictest reading that finds any."""
    text, digits = unguarded(cell.strip()), numeral(cell)
    folded = fold(text)
    is_settled = len(marks) == 1 and AMBIGUOUS.fullmatch(digits)
    read = (number(digits, mark) for mark in (marks if is_settled else ".,"))
    numbers = [each for each in read if each is not None]
    return (
        [it for it in options if (is_verbatim or not numbers) and str(it) in (cell, text)]
        or [it for it in options if _is_alike(it, folded, numbers)]
        or [it for it in options if isinstance(it, bool) and it in numbers]
        or [it for it in options if it is None and folded in MISSING_NUMBER and folded[:1] != "#"]
        or [it for it in options if _is_rounded(it, numbers)]
    )


def _is_alike(option: Option, folded: str, numbers: list[float]) -> bool:
    if isinstance(option, str):
        return fold(option) == folded
    return option is _BOOLEANS.get(folded) if isinstance(option, bool) else option in numbers


def _is_rounded(option: Option, numbers: list[float]) -> bool:
    """A spreadsheet keeps 15 digits, a 32-bit float 7, and both make a number of the text 007."""
    if isinstance(option, str):
        return number(numeral(option), ".") in numbers
    return isinstance(option, float) and any(
        math.isclose(option, each, rel_tol=1e-7) for each in numbers
    )
