"""Karva as the textbook defines it, written apart from evodb's own reading of it."""

import numpy as np

import evodb

LETTERS = {"Q": "sqrt", "A": "and", "O": "or", "N": "not"}


def symbols(text):
    """A chromosome in Ferreira's letters, as evodb lists it."""
    return [LETTERS.get(letter, letter) for letter in text.replace(" ", "")]


def truth(condition):
    return np.where(condition, 1.0, 0.0)


FUNCTIONS = {
    "+": lambda a, b: a + b,
    "-": lambda a, b: a - b,
    "*": lambda a, b: a * b,
    "/": lambda a, b: a / b,
    "sin": lambda a: np.sin(a),
    "cos": lambda a: np.cos(a),
    "exp": lambda a: np.exp(a),
    "log": lambda a: np.log(a),
    "sqrt": lambda a: np.sqrt(a),
    "square": lambda a: a * a,
    "tanh": lambda a: np.tanh(a),
    "abs": lambda a: abs(a),
    "neg": lambda a: -a,
    "pow": lambda a, b: a**b,
    "min": lambda a, b: np.minimum(a, b),
    "max": lambda a, b: np.maximum(a, b),
    "protected_div": lambda a, b: np.where(b != 0, a / b, 1.0),
    "protected_log": lambda a: np.where(a != 0, np.log(abs(a)), 0.0),
    "protected_sqrt": lambda a: np.sqrt(abs(a)),
    "and": lambda a, b: truth((a > 0) & (b > 0)),
    "or": lambda a, b: truth((a > 0) | (b > 0)),
    "xor": lambda a, b: truth((a > 0) ^ (b > 0)),
    "not": lambda a: truth(~(a > 0)),
    "if": lambda a, b, c: np.where(a > 0, b, c),
    "mix": lambda a, b, c: a * b - c,
    "gap": lambda a, b: abs(a) - b,
}
OWN = [evodb.Primitive("mix", 3, FUNCTIONS["mix"]), evodb.Primitive("gap", 2, FUNCTIONS["gap"])]


def arity(symbol):
    return FUNCTIONS[symbol].__code__.co_argcount if symbol in FUNCTIONS else 0


def gene_value(gene, inputs, constants):
    def value(position):
        symbol = gene[position]
        if symbol == "?":
            index = gene[dc_start + gene[:position].count("?")]
            return np.full(rows, gene[-constants:][index])
        if symbol in inputs:
            return inputs[symbol]
        first = 1 + sum(map(arity, gene[:position]))
        return FUNCTIONS[symbol](*map(value, range(first, first + arity(symbol))))

    rows = len(next(iter(inputs.values())))
    dc_start = sum(isinstance(each, str) for each in gene)
    with np.errstate(all="ignore"):
        return value(0)


def gene_values(gep, genome, inputs):
    listed = gep.listed(genome)
    length = len(listed) // gep.genes
    starts = range(0, len(listed), length)
    return [gene_value(listed[at : at + length], inputs, gep.constants) for at in starts]


def chromosome_value(gep, genome, inputs):
    total, *others = gene_values(gep, genome, inputs)
    with np.errstate(all="ignore"):
        for other in others:
            total = FUNCTIONS[gep.linker](total, other)
    return total
