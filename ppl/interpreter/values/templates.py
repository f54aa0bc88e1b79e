"""A template is a value whose tensors are placeholders. It stands for every value of one form and type."""

import math
from collections.abc import Iterator, Sequence

from ppl.graph.node import Node, apply
from ppl.graph.operation import Kind
from ppl.graph.procedure import Placeholder, Type
from ppl.interpreter.values.arrays import maybe_tensor, values_of, with_common_labels
from ppl.interpreter.values.types import Map, Partial, Tensor, Value, is_keyed, simplified


class UntraceableError(Exception):
    """This loop or recursion cannot be one node, and must be unrolled."""


def _parts(value: Value) -> Sequence[Value] | None:
    """None for a value that is one tensor."""
    if value is None or isinstance(value, tuple | list):
        return value or ()
    if isinstance(value, Map):
        if any(isinstance(entry, Partial) for entry in value.entries.values()):
            raise UntraceableError
        return values_of(value) if is_keyed(value) or maybe_tensor(value) is None else None
    return None


def _tensor(value: Value) -> Tensor:
    tensor = maybe_tensor(value)
    if tensor is None or tensor.depth or tensor.node.missing is not None:
        raise UntraceableError
    return tensor


def tensors_of(value: Value) -> list[Tensor]:
    parts = _parts(value)
    return [_tensor(value)] if parts is None else [tensor for part in parts for tensor in tensors_of(part)]


def _reassembled(form: Value, items: Sequence[Value] | Tensor) -> Value:
    if isinstance(items, Tensor):
        return (
            Map.of_rows(range(len(form)), items, True, form.closed)
            if isinstance(form, Map)
            else simplified(items)
        )
    if isinstance(form, Map):
        return Map(dict(zip(form.key_list(), items)), form.family, form.closed)
    return None if form is None else tuple(items) if isinstance(form, tuple) else list(items)


def _rebuilt(form: Value, tensors: Iterator[Tensor]) -> Value:
    parts = _parts(form)
    return _reassembled(form, next(tensors) if parts is None else [_rebuilt(part, tensors) for part in parts])


def filled(form: Value, nodes: Iterator[Node]) -> Value:
    """A value of the same form and labels, made of the next nodes."""
    return _rebuilt(form, (each.like(next(nodes)) for each in tensors_of(form)))


def type_of(tensor: Tensor) -> Type:
    """A number keeps its lower bound, by which a test such as `steps == 0` is seen to be settled."""
    node = tensor.node
    bounds = (0.0, 1.0) if node.kind == Kind.BOOL else (node.bounds[0], math.inf)
    if tensor.labels is not None:
        bounds = (0.0, len(tensor.labels) - 1.0)
    return Type(node.shape, node.kind, bounds, node.smooth)


def template_of(value: Value) -> Value:
    return filled(value, (apply(Placeholder(type_of(each))) for each in tensors_of(value)))


def _paired(template: Value, value: Value) -> Iterator[list[Tensor]]:
    """Their tensors side by side, coded alike."""
    mine, theirs = _parts(template), _parts(value)
    if mine is None and theirs is None:
        pair = with_common_labels([_tensor(template), _tensor(value)])
        if pair is None or pair[0].shape != pair[1].shape:
            raise UntraceableError
        yield pair
        return
    if mine is None or theirs is None or type(template) is not type(value) or len(mine) != len(theirs):
        raise UntraceableError
    if isinstance(template, Map) and isinstance(value, Map):
        if set(template.key_list()) != set(value.key_list()):
            raise UntraceableError
        theirs = values_of(value, template.key_list())
    for parts in zip(mine, theirs):
        yield from _paired(*parts)


def widened(template: Value, value: Value) -> Value:
    """The template itself if the value fits it, and otherwise one that fits both."""
    wider = []
    for mine, theirs in _paired(template, value):
        kind, smooth = max(mine.node.kind, theirs.node.kind), mine.node.smooth or theirs.node.smooth
        of = type_of(mine if mine.node.kind == kind else theirs)._replace(smooth=smooth)
        if mine.labels is None and kind > Kind.BOOL:
            lower, least = mine.node.bounds[0], theirs.node.bounds[0]
            of = of._replace(bounds=(lower if least >= lower else 0.0 if least >= 0 else -math.inf, math.inf))
        wider.append(mine.like(apply(Placeholder(of))))
    before = tensors_of(template)
    if all(type_of(a) == type_of(b) and a.labels == b.labels for a, b in zip(before, wider)):
        return template
    return _rebuilt(template, iter(wider))


def nodes_for(template: Value, value: Value) -> list[Node]:
    """Of a value that fits the template."""
    return [theirs.node for _, theirs in _paired(template, value)]
