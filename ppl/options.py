"""How inference is to be done."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import TYPE_CHECKING

from ppl.errors import PplError

if TYPE_CHECKING:
    from concurrent.futures import Executor

METHODS = ("auto", "exact", "importance")
BY_FLAGS = "--set {}=... or --data FILE"  # how messages advise supplying a name, on the command line
RELIABLE_ESS = 400  # enough to trust the diagnostics and the standard errors (Vehtari et al., 2021)


class _Default(int):
    """A number that the user did not choose."""


_DEFAULT_ESS = _Default(4000)


@dataclass(frozen=True)
class Options:
    """The command line's options. `progress` hears of the stage and the fraction done."""

    method: str = "auto"
    ess: int = _DEFAULT_ESS
    max_time: float = 60.0
    seed: int = 0
    fractions: bool = False
    workers: int = 1
    executor: Executor | None = None
    progress: Callable[[str, float], None] | None = None
    how_to_supply: str = BY_FLAGS

    @property
    def must_be_exact(self) -> bool:
        return self.method == "exact" or self.fractions

    @property
    def chose_ess(self) -> bool:
        return not isinstance(self.ess, _Default)

    @property
    def least_ess(self) -> int:
        """What will do when the time runs out. A size that the user asked for is held to."""
        return self.ess if self.chose_ess else RELIABLE_ESS

    def aiming_at(self, ess: int) -> Options:
        """With an effective sample size that is wanted, but not held to."""
        return replace(self, ess=_Default(ess))

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise PplError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        for name, least in (("ess", 1), ("workers", 1), ("seed", 0)):
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < least:
                raise PplError(f"{name} must be a whole number of at least {least}, not {value!r}")
        seconds: object = self.max_time
        if not isinstance(seconds, Real) or not float(seconds) > 0:
            raise PplError(f"max_time must be a positive number of seconds, not {seconds!r}")
        if self.fractions and self.method == "importance":
            raise PplError("fractions are exact, so they cannot be had by importance sampling")
