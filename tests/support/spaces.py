"""A mixed genome with every kind of gene, and a literal definition of its values."""

from evodb import Choice, Integer, Mixed, Permutation, Real

SPACE = Mixed(
    {
        "degree": Integer(2, 4, when={"kernel": "poly"}),
        "kernel": Choice(["linear", "rbf", "poly"]),
        "gamma": Real(1e-4, 1, log=True, when={"kernel": ["rbf", "poly"]}),
        "offset": Real(0, 1, step=0.1, when={"degree": range(3, 5)}),
        "batch": Integer(16, 64, step=16),
        "trees": Integer(1, 1000, log=True),
        "tag": None,
        "ratio": Real(2.5, 2.5),
        "stages": Permutation(["wash", "dry", "fold"]),
        "wells": Permutation(3, when={"kernel": "rbf"}),
    }
)


def is_in_space(genes):
    names = {"kernel", "batch", "trees", "tag", "ratio", "stages"}
    names |= {"linear": set(), "rbf": {"gamma", "wells"}, "poly": {"gamma", "degree"}}[
        genes["kernel"]
    ]
    names |= {"offset"} if genes.get("degree") in (3, 4) else set()
    return (
        set(genes) == names
        and genes.get("offset", 0) in (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
        and genes["batch"] in (16, 32, 48, 64)
        and type(genes["trees"]) is int
        and 1 <= genes["trees"] <= 1000
        and (genes["tag"], genes["ratio"]) == (None, 2.5)
        and sorted(genes["stages"]) == ["dry", "fold", "wash"]
        and sorted(genes.get("wells", range(3))) == [0, 1, 2]
    )


def loss(genes):
    assert is_in_space(genes), genes
    misfit = abs(genes.get("offset", 1) - 0.3) + genes["stages"].index("dry")
    return misfit + abs(genes["batch"] - 32) / 16 + abs(genes["trees"] - 30) / 1000
