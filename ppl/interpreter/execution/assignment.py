"""Binding names, tuples of names, and the members of families."""

from ppl.errors import PplError
from ppl.interpreter.indexing import readable, unpacked, with_member
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.scope import LoopCarried, PendingFamily
from ppl.interpreter.values.arrays import maybe_tensor
from ppl.interpreter.values.types import (
    UNBOUND,
    Map,
    Tensor,
    UnrollNeededError,
    Value,
    as_key,
    as_keys,
    described,
)
from ppl.syntax import tree


def target_names(target: tree.Expression) -> list[str]:
    if type(target) is tree.TupleLiteral:
        return [name for item in target.items for name in target_names(item)]
    while type(target) is tree.Index:
        target = target.base
    return [target.name] if type(target) is tree.Name else []


def names_bound_by(statement: tree.Statement) -> list[str]:
    binders = (n for n in statement.descendants() if isinstance(n, tree.Draw | tree.Assign | tree.For))
    return list(dict.fromkeys(name for node in binders for name in target_names(node.target)))


def names_read(syntax: tree.Syntax) -> set[str]:
    return {node.name for node in syntax.descendants() if isinstance(node, tree.Name)}


def member_key(run: Interpreter, target: tree.Index) -> list[Value]:
    parts = member_key(run, target.base) if isinstance(target.base, tree.Index) else []
    for index in target.indices:
        if isinstance(index, tree.Slice):
            raise PplError("a slice cannot be bound", index.span, "bind its elements in a loop")
        value = run.evaluate(index)
        parts.extend(value if type(value) is tuple else [value])
    for part in parts:
        if type(part) is int:
            continue
        single = isinstance(part, Tensor) and not part.shape
        if isinstance(part, Tensor) and single:
            if part.node.value is None:
                raise PplError("the index on the left must be a constant, but this is random", target.span)
            if part.depth and part.node.missing is None:
                continue
        if as_key(part) is None:
            what = "missing" if single else described(part)
            raise PplError(
                f"the index on the left must be a single constant, but this is {what}", target.span
            )
    return parts


def _assign_member(run: Interpreter, name: str, key: list[Value], value: Value) -> None:
    own = run.scope.names.get(name, UNBOUND)
    constant_key = as_keys(key)
    if constant_key is None or isinstance(own, LoopCarried | PendingFamily):
        parts = [maybe_tensor(part) for part in key]
        tensors = [part for part in parts if part is not None]
        if (
            not isinstance(own, LoopCarried | PendingFamily)
            or max(t.depth for t in tensors) < len(run.rounds)
            or len(tensors) < len(parts)
        ):
            raise UnrollNeededError
        if isinstance(own.before, PendingFamily) or (
            isinstance(own, PendingFamily) and not own.has_key(parts)
        ):
            raise UnrollNeededError
        before = own.before if own.before is not UNBOUND else _inherited(run, name)
        run.scope.bind(name, PendingFamily(before, tensors, value))
        return
    before = _inherited(run, name) if own is UNBOUND else readable(run, run.scope.value(name), f"`{name}`")
    run.scope.bind(
        name, with_member(Map({}, family=True) if before is UNBOUND else before, constant_key, value)
    )
    if run.intervention is not None:
        run.intervention.after_binding(run, name, tuple(constant_key))


def _inherited(run: Interpreter, name: str) -> Value:
    """Replacing an element of supplied data, or of an outer array, changes only one's own copy."""
    outer = run.scope.parent.value(name) if run.scope.parent else UNBOUND
    if outer is UNBOUND and name in run.inputs.supplied and run.scope is run.top:
        return run.inputs.read(name)
    return outer if type(outer) in (Map, list) or (isinstance(outer, Tensor) and outer.shape) else UNBOUND


def assign(run: Interpreter, target: tree.Expression, value: Value) -> None:
    if isinstance(target, tree.Name):
        if run.scope is run.top and ("query", target.name) in run.top.names:
            raise PplError(
                f"`{target.name}` is the name of a query, so it cannot be a variable's", target.span
            )
        run.scope.bind(target.name, value)
        if run.intervention is not None:
            run.intervention.after_binding(run, target.name, None)
    elif isinstance(target, tree.TupleLiteral):
        for item, part in zip(target.items, unpacked(value, len(target.items))):
            assign(run, item, part)
    else:
        assert isinstance(target, tree.Index)
        _assign_member(run, target_names(target)[0], member_key(run, target), value)
