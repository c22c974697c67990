"""Many genes as one graph in which each distinct subexpression is one node."""

import numpy as np

from evodb.arrays import Array, Floats, Ints
from evodb.gep import opcodes as op
from evodb.gep.chromosome import GEP
from evodb.gep.karva import constant_locus, mix, read_frame
from evodb.gep.layout import Layout
from evodb.gep.opcodes import (
    CONSTANT,
    DOT,
    FIRST,
    LITERAL,
    LOAD,
    NODE_COLUMNS,
    OPCODE,
    SECOND,
    STORE,
    THIRD,
)
from evodb.jit import helper, kernel

_NO_OPERAND = np.array([-1])
_KEY, _NODE = range(2)  # the columns of a list of genes


class Graph:
    """Nodes are numbered so that operands come first."""

    def __init__(self, gep: GEP) -> None:
        self.gep = gep
        names = [primitive.name for primitive in gep.primitives]
        codes = {name: op.CALL + index for index, name in enumerate(names)} | op.OPCODES
        leaves = [LOAD] * len(gep.terminals) + [CONSTANT]
        self.opcodes = np.array([codes[name] for name in names] + leaves)
        self.link = codes[gep.link.name]
        self.nodes = np.empty((0, NODE_COLUMNS), np.int64)
        self.keys = np.empty(0, np.uint64)  # a hash of each node
        self.index = np.empty(0, np.int32)  # a hash table of nodes, with -1 in an empty slot
        self.count = 0

    def clear(self) -> None:
        self.index.fill(-1)
        self.count = 0

    def _reserve(self, more: int) -> None:
        needed = (self.count + more) * 5 // 4  # a fifth of the hash table stays empty
        if needed >= len(self.nodes):
            old, capacity = self.nodes[: self.count], 1 << needed.bit_length()
            self.nodes = np.empty((capacity, NODE_COLUMNS), np.int64)
            self.keys, self.index = np.empty(capacity, np.uint64), np.empty(capacity, np.int32)
            self.clear()
            self._enter(len(old), *old.T[[OPCODE, FIRST, SECOND, THIRD, LITERAL]].copy())

    def _enter(self, size: int, *columns: Ints) -> Ints:
        found = np.empty(size, np.int64)
        self.count = _add(self.nodes, self.keys, self.index, self.count, found, *columns)
        return found

    def genes(self, genomes: Floats) -> Ints:
        """The node of each gene, with a row for each genome."""
        layout, arities = self.gep.layout, self.gep.arities
        genes = genomes.reshape(-1, layout.gene_length)
        self._reserve(len(genes) * layout.dc_start)
        roots, self.count = _parse(
            self.nodes, self.keys, self.index, self.count, genes, layout, arities, self.opcodes
        )
        return roots.reshape(len(genomes), -1)

    def linked(self, genes: Ints) -> Ints:
        """The node of each whole chromosome."""
        total = genes[:, 0]
        for gene in genes.T[1:]:
            total = self.add(self.link, total, gene)
        return total

    def add(self, opcode: int, *operands: Ints, literal: int | Ints = 0) -> Ints:
        """A node for each element of the operands, or of `literal` if there are none. Each is
        like the first in shape, or is one number."""
        like = np.asarray(operands[0] if operands else literal)
        a, b, c = [*map(np.ravel, operands), _NO_OPERAND, _NO_OPERAND, _NO_OPERAND][:3]
        assert {len(a), len(b), len(c)} <= {1, like.size}
        self._reserve(like.size)
        found = self._enter(like.size, np.array([opcode]), a, b, c, np.array(literal).ravel())
        return found.reshape(like.shape)

    def constants(self, values: Floats) -> Ints:
        return self.add(CONSTANT, literal=values.view(np.int64))

    def schedule(self, outputs: Ints) -> tuple[Ints, int]:
        """Instructions for just what `outputs` need, and how many registers they use."""
        return _schedule(self.nodes[: self.count], outputs.ravel())


@helper
def _node(
    nodes: Ints,
    keys: Array,
    index: Array,
    count: int,
    opcode: int,
    a: int,
    b: int,
    c: int,
    literal: int,
) -> int:
    """The number of this node, which is `count` if it is new."""
    commutes = (opcode == op.ADD) | (opcode == op.MULTIPLY) | (opcode == DOT)
    a, b = (min(a, b), max(a, b)) if commutes else (a, b)
    key = mix(np.uint64(opcode + (c << 32)) * np.uint64(0xD6E8FEB86659FD93), np.uint64(literal))
    keys[count] = key = mix(mix(key, np.uint64(a)), np.uint64(b))
    last = np.uint64(len(index) - 1)
    place = key & last
    # The CPU cannot predict whether a node is new, so nothing branches on that: an empty slot
    # counts as holding the new node.
    node = min(np.uint32(index[place]), np.uint32(count))
    while keys[node] != key:
        place = (place + np.uint64(1)) & last
        node = min(np.uint32(index[place]), np.uint32(count))
    index[place] = node
    nodes[count, OPCODE], nodes[count, FIRST], nodes[count, SECOND] = opcode, a, b
    nodes[count, THIRD], nodes[count, LITERAL] = c, literal
    return int(np.int64(node))


@kernel
def _add(
    nodes: Ints,
    keys: Array,
    index: Array,
    count: int,
    found: Ints,
    opcodes: Ints,
    firsts: Ints,
    seconds: Ints,
    thirds: Ints,
    literals: Ints,
) -> int:
    """Fill `found`, and return the new count. An array of one entry holds for all."""
    for k in range(len(found)):
        opcode, literal = opcodes[min(k, len(opcodes) - 1)], literals[min(k, len(literals) - 1)]
        a, b = firsts[min(k, len(firsts) - 1)], seconds[min(k, len(seconds) - 1)]
        c = thirds[min(k, len(thirds) - 1)]
        found[k] = _node(nodes, keys, index, count, opcode, a, b, c, literal)
        count += found[k] == count
    return count


@kernel
def _parse(
    nodes: Ints,
    keys: Array,
    index: Array,
    count: int,
    genes: Floats,
    layout: Layout,
    arities: Ints,
    codes: Ints,
) -> tuple[Ints, int]:
    words, functions = genes.view(np.int64), 0
    while arities[functions]:
        functions += 1
    roots, built = np.empty(len(genes), np.int64), np.empty(layout.dc_start + 3, np.int64)
    seen = np.empty((1024, 2), np.uint64)  # the hashes and roots of some genes that were read
    for place in range(len(seen)):
        seen[place, _KEY] = 0
    for k in range(len(genes)):
        length, constants, key = read_frame(genes[k], 0, layout, arities)
        slot = key & np.uint64(len(seen) - 1)
        # A gene that was seen is skipped: its range of positions is empty.
        # Read backwards, each function's arguments are the last nodes that are still unused.
        unused = length
        for position in range(-1 if seen[slot, _KEY] == key else length - 1, -1, -1):
            code = int(genes[k, position])
            arity = arities[code]
            unused -= arity
            # An operand that the function lacks becomes -1, without a branch.
            a, b = built[unused] | -int(arity < 1), built[unused + 1] | -int(arity < 2)
            c = built[unused + 2] | -int(arity < 3)
            opcode, literal = codes[code], max(code - functions, 0)
            if code == layout.constant_code:
                constants -= 1
                literal = words[k, constant_locus(genes[k], 0, layout, constants)]
            built[position] = _node(nodes, keys, index, count, opcode, a, b, c, literal)
            count += built[position] == count
        if seen[slot, _KEY] != key:
            seen[slot, _KEY], seen[slot, _NODE] = key, built[0]
        roots[k] = seen[slot, _NODE]
    return roots, count


@kernel
def _schedule(nodes: Ints, outputs: Ints) -> tuple[Ints, int]:
    # The walk is depth first from each output in turn, so that few values are alive at once.
    order, stack = np.empty(len(nodes), np.int64), np.empty(len(nodes) + 1, np.int64)
    readers = np.empty(len(nodes), np.int64)
    for node in range(len(nodes)):
        readers[node] = -1  # the node is not yet placed
    placed = 0
    for output in outputs:
        stack[0], depth = output, int(readers[output] < 0)
        while depth:
            node, missing = stack[depth - 1], -1
            for place in range(FIRST, LITERAL):
                if nodes[node, place] >= 0 and readers[nodes[node, place]] < 0:
                    missing = nodes[node, place]
            stack[depth] = missing
            depth += 1 if missing >= 0 else -1
            if missing < 0:
                order[placed], readers[node] = node, 0
                placed += 1
                for place in range(FIRST, LITERAL):
                    if nodes[node, place] >= 0:
                        readers[nodes[node, place]] += 1
    instructions = np.empty((placed, op.INSTRUCTION_COLUMNS), np.int64)
    register = np.empty(len(nodes), np.int64)
    free, registers = 0, 1  # the stack now holds free registers; register 0 is scratch
    for k in range(placed):
        node = order[k]
        if nodes[node, OPCODE] in (DOT, STORE):
            register[node] = 0
        elif free:
            free -= 1
            register[node] = stack[free]
        else:
            register[node] = registers
            registers += 1
        instructions[k, OPCODE] = nodes[node, OPCODE]
        instructions[k, LITERAL] = nodes[node, LITERAL]
        instructions[k, op.RESULT], instructions[k, op.NODE] = register[node], node
        for place in range(FIRST, LITERAL):
            operand = nodes[node, place]
            instructions[k, place] = register[operand] if operand >= 0 else 0
            if operand >= 0:
                readers[operand] -= 1
                if readers[operand] == 0:
                    stack[free] = register[operand]
                    free += 1
    return instructions, registers
