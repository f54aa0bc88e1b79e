"""The first run of a prediction: the program on its own data, with notes of what it observes."""

from __future__ import annotations

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from ppl.errors import PplError, Span
from ppl.graph.evidence import Evidence
from ppl.graph.operation import Array, Shape
from ppl.interpreter.addresses import Addresser
from ppl.interpreter.dispatch import TreeWalker
from ppl.interpreter.execution.statements import STATEMENTS
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.prediction.targets import Target, target_of
from ppl.interpreter.scope import before_the_loop
from ppl.interpreter.transaction import Transaction
from ppl.interpreter.values.arrays import expanded, maybe_array, maybe_tensor
from ppl.interpreter.values.types import (
    UNBOUND,
    Key,
    Tensor,
    UnrollNeededError,
    Value,
    plain,
)
from ppl.syntax import tree
from ppl.syntax.names import names_read, target_names

STATISTICS = ("mean", "sd", "var", "median", "sum", "prod", "logsumexp", "min", "max")
# Of a call: where it and the calls around it are written, and the rounds that are run one by one.
_Place = tuple[tuple[Span, ...], tuple[Key, ...]]


class _Statistic(NamedTuple):
    function: str
    of: Shape
    value: Tensor
    follows: int  # how many observations of data came before it
    of_outcomes: bool  # whether it reads a name that one of those observed


class _Cover(NamedTuple):
    """Cells of a name's data that are observed."""

    name: str
    data: Tensor
    cells: Array
    imputed: Tensor | None  # their values, if unknowns were drawn for gaps among them


def constant_array(value: Value) -> Tensor | None:
    array = maybe_array(value)
    return array if array is not None and array.node.value is not None and not array.depth else None


def cells_of(array: Tensor) -> Array:
    values = np.array(plain(array.node.value, array.node.kind, array.labels), object)
    if array.node.missing is not None:
        values[array.node.missing] = None
    return values


def begins_with(array: Tensor, start: Tensor) -> bool:
    if array.ndim != start.ndim or array.shape[1:] != start.shape[1:] or array.shape < start.shape:
        return False
    return bool(
        np.all((cells_of(array)[: start.shape[0]] if start.ndim else cells_of(array)) == cells_of(start))
    )


class Walker(TreeWalker):
    """A run with its own way of observing. Inside `Infer`, all is as usual."""

    def begin(self, is_prior: bool, drawn_names: set[str]) -> None:
        self.is_prior, self.drawn_names, self.inferring = is_prior, drawn_names, 0
        self.calls: tuple[Span, ...] = ()  # those that are open
        self.statements = {**STATEMENTS, tree.Observe: self._observe}

    def evaluate(self, node: tree.Expression) -> Value:
        if type(node) is not tree.Call or node in self.stand_ins:
            return super().evaluate(node)
        name, outer = node.function, (self.calls, self.inferring)
        is_built_in = not self.is_redefined(name)
        self.calls += (node.span,)
        self.inferring += is_built_in and name == "Infer"
        try:
            is_statistic = is_built_in and name in STATISTICS and len(node.arguments) == 1
            if is_statistic:
                return self.statistic(node)
            return self.built_in(node) if is_built_in else super().evaluate(node)
        finally:
            self.calls, self.inferring = outer

    def plainly(self, call: tree.Call, argument: Value = None) -> Value:
        """A call's value, for this first argument if one is given."""
        with self.taking(
            self.stand_ins if argument is None else {**self.stand_ins, call.arguments[0]: argument}
        ):
            return super().evaluate(call)

    @abstractmethod
    def statistic(self, call: tree.Call) -> Value: ...

    @abstractmethod
    def built_in(self, call: tree.Call) -> Value: ...

    def _observe(self, _: Interpreter, statement: tree.Observe) -> None:
        if self.inferring:
            STATEMENTS[tree.Observe](self, statement)
        elif statement.distribution is not None and self.is_prior and self._lacks_data(statement.value):
            if self.rounds:
                raise UnrollNeededError
            self.execute((tree.Draw(statement.span, statement.value, statement.distribution),))
        else:
            self.observe(statement)

    def _lacks_data(self, observed: tree.Expression) -> bool:
        for name in target_names(observed) if isinstance(observed, tree.Name | tree.Index) else ():
            if before_the_loop(self.scope.find(name)) is UNBOUND:
                self.drawn_names |= {name} if self.inputs.column_for(name) is None else set()
            return name in self.drawn_names
        return False

    @abstractmethod
    def observe(self, statement: tree.Observe) -> None: ...


class Survey(Walker):
    """Runs the program on its own data, and notes what is observed and each statistic of the data."""

    def begin(self, is_prior: bool, drawn_names: set[str]) -> None:
        super().begin(is_prior, drawn_names)
        self.covers: list[_Cover] = []
        self.own_logs = (self.covers,)
        self.statistics: dict[_Place, _Statistic | None] = {}  # None where a `while` gives it several values
        self.uniques: dict[Span, int] = {}  # how many observations of data came before each `unique`
        self.evidence_at: dict[Span, Evidence] = {}  # of each query
        self.unnamed: dict[tree.Observe, None] = {}  # observations of data that no name can stand for
        self.dropped: set[tree.Observe] = set()  # all observations of data
        self._named, self._imputed = set[str](), set[str]()
        self._addresser, self._data = Addresser(self.inputs.supplied), dict[str, Tensor]()
        self.statements[tree.Query] = lambda _, query: self.evidence_at.update({query.span: self.evidence})

    def statistic(self, call: tree.Call) -> Value:
        argument = self.evaluate(call.arguments[0])
        value, array = self.plainly(call, argument), maybe_array(argument)
        if array is not None and not array.depth and (result := constant_array(value)) is not None:
            place, of_outcomes = (
                (self.calls, self._addresser.unrolled(self.path)),
                self._named & names_read(call),
            )
            found = _Statistic(call.function, array.shape, result, len(self.covers), bool(of_outcomes))
            earlier = self.statistics.setdefault(place, found)
            if earlier is None or earlier.of != found.of or not begins_with(result, earlier.value):
                self.statistics[place] = None
        return value

    def built_in(self, call: tree.Call) -> Value:
        if call.function == "unique":
            self.uniques.setdefault(call.span, len(self.covers))
        return self.plainly(call)

    def _naming(self, written: str, value: Value) -> str | None:
        """A function's parameter stands for the outer name that holds the same array."""
        if (array := constant_array(value)) is None:
            has_unknowns = written in self._imputed and self.scope.find(written) is self.top.find(written)
            return written if has_unknowns else None
        name: str | None = written
        if self.scope.find(written) is not self.top.find(written):
            outer = [*self.top.names.items(), *self.inputs.read_so_far.items()]
            name = next((k for k, held in outer if held is value is array and type(k) is str), None)
        if name is not None:
            self._data[name] = array
        return name

    def observe(self, statement: tree.Observe) -> None:
        target = statement.distribution and target_of(self, statement, self._naming)
        if target and self.tracing:
            raise UnrollNeededError
        unknowns = len(self.imputed)
        STATEMENTS[tree.Observe](self, statement)
        if target:
            self._cover(
                target, maybe_tensor(self.evaluate(statement.value)) if len(self.imputed) > unknowns else None
            )
            self.dropped.add(statement)
        elif statement.distribution and self._is_data(statement.value):
            self.unnamed[statement] = None
            self.dropped.add(statement)

    def _is_data(self, observed: tree.Expression) -> bool:
        with Transaction(self):
            seen = maybe_tensor(self.evaluate(observed))
        return seen is not None and not seen.node.sources

    def _cover(self, target: Target, imputed: Tensor | None) -> None:
        cells = expanded(target.cells, self.rounds, target.cells.shape).value.astype(np.intp)
        if self.guard.node.value is not None:
            cells = cells[expanded(self.guard, self.rounds, target.cells.shape).value != 0]
        self.covers.append(_Cover(target.name, self._data[target.name], cells.ravel(), imputed))
        self._named.add(target.name)
        self._imputed |= {target.name} if imputed else set()

    def observed_data(self) -> dict[str, tuple[Tensor, Array]]:
        """Each observed name's data, and where that is observed."""
        found: dict[str, tuple[Tensor, Array]] = {}
        for name, data, cells, _ in self.covers:
            first, covered = found.setdefault(name, (data, np.zeros(data.shape, bool)))
            if data is not first and not (data.shape == first.shape and begins_with(data, first)):
                raise PplError(
                    f"`{name}` is observed with several different values, so it cannot hold their outcomes",
                    hint="observe elements of the data itself, as in observe y[i] ~ ...",
                )
            covered.flat[cells] = True
        return found
