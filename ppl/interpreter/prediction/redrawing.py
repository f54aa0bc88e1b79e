"""Gives a run the draws that earlier runs made at the same addresses, and draws only what is new."""

import math
from collections.abc import Container, Iterable
from typing import NamedTuple

import numpy as np

from ppl.distributions.family import Family
from ppl.graph import build
from ppl.graph.node import Node, apply
from ppl.graph.operation import Array, Shape
from ppl.graph.ops.linear_algebra import Inverse
from ppl.graph.stochastic import Draw, draw, family_of, log_density, origin_of, parameters_at
from ppl.interpreter.addresses import Address, Addresser, copies_of, log_prior, reached_rounds, rounds_of
from ppl.interpreter.context import Context, Site
from ppl.interpreter.distributions.drawing import parameter_nodes
from ppl.interpreter.distributions.imputing import gaps_by_row
from ppl.interpreter.values.inputs import MISSING
from ppl.interpreter.values.types import Tensor


class Made(NamedTuple):
    """One round of an earlier site."""

    site: Site
    position: int


def made_by(sites: Iterable[Site], columns: Container[str]) -> dict[Address, Made]:
    addresser = Addresser(columns)
    return {at: Made(site, position) for site in sites for position, at in addresser.add(site).items()}


def _event_shape(site: Site) -> Shape:
    return site.draw.shape[site.draw.ndim - family_of(site.draw).event_rank :]


class _Copies(NamedTuple):
    """Some of a site's independent draws: their flat places, and their values with a row each."""

    places: Array
    values: Node


class Redrawing:
    """A draw whose parameters are missing is missing too, until a later run can make it."""

    def __init__(self, run: Context, earlier: dict[Address, Made], columns: Container[str]) -> None:
        self._run, self._earlier, self.addresser = run, earlier, Addresser(columns)
        self._addressed: list[tuple[Site, dict[int, Address]]] = []
        self.fresh: list[Node] = []
        self.log_priors: list[tuple[Site, Node]] = []  # of the values that were taken over, as drawn now

    def _catch_up(self) -> None:
        """With the sites that have been taken back, and with those that were drawn plainly."""
        sites, known = self._run.sites, self._addressed
        while known and (len(known) > len(sites) or known[-1][0] is not sites[len(known) - 1]):
            self.addresser.remove(known.pop()[1].values())
        known += [(site, self.addresser.add(site)) for site in sites[len(known) :]]

    def __call__(self, family: Family, parameters: list[Tensor], shape: Shape, name: str) -> Tensor | None:
        run, copies = self._run, self._run.rounds + shape
        if not math.prod(copies):
            return None
        gaps = np.zeros(math.prod(copies), bool)
        for node, rank in zip(parameter_nodes(run, family, parameters, shape), family.ranks):
            gaps |= gaps_by_row(node, rank, copies)
        nodes = parameter_nodes(run, family, [run.present(each)[0] for each in parameters], shape)
        whole = draw(family, nodes, copies, run.origin(name))
        site = Site(whole, whole, run.path, run.guard, run.labels)
        self._catch_up()
        addresses = self.addresser.add(site)
        self.addresser.remove(addresses.values())
        parts = self._taken_over(site, addresses)
        if not parts and not gaps.any():
            return None
        taken = np.zeros(len(gaps), bool)
        for each in parts:
            taken[each.places] = True
        if parts and parts[0].values.shape[1:] != _event_shape(site):
            return self._continued(site, parts)
        gaps &= np.repeat(reached_rounds(site), math.prod(shape))
        parts += self._fresh(site, np.flatnonzero(~taken & ~gaps))
        if (unknown := np.flatnonzero(~taken & gaps)).size:
            parts.append(_Copies(unknown, build.broadcast(MISSING.node, (len(unknown), *_event_shape(site)))))
        site = site._replace(value=_assembled(parts, whole.shape))
        if taken.any():
            self.log_priors.append((site, log_prior(site, taken.reshape(math.prod(run.rounds), -1))))
        run.sites.append(site)
        return Tensor(site.value, len(run.rounds))

    def _taken_over(self, site: Site, addresses: dict[int, Address]) -> list[_Copies]:
        pairs: dict[int, tuple[Site, list[tuple[int, int]]]] = {}
        for position, address in addresses.items():
            if (made := self._earlier.get(address)) is not None:
                pairs.setdefault(id(made.site), (made.site, []))[1].append((position, made.position))
        parts = [_overlap(site, old, *np.array(rounds).T) for old, rounds in pairs.values()]
        return [each for each in parts if each is not None and each.places.size]

    def _fresh(self, site: Site, places: Array) -> list[_Copies]:
        if not places.size:
            return []
        family, op = family_of(site.draw), site.draw.op
        assert isinstance(op, Draw)
        parameters = parameters_at(family, site.draw.args, op.copies, places)
        return [_Copies(places, self._noted(draw(family, parameters, places.shape, op.origin)))]

    def _noted(self, node: Node) -> Node:
        self._run.draws.append(node)
        self.fresh.append(node)
        return node

    def _continued(self, site: Site, parts: list[_Copies]) -> Tensor:
        """One Gaussian vector that has grown, as a Gaussian process does: the rest given the beginning."""
        family, (mean, cholesky), known = family_of(site.draw), site.draw.args, build.flatten(parts[0].values)
        count, places = known.size, build.positions(cholesky.shape)
        first, rest = build.take(mean, np.arange(count)), build.take(mean, np.arange(count, mean.size))
        corner, below, last = (
            build.take(cholesky, block)
            for block in (places[:count, :count], places[count:, :count], places[count:, count:])
        )
        centre = rest + build.matvec(below, build.matvec(apply(Inverse(), corner), known - first))
        further = self._noted(draw(family, [centre, last], (), origin_of(site.draw)))
        site = site._replace(value=build.join([known, further]))
        self.log_priors.append((site, log_density(family, known, [first, corner])))
        self._run.sites.append(site)
        return Tensor(site.value)


def _overlap(new: Site, old: Site, new_rounds: Array, old_rounds: Array) -> _Copies | None:
    """What some rounds of an earlier site give: an array may have grown, and a family gained labels."""
    shape, before, event = copies_of(new), copies_of(old), _event_shape(old)
    is_vector = family_of(new.draw).gaussian and new.draw.ndim == old.draw.ndim == len(event) == 1
    if len(shape) != len(before) or not (
        event == _event_shape(new) or (is_vector and event < new.draw.shape)
    ):
        return None
    now, then = build.positions(shape), build.positions(before)
    if new.labels and old.labels and shape:
        earlier = {label: place for place, label in enumerate(old.labels)}
        now = now[[label in earlier for label in new.labels]]
        then = then[[earlier[label] for label in new.labels if label in earlier]]
    common = tuple(slice(min(a, b)) for a, b in zip(now.shape, then.shape))
    places = np.add.outer(new_rounds * math.prod(shape), now[common]).ravel()
    sources = np.add.outer(old_rounds * math.prod(before), then[common]).ravel()
    present = ~gaps_by_row(old.value, len(event), rounds_of(old.path) + before)[sources]
    cells = np.add.outer(sources[present] * math.prod(event), build.positions(event))
    return _Copies(places[present], build.take(old.value, cells))


def _assembled(parts: list[_Copies], shape: Shape) -> Node:
    joined, order = build.join([each.values for each in parts]), np.concatenate([p.places for p in parts])
    cells = build.positions(joined.shape).reshape(len(order), -1)
    return build.take(joined, cells[np.argsort(order)].reshape(shape))
