"""The names of draws and terms, and the small phrases that reports and errors share."""

from collections.abc import Iterable

from ppl.distributions.registry import FAMILIES
from ppl.graph.node import Node
from ppl.graph.stochastic import Origin, family_of, origin_of


def likelihood_name(observed: Node) -> str:
    return family_of(observed).name.replace("Residuals", "Normal").removeprefix("TwoSided")


def written_name(node: Node) -> str:
    """Of its family, as a program writes it: `Bernoulli(logit=x)` is a Bernoulli."""
    names = (vars(kind).get("name", "") for kind in type(family_of(node)).__mro__)
    return next((name for name in names if name in FAMILIES), family_of(node).name)


def title(node: Node) -> str:
    origin = origin_of(node)
    return origin.name or f"the {written_name(node)} draw{on_line(origin)}"


def titles(nodes: Iterable[Node]) -> str:
    return listed(dict.fromkeys(map(title, nodes)), 6)


def listed(items: Iterable[str], most: int = 4, separator: str = ", ") -> str:
    own = list(items)
    return separator.join(own[:most]) + (f" and {len(own) - most:,} more" if len(own) > most else "")


def on_line(origin: Origin) -> str:
    return f" on line {origin.span.line}" if origin.span else ""


def counted(count: float, noun: str, plural: str = "s") -> str:
    return f"{count:,.12g} {noun}{'' if count == 1 else plural}"
