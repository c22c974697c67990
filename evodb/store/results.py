"""From rows back to results, with all that each attempt left."""

from collections.abc import Iterator

import numpy as np

from evodb.events import Detail, Results
from evodb.store import history, leavings
from evodb.store.attempts import StoredAttempts
from evodb.store.reader import Reader

_STRETCH = 20_000  # individuals


def stored_results(
    reader: Reader, first_id: int = 1, until: int | None = None
) -> Iterator[Results]:
    """The last attempt at each individual, in groups, in the order of ids. They are those under
    the fitness of the generation `until`, as far as that generation; by default, all so far."""
    first = reader.scored_from(until)
    last = reader.record.generation + 1 if until is None else until
    for low in range(first_id, history.last_born(reader) + 1, _STRETCH):
        high = low + _STRETCH - 1
        by_generation = StoredAttempts(reader, low, high).latest()
        generations = [
            each for each in sorted(by_generation, reverse=True) if first <= each <= last
        ]
        if not generations:
            continue
        parts = [by_generation[each] for each in generations]
        ids, rows = np.unique(np.concatenate([part.ids for part in parts]), return_index=True)
        statuses = np.concatenate([part.statuses for part in parts])[rows]
        scores = np.concatenate([part.scores for part in parts])[rows]
        when = np.repeat(generations, [len(part.ids) for part in parts])[rows]
        scored_in = dict(zip(ids.tolist(), when.tolist(), strict=True))
        results = Results(ids, statuses, scores, np.zeros(len(ids)))
        for id, generation, _, message in leavings.messages(reader, low, high):
            if generation == scored_in.get(id):
                results.messages[id] = message
        for id, generation, name, value in leavings.measurements(reader, low, high):
            if generation == scored_in.get(id):
                results.measurements.append((id, name, value))
        for id, generation, *detail in leavings.details(reader, low, high):
            if generation == scored_in.get(id):
                results.details.append(Detail(id, *detail))
        yield results
