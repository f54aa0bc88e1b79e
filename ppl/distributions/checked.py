"""The base of every family: it checks parameters once, so that formulas need only hold for valid ones.

A family defines the hooks (`_log_density`, `_sample`, `_moments`, ...) with its parameters by name.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any, TypeVar, cast

import numpy as np

from ppl.distributions.domains import EXTENDED, REAL
from ppl.distributions.family import Family, Parameter
from ppl.distributions.numerics.arrays import append_axes, floats
from ppl.distributions.numerics.types import EVERYWHERE, Array, Mask, Pair, Real, Shape

Hook = Callable[..., Array]
PairHook = Callable[..., Pair]
_Kind = TypeVar("_Kind", bound=Family)
_Result = TypeVar("_Result", Array, Pair)
_instances: dict[type, Any] = {}


def instance(kind: type[_Kind]) -> _Kind:
    """The one instance of a family that is built on nothing else."""
    family: _Kind = _instances.get(kind) or _instances.setdefault(kind, kind())
    return family


def _stand_in(parameter: Parameter, value: Array) -> Real:
    if parameter.rank == 0:
        return cast(Real, parameter.example)
    return np.eye(value.shape[-1]) if parameter.rank == 2 else 1 / value.shape[-1]


class CheckedFamily(Family):
    scipy_name: str | None = None  # if SciPy's has the same parameters, but for a scale in place of a rate

    _log_density: Hook
    _sample: Hook
    _sample_log: Hook
    _moments: PairHook
    _covariance: Hook
    _mode: Hook
    _entropy: Hook
    _gradient: Hook = Family.gradient

    def __reduce__(self) -> tuple[Any, ...]:
        return (type(self), self.built_on) if self.built_on else (instance, (type(self),))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CheckedFamily) and (self.name, self.built_on) == (other.name, other.built_on)

    def __hash__(self) -> int:
        return hash((self.name, self.built_on))

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.built_on))})" if self.built_on else self.name

    def valid(self, *parameters: Array) -> Mask:
        return self._valid(floats(*parameters), thorough=True)

    def _valid(self, values: Sequence[Array], thorough: bool) -> Mask:
        """Unless thorough, leave out the parameters that may be any number: they are the large arrays."""
        valid, scalars = EVERYWHERE, {}
        for parameter, value in zip(self.parameters, values, strict=True):
            if parameter.rank == 0:
                scalars[parameter.name] = value
            if thorough or parameter.domain not in (REAL, EXTENDED):
                inside = parameter.domain.contains(value)
                if not inside.all():
                    valid = valid & inside.all(axis=tuple(range(-parameter.rank, 0)))
        for _, names, holds, _ in self.requirements:
            if all(name in scalars for name in names):
                valid = valid & holds(*(scalars[name] for name in names))
        return valid

    def _guarded(
        self, hook: Callable[..., _Result], given: Sequence[Array], parameters: Sequence[Array], rank: int = 0
    ) -> _Result:
        """Call a hook with valid parameters only, and give NaN for the copies that had others."""
        given, parameters = floats(*given), floats(*parameters)
        valid = self.valid(*parameters)
        if valid.all():
            return hook(*given, *parameters)
        replaced = (
            np.where(append_axes(valid, parameter.rank), value, _stand_in(parameter, value))
            for parameter, value in zip(self.parameters, parameters)
        )
        result, keep = hook(*given, *replaced), append_axes(valid, rank)
        if isinstance(result, tuple):
            return np.where(keep, result[0], np.nan), np.where(keep, result[1], np.nan)
        return np.where(keep, result, np.nan)

    def _inside(self, x: Array, *parameters: Array) -> Mask:
        """Whether x is in the support, or NaN. It is shaped like x if the support is fixed."""
        return EVERYWHERE

    def log_density(self, x: Array, *parameters: Array) -> Array:
        (x,), parameters = floats(x), floats(*parameters)
        value, inside = self._log_density(x, *parameters), self._inside(x, *parameters)
        valid = self._valid(parameters, thorough=False)
        if not inside.all():
            value, valid = np.where(inside, value, -np.inf), self._valid(parameters, thorough=True)
        return value if valid.all() else np.where(valid, value, np.nan)

    def gradient(self, position: int, x: Array, *parameters: Array) -> Array:
        if self.parameters[position - 1].domain.whole if position else self.discrete:
            return np.zeros(())
        return self._gradient(position, *floats(x, *parameters))

    def sample(self, generator: np.random.Generator, shape: Shape, *parameters: Array) -> Array:
        draws = self._guarded(partial(self._draw, generator, shape), (), parameters, self.event_rank)
        return np.asarray(draws, dtype=np.float64)

    def _draw(self, generator: np.random.Generator, shape: Shape, *parameters: Array) -> Array:
        return self._sample(generator, shape, *parameters)

    def sample_log(self, generator: np.random.Generator, shape: Shape, *parameters: Array) -> Array:
        return self._guarded(partial(self._sample_log, generator, shape), (), parameters, self.event_rank)

    def mean(self, *parameters: Array) -> Array:
        return self._guarded(self._moments, (), parameters, self.event_rank)[0]

    def variance(self, *parameters: Array) -> Array:
        return self._guarded(self._moments, (), parameters, self.event_rank)[1]

    def covariance(self, *parameters: Array) -> Array:
        if not self.event_rank:
            return self.variance(*parameters)
        return self._guarded(self._covariance, (), parameters, 2)

    def mode(self, *parameters: Array) -> Array:
        return self._guarded(self._mode, (), parameters, self.event_rank)

    def entropy(self, *parameters: Array) -> Array:
        return self._guarded(self._entropy, (), parameters)

    def _scipy_namesake(self, stats: ModuleType, *parameters: Array) -> object:
        if self.scipy_name is None:
            return None
        given = [
            x.astype(np.int64 if one.domain.whole else np.float64)
            for one, x in zip(self.parameters, parameters)
        ]
        scale = {}
        if self.rate_at is not None:
            scale["scale"] = 1 / given.pop(self.rate_at)
        elif self.scale_at is not None and self.location_at is None:
            scale["scale"] = given.pop(self.scale_at)
        return getattr(stats, self.scipy_name)(*given, **scale)

    _to_scipy: Callable[..., object] = _scipy_namesake

    def to_scipy(self, *parameters: Array) -> Any:
        import scipy.stats

        return self._to_scipy(scipy.stats, *(value[()] for value in floats(*parameters)))
