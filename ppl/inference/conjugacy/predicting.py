"""Predictive draws: a draw is made from its marginal, and its parameter is then drawn given it.

This is the marginalisation step of delayed sampling (Murray, Lundén, Kudlicka, Broman and Schön 2018).
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ppl.distributions.family import Family
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.patterns import has_whole_rows
from ppl.graph.analysis.piecewise import Piece, assembled
from ppl.graph.node import Node
from ppl.graph.stochastic import Draw, Origin, draw, family_of, observation, origin_of, parameters_at
from ppl.graph.traverse import draws_under
from ppl.inference.conjugacy.priors import BetaPrior, FlatPrior, Prior
from ppl.inference.conjugacy.rules import RULES, Rule, standard_form
from ppl.inference.conjugacy.updating import Pairs

_MOST_IN_SEQUENCE = 400  # draws that share a parameter are predicted one after another


class Predictions:
    """Keeps the belief about each parameter as draws that rest on it are made."""

    def __init__(self, is_target: Callable[[Node], bool]) -> None:
        self.pairs = Pairs(is_target)
        self.beliefs: dict[Prior, Node] = {}
        self._in_sequence = 0

    def marginal(self, child: Node) -> Node:
        """Draws with the right distribution element by element, but not jointly."""
        family, parameters, shift = standard_form(family_of(child), list(child.args))
        assert isinstance(child.op, Draw)
        return self._predicted(family, parameters, child.op.copies, origin_of(child)) + shift

    def joint(self, child: Node) -> Node:
        assert isinstance(child.op, Draw)
        family, parameters, shift = standard_form(family_of(child), list(child.args))
        copies, origin = child.op.copies, origin_of(child)
        count = math.prod(copies)
        batches = [np.arange(count)]
        if count > 1 and self._shares_parameters(family, parameters, copies):
            batches = list(np.arange(count)[:, None])
        self._in_sequence += len(batches)
        if self._in_sequence > _MOST_IN_SEQUENCE:
            raise DeclinedError
        made = []
        for batch in batches:
            own = parameters_at(family, parameters, copies, batch)
            made.append(self._predicted(family, own, batch.shape, origin))
            for prior, addition in self.pairs.match(observation(family, made[-1], own, origin)).additions:
                self.beliefs[prior] = self.beliefs.get(prior, prior.belief) + addition
        return build.join(made, child.shape) + shift

    def posteriors(self) -> dict[Node, Node]:
        """Each parameter, drawn given the joint predictions so far."""
        return {prior.of: prior.posterior(belief) for prior, belief in self.beliefs.items()}

    def _pieces(
        self, family: Family, parameters: Sequence[Node], copies: tuple[int, ...]
    ) -> tuple[Rule, list[Piece]]:
        rule = RULES.get(family.name)
        varying = {position for position, each in enumerate(parameters) if self.pairs.depends(each)}
        if rule is None or varying - {rule.position}:
            raise DeclinedError
        parameter = parameters[rule.position]
        core = parameter.shape[-1:] if family.ranks[rule.position] else ()
        return rule, self.pairs.pieces.of(build.broadcast(parameter, copies + core))

    def _shares_parameters(self, family: Family, parameters: Sequence[Node], copies: tuple[int, ...]) -> bool:
        rule, pieces = self._pieces(family, parameters, copies)
        width = parameters[rule.position].shape[-1] if family.ranks[rule.position] else 1
        users: dict[tuple[Node, int], int] = {}
        for piece in pieces:
            if piece.source is not None:
                own = piece.source.shape[-1] if rule.prior == "Dirichlet" and piece.source.shape else 1
                for place, copy in zip((piece.places // own).tolist(), (piece.at // width).tolist()):
                    if users.setdefault((piece.source, place), copy) != copy:
                        return True
        return False

    def _belief(self, rule: Rule, piece: Piece) -> tuple[Prior, Node]:
        prior = self.pairs.prior(rule, piece)
        if isinstance(prior, FlatPrior) or any(map(self.pairs.depends, prior.of.args)):
            raise DeclinedError
        prior.statistics(piece, rule.exponent, [piece.scale] * 2)  # declines a path that is not conjugate
        return prior, self.beliefs.get(prior, prior.belief)

    def _predicted(
        self, family: Family, parameters: Sequence[Node], copies: tuple[int, ...], origin: Origin
    ) -> Node:
        rule, pieces = self._pieces(family, parameters, copies)
        core = parameters[rule.position].shape[-1:] if family.ranks[rule.position] else ()
        if rule.linear:
            means = [piece.shift if piece.source is None else self._mean(rule, piece) for piece in pieces]
            return draw(family, [assembled(pieces, means, copies + core)], copies, origin)
        values = [self._along(rule, piece, family, parameters, copies, origin) for piece in pieces]
        return assembled(pieces, values, copies + core)

    def _mean(self, rule: Rule, piece: Piece) -> Node:
        prior, belief = self._belief(rule, piece)
        return piece.shift + piece.scale * prior.mean(belief, piece.places)

    def _along(
        self,
        rule: Rule,
        piece: Piece,
        family: Family,
        parameters: Sequence[Node],
        copies: tuple[int, ...],
        origin: Origin,
    ) -> Node:
        width = parameters[rule.position].shape[-1] if family.event_rank else 1
        if (
            rule.predictive is None
            or len(piece.at) % width
            or not has_whole_rows(piece.at.reshape(-1, width), width)
        ):
            raise DeclinedError
        at = piece.at[::width] // width
        own = parameters_at(family, parameters, copies, at)
        if piece.source is None:
            shift = build.broadcast(piece.shift, piece.at.shape)
            own[rule.position] = build.reshape(shift, (len(at), width)) if family.event_rank else shift
            return build.flatten(draw(family, own, at.shape, origin))
        prior, belief = self._belief(rule, piece)
        given = prior.parameters(belief, piece.places)
        if family.event_rank:
            rows = piece.places.reshape(-1, width)
            if not (piece.is_plain and has_whole_rows(rows, piece.source.shape[-1])):
                raise DeclinedError
            given = [build.reshape(given[0], (len(at), width))]
        elif isinstance(prior, BetaPrior):
            given = prior.oriented(piece, given)
        else:
            given = [given[0], given[1] / piece.scale ** float(rule.exponent)]
        del own[rule.position]
        return build.flatten(draw(*rule.predictive(*given, *own), at.shape, origin))


def discrete_first(roots: Sequence[Node], is_target: Callable[[Node], bool]) -> dict[Node, Node]:
    """Replacements after which no discrete draw rests on a target. Declines if there are none such."""
    predictions = Predictions(lambda node: not family_of(node).discrete and is_target(node))
    replacements = {
        child: predictions.joint(child)
        for child in draws_under(roots)
        if family_of(child).discrete and any(map(predictions.pairs.depends, child.args))
    }
    return replacements | predictions.posteriors()
