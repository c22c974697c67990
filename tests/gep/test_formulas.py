"""Printing, parsing, simplifying and exporting formulas, against literal evaluation."""

import itertools
import pickle
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sympy

from evodb.errors import EvodbError
from evodb.gep.expression import Call, Constant, Variable, evaluate, nodes
from evodb.gep.notation import text
from evodb.gep.parsing import parse
from evodb.gep.primitives import PRIMITIVES, Primitive
from evodb.gep.simplify import simplify
from evodb.gep.source import python_source
from evodb.gep.symbolic import latex, to_sympy

NAMES = ["a", "b", "c"]
ODD_NAMES = [
    *[
        "C",
        "S",
        "I",
        "E",
        "lambda",
        "flow rate (m³/s)",
        "sin",
        "pi",
        "µ",
        "μ",
        "a`b",
        "",
        "2",
        "None",
    ],
    *["np", "float", "protected_div", "part_1", "a b", "a_b", "__debug__", "{body}", "x^2", "दर"],
    '"""\nraise SystemExit #\'\\',
]
ARITHMETIC = ["+", "-", "*", "/", "neg"]
FUNCTION_SETS = [ARITHMETIC, [*ARITHMETIC, "exp", "tanh", "sqrt", "log"], list(PRIMITIVES)]
GRID = np.array(list(itertools.product([-2.0, -1.0, -0.0, 0.0, 1.0, 3.0], repeat=3)))
SCATTERED = np.random.default_rng(0).uniform(-3, 3, (40, 3))
ROWS = np.concatenate([GRID, SCATTERED])
OWN = Primitive("own", 1)


def read(formula, functions=PRIMITIVES, names=NAMES):
    known = PRIMITIVES | {"own": OWN}
    return parse(formula, names, {name: known[name] for name in functions})


def call(name, *arguments):
    return Call(PRIMITIVES[name], arguments)


def size(expression):
    return sum(1 for _ in nodes(expression))


def random_trees(count, depth=5):
    draw = random.Random(0)

    def tree(functions, depth):
        if depth and draw.random() < 0.8:
            primitive = PRIMITIVES[draw.choice(functions)]
            return Call(
                primitive, tuple(tree(functions, depth - 1) for _ in range(primitive.arity))
            )
        if draw.random() < 0.3:
            return Constant(draw.choice([0.0, 1.0, -1.0, 2.0, 0.1, draw.uniform(-3, 3)]))
        index = draw.choice([0, 0, 1, 2])
        return Variable(index, NAMES[index])

    return [tree(draw.choice(FUNCTION_SETS), depth) for _ in range(count)]


def sum_of_columns(names):
    total = Constant(0.5)
    for index, name in enumerate(names):
        total = call(
            "+", total, call("protected_div", Variable(index, name), Constant(index + 2.0))
        )
    return total


def exported(expression, names=NAMES, **options):
    module = {}
    exec(python_source(expression, names, **options), module)
    return module


@pytest.mark.parametrize(
    "formula",
    [
        *["a + b*c", "(a + b)*c", "a - (b - c)", "a/(b*c)", "a/b/c", "-a**2", "(-a)**2", "(-2)**a"],
        *["a**b**c", "(a**b)**c", "a**-b", "-(a + b)", "-(-a)", "1e-07*a", "0.30000000000000004"],
        "if(and(a, not(b)), protected_div(a, 2), max(b, c))",
    ],
)
def test_text_is_read_back_as_written(formula):
    assert text(read(formula)) == formula


def test_text_tidies_signs_and_digits():
    assert text(read("a + -3.0*b - -c")) == "a - 3*b + c"
    assert text(read("pi*a + 1234.5"), 3) == "3.14*a + 1230"


def test_text_keeps_every_value():
    for tree in random_trees(500):
        np.testing.assert_array_equal(evaluate(read(text(tree)), ROWS.T), evaluate(tree, ROWS.T))


def test_any_name_is_just_a_name():
    tree = sum_of_columns(ODD_NAMES)
    assert read(text(tree), names=ODD_NAMES) == tree
    assert text(read("lambda*sin(sin)", names=ODD_NAMES)) == "lambda*sin(`sin`)"
    assert to_sympy(tree).free_symbols == {sympy.Symbol(name, real=True) for name in ODD_NAMES}
    table = np.random.default_rng(0).normal(size=(len(ODD_NAMES), 5))
    predicted = exported(tree, ODD_NAMES)["predict"](dict(zip(ODD_NAMES, table, strict=True)))
    np.testing.assert_array_equal(predicted, evaluate(tree, table))


@pytest.mark.parametrize(
    ("formula", "functions", "expected"),
    [
        ("2*a^2 + 1", "+ * square", "2*a**2 + 1"),
        ("a**3", "*", "a*a*a"),
        ("a**3", "* square", "a**2*a"),
        ("a^-2", "* /", "1/(a*a)"),
        ("a^(1/2)", "sqrt", "sqrt(a)"),
        ("sqrt(a)", "pow", "a**0.5"),
        ("-a", "-", "0 - a"),
        ("-a", "*", "-1*a"),
        ("a - 3*b", "+ *", "a - 3*b"),
        ("log(a)/b", "protected_log protected_div", "protected_div(protected_log(a), b)"),
        ("own(+a)", "own", "own(a)"),
    ],
)
def test_parse_rewrites_into_the_functions_given(formula, functions, expected):
    tree = read(formula, functions.split())
    assert text(tree) == expected
    assert {node.primitive.name for node in nodes(tree) if isinstance(node, Call)} <= set(
        functions.split()
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("cos(a)", "needs 'cos'"),
        ("a**b", "needs 'pow'"),
        ("sine(a)", "nearest is 'sin'"),
        ("sin(a, b)", "takes 1"),
        ("a.real", "unknown input"),
        ("open('file')", "unknown function"),
        ("1e999", "too large"),
        *[(bad, "cannot read") for bad in ["", "a +", "2a", "a, b", "sin(*a)", "`a", "a // b"]],
        pytest.param("a+" * 60_000, "100,000 characters", id="long"),
        pytest.param("a+" * 40_000 + "a", "at most 400", id="chain"),
        pytest.param("-" * 50_000 + "a", "at most 400", id="signs"),
        pytest.param("(" * 300 + "a" + ")" * 300, "200 brackets", id="brackets"),
        ("((a^99)^99)^99", "20,000 nodes"),
    ],
)
def test_parse_refuses(formula, message):
    with pytest.raises(EvodbError, match=message):
        read(formula, ["+", "*", "sin"])


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("(a + 0)*1 + 2*3", "a + 6"),
        ("1 + 2*(3*sin(a))", "1 + 6*sin(a)"),
        ("1 + 2*log(a) + 3*b + -5*log(a)", "1 - 3*log(a) + 3*b"),
        ("1 + 2*(a + 3) + 4*5", "27 + 2*a"),
        ("1 + 2*(a + b + 3)", "7 + 2*(a + b)"),
        ("a*b - b*a + c", "c"),
        ("2*(a*b*a)", "2*a**2*b"),
        ("-a + -(-b)", "b - a"),
        ("a/(2/b)/-1", "-0.5*a*b"),
        ("a/3", "a/3"),
        ("log(a) - log(a)", "0*log(a)"),
        ("2*own(1 + 1) + own(2)", "3*own(2)"),
        *[(kept, kept) for kept in ["a/a", "sqrt(a)**2", "log(exp(a))", "exp(log(a))", "1/0"]],
        *[(kept, kept) for kept in ["1/(a + b - a - b)", "tanh(1/(0*a))", "1e+200*a*1e+200"]],
        ("0*(1/a)", "0/a"),
        ("exp(a)*(exp(b)/exp(c))", "exp(a)*(exp(b)/exp(c))"),
    ],
)
def test_simplify(formula, expected):
    assert text(simplify(read(formula, [*PRIMITIVES, "own"]))) == expected


def test_simplify_keeps_the_function_and_its_domain():
    for tree in random_trees(1500):
        simple = simplify(tree)
        assert size(simple) <= size(tree)
        before, after = evaluate(tree, ROWS.T), evaluate(simple, ROWS.T)
        finite = np.isfinite(before)
        assert (np.isfinite(after) == finite).all(), text(tree)
        assert np.allclose(after[finite], before[finite], rtol=1e-9, atol=1e-9), text(tree)


def test_sympy_agrees_where_every_node_is_finite():
    symbols = sympy.symbols(NAMES, real=True)
    for tree in random_trees(150, depth=3):
        converted = to_sympy(tree)
        for row in SCATTERED[:2]:
            if all(np.isfinite(evaluate(node, row)) for node in nodes(tree)):
                value = converted.subs(dict(zip(symbols, row, strict=True)))
                assert float(value) == pytest.approx(evaluate(tree, row), abs=1e-9), text(tree)


def test_sympy_can_print_a_product_with_an_undefined_constant():
    assert str(to_sympy(read("protected_div(sqrt(-1), a)"))) == (
        "Piecewise((1, Eq(a, 0)), (nan, True))"
    )


def test_sympy_keeps_precision_protection_and_own_functions():
    a, b = sympy.symbols("a b", real=True)
    assert to_sympy(read("2*a - b^2/a")) == 2 * a - b**2 / a
    assert sympy.lambdify(a, to_sympy(read("0.30000000000000004*a")))(1) == 0.1 + 0.2
    assert to_sympy(read("protected_div(a, b) + protected_log(b)")).subs(b, 0) == 1
    assert to_sympy(Call(OWN, (Variable(0, "a"),))) == sympy.Function("own")(a)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x1 + -pi/sqrt(lambda)", r"x_{1} - \frac{3.14}{\sqrt{\lambda}}"),
        ("(x1/2)^2*-2", r"\left(\frac{x_{1}}{2}\right)^{2} \cdot \left(-2\right)"),
        ("2.5e-9*sin(x1)", r"2.5 \cdot 10^{-9} \cdot \sin\left(x_{1}\right)"),
        (r"`50% a_b} \x m³`", r"\text{50\% a\_b\} $\backslash$x m$^3$}"),
    ],
)
def test_latex(formula, expected):
    assert latex(read(formula, names=["x1", "lambda", r"50% a_b} \x m³"]), 3) == expected


def test_source_agrees_bit_for_bit_in_a_clean_process():
    trees = random_trees(300)
    script = """
import pickle, sys
sys.modules["evodb"] = None
sources, rows = pickle.load(sys.stdin.buffer)
results = []
for source in sources:
    exec(source, module := {})
    results.append(module["predict"](rows))
pickle.dump(results, sys.stdout.buffer)
"""
    given = pickle.dumps(([python_source(tree, NAMES) for tree in trees], ROWS))
    command = [sys.executable, "-I", "-W", "error", "-c", script]
    output = subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout
    for tree, result in zip(trees, pickle.loads(output), strict=True):
        expected = evaluate(tree, ROWS.T)
        np.testing.assert_array_equal(result, expected, strict=True)
        assert not np.signbit(result[expected == 0]).any()


def test_source_takes_any_kind_of_input():
    module = exported(read("c^-1 + a"))
    assert module["formula"](1, 0) == np.inf
    assert module["formula"](a=1, c=[2, 4]).tolist() == [1.5, 1.25]
    assert module["predict"]([[1, 9, 2]]).tolist() == [1.5]
    assert module["predict"](pd.DataFrame({"c": [2], "id": ["x"], "a": [1]})).tolist() == [1.5]
    with pytest.raises(ValueError, match="3 columns"):
        module["predict"]([[1, 2]])
    constant = exported(Constant(2.0))["predict"]
    assert constant({"b": [1, 2]}).tolist() == constant(np.ones((2, 3))).tolist() == [2, 2]


@pytest.mark.parametrize(
    "labels", [["no", ODD_NAMES[-1]], np.array([3, 7]), [False, True], [0, "x"]]
)
def test_source_returns_the_labels(labels):
    predict = exported(read("a"), labels=labels, threshold=np.float64(2))["predict"]
    assert predict({"a": [1, 2, np.nan]}).tolist() == [labels[0], labels[1], labels[0]]


def test_source_refuses_own_code():
    with pytest.raises(EvodbError, match="'sin', which is your own code"):
        python_source(Call(Primitive("sin", 1, np.cos), (Constant(1.0),)), NAMES)


@pytest.mark.parametrize("functions", [*FUNCTION_SETS, ["+", "*"], ["sin"], ["protected_div"]])
def test_deep_trees(functions):
    draw = random.Random(0)
    tree = Variable(0, "a")
    for depth in range(350):
        primitive = PRIMITIVES[draw.choice(functions)]
        arguments = [draw.choice([Variable(1, "b"), Constant(1.5)]) for _ in range(primitive.arity)]
        arguments[draw.randrange(primitive.arity)] = tree
        tree = Call(primitive, tuple(arguments))
        if depth == 199:
            np.testing.assert_array_equal(
                evaluate(read(text(tree)), ROWS.T), evaluate(tree, ROWS.T)
            )
    assert size(simplify(tree)) <= size(tree)
    assert latex(tree)
    if "protected_div" in functions:
        with pytest.raises(EvodbError, match="repeats its argument"):
            to_sympy(tree)
    else:
        assert isinstance(to_sympy(tree), sympy.Expr)
    np.testing.assert_array_equal(exported(tree)["predict"](ROWS), evaluate(tree, ROWS.T))


def test_nested_conditions_are_not_multiplied_out():
    """`symbolic._choice` goes around SymPy's constructors, which double them at each level."""
    formula = "a"
    for _ in range(8):
        formula = f"if({formula} + b, a, c)"
    assert to_sympy(read(formula)).count(sympy.Symbol) == 1 + 8 * 3

    a, b, c = sympy.symbols(NAMES, real=True)
    assert to_sympy(read("if(a, b, c)")) == sympy.Piecewise((b, a > 0), (c, True))
