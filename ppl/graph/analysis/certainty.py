"""Values that the conditions plainly fix, as `not b` fixes `b * x`."""

from collections.abc import Iterable, Iterator

from ppl.graph import build
from ppl.graph.node import FALSE, TRUE, Node, constant
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Condition
from ppl.graph.traverse import ancestors, rebuilt


def sure_events(terms: Iterable[Node]) -> list[Node]:
    """What the program's single conditions require of every world."""
    return [
        each.args[1]
        for each in terms
        if isinstance(each.op, Condition) and not (each.op.cut or each.shape) and each.args[0] is TRUE
    ]


def _fixed_by(event: Node) -> Iterator[tuple[Node, Node]]:
    pending = [event]
    while pending:
        each = pending.pop()
        yield each, TRUE
        if each.op is elementwise.AND:
            pending += each.args
        elif each.op is elementwise.NOT:
            yield each.args[0], FALSE
        elif each.op in (elementwise.EQUAL, elementwise.SAME_OUTCOME):
            for side, other in (each.args, each.args[::-1]):
                if other.value is not None:
                    yield side, constant(other.value, side.kind)


def is_certain(node: Node, terms: Iterable[Node]) -> bool:
    """Whether one value is left once what the conditions fix is put in. False proves nothing."""
    fixed = {part: value for event in sure_events(terms) for part, value in _fixed_by(event) if part.sources}
    for each in ancestors([node]):
        if each.args and each not in fixed:
            args = [fixed.get(arg, arg) for arg in each.args]
            fixed[each] = build.where(*args) if each.op is elementwise.SELECT else rebuilt(each, args)
    rest = fixed.get(node, node)
    return not rest.sources or rest.bounds[0] == rest.bounds[1]
