"""Every audit answer against the literal tracker, on runs with all operators at high rates."""

import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

import evodb
from tests.support.cases import thorough
from tests.support.tracker import Tracker

TEXTBOOK = {
    "mutation": 0.05,
    "inversion": 0.4,
    "is_transposition": 0.5,
    "ris_transposition": 0.4,
    "gene_transposition": 0.4,
    "one_point": 0.6,
    "two_point": 0.6,
    "gene_recombination": 0.5,
}
CONSTANTS = {
    "dc_mutation": 0.1,
    "constant_mutation": 0.1,
    "dc_inversion": 0.4,
    "dc_transposition": 0.4,
}
SUBTREES = {
    "mutation": 0.03,
    "constant_mutation": 0.1,
    "gene_transposition": 0.4,
    "gene_recombination": 0.4,
    "subtree_recombination": 0.5,
    "subtree_mutation": 0.3,
    "subtree_insertion": 0.3,
    "subtree_transposition": 0.3,
    "tune_constants": 0.3,
}
SHUFFLES = {"inversion": 0.4, "swap": 0.4, "insertion": 0.4}
ONLY_CHILD = {"survivors": "steady_state", "children": 1}

INPUTS = np.random.default_rng(0).uniform(1, 3, (12, 2))
TARGET = INPUTS[:, 0] ** 1.3 / INPUTS[:, 1] + np.sin(3 * INPUTS[:, 0])


def gep(constants=0, linker="+"):
    functions = ["+", "-", "*", "/", "sin"]
    return evodb.GEP(functions, ["a", "b"], head=4, genes=3, constants=constants, linker=linker)


def error(formula):
    with np.errstate(all="ignore"):
        return float(np.mean((formula(*INPUTS.T) - TARGET) ** 2))


def relative_error(formula):
    return error(formula) / 1000


def weighted(vector):
    return float(np.sin(np.arange(len(vector))) @ vector)


def noisy(vector):
    return weighted(vector) + random.random()


def first_is_zero(vector):
    return np.concatenate(([0], vector[1:]))


class Splice(evodb.Operator):
    """Each takes the other's last two values as its first two."""

    parents, rate = 2, 0.5

    def draw(self, rng, first, second):
        return None

    def apply(self, first, second, drawn):
        first[:, :2], second[:, :2] = second[:, -2:].copy(), first[:, -2:].copy()
        return first, second


# By name: the genome, the fitness (None for a table), the operators, and other settings.
CASES = {
    "textbook": (gep(), error, TEXTBOOK, {}),
    "constants": (gep(3, "-"), error, CONSTANTS | TEXTBOOK, {}),
    "subtrees": (gep(3), None, SUBTREES, {}),
    "weights and restarts": (
        gep(3),
        None,
        SUBTREES | TEXTBOOK,
        {"restart_after": 5, "restart_gain": 0.9, "early_pressure": 0},
    ),
    "only child": (
        gep(2),
        error,
        TEXTBOOK | CONSTANTS | {"subtree_recombination": 0.5},
        ONLY_CHILD,
    ),
    "archive": (gep(), error, TEXTBOOK, {"elites": 3, "elite_interval": 4}),
    "bits": (evodb.Bits(20), noisy, {"mutation": 0.03, "uniform": 0.6, "two_point": 0.6}, {}),
    "reals": (
        evodb.Reals(8, -1, 1),
        weighted,
        {"gaussian": 0.05, "uniform": 0.4, "sbx": 0.3, "blend": 0.1, "transposition": 0.3},
        {"direction": "maximize", "survivors": "plus"},
    ),
    "permutation": (evodb.Permutation(9), weighted, {"order": 0.5, "pmx": 0.5} | SHUFFLES, {}),
    "own code": (
        evodb.Integers(10, 0, 9),
        weighted,
        {"mutation": 0.05, "one_point": 0.5} | SHUFFLES,
        ONLY_CHILD | {"repair": first_is_zero, "start": [[0, *range(9)]]},
    ),
}


def forked(case, db, seed):
    """A fork, with its operators in the opposite order, of a run that was resumed."""
    genome, score, operators, settings = CASES[case]
    scale = 10 if settings.get("children") else 1
    code = {"repair": settings.get("repair")}
    if case == "own code":
        operators = operators | {"splice": Splice()}
    settings = {"selection": {"name": "tournament", "size": 2}, "population": 16} | settings
    settings |= {"operators": operators, "seed": seed, "generations": 5 * scale, "db": db}
    if score:
        evodb.evolve(
            score, genome, **{"direction": "minimize", "rescore": score is noisy} | settings
        )
    else:
        shape = {
            name: getattr(genome, name) for name in ("functions", "head", "genes", "constants")
        }
        evodb.fit(INPUTS, TARGET, scaling=True, **shape, **{"restart_after": 0} | settings)
    own = {"operators": operators} if case == "own code" else {}
    evodb.resume(score, db=db, generations=12 * scale, **code, **own)
    return evodb.fork(
        relative_error if case == "constants" else score,
        db=db,
        at=9 * scale,
        generations=18 * scale,
        operators=dict(reversed(operators.items())),
        **code,
    )


def check_views(sql, run, tracker):
    def rows(columns, view):
        found = sql(f"select {columns} from {view} where run_id = {run.id}")
        return sorted(tuple(row.values()) for row in found)

    assert rows("child_id, parent_id, copied", "parents") == sorted(
        (child, parent, parent == parents[0])
        for child, parents in tracker.parents.items()
        for parent in parents
    )
    assert [row[2:] for row in rows("individual_id, step, operator, expressed", "operations")] == [
        act[:2] for id in tracker.born for act in tracker.acts[id]
    ]
    columns = "individual_id, locus, old_value, new_value, coding, operator"
    assert rows(columns, "mutations") == [
        (*key, as_text(key[1], old, tracker), as_text(key[1], new, tracker), coding, operator)
        for key, (old, new, coding, operator) in tracker.mutations.items()
    ]
    columns = "mutated_id, locus, expressed_id, expressed_locus, generation, dormant_generations"
    assert rows(f"{columns}, operator, effective", "activations") == sorted(
        (*key, *waking, waking[1] in tracker.counting(waking[0]))
        for key, waking in tracker.activations.items()
    )


def as_text(locus, value, tracker):
    if locus % tracker.genome.width < tracker.genome.array:
        return value if isinstance(value, str) else str(int(value))
    return f"{value:.6f}" if 1e-3 <= abs(value) <= 1e6 else f"{value:.6e}"


def check_mutations(run, tracker, sample):
    found, fates = run.mutations(), tracker.fates()
    assert [(each.individual_id, each.locus, each.fate) for each in found] == [
        (*key, fate) for key, fate in fates.items()
    ]
    for each in found:
        key = each.individual_id, each.locus
        assert (each.old_value, each.new_value) == tracker.mutations[key][:2]
        assert each.generation == tracker.born[each.individual_id]
        where = (each.expressed_id, each.expressed_locus, each.expressed_generation)
        waking = (*where, each.dormant_generations, each.operator)
        assert waking == tracker.activations.get(key, (None,) * 5)
        if child := each.expressed_id:
            generation, parent = tracker.born[child], tracker.parents[child][0]
            assert each.effective == (each.expressed_locus in tracker.counting(child))
            assert each.fitness_before == tracker.fitness(parent, generation - 1)
            assert each.fitness_after == tracker.fitness(child, generation)
    for fate in ("expressed", "dormant", "lost"):
        assert run.mutations(fate=fate) == [each for each in found if each.fate == fate]
    for id in sample[:2]:
        symbols = (tracker.symbols[id][locus] for locus in tracker.counting(id))
        keys = {symbol.written[::2] for symbol in symbols if symbol.silent}
        assert run.mutations(id) == [m for m in found if (m.individual_id, m.locus) in keys]
    later = [key for key, (id, _) in tracker.countings.items() if tracker.activations[key][0] != id]
    one_of_each_fate = {fate: key for key, fate in reversed(fates.items())}
    for key in [*later[:2], *list(tracker.activations)[:1], *one_of_each_fate.values()]:
        check_story(run.mutation(*key), tracker, key)
    return Counter(fates.values())


def check_story(story, tracker, key):
    counted, carriers = tracker.countings.get(key), tracker.carriers(key)
    assert (story.counted and (story.counted.id, story.counted.locus)) == counted
    assert story.writer == tracker.mutations[key][3]
    assert story.carriers == sum(not counted or id <= counted[0] for id in carriers)
    assert story.line[0] == key[0] and set(story.line) <= set(carriers)
    assert all(parent in tracker.parents[child] for parent, child in pairwise(story.line))
    in_best = [k for k, it in enumerate(tracker.symbols[tracker.best]) if it.written[::2] == key]
    assert story.loci_in_best == in_best
    assert story.counts_in_best == bool(set(in_best) & tracker.counting(tracker.best))


def check_blame(run, tracker, id):
    coding, counting, listed = tracker.coding(id), tracker.counting(id), tracker.listed(id)
    for locus, (found, symbol) in enumerate(zip(run.blame(id), tracker.symbols[id], strict=True)):
        assert (found.locus, found.value, found.coding) == (locus, listed[locus], locus in coding)
        assert (found.writer, found.born_silent) == (symbol.writer, symbol.silent)
        assert (found.written_id, found.written_generation, found.written_locus) == symbol.written
        woke = (found.woke_id, found.woke_generation, found.woke_operator)
        assert woke == (symbol.woke or (None,) * 3)
        assert (found.counted_id, found.counted_generation) == (symbol.counted or (None,) * 2)
        assert found.effective == (locus in counting)
        assert tuple(tuple(vars(each).values()) for each in found.carriers) == symbol.carriers


def check_origin(found, tracker, id):
    birth, copies = tracker.origin(id)
    if tracker.weights[id] and (found.birth.id, found.copies) != (birth, copies):
        # Weights have made one formula of different genes, which the tracker cannot know.
        assert found.birth.id in tracker.ancestry(id)
        assert found.birth.fitness == pytest.approx(found.individual.fitness, rel=1e-9)
        birth, copies = tracker.origin(found.birth.id)[0], found.copies
    assert (found.individual.id, found.birth.id, found.copies) == (id, birth, copies)
    acts = tracker.acts[birth] if tracker.parents[birth] else []
    assert [(act.operator, act.expressed, act.loci) for act in found.acts] == acts
    assert found.operators == tracker.mattered(birth)
    tracker.seen["left no trace"] += bool(acts) and found.operators != tracker.operators(birth)
    assert bool(found.operators) == bool(tracker.parents[birth])


def check_kinship(run, tracker, id, other):
    assert [each.id for each in run.ancestors(id)] == sorted(tracker.ancestry(id))
    assert getattr(run.common_ancestor(id, other), "id", None) == tracker.common_ancestor(
        [id, other]
    )
    steps = run.lineage(id)
    assert [[step.id, *step.copies] for step in steps] == tracker.lineage(id)
    for step in steps[1:]:
        assert step.operators == tracker.operators(step.id)
        assert step.silent == tracker.operators(step.id, expressed=False)
        assert step.other_parents == tracker.parents[step.id][1:]
        first_objective = step.fitness[0] if isinstance(step.fitness, list) else step.fitness
        assert first_objective == tracker.fitness(step.id)
        check_changes(run, tracker, step)
    assert [step.restart for step in steps] == [
        step.generation > 0 and step is steps[0] for step in steps
    ]
    parts = (tracker.coding, tracker.counting)
    pairs = enumerate(zip(tracker.listed(id), tracker.listed(other), strict=True))
    assert [tuple(vars(each).values()) for each in run.diff(id, other)] == [
        (locus, first, second, *(locus in part(it) for part in parts for it in (id, other)))
        for locus, (first, second) in pairs
        if first != second
    ]


def check_changes(run, tracker, step):
    parent = tracker.parents[step.id][0]
    if run.encoding.kind == "permutation":
        old, new = set(tracker.edges(parent)), set(tracker.edges(step.id))
        assert set(map(frozenset, step.edges.cut)) == old - new
        assert set(map(frozenset, step.edges.joined)) == new - old
    elif run.encoding.kind != "gep":
        pairs = enumerate(zip(tracker.listed(parent), tracker.listed(step.id), strict=True))
        assert [tuple(vars(each).values()) for each in step.changes] == [
            (f"x{locus}", old, new) for locus, (old, new) in pairs if old != new
        ]


def check_edges(run, tracker, id):
    for found, edge in zip(run.edges(id), tracker.edges(id), strict=True):
        assert {found.first, found.second} == edge
        assert found.written_id == tracker.joined_in(id, edge)
        assert found.writer in (tracker.operators(found.written_id) or ["founder"])


def check_generation(run, tracker, generation):
    ancestor = run.common_ancestor(generation=generation)
    assert getattr(ancestor, "id", None) == tracker.common_ancestor(tracker.populations[generation])
    found, shares = run.founders(generation), tracker.founders(generation)
    assert {each.id for each in found} == set(shares)
    for each in found:
        assert (each.share, each.main_line) == pytest.approx(shares[each.id])
        assert each.generation == tracker.born[each.id]


def check_run(run, db, rng):
    """Returns how often each of the rare cases was met."""
    with evodb.open(db) as store:
        tracker = Tracker(store.sql, run.id)
        check_views(store.sql, run, tracker)
    sample = [run.best.id, run.individuals, *rng.sample(list(tracker.born), 2)]
    if tracker.genome.has_silent_loci:
        tracker.seen += check_mutations(run, tracker, sample)
    # A symbol that woke through an operation on a sibling is the hardest for blame to explain.
    hard = [id for id, *_, by in tracker.activations.values() if by not in tracker.operators(id)]
    for id in sample[:2] + hard[:2]:
        check_blame(run, tracker, id)
    for id in sample:
        check_origin(run.origin(id), tracker, id)
        check_kinship(run, tracker, id, rng.choice(sample))
        if run.encoding.kind == "permutation":
            check_edges(run, tracker, id)
    assert run.restarts() == tracker.restarts()
    tracker.seen["restart"] += len(tracker.restarts())
    rows = [(row["id"], row["generation"], row["fitness"]) for row in run.trials()]
    assert rows == [(id, when, tracker.fitness(id)) for id, when in tracker.born.items()]
    several = [id for id in tracker.born if len(tracker.operators(id)) > 1][-8:]
    for found, id in zip(run.origins(several), several, strict=True):
        check_origin(found, tracker, id)
    champions = dict.fromkeys(tracker.champions[run.reader.scored_from() :])
    for found, id in zip(run.origins(), champions, strict=True):
        check_origin(found, tracker, id)
    for id in (tracker.main_line(run.individuals)[0], sample[-1]):
        assert [each.id for each in run.descendants(id)] == tracker.descendants(id)
    for generation in (0, 3, run.generations):
        check_generation(run, tracker, generation)
    credit = tracker.credit()
    for row in run.operators().to_pandas().to_dict("records"):
        counts = credit.pop(row.pop("operator"), Counter())
        assert row == pytest.approx({name: counts[name] for name in row})
    assert not credit
    return +tracker.seen


# Between them these have constants, weights, returns from an archive and repeated scores, which
# are what the queries treat differently. The other cases differ in how they are bred.
ALSO_ON_POSTGRES = ("weights and restarts", "archive", "bits")
SLOW_ON_SQLITE = (*ALSO_ON_POSTGRES, "textbook", "subtrees", "permutation")


@pytest.mark.parametrize(
    ("db", "case"),
    [("sqlite", case) for case in CASES if case not in SLOW_ON_SQLITE]
    + [thorough("sqlite", case) for case in SLOW_ON_SQLITE]
    + [("postgres", case) for case in ALSO_ON_POSTGRES],
    indirect=["db"],
)
def test_every_answer_is_the_trackers(case, db, monkeypatch):
    monkeypatch.setattr("evodb.audit.pedigree._STRETCH", 37)  # so that answers cross stretches
    seed = 2 if db.startswith("postgres") else 1
    met = set(check_run(forked(case, db, seed), db, random.Random(seed)))
    if case in ("textbook", "constants"):
        fates = {"expressed", "dormant", "lost"}
        moves = {f"new mutation {what}" for what in ("moved", "overwritten", "duplicated")}
        assert met >= {"three parents", "woken in a sibling", "left no trace", *fates, *moves}
    if case == "weights and restarts":
        assert met >= {"woken in a dead gene", "restart"}
    assert ("donor" in met) == ("children" in CASES[case][3])
