"""The instructions of the interpreter."""

from evodb.gep.primitives import PRIMITIVES

OPCODES = {name: code for code, name in enumerate(PRIMITIVES)}

ADD, SUBTRACT, MULTIPLY, DIVIDE = (OPCODES[name] for name in "+-*/")
SIN, COS, EXP, LOG, TANH = (OPCODES[name] for name in ("sin", "cos", "exp", "log", "tanh"))
SQRT, SQUARE, ABS, NEGATE = (OPCODES[name] for name in ("sqrt", "square", "abs", "neg"))
POWER, MINIMUM, MAXIMUM = (OPCODES[name] for name in ("pow", "min", "max"))
PROTECTED_DIVIDE = OPCODES["protected_div"]
PROTECTED_LOG, PROTECTED_SQRT = OPCODES["protected_log"], OPCODES["protected_sqrt"]
AND, OR, XOR, NOT, IF = (OPCODES[name] for name in ("and", "or", "xor", "not", "if"))

LOAD = -1  # read a column of the table
CONSTANT = -2
SHIFT = -3  # subtract the operand's value in the first row, which keeps sums of squares accurate
DOT = -4  # sum the weighted product of two operands over the rows
STORE = -5  # copy the operand's values to the caller's array
SIGN = -6  # -1 where the operand is negative, and 1 elsewhere
NEGATIVE = -7  # 1 where it is negative, and 0 elsewhere

# Opcodes from CALL on are the user's own primitives, which the interpreter calls back.
CALL = len(OPCODES)

# Columns of a node. Its three operands are nodes, or -1; its literal is a column or a float's bits.
OPCODE, FIRST, SECOND, THIRD, LITERAL, NODE_COLUMNS = range(6)

# An instruction has a node's columns, with registers as operands, and then these two.
RESULT, NODE, INSTRUCTION_COLUMNS = range(NODE_COLUMNS, NODE_COLUMNS + 3)
