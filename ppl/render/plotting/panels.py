"""Which picture suits a result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ppl.errors import PplError, Warn
from ppl.graph.operation import Array
from ppl.record import Record
from ppl.render.density import fine_density, point_masses
from ppl.render.draws import columns
from ppl.render.layout import closed_form, cross_table, element_probabilities, is_shown_by_element
from ppl.render.plotting import elements, pairs, single
from ppl.render.plotting.checks import draw_check
from ppl.render.plotting.elements import Column
from ppl.render.plotting.style import height_of_rows, plain_text
from ppl.render.spelling import are_numbers
from ppl.runtime.drawing import draws_of, predictive_draws_of
from ppl.runtime.workspace import Workspace
from ppl.syntax import tree
from ppl.syntax.parser import parse_query
from ppl.syntax.quoting import quote_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HEIGHT = 3.1  # inches
_PRIOR_DRAWS, _PRIOR_ELEMENTS = 100_000, 4_000_000
_PAIR_DRAWS, _REPLICATES = 20_000, 1000


class Panel(NamedTuple):
    title: str
    draw: Callable[[Axes], None]
    reliable: bool = True
    height: float = _HEIGHT


def check_panels(workspace: Workspace) -> list[Panel]:
    replicable = {
        k: v for k, v in predictive_draws_of(workspace, _REPLICATES)[1].items() if v.replicated is not None
    }
    if not replicable:
        raise PplError("there is no data to check", hint="observe some, as in `observe y ~ Normal(mu, 1)`")
    return [
        Panel(plain_text(name, 44), partial(draw_check, data=each.data, replicated=each.replicated))
        for name, each in replicable.items()
        if np.size(each.data)
    ]


class Chooser:
    """`against` and `points` are expressions, such as the names of columns."""

    def __init__(
        self, workspace: Workspace, warn: Warn, kind: str | None, against: str | None, points: str | None
    ) -> None:
        self._workspace, self._warn, self._kind = workspace, warn, kind
        self._against = None if against is None else self._column(against)
        self._points = None if points is None else self._data(points)
        self._priors: Mapping[str, Array] | None = None

    def _value(self, text: str) -> object:
        written = quote_name(text) if text in self._workspace.names() else text
        return self._workspace.ask(parse_query(written, "<plot>"))[0].value

    def _column(self, text: str, value: object = None) -> Column:
        value = self._value(text) if value is None else value
        if not isinstance(value, list) or not all(
            each is None or isinstance(each, int | float) for each in value
        ):
            raise PplError(f"`{text}` is not a column of known numbers, so it cannot be an axis")
        return Column(text, np.array(value, float))

    def _data(self, text: str) -> tuple[Array, Column]:
        value = self._value(text)
        if isinstance(value, tuple) and len(value) == 2:
            x, y = self._column(text, value[0]), self._column(text.rpartition(",")[2].strip(" )"), value[1])
        elif self._against is not None:
            x, y = self._against, self._column(text, value)
        else:
            raise PplError("the points need an x axis", hint="name a column to plot against, or give (x, y)")
        if len(x.values) != len(y.values):
            raise PplError(
                f"the points have {len(x.values):,} places but {len(y.values):,} heights",
                hint="give both of their columns, as in (x, y)",
            )
        return x.values, y

    def _observed_points(self) -> tuple[Array, Column] | None:
        """The one observed column that has a value for each place on the axis."""
        assert self._against is not None
        with self._workspace.inspected() as execution:
            names = dict.fromkeys(each.name for each in execution.run.observed)
        known = [name for name in names if name in self._workspace.names()]
        values = {name: self._value(name) for name in known}
        size = len(self._against.values)
        fitting = [
            name
            for name, value in values.items()
            if isinstance(value, list)
            and len(value) == size
            and not any(isinstance(x, str | list) for x in value)
        ]
        if len(fitting) != 1:
            return None
        return self._against.values, self._column(fitting[0], values[fitting[0]])

    def _prior_draws(self, name: str) -> Mapping[str, Array]:
        workspace = self._workspace
        if self._priors is None and name.partition("[")[0] in workspace.variables():
            self._priors = {}
            try:
                size = sum(array[:1].size for array in draws_of(workspace, 2, prior=True).values())
                draws = draws_of(
                    workspace, min(max(_PRIOR_ELEMENTS // max(size, 1), 200), _PRIOR_DRAWS), prior=True
                )
                self._priors = draws and draws | columns(draws)
            except PplError as error:
                self._warn(f"the prior is not plotted: {error.message}")
        return self._priors or {}

    def suits(self, result: Record) -> bool:
        """Whether the result can be drawn in the way that was asked for."""
        if self._kind == "cdf":
            is_table = bool(result.table) and are_numbers([value for value, _ in result.table or ()])
            return is_table or result._details.histogram is not None
        if self._kind is not None:
            return result._details.pair_draws is not None
        if self._against is None:
            return True
        shown = result.mean if result.value is None else result.value
        return isinstance(shown, list) and are_numbers(shown) and len(shown) == len(self._against.values)

    def panel(self, result: Record) -> Panel:
        form = closed_form(result)
        title = plain_text(f"{result.query} ~ {form}" if form and len(form) < 30 else _sweep(result)[1], 44)
        draw, height = self._picture(result)
        return Panel(title, draw, result.reliable, max(height, _HEIGHT))

    def _picture(self, result: Record) -> tuple[Callable[[Axes], None], float]:
        name = result.query.strip("`")
        if result.value is not None or self._against is not None:
            return partial(self._curve, result=result), 0
        if result._details.pair_draws is not None:
            return partial(self._pair, result=result), 0
        points = point_masses(result)
        found, priors = fine_density(result, points), self._prior_draws(name)
        if self._kind == "cdf":
            if found is None and not result.table:
                raise PplError(f"`{result.query}` has no spread, so there is no CDF to draw")
            return lambda axes: single.draw_cdf(axes, result, found and found[0], priors.get(name)), 0
        if (table := result.table) is not None and not is_shown_by_element(result):
            return lambda axes: single.draw_table(axes, result, table, priors.get(name)), 0
        if found is not None:
            return lambda axes: single.draw_density(axes, result, *found, points, priors.get(name)), 0
        if events := element_probabilities(result):
            height = height_of_rows(single.labelled_events(events))
            return lambda axes: single.draw_events(axes, events, name, priors), height
        if isinstance(result.mean, dict) and all(
            type(x) is float for x in (*result.mean, *result.mean.values())
        ):
            keys = Column(_sweep(result)[0], np.array(list(result.mean)))
            return lambda axes: elements.draw_band(axes, result, keys), 0
        if elements.is_forest(result):
            height = elements.forest_height(result)
            return lambda axes: elements.draw_forest(axes, result, name, priors), height
        return lambda axes: elements.draw_by_position(axes, result), 0

    def _curve(self, axes: Axes, result: Record) -> None:
        if result.value is not None:
            elements.draw_numbers(axes, result, self._against, _sweep(result)[0])
        elif self._against is not None:
            elements.draw_band(axes, result, self._against)
        points = self._points
        if points is None and self._against is not None and (points := self._observed_points()) is not None:
            # Unasked, data on another scale is left out: it would flatten the curve, and say nothing of it.
            (low, high), heights = axes.get_ylim(), points[1].values
            reach = 2 * (high - low)
            points = (
                points if low - reach <= np.nanmin(heights) and np.nanmax(heights) <= high + reach else None
            )
        if points is not None:
            elements.draw_points(axes, *points)

    def _pair(self, axes: Axes, result: Record) -> None:
        details = result._details
        if (table := cross_table(result)) is not None and self._kind in (None, "heat"):
            pairs.draw_cross_table(axes, table)
        else:
            assert details.pair_draws is not None
            with self._workspace.inspected():
                draws, problems = details.pair_draws(_PAIR_DRAWS)
            for problem in problems if result.reliable else ():
                self._warn(f"the picture of `{result.query}` cannot be trusted: {problem}")
            pairs.draw_pair(axes, draws, self._kind)
        first, second = (plain_text(name, 40) for name in _axis_names(result))
        axes.set(xlabel=first, ylabel=second)


def _written(result: Record) -> tree.Expression | None:
    """The query's expression, if it has no conditions. A named query is known only by its name."""
    with suppress(PplError):
        match parse_query(result.query, "<plot>").statements:
            case (tree.Query(value=value, conditions=()),):
                return value
    return None


def _sweep(result: Record) -> tuple[str, str]:
    """The x and the y of `{x: y for ...}`. For any other query, nothing and the query."""
    if isinstance(written := _written(result), tree.Comprehension) and written.key is not None:
        return written.key.span.text, written.element.span.text
    return "", result.query


def _axis_names(result: Record) -> Sequence[str]:
    if isinstance(written := _written(result), tree.TupleLiteral) and len(written.items) == 2:
        return [each.span.text for each in written.items]
    return result._details.pair_names
