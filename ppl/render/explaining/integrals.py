"""What was integrated, and over what: numerically, or in closed form."""

import math
from collections.abc import Iterator, Sequence

from ppl.graph.node import Node
from ppl.graph.operation import ALMOST_ONE, TINY
from ppl.graph.stochastic import Draw, family_of, origin_of
from ppl.graph.traverse import direct_draws, draws_under
from ppl.inference.report import summary_of
from ppl.inference.wording import title, titles, written_name
from ppl.inference.working import Integration
from ppl.queries.context import QueryContext, Question
from ppl.render.explaining.board import Passage, figure, from_log, quotation
from ppl.render.explaining.names import written_evidence
from ppl.render.spelling import shortened

_MOST_DRAWS = 6


def _in_order(draws: Sequence[Node]) -> list[Node]:
    return sorted(draws, key=lambda each: span.start if (span := origin_of(each).span) else 0)


def _law(draw: Node) -> str | None:
    """If its parameters are single numbers."""
    if all(each.value is not None and each.size == 1 for each in draw.args):
        return shortened(family_of(draw).text(*(each.value for each in draw.args)), None)
    return None


def _is_own(context: QueryContext, draw: Node) -> bool:
    """Whether it stands for a draw of the program's, and not for a power of one or the noise behind one."""
    written = (each for each in context.run.draws if origin_of(each).span == origin_of(draw).span)
    standing = map(context.substituted, written)
    return any(
        isinstance(each.op, Draw) and family_of(each).name == family_of(draw).name for each in standing
    )


def _range(draw: Node, is_own: bool) -> str:
    lower, upper = ({TINY: 0.0, ALMOST_ONE: 1.0}.get(end, end) for end in draw.bounds)
    name = title(draw) if is_own else f"the variable behind {title(draw)}"
    given = direct_draws(draw.args)
    law = _law(draw) or f"its {written_name(draw)}" + (f", given {titles(given)}" if given else "")
    return f"  {name} runs from {figure(lower)} to {figure(upper)}, with the density of {law}"


def closed_form(question: Question) -> Passage:
    """For a probability or a mean under posteriors that have names, such as a Beta."""
    context, answer = question.context, question.answer
    if question.operator not in ("P", "E") or answer is None or answer.ndim:
        return ()
    node = context.substituted(question.subjects[0].node)
    draws = _in_order([each for each in draws_under([node]) if each.smooth])
    if (
        not 0 < len(draws) <= _MOST_DRAWS
        or not all(map(_law, draws))
        or not all(_is_own(context, each) for each in draws)
    ):
        return ()
    laws, subject = " and ".join(f"{title(each)} ~ {_law(each)}" for each in draws), _subject(question)
    if not set(draws) >= set(direct_draws([node])):
        how = f"the mean of {question.operator}({subject} | {titles(draws)}) under {laws}"
    elif question.operator == "P" and sum(each.size for each in draws) == 1:
        how = f"the area under the density of {laws} where this holds"
    else:
        how = f"{'its probability' if question.operator == 'P' else 'the mean'} under {laws}"
    return (f"{quotation(question.text)} = {figure(answer.item())}, {how}",)


def integral(steps: Sequence[Integration], questions: Sequence[Question]) -> Iterator[Passage]:
    """One query's integrals over the same draws: their weight, which others may share, and then their aim."""
    draws = _in_order(steps[0].draws)
    if not questions or len(draws) > _MOST_DRAWS:
        yield (summary_of(steps[0]),)
        return
    context, places, over = questions[0].context, {origin_of(each).span for each in draws}, titles(draws)

    def weighs(terms: Sequence[Node]) -> bool:
        return any(origin_of(draw).span in places for draw in draws_under(terms))

    # Evidence that has a closed form has moved into the densities of the draws.
    is_weighed = any(weighs(part.terms) for part in context.posterior.plan.numerical)
    terms = [each for each in context.evidence.terms() if is_weighed and weighs([each])]
    ranges = dict.fromkeys(_range(each, _is_own(context, each)) for each in draws)
    lines = [f"{over}: integrated numerically", *ranges]
    if terms:
        is_whole = not context.posterior.plan.rewriting.stages and math.isfinite(steps[0].log_mass)
        total = f" = {from_log(steps[0].log_mass)}" if is_whole and len(questions) == 1 else ""
        lines += [
            f"  the likelihood is that of {written_evidence(terms)}",
            f"  posterior = density * likelihood / Z, where Z = the integral of density * likelihood{total}",
        ]
    if summed := [each for each in draws_under([*draws, *terms]) if not each.smooth]:
        lines.append(f"  each integral is also summed over {titles(summed)}")
    yield tuple(lines)
    nodes = [each.node for question in questions for each in question.subjects]
    closed = [
        each for each in draws_under([*terms, *nodes]) if each.smooth and origin_of(each).span not in places
    ]
    weight, error = "posterior" if terms else "density", max(each.error for each in steps)
    is_direct = all(origin_of(each).span in places for each in direct_draws(nodes))
    yield (
        *(_integrand(each, over, weight, is_direct) for each in questions),
        *([f"  at each point, the integral over {titles(closed)} has a closed form"] if closed else []),
        f"  the estimated relative error is {'below 1e-15' if error < 1e-15 else f'{error:.0e}'}",
    )


def _subject(question: Question) -> str:
    return quotation(", ".join(question.texts))


def _integrand(question: Question, over: str, weight: str, is_direct: bool) -> str:
    """`is_direct` if the draws that are integrated over settle what is asked about."""
    text, subject, operator = quotation(question.text), _subject(question), question.operator
    if operator == "P" and is_direct:
        return f"{text} = the integral of the {weight} over the region where {subject}"
    if operator in ("P", "E"):
        value = subject if subject.isidentifier() else f"({subject})"
        value = value if is_direct else f"{operator}({subject} | {over})"
        return f"{text} = the integral of {value} * {weight} over {over}"
    if operator == "Decide":
        return f"each expected value = the integral of E(value | {over}) * {weight} over {over}"
    return f"its moments and tail probabilities are integrals against the {weight}, over {over}"
