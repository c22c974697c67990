"""A descent, a search along the axes, and CMA-ES; then restarts of the first and the last."""

from evodb.genomes.base import Genome
from evodb.settings import Settings, Share
from evodb.strategies import cmaes
from evodb.strategies.base import Ingredients, dear_budget
from evodb.strategies.cmaes import Cmaes, Tally
from evodb.strategies.continuous.axes import AXIS, MERGE, SUM_TEST, Axes
from evodb.strategies.continuous.descent import PROBE, QUASI_NEWTON, Descent
from evodb.strategies.continuous.gaussian import MAX_FULL
from evodb.strategies.continuous.phase import Phase, Sample
from evodb.strategies.continuous.projection import ProjectedSampling
from evodb.strategies.continuous.recombination import MEAN, Recombination
from evodb.strategies.continuous.sampling import Sampling
from evodb.strategies.continuous.trust_region import (
    MOST_DIMENSIONS,
    MOST_PENDING,
    NEWTON,
    TrustRegion,
)
from evodb.strategies.generation import Generation

_MOST_AXES = 500
_POLISHING_SIZE = 1e-3
_SIZE_AFTER_DESCENT = 0.15


class Parameters(cmaes.Parameters):
    screening: bool = True
    descent: bool = True
    descent_share: Share = 0.3  # of the evaluations, up to which restarts are descents
    projection: bool = False


class Hybrid(Cmaes):
    """Each of the first two phases soon ends where the fitness is not of the kind that it needs."""

    name = "hybrid"
    steps = (MEAN, PROBE, QUASI_NEWTON, NEWTON, SUM_TEST, AXIS, MERGE, *Cmaes.steps)
    phases = (Sampling, Recombination, Descent, Axes, TrustRegion, ProjectedSampling)
    parameter_type = Parameters
    parameters: Parameters

    def __init__(self, ingredients: Ingredients) -> None:
        super().__init__(ingredients)
        settings, dimensions = self.settings, len(self.free)
        # Both need their points scored just as they were asked for, and scored alike each time.
        exact = not (self.cube.whole[self.free].any() or settings.problem.repair)
        exact = exact and not settings.evolution.rescore
        self._asynchronous = settings.evolution.asynchronous
        most = MOST_DIMENSIONS if self._asynchronous else MAX_FULL
        self._descends = exact and self.parameters.descent and dimensions <= most
        self._follows_axes = exact and dimensions <= _MOST_AXES
        self._real = ~self.cube.whole[self.free]
        as_asked = not (settings.problem.repair or settings.evolution.rescore)
        can_project = as_asked and self._real.any() and dimensions <= MAX_FULL
        self._projects = self.parameters.projection and can_project

    @classmethod
    def default_population(cls, settings: Settings, genome: Genome) -> int:
        usual, budget = super().default_population(settings, genome), dear_budget(settings)
        if budget is None:  # the work of a generation is to be spread over many children
            affordable = (settings.stop.evaluations or 0) // max(400, 10 * genome.length)
            return min(max(affordable, 100), 500)
        return usual * 3 // 2 if budget >= 100 * genome.length else usual

    def _first(self, tally: Tally, generation: Generation, members: Sample) -> Phase:
        ranked = members.ranked()
        if (best := ranked[:1]).all_feasible:
            if self._asynchronous and self._follows_axes and not tally.starts:
                return Axes.starting(best)  # its test is far shorter than such a run's descent
            if self._descends and not tally.starts and len(ranked) > 3:
                return Recombination(ranked[: len(ranked) // 2])
            if self._descent_is_due(tally, generation):
                return self._descent(members)
            if self._follows_axes and not tally.starts:
                return Axes.starting(best)
        return super()._first(tally, generation, members)

    def _following(
        self, tally: Tally, generation: Generation, ended: Phase, members: Sample
    ) -> Phase | None:
        if tally.starts or isinstance(ended, Sampling):
            return None
        best = members.ranked()[:1]
        if isinstance(ended, Recombination):
            return self._descent(members)
        if isinstance(ended, Descent) and self._follows_axes:
            return Axes.starting(best)
        polishing = isinstance(ended, Axes) and ended.promise < 0
        was_no_sum = self._asynchronous and isinstance(ended, Axes) and not polishing
        if was_no_sum and self._descent_is_due(tally, generation):
            return self._descent(members)
        return self._sampling(
            tally, members, best, _POLISHING_SIZE if polishing else _SIZE_AFTER_DESCENT
        )

    def _sampling(self, tally: Tally, members: Sample, parents: Sample, size: float) -> Sampling:
        sampling = super()._sampling(tally, members, parents, size)
        return ProjectedSampling.of(sampling, self._real) if self._projects else sampling

    def _descent(self, members: Sample) -> Phase:
        """Each turn of `Descent` waits for the last, which an asynchronous run must not."""
        if self._asynchronous:
            return TrustRegion.starting(members)
        return Descent.starting(members.ranked()[:1])

    def _note(self, tally: Tally, phase: Phase, children: Sample) -> None:
        super()._note(tally, phase, children)
        if isinstance(phase, Descent | TrustRegion):
            tally.descending += len(children)
            tally.smooth |= phase.turns > 3 if isinstance(phase, Descent) else phase.gains > 20

    def _descent_is_due(self, tally: Tally, generation: Generation) -> bool:
        share = self.parameters.descent_share
        owed = tally.smooth and tally.descending < share * generation.state.evaluations
        is_crowded = len(generation.pending) > MOST_PENDING * len(self.free)
        return self._descends and not is_crowded and (owed or not tally.starts)
