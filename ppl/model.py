"""Pickled models and lists of results may name this module."""

from ppl.api.model import Model as Model
from ppl.api.result import Results as Results
