"""Carry runs through kills, signals, copies, readers and second runs, and check what they leave."""

import gc
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

import click

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before NumPy loads; each fork would start its threads

from benchmarks.postgres_server import PostgresServer, empty_schema, installed_binaries

from . import checks
from .experiments import EXPERIMENTS, Experiment
from .injections import inject_faults
from .trial import STORES, Trial


@dataclass(frozen=True)
class Plan:
    number: int  # which is also the trial's seed
    experiment: Experiment
    store: str
    server: str | None
    amcheck: bool


@dataclass(frozen=True)
class Outcome:
    landed: Counter[str]
    failure: str | None = None


def carry_out(plan: Plan) -> Outcome:
    folder = Path(tempfile.mkdtemp(prefix=f"evodb-trial-{plan.number}-")).resolve()
    try:
        with ExitStack() as stack:
            schema = None
            if plan.store == "postgres":
                schema = stack.enter_context(empty_schema(plan.server))
            rng = random.Random(plan.number)
            trial = Trial(plan.experiment, plan.store, rng, folder, schema, stack)
            gc.collect()
            gc.freeze()  # a fork's collector would touch, and so copy, all of this memory
            trial.start_driver()
            inject_faults(trial)
            trial.finish()
            if schema and plan.amcheck:
                checks.check_postgres(schema)
    except Exception:
        heading = f"Trial {plan.number} ({plan.experiment.title}; {plan.store}) failed"
        return Outcome(Counter(), f"{heading}; see {folder}\n{traceback.format_exc()}")
    shutil.rmtree(folder, ignore_errors=True)
    return Outcome(trial.landed)


def print_counts(heading: str, counts: Counter[str]) -> None:
    print(heading)
    for name, count in sorted(counts.items()):
        print(f"{count:7,}  {name}")


@click.command(help=__doc__)
@click.option("--trials", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--first", default=1, show_default=True, help="The first trial's number, or seed.")
@click.option("--jobs", type=click.IntRange(1), default=2, show_default=True)
@click.option("--store", "stores", type=click.Choice(STORES), multiple=True, default=STORES)
@click.option("--only", multiple=True, metavar="WORD", help="Experiments with this in their title.")
@click.option("--postgres", envvar="EVODB_TEST_POSTGRES_URL", help="[default: a throwaway server]")
def main(
    trials: int,
    first: int,
    jobs: int,
    stores: tuple[str, ...],
    only: tuple[str, ...],
    postgres: str | None,
) -> None:
    chosen = [each for each in EXPERIMENTS if any(word in each.title for word in only or [""])]
    if not chosen:
        raise click.UsageError("No experiment has such a title.")
    started, landed, failures, amcheck = time.monotonic(), Counter[str](), 0, False
    with ExitStack() as stack:
        if "postgres" in stores:
            if not postgres:
                if not (binaries := installed_binaries()):
                    raise click.UsageError("Postgres is not installed; see --postgres and --store")
                postgres = stack.enter_context(PostgresServer(binaries)).url
            amcheck = checks.install_amcheck(stack.enter_context(empty_schema(postgres)))
        # The stores shift with each round of the experiments, so every pair comes in turn.
        plans = [
            Plan(
                number=number,
                experiment=chosen[number % len(chosen)],
                store=stores[sum(divmod(number, len(chosen))) % len(stores)],
                server=postgres,
                amcheck=amcheck,
            )
            for number in range(first, first + trials)
        ]
        pool = ProcessPoolExecutor(jobs, get_context("fork"))
        stack.callback(pool.shutdown, cancel_futures=True)
        for outcome in pool.map(carry_out, plans):
            landed += outcome.landed
            if outcome.failure:
                failures += 1
                print(outcome.failure, file=sys.stderr)
    print_counts("Trials by experiment", Counter(plan.experiment.title for plan in plans))
    print_counts("Trials by store", Counter(plan.store for plan in plans))
    print_counts("Faults that landed, in the trials that passed", landed)
    if "postgres" in stores:
        print(f"Postgres was {'' if amcheck else 'NOT '}checked with amcheck.")
    seconds = time.monotonic() - started
    print(f"{trials - failures:,} of {trials:,} trials passed in {seconds:.0f} s.")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
