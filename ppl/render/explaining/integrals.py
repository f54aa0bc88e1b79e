"""What a numerical integral integrated, and over what."""

import math
from collections.abc import Sequence

from ppl.graph.node import Node
from ppl.graph.operation import ALMOST_ONE, TINY
from ppl.graph.stochastic import family_of, origin_of
from ppl.graph.traverse import draws_under
from ppl.inference.conjugacy.rewriting import title, titles
from ppl.inference.report import summary_of
from ppl.inference.working import Integration
from ppl.queries.context import Question
from ppl.render.explaining.board import Passage, figure, from_log, listed, quotation
from ppl.render.names import written_evidence
from ppl.render.spelling import shortened

_MOST_DRAWS = 6


def _range(draw: Node) -> str:
    family = family_of(draw)
    lower, upper = ({TINY: 0.0, ALMOST_ONE: 1.0}.get(end, end) for end in draw.bounds)
    is_fixed = all(each.value is not None and each.size == 1 for each in draw.args)
    law = shortened(family.text(*(each.value for each in draw.args)), None) if is_fixed else family.name
    return f"{title(draw)} from {figure(lower)} to {figure(upper)}, where its density is {law}"


def integral(steps: Sequence[Integration], questions: Sequence[Question]) -> Passage:
    """One query's integrals over the same draws."""
    draws = sorted(steps[0].draws, key=lambda each: span.start if (span := origin_of(each).span) else 0)
    if not questions or len(draws) > _MOST_DRAWS:
        return (summary_of(steps[0]),)
    places, over = {origin_of(each).span for each in draws}, titles(draws)
    context = questions[0].context
    terms = [
        each
        for each in context.evidence.terms()
        if any(origin_of(draw).span in places for draw in draws_under([each]))
    ]
    # Evidence that has a closed form has moved into the densities of the draws.
    is_weighed = any(
        origin_of(draw).span in places
        for part in context.posterior.plan.numerical
        for draw in draws_under(part.terms)
    )
    roots = [*(terms if is_weighed else ()), *(each.node for own in questions for each in own.subjects)]
    closed = [each for each in draws_under(roots) if each.smooth and origin_of(each).span not in places]
    weight = "density * likelihood" if is_weighed else "density"
    lines = [
        f"{over}: integrated numerically",
        *(
            f"  {_integrand(each, over)} * {weight}{' / Z' * is_weighed}, over {over}"
            for each in questions[:1]
        ),
        *(f"  {_range(each)}" for each in draws),
    ]
    if is_weighed:
        lines.append(
            f"  the likelihood is that of {listed(map(quotation, written_evidence(terms)), 3, '; ')}"
        )
        is_whole = not context.posterior.plan.rewriting.stages and math.isfinite(steps[0].log_mass)
        total = f" = {from_log(steps[0].log_mass)}" if is_whole else ""
        lines.append(f"  Z = the integral of density * likelihood{total}")
    if closed:
        lines.append(f"  at each point, the integral over {titles(closed)} has a closed form")
    error = max(each.error for each in steps)
    return (*lines, f"  the estimated relative error is {'below 1e-15' if error < 1e-15 else f'{error:.0e}'}")


def _integrand(question: Question, over: str) -> str:
    subject = quotation(", ".join(question.texts))
    if question.operator in ("P", "E"):
        return f"{quotation(question.text)} = the integral of {question.operator}({subject} | {over})"
    if question.operator == "Decide":
        return f"each expected loss = the integral of E(loss | {over})"
    return f"each moment or tail probability = the integral of (its value given {over})"
