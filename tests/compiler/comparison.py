"""Compares compiled code with the NumPy tape."""

import numpy as np

from ppl.compiler.evaluator import Evaluator
from ppl.compiler.program import compile_density
from ppl.graph import build
from ppl.graph.node import apply, constant
from ppl.graph.stochastic import Input
from ppl.graph.tape import Tape


def weighted(node):
    """With unlike weights, so that a misplaced element shows."""
    return node * constant(np.random.default_rng(1).uniform(0.5, 1.5, node.shape))


def assert_matches_tape(function, points, lanes=8, tolerance=1e-11, floor=1e-12, gradient_tolerance=None):
    """`function` maps a vector to a node or several. Where the tape's sum is not finite, ours is -inf."""
    x = apply(Input(points.shape[1:]))
    with np.errstate(all="ignore"):
        terms = function(x)
        terms = terms if isinstance(terms, list) else [weighted(terms)]
        tape = Tape([build.add_all([build.total(each) for each in terms])], [x])
        (expected,), slopes = tape.differentiate([points], [1.0])
        program = compile_density(x, terms, lanes)
        found, gradients = Evaluator(program).log_density_and_gradient(points)
    finite = np.isfinite(expected)
    assert finite.any()
    np.testing.assert_allclose(found, np.where(finite, expected, -np.inf), rtol=tolerance, atol=floor)
    usable = finite & np.isfinite(slopes).all(axis=1)
    tolerance = gradient_tolerance or 100 * tolerance
    np.testing.assert_allclose(
        gradients[usable], slopes[usable], rtol=tolerance, atol=max(floor, tolerance / 100)
    )
    return program
