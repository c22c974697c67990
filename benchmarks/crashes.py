"""Kill runs with SIGKILL at random instants, resume them, and hold them against unbroken runs.

    python -m benchmarks.crashes --kills 200

Each driver is the real command line, forked from this process so that it need not import anything.
"""

import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from itertools import cycle, product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click
import numpy as np
from evodb.cli.main import main as command_line

import evodb
from benchmarks.histories import history
from benchmarks.postgres_server import PostgresServer, empty_schema, installed_binaries
from evodb.store import writer
from evodb.store.sqlite import files

KILLS_A_RUN = 4
STORES = ("sqlite", "sqlite-network", "postgres")

# Each call logs a token that is particular to its individual and generation, and returns it as
# a measurement. So the database says which calls were committed.
MODEL = """
import time

def logged(rng, fitness):
    token = int(rng.integers(2**50))
    with open("calls", "a") as calls:
        print(token, file=calls)
    time.sleep(0.001)
    if token % 25 == 0:
        raise RuntimeError("no result")
    return {"fitness": fitness, "token": token}

def noisy(bits, rng): return logged(rng, bits.sum() + rng.normal())
def tour(order, rng): return logged(rng, abs(order[1:] - order[:-1]).sum())
def both(x, rng): return logged(rng, [x @ x, (x - 1) @ (x - 1)])
"""
SCRIPT = """
echo "$EVODB_SEED" >> ../../../calls
echo "{\\"fitness\\": $(tr -cd 1 | wc -c), \\"token\\": $EVODB_SEED}"
"""
EXPERIMENTS = {
    "GEP, generational": """
        problem = { data = "table.csv", target = "y", scaling = true, tune_constants = true }
        genome = { head = 6, genes = 3, constants = 3 }
        evolution = { population = 40, restart_after = 15 }
        evaluation.workers = 2
        stop.generations = 80""",
    "GEP, steady state": """
        problem = { data = "table.csv", target = "y" }
        genome = { head = 6, genes = 3 }
        evolution = { population = 30, survivors = "steady_state", children = 1 }
        stop.generations = 300""",
    "GA, generational": """
        problem = { function = "model.py:noisy", direction = "maximize" }
        genome = { kind = "bits", n = 40 }
        evolution = { population = 20, elites = 2, rescore = true }
        stop.generations = 12""",
    "GA, steady state": """
        problem = { function = "model.py:tour", direction = "minimize" }
        genome = { kind = "permutation", n = 15 }
        evolution = { population = 20, survivors = "steady_state" }
        evaluation = { workers = 2, retries = 1 }
        stop.generations = 80""",
    "two objectives": """
        problem = { function = "model.py:both", direction = ["minimize", "minimize"] }
        genome = { kind = "reals", n = 4, low = -2, high = 2 }
        evolution.population = 20
        stop.generations = 12""",
    "command": """
        problem = { command = ["sh", "score.sh"], direction = "maximize" }
        genome = { kind = "bits", n = 20 }
        evolution.population = 12
        evaluation.workers = 2
        stop.generations = 5""",
}


def write_problems() -> None:
    a, b, c = inputs = np.random.default_rng(0).uniform(1, 5, (3, 500))
    table = np.vstack((inputs, a * b / (1 + c) + np.sin(a))).T
    np.savetxt("table.csv", table, delimiter=",", header="a,b,c,y", comments="")
    Path("model.py").write_text(MODEL)
    Path("score.sh").write_text(SCRIPT)


def drive(arguments: list[str], network: bool = False, hurried: bool = False) -> None:
    """One `evodb` command. If `hurried` it commits often, so that more kills land in a commit."""
    with (
        patch.object(files, "on_network", lambda path: network),
        patch.object(writer, "_INTERVAL", 0.01 if hurried else writer._INTERVAL),
        Path("output").open("w") as output,
        patch.multiple(sys, stdout=output, stderr=output),
        suppress(SystemExit),
    ):
        command_line(arguments)


def committed(db: str) -> set[int] | None:
    """The tokens of the calls that are on record; None if the run does not exist yet."""
    try:
        store = evodb.open(db)
    except evodb.EvodbError as error:
        assert "no runs" in str(error) or "no database" in str(error), error
        return None
    with store:
        tokens = {int(row["value"]) for row in store.sql("select value from measurements")}
        return tokens if store.runs() else None


def break_run(db: str, network: bool, seconds: float, kills: int, rng: random.Random) -> int:
    """Carry a run of about `seconds` to its end, through up to `kills` kills. Returns how many."""
    known, killed, calls = None, 0, Path("calls")
    while True:
        calls.write_text("")
        verb = "run" if known is None else rng.choice(["run", "resume"])
        arguments = [verb, "experiment.toml", "--db", db], network, rng.random() < 0.75
        driver = get_context("fork").Process(target=drive, args=arguments)
        driver.start()
        driver.join(rng.uniform(0, 0.7 * seconds) if killed < kills else 120)
        driver.kill()
        driver.join()
        again = set(map(int, calls.read_text().split())) & (known or set())
        assert not again, f"{len(again)} committed evaluations were run again"
        if driver.exitcode != -signal.SIGKILL:
            return killed
        killed += 1
        assert killed <= kills, "the run hangs"
        known = committed(db)


@contextmanager
def place(store: str, postgres: str) -> Iterator[str]:
    with empty_schema(postgres) if store == "postgres" else TemporaryDirectory() as where:
        yield where if store == "postgres" else f"{where}/runs.sqlite"


def crash_test(kills: int, seed: int, stores: tuple[str, ...], postgres: str) -> Counter[str]:
    """Raises AssertionError at the first fault. Returns the kills by experiment and by store."""
    rng, done, unbroken = random.Random(seed), Counter[str](), {}
    write_problems()
    cases = list(product(EXPERIMENTS, stores))
    at_most = min(KILLS_A_RUN, max(1, kills // len(cases)))
    for name, store in cycle(cases):
        if done["all"] >= kills:
            break
        Path("experiment.toml").write_text(f'name = "it"\nseed = {seed}\n{EXPERIMENTS[name]}')
        if name not in unbroken:
            with place("sqlite", "") as db:
                # The first, short run loads the compiled code, so that forks have it.
                drive(["run", "experiment.toml", "--db", db, "--name", "a", "--generations", "3"])
                drive(["run", "experiment.toml", "--db", db])
                with evodb.open(db) as opened:
                    run = opened.run("it")
                assert run.status == "finished", Path("output").read_text()
                unbroken[name] = history(db), run.seconds
        expected, seconds = unbroken[name]
        with place(store, postgres) as db:
            allowed = min(at_most, kills - done["all"])
            killed = break_run(db, store == "sqlite-network", seconds, allowed, rng)
            with evodb.open(db) as opened:
                (run,) = opened.runs()
                assert run.status == "finished", f"{name}, {store}: {Path('output').read_text()}"
                run.replay()
            assert history(db) == expected, f"{name}, {store}: the histories differ"
        done.update(dict.fromkeys((name, store, "all"), killed))
    return done


@click.command(help=__doc__)
@click.option("--kills", default=200, show_default=True)
@click.option("--seed", default=1, show_default=True, help="Of the runs, and of when to kill.")
@click.option("--store", "stores", type=click.Choice(STORES), multiple=True, default=STORES)
@click.option("--postgres", envvar="EVODB_TEST_POSTGRES_URL", help="[default: a throwaway server]")
def main(kills: int, seed: int, stores: tuple[str, ...], postgres: str) -> None:
    started = time.monotonic()
    with ExitStack() as stack:
        if "postgres" in stores and not postgres:
            if not (binaries := installed_binaries()):
                raise click.ClickException("Postgres is not installed; see --postgres and --store")
            postgres = stack.enter_context(PostgresServer(binaries)).url
        stack.enter_context(chdir(stack.enter_context(TemporaryDirectory())))
        done = crash_test(kills, seed, stores, postgres)
    for name in (*EXPERIMENTS, *stores):
        print(f"{name:20}{done[name]:4} kills")
    print(
        f"{done['all']} kills in {time.monotonic() - started:.0f} s. Every history equals the "
        "unbroken one and replays, and no committed evaluation was run again."
    )


if __name__ == "__main__":
    main()
