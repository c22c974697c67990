"""A fork: a new run that owns a copy of another's history, and goes on under other rules."""

import logging
from functools import partial

from evodb.config import changes
from evodb.config.building import amended
from evodb.config.changes import Changes
from evodb.config.experiment import Experiment
from evodb.config.request import Request
from evodb.config.reuse import Translation
from evodb.engine import lifecycle
from evodb.engine.driver import Driver
from evodb.engine.registration import adopt, compare_code, description_rows
from evodb.errors import listing, require
from evodb.recording import platform
from evodb.recording.replay import ReplayedRound, replay
from evodb.state import Memory, State
from evodb.store import summaries, transfer
from evodb.store.database import Database
from evodb.store.files import RunFiles
from evodb.store.reader import OnProgress, Reader, unwatched
from evodb.store.rows import state_rows
from evodb.store.runs import Note, RunRecord, RunStatus, find_run
from evodb.strategies.decisions import REPAIR, has_memory, observed, stored_form
from evodb.strategies.generation import Children, Generation
from evodb.strategies.novelty import NOVELTY
from evodb.text import storable
from evodb.usercode.fingerprint import SEARCH_CODE


def fork(
    database: Database,
    run: str | int | None,
    generation: int,
    request: Request,
    progress: OnProgress = unwatched,
) -> Driver:
    """The driver of a new run, whose history up to `generation` is that of `run`."""
    transfer.sweep(database)
    source = Reader(database, find_run(database, run))
    source.progress = progress
    source.require_generation(generation)
    seconds = summaries.seconds_at(source, generation)
    experiment = changes.continued(source, request, seconds, forking=True)
    # A file still names the run that the source began from, and that alone asks for nothing new.
    named = request.given("evolution.start_from")
    is_new = (
        "evolution.start_from" in request.overrides or named != source.settings.evolution.start_from
    )
    if named is not None and is_new:
        experiment = lifecycle.with_start_from(database, experiment)
    changed = Changes.between(source.record.settings, experiment.tree)
    rescore = _has_new_fitness(source, experiment, changed, generation)
    record = RunRecord(
        name=request.overrides.get("name", ""),
        file_settings=source.record.file_settings,
        forked_from=source.record.name,
        forked_at=generation,
    )
    if changed.of_genome:
        experiment = _in_new_space(source, experiment, generation, rescore)
        return lifecycle.create(database, record, experiment)
    require(not changed.of_reuse, "a fork imports nothing; give `reuse` to a new run")
    experiment.seeds(without=source.settings.evolution.start)  # a misfit is refused before copying
    record.status, record.seconds = RunStatus.HIDDEN, seconds
    adopt(record, experiment)
    database.transact(partial(record.insert, database))
    files = RunFiles(database, record)
    try:
        state = _state_at(source, generation, experiment, rescore)
        record.summarise(state)
        first_step = 1 + summaries.last_step(source, generation)
        rows = state_rows(state) | description_rows(experiment, generation + 1, first_step, rescore)
        notes = RunFiles(database, source.record).copy_to(files, request.folder, generation)

        def show() -> None:
            find_run(database, source.record.id)  # it must not have been deleted meanwhile
            record.status = RunStatus.INTERRUPTED
            detail = f"from {record.forked_from}; {platform.description()}"
            record.save(database, rows, [Note(platform.FORKED, detail), *notes])

        transfer.copy_history(database, source.record.id, record, show, progress)
        return Driver(experiment, Reader(database, record))
    except BaseException:
        files.remove()
        transfer.erase(database, record.id)
        raise


def _in_new_space(
    source: Reader, experiment: Experiment, generation: int, has_new_fitness: bool
) -> Experiment:
    """Stored genomes mean nothing under another encoding, so this fork starts a history of its
    own: from the source's evaluations if their scores hold, and else from its population."""
    genome, evolution = experiment.genome, experiment.settings.evolution
    require(
        "gep" not in (genome.kind, source.genome.kind),
        "a fork keeps the shape of a chromosome; see evolution.start_from",
    )
    translation = Translation(genome, evolution.assume, source.genome)
    seeds = [each for each in evolution.start if each not in source.settings.evolution.start]
    reuse: int | None = source.record.id
    # A new gene needs new code, and to say what it used to be is to vouch for the old scores.
    if (genes := translation.unexplained()) or (has_new_fitness and not evolution.assume):
        members = source.genomes(source.members(generation))
        rows = (translation.completed(source.genome.parameters(row)) for row in members)
        seeds, reuse = [*seeds, *(genome.listed(row) for row in rows if row is not None)], None
        reason = (
            f"`assume` has no value for {listing(genes)}" if genes else "the fitness has changed"
        )
        notice = "No earlier score is known to hold, since %s. The population is scored again."
        logging.getLogger("evodb").warning(notice, reason)
    return amended(experiment, evolution={"start": seeds, "start_from": None, "reuse": reuse})


def _has_new_fitness(
    source: Reader, experiment: Experiment, changed: Changes, generation: int
) -> bool:
    comparison = compare_code(source.record, experiment)
    edited = comparison.changed + comparison.doubtful  # scoring again settles any doubt
    return (
        bool(changed.of_scoring)
        or any(not label.startswith(SEARCH_CODE) for label in edited)
        or generation < source.scored_from()
        or changes.holds_out_anew(experiment.request)
    )


def _state_at(source: Reader, generation: int, experiment: Experiment, rescore: bool) -> State:
    """The source's state then. The strategy's memory is learnt again from the record."""
    strategy = experiment.strategy
    if not has_memory(strategy) or (rescore and not strategy.observes_everything):
        return replay(source, generation).state
    learner = _Learner(source, experiment)
    state = replay(source, generation, learner.visit, annotated=True).state
    state.memory = learner.memory
    return state


class _Learner:
    """Shows a strategy the generations that it made. Any other generation makes it forget."""

    def __init__(self, source: Reader, experiment: Experiment) -> None:
        self.source, self.experiment = source, experiment
        self.memory: Memory = {}
        # A strategy is known by its steps, however it was named and whatever its parameters are.
        steps = {NOVELTY, REPAIR, *map(storable, experiment.strategy.step_effects())}
        self.its_own = {
            rules.generation
            for rules in source.all_rules
            if {NOVELTY, REPAIR, *summaries.step_names(source, rules.generation)} == steps
        }

    def visit(self, replayed: ReplayedRound) -> None:
        builder, experiment = replayed.builder, self.experiment
        rules = self.source.rules(builder.brood.generation)
        strategy, begun = experiment.strategy, builder.size and builder.brood.generation
        if rules.is_asynchronous or len(builder.state.pending):
            self.memory = {}  # its arrivals are not its brood, so the strategy starts from members
            return
        if not strategy.observes_everything:
            if not (begun and rules.generation in self.its_own):
                self.memory = {}
                return
            if builder.founded:
                self.memory = stored_form(strategy.kept_over_restart(self.memory))
                return
        state = builder.state.copy()
        state.memory = self.memory
        acted = (self.source.steps[each.step] for each in builder.brood.operations)
        steps = {step.operator: step for step in acted if step.operator not in (NOVELTY, REPAIR)}
        generation = Generation(experiment.genome, rules.ranking, state, steps)
        children = Children(generation, builder.brood, replayed.latest)
        self.memory = observed(experiment.strategy, generation, children)
