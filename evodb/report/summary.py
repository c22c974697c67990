"""A run as a short table, for a notebook."""

from evodb.audit.convergence import convergence
from evodb.audit.individuals import load
from evodb.audit.luck import expected_fitness
from evodb.pages import words
from evodb.pages.rendering import templates
from evodb.settings import split_named
from evodb.store.reader import Reader
from evodb.text import brief, counted


def notebook_summary(reader: Reader) -> str:
    record, (strategy, _) = reader.record, split_named(reader.settings.evolution.strategy)
    counts = counted(max(record.generation, 0), "generation")
    counts += f", {counted(record.individuals, 'individual')}"
    rows = {
        "Run": f"{record.name}: {words.status(record)}, strategy {strategy}, seed {record.seed}",
        "Work": f"{counts}, {record.failures:,} failed attempts, {record.seconds:.1f} s",
        "Best": "no score yet",
    }
    if record.best_id:
        (best,) = load(reader, [record.best_id])
        score = f"{words.fitness_name(reader)} {brief(best.fitness)}"
        if expected := expected_fitness(reader):
            score += f" (expected if scored again: {expected})"
        score += f", infeasible by {brief(best.violation)}" if best.violation else ""
        rows["Best"] = f"individual {best.id}, born in generation {best.generation}, {score}"
        solution = words.solution(reader, best, 6) if best.formula else best._solution
        rows |= {"Solution": brief(solution, width=400), "Progress": convergence(reader)}
    return templates().get_template("summary.html").render(rows=rows)
