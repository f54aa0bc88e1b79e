"""Checking a distribution's parameters, and bringing them to its canonical form."""

import itertools
import math
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from ppl.distributions.family import Domain, Family, Parameter, Requirement
from ppl.distributions.registry import VARIANTS
from ppl.errors import PplError, did_you_mean
from ppl.graph import build
from ppl.graph.analysis.patterns import is_on_simplex, support_of
from ppl.graph.node import TRUE, Node, apply, as_floats, constant
from ppl.graph.operation import Array, Kind, Operand, Operation
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.linear_algebra import Cholesky, Inverse
from ppl.graph.stochastic import not_rational
from ppl.interpreter.arithmetic import is_whole
from ppl.interpreter.context import ALWAYS, Context
from ppl.interpreter.values.arrays import aligned, common_shape, lifted
from ppl.interpreter.values.types import Tensor, Value, shown_shape

Arguments = dict[str, Value]  # by the names of their parameters
_FOREIGN_PARAMETERS = {
    "observed": "attach data with `observe y ~ D`",
    "obs": "attach data with `observe y ~ D`",
    "shape": "write size= for an array of draws",
    "mass": "mass= goes with interval=, in Normal and LogNormal",
    "dims": "write size= for an array of draws",
}
_STABLE_FORMS = {
    "Bernoulli": (elementwise.SIGMOID, "BernoulliLogit"),
    "Binomial": (elementwise.SIGMOID, "BinomialLogit"),
    "Poisson": (elementwise.EXP, "PoissonLog"),
}


def usage(name: str, signature: Sequence[Parameter]) -> str:
    written = ", ".join(p.name for p in signature if p.replaces is None)
    others = ", ".join(f"{p.name}=" for p in signature if p.replaces is not None)
    return f"it is {name}({written})" + (f", or by name {others}" if others else "")


def by_name(
    name: str, signature: Sequence[Parameter], arguments: list[Value], keywords: Arguments
) -> Arguments:
    """The arguments under their parameters' names. Those left to their defaults are absent."""
    positional = [p for p in signature if p.replaces is None]
    if len(arguments) <= len(positional) and not keywords:
        return {p.name: argument for p, argument in zip(positional, arguments)}
    hint = usage(name, signature)
    if len(arguments) > len(positional):
        raise PplError(
            f"{name} takes {len(positional)} parameters, but {len(arguments)} are given",
            hint=f"{hint}; size= gives an array",
        )
    written = {p.name: argument for p, argument in zip(positional, arguments)}
    places = {p.name: p.replaces or p.name for p in signature}
    for keyword, argument in keywords.items():
        if keyword not in places:
            guess = _FOREIGN_PARAMETERS.get(keyword) or did_you_mean(
                keyword, [*places, "size", "over", "reference"]
            )
            raise PplError(
                f"{name} has no parameter `{keyword}`", hint=f"{guess} ({hint})" if guess else hint
            )
        for other in written:
            if places[other] == places[keyword]:
                twice = f"`{keyword}` twice" if other == keyword else f"both `{other}` and `{keyword}`"
                raise PplError(f"{name} is given {twice}", hint=hint)
        written[keyword] = argument
    return written


class _RequirementHolds(Operation):
    name = "requirement"

    def __init__(self, requirement: Requirement, ranks: tuple[int, ...]) -> None:
        self.requirement, self.ranks = requirement, ranks

    def kind(self, args: Sequence[Operand]) -> Kind:
        return Kind.BOOL

    def bounds(self, args: Sequence[Operand]) -> tuple[float, float]:
        """Requirements on single numbers are orderings, which hold everywhere if at the corners."""
        if any(self.ranks or ()):
            return 0.0, 1.0
        corners = np.array(list(itertools.product(*(arg.bounds for arg in args))))
        return float(np.all(self.value(*corners.T))), 1.0

    def value(self, *args: Array) -> Array:
        return np.asarray(self.requirement.holds(*args), dtype=float)


class _GraphAlgebra:
    def normalise(self, weights: Node) -> Node:
        """Weights whose sum may overflow are first scaled down by a power of two, which rounds nothing."""
        total = build.total(weights, 1)
        is_ordinary = weights.smooth and math.isinf(weights.bounds[1])  # unbounded, but not seen to be huge
        if math.isinf(total.bounds[1]) and not is_ordinary:
            weights = weights / 2 ** weights.shape[-1].bit_length()
            total = build.total(weights, 1)
        return weights / build.unsqueeze(total)

    def cholesky(self, matrix: Node) -> Node:
        return apply(Cholesky(), matrix)

    def inverse(self, matrix: Node) -> Node:
        return apply(Inverse(), matrix)


def _within(domain: Domain, x: Node) -> Node:
    (lower, upper), holds = x.bounds, TRUE
    if not (lower > domain.lower or (lower == domain.lower and _allowed(x, lower, domain.open_lower))):
        holds = (build.less if domain.open_lower else build.at_most)(domain.lower, x)
    if not (upper < domain.upper or (upper == domain.upper and _allowed(x, upper, domain.open_upper))):
        holds = build.both(holds, (build.less if domain.open_upper else build.at_most)(x, domain.upper))
    return holds


def _allowed(x: Node, end: float, is_open: bool) -> bool:
    """A bound may be the domain's end if that is closed, or an infinity that x never reaches."""
    return not is_open or (math.isinf(end) and x.value is None and _is_finite(x))


def _is_finite(x: Node) -> bool:
    """A count is, whatever its bounds, and so is a multiple of one."""
    if x.op is elementwise.MULTIPLY and x.kind == Kind.REAL and not x.smooth:
        return all(arg.kind < Kind.REAL or all(map(math.isfinite, arg.bounds)) for arg in x.args)
    return x.smooth or x.kind < Kind.REAL


def _checked(context: Context, name: str, parameter: Parameter, tensor: Tensor) -> tuple[Tensor, bool]:
    domain, node = parameter.domain, tensor.node
    inside = _within(domain, node)
    if inside is TRUE and not (domain.whole and node.kind == Kind.REAL):
        return tensor, True
    message = f"{name}'s `{parameter.name}` must be {domain.description}"
    hint = None
    if node.smooth and domain.lower == 0:
        priors = "Beta" if domain.upper == 1 else "HalfNormal or Gamma"
        hint = f"give it a prior that keeps it so, such as {priors}"
    valid = context.require(tensor.like(inside) if inside.shape else Tensor(inside), message, hint, tensor)
    if domain.whole and node.kind == Kind.REAL:
        if node.smooth:
            raise PplError(f"{message}, but this is continuous", hint="are the arguments in the right order?")
        valid &= context.require(is_whole(tensor), message, "are the arguments in the right order?", tensor)
        node = apply(elementwise.ROUND, node)
    if not (node.smooth or context.fractions or domain.open_upper) and node.bounds[1] > domain.upper:
        node = build.minimum(node, domain.upper)  # round-off may have carried it just past that end
    return tensor.like(node), valid


def valid_example(parameter: Parameter, tensor: Tensor) -> Tensor:
    if not parameter.rank:
        return Tensor(constant(parameter.example))
    size = tensor.shape[-1]
    return Tensor(constant(np.eye(size) if parameter.rank == 2 else np.full(size, 1 / size)))


def _from_valid_table(
    context: Context, family: Family, parameter: Parameter, tensor: Tensor
) -> Tensor | None:
    """Probabilities that are a row of a constant table are checked and normalised once, in the table."""
    node = tensor.node
    if not (isinstance(node.op, structural.Pick) and node.op.count < node.op.rank and node.missing is None):
        return None
    table = node.args[0]
    if table.value is None:
        return None
    if (table, parameter.name) not in context.valid_tables:
        values = as_floats(table.value)
        applicable = [r for r in family.requirements if r.names == (parameter.name,)]
        valid = np.all(parameter.domain.contains(values)) and all(np.all(r.holds(values)) for r in applicable)
        ready = table if valid else None
        if valid and (context.fractions or np.abs(values.sum(axis=-1) - 1).max() > 1e-15):
            ready = _GraphAlgebra().normalise(context.exact(Tensor(table)).node)
        context.valid_tables[table, parameter.name] = ready
    normalised = context.valid_tables[table, parameter.name]
    if normalised is table:
        return tensor
    return None if normalised is None else tensor.like(apply(node.op, normalised, *node.args[1:]))


def _valid_probabilities(context: Context, family: Family, written: dict[str, Tensor]) -> Tensor | None:
    for each, tensor in written.items():
        if tensor.ndim and tensor.shape[-1]:
            ready = _from_valid_table(context, family, signature_of(family)[each], tensor)
            return tensor if ready is None and is_on_simplex(tensor.node) else ready
    return None


@cache
def signature_of(family: Family) -> dict[str, Parameter]:
    return {parameter.name: parameter for parameter in family.signature}


def canonical(context: Context, family: Family, written: dict[str, Tensor]) -> tuple[Family, list[Tensor]]:
    """Check the written parameters. Where this code is not reached, invalid ones become harmless."""
    name, signature = family.written_name, signature_of(family)
    if (
        family.categorical
        and "logit" not in written
        and (ready := _valid_probabilities(context, family, written)) is not None
    ):
        return family, [ready]
    filled = {signature[each].replaces or each for each in written}
    for parameter in family.signature[len(family.built_on) :]:
        if parameter.replaces is None and parameter.name not in filled:
            if parameter.default is None:
                raise PplError(f"{name} needs its `{parameter.name}`", hint=usage(name, family.signature))
            written[parameter.name] = Tensor(constant(parameter.default))
    for each, tensor in written.items():
        rank = signature[each].rank
        if tensor.ndim < rank or (rank and not tensor.shape[-1]):
            what = "a matrix" if rank == 2 else "an array with at least one element"
            raise PplError(f"{name}'s `{each}` must be {what}, but it is {shown_shape(tensor.shape)}")
        if rank == 2 and tensor.shape[-1] != tensor.shape[-2]:
            raise PplError(f"{name}'s `{each}` must be square, but it has {shown_shape(tensor.shape)}")
    common_shape([t.shape[: t.ndim - signature[each].rank] for each, t in written.items()])

    valid = True
    for each, tensor in written.items():
        written[each], fine = _checked(context, name, signature[each], context.exact(tensor))
        valid &= fine
    for requirement in family.requirements:
        if all(each in written for each in requirement.names):
            tensors = [written[each] for each in requirement.names]
            if support_of(tensors[0].node) in requirement.met_by:
                continue
            ranks = tuple(signature[each].rank for each in requirement.names)
            holds = lifted(partial(apply, _RequirementHolds(requirement, ranks)), *tensors, ranks=ranks)
            valid &= context.require(
                holds, f"invalid {name}: {requirement.message}", of=tensors[0] if holds.node.sources else None
            )
    if not valid and context.guard is not ALWAYS:
        for each, tensor in written.items():
            written[each] = context.exact(
                lifted(
                    build.where, context.guard, tensor, context.exact(valid_example(signature[each], tensor))
                )
            )
    return _converted(context, family, written, signature)


def _converted(
    context: Context, family: Family, written: dict[str, Tensor], signature: dict[str, Parameter]
) -> tuple[Family, list[Tensor]]:
    nodes, depth = aligned(list(written.values()), [signature[each].rank for each in written])
    symbols: dict[str, Any] = dict(zip(written, nodes))
    if "p" in symbols and signature["p"].rank and not symbols["p"].smooth:
        symbols["p"] = _GraphAlgebra().normalise(symbols["p"])
    if context.fractions and {"logit", "log_rate"} & set(written):
        raise not_rational("a probability given by its logit or logarithm")
    family, parameters = family.canonical(symbols, _GraphAlgebra())
    link, stable = _STABLE_FORMS.get(family.name, (None, ""))
    if parameters and parameters[-1].op is link:
        family, parameters = VARIANTS[stable], (*parameters[:-1], parameters[-1].args[0])
    ranks = family.ranks
    try:
        family.event_shape(*(p.shape[p.ndim - rank :] for p, rank in zip(parameters, ranks)))
    except ValueError as clash:
        raise PplError(f"the sizes of {family.written_name}'s parameters do not match: {clash}") from None
    widest = max(t.ndim - signature[each].rank for each, t in written.items())
    return family, [Tensor(p, depth if p.ndim - rank > widest else 0) for p, rank in zip(parameters, ranks)]
