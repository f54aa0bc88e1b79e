"""Runs programs as far as their graph, with no inference behind the queries."""

import numpy as np

from ppl.graph.tape import Tape
from ppl.interpreter.dispatch import TreeWalker
from ppl.interpreter.values.arrays import maybe_tensor
from ppl.interpreter.values.inputs import Inputs
from ppl.syntax.parser import parse


class NoQueries:
    operators = frozenset()
    is_open = False

    def summary_of(self, procedure, call, inner):
        return None


def interpret(text, data=None, fractions=False, unroll_depth=8):
    run = TreeWalker(Inputs(data or {}, fractions), {}, NoQueries(), unroll_depth)
    with np.errstate(all="ignore"):
        run.run([parse(text, "model")], False)
    return run


def node_of(run, name):
    return maybe_tensor(run.top.names[name]).node


def simulate(run, *names, count=3):
    """The named values in the same few worlds, drawn from the prior."""
    return Tape([node_of(run, name) for name in names]).run(count, (), np.random.default_rng(0))
