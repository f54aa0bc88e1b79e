"""Compares compiled code with the NumPy tape."""

import numpy as np

from ppl.compiler.evaluator import Evaluator
from ppl.compiler.program import compile_density
from ppl.graph import build
from ppl.graph.node import apply, constant
from ppl.graph.stochastic import Input
from ppl.graph.tape import Tape

EVERY_WIDTH = 2, 4, 8


def weighted(node):
    """With unlike weights, so that a misplaced element shows."""
    return node * constant(np.random.default_rng(1).uniform(0.5, 1.5, node.shape))


def assert_matches_tape(function, points, lanes=(8,), tolerance=1e-11, floor=1e-12, gradient_tolerance=None):
    """`function` maps a vector to a node or several. Where the tape's sum is not finite, ours is -inf."""
    x = apply(Input(points.shape[1:]))
    with np.errstate(all="ignore"):
        terms = function(x)
        terms = terms if isinstance(terms, list) else [weighted(terms)]
        tape = Tape([build.add_all([build.total(each) for each in terms])], [x])
        (expected,), slopes = tape.differentiate([points], [1.0])
        programs = [compile_density(x, terms, each) for each in lanes]
        results = [Evaluator(program).log_density_and_gradient(points) for program in programs]
    finite = np.isfinite(expected)
    assert finite.any()
    usable, loose = finite & np.isfinite(slopes).all(axis=1), gradient_tolerance or 100 * tolerance
    for found, gradients in results:
        np.testing.assert_allclose(found, np.where(finite, expected, -np.inf), rtol=tolerance, atol=floor)
        np.testing.assert_allclose(
            gradients[usable], slopes[usable], rtol=loose, atol=max(floor, loose / 100)
        )
    return programs[-1]
