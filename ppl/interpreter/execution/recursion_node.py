"""A function that calls itself under a random condition, as one node."""

from collections.abc import Callable, Sequence

from ppl.graph.node import next_serial
from ppl.graph.procedure import Procedure
from ppl.interpreter.execution.control import CutOffError
from ppl.interpreter.execution.endless import names_read_through_calls
from ppl.interpreter.execution.tracing import MOST_TRACES, called, pass_along, read_from_outside, tracing
from ppl.interpreter.interpreter import Interpreter, Recursion
from ppl.interpreter.scope import Function
from ppl.interpreter.values import templates
from ppl.interpreter.values.templates import UntraceableError, tensors_of
from ppl.interpreter.values.types import SCALARS, UNREACHED, Value


class _WidenedError(Exception):
    """A recursive call did not fit the types that the trace began with."""

    def __init__(self, recursion: Recursion) -> None:
        super().__init__()
        self.recursion = recursion


def call_as_node(
    run: Interpreter, function: Function, arguments: Sequence[Value], body: Callable[[Sequence[Value]], Value]
) -> Value:
    """A function is traced again only if something that it reads has changed."""
    read = [function.scope.find(name) for name in names_read_through_calls(run, function.definition)]
    known = None if run.tracing else run.traced.get(function)
    if known is None or not _are_same(known.read, read) or not _fits(known, arguments):
        known = Recursion(list(arguments), read)
        _trace(run, function, known, body)
        if not run.tracing:
            run.traced[function] = known
    return _result(run, known, arguments)


def recursive_call(run: Interpreter, recursion: Recursion, arguments: Sequence[Value]) -> Value:
    """From inside the function's own trace."""
    if not _fits(recursion, arguments):
        _widen(recursion, arguments)
        raise _WidenedError(recursion)
    if recursion.result is UNREACHED:
        raise CutOffError  # the first trace finds the type of the base cases
    return _result(run, recursion, arguments)


def _are_same(these: Sequence[object], those: Sequence[object]) -> bool:
    return len(these) == len(those) and all(
        a is b or (isinstance(a, SCALARS) and type(a) is type(b) and a == b) for a, b in zip(these, those)
    )


def _fits(recursion: Recursion, arguments: Sequence[Value]) -> bool:
    return all(
        templates.widened(form, value) is form if place in recursion.varying else _are_same([form], [value])
        for place, (form, value) in enumerate(zip(recursion.parameters, arguments))
    )


def _widen(recursion: Recursion, arguments: Sequence[Value]) -> None:
    for place, (form, value) in enumerate(zip(recursion.parameters, arguments)):
        if place in recursion.varying or not _are_same([form], [value]):
            recursion.varying.add(place)
            recursion.parameters[place] = templates.widened(templates.template_of(form), value)


def _result(run: Interpreter, recursion: Recursion, arguments: Sequence[Value]) -> Value:
    varying = sorted(recursion.varying)
    nodes = [
        node
        for place in varying
        for node in templates.nodes_for(recursion.parameters[place], arguments[place])
    ]
    return templates.filled(
        recursion.result, iter(called(run, recursion.procedure, nodes + recursion.captured))
    )


def _trace(
    run: Interpreter, function: Function, recursion: Recursion, body: Callable[[Sequence[Value]], Value]
) -> None:
    """Again and again, until the types of its arguments and its result have stopped widening."""
    run.recursions[function] = recursion
    try:
        for _ in range(MOST_TRACES):
            try:
                if _traced_once(run, function, recursion, body):
                    return
            except _WidenedError as widened:
                if widened.recursion is not recursion:
                    raise
        raise UntraceableError
    finally:
        del run.recursions[function]


def _traced_once(
    run: Interpreter, function: Function, recursion: Recursion, body: Callable[[Sequence[Value]], Value]
) -> bool:
    began, procedure = next_serial(), Procedure(run.origin(function.definition.name))
    given = [
        templates.template_of(form) if place in recursion.varying else form
        for place, form in enumerate(recursion.parameters)
    ]
    procedure.inputs = [each.node for place in sorted(recursion.varying) for each in tensors_of(given[place])]
    if recursion.result is not UNREACHED:
        procedure.types = list(map(templates.type_of, tensors_of(recursion.result)))
    recursion.procedure = procedure
    try:
        with tracing(run, procedure):
            value = body(given)
    except CutOffError:
        if len(run.recursions) > 1:
            raise  # it needs a function whose own type is not yet known
        raise UntraceableError from None
    form = recursion.result
    recursion.result = templates.template_of(value) if form is UNREACHED else templates.widened(form, value)
    if recursion.result is not form:
        return False
    procedure.outputs = templates.nodes_for(form, value)
    procedure.labels = [each.labels for each in tensors_of(form)]
    procedure.names = [
        (function.definition.parameters[place], each.labels)
        for place in sorted(recursion.varying)
        for each in tensors_of(given[place])
    ]
    recursion.captured = read_from_outside(procedure.roots, began)
    members = [each for each in procedure.reachable() if each is procedure or procedure in each.reachable()]
    pass_along(recursion.captured, members or [procedure])
    return True
