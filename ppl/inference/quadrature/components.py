"""A posterior's components as integrals, each with its evidence and the nodes that later questions reuse."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node
from ppl.graph.stochastic import family_of
from ppl.graph.traverse import draws_under
from ppl.inference.quadrature.affordability import HEADROOM, Terms, scalar_terms, summed_out
from ppl.inference.quadrature.effort import ACCURACY, SMALL_WORK, Effort, Integrated, snapped
from ppl.inference.quadrature.features import Features
from ppl.inference.quadrature.kept_panels import KeptPanels, SmoothValues
from ppl.inference.quadrature.lattice import Lattice, lattice_cost
from ppl.inference.quadrature.nested import AIM, EVIDENCE_CUTS, QUESTION_CUTS, Integral
from ppl.inference.quadrature.scalars import Scalars


class Components:
    """Each is rewritten over scalars when a question first reaches it, and its key is its first term."""

    def __init__(self, terms_of: Callable[[Node], Terms], effort: Effort) -> None:
        self._terms_of, self._effort, self.scalars = terms_of, effort, Scalars()
        self._terms: dict[Node, list[Node]] = {}
        self._keys: dict[Node, Node] = {}  # by scalar draw
        self._eliminated: set[Node] = set()
        self._integrals: dict[Node, Integral] = {}
        self._evidence: dict[Node, Integrated | None] = {}  # None, here and below, once it has declined
        self._kept: dict[Node, KeptPanels | None] = {}
        self._lattices: dict[Node, Lattice] = {}

    def key_of(self, terms: Terms) -> Node:
        if terms[0] not in self._terms:
            self._eliminated.update(summed_out(terms))
            self._terms[terms[0]] = own = scalar_terms(self.scalars, terms)
            self._keys |= dict.fromkeys(draws_under(own), terms[0])
        return terms[0]

    def weighing(self, node: Node) -> list[Node]:
        """The components that weigh the draws of a node of the model."""
        keys = []
        for each in draws_under([node]):
            if terms := self._terms_of(each):
                keys.append(self.key_of(terms))
            if each in self._eliminated or not (terms or family_of(each).proper):
                raise DeclinedError
        return list(dict.fromkeys(keys))

    def bare(self, key: Node) -> Integral:
        """Of a component's weight alone."""
        if key not in self._integrals:
            self._integrals[key] = Integral(self._terms[key], [])
        return self._integrals[key]

    def as_scalars(self, node: Node) -> Node:
        self.weighing(node)
        return self.scalars.whole(node)

    def keys_of(self, nodes: Sequence[Node]) -> list[Node]:
        """The components that weigh nodes over scalars."""
        return list(dict.fromkeys(self._keys[each] for each in draws_under(nodes) if each in self._keys))

    def weighs(self, scalar: Node) -> bool:
        return scalar in self._keys

    def terms(self, keys: Sequence[Node]) -> list[Node]:
        return [term for key in keys for term in self._terms[key]]

    def evidence(self, key: Node) -> Integrated:
        if key not in self._evidence:
            self._evidence[key] = None
            with self._effort.at_full_accuracy():
                self._evidence[key] = self._total_weight(key)
        if (result := self._evidence[key]) is None:
            raise DeclinedError
        return result

    def _total_weight(self, key: Node) -> Integrated:
        """Nested rules look harder for other modes, so a lattice serves only where they are dear."""
        integral = self.bare(key)
        if integral.cost > SMALL_WORK / 2 and HEADROOM * lattice_cost(integral) <= self._effort.meter.limit:
            with suppress(DeclinedError):
                lattice = self._lattices[key] = Lattice(integral, self._effort.meter, AIM * ACCURACY)
                return Integrated(lattice.log_mass, np.zeros(0), lattice.error, lattice.draws)
        return self._effort.solved(integral, EVIDENCE_CUTS)

    def _only_draw(self, keys: Sequence[Node]) -> Node:
        if len(keys) != 1 or len(draws := self.bare(keys[0]).inputs) != 1:
            raise DeclinedError
        return draws[0]

    def kept_panels(self, keys: Sequence[Node]) -> KeptPanels:
        """They are those of a second integral, which must agree with the evidence."""
        self._only_draw(keys)
        (key,), integral, expected = keys, self.bare(keys[0]), self.log_mass(keys)
        if key not in self._kept:
            self._kept[key] = None
            with self._effort.at_full_accuracy():
                self._effort.require_mass(self._effort.solved(integral, QUESTION_CUTS), expected)
                self._kept[key] = KeptPanels(integral, expected, self._effort.meter)
        if (kept := self._kept[key]) is None:
            raise DeclinedError
        return kept

    def means(self, values: Sequence[Node], may_vanish: bool) -> Integrated:
        """Of nodes over scalars, by the cheapest rule that passes its checks."""
        keys = self.keys_of(values)
        return (
            self._on_kept_panels(keys, values, may_vanish)
            or self._on_lattice(keys, values)
            or self._nested(keys, values, may_vanish)
        )

    def _on_kept_panels(
        self, keys: Sequence[Node], values: Sequence[Node], may_vanish: bool
    ) -> Integrated | None:
        with suppress(DeclinedError):
            smooth, kept = SmoothValues(values, self._only_draw(keys)), self.kept_panels(keys)
            found = kept.means(smooth, [], self._effort.meter, self._effort.tolerance)
            result = self._effort.checked(found, [kept.draw], may_vanish)
            self._effort.require_mass(result, self.log_mass(keys))
            return result
        return None

    def _on_lattice(self, keys: Sequence[Node], values: Sequence[Node]) -> Integrated | None:
        if len(keys) != 1 or not set(draws_under(values)) <= self._keys.keys():
            return None
        features = Features(values)
        if features.probes or features.is_branching:
            return None
        self.evidence(keys[0])
        if (lattice := self._lattices.get(keys[0])) is not None:
            with suppress(DeclinedError):
                means, magnitudes, errors = lattice.means(values, features.bends, self._effort.meter)
                error = float(np.max(errors / magnitudes))
                return Integrated(
                    lattice.log_mass, snapped(means, magnitudes, errors), error, lattice.draws, magnitudes
                )
        return None

    def _nested(self, keys: Sequence[Node], values: Sequence[Node], may_vanish: bool) -> Integrated:
        integral = Integral(self.terms(keys), values)
        self._effort.meter.require(HEADROOM * integral.cost)
        expected = self.log_mass(keys)
        result = self._effort.solved(integral, QUESTION_CUTS, may_vanish)
        self._effort.require_mass(result, expected)
        return result

    def log_mass(self, keys: Sequence[Node]) -> float:
        return sum(self.evidence(key).log_mass for key in keys)
