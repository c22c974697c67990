"""Runs a graph's instructions over a table, one block of rows at a time."""

import ctypes
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.errors import EvodbError
from evodb.floats import real_or_nan
from evodb.gep import opcodes as op
from evodb.gep.elementary import cos_into, exp_into, log_into, sin_into, tanh_into
from evodb.gep.graph import Graph
from evodb.jit import helper, lean_kernel, reduction

BLOCK = 512  # rows; a few registers of this size fit the first-level cache
_PARTS = 16  # sums are taken in this many fixed parts, so that threads cannot change them
_THREADED = 4_000_000  # instructions times rows; on less, threads cost more than they save
_START, _COUNT, _PART = range(3)  # the columns of `Interpreter.blocks`

Callback = Callable[[int, int], None]  # it takes an instruction's number and a count of rows
_c_function = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)
_NO_CALLBACK: Callback = _c_function(lambda instruction, count: None)


class Interpreter:
    """Evaluates graphs on `columns`, which has a row for each column of the table.

    `groups` gives the length and the weight in sums of each run of the table's rows.
    """

    def __init__(self, columns: Floats, groups: Sequence[tuple[int, float]], threads: int) -> None:
        self.columns = np.ascontiguousarray(columns)
        blocks, weights, start = [], [], 0
        for length, weight in groups:
            for first in range(start, start + length, BLOCK):
                blocks.append((first, min(BLOCK, start + length - first)))
                weights.append(weight)
            start += length
        self.parts = min(_PARTS, len(blocks))
        part = np.arange(len(blocks)) * self.parts // len(blocks)
        self.blocks, self.weights = np.column_stack((blocks, part)), np.array(weights)
        self.threads = min(threads, self.parts)
        self.pool = ThreadPoolExecutor(self.threads)

    def close(self) -> None:
        self.pool.shutdown()

    def sums(self, graph: Graph, dots: Ints) -> tuple[Floats, Floats]:
        """The value of each DOT node; and by node, what each SHIFT took away."""
        sums, shifts = self._run(graph, dots, np.empty((0, 0)))
        with np.errstate(all="ignore"):
            return sums.sum(axis=0)[dots], shifts

    def values(self, graph: Graph, roots: Ints) -> Floats:
        """Each root's value in every row of the table."""
        stored = np.empty((len(roots), self.columns.shape[1]))
        self._run(graph, graph.add(op.STORE, roots, literal=np.arange(len(roots))), stored)
        return stored

    def _run(self, graph: Graph, outputs: Ints, stored: Floats) -> tuple[Floats, Floats]:
        instructions, count = graph.schedule(outputs)
        sums, shifts = np.zeros((self.parts + 1, graph.count)), np.zeros(graph.count)
        threads = self.threads if len(instructions) * self.columns.shape[1] > _THREADED else 1

        def work(thread: int) -> None:
            blocks, weights = self.blocks, self.weights
            if threads > 1:
                mine = blocks[:, _PART] * threads // self.parts == thread
                blocks, weights = blocks[mine], weights[mine]
            if thread > 0:  # every thread needs the first row's shifts; its sums go to a spare part
                blocks, weights = np.vstack(((0, 1, self.parts), blocks)), np.append(0, weights)
            registers = _aligned(count, min(BLOCK, self.columns.shape[1]))
            with _UserPrimitives(graph, instructions, registers) as callback:
                _execute(
                    instructions,
                    self.columns,
                    blocks,
                    weights,
                    registers,
                    sums,
                    shifts,
                    stored,
                    callback,
                )

        others = [self.pool.submit(work, thread) for thread in range(1, threads)]
        work(0)
        for thread, other in enumerate(others, 1):
            if other.cancel():  # its core is busy, as with storing
                work(thread)
            else:
                other.result()
        return sums[:-1], shifts


def _aligned(count: int, width: int) -> Floats:
    """Registers that start on cache lines, since vector loads across lines are slow."""
    width += -width % 8
    memory = np.empty(count * width + 8)
    skip = -memory.__array_interface__["data"][0] // 8 % 8
    return memory[skip : skip + count * width].reshape(count, width)


class _UserPrimitives:
    """Lets compiled code call the user's own primitives, and raises what they raised."""

    def __init__(self, graph: Graph, instructions: Ints, registers: Floats) -> None:
        self.primitives, self.instructions = graph.gep.primitives, instructions
        self.registers = registers
        self.error: BaseException | None = None
        self.callback = _c_function(self._call) if graph.opcodes.max() >= op.CALL else _NO_CALLBACK

    def _call(self, k: int, count: int) -> None:
        instruction = self.instructions[k].tolist()
        primitive = self.primitives[instruction[op.OPCODE] - op.CALL]
        arguments = self.registers[instruction[op.FIRST : op.FIRST + primitive.arity], :count]
        try:
            if primitive.function is None:
                raise EvodbError(f"the code of the primitive {primitive.name!r} was not given")
            with np.errstate(all="ignore"):
                values = real_or_nan(primitive.function(*arguments))
                self.registers[instruction[op.RESULT], :count] = values
        except BaseException as error:  # an exception cannot pass through compiled code
            self.error = error

    def __enter__(self) -> Callback:
        return self.callback

    def __exit__(self, *_: object) -> None:
        self.callback = _NO_CALLBACK  # the callback refers to `self`; this frees both now
        if self.error:
            raise self.error


@reduction
def _dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += a[i] * b[i]
    return total


@helper
def _uncommon(opcode: int, a: float, b: float, c: float) -> float:
    if opcode == op.NEGATE:
        return -a
    if opcode == op.MINIMUM:
        return a if a <= b or a != a else b
    if opcode == op.MAXIMUM:
        return a if a >= b or a != a else b
    if opcode == op.PROTECTED_DIVIDE:
        return 1.0 if b == 0 else a / b
    if opcode == op.PROTECTED_SQRT:
        return float(np.sqrt(abs(a)))
    if opcode == op.IF:
        return b if a > 0 else c
    if opcode == op.AND:
        return 1.0 if (a > 0) & (b > 0) else 0.0
    if opcode == op.OR:
        return 1.0 if (a > 0) | (b > 0) else 0.0
    if opcode == op.XOR:
        return 1.0 if (a > 0) != (b > 0) else 0.0
    return 0.0 if a > 0 else 1.0  # only NOT is left


@helper
def _compute(opcode: int, out: Floats, a: Floats, b: Floats, c: Floats, count: int) -> None:
    if opcode == op.ADD:
        for i in range(count):
            out[i] = a[i] + b[i]
    elif opcode == op.SUBTRACT:
        for i in range(count):
            out[i] = a[i] - b[i]
    elif opcode in (op.MULTIPLY, op.SQUARE):
        b = a if opcode == op.SQUARE else b
        for i in range(count):
            out[i] = a[i] * b[i]
    elif opcode == op.DIVIDE:
        for i in range(count):
            out[i] = a[i] / b[i]
    elif opcode == op.SIN:
        sin_into(out, a, count)
    elif opcode == op.COS:
        cos_into(out, a, count)
    elif opcode == op.EXP:
        exp_into(out, a, count)
    elif opcode in (op.LOG, op.PROTECTED_LOG):
        if opcode == op.PROTECTED_LOG:  # `b` is the scratch register
            for i in range(count):
                b[i] = 1.0 if a[i] == 0 else abs(a[i])
        log_into(out, b if opcode == op.PROTECTED_LOG else a, count)
    elif opcode == op.TANH:
        tanh_into(out, a, count)
    elif opcode == op.SQRT:
        for i in range(count):
            out[i] = np.sqrt(a[i])
    elif opcode == op.ABS:
        for i in range(count):
            out[i] = abs(a[i])
    elif opcode in (op.SIGN, op.NEGATIVE):
        below, above = (-1.0, 1.0) if opcode == op.SIGN else (1.0, 0.0)
        for i in range(count):
            out[i] = below if a[i] < 0 else above
    elif opcode == op.POWER:
        for i in range(count):
            out[i] = a[i] ** b[i]
    else:
        for i in range(count):
            out[i] = _uncommon(opcode, a[i], b[i], c[i])


@lean_kernel
def _execute(
    instructions: Ints,
    columns: Floats,
    blocks: Ints,
    weights: Floats,
    registers: Floats,
    sums: Floats,
    shifts: Floats,
    stored: Floats,
    callback: Callback,
) -> None:
    for block in range(len(blocks)):
        start, count, part = blocks[block, _START], blocks[block, _COUNT], blocks[block, _PART]
        for k in range(len(instructions)):
            opcode, literal = instructions[k, op.OPCODE], instructions[k, op.LITERAL]
            node = instructions[k, op.NODE]
            a, b = registers[instructions[k, op.FIRST]], registers[instructions[k, op.SECOND]]
            out = registers[instructions[k, op.RESULT]]
            if opcode == op.DOT:
                sums[part, node] += weights[block] * _dot(a, b, count)
            elif opcode == op.SHIFT:
                if start == 0:
                    shifts[node] = a[0]
                shift = shifts[node]
                for i in range(count):
                    out[i] = a[i] - shift
            elif opcode == op.CONSTANT:
                value = np.int64(literal).view(np.float64)
                for i in range(count):
                    out[i] = value
            elif opcode == op.LOAD:
                for i in range(count):
                    out[i] = columns[literal, np.uint64(start + i)]
            elif opcode == op.STORE:
                for i in range(count):
                    stored[literal, np.uint64(start + i)] = a[i]
            elif opcode >= op.CALL:
                callback(k, count)
            else:
                _compute(opcode, out, a, b, registers[instructions[k, op.THIRD]], count)
