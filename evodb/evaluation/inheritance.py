"""Mend the objects of which each worker gets a copy: random generators and pools of threads."""

import gc
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from typing import Any

import numpy as np
from numpy.random import BitGenerator, RandomState, SeedSequence

from evodb.evaluation.forking import revive

_KINDS = (random.Random, BitGenerator, RandomState, ThreadPoolExecutor)


def find_inherited() -> list[Any]:
    """All such objects in this process, wherever they are held.

    Call it before a fork: in the child, touching every object would copy all their memory.
    """
    wanted = {each for kind in _KINDS for each in _with_subclasses(kind)}
    objects = gc.get_objects()
    # `isinstance` would wake lazy proxies, and a comprehension is slower over so many.
    return list(compress(objects, map(wanted.__contains__, map(type, objects))))


def _with_subclasses(kind: type[object]) -> Iterator[type]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)


def make_own(inherited: list[Any], worker_number: int, place: Sequence[int]) -> None:
    """Give each generator a stream that no other worker has, and each pool new threads.

    A stream derives from the generator's state, the worker's number and `place`, which says where
    in which run the worker began. Worker 0 continues a stream that is known to be seeded, as the
    driver would have.
    """
    address = [worker_number, *place]
    for each in inherited:
        if isinstance(each, ThreadPoolExecutor):
            revive(each)
        elif isinstance(each, random.Random):
            each.seed(repr([each.random(), *address]))
        elif isinstance(each, BitGenerator):
            if worker_number > 0 or not _is_seeded(each):
                seed = SeedSequence([*each.random_raw(4).tolist(), *address])
                type(each).__init__(each, seed)  # in place, since generators point into it
        elif worker_number > 0:  # a RandomState keeps a spare normal draw beside its bits
            each.set_state(each.get_state(legacy=False) | {"has_gauss": 0})
    random.seed()
    np.random.seed()


def _is_seeded(bits: BitGenerator) -> bool:
    """Without a seed, NumPy takes 128 bits from the system."""
    entropy = getattr(bits.seed_seq, "entropy", 0)
    return not isinstance(entropy, int) or entropy < 2**64
