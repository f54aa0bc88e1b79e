"""What a method of inference is given, and what it gives back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ppl.errors import PplError
from ppl.graph.analysis.components import sources_of
from ppl.graph.node import Node
from ppl.inference.budget import Budget, Declined
from ppl.inference.conjugacy.rewriting import Rewriting
from ppl.inference.enumeration.solver import DiscreteSolver
from ppl.options import Options


class InferenceContext(NamedTuple):
    """Infinite supports are cut where exp(-tail) of their mass remains. `draws` are all of the model's."""

    options: Options
    tail: float
    draws: Callable[[], list[Node]]
    budget: Budget

    def solver(self, terms: Sequence[Node], coupled: bool = False) -> DiscreteSolver:
        return DiscreteSolver(terms, self.tail, self.options.fractions, self.draws, self.budget, coupled)


class Component(NamedTuple):
    """Terms of the evidence that share no draw with any other."""

    terms: Sequence[Node]
    maximised: Sequence[Node] = ()  # the draws of a MAP or MLE, which no method may integrate out
    reasons: tuple[str, ...] = ()  # why earlier methods declined it
    improper: PplError | None = None
    coupled: bool = False  # a parameter that discrete draws shared has been integrated out
    solver: DiscreteSolver | None = None  # that has summed these terms already
    integrable: bool = False  # each question is offered to quadrature before it is sampled

    @property
    def sources(self) -> int:
        return sources_of([*self.terms, *self.maximised])


def merged(components: Sequence[Component]) -> Component:
    if len(components) == 1:
        return components[0]
    return Component(
        [term for each in components for term in each.terms],
        [draw for each in components for draw in each.maximised],
        tuple(dict.fromkeys(reason for each in components for reason in each.reasons)),
        next((each.improper for each in components if each.improper), None),
        any(each.coupled for each in components),
    )


class Solution(NamedTuple):
    """A method may rewrite a component into simpler ones, which go on to the later methods."""

    rewriting: Rewriting | None = None
    remaining: Sequence[Component] = ()
    solver: DiscreteSolver | None = None


class Strategy(NamedTuple):
    """A method for the components that it `suits`. It predicts its cost, and declines to overspend."""

    suits: Callable[[int], bool]  # of the kinds of draw that a component has
    attempt: Callable[[Component, InferenceContext], Solution | Declined]
    jointly: bool = False  # it makes one solution for all of its components
