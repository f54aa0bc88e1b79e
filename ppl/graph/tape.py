"""Evaluation of a graph for a batch of particles, and its gradient by reverse mode."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ppl.clock import tick
from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Array, Operation, Shape
from ppl.graph.ops.structural import sum_to
from ppl.graph.stochastic import Draw
from ppl.graph.traverse import ancestors

_CACHED_ELEMENTS = 2**17  # arrays of this size stay in the processor's cache
_LIVE_ELEMENTS = 2**24  # that all the values of one chunk may hold
_ELEMENTS_PER_STEP = 4096  # on average, beside which Python's overhead is small
_FEWEST_PARTICLES = 16  # so that a large data matrix is read once for several particles
_UNSET: Array = np.empty(0)  # holds the place of a value that each run computes


class _Step(NamedTuple):
    op: Operation
    result: int
    shape: Shape
    args: tuple[int, ...]
    aligned: tuple[Shape | None, ...]  # each argument's shape behind the batch axis, if it needs padding
    smooth: tuple[int, ...]  # the positions that a gradient flows to


def _keep_freed_arrays() -> None:
    """Once glibc has freed a block this large, it reuses smaller ones and does not return them to the system.

    Otherwise each chunk's arrays are mapped afresh, and page faults take a third of a long run.
    """
    np.empty(16 * _CACHED_ELEMENTS)


_keep_freed_arrays()


class Tape:
    """A graph compiled to a list of steps. Values carry the particle as a first axis.

    Draws that are not among the inputs are sampled. Only arrays and operations are kept, so a tape
    can be sent to another process.
    """

    def __init__(self, outputs: Sequence[Node], inputs: Sequence[Node] = ()) -> None:
        nodes = [*inputs, *ancestors(outputs, known=set(inputs))]
        place = {node: number for number, node in enumerate(nodes)}
        self._initial = [_UNSET] * len(nodes)
        self._steps: list[_Step] = []
        self._outputs = [(place[node], node.shape) for node in outputs]
        for node in nodes[len(inputs) :]:
            if node.sources:
                self._steps.append(_compile(node, place))
            elif node.value is not None:
                self._initial[place[node]] = as_floats(node.value)
            else:
                value = node.op.value(*(self._initial[place[arg]] for arg in node.args))
                self._initial[place[node]] = np.broadcast_to(value, node.shape)
        sizes = [max(1, node.size) for node in nodes if node.sources] or [1]
        self.elements = sum(sizes) + sum(getattr(step.op, "cells", 0) for step in self._steps)
        # Many small steps are dominated by Python's overhead, which only a larger chunk spreads.
        cached = max(_CACHED_ELEMENTS // max(sizes), _ELEMENTS_PER_STEP * len(sizes) // self.elements)
        self.chunk = max(1, min(max(cached, _FEWEST_PARTICLES), _LIVE_ELEMENTS // self.elements))

    def chunks(self, count: int) -> Iterator[slice]:
        return (slice(start, min(start + self.chunk, count)) for start in range(0, count, self.chunk))

    def run(
        self, count: int, inputs: Sequence[Array] = (), generator: np.random.Generator | None = None
    ) -> list[Array]:
        """The outputs for `count` particles, a chunk at a time so that memory stays flat."""
        results = [np.empty((count, *shape)) for _, shape in self._outputs]
        for part in self.chunks(count):
            values = self._forward(part.stop - part.start, [given[part] for given in inputs], generator)
            for result, (place, _) in zip(results, self._outputs):
                result[part] = values[place]
        return results

    def differentiate(
        self, inputs: Sequence[Array], cotangents: Sequence[float]
    ) -> tuple[list[Array], Array]:
        """The outputs, and the gradient by the first input of their sum weighted by the cotangents."""
        count = len(inputs[0])
        results = [np.empty((count, *shape)) for _, shape in self._outputs]
        gradient = np.zeros(inputs[0].shape)
        for part in self.chunks(count):
            size = part.stop - part.start
            values = self._forward(size, [given[part] for given in inputs], None)
            adjoints: dict[int, Array] = {}
            for result, cotangent, (place, shape) in zip(results, cotangents, self._outputs):
                result[part] = values[place]
                if cotangent:
                    adjoints[place] = np.full((size, *shape), cotangent) + adjoints.get(place, 0)
            self._backward(size, values, adjoints)
            gradient[part] = adjoints.get(0, 0.0)
        return results, gradient

    def _forward(self, count: int, inputs: list[Array], generator: np.random.Generator | None) -> list[Array]:
        values = inputs + self._initial[len(inputs) :]
        with np.errstate(all="ignore"):
            for step in self._steps:
                tick()
                args = _arguments(step, values, count)
                if isinstance(step.op, Draw):
                    assert generator is not None
                    value = step.op.family.sample(generator, (count, *step.op.copies), *args)
                else:
                    value = step.op.value(*args)
                shape = (count, *step.shape)
                values[step.result] = value if value.shape == shape else np.broadcast_to(value, shape)
        return values

    def _backward(self, count: int, values: list[Array], adjoints: dict[int, Array]) -> None:
        with np.errstate(all="ignore"):
            for step in reversed(self._steps):
                cotangent = adjoints.pop(step.result, None)
                if cotangent is None or not step.smooth:
                    continue
                tick()
                args = _arguments(step, values, count)
                vjps = step.op.gradients(step.smooth, cotangent, values[step.result], *args)
                for position, vjp in zip(step.smooth, vjps):
                    if vjp is None:
                        continue
                    share = sum_to(vjp, args[position].shape)
                    if vjp is not cotangent and not step.op.moves and np.isnan(share.sum()):
                        share = sum_to(_masked(vjp, cotangent), args[position].shape)
                    place = step.args[position]
                    share = share.reshape(values[place].shape)
                    adjoints[place] = adjoints[place] + share if place in adjoints else share


def _masked(vjp: Array, cotangent: Array) -> Array:
    """A branch that is not taken has a zero cotangent, and its NaN must not leak."""
    unused = cotangent == 0
    while unused.shape != vjp.shape[: unused.ndim]:
        unused = unused.all(axis=-1)
    return np.where(unused.reshape(unused.shape + (1,) * (vjp.ndim - unused.ndim)), 0.0, vjp)


def _arguments(step: _Step, values: list[Array], count: int) -> list[Array]:
    return [
        values[place] if shape is None else values[place].reshape((count, *shape))
        for place, shape in zip(step.args, step.aligned)
    ]


def _compile(node: Node, place: dict[Node, int]) -> _Step:
    ranks = node.op.ranks or (0,) * len(node.args)
    loops = [arg.ndim - rank for arg, rank in zip(node.args, ranks)]
    loop = len(node.op.copies) if isinstance(node.op, Draw) else max(loops, default=0)
    aligned = tuple(
        (1,) * (loop - own) + arg.shape if arg.sources and own < loop else None
        for arg, own in zip(node.args, loops)
    )
    smooth = tuple(position for position, arg in enumerate(node.args) if arg.smooth)
    return _Step(node.op, place[node], node.shape, tuple(place[arg] for arg in node.args), aligned, smooth)
