"""Sequential updating: the posterior for a prefix of the evidence is the prior for the rest.

Only the nodes that the new terms read are carried forward, and the rest of the past is summed out.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from ppl.errors import PplError
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.evidence import NO_EVIDENCE, Evidence
from ppl.graph.node import ESTIMATED, Node
from ppl.graph.operation import Array
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Deal, Draw, Observe, is_cut
from ppl.graph.traverse import Substitution, ancestors, rebuilt
from ppl.inference.conjugacy.rewriting import IsPossible
from ppl.inference.errors import IntractableError
from ppl.inference.messages import Message, message
from ppl.inference.planner import Plan, plan
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.report import Report
from ppl.inference.strategy import InferenceContext
from ppl.inference.wording import counted, titles

_SHORT_FORMULA = 16  # steps; a longer formula is taken for a running state, and carried as a whole
_INSEPARABLE, _BRANCH_WITH_MASS, _BRANCH_WITH_DENSITY = "inseparable", "mass", "density"


class ForgottenError(Exception):
    """Something asks about nodes that sequential updating has summed out."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        super().__init__()
        self.nodes = nodes


def prefixes(evidence: Evidence) -> Iterator[Evidence]:
    """The shorter ones, longest first."""
    while evidence.earlier is not None:
        evidence = evidence.earlier
        yield evidence


def _trait(node: Node) -> str | None:
    """What may keep the evidence from being weighed in two parts.

    A mass outweighs a density only if the world with the mass survives all of the evidence. Cuts,
    decks and sampled answers are recognised by methods that need the original nodes.
    """
    op = node.op
    if isinstance(op, Observe) and op.family.mixed:
        return _INSEPARABLE
    if is_cut(node) or isinstance(op, Deal) or node.sources & ESTIMATED:
        return _INSEPARABLE
    if op in (elementwise.EQUAL, elementwise.TIE) and any(arg.smooth for arg in node.args):
        return _INSEPARABLE
    if isinstance(op, Observe) and node.args[0].sources:
        return _BRANCH_WITH_MASS if op.family.discrete else _BRANCH_WITH_DENSITY
    return None


class History:
    """For one list of evidence at a time: how many terms it takes to reach each node, and each trait.

    Moving to another list costs only as much as the two differ.
    """

    def __init__(self) -> None:
        self._path = [NO_EVIDENCE]
        self._counts: dict[Node, int] = {}  # in rising order
        self._traits: dict[str, int] = {}

    def _follow(self, evidence: Evidence) -> None:
        path, counts, new = self._path, self._counts, []
        while evidence.earlier and (evidence.count >= len(path) or path[evidence.count] is not evidence):
            new.append(evidence)
            evidence = evidence.earlier
        if not new:
            return
        del path[evidence.count + 1 :]
        while counts and next(reversed(counts.values())) > evidence.count:
            counts.popitem()
        self._traits = {trait: count for trait, count in self._traits.items() if count <= evidence.count}
        for stage in reversed(new):
            assert stage.latest is not None
            for node in ancestors([stage.latest], counts):
                if node.sources or node is stage.latest:
                    counts[node] = stage.count
                    if trait := _trait(node):
                        self._traits.setdefault(trait, stage.count)
            path.append(stage)

    def reaches(self, evidence: Evidence, node: Node) -> bool:
        self._follow(evidence)
        return self._counts.get(node, evidence.count + 1) <= evidence.count

    def is_separable(self, evidence: Evidence) -> bool:
        self._follow(evidence)
        traits = {trait for trait, count in self._traits.items() if count <= evidence.count}
        return _INSEPARABLE not in traits and not traits >= {_BRANCH_WITH_MASS, _BRANCH_WITH_DENSITY}

    def frontier(self, past: Evidence, roots: Iterable[Node]) -> list[Node]:
        """The nodes of the past through which all of its bearing on the roots passes."""
        found, seen, pending = set[Node](), set[Node](), list(roots)
        while pending:
            node = pending.pop()
            if node.sources and node not in seen:
                seen.add(node)
                if self.reaches(past, node):
                    found.update(_nearest_draws(node) or [node])
                else:
                    pending += node.args
        return sorted(found, key=lambda node: node.serial)


def _nearest_draws(node: Node) -> list[Node]:
    """Those that a short formula reads; none for a long one."""
    found, pending = list[Node](), [node]
    for _ in range(_SHORT_FORMULA):
        each = pending.pop()
        if isinstance(each.op, Draw):
            found.append(each)
        else:
            pending += [arg for arg in each.args if arg.sources]
        if not pending:
            return found
    return []


class Carrying(Substitution):
    """Rebuilds nodes on a message from the past. Raises ForgottenError if they read more of the past."""

    def __init__(self, history: History, past: Evidence, message: Message) -> None:
        super().__init__({})
        self.known.update(message.replacements)
        self._history, self.past, self._carried = history, past, list(message.replacements)

    def __call__(self, root: Node) -> Node:
        known, pending = self.known, [root]
        while pending:
            node = pending[-1]
            if node in known:
                pending.pop()
            elif isinstance(node.op, Draw) and self._history.reaches(self.past, node):
                raise ForgottenError(self._history.frontier(self.past, [root]))
            elif missing := [arg for arg in node.args if arg not in known]:
                pending += missing
            else:
                known[node] = rebuilt(node, map(known.__getitem__, node.args))
        return known[root]

    def step(self) -> str:
        draws = [each for each in self._carried if isinstance(each.op, Draw)]
        past = f"the first {counted(self.past.count, 'observation')}"
        if not self._carried:
            return f"{past} have no bearing on this"
        return f"{titles(draws) or 'the state'}: the posterior after {past} is the prior for the rest"


class UpdatedPosterior(FactoredPosterior):
    """Its plan is for a message and the terms that came after it."""

    def __init__(self, plan: Plan, context: InferenceContext, carrying: Carrying, is_conjugate: bool) -> None:
        rewriting = plan.rewriting
        self.is_conjugate = is_conjugate or plan.uses_conjugacy
        rewriting = rewriting._replace(
            stages=(carrying, *rewriting.stages), steps=(carrying.step, *rewriting.steps)
        )
        super().__init__(plan._replace(rewriting=rewriting), context)
        self.past = carrying.past
        integrated: Callable[[Node], bool] = self._integrated
        self._integrated = lambda node: integrated(carrying(node))

    def covers(self, node: Node) -> bool:
        try:
            self.plan.rewriting.stages[0](node)
        except ForgottenError:
            return False
        return True

    def log_evidence(self, report: Report) -> Array:
        own = Report()
        rows = super().log_evidence(own)
        own.method = "conjugate" if self.is_conjugate else "enumeration"
        report.include(own)
        return rows


def updated(
    history: History,
    base: FactoredPosterior,
    past: Evidence,
    evidence: Evidence,
    wanted: Sequence[Node],
    is_possible: IsPossible,
) -> UpdatedPosterior | None:
    """From the posterior for a prefix, keeping the wanted nodes too. None unless it is exact and proper.

    Raises ForgottenError if the base has summed out something that is needed.
    """
    if past.latest is None or not history.is_separable(evidence):
        return None
    terms, context = evidence.terms(after=past.count), base.context._replace(draws=list)
    with suppress(DeclinedError, IntractableError, PplError):
        sent = message(base, history.frontier(past, [*terms, *wanted]), past.latest)
        carrying = Carrying(history, past, sent)
        planned = plan([*sent.terms, *map(carrying, terms)], context, is_possible)
        planned.exact.has_cut_prior = sent.truncated
        if not planned.numerical and planned.exact.log_evidence > -math.inf:
            was_conjugate = (
                base.is_conjugate if isinstance(base, UpdatedPosterior) else base.plan.uses_conjugacy
            )
            return UpdatedPosterior(planned, context, carrying, was_conjugate)
    return None
