"""Means, densities and the evidence by quadrature, each checked to a relative 1e-8 or declined."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ppl.distributions.numerics.tails import TooManyTermsError
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.linear import like_terms
from ppl.graph.node import Node, as_floats, constant
from ppl.graph.operation import Array
from ppl.graph.ops import structural
from ppl.graph.stochastic import family_of
from ppl.graph.traverse import ancestors, draws_under
from ppl.inference.budget import Budget
from ppl.inference.conjugacy.rewriting import titles
from ppl.inference.quadrature.affordability import (
    HEADROOM,
    Terms,
    allowance,
    is_tractable,
    scalar_terms,
    summed_out,
)
from ppl.inference.quadrature.axes import ValueAxis
from ppl.inference.quadrature.batches import Batch, Batches, held_input
from ppl.inference.quadrature.densities import Density
from ppl.inference.quadrature.divergence import diverges
from ppl.inference.quadrature.features import Features
from ppl.inference.quadrature.formulations import (
    Formulation,
    continuous_part,
    density_given,
    has_one_sign,
    logarithm,
    mean_given,
)
from ppl.inference.quadrature.kept_panels import KeptPanels, SmoothValues
from ppl.inference.quadrature.lattice import Lattice, lattice_cost
from ppl.inference.quadrature.nested import (
    AIM,
    EVIDENCE_CUTS,
    MOST_DIMENSIONS,
    QUESTION_CUTS,
    Integral,
)
from ppl.inference.quadrature.panels import Averages
from ppl.inference.quadrature.quantiles import rough_quartiles
from ppl.inference.quadrature.scalars import FEW, Scalars
from ppl.inference.quadrature.tables import followed_depth
from ppl.inference.quadrature.work import Meter
from ppl.inference.report import Report
from ppl.inference.saturation import Watch
from ppl.inference.symbolic.laws import Laws
from ppl.inference.symbolic.moments import Moments
from ppl.inference.symbolic.samples import by_statistics
from ppl.inference.working import Integration

ACCURACY = 1e-8
_OVERRUN, _SMALL_WORK = 20, 1e8  # past this multiple of the prediction, and this much more, it is given up
_MOST_SPLIT = 64
_INTEGRALS_FOR_QUANTILES = 16  # about six, each dearer than the evidence
_ROWS_FOR_A_TABLE = 500  # about, with its pilots
_MOST_KEPT = 2  # free draws that are put on nodes so that the others have a closed form


class _Result(NamedTuple):
    log_mass: float
    means: Array
    error: float  # beside the means of the absolute values
    draws: Sequence[Node]
    magnitudes: Array | float = 0.0  # those means


class Quadrature:
    """Under a posterior. `terms_of` gives the component that weighs a draw: empty if the draw is free.

    It raises DeclinedError for a component that is beyond quadrature.
    """

    def __init__(self, terms_of: Callable[[Node], Terms], budget: Budget) -> None:
        self._terms_of, self._allowance = terms_of, allowance(budget)
        self._scalars = Scalars()
        self._components: dict[Node, list[Node]] = {}  # as scalars, by their first term
        self._owners: dict[Node, Node] = {}
        self._eliminated: set[Node] = set()
        self._evidence: dict[Node, _Result | None] = {}
        self._watched: set[Node] = set()  # steps that are known to keep their digits
        self._lattices: dict[Node, Lattice] = {}
        self._integrals: dict[Node, Integral] = {}
        self._kept: dict[Node, KeptPanels | None] = {}
        self._meter, self._wasted = Meter(0), 0.0
        self._accuracy = ACCURACY

    @contextmanager
    def question(self, accuracy: float | None = None, share: float = 1.0) -> Iterator[None]:
        """The integrals in here share an allowance, which shrinks as declined questions waste theirs."""
        self._meter = Meter(share * max(self._allowance - self._wasted, self._allowance / 16))
        self._accuracy = accuracy or ACCURACY
        try:
            with np.errstate(all="ignore"):
                yield
        except (DeclinedError, TooManyTermsError, RecursionError):
            self._wasted += self._meter.spent

    @contextmanager
    def _at_full_accuracy(self) -> Iterator[None]:
        """For what later questions share. It has an allowance of its own."""
        asked = self._meter, self._accuracy
        with self.question():
            yield
        self._meter, self._accuracy = asked

    def log_evidence(self, terms: Terms, report: Report) -> float:
        result = self._evidence_of(self._component(terms))
        _note(result, report)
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
        owners = self._weigh(node)
        kept, point, log_mass = self._kept_panels(owners), held_input(signs.shape), self._log_mass(owners)

        def own(points: Array) -> Array:
            found = kept.tails(points.ravel(), signs.ravel() < 0, self._meter, AIM * self._accuracy)
            _note(_Result(log_mass, found, AIM * self._accuracy, [kept.draw]), report)
            return found.reshape(signs.shape)

        if node.size == 1 and self._scalars.element(node, 0) is kept.draw:
            return own
        moments = Moments(Laws(lambda each: not self._terms_of(each)))
        chances = self._scalars.whole(moments.mean(build.at_most(constant(signs) * node, point)))
        values = SmoothValues([chances], kept.draw, [point])

        def mixed(points: Array) -> Array:
            found = kept.means(values, [signs * points], self._meter, AIM * self._accuracy)
            result = self._checked(found, [kept.draw], may_vanish=True)
            _note(result, report)
            return np.clip(result.means, 0, 1).reshape(signs.shape)

        return mixed

    def require_tails(self, node: Node) -> None:
        """Decline at once if the evidence is too dear for the many nested integrals that quantiles take."""
        for owner in self._weigh(node):
            self._meter.require(_INTEGRALS_FOR_QUANTILES * self._bare(owner).cost)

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
        value = self._as_scalars(node)
        return diverges(self._terms(self._owners_of([value])), value, power, self._meter)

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
        level_set = self._as_scalars(node) - float(at)
        owners = self._owners_of([level_set])
        result = self._solved(Integral(self._terms(owners), [], level_set), QUESTION_CUTS)
        _note(result, report)
        return math.exp(result.log_mass - self._log_mass(owners))

    def distribution(self, node: Node, report: Report) -> Density:
        """Of one continuous number."""
        if not is_tractable([node]):
            raise DeclinedError
        node = self._condensed(node)
        x, point = self._as_scalars(node), held_input()
        owners, density = self._owners_of([x]), self._closed_density(node, point)
        if density is None:
            batches = Batches(self._terms(owners), [], [point], x - point)
        else:
            batches = Batches([*self._terms(owners), logarithm(density)], [], [point])
        self._meter.require(_ROWS_FOR_A_TABLE * batches.cost)
        log_mass, accuracy = self._log_mass(owners), self._accuracy / 10

        def log_density(values: Array, log_slopes: Array) -> Batch:
            batch = batches.solve(self._meter, [values], accuracy, log_slopes, followed_depth(accuracy))
            return batch._replace(log_masses=batch.log_masses - log_mass)

        quartiles = rough_quartiles(build.flatten(node), partial(self.mean, report=Report()))
        found = Density(ValueAxis(node.bounds, quartiles), log_density, self._accuracy)
        _note(_Result(log_mass, np.zeros(0), self._accuracy, draws_under([x, *self._terms(owners)])), report)
        return found

    def _closed_density(self, node: Node, point: Node) -> Node | None:
        """Given the weighed draws, or those and a few free ones."""
        given = partial(continuous_part, point)
        with suppress(DeclinedError):
            return self._scalars.whole(
                given(Moments(Laws(lambda each: not self._terms_of(each))), node).value
            )
        reduced = self._reduced(self._scalars.whole(node), given)
        return None if reduced is None else reduced.value

    def _component(self, terms: Terms) -> Node:
        if terms[0] not in self._components:
            self._eliminated.update(summed_out(terms))
            self._components[terms[0]] = own = scalar_terms(self._scalars, terms)
            self._owners |= dict.fromkeys(draws_under(own), terms[0])
        return terms[0]

    def _weigh(self, node: Node) -> list[Node]:
        """Gives the components that weigh its draws."""
        owners = []
        for each in draws_under([node]):
            if terms := self._terms_of(each):
                owners.append(self._component(terms))
            if each in self._eliminated or not (terms or family_of(each).proper):
                raise DeclinedError
        return list(dict.fromkeys(owners))

    def _bare(self, owner: Node) -> Integral:
        """Of a component's weight alone."""
        if owner not in self._integrals:
            self._integrals[owner] = Integral(self._components[owner], [])
        return self._integrals[owner]

    def _as_scalars(self, node: Node) -> Node:
        self._weigh(node)
        return self._scalars.whole(node)

    def _owners_of(self, nodes: Sequence[Node]) -> list[Node]:
        return list(dict.fromkeys(self._owners[each] for each in draws_under(nodes) if each in self._owners))

    def _terms(self, owners: Sequence[Node]) -> list[Node]:
        return [term for owner in owners for term in self._components[owner]]

    def _evidence_of(self, owner: Node) -> _Result:
        if owner not in self._evidence:
            self._evidence[owner] = None
            with self._at_full_accuracy():
                self._evidence[owner] = self._total_weight(owner)
        if (result := self._evidence[owner]) is None:
            raise DeclinedError
        return result

    def _total_weight(self, owner: Node) -> _Result:
        """Nested rules look harder for other modes, so a lattice serves only where they are dear."""
        integral = self._bare(owner)
        if integral.cost > _SMALL_WORK / 2 and HEADROOM * lattice_cost(integral) <= self._meter.limit:
            with suppress(DeclinedError):
                lattice = self._lattices[owner] = Lattice(integral, self._meter, AIM * ACCURACY)
                return _Result(lattice.log_mass, np.zeros(0), lattice.error, lattice.draws)
        return self._solved(integral, EVIDENCE_CUTS)

    def _only_draw(self, owners: Sequence[Node]) -> Node:
        if len(owners) != 1 or len(draws := self._bare(owners[0]).inputs) != 1:
            raise DeclinedError
        return draws[0]

    def _kept_panels(self, owners: Sequence[Node]) -> KeptPanels:
        """They are those of a second integral, which must agree with the evidence."""
        self._only_draw(owners)
        (owner,), integral, expected = owners, self._bare(owners[0]), self._log_mass(owners)
        if owner not in self._kept:
            self._kept[owner] = None
            with self._at_full_accuracy():
                self._require_mass(self._solved(integral, QUESTION_CUTS), expected)
                self._kept[owner] = KeptPanels(integral, expected, self._meter)
        if (kept := self._kept[owner]) is None:
            raise DeclinedError
        return kept

    def _on_kept_panels(
        self, owners: Sequence[Node], values: Sequence[Node], may_vanish: bool
    ) -> _Result | None:
        with suppress(DeclinedError):
            smooth, kept = SmoothValues(values, self._only_draw(owners)), self._kept_panels(owners)
            found = kept.means(smooth, [], self._meter, AIM * self._accuracy)
            result = self._checked(found, [kept.draw], may_vanish)
            self._require_mass(result, self._log_mass(owners))
            return result
        return None

    def _on_lattice(self, owners: Sequence[Node], values: Sequence[Node]) -> _Result | None:
        if len(owners) != 1 or not set(draws_under(values)) <= self._owners.keys():
            return None
        features = Features(values)
        if features.probes or features.is_branching:
            return None
        self._evidence_of(owners[0])
        if (lattice := self._lattices.get(owners[0])) is not None:
            with suppress(DeclinedError):
                means, magnitudes, errors = lattice.means(values, features.bends, self._meter)
                error = float(np.max(errors / magnitudes))
                return _Result(
                    lattice.log_mass, _snapped(means, magnitudes, errors), error, lattice.draws, magnitudes
                )
        return None

    def _nested(self, owners: Sequence[Node], values: Sequence[Node], may_vanish: bool) -> _Result:
        integral = Integral(self._terms(owners), values)
        self._meter.require(HEADROOM * integral.cost)
        expected = self._log_mass(owners)
        result = self._solved(integral, QUESTION_CUTS, may_vanish)
        self._require_mass(result, expected)
        return result

    def _require_mass(self, result: _Result, expected: float) -> None:
        if not abs(result.log_mass - expected) <= self._accuracy + 1e-14 * abs(expected):
            raise DeclinedError

    def _log_mass(self, owners: Sequence[Node]) -> float:
        return sum(self._evidence_of(owner).log_mass for owner in owners)

    def _solved(self, integral: Integral, cuts: Array, may_vanish: bool = False) -> _Result:
        self._meter.require(HEADROOM * integral.cost)
        with self._meter.at_most(_OVERRUN * integral.cost + _SMALL_WORK):
            found = integral.solve(self._meter, AIM * self._accuracy, cuts)
        return self._checked(found, integral.continuous, may_vanish)

    def _checked(self, found: Averages, draws: Sequence[Node], may_vanish: bool) -> _Result:
        log_mass, means, magnitudes, errors = (each[0] for each in found[:4])
        relative = np.where(errors == 0, 0.0, errors / magnitudes)
        error = float(relative[0] + relative[1:].max(initial=0.0))
        vanishes = not (may_vanish or magnitudes.all())
        if vanishes or not (error <= self._accuracy and np.isfinite([log_mass, *means]).all()):
            raise DeclinedError
        return _Result(float(log_mass), _snapped(means, magnitudes, errors)[1:], error, draws, magnitudes[1:])

    def _averaged(
        self, node: Node, given: Callable[[Moments, Node], Formulation], report: Report, may_vanish: bool
    ) -> Array:
        if not is_tractable([node]):
            raise DeclinedError
        self._weigh(node)
        formulation = None
        with suppress(DeclinedError):
            formulation = given(Moments(Laws(lambda each: not self._terms_of(each))), node)
        if formulation is not None:
            with suppress(DeclinedError):
                return self._of_scalars(formulation, None, report, may_vanish)
        return self._of_scalars(Formulation(node), given, report, may_vanish)

    def _of_scalars(
        self,
        whole: Formulation,
        given: Callable[[Moments, Node], Formulation] | None,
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
        given: Callable[[Moments, Node], Formulation] | None,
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

    def _reduced(self, node: Node, given: Callable[[Moments, Node], Formulation]) -> Formulation | None:
        """With as few of the free draws as leave the others a closed form."""
        free = [each for each in draws_under([node]) if each not in self._owners]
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
        owners = self._owners_of([value, *guards])
        values = [value, *(1e-300 + each for each in guards)]  # a guard may be zero without vanishing
        result = (
            self._on_kept_panels(owners, values, may_vanish)
            or self._on_lattice(owners, values)
            or self._nested(owners, values, may_vanish)
        )
        cancellation = np.where(result.means == 0, 1.0, result.magnitudes / np.abs(result.means))
        _note(result._replace(error=result.error * cancellation[: value.size].max()), report)
        return np.asarray(np.clip(result.means[: value.size].reshape(value.shape), *value.bounds))


def _snapped(means: Array, magnitudes: Array, errors: Array) -> Array:
    return np.where(np.abs(means) > errors + 1e-14 * magnitudes, means, 0.0)


def _is_fixed(node: Node) -> bool:
    return not node.sources or node.bounds[0] == node.bounds[1]


def _note(result: _Result, report: Report) -> None:
    report.integrated(result.error)
    summary = f"{titles(result.draws)}: integrated by adaptive quadrature"
    report.steps.append(Integration(summary, result.draws, result.log_mass, result.error))
