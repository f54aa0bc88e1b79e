"""Answers for all the rows of a table at once, where the model is finite and discrete.

The model is interpreted once. A column that it reads stands as a draw among the column's values, which
each row then observes, just as it observes the variables of a network.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.components import sources_of
from ppl.graph.loop_summary import InnerModel, InnerPosterior, LoopMethod, LoopMethodError
from ppl.graph.node import CONTINUOUS, EXACT_INTEGERS, Node, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.stochastic import Observe, Origin, draw, family_of
from ppl.graph.traverse import draws_under
from ppl.inference.enumeration.cases import CasePlan
from ppl.inference.errors import IntractableError
from ppl.interpreter.arithmetic import truth
from ppl.interpreter.dispatch import TreeWalker
from ppl.interpreter.interpreter import Interpreter, Queries
from ppl.interpreter.transaction import Transaction
from ppl.interpreter.values.arrays import maybe_tensor
from ppl.interpreter.values.inputs import Inputs
from ppl.interpreter.values.types import Tensor, Value, plain
from ppl.queries.interventions import is_intervention
from ppl.queries.registry import OPERATORS
from ppl.syntax import tree

_MOST_VALUES = 64  # in a column; with more, the tables of all its values outweigh those of one row
_UNROLL_DEPTH = 8
_BATCHED = ("P", "E", "MAP")


class Rows(NamedTuple):
    """A table's rows. The first `networks` programs draw the variables that are `observed`.

    `cells` are the columns that the programs read. A gap is None.
    """

    programs: Sequence[tree.Program]
    networks: int
    observed: Mapping[str, Sequence[str | None]]
    cells: Mapping[str, Sequence[Any]]
    shared: Mapping[str, Any]  # the data that all rows have in common
    functions: Mapping[str, Callable[..., Any]]


class Law(NamedTuple):
    """The chances [row, value] of what a query asks about. `operator` is empty if it asks for them all."""

    query: str
    operator: str
    values: list[Any]
    chances: Array


class _UnbatchableError(Exception):
    pass


class _Question(NamedTuple):
    query: str
    operator: str
    subject: Tensor
    terms: tuple[Node, ...]


def _scalar(value: Value) -> Tensor:
    tensor = None if type(value) is tuple else maybe_tensor(value)
    if tensor is None or tensor.node.shape or tensor.node.missing is not None:
        raise _UnbatchableError
    return tensor


def _require_plain(run: Interpreter) -> None:
    """Whether a check fails, or a cut matters, is for each row's own run to find."""
    if run.checks or run.warnings or run.left_out or run.endings or run.latest_cut or run.growths:
        raise _UnbatchableError


class _Questions(Queries):
    """Notes what each query asks, under which evidence."""

    operators = OPERATORS

    def __init__(self) -> None:
        self.asked: list[_Question] = []

    def inner_posterior(self, run: Interpreter, model: InnerModel) -> InnerPosterior:
        raise _UnbatchableError

    def statement(self, run: Interpreter, query: tree.Query, value: Value = None) -> None:
        operator, arguments, conditions = "", [query.value], list(query.conditions)
        call = query.value
        if isinstance(call, tree.Call) and call.function in _BATCHED and not call.keywords:
            operator, arguments = call.function, list(call.arguments)
            conditions += call.conditions
        is_unusual = (
            run.scope is not run.top
            or not run.guard.node.always(1)
            or run.rounds
            or run.scope.function(operator)
            or query.name in run.top.names
            or query.name in run.inputs.supplied
            or any(map(is_intervention, conditions))
        )
        if is_unusual or not arguments or (len(arguments) > 1 and operator != "P"):
            raise _UnbatchableError
        with Transaction(run):
            for condition in conditions:
                run.condition(_scalar(truth(run, run.evaluate(condition))))
            subject = _scalar(run.evaluate(arguments[0]))
            if operator == "P":
                subject = _scalar(truth(run, subject))
                for argument in arguments[1:]:
                    subject = Tensor(
                        build.both(subject.node, _scalar(truth(run, run.evaluate(argument))).node)
                    )
            _require_plain(run)
            if operator == "E" and subject.labels is not None:
                raise _UnbatchableError
            self.asked.append(_Question(query.text, operator, subject, tuple(run.evidence.terms())))


class _RandomCells(Inputs):
    """`seen` has the draw that stands for each column that has been read, and its value in each row."""

    def __init__(self, rows: Rows) -> None:
        super().__init__({**rows.shared, **rows.cells}, fractions=False)
        self._cells, self._tensors = rows.cells, dict[str, Tensor]()
        self.seen: dict[Node, Array] = {}

    def read(self, column: str) -> Value:
        if column not in self._cells:
            return super().read(column)
        if column not in self._tensors:
            cells = self._cells[column]
            kinds = set(map(type, cells))
            if len(kinds) > 1 or not kinds <= {bool, int, float, str} or len(set(cells)) > _MOST_VALUES:
                raise _UnbatchableError
            codes = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
            values = maybe_tensor(list(codes))
            assert values is not None
            ends = [constant(0), constant(len(codes) - 1)]
            chosen = draw(FAMILIES["DiscreteUniform"], ends, (), Origin(column))
            self._tensors[column] = values.like(build.pick(values.node, chosen))
            self.seen[chosen] = np.array([codes[cell] for cell in cells], float)
        return self._tensors[column]


def batched_laws(rows: Rows, count: int) -> tuple[Array, list[Law]] | None:
    """Which rows are possible, and a law for each query. None if the rows need a run each."""
    try:
        with np.errstate(all="ignore"):
            return _solved(*_interpreted(rows), count)
    except (_UnbatchableError, IntractableError, PplError, LoopMethodError, RecursionError, OverflowError):
        return None


def _may_meet_a_mass(term: Node) -> bool:
    """Whether it is a density that some worlds have and others lack. A row's own run weighs such worlds."""
    if not isinstance(term.op, Observe) or family_of(term).discrete:
        return False
    return family_of(term).mixed or bool(term.args[0].sources)


def _interpreted(rows: Rows) -> tuple[dict[Node, Array], list[_Question], tuple[Node, ...]]:
    """The values of what is observed in each row, the questions, and the evidence at the program's end."""
    inputs, questions = _RandomCells(rows), _Questions()
    run = TreeWalker(inputs, rows.functions, questions, _UNROLL_DEPTH, None, LoopMethod.UNROLLING)
    run.run(rows.programs[: rows.networks], False)
    seen = {}
    for name, cells in rows.observed.items():
        variable = _scalar(run.top.value(name))
        codes: dict[object, float] = {state: code for code, state in enumerate(variable.labels or ())}
        seen[variable.node] = np.array([np.nan if cell is None else codes.get(cell, -1) for cell in cells])
    run.run(rows.programs[rows.networks :], False)
    _require_plain(run)
    for each in questions.asked:
        is_known = inputs.seen.keys() >= set(draws_under([each.subject.node]))
        if sources_of([each.subject.node, *each.terms]) & CONTINUOUS or (is_known and not each.operator):
            raise _UnbatchableError
    last = tuple(run.evidence.terms())
    terms = {*last, *(term for each in questions.asked for term in each.terms)}
    if sources_of(last) & CONTINUOUS or any(map(_may_meet_a_mass, terms)):
        raise _UnbatchableError
    return seen | inputs.seen, questions.asked, last


def _solved(
    seen: dict[Node, Array], questions: list[_Question], last: tuple[Node, ...], count: int
) -> tuple[Array, list[Law]]:
    cases = np.array(list(seen.values()), float).reshape(len(seen), count).T
    possible, laws = np.ones(count, bool), {}
    evidences = dict.fromkeys(each.terms for each in questions)
    if not any(terms[: len(last)] == last for terms in evidences):
        evidences[last] = None  # what follows the queries may be impossible
    for terms in evidences:
        own = {place: each for place, each in enumerate(questions) if each.terms == terms}
        plan = CasePlan(terms, list(seen), [each.subject.node for each in own.values()])
        log_evidence, found = plan.solve(cases)
        if not np.all(log_evidence < np.inf):
            raise _UnbatchableError
        possible &= log_evidence > -np.inf
        for (place, each), (values, chances) in zip(own.items(), found):
            node = each.subject.node
            if not np.isfinite(values).all() or (
                node.kind < Kind.REAL and np.abs(values).max() >= EXACT_INTEGERS
            ):
                raise _UnbatchableError
            laws[place] = Law(
                each.query, each.operator, plain(values, node.kind, each.subject.labels), chances
            )
    return possible, [laws[place] for place in range(len(questions))]
