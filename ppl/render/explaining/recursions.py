"""The equations of a small recursion, and their solution."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ppl.graph.node import Node, as_floats
from ppl.graph.procedure import ENDED, Procedure
from ppl.inference.report import summary_of
from ppl.inference.working import Equations, SolvedRecursion
from ppl.render.explaining.board import Passage, Sheet, figure
from ppl.render.explaining.chains import MOST_TERMS, STATUSES, weighted_sum
from ppl.render.explaining.names import Named, input_name, spelt


def _call(procedure: Procedure, arguments: Sequence[float], names: Mapping[Node, Named]) -> str:
    """The parameters that vary, and then the random values that it reads from outside."""
    parts, start = [], 0
    for place, node in enumerate(procedure.inputs):
        name, labels = input_name(procedure, place, names)
        codes, start = np.reshape(arguments[start : start + node.size], node.shape), start + node.size
        parts.append(f"{name}={spelt(codes, node.kind, labels)}")
    return f"{procedure.origin.name}({', '.join(parts)})"


def _result(procedure: Procedure, result: Sequence[float], additive: int | None) -> str:
    if (status := int(result[0])) != ENDED:
        return f"[{STATUSES.get(status, 'an error')}]"
    parts = []
    for place, (form, labels, start) in enumerate(zip(procedure.types, procedure.labels, procedure.starts)):
        codes = np.reshape(result[1 + start : 1 + start + math.prod(form.shape)], form.shape)
        parts.append("any" if place == additive else spelt(codes, form.kind, labels))
    if parts in ([], ["any"]):
        return "ends"
    return f"= {parts[0]}" if len(parts) == 1 else f"= ({', '.join(parts)})"


def _monomials(equations: Equations, unknown: int) -> Iterator[tuple[float, list[int], float]]:
    for row in np.flatnonzero(equations.targets == unknown):
        factors = sorted(equations.factors[row][equations.factors[row] >= 0].tolist())
        yield equations.masses[row], factors, equations.increments[row]


def _chance(equations: Equations, unknown: int, symbols: Sequence[str]) -> Mapping[str, float]:
    terms: dict[str, float] = defaultdict(int)
    for mass, factors, _ in _monomials(equations, unknown):
        terms[" * ".join(symbols[each] for each in factors)] += mass
    return terms


def _mean(equations: Equations, unknown: int, symbols: Sequence[str]) -> Mapping[str, float]:
    terms: dict[str, float] = defaultdict(int, {"": 0})
    for mass, factors, increment in _monomials(equations, unknown):
        terms[""] += mass * increment
        for each in factors:
            terms[symbols[each]] += mass
    return terms


def solved_recursion(step: SolvedRecursion, names: Mapping[Node, Named]) -> Passage:
    equations, summary = step.equations, summary_of(step)
    calls = [_call(procedure, arguments, names) for procedure, arguments, _ in equations.unknowns]
    results = [_result(own, result, equations.additive.get(own)) for own, _, result in equations.unknowns]
    # If every call surely ends in one way, only what it returns is in question.
    is_sure = (
        bool(equations.means) and set(results) == {"ends"} and np.all(as_floats(equations.solution) == 1)
    )
    symbols = [f"E({call})" if is_sure else f"P({call} {result})" for call, result in zip(calls, results)]
    order = sorted(range(len(symbols)), key=lambda unknown: equations.unknowns[unknown][1:])
    sums = [(_mean if is_sure else _chance)(equations, unknown, symbols) for unknown in order]
    if len(set(symbols)) < len(symbols) or max(map(len, sums)) > MOST_TERMS:
        return (summary,)
    solution = equations.means if is_sure else dict(enumerate(equations.solution))
    rows = tuple((symbols[unknown], figure(solution[unknown])) for unknown in order if unknown in solution)
    return (
        summary,
        "every call ends, and one step gives" if is_sure else "one step of each call gives",
        *(f"  {symbols[unknown]} = {weighted_sum(terms)}" for unknown, terms in zip(order, sums)),
        Sheet(("unknown", "solution" if is_sure else "least solution"), rows),
    )
