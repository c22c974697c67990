"""Digests, and what is known of each labelled piece of the user's code."""

from dataclasses import dataclass
from typing import Any

from xxhash import xxh3_128_hexdigest

Stored = dict[str, list[str]]  # by label, the digests that a run accepts


def digest(plain: Any) -> str:
    return xxh3_128_hexdigest(ascii(plain).encode())


def parse_listing(lines: list[str]) -> dict[str, str]:
    """The digests in lines "digest name", by name."""
    return {name: short for short, _, name in (line.partition(" ") for line in lines)}


@dataclass(frozen=True)
class Digests:
    """One function, class or value, digested three times, each stricter than the last."""

    essential: str  # what an untouched script gives every time
    detailed: str  # also what it usually does, such as the order of a dict
    exact: str  # also what belongs to one process, such as a start time
    transient: bool = False  # whether it holds anything that belongs to one process
    irregular: bool = False  # whether 0.1.0 gave it another digest in each process
    opaque: tuple[str, ...] = ()  # what it holds that cannot be seen into

    @property
    def all(self) -> list[str]:
        return [self.essential, self.detailed, self.exact]

    @property
    def conclusive(self) -> bool:
        """Whether comparing these leaves no doubt."""
        return self.essential == self.detailed and not self.transient and not self.opaque


ABSENT = Digests("", "", "")  # of a label that the code does not reach
