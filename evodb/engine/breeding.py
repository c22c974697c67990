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
        seeds=_new_seeds(experiment, reader, state),
        imported=imported,
        repair=experiment.repair,
        seen=Seen.in_run(reader, state.next_id) if evolution.distinct else None,
        pending=PendingBroods.stored(reader, state),
    )


def _new_seeds(experiment: Experiment, reader: Reader, state: State) -> Array:
    """Those that the history does not have yet. A fork's history has those of its source."""
    begun = [rules for rules in reader.all_rules if rules.generation <= state.generation]
    return experiment.seeds(
        without=(seed for rules in begun for seed in rules.ranking.settings.evolution.start)
    )
