"""What the methods keep of their work, for `--explain`.

A record only refers to what its method has made anyway, so keeping one costs nothing. `render/explaining`
words it. Its `summary` is the one line that stands for it in a large model.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.procedure import Procedure

Sentence = str | Callable[[], str]  # some are worded only if they are asked for
MOST_STATES_SHOWN = 16


class Elimination(NamedTuple):
    """The size of a sum over discrete variables, which a table of the sum itself makes needless."""

    summary: Sentence


class ConjugateUpdate(NamedTuple):
    """`before + gained = after`. Each has a row for each parameter of the `family`."""

    summary: Sentence
    draw: Node
    family: str
    before: Node
    gained: Node
    after: Node
    observed: Sequence[Node]


class GaussianUpdate(NamedTuple):
    """`solved` gives each unknown as an affine function of independent noise.

    A residual is (draw or observation, guard, value, mean, sd). If all share a `scale`, which is
    (node, element, power), their sds are in units of it.
    """

    summary: Sentence
    solved: Mapping[Node, Node]
    residuals: Sequence[tuple[Node, Node, Node, Node, Node]]
    scale: tuple[Node, int, float] | None


class Integration(NamedTuple):
    """A numerical integral over `draws`. `log_mass` is that of the weight alone, which divides it."""

    summary: Sentence
    draws: Sequence[Node]
    log_mass: float
    error: float


class Transitions(NamedTuple):
    """The edges of a chain. `states` are rows of its procedure's arguments, and `starts` some of them.

    A target past the last state is a result. `increments` has a column for each of the `counters`.
    """

    states: Array
    starts: Array
    sources: Array
    targets: Array
    masses: Array
    counters: Sequence[int]
    increments: Array


class Equations(NamedTuple):
    """Each unknown is the chance that a procedure, given some arguments, has a result.

    A monomial adds its mass times its `factors`, which are unknowns or -1, to its target. The output of a
    procedure that is `additive` is not in the results: a monomial adds its increment to its factors' outputs.
    `means` has that output's mean for the unknowns of the outermost calls.
    """

    unknowns: Sequence[tuple[Procedure, tuple[float, ...], tuple[float, ...]]]
    targets: Array
    masses: Array
    factors: Array
    increments: Array
    additive: Mapping[Procedure, int]
    solution: Array
    means: Mapping[int, float]


class SolvedRecursion(NamedTuple):
    summary: Sentence
    equations: Equations


class SolvedChain(NamedTuple):
    """`table` holds the chance of each of the `results`, a status and the outputs, from each start.

    `means` has each counter's mean in each cell of the table.
    """

    summary: Sentence
    procedure: Procedure
    transitions: Transitions
    results: Array
    table: Array
    means: Mapping[int, Array]
