"""Pickled results may name this module."""

from ppl.api.result import Result as Result
from ppl.record import Details as Details
