"""The settings that a user leaves out. A run stores them all, spelled out."""

from evodb.config.dotted import flattened, overridden
from evodb.genomes.base import Genome
from evodb.gep.primitives import PRIMITIVES
from evodb.problems.table.noise import is_multiplicative, outlier_ratio
from evodb.settings import BUDGETS, Settings, Tree, parse_settings, split_named
from evodb.tables.dataset import Dataset

GENERATIONS = 100
FACTORS_RATE = 0.3  # the share of new bests on which `fit_factors` is tried
TUNING_RATE = 0.03
_OUTLYING = 10  # times the error of the other rows

# The settings that only the genetic algorithm has a use for.
GENETIC_KEYS = (
    "operators",
    "problem.tune_constants",
    "problem.polish",
    "evolution.selection",
    "evolution.survivors",
    "evolution.children",
    "evolution.elites",
    "evolution.elite_interval",
    "evolution.cull_past",
    "evolution.cull_illegal",
    "evolution.early_pressure",
)

# What `fit` and the estimators add to the textbook; docs/formulas.md gives the reasons.
_TUNED = {
    "problem.scaling": True,
    "problem.products": True,
    "problem.snap": True,
    "problem.never_nested": [["sin", "cos"], ["log"]],
    "genome.functions": ["+", "-", "*", "/", "sqrt", "square", "exp", "log", "sin", "cos", "pow"],
    "genome.head": 16,
    "genome.constants": 3,
    "evolution.population": 200,
    "evolution.selection": {"name": "tournament", "size": 4},
    "evolution.early_pressure": 0.05,
    "evolution.pole_margin": 0.5,
    "evolution.restart_after": 60,
    "evolution.restart_gain": 0.005,
}
_TUNED_FOR_CLASSES = {
    "genome.functions": ["+", "-", "*", "/", "sqrt", "log"],
    "problem.products": False,
    "problem.snap": False,
}
_TUNED_FOR_MANY_CLASSES = {"genome.head": 5}
_TUNED_WEIGHTS = {"+": 2, "-": 2, "*": 4, "/": 3, "pow": 0.2}
_TUNED_OPERATORS = {
    "term_insertion": 0.4,
    "gene_insertion": 0.7,
    "mutation": 0.001,
    "subtree_mutation": 0.2,
    "subtree_insertion": 0.1,
    "subtree_transposition": 0.15,
    "scale_constants": 1.0,
    "subtree_recombination": 0.2,
    "gene_recombination": 0.15,
    "gene_duplication": 0.05,
}


def filled(tree: Tree, defaults: Tree) -> Tree:
    """`tree`, with the dotted `defaults` wherever it is silent."""
    given = dict(flattened(tree))
    return overridden(tree, {key: value for key, value in defaults.items() if key not in given})


def _metric(tree: Tree, dataset: Dataset, tuned: bool) -> str:
    if dataset.columns.labels:
        return "balanced_log_loss"
    settings = parse_settings(tree)
    # A threshold on the fitness, with no metric named, is one on the mean squared error.
    has_threshold = settings.stop.target_fitness is not None or settings.stop.epsilon
    has_threshold = has_threshold or settings.evolution.cull_past is not None
    noise = settings.problem.noise
    if noise == "auto" and tuned and not has_threshold and is_multiplicative(dataset):
        noise = "multiplicative"
    return "log_mse" if noise == "multiplicative" else "mse"


def for_table(tree: Tree, dataset: Dataset, tuned: bool) -> Tree:
    tree = filled(tree, {"genome.kind": "gep", "evolution.redraws": 100})
    if tree["problem"].get("fitness") is None:
        tree = overridden(tree, {"problem.fitness": _metric(tree, dataset, tuned)})
    tree = filled(tree, {"problem.weights_by": "metric"})
    log_odds = split_named(tree["problem"]["fitness"])[0] == "balanced_log_loss"
    tree = filled(tree, {"problem.threshold": 0.0 if log_odds else 0.5})
    if not tuned:
        return tree
    (rows, inputs), classes = dataset.inputs.shape, len(dataset.columns.labels or ())
    special = (
        _TUNED_FOR_CLASSES | (_TUNED_FOR_MANY_CLASSES if classes > 2 else {}) if classes else {}
    )
    tree = filled(tree, _TUNED | special)
    genome = tree["genome"]
    listed = genome["functions"] if isinstance(genome["functions"], list) else []  # refused later
    names = [name for name in listed if isinstance(name, str) and name in PRIMITIVES]
    shares = {name: _TUNED_WEIGHTS.get(name, 1) for name in names}
    # However wide the table, half of a head's symbols are functions and a fifth of leaves are `?`.
    scale = 1.25 * inputs / (sum(shares.values()) or 1)
    weights = {name: round(share * scale, 6) for name, share in shares.items()} | {"?": inputs / 4}
    genes = min(max(8, 3 * classes, inputs // 2), 32) if classes > 2 else 8
    # For numbers this charges 1.25 nats a node, the log likelihood being -rows / 2 * log(error).
    pressure = (1 / rows + 70 / rows**2) / (classes - 1) if classes else 2.5 / rows
    further = {
        # So few nodes hold fewer constants than there are rows, and cannot pass through them all.
        "problem.max_nodes": min(128 if classes > 2 else 64, max(5, 2 * rows - 1)),
        "evolution.pole_penalty": 1.0 if classes else _pole_penalty(tree, dataset),
        "genome.weights": weights,
        # Few rows can be matched by chance, so they get few weights and dear nodes.
        "genome.genes": min(genes, max(2, rows // 4)),
        "problem.tune_constants": bool(genome["constants"]),
        "problem.polish": True,
        "evolution.size_pressure": round(min(0.4, 0.0005 + pressure), 6),
    }
    return filled(tree, further)


def _pole_penalty(tree: Tree, dataset: Dataset) -> float:
    """A pole must halve the error, and gets no credit for passing through an outlier."""
    if "pole_penalty" in tree["evolution"]:
        return 1.0  # which is not used, and a large table takes a while to judge
    is_relative = split_named(tree["problem"]["fitness"])[0] in ("log_mse", "relative_mse")
    ratio = outlier_ratio(dataset, is_relative and bool(dataset.target.all()))
    return float(f"{2 * ratio:.2g}") if ratio > _OUTLYING else 1.0


def for_search(settings: Settings, tuned: bool) -> Tree:
    """Dotted defaults that depend on the other settings."""
    defaults: Tree = {}
    if len(settings.problem.directions) > 1:  # NSGA-II
        defaults["evolution.survivors"] = "plus"
        defaults["evolution.selection"] = {"name": "tournament", "size": 2}
    stop = settings.stop
    others = ("target_fitness", "stall", "diversity", "stop_when")
    if all(getattr(stop, rule) is None for rule in (*BUDGETS, *others)):
        defaults |= {"stop.generations": 1000, "stop.max_seconds": 300} if tuned else {}
        defaults.setdefault("stop.generations", GENERATIONS)
    return defaults


def operators(genome: Genome, tuned: bool) -> Tree:
    usual = genome.default_operators()
    if not tuned:
        return usual
    return _TUNED_OPERATORS | ({"constant_mutation": 0.005} if "constant_mutation" in usual else {})
