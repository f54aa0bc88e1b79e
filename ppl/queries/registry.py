"""The query operators by name. Each takes a QueryContext, then its arguments, then its named options."""

from collections.abc import Callable

from ppl.interpreter.values.types import Value
from ppl.queries import decisions, estimates, information, leave_one_out, peaks, statistics

OPERATORS: dict[str, Callable[..., Value]] = {
    "P": statistics.probability,
    "E": statistics.expectation,
    "Var": statistics.variance,
    "SD": statistics.standard_deviation,
    "Cov": statistics.covariance,
    "Corr": statistics.correlation,
    "Quantile": statistics.quantile,
    "Median": statistics.median,
    "Interval": statistics.interval,
    "Mode": peaks.mode,
    "HDI": peaks.highest_density_interval,
    "Density": statistics.density,
    "LogEvidence": statistics.log_evidence,
    "LOO": leave_one_out.loo,
    "MAP": estimates.posterior_mode,
    "MLE": estimates.maximum_likelihood,
    "Entropy": information.entropy,
    "CondEntropy": information.conditional_entropy,
    "MutualInfo": information.mutual_information,
    "KL": information.divergence,
    "Decide": decisions.decide,
}
