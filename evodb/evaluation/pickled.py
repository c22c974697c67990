"""Send the fitness to a process that may not be able to import the user's code."""

import pickle
import sys
from dataclasses import dataclass
from types import ModuleType

lazy import cloudpickle

from evodb.errors import EvodbError
from evodb.evaluation.adoption import adopting, current_settings
from evodb.evaluation.scorer import Fitness
from evodb.usercode.loading import is_users_module


@dataclass(frozen=True, slots=True)
class PickledFitness:
    """A pickled fitness, with what a pool needs to know without running the user's code."""

    objectives: int
    batch: bool
    pickled: bytes

    @classmethod
    def of(cls, fitness: Fitness) -> PickledFitness:
        """The user's modules go by value, so that a later edit cannot reach a new worker. If they
        hold something that cannot be pickled, such as a lock, the worker has to import them."""
        settings = current_settings()
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = [
            module
            for name, module in list(sys.modules.items())
            if type(module) is ModuleType and module.__name__ == name
            if name not in registered and is_users_module(module)
        ]
        for by_value in (modules, []):
            for module in by_value:
                cloudpickle.register_pickle_by_value(module)
            try:
                pickled = pickle.dumps((settings, cloudpickle.dumps(fitness)))
                return cls(fitness.objectives, fitness.batch, pickled)
            except Exception as error:
                reason = " ".join(str(error).split())
            finally:
                for module in by_value:
                    cloudpickle.unregister_pickle_by_value(module)
        raise EvodbError(f"the fitness function cannot be sent to a worker: {reason}")

    def open(self) -> Fitness:
        settings, pickled = pickle.loads(self.pickled)
        with adopting(settings):
            fitness: Fitness = pickle.loads(pickled)
        return fitness
