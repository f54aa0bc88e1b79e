"""Drawing from a distribution value."""

import math

import numpy as np

from ppl.distributions.combinators.ordered import Ordered
from ppl.distributions.family import Family
from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.node import Node, apply, as_floats, constant
from ppl.graph.operation import Shape
from ppl.graph.ops import structural
from ppl.graph.stochastic import Deal, Deck, Draw
from ppl.interpreter.arithmetic import refuse_if_per_round
from ppl.interpreter.context import ALWAYS, Context, Site
from ppl.interpreter.distributions.forms import CATEGORICAL, batch_shape, numeric_form
from ppl.interpreter.distributions.labelled import family_of_draws
from ppl.interpreter.padding import without_gaps
from ppl.interpreter.values.arrays import (
    array_of,
    common_shape,
    expanded,
    length,
    lifted,
    maybe_array,
    maybe_tensor,
    numbers,
)
from ppl.interpreter.values.distributions import (
    BoundedValue,
    DiracValue,
    LabelledValue,
    MixtureValue,
    PaddedValue,
    ParametricValue,
    ShuffleValue,
)
from ppl.interpreter.values.padded import filled, first_rows
from ppl.interpreter.values.selection import gather, where
from ppl.interpreter.values.types import (
    DistributionValue,
    Map,
    Tensor,
    Value,
    is_keyed,
    shown_shape,
    simplified,
)

_SINGULAR = 1e-6  # a Cholesky pivot this small beside its row makes the density useless
_SMALL_ALPHA = 0.5  # above this, no Gamma draw comes near the least float
_MAX_SHUFFLED = 10**7


def parameter_nodes(context: Context, family: Family, parameters: list[Tensor], shape: Shape) -> list[Node]:
    """Nodes that broadcast to the current rounds followed by the shape."""
    ndim = len(context.rounds) + len(shape)
    return [tensor.padded(ndim + rank) for tensor, rank in zip(parameters, family.ranks)]


def draw_family(
    context: Context,
    family: Family,
    parameters: list[Tensor],
    shape: Shape,
    name: str,
    deck: Deck | None = None,
) -> Tensor:
    if context.fractions and not family.finite:
        raise PplError(
            "--fractions needs a finite discrete model, "
            f"but {family.written_name} has infinitely many values",
            hint="run it without --fractions",
        )
    if context.redraw and (again := context.redraw(family, parameters, shape, name)):
        return again
    parameters = [context.complete(each, f"a parameter of {family.written_name}") for each in parameters]
    nodes = parameter_nodes(context, family, parameters, shape)
    where_drawn = family, context.rounds + shape, context.origin(name)
    node = apply(Draw(*where_drawn) if deck is None else Deal(*where_drawn, deck, nodes[0]), *nodes)
    if not node.size:
        return Tensor(constant(np.zeros(node.shape), node.kind), len(context.rounds))
    context.draws.append(node)
    context.sites.append(Site(node, node, context.path, context.guard, context.labels))
    return Tensor(node, len(context.rounds))


def _flat(context: Context, dist: ParametricValue, shape: Shape, name: str) -> Tensor:
    """Between finite bounds a flat prior is a uniform one, weighted by its width."""
    lower, upper = dist.parameters
    context.improper.append(context.origin(name))
    if all(end.node.value is None or np.isfinite(as_floats(end.node.value)).all() for end in (lower, upper)):
        if dist.family.event_rank:
            raise PplError("Ordered cannot take a Flat prior between finite bounds", hint="use Uniform")
        width = lifted(lambda a, b: build.log(b - a), lower, upper)
        if not width.node.always(0):
            context.factor(Tensor(expanded(width, context.rounds, shape), len(context.rounds)), of_prior=True)
        return draw_family(context, FAMILIES["Uniform"], dist.parameters, shape, name)
    if context.guard is not ALWAYS:
        refuse_if_per_round(context.guard)
        raise PplError(
            "an improper prior cannot be drawn under a random condition: "
            "the odds of the branches would be arbitrary",
            hint="use a wide proper prior, or draw it before the branch",
        )
    return draw_family(context, dist.family, dist.parameters, shape, name)


def _is_degenerate(cholesky: Tensor) -> bool:
    values = cholesky.node.value
    return values is not None and bool(
        np.any(np.diagonal(values, axis1=-2, axis2=-1) <= _SINGULAR * np.linalg.norm(values, axis=-1))
    )


def _parametric(context: Context, dist: ParametricValue, shape: Shape, name: str) -> Value:
    if not dist.family.proper:
        return _flat(context, dist, shape, name)
    if dist.family.gaussian and dist.family.event_rank and _is_degenerate(dist.parameters[1]):
        mean, cholesky = (
            context.complete(each, "a parameter of MultivariateNormal") for each in dist.parameters
        )
        standard = [Tensor(constant(0.0)), Tensor(constant(1.0))]
        noise = draw_family(context, FAMILIES["Normal"], standard, shape + cholesky.shape[-1:], name)
        return lifted(lambda m, c, z: m + build.matvec(c, z), mean, cholesky, noise, ranks=(1, 2, 1))
    if isinstance(family := dist.family, Ordered) and family.discrete:
        unsorted = draw_family(context, family.base, dist.parameters, (*shape, family.count), name)
        return context.compute(structural.Sort(), unsorted)
    drawn = draw_family(context, dist.family, dist.parameters, shape, name)
    if dist.outcomes is not None:
        return _outcome(dist.outcomes, drawn)
    if dist.keys is not None:
        return Map.of_rows(dist.keys, drawn.like(build.move_axis(drawn.node, -1, drawn.depth)))
    return drawn


def _outcome(outcomes: Value, index: Tensor) -> Value:
    if isinstance(outcomes, Tensor) and outcomes.node.ndim == 1 and outcomes.node.value is not None:
        in_order = (outcomes.node.value == np.arange(outcomes.node.size)).all()
        if in_order and outcomes.node.kind == index.node.kind:
            return Tensor(index.node, index.depth, outcomes.labels)
    return gather(outcomes, index)


def _shuffle(context: Context, dist: ShuffleValue, shape: Shape, name: str) -> Value:
    """One draw after another from what is left, so that equal values are one outcome."""
    kinds = length(dist.outcomes)
    if kinds * dist.count * math.prod(shape) > _MAX_SHUFFLED or dist.count > 10**4:
        raise PplError("this Shuffle is too large", hint="take fewer values with k=")
    deck = Deck(np.bincount(dist.classes))
    left = context.exact(Tensor(constant(deck.counts)))
    taken = []
    for turn in range(dist.count):
        probabilities = left.like(left.node / (len(dist.classes) - turn))
        index = draw_family(context, CATEGORICAL, [probabilities], shape, name, deck)
        taken.append(_outcome(dist.outcomes, index))
        chosen = index.like(build.equal(build.unsqueeze(index.node), constant(np.arange(kinds))))
        left = lifted(lambda counts, one: build.maximum(counts - one, 0), left, chosen)
    hand = array_of(taken)
    if shape and isinstance(hand, Tensor) and dist.count:
        return hand.like(build.move_axis(hand.node, hand.depth, hand.depth + len(shape)))
    return hand


def selector_of(context: Context, dist: MixtureValue, shape: Shape, name: str) -> Tensor:
    if dist.weights is None:
        assert dist.selector is not None
        return context.complete(dist.selector, "the choice of distribution")
    return draw_family(context, CATEGORICAL, [dist.weights], shape, f"{name}'s component" if name else "")


def _mixture(context: Context, dist: MixtureValue, shape: Shape, name: str) -> Value:
    if any(isinstance(part, ParametricValue) and not part.family.proper for part in dist.parts):
        raise PplError("a Flat prior cannot be one of several distributions", hint="use a wide proper prior")
    selector = selector_of(context, dist, shape, name)
    values = [sample(context, part, name, shape) for part in dist.parts]
    if shape and any(map(is_keyed, values)):
        raise PplError(
            "an array of draws from a mixture of maps is not supported", hint="draw each in a loop"
        )
    tensors = [maybe_tensor(value) if isinstance(value, Tensor) or shape else None for value in values]
    if any(tensor is None for tensor in tensors):
        return gather(values, selector)
    chosen = tensors[0]
    for position, tensor in enumerate(tensors[1:], 1):
        assert chosen is not None and tensor is not None
        if tensor.shape != chosen.shape:
            raise PplError("the parts of this distribution give values of different shapes")
        taken = selector.like(build.equal(selector.node, position))
        chosen = where(taken.reshaped(taken.shape + (1,) * (tensor.ndim - len(shape))), tensor, chosen)
    return chosen


def _bounded(context: Context, dist: BoundedValue, shape: Shape, name: str) -> Value:
    if not dist.censored:
        family, parameters = numeric_form(context, dist)
        if family.mixed:
            raise PplError(
                "a truncated distribution with both masses and a density cannot be drawn from",
                hint="truncate its continuous part instead",
            )
        return draw_family(context, family, parameters, shape, name)
    value = numbers(sample(context, dist.base, name, shape), "Censored")
    clipped = value
    if not dist.lower.node.always(-math.inf):
        clipped = where(lifted(build.less, value, dist.lower), dist.lower, clipped)
    if not dist.upper.node.always(math.inf):
        clipped = where(lifted(build.less, dist.upper, value), dist.upper, clipped)
    return clipped


def _shares(context: Context, alpha: Tensor, count: Tensor, name: str) -> Tensor:
    """A Dirichlet draw of random length: as many Gamma draws, each divided by their sum.

    For a small alpha those would underflow, so the logarithm of Gamma(alpha + 1) * U^(1 / alpha) stands in.
    """
    one, count = Tensor(constant(1.0)), count.like(build.maximum(count.node, 1))

    def drawn(family: str, *parameters: Tensor) -> Tensor:
        return draw_family(context, FAMILIES[family], list(parameters), alpha.shape, name)

    if alpha.node.bounds[0] >= _SMALL_ALPHA:
        weights = drawn("Gamma", alpha, one)
    else:
        boosted, uniform = drawn("Gamma", alpha.like(alpha.node + 1), one), drawn("Beta", one, one)
        logs = lifted(lambda g, u, a: build.log(g) + build.log(u) / a, boosted, uniform, alpha)
        logs = filled(first_rows(logs, count), -math.inf)
        weights = logs.like(
            build.exp(logs.node - build.unsqueeze(build.reduce(structural.LOG_SUM_EXP, logs.node)))
        )
    kept = filled(first_rows(weights, count), 0)
    return kept.like(build.minimum(kept.node / build.unsqueeze(build.total(kept.node, 1)), 1))


def _padded(context: Context, dist: PaddedValue, name: str) -> Value:
    base = dist.base
    if isinstance(base, ParametricValue) and base.family.simplex and not batch_shape(base):
        return first_rows(_shares(context, base.parameters[0], dist.count, name), dist.count)
    block = maybe_array(sample(context, base, name))
    if block is None:
        raise PplError("an array of random length must hold numbers, strings, or arrays of one shape")
    return first_rows(without_gaps(context, block), dist.count)


def _labelled(context: Context, dist: LabelledValue, name: str) -> Value:
    outer, context.labels = context.labels, dist.labels
    try:
        return family_of_draws(dist, sample(context, dist.base, name))
    finally:
        context.labels = outer


def sample(context: Context, dist: DistributionValue, name: str = "", shape: Shape | None = None) -> Value:
    """Independent draws in the given shape, or else in the distribution's own."""
    if isinstance(dist, LabelledValue):
        return _labelled(context, dist, name)
    if isinstance(dist, PaddedValue) and shape is None:
        return _padded(context, dist, name)
    shape = batch_shape(dist) if shape is None or isinstance(dist, PaddedValue) else shape
    if isinstance(dist, ParametricValue):
        return _parametric(context, dist, shape, name)
    if isinstance(dist, ShuffleValue):
        return _shuffle(context, dist, shape, name)
    if isinstance(dist, MixtureValue):
        return _mixture(context, dist, shape, name)
    if isinstance(dist, BoundedValue):
        return _bounded(context, dist, shape, name)
    assert isinstance(dist, DiracValue)
    tensor = maybe_tensor(dist.value) if shape else None
    if tensor is None or (is_keyed(dist.value) and tensor.shape == shape):
        return dist.value
    if common_shape([tensor.shape, shape]) != shape:
        raise PplError(
            f"a value with {shown_shape(tensor.shape)} does not fit a draw with {shown_shape(shape)}"
        )
    return simplified(tensor.like(expanded(tensor, tensor.rounds, shape)))
