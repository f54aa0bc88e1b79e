"""Every path through a procedure's body, from a batch of arguments.

The paths are the rows of arrays. A draw multiplies them, and those that agree on every value that is
still needed are merged, which makes this variable elimination in the program's order.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from ppl.clock import tick
from ppl.graph.node import Node, as_exact, as_floats, constant
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise
from ppl.graph.procedure import ENDED, REJECTED, Failure, Procedure, callee
from ppl.graph.stochastic import Draw, Observe, Term
from ppl.graph.traverse import ancestors
from ppl.inference.budget import Budget, Cost
from ppl.inference.enumeration.arithmetic import sum_by
from ppl.inference.enumeration.lowering.supports import states_of
from ppl.inference.errors import IntractableError
from ppl.inference.loops.law import distinct

_MOST_CELLS = 2**25
_WORTH_MERGING = 512  # rows
_STEP_OVERHEAD = 400  # Python's cost for one step, in cells
_USUAL_TAIL = 46.0  # that of a first execution
_ORIGIN, _MASS = "origin", "mass"


class ContinuousError(IntractableError):
    """The body computes with a continuous value, so its paths cannot be listed."""


class Branches(NamedTuple):
    """What calls can give: for each branch the row that made the call, a result and its probability.

    A call whose law is still being sought has probability 1, and one of the `unknowns` stands for it.
    """

    rows: Array
    results: Array
    masses: Array
    unknowns: Array | None = None


Caller = Callable[[Procedure, Array, Array], Branches]  # from the arguments, and each one's origin


class Paths(NamedTuple):
    """A row for each: its argument, its status and outputs, whether a loop goes on, and its probability.

    That is to be multiplied by the `unknowns`, of which -1 stands for 1.
    """

    origins: Array
    results: Array
    continues: Array
    masses: Array
    unknowns: Array


class Enumeration:
    """The settings for listing paths. It notes whether an infinite support was cut, below exp(-tail)."""

    def __init__(self, tail: float, fractions: bool, budget: Budget) -> None:
        self.tail, self.fractions, self.budget = tail, fractions, budget
        self.dtype = object if fractions else float
        self.truncated = False
        self.underflowed = False  # whether an outcome was left out because its chance is no float
        self.ceiling = math.inf  # of the budget's spending, beyond which the loop is sooner unrolled
        self._schedules: dict[Procedure, _Schedule] = {}

    def first_limit(self, count: int) -> int:
        """How much of an infinite state space to follow at first.

        It varies with the tail, or a deeper execution might follow the same states, and agree with a
        shallower one on a mean that is infinite.
        """
        return round(count * math.sqrt(self.tail / _USUAL_TAIL))

    def spend(self, cells: float) -> None:
        tick()
        self.budget.spend(cells)
        if self.budget.spent > self.ceiling:
            raise IntractableError("")

    def numbers(self, values: Array) -> Array:
        return as_exact(values) if self.fractions else as_floats(values)

    def chances(self, logs: Array) -> Array:
        chances = np.exp(logs)
        self.underflowed |= bool(np.any((chances == 0) & (logs > -np.inf)))
        return np.asarray(chances)

    def paths(self, procedure: Procedure, arguments: Array, caller: Caller) -> Paths:
        if procedure not in self._schedules:
            self._schedules[procedure] = _Schedule(procedure, self)
        return _Walk(self, self._schedules[procedure], arguments, caller).paths()


class _Schedule:
    """A body's nodes in the order of its steps, each with the values that are not needed after it."""

    def __init__(self, procedure: Procedure, enumeration: Enumeration) -> None:
        self.procedure, known = procedure, set(procedure.inputs)
        nodes = ancestors(procedure.roots, known)
        if any(each.smooth for place, each in enumerate(procedure.inputs) if place not in procedure.unread):
            raise ContinuousError("a loop or recursion rests on a continuous value")
        self.constants = {each: enumeration.numbers(each.value) for each in nodes if each.value is not None}
        self.thresholds = _thresholds(nodes, procedure.roots)
        self.outcomes: dict[tuple[Node, int], tuple[Array, Array]] = {}  # of draws with fixed parameters
        self.order: list[Node | Failure] = []
        known.update(self.constants)
        for position, root in enumerate(procedure.roots):
            self._add(root, known)
            self.order += [
                step for step in procedure.steps[position : position + 1] if isinstance(step, Failure)
            ]
        last_use: dict[Node, int] = {}
        for position, step in enumerate(self.order):
            used = (
                [step.violated]
                if isinstance(step, Failure)
                else [step, *step.args, *self.thresholds.get(step, ())]
            )
            last_use.update(dict.fromkeys(used, position))
        self.dead: dict[int, list[Node]] = defaultdict(list)
        for node in last_use.keys() - self.constants.keys() - {*procedure.outputs, procedure.continues}:
            self.dead[last_use[node]].append(node)

    def _add(self, root: Node, known: set[Node]) -> None:
        for node in ancestors([root], known):
            for threshold in self.thresholds.get(node, ()):
                self._add(threshold, known)
            if node not in known:
                known.add(node)
                self.order.append(node)


def _thresholds(nodes: list[Node], roots: list[Node]) -> dict[Node, list[Node]]:
    """For each continuous draw, what it is compared with. It may have no other use."""
    found: dict[Node, list[Node]] = {each: [] for each in nodes if each.smooth}
    for node in nodes:
        for arg in found.keys() & node.args:
            other = (
                node.args[node.args[0] is arg] if node.op in (elementwise.LESS, elementwise.AT_MOST) else arg
            )
            if other.smooth or node.shape != arg.shape or arg in ancestors([other]):
                raise ContinuousError("a loop or recursion computes with a continuous draw")
            found[arg].append(other)
    for node in found:
        if (
            not isinstance(node.op, Draw)
            or node.op.family.event_rank
            or node.op.family.mixed
            or node in roots
        ):
            raise ContinuousError("a loop or recursion computes with a continuous draw")
    return found


class _Walk:
    def __init__(
        self, enumeration: Enumeration, schedule: _Schedule, arguments: Array, caller: Caller
    ) -> None:
        self._enumeration, self._schedule, self._caller = enumeration, schedule, caller
        self._procedure, self._dtype = schedule.procedure, enumeration.dtype
        self._values: dict[Hashable, Array] = dict(
            zip(self._procedure.inputs, self._procedure.split(arguments))
        )
        self._values |= {_ORIGIN: np.arange(len(arguments)), _MASS: np.ones(len(arguments), self._dtype)}
        self._sites = self._procedure.calls
        self._width = self._procedure.starts[-1]
        self._finished: list[Paths] = []
        self._merged_at = max(_WORTH_MERGING, len(arguments))

    def __len__(self) -> int:
        return len(self._values[_ORIGIN])

    def paths(self) -> Paths:
        for position, step in enumerate(self._schedule.order):
            if not len(self):
                break
            self._take(step)
            for node in self._schedule.dead.get(position, ()):
                self._values.pop(node, None)
        rows, continues = np.ones(len(self), bool), self._procedure.continues
        last = self._ended(rows, ENDED, self._values[_MASS])
        if len(self):
            for start, node in zip(self._procedure.starts, self._procedure.outputs):
                last.results[:, 1 + start : 1 + start + node.size] = self._flat(node)
            last.continues[:] = continues is not None and self._flat(continues)[:, 0] != 0
        return Paths(*map(np.concatenate, zip(*self._finished))) if len(self._finished) > 1 else last

    def _take(self, step: Node | Failure) -> None:
        if isinstance(step, Failure):
            self._finish((self._flat(step.violated) != 0).any(axis=1), step.code)
            return
        self._enumeration.spend(_STEP_OVERHEAD + len(self) * step.size / 4)
        if isinstance(step.op, Draw) and len(self) > 2 * self._merged_at:
            self._merge()
        if (called := callee(step)) is not None:
            self._call(step, called)
        elif isinstance(step.op, Draw):
            self._draw(step, step.op)
        elif isinstance(step.op, Term) and step in self._procedure.steps:
            self._weigh(step, step.op)
        else:
            operate = step.op.exact if self._enumeration.fractions else step.op.value
            self._values[step] = self._spread(np.asarray(operate(*self._arguments(step)), self._dtype), step)

    def _spread(self, value: Array, node: Node) -> Array:
        shape = (len(self), *node.shape)
        return value if value.shape == shape else np.broadcast_to(value, shape)

    def _flat(self, node: Node) -> Array:
        value = self._values[node] if node.value is None else self._schedule.constants[node]
        return self._spread(value, node).reshape(len(self), node.size)

    def _arguments(self, node: Node) -> list[Array]:
        """With the paths as one more leading axis."""
        loops = [arg.ndim - rank for arg, rank in zip(node.args, node.op.ranks or (0,) * len(node.args))]
        loop = len(node.op.copies) if isinstance(node.op, Draw) else max(loops)
        return [
            self._schedule.constants[arg]
            if arg.value is not None
            else self._values[arg].reshape(len(self), *(1,) * (loop - own), *arg.shape)
            for arg, own in zip(node.args, loops)
        ]

    def _keep(self, rows: Array) -> None:
        self._values = {key: value[rows] for key, value in self._values.items()}

    def _ended(self, rows: Array, status: Array | int, masses: Array) -> Paths:
        count = int(rows.sum())
        results, unknowns = (
            np.zeros((count, 1 + self._width), self._dtype),
            np.full((count, len(self._sites)), -1),
        )
        results[:, 0] = status
        for column, site in enumerate(self._sites):
            if (site, "unknown") in self._values:
                unknowns[:, column] = self._values[site, "unknown"][rows]
        self._finished.append(
            Paths(self._values[_ORIGIN][rows], results, np.zeros(count, bool), masses[rows], unknowns)
        )
        return self._finished[-1]

    def _finish(self, rows: Array, status: Array | int) -> None:
        if rows.any():
            self._ended(rows, status, self._values[_MASS])
            self._keep(~rows)

    def _merge(self) -> None:
        columns = [value.reshape(len(self), -1) for key, value in self._values.items() if key != _MASS]
        self._enumeration.spend(2 * sum(each.size for each in columns))
        different, codes = distinct(np.hstack(columns))
        masses, firsts = sum_by(self._values[_MASS], codes, len(different)), np.zeros(len(different), int)
        firsts[codes] = np.arange(len(codes))
        self._keep(firsts)
        self._values[_MASS], self._merged_at = masses, max(_WORTH_MERGING, len(masses))

    def _weigh(self, node: Node, term: Term) -> None:
        """What an observation takes away goes to a result of its own, so that no sum need be taken from 1."""
        if self._enumeration.fractions:
            weights = self._spread(np.asarray(term.exact_weights(*self._arguments(node)), object), node)
            kept = as_exact(np.prod(1 * weights.reshape(len(self), -1), axis=1))
            lost = 1 - kept
        else:
            logs = self._spread(term.value(*self._arguments(node)), node).reshape(len(self), -1).sum(axis=1)
            kept, lost = np.exp(np.fmax(logs, -np.inf)), -np.expm1(np.fmax(logs, -np.inf))
            if np.any(np.abs(logs[np.isfinite(logs)]) > 600) or np.any(logs == np.inf):
                raise IntractableError("the weights inside a loop or recursion are beyond a float's range")
        self._ended(lost != 0, REJECTED, self._values[_MASS] * lost)
        self._values[_MASS] = self._values[_MASS] * kept
        self._keep(kept != 0)

    def _call(self, node: Node, called: Procedure) -> None:
        made = self._flat(node.args[0])[:, 0] != 0
        rows, idle = np.flatnonzero(made), np.flatnonzero(~made)
        branches = self._caller(called, self._flat(node.args[1])[rows], self._values[_ORIGIN][rows])
        self._afford(len(branches.rows))
        self._keep(np.concatenate([rows[branches.rows], idle]))
        count, value = len(branches.rows), np.zeros((len(self), node.size), self._dtype)
        value[:count, 0], value[:count, 2:] = branches.results[:, 0], branches.results[:, 1:]
        self._values[_MASS][:count] *= branches.masses
        self._values[node] = value
        if branches.unknowns is not None:
            self._values[node, "unknown"] = np.concatenate([branches.unknowns, np.full(len(idle), -1)])
        self._finish(value[:, 0] != ENDED, value[value[:, 0] != ENDED, 0])

    def _afford(self, rows: int) -> None:
        cells = rows * sum(math.prod(value.shape[1:]) for value in self._values.values())
        self._enumeration.budget.require(Cost(0, 4 * cells))
        self._enumeration.spend(cells / 4)

    def _draw(self, node: Node, op: Draw) -> None:
        count, arguments = math.prod(op.copies), self._arguments(node)
        height = len(self) if any(arg.sources for arg in node.args) else 1
        cores = [value.shape[value.ndim - rank :] for value, rank in zip(arguments, op.ranks)]
        parameters = [
            np.broadcast_to(value, (height, *op.copies, *core)).reshape(height, count, 1, *core)
            for value, core in zip(arguments, cores)
        ]
        rows, masses, drawn = np.arange(len(self)), self._values[_MASS], list[Array]()
        for element in range(count):
            own = [each[:, element] for each in parameters]
            values, chances = self._choices(node, op, own, element)
            self._afford(len(rows) * int((chances != 0).sum(axis=1).mean()))
            parents, states = np.nonzero(np.broadcast_to(chances != 0, (len(self), chances.shape[1]))[rows])
            rows = rows[parents]
            masses = masses[parents] * chances[rows % len(chances), states]
            drawn = [*(each[parents] for each in drawn), values[rows % len(values), states]]
        self._keep(rows)
        self._values[_MASS], self._values[node] = (
            masses,
            np.stack(drawn, axis=1).reshape(len(rows), *node.shape),
        )

    def _choices(self, node: Node, op: Draw, parameters: list[Array], element: int) -> tuple[Array, Array]:
        if node.smooth:
            return self._pieces(node, op, parameters, element)
        if any(arg.sources for arg in node.args):
            return self._outcomes(op, parameters)
        if (node, element) not in self._schedule.outcomes:
            self._schedule.outcomes[node, element] = self._outcomes(op, parameters)
        return self._schedule.outcomes[node, element]

    def _outcomes(self, op: Draw, parameters: list[Array]) -> tuple[Array, Array]:
        """The values [1, states, ...] and their chances [paths or 1, states]."""
        enumeration, height = self._enumeration, len(parameters[0])
        states, cut = states_of(op.family, list(map(constant, parameters)), enumeration.tail, _MOST_CELLS)
        enumeration.budget.require(Cost(0, 8 * height * len(states)))
        enumeration.spend(10 * _STEP_OVERHEAD + height * len(states))
        states = enumeration.numbers(states)[None]
        if op.family.categorical:
            chances = parameters[0][:, 0]
        elif enumeration.fractions:
            chances = Observe(op.family, op.origin).exact_weights(np.ones(()), states, *parameters)
        else:
            chances = enumeration.chances(op.family.log_density(states, *parameters))
        chances = np.broadcast_to(chances, (height, states.shape[1]))
        if cut:
            enumeration.truncated = True
            chances = np.where(chances < math.exp(-enumeration.tail) / states.shape[1], 0.0, chances)
        return states, _valid(chances)

    def _pieces(self, node: Node, op: Draw, parameters: list[Array], element: int) -> tuple[Array, Array]:
        """A point between each pair of neighbouring thresholds, and the chance of falling there."""
        shape = (len(self), *node.shape)
        cuts = [
            np.broadcast_to(
                self._flat(each).reshape(len(self), *(1,) * (node.ndim - each.ndim), *each.shape), shape
            )
            for each in self._schedule.thresholds[node]
        ]
        inner = np.sort(
            np.nan_to_num(np.stack(cuts, axis=-1).reshape(len(self), node.size, -1)[:, element]), axis=1
        )
        ends = np.pad(inner, [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        lower, upper = ends[:, :-1], ends[:, 1:]
        logs = np.where(lower < upper, op.family.log_between(lower, upper, *parameters), -np.inf)
        return lower / 2 + upper / 2, _valid(self._enumeration.chances(logs))


def _valid(chances: Array) -> Array:
    """A draw in a branch that is not taken may have invalid parameters, and must leave its path whole."""
    invalid = ~(np.abs(as_floats(chances.sum(axis=1)) - 1) < 1e-5) | np.any(chances < 0, axis=1)
    if not invalid.any():
        return chances
    return np.where(
        invalid[:, None], (np.arange(chances.shape[1]) == 0).astype(int).astype(chances.dtype), chances
    )
