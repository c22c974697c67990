"""Stored genomes and weights, decoded as docs/data-model.md says, with nothing from evodb."""

import struct

ARITIES = {"+": 2, "-": 2, "*": 2, "/": 2, "sin": 1, "cos": 1}


class Vector:
    """A genome in which every locus codes. `code` is how a value is stored, for `struct`."""

    has_silent_loci = False

    def __init__(self, code):
        self.code = code

    def unpack(self, packed):
        return [value for (value,) in struct.iter_unpack(f"<{self.code}", packed)]

    def named(self, locus, value):
        return value

    def coding(self, values):
        return set(range(len(values)))

    def counting(self, values, weights):
        return self.coding(values)

    def parts(self, values):
        """What is compared to say where two genomes differ: each one's loci and meaning."""
        return [({locus}, value) for locus, value in enumerate(values)]

    def phenotype(self, values, weights=()):
        return tuple(values)


class Bits(Vector):
    def __init__(self, length):
        self.code, self.length = "B", length

    def unpack(self, packed):
        return [int(bit) for byte in packed for bit in f"{byte:08b}"][: self.length]


class Karva(Vector):
    has_silent_loci = True

    def __init__(self, genome):
        self.genes, self.constants = genome["genes"], genome["constants"]
        self.names = genome["functions"] + genome["terminals"] + ["?"]
        self.commutes = genome["linker"] in "+*"
        self.dc = 2 * genome["head"] + 1
        self.array = self.dc + (genome["head"] + 1 if self.constants else 0)
        self.width = self.array + self.constants
        self.code = "d" if self.constants else "B"

    def unpack(self, packed):
        values = []
        for gene in range(self.genes):
            values += packed[gene * self.array : (gene + 1) * self.array]
            at = self.genes * self.array + 8 * gene * self.constants
            values += struct.unpack_from(f"<{self.constants}d", packed, at)
        return values

    def named(self, locus, value):
        return self.names[int(value)] if locus % self.width < self.dc else value

    def frames(self, values):
        """For each gene: the loci of its ORF, of the Dc entries read, and of their constants."""
        for start in range(0, len(values), self.width):
            frame, wanted = [], 1
            while wanted:
                frame.append(start + len(frame))
                wanted += ARITIES.get(self.names[int(values[frame[-1]])], 0) - 1
            marks = [self.names[int(values[locus])] for locus in frame].count("?")
            dc = [start + self.dc + index for index in range(marks)]
            yield frame, dc, [start + self.array + int(values[locus]) for locus in dc]

    def coding(self, values):
        return {locus for parts in self.frames(values) for part in parts for locus in part}

    def counting(self, values, weights):
        """`weights` is None if they could not be fitted, and empty if there were to be none."""
        coding = self.coding(values) if weights is not None else ()
        return {locus for locus in coding if not weights or weights[1 + locus // self.width]}

    def parts(self, values):
        return [
            ({*frame, *dc, *constants}, tuple(values[locus] for locus in frame + constants))
            for frame, dc, constants in self.frames(values)
        ]

    def phenotype(self, values, weights=()):
        genes = [gene for _, gene in self.parts(values)]
        if weights:
            genes = [gene for gene, weight in zip(genes, weights[1:], strict=False) if weight]
        is_product = len(weights) == len(self.parts(values)) + 2 and weights[-1] == 1
        return (sorted(genes) if self.commutes else genes), is_product


def encoding(genome):
    if genome["kind"] == "gep":
        return Karva(genome)
    if genome["kind"] == "bits":
        return Bits(genome["n"])
    return Vector("d" if genome["kind"] == "reals" else "B")


def fitted_weights(stored):
    if len(stored) % 8 == 0:
        return Vector("d").unpack(stored)
    count = int.from_bytes(stored[:2], "little")
    start = 2 + (count + 7) // 8
    flags = int.from_bytes(stored[2:start], "little")
    values = iter(Vector("d").unpack(stored[start:][: 8 * flags.bit_count()]))
    return [next(values) if flags >> place & 1 else 0.0 for place in range(count)]
