"""Start, resume and fork: each makes a run ready, and returns its driver."""

import logging
import secrets
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from evodb.config.request import Request
from evodb.engine import changes
from evodb.engine.driver import Driver, Observer
from evodb.engine.experiment import Experiment
from evodb.engine.registry import adopt, register, versions
from evodb.engine.replay import replay
from evodb.errors import EvodbError
from evodb.events import Status
from evodb.gep.chromosome import GEP
from evodb.gep.notation import text
from evodb.settings import Tree, differences, plain
from evodb.store import transfer
from evodb.store.database import Database
from evodb.store.reader import Reader
from evodb.store.runs import HIDDEN, RunRecord, check_name, claim, find_run, list_runs
from evodb.store.writer import state_rows, summarise
from evodb.usercode.fingerprint import SEARCH_CODE, TABLE_LABEL, listing

log = logging.getLogger("evodb")

# Settings under which a stored score would be another, or would rank otherwise.
_SCORING = ("problem.", "evolution.size_pressure", "evolution.pole_penalty")
_NOT_SCORING = ("problem.tune_constants", "problem.batch", "problem.deterministic")


def plan(request: Request) -> Experiment:
    """Check everything that can be checked before a database is touched."""
    experiment = Experiment({"seed": secrets.randbits(31)} | request.file, request)
    check_name(experiment.settings.name or "")
    if table := experiment.table:
        for note in table.train.notes + (table.test.notes if table.test else []):
            log.info("%s", note)
    return experiment


def amended(experiment: Experiment, overrides: Tree) -> Experiment:
    request = replace(experiment.request, overrides=experiment.request.overrides | overrides)
    return Experiment(experiment.tree, request, experiment.table)


def repeats(database: Database, first: Experiment, count: int) -> Iterator[Experiment]:
    """The same experiment under consecutive seeds, named NAME.1, NAME.2 and so on."""
    name, seed = first.settings.name, first.settings.seed
    if name is None:
        name = f"run-{1 + (database.value('select max(id) from run_records') or 0)}"
    elif first.request.given("seed") is None:  # a requeued job goes on with the seeds that it had
        seed = next(
            (each.seed for each in list_runs(database, "where name = ?", f"{name}.1")), seed
        )
    for number in range(count):
        yield amended(first, {"seed": seed + number, "name": f"{name}.{number + 1}"})


def start(database: Database, experiment: Experiment, observer: Observer | None = None) -> Driver:
    """A new run; or, if its name is taken by the same experiment, that run."""
    transfer.sweep(database)
    name, evolution = experiment.settings.name, experiment.settings.evolution
    if evolution.start_from is not None:
        best = _best_of(Reader(database, find_run(database, evolution.start_from)), experiment)
        experiment = amended(experiment, {"evolution.start": [*evolution.start, best]})
    if name and list_runs(database, "where name = ?", name):
        return _restart(database, claim(database, name), experiment, observer)
    record = RunRecord(0, name or "", experiment.settings.seed, {})
    adopt(record, experiment)

    def create() -> None:
        record.insert(database)
        register(database, record, experiment, rescore=True)
        record.note(database, "started", versions())

    database.transact(create)
    try:
        return Driver(experiment, Reader(database, record), observer)
    except BaseException:
        transfer.erase(database, record.id)
        raise


def _best_of(source: Reader, experiment: Experiment) -> object:
    if source.record.best_id is None:
        raise EvodbError(f"run {source.record.name!r} has no best individual to start from")
    best = source.genomes([source.record.best_id])[0]
    if isinstance(source.genome, GEP) and source.settings.genome != experiment.settings.genome:
        return text(source.genome.expression(best))
    return source.genome.listed(best)


def _restart(
    database: Database, record: RunRecord, experiment: Experiment, observer: Observer | None
) -> Driver:
    reader = Reader(database, record)
    if experiment.request.given("seed") is None:
        experiment = amended(experiment, {"seed": record.seed})
    if changed := changes.changed_settings(record.settings, experiment.tree):
        # The job that first made the run may come round again after it was extended.
        if changes.changed_settings(plain(reader.rules().ranking.settings), experiment.tree):
            raise EvodbError(
                f"run {record.name!r} exists with other settings ({listing(changed)}); "
                "use `resume` to extend it, `fork` to change it, or another name"
            )
        stop = {f"stop.{key}": value for key, value in record.settings["stop"].items()}
        experiment = amended(experiment, {k: v for k, v in stop.items() if k in changed})
    return _carry_on(reader, experiment, False, observer)


def resume(
    database: Database,
    run: str | int | None,
    request: Request,
    accept_changes: bool = False,
    observer: Observer | None = None,
) -> Driver:
    record = claim(database, run)
    reader = Reader(database, record)
    ended_by = record.reason if record.status == "finished" else None
    experiment = changes.continued(reader, request, record.seconds, ended_by)
    changed = changes.changed_settings(record.settings, experiment.tree)
    if changed := [key for key in changed if not key.startswith("stop.")]:
        raise changes.refuse_changes(record, "settings", changed)
    return _carry_on(reader, experiment, accept_changes, observer)


def _carry_on(
    reader: Reader, experiment: Experiment, accept: bool, observer: Observer | None
) -> Driver:
    record = reader.record
    notes = [("resumed", versions())]
    comparison = changes.compare_code(record, experiment)
    if edited := comparison.changed:
        if TABLE_LABEL in edited:  # the run keeps its rows, and they must stay true
            raise changes.refuse_changes(record, "data", [TABLE_LABEL])
        # Until something has a score, a mended function spoils nothing.
        sql = f"select 1 from attempts where run_id = ? and status < {Status.INVALID:d} limit 1"
        if not accept and reader.rows(sql):
            raise changes.refuse_changes(
                record, "code or data", edited, ", or --accept-changes if it is harmless"
            )
        notes.append(("edit accepted", ", ".join(edited)))
    stops = ({"stop": tree["stop"]} for tree in (record.settings, experiment.tree))
    if rules := differences(*stops):
        notes.append(("stop rule changed", ", ".join(f"{key} = {rules[key]}" for key in rules)))
    notes += comparison.announce()
    adopt(record, experiment)
    record.fingerprint = comparison.stored
    driver = Driver(experiment, reader, observer)
    driver.notes = notes
    return driver


def fork(
    database: Database,
    run: str | int | None,
    generation: int,
    request: Request,
    observer: Observer | None = None,
    progress: transfer.Progress | None = None,
) -> Driver:
    """A new run that owns a copy of the history up to `generation`."""
    transfer.sweep(database)
    source = Reader(database, find_run(database, run))
    source.members(generation)  # refuses a generation that the run has not
    sql = "select seconds from rounds where run_id = ? and generation = ? and kept = 1"
    seconds = source.rows(sql, generation)[0][0]
    experiment = changes.continued(source, request, seconds, None)
    changed = changes.changed_settings(source.record.settings, experiment.tree)
    if shape := [key for key in changed if key.startswith("genome.") and key != "genome.weights"]:
        raise EvodbError(f"a fork keeps the genome ({listing(shape)}); see evolution.start_from")
    rescore = (
        any(key.startswith(_SCORING) and key not in _NOT_SCORING for key in changed)
        or any(
            not label.startswith(SEARCH_CODE)
            for label in changes.changed_code(source.record, experiment)
        )
        or generation < source.scored_from()
        or request.overrides.get("problem.test") is not None
    )
    name = request.overrides.get("name", "")
    record = RunRecord(0, name, 0, {}, source.record.file_settings, status=HIDDEN, seconds=seconds)
    record.forked_from, record.forked_at = source.record.name, generation
    adopt(record, experiment)
    database.transact(partial(record.insert, database))
    try:
        source.progress = progress or source.progress
        state = replay(source, generation).state
        summarise(record, state)
        conditions = _inherited(generation, state.next_id)
        transfer.copy_rows(database, source.record.id, database, record.id, conditions, progress)

        def finish() -> None:
            find_run(database, source.record.id)  # it must not have been deleted meanwhile
            database.append(record.id, state_rows(state))
            register(database, record, experiment, rescore)
            record.status = "interrupted"
            record.save(database)
            record.note(database, "forked", f"from {record.forked_from}; {versions()}")

        database.transact(finish)
        return Driver(experiment, Reader(database, record), observer)
    except BaseException:
        transfer.erase(database, record.id)
        raise


def _inherited(generation: int, next_id: int) -> dict[str, str]:
    """Which rows of each table a fork takes over."""
    by_generation = ["regimes", "datasets", "steps", "births", "attempts", "messages", "returns"]
    by_generation += ["further_objectives", "measurements", "rounds", "fronts"]
    by_id = {"edits": "individual_id", "mutated_loci": "individual_id"}
    by_id |= {"further_parents": "child_id", "woken_loci": "expressed_id"}
    return (
        dict.fromkeys(by_generation, f"generation <= {generation}")
        | {table: f"{key} < {next_id}" for table, key in by_id.items()}
        | {"stays": f"exited <= {generation}", "symbols": "1 = 1"}
    )
