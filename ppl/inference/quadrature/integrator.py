"""Means, densities and the evidence by quadrature, each checked to a relative 1e-8 or declined."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations

import numpy as np

from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.linear import like_terms
from ppl.graph.node import Node, as_floats, constant
from ppl.graph.operation import Array
from ppl.graph.ops import structural
from ppl.graph.traverse import ancestors, draws_under
from ppl.inference.budget import Budget
from ppl.inference.quadrature.affordability import Terms, is_tractable
from ppl.inference.quadrature.axes import ValueAxis
from ppl.inference.quadrature.batches import Batch, Batches, held_input
from ppl.inference.quadrature.components import Components
from ppl.inference.quadrature.densities import Density
from ppl.inference.quadrature.divergence import diverges
from ppl.inference.quadrature.effort import Effort, Integrated
from ppl.inference.quadrature.formulations import (
    Formulation,
    continuous_part,
    density_given,
    has_one_sign,
    logarithm,
    mean_given,
)
from ppl.inference.quadrature.kept_panels import SmoothValues
from ppl.inference.quadrature.nested import MOST_DIMENSIONS, QUESTION_CUTS, Integral
from ppl.inference.quadrature.quantiles import rough_quartiles
from ppl.inference.quadrature.scalars import FEW
from ppl.inference.quadrature.tables import followed_depth
from ppl.inference.report import Report
from ppl.inference.saturation import Watch
from ppl.inference.symbolic.laws import Laws
from ppl.inference.symbolic.moments import Moments
from ppl.inference.symbolic.samples import by_statistics

_MOST_SPLIT = 64  # elements, or terms of a sum, that may each have an integral of their own
_INTEGRALS_FOR_QUANTILES = 16  # about six, each dearer than the evidence
_ROWS_FOR_A_TABLE = 500  # about, with its pilots
_MOST_KEPT = 2  # free draws that are put on nodes so that the others have a closed form
_Given = Callable[[Moments, Node], Formulation]  # what is averaged, once some draws have been integrated


class Quadrature:
    """Under a posterior. `terms_of` gives the component that weighs a draw: empty if the draw is free.

    It raises DeclinedError for a component that is beyond quadrature.
    """

    def __init__(self, terms_of: Callable[[Node], Terms], budget: Budget) -> None:
        self._terms_of, self._effort = terms_of, Effort(budget)
        self._parts = Components(terms_of, self._effort)
        self.question, self._scalars = self._effort.question, self._parts.scalars
        self._watched: set[Node] = set()  # steps that are known to keep their digits

    def _free_moments(self) -> Moments:
        """Closed forms in the draws that no evidence weighs."""
        return Moments(Laws(lambda each: not self._terms_of(each)))

    def log_evidence(self, terms: Terms, report: Report) -> float:
        result = self._parts.evidence(self._parts.key_of(terms))
        result.note(report)
        return result.log_mass

    def mean(self, node: Node, report: Report, may_vanish: bool = False) -> Array:
        """Unless it `may_vanish`, a mean is declined if no node of the rule found the value to be nonzero."""
        with suppress(DeclinedError):
            return self._averaged(self._condensed(node), mean_given, report, may_vanish)
        return self._term_by_term(node, report, may_vanish)

    def _condensed(self, node: Node) -> Node:
        """With a few statistics in place of each free sample that has too many draws for the nodes."""

        def is_large(each: Node) -> bool:
            return each.size >= MOST_DIMENSIONS and not self._terms_of(each)

        with suppress(DeclinedError):
            return by_statistics([node], is_large)[0]
        return node

    def _term_by_term(self, node: Node, report: Report, may_vanish: bool) -> Array:
        """The terms of a sum may each rest on few draws. None may be negative, so that no digits cancel."""
        offset, terms = like_terms(node, lambda each: bool(each.sources), _MOST_SPLIT)
        if len(terms) < 2 and not any(term.op is structural.SUM for term in terms):
            raise DeclinedError
        if any(each.bounds[0] < 0 for each in (offset, *terms, *terms.values())):
            raise DeclinedError
        total = as_floats(offset.value)
        for term, weight in terms.items():
            if term.op is structural.SUM and term.args[0].bounds[0] >= 0:
                mean = self.mean(term.args[0], report, may_vanish).sum(axis=-1)
            else:
                mean = self._averaged(self._condensed(term), mean_given, report, may_vanish)
            total = total + as_floats(weight.value) * mean
        return np.broadcast_to(total, node.shape)

    def tails(self, node: Node, signs: Array, report: Report) -> Callable[[Array], Array]:
        """The chances of being at most some points, or at least where the sign is -1, as their function."""
        signed, quick = constant(signs) * node, None
        with suppress(DeclinedError):
            quick = self._kept_tails(node, signs, report)

        def at(points: Array) -> Array:
            if quick is not None:
                with suppress(DeclinedError):
                    return quick(points)
            return self.mean(build.at_most(signed, constant(signs * points)), report, may_vanish=True)

        return at

    def _kept_tails(self, node: Node, signs: Array, report: Report) -> Callable[[Array], Array]:
        """Of a posterior's one draw, or of what has a closed form given it. The graph is built just once."""
        if not is_tractable([node]):
            raise DeclinedError
        keys = self._parts.weighing(node)
        kept, point, log_mass = (
            self._parts.kept_panels(keys),
            held_input(signs.shape),
            self._parts.log_mass(keys),
        )

        def own(points: Array) -> Array:
            found = kept.tails(points.ravel(), signs.ravel() < 0, self._effort.meter, self._effort.tolerance)
            Integrated(log_mass, found, self._effort.tolerance, [kept.draw]).note(report)
            return found.reshape(signs.shape)

        if node.size == 1 and self._scalars.element(node, 0) is kept.draw:
            return own
        moments = self._free_moments()
        chances = self._scalars.whole(moments.mean(build.at_most(constant(signs) * node, point)))
        values = SmoothValues([chances], kept.draw, [point])

        def mixed(points: Array) -> Array:
            found = kept.means(values, [signs * points], self._effort.meter, self._effort.tolerance)
            result = self._effort.checked(found, [kept.draw], may_vanish=True)
            result.note(report)
            return np.clip(result.means, 0, 1).reshape(signs.shape)

        return mixed

    def require_tails(self, node: Node) -> None:
        """Decline at once if the evidence is too dear for the many nested integrals that quantiles take."""
        for key in self._parts.weighing(node):
            self._effort.meter.require(_INTEGRALS_FOR_QUANTILES * self._parts.bare(key).cost)

    def require_digits(self, nodes: Sequence[Node]) -> None:
        """Decline where floats saturate: a rule converges on the rounded integrand, and sees no error."""
        parts = {terms[0]: terms for each in draws_under(nodes) if (terms := self._terms_of(each))}
        evidence = [term for terms in parts.values() for term in terms]
        watch = Watch(nodes, self._watched)
        is_new = watch.suspect.sources or not self._watched.issuperset(evidence)
        if is_new and watch.fires_under(evidence, np.random.default_rng(0)):
            raise DeclinedError
        self._watched.update(ancestors([*nodes, *evidence], self._watched))

    def diverges(self, node: Node, power: int) -> bool:
        """Whether the mean of this power of the node is seen not to exist."""
        if node.size > _MOST_SPLIT or not is_tractable([node]):
            raise DeclinedError
        value = self._parts.as_scalars(self._condensed(node))
        return diverges(self._parts.terms(self._parts.keys_of([value])), value, power, self._effort.meter)

    def density(self, node: Node, at: Node, report: Report) -> Array:
        shape = np.broadcast_shapes(node.shape, at.shape)
        node = build.broadcast(self._condensed(node), shape)
        if node.size > _MOST_SPLIT or not is_tractable([node]):
            raise DeclinedError
        places = np.broadcast_to(as_floats(at.value), shape).ravel()
        found = [self._density(build.take(node, np.asarray(n)), at, report) for n, at in enumerate(places)]
        return np.reshape(found, shape)

    def _density(self, node: Node, at: float, report: Report) -> float:
        with suppress(DeclinedError):
            return float(self._averaged(node, partial(density_given, constant(float(at))), report, False))
        level_set = self._parts.as_scalars(node) - float(at)
        keys = self._parts.keys_of([level_set])
        result = self._effort.solved(Integral(self._parts.terms(keys), [], level_set), QUESTION_CUTS)
        result.note(report)
        return math.exp(result.log_mass - self._parts.log_mass(keys))

    def distribution(self, node: Node, report: Report) -> Density:
        """Of one continuous number."""
        if not is_tractable([node]):
            raise DeclinedError
        node = self._condensed(node)
        x, point = self._parts.as_scalars(node), held_input()
        keys, density = self._parts.keys_of([x]), self._closed_density(node, point)
        if density is None:
            batches = Batches(self._parts.terms(keys), [], [point], x - point)
        else:
            batches = Batches([*self._parts.terms(keys), logarithm(density)], [], [point])
        self._effort.meter.require(_ROWS_FOR_A_TABLE * batches.cost)
        log_mass, accuracy = self._parts.log_mass(keys), self._effort.accuracy / 10

        def log_density(values: Array, log_slopes: Array) -> Batch:
            batch = batches.solve(
                self._effort.meter, [values], accuracy, log_slopes, followed_depth(accuracy)
            )
            return batch._replace(log_masses=batch.log_masses - log_mass)

        quartiles = rough_quartiles(build.flatten(node), partial(self.mean, report=Report()))
        found = Density(ValueAxis(node.bounds, quartiles), log_density, self._effort.accuracy)
        Integrated(
            log_mass, np.zeros(0), self._effort.accuracy, draws_under([x, *self._parts.terms(keys)])
        ).note(report)
        return found

    def _closed_density(self, node: Node, point: Node) -> Node | None:
        """Given the weighed draws, or those and a few free ones."""
        given = partial(continuous_part, point)
        with suppress(DeclinedError):
            return self._scalars.whole(given(self._free_moments(), node).value)
        reduced = self._reduced(self._scalars.whole(node), given)
        return None if reduced is None else reduced.value

    def _averaged(self, node: Node, given: _Given, report: Report, may_vanish: bool) -> Array:
        if not is_tractable([node]):
            raise DeclinedError
        self._parts.weighing(node)
        formulation = None
        with suppress(DeclinedError):
            formulation = given(self._free_moments(), node)
        if formulation is not None:
            with suppress(DeclinedError):
                return self._of_scalars(formulation, None, report, may_vanish)
        return self._of_scalars(Formulation(node), given, report, may_vanish)

    def _of_scalars(
        self,
        whole: Formulation,
        given: _Given | None,
        report: Report,
        may_vanish: bool,
    ) -> Array:
        """The elements share an integral unless they have fewer draws, or closed forms, by themselves."""
        value, shape = whole.value, whole.value.shape

        def together() -> Array:
            own = Formulation(self._scalars.whole(value), list(map(self._scalars.whole, whole.guards)))
            return self._best_of(own, given, report, may_vanish).reshape(shape)

        weighing = [self._terms_of(each) for each in draws_under([value])]
        is_plain = value.size > FEW or (value.size > 1 and value.smooth)  # an event is simpler by itself
        tried = is_plain and all(weighing) and len({terms[0] for terms in weighing}) == 1
        if tried:
            with suppress(DeclinedError):  # one component's draws are all on nodes for any element
                return together()
        parts: list[Formulation] = []
        if 1 < value.size <= _MOST_SPLIT:
            for place in range(value.size):
                element, *guards = (self._scalars.element(each, place) for each in (value, *whole.guards))
                parts.append(Formulation(element, guards))
        widest = max((len(draws_under([part.value])) for part in parts), default=math.inf)
        alike = len(draws_under(part.value for part in parts)) == widest and (given is None or widest <= 2)
        if not parts or (alike and not any(_is_fixed(part.value) for part in parts)):
            if tried:
                raise DeclinedError
            return together()
        return np.reshape([self._best_of(part, given, report, may_vanish) for part in parts], shape)

    def _best_of(
        self,
        plain: Formulation,
        given: _Given | None,
        report: Report,
        may_vanish: bool,
    ) -> Array:
        if given is None:
            return self._integrated(plain, report, may_vanish)
        reduced = self._reduced(plain.value, given)
        if reduced is not None:
            with suppress(DeclinedError):
                return self._integrated(reduced, report, may_vanish)
        if given is not mean_given:
            raise DeclinedError
        return self._integrated(plain, report, may_vanish)

    def _reduced(self, node: Node, given: _Given) -> Formulation | None:
        """With as few of the free draws as leave the others a closed form."""
        free = [each for each in draws_under([node]) if not self._parts.weighs(each)]
        for count in range(min(_MOST_KEPT + 1, len(free)) if len(free) <= FEW else 0):
            for chosen in combinations(free, count):
                integrable = set(free).difference(draws_under(chosen))
                with suppress(DeclinedError):
                    found = given(Moments(Laws(integrable.__contains__)), node)
                    if integrable and (found.guards or given is not mean_given or has_one_sign(node)):
                        return Formulation(
                            self._scalars.whole(found.value), [*map(self._scalars.whole, found.guards)]
                        )
        return None

    def _integrated(self, formulation: Formulation, report: Report, may_vanish: bool) -> Array:
        value, guards = formulation
        if _is_fixed(value) and not any(each.sources for each in guards):
            if not all(np.isfinite(each.bounds).all() for each in (value, *guards)):
                raise DeclinedError
            return np.full(value.shape, value.bounds[0]) if value.sources else as_floats(value.value)
        values = [value, *(1e-300 + each for each in guards)]  # a guard may be zero without vanishing
        result = self._parts.means(values, may_vanish)
        cancellation = np.where(result.means == 0, 1.0, result.magnitudes / np.abs(result.means))
        result._replace(error=result.error * cancellation[: value.size].max()).note(report)
        return np.asarray(np.clip(result.means[: value.size].reshape(value.shape), *value.bounds))


def _is_fixed(node: Node) -> bool:
    return not node.sources or node.bounds[0] == node.bounds[1]
