"""Replaces a call by ordinary nodes: a categorical draw from its law, given its arguments."""

import numpy as np

from ppl import clock
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.affine import matches
from ppl.graph.loop_summary import Summary, Working
from ppl.graph.node import FALSE, TRUE, Node, apply, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.procedure import ENDED, REJECTED, Procedure
from ppl.graph.stochastic import Condition, Factor, Origin, draw, observation, term
from ppl.graph.traverse import ancestors
from ppl.inference.budget import CELLS_PER_NODE, Cost
from ppl.inference.enumeration.arithmetic import ratio
from ppl.inference.errors import IntractableError
from ppl.inference.loops.entries import RowNumber, entries_of
from ppl.inference.loops.law import NEARLY_UNDERFLOWED, Law, Row, distinct
from ppl.inference.loops.paths import Branches, Enumeration
from ppl.inference.loops.rewards import Reward
from ppl.inference.strategy import InferenceContext
from ppl.inference.wording import counted, on_line
from ppl.inference.working import SolvedChain, SolvedRecursion

_NEARLY_IMPOSSIBLE = "the observations inside a loop or recursion are impossible, or nearly so"


def _unrolling_cost(procedure: Procedure) -> float:
    return CELLS_PER_NODE * procedure.length * (1 + len(ancestors(procedure.roots, set(procedure.inputs))))


class LoopSolver:
    """It remembers the laws that it has found. An infinite chain is followed for `most_states`."""

    def __init__(self, context: InferenceContext, rewards: bool, most_states: int) -> None:
        self._context, self._rewards, self._most_states = context, rewards, most_states
        self._enumeration = Enumeration(context.tail, context.options.fractions, context.budget)
        self._inner: dict[tuple[Procedure, Row], tuple[Array, Array]] = {}
        self._outer: dict[tuple[Procedure, tuple[Row, ...]], tuple[Law, dict[int, Reward], bool]] = {}

    def _law(self, procedure: Procedure, arguments: Array, rewards: bool) -> Law:
        if procedure.continues is None:
            from ppl.inference.loops.recursion import recursion_law

            return recursion_law(procedure, arguments, self._enumeration, self._branches, rewards)
        from ppl.inference.loops.chains import chain_law
        from ppl.inference.loops.rounds import Rounds

        rounds = Rounds(procedure, self._enumeration, self._branches, rewards)
        return chain_law(rounds, arguments, self._most_states)

    def _branches(self, procedure: Procedure, arguments: Array, _: Array) -> Branches:
        """For a call inside another's body."""
        different, codes = distinct(arguments)
        keys = [(procedure, tuple(row)) for row in different.tolist()]
        if new := [place for place, key in enumerate(keys) if key not in self._inner]:
            law = self._law(procedure, different[new], rewards=False)
            for place, masses in zip(new, law.table):
                self._inner[keys[place]] = law.results[masses != 0], masses[masses != 0]
        laws = [self._inner[key] for key in keys]
        self._enumeration.budget.require(
            Cost(0, 8 * np.array([len(own) for _, own in laws], int)[codes].sum())
        )
        results = np.concatenate(
            [np.zeros((0, 1 + procedure.starts[-1]), arguments.dtype), *(own for own, _ in laws)]
        )
        masses = np.concatenate([np.zeros(0, arguments.dtype), *(own for _, own in laws)])
        rows, picks = matches(
            np.repeat(np.arange(len(laws)), [len(own) for _, own in laws]), codes, len(laws)
        )
        return Branches(rows, results[picks], masses[picks])

    def summary(self, procedure: Procedure, call: Node) -> Summary:
        """Raises IntractableError if the law cannot be found."""
        guard, arguments = call.args
        entries, cut = entries_of(guard, arguments, self._context)
        key = procedure, tuple(map(tuple, entries.tolist()))
        if key not in self._outer:
            self._enumeration.truncated = self._enumeration.truncated and bool(self._inner)
            self._enumeration.ceiling = self._context.budget.spent + _unrolling_cost(procedure) / 2
            with clock.stage("solving a loop"):
                law = self._law(procedure, entries, self._rewards)
            if procedure.length < np.inf and np.any(law.results[:, 0] > REJECTED):
                raise IntractableError("")  # unrolling finds the error's own round and values
            if self._enumeration.truncated or self._enumeration.underflowed:
                _require_a_run(law)
            families = {
                at: Reward(own, procedure.types[at].kind < Kind.REAL) for at, own in law.rewards.items()
            }
            self._outer[key] = law, families, self._enumeration.truncated
        law, families, truncated = self._outer[key]
        entry = apply(RowNumber(entries, cut), arguments)
        found = [term(Condition(procedure.origin), guard, build.less(entry, len(entries)))] if cut else []
        summary = _summary(procedure, law, families, guard, build.minimum(entry, len(entries) - 1))
        return summary._replace(
            terms=[*found, *summary.terms],
            truncated=truncated or cut,
            steps=[_step(procedure, law)],
            underflows=law.underflows(),
            can_unroll=procedure.length < np.inf,
        )


def _require_a_run(law: Law) -> None:
    """The observations may be met by just those outcomes that were left out."""
    if np.all(law.results[:, 0] == REJECTED):
        raise IntractableError(_NEARLY_IMPOSSIBLE)


def _step(procedure: Procedure, law: Law) -> str | Working:
    place = on_line(procedure.origin)
    if procedure.continues is None:
        size = counted(law.size, "equation")
        sentence = f"{procedure.origin.name}{place}: solved as the least fixed point of {size}"
        return sentence if law.equations is None else SolvedRecursion(sentence, law.equations)
    sentence = f"the loop{place} was solved as an absorbing Markov chain of {counted(law.size, 'state')}"
    if law.transitions is None:
        return sentence
    means = {at: own.mean for at, own in law.rewards.items()}
    return SolvedChain(sentence, procedure, law.transitions, law.results, law.table, means)


def _summary(
    procedure: Procedure, law: Law, families: dict[int, Reward], guard: Node, entry: Node
) -> Summary:
    statuses = law.results[:, 0]
    table = np.where(statuses == REJECTED, 0, law.table)
    weights, terms = table.sum(axis=1), []
    if procedure.continues is not None and np.all(statuses == REJECTED):
        terms = [term(Condition(procedure.origin), guard, FALSE)]  # ruled out, which is no underflow
    elif np.any(statuses == REJECTED):
        terms = _weighed(weights, guard, entry, procedure.origin)
    table[weights == 0, np.argmax(statuses == ENDED)] = 1  # so that only its weight rules such a start out
    is_reached = (statuses == ENDED) & (procedure.continues is not None)  # though its chance may underflow
    columns = np.flatnonzero((table != 0).any(axis=0) | is_reached)
    table, results = ratio(table[:, columns], table.sum(axis=1, keepdims=True)), law.results[columns]
    ended = results[:, 0] == ENDED
    results[~ended, 1:] = results[ended.argmax(), 1:]  # so that they widen no bounds
    outcome = build.zeros(())
    if len(columns) > 1:
        chances = build.pick(constant(table), entry) if len(table) > 1 else constant(table[0])
        outcome = draw(FAMILIES["Categorical"], [chances], (), procedure.origin)
    outputs = [
        build.pick(
            constant(results[:, 1 + start : 1 + end].reshape(len(results), *own.shape), own.kind), outcome
        )
        for start, end, own in zip(procedure.starts, procedure.starts[1:], procedure.types)
    ]
    cells = np.add.outer(np.arange(len(table)) * len(statuses), columns)
    for place, family in families.items():
        own = law.rewards[place]
        given = (constant(own.mean[cells]), constant(own.variance[cells]), constant(cells))
        outputs[place] = draw(
            family, [build.pick(each, entry, outcome) for each in given], (), procedure.origin
        )
    status = build.where(guard, build.pick(constant(results[:, 0].astype(int)), outcome), ENDED)
    rewards = [outputs[place] for place in families]
    reached = frozenset(results[:, 0].astype(int).tolist())
    is_faint = bool(terms and weights.any() and weights.min() < NEARLY_UNDERFLOWED)
    return Summary(outputs, status, reached, terms, rewards, is_faint=is_faint)


def _weighed(weights: Array, guard: Node, entry: Node, origin: Origin) -> list[Node]:
    """The term for the total weight of what a call observes."""
    if weights.dtype == object:
        return [
            observation(FAMILIES["Bernoulli"], TRUE, [build.pick(constant(weights), entry)], origin, guard)
        ]
    if weights.max() < NEARLY_UNDERFLOWED:
        raise IntractableError(_NEARLY_IMPOSSIBLE)
    return [term(Factor(origin), build.where(guard, build.pick(constant(np.log(weights)), entry), 0))]
