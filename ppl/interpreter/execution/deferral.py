"""Observations in a loop whose rounds must run one by one.

No round reads what an observation does. So each round only notes the values that its observations
read, and they are then made for all rounds at once: a hidden Markov model has one emission step.
"""

from contextlib import suppress

from ppl.errors import PplError
from ppl.interpreter.context import Round
from ppl.interpreter.execution import gaps
from ppl.interpreter.execution.assignment import assign
from ppl.interpreter.execution.control import CutOffError
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.transaction import Transaction
from ppl.interpreter.values.arrays import stacked
from ppl.interpreter.values.types import Tensor, UnrollNeededError, Value
from ppl.syntax import tree
from ppl.syntax.names import functions_called, root_of

_TRIAL_ROUNDS = 4  # run first, so that a loop that cannot defer is not run twice in full
_FEWEST_ROUNDS = 32  # with fewer, the trial costs about what deferring saves
_MOST_ELEMENTS = 64  # of one value in one round; larger ones already pay for their own step
_OBSERVING = (tree.Observe, tree.Factor, tree.If)

Reads = dict[tree.Statement, list[tree.Expression]]


def _only_observes(run: Interpreter, statement: tree.Statement) -> bool:
    steps = (
        node for node in statement.descendants() if isinstance(node, tree.Statement | tree.Comprehension)
    )
    may_draw = any(name == "sample" or run.scope.function(name) for name in functions_called(statement))
    return not may_draw and all(isinstance(each, _OBSERVING) for each in steps)


def _reads(statement: tree.Statement, bound: list[str]) -> list[tree.Expression]:
    """The outermost `x` and `x[i]` whose name the loop binds."""
    found, covered = list[tree.Expression](), set[tree.Syntax]()
    for node in statement.descendants():
        if isinstance(node, tree.Name | tree.Index) and node not in covered:
            base = root_of(node)
            if isinstance(base, tree.Name) and base.name in bound:
                found.append(node)
                covered.update(node.descendants())
    return found


def run_deferring(run: Interpreter, loop: tree.For, items: list[Value], bound: list[str]) -> bool:
    """Run the loop with its observations at the end, or change nothing and tell that it cannot be done."""
    if len(items) < _FEWEST_ROUNDS or run.rounds or loop in run.undeferred:
        return False
    reads = {each: _reads(each, bound) for each in loop.body if _only_observes(run, each)}
    promising = reads and _attempt(run, loop, items[:_TRIAL_ROUNDS], reads, keep=False)
    if promising and _attempt(run, loop, items, reads, keep=True):
        return True
    run.undeferred.add(loop)
    return False


def _attempt(run: Interpreter, loop: tree.For, items: list[Value], reads: Reads, keep: bool) -> bool:
    checks = len(run.checks)
    with suppress(UnrollNeededError, CutOffError, PplError), Transaction(run) as attempt:
        _run(run, loop, items, reads)
        done = len(run.checks) == checks  # a check must see the observations of the rounds before it
        if done and keep:
            attempt.commit()
        return done
    return False


def _run(run: Interpreter, loop: tree.For, items: list[Value], reads: Reads) -> None:
    noted: dict[tree.Expression, list[Value]] = {node: [] for nodes in reads.values() for node in nodes}
    outer = run.path
    for position, item in enumerate(items):
        run.path = (*outer, Round(loop, items, position))
        assign(run, loop.target, item)
        for statement in loop.body:
            if statement not in reads:
                run.execute((statement,))
            for node in reads.get(statement, ()):
                value, spread = gaps.traced(run, node)
                if spread is not None:
                    raise UnrollNeededError
                noted[node].append(value)
    run.rounds, run.path = (len(items),), (*outer, Round(loop, items, None))
    with run.taking({node: _by_round(values) for node, values in noted.items()}):
        run.execute(tuple(reads))


def _by_round(values: list[Value]) -> Tensor:
    whole = stacked(values)
    # Conjugacy follows a continuous chain best step by step.
    if whole is None or whole.node.smooth or whole.node.size > _MOST_ELEMENTS * len(values):
        raise UnrollNeededError
    return Tensor(whole.node, 1, whole.labels)
