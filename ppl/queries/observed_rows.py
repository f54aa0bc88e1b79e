"""Observations as rows of data, each with its log likelihood."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import constant
from ppl.graph.operation import Array
from ppl.inference.prior_sampling import prior_draws
from ppl.inference.streams import Stream
from ppl.interpreter.context import ALWAYS, Observation
from ppl.interpreter.distributions.drawing import sample
from ppl.interpreter.distributions.observing import density_at
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.transaction import Frame
from ppl.interpreter.values.arrays import array_of, expanded, maybe_tensor, tensor_of
from ppl.interpreter.values.types import Tensor, plain
from ppl.queries.context import QueryContext

_WORLDS = 500  # from the prior and again from the posterior, to see which branches exclude each other


class Rows(NamedTuple):
    """The rows that an observation kept, and their `places` among the `total` of its rows."""

    name: str
    data: Tensor
    log_likelihood: Tensor
    replicate: Tensor | None
    places: Array
    total: int


def rows_of(run: Interpreter, seen: Observation, replicated: bool = False) -> Rows:
    with Frame(run):
        run.rounds = seen.rounds
        run.mask = Tensor(constant(False))  # the kept rows were checked, and the others may have gaps
        data, density = maybe_tensor(seen.value), density_at(run, seen.dist, seen.value, log=True)
        replicate = maybe_tensor(sample(run, seen.dist, seen.name, density.shape)) if replicated else None
    assert data is not None
    kept = expanded(seen.kept, seen.rounds, density.shape).value != 0

    def rows(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
        node = expanded(tensor, seen.rounds, shape)
        return Tensor(
            node if kept.all() else build.take(node, build.positions(node.shape)[kept]), 0, tensor.labels
        )

    replicate = replicate and rows(replicate, data.shape)
    return Rows(
        seen.name,
        rows(data, data.shape),
        rows(density, density.shape),
        replicate,
        np.flatnonzero(kept),
        kept.size,
    )


def merged_rows(query: QueryContext, observations: Sequence[Observation]) -> Rows:
    """For data that each branch of a random `if` observes. A row's likelihood is that of the branch taken."""
    name, parts = observations[0].name, [rows_of(query.run, o._replace(kept=ALWAYS)) for o in observations]
    densities = build.join([build.flatten(each.log_likelihood.node) for each in parts])
    guards = build.join(
        [
            build.flatten(expanded(each.kept, each.rounds, part.log_likelihood.shape[len(each.rounds) :]))
            for each, part in zip(observations, parts)
        ]
    )
    values = [
        tuple(row)
        for data, total in ((each.data, each.total) for each in parts if each.total)
        for row in plain(data.node.value.reshape(total, -1), data.node.kind, data.labels)
    ]
    likely = query.posterior.weighted_sample([query.substituted(guards)], query.report, _WORLDS).values
    drawn = prior_draws([guards], _WORLDS, query.posterior.generator(Stream.GUARDS))
    taken = np.concatenate([*likely, *drawn]).T != 0
    if (rows := _paired(values, taken)) is None:
        raise PplError(
            f"`{name}` is observed under a random condition and not otherwise, so no row can be left out",
            hint="observe it once in every branch",
        )
    branches = np.full((len(rows), max(map(len, rows), default=1)), len(values))  # padded with a zero
    for padded, row in zip(branches, rows):
        padded[: len(row)] = row
    counted = build.join([build.where(guards, densities, 0), build.zeros((1,))])
    merged = build.total(build.take(counted, branches), 1)
    cells = [cell for row in rows for cell in values[row[0]]]
    return Rows(name, tensor_of(array_of(cells), name), Tensor(merged), None, np.arange(len(rows)), len(rows))


def _paired(values: Sequence[tuple[object, ...]], taken: Array) -> list[list[int]] | None:
    """Sets of equal values, of which each world observes just one. None if some are left over."""
    rows: list[list[int]] = []
    unfinished: dict[tuple[object, ...], list[tuple[list[int], Array]]] = defaultdict(list)
    for place in np.flatnonzero(taken.any(axis=1)).tolist():
        waiting = unfinished[values[place]]
        at = next((i for i, (_, seen) in enumerate(waiting) if not np.any(seen & taken[place])), len(waiting))
        if at == len(waiting):
            rows.append([])
            waiting.append((rows[-1], np.zeros(taken.shape[1], bool)))
        row, seen = waiting[at]
        row.append(place)
        seen |= taken[place]
        if seen.all():
            del waiting[at]
    return None if any(unfinished.values()) else rows
