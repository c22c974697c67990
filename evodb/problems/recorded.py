"""A Python function that an outside optimiser calls."""

from evodb.evaluation.answers import RecordedFitness
from evodb.problems.function import FunctionProblem


class RecordedProblem(FunctionProblem):
    fitness_type = RecordedFitness
    fitness: RecordedFitness
