"""Start and resume: each makes a run ready, and returns its driver."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from evodb.arrays import NO_INTS
from evodb.config import changes
from evodb.config.building import amended, new_experiment
from evodb.config.changes import Changes
from evodb.config.experiment import Experiment
from evodb.config.request import Request
from evodb.engine.calls import EDIT_ACCEPTED
from evodb.engine.driver import Driver
from evodb.engine.registration import adopt, compare_code, description_rows
from evodb.errors import EvodbError, listing, spelled
from evodb.recording import platform
from evodb.settings import is_own, plain, split_named
from evodb.store import summaries, transfer
from evodb.store.attempts import StoredAttempts
from evodb.store.database import Database
from evodb.store.fronts import whole_front
from evodb.store.reader import Reader
from evodb.store.runs import Note, RunRecord, RunStatus, claim, find_run, has_run, next_run_id
from evodb.store.weights import unpacked_weights
from evodb.text import storable
from evodb.usercode.fingerprint import TABLE_LABEL

_MOST_SEEDS = 1000  # from a front; a larger one is thinned


def repeats(database: Database, first: Experiment, count: int) -> Iterator[Experiment]:
    """The same experiment under consecutive seeds, named NAME.1, NAME.2 and so on."""
    name, seed = first.settings.name, first.settings.seed
    if name is None:
        name = f"run-{next_run_id(database)}"
    elif not first.request.has_seed and has_run(database, f"{name}.1"):
        seed = find_run(database, f"{name}.1").seed  # a requeued job keeps the seeds that it had
    for number in range(count):
        yield amended(first, seed=seed + number, name=f"{name}.{number + 1}")


def start(
    database: Database,
    experiment: Experiment,
    accept_changes: bool = False,
) -> Driver:
    """A new run; or, if its name is taken by the same experiment, that run."""
    transfer.sweep(database)
    name = experiment.settings.name
    if name and has_run(database, name):
        experiment = _as_chosen_before(Reader.of(database, name), experiment)
    experiment = with_start_from(database, experiment)
    if name and has_run(database, name):
        reader = Reader(database, claim(database, name))
        return _start_again(reader, experiment, accept_changes)
    return create(database, RunRecord(name=name or ""), experiment)


def create(database: Database, record: RunRecord, experiment: Experiment) -> Driver:
    evolution = experiment.settings.evolution
    if evolution.chosen:
        notice = "Chose the strategy %s, with a population of %d."
        strategy, _ = split_named(evolution.strategy)
        logging.getLogger("evodb").info(notice, strategy, evolution.population)
    adopt(record, experiment)
    rows = description_rows(experiment, generation=0, first_step=1, rescore=True)

    def insert() -> None:
        record.insert(database)
        record.save(database, rows, [Note(platform.STARTED, platform.description())])

    database.transact(insert)
    try:
        return Driver(experiment, Reader(database, record))
    except BaseException:
        transfer.erase(database, record.id)
        raise


def _as_chosen_before(reader: Reader, experiment: Experiment) -> Experiment:
    """Where the search is left to `auto`, a run that exists goes on with the one that it has."""
    chosen, stored = experiment.settings.evolution.chosen, plain(reader.settings.evolution)
    if all(stored[key] == experiment.tree["evolution"][key] for key in chosen):
        return experiment
    kept = {f"evolution.{key}": stored[key] for key in chosen if not is_own(stored[key])}
    return new_experiment(
        replace(experiment.request, overrides=experiment.request.overrides | kept)
    )


def with_start_from(database: Database, experiment: Experiment) -> Experiment:
    """With the best of the run that `start_from` names, or its whole front, among the seeds."""
    evolution = experiment.settings.evolution
    if evolution.start_from is None:
        return experiment
    source = experiment.request.start_from or Reader.of(database, evolution.start_from)
    name, best = source.record.name, source.record.best_id
    if best is None:
        raise EvodbError(f"run {name!r} has no best individual to start from")
    several = len(source.rules().ranking.signs) > 1
    front = whole_front(source) if several else NO_INTS
    ids = [best, *front[:: len(front) // _MOST_SEEDS + 1].tolist()]
    try:
        seeds = {repr(seed): seed for seed in (_seed(source, id, experiment) for id in ids)}
    except EvodbError as error:
        raise EvodbError(f"the best of run {name!r} does not fit: {error}") from None
    return amended(experiment, evolution={"start": [*evolution.start, *seeds.values()]})


def _seed(source: Reader, individual: int, experiment: Experiment) -> object:
    weights: list[float] = []
    if source.settings.problem.scaling:
        attempts = StoredAttempts(source, individual, individual)
        weights = unpacked_weights(attempts.columns["weights"].take(slice(-1, None)))[0].tolist()
    (genome,), scaled = source.genomes([individual]), experiment.settings.problem.scaling
    return experiment.genome.seed_from(source.genome, genome, weights, scaled)


def _start_again(reader: Reader, experiment: Experiment, accept_changes: bool) -> Driver:
    record = reader.record
    if not experiment.request.has_seed:
        experiment = amended(experiment, seed=record.seed)
    if changed := Changes.between(record.settings, experiment.tree).keys:
        # The job that first made the run may come round again after it was extended.
        if Changes.between(plain(reader.rules().ranking.settings), experiment.tree).keys:
            raise EvodbError(
                f"run {record.name!r} exists with other settings ({listing(changed)}); "
                "use `resume` to extend it, `fork` to change it, or another name"
            )
        extension = Changes.between(experiment.tree, record.settings).stop_rules
        experiment = amended(experiment, stop=extension)
    return _carry_on(reader, experiment, accept_changes)


def resume(
    database: Database,
    run: str | int | None,
    request: Request,
    accept_changes: bool = False,
) -> Driver:
    record = claim(database, run)
    reader = Reader(database, record)
    if reader.rules().is_recorded:
        raise EvodbError(
            f"run {record.name!r} records an optimiser of yours; run that script again, or fork it"
        )
    ended_by = record.reason if record.status == RunStatus.FINISHED else None
    experiment = changes.continued(reader, request, record.seconds, ended_by)
    if changed := Changes.between(record.settings, experiment.tree).of_search:
        raise _refusal(record, "settings", changed)
    return _carry_on(reader, experiment, accept_changes)


def _carry_on(reader: Reader, experiment: Experiment, accept_changes: bool) -> Driver:
    record = reader.record
    notes = [Note(platform.RESUMED, platform.description())]
    comparison = compare_code(record, experiment)
    if edited := comparison.changed:
        if TABLE_LABEL in edited:  # the run keeps its rows, and they must stay true
            raise _refusal(record, "data", [TABLE_LABEL])
        # Until something has a score, a mended function spoils nothing.
        if not accept_changes and summaries.has_any_score(reader):
            remedy = f", or {spelled('accept_changes=True')} if it is harmless"
            if (python := platform.last_python(reader)) not in (None, platform.python()):
                remedy += f" (on Python {python} its code had other bytecode, even if unedited)"
            raise _refusal(record, "code or data", edited, remedy)
        notes.append(Note(EDIT_ACCEPTED, ", ".join(edited)))
    steps = summaries.step_names(reader, reader.rules().generation)
    expected = list(map(storable, experiment.steps(first_number=1)))
    if steps != expected and not reader.rules().is_recorded:
        raise _refusal(record, "steps", steps)
    if rules := changes.stop_rule_changes(record.settings, experiment.tree):
        notes.append(Note("stop rule changed", rules))
    if (before := platform.last_cpu(reader)) not in (None, platform.cpu()):
        notes.append(Note("CPU changed", f"from {before} to {platform.cpu()}"))
        logging.getLogger("evodb").warning(
            "Run %r moves to another CPU (%s), which may round otherwise. Its record stays valid, "
            "but from here it may differ from a run that stayed on one machine.",
            record.name,
            notes[-1].detail,
        )
    notes += map(Note._make, comparison.announce())
    adopt(record, experiment)
    record.fingerprint = comparison.stored
    return Driver(experiment, Reader(reader.database, record), notes)


def _refusal(record: RunRecord, kind: str, what: list[str], remedy: str = "") -> EvodbError:
    return EvodbError(
        f"run {record.name!r} was made with other {kind} "
        f"({listing(what)}); use `fork` to go on with the change{remedy}"
    )
