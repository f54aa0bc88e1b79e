"""Exact answers about discrete variables under fixed evidence, sharing work between questions."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property

import numpy as np

from ppl.graph.analysis.chances import keeping_digits
from ppl.graph.analysis.expansions import addends
from ppl.graph.loop_summary import LoopMethodError
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import Factor, IrrationalError, term
from ppl.inference.budget import Cost
from ppl.inference.enumeration.elimination.branch_and_bound import likeliest_states
from ppl.inference.enumeration.elimination.bucket_tree import UpwardPass
from ppl.inference.enumeration.elimination.factor_graph import FactorGraph
from ppl.inference.enumeration.elimination.schedule import BUCKET_OVERHEAD
from ppl.inference.enumeration.elimination.semirings import LogSemiring, RationalSemiring, ScaledSemiring
from ppl.inference.enumeration.lowering.factors import FactorBatch, id_shape, probe_factors, weight_factors
from ppl.inference.enumeration.lowering.lower import Lowering
from ppl.inference.enumeration.lowering.tables import NO_VARIABLE, Slot, Table
from ppl.inference.errors import IntractableError, TooLargeError

_MOST_WORK = 2.5e10  # cells, or some ten minutes: beyond it even --method exact declines


def term_factors(lowering: Lowering, terms: Sequence[Node]) -> list[FactorBatch]:
    """A factor of a sum is a sum of factors, which need not be tabulated together."""
    spread = []
    for each in terms:
        if isinstance(each.op, Factor):
            spread += [term(each.op, part) for part in addends(each.args[0])]
        else:
            spread.append(lowering.as_trials(each) or (each if lowering.fractions else keeping_digits(each)))
    return [weight_factors(table, lowering.fractions) for table in lowering.tables(spread)]


def variables_of(slots: Iterable[Slot]) -> list[int]:
    return [v for slot in slots for v in (slot.ids.ravel().tolist() if slot.shape else [slot.ids])]


class Enumerator:
    """`draws` lists all that later questions may be about, so that one calibration can serve them all."""

    def __init__(self, lowering: Lowering, terms: Sequence[Node], draws: Callable[[], list[Node]]) -> None:
        self.lowering, self._draws = lowering, draws
        self._weights = term_factors(lowering, terms)
        self._marginals: dict[int, Array] = {NO_VARIABLE: np.ones(1, object if lowering.fractions else float)}
        self._joints: dict[tuple[Hashable, ...], Array] = {}  # of the latest question
        self._spent = 0.0
        self._whole: FactorGraph | None = None
        self._whole_tried = self._asked = False
        self.truncated = False
        self.base = self.latest = self._factor_graph()

    def _factor_graph(
        self,
        probes: Sequence[FactorBatch] = (),
        wanted: Iterable[int] = (),
        maximised: Iterable[int] = (),
        relaxed: bool = False,
    ) -> FactorGraph:
        graph = FactorGraph(self.lowering, [*self._weights, *probes], wanted, maximised, relaxed=relaxed)
        schedule = graph.schedule
        if schedule.memory > self.lowering.budget.limit.memory:
            raise TooLargeError(max(schedule.largest, schedule.memory / 3))
        if schedule.cost > _MOST_WORK:
            raise TooLargeError(schedule.cost, "to work through {cells} cells, which takes too long")
        self.lowering.budget.require(Cost(schedule.cost))
        return graph

    def _upward(self, graph: FactorGraph, maximising: bool = False) -> UpwardPass:
        self.truncated |= graph.truncated
        self.lowering.budget.spent += graph.schedule.cost
        self.latest, tables = graph, graph.constant_tables()
        if self.lowering.fractions:
            return UpwardPass(graph.tree, tables, RationalSemiring())
        if not (graph.plates or maximising) and graph.schedule.largest > 1000:
            with suppress(FloatingPointError), np.errstate(under="raise"):
                return UpwardPass(graph.tree, tables, ScaledSemiring())
        return UpwardPass(graph.tree, tables, LogSemiring())

    @cached_property
    def _base_pass(self) -> UpwardPass:
        return self._upward(self.base)

    @cached_property
    def log_evidence(self) -> float:
        done = self._base_pass
        total = done.total[0]
        if type(done.semiring) is LogSemiring:
            return float(total)
        if isinstance(total, Fraction) and total:
            return math.log(total.numerator) - math.log(total.denominator)
        return math.log(total) + done.log_scale if total else -math.inf

    def probabilities(self, tables: Sequence[Table]) -> list[Array]:
        """For each table, the probabilities of its states, shaped to broadcast against its node."""
        try:
            return self._probabilities(tables)
        except TooLargeError:
            if len(tables) == 1:
                raise
            return [self._probabilities([table])[0] for table in tables]

    def _probabilities(self, tables: Sequence[Table]) -> list[Array]:
        keys = [tuple([slot.key for slot in table.slots]) for table in tables]
        known = dict(self._joints)
        joint = {key: t for key, t in zip(keys, tables) if len(key) > 1 and key not in known}
        single = variables_of(slot for table in tables if len(table.slots) == 1 for slot in table.slots)
        wanted = [variable for variable in single if variable not in self._marginals]
        if joint:
            graph = self._factor_graph([probe_factors(table) for table in joint.values()], wanted)
            self._joints = dict(zip(joint, self._calibrate(graph, wanted, list(joint.values()))))
            known |= self._joints
        elif wanted:
            self._calibrate_for(wanted)
        return [
            known[key].reshape(table.states + id_shape(table)) if len(key) > 1 else self._single(table)
            for key, table in zip(keys, tables)
        ]

    def _calibrate_for(self, wanted: list[int]) -> None:
        """Use pruned trees until they have cost as much as the tree of everything would."""
        known = self.base.sizes
        if all(variable in known for variable in wanted):
            self._calibrate(self.base, wanted)
            return
        if not self._whole_tried and self._spent > BUCKET_OVERHEAD * max(
            len(self.lowering.groups), len(self._draws()) / 4
        ):
            self._whole_tried = True
            # A draw that no question needs, such as a loop's counter, must not fail this one.
            with suppress(IntractableError, IrrationalError, LoopMethodError):
                whole = self._factor_graph(
                    wanted=variables_of(t.slots[0] for t in self.lowering.tables(self._draws()) if t.slots)
                )
                self._whole = whole if not whole.truncated or self.base.truncated else None
        if self._whole is not None and self._whole.cost <= 4 * self._spent:
            whole, self._whole = self._whole, None
            self._calibrate(whole, wanted)
            wanted = [variable for variable in wanted if variable not in self._marginals]
        if wanted:
            graph = self._factor_graph(wanted=wanted)
            self._spent += graph.cost
            self._calibrate(graph, wanted)

    def _calibrate(self, graph: FactorGraph, wanted: list[int], joint: Sequence[Table] = ()) -> list[Array]:
        """The first question may be the last. From the second on, all marginals are kept."""
        first = len(self._weights)
        probes = {n for n, cut in enumerate(graph.cuts) if first <= cut.batch < first + len(joint)}
        done = self._base_pass if graph is self.base else self._upward(graph)
        of_factor, of_variable = done.marginals(
            probes, True, None if self._asked and not joint else set(wanted)
        )
        self._asked = True
        dtype = self._marginals[NO_VARIABLE].dtype
        for variable, marginal in of_variable.items():
            self._marginals.update(enumerate(marginal[:, 0, :].T, variable))
        for variable, state in graph.clamped.items():
            size = self.lowering.size_of(variable)
            self._marginals[variable] = (np.arange(size) == state).astype(int).astype(dtype)
        found = [np.zeros((*table.states, 1, math.prod(id_shape(table))), dtype) for table in joint]
        for number in probes:
            cut = graph.cuts[number]
            found[cut.batch - first][cut.at] = of_factor[number]
        return found

    def _single(self, table: Table) -> Array:
        if not table.slots:
            return self._marginals[NO_VARIABLE].reshape(())
        variables = variables_of(table.slots)
        found = np.zeros((table.slots[0].size, len(variables)), self._marginals[NO_VARIABLE].dtype)
        for place, variable in enumerate(variables):
            marginal = self._marginals[variable]
            found[: len(marginal), place] = marginal
        return found.reshape(table.states + id_shape(table))

    def sample(self, draws: Sequence[Node], count: int, generator: np.random.Generator) -> list[Array]:
        tables = self.lowering.tables(draws)
        graph = self._factor_graph(wanted=variables_of(slot for table in tables for slot in table.slots))
        states = self._upward(graph).assignments(count, generator)
        graph.dealing.redeal(states, generator)
        return values_at(tables, graph.clamped, states, count)

    def most_probable(self, nodes: Sequence[Node]) -> list[Array]:
        """The joint mode of the nodes, with all else summed out."""
        tables = [
            self.lowering.compressed(t, always=True) if not self._names_its_variables(t) else t
            for t in self.lowering.tables(nodes)
        ]
        maximised = set(variables_of(slot for table in tables for slot in table.slots)) - {NO_VARIABLE}
        try:
            graph = self._factor_graph(maximised=maximised)
        except TooLargeError:
            return [values[0] for values in values_at(tables, self._searched(sorted(maximised)), {}, 1)]
        states = self._upward(graph, maximising=True).assignments(1, None)
        return [values[0] for values in values_at(tables, graph.clamped, states, 1)]

    def _searched(self, maximised: list[int]) -> dict[int, int]:
        """The likeliest states, by branch and bound on the tree that would sum these variables too."""
        probes, budget = [FactorBatch([variable], 1) for variable in maximised], self.lowering.budget
        graph = self.latest = self._factor_graph(probes, maximised=maximised, relaxed=True)
        self.truncated |= graph.truncated
        before, own = budget.spent, range(len(self._weights), len(self._weights) + len(probes))

        def spend(work: float) -> None:
            if budget.spent - before > _MOST_WORK:
                raise TooLargeError(_MOST_WORK, "a search through more than {cells} cells")
            budget.spend(work)

        factors = {s[0]: n for n, s in enumerate(graph.scopes) if s and graph.cuts[n].batch in own}
        semiring = RationalSemiring() if self.lowering.fractions else LogSemiring()
        return graph.clamped | likeliest_states(graph.tree, graph.constant_tables(), semiring, factors, spend)

    def _names_its_variables(self, table: Table) -> bool:
        """Whether different states always give different values."""
        if len(table.slots) != 1:
            return not table.slots
        slot = table.slots[0]
        sizes = np.array([self.lowering.size_of(v) for v in variables_of([slot])])
        ordered = np.sort(table.node.value, axis=0)
        counts = 1 + (ordered[1:] != ordered[:-1]).sum(axis=0)
        return bool(np.all(counts == sizes.reshape(slot.shape)))


def values_at(
    tables: Sequence[Table], clamped: dict[int, int], states: dict[int, Array], count: int
) -> list[Array]:
    """The values of one-slot tables under a pass's assignments."""
    columns = {variable: np.broadcast_to(state, count) for variable, state in clamped.items()}
    for first, rows in states.items():
        columns.update(enumerate(rows.T, first))
    found = []
    for table in tables:
        if not table.slots:
            found.append(np.broadcast_to(table.node.value, (count, *table.shape)))
            continue
        chosen = np.stack([columns[v] for v in variables_of(table.slots)], axis=-1).reshape(
            count, *id_shape(table)
        )
        found.append(
            np.take_along_axis(table.node.value, np.broadcast_to(chosen, (count, *table.shape)), axis=0)
        )
    return found
