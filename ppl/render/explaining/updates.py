"""The formulas of conjugate and Gaussian updates, with their numbers."""

from collections.abc import Mapping, Sequence

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Array, Kind
from ppl.graph.stochastic import Draw, family_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import direct_draws
from ppl.inference.report import summary_of
from ppl.inference.wording import likelihood_name, title, titles
from ppl.inference.working import ConjugateUpdate, GaussianUpdate
from ppl.render.explaining.board import MOST_ROWS, Passage, Sheet, figure
from ppl.render.explaining.names import Named, spelt
from ppl.render.spelling import shortened, subscript

_MOST_DATA = 10**6  # elements; each is evaluated once more to find its weight
_MEAN_RULE = "  mean = (prior precision * prior mean + data precision * data's estimate) / precision"
_PARAMETERS = {"Beta": ("a", "b"), "Gamma": ("shape", "rate"), "InverseGamma": ("shape", "scale")}
_GAINS = {
    "Poisson": ("total count", "total exposure"),
    "Exponential": ("n", "total waiting time"),
    "Normal": ("n / 2", "sum of squares / 2"),
}


def _is_unscaled(observed: Node, draw: Node) -> bool:
    """Whether its last parameter, a rate or an sd, is 1 where the draw is."""
    parameter = observed.args[-1]
    if direct_draws([parameter]) != [draw]:
        return False
    (values,) = Tape([parameter], [draw]).run(1, [np.ones((1, *draw.shape))])
    return bool(np.all(values == 1))


def _rule(update: ConjugateUpdate) -> str:
    if update.family == "Dirichlet":
        return "Dirichlet(alpha + counts)"
    likelihoods = set(map(likelihood_name, update.observed))
    gains = _GAINS.get(likelihood := likelihoods.pop()) if len(likelihoods) == 1 else None
    if (
        gains
        and likelihood != "Poisson"
        and not all(_is_unscaled(each, update.draw) for each in update.observed)
    ):
        gains = gains[0], f"weighted {gains[1].removeprefix('total ')}"
    first, second = _PARAMETERS[update.family]
    gains = ("successes", "failures") if update.family == "Beta" else gains or ("its gain", "its gain")
    return f"{update.family}({first} + {gains[0]}, {second} + {gains[1]})"


def _sums(family: str, before: Array, gained: Array, after: Array) -> tuple[str, str]:
    """The posterior with its additions written out, and with them done."""
    written = ", ".join(f"{figure(a)} + {figure(b)}" for a, b in zip(before.flat, gained.flat))
    done = ", ".join(map(figure, after.flat))
    opening, closing = ("([", "])") if family == "Dirichlet" else "()"
    return family + opening + written + closing, family + opening + done + closing


def conjugate_update(update: ConjugateUpdate, names: Mapping[Node, Named]) -> Passage:
    summary, family = shortened(summary_of(update), None), update.family
    if family not in (*_PARAMETERS, "Dirichlet"):
        return (summary,)
    parts, rule = [update.before, update.gained, update.after], f"  posterior = {_rule(update)}"
    given, size = direct_draws(parts), update.draw.size
    is_single = size == 1 or (family == "Dirichlet" and update.draw.ndim == 1)
    if size > MOST_ROWS:
        return summary, rule
    if not any(each.sources for each in parts):
        values = [as_floats(each.value) for each in parts]
        if is_single:
            return summary, rule, f"            = {' = '.join(_sums(family, *values))}"
        heading, shape = title(update.draw), update.draw.shape[: update.draw.ndim - (family == "Dirichlet")]
        rows = [
            (subscript(at), *_sums(family, *(each[(slice(None), *at)] for each in values)))
            for at in np.ndindex(shape)
        ]
    elif is_single and len(given) == 1 and given[0] in names and (codes := _few_values(given[0])) is not None:
        heading, tensor = names[given[0]]
        rows = [
            (spelt(code, tensor.node.kind, tensor.labels), *_sums(family, *values))
            for code, *values in zip(codes, *Tape(parts, given).run(len(codes), [codes]))
        ]
    else:
        return summary, rule
    return summary, rule, Sheet((heading, "prior + data", "posterior"), tuple(rows), 3)


def _few_values(draw: Node) -> Array | None:
    lower, upper = draw.bounds
    is_few = not draw.shape and draw.kind < Kind.REAL and upper - lower < MOST_ROWS
    return np.arange(lower, upper + 1) if is_few else None


def _affine(node: Node, inputs: Sequence[Node]) -> tuple[Array, Array]:
    """The offsets [element] and slopes [input's element, element] of an affine function of the inputs."""
    sizes = [each.size for each in inputs]
    points = np.eye(sum(sizes) + 1)[:, 1:]
    parts = np.split(points, np.cumsum(sizes)[:-1], axis=1)
    given = [part.reshape(-1, *each.shape) for part, each in zip(parts, inputs)]
    (values,) = Tape([build.flatten(node)], inputs).run(len(points), given)
    return values[0], values[1:] - values[0]


def gaussian_update(update: GaussianUpdate) -> Passage:
    summary, unknowns = summary_of(update), list(update.solved)
    rule = (
        "  precision = prior precision + data precision, where a precision is 1 / variance",
        _MEAN_RULE,
    )
    solution = build.join(list(update.solved.values()))
    noise = direct_draws([solution])
    inputs = direct_draws([node for _, *rest in update.residuals for node in rest])
    if others := [each for each in inputs if each not in update.solved]:
        return summary, f"  for each value of {titles(others)}:", *(f"  {line}" for line in rule)
    if solution.size > MOST_ROWS or sum(each[0].size for each in update.residuals) > _MOST_DATA:
        return summary, *rule
    means, slopes = _affine(solution, noise)
    sds, unit = np.linalg.norm(slopes, axis=0), _unit(update)
    if solution.size == 1 and not any(family_of(each[0]).event_rank for each in update.residuals):
        heading = f"{title(unknowns[0])}: Normal observations of it give a Normal posterior"
        return heading, *_one_unknown(update, unknowns[0], means[0], sds[0], unit)
    labels = [title(each) + subscript(at) for each in unknowns for at in np.ndindex(each.shape)]
    rows = tuple((label, figure(mean), figure(sd)) for label, mean, sd in zip(labels, means, sds))
    heading = f"posterior sd / {unit}" if unit else "posterior sd"
    matrices = "  with several unknowns, the precisions are matrices"
    return summary, *rule, matrices, Sheet(("unknown", "posterior mean", heading), rows)


def _unit(update: GaussianUpdate) -> str:
    """The unknown scale that all the sds are multiples of, if there is one."""
    if update.scale is None:
        return ""
    source, _, power = update.scale
    if not isinstance(source.op, Draw) or source.shape:
        return "their common scale"
    return {1: "{}", 0.5: "sqrt({})"}.get(power, f"{{}}^{power:g}").format(title(source))


def _one_unknown(update: GaussianUpdate, unknown: Node, mean: float, sd: float, unit: str) -> Passage:
    """Each residual is a measurement of the unknown, whose weight is its precision."""
    sides: dict[bool, list[Array]] = {True: [], False: []}  # the prior's, and the data's
    is_restated = False
    for of, guard, value, centre, spread in update.residuals:
        gaps = _affine(build.broadcast(value - centre, of.shape), [unknown])[1]
        is_restated |= of is not unknown and not np.isin(np.abs(gaps).round(9), (0, 1)).all()
        standard = build.broadcast(build.where(guard, (value - centre) / spread, 0.0), of.shape)
        offsets, (slopes,) = _affine(standard, [unknown])
        sides[of is unknown].append(np.array([offsets, slopes])[:, slopes != 0])
    terms, precisions, products = [], [], []
    for offsets, slopes in (np.concatenate(own, axis=1) for own in sides.values() if own):
        if not (precision := slopes @ slopes):
            continue
        alike = np.allclose(np.abs(slopes), abs(slopes[0]), rtol=1e-9, atol=0)
        terms.append(f"{len(slopes):,} / {figure(1 / abs(slopes[0]))}^2" if alike else figure(precision))
        precisions.append(figure(precision))
        products.append(f"{figure(precision)} * {figure(-(offsets @ slopes) / precision)}")
    total, flat = figure(sd**-2), not sides[True]
    steps = dict.fromkeys([" + ".join(terms), " + ".join(precisions), total])
    return (
        *([f"  every sd here is in units of {unit}"] if unit else []),
        *([f"  each observation is first restated as a measurement of {title(unknown)}"] * is_restated),
        "  precision = prior precision + data precision, where a precision is 1 / sd^2"
        + ", and 0 for a flat prior" * flat,
        f"            = {' = '.join(steps)}",
        _MEAN_RULE,
        f"       = ({' + '.join(products)}) / {total} = {figure(mean)}",
        f"  sd = 1 / sqrt({total}) = {figure(sd)}",
        *([f"  this Normal is then averaged over the posterior of {unit}"] if unit else []),
    )
