"""The instructions of the interpreter."""

from evodb.gep.primitives import PRIMITIVES

OPCODES = {name: code for code, name in enumerate(PRIMITIVES)}

ADD, SUBTRACT, MULTIPLY, DIVIDE = (OPCODES[name] for name in "+-*/")
SIN, COS, EXP, LOG, TANH = (OPCODES[name] for name in ("sin", "cos", "exp", "log", "tanh"))
SQRT, SQUARE, ABS, NEGATE = (OPCODES[name] for name in ("sqrt", "square", "abs", "neg"))
POWER, MINIMUM, MAXIMUM = (OPCODES[name] for name in ("pow", "min", "max"))
SAFE_DIVIDE, SAFE_LOG, SAFE_SQRT = (OPCODES[f"protected_{name}"] for name in ("div", "log", "sqrt"))
AND, OR, XOR, NOT, IF = (OPCODES[name] for name in ("and", "or", "xor", "not", "if"))

LOAD = -1  # a column of the table
CONSTANT = -2
SHIFT = -3  # less its value in the first row, which keeps sums of squares accurate
DOT = -4  # the weighted sum over rows of a product
STORE = -5  # hand the values out

# From here on, the user's own primitives, which the interpreter calls back.
CALL = len(OPCODES)

# A node is an opcode, three operands (nodes, or -1) and a literal: a column or a float's bits.
OPCODE, OPERAND, LITERAL = 0, 1, 4
