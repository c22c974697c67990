"""A run's history through the public SQL names, without timings, attempts or cache hits."""

from typing import Any

import evodb
from evodb.store.database import Location

_QUERIES = {
    "individuals": "id, generation, genome, fitness",
    "parents": "child_id, parent_id",
    "operations": "individual_id, step, operator, partner_id, start, stop, target, data",
    "population": "generation, individual_id",
    "generations": "generation, best_id, best_fitness, mean_fitness, diversity",
    "mutations": "individual_id, locus, coding",
    "activations": "mutated_id, locus, expressed_id, expressed_locus, operator",
}


History = dict[str, list[tuple[Any, ...]]]


def history(db: Location, run: str | int | None = None) -> History:
    with evodb.open(db) as store:
        run_id = store.run(run).id
        return {
            view: list(
                store.stream_sql(
                    f"select {columns} from {view} where run_id = {run_id} order by 1, 2"
                )[1]
            )
            for view, columns in _QUERIES.items()
        }
