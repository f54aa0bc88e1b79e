"""The rest of a random loop as one node: a round, and then the test for the next, traced once."""

import math
from collections.abc import Callable, Iterator, Sequence

from ppl.graph import build
from ppl.graph.loop_summary import LoopMethod
from ppl.graph.node import Node, next_serial
from ppl.graph.operation import UNBOUNDED, Kind
from ppl.graph.ops import elementwise
from ppl.graph.procedure import Procedure
from ppl.graph.traverse import ancestors, dependence
from ppl.interpreter.execution.control import CutOffError, Exits, single_condition
from ppl.interpreter.execution.jumps import JUMP, has_jumps
from ppl.interpreter.execution.tracing import MOST_TRACES, Older, called, read_from_outside, tracing
from ppl.interpreter.interpreter import Exit, Interpreter
from ppl.interpreter.scope import Binding, Marker
from ppl.interpreter.values import templates
from ppl.interpreter.values.arrays import numbers
from ppl.interpreter.values.templates import UntraceableError, tensors_of
from ppl.interpreter.values.types import FORGOTTEN, UNBOUND, UNREACHED, Partial, Value
from ppl.syntax import tree
from ppl.syntax.names import names_bound_by, target_names

Loop = tree.While | tree.For


def run_as_node(
    run: Interpreter,
    loop: Loop,
    test: Callable[[], Value],
    body: Callable[[], Exit | None],
    hidden: Sequence[str] = (),
    length: float = math.inf,
) -> Exit | None:
    """For the worlds that are about to run a round. `hidden` are the loop's own carried names."""
    names = [*names_bound_by(loop), *hidden, *[JUMP] * has_jumps(loop)]
    if any(isinstance(node, tree.Query | tree.Def | tree.Data) for node in loop.descendants()):
        raise UntraceableError
    if run.intervention is not None and any(each.name in names for each in run.intervention.assignments):
        raise UntraceableError
    before = _values_before(run, names)
    forms = {name: templates.template_of(value) for name, value in before.items()}
    for _ in range(MOST_TRACES):
        trace = _Round(run, loop, forms, test, body)
        wider = {name: templates.widened(form, trace.carried[name]) for name, form in forms.items()}
        if all(wider[name] is forms[name] for name in forms):
            return trace.call(before, length)
        forms = wider
    raise UntraceableError


def _values_before(run: Interpreter, names: Sequence[str]) -> dict[str, Value]:
    found: dict[str, Value] = {}
    for name in names:
        value = run.scope.value(name)
        if value is UNBOUND and run.inputs.column_for(name) is not None:
            raise UntraceableError
        if not isinstance(value, Partial):
            found[name] = value
    return found


class _Round:
    """The `carried` names had a value before the loop. The `others` are first bound inside it."""

    def __init__(
        self,
        run: Interpreter,
        loop: Loop,
        forms: dict[str, Value],
        test: Callable[[], Value],
        body: Callable[[], Exit | None],
    ) -> None:
        self._run, self._loop, self._began = run, loop, next_serial()
        self._forms = {name: templates.template_of(form) for name, form in forms.items()}
        self._procedure = Procedure(run.origin(", ".join(name for name in forms if name.isprintable())))
        with tracing(run, self._procedure) as transaction:
            for name, form in self._forms.items():
                run.scope.bind(name, form)
            goes_on: Value = False
            with Exits(run) as exits:
                outcome = body()
                if outcome is None or not exits.leaves(outcome):
                    goes_on = single_condition(run, test())
            self._exit = exits.outcome()
            bindings = transaction.bindings()
        self._procedure.continues = numbers(goes_on, "").node
        if self._exit is not None:
            if self._exit.value is UNREACHED:
                raise CutOffError
            returns = numbers(self._exit.when, "").node
            self._procedure.continues = build.both(self._procedure.continues, build.negation(returns))
        values = {
            name: value
            for name, value in bindings.items()
            if isinstance(name, str) and not isinstance(value, Marker | frozenset)
        }
        if any(name not in values and run.scope.names.get(name) != bindings[name] for name in bindings):
            raise UntraceableError
        self.carried = {name: values.pop(name) for name in forms}
        self._others = values

    def _is_forgettable(self, name: str) -> bool:
        """Most loops' draws are never looked at afterwards, and each would multiply the ways of ending."""
        binders = (node for node in self._loop.descendants() if isinstance(node, tree.Draw | tree.For))
        return self._run.loop_method == LoopMethod.LEAN and any(
            name in target_names(each.target) for each in binders
        )

    def call(self, before: dict[str, Value], length: float) -> Exit | None:
        procedure, run = self._procedure, self._run
        procedure.length = length
        after = {name: templates.nodes_for(form, self.carried[name]) for name, form in self._forms.items()}
        inputs = {name: [each.node for each in tensors_of(form)] for name, form in self._forms.items()}
        unkept: dict[str, Binding] = {}
        for name, value in self._others.items():
            if isinstance(value, Partial):
                unkept[name] = value if value.reason or value is UNBOUND else Partial(False, None)
            elif self._is_forgettable(name):
                unkept[name] = FORGOTTEN
        others = {name: value for name, value in self._others.items() if name not in unkept}
        extra: Value = (tuple(others.values()), None if self._exit is None else tuple(self._exit))
        procedure.outputs = [node for nodes in after.values() for node in nodes] + [
            each.node for each in tensors_of(extra)
        ]
        read = set(ancestors(procedure.roots, Older(self._began)))
        for name in after:
            if self._is_forgettable(name) and read.isdisjoint(inputs[name]):
                unkept[name], after[name] = FORGOTTEN, [build.zeros(each.shape) for each in inputs[name]]
        procedure.inputs = [node for nodes in inputs.values() for node in nodes]
        procedure.carried = len(procedure.inputs)
        procedure.names = [
            (name, each.labels) for name, form in self._forms.items() for each in tensors_of(form)
        ]
        procedure.outputs[: procedure.carried] = [node for nodes in after.values() for node in nodes]
        forms = (tuple(self._forms.values()), extra)
        procedure.types = list(map(templates.type_of, tensors_of(forms)))
        procedure.unread = [place for place, each in enumerate(procedure.inputs) if each not in read]
        procedure.counters = [
            place for place in range(procedure.carried) if _is_counter(procedure, place, self._began)
        ]
        for name in inputs.keys() - filter(str.isprintable, inputs):
            if (place := procedure.inputs.index(inputs[name][0])) in procedure.counters:
                procedure.counters.remove(place)  # a `for` whose variable is not used need not count it
                procedure.unread.append(place)
                procedure.outputs[place] = build.zeros(())
        starts = [
            node for name, form in self._forms.items() for node in templates.nodes_for(form, before[name])
        ]
        results = self._results(starts)
        for name, form in (self._forms | others).items():
            run.scope.bind(name, templates.filled(form, results))
        for name, binding in unkept.items():
            run.scope.bind(name, binding)
        return self._exit and Exit(*(templates.filled(part, results) for part in self._exit))

    def _results(self, starts: list[Node]) -> Iterator[Node]:
        """A counter starts from 0 inside, so that the loop's law does not depend on where it stood."""
        procedure, restarted = self._procedure, {*self._procedure.counters, *self._procedure.unread}
        for place in procedure.counters:
            procedure.types[place] = procedure.types[place]._replace(bounds=UNBOUNDED)
        captured = read_from_outside(procedure.roots, self._began)
        procedure.inputs += captured
        counters = list(procedure.counters)
        if any(each.procedure in procedure.reachable() for each in self._run.recursions.values()):
            procedure.to_tail_recursion()
        arguments = [
            build.zeros(each.shape) if place in restarted else each for place, each in enumerate(starts)
        ]
        results = called(self._run, procedure, arguments + captured)
        return iter(
            [starts[place] + each if place in counters else each for place, each in enumerate(results)]
        )


def _is_counter(procedure: Procedure, place: int, began: int) -> bool:
    """Whether a carried number only adds to itself, once in every branch, and affects nothing else."""
    own, after = procedure.inputs[place], procedure.outputs[place]
    if own.shape or own.kind == Kind.BOOL or own.bounds[1] < math.inf or place in procedure.unread:
        return False
    varies = dependence(lambda node: node is own)
    varies.known.update(dict.fromkeys(read_from_outside(procedure.roots, began), False))
    others = procedure.roots
    others.remove(after)
    return not any(map(varies, others)) and _adds_once(after, own, varies)


def _adds_once(node: Node, own: Node, varies: Callable[[Node], bool]) -> bool:
    pending, seen = [node], {own}
    for each in pending:
        if each in seen:
            continue
        seen.add(each)
        varying = [varies(arg) for arg in each.args]
        chooses = each.op is elementwise.SELECT and varying == [False, True, True]
        adds = each.op in (elementwise.ADD, elementwise.ADD_OUTCOMES) and sum(varying) == 1
        if not (chooses or adds or (each.op is elementwise.SUBTRACT and varying == [True, False])):
            return False
        pending += [arg for arg in each.args if varies(arg)]
    return True
