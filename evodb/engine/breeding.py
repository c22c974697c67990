"""Gathers what a driver breeds with, from the experiment and the record."""

from evodb.arrays import Array
from evodb.config import reuse
from evodb.config.experiment import Experiment
from evodb.recording.pending import PendingBroods
from evodb.state import State
from evodb.store import history, summaries
from evodb.store.reader import Reader
from evodb.strategies.decisions import Breeding
from evodb.strategies.seen import Seen


def breeding_of(experiment: Experiment, reader: Reader, state: State) -> Breeding:
    rules, evolution = reader.rules(), experiment.settings.evolution
    imported = None
    if evolution.reuse is not None and not history.last_born(reader):
        imported = reuse.imported(experiment, reader.database, until=reader.record.forked_at)
    return Breeding(
        strategy=experiment.strategy,
        genome=experiment.genome,
        rules=rules,
        steps=experiment.steps(1 + summaries.last_step(reader, rules.generation - 1)),
        seeds=_new_seeds(experiment, reader),
        imported=imported,
        repair=experiment.repair,
        seen=Seen.in_run(reader, state.next_id) if evolution.distinct else None,
        pending=PendingBroods.stored(reader, state),
    )


def _new_seeds(experiment: Experiment, reader: Reader) -> Array:
    """A fork does not take in again those that its history has."""
    *inherited, _ = reader.all_rules
    had = {repr(each) for rules in inherited for each in rules.ranking.settings.evolution.start}
    start = experiment.settings.evolution.start
    return experiment.seeds[[row for row, each in enumerate(start) if repr(each) not in had]]
