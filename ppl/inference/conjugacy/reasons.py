"""Why a term has no closed form, in a teacher's words."""

from ppl.graph.node import Node
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Condition, Draw, Observe, family_of, origin_of
from ppl.graph.traverse import ancestors
from ppl.inference.wording import likelihood_name, title, titles

_LINKS = {"BernoulliLogit": "a logit", "BinomialLogit": "a logit", "PoissonLog": "a logarithm"}
_VERBS = {"multiply": "is scaled", "add": "is shifted", "subtract": "is shifted", "divide": "is in a ratio"}


def why_not_conjugate(each: Node) -> str | None:
    nodes = ancestors([each], through_draws=False)
    draws = [node for node in nodes if isinstance(node.op, Draw) and node.smooth]
    span = origin_of(each).span
    if not draws or span is None:
        return None
    reason = _reason(each, nodes, draws)
    return f"line {span.line} is not conjugate because {reason}, so {titles(draws)} must be sampled"


def _reason(each: Node, nodes: list[Node], draws: list[Node]) -> str:
    *others, last = dict.fromkeys(family_of(node).name for node in draws)
    priors = f"{', '.join(others)} and {last} priors" if others else f"a {last} prior"
    if isinstance(each.op, Condition):
        return "its condition is not an interval of one closed form"
    if not isinstance(each.op, Observe):
        return f"what is left of its likelihood has no rule for {priors}"
    likelihood = likelihood_name(each)
    if any(isinstance(node.op, Draw) and not node.smooth for node in nodes):
        return "either no rule fits, or a closed form would tie too many discrete draws together"
    if likelihood in _LINKS:
        return f"its parameter is given by {_LINKS[likelihood]}"
    uses = [node for node in nodes[:-1] if node.smooth and not node.op.moves]
    drawn = set(draws)
    steps = [(node, arg) for node in uses for arg in node.args if arg in drawn]
    for node, arg in steps:
        squared = node.op is elementwise.POWER and node.args[1].always(2)
        if squared or (node.op is elementwise.MULTIPLY and node.args[0] is node.args[1]):
            return f"{title(arg)} is squared"
        if node.op.ranks is None and node.op.name not in _VERBS:
            return f"{title(arg)} passes through {node.op.name}"
    if steps and len(draws) == 1 and steps[0][0].op.name in _VERBS:
        return f"{title(draws[0])} {_VERBS[steps[0][0].op.name]} on its way into {likelihood}"
    return f"no rule pairs {priors} with this use of {likelihood}"
