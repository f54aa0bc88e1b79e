"""What a question must allow for in summarised loops: counters that are rewards, and runs that never end."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.evidence import NO_EVIDENCE, Evidence
from ppl.graph.loop_summary import Ending, LoopMethod, LoopMethodError
from ppl.graph.node import FALSE, Node, as_floats, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.ops import elementwise
from ppl.graph.procedure import Call, summands
from ppl.graph.stochastic import draw, family_of, origin_of
from ppl.graph.traverse import Substitution, ancestors, dependence, draws_under
from ppl.inference.loops.rewards import Reward
from ppl.inference.report import Report
from ppl.interpreter.arithmetic import arithmetic
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.values.distributions import map_tensors
from ppl.interpreter.values.types import Value, simplified
from ppl.queries.context import QueryContext, number

_ORDERINGS = (elementwise.LESS, elementwise.AT_MOST, elementwise.EQUAL)
_MOST_CAPPED = 2000  # totals of a counter that are listed as fractions


def rewards_under(endings: Sequence[Ending], nodes: Sequence[Node], together: bool = False) -> list[Node]:
    """Two counters of one loop have no joint law, unless only a mean of them `together` is wanted."""
    used = set(draws_under(nodes)) if any(each.summary.rewards for each in endings) else set()
    found = [[reward for reward in each.summary.rewards if reward in used] for each in endings]
    if not together and any(len(own) > 1 for own in found):
        raise LoopMethodError(LoopMethod.STATES)
    return [reward for own in found for reward in own]


def with_usable_rewards(
    run: Interpreter, operator: str, value: Value, nodes: Sequence[Node], report: Report
) -> Value:
    """Under --fractions, each reward gives way to a finite draw that makes no difference to the answer."""
    observed = rewards_under(run.endings, run.evidence.terms())
    asked = rewards_under(run.endings, nodes, together=True)
    varies = dependence(set(asked).__contains__)
    added = [summands(node, varies) for node in nodes]
    is_linear = not observed and all(own is not None and set(own) <= set(asked) for own in added)
    rewards_under(run.endings, [*nodes, *observed], together=operator == "E" and is_linear)
    if not run.fractions or not (asked or observed):
        return value
    caps = [_cap(nodes, reward) for reward in asked]
    if is_linear and operator in ("E", "Var", "SD"):
        stand_ins = [_with_the_same_moments(reward) for reward in asked]
    elif not observed and max(caps) <= _MOST_CAPPED:
        stand_ins = [_capped(reward, int(cap), report) for reward, cap in zip(asked, caps)]
    else:
        raise LoopMethodError(LoopMethod.STATES)
    substitution = Substitution(dict(zip(asked, stand_ins)))
    return map_tensors(value, lambda tensor: simplified(tensor.like(substitution(tensor.node))))


def _cap(nodes: Sequence[Node], reward: Node) -> float:
    """A total beyond which the nodes do not change, as they only compare the counter with bounded values."""
    cap, counts = 0.0, dependence(lambda node: node is reward)
    raw = {reward}  # the nodes that still hold the count itself
    for node in ancestors(nodes):
        if raw.isdisjoint(node.args):
            continue
        if node.op not in _ORDERINGS:
            raw.add(node)
            continue
        count, other = node.args if node.args[0] in raw else node.args[::-1]
        if other in raw or summands(count, counts) != [reward]:
            return math.inf
        cap = max(cap, other.bounds[1] - count.bounds[0] + 1)
    return cap if raw.isdisjoint(nodes) else math.inf


def _capped(reward: Node, cap: int, report: Report) -> Node:
    family = family_of(reward)
    assert isinstance(family, Reward)
    masses, tails = zip(*family.terms_until(lambda total, _: total >= cap)[: cap + 1])
    table = np.array([*masses, tails[-1]]).T
    if table.dtype != object:  # as with a cut support, nothing that follows is an exact fraction
        report.truncated.append(0.0)
    table[table.sum(axis=1) == 0, 0] = 1  # cells that cannot occur
    return draw(FAMILIES["Categorical"], [build.pick(constant(table), reward.args[2])], (), origin_of(reward))


def _with_the_same_moments(reward: Node) -> Node:
    mean, variance, _ = reward.args
    above = draw(FAMILIES["Bernoulli"], [variance / (variance + 1)], (), origin_of(reward))
    return mean + build.where(above, 1, -variance)


def prior_evidence(endings: Sequence[Ending]) -> Evidence:
    """The terms that belong to the prior: those of loops that draw until they accept."""
    terms = [term for each in endings if each.summary.rejects for term in each.summary.terms]
    return reduce(Evidence, terms, NO_EVIDENCE)


def note_loops(run: Interpreter, report: Report, log_evidence: float) -> None:
    for ending in run.endings:
        if ending.summary.truncated:
            report.truncated.append(log_evidence)
        report.steps += ending.summary.steps


def note_unfinished(run: Interpreter, report: Report, nodes: Sequence[Node]) -> None:
    simulated = [each for each in run.endings if each.summary.simulated is not None]
    used = set(draws_under([*nodes, *run.evidence.terms()])) if simulated else set()
    for ending in simulated:
        family = family_of(ending.summary.simulated) if ending.summary.simulated in used else None
        if isinstance(family, Call) and family.unfinished:
            place = f" on line {ending.span.line}" if ending.span else ""
            report.problems.append(
                f"some simulations of the loop or recursion{place} did not end: it is too long to simulate, "
                "or may never end; give it a limit, or a lower one"
            )


def over_all_runs(query: QueryContext, operator: str, nodes: Sequence[Node]) -> Array | None:
    """The chance that the run ends, as rows, if it may not.

    The posterior itself is that of the runs that end.
    """
    run, odds, endless = query.run, None, list[tuple[Ending, Array]]()
    for position, ending in enumerate(run.endings):
        if ending.cut_off is not FALSE:
            rarest, own = query.report.rarest, _odds(query, ending, ending.cut_off)
            query.report.rarest = rarest  # the answer does not rest on this chance
            if operator == "P" and position >= run.conditioned and _is_false_if_cut_off(query, ending, nodes):
                odds = own if odds is None else odds + own
            else:
                query.report.truncated.append(query.posterior.exact.log_evidence)
                query.report.unresolved += float(own[0] / (1 + own[0]))
        if ending.endless is FALSE:
            continue
        if position < run.conditioned:
            _warn(
                query,
                ending,
                "this loop or recursion may never end; a condition counts only the runs that end",
            )
        elif (own := _odds(query, ending, ending.endless))[0] > 0:
            odds = own if odds is None else odds + own
            endless.append((ending, own))
    if odds is None:
        return None
    for ending, own in endless:
        never = f"this loop or recursion never ends with probability {float(own[0] / (1 + odds[0])):.6g}"
        if operator not in ("P", "Density", "LogEvidence"):
            hint = (
                "ask under a condition that says how it ends, as in E(x | done); `| true` means that it ends"
            )
            raise PplError(f"{never}, so there is no mean or table", ending.span, hint)
        _warn(query, ending, f"{never}; a run that never ends makes no event true")
    return np.asarray(1 / (1 + odds))


def _warn(query: QueryContext, ending: Ending, text: str) -> None:
    query.warnings.append(f"{ending.span.place}: {text}" if ending.span else text)


def scaled(query: QueryContext, operator: str, value: Value, ends: Array) -> Value:
    if operator == "LogEvidence":
        return arithmetic(query.run, "-", value, simplified(number(np.log(as_floats(ends)))))
    return arithmetic(query.run, "*", value, simplified(number(ends)))


def _odds(query: QueryContext, ending: Ending, stops: Node) -> Array:
    """The weight of the runs that stop here, which no later observation reaches, beside that of those that
    end.
    """
    before, ends = query.under(ending.before), build.negation(build.either(ending.endless, ending.cut_off))
    odds = before.expectations.mean(stops) / before.expectations.mean(ends)
    if ending.after is query.evidence:
        return odds
    reached, whole = (
        each.posterior.log_evidence(query.report) for each in (query.under(ending.after), query)
    )
    return np.asarray(query.as_decimal(odds) * np.exp(reached - whole))


def _is_false_if_cut_off(query: QueryContext, ending: Ending, events: Sequence[Node]) -> bool:
    """As `steps <= 10` is, however a walk that has gone far will end."""
    summary = ending.summary
    rewards = rewards_under([ending], events)
    if (
        ending.after is not query.evidence
        or len(rewards) != 1
        or len(events) != 1
        or events[0].kind != Kind.BOOL
    ):
        return False
    cap, seen = _cap(events, rewards[0]), ancestors(events, known=rewards)
    if cap == math.inf or not set(summary.outputs).isdisjoint(seen):
        return False
    doubtful = build.both(ending.cut_off, build.less(rewards[0], cap)), build.both(ending.cut_off, events[0])
    return not any(np.any(query.under(ending.before).expectations.mean(each)) for each in doubtful)
