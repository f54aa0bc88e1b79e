"""Bayes' rule for the conjugate pairs: an observation moves into the prior of its parameter.

That is valid whatever else uses the draw, as long as the rest of the observation does not rest on it.
What is left for a sampler is thereby Rao-Blackwellised (Casella and Robert 1996).
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ppl.distributions.family import Family, literal
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError, elements_at
from ppl.graph.analysis.piecewise import Piece, Piecewise
from ppl.graph.node import Node
from ppl.graph.stochastic import Draw, family_of, observation, origin_of
from ppl.graph.traverse import dependence, direct_draws, draws_under
from ppl.inference.conjugacy.priors import Prior, prior_of, times_log
from ppl.inference.conjugacy.rewriting import Rewriting, factor
from ppl.inference.conjugacy.rules import RULES, Rule, standard_form
from ppl.inference.wording import counted, likelihood_name, title, titles
from ppl.inference.working import ConjugateUpdate

_MOST_WRITTEN = 12  # elements of a parameter that is written out in a step


class Match(NamedTuple):
    """What one observation adds to each belief, the terms that it leaves, and all else that it reads."""

    additions: list[tuple[Prior, Node]]
    terms: list[Node]
    inputs: list[Node]


Reading = Callable[[Node, str, float], Prior | None]  # of a draw, for a rule's prior and a power


def _unbounded(node: Node, _: str, power: float) -> Prior | None:
    return prior_of(node, power)


class Pairs:
    """Finds the conjugate uses of the draws that pass a test."""

    def __init__(self, is_target: Callable[[Node], bool], reading: Reading = _unbounded) -> None:
        self._reading = reading
        self.depends = dependence(lambda n: isinstance(n.op, Draw) and is_target(n), through_draws=False)
        self.pieces = Piecewise(self.depends)
        self._priors: dict[Node, Prior | None] = {}

    def prior(self, rule: Rule, piece: Piece) -> Prior:
        source = piece.source
        if source is None or not isinstance(source.op, Draw):
            raise DeclinedError
        if source not in self._priors:
            self._priors[source] = self._reading(source, rule.prior, piece.power * rule.exponent)
        prior = self._priors[source]
        if prior is None or prior.name != rule.prior:
            raise DeclinedError
        return prior

    def match(self, observed: Node) -> Match:
        guard, value, *written = observed.args
        family, parameters, shift = standard_form(family_of(observed), written)
        rule = RULES.get(family.name)
        if rule is None or not self.depends(parameters[rule.position]):
            raise DeclinedError
        value, shape = value - shift, observed.shape
        kernel = rule.kernel(value, *parameters)
        parameter = kernel.selected or parameters[rule.position]
        core = parameter.shape[-1:] if family.ranks[rule.position] else ()
        others = [each for position, each in enumerate(parameters) if position != rule.position]
        match = Match([], [], [guard, value, *others])

        def weigh(where: Node, weight: Node, count: tuple[int, ...]) -> None:
            if not weight.always(0):
                match.terms.append(factor(build.broadcast(build.where(where, weight, 0.0), count), observed))

        if core:
            weigh(guard, kernel.base, shape)
            guard, shape = build.unsqueeze(guard), shape + core
        for piece in self.pieces.of(build.broadcast(parameter, shape)):
            at, taken = piece.at, build.both(piece.guard, elements_at(guard, shape, piece.at))
            given = [elements_at(each, shape, at) for each in kernel.statistics]
            match.inputs.extend([piece.guard, piece.shift, piece.scale])
            if piece.source is None and core:
                weigh(taken, times_log(given[0], piece.shift), at.shape)
            elif piece.source is None:
                own = [elements_at(each, shape, at) for each in others]
                own.insert(rule.position, piece.shift)
                seen = build.broadcast(elements_at(value, shape, at), at.shape)
                match.terms.append(observation(family, seen, own, origin_of(observed), taken))
            else:
                prior = self.prior(rule, piece)
                weight, statistics = prior.statistics(piece, rule.exponent, given)
                weigh(taken, weight if core else weight + elements_at(kernel.base, shape, at), at.shape)
                counts = [build.broadcast(build.where(taken, each, 0), at.shape) for each in statistics]
                sums = [build.scatter(each, piece.places, prior.of.size) for each in counts]
                match.additions.append((prior, build.join(sums, prior.belief.shape)))
                match.inputs.extend(prior.of.args)
        return match


def update_priors(state: Rewriting) -> Rewriting:
    targets = {each for each in state.replaceable() if prior_of(each, 1.0) is not None}
    return absorbed(state, targets, state.observations(), _unbounded)


def absorbed(state: Rewriting, targets: set[Node], observed: Sequence[Node], reading: Reading) -> Rewriting:
    """With as many of these observations as can be moved into the targets' priors."""
    while targets and observed:
        pairs, found = Pairs(targets.__contains__, reading), {}
        for each in observed:
            with suppress(DeclinedError):
                found[each] = pairs.match(each)
        blocked = targets.intersection(draws_under(node for match in found.values() for node in match.inputs))
        if not blocked:
            updated, blocked = _updated(state, found)
            if not blocked:
                return updated
        targets = targets - blocked
    return state


def _updated(state: Rewriting, found: dict[Node, Match]) -> tuple[Rewriting, set[Node]]:
    """And the draws that would stay improper. If there are any, the rewriting is of no use."""
    additions: dict[Prior, list[Node]] = defaultdict(list)
    likelihoods: dict[Prior, list[Node]] = defaultdict(list)
    for observed, match in found.items():
        for prior, addition in match.additions:
            additions[prior].append(addition)
            likelihoods[prior].append(observed)
    terms = [new for each in state.terms for new in (found[each].terms if each in found else [each])]
    replacements, steps, improper = {}, [], set()
    for prior, parts in additions.items():
        gained = build.add_all(parts)
        belief = prior.belief + gained
        try:
            terms.append(factor(prior.log_marginal(belief), likelihoods[prior][-1]))
        except DeclinedError:
            improper.add(prior.of)
        replacements[prior.of] = prior.posterior(belief)
        seen, family = likelihoods[prior], prior.distribution(belief)[0].name
        summary = partial(_step, prior, gained, belief, seen)
        steps.append(ConjugateUpdate(summary, prior.of, family, prior.belief, gained, belief, seen))
    return state.then(replacements, terms, steps), improper


def _written(family: Family, parameters: Sequence[Node]) -> str:
    if all(each.value is not None and each.size <= _MOST_WRITTEN for each in parameters):
        return family.text(*(each.value for each in parameters))
    return f"a{'n' * (family.name[0] in 'EI')} {family.name}"


def _step(prior: Prior, gained: Node, belief: Node, observed: list[Node]) -> str:
    names = " and ".join(dict.fromkeys(map(likelihood_name, observed)))
    data, power = f"the {names} observations", prior.power
    if gained.value is not None and prior.name == "Beta" and prior.of.size == 1:
        successes, failures = gained.value.ravel().tolist()
        data = f"{counted(successes, 'success', 'es')} in {counted(successes + failures, f'{names} trial')}"
    elif gained.value is not None and gained.size <= _MOST_WRITTEN and prior.name == "Dirichlet":
        data = f"the {names} counts {literal(gained.value[0])}"
    elif gained.value is not None and prior.of.size == 1:
        shape, rate = gained.value.ravel().tolist()
        last = "scale" if power < 0 else "rate"
        data += f", which add {shape:.6g} to its shape and {rate:.6g} to its {last},"
    after = _written(*prior.distribution(belief))
    notes = f" for its power {abs(power):g}" if abs(power) != 1 else ""
    given = direct_draws([belief])
    notes += f", for each value of {titles(given)}" if given else ""
    before = _written(family_of(prior.of), prior.of.args)
    return f"{title(prior.of)}: {before} with {data} gives {after}{notes}"
