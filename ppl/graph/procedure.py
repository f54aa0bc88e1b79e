"""Loops and recursive functions as nodes: a call is a draw, whose family holds the graph of the body.

A call's value is a vector: its status, its log weight, and then the procedure's outputs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, NoReturn

import numpy as np

from ppl import clock
from ppl.distributions.domains import EXTENDED
from ppl.distributions.family import Family, Parameter
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.loop_summary import LoopMethod, LoopMethodError
from ppl.graph.node import CONTINUOUS, DISCRETE, Node, apply
from ppl.graph.operation import Array, Bounds, Kind, Operand, Operation, Shape
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Draw, Input, Origin, Term, draw
from ppl.graph.tape import Tape
from ppl.graph.traverse import Substitution

# Statuses. Any greater one is the code of a failed check.
ENDED, ENDLESS, CUT_OFF, REJECTED = range(4)
HEADER = 2  # elements of a call's value before the outputs

_MOST_WORK = 6e8  # elements that one batch of runs may compute: a few seconds
_STEP_OVERHEAD = 1500  # Python's cost for one step of a tape, in elements
_FORFEIT = 0.95  # of that work, once an earlier batch has had runs that did not end
_STALLED = 0.8  # the share of runs still going after that work, above which they are given up
_LEAST_SECONDS = 0.5  # that a batch may take, if that is more than half of the time that is left
_DEEPEST_CALL = 3000


class Type(NamedTuple):
    shape: Shape
    kind: Kind
    bounds: Bounds
    smooth: bool


class Placeholder(Input):
    """Stands for an input while a body is traced."""

    def __init__(self, of: Type) -> None:
        super().__init__(of.shape, CONTINUOUS if of.smooth else DISCRETE)
        self.type = of

    def kind(self, args: Sequence[Operand]) -> Kind:
        return self.type.kind

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return self.type.bounds


class Output(Operation):
    """The elements of a call's value from `start` on."""

    name = "output"
    ranks = (1,)
    rational = True

    def __init__(self, start: int, of: Type) -> None:
        self.start, self.type = start, of

    def core_shape(self, *cores: Shape) -> Shape:
        return self.type.shape

    def kind(self, args: Sequence[Operand]) -> Kind:
        return self.type.kind

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return self.type.bounds

    def value(self, *args: Array) -> Array:
        part = args[0][..., self.start : self.start + math.prod(self.type.shape)]
        return part.reshape(part.shape[:-1] + self.type.shape)


class Failure(NamedTuple):
    """A check inside a body. A run that violates it ends with its code as the status."""

    violated: Node
    error: PplError
    tolerance: float

    @property
    def code(self) -> int:
        return REJECTED + 1 + self.violated.serial


class Procedure:
    """A traced body. `steps` are its terms, calls and checks, in the program's order.

    A loop `continues` from its outputs, of which the first `carried` are the next round's inputs.
    The carried values that are `counters` only add to themselves, and those `unread` affect nothing.
    """

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.inputs: list[Node] = []
        self.outputs: list[Node] = []
        self.types: list[Type] = []  # of the outputs
        self.steps: list[Node | Failure] = []
        self.continues: Node | None = None
        self.length = math.inf  # the rounds of a `for` that could as well be unrolled
        self.carried = 0
        self.names: list[tuple[str, Sequence[object] | None]] = []  # of carried values or parameters
        self.labels: list[Sequence[object] | None] = []  # of a function's outputs
        self.counters: list[int] = []
        self.unread: list[int] = []
        self._family = Call(self, discrete=True)

    @property
    def starts(self) -> list[int]:
        """Where each output starts among all their elements, and then where the last ends."""
        return [0, *np.cumsum([math.prod(each.shape) for each in self.types], dtype=int).tolist()]

    @property
    def roots(self) -> list[Node]:
        steps = [step.violated if isinstance(step, Failure) else step for step in self.steps]
        return [*steps, *self.outputs, *([] if self.continues is None else [self.continues])]

    @property
    def calls(self) -> list[Node]:
        return [step for step in self.steps if isinstance(step, Node) and callee(step)]

    def reachable(self) -> list[Procedure]:
        """The procedures that it calls by any path, which include itself if it is recursive."""
        found, pending = dict[Procedure, None](), [self]
        while pending:
            for called in map(callee, pending.pop().calls):
                if called is not None and called not in found:
                    found[called] = None
                    pending.append(called)
        return list(found)

    def everywhere(self) -> list[Node | Failure]:
        """Its steps, and those of all that it calls."""
        return [step for each in dict.fromkeys([self, *self.reachable()]) for step in each.steps]

    def call(self, guard: Node, arguments: Sequence[Node], simulated: bool = False) -> Node:
        family = Call(self, discrete=False) if simulated else self._family
        return draw(family, [guard, build.join([*arguments, build.zeros(())])], (), self.origin)

    def results(self, call: Node) -> list[Node]:
        nodes = [apply(Output(HEADER + start, each), call) for start, each in zip(self.starts, self.types)]
        for node, each in zip(nodes, self.types):
            node.smooth = node.smooth and each.smooth
        return nodes

    def split(self, arguments: Array) -> list[Array]:
        """Each input's values, from rows of arguments."""
        parts = np.split(arguments, np.cumsum([each.size for each in self.inputs], dtype=int), axis=1)
        return [part.reshape(len(part), *each.shape) for part, each in zip(parts, self.inputs)]

    def rewrite(self, substitution: Substitution) -> None:
        self.outputs = list(map(substitution, self.outputs))
        self.continues = self.continues and substitution(self.continues)
        self.steps = [
            step._replace(violated=substitution(step.violated))
            if isinstance(step, Failure)
            else substitution(step)
            for step in self.steps
        ]

    def to_tail_recursion(self) -> None:
        """Turn a loop into a function that calls itself, as it must be to take part in a recursion."""
        assert self.continues is not None
        restarted = {*self.counters, *self.unread}
        state = [
            build.zeros(each.shape) if place in restarted else each
            for place, each in enumerate(self.outputs[: self.carried])
        ]
        call = self.call(self.continues, state + self.inputs[self.carried :])
        self.outputs = [
            build.where(self.continues, now + later if place in self.counters else later, now)
            for place, (now, later) in enumerate(zip(self.outputs, self.results(call)))
        ]
        self.steps, self.continues, self.counters = [*self.steps, call], None, []


def callee(node: Node) -> Procedure | None:
    op = node.op
    return op.family.procedure if isinstance(op, Draw) and isinstance(op.family, Call) else None


def status_of(call: Node) -> Node:
    return apply(Output(0, Type((), Kind.INT, (0, math.inf), False)), call)


def log_weight_of(call: Node) -> Node:
    return apply(Output(1, Type((), Kind.REAL, (-math.inf, math.inf), True)), call)


def summands(node: Node, varies: Callable[[Node], bool]) -> list[Node] | None:
    """What a scalar adds up, in some branch or other, among the nodes that vary.

    None if they choose the branch.
    """
    found, pending, seen = [], [node], {node}
    while pending:
        each = pending.pop()
        if not varies(each):
            continue
        if each.op is elementwise.SELECT and varies(each.args[0]):
            return None
        adds = each.op in (elementwise.ADD, elementwise.ADD_OUTCOMES, elementwise.SELECT)
        if adds or (each.op is elementwise.SUBTRACT and not varies(each.args[1])):
            pending += [arg for arg in each.args if arg not in seen]
            seen.update(each.args)
        else:
            found.append(each)
    return found


class Call(Family):
    """It can be simulated, for a batch of particles at once, but has no density."""

    name = "loop"
    signature = (Parameter("guard", EXTENDED, 1), Parameter("arguments", EXTENDED, [0], rank=1))
    event_rank = 1
    implicit = True

    def __init__(self, procedure: Procedure, discrete: bool) -> None:
        self.procedure, self.discrete = procedure, discrete
        self.unfinished = 0  # how many runs were given up
        self._work, self._depth = 0.0, 0

    def __reduce__(self) -> NoReturn:
        raise TypeError("a simulated loop stays in its process")

    def event_shape(self, *shapes: Shape) -> Shape:
        return (HEADER + self.procedure.starts[-1],)

    def _declined(self, *_: Array) -> Array:
        raise DeclinedError

    mean = variance = covariance = entropy = mode = _declined

    def log_density(self, x: Array, *parameters: Array) -> Array:
        raise LoopMethodError(LoopMethod.UNROLLING)

    @cached_property
    def _tape(self) -> Tape:
        procedure, weights, status = self.procedure, [], build.zeros(())
        for step in reversed(procedure.steps):
            if isinstance(step, Failure):
                status = build.where(build.less(0, build.total(step.violated)), step.code, status)
            elif isinstance(step.op, Term):
                weights.append(build.total(step) if step.sources else step)
            else:
                status = build.where(build.less(0, status_of(step)), status_of(step), status)
                weights.append(log_weight_of(step))
        value = build.join([status, build.zeros(()), *procedure.outputs])
        return Tape([value, procedure.continues or build.zeros(()), *weights], procedure.inputs)

    def sample(self, generator: np.random.Generator, shape: Shape, *parameters: Array) -> Array:
        guard = np.broadcast_to(parameters[0], shape).ravel()
        arguments = np.broadcast_to(parameters[1], shape + parameters[1].shape[-1:]).reshape(len(guard), -1)
        values, running = np.zeros((len(guard), *self.event_shape())), np.flatnonzero(guard)
        if not self._depth:
            self._work = _MOST_WORK * _FORFEIT if self.unfinished else 0.0
        self._depth += 1
        try:
            self._run(generator, running, arguments[running], values)
        finally:
            self._depth -= 1
        self.unfinished += int(np.sum(values[:, 0] == CUT_OFF))
        return values.reshape(*shape, -1)

    def _run(self, generator: np.random.Generator, running: Array, arguments: Array, values: Array) -> None:
        procedure, width = self.procedure, self.procedure.starts[self.procedure.carried]
        log_weight, at_first = np.zeros(len(running)), len(running)
        reserve = min(clock.remaining() / 2, clock.remaining() - _LEAST_SECONDS * (not self.unfinished))
        while len(running) and self._depth < _DEEPEST_CALL and clock.remaining() >= reserve:
            if self._work > _MOST_WORK:
                if self._depth > 1 or self.unfinished or len(running) > _STALLED * at_first:
                    break
                self._work, at_first = 0.0, len(running)  # runs are still ending, so the rest may too
            self._work += self._tape.elements * (len(running) + _STEP_OVERHEAD)
            value, continues, *weights = self._tape.run(len(running), procedure.split(arguments), generator)
            log_weight = sum((each.reshape(len(each), -1).sum(axis=1) for each in weights), log_weight)
            possible = log_weight > -np.inf
            value[:, 0], value[:, 1] = value[:, 0] * possible, np.where(possible, log_weight, -np.inf)
            goes_on = (continues != 0) & (value[:, 0] == ENDED) & possible
            arguments[:, :width] = value[:, HEADER : HEADER + width]
            if not goes_on.all():
                values[running[~goes_on]] = value[~goes_on]
                running, arguments, log_weight = running[goes_on], arguments[goes_on], log_weight[goes_on]
        values[running, 0], values[running, HEADER : HEADER + width] = CUT_OFF, arguments[:, :width]
