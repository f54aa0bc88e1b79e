"""What the handlers of statements and expressions see of the interpreter. `dispatch` completes it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from ppl.errors import PplError
from ppl.graph.loop_summary import InnerModel, InnerPosterior, LoopMethod, Summary
from ppl.graph.node import Node
from ppl.graph.procedure import Procedure
from ppl.interpreter.context import Context
from ppl.interpreter.intervention import Intervention
from ppl.interpreter.scope import Function
from ppl.interpreter.values.inputs import Inputs
from ppl.interpreter.values.types import UNREACHED, Tensor, Value
from ppl.syntax import tree

MAX_RANDOM_STEPS = 12_000
_MAX_WHILE_ROUNDS_IN_ALL = 10**6


class UnrollLimitError(PplError):
    """Random loops and recursion cannot be followed this far."""


class Exit(NamedTuple):
    """A `return`, and the worlds that take it: all if `when` is True."""

    when: Value
    value: Value


class Recursion:
    """A function as a procedure.

    Its `varying` parameters and its result are templates; the others are fixed.
    """

    procedure: Procedure

    def __init__(self, parameters: list[Value], read: Sequence[object]) -> None:
        self.parameters, self.varying = parameters, set[int]()
        self.read = read  # the values of the outer names that it mentions
        self.result: Value = UNREACHED
        self.captured: list[Node] = []


class Queries(ABC):
    """What answers the queries. The interpreter itself knows nothing of inference."""

    operators: Mapping[str, Callable[..., Value]]

    @property
    def is_open(self) -> bool:
        """Whether a query is being evaluated. Only then can operators and named results be used."""
        return False

    @abstractmethod
    def statement(self, run: Interpreter, query: tree.Query, value: Value = None) -> None: ...

    def summary_of(self, procedure: Procedure, call: Node, inner: bool) -> Summary | None:
        """The call as ordinary nodes, if it can be solved. An `inner` one is solved under every method."""
        return None

    def inner_posterior(self, run: Interpreter, model: InnerModel) -> InnerPosterior:
        raise NotImplementedError

    def operator(self, run: Interpreter, call: tree.Call) -> Value:
        hint = f"write `query {call.span.text}`"
        raise PplError(f"{call.function}(...) can only be used in a query", hint=hint)

    def named(self, run: Interpreter, name: str) -> Value:
        raise PplError(f"`{name}` is the result of a query, so only another query can use it")


class Interpreter(Context, ABC):
    """Random loops and recursion are followed for `unroll_depth` rounds; worlds that go further are cut."""

    def __init__(
        self,
        inputs: Inputs,
        external_functions: Mapping[str, Callable[..., Any]],
        queries: Queries,
        unroll_depth: int,
        intervention: Intervention | None = None,
        loop_method: LoopMethod = LoopMethod.LEAN,
    ) -> None:
        super().__init__(inputs.fractions)
        self.inputs, self.external_functions = inputs, external_functions
        self.queries = queries
        self.unroll_depth, self.intervention = unroll_depth, intervention
        if intervention is not None and intervention.shared is not None:
            self.redraw = partial(intervention.shared.redraw, self)
        self.loop_method, self.interactive = loop_method, False
        self.tracing = 0  # how many bodies are being traced, one inside another
        self.is_inner = False  # whether this is the model of an `Infer`
        self.recursions: dict[Function, Recursion] = {}  # those that are being traced
        self.traced: dict[Function, Recursion] = {}
        self.untraceable: set[tree.Syntax] = set()
        self.has_unsolved = False  # whether some loop was unrolled that could be simulated
        self.unrolled = frozenset[tree.Syntax]()  # loops whose rounds turned out to depend on each other
        self.undeferred: set[tree.For] = set()  # and those whose observations cannot wait for the end
        self.stand_ins: Mapping[tree.Expression, Value] = {}  # values that are taken in place of evaluating
        self.active: dict[tree.Def, tuple[Tensor, int] | None] = {}  # each open call's guard and random depth
        self.has_spread_gaps = False  # whether any name has been bound to a value with such gaps
        self.latest_gap = ""  # where a single missing value was last read
        self.nested_calls = self.recursive_calls = self._while_rounds = 0

    @abstractmethod
    def execute(self, block: tree.Block) -> Exit | None: ...

    @abstractmethod
    def evaluate(self, node: tree.Expression) -> Value: ...

    def run(self, programs: Sequence[tree.Program], interactive: bool) -> None:
        self.interactive, self.recursive_calls, self._while_rounds = interactive, 0, 0
        self.declarations |= {s.name: None for p in programs for s in p.statements if type(s) is tree.Data}
        for program in programs:
            self.execute(program.statements)

    @contextmanager
    def taking(self, stand_ins: Mapping[tree.Expression, Value]) -> Iterator[None]:
        """Meanwhile these expressions, and no others, have these values without being evaluated."""
        outer, self.stand_ins = self.stand_ins, stand_ins
        try:
            yield
        finally:
            self.stand_ins = outer

    def is_redefined(self, function: str) -> bool:
        """Whether the name is that of the program's own function, or of a lent one."""
        return self.scope.function(function) is not None or function in self.external_functions

    def count_round(self) -> None:
        self._while_rounds += 1
        if self._while_rounds > _MAX_WHILE_ROUNDS_IN_ALL:
            raise PplError("the `while` loops run too long: the limit is 10^6 rounds between them")

    def count_random_step(self) -> None:
        self.random_steps += 1
        if self.random_steps > MAX_RANDOM_STEPS:
            raise UnrollLimitError(
                "this loop or recursion has too many random paths to follow: the limit is 12,000 steps",
                hint="count the individuals of each generation in a loop, rather than branch on each",
            )
