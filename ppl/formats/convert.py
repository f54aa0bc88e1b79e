"""Writes a Bayesian network as ppl text."""

from itertools import product

from ppl.errors import PplError, Source
from ppl.formats.networks.network import NetworkNode
from ppl.formats.networks.program import read_network
from ppl.syntax.parser import MAX_PROGRAM_SIZE
from ppl.syntax.quoting import quote_name, quote_string


def convert(source: Source) -> str:
    """The network as ppl text that gives the same answers."""
    network = read_network(source)
    # The least that the text can take, checked before any of it is made.
    _check_size(sum(node.probabilities.size for node in network) * len('"a": 0.0, '), source)
    text = "\n".join(map(_statement, network))
    _check_size(len(text.encode()), source)
    return text


def _check_size(size: int, source: Source) -> None:
    if size > MAX_PROGRAM_SIZE:
        raise PplError(
            f"as ppl text, {source.name} would be over the limit of {MAX_PROGRAM_SIZE // 10**6} MB",
            hint="run the network file itself",
        )


def _statement(node: NetworkNode) -> str:
    states = [quote_string(state) for state in node.variable.states]
    rows = [
        "{" + ", ".join(f"{state}: {probability!r}" for state, probability in zip(states, row)) + "}"
        for row in node.probabilities.reshape(-1, len(states)).tolist()
    ]
    opening = f"{quote_name(node.variable.name)} ~ Categorical("
    if not node.parents:
        return f"{opening}{rows[0]})\n"
    combinations = product(*([quote_string(state) for state in parent.states] for parent in node.parents))
    keys = [_key(combination) + ":" for combination in combinations]
    width = max(map(len, keys))
    lines = "".join(f"    {key:{width}} {row},\n" for key, row in zip(keys, rows))
    selector = _key(tuple(quote_name(parent.name) for parent in node.parents))
    return f"{opening}{{\n{lines}}}[{selector}])\n"


def _key(parts: tuple[str, ...]) -> str:
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"
