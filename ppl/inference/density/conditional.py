"""A density for moves of the position alone, in which what rests only on the outcomes is computed once."""

from ppl.graph import build
from ppl.graph.node import DISCRETE, apply
from ppl.graph.stochastic import Input
from ppl.graph.tape import Tape
from ppl.graph.traverse import Substitution, ancestors
from ppl.inference.density.space import Space, VectorSlice
from ppl.inference.density.target import Target


def given_outcomes(space: Space) -> tuple[Tape, Target]:
    """A tape from the outcomes to a vector, and the tempered target that takes that vector in their place."""
    parts = space.tempered_parts
    readers = [node.args for node in ancestors(parts) if node.sources != DISCRETE]
    read = [arg for args in (*readers, parts) for arg in args if arg.sources == DISCRETE]
    settled = list(dict.fromkeys(read))
    vector, slices, start = apply(Input((sum(each.size for each in settled),), DISCRETE)), {}, 0
    for each in settled:
        slices[each] = apply(VectorSlice(start, each.shape, each), vector)
        start += each.size
    tape = Tape(list(map(Substitution(slices), parts)), [space.position, vector])
    return Tape([build.join(settled)], [space.outcomes]), Target(tape, space.position.size)
