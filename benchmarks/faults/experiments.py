"""The small experiments that the trials run."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Experiment:
    title: str
    generations: int
    settings: str = ""
    evaluations: int | None = None  # a budget for `auto` to choose by, which outlasts the run
    script_workers: int = 0  # if it has any, the run is that of `script.py`

    @property
    def is_asynchronous(self) -> bool:
        """If so, it ends on its `evaluations`, and `generations` only spreads the faults."""
        return "asynchronous = true" in self.settings

    @property
    def has_function(self) -> bool:
        return "function =" in self.settings or bool(self.script_workers)

    def write(self, folder: Path, name: str, seed: int) -> None:
        budget = f"evaluations = {self.evaluations}, " if self.evaluations else ""
        if not self.is_asynchronous:
            budget += f"generations = {self.generations}, "
        (folder / f"{name}.toml").write_text(
            f'name = "{name}"\nseed = {seed}\n{self.settings}\n'
            f'stop = {{ {budget}callback = "model.py:callback" }}'
        )


EXPERIMENTS = (
    Experiment(
        title="GEP, generational",
        generations=16,
        settings="""
        problem = { data = "table.csv", target = "y", scaling = true, tune_constants = true }
        genome = { head = 6, genes = 3, constants = 3 }
        evolution = { population = 20, restart_after = 4 }
        evaluation.workers = 2""",
    ),
    Experiment(
        title="GEP, steady state",
        generations=40,
        settings="""
        problem = { data = "table.csv", target = "y" }
        genome = { head = 6, genes = 3 }
        evolution = { population = 20, survivors = "steady_state", children = 1 }""",
    ),
    Experiment(
        title="GA, generational",
        generations=10,
        settings="""
        problem = { function = "model.py:noisy", direction = "maximize" }
        genome = { kind = "bits", n = 40 }
        evolution = { strategy = "genetic", population = 10, elites = 2, rescore = true }""",
    ),
    Experiment(
        title="GA, steady state",
        generations=30,
        settings="""
        problem = { function = "model.py:tour", direction = "minimize" }
        genome = { kind = "permutation", n = 15 }
        evolution = { strategy = "genetic", population = 10, survivors = "steady_state" }
        evaluation = { workers = 2, retries = 1 }""",
    ),
    Experiment(
        title="two objectives",
        generations=10,
        settings="""
        problem.function = "model.py:two_spheres"
        problem.direction = ["minimize", "minimize"]
        problem.depends_on = ["."]
        genome = { kind = "reals", n = 4, low = -2, high = 2 }
        evolution.population = 10""",
    ),
    Experiment(
        title="a command",
        generations=6,
        settings="""
        problem = { command = ["sh", "score.sh"], direction = "maximize" }
        genome = { kind = "bits", n = 20 }
        evolution.population = 6
        evaluation.workers = 2""",
    ),
    Experiment(
        title="differential evolution",
        generations=10,
        settings="""
        problem = { function = "model.py:sphere", direction = "minimize" }
        genome = { kind = "reals", n = 4, low = -2, high = 2 }
        evolution = { strategy = "differential", population = 10 }""",
    ),
    Experiment(
        title="auto: hybrid",
        generations=14,
        settings="""
        problem = { function = "model.py:sphere", direction = "minimize" }
        genome = { kind = "reals", n = 4, low = -2, high = 2 }""",
        evaluations=2000,
    ),
    Experiment(
        title="auto: adaptive",
        generations=12,
        settings="""
        problem = { function = "model.py:tour", direction = "minimize" }
        genome = { kind = "permutation", n = 6 }
        evolution.population = 10
        evaluation = { workers = 2, retries = 1 }""",
    ),
    Experiment(
        title="auto: surrogate",
        generations=10,
        settings="""
        problem = { function = "model.py:sphere", direction = "minimize" }
        genome = { kind = "reals", n = 4, low = -2, high = 2 }
        evolution.population = 6""",
        evaluations=80,
    ),
    # `auto` descends only where no generations are counted, and the trials count them.
    Experiment(
        title="hybrid, with descents",
        generations=30,
        settings="""
        problem = { function = "model.py:sphere", direction = "minimize" }
        genome = { kind = "reals", n = 4, low = -2, high = 2 }
        evolution.strategy = { name = "hybrid", descent = true, growth = 2.0 }
        evolution.population = 10
        evolution.distinct = true""",
    ),
    Experiment(
        title="asynchronous GA",
        generations=10,
        settings="""
        problem = { function = "model.py:tour", direction = "minimize" }
        genome = { kind = "permutation", n = 15 }
        evolution = { strategy = "genetic", population = 10, asynchronous = true }
        evaluation = { workers = 3, retries = 1 }""",
        evaluations=130,
    ),
    Experiment(
        title="asynchronous differential evolution",
        generations=10,
        settings="""
        problem = { function = "model.py:sphere", direction = "minimize" }
        genome = { kind = "reals", n = 4, low = -2, high = 2 }
        evolution = { strategy = "differential", population = 10, asynchronous = true }
        evaluation.workers = 4""",
        evaluations=130,
    ),
    Experiment(
        title="asynchronous auto",
        generations=8,
        settings="""
        problem = { function = "model.py:sphere", direction = "minimize" }
        genome = { kind = "reals", n = 4, low = -2, high = 2 }
        evolution.asynchronous = true
        evaluation.workers = 3""",
        evaluations=70,
    ),
    Experiment(
        title="asynchronous command",
        generations=7,
        settings="""
        problem = { command = ["sh", "score.sh"], direction = "maximize" }
        genome = { kind = "bits", n = 20 }
        evolution = { population = 6, asynchronous = true }
        evaluation.workers = 3""",
        evaluations=50,
    ),
    Experiment(title="recorded SciPy, single calls", generations=14, script_workers=1),
    Experiment(title="recorded SciPy, in the pool", generations=14, script_workers=3),
)

# This does for a command what `model.scored` does for a function.
_SCRIPT = r"""
answer() { echo "{\"fitness\": $1, \"token\": $EVODB_SEED, \"driver\": $TRIAL_DRIVER}"; exit; }
echo "call $EVODB_SEED" >> "$TRIAL_LOG"
[ "$TRIAL_HABIT" = yields ] || trap 'echo swallowed >> "$TRIAL_LOG"; answer 1000000' INT TERM HUP
ones=$(tr -cd 1)
answer ${#ones}
"""


def make_live_folder(parent: Path) -> Path:
    """A folder with the code and the data that the experiments name."""
    folder = parent / "live"
    folder.mkdir()
    a, b, c = inputs = np.random.default_rng(0).uniform(1, 5, (3, 100))
    table = np.vstack((inputs, a * b / (1 + c) + np.sin(a))).T
    np.savetxt(folder / "table.csv", table, delimiter=",", header="a,b,c,y", comments="")
    shutil.copy(Path(__file__).with_name("model.py"), folder)
    (folder / "score.sh").write_text(_SCRIPT)
    return folder
