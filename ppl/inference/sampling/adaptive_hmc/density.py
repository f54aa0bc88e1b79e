"""A posterior in the coordinates that the chains move in."""

from collections.abc import Sequence
from functools import cached_property

from ppl.compiler.evaluator import Evaluator
from ppl.graph.node import ZERO, Node
from ppl.graph.operation import Array
from ppl.graph.tape import Tape
from ppl.inference.compilation import compiled, log_density_terms
from ppl.inference.density.space import Space, at_positions, grand_total
from ppl.inference.density.target import Target


class Density:
    """`original` is the space's own position, as a function of these coordinates, if they differ."""

    def __init__(self, space: Space, terms: Sequence[Node] = (), original: Node | None = None) -> None:
        self.space, self._terms, self._original = space, terms or log_density_terms(space), original

    @cached_property
    def evaluator(self) -> Evaluator | None:
        program = compiled(self.space.position, self._terms)
        return program and Evaluator(program)

    @cached_property
    def target(self) -> Target:
        """The same density on a tape."""
        return Target(self.space.tape([grand_total(self._terms), ZERO, ZERO]), self.space.position.size)

    @cached_property
    def _to_space(self) -> Tape | None:
        return self.space.tape([self._original]) if self._original else None

    def in_space(self, rows: Array) -> Array:
        return at_positions(self._to_space, rows)[0] if self._to_space else rows

    def values(self, rows: Array) -> list[Array]:
        """Of the space's draws."""
        return at_positions(self.space.values, self.in_space(rows))
