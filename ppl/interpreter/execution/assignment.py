"""Binding names, tuples of names, and the members of families."""

from functools import lru_cache
from typing import TypeGuard

from ppl.errors import PplError
from ppl.interpreter.arithmetic import arithmetic
from ppl.interpreter.indexing import has_single_keys, readable, subscript, unpacked, with_member
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.replacing import with_element
from ppl.interpreter.scope import Binding, LoopCarried, PendingFamily, before_the_loop
from ppl.interpreter.values.arrays import maybe_tensor
from ppl.interpreter.values.padded import has_random_length
from ppl.interpreter.values.types import (
    UNBOUND,
    Map,
    Tensor,
    UnrollNeededError,
    Value,
    as_key,
    as_keys,
    described,
    has_parts,
    is_random,
    shown,
)
from ppl.syntax import tree
from ppl.syntax.names import functions_called, root_of, target_names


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
        if isinstance(part, Tensor) and single and part.node.missing is None:
            continue
        if as_key(part) is None:
            what = "missing" if single else described(part)
            raise PplError(f"the index on the left must be a single value, but this is {what}", target.span)
    return parts


def title_of(run: Interpreter, target: tree.Expression) -> str:
    if (
        type(target) is tree.Index
        and not run.rounds
        and {tree.Name, tree.Literal} >= set(map(type, target.indices))
    ):
        return f"{target_names(target)[0]}[{', '.join(map(shown, member_key(run, target)))}]"
    return ", ".join(target_names(target))


def _assign_member(run: Interpreter, name: str, key: list[Value], value: Value) -> None:
    own = run.scope.names.get(name, UNBOUND)
    constant_key = as_keys(key)
    if (constant_key is None and any(map(is_random, key))) or (
        type(own) is not Map and _holds_random_length(run, name, own)
    ):
        _replace_member(run, name, key, value)
        return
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
        if len(key) > 1 and has_single_keys(before):
            raise UnrollNeededError
        run.scope.bind(name, PendingFamily(before, tensors, value))
        return
    before = _inherited(run, name) if own is UNBOUND else readable(run, run.scope.value(name), f"`{name}`")
    run.scope.bind(
        name, with_member(Map({}, family=True) if before is UNBOUND else before, constant_key, value)
    )
    if run.intervention is not None:
        run.intervention.after_binding(run, name, tuple(constant_key))


def _holds_random_length(run: Interpreter, name: str, own: Binding) -> bool:
    held = before_the_loop(own)
    return has_random_length(_inherited(run, name) if held is UNBOUND else held)


def _replace_member(run: Interpreter, name: str, key: list[Value], value: Value) -> None:
    """Where it is not known which member is bound, the whole name is."""
    is_own = name in run.scope.names
    before = readable(run, run.scope.value(name), f"`{name}`") if is_own else _inherited(run, name)
    if before is UNBOUND:
        raise PplError(
            f"a random index can only replace an element, but `{name}` has none so far",
            hint=f"give it some first, as in {name} = zeros(6)",
        )
    run.scope.bind(name, with_element(run, before, key, value))
    if run.intervention is not None:
        run.intervention.after_binding(run, name, None)


_functions_called = lru_cache(maxsize=256)(functions_called)


def is_update_at_a_draw(
    value: tree.Expression, target: tree.Index, run: Interpreter
) -> TypeGuard[tree.Binary]:
    """Whether this is `x[i] += e` with an index that may draw, and so differ if it were evaluated again."""
    is_update = type(value) is tree.Binary and value.left is target
    return is_update and any(
        name == "sample" or run.scope.function(name) for name in _functions_called(target)
    )


def update_member(run: Interpreter, target: tree.Index, change: tree.Binary) -> None:
    """`x[i] += e`, with i evaluated once."""
    name, key = target_names(target)[0], member_key(run, target)
    old = subscript(run, run.evaluate(root_of(target)), key)
    _assign_member(run, name, key, arithmetic(run, change.operator, old, run.evaluate(change.right)))


def _inherited(run: Interpreter, name: str) -> Value:
    """Replacing an element of supplied data, or of an outer array, changes only one's own copy."""
    outer = run.scope.parent.value(name) if run.scope.parent else UNBOUND
    if outer is UNBOUND and name in run.inputs.supplied and run.scope is run.top:
        return run.inputs.read(name)
    return outer if has_parts(outer) or has_random_length(outer) else UNBOUND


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
