"""Every operation, compiled, against the tape."""

import itertools
import pickle
from functools import partial

import numpy as np
import pytest
from compiler.comparison import EVERY_WIDTH, assert_matches_tape

from ppl.compiler.evaluator import Evaluator
from ppl.graph import build
from ppl.graph.node import apply, constant
from ppl.graph.ops import elementwise, linear_algebra, structural
from ppl.graph.ops.elementwise import ELEMENTWISE, ExternalFunction

SIZES = [
    1e-310,
    1e-200,
    1e-17,
    1e-5,
    0.3,
    0.4142,
    0.71,
    1,
    1.5,
    2.5,
    7.9,
    8,
    37,
    708,
    745,
    1e9,
    1e300,
    np.inf,
]
EXTREMES = [0, np.nan, *SIZES, *np.negative(SIZES)]
FEWER_EXTREMES = [0, np.nan, 1e-200, -0.3, 0.3, 1, 2, -2, 37, 1e200, np.inf, -np.inf]
UNARY_STEPS = ("floor", "ceil", "round", "not")


def arity(op):
    return 3 if op.name == "select" else len(op.partials or op.signs) or (1 if op.name in UNARY_STEPS else 2)


def points(size, count=9):
    return np.random.default_rng(0).uniform(0.1, 0.9, (count, size))


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_operations_at_extreme_values(name):
    op, count = ELEMENTWISE[name], arity(ELEMENTWISE[name])
    grid = np.array(list(itertools.product(EXTREMES if count == 1 else FEWER_EXTREMES, repeat=count)), float)

    def function(x):
        args = [build.take(x, k) for k in range(count)]
        if name in ("select", "and", "or", "not"):
            truths = 1 if name == "select" else count
            args[:truths] = [build.less(0.5, arg) for arg in args[:truths]]
        return apply(op, *args)

    if name == "logaddexp":
        grid = grid[~(np.abs(grid) == 1e200).all(axis=1)]  # where the tape's two shares are both 1
    # A log factorial has another formula, and so other round-off, in a batch of more than 64.
    for part in np.array_split(grid, 3 if name == "choose" else 1):
        assert_matches_tape(
            function, part, EVERY_WIDTH, tolerance=1e-14, floor=1e-320, gradient_tolerance=1e-10
        )


@pytest.mark.parametrize("power", [-4, -1, -0.5, 0.5, 2, 3, 2.5, [0, 1, 7]])
def test_powers(power):
    assert_matches_tape(
        lambda x: build.join([x ** constant(power), build.exp(x) ** constant(power)]), points(3)
    )


def test_log_gamma_from_tiny_to_huge():
    grid = np.log([[1e-300], [1e-8], [0.5], [1], [2], [7.99], [8], [8.01], [1e3], [1e15], [1e100]])
    assert not assert_matches_tape(lambda x: build.lgamma(build.exp(x)), grid, floor=1e-13).has_foreign_calls


def positive_definite(x):
    return build.matmul(x, build.move_axis(x, -1, -2)) + constant(np.eye(3))


def data(*shape, density=1.0):
    generator = np.random.default_rng(2)
    return constant(generator.normal(size=shape) * (generator.random(shape) < density))


def reduced(reduction, length, x):
    operand = build.less(x, 0.8) if reduction.pair.name in ("and", "or") else x
    return build.exp(apply(reduction, build.reshape(operand, (18 // length, length))) * build.take(x, 0))


ARRAY_FUNCTIONS = {
    "broadcast": lambda x: build.broadcast(build.unsqueeze(x, 1), (2, 2, 4, 3, 3)),
    "transpose": lambda x: build.transpose(x, (2, 0, 1)),
    "take": lambda x: build.exp(build.take(x, [[5, 0, 5], [17, 2, 0]])),
    "join": lambda x: build.exp(build.join([x, constant(2.0), build.log(build.take(x, 3))])),
    "scatter": lambda x: build.exp(apply(structural.Scatter(np.array([4, 0, 4]), 6), x)),
    "placing": lambda x: build.exp(apply(structural.Scatter(np.array([4, 0, 2]), 6), x)),
    "cumsum": lambda x: apply(structural.CumulativeSum(), build.flatten(x)),
    "short cumsum": lambda x: apply(structural.CumulativeSum(), x),
    "matvec": lambda x: build.matvec(x, build.take(x, [0, 5, 7])),
    "dense data": lambda x: build.exp(build.matvec(data(150, 18), build.flatten(x))),
    "sparse data": lambda x: build.exp(build.matvec(data(40, 18, density=0.1), build.flatten(x))),
    "cholesky": lambda x: apply(linear_algebra.Cholesky(), positive_definite(x)),
    "triangle": lambda x: apply(linear_algebra.Triangle(), build.reshape(x, (6, 3))),
    "inverse": lambda x: apply(linear_algebra.Inverse(), x),
    "its inverse": lambda x: apply(
        linear_algebra.Inverse(), apply(linear_algebra.Triangle(), build.reshape(x, (6, 3)))
    ),
    **{f"{each.name} of {n}": partial(reduced, each, n) for each in structural.REDUCTIONS for n in (3, 18)},
}
WITHOUT_RULES = {
    "pick": lambda x: build.pick(x, build.less(build.take(x, [0, 1, 2, 3]), 0.5), constant([[2], [0]])),
    "sort": lambda x: build.exp(apply(structural.Sort(), x * x)),
    "determinant": lambda x: build.exp(apply(linear_algebra.Determinant(), x)),
    "lent": lambda x: build.log(apply(ExternalFunction("f", np.hypot), x * x, build.take(x, 1))),
}


@pytest.mark.parametrize("name", [*ARRAY_FUNCTIONS, *WITHOUT_RULES])
def test_array_operations(name):
    function = (ARRAY_FUNCTIONS | WITHOUT_RULES)[name]
    program = assert_matches_tape(
        lambda x: function(build.reshape(x, (2, 3, 3))), points(18), EVERY_WIDTH, 1e-9
    )
    assert program.has_foreign_calls == (name in WITHOUT_RULES)


def test_a_branch_that_is_not_taken_leaks_no_nan():
    def function(x):
        return build.join(
            [build.where(build.less(0, x), build.sqrt(x), x * x), build.take(build.log(x + 1), 0)]
        )

    program = assert_matches_tape(function, np.array([[0.5, -1.0], [-0.5, 4.0], [2.0, 0.0]]))
    assert np.isfinite(Evaluator(program).log_density_and_gradient(np.array([[-0.5, -1.0]]))[1]).all()


def recurrence(x, steps):
    state, terms = build.take(x, 0), []
    for step in range(steps):
        state = apply(elementwise.TANH, build.take(x, 1) * state + np.sin(step + 1))
        terms.append(state * state)
    return terms


def test_a_long_recurrence_needs_no_more_code_than_a_short_one():
    short, long = (assert_matches_tape(partial(recurrence, steps=n), points(2)) for n in (10, 300))
    assert len(long.routines) == len(short.routines)


def test_equal_rows_are_computed_once():
    def function(x, rows):
        return [
            apply(
                elementwise.SOFTPLUS, build.take(x, np.arange(rows) % 4) * constant(np.arange(rows) % 3 + 2)
            )
        ]

    few, many = (assert_matches_tape(partial(function, rows=n), points(4)) for n in (120, 12_000))
    assert few.cost == many.cost


def random_step(generator, a, b):
    gathered = build.take(b, generator.integers(b.size, size=a.size if generator.random() < 0.7 else 1))
    options = [
        lambda: a * gathered,
        lambda: a - gathered,
        lambda: apply(elementwise.TANH, a),
        lambda: build.take(build.join([a, b]), generator.integers(a.size + b.size, size=40)),
        lambda: build.scatter(a, generator.integers(9, size=a.size), 9) / 5,
        lambda: build.where(build.less(a, gathered + 0.123), a, gathered * 0.5),
    ]
    return options[generator.integers(len(options))]()


@pytest.mark.parametrize("seed", range(8))
def test_random_graphs(seed):
    """Whatever is shared, gathered, joined or left unused, fusion must not change the result."""
    generator = np.random.default_rng(seed)

    def function(x):
        nodes = [build.join([x, constant(generator.normal(size=3))]), x]
        for _ in range(30):
            operands = (nodes[-min(generator.geometric(0.3), len(nodes))] for _ in range(2))
            nodes.append(random_step(generator, *operands))
        return [x * x, *nodes[-6:]]

    assert_matches_tape(function, points(12), tolerance=1e-9, floor=1e-9)


def test_a_program_can_be_sent_to_another_process():
    program = assert_matches_tape(lambda x: apply(structural.Sort(), build.exp(x)), points(4))
    here, there = (Evaluator(each) for each in (program, pickle.loads(pickle.dumps(program))))
    np.testing.assert_array_equal(*(each.log_density_and_gradient(points(4))[1] for each in (here, there)))
