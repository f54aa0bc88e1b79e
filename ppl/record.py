"""The answer to one query, as plain data. The API's `Result` adds how it is shown."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ppl.errors import PplError


@dataclass(frozen=True)
class Details:
    """What is shown beside a result, but is no part of its public form."""

    names: tuple[str, ...] | None = None  # of the parts of a MAP or MLE of several variables
    standard_errors: Any = None  # of a numerical fit, from the curvature; shaped like the value
    log_density: float | None = None  # the maximum that a numerical fit reached
    loss_errors: dict[Any, float] | None = None  # Monte Carlo errors of a decision's losses
    table_errors: list[float] | None = None  # Monte Carlo errors of a sampled table's probabilities
    table_fractions: list[str] | None = None
    # For a continuous scalar: the probabilities between neighbouring edges of the given array.
    histogram: Callable[[Any], Any] | None = None
    to_scipy: Callable[[], Any] | None = None
    # For a pair of scalars: what they are called, and a number of joint draws with any reasons to doubt them.
    pair_names: tuple[str, str] = ("", "")
    pair_draws: Callable[[int], tuple[list[Any], list[str]]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Closures cannot be pickled."""
        return vars(self) | dict.fromkeys(("histogram", "to_scipy", "pair_draws"))

    def __deepcopy__(self, _: object) -> Details:
        return self


@dataclass(frozen=True)
class Record:
    """One answer. Its attributes are the keys of the JSON output, and are None where they do not apply.

    Values are plain Python: numbers, strings, tuples, lists for arrays and dicts for maps. For an
    array or a family, `mean`, `sd`, `median`, `interval` and `mcse` are shaped like it.
    """

    query: str
    method: str
    reliable: bool = True
    value: Any = None
    mcse: Any = None
    ess: float | None = None
    khat: float | None = None
    fraction: Any = None
    mean: Any = None
    sd: Any = None
    median: Any = None
    interval: Any = None
    table: list[list[Any]] | None = None
    closed_form: str | None = None
    losses: dict[Any, float] | None = None
    algorithm: str | None = None
    _details: Details = field(default=Details(), compare=False)

    def __float__(self) -> float:
        if not isinstance(self.value, int | float):
            hint = "use its mean, or ask for a number with P(...) or E(...)" if self.value is None else None
            raise PplError(f"the result of `{self.query}` is not a single number", hint=hint)
        return float(self.value)

    def to_scipy(self) -> Any:
        """The closed form as a frozen `scipy.stats` distribution."""
        frozen = self._details.to_scipy() if self._details.to_scipy else None
        if frozen is None:
            raise PplError(f"`{self.query}` has no closed form that SciPy knows", hint="use draws() instead")
        return frozen
