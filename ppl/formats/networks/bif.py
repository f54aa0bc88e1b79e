"""Networks in the Bayesian Interchange Format."""

from ppl.errors import PplError, Source
from ppl.formats.networks.bif_tables import TableParser
from ppl.formats.networks.bif_text import ProbabilityBlock, declarations, read_name, split_names
from ppl.formats.networks.network import Definition, NetworkNode, Variable, assemble


def read_bif(source: Source) -> list[NetworkNode]:
    declared = list(declarations(source))
    variables = [each for each in declared if isinstance(each, Variable)]
    names = {variable.name for variable in variables}
    definitions = (_definition(each, names) for each in declared if isinstance(each, ProbabilityBlock))
    return assemble(source, variables, definitions, "`probability` block")


def _definition(block: ProbabilityBlock, declared: set[str]) -> Definition:
    """The heading is `child | parents`, or the older `child parents`."""
    names = []
    for part in block.heading.replace("|", ",", 1).split(","):
        names += [read_name(part)] if read_name(part) in declared else split_names(part)
    child, bar, _ = block.heading.partition("|")
    if not names or (bar and read_name(child) != names[0]):
        raise PplError("a `probability` block needs exactly one variable before its parents", block.span)
    return Definition(
        block.span, names, lambda variable, parents: TableParser(block, variable, parents).read()
    )
