"""Upper bounds on the prior probabilities of states, which say where an infinite support may be cut."""

from collections.abc import Sequence

import numpy as np

from ppl.graph.operation import Array
from ppl.inference.enumeration.lowering.tables import Slot
from ppl.inference.enumeration.lowering.variables import VariableGroup, Variables


class MassBounds:
    """In logarithms. One forward pass gives them, and they are exact along a chain."""

    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._bounds: list[Array] = []  # for each group and state, over all of the group's members

    def over(self, slots: Sequence[Slot]) -> Array:
        """With an axis for each slot."""
        for group in self._variables.groups[len(self._bounds) :]:
            self._bounds.append(np.minimum(self._of_group(group), 0.0))
        return self._joint(slots)

    def _joint(self, slots: Sequence[Slot]) -> Array:
        """A joint state is no likelier than any of its parts."""
        joint = np.zeros([slot.size for slot in slots])
        for axis, slot in enumerate(slots):
            own = np.full(slot.size, -np.inf)
            for group in set(map(self._variables.group_of, np.ravel(slot.ids).tolist())):
                bound = self._bounds[group][: slot.size]
                own[: len(bound)] = np.maximum(own[: len(bound)], bound)
            joint = np.minimum(joint, own.reshape(-1, *[1] * (len(slots) - 1 - axis)))
        return joint

    def _of_group(self, group: VariableGroup) -> Array:
        if group.codes is not None:
            parents, totals = self._joint(group.slots), np.zeros((group.size, group.members))
            codes = group.codes.reshape(parents.size, -1)
            np.add.at(totals, (codes, np.arange(group.members)), _chances(parents).reshape(-1, 1))
            return np.asarray(np.log(totals.max(axis=1)))
        if group.prior is None or group.prior.value is None:
            return np.zeros(group.size)
        parents = _chances(self._joint(group.slots[1:])).ravel()
        given = _chances(group.prior.value).reshape(group.size, len(parents), -1)
        return np.asarray(np.log((parents @ given).max(axis=1)))


def _chances(log_chances: Array) -> Array:
    """Rounded up far enough that no product of two underflows, so a bound is never zero by round-off."""
    return np.asarray(np.exp(np.fmax(log_chances, -350.0)))
