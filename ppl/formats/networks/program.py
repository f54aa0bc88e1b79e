"""A Bayesian network file, as a program."""

from ppl.errors import Source
from ppl.formats.networks.bif import read_bif
from ppl.formats.networks.hugin import read_hugin
from ppl.formats.networks.network import NetworkNode
from ppl.formats.suffixes import suffix_of
from ppl.syntax import tree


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
    if suffix_of(source.name) == ".net":
        return read_hugin(source)
    if source.text.lstrip().startswith("<"):  # whatever its suffix, since some tools call XMLBIF `.bif`
        from ppl.formats.networks.xmlbif import read_xmlbif

        return read_xmlbif(source)
    return read_bif(source)
