"""The runs that follow a survey, and draw the outcomes.

An outcome may be a parameter of another, as in a time series. So each rerun draws the cells whose parameters
are known by then, and the next one reads them, until none is left.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping
from functools import partial

import numpy as np

from ppl.distributions.family import Family
from ppl.errors import PplError, Span
from ppl.graph import build
from ppl.graph.node import TRUE, Node, constant
from ppl.graph.operation import Array, Shape
from ppl.interpreter.addresses import Address
from ppl.interpreter.context import ALWAYS
from ppl.interpreter.distributions.drawing import sample
from ppl.interpreter.distributions.forms import as_distribution, batch_shape
from ppl.interpreter.distributions.imputing import at_rows, gaps_by_row, incomplete
from ppl.interpreter.distributions.observing import observe
from ppl.interpreter.execution.statements import STATEMENTS
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.prediction.outcomes import Outcome, Piece
from ppl.interpreter.prediction.redrawing import Made, Redrawing
from ppl.interpreter.prediction.survey import Survey, Walker, begins_with, constant_array
from ppl.interpreter.prediction.targets import Target, elements_of, target_of
from ppl.interpreter.transaction import Frame
from ppl.interpreter.values.arrays import expanded, lifted, maybe_array, maybe_tensor, numbers
from ppl.interpreter.values.distributions import (
    BoundedValue,
    DiracValue,
    MixtureValue,
    ParametricValue,
    map_parameters,
)
from ppl.interpreter.values.types import (
    DistributionValue,
    Tensor,
    UnrollNeededError,
    Value,
    simplified,
)
from ppl.syntax import tree


class Forecast:
    """What the reruns of one prediction share."""

    def __init__(self, survey: Survey, made: dict[Address, Made], unfrozen: Container[Span] = ()) -> None:
        """The statistics that are written at the `unfrozen` places take in the new rows."""
        self.survey, self.made, self.data = survey, made, survey.observed_data()
        self.statistics = {
            at: each for at, each in survey.statistics.items() if each and at[0][-1] not in unfrozen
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
            self._recognised[name, array.node] = grows and begins_with(array, data)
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


class Rerun(Walker):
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
        if type(node) is tree.Name and node.name in self.forecast.data and node not in self.stand_ins:
            return self.forecast.seen_as(node.name, value) if self.is_replaying else value
        return value

    def built_in(self, call: tree.Call) -> Value:
        """An outcome is no gap, and an observed name lists the labels that its data has."""
        if not self.is_replaying or self.queries.is_open:
            return self.plainly(call)
        if call.function == "is_missing" and len(call.arguments) == 1:
            target = elements_of(self, call.arguments[0], self._naming)
            if target is not None:
                gaps = self.forecast.outcomes[target.name].gaps_in_data
                return simplified(target.cells.like(constant(gaps[target.cells.node.value.astype(np.intp)])))
        with self.taking({**self.stand_ins, **dict(self._label_columns(call))}):
            return self.plainly(call)

    def _label_columns(self, call: tree.Call) -> Iterator[tuple[tree.Expression, Tensor]]:
        """The observed names of which the call takes the labels, each with its data."""
        survey = self.forecast.survey
        listed = [each.value for each in call.keywords if each.target.span.text == "over"]
        # In the prior, one that follows every observation describes the outcomes.
        if call.function == "unique" and not (
            self.is_prior and survey.uniques.get(call.span) == len(survey.covers)
        ):
            listed += call.arguments
        for written in listed:
            for each in written.items if isinstance(written, tree.TupleLiteral) else [written]:
                if isinstance(each, tree.Name) and (name := self._naming(each.name, self.evaluate(each))):
                    yield each, self.forecast.data[name][0]

    def statistic(self, call: tree.Call) -> Value:
        """Of an array that has grown, or is drawn, it is what it was in the survey."""
        argument, forecast = self.evaluate(call.arguments[0]), self.forecast
        array = maybe_array(argument)
        if array is None or array.depth:
            return self.plainly(call, argument)
        if self.is_replaying and not self.queries.is_open:
            was = forecast.statistics.get((self.calls, self.redrawing.addresser.unrolled(self.path)))
            if was is not None and (self.is_prior or array.shape != was.of):
                spread, now = self.spread_gap, maybe_array(self.plainly(call, argument))
                self.spread_gap = spread
                if now is not None and now.shape == was.value.shape and now.shape[:1] != array.shape[:1]:
                    return simplified(was.value)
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
        target = target_of(self, statement, self._naming)
        if target is not None and self.tracing:
            raise UnrollNeededError
        dist = as_distribution(self.evaluate(written), "the right side of ~")
        self.span = statement.span
        if self._weighs:
            self._weigh(statement, target, dist)
        elif target is not None:
            self._draw_outcomes(target, dist)

    def _weigh(self, statement: tree.Observe, target: Target | None, dist: DistributionValue) -> None:
        seen = self.evaluate(statement.value)
        self.span = statement.span
        if target is not None and _event_rank(dist) and not self.rounds:
            # The new vectors are taken out, or else their gaps would be drawn and weighed.
            rows = _Rows(self, target, dist)
            pick = rows.picked(np.flatnonzero(~rows.pending))
            dist, seen = map_parameters(dist, pick), pick(numbers(seen, target.name), _event_rank(dist))
        observe(self, dist, seen, "")

    def _draw_outcomes(self, target: Target, dist: DistributionValue) -> None:
        rows = _Rows(self, target, dist)
        wanted = rows.pending & rows.reached
        for ready, chosen in ((False, wanted & rows.gaps), (True, wanted & ~rows.gaps)):
            if (places := np.flatnonzero(chosen)).size:
                cells, pick = rows.cells[places], rows.picked(places)
                guard = build.broadcast(build.unsqueeze(pick(self.guard, 0).node), cells.shape)
                values = (
                    self._sampled(target, map_parameters(dist, pick), pick, places.shape) if ready else None
                )
                guard = build.flatten(guard) if guard.sources else TRUE
                self.pieces.append(Piece(target.name, self.span, cells.ravel(), values, guard))

    def _sampled(
        self, target: Target, dist: DistributionValue, pick: Callable[[Tensor, int], Tensor], shape: Shape
    ) -> Tensor:
        steps = [
            (inverse, [pick(each, _event_rank(dist)) for each in others]) for inverse, others in target.steps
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
        rank = _event_rank(dist)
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
        self.gaps = incomplete(dist, self._shape)
        for other in (each for _, others in target.steps for each in others):
            self.gaps |= gaps_by_row(other.padded(len(self._shape) + rank), rank, self._shape)

    def picked(self, rows: Array) -> Callable[[Tensor, int], Tensor]:
        return partial(at_rows, self._shape, rows)


def _event_rank(dist: DistributionValue) -> int:
    if isinstance(dist, MixtureValue):
        return max(map(_event_rank, dist.parts))
    if isinstance(dist, BoundedValue | DiracValue):
        return 0
    if not isinstance(dist, ParametricValue) or dist.keys is not None:
        raise PplError("outcomes cannot be drawn from a Shuffle, or as maps or arrays of random length")
    return dist.family.event_rank
