"""Functions of distributions."""

from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.stochastic import FamilyMethod
from ppl.interpreter.arithmetic import from_logarithm
from ppl.interpreter.builtins.registry import builtin, register
from ppl.interpreter.context import Context
from ppl.interpreter.distributions.drawing import sample as draw_from
from ppl.interpreter.distributions.forms import as_distribution, batch_shape, numeric_form
from ppl.interpreter.distributions.observing import density_at
from ppl.interpreter.pairing import warn_if_by_position
from ppl.interpreter.values.arrays import numbers
from ppl.interpreter.values.types import Value, simplified


@builtin
def sample(context: Context, distribution: Value) -> Value:
    """A draw from a distribution, inside an expression."""
    return draw_from(context, as_distribution(distribution, "sample"))


@builtin
def pdf(context: Context, distribution: Value, x: Value) -> Value:
    """A distribution's density at x, or its mass if it is discrete."""
    return simplified(density_at(context, as_distribution(distribution, "pdf"), x, log=False))


@builtin
def logpdf(context: Context, distribution: Value, x: Value) -> Value:
    """The logarithm of a distribution's density or mass at x."""
    return simplified(density_at(context, as_distribution(distribution, "logpdf"), x, log=True))


def _of_distribution(name: str, method: str, doc: str) -> None:
    def compute(context: Context, distribution: Value, x: Value) -> Value:
        family, parameters = numeric_form(context, as_distribution(distribution, name))
        if family.event_rank or not family.proper:
            raise PplError(f"{name} needs a proper distribution of single numbers, not {family.written_name}")
        at = numbers(x, name)
        if batch_shape(as_distribution(distribution, name)):
            warn_if_by_position(context, name, x)
        if name == "quantile":
            inside = build.both(build.at_most(0, at.node), build.at_most(at.node, 1))
            context.require(at.like(inside), "a quantile's probability must be between 0 and 1", of=at)
        result = context.compute(FamilyMethod(family, method, 1), at, *parameters)
        return simplified(result.like(from_logarithm(result.node)) if name in ("cdf", "sf") else result)

    register(name, doc, compute)


_of_distribution("cdf", "log_cdf", "The probability that a draw is at most x.")
_of_distribution("logcdf", "log_cdf", "The logarithm of cdf, accurate in the lower tail.")
_of_distribution("sf", "log_sf", "The probability that a draw is above x.")
_of_distribution("logsf", "log_sf", "The logarithm of sf, accurate in the upper tail.")
_of_distribution("quantile", "quantile", "The least value whose cdf reaches the probability x.")
