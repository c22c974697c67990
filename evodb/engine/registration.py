"""Writes down what a run is, when it starts, resumes or forks."""

from evodb.config.experiment import Experiment
from evodb.store import description
from evodb.store.columns import Tables
from evodb.store.layouts import layout_rows
from evodb.store.reader import Rules
from evodb.store.runs import DIED, RunRecord, RunStatus
from evodb.usercode.fingerprint import Comparison


def adopt(record: RunRecord, experiment: Experiment) -> None:
    """Make the record say what the experiment is now."""
    record.settings, record.seed = experiment.tree, experiment.settings.seed
    record.file_settings = experiment.request.file or record.file_settings
    record.fingerprint = experiment.fingerprint.stored()


def compare_code(record: RunRecord, experiment: Experiment) -> Comparison:
    """How the user's code and data differ from what the run knew."""
    killed = record.status == RunStatus.RUNNING or record.reason == DIED
    return experiment.fingerprint.compare(record.fingerprint, record.heartbeat, killed)


def changed_code(record: RunRecord, experiment: Experiment) -> list[str]:
    """The labels of what has changed. The user is told of what could not be compared."""
    comparison = compare_code(record, experiment)
    comparison.announce()
    return comparison.changed


def description_rows(
    experiment: Experiment, generation: int, first_step: int, rescore: bool
) -> Tables:
    """The rules that hold from this generation on. `rescore`: the fitness is new."""
    datasets = experiment.problem.datasets()
    recipe = datasets["train"].columns if datasets else None
    rules = Rules(generation, experiment.problem.ranking(), rescore, recipe)
    steps = list(experiment.steps(first_step).values())
    rows = description.rules_rows(rules, experiment.tree, steps)
    if generation == 0:
        rows |= description.symbol_rows(experiment.genome) | layout_rows(experiment.genome)
    if rescore:
        rows |= description.dataset_rows(generation, datasets)
    return rows
