"""Decides, for each part of the evidence, what is integrated, what is summed and what is sampled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ppl.errors import PplError, Span
from ppl.graph.analysis.components import connected_components, sources_of
from ppl.graph.node import CONTINUOUS, DISCRETE, Node
from ppl.graph.stochastic import origin_of
from ppl.graph.traverse import draws_under
from ppl.inference.conjugacy.conditioning.equalities import resolve_equalities
from ppl.inference.conjugacy.passes import integrate
from ppl.inference.conjugacy.rewriting import Rewriting
from ppl.inference.enumeration.solver import DiscreteSolver
from ppl.inference.errors import TooLargeError, UnboundedError
from ppl.options import Options

_MOST_PARTS = 6  # more than this many are planned, or sampled, as one


class InferenceContext(NamedTuple):
    """Infinite supports are cut where exp(-tail) of their mass remains. `draws` are all of the model's."""

    options: Options
    tail: float
    draws: Callable[[], list[Node]]


class Sampled(NamedTuple):
    terms: list[Node]
    reason: str | None = None  # why its discrete draws are not enumerated
    improper: PplError | None = None


class Plan(NamedTuple):
    """`integrated` are the original draws of the parts that hold a continuous one."""

    rewriting: Rewriting
    exact: DiscreteSolver
    sampled: list[Sampled]
    integrated: set[Node]


def plan(
    terms: Sequence[Node], context: InferenceContext, is_possible: Callable[[Sequence[Node]], bool]
) -> Plan:
    options, sources = context.options, sources_of(terms)
    whole = Rewriting(terms)
    integrated: set[Node] = set()
    if sources & CONTINUOUS:
        hybrid = (
            [part for part in connected_components(terms) if sources_of(part) & CONTINUOUS]
            if sources & DISCRETE
            else []
        )
        integrated.update(draws_under(each for part in hybrid for each in part))
        whole = resolve_equalities(whole, is_possible)

    def tabulation(own: Sequence[Node], coupled: bool = False) -> DiscreteSolver:
        return DiscreteSolver(
            own, context.tail, options.fractions, lambda: [] if integrated else context.draws(), coupled
        )

    if options.method == "importance":
        random = [each for each in whole.terms if each.sources]
        constant = tabulation([each for each in whole.terms if not each.sources])
        return Plan(
            whole, constant, _gathered([Sampled(part) for part in connected_components(random)]), integrated
        )
    exact, sampled, tables = list[Node](), list[Sampled](), list[DiscreteSolver]()
    for part in _by_kind(whole.terms):
        state, table = Rewriting(part), None
        if sources_of(part) & CONTINUOUS:
            state, table = _integrated(state, lambda own: tabulation(own, coupled=True), options)
            whole = whole._replace(stages=whole.stages + state.stages, steps=whole.steps + state.steps)
        tables += [table] if table else []
        left = (
            connected_components(state.terms) if sources_of(state.terms) & CONTINUOUS else [list(state.terms)]
        )
        for own in left:
            if sources_of(own) & CONTINUOUS:
                sampled.append(Sampled(own, improper=state.improper))
            else:
                exact += own
    table = (
        tables[0]
        if len(tables) == 1 and len(tables[0].all_terms) == len(exact)
        else tabulation(exact, bool(tables))
    )
    if (reason := _obstacle(table)) is not None:
        parts = connected_components(exact)
        failing = [p for p in parts if _obstacle(tabulation(p))] if 1 < len(parts) <= _MOST_PARTS else []
        if not failing or _obstacle(
            tabulation([each for part in parts if part not in failing for each in part])
        ):
            failing = [part for part in parts if sources_of(part)]
        if options.method == "exact" or options.fractions:
            raise refusal(reason, origin_of(failing[-1][-1]).span)
        sampled += [Sampled(part, f"{reason}, so it is sampled") for part in failing]
        table = tabulation([each for part in parts if part not in failing for each in part])
    return Plan(whole, table, _gathered(sampled), integrated)


def refusal(reason: str, span: Span | None = None) -> PplError:
    return PplError(
        f"there is no exact answer: {reason}", span, "without --method exact or --fractions, it is sampled"
    )


def obstacle_text(failure: Exception) -> str:
    return f"enumeration would need {failure}" if isinstance(failure, TooLargeError) else str(failure)


def _obstacle(table: DiscreteSolver) -> str | None:
    try:
        _ = table.log_evidence
    except (TooLargeError, UnboundedError) as failure:
        return obstacle_text(failure)
    return None


def _by_kind(terms: Sequence[Node]) -> list[list[Node]]:
    """Parts that mix both kinds of draw stand alone, as each may need a plan of its own."""
    if sources_of(terms) != CONTINUOUS | DISCRETE:
        return [list(terms)]
    kinds: dict[int, list[list[Node]]] = {DISCRETE: [], CONTINUOUS: [], CONTINUOUS | DISCRETE: []}
    for part in connected_components(terms):
        kinds[sources_of(part) or DISCRETE].append(part)
    mixed = kinds[CONTINUOUS | DISCRETE]
    alone = kinds.pop(CONTINUOUS | DISCRETE) if len(mixed) <= _MOST_PARTS else []
    return [[each for part in parts for each in part] for parts in kinds.values() if parts] + alone


def _integrated(
    state: Rewriting, tabulation: Callable[[Sequence[Node]], DiscreteSolver], options: Options
) -> tuple[Rewriting, DiscreteSolver | None]:
    closed = integrate(state)
    if not sources_of(state.terms) & DISCRETE:
        return closed, None
    if not sources_of(closed.terms) & CONTINUOUS:
        table = tabulation(closed.terms)
        if options.method == "exact" or table.is_quick():
            return closed, table
    return integrate(state._replace(uncoupled=True)), None


def _gathered(parts: list[Sampled]) -> list[Sampled]:
    return [joined(parts)] if len(parts) > _MOST_PARTS else parts


def joined(parts: Sequence[Sampled]) -> Sampled:
    reason, improper = (next((part[field] for part in parts if part[field]), None) for field in (1, 2))
    return Sampled([each for part in parts for each in part.terms], reason, improper)  # type: ignore[arg-type]
