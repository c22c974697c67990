"""Which runs are repeats of one experiment, and what keeps experiments from being compared."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from xxhash import xxh3_64_hexdigest

from evodb.config.dotted import flattened
from evodb.errors import EvodbError, spelled
from evodb.settings import Tree, parse_settings, plain
from evodb.store.database import Database
from evodb.store.runs import RunRecord, RunStatus, find_run, list_runs
lazy from evodb.usercode.fingerprint import SEARCH_CODE

Groups = dict[str, list[RunRecord]]

_FITNESS_KEYS = ("direction", "fitness", "classify", "threshold")


def _family(record: RunRecord) -> str:
    """The name that --repeat was given."""
    return re.sub(r"(?<=.)\.[0-9]+\Z", "", record.name)


def _vary(values: Iterable[Any]) -> bool:
    remaining = iter(values)
    first = next(remaining, None)
    return any(value != first for value in remaining)


def _digest(record: RunRecord, skip: str | tuple[()] = ()) -> str:
    known = record.fingerprint.items()
    digests = sorted(accepted[0] for label, accepted in known if not label.startswith(skip))
    return xxh3_64_hexdigest(" ".join(filter(None, digests)).encode())[:8]


def _recipe(record: RunRecord) -> Tree:
    """All that makes an experiment. Functions that are given in Python differ only by digest."""
    settings = dict(flattened(plain(parse_settings(record.settings))))  # with any later keys
    del settings["seed"], settings["name"]
    return settings | {"forked_at": record.forked_at, "fingerprint": _digest(record)}


def by_settings(database: Database) -> Groups:
    """All runs, with those together that are equal but for seed and name."""
    alike = defaultdict(list)
    for record in list_runs(database):
        key = json.dumps([_recipe(record), list(record.settings["operators"])], sort_keys=True)
        alike[key].append(record)
    if not alike:
        raise EvodbError(f"{database.label} has no runs")
    spread = Counter(name for runs in alike.values() for name in set(map(_family, runs)))

    def title(runs: list[RunRecord]) -> str:
        whole = (len(runs) > 1 and spread[_family(run)] == 1 for run in runs)
        names = (_family(run) if fits else run.name for run, fits in zip(runs, whole, strict=True))
        first, *others = dict.fromkeys(names)
        return first + (f" and {len(others)} more" if others else "")

    return _by_title([(title(runs), runs) for runs in alike.values()])


def by_name(database: Database, names: Sequence[str | int]) -> Groups:
    """For each name, the repeats NAME.1, NAME.2 and so on, or else the run of that name or id."""
    records, titled = list_runs(database), []
    for name in names:
        repeats = [each for each in records if _family(each) == name != each.name]
        runs = repeats or [find_run(database, name)]
        titled.append((str(name) if repeats else runs[0].name, runs))
    return _by_title(titled)


def _by_title(titled: list[tuple[str, list[RunRecord]]]) -> Groups:
    """A run x gets its id in its title if the repeats x.1, x.2 and so on are there too."""
    groups = {}
    for title, runs in titled:
        is_shared = any(other == title and theirs != runs for other, theirs in titled)
        needs_id = is_shared and runs[0].name == title
        groups[f"{title} (id {runs[0].id})" if needs_id else title] = runs
    return groups


def differing_settings(groups: Groups) -> list[Tree]:
    """For each group, its value of each setting in which any two runs differ."""
    everyone = [record for runs in groups.values() for record in runs]
    shared = set.intersection(*(set(record.settings["operators"]) for record in everyone))
    recipes = {
        record.id: _recipe(record)
        | {"operator_order": [name for name in record.settings["operators"] if name in shared]}
        for record in everyone
    }
    keys = dict.fromkeys(key for recipe in recipes.values() for key in recipe)
    differing = [key for key in keys if _vary(each.get(key) for each in recipes.values())]

    def value(runs: list[RunRecord], key: str) -> Any:
        values = [recipes[record.id].get(key) for record in runs]
        return "(varies)" if _vary(values) else values[0]

    return [{key: value(runs, key) for key in differing} for runs in groups.values()]


def _fitness_differences(records: list[RunRecord]) -> Iterator[str]:
    for key in _FITNESS_KEYS:
        if _vary(record.settings["problem"][key] for record in records):
            yield f"problem.{key}"
    # Any GEP genome makes a formula, but another vector is as a rule another problem.
    genomes = (record.settings["genome"] for record in records)
    if _vary(genome["kind"] == "gep" or genome for genome in genomes):
        yield "the genome"
    if _vary(map(_digest, records)) and _vary(_digest(each, SEARCH_CODE) for each in records):
        yield "the fitness's code or data"


def doubts(groups: Groups) -> Iterator[str]:
    """Reasons not to take the figures at face value."""
    everyone = [record for runs in groups.values() for record in runs]
    if causes := list(_fitness_differences(everyone)):
        yield f"Fitness is not comparable between these runs: they differ in {', '.join(causes)}."
    directions = (record.settings["problem"]["direction"] for record in everyone)
    if any(isinstance(each, list) and len(each) > 1 for each in directions):
        remedy = spelled("run.hypervolume()")
        yield f"Only the first objective is compared; {remedy} gives hypervolumes."
    for name, runs in groups.items():
        if _vary(map(_recipe, runs)):
            yield f"The runs of {name} do not all have the same settings."
        elif len({record.seed for record in runs}) < len(runs):
            yield f"Some runs of {name} share a seed, so its intervals are too narrow."
        if unfinished := sum(record.status != RunStatus.FINISHED for record in runs):
            yield f"{name}: {unfinished} of {len(runs)} have not finished, and count as they stand."
