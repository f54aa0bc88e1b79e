"""A Bayesian network, and the checks on one that every file format shares."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ppl.errors import PplError, Source, Span, did_you_mean, locate

Reals = NDArray[np.float64]

# A BIF `default` row can fill a table of any size, so the length of the file is no bound.
_MAX_PROBABILITIES = 10**8
_MAX_PARENTS = 60  # NumPy allows an array 64 axes.
# A row may miss 1 by what rounding each entry to two decimals explains, up to a point.
_ROUNDING_PER_ENTRY = 0.005
_MOST_ROUNDING = 0.02
# Dividing by a sum that is only this far from 1 would spoil the digits and mend nothing.
_ROUND_OFF = 1e-15


class Variable(NamedTuple):
    span: Span
    name: str
    states: tuple[str, ...]


class Definition(NamedTuple):
    """A conditional probability table that is yet to be read, given the variable and its parents."""

    span: Span
    family: list[str]  # the variable, then its parents
    read: Callable[[Variable, list[Variable]], Reals]


class NetworkNode(NamedTuple):
    """The probabilities have an axis for each parent, and then the variable's own."""

    span: Span
    variable: Variable
    parents: list[Variable]
    probabilities: Reals


class BadRow(NamedTuple):
    row: int
    reason: str

    def message(self, variable: Variable, parents: list[Variable]) -> str:
        return f"the probabilities of `{variable.name}`{given(parents, self.row)} {self.reason}"


def checked_variable(span: Span, name: str, states: Sequence[str], listing: Span) -> Variable:
    if not states or "" in states:
        raise PplError(f"`{name}` lacks the name of a state", listing)
    if len(set(states)) < len(states):
        raise PplError(f"`{name}` lists the state `{_first_repeated(states)}` twice", listing)
    return Variable(span, name, tuple(states))


def not_a_chance_node(kind: str, span: Span) -> PplError:
    return PplError(
        f"ppl reads networks of discrete chance nodes, and this is a {kind} node",
        span,
        "write the model as a program, which can have continuous variables, functions and `Decide`",
    )


def assemble(
    source: Source, declared: Iterable[Variable], definitions: Iterable[Definition], block: str
) -> list[NetworkNode]:
    """The variables with their tables, parents first. `block` is what the format calls a definition."""
    variables: dict[str, Variable] = {}
    for variable in declared:
        if variables.setdefault(variable.name, variable) is not variable:
            raise PplError(f"the variable `{variable.name}` is declared twice", variable.span)
    if not variables:
        raise PplError("this network has no variables", Span(source, 0, 0))

    nodes: dict[str, NetworkNode] = {}
    size = 0
    for span, names, read in definitions:
        variable, *parents = family = _family(names, variables, span)
        if variable.name in nodes:
            raise PplError(f"`{variable.name}` has a second {block}", span)
        if len(parents) > _MAX_PARENTS:
            raise PplError(f"`{variable.name}` is over the limit of {_MAX_PARENTS} parents", span)
        size += math.prod(len(member.states) for member in family)
        if size > _MAX_PROBABILITIES:
            raise PplError(
                f"this table takes the network over the limit of {_MAX_PROBABILITIES:,} probabilities", span
            )
        nodes[variable.name] = NetworkNode(span, variable, parents, read(variable, parents))
    for variable in variables.values():
        if variable.name not in nodes:
            raise PplError(f"`{variable.name}` has no {block}", variable.span)
    return _parents_first({name: nodes[name] for name in variables})


def _family(names: list[str], variables: dict[str, Variable], span: Span) -> list[Variable]:
    for name in names:
        if name not in variables:
            raise PplError(f"the variable `{name}` is not declared", span, did_you_mean(name, variables))
    if len(set(names)) < len(names):
        raise PplError(f"`{_first_repeated(names)}` is named twice here", span)
    return [variables[name] for name in names]


def _first_repeated(names: Iterable[str]) -> str:
    return next(name for name, count in Counter(names).items() if count > 1)


def _parents_first(nodes: dict[str, NetworkNode]) -> list[NetworkNode]:
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(nodes, ()))
    for name, node in nodes.items():
        sorter.add(name, *(parent.name for parent in node.parents))
    try:
        return [nodes[name] for name in sorter.static_order()]
    except CycleError as error:
        cycle = error.args[1]
        raise PplError(f"the network has a cycle: {' -> '.join(cycle)}", nodes[cycle[0]].span) from None


def read_rows(text: str, span: Span, variable: Variable, parents: list[Variable]) -> Reals:
    """A table whose numbers run through the variable's own states fastest, and its first parent's slowest."""
    shape = [len(member.states) for member in (*parents, variable)]
    try:
        rows = read_numbers(text, math.prod(shape), variable).reshape(-1, shape[-1])
    except PplError as error:
        raise locate(error, span) from None
    if fault := normalise(rows):
        raise PplError(fault.message(variable, parents), span)
    return rows.reshape(shape)


def read_numbers(text: str, count: int, variable: Variable) -> Reals:
    values = []
    for word in text.replace(",", " ").split():
        try:
            values.append(float(word))
        except ValueError:
            raise PplError(f"`{word[:40]}` is not a number") from None
    if len(values) != count:
        raise PplError(f"`{variable.name}` needs {count} probabilities here, not {len(values)}")
    return np.array(values)


def given(parents: list[Variable], row: int) -> str:
    """The parents' states in a row of a table, for a message."""
    positions = np.unravel_index(row, [len(parent.states) for parent in parents]) if parents else ()
    states = ", ".join(parent.states[position] for parent, position in zip(parents, positions))
    return f" given ({states})" if states else ""


def normalise(rows: Reals) -> BadRow | None:
    """Make each row sum to 1, or else return one that rounding does not excuse, and what is wrong."""
    tolerance = min(_ROUNDING_PER_ENTRY * rows.shape[1], _MOST_ROUNDING)
    if not (rows.min() >= 0 and rows.max() <= 1 + tolerance):
        row, column = np.argwhere(~((rows >= 0) & (rows <= 1 + tolerance)))[0]
        return BadRow(int(row), f"must be between 0 and 1, and one is {rows[row, column]:g}")
    sums = rows.sum(axis=1)
    misses = abs(sums - 1)
    worst = misses.max()
    if worst > tolerance + _ROUND_OFF:
        row = np.argmax(misses > tolerance + _ROUND_OFF)
        return BadRow(int(row), f"sum to {sums[row]:g}, not 1")
    if worst > _ROUND_OFF:
        rows /= np.where(misses > _ROUND_OFF, sums, 1)[:, None]
    return None
