"""The prior predictive, and the outcomes of new rows: which runs are made, and what must hold of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import combinations, islice
from typing import Any

import numpy as np

from ppl.errors import PplError, Span
from ppl.formats.data.appending import appended
from ppl.graph.node import Node
from ppl.graph.stochastic import Factor, origin_of
from ppl.graph.traverse import draws_under
from ppl.inference.prior_sampling import moderate_draws, prior_draws
from ppl.interpreter.addresses import log_prior, reached_rounds
from ppl.interpreter.context import Site
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.prediction.redrawing import made_by
from ppl.interpreter.prediction.rerun import Forecast, Rerun
from ppl.interpreter.prediction.survey import Survey, cells_of, constant_array
from ppl.interpreter.values.inputs import Inputs
from ppl.syntax.names import names_read

_COMPARED_DRAWS = 32  # of each kind
_EXTREMES = ("min", "max")
_MOST_TRIES = 15  # each is a run of the program; this serves every set of four extremes


class Forecaster:
    """For the outcomes of the `new` rows or, without any, for the prior predictive.

    `make` gives a run of some class on some inputs, and `execute` takes it through the model's steps.
    """

    def __init__(
        self,
        new: Mapping[str, Any] | None,
        inputs: Inputs,
        make: Callable[[Any, Inputs], Any],
        execute: Callable[[Interpreter], None],
    ) -> None:
        self._new, self._inputs, self._make, self._execute = new, inputs, make, execute
        self.survey: Survey = make(Survey, inputs)
        self.warnings: list[str] = []
        self.names: list[str] = []  # that hold outcomes
        self.rows = 0  # how many cells are drawn
        self._absent: list[str] = []

    def last_run(self) -> Rerun:
        """Ready for the model's steps, with every outcome known."""
        survey = self.survey
        survey.begin(self._new is None, set())
        self._execute(survey)
        forecast = self._of_prior() if self._new is None else self._of_new_rows(self._new)
        while self._draw_more(forecast):
            pass
        self.rows = sum(forecast.outcome_of(name).node.size for name in forecast.outcomes)
        self.names = [*forecast.outcomes]
        return self._rerun(forecast, answers=True)

    def _rerun(self, forecast: Forecast, weighs: bool = False, answers: bool = False) -> Rerun:
        run: Rerun = self._make(Rerun, self._inputs)
        run.take_up(forecast, weighs, answers)
        return run

    def _of_prior(self) -> Forecast:
        survey = self.survey
        dropped = {each.span for each in survey.dropped}
        kept = {origin_of(each).span: None for each in _weighing(survey.evidence.terms())}
        self.warnings += [
            f"{span.place}: this observes no name's data, so it still holds in the prior"
            for span in kept
            if span is not None and span not in dropped and span.text.startswith(("observe", "factor"))
        ]
        self.warnings += [
            f"{each.span.place}: this is left out of the prior, but no name can hold its outcomes"
            for each in survey.unnamed
            if names_read(each.value)
        ]
        return Forecast(survey, {})

    def _of_new_rows(self, new: Mapping[str, Any]) -> Forecast:
        survey = self.survey
        if not survey.covers:
            span = next((each.span for each in survey.unnamed), None)
            hint = "write observe y ~ D, with a column or its elements on the left"
            raise PplError(
                "there is nothing to predict: the model observes no column of its data", span, hint
            )
        weighed = set(draws_under(survey.evidence.terms()))
        sites = [site for site in survey.sites if site.draw in weighed]
        if len(sites) < len(weighed) or survey.latest_cut is not None:
            raise PplError(
                "new rows cannot be predicted where the evidence rests on a random loop or recursion"
            )
        made = made_by(survey.sites, survey.inputs.supplied)
        made = {address: each for address, each in made.items() if each.site.draw in weighed}
        # A rerun weighs the unknowns in the data's gaps as it weighs the data.
        sites += [site for site in survey.sites if site.draw in survey.imputed and site.draw not in weighed]
        self._extend(new)
        failure = None
        for unfrozen in _growing_extremes(survey):
            forecast = Forecast(survey, dict(made), unfrozen)
            try:
                self._require_same_fit(forecast, sites)
            except PplError as error:
                failure = failure or error
            else:
                return forecast
        assert failure is not None
        raise failure

    def _extend(self, new: Mapping[str, Any]) -> None:
        survey, old = self.survey, dict(self._inputs.supplied)
        for name in survey.declared.keys() - old.keys():
            if survey.inputs.column_for(name) is None and (array := constant_array(survey.top.value(name))):
                old[name] = cells_of(array) if array.ndim else cells_of(array).item()
        extended, given, absent = appended(old, new)
        observed = {survey.inputs.column_for(each.name) or each.name for each in survey.covers}
        read = {*survey.inputs.read_so_far, *survey.declared}
        self._absent = [name for name in absent if name in read and name not in observed]
        if len(observed) > 1:
            self.warnings += [
                f"`{name}` is observed, so it is predicted too, and its values in the new rows are not used"
                for name in given
                if name in observed
            ]
        self._inputs = survey.inputs.replaced(extended)

    def _require_same_fit(self, forecast: Forecast, sites: list[Site]) -> None:
        """With the new rows' outcomes missing, the evidence and the priors must be what they were."""
        run = self._rerun(forecast, weighs=True)
        with self._naming_absent_columns():
            self._execute(run)
        if not forecast.outcomes:
            names = ", ".join(f"`{name}`" for name in forecast.data)
            raise PplError(
                f"the new rows add nothing to {names}", hint="give columns of the table that holds it"
            )
        before = [*_by_place(self.survey), *((s.draw, log_prior(s, reached_rounds(s))) for s in sites)]
        after = [*_by_place(run), *((site.draw, density) for site, density in run.redrawing.log_priors)]
        nodes, generator = [node for _, node in before + after], np.random.default_rng(0)
        samples = (each(nodes, _COMPARED_DRAWS, generator) for each in (prior_draws, moderate_draws))
        values = map(np.concatenate, zip(*samples))
        gaps: dict[Span | None, Any] = defaultdict(float)
        for number, ((written, _), value) in enumerate(zip(before + after, values)):
            # Vague priors give huge log densities. Squashed, none can hide a change in the others.
            total = np.arcsinh(np.nan_to_num(value)).reshape(len(value), -1).sum(axis=1)
            gaps[origin_of(written).span] += total if number < len(before) else -total
        size = sum(node.size for _, node in before)
        for span, gap in gaps.items():
            if np.any(np.abs(gap) > 1e-9 * size):
                raise PplError(
                    "the new rows cannot be predicted without changing what was fitted: with them, "
                    "this gives the old rows or their variables another distribution",
                    span,
                    "it may depend on the number of rows or of labels; give such a number as data of its own",
                )

    def _draw_more(self, forecast: Forecast) -> bool:
        run = self._rerun(forecast)
        with self._naming_absent_columns():
            self._execute(run)
        loose = set(run.loose_draws) & set(draws_under(p.values.node for p in run.pieces if p.values))
        if loose or (run.latest_cut is not None and run.pieces):
            raise PplError("outcomes cannot be drawn where they rest on a random loop or recursion")
        forecast.made |= made_by(run.sites, self.survey.inputs.supplied)
        progressed = run.fill()
        for outcome in forecast.outcomes.values():
            if outcome.pending.any() and not progressed:
                waiting = [each for each in run.pieces if each.name == outcome.name]
                reason = (
                    "its distribution rests on a missing value" if waiting else "no observation covers it"
                )
                raise PplError(
                    f"{outcome.first_pending()} cannot be drawn: {reason}{self._lacking()}",
                    waiting[0].span if waiting else None,
                    None if self._new is None else "the new rows are counted on from the fitted ones",
                )
        return any(outcome.pending.any() for outcome in forecast.outcomes.values())

    def _lacking(self) -> str:
        return (
            f"; the new rows lack {', '.join(f'`{name}`' for name in self._absent)}" if self._absent else ""
        )

    @contextmanager
    def _naming_absent_columns(self) -> Iterator[None]:
        try:
            yield
        except PplError as error:
            if self._new is None:
                raise
            raise PplError(
                f"with the new rows, {error.message}{self._lacking()}", error._span, error.hint
            ) from None


def _growing_extremes(survey: Survey) -> Iterator[tuple[Span, ...]]:
    """The sets to let grow, fewest first: the greatest of a column of codes may be a number of groups."""
    found = [
        (at[0][-1], each) for at, each in survey.statistics.items() if each and each.function in _EXTREMES
    ]
    places = tuple(dict.fromkeys(place for place, each in found if not np.any(each.value.node.value % 1)))
    sets = (each for count in range(len(places)) for each in combinations(places, count))
    yield from islice(sets, _MOST_TRIES)
    yield places


def _weighing(terms: Iterable[Node]) -> list[Node]:
    """Those that are no part of a prior."""
    return [each for each in terms if not (isinstance(each.op, Factor) and each.op.of_prior)]


def _by_place(run: Interpreter) -> list[tuple[Node, Node]]:
    return [(each, each) for each in _weighing(run.evidence.terms())]
