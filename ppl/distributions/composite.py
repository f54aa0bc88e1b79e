"""The families that are built on others, and nest."""

from ppl.distributions.bounded import Censored, Truncated
from ppl.distributions.mixture import Mixture

__all__ = ["Censored", "Mixture", "Truncated"]
