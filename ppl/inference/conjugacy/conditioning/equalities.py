"""Evidence that a draw equals a value: the value replaces the draw, and its density is the weight."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.affine import Affines, DeclinedError, elements_at, is_distinct, linear_positions
from ppl.graph.analysis.piecewise import Piece, Piecewise, assembled, without_zero_scales
from ppl.graph.node import CONTINUOUS, FALSE, TRUE, Node, apply
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Draw, condition_like, family_of, origin_of
from ppl.graph.traverse import ancestors, draws_under
from ppl.inference.conjugacy.conditioning.equations import (
    Equation,
    as_choice,
    continuous_and_fixed,
    equation_of,
    extreme_of,
    has_no_mass,
    point_masses,
)
from ppl.inference.conjugacy.conditioning.explanations import Datum, of_equation, of_observations
from ppl.inference.conjugacy.conditioning.isolating import standardised
from ppl.inference.conjugacy.conditioning.lexicographic import Contest, Decided
from ppl.inference.conjugacy.conditioning.pinning import Alternative, Pin, pinned, pivot_entries, solved_for
from ppl.inference.conjugacy.conditioning.relaxation import Relaxation
from ppl.inference.conjugacy.gaussian.networks import is_gaussian
from ppl.inference.conjugacy.rewriting import IsPossible, Rewriting
from ppl.inference.wording import on_line, titles

_ROUND_OFF = 1e-9  # relative: an equation that earlier ones have settled need hold no more closely


def resolve_equalities(state: Rewriting, is_possible: IsPossible) -> Rewriting:
    """And keep only the worlds in which masses explain as much of the evidence as they can."""
    while True:
        batch = _Round(state, is_possible)
        terms = [new for each in state.terms for new in batch.visit(each)]
        for source, pins in batch.pins.items():
            batch.replacements[source], observed = pinned(source, pins)
            terms.append(observed)
        if batch.changed:
            state = state.then(batch.replacements, terms, batch.steps)
            continue
        relaxation = Relaxation()
        decided = any(isinstance(each.op, Decided) for each in terms)
        data = batch.contested + ([] if decided else of_observations(terms, relaxation))
        if not data:
            return state
        terms, winners = Contest(terms, data, relaxation).decide(is_possible)
        lines = dict.fromkeys(on_line(origin_of(datum.of)) for datum in winners)
        steps = [f"the value{line} has positive mass, which outweighs any density" for line in lines]
        state = state.then({}, terms, steps)


def _has_density(node: Node) -> bool:
    """Whether it is a draw that can be solved for, element by element."""
    if not isinstance(node.op, Draw):
        return False
    return is_gaussian(node) or not (node.op.family.mixed or node.op.family.event_rank)


def _is_transformed(piece: Piece) -> bool:
    """Whether it is a power, or comes from something other than a draw or a sum."""
    source = piece.source
    assert source is not None
    is_sum = linear_positions(source, lambda node: node.smooth) is not None
    return piece.power != 1 or not (isinstance(source.op, Draw) or is_sum)


class _Round:
    """Resolves as many equalities as do not interfere with each other."""

    def __init__(self, state: Rewriting, is_possible: IsPossible) -> None:
        self._terms, self._is_possible = state.terms, is_possible
        self._frozen = set(draws_under(state.kept))
        self._smooth = Piecewise(lambda node: node.smooth, as_choice)
        self._whole = Piecewise(lambda node: node.smooth)  # which leaves `min` and `max` unopened
        self._random = Piecewise(lambda node: bool(node.sources))
        self._claimed: dict[Node, set[int]] = defaultdict(set)  # the elements that have been pinned
        self._closed = False  # by a replacement that the remaining equalities must see first
        self.changed = False
        self.pins: dict[Node, list[Pin]] = defaultdict(list)
        self.replacements: dict[Node, Node] = {}
        self.steps: list[str] = []
        self.contested: list[Datum] = []

    def visit(self, each: Node) -> list[Node]:
        equality = None if self._closed else equation_of(each)
        if equality is None:
            return [each]
        if each.args[1].op is elementwise.TIE:
            raise equality.refusal()
        if not equality.x.smooth and equality.guard.always(1) and has_no_mass(each.args[1]):
            raise equality.refusal()
        if equality.x.smooth:
            found = self._continuous(equality)
        else:
            found = self._inequality(each) or self._discrete(equality)
        self.changed |= found is not None
        return [each] if found is None else found

    def _inequality(self, each: Node) -> list[Node] | None:
        """Only a point mass can fail to differ from a value."""
        guard, holds = each.args
        if holds.op is not elementwise.NOT or (sides := continuous_and_fixed(holds.args[0])) is None:
            return None
        x, target = (build.broadcast(side, holds.shape) for side in sides)
        pieces = without_zero_scales(self._smooth.of(x))
        if not all(piece.source is None or isinstance(piece.source.op, Draw) for piece in pieces):
            return None
        differs = [build.negation(hit) for hit in point_masses(pieces, target)]
        return [condition_like(each, guard, assembled(pieces, differs, holds.shape))]

    def _discrete(self, equality: Equation) -> list[Node] | None:
        pieces = self._random.of(equality.x)
        if equality.guard.sources or equality.target.sources or not all(map(self._can_pin, pieces)):
            return None
        weighs = all(piece.source and piece.source.sources & CONTINUOUS for piece in pieces)
        return self._pin(equality, pieces) if weighs else None

    def _can_pin(self, piece: Piece) -> bool:
        source = piece.source
        if source is None or not isinstance(source.op, Draw) or not piece.is_plain or source in self._frozen:
            return False
        return not source.op.family.event_rank or (len(piece.at) == source.size and piece.guard.always(1))

    def _continuous(self, equality: Equation) -> list[Node] | None:
        pieces = without_zero_scales(self._smooth.of(equality.x))
        size = equality.x.size
        dense = [piece for piece in pieces if piece.source is not None]
        if not all(hit.always(0) for hit in point_masses(pieces, equality.target)):
            datum = of_equation(equality, pieces)
            if not dense:
                return [equality.condition(datum.by_mass)]
            self._refuse_if_pinned_before(datum, dense)
            if not isinstance(equality.of.op, Decided):
                self.contested.append(datum)
                return None
        whole = without_zero_scales(self._whole.of(equality.x))
        if any(piece.source and extreme_of(piece.source) for piece in whole):
            if (extreme := extreme_of(equality.x)) is not None:
                return None if self.changed else self._of_extreme(equality, *extreme)
            pieces, dense = whole, [piece for piece in whole if piece.source is not None]
        if all(map(self._can_pin, dense)):
            has_density = assembled(pieces, [TRUE if piece.source else FALSE for piece in pieces], (size,))
            if dense and is_distinct(np.concatenate([piece.at for piece in dense])):
                # The only way to the value must be taken, so its guard may rest on the draw itself.
                dense = [piece._replace(guard=TRUE) for piece in dense]
            found = self._pin(equality, dense)
            return found if found is None or found else [equality.condition(has_density)]
        if len(pieces) > 1 and not all(piece.guard.always(1) for piece in pieces):
            return [equality.along(piece) for piece in pieces]
        if self.changed:
            return None
        try:
            if not any(map(_is_transformed, dense)):
                return self._solve(equality)
            if len(pieces) > 1:
                return [equality.along(piece) for piece in pieces]
            from ppl.inference.conjugacy.conditioning.inverting import inverted

            return inverted(equality, pieces[0], self._smooth)
        except DeclinedError:
            raise equality.refusal() from None

    def _of_extreme(self, equality: Equation, operands: Node, least: bool) -> list[Node]:
        from ppl.inference.conjugacy.conditioning.extremes import attained

        replacements, terms = attained(equality, operands, least, self._smooth, self._frozen)
        self.replacements |= replacements
        self.steps.append(f"the extreme{equality.on_line} is one of its draws, and bounds the others")
        self._closed = True
        return terms

    def _refuse_if_pinned_before(self, datum: Datum, dense: Sequence[Piece]) -> None:
        sources = ancestors(filter(None, (piece.source for piece in dense)), through_draws=False)
        if not any(isinstance(node.op, Alternative) for node in sources):
            return
        others = [each for each in self._terms if not ((own := equation_of(each)) and own.x.smooth)]
        has_mass = condition_like(datum.of, TRUE, build.reduce(structural.ANY, datum.by_mass))
        if self._is_possible([*others, has_mass]):
            message = "this value has been observed already in some worlds, so its density would count twice"
            raise PplError(message, origin_of(datum.of).span, "observe it once, under one condition")

    def _pin(self, equality: Equation, pieces: Sequence[Piece]) -> list[Node] | None:
        shape, pins = equality.x.shape, []
        users: dict[tuple[Node, int], int] = {}
        for piece in pieces:
            assert piece.source is not None
            for place, at in zip(piece.places.tolist(), piece.at.tolist()):
                if users.setdefault((piece.source, place), at) != at:
                    return equality.one_by_one()
            guard = build.both(piece.guard, elements_at(equality.guard, shape, piece.at))
            target = elements_at(equality.target, shape, piece.at)
            pins.append((piece.source, Pin(equality.of, piece.places, guard, target)))
        inputs = [node for _, pin in pins for node in (pin.guard, pin.value) if node.sources]
        if any(place in self._claimed[source] for source, place in users):
            return None
        if any(node.sources & CONTINUOUS for node in inputs):
            if self.changed:
                return None
            if not {source for source, _ in pins}.isdisjoint(draws_under(inputs)):
                raise equality.refusal()
            self._closed = True
        for source, pin in pins:
            self._claimed[source].update(pin.places.tolist())
            self.pins[source].append(pin)
        if equality.x.smooth and pins:
            self.steps.append(
                f"{titles(s for s, _ in pins)}: fixed{equality.on_line}, and weighed by its density there"
            )
        return []

    def _solve(self, equality: Equation) -> list[Node]:
        """An affine function of draws is solved for the latest of them."""
        affines = Affines(lambda node: node.smooth)
        offset, entries = affines.of(equality.x - equality.target)
        leaves = affines.leaves_of(entries.columns)
        if not leaves:
            gap, scale = build.absolute(offset), build.absolute(equality.target)
            return [equality.condition(apply(elementwise.AT_MOST, gap, _ROUND_OFF * (1 + scale)))]
        if not all(map(is_gaussian, leaves)):
            if not all(map(_has_density, leaves)):
                raise DeclinedError
            from ppl.inference.conjugacy.conditioning.totals import shares_of_total

            with suppress(DeclinedError):
                self.replacements, terms = shares_of_total(equality, affines, self._frozen)
                self.steps.append(f"{titles(leaves)}: Dirichlet shares of the total{equality.on_line}")
                self._closed = True
                return terms
        for pivot in sorted(leaves, key=lambda leaf: -leaf.serial):
            others = [equality.guard, offset, entries.weights, *leaves.keys() - {pivot}]
            if pivot in self._frozen or pivot in draws_under(others):
                continue
            if family_of(pivot).event_rank and not equality.guard.always(1):
                self.replacements[pivot], self._closed = standardised(pivot), True
                return [equality.of]
            places = entries.columns - leaves[pivot]
            own = entries._replace(columns=places).only(np.flatnonzero((places >= 0) & (places < pivot.size)))
            one_each = np.array_equal(own.rows, np.arange(equality.x.size))
            if equality.x.size > 1 and not (one_each and is_distinct(own.columns)):
                return equality.one_by_one()
            chosen = pivot_entries(equality, own, self._is_possible)
            if chosen is not None:
                self.replacements[pivot], terms = solved_for(pivot, chosen.columns, chosen.weights, equality)
                self.steps.append(f"the equality{equality.on_line} is solved for {titles([pivot])}")
                self._closed = True
                return terms
        raise DeclinedError
