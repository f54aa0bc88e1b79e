"""A loop whose rounds read nothing that earlier ones did, such as rejection sampling.

Its rounds are independent trials. So their number is geometric, and the last is one round given that it is
the last. That needs no list of states, so the loop's values and its parameters may be continuous.
"""

from collections.abc import Callable

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.evidence import NO_EVIDENCE
from ppl.graph.loop_summary import Summary
from ppl.graph.node import ZERO, Node, apply, constant
from ppl.graph.ops import elementwise
from ppl.graph.procedure import ENDED, Procedure
from ppl.graph.stochastic import Condition, Draw, Factor, FamilyMethod, draw, term
from ppl.graph.traverse import Substitution, ancestors, dependence
from ppl.inference.conjugacy.rewriting import is_a, on_line
from ppl.inference.engine import Engine
from ppl.inference.expectations import Expectations
from ppl.inference.report import Report

_KINKS = (elementwise.MINIMUM, elementwise.MAXIMUM, elementwise.ABSOLUTE)
_LEAST_CHANCE = 1e-12


def memoryless_summary(procedure: Procedure, call: Node, engine: Engine) -> Summary | None:
    """None unless the loop is of this kind, and its chance of ending a round is found without sampling."""
    remembered = set(range(procedure.carried)) - {*procedure.unread, *procedure.counters}
    if procedure.continues is None or procedure.steps or remembered:
        return None
    guard, origin, captured = call.args[0], procedure.origin, set(procedure.inputs[procedure.carried :])
    own = {each for each in ancestors(procedure.roots, captured) if isinstance(each.op, Draw)}
    from_zero = Substitution(
        {each: build.zeros(each.shape) for each in procedure.inputs[: procedure.carried]}
    )
    from_zero.known.update({each: each for each in own | captured})
    outputs, ends = list(map(from_zero, procedure.outputs)), build.negation(procedure.continues)
    varies = dependence(own.__contains__)
    if any(varies(outputs[place]) for place in procedure.counters):
        return None
    reads_outside = not captured.isdisjoint(ancestors([ends]))
    chance = _coin_chance(ends, varies) if reads_outside else _fixed_chance(ends, engine)
    if chance is None:
        return None
    rounds = draw(FAMILIES["Geometric"], [chance], (), origin)
    for place in procedure.counters:
        outputs[place] = rounds * outputs[place]
    terms = []
    if any(map(varies, outputs)):
        normaliser = build.where(guard, -apply(elementwise.LOG, chance), 0)
        terms = [term(Condition(origin), guard, ends), term(Factor(origin, of_prior=True), normaliser)]
    step = f"the loop{on_line(origin)} repeats independent trials, so it is one trial, given that it succeeds"
    return Summary(outputs, ZERO, frozenset([ENDED]), terms, steps=[step])


def _coin_chance(ends: Node, varies: Callable[[Node], bool]) -> Node | None:
    """For a loop that ends on the toss of a coin, whose bias comes from outside."""
    coin = ends.args[0] if ends.op is elementwise.NOT else ends
    if not is_a(coin, "Bernoulli") or not varies(coin) or varies(coin.args[0]):
        return None
    chance = coin.args[0] if coin is ends else 1 - coin.args[0]
    return chance if _is_positive(chance) else None


def _fixed_chance(ends: Node, engine: Engine) -> Node | None:
    report = Report()
    rows = Expectations(engine.posterior(NO_EVIDENCE), report).mean(ends)
    return constant(rows[0]) if report.method != "importance" and rows[0] > _LEAST_CHANCE else None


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
