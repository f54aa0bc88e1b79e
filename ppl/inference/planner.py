"""The list of exact methods, and the driver that offers each of them what the earlier ones left."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import NamedTuple

from ppl.graph.analysis.chances import keeping_digits
from ppl.graph.analysis.components import connected_components, sources_of
from ppl.graph.node import CONTINUOUS, DISCRETE, Node
from ppl.graph.stochastic import origin_of
from ppl.graph.traverse import Substitution, draws_under
from ppl.inference.budget import Declined
from ppl.inference.conjugacy.conditioning.equalities import resolve_equalities
from ppl.inference.conjugacy.passes import integrate
from ppl.inference.conjugacy.rewriting import IsPossible, Rewriting
from ppl.inference.enumeration.solver import DiscreteSolver
from ppl.inference.errors import IntractableError, no_exact_answer
from ppl.inference.quadrature.thresholds import by_pieces
from ppl.inference.strategy import Component, InferenceContext, Solution, Strategy, merged
from ppl.inference.wording import titles

_MOST_COMPONENTS = 6  # more than this many are planned, or sampled, as one
_HYBRID = CONTINUOUS | DISCRETE


class Plan(NamedTuple):
    """`numerical` is what no exact method took: it is integrated, sampled or, for a MAP or MLE, maximised.

    `integrated` are the original draws of the components that hold both kinds of draw.
    """

    rewriting: Rewriting
    exact: DiscreteSolver
    numerical: list[Component]
    integrated: set[Node]

    @property
    def uses_conjugacy(self) -> bool:
        return bool(self.integrated or self.rewriting.stages)


def _collapse(component: Component, context: InferenceContext) -> Solution | Declined:
    """Integrate every continuous draw out, if the discrete draws that this couples can still be summed."""
    state = integrate(Rewriting(component.terms, component.maximised))
    if component.maximised:
        return Solution(state, [component._replace(terms=state.terms)])
    if sources_of(state.terms) & CONTINUOUS:
        return Declined()
    solver = context.solver(state.terms, coupled=True)
    if not (context.options.method == "exact" or solver.is_quick()):
        return Declined() if context.options.fractions else _listed(state, context)
    return Solution(state, [Component(state.terms, coupled=True, solver=solver)])


def _listed(state: Rewriting, context: InferenceContext) -> Solution:
    from ppl.inference.latent.listing import by_listing

    state = by_listing(state, context.budget)
    return Solution(state, [Component(state.terms)])


def _conjugacy(component: Component, _: InferenceContext) -> Solution:
    """Integrate out the continuous draws that couple no discrete ones."""
    state = integrate(Rewriting(component.terms, component.maximised, bool(component.sources & DISCRETE)))
    if component.maximised or not sources_of(state.terms) & CONTINUOUS:
        return Solution(state, [component._replace(terms=state.terms)])
    parts = connected_components(state.terms)
    return Solution(state, [Component(terms, improper=state.improper) for terms in parts])


def _enumeration(component: Component, context: InferenceContext) -> Solution:
    solver = component.solver or context.solver(component.terms, component.coupled)
    _ = solver.log_evidence
    return Solution(solver=solver)


def _thresholds(component: Component, context: InferenceContext) -> Solution | Declined:
    """Enumerate the pieces of continuous draws that are only compared with thresholds."""
    if component.maximised or context.options.fractions:
        return Declined()
    return _in_pieces(component, context, *by_pieces(component.terms, lambda _: True), "at the thresholds")


def _rounding(component: Component, context: InferenceContext) -> Solution | Declined:
    """Put counts in the place of continuous draws that are rounded, if they are too many for quadrature."""
    if component.maximised or context.options.fractions:
        return Declined()
    from ppl.inference.latent.rounding import as_counts
    from ppl.inference.quadrature.affordability import is_affordable

    cutting, stand_ins = as_counts(component.terms)
    if is_affordable(component.terms, context.budget):
        return Declined()
    return _in_pieces(component, context, cutting, stand_ins, "that round alike")


def _in_pieces(
    component: Component,
    context: InferenceContext,
    cutting: Substitution,
    stand_ins: dict[Node, Node],
    how: str,
) -> Solution | Declined:
    state = Rewriting([cutting(each) for each in component.terms], stages=(cutting,))
    state = state.then(stand_ins, state.terms, [f"{titles(stand_ins)}: cut into pieces {how}"])
    if sources_of(state.terms) & CONTINUOUS:
        return Solution(state, [component._replace(terms=state.terms)])
    solver = context._replace(draws=list).solver(state.terms)
    with suppress(IntractableError):
        _ = solver.log_evidence
        return Solution(state, [Component(state.terms, solver=solver)])
    return Declined()


def _quadrature(component: Component, context: InferenceContext) -> Solution | Declined:
    """The integrals are done when questions come. One that then fails its checks is sampled after all."""
    if component.maximised or component.improper or context.options.fractions:
        return Declined()
    from ppl.inference.quadrature.affordability import is_affordable

    return Solution(remaining=[component._replace(integrable=is_affordable(component.terms, context.budget))])


def _has_continuous(sources: int) -> bool:
    return bool(sources & CONTINUOUS)


STRATEGIES = (
    Strategy(lambda sources: sources == _HYBRID, _collapse),
    Strategy(_has_continuous, _conjugacy),
    Strategy(_has_continuous, _thresholds),
    Strategy(_has_continuous, _rounding),
    Strategy(lambda sources: not sources & CONTINUOUS, _enumeration, jointly=True),
    Strategy(_has_continuous, _quadrature),
)
# Under --method importance, only constant terms are summed.
_WITHOUT_EXACT_METHODS = (Strategy(lambda sources: not sources, _enumeration, jointly=True),)


def plan(
    terms: Sequence[Node],
    context: InferenceContext,
    is_possible: IsPossible,
    maximised: Sequence[Node] = (),
) -> Plan:
    whole, integrated = Rewriting(terms, maximised), _hybrid_draws(terms)
    whole = resolve_equalities(whole, is_possible)
    if integrated:
        context = context._replace(draws=list)
    components = [Component(whole.terms, maximised)] if maximised else _grouped(whole.terms, context)
    exact = context.solver([])
    for strategy in _WITHOUT_EXACT_METHODS if context.options.method == "importance" else STRATEGIES:
        suited = [each for each in components if strategy.suits(each.sources)]
        components = [each for each in components if not strategy.suits(each.sources)]
        for solution in _solutions(strategy, suited, context):
            if (own := solution.rewriting) is not None:
                whole = whole._replace(stages=whole.stages + own.stages, steps=whole.steps + own.steps)
            components += solution.remaining
            exact = solution.solver or exact
    for each in components if context.options.must_be_exact else ():
        if each.reasons:
            raise no_exact_answer(each.reasons[0], origin_of(each.terms[-1]).span)
    components = [each._replace(terms=list(map(keeping_digits, each.terms))) for each in components]
    numerical = components if len(components) <= _MOST_COMPONENTS else [merged(components)]
    return Plan(whole, exact, numerical, integrated)


def _solutions(
    strategy: Strategy, components: list[Component], context: InferenceContext
) -> Iterator[Solution]:
    """What the strategy makes of the components. Those that it declines remain, with its reason."""

    def attempt(component: Component) -> Solution | Declined:
        return context.budget.first_solution([partial(strategy.attempt, component, context)])

    for component in [merged(components)] if strategy.jointly and components else components:
        outcome, parts = attempt(component), [component]
        if isinstance(outcome, Solution):
            yield outcome
            continue
        if strategy.jointly:
            solution, parts = _tractable_parts(component, attempt)
            yield solution
        reasons = (*component.reasons, outcome.reason) if outcome.reason else component.reasons
        yield Solution(remaining=[part._replace(reasons=reasons) for part in parts])


def _tractable_parts(
    component: Component, attempt: Callable[[Component], Solution | Declined]
) -> tuple[Solution, list[Component]]:
    """A solution for some parts, and the others: one intractable part need not spoil the rest."""
    parts = [Component(terms) for terms in connected_components(component.terms)]
    few = 1 < len(parts) <= _MOST_COMPONENTS
    for easy in (
        [not part.sources or (few and isinstance(attempt(part), Solution)) for part in parts],
        [not part.sources for part in parts],
    ):
        solution = attempt(merged(list(compress(parts, easy))))
        if isinstance(solution, Solution):
            return solution, [part for part, solved in zip(parts, easy) if not solved]
    raise AssertionError("constant terms can always be summed")


def _hybrid_draws(terms: Sequence[Node]) -> set[Node]:
    parts = connected_components(terms) if sources_of(terms) == _HYBRID else []
    return set(draws_under(each for part in parts if sources_of(part) & CONTINUOUS for each in part))


def _grouped(terms: Sequence[Node], context: InferenceContext) -> list[Component]:
    """Components of one kind of draw are planned together. Those of both may each need their own plan."""
    if context.options.method == "importance":
        return [Component(part) for part in connected_components(terms)]
    if sources_of(terms) != _HYBRID:
        return [Component(terms)]
    kinds: dict[int, list[Component]] = {DISCRETE: [], CONTINUOUS: [], _HYBRID: []}
    for part in connected_components(terms):
        kinds[sources_of(part) or DISCRETE].append(Component(part))
    alone = kinds.pop(_HYBRID) if len(kinds[_HYBRID]) <= _MOST_COMPONENTS else []
    return [merged(parts) for parts in kinds.values() if parts] + alone
