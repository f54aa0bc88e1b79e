"""Every operation's gradient against finite differences, and its bounds against its values."""

import itertools
import math
import pickle

import numpy as np
import pytest

from ppl.distributions.registry import FAMILIES, VARIANTS
from ppl.graph import build
from ppl.graph.node import apply, as_exact, constant
from ppl.graph.operation import Kind
from ppl.graph.ops import linear_algebra, structural
from ppl.graph.ops.elementwise import ELEMENTWISE, ExternalFunction
from ppl.graph.stochastic import FamilyMethod, Input, Origin, draw, log_density
from ppl.graph.tape import Tape

PARTICLES = 3
LOGICAL = ("reduce and", "reduce or")
UNARY_TESTS = {"floor", "ceil", "round", "not"}
ALL_FAMILIES = {**FAMILIES, **VARIANTS}


def arity(op):
    return len(op.partials or op.signs) or (3 if op.name == "select" else 1 if op.name in UNARY_TESTS else 2)


def assert_gradient(function, at):
    """`at` has a particle a row. The result's elements are summed with unlike weights."""
    x = apply(Input(at.shape[1:]))
    result = function(x)
    weights = constant(np.random.default_rng(1).normal(size=result.shape))
    tape = pickle.loads(pickle.dumps(Tape([build.total(result * weights)], [x])))
    _, gradient = tape.differentiate([at], [1.0])
    for index in np.ndindex(at.shape[1:]):
        step = np.zeros(at.shape[1:])
        step[index] = 1e-6
        above, below = (tape.run(len(at), [at + side * step])[0] for side in (1, -1))
        assert gradient[:, *index] == pytest.approx((above - below) / 2e-6, rel=1e-5, abs=1e-6)


def points(*shape):
    return np.random.default_rng(0).uniform(0.1, 0.9, (PARTICLES, *shape))


@pytest.mark.parametrize("name", [name for name, op in ELEMENTWISE.items() if op.partials or op.linear_in])
def test_elementwise_gradients_sum_over_broadcast_axes(name):
    op = ELEMENTWISE[name]

    def function(x):
        args = [build.take(x, [[0], [1]]), build.take(x, [2, 3, 4])][: arity(op)]
        if name == "choose":
            args[0] = args[0] + 3
        return apply(op, build.less(*args), *args) if name == "select" else apply(op, *args)

    assert_gradient(function, points(5))


def positive_definite(x):
    return build.matmul(x, build.move_axis(x, -1, -2)) + constant(np.eye(3))


ARRAY_FUNCTIONS = {
    "reshape": lambda x: build.reshape(x, (3, 6)),
    "broadcast": lambda x: build.broadcast(build.unsqueeze(x, 1), (2, 2, 4, 3, 3)),
    "transpose": lambda x: build.transpose(x, (2, 0, 1)),
    "take": lambda x: build.take(x, [[5, 0, 5], [17, 2, 0]]),
    "pick": lambda x: build.pick(x, build.less(build.take(x, [0, 1, 2, 3]), 0.5), constant([[2], [0]])),
    "join": lambda x: build.join([x, constant(2.0), build.exp(build.take(x, 3))]),
    "stack": lambda x: build.stack([x, x * x, constant(1.0)], 1),
    "scatter": lambda x: build.scatter(x, np.arange(18) * 7 % 5, 6),
    "cumsum": lambda x: apply(structural.CumulativeSum(), x),
    "sort": lambda x: apply(structural.Sort(), x),
    **{each.name: lambda x, each=each: build.reduce(each, x, 2) for each in structural.REDUCTIONS},
    "matvec": lambda x: build.matvec(x, build.take(x, [1, 4, 9])),
    "constant matrix": lambda x: build.matvec(constant(np.arange(12.0).reshape(4, 3)), x),
    "matmul": lambda x: build.matmul(x, x),
    "cholesky": lambda x: apply(linear_algebra.Cholesky(), positive_definite(x)),
    "inverse": lambda x: apply(linear_algebra.Inverse(), x + constant(2 * np.eye(3))),
    "determinant": lambda x: apply(linear_algebra.Determinant(), x),
    "triangle": lambda x: apply(linear_algebra.Triangle(), build.reshape(x, (2, 3, 3)) + constant(np.eye(3))),
    "tall triangle": lambda x: apply(linear_algebra.Triangle(), build.reshape(x, (6, 3))),
    "lent": lambda x: apply(ExternalFunction("hypot", np.hypot), x, build.take(x, 0)),
    "skipped branch": lambda x: build.where(build.less(0.5, x), build.sqrt(x - 0.5), x),
}


@pytest.mark.parametrize("name", [name for name in ARRAY_FUNCTIONS if name not in LOGICAL])
def test_array_gradients(name):
    assert_gradient(ARRAY_FUNCTIONS[name], points(2, 3, 3))


@pytest.mark.parametrize("name", ARRAY_FUNCTIONS)
def test_a_batch_gives_what_each_constant_gives(name):
    at, x = points(2, 3, 3), apply(Input((2, 3, 3)))
    (batch,) = Tape([ARRAY_FUNCTIONS[name](x)], [x]).run(PARTICLES, [at])
    np.testing.assert_allclose(batch, [ARRAY_FUNCTIONS[name](constant(each)).value for each in at])


def test_a_product_has_a_gradient_by_its_only_zero():
    assert_gradient(lambda x: build.reduce(structural.PRODUCT, x), np.array([[2.0, 0, 3], [0, 0, 1]]))


def examples(family):
    return [np.asarray(parameter.example, float) for parameter in family.parameters]


def nudged(x, value, parameter=None):
    """A value that moves smoothly with x, and stays valid."""
    moved = constant(value) * build.exp(
        0.05 * build.reshape(build.take(x, np.arange(value.size) % x.size), value.shape)
    )
    if value.ndim == 1 and (parameter is None or parameter.name == "p") and math.isclose(value.sum(), 1):
        return moved / build.total(moved)
    return moved


def is_continuous(family, parameter):
    return not parameter.domain.whole and parameter.name not in ("values", "value") and family.proper


@pytest.mark.parametrize("name", ALL_FAMILIES)
def test_guarded_log_density_gradients(name):
    family = ALL_FAMILIES[name]
    values = (
        np.full(2, 0.5)
        if not family.proper
        else family.sample(np.random.default_rng(0), (2,), *examples(family))
    )

    def function(x):
        parameters = [
            nudged(x, value, parameter)
            if is_continuous(family, parameter)
            and np.isfinite(value).all()
            and not (family.mixed and parameter.name in ("lower", "upper"))
            else constant(value)
            for parameter, value in zip(family.parameters, examples(family))
        ]
        # A nudged matrix would leave the support. Its gradient is tested through the transforms.
        fixed = family.discrete or family.mixed or family.event_rank == 2
        at = (
            constant(values)
            if fixed
            else build.stack([nudged(build.take(x, [3, 1, 2]), each) for each in values])
        )
        return log_density(family, at, parameters, build.less(build.take(x, [0, 1]), 0.6))

    assert_gradient(function, points(4))


@pytest.mark.parametrize("method", ["log_cdf", "log_sf", "quantile"])
def test_gradients_of_a_familys_methods(method):
    op = FamilyMethod(FAMILIES["Gamma"], method, 1)
    assert_gradient(
        lambda x: apply(op, build.take(x, [0, 1]), build.take(x, 2) + 1, build.take(x, 3)), points(4)
    )


def between(lower, upper, shape=()):
    return draw(FAMILIES["Uniform"], [constant(lower), constant(upper)], shape, Origin())


def assert_within_bounds(node):
    (values,) = Tape([node]).run(100, (), np.random.default_rng(0))
    values = values[~np.isnan(values)]
    np.testing.assert_allclose(np.clip(values, *node.bounds), values, rtol=1e-15)
    if node.kind < Kind.REAL:
        assert np.all(values[np.isfinite(values)] % 1 == 0)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_bounds_hold(name):
    op = ELEMENTWISE[name]
    coin = draw(FAMILIES["Bernoulli"], [constant(0.5)], (), Origin())
    operands = [between(*ends) for ends in [(-3.0, -1.0), (-2.0, 3.0), (0.0, 1.0), (0.5, 4.0)]]
    operands += [
        coin,
        constant(2),
        constant(-1),
        draw(FAMILIES["Poisson"], [constant(2.0)], (), Origin()) - 1,
    ]
    if name in ("and", "or", "not"):
        operands = [coin, constant(True), constant(False), build.less(operands[1], 1)]
    for args in itertools.product(operands, repeat=min(2, arity(op))):
        assert_within_bounds(apply(op, coin, *args) if name == "select" else apply(op, *args))


@pytest.mark.parametrize("order", [build.less, build.at_most])
def test_a_choice_is_bounded_by_its_condition(order):
    a, b = (draw(FAMILIES["DiscreteUniform"], [constant(n), constant(n + 4)], (), Origin()) for n in (0, 2))
    operands = [a, b, constant(3), between(1.0, 5.0)]
    for left, right, then, otherwise in itertools.product(operands, repeat=4):
        assert_within_bounds(build.where(order(left, right), then, otherwise))
    assert build.where(build.negation(order(a, 2)), 1, a).bounds == (0, 1 + (order is build.at_most))


@pytest.mark.parametrize("name", ARRAY_FUNCTIONS)
@pytest.mark.parametrize("ends", [(-2.0, 3.0), (0.5, 2.0), (-2.0, -1.0)])
def test_array_bounds_hold(name, ends):
    x = between(*ends, (2, 3, 3))
    assert_within_bounds(ARRAY_FUNCTIONS[name](build.less(x, 1) if name in LOGICAL else x))


@pytest.mark.parametrize("name", [name for name, family in ALL_FAMILIES.items() if family.proper])
def test_draws_stay_within_their_bounds(name):
    family = ALL_FAMILIES[name]
    assert_within_bounds(draw(family, [constant(each) for each in examples(family)], (2,), Origin()))


@pytest.mark.parametrize("name", [name for name, op in ELEMENTWISE.items() if op.rational])
def test_exact_forms_agree_with_floats(name):
    op = ELEMENTWISE[name]
    args = [np.array([5.0, 3.0, 0.0, 2.0]), np.array([2.0, 3.0, 1.0, 4.0]), np.arange(4.0)][: arity(op)]
    assert np.asarray(op.exact(*map(as_exact, args)), float) == pytest.approx(op.value(*args))
