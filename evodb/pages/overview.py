"""A run at a glance: how far it is, its best, and its settings."""

from evodb.audit.luck import expected_fitness
from evodb.audit.origin import origin
from evodb.config.dotted import flattened
from evodb.pages import words
from evodb.pages.blocks import Block, Code, Details, Facts, Link, Share, Table, Text, action
from evodb.pages.place import Place
from evodb.pages.trees import formula_tree
from evodb.settings import split_named
from evodb.text import brief


def headline(place: Place) -> list[Block]:
    reader, record = place.reader, place.reader.record
    several, done = len(reader.settings.problem.directions) > 1, words.share_done(record)
    best = place.individual if record.best_id else None
    title = "objectives of the best by the first" if several else words.fitness_title(reader)
    expected = best and expected_fitness(reader)
    facts = {
        title: best and Link(brief(best.fitness), place.target(best.id)),
        "expected if scored again": expected and str(expected),
        "status": words.status(record),
        "progress": None if done in (None, 1) else Share(done),
        "generations": max(record.generation, 0),
        "individuals": reader.last_born,
        "failed attempts": record.failures or None,
        "seconds": round(record.seconds, 1),
    }
    strategy, _ = split_named(reader.settings.evolution.strategy)
    fork = f", forked from {record.forked_from} at generation {record.forked_at}"
    blocks: list[Block] = [Facts(facts)]
    if best is None:
        blocks.append(Text("This run has no best individual yet.", tone="warning"))
    else:
        if best.violation:
            said = (
                f"No feasible individual was found. The best's violation is {best.violation:.6g}."
            )
            blocks.append(Text(said, tone="warning"))
        blocks.append(Code(words.solution(reader, best, 6)))
    how = f"Strategy {strategy}, seed {record.seed}{fork if record.forked_from else ''}."
    return [*blocks, Text(how)]


def winner(place: Place) -> list[Block]:
    best, found = place.individual, place.remembered(origin)

    def by(operators: list[str]) -> str:
        return f"by {' + '.join(operators)}" if operators else "as a founder"

    parts = ["The best, ", place.link(best.id), ", arose in "]
    parts += [] if found.birth.id == best.id else [place.link(found.birth.id), ", "]
    parts.append(f"generation {found.birth.generation}, {by(found.operators)}. ")
    for title, birth in (
        ("Its shape" if best.formula else "Its choices", found.structure),
        ("The largest gain", found.largest_gain),
    ):
        if birth:
            parts += [
                f"{title} came in ",
                place.link(birth.id),
                f", generation {birth.generation}, ",
            ]
            parts.append(f"{by(birth.operators)}. ")
    ancestry = action("Follow its ancestry.", place.within("ancestry", best.id))
    return [Text(*parts, ancestry), *(formula_tree(best.formula) if best.formula else [])]


def settings(place: Place) -> list[Block]:
    given = flattened(place.reader.record.settings)
    rows = [(key, brief(value, width=2000)) for key, value in given if value not in (None, [], {})]
    return [Details(f"{len(rows)} settings", [Table(("key", "value"), rows)])]
