"""Joint draws of a model's variables, and of its observations replicated."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ppl.graph import build
from ppl.graph.node import as_floats
from ppl.graph.operation import Array, Kind
from ppl.graph.stochastic import family_of
from ppl.graph.traverse import draws_under
from ppl.interpreter.context import Observation
from ppl.interpreter.distributions.drawing import sample
from ppl.interpreter.distributions.observing import density_at
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.transaction import Frame
from ppl.interpreter.values.arrays import elements, expanded, maybe_array, maybe_tensor, values_of
from ppl.interpreter.values.types import Map, Tensor, Value, decoded, shown
from ppl.queries.context import QueryContext


class Observed(NamedTuple):
    """One observation's data, with its pointwise log likelihood and replicated data for each draw."""

    data: Any
    log_likelihood: Any
    replicated: Any


def _columns(name: str, value: Value) -> dict[str, Tensor]:
    tensor = maybe_array(value)
    if tensor is not None:
        return {name: tensor}
    items = values_of(value) if type(value) is Map else elements(value)
    keys = value.key_list() if type(value) is Map else range(len(items))
    written = (shown(key)[1:-1] if type(key) is tuple else shown(key) for key in keys)
    return {k: v for key, item in zip(written, items) for k, v in _columns(f"{name}[{key}]", item).items()}


def _typed(values: Array, tensor: Tensor) -> Array:
    if tensor.labels is not None:
        return decoded(values, tensor.labels)
    if tensor.node.kind == Kind.REAL or not np.all(np.abs(values) < 2**62):
        return values
    return values.astype(bool if tensor.node.kind == Kind.BOOL else np.int64)


def _drawn(query: QueryContext, tensors: list[Tensor], count: int) -> list[Array]:
    nodes = query.posterior.substituted([each.node for each in tensors], query.report)
    sample = query.posterior.weighted_sample(nodes, query.report, count)
    return [_typed(values, tensor) for values, tensor in zip(sample.values, tensors)]


def _all_columns(variables: Mapping[str, Value]) -> dict[str, Tensor]:
    return {key: tensor for name, value in variables.items() for key, tensor in _columns(name, value).items()}


def joint_draws(
    query: QueryContext, variables: Mapping[str, Value], count: int, proper_only: bool
) -> dict[str, Array]:
    columns = _all_columns(variables)
    if proper_only:
        columns = {
            k: t for k, t in columns.items() if all(family_of(each).proper for each in draws_under([t.node]))
        }
    return dict(zip(columns, _drawn(query, list(columns.values()), count)))


def _pointwise(run: Interpreter, seen: Observation) -> tuple[Tensor, Tensor, Tensor]:
    """The data, log likelihood and replicate of the rows that were kept."""
    with Frame(run):
        run.rounds = seen.rounds
        data, density = maybe_tensor(seen.value), density_at(run, seen.dist, seen.value, log=True)
        replicate = maybe_tensor(sample(run, seen.dist, seen.name, density.shape))
    assert data is not None
    assert replicate is not None
    kept = expanded(seen.kept, seen.rounds, density.shape).value != 0

    def rows(tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
        node = expanded(tensor, seen.rounds, shape)
        return Tensor(
            node if kept.all() else build.take(node, build.positions(node.shape)[kept]), 0, tensor.labels
        )

    return rows(data, data.shape), rows(density, density.shape), rows(replicate, data.shape)


def predictive_draws(
    query: QueryContext, variables: Mapping[str, Value], count: int
) -> tuple[dict[str, Array], dict[str, Observed]]:
    run, columns = query.run, _all_columns(variables)
    guarded = {each.name for each in run.observed if each.kept.node.sources}
    for name in sorted(guarded):
        run.warnings.append(
            f"`{name}` is observed under a random condition, "
            "so it has no pointwise log likelihood; use Mixture instead"
        )
    always = [each for each in run.observed if each.name not in guarded]
    parts = [_pointwise(run, each) for each in always]
    values = iter(
        _drawn(query, [*columns.values(), *(tensor for part in parts for tensor in part[1:])], count)
    )
    draws = {name: next(values) for name in columns}
    pieces: dict[str, list[tuple[Array, Array, Array]]] = defaultdict(list)
    for seen, (data, _, _) in zip(always, parts):
        pieces[seen.name].append((_typed(as_floats(data.node.value), data), next(values), next(values)))
    observed = {}
    for name, own in pieces.items():
        rows, densities, replicates = zip(*own)
        flat = [
            np.concatenate([each.reshape(count, -1) for each in part], axis=1)
            for part in (densities, replicates)
        ]
        observed[name] = (
            Observed(*own[0]) if len(own) == 1 else Observed(np.concatenate(list(map(np.ravel, rows))), *flat)
        )
    return draws, observed
