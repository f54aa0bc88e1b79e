"""The runs behind a prediction. A survey of the fitted program is followed by reruns, which draw outcomes.

An outcome may be a parameter of another, as in a time series. So each rerun draws the cells whose parameters
are known by then, and the next one reads them, until none is left.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple

import numpy as np

from ppl.distributions.family import Family
from ppl.errors import PplError, Span
from ppl.graph import build
from ppl.graph.evidence import Evidence
from ppl.graph.node import TRUE, Node
from ppl.graph.operation import Array, Shape
from ppl.interpreter.addresses import Address, Addresser
from ppl.interpreter.context import ALWAYS
from ppl.interpreter.dispatch import TreeWalker
from ppl.interpreter.distributions.constructors import as_distribution, batch_shape
from ppl.interpreter.distributions.drawing import sample
from ppl.interpreter.distributions.observing import observe
from ppl.interpreter.execution.assignment import names_read, target_names
from ppl.interpreter.execution.statements import STATEMENTS
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.prediction.outcomes import Outcome, Piece, event_rank, with_rows
from ppl.interpreter.prediction.redrawing import Made, Redrawing, row_gaps
from ppl.interpreter.prediction.targets import Target, target_of
from ppl.interpreter.scope import LoopCarried
from ppl.interpreter.transaction import Frame, Transaction
from ppl.interpreter.values.arrays import expanded, lifted, maybe_array, maybe_tensor
from ppl.interpreter.values.types import (
    UNBOUND,
    DistributionValue,
    Key,
    Tensor,
    UnrollNeededError,
    Value,
    plain,
)
from ppl.syntax import tree

STATISTICS = ("mean", "sd", "var", "median", "sum", "prod", "logsumexp", "min", "max")
_Place = tuple[
    Span, tuple[Key, ...]
]  # of a call: where it is written, and the rounds that are run one by one


class _Statistic(NamedTuple):
    function: str
    of: Shape
    value: Value
    shape: Shape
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


def _begins_with(array: Tensor, start: Tensor) -> bool:
    if array.ndim != start.ndim or array.shape[1:] != start.shape[1:] or array.shape < start.shape:
        return False
    return bool(
        np.all((cells_of(array)[: start.shape[0]] if start.ndim else cells_of(array)) == cells_of(start))
    )


class _Walker(TreeWalker):
    """A run with its own way of observing. Inside `Infer`, all is as usual."""

    def begin(self, is_prior: bool, drawn_names: set[str]) -> None:
        self.is_prior, self.drawn_names, self.inferring = is_prior, drawn_names, 0
        self.statements = {**STATEMENTS, tree.Observe: self._observe}

    def evaluate(self, node: tree.Expression) -> Value:
        if type(node) is not tree.Call or node in self.deferred_reads or self.scope.function(node.function):
            return super().evaluate(node)
        if node.function in STATISTICS and len(node.arguments) == 1:
            return (
                self.statistic(node) if node.function not in self.external_functions else self.plainly(node)
            )
        self.inferring += node.function == "Infer"
        try:
            return super().evaluate(node)
        finally:
            self.inferring -= node.function == "Infer"

    def plainly(self, call: tree.Call, argument: Value = None) -> Value:
        """A call's value, for this first argument if one is given."""
        outer, array = self.deferred_reads, argument
        self.deferred_reads = outer if array is None else {**outer, call.arguments[0]: array}  # type: ignore[dict-item]
        try:
            return super().evaluate(call)
        finally:
            self.deferred_reads = outer

    def statistic(self, call: tree.Call) -> Value:
        raise NotImplementedError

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
            held = self.scope.find(name)
            if (held.before if isinstance(held, LoopCarried) else held) is UNBOUND:
                self.drawn_names |= {name} if self.inputs.column_for(name) is None else set()
            return name in self.drawn_names
        return False

    def observe(self, statement: tree.Observe) -> None:
        raise NotImplementedError


class Survey(_Walker):
    """Runs the program on its own data, and notes what is observed and each statistic of the data."""

    def begin(self, is_prior: bool, drawn_names: set[str]) -> None:
        super().begin(is_prior, drawn_names)
        self.covers: list[_Cover] = []
        self.own_logs = (self.covers,)
        self.statistics: dict[_Place, _Statistic] = {}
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
            place = call.span, self._addresser.unrolled(self.path)
            self.statistics[place] = _Statistic(
                call.function,
                array.shape,
                value,
                result.shape,
                len(self.covers),
                not self._named.isdisjoint(names_read(call)),
            )
        return value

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
        target = statement.distribution and target_of(self, statement.value, self._naming)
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
            if data is not first and not (data.shape == first.shape and _begins_with(data, first)):
                raise PplError(
                    f"`{name}` is observed with several different values, so it cannot hold their outcomes",
                    hint="observe elements of the data itself, as in observe y[i] ~ ...",
                )
            covered.flat[cells] = True
        return found


class Forecast:
    """What the reruns of one prediction share."""

    def __init__(self, survey: Survey, made: dict[Address, Made], unfrozen: Container[str] = ()) -> None:
        self.survey, self.made, self.data = survey, made, survey.observed_data()
        self.statistics = {
            at: each for at, each in survey.statistics.items() if each.function not in unfrozen
        }
        if survey.is_prior:  # what is computed from the outcomes once they are drawn is to be random too
            self.statistics = {
                at: each
                for at, each in self.statistics.items()
                if each.follows < len(survey.covers) and not each.of_outcomes
            }
        self.outcomes: dict[str, Outcome] = {}
        self._recognised: dict[tuple[str, Node], bool] = {}

    def seen_as(self, name: str, value: Value) -> Value:
        """What a rerun reads in place of an observed name's data."""
        array, (data, covered) = constant_array(value), self.data[name]
        if array is None:
            return value
        if (name, array.node) not in self._recognised:
            grows = self.survey.is_prior or array.shape != data.shape
            self._recognised[name, array.node] = grows and _begins_with(array, data)
        if not self._recognised[name, array.node]:
            return value
        if name not in self.outcomes:
            pending = covered if self.survey.is_prior else build.positions(array.shape) >= data.node.size
            self.outcomes[name] = Outcome(name, array, pending)
            for each in () if self.survey.is_prior else self.survey.covers:
                if each.name == name and each.imputed is not None:
                    self.outcomes[name].know(each.cells, each.imputed)
        return self.outcomes[name].array if array.shape == self.outcomes[name].array.shape else value

    def outcome_of(self, name: str) -> Tensor:
        """All of it for the prior, and otherwise its new rows."""
        array = self.outcomes[name].array
        return (
            array if self.survey.is_prior else array.rows(range(self.data[name][0].shape[0], array.shape[0]))
        )


class Rerun(_Walker):
    """It `weighs` the data as the survey did, or else it draws the outcomes. Only the last `answers`."""

    def take_up(self, forecast: Forecast, weighs: bool = False, answers: bool = False) -> None:
        survey = forecast.survey
        self.begin(survey.is_prior, survey.drawn_names)
        self.imputes, self.imputed = False, dict(survey.imputed)  # the outcomes hold the survey's unknowns
        self.forecast, self._weighs, self._answers = forecast, weighs, answers
        self.redrawing = Redrawing(self, forecast.made, survey.inputs.supplied)
        self.pieces: list[Piece] = []
        self._outcome_draws: list[Node] = []
        self.own_logs = (self.pieces, self.redrawing.log_priors)
        self.is_replaying, self.redraw = True, self._redraw
        self.statements |= {tree.Factor: self._factor, tree.Query: self._query}

    def finish(self) -> None:
        """From here on, each observed name is a variable that holds its outcomes."""
        self.is_replaying = False
        if not self.is_prior:
            self.evidence = self.forecast.survey.evidence
        for name, outcome in self.forecast.outcomes.items():
            self.top.bind(name, self.forecast.outcome_of(name))
            self.drawn[name] = None
            self.checks += outcome.checks

    @property
    def loose_draws(self) -> set[Node]:
        """Those that a later run would not find again, and would draw anew."""
        return set(self.draws).difference(
            self.redrawing.fresh, (s.draw for s in self.sites), self._outcome_draws
        )

    def _is_own(self) -> bool:
        return self.is_replaying and not (self.inferring or self.tracing or self.queries.is_open)

    def _redraw(self, family: Family, parameters: list[Tensor], shape: Shape, name: str) -> Tensor | None:
        return self.redrawing(family, parameters, shape, name) if self._is_own() else None

    def evaluate(self, node: tree.Expression) -> Value:
        value = super().evaluate(node)
        if type(node) is tree.Name and node.name in self.forecast.data and node not in self.deferred_reads:
            return self.forecast.seen_as(node.name, value) if self.is_replaying else value
        return value

    def statistic(self, call: tree.Call) -> Value:
        """Of an array that has grown, or is drawn, it is what it was in the survey."""
        argument, forecast = self.evaluate(call.arguments[0]), self.forecast
        array = maybe_array(argument)
        if array is None or array.depth:
            return self.plainly(call, argument)
        if self.is_replaying and not self.queries.is_open:
            was = forecast.statistics.get((call.span, self.redrawing.addresser.unrolled(self.path)))
            if was is not None and (self.is_prior or array.shape != was.of):
                spread, now = self.spread_gap, maybe_array(self.plainly(call, argument))
                self.spread_gap = spread
                if now is not None and now.shape == was.shape and now.shape[:1] != array.shape[:1]:
                    return was.value
        elif not self.is_prior and not any(each.target.span.text == "axis" for each in call.keywords):
            column = next((name for name, held in self.inputs.read_so_far.items() if held is argument), None)
            if column in forecast.survey.inputs.supplied:
                argument = forecast.survey.inputs.read(str(column))
        return self.plainly(call, argument)

    def _keeps_evidence(self) -> bool:
        return bool(
            self._weighs or self.inferring or not self.is_replaying or (self.is_prior and self._answers)
        )

    def _factor(self, _: Interpreter, statement: tree.Factor) -> None:
        if self._keeps_evidence():
            STATEMENTS[tree.Factor](self, statement)

    def _query(self, _: Interpreter, query: tree.Query) -> None:
        if self._answers:
            if self.is_replaying and not self.is_prior:
                self.evidence = self.forecast.survey.evidence_at.get(query.span, self.evidence)
            STATEMENTS[tree.Query](self, query)

    def _naming(self, _: str, value: Value) -> str | None:
        return next((name for name, each in self.forecast.outcomes.items() if each.array is value), None)

    def observe(self, statement: tree.Observe) -> None:
        written = statement.distribution
        if written is None or statement not in self.forecast.survey.dropped:
            if self._keeps_evidence():
                STATEMENTS[tree.Observe](self, statement)
            return
        target = target_of(self, statement.value, self._naming)
        if target is not None and self.tracing:
            raise UnrollNeededError
        dist = as_distribution(self.evaluate(written), "the right side of ~")
        self.span = statement.span
        if self._weighs and target is not None and event_rank(dist) and not self.rounds:
            self._weigh_old_rows(statement, target, dist)
        elif self._weighs:
            STATEMENTS[tree.Observe](self, statement)
        elif target is not None:
            self._draw_outcomes(target, dist)

    def _weigh_old_rows(self, statement: tree.Observe, target: Target, dist: DistributionValue) -> None:
        """Otherwise the gaps in vectors would be drawn, and weighed as the fit did not weigh them."""
        rows = _Rows(self, target, dist)
        old = np.flatnonzero(~rows.pending)
        seen = maybe_tensor(self.evaluate(statement.value))
        if old.size and seen is not None:
            seen = rows.picked(old)(seen, event_rank(dist))
            observe(self, with_rows(dist, rows.picked(old)), seen, target.name)

    def _draw_outcomes(self, target: Target, dist: DistributionValue) -> None:
        rows = _Rows(self, target, dist)
        wanted = rows.pending & rows.reached
        for ready, chosen in ((False, wanted & rows.gaps), (True, wanted & ~rows.gaps)):
            if (places := np.flatnonzero(chosen)).size:
                cells, pick = rows.cells[places], rows.picked(places)
                guard = build.broadcast(build.unsqueeze(pick(self.guard, 0).node), cells.shape)
                values = self._sampled(target, with_rows(dist, pick), pick, places.shape) if ready else None
                guard = build.flatten(guard) if guard.sources else TRUE
                self.pieces.append(Piece(target.name, self.span, cells.ravel(), values, guard))

    def _sampled(
        self, target: Target, dist: DistributionValue, pick: Callable[[Tensor, int], Tensor], shape: Shape
    ) -> Tensor:
        steps = [
            (inverse, [pick(each, event_rank(dist)) for each in others]) for inverse, others in target.steps
        ]
        sites, self.redraw = len(self.sites), None
        try:
            with Frame(self):
                self.rounds, self.guard = (), ALWAYS
                values = maybe_tensor(sample(self, dist, target.name, shape))
        finally:
            self.redraw = self._redraw
            self._outcome_draws += [site.draw for site in self.sites[sites:]]
            del self.sites[sites:]  # the outcome itself carries these draws into later runs
        assert values is not None
        for inverse, others in steps:
            values = lifted(inverse, values, *others)
        return values.reshaped((math.prod(values.shape),))

    def fill(self) -> bool:
        """Give the outcomes what was drawn. Tells whether there was anything."""
        by_name: Mapping[str, list[Piece]] = defaultdict(list)
        for piece in self.pieces:
            by_name[piece.name].append(piece)
        before = sum(each.pending.sum() for each in self.forecast.outcomes.values())
        for name, pieces in by_name.items():
            self.forecast.outcomes[name].fill(pieces)
        return bool(sum(each.pending.sum() for each in self.forecast.outcomes.values()) < before)


class _Rows:
    """The independent rows of one observation, over all rounds, laid flat."""

    def __init__(self, run: Rerun, target: Target, dist: DistributionValue) -> None:
        rank, self._rounds = event_rank(dist), run.rounds
        shape = target.cells.shape[: target.cells.ndim - rank]
        self._shape = run.rounds + shape
        if np.broadcast_shapes(batch_shape(dist), shape) != shape:
            raise PplError(f"the distribution has more elements than `{target.name}` has here")
        cells = expanded(target.cells, run.rounds, target.cells.shape).value
        self.cells = cells.astype(np.intp).reshape(
            math.prod(self._shape), math.prod(target.cells.shape[len(shape) :])
        )
        pending = run.forecast.outcomes[target.name].pending[self.cells]
        self.pending = pending.any(axis=1)
        if (self.pending != pending.all(axis=1)).any():
            raise PplError(
                f"`{target.name}` is observed as one vector, so new rows cannot be drawn apart from the old",
                hint="draw the vector as a variable, and observe each row with its own noise",
            )
        guard = run.guard.padded(len(self._shape))
        self.reached = True if guard.sources else np.broadcast_to(guard.value != 0, self._shape).ravel()
        self.gaps = np.zeros(len(self.cells), bool)
        with_rows(dist, self._noting_gaps)
        for _, others in target.steps:
            for other in others:
                self._noting_gaps(other, rank)

    def _noting_gaps(self, tensor: Tensor, rank: int) -> Tensor:
        self.gaps |= row_gaps(tensor.padded(len(self._shape) + rank), rank, self._shape)
        return tensor

    def picked(self, rows: Array) -> Callable[[Tensor, int], Any]:
        def pick(tensor: Tensor, rank: int) -> Tensor:
            node = build.spread_rows(tensor.padded(len(self._shape) + rank), rank, self._shape, rows)
            return Tensor(node, 0, tensor.labels)

        return pick
