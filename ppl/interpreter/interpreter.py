"""The interpreter's state, and its dispatch on statements and expressions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

from ppl.clock import tick
from ppl.errors import PplError, locate
from ppl.interpreter.context import Context
from ppl.interpreter.execution import statements
from ppl.interpreter.execution.control import Exit, Exits
from ppl.interpreter.execution.expressions import CONSTANTS, EXPRESSIONS
from ppl.interpreter.execution.intervention import Intervention
from ppl.interpreter.execution.scope import Scope
from ppl.interpreter.values.inputs import Inputs
from ppl.interpreter.values.types import Tensor, Value
from ppl.syntax import tree

_MAX_RANDOM_STEPS = 12_000
_MAX_WHILE_ROUNDS_IN_ALL = 10**6
_ONE_BY_ONE = (tree.Return, tree.Query, tree.Def, tree.Data)


class UnrollLimitError(PplError):
    """Random loops and recursion cannot be followed this far."""


class Queries(Protocol):
    """What answers the queries. The interpreter itself knows nothing of inference."""

    operators: Mapping[str, Any]

    @property
    def is_open(self) -> bool:
        """Whether a query is being evaluated."""

    def statement(self, run: Interpreter, query: tree.Query, value: Value = None) -> None: ...

    def operator(self, run: Interpreter, call: tree.Call) -> Value: ...

    def named(self, run: Interpreter, name: str) -> Value: ...


class Interpreter(Context):
    """Random loops and recursion are followed for `unroll_depth` rounds; worlds that go further are cut."""

    def __init__(
        self,
        inputs: Inputs,
        external_functions: Mapping[str, Callable[..., Any]],
        queries: Queries,
        fractions: bool,
        unroll_depth: int,
        intervention: Intervention | None = None,
    ) -> None:
        super().__init__(fractions)
        self.inputs, self.external_functions = inputs, external_functions
        self.queries: Queries = queries
        self.unroll_depth, self.intervention = unroll_depth, intervention
        self.top = Scope()
        self.scope: Scope = self.top
        self.interactive = False
        self.drawn: dict[str, None] = {}  # the names drawn at top level, in order
        self.declared: set[str] = set()  # the inputs whose `data` statement has been run
        self.declarations: set[str] = set()  # and all that have one
        self.unrolled: set[tree.Syntax] = set()  # loops whose rounds turned out to depend on each other
        self.undeferred: set[tree.For] = set()  # and those whose observations cannot wait for the end
        self.noted: dict[tree.Expression, Tensor] = {}  # what deferred observations read, round by round
        self.repeats = 1  # how many times the enclosing loops run this code one by one
        self.active: dict[tree.Def, tuple[Tensor, int] | None] = {}  # each open call's guard and random depth
        self.nested_calls = self.recursive_calls = self.random_steps = self._while_rounds = 0
        self._bound_in: dict[tree.For, list[str] | None] = {}

    @property
    def must_unroll(self) -> bool:
        return self.intervention is not None

    def run(self, programs: Iterable[tree.Program], interactive: bool) -> None:
        programs = list(programs)
        self.interactive, self.recursive_calls, self._while_rounds = interactive, 0, 0
        self.declarations |= {s.name for p in programs for s in p.statements if isinstance(s, tree.Data)}
        for program in programs:
            self.block(program.statements)

    def block(self, block: tree.Block) -> Exit | None:
        with Exits(self) as exits:
            for statement in block:
                self.span = statement.span
                tick()
                try:
                    outcome = statements.STATEMENTS[type(statement)](self, statement)
                except PplError as error:
                    raise locate(error, statement.span) from error.__cause__
                if outcome is not None and exits.leaves(outcome):
                    break
        return exits.outcome()

    def evaluate(self, node: tree.Expression) -> Value:
        if node in self.noted:
            return self.noted[node]
        try:
            return EXPRESSIONS[type(node)](self, node)
        except PplError as error:
            raise locate(error, node.span) from error.__cause__

    def assign(self, target: tree.Expression, value: Value) -> None:
        statements.assign(self, target, value)

    def is_input(self, name: str) -> bool:
        return name in CONSTANTS or self.inputs.column_for(name) is not None

    def count_round(self) -> None:
        self._while_rounds += 1
        if self._while_rounds > _MAX_WHILE_ROUNDS_IN_ALL:
            raise PplError("the `while` loops run too long: the limit is 10^6 rounds between them")

    def count_random_step(self) -> None:
        self.random_steps += 1
        if self.random_steps > _MAX_RANDOM_STEPS:
            raise UnrollLimitError(
                "this loop or recursion has too many random paths to follow: the limit is 12,000 steps",
                hint="count the individuals of each generation in a loop, rather than branch on each",
            )

    def names_bound_by(self, statement: tree.Statement) -> list[str]:
        binders = (n for n in statement.descendants() if isinstance(n, tree.Draw | tree.Assign | tree.For))
        return list(dict.fromkeys(name for node in binders for name in statements.target_names(node.target)))

    def names_bound_in(self, loop: tree.For) -> list[str] | None:
        """None if the loop's rounds can never be run at once."""
        if loop not in self._bound_in:
            nodes = loop.descendants()
            names = self.names_bound_by(loop)
            asks = self.interactive and any(isinstance(node, tree.Bare) for node in nodes)
            self._bound_in[loop] = None if asks or any(isinstance(n, _ONE_BY_ONE) for n in nodes) else names
        return self._bound_in[loop]
