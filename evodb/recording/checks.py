"""What replay holds the stored rows against. Each check raises DamageError."""

from dataclasses import replace
from typing import Any

import numpy as np

from evodb.arrays import first_true
from evodb.errors import DamageError
from evodb.events import FITNESS, Closing, Round
from evodb.problems.table.data import table_digest
from evodb.recording.fold import CHECKED
from evodb.state import State
from evodb.store import history, rows, schema, seal, summaries
from evodb.store.attempts import scores_as_of
from evodb.store.chunks import read_chunks
from evodb.store.columns import in_order
from evodb.store.description import symbol_rows
from evodb.store.layouts import layout_rows
from evodb.store.reader import Reader
from evodb.store.runs import stored_row
from evodb.store.seal import Seal
from evodb.text import storable
from evodb.usercode.fingerprint import TABLE_LABEL

_SUMS = ("mean_fitness", "diversity")  # these may round otherwise on another machine
_OF_CLOSED_GENERATIONS = (schema.mutated_loci, schema.woken_loci)


def check_round(stored: Round, rebuilt: Round) -> None:
    if stored == rebuilt:
        return
    for place, kind in enumerate(CHECKED):
        part = slice(4 * place, 4 * place + 4)
        if stored.checksum[part] != rebuilt.checksum[part]:
            raise DamageError(stored.generation, None, f"its {kind} do not match their checksum")
    for name in Round._fields:
        old, new = getattr(stored, name), getattr(rebuilt, name)
        summed = name in _SUMS and None not in (old, new)
        if old != new and not (summed and np.isclose(old, new, rtol=1e-12, atol=0)):
            problem = f"its {name} is {old!r}; the events give {new!r}"
            raise DamageError(stored.generation, None, problem)


def check_derived(reader: Reader, closings: list[Closing]) -> None:
    """The rows that the fold derived for consecutive rounds."""
    first, last = closings[0].round, closings[-1].round
    first_ids = np.array([closing.round.first_id for closing in closings])
    faults = []
    for table, expected in rows.closing_rows(closings, reader.genome).items():
        if not reader.database.has(schema.metadata.tables[table]):
            continue
        problem = f"its rows in {table} are not those that the events give"
        if "individual" in schema.metadata.tables[table].info:
            last_id = last.first_id + last.births - 1
            individual = _first_difference(reader, table, expected, first.first_id, last_id)
            if individual is not None:
                closing = closings[first_ids.searchsorted(individual, "right") - 1]
                faults.append(DamageError(closing.round.generation, individual, problem))
        else:
            found = _first_difference(reader, table, expected, first.generation, last.generation)
            if found is not None:
                faults.append(DamageError(found, None, problem))
    if faults:
        raise min(faults, key=lambda fault: fault.generation)


def _first_difference(
    reader: Reader, table: str, expected: dict[str, Any], low: int, high: int
) -> int | None:
    """The key of the first row in which a table differs from what is expected of it."""
    key, second_key, *_ = names = list(expected)
    stored = in_order(history.read(reader, table, names, low, high), key, second_key)
    if table == "stays" and low == 0:
        stored = _with_draws_joined(stored)
    shared = min(len(expected[key]), len(stored[key]))
    # Where a mutation has no constant, 0.1.0 stored 0.
    sides = [(stored[name][:shared], expected[name][:shared]) for name in names]
    differs = np.any([np.nan_to_num(old) != np.nan_to_num(new) for old, new in sides], axis=0)
    row = first_true(differs)
    row = shared if row is None else row
    return min(
        (int(side[key][row]) for side in (expected, stored) if row < len(side[key])), default=None
    )


def _with_draws_joined(stays: dict[str, Any]) -> dict[str, Any]:
    """A commit between two draws of founders cuts in two what is otherwise one range of ids."""
    of_draw = (stays["exited"] == 0) & (stays["entered"] == 0)
    follows = stays["first_id"][1:] == stays["last_id"][:-1] + 1
    cuts = np.flatnonzero(of_draw[:-1] & of_draw[1:] & follows)  # the row before each
    joined = {name: np.delete(column, cuts + 1) for name, column in stays.items()}
    return joined | {"last_id": np.delete(stays["last_id"], cuts)}


def stored_seal(reader: Reader) -> Seal:
    found = Seal.load(reader.database, reader.record.id)
    if not found or (found.first_generation is None and found.digests):
        raise DamageError(0, None, "the run's seal is missing, or was switched off")
    return found


def check_description(reader: Reader, stored: Seal) -> None:
    """What the run is. Its parts must agree with each other, and with the seal if there is one."""
    record, rules = reader.record, reader.rules()
    now, then = reader.settings, rules.ranking.settings
    if not record.seed == now.seed == then.seed:
        raise DamageError(rules.generation, None, "the run's seed was changed")
    if (now.problem.directions, now.genome) != (then.problem.directions, then.genome):
        raise DamageError(rules.generation, None, "the run's direction or genome was changed")
    for each in reader.all_rules:
        operators = list(map(storable, each.ranking.settings.operators or ()))
        if summaries.step_names(reader, each.generation)[: len(operators)] != operators:
            raise DamageError(each.generation, None, "its steps are not the settings' operators")
    if summaries.symbol_names(reader) != dict(
        enumerate(symbol_rows(reader.genome)["symbols"]["name"])
    ):
        raise DamageError(0, None, "the stored symbols are not those of the genome")
    for name, columns in layout_rows(reader.genome).items():
        if reader.database.has(table := schema.metadata.tables[name]):
            chunks = read_chunks(reader.database, record.id, table)
            stored_rows = [row for chunk in chunks for row in zip(*chunk.values(), strict=True)]
            if stored_rows != list(zip(*columns.values(), strict=True)):
                raise DamageError(0, None, f"its rows in {name} are not those of the genome")
    if digests := record.fingerprint.get(TABLE_LABEL):
        train = reader.dataset()
        if not train or table_digest(train) not in digests:
            problem = "the stored training table does not match its fingerprint"
            raise DamageError(reader.scored_from(), None, problem)
    _check_sealed(reader, stored, Seal(stored.first_generation), seal.DESCRIPTION)


def check_no_strays(reader: Reader, last_id: int) -> None:
    """Rows that belong to no generation or individual, which replay would never come to."""
    for table in schema.RUN_TABLES:
        timed = {"generation", "individual"} & table.info.keys()
        if not timed or table in seal.DESCRIPTION or not reader.database.has(table):
            continue
        last = reader.record.individuals if table in _OF_CLOSED_GENERATIONS else last_id
        if history.strays(reader, table, last):
            problem = f"{table.name} has rows that belong to no event of the run"
            raise DamageError(reader.record.generation + 1, None, problem)


def check_present(reader: Reader, state: State, failures: int) -> None:
    record, summary = reader.record, replace(reader.record, failures=failures)
    summary.summarise(state)
    if (best := record.best_id) and (best >= state.next_id or best in state.pending.ids):
        summary.best_id = best  # it has been scored in the open generation
        summary.best_fitness = scores_as_of(reader, [best], state.generation + 1)[0, FITNESS]
    rebuilt, stored = state.folded_arrays(), reader.checkpointed_state().folded_arrays()
    same = all(np.array_equal(rebuilt[name], stored[name], equal_nan=True) for name in rebuilt)
    members = rows.state_rows(state)["members"]
    same &= _first_difference(reader, "members", members, -(2**62), 2**62) is None
    if not same or summary != record:
        problem = "the stored state is not what the events give"
        raise DamageError(max(state.generation, 0), None, problem)


def check_details(reader: Reader, stored: Seal, counted: Seal) -> None:
    """All that no later event depends on. `counted` already has the attempts."""
    tables = [table for table in seal.SEALED if table not in (*seal.DESCRIPTION, schema.attempts)]
    counted.replace_record(None, stored_row(reader.database, reader.record.id))
    _check_sealed(reader, stored, counted, tables, also=[schema.attempts, schema.run_records])


def _check_sealed(
    reader: Reader, stored: Seal, counted: Seal, tables: list[Any], also: list[Any] | None = None
) -> None:
    """Read `tables` into `counted`, and compare them and those that it has `also`."""
    if stored.first_generation is None:
        return
    for table in tables:
        counted.add_stored(reader.database, reader.record.id, table)
    for table in (*tables, *(also or ())):
        if not counted.agrees(stored, table):
            problem = f"a row of {table.name}, here or later, was added, changed or deleted"
            raise DamageError(0, None, problem)
