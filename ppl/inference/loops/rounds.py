"""One round of a loop, from a batch of states. A state is a row of the procedure's arguments."""

from typing import NamedTuple

import numpy as np

from ppl.graph.analysis.patterns import tells_zero_apart
from ppl.graph.operation import Array
from ppl.graph.procedure import Failure, Procedure
from ppl.graph.traverse import ancestors
from ppl.inference.loops.law import bits_needed
from ppl.inference.loops.paths import Caller, Enumeration


class Moves(NamedTuple):
    """A row for each path through the body, with what it adds to the rewards and the bits that it needs.

    `following` has the states of those that continue, and `results` the statuses and outputs of the others.
    """

    origins: Array
    masses: Array
    increments: Array
    bits: Array
    continues: Array
    following: Array
    results: Array


def _steering(procedure: Procedure) -> set[int]:
    """The carried values that bear on whether the loop goes on, on what it observes, or on a test for 0."""
    roots, found = [step for step in procedure.steps if not isinstance(step, Failure)], set[int]()
    roots += filter(None, [procedure.continues])
    roots += filter(tells_zero_apart, ancestors(procedure.outputs, set(procedure.inputs)))
    while True:
        read = set(ancestors([*roots, *(procedure.outputs[place] for place in found)]))
        more = {place for place in range(procedure.carried) if procedure.inputs[place] in read}
        if more == found:
            return found
        found = more


class Rounds:
    """The outputs that are `rewards` are left out of the states and results."""

    def __init__(self, procedure: Procedure, enumeration: Enumeration, caller: Caller, rewards: bool) -> None:
        self.procedure, self.enumeration, self._caller = procedure, enumeration, caller
        starts = procedure.starts
        self.rewards = procedure.counters if rewards else []
        self._width = starts[procedure.carried]
        self._counted = [starts[place] for place in self.rewards]
        self._unread = [at for place in procedure.unread for at in range(starts[place], starts[place + 1])]
        # A value that has no say in the loop's course may underflow, as it would anywhere else.
        self._floors = np.ones(starts[-1])
        for place in _steering(procedure):
            self._floors[starts[place] : starts[place + 1]] = 0

    def moves(self, states: Array) -> Moves:
        origins, results, continues, masses, _ = self.enumeration.paths(self.procedure, states, self._caller)
        outputs = results[:, 1:]
        bits = bits_needed(outputs if outputs.dtype == object else np.maximum(np.abs(outputs), self._floors))
        increments, outputs[:, self._counted] = outputs[:, self._counted], 0
        following = states[origins[continues]]
        following[:, : self._width] = outputs[continues, : self._width]
        following[:, self._unread] = 0
        return Moves(origins, masses, increments, bits, continues, following, results[~continues])

    def bare(self, status: int) -> Array:
        """The result of a run that stops with no outputs."""
        return np.array([status, *[0] * self.procedure.starts[-1]], self.enumeration.dtype)
