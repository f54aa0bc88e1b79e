"""Exact answers about nodes that rest on discrete draws alone."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node, as_exact, as_floats
from ppl.graph.operation import Array
from ppl.graph.traverse import Substitution, ancestors, draws_under
from ppl.inference.budget import Budget, Declined
from ppl.inference.enumeration.arithmetic import sum_by
from ppl.inference.enumeration.enumerator import Enumerator
from ppl.inference.enumeration.linearity import has_cancelled, linear_steps, without_cancelling
from ppl.inference.enumeration.lowering.lower import Lowering
from ppl.inference.enumeration.lowering.outcomes import outcome_codes
from ppl.inference.enumeration.lowering.supports import bits_of
from ppl.inference.enumeration.lowering.tables import Table
from ppl.inference.enumeration.pools.detection import Pool, candidates, pool_of, symmetric_uses
from ppl.inference.enumeration.pools.rewriting import PoolRewriter
from ppl.inference.enumeration.pools.rows import one_row, row_by_row
from ppl.inference.errors import IntractableError, TooLargeError

T = TypeVar("T")
_TABLE_CELLS = 2**26  # in one table: half a gigabyte
# Integrating a shared parameter out couples the discrete draws. Past these sizes, sampling it is quicker.
_COUPLED_WORK, _LATTICE_CELLS = 2**26, 2**19
_FEW_VARIABLES = 4  # summing so few for every particle would cost more than summing them once
_MOST_APART = 1000  # elements that may each have a sweep of a pool to themselves
_JOINT_BITS = 21  # a pool of so few worlds is swept once for all the elements of a question
_HARMLESS_TERMS = 1e12  # times a mean: the round-off of larger terms reaches its fourth digit
_MOST_TRIED = 4  # vectors that are tried as pools for one question


def _fused_work(terms: Sequence[Node]) -> float:
    return math.exp2(min(bits_of(terms), 100)) * sum(node.size for node in ancestors(terms) if node.sources)


class DiscreteSolver:
    """Deterministic steps become variables of their own, or else worlds are counted over draws alone.

    The second suits `coupled` evidence, from which a shared parameter has been integrated out.
    Before either, a pool of dice is replaced by its statistics, and another solver answers the question.
    """

    def __init__(
        self,
        terms: Sequence[Node],
        tail: float,
        fractions: bool,
        draws: Callable[[], list[Node]],
        budget: Budget,
        coupled: bool = False,
    ) -> None:
        self.terms = [each for each in terms if each.sources]
        self._constants = [each for each in terms if not each.sources]
        self._tail, self._fractions, self._draws = tail, fractions, draws
        self._budget = budget
        self._is_few = coupled and sum(each.size for each in draws_under(terms)) <= _FEW_VARIABLES
        fused_first = coupled and _fused_work(terms) <= _COUPLED_WORK * (16 if self._is_few else 1)
        self._fusing = (True, False) if fused_first else (False, True)
        self._enumerators: dict[bool, Enumerator] = {}
        self._failures: dict[bool, TooLargeError] = {}
        self._trial_limits: dict[bool, int] = {}
        self._pooled: dict[Hashable, tuple[DiscreteSolver, Substitution]] = {}
        self._not_pools: set[Node] = set()  # that the evidence alone rules out
        self._prior: DiscreteSolver | None = None
        self.latest: Enumerator | None = None
        self.has_cut_prior = False  # whether the terms sum up earlier ones, whose infinite support was cut

    def is_quick(self) -> bool:
        """Whether the evidence can be summed over few worlds, or over few values of its statistics."""
        if not self._is_few:
            self._trial_limits = {
                False: _LATTICE_CELLS,
                True: _TABLE_CELLS if self._fusing[0] else _LATTICE_CELLS,
            }
        try:
            return self.log_evidence < math.inf
        except IntractableError:
            return False
        finally:
            self._trial_limits = {}

    def attempt(self, action: Callable[[Enumerator], T]) -> T:
        """Raises IntractableError if neither way of tabulating can do it."""
        outcome = self._budget.first_solution(partial(self._attempt, action, fuse) for fuse in self._fusing)
        if isinstance(outcome, Declined):
            raise IntractableError(outcome.reason)
        return outcome

    def _attempt(self, action: Callable[[Enumerator], T], fuse: bool) -> T:
        limit = self._trial_limits.get(fuse, _TABLE_CELLS)
        if fuse in self._failures:
            raise self._failures[fuse]
        if fuse not in self._enumerators:
            try:
                lowering = Lowering(limit, self._tail, self._fractions, fuse, self._budget)
                self._enumerators[fuse] = Enumerator(lowering, self.terms, self._draws)
            except TooLargeError as failure:
                self._failures[fuse] = copy(failure)  # without the traceback, which holds the tables
                raise
        self.latest = self._enumerators[fuse]
        self.latest.lowering.limit = limit
        try:
            return action(self.latest)
        except MemoryError:
            self.latest = None
            del self._enumerators[fuse]
            raise

    def _like(self, terms: Sequence[Node]) -> "DiscreteSolver":
        return DiscreteSolver(terms, self._tail, self._fractions, list, self._budget)

    @cached_property
    def _rewriter(self) -> PoolRewriter:
        self._prior = self._like([])
        return PoolRewriter(self._prior, self._fractions, self._budget)

    @cached_property
    def _evidence_uses(self) -> tuple[set[Node], Counter[Node]]:
        graph = ancestors(self.terms)
        return set(graph), symmetric_uses(graph)

    def _pools(self, nodes: Sequence[Node]) -> list[Node]:
        """The vectors that may be pools, for a question about these nodes."""
        if self._trial_limits:
            return []
        seen, uses = self._evidence_uses
        fresh = ancestors(nodes, seen)
        if more := symmetric_uses(fresh):
            uses = uses + more
        else:
            seen.update(fresh)  # no later question need look at these again
        found = candidates(uses) if uses else []
        return [dice for dice in found if dice not in self._not_pools][:_MOST_TRIED]

    def _by_pools(
        self, nodes: Sequence[Node], ask: Callable[["DiscreteSolver", list[Node]], T]
    ) -> T | Declined:
        """What a solver without one of the pools answers about the nodes."""

        pools = self._pools(nodes)
        found = self._budget.first_solution(partial(self._without, dice, nodes) for dice in pools)
        if isinstance(found, Declined):
            self._not_pools.update(() if nodes else pools)
            return found
        solver, substitute = found
        return self._budget.first_solution([partial(ask, solver, list(map(substitute, nodes)))])

    def _without(self, dice: Node, nodes: Sequence[Node]) -> tuple["DiscreteSolver", Substitution]:
        roots = [*self.terms, *nodes]
        key = pool_of(dice, roots, self._fractions) if dice.ndim == 1 else (dice, *nodes)
        if key not in self._pooled:
            if isinstance(key, Pool):
                terms, substitute = self._rewriter.rewritten(key, self.terms)
            else:
                substitute = row_by_row(dice, roots)
                terms = list(map(substitute, self.terms))
            solver = self._like(terms)
            solver._rewriter = self._rewriter
            self._pooled[key] = solver, substitute
        return self._pooled[key]

    def _by_pools_apart(
        self, nodes: Sequence[Node], count: int, ask: Callable[["DiscreteSolver", list[Node]], T]
    ) -> list[T] | Declined:
        """The answers for each of the nodes' `count` rows, since their joint law would be far larger."""
        rows, answers = [[one_row(node, row) for node in nodes] for row in range(count)], []
        if not any(map(self._pools, rows)):
            return Declined()
        for own in rows:
            answer = self._by_pools(own, ask) if self._pools(own) else ask(self, own)
            if isinstance(answer, Declined):
                return answer
            answers.append(answer)
        return answers

    def _reads_a_large_pool(self, nodes: Sequence[Node]) -> bool:
        large = {dice for dice in self._pools(nodes) if bits_of([dice]) > _JOINT_BITS}
        return bool(large) and not large.isdisjoint(ancestors(nodes))

    @property
    def truncated(self) -> bool:
        if self.has_cut_prior:
            return True
        solvers = [solver for solver, _ in self._pooled.values()] + ([self._prior] if self._prior else [])
        return any(each.truncated for each in self._enumerators.values()) or any(s.truncated for s in solvers)

    @cached_property
    def log_evidence(self) -> float:
        fixed = (
            np.broadcast_to(t.op.value(*(as_floats(a.value) for a in t.args)), t.shape).sum()
            for t in self._constants
        )
        summed = self._by_pools([], lambda solver, _: solver.log_evidence) if self.terms else 0.0
        if isinstance(summed, Declined):
            summed = self.attempt(lambda enumerator: enumerator.log_evidence)
        total = float(sum(fixed)) + summed
        return -math.inf if math.isnan(total) else total

    def _numbers(self, node: Node) -> Array:
        return as_exact(node.value) if self._fractions else as_floats(node.value)

    def mean(self, node: Node) -> Array:
        """By linearity as far as it goes, so that a sum needs only its terms' marginals."""
        if not node.sources:
            return self._numbers(node)
        if (pooled := self._pooled_mean(node)) is not None:
            return pooled
        leaves, linear = linear_steps(node)
        means = {}
        if linear and self._pools([node]):
            means = {leaf: mean for leaf in leaves if (mean := self._pooled_mean(leaf)) is not None}
        if leaves := [leaf for leaf in leaves if leaf not in means]:
            means.update(zip(leaves, self.attempt(lambda enumerator: _means(enumerator, leaves))))
        for each in linear:
            args = [means[arg] if arg.sources else self._numbers(arg) for arg in each.args]
            value = each.op.exact(*args) if self._fractions else each.op.value(*args)
            means[each] = np.broadcast_to(np.asarray(value, object if self._fractions else float), each.shape)
            if not self._fractions and has_cancelled(each, means[each], args):
                with suppress(IntractableError):
                    (means[each],) = self.attempt(partial(_means, nodes=[each]))
        return means[node]

    def problems_of_mean(self, node: Node, mean: Array) -> list[str]:
        """Huge values of both signs can leave a mean that is only their round-off."""
        lower, upper = node.bounds
        if self._fractions or not node.sources or not lower < 0 < upper:
            return []
        harmless = _HARMLESS_TERMS * np.maximum(np.abs(mean), 1)
        if np.all(max(-lower, upper) <= harmless):
            return []
        sizes = self.mean(without_cancelling(node))
        if not np.any(sizes > harmless):
            return []
        return [
            f"values of about {np.max(sizes):.1g} cancel in this mean, and floats keep only 16 digits; "
            "use --fractions, or smaller units"
        ]

    def _pooled_mean(self, node: Node) -> Array | None:
        def ask(solver: DiscreteSolver, own: list[Node]) -> Array:
            return solver.mean(own[0])

        if 1 < node.size <= _MOST_APART and self._reads_a_large_pool([node]):
            apart = self._by_pools_apart([build.flatten(node)], node.size, ask)
            return None if isinstance(apart, Declined) else np.stack(apart).reshape(node.shape)
        whole = self._by_pools([node], ask)
        return None if isinstance(whole, Declined) else whole

    def _pooled_rows(
        self, nodes: Sequence[Node], ranks: Sequence[int], count: int
    ) -> tuple[Array, list[Array]] | Declined:
        if not (1 < count <= _MOST_APART and self._reads_a_large_pool(nodes)):
            return self._by_pools(nodes, lambda solver, own: solver.rows(own, ranks, count))
        wide = [build.broadcast(n, (count, *n.shape[n.ndim - rank :])) for n, rank in zip(nodes, ranks)]
        apart = self._by_pools_apart(wide, count, lambda solver, own: solver.rows(own, ranks, 1))
        if isinstance(apart, Declined):
            return apart
        return _side_by_side([chances for chances, _ in apart]), [
            _side_by_side(columns) for columns in zip(*(values for _, values in apart))
        ]

    def rows(self, nodes: Sequence[Node], ranks: Sequence[int], count: int) -> tuple[Array, list[Array]]:
        """For elements side by side: the probabilities [worlds, count], and each node's values there."""
        if not any(node.sources for node in nodes):
            values = [self._numbers(node) for node in nodes]
            spread = [
                np.broadcast_to(v, (1, count, *v.shape[v.ndim - rank :])) for v, rank in zip(values, ranks)
            ]
            return np.ones((1, count), object if self._fractions else float), spread
        if not isinstance(pooled := self._pooled_rows(nodes, ranks, count), Declined):
            return pooled
        wide = [
            build.broadcast(n, (count, *n.shape[n.ndim - rank :])) if n.sources else n
            for n, rank in zip(nodes, ranks)
        ]

        def tabulated(enumerator: Enumerator) -> tuple[Array, list[Array]]:
            lowering = enumerator.lowering
            slots, laid = lowering.aligned(lowering.tables(wide), ranks)
            shape = (*(slot.size for slot in slots), count)
            if math.prod(shape) > _TABLE_CELLS:
                raise TooLargeError(math.prod(shape))
            (chances,) = enumerator.probabilities([Table(slots, build.zeros(shape))])
            cores = [node.shape[node.ndim - rank :] for node, rank in zip(nodes, ranks)]
            values = [
                np.broadcast_to(n.value, shape + c).reshape(math.prod(shape[:-1]), count, *c)
                for n, c in zip(laid, cores)
            ]
            return np.broadcast_to(chances, shape).reshape(-1, count), values

        return self.attempt(tabulated)

    def joint(self, node: Node) -> tuple[Array, Array]:
        """The different values of a vector, one a row, and their probabilities."""
        chances, (values,) = self.rows([node], [int(node.size != 1)], 1)
        possible = chances[:, 0] > 0
        outcomes, codes = outcome_codes(values[possible].reshape(possible.sum(), node.size))
        return outcomes, sum_by(chances[possible, 0], codes, len(outcomes))

    def sample(self, draws: Sequence[Node], count: int, generator: np.random.Generator) -> list[Array]:
        return self.attempt(lambda enumerator: enumerator.sample(draws, count, generator))

    def most_probable(self, nodes: Sequence[Node]) -> list[Array]:
        """The joint mode of the nodes, with all else summed out."""
        mode = self._by_pools(nodes, DiscreteSolver.most_probable)
        return self.attempt(lambda e: e.most_probable(nodes)) if isinstance(mode, Declined) else mode


def _side_by_side(columns: Sequence[Array]) -> Array:
    """Columns [worlds, 1, ...] as one array, in which the shorter ones end in zeros."""
    first = columns[0]
    whole = np.zeros((max(map(len, columns)), len(columns), *first.shape[2:]), first.dtype)
    for place, column in enumerate(columns):
        whole[: len(column), place] = column[:, 0]
    return whole


def _means(enumerator: Enumerator, nodes: Sequence[Node]) -> list[Array]:
    tables = enumerator.lowering.tables(nodes)
    return [
        np.asarray(
            np.where(chances > 0, chances * table.node.value, 0).sum(axis=tuple(range(len(table.slots)))),
            chances.dtype,  # or else an exact whole number would go on as a float
        )
        for table, chances in zip(tables, enumerator.probabilities(tables))
    ]
