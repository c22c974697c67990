"""Simpler formulas that may fit as well as a given one."""

from collections.abc import Iterator

from evodb.gep.chromosome import GEP
from evodb.gep.editing import Part
from evodb.gep.simple_numbers import nearest_simple

Genes = dict[int, Part]  # by their places in the chromosome

_PRODUCTS = ("*", "/", "square", "sqrt")


def pruned(gep: GEP, genes: Genes) -> Iterator[Genes]:
    """With one subtree replaced by one of its children or grandchildren, or by the constant 1.

    Once the constants are refitted, that also collects terms: `sqrt(x)**2`, `x*y/y` and `2*x + x`.
    """
    one = Part(gep.layout.constant_code, value=1.0)
    for gene, tree in genes.items():
        for path, part in tree.paths():
            heirs = [*part.children, *(each for child in part.children for each in child.children)]
            if path and part.code != one.code:
                heirs.append(one)
            yield from (genes | {gene: tree.replaced(path, heir)} for heir in heirs)


def snapped(gep: GEP, genes: Genes) -> Iterator[Genes]:
    """With one constant at the nearest simple value."""
    for gene, tree in genes.items():
        for path, part in tree.paths():
            simple = nearest_simple(part.value) if part.value else 0.0
            if 0 < abs(simple - part.value) < 0.25 * abs(simple):
                yield genes | {gene: tree.replaced(path, part._replace(value=simple))}


def lessened(genes: Genes) -> Iterator[Genes]:
    """Without one gene."""
    for dropped in genes if len(genes) > 1 else ():
        yield {gene: tree for gene, tree in genes.items() if gene != dropped}


def has_constant(gep: GEP, tree: Part) -> bool:
    return any(part.code == gep.layout.constant_code for _, part in tree.paths())


def bare(gep: GEP, genes: Genes, kept: int) -> Genes:
    """Without the genes that have constants, but for one."""
    return {gene: it for gene, it in genes.items() if gene == kept or not has_constant(gep, it)}


def split(gep: GEP, genes: Genes) -> Iterator[Genes]:
    """With all genes, or one, taken apart into factors or into summands. Each part then gets a
    weight of its own, and equal parts are collected."""
    for links in (_PRODUCTS, ("+", "-")):
        for chosen in (genes, *([gene] for gene in genes)):
            parts = {
                part.content: part
                for gene, tree in genes.items()
                for part in (_pieces(gep, tree, links) if gene in chosen else [tree])
                if part.code != gep.layout.constant_code
            }
            if 0 < len(parts) <= gep.genes:
                yield placed(gep, genes, list(parts.values()))


def factors(gep: GEP, tree: Part) -> Iterator[Part]:
    return _pieces(gep, tree, _PRODUCTS)


def _pieces(gep: GEP, tree: Part, links: tuple[str, ...]) -> Iterator[Part]:
    name = gep.symbols[tree.code] if tree.children else None
    variable = [each for each in tree.children if each.code != gep.layout.constant_code]
    is_power = name == "pow" and variable == [tree.children[0]] and links == _PRODUCTS
    if name in links or is_power or (name == "*" and len(variable) == 1):
        for child in variable:
            yield from _pieces(gep, child, links)
    else:
        yield tree


def placed(gep: GEP, genes: Genes, parts: list[Part]) -> Genes:
    """A gene that is among the parts stays where it is."""
    kept = {gene: tree for gene, tree in genes.items() if tree in parts}
    places = [gene for gene in dict.fromkeys([*genes, *range(gep.genes)]) if gene not in kept]
    return kept | dict(zip(places, (it for it in parts if it not in kept.values()), strict=False))
