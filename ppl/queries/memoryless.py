"""A loop whose rounds read nothing that earlier ones did, such as rejection sampling.

Its rounds are independent trials. So their number is geometric, and the last is one round given that it is
the last. That needs no list of states, so the loop's values and its parameters may be continuous.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.evidence import NO_EVIDENCE
from ppl.graph.loop_summary import Summary
from ppl.graph.node import FALSE, TRUE, ZERO, Node, apply, constant
from ppl.graph.ops import elementwise
from ppl.graph.procedure import ENDED, Procedure
from ppl.graph.stochastic import Condition, Draw, Factor, FamilyMethod, draw, term
from ppl.graph.traverse import Substitution, ancestors, dependence, draws_under
from ppl.inference.conjugacy.rewriting import is_a
from ppl.inference.engine import Engine
from ppl.inference.expectations import Expectations
from ppl.inference.report import Report
from ppl.inference.wording import on_line

_KINKS = (elementwise.MINIMUM, elementwise.MAXIMUM, elementwise.ABSOLUTE)
_LEAST_CHANCE = 1e-12


class _Trial(NamedTuple):
    """The chance that a round is the last, its outputs if so and if not, and what must hold in the last."""

    chance: Node
    last: Sequence[Node]
    earlier: Sequence[Node]
    condition: Node = TRUE


def memoryless_summary(procedure: Procedure, call: Node, engine: Engine) -> Summary | None:
    """None unless the loop is of this kind, and its chance of ending a round is found without sampling."""
    remembered = set(range(procedure.carried)) - {*procedure.unread, *procedure.counters}
    if procedure.continues is None or procedure.steps or remembered:
        return None
    guard, origin, captured = call.args[0], procedure.origin, set(procedure.inputs[procedure.carried :])
    own = {each for each in ancestors(procedure.roots, captured) if isinstance(each.op, Draw)}
    varies, ends = dependence(own.__contains__), build.negation(procedure.continues)
    if captured.isdisjoint(ancestors([ends])):
        trial = _fixed_trial(procedure, ends, engine)
    else:
        trial = _coin_trial(procedure, ends, [each for each in draws_under([ends]) if each in own])
    if trial is None or any(varies(trial.earlier[place]) for place in procedure.counters):
        return None
    from_zero = Substitution(
        {each: build.zeros(each.shape) for each in procedure.inputs[: procedure.carried]}
    )
    outputs, rounds = (
        list(map(from_zero, trial.last)),
        draw(FAMILIES["Geometric"], [trial.chance], (), origin),
    )
    for place in procedure.counters:
        increment = from_zero(trial.earlier[place])
        outputs[place] = rounds * increment + (outputs[place] - increment)
    terms = []
    if trial.condition is not TRUE and any(map(varies, outputs)):
        normaliser = build.where(guard, -apply(elementwise.LOG, trial.chance), 0)
        terms = [term(Condition(origin), guard, ends), term(Factor(origin), normaliser)]
    step = f"the loop{on_line(origin)} repeats independent trials, so it is one trial, given that it succeeds"
    return Summary(outputs, ZERO, frozenset([ENDED]), terms, steps=[step], rejects=bool(terms))


def _fixed_trial(procedure: Procedure, ends: Node, engine: Engine) -> _Trial | None:
    report = Report()
    chance = Expectations(engine.posterior(NO_EVIDENCE), report).mean(ends)[0]
    if report.method == "importance" or not chance > _LEAST_CHANCE:
        return None
    return _Trial(constant(chance), procedure.outputs, procedure.outputs, ends)


def _coin_trial(procedure: Procedure, ends: Node, deciding: list[Node]) -> _Trial | None:
    """For a loop that ends on the toss of one coin, whose bias comes from outside."""
    if len(deciding) != 1 or not is_a(coin := deciding[0], "Bernoulli") or coin.shape:
        return None
    heads, tails = Substitution({coin: TRUE}), Substitution({coin: FALSE})
    for chance, last, earlier in ((coin.args[0], heads, tails), (1 - coin.args[0], tails, heads)):
        if last(ends).always(1) and earlier(ends).always(0) and _is_positive(chance):
            return _Trial(chance, list(map(last, procedure.outputs)), list(map(earlier, procedure.outputs)))
    return None


def _is_positive(chance: Node) -> bool:
    """Almost surely, as an analytic function of continuous draws is unless it is 0 throughout."""
    if chance.bounds[0] > 0:
        return True
    steps = [each for each in ancestors([chance], through_draws=False) if each.sources]
    return bool(steps) and all(
        each.smooth
        and each.op not in _KINKS
        and not isinstance(each.op, FamilyMethod)
        and not (isinstance(each.op, Draw) and each.op.family.mixed)
        for each in steps
    )
