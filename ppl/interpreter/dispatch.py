"""Hands each statement and expression to its handler."""

from functools import partial

from ppl.clock import tick
from ppl.errors import PplError, locate
from ppl.interpreter.execution.control import Exits
from ppl.interpreter.execution.expressions import EXPRESSIONS
from ppl.interpreter.execution.jumps import JUMP, unless_jumped
from ppl.interpreter.execution.statements import STATEMENTS
from ppl.interpreter.interpreter import Exit, Interpreter
from ppl.interpreter.values.types import DistributionValue, Tensor, Value, check_axes, may_have_gaps
from ppl.syntax import tree


class TreeWalker(Interpreter):
    statements = STATEMENTS

    def execute(self, block: tree.Block) -> Exit | None:
        with Exits(self) as exits:
            for position, statement in enumerate(block, 1):
                self.span = statement.span
                if self.spread_gap and self.scope is self.top:
                    self.spread_gap = None
                tick()
                try:
                    outcome = self.statements[type(statement)](self, statement)
                except PplError as error:
                    raise locate(error, statement.span) from error.__cause__
                if outcome is not None and exits.leaves(outcome):
                    break
                if self.scope.names.get(JUMP, 0) != 0 and position < len(block):
                    outcome = unless_jumped(self, partial(self.execute, block[position:]))
                    if outcome is not None:
                        exits.leaves(outcome)
                    break
        return exits.outcome()

    def evaluate(self, node: tree.Expression) -> Value:
        if node in self.stand_ins:
            return self.stand_ins[node]
        earlier = self.spread_gap
        try:
            value = EXPRESSIONS[type(node)](self, node)
            if type(value) is Tensor and value.node.ndim:
                check_axes(value.ndim)
        except PplError as error:
            raise locate(error, node.span) from error.__cause__
        if self.spread_gap is not earlier and not (
            may_have_gaps(value) or isinstance(value, DistributionValue)
        ):
            self.spread_gap = earlier
        return value
