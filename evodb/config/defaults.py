"""The settings that a user leaves out. A run stores them all, spelled out."""

from evodb.config.dotted import flattened, overridden
from evodb.genomes.base import Genome
from evodb.gep.primitives import PRIMITIVES
from evodb.settings import BUDGETS, Settings, Tree, split_named
from evodb.tables.dataset import Dataset

GENERATIONS = 100
TUNING_RATE = 0.03

# The settings that only the genetic algorithm has a use for.
GENETIC_KEYS = (
    "operators",
    "problem.tune_constants",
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
    "genome.functions": ["+", "-", "*", "/", "sqrt", "square", "exp", "log", "sin", "cos"],
    "genome.head": 16,
    "genome.constants": 3,
    "evolution.population": 200,
    "evolution.selection": {"name": "tournament", "size": 4},
    "evolution.early_pressure": 0.05,
    "evolution.pole_penalty": 1.0,
    "evolution.pole_margin": 0.5,
    "evolution.restart_after": 60,
    "evolution.restart_gain": 0.005,
}
_TUNED_FOR_CLASSES = {"genome.functions": ["+", "-", "*", "/", "sqrt", "log"]}
_TUNED_WEIGHTS = {"+": 2, "-": 2, "*": 4, "/": 3}
_TUNED_OPERATORS = {
    "mutation": 0.002,
    "ris_transposition": 0.02,
    "gene_transposition": 0.02,
    "gene_recombination": 0.2,
    "gene_duplication": 0.1,
    "subtree_recombination": 0.2,
    "subtree_mutation": 0.2,
    "subtree_insertion": 0.5,
    "subtree_transposition": 0.2,
}


def filled(tree: Tree, defaults: Tree) -> Tree:
    """`tree`, with the dotted `defaults` wherever it is silent."""
    given = dict(flattened(tree))
    return overridden(tree, {key: value for key, value in defaults.items() if key not in given})


def for_table(tree: Tree, dataset: Dataset, tuned: bool) -> Tree:
    fitness = "balanced_log_loss" if dataset.columns.labels else "mse"
    tree = filled(
        tree, {"genome.kind": "gep", "problem.fitness": fitness, "evolution.redraws": 100}
    )
    tree = filled(tree, {"problem.weights_by": "metric"})
    log_odds = split_named(tree["problem"]["fitness"])[0] == "balanced_log_loss"
    tree = filled(tree, {"problem.threshold": 0.0 if log_odds else 0.5})
    if not tuned:
        return tree
    tree = filled(tree, _TUNED | (_TUNED_FOR_CLASSES if dataset.columns.labels else {}))
    rows, inputs = dataset.inputs.shape
    genome = tree["genome"]
    listed = genome["functions"] if isinstance(genome["functions"], list) else []  # refused later
    names = [name for name in listed if isinstance(name, str) and name in PRIMITIVES]
    shares = {name: _TUNED_WEIGHTS.get(name, 1) for name in names}
    # However wide the table, half of a head's symbols are functions and a fifth of leaves are `?`.
    scale = 1.25 * inputs / (sum(shares.values()) or 1)
    weights = {name: round(share * scale, 6) for name, share in shares.items()} | {"?": inputs / 4}
    further = {
        "genome.weights": weights,
        # Few rows can be matched by chance, so they get few weights and dear nodes.
        "genome.genes": min(8, max(2, rows // 4)),
        "problem.tune_constants": bool(genome["constants"]),
        "evolution.size_pressure": round(min(0.4, 0.0005 + 1 / rows + 70 / rows**2), 6),
    }
    return filled(tree, further)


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
