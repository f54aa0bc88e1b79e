"""Draws that one run of a program hands to another, so that what rests on them means the same in both."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

from ppl.distributions.family import Family
from ppl.graph.node import Node
from ppl.graph.operation import Shape
from ppl.graph.stochastic import Origin, origin_of
from ppl.interpreter.context import Context, Round, Site
from ppl.interpreter.values.types import Tensor


def _place(origin: Origin, path: Sequence[Round]) -> Hashable:
    return origin.span, origin.name, tuple(each.position for each in path)


def _by_place(sites: Sequence[Site]) -> dict[Hashable, list[Node]]:
    found = defaultdict(list)
    for site in sites:
        found[_place(origin_of(site.draw), site.path)].append(site.draw)
    return found


class SharedDraws:
    """`handed` maps some draws of the earlier run to those that the later one makes in their places."""

    def __init__(self, sites: Sequence[Site], handed: Mapping[Node, Node]) -> None:
        self._visits = Counter[Hashable]()
        self._draws = {
            place: [handed.get(draw) for draw in draws]
            for place, draws in _by_place(sites).items()
            if not handed.keys().isdisjoint(draws)
        }

    def redraw(self, run: Context, family: Family, _: list[Tensor], shape: Shape, name: str) -> Tensor | None:
        place = _place(run.origin(name), run.path)
        draws, visit = self._draws.get(place, []), self._visits[place]
        self._visits[place] += 1
        draw = draws[visit] if visit < len(draws) else None
        if draw is None or draw.shape[: draw.ndim - family.event_rank] != run.rounds + shape:
            return None
        run.draws.append(draw)
        run.sites.append(Site(draw, draw, run.path, run.guard))
        return Tensor(draw, len(run.rounds))

    def are_in_place(self, sites: Sequence[Site]) -> bool:
        """Whether the later run came to each place as often as the earlier one, and took every draw."""
        made = _by_place(sites)
        return all(
            len(made[place]) == len(draws)
            and all(ours in (None, its) for ours, its in zip(draws, made[place]))
            for place, draws in self._draws.items()
        )
