"""Closed forms as ppl text."""

from collections.abc import Sequence

import numpy as np

from ppl.distributions.combinators.bounded import Truncated
from ppl.distributions.family import Family, literal
from ppl.distributions.registry import FAMILIES
from ppl.graph.operation import Array

Standard = tuple[Family, Sequence[Array]]


def standard(
    family: Family, parameters: Sequence[Array], shift: Array, scale: Array, power: float
) -> Standard | None:
    """The family of `shift + scale * x ^ power`, if it has one."""
    if power != 1:
        powered = _powered(family, parameters, power)
        return powered and standard(*powered, shift, scale, 1)
    if np.all(shift == 0) and np.all(scale == 1):
        return family, parameters
    moved = list(parameters)
    if family.symmetric and family.location_at is not None and family.scale_at is not None:
        moved[family.location_at] = shift + scale * parameters[family.location_at]
        moved[family.scale_at] = np.abs(scale) * parameters[family.scale_at]
        return family, moved
    name = family.name
    if family.truncated and family.proper:
        *first, last = parameters
        ends = shift + scale * first[-1], shift + scale * last
        ordered = [np.minimum(*ends), np.maximum(*ends)]
        if not isinstance(family, Truncated):
            return family, ordered
        base = standard(family.base, first[:-1], shift, scale, 1)
        return base and (Truncated(base[0]), [*base[1], *ordered])
    if name == "Beta" and np.all(shift == 1) and np.all(scale == -1):
        return family, parameters[::-1]
    if np.any(shift != 0) or not np.all(scale > 0):
        return None
    if name == "ChiSquared":
        return FAMILIES["Gamma"], [parameters[0] / 2, 0.5 / scale]
    if family.log_family:
        logged = standard(family.log_family, parameters, np.log(scale), np.ones(()), 1)
        return logged and (family, logged[1])
    for position, factor in ((family.scale_at, scale), (family.rate_at, 1 / scale)):
        if position is not None:
            moved[position] = parameters[position] * factor
            return family, moved
    return None


def _powered(family: Family, parameters: Sequence[Array], power: float) -> Standard | None:
    """The family of a power of a positive draw."""
    name, one = family.name, np.ones_like(parameters[0]) if parameters else np.ones(())
    if name == "LogNormal":
        return family, [parameters[0] * power, parameters[1] * abs(power)]
    if name == "Exponential" and power > 0:
        return FAMILIES["Weibull"], [one / power, parameters[0] ** -power]
    if name in ("Weibull", "Pareto") and power > 0:
        shape, scale = parameters[0] / power, parameters[1] ** power
        is_exponential = name == "Weibull" and np.all(shape == 1)
        return (FAMILIES["Exponential"], [1 / scale]) if is_exponential else (family, [shape, scale])
    if name == "HalfNormal" and power == 2:
        return standard(FAMILIES["ChiSquared"], [one], 0 * one, parameters[0] ** 2, 1)
    if name == "Uniform" and np.all(parameters[0] == 0):
        own = (FAMILIES["Beta" if power > 0 else "Pareto"], [one / abs(power), one])
        return standard(*own, 0 * one, parameters[1] ** power, 1)
    if name == "Beta" and np.all(parameters[1] == 1):
        return FAMILIES["Beta" if power > 0 else "Pareto"], [parameters[0] / abs(power), one]
    if power != -1:
        return None
    if name in ("Exponential", "ChiSquared"):
        as_gamma = [one, parameters[0]] if name == "Exponential" else [parameters[0] / 2, one / 2]
        return FAMILIES["InverseGamma"], as_gamma
    if name in ("Gamma", "InverseGamma"):
        return FAMILIES["InverseGamma" if name == "Gamma" else "Gamma"], parameters
    return None


def written(family: Family, parameters: Sequence[Array]) -> str | None:
    """None for a predictive family that a program cannot name."""
    text = family.text(*parameters)
    return text if text.partition("(")[0] in FAMILIES else None


def mixture_text(weights: Sequence[float], parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"Mixture({literal(weights)}, [{', '.join(parts)}])"
