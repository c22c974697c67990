"""Small runs, and ways into a panel's blocks."""

import evodb

MARKUP = '<b>x</b><a href="#">&amp;'
CLOSER = "</script><i>{{ 7 * 7 }} %{x} $y$"


def sphere(x):
    return float(x @ x)


def evolve(score, genome, direction="minimize", **settings):
    settings = {"population": 20, "generations": 12, "seed": 1} | settings
    return evodb.evolve(score, genome, direction=direction, **settings)


def fit(data, target="y", **settings):
    return evodb.fit(data, target, **{"population": 40, "generations": 25, "seed": 1} | settings)


def of_kind(blocks, kind):
    inner = [each for block in blocks for each in of_kind(block.get("blocks", ()), kind)]
    return [block for block in blocks if block["kind"] == kind] + inner


def series(blocks, name):
    traces = (each for chart in of_kind(blocks, "chart") for each in chart["figure"]["data"])
    return next(each for each in traces if each["meta"]["name"] == name)


def rows(blocks, place=0):
    table = of_kind(blocks, "table")[place]["rows"]
    return [
        [it["text"] if isinstance(it, dict) and "text" in it else it for it in row] for row in table
    ]


def warnings(panels):
    texts = (each for blocks in panels.values() for each in of_kind(blocks, "text"))
    return [each["parts"][0] for each in texts if each["tone"] == "warning"]
