"""Nested inference: the exact distribution of an inner model's result, for each value of what it reads."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ppl.distributions.family import Family
from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.evidence import NO_EVIDENCE, Evidence
from ppl.graph.loop_summary import InnerModel, InnerPosterior
from ppl.graph.node import TRUE, apply, constant
from ppl.graph.operation import Array
from ppl.graph.traverse import Substitution
from ppl.inference.checks import validate
from ppl.inference.engine import Engine
from ppl.inference.enumeration.lowering.outcomes import outcome_codes
from ppl.inference.errors import IntractableError
from ppl.inference.loops.entries import RowNumber, entries_of
from ppl.inference.report import Report
from ppl.interpreter.interpreter import Interpreter
from ppl.queries.context import QueryContext
from ppl.queries.loops import rewards_under

_MOST_MODELS = 5000


def _refusal(reason: object) -> PplError:
    return PplError(f"Infer needs an inner model that can be solved exactly, but {reason}")


def inner_posterior(run: Interpreter, engine: Engine, model: InnerModel) -> InnerPosterior:
    rewards_under(model.endings, [model.result, *model.evidence.terms()])
    outer = build.join([*model.captured, build.zeros(())])
    try:
        values, truncated = entries_of(run.guard.node, outer, engine.context)
    except IntractableError as failure:
        raise _refusal(f"what it reads from outside cannot be listed: {failure}") from None
    if len(values) > _MOST_MODELS:
        raise _refusal(f"it would be solved for {len(values):,} values, and the limit is {_MOST_MODELS:,}")
    report, laws, errors = Report(), {}, {}
    for row, given in enumerate(values):
        try:
            laws[row] = _solved(run, engine, model, given, report)
        except _InnerError as failure:
            errors[row] = failure.error
    if not laws and run.guard.node is TRUE and not run.is_inner:
        raise errors[0]
    entry = apply(RowNumber(values, truncated), outer)
    chosen = build.minimum(entry, len(values) - 1)
    # Any law will do for the values that fail, since a world that has one is an error.
    stand_in = next(iter(laws.values()), (None, [np.zeros((1, model.result.size)), np.ones(1, int)]))
    complete = [laws.get(row, stand_in) for row in range(len(values))]
    family, parameters, outcomes = _merged(complete)
    return InnerPosterior(
        family,
        [build.pick(constant(each), chosen) for each in parameters],
        outcomes,
        [(build.equal(entry, row), error) for row, error in errors.items()],
        build.less(entry, len(values)) if truncated else None,
        truncated or bool(report.truncated) or any(each.summary.truncated for each in model.endings),
    )


class _InnerError(Exception):
    """It is the program's error only if the outer model can give these values."""

    def __init__(self, error: PplError) -> None:
        super().__init__()
        self.error = error


Solved = tuple[Family | None, Sequence[Array]]  # a closed form, or else outcomes and their probabilities


def _solved(run: Interpreter, engine: Engine, model: InnerModel, given: Array, report: Report) -> Solved:
    parts = np.split(given, np.cumsum([each.size for each in model.captured], dtype=int))
    fixed = Substitution(
        {each: constant(part.reshape(each.shape), each.kind) for each, part in zip(model.captured, parts)}
    )

    def with_values(evidence: Evidence) -> Evidence:
        return reduce(Evidence, map(fixed, evidence.terms()), NO_EVIDENCE)

    try:
        checks = [
            each._replace(violated=fixed(each.violated), evidence=with_values(each.evidence), operands=())
            for each in model.checks
        ]
        validate(engine, checks)
        query = QueryContext(run, engine, with_values(model.evidence), report)
    except PplError as error:
        raise _InnerError(error) from None
    result = fixed(model.result)
    if not result.smooth and (table := query.exact_table(result)) is not None:
        return None, table
    marginals = query.marginal(result)
    if marginals is None or (form := marginals.standard()) is None:
        raise _refusal("its result has neither a table nor a closed form")
    return form[0], [each[0] for each in form[1]]


def _merged(laws: list[Solved]) -> tuple[Family, list[Array], Array | None]:
    """One family, its parameters with a row for each law, and the outcomes that a categorical draw stands
    for.
    """
    family = laws[0][0]
    if any(own != family for own, _ in laws):
        raise _refusal("the form of its result changes with the values that it is given")
    if family is not None:
        return family, [np.array(each) for each in zip(*(parameters for _, parameters in laws))], None
    outcomes, codes = outcome_codes(np.concatenate([table[0] for _, table in laws]))
    chances = np.concatenate([table[1] for _, table in laws])
    table = np.zeros((len(laws), len(outcomes)), chances.dtype)
    np.add.at(table, (np.repeat(np.arange(len(laws)), [len(own[1]) for _, own in laws]), codes), chances)
    return FAMILIES["Categorical"], [table], outcomes
