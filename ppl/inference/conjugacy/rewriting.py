"""Evidence on its way to closed form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import DISCRETE, Node
from ppl.graph.stochastic import Draw, Factor, Observe, origin_of, term
from ppl.graph.traverse import Substitution, draws_under
from ppl.inference.report import Step

IsPossible = Callable[[Sequence[Node]], bool]  # whether some terms leave any world with weight


class Rewriting(NamedTuple):
    """The same posterior and evidence as the original terms, once a node has been through the stages.

    The draws in `kept`, and their ancestors, are never replaced. With `uncoupled`, nothing is
    integrated that would tie discrete draws together.
    """

    terms: Sequence[Node]
    kept: Sequence[Node] = ()
    uncoupled: bool = False
    stages: tuple[Substitution, ...] = ()
    steps: tuple[Step, ...] = ()
    improper: PplError | None = None

    def then(
        self, replacements: Mapping[Node, Node], terms: Iterable[Node], steps: Iterable[Step] = ()
    ) -> Rewriting:
        after = self._replace(terms=list(terms), steps=(*self.steps, *steps))
        if not replacements:
            return after
        stage = Substitution(replacements)
        return after._replace(terms=[stage(each) for each in after.terms], stages=(*self.stages, stage))

    def replacing(
        self, terms: Mapping[Node, list[Node]], draws: Mapping[Node, Node], steps: Iterable[Step]
    ) -> Rewriting:
        return self.then(draws, (new for each in self.terms for new in terms.get(each, [each])), steps)

    def substitute(self, node: Node) -> Node:
        for stage in self.stages:
            node = stage(node)
        return node

    def observations(self) -> list[Node]:
        """Those that a rewrite may absorb."""
        found = [each for each in self.terms if isinstance(each.op, Observe) and each.smooth]
        return [each for each in found if not (self.uncoupled and each.sources & DISCRETE)]

    def replaceable(self) -> list[Node]:
        frozen = set(draws_under(self.kept))
        return [each for each in draws_under(self.terms) if each not in frozen]


def factor(weight: Node, like: Node) -> Node:
    """A term that adds the weight, written where the given draw or term was."""
    return term(Factor(origin_of(like)), build.total(weight) if weight.value is not None else weight)


def is_a(node: Node | None, *families: str) -> bool:
    return node is not None and isinstance(node.op, Draw) and node.op.family.name in families


def is_normal(node: Node) -> bool:
    """Whether it is a draw of independent Gaussian elements."""
    return isinstance(node.op, Draw) and node.op.family.gaussian and not node.op.family.event_rank
