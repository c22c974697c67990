"""The rows by which SQL decodes a run's packed genomes. They follow from its encoding alone."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from evodb.genomes.base import Genome
from evodb.genomes.genes import Choice, Gene, Number, Order
from evodb.genomes.mixed import Mixed
from evodb.genomes.vectors import Bits, Permutation
from evodb.store.columns import Tables, by_column
from evodb.store.sharing import piece_rows
from evodb.text import storable

_MOST_LISTED = 1000  # steps, each with its exact value; finer ones are worked out


class Storage(IntEnum):
    BIT = 0
    UNSIGNED = 1
    SIGNED = 2
    FLOAT = 3
    CHROMOSOME = 4  # one row stands for all its loci, and `width` is the length of a gene


class Form(IntEnum):
    """How a parameter's value follows from the loci `first_locus` to `last_locus`."""

    LINEAR = 0  # low + step × the number
    LISTED = 1  # in `locus_options`, under `first_locus`
    BINARY = 2  # low + step × the number that the bits spell
    GRAY = 3
    PLACE = 4  # how many of those loci hold a lower key


class Layout(NamedTuple):
    """A row of `locus_layouts`. A locus without a name is part of another's parameter."""

    locus: int
    storage: int
    first_byte: int  # from 0
    width: int  # in bytes; of a bit, how far it is from the lowest
    name: str | None
    form: int
    first_locus: int
    last_locus: int
    low: float = 0.0
    step: float = 1.0


def layout_rows(genome: Genome) -> Tables:
    options: list[tuple[Any, ...]] = []
    conditions: set[tuple[int, int, float]] = set()
    if genome.kind == "gep":
        width, _ = genome.gene_layout()
        layouts = [Layout(0, Storage.CHROMOSOME, 0, width, None, Form.LINEAR, 0, 0)]
    elif isinstance(genome, Mixed):
        layouts = _of_named_genes(genome, options)
        conditions = _conditions(genome)
    elif isinstance(genome, Bits):
        layouts = _of_bits(genome)
    else:
        layouts = [_plain(genome, locus, name) for locus, name in enumerate(genome.parameter_names)]
        if isinstance(genome, Permutation) and genome.items:
            layouts = [each._replace(form=Form.LISTED, first_locus=0) for each in layouts]
            options = [_option(0, code, item) for code, item in enumerate(genome.items)]
    columns = by_column(Layout._fields, layouts)
    columns |= {name: list(map(int, columns[name])) for name in ("storage", "form")}
    return {
        "locus_layouts": columns,
        "genome_pieces": piece_rows(genome),
        "locus_options": by_column(("locus", "code", "value", "label"), options),
        "locus_conditions": by_column(("locus", "switch", "code"), sorted(conditions)),
    }


def _plain(genome: Genome, locus: int, name: str) -> Layout:
    stored = np.dtype(genome.stored_type)
    storage = {"u": Storage.UNSIGNED, "i": Storage.SIGNED, "f": Storage.FLOAT}[stored.kind]
    width = stored.itemsize
    return Layout(locus, storage, locus * width, width, storable(name), Form.LINEAR, locus, locus)


def _option(locus: int, code: int, option: Any) -> tuple[Any, ...]:
    is_number = isinstance(option, int | float) and abs(option) < 1e308
    return locus, code, float(option) + 0.0 if is_number else None, storable(str(option))


def _of_bits(bits: Bits) -> list[Layout]:
    size = bits.n // (count := bits.numbers or bits.n)
    limits = (bits.low, bits.high) if bits.numbers else (0, 1)
    lows, highs = (np.full(count, limit, float).tolist() for limit in limits)
    form = (Form.GRAY if bits.gray else Form.BINARY) if bits.numbers else Form.LINEAR
    layouts = []
    for locus in range(bits.n):
        number, place = divmod(locus, size)
        layouts.append(
            Layout(
                locus=locus,
                storage=Storage.BIT,
                first_byte=locus // 8,
                width=7 - locus % 8,
                name=None if place else f"x{number}",
                form=form,
                first_locus=locus - place,
                last_locus=locus - place + size - 1,
                low=lows[number] + 0.0,
                step=(highs[number] - lows[number]) / (2**size - 1),
            )
        )
    return layouts


def _of_named_genes(genome: Mixed, options: list[tuple[Any, ...]]) -> list[Layout]:
    layouts: list[Layout] = []
    names = genome.locus_names
    for gene in genome.genes.values():
        first = len(layouts)
        for locus in range(first, first + gene.width):
            layout = _plain(genome, locus, names[locus])
            if isinstance(gene, Order):
                last = first + gene.width - 1
                layout = layout._replace(form=Form.PLACE, first_locus=first, last_locus=last)
            layouts.append(_decoded(layout, gene, options))
    return layouts


def _decoded(layout: Layout, gene: Gene, options: list[tuple[Any, ...]]) -> Layout:
    if isinstance(gene, Choice):
        options += [_option(layout.locus, code, each) for code, each in enumerate(gene.options)]
        return layout._replace(form=Form.LISTED)
    if not (isinstance(gene, Number) and (grid := gene.grid)):
        return layout
    if grid.last - grid.first >= _MOST_LISTED:
        step = (grid.value(grid.last) - grid.value(grid.first)) / (grid.last - grid.first)
        return layout._replace(low=float(grid.value(0)), step=float(step))
    codes = range(grid.first, grid.last + 1)
    options += [(layout.locus, code, float(grid.value(code)), None) for code in codes]
    return layout._replace(form=Form.LISTED)


def _conditions(genome: Mixed) -> set[tuple[int, int, float]]:
    """For each locus, every switch that it depends on, however indirectly, with the codes that
    let it be active. A switch that no code satisfies has the code 0.5."""
    allowed: dict[int, dict[int, set[float]]] = {}
    for loci, switch, numbers in genome.conditions:
        needs = [*allowed.get(switch, {}).items(), (switch, set(numbers.tolist()))]
        for locus in range(loci.start, loci.stop):
            own = allowed.setdefault(locus, {})
            for other, codes in needs:
                own[other] = own.get(other, codes) & codes
    return {
        (locus, switch, code + 0.0)
        for locus, own in allowed.items()
        for switch, codes in own.items()
        for code in codes or [0.5]
    }
