"""Gives the parts of a SQLite file that hold nothing back to the file system, as holes.

This needs no room, and changes no byte that SQLite reads, so a crash midway does no harm. The
caller sees to it that nobody writes the file meanwhile. Only Linux can do it. The offsets are those
of SQLite's "Database File Format", sections 1.3 (header), 1.5 (freelist) and 1.6 (b-tree pages).
"""

import mmap
import os
import struct
from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path

_BLOCK = mmap.PAGESIZE
_PAGE_SIZE_AT, _FIRST_TRUNK_AT = 16, 32  # in the file's header
_LEAF = 0x0A  # of a table without row ids; no other kind of page begins with this byte
_LEAF_HEADER_BYTES = 8


class Pages:
    """The pages of an open file, counted from 1."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        (size,) = self.read(">H", _PAGE_SIZE_AT)
        self.size = 65536 if size == 1 else size
        self.count = os.fstat(descriptor).st_size // max(1, self.size)

    def read(self, layout: str, offset: int) -> tuple[int, ...]:
        # Not through a memory map: there, reading a hole on a full tmpfs ends the process.
        return struct.unpack(layout, os.pread(self.descriptor, struct.calcsize(layout), offset))

    def start(self, page: int) -> int:
        return (page - 1) * self.size


def free_pages(pages: Pages) -> Iterator[range]:
    """The bytes of the freelist's leaves. Its trunks list them, and must stay."""
    (trunk,) = pages.read(">I", _FIRST_TRUNK_AT)
    seen = set()
    while trunk and trunk not in seen:
        seen.add(trunk)
        following, count = pages.read(">II", pages.start(trunk))
        if count > pages.size // 4:  # a damaged file
            return
        listed = pages.read(f">{count}I", pages.start(trunk) + 8)
        leaves = sorted(leaf for leaf in listed if 1 < leaf <= pages.count)
        for _, neighbours in groupby(enumerate(leaves), lambda each: each[1] - each[0]):
            stretch = [leaf for _, leaf in neighbours]
            yield range(pages.start(stretch[0]), pages.start(stretch[-1] + 1))
        trunk = following


def gaps(pages: Pages) -> Iterator[range]:
    """The unused bytes of each leaf, between the pointers to its rows and the rows."""
    for page in range(2, pages.count + 1):
        start = pages.start(page)
        kind, _, rows, first_row = pages.read(">BHHH", start)
        if kind == _LEAF and (end := first_row or 65536) <= pages.size:
            yield range(start + _LEAF_HEADER_BYTES + 2 * rows, start + end)


def punch(
    path: Path,
    unused: Callable[[Pages], Iterator[range]],
    is_enough: Callable[[], bool] = lambda: False,
) -> bool:
    """Returns whether the system could do it."""
    if not hasattr(mmap, "MADV_REMOVE"):
        return False
    try:
        with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            for span in unused(Pages(file.fileno())):
                start, stop = -(-span.start // _BLOCK) * _BLOCK, span.stop // _BLOCK * _BLOCK
                if start < stop:
                    mapped.madvise(mmap.MADV_REMOVE, start, stop - start)
                    if is_enough():
                        break
    except OSError, ValueError, struct.error:
        return False
    return True
