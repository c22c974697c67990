"""A function's bytecode, without docstrings, line numbers or offsets."""

import dis
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from types import CodeType
from typing import Any, NamedTuple

from evodb.usercode.objects import INCIDENTAL_NAMES, sort_key

_PADDING = {"NOP", "EXTENDED_ARG", "PUSH_NULL", "NOT_TAKEN"}


class Step(NamedTuple):
    operation: str
    argument: Any


def steps(code: CodeType) -> list[Step]:
    """The instructions of `code`, with those of its inner functions in their places."""
    return list(_steps(code))


def _steps(code: CodeType) -> Iterator[Step]:
    kept: list[dis.Instruction] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_NAME" and instruction.argval in INCIDENTAL_NAMES:
            kept.pop()  # the instruction that loaded the value
        elif instruction.opname not in _PADDING:
            kept.append(instruction)
    position = partial(bisect_left, [instruction.offset for instruction in kept])
    yield Step("arguments", code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    for entry in getattr(dis.Bytecode(code), "exception_entries", ()):
        yield Step("handler", (position(entry.start), position(entry.end), position(entry.target)))
    for instruction in kept:
        operation = instruction.opname
        if instruction.opcode in dis.hasconst:
            constant = code.co_consts[instruction.arg or 0]  # dis leaves out some constants
            if isinstance(constant, CodeType):
                yield from _steps(constant)
            else:
                yield Step(operation, sort_key(constant, depth=100))
        elif instruction.opcode in dis.hasjrel:
            yield Step(operation, position(instruction.argval))
        else:
            yield Step(operation, instruction.argval)
