"""The maximum of some evidence over given draws, with all others integrated or summed out exactly."""

from collections.abc import Sequence
from dataclasses import replace

from ppl import clock
from ppl.errors import PplError
from ppl.graph.node import DISCRETE, Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import Factor
from ppl.graph.traverse import draws_under
from ppl.inference.engine import Engine
from ppl.inference.enumeration.marginalisation import Marginalisation, particle_lowering
from ppl.inference.errors import IntractableError
from ppl.inference.optimisation.optimiser import Optimum, maximise
from ppl.inference.planner import plan
from ppl.inference.report import Report
from ppl.inference.wording import titles


def maximum(
    terms: Sequence[Node], draws: Sequence[Node], engine: Engine, report: Report
) -> tuple[dict[Node, Array], Optimum]:
    """Each draw's best value as a batch of one, the continuous ones first, and the optimiser's findings."""
    options = replace(engine.context.options, method="auto")  # there is no sampling a maximum
    planned = plan(terms, engine.context._replace(options=options), engine.is_possible, draws)
    (component,) = planned.numerical
    terms = [each for each in component.terms if not (isinstance(each.op, Factor) and each.op.of_prior)]
    continuous, discrete = ([each for each in draws if each.smooth == kind] for kind in (True, False))
    others = [
        each for each in draws_under([*component.terms, *draws]) if each.smooth and each not in continuous
    ]
    if others:
        raise PplError(
            f"{titles(others)} cannot be integrated out exactly",
            hint="name it too, to maximise over all of them together",
        )
    if component.sources & DISCRETE:
        mixed = [each for each in component.terms if each.sources & DISCRETE]
        try:
            summed = Marginalisation(particle_lowering(), mixed, discrete, maximised=bool(discrete))
        except IntractableError as failure:
            raise PplError(f"the discrete variables cannot be summed out: {failure}") from None
        terms = summed.in_place_of(terms)
    with clock.stage(""):
        optimum = maximise(terms, continuous, clock.allotted(options))
    report.use("optimization")
    report.problems += optimum.problems
    report.steps += planned.rewriting.steps
    report.steps.append(f"{titles(continuous)}: maximised numerically, from several starts")
    values = {draw: value[None] for draw, value in zip(continuous, optimum.values)}
    return values | dict(zip(discrete, summed.assignments(values, 1, None) if discrete else [])), optimum
