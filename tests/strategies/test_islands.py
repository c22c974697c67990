import io
from collections import Counter

import numpy as np
import pytest

import evodb
from tests.support.small_runs import sql

RING = {"name": "islands", "islands": 3, "interval": 3, "migrants": 2}
WEIGHTS = np.random.default_rng(0).random(40)


def weight(bits):
    return bits @ WEIGHTS


def evolve(score=weight, genome=None, **settings):
    usual = {"direction": "maximize", "population": 19, "generations": 10, "seed": 1}
    return evodb.evolve(score, genome or evodb.Bits(40), **usual | {"strategy": RING} | settings)


def recorded_moves(run):
    """As docs/strategies.md reads them."""
    query = """
        select i.generation, m.value, f.value, t.value from individuals i
        join annotations m on m.run_id = i.run_id and m.individual_id = i.id and m.name = 'migrant'
        join annotations f on f.run_id = i.run_id and f.individual_id = i.id
            and f.name = 'migrant_from'
        join annotations t on t.run_id = i.run_id and t.individual_id = i.id and t.name = 'island'
        where i.run_id = ?"""
    return sorted(sql(run.location, query, run.id))


def check(run, first=0, islands=3, plus=False):
    """Follow the literal definition from generation `first`. Returns who lives where at the end."""
    everyone = list(run.stream(list(range(1, run.individuals + 1))))
    members = run.population(first - 1) if first else []
    home, moves = {each.id: place % islands for place, each in enumerate(members)}, []

    def best_first(individuals, island):
        there = (each for each in individuals if home[each.id] == island)
        return sorted(there, key=lambda each: (-each.fitness, each.id))

    for generation in range(first, run.generations + 1):
        born = [each for each in everyone if each.generation == generation]
        living = run.population(generation)
        if not born[0].parents:
            assert [each.island for each in born] == [k % islands for k in range(len(born))]
        elif generation % 3 == 0:
            leaving = [each for k in range(islands) for each in best_first(members, k)[:2]]
            for each in leaving:
                moves.append((generation, each.id, home[each.id], (home[each.id] + 1) % islands))
                home[each.id] = (home[each.id] + 1) % islands
        for child in born:
            assert {home[parent] for parent in child.parents} <= {child.island}
            home[child.id] = child.island
        size = run.settings["evolution"]["population"]
        for island in range(islands if born[0].parents else 0):
            if plus:
                places = len(range(island, size, islands))
                expected = best_first([*members, *born], island)[:places]
            else:
                expected = best_first([best_first(members, island)[0], *born], island)
            found = best_first(living, island)
            assert [each.fitness for each in found] == [each.fitness for each in expected]
        assert len(living) == size
        members = living
    assert [move for move in recorded_moves(run) if move[0] >= first] == sorted(moves) != []
    run.replay()
    return home


@pytest.mark.parametrize(
    "settings",
    [{}, {"survivors": "plus"}, {"restart_after": 4, "restart_gain": 0.9}, {"distinct": True}],
)
def test_it_is_the_literal_definition(settings):
    run = evolve(**settings)
    check(run, plus="survivors" in settings)
    assert sql(run.location, "select count(*) from evaluations") == [(run.individuals,)]


def test_the_migrations_are_those_of_the_pedigree(db):
    run = evolve(db=db, generations=13)
    everyone = list(run.stream(list(range(1, run.individuals + 1))))
    ancestors = {each.id for each in run.ancestors()}
    line = {id for step in run.lineage() for id in (step.id, *step.copies)}
    moves = run.migrations()
    assert len(moves) == 4 * 6
    for move in moves:
        later = [
            each
            for each in everyone
            if move.id in each.parents and each.generation >= move.generation
        ]
        heirs = {each.id for each in later if each.parents[0] == move.id}
        itself = move.id == run.best_id
        assert (move.children, move.ancestor) == (len(later), move.id in ancestors)
        assert move.mattered == (itself or any(each.id in ancestors for each in later))
        assert move.main_line == (itself or bool(heirs & line))
    assert {move.mattered for move in moves if move.ancestor} == {True, False}


def test_lineage_accounts_for_every_change_of_island():
    run = evolve(generations=20)
    steps = run.lineage()
    island, carried = steps[0].island, []
    for step in steps:
        assert step.island == island
        for move in step.migrations:
            if move.id not in step.other_parents:
                assert move.from_island == island
                island = move.to_island
                carried.append((move.id, move.generation))
    assert carried == [(move.id, move.generation) for move in run.migrations() if move.main_line]
    assert carried


def test_the_commands_show_them(cli):
    run = evolve(generations=20)
    on_line = [move for move in run.migrations() if move.main_line]
    drawing = io.StringIO()
    run.export("dot", drawing)
    for text in (cli("lineage", "--limit", 3), cli("show"), drawing.getvalue()):
        assert all(move.describe() in text for move in on_line)
    assert f"island       {run.best.island}" in cli("show")
    assert cli("show", "--json")["island"] == run.best.island
    assert f"{len(on_line)} of them on its main line" in cli("migrations")
    assert cli("migrations", "--json")["migrations"] == list(map(vars, run.migrations()))
    evolve(strategy="genetic")
    assert "has no migrations" in cli("migrations") and "island" not in cli("lineage")


def test_a_fork_keeps_who_lives_where_under_other_operators():
    evolve()
    check(evodb.fork(weight, at=4, operators={"one_point": 1.0}))


@pytest.mark.parametrize(
    "change", [{"score": lambda bits: -weight(bits)}, {"population": 12}, {"population": 31}]
)
def test_a_fork_keeps_who_lives_where_under_another_fitness_or_population(change):
    home = check(evolve(generations=4))
    fork = evodb.fork(**{"score": weight, "at": 4, "generations": 8} | change)
    first_born = 6 if "score" in change else 5
    home |= {move.id: move.to_island for move in fork.migrations() if move.generation == first_born}
    for child in fork.population(first_born):
        if child.generation == first_born:
            assert {home[parent] for parent in child.parents} == {child.island}
    assert len(fork.member_ids()) == change.get("population", 19)


@pytest.mark.parametrize("source", ["genetic", RING | {"islands": 2}])
def test_a_fork_from_other_islands_or_none_deals_the_members_out(source):
    evolve(strategy=source)
    check(evodb.fork(weight, at=4, strategy=RING), first=5)
    check(evodb.fork(weight, at=7), first=5)


@pytest.mark.parametrize("children", [1, 2, 7])
def test_a_short_last_brood_is_shared_and_nobody_migrates(children):
    run = evolve(generations=None, evaluations=19 + 2 * 16 + children)
    born = [each.island for each in run.population() if each.generation == 3]
    assert Counter(born) == Counter(k % 3 for k in range(children))
    assert len(run.member_ids()) == 19 and not run.migrations()
    evodb.resume(weight, generations=7).replay()


def test_an_island_without_founders_is_settled_by_migrants():
    start = [[1] * 40, [0] * 40, [0] * 40] * 6
    run = evolve(population=18, start=start, cull_past=1)
    assert [len(run.member_ids(generation)) for generation in (2, 3, 6)] == [6, 12, 18]


@pytest.mark.parametrize(
    ("score", "genome", "settings"),
    [
        (lambda order: order[:5] @ WEIGHTS[:5], evodb.Permutation(9), {}),
        (lambda x: [x[0], -x.sum()], evodb.Reals(3, 0, 1), {"direction": ["maximize"] * 2}),
        (weight, None, {"survivors": "steady_state"}),
        (weight, None, {"rescore": True}),
    ],
)
def test_other_genomes_and_schemes_mate_within_an_island(score, genome, settings):
    run = evolve(score, genome, **settings)
    moves, home = run.migrations(), {}
    for child in run.stream(list(range(1, run.individuals + 1))):
        home |= {move.id: move.to_island for move in moves if move.generation == child.generation}
        assert {home[parent] for parent in child.parents} <= {child.island}
        home[child.id] = child.island
    assert len(moves) == 3 * 6
    run.replay()


def test_formulas_evolve_on_islands(table):
    run = evodb.fit(table, "y", strategy=RING, population=18, generations=4, genes=2, seed=1)
    assert len(run.migrations()) == 6 and run.origin().birth.island is not None
    run.replay()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"population": 6}, "population of 2, and evolution.strategy.migrants must be fewer"),
        ({"elites": 6}, "an island has a population of 7, and it must breed at least 2"),
        ({"elites": 7}, "population of 7, and evolution.elites must be fewer"),
        ({"elite_interval": 2}, "islands take no evolution.elite_interval"),
        ({"strategy": RING | {"islands": 1}}, "evolution.strategy.islands: expected int >= 2"),
        ({"strategy": RING | {"migrant": 1}}, "unknown key 'evolution.strategy.migrant'"),
    ],
)
def test_it_refuses_what_it_cannot_do(settings, message):
    with pytest.raises(evodb.EvodbError, match=message):
        evolve(**settings)
