"""Where the parts of a gene lie."""

from typing import NamedTuple


class Layout(NamedTuple):
    """A gene is its head, its tail and, with constants, its Dc domain and its array."""

    head: int
    dc_start: int
    constants_start: int
    gene_length: int
    constant_code: int  # the code of `?`
