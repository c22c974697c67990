"""Draws the pictures of docs/concepts.md. evodb itself says which symbols a gene uses.

Each picture has a white background of its own, so that it reads on a light or a dark page.
"""

from html import escape
from itertools import count
from pathlib import Path

import evodb

GENOME = evodb.GEP(["+", "-", "*"], ["a", "b"], head=6, genes=1)
PARENT, CHILD, GRANDCHILD = "*+aabaababbab", "*+aababbabbab", "*+-ababbabbab"
ASLEEP, WAKER = 6, 2  # the loci at which the child and the grandchild differ from their parents

INK, FAINT, CHANGED = "#1f2933", "#616e7c", "#c2410c"
FUNCTION, TERMINAL, UNUSED = "#c7dbff", "#c6eedb", "#f1f3f5"
CELL = 36


def text(x, y, words, *, anchor="middle", colour=INK, size=15, code=False):
    font = ' font-family="monospace"' if code else ""
    style = f'text-anchor="{anchor}" fill="{colour}" font-size="{size}"{font}'
    return f'<text x="{x:g}" y="{y:g}" {style}>{escape(str(words))}</text>'


def box(x, y, width, height, fill, *, stroke=FAINT, thickness=1, radius=5):
    place = f'x="{x:g}" y="{y:g}" width="{width}" height="{height}" rx="{radius}"'
    return f'<rect {place} fill="{fill}" stroke="{stroke}" stroke-width="{thickness}"/>'


def line(path):
    return f'<path d="{path}" fill="none" stroke="{FAINT}" stroke-width="1.5"/>'


def arrow(x, y, length):
    return line(f"M{x} {y}h{length}m-7 -5l7 5l-7 5")


def picture(width, height, parts):
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif">'
    paper = box(0.5, 0.5, width - 1, height - 1, "#fff", stroke="#cbd2d9", radius=8)
    return "\n".join([opening, paper, *parts, "</svg>\n"])


def coding(gene):
    return GENOME.coding(GENOME.parse(list(gene))[None])[0].tolist()


def formula(gene):
    return str(GENOME.decode(GENOME.parse(list(gene))[None])[0])


def fill_of(symbol):
    return TERMINAL if symbol.isalpha() else FUNCTION


def cells(x, y, gene, *, grey=True, marked=()):
    """A gene as a row of boxes. If `grey`, those that it does not use are grey."""
    for locus, (symbol, is_used) in enumerate(zip(gene, coding(gene), strict=True)):
        left, is_grey = x + locus * CELL, grey and not is_used
        border = {"stroke": CHANGED, "thickness": 3} if locus in marked else {}
        yield box(left + 2, y, CELL - 4, 32, UNUSED if is_grey else fill_of(symbol), **border)
        colour = FAINT if is_grey else INK
        yield text(left + CELL / 2, y + 22, symbol, colour=colour, size=18, code=True)


def loci(x, y):
    for locus in range(GENOME.length):
        yield text(x + (locus + 0.5) * CELL, y, locus, colour=FAINT, size=12)


def bracket(x, y, start, stop, label):
    left, width = x + start * CELL + 3, (stop - start) * CELL - 6
    yield line(f"M{left} {y}v7h{width}v-7")
    yield text(left + width / 2, y + 26, label)


def tree(x, y, gene):
    """The expression: each function takes the next two symbols that nothing has taken yet."""
    places, unread = {0: (x, y, 70)}, count(1)
    nodes = []
    for locus in range(sum(coding(gene))):
        left, top, spread = places[locus]
        for side in () if gene[locus].isalpha() else (-1, 1):
            places[next(unread)] = (left + side * spread, top + 56, spread / 2)
            yield line(f"M{left:g} {top}l{side * spread:g} 56")
        nodes.append(box(left - 17, top - 17, 34, 34, fill_of(gene[locus]), radius=17))
        nodes.append(text(left, top + 6, gene[locus], size=18, code=True))
        nodes.append(text(left + 22, top + 8, locus, anchor="start", colour=FAINT, size=12))
    yield from nodes


def head_and_tail():
    parts = [*loci(26, 28), *cells(26, 36, PARENT, grey=False)]
    parts += bracket(26, 74, 0, GENOME.head, "head: any symbols")
    parts += bracket(26, 74, GENOME.head, GENOME.length, "tail: terminals only")
    return picture(520, 120, parts)


def karva():
    used = sum(coding(PARENT))
    parts = [*loci(26, 28), *cells(26, 36, PARENT), *tree(170, 150, PARENT)]
    parts += bracket(26, 74, 0, used, "coding")
    parts += bracket(26, 74, used, GENOME.length, "unused")
    parts += [arrow(295, 206, 40), text(350, 212, formula(PARENT), anchor="start", code=True)]
    return picture(520, 300, parts)


def sleep_and_waking():
    births = [
        (PARENT, (), "The parent uses loci 0 to 4."),
        (CHILD, (ASLEEP,), "Its child has a mutation at locus 6. It is unused, so it sleeps."),
        (
            GRANDCHILD,
            (WAKER, ASLEEP),
            "In the grandchild, locus 2 mutates. Locus 6 is read: it wakes.",
        ),
    ]
    parts = [*loci(26, 26)]
    for row, (gene, marked, caption) in enumerate(births):
        y = 34 + row * 78
        parts += cells(26, y, gene, marked=marked)
        parts.append(text(510, y + 22, formula(gene), anchor="start", code=True))
        parts.append(text(28, y + 54, caption, anchor="start"))
    return picture(670, 266, parts)


def card(x, y, width, fill, title, *lines):
    yield box(x, y, width, 36 + 19 * len(lines), fill)
    yield text(x + width / 2, y + 23, title, size=16)
    for row, words in enumerate(lines):
        yield text(x + width / 2, y + 44 + 19 * row, words, size=13)


def events():
    life = [
        ("birth", "a copy of", "its parent"),
        ("operation", "an operator", "changes the copy"),
        ("evaluation", "it gets", "a score"),
        ("exit", "it leaves", "the population"),
    ]
    parts = []
    for place, words in enumerate(life):
        parts += card(20 + place * 165, 20, 135, TERMINAL, *words)
    parts += [arrow(159 + place * 165, 57, 22) for place in range(3)]
    return picture(670, 114, parts)


def fold():
    state = ("who is alive,", "and the best so far")
    parts = [
        *card(20, 124, 170, FUNCTION, "state before", *state),
        *card(
            215,
            20,
            240,
            TERMINAL,
            "one generation's events",
            "births, operations,",
            "evaluations, exits",
        ),
        *card(275, 143, 120, UNUSED, "the fold"),
        *card(480, 124, 170, FUNCTION, "state after", *state),
        *card(215, 228, 240, UNUSED, "derived rows", "statistics, parents,", "mutations that woke"),
        arrow(195, 161, 75),
        arrow(400, 161, 75),
        line("M335 99v39m-5 -7l5 7l5 -7"),
        line("M335 184v39m-5 -7l5 7l5 -7"),
    ]
    return picture(670, 322, parts)


PICTURES = {
    "gene.svg": head_and_tail,
    "karva.svg": karva,
    "waking.svg": sleep_and_waking,
    "events.svg": events,
    "fold.svg": fold,
}

if __name__ == "__main__":
    for name, draw in PICTURES.items():
        Path(__file__).with_name(name).write_text(draw(), "utf-8")
