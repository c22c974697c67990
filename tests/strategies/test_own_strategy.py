"""A strategy of the user's own that goes wrong gets one line, and spoils nothing."""

from pathlib import Path

import numpy as np
import pytest

import evodb
from tests.support.small_runs import edit, evolve, ones, write_experiment


class Flip(evodb.Strategy):
    steps = ("flip",)

    def propose(self, generation, rng):
        flips = rng.random(generation.genomes.shape) < 0.1
        return generation.children(generation.genomes ^ flips, generation.ids, "flip")


def proposing(**changes):
    def propose(self, generation, rng):
        usual = {"genomes": generation.genomes, "parents": generation.ids, "step": "flip"}
        return generation.children(**usual | changes)

    return {"propose": propose}


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"propose": lambda self, generation, rng: generation.genomes}, "must return generation"),
        (proposing(genomes=np.zeros((10, 3))), "rows of 30 values"),
        (proposing(genomes=np.full((10, 30), 2)), "not valid"),
        (proposing(parents=range(10)), "0 is not"),
        (proposing(parents=[1]), "for each child"),
        (proposing(step="flop"), "the nearest is 'flip'"),
        (proposing(annotations={"size": np.nan}), "a finite number for each child"),
        ({"survivors": lambda self, generation, children: [0, 1]}, "a bool for each member"),
        ({"observe": lambda self, *_: setattr(self, "heat", 0.8) or {}}, "changed self.heat"),
        ({"observe": lambda self, generation, children: None}, "must return a dict"),
        ({"observe": lambda self, generation, children: {"model": object()}}, "holds numbers"),
    ],
)
def test_a_mistake_is_named_and_the_mended_strategy_goes_on(methods, message):
    with pytest.raises(evodb.EvodbError, match=message):
        evolve(None, strategy=type("Faulty", (Flip,), methods))
    run = evodb.resume(ones, strategy=Flip, accept_changes=True)
    assert run.replay().state.generation == 5


def test_a_child_that_it_rejects_may_be_the_best():
    class Stubborn(Flip):
        def survivors(self, generation, children):
            return [True] * len(generation.ids) + [False] * len(children.ids)

    run = evolve(None, strategy=Stubborn, generations=20)
    assert run.best.generation > 0
    assert run.best.fitness == run.to_pandas()["fitness"].max()
    assert run.origin().operators == ["flip"]
    run = evodb.resume(ones, strategy=Stubborn, generations=22)
    assert run.replay().state.generation == 22
    fork = evodb.fork(ones, at=20, strategy="genetic", generations=25)
    assert fork.replay().state.generation == 25


def test_it_cannot_change_the_population_behind_the_record():
    class InPlace(Flip):
        def propose(self, generation, rng):
            generation.genomes[0] = 1

    with pytest.raises(ValueError, match="read-only"):
        evolve(None, strategy=InPlace)


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (len, "a subclass of evodb.Strategy"),
        (evodb.Strategy, "needs the method propose"),
        (type("Unnamed", (Flip,), {"steps": "flip"}), "names its steps"),
    ],
)
def test_what_is_no_strategy_makes_no_run(strategy, message):
    with pytest.raises(evodb.EvodbError, match=message):
        evolve(None, strategy=strategy)
    assert not Path("evodb.sqlite").exists()


def test_other_steps_need_a_fork_even_if_the_edit_is_accepted():
    class Renamed(Flip):
        steps = ("flop", "flip")

    evolve(None, strategy=Flip)
    with pytest.raises(evodb.EvodbError, match="other steps"):
        evodb.resume(ones, strategy=Renamed, generations=9, accept_changes=True)
    assert evodb.fork(ones, at=5, strategy=Renamed, generations=9).replay().state.generation == 9


def test_a_file_names_it_and_an_edit_to_it_is_noticed(cli):
    write_experiment()
    Path("mine.py").write_text(
        "import evodb\n"
        "class Mine(evodb.Strategy):\n"
        "    steps = ['flip']\n"
        "    def propose(self, generation, rng):\n"
        "        flips = rng.random(generation.genomes.shape) < 0.1\n"
        "        return generation.children(generation.genomes ^ flips, generation.ids, 'flip')\n"
    )
    edit("it.toml", "[evolution]", '[evolution]\nstrategy = "mine.py:Mine"')
    cli("run", "it.toml", "--seed", 1)
    assert "Produced by: flip" in cli("origin")
    cli("resume", "it.toml", "--generations", 7)
    edit("mine.py", "0.1", "0.2")
    assert "Mine.propose" in cli("resume", "it.toml", "--generations", 9, code=1)


def test_it_can_breed_chromosomes_whose_silent_mutations_are_followed(table):
    class Redraw(evodb.Strategy):
        steps = ("redraw",)

        def propose(self, generation, rng):
            fresh = generation.genome.random(rng, generation.size)
            genomes = np.where(rng.random(fresh.shape) < 0.05, fresh, generation.genomes)
            return generation.children(genomes, generation.ids, "redraw")

    run = evodb.fit(table, "y", strategy=Redraw, population=20, generations=15, seed=1)
    assert {each.operator for each in run.mutations(fate="expressed")} == {"redraw"}
    run.replay()


def test_a_fork_shows_a_strategy_only_the_generations_of_its_own_steps():
    class Counting(Flip):
        steps = ("count",)

        def propose(self, generation, rng):
            seen = {"seen": generation.memory.get("seen", 0)}
            return generation.children(generation.genomes, generation.ids, "count", seen)

        def observe(self, generation, children):
            return {"seen": children.annotations["seen"][0] + 1}

    class Renamed(Counting):
        pass

    evolve(None, strategy=Flip)
    evodb.fork(ones, at=3, strategy=Counting)
    fork = evodb.fork(ones, at=5, strategy=Renamed, generations=6)
    assert fork.individual(fork.individuals).annotations == {"seen": 2}
