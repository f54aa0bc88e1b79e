"""Joint draws of a model's variables, and of its observations replicated."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import PplError
from ppl.graph.node import as_floats
from ppl.graph.operation import Array, Kind
from ppl.graph.stochastic import family_of
from ppl.graph.traverse import draws_under
from ppl.inference.report import Report
from ppl.interpreter.dispatch import TreeWalker
from ppl.interpreter.distributions.drawing import sample
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.transaction import Transaction
from ppl.interpreter.values.arrays import elements, maybe_array, maybe_tensor, values_of
from ppl.interpreter.values.types import DistributionValue, Key, Map, Tensor, Value, decoded, is_keyed, shown
from ppl.queries.context import QueryContext, leaves
from ppl.queries.loops import prior_evidence
from ppl.queries.observed_rows import rows_of
from ppl.queries.sampled_inputs import fixed
from ppl.syntax import tree


class Observed(NamedTuple):
    """One observation's data, with its pointwise log likelihood and replicated data for each draw."""

    data: Any
    log_likelihood: Any
    replicated: Any


class LabelledDraws(NamedTuple):
    posterior: dict[str, Array]
    prior: dict[str, Array]
    observed: dict[str, Observed]
    keys: dict[str, list[Key]]  # of each family that is one array, along its first axis


class Queried:
    """The random values that a run's queries ask for without conditions, by their text."""

    def __init__(self) -> None:
        self.values: dict[str, Value] = {}

    def listen_to(self, run: TreeWalker) -> None:
        answer = run.statements[tree.Query]
        if not (isinstance(answer, partial) and answer.func == self._note):
            run.statements = {**run.statements, tree.Query: partial(self._note, answer)}

    def _note(self, answer: Callable[..., object], run: Interpreter, query: tree.Query) -> None:
        answer(run, query)
        with suppress(PplError), Transaction(run):
            evidence, value = run.evidence, _value_of(run, query)
            if run.evidence is evidence and any(leaf.node.sources for leaf in leaves(value)):
                self.values[query.text] = value


def _value_of(run: Interpreter, query: tree.Query) -> Value:
    written = query.value
    name = query.name or (written.name if isinstance(written, tree.Name) else "")
    named = run.top.names.get(("query", name))
    if query.conditions or not getattr(named, "usable", True):
        hint = "observe the condition, or select among the draws"
        raise PplError(
            f"`{query.text}` has conditions of its own, so it cannot be drawn with the rest", hint=hint
        )
    value = run.evaluate(written) if named is None else fixed(getattr(named, "value", None))
    value = sample(run, value) if isinstance(value, DistributionValue) else value
    for leaf in leaves(value):
        run.complete(leaf, f"`{query.text}`")
    return value


def chosen(run: Interpreter, names: Sequence[tree.Program]) -> dict[str, Value]:
    """The values of some queries: variables, their elements, named queries, or other expressions."""
    queries = [each for program in names for each in program.statements if isinstance(each, tree.Query)]
    return {
        each.value.name if isinstance(each.value, tree.Name) else each.text: _value_of(run, each)
        for each in queries
    }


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


def labelled_draws(
    query: QueryContext, variables: Mapping[str, Value], count: int, whole_families: bool
) -> LabelledDraws:
    arrays, keys = dict(variables), {}
    for name, value in variables.items() if whole_families else ():
        if is_keyed(value) and (block := maybe_tensor(value)) is not None:
            arrays[name], keys[name] = block, value.key_list()
    posterior, observed = predictive_draws(query, arrays, count)
    unweighed = QueryContext(query.run, query.engine, prior_evidence(query.run.endings), Report())
    prior = joint_draws(unweighed, arrays, count, proper_only=True) if query.run.latest_cut is None else {}
    return LabelledDraws(posterior, prior, observed, keys)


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
    parts = [rows_of(run, each, replicated=True) for each in always]
    beside = [tensor for part in parts for tensor in (part.log_likelihood, part.replicate) if tensor]
    values = iter(_drawn(query, [*columns.values(), *beside], count))
    draws = {name: next(values) for name in columns}
    pieces: dict[str, list[tuple[Array, Array, Array]]] = defaultdict(list)
    for name, data, *_ in parts:
        pieces[name].append((_typed(as_floats(data.node.value), data), next(values), next(values)))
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
