"""The explanation of the latest answers: a section for each query, or for several that share one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy

from ppl.graph.node import Node
from ppl.inference.report import METHODS, Report, Step, summary_of
from ppl.inference.wording import listed, titles
from ppl.inference.working import (
    ConjugateUpdate,
    Elimination,
    GaussianUpdate,
    Integration,
    SolvedChain,
    SolvedRecursion,
)
from ppl.queries.context import Question
from ppl.render.explaining.board import Explanation, Passage, Section, Sheet, explanation_of, quotation
from ppl.render.explaining.cases import UNAVAILABLE, by_element, cases_of, is_small
from ppl.render.explaining.chains import solved_chain
from ppl.render.explaining.integrals import closed_form, integral
from ppl.render.explaining.names import Named, named_nodes, written_case
from ppl.render.explaining.recursions import solved_recursion
from ppl.render.explaining.tables import by_cases, can_tabulate, expected_losses
from ppl.render.explaining.updates import conjugate_update, gaussian_update
from ppl.render.layout import EXACT_METHODS
from ppl.runtime.workspace import Workspace

_MOST_ANSWERS = 16  # with more queries than this, or more steps in one, each step is one line
_MOST_STEPS = 8
_WORKED = (ConjugateUpdate, GaussianUpdate, SolvedChain, SolvedRecursion)


def explain(workspace: Workspace) -> Explanation:
    """Each passage is told once, under the first queries that need it."""
    answers = workspace.latest_answers()
    groups: list[tuple[list[str], str, list[Passage]]] = []
    said: dict[Passage, str] = {("",): ""}  # each under its first query
    told: set[int] = set()
    is_shared = False  # whether the last section would be as true of another query
    with workspace.inspected() as execution:
        names = named_nodes(execution.run.top.names)
        for result, report in answers:
            steps = [
                step for step in {id(each): each for each in report.steps}.values() if id(step) not in told
            ]
            told.update(map(id, steps))
            common, own = _passages(report, steps, names, len(answers) > _MOST_ANSWERS)
            own = list(dict.fromkeys(own))
            shown = [*_once(common, said, result.query), *_once(own, said, result.query, recall=True)]
            if is_shared and not shown and groups[-1][1] == report.method:
                groups[-1][0].append(result.query)
            else:
                groups.append(([result.query], report.method, shown))
                is_shared = not own
    return explanation_of(
        [
            Section(f"{listed(dict.fromkeys(queries))}: {METHODS[method]}", passages)
            for queries, method, passages in groups
        ]
    )


def _once(
    passages: list[Passage], said: dict[Passage, str], query: str, recall: bool = False
) -> Iterator[Passage]:
    """With `recall`, a passage that was shown before is shown again if it is short, and else pointed to."""
    for passage in filter(None, passages):
        if passage not in said:
            said[passage] = query
            yield passage
        elif recall:
            is_long = any(isinstance(item, Sheet) for item in passage)
            yield (f"{passage[0]}: as above, under {quotation(said[passage])}",) if is_long else passage


def _passages(
    report: Report, steps: list[Step], names: Mapping[Node, Named], is_brief: bool
) -> tuple[list[Passage], list[Passage]]:
    """The working on the model, which other queries may share, and that on this query alone."""
    questions = [step for step in steps if isinstance(step, Question)]
    worked = [step for step in steps if isinstance(step, _WORKED)]
    if is_brief or max(len(worked), len(questions)) > _MOST_STEPS:
        return [(summary_of(step),) for step in steps], []
    is_exact = report.method in EXACT_METHODS and not report.problems
    own = [passage for each in questions for passage in _worked_question(each, is_exact)]
    has_loop = any(isinstance(step, SolvedChain | SolvedRecursion) for step in worked)
    common: list[Passage] = []
    integrals: dict[str, list[Integration]] = defaultdict(list)
    for step in steps:
        if isinstance(step, ConjugateUpdate):
            common.append(conjugate_update(step, names))
        elif isinstance(step, GaussianUpdate):
            common.append(gaussian_update(step))
        elif isinstance(step, SolvedChain):
            common.append(solved_chain(step, names))
        elif isinstance(step, SolvedRecursion):
            common.append(solved_recursion(step, names))
        elif isinstance(step, Integration):
            integrals[titles(sorted(step.draws, key=lambda each: each.serial))].append(step)
        elif not (isinstance(step, Elimination) and (own or has_loop)):
            common.append((summary_of(step),))
    for weight, *aims in (integral(each, _integrated(steps)) for each in integrals.values()):
        common.append(weight)
        own[:0] = aims
    return common, own


def _integrated(steps: list[Step]) -> list[Question]:
    """An operator is noted once it has its answer, so its own integrals come just before it."""
    found, has_integral = [], False
    for step in steps:
        if isinstance(step, Question) and not step.context.case and (has_integral or step.answer is None):
            found.append(step)
        has_integral = isinstance(step, Integration) or (has_integral and not isinstance(step, Question))
    return found


def _worked_question(question: Question, is_exact: bool) -> list[Passage]:
    context = copy(question.context)
    context.report = Report()  # so that the answer's own report stays as it is
    question = question._replace(context=context)
    if context.case is None:
        return _worked_alone(question, is_exact)
    if not (case := written_case(question)):
        return []
    names = named_nodes(question.scene.names)
    texts = [names[each.node].name if each.node in names else "value" for each in question.subjects]
    text = f"{question.operator}({', '.join(texts)} | {case})"
    passages = _worked_alone(question._replace(text=text, texts=texts), is_exact)
    return [(f"where {case}:", *(item for each in passages for item in each))] if passages else []


def _worked_alone(question: Question, is_exact: bool) -> list[Passage]:
    with suppress(*UNAVAILABLE):
        if is_exact and is_small(question):
            parts = by_element(question)
            if passages := _worked(question) or [each for part in parts for each in _worked(part)]:
                return passages
    return list(filter(None, [expected_losses(question)])) if question.operator == "Decide" else []


def _worked(question: Question) -> list[Passage]:
    if can_tabulate(question) and (cases := cases_of(question)):
        return by_cases(question, cases)
    return list(filter(None, [closed_form(question)]))
