"""What an operator is given: the posterior under its conditions, and a report to add to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.evidence import Check, Evidence
from ppl.graph.loop_summary import Ending
from ppl.graph.node import TRUE, Node, apply, as_floats, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.stochastic import Condition, Estimate, term
from ppl.inference.engine import Engine
from ppl.inference.enumeration.lowering.outcomes import outcome_codes
from ppl.inference.estimators.weighted_sample import WeightedSample
from ppl.inference.expectations import Expectations
from ppl.inference.marginals import Marginals, exact_marginals
from ppl.inference.numerical_marginals import integrated_quantiles, integrated_table
from ppl.inference.report import Report
from ppl.inference.symbolic.moments import Moments
from ppl.interpreter.arithmetic import keyed
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.scope import Binding, Name
from ppl.interpreter.values.arrays import maybe_tensor, values_of
from ppl.interpreter.values.tables import holds_maps
from ppl.interpreter.values.types import Map, Tensor, Value, described

_MOST_EXPLAINED = 100  # draws, checks or loops in the model, and steps of one query


def number(rows: Array, kind: Kind = Kind.REAL) -> Tensor:
    """An answer as a value that can be computed with. A sampled one carries its errors along."""
    return Tensor(
        constant(np.asarray(rows[0], rows.dtype), kind) if len(rows) == 1 else apply(Estimate(rows))
    )


def leaves(value: Value) -> list[Tensor]:
    """The tensors that a value is made of, in order."""
    tensor = None if type(value) is tuple else maybe_tensor(value)
    if tensor is not None:
        return [tensor]
    return [leaf for item in _items(value) for leaf in leaves(item)]


def _items(value: Value) -> Sequence[Value]:
    if not isinstance(value, tuple | list | Map):
        raise PplError(f"this cannot be asked about: it is {described(value)}")
    return values_of(value) if isinstance(value, Map) else value


def restructured(value: Value, flat: Array, convert: Callable[[Array, Tensor], Any]) -> Any:
    """Plain Python in the form of the value, from an array with a row for each element of its leaves."""
    start = 0

    def visit(part: Value) -> Any:
        nonlocal start
        tensor = None if type(part) is tuple else maybe_tensor(part)
        if tensor is not None:
            start += tensor.node.size
            items = convert(
                flat[start - tensor.node.size : start].reshape(tensor.shape + flat.shape[1:]), tensor
            )
        else:
            items = [visit(item) for item in _items(part)]
        if type(part) is Map and not (part.is_array and tensor is not None):
            return dict(zip(part.key_list(), items))
        return tuple(items) if type(part) is tuple else items

    return visit(value)


def flattened(value: Value) -> Node:
    return build.join([leaf.node for leaf in leaves(value)])


class Scene(NamedTuple):
    """The run as a question met it. Later, names are bound anew and what the query added is taken back."""

    names: Mapping[Name, Binding]
    checks: Sequence[Check]
    endings: Sequence[Ending]


class Question(NamedTuple):
    """What was asked, kept among a report's steps for `--explain`. A distribution has no `operator`."""

    context: QueryContext
    scene: Scene
    operator: str
    text: str
    texts: Sequence[str]  # of the operator's arguments
    subjects: Sequence[Tensor]
    answer: Array | None = None
    actions: Sequence[object] = ()  # of a decision
    maximize: bool = False
    summary: str = ""


class QueryContext:
    def __init__(self, run: Interpreter, engine: Engine, evidence: Evidence, report: Report) -> None:
        self.run, self.engine, self.evidence, self.report = run, engine, evidence, report
        self.posterior = engine.posterior(evidence)
        self.expectations = Expectations(self.posterior, report)
        self.warnings: list[str] = []
        self.texts: Sequence[str] = ()  # the arguments as they are written
        self.case: tuple[Sequence[Tensor], Array] | None = None  # what given= names, and its value here
        self.shown: dict[str, Any] = {}  # what is shown beside the answer, if that is the whole query
        self.zeros: list[Callable[[], bool]] = []  # tests of whether a 0 in the answer has underflowed

    def under(self, evidence: Evidence) -> QueryContext:
        return QueryContext(self.run, self.engine, evidence, self.report)

    def given(self, condition: Node) -> QueryContext:
        return self.under(Evidence(self.evidence, term(Condition(self.run.origin()), TRUE, condition)))

    def note_question(
        self,
        operator: str,
        subjects: Sequence[Tensor],
        answer: Array | None = None,
        actions: Sequence[object] = (),
        maximize: bool = False,
    ) -> None:
        """Only a small model's questions are worked through, so only they keep their posteriors alive."""
        run = self.run
        if max(len(run.draws), len(run.checks), len(run.endings), len(self.report.steps)) <= _MOST_EXPLAINED:
            text = run.span.text if run.span else ""
            if self.texts or self.case or not operator:
                scene = Scene(dict(run.top.names), tuple(run.checks), tuple(run.endings))
                self.report.steps.append(
                    Question(self, scene, operator, text, self.texts, subjects, answer, actions, maximize)
                )

    def each(
        self, name: str, function: Callable[..., Array], *values: Value, kind: Kind = Kind.REAL
    ) -> Value:
        """Element by element, for a function from nodes to rows."""

        def apply_to(*tensors: Tensor) -> Tensor:
            nodes = [self.run.complete(tensor, f"the argument of {name}").node for tensor in tensors]
            empty = [node for node in nodes if not node.size]
            if empty:
                return Tensor(build.zeros(empty[0].shape))
            rows = function(*nodes)
            if not any(map(holds_maps, values)):  # or else this is only a part of the answer
                self.note_question(name, tensors, rows[0, ...])
            return number(rows, kind)

        return keyed(apply_to, name, *values)

    def substituted(self, node: Node) -> Node:
        return self.posterior.substituted([node], self.report)[0]

    def marginal(self, node: Node) -> Marginals | None:
        """The exact law of a single number. None for a larger node."""
        return (
            exact_marginals(self.posterior, self.substituted(node), self.report) if node.size == 1 else None
        )

    def sample(self, node: Node) -> WeightedSample:
        return self.posterior.weighted_sample([self.substituted(node)], self.report)

    def quantiles(self, node: Node, levels: Array) -> Array:
        """Rows of shape [count, size], for levels of that shape."""
        flat = build.flatten(self.substituted(node))
        self.report.rational &= node.kind < Kind.REAL
        marginals = exact_marginals(self.posterior, flat, self.report)
        if marginals is not None:
            return marginals.quantiles(levels)[None]
        if (integrated := integrated_quantiles(self.posterior, flat, levels, self.report)) is not None:
            return integrated[None]
        sample = self.posterior.weighted_sample([flat], self.report)
        if sample.fewest_hits(levels)[1] < 10:
            self.report.problems.append("this quantile rests on too few draws beyond it; raise --ess")
        return sample.quantiles(sample.values[0], levels)

    def exact_table(self, node: Node) -> tuple[Array, Array] | None:
        """The joint outcomes of a discrete vector, one a row, and their probabilities."""

        def listed(moments: Moments, nodes: list[Node]) -> tuple[Array, Array]:
            if moments.depends(nodes[0]):
                raise DeclinedError
            return self.posterior.exact.joint(nodes[0])

        flat = self.substituted(node)
        return (
            None
            if self.posterior.is_sampled(flat)
            else self.posterior.try_closed_form([flat], listed, self.report, listed=True)
        )

    def table(self, node: Node) -> tuple[Array, Array]:
        """The same with the probabilities as rows, from draws if need be."""
        exact = self.exact_table(node)
        if exact is not None:
            return exact[0], exact[1][None]
        if node.kind == Kind.BOOL and node.size == 1:
            event = build.reshape(node, ())
            chances = [self.expectations.mean(each) for each in (build.negation(event), event)]
            rows = np.stack(np.broadcast_arrays(*chances), axis=1)
            return np.arange(2.0)[rows[0] > 0, None], rows[:, rows[0] > 0]
        if (integrated := integrated_table(self.posterior, self.substituted(node), self.report)) is not None:
            return integrated[0], integrated[1][None]
        sample = self.sample(node)
        outcomes, codes = outcome_codes(sample.values[0].reshape(len(sample.weights), -1))
        return outcomes, sample.frequencies(codes, len(outcomes))

    def as_decimal(self, rows: Array) -> Array:
        self.report.rational = False
        return as_floats(rows)
