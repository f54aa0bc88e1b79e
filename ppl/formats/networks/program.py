"""Bayesian networks in the BIF format, as a program."""

import math
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ppl.errors import PplError, Source, Span, did_you_mean
from ppl.formats.networks.bif_tables import Reals, TableParser
from ppl.formats.networks.bif_text import (
    ProbabilityBlock,
    Variable,
    declarations,
    first_repeated,
    read_name,
    split_names,
)
from ppl.syntax import tree

# A `default` row can fill a table of any size, so the length of the file is no bound.
_MAX_PROBABILITIES = 10**8
_MAX_PARENTS = 60  # NumPy allows an array 64 axes.


class NetworkNode(NamedTuple):
    span: Span
    variable: Variable
    parents: list[Variable]
    probabilities: Reals


def network_program(source: Source) -> tree.Program:
    """A draw for each variable."""
    draws = []
    for span, variable, parents, probabilities in read_network(source):
        labels = tuple(axis.states for axis in (*parents, variable))
        rows: tree.Expression = tree.ProbabilityTable(span, probabilities, labels)
        if parents:
            rows = tree.Index(span, rows, tuple(tree.Name(parent.span, parent.name) for parent in parents))
        distribution = tree.Call(span, "Categorical", (rows,), (), ())
        draws.append(tree.Draw(span, tree.Name(variable.span, variable.name), distribution))
    return tree.Program(source, tuple(draws))


def read_network(source: Source) -> list[NetworkNode]:
    """The variables with their tables, parents first."""
    variables: dict[str, Variable] = {}
    blocks: list[ProbabilityBlock] = []
    for declared in declarations(source):
        if isinstance(declared, ProbabilityBlock):
            blocks.append(declared)
        elif variables.setdefault(declared.name, declared) is not declared:
            raise PplError(f"the variable `{declared.name}` is declared twice", declared.span)
    if not variables:
        raise PplError("this network has no variables", Span(source, 0, 0))

    nodes: dict[str, NetworkNode] = {}
    size = 0
    for block in blocks:
        variable, *parents = family = _family(block, variables)
        if variable.name in nodes:
            raise PplError(f"`{variable.name}` has a second `probability` block", block.span)
        if len(parents) > _MAX_PARENTS:
            raise PplError(f"`{variable.name}` is over the limit of {_MAX_PARENTS} parents", block.span)
        size += math.prod(len(member.states) for member in family)
        if size > _MAX_PROBABILITIES:
            raise PplError(
                f"this table takes the network over the limit of {_MAX_PROBABILITIES:,} probabilities",
                block.span,
            )
        probabilities = TableParser(block, variable, parents).read()
        nodes[variable.name] = NetworkNode(block.span, variable, parents, probabilities)
    for variable in variables.values():
        if variable.name not in nodes:
            raise PplError(f"`{variable.name}` has no `probability` block", variable.span)
    return _parents_first({name: nodes[name] for name in variables})


def _family(block: ProbabilityBlock, variables: dict[str, Variable]) -> list[Variable]:
    """The variable and its parents, from `child | parents` or the older `child parents`."""
    names = []
    for part in block.heading.replace("|", ",", 1).split(","):
        names += [read_name(part)] if read_name(part) in variables else split_names(part)
    child, bar, _ = block.heading.partition("|")
    if not names or (bar and read_name(child) != names[0]):
        raise PplError("a `probability` block needs exactly one variable before its parents", block.span)
    for name in names:
        if name not in variables:
            raise PplError(
                f"the variable `{name}` is not declared", block.span, did_you_mean(name, variables)
            )
    if len(set(names)) < len(names):
        raise PplError(f"`{first_repeated(names)}` is named twice here", block.span)
    return [variables[name] for name in names]


def _parents_first(nodes: dict[str, NetworkNode]) -> list[NetworkNode]:
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(nodes, ()))
    for name, node in nodes.items():
        sorter.add(name, *(parent.name for parent in node.parents))
    try:
        return [nodes[name] for name in sorter.static_order()]
    except CycleError as error:
        cycle = error.args[1]
        raise PplError(f"the network has a cycle: {' -> '.join(cycle)}", nodes[cycle[0]].span) from None
