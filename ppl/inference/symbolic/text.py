"""Closed forms as ppl text."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ppl.distributions.family import Family, literal
from ppl.distributions.registry import FAMILIES, Truncated
from ppl.graph.operation import Array

_LOCATED = ("Normal", "StudentT", "Cauchy", "Laplace", "Logistic")
_POWER_OF_SCALE = {  # how the last parameter follows a scaling
    "Gamma": -1,
    "Exponential": -1,
    "InverseGamma": 1,
    "HalfNormal": 1,
    "HalfCauchy": 1,
    "Weibull": 1,
    "Pareto": 1,
    "Lomax": 1,
    "BetaPrime": 1,
}
Standard = tuple[Family, Sequence[Array]]


def standard(
    family: Family, parameters: Sequence[Array], shift: Array, scale: Array, power: float
) -> Standard | None:
    """The family of `shift + scale * x ^ power`, if it has one."""
    name, (*first, last) = family.name, parameters
    if power == -1 and name in ("Gamma", "InverseGamma"):
        return standard(FAMILIES["InverseGamma" if name == "Gamma" else "Gamma"], parameters, shift, scale, 1)
    if power != 1:
        return None
    if np.all(shift == 0) and np.all(scale == 1):
        return family, parameters
    if name in _LOCATED:
        return family, [*first[:-1], shift + scale * first[-1], np.abs(scale) * last]
    if name in ("Uniform", "Truncated"):
        ends = shift + scale * first[-1], shift + scale * last
        ordered = [np.minimum(*ends), np.maximum(*ends)]
        if not isinstance(family, Truncated):
            return family, ordered
        base = standard(family.base, first[:-1], shift, scale, 1)
        return base and (Truncated(base[0]), [*base[1], *ordered])
    if name == "Beta" and np.all(shift == 1) and np.all(scale == -1):
        return family, parameters[::-1]
    if np.all(shift == 0) and np.all(scale > 0):
        if name == "LogNormal":
            return family, [first[0] + np.log(scale), last]
        if name in _POWER_OF_SCALE:
            return family, [*first, last * scale ** _POWER_OF_SCALE[name]]
    return None


def written(family: Family, parameters: Sequence[Array]) -> str | None:
    """None for a predictive family that a program cannot name."""
    text = family.text(*parameters)
    return text if text.partition("(")[0] in FAMILIES else None


def mixture_text(weights: Sequence[float], parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"Mixture({literal(weights)}, [{', '.join(parts)}])"
