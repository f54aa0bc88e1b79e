"""The explanation of the latest answers: a section for each query, or for several that share one."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from ppl.graph.node import Node
from ppl.inference.conjugacy.rewriting import titles
from ppl.inference.report import METHODS, Report, summary_of
from ppl.inference.working import ConjugateUpdate, Elimination, GaussianUpdate, Integration, SolvedChain
from ppl.queries.context import Question
from ppl.render.explaining.board import Explanation, Passage, Section, explanation_of, listed
from ppl.render.explaining.cases import by_cases, expected_losses
from ppl.render.explaining.chains import solved_chain
from ppl.render.explaining.integrals import integral
from ppl.render.explaining.updates import conjugate_update, gaussian_update
from ppl.render.names import Named, named_nodes
from ppl.runtime.workspace import Workspace

_MOST_ANSWERS = 16  # with more queries than this, or more steps in one, each step is one line
_MOST_STEPS = 8


def explain(workspace: Workspace) -> Explanation:
    """Each passage is told once, under the first queries that need it."""
    answers = workspace.latest_answers()
    groups: list[tuple[list[str], str, list[Passage]]] = []
    said: set[Passage] = {(), ("",)}
    told: set[int] = set()
    with workspace.inspected() as execution:
        names = named_nodes(execution.run)
        for result, report in answers:
            is_brief = len(answers) > _MOST_ANSWERS
            new = [
                each for each in dict.fromkeys(_passages(report, names, told, is_brief)) if each not in said
            ]
            shown = [_without_repeats(each, said) for each in new]
            said.update(new)
            if groups and not new and groups[-1][1] == report.method:
                groups[-1][0].append(result.query)
            else:
                groups.append(([result.query], report.method, shown))
    return explanation_of(
        [
            Section(f"{listed(dict.fromkeys(own))}: {METHODS[method]}", passages)
            for own, method, passages in groups
        ]
    )


def _without_repeats(passage: Passage, said: set[Passage]) -> Passage:
    """A passage may begin with a table of Bayes' rule, between two lines, that has been shown already."""
    rule = passage[:3]
    if len(rule) < 3 or not str(rule[0]).startswith("Bayes' rule"):
        return passage
    if rule in said:
        return (f"{rule[0]}: as above", *passage[3:])
    said.add(rule)
    return passage


def _passages(
    report: Report, names: Mapping[Node, Named], told: set[int], is_brief: bool
) -> Iterator[Passage]:
    """`told` holds the identities of the steps that earlier queries shared with this one."""
    steps = list({id(step): step for step in report.steps}.values())
    questions = [step for step in steps if isinstance(step, Question) and id(step) not in told]
    worked = [step for step in steps if isinstance(step, ConjugateUpdate | GaussianUpdate | SolvedChain)]
    is_brief |= len(worked) > _MOST_STEPS or len(questions) > _MOST_STEPS
    is_exact = report.method in ("enumeration", "conjugate") and not report.problems
    tables = [] if is_brief else [_table(each, is_exact) for each in questions]
    integrals: dict[str, list[Integration]] = defaultdict(list)
    for step in steps:
        if id(step) in told:
            continue
        told.add(id(step))
        if is_brief:
            yield (summary_of(step),)
        elif isinstance(step, ConjugateUpdate):
            yield conjugate_update(step, names)
        elif isinstance(step, GaussianUpdate):
            yield gaussian_update(step)
        elif isinstance(step, SolvedChain):
            yield solved_chain(step, names)
        elif isinstance(step, Integration):
            integrals[titles(sorted(step.draws, key=lambda each: each.serial))].append(step)
        elif not (isinstance(step, Elimination) and any(tables)):
            yield (summary_of(step),)
    yield from (integral(own, questions) for own in integrals.values())
    yield from tables


def _table(question: Question, is_exact: bool) -> Passage:
    found = by_cases(question) if is_exact else ()
    return found or (expected_losses(question) if question.operator == "Decide" else ())
