"""The states of a small Markov chain, its first-step equations and their solution."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ppl.graph.node import Node
from ppl.graph.operation import Array, Kind
from ppl.graph.procedure import CUT_OFF, ENDED, ENDLESS, REJECTED
from ppl.inference.report import summary_of
from ppl.inference.working import SolvedChain
from ppl.render.explaining.board import Passage, Sheet, figure
from ppl.render.explaining.names import Named, input_name, spelt

MOST_TERMS, _MOST_ROWS = 12, 24
STATUSES = {ENDLESS: "never ends", CUT_OFF: "not followed further", REJECTED: "ruled out by an observation"}


class _Part(NamedTuple):
    """A named value among the elements of a row."""

    name: str
    start: int
    shape: tuple[int, ...]
    kind: Kind
    labels: Sequence[object] | None

    def of(self, row: Array) -> str:
        codes = row[self.start : self.start + int(np.prod(self.shape))].reshape(self.shape)
        return f"{self.name} = {spelt(codes, self.kind, self.labels)}"


def _parts(chain: SolvedChain, names: Mapping[Node, Named]) -> tuple[list[_Part], list[_Part]]:
    """Those that tell the states apart, and those that tell the endings apart."""
    procedure, states, endings, start = chain.procedure, [], [], 0
    for place, node in enumerate(procedure.inputs):
        is_carried = place < len(procedure.names)
        name, labels = input_name(procedure, place, names)
        part = _Part(name if name.isprintable() else "round", start, node.shape, node.kind, labels)
        columns, start = chain.transitions.states[:, start : start + node.size], start + node.size
        if place in chain.transitions.counters:
            continue
        if place not in procedure.unread and (is_carried or np.any(columns != columns[0])):
            states.append(part)
        if is_carried and name.isprintable() and procedure.outputs[place].sources:
            endings.append(part)
    return states, endings


def _ending(result: Array, parts: Sequence[_Part]) -> str:
    if (status := int(result[0])) != ENDED:
        return STATUSES.get(status, "an error")
    return ", ".join(part.of(result[1:]) for part in parts) or "ends"


def weighted_sum(terms: Mapping[str, float]) -> str:
    return " + ".join(
        name if weight == 1 and name else f"{figure(weight)} {name}".rstrip()
        for name, weight in terms.items()
    )


def solved_chain(chain: SolvedChain, names: Mapping[Node, Named]) -> Passage:
    edges, (state_parts, ending_parts) = chain.transitions, _parts(chain, names)
    states = [", ".join(part.of(row) for part in state_parts) or "start" for row in edges.states]
    if len(set(states)) < len(states):
        states = [f"{state} #{number}" for number, state in enumerate(states, 1)]
    endings = [_ending(result, ending_parts) for result in chain.results]
    targets = [*(f"h({state})" for state in states), *(f"[{ending}]" for ending in endings)]
    steps: list[dict[str, float]] = [defaultdict(int) for _ in states]
    for edge in np.argsort(edges.targets, kind="stable"):
        steps[edges.sources[edge]][targets[edges.targets[edge]]] += edges.masses[edge]
    if max(map(len, steps)) > MOST_TERMS:
        return (summary_of(chain),)
    order = sorted(range(len(states)), key=lambda state: edges.states[state].tolist())
    counters = edges.counters if np.all(chain.results[:, 0] == ENDED) else ()
    lines = [summary_of(chain)]
    if len(set(endings)) > 1 or not counters:
        lines += [
            "choose an ending, and let h(state) be its chance from that state. One step gives",
            *(f"  h({states[state]}) = {weighted_sum(steps[state])}" for state in order),
            "  where [...] is 1 for the chosen ending, and 0 for any other",
        ]
    for place, increments in zip(counters, edges.increments.T):
        name, _ = chain.procedure.names[place]
        lines.append(f"let m(state) be how much {name} grows from that state, on average. One step gives")
        for state in order:
            gain = {"": (edges.masses * increments)[edges.sources == state].sum()}
            onward = {f"m{name[1:]}": mass for name, mass in steps[state].items() if name.startswith("h")}
            lines.append(f"  m({states[state]}) = {weighted_sum(gain | onward)}")
    return (*lines, *_solution(chain, states, endings, [each for each in counters if each in chain.means]))


def _solution(chain: SolvedChain, states: list[str], endings: list[str], counters: Sequence[int]) -> Passage:
    gains = [(chain.table * chain.means[place].reshape(chain.table.shape)).sum(axis=1) for place in counters]
    rows: list[tuple[str, ...]] = []
    for entry, start in enumerate(chain.transitions.starts):
        chances: dict[str, float] = defaultdict(int)
        for column in sorted(np.flatnonzero(chain.table[entry]), key=lambda at: chain.results[at].tolist()):
            chances[endings[column]] += chain.table[entry, column]
        for line, (ending, chance) in enumerate(chances.items()):
            means = ("" if line else figure(own[entry]) for own in gains)
            rows.append(("" if line else states[start], ending, figure(chance), *means))
    headings = (
        "from",
        "ending",
        "chance",
        *(f"mean growth of {chain.procedure.names[place][0]}" for place in counters),
    )
    if len(rows) > _MOST_ROWS:
        return ()
    return "the solution, for each state that the loop can start in", Sheet(headings, tuple(rows), 2)
