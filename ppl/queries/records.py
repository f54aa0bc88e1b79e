"""An answer as plain data: the fields of a value, and the record that holds them."""

import math
from dataclasses import fields as fields_of
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from ppl.graph.node import as_exact, as_floats
from ppl.graph.operation import Array, Kind
from ppl.inference.estimators.weights import standard_error
from ppl.inference.report import Report
from ppl.interpreter.values.types import Tensor, Value, plain
from ppl.queries.cancellation import ROUND_OFF
from ppl.queries.context import leaves, restructured
from ppl.queries.sampled_inputs import jackknife_rows
from ppl.record import Details, Record

Fields = dict[str, Any]  # of a Record, or of its Details
_DETAILS = {field.name for field in fields_of(Details)}


def as_numbers(values: Array, _: Tensor) -> Any:
    return as_floats(values).tolist()


def as_written(values: Array, leaf: Tensor) -> Any:
    """As the program would write them, with no fractions."""
    kind = leaf.node.kind
    items = plain(as_floats(values) if kind == Kind.REAL else values, kind, leaf.labels)
    if leaf.node.missing is None or leaf.node.missing.shape != values.shape:
        return items
    return np.where(leaf.node.missing, np.array(None), np.array(items, object)).tolist()


def as_fraction(number: Any) -> str:
    """Through Decimal, which has no limit on its digits."""
    if isinstance(number, float) and not np.isfinite(number):
        return str(number)
    return "/".join(f"{Decimal(part):f}" for part in Fraction(number).as_integer_ratio()).removesuffix("/1")


def _fractions(values: Array, leaf: Tensor) -> Any:
    if leaf.labels is not None:
        return as_written(values, leaf)
    spelled = np.frompyfunc(as_fraction, 1, 1)
    return np.asarray(spelled(as_exact(values)), object).tolist()


def value_fields(value: Value, fractions: bool) -> Fields:
    parts = [jackknife_rows(leaf.node) for leaf in leaves(value)]
    exact = any(part.dtype == object for part in parts)
    flat = np.concatenate([(as_exact(part[0]) if exact else part[0]).ravel() for part in parts] or [[]])
    fields = {"value": restructured(value, flat, as_written)}
    if any(len(part) > 1 for part in parts):
        errors = [standard_error(part).ravel() if len(part) > 1 else np.zeros(part[0].size) for part in parts]
        fields["mcse"] = restructured(value, np.concatenate(errors), as_numbers)
    elif fractions and any(leaf.labels is None and leaf.node.kind > Kind.BOOL for leaf in leaves(value)):
        fields["fraction"] = restructured(value, flat, _fractions)
    return fields


def _integration_errors(value: Any, relative: float) -> Any:
    """Shaped like a result's value. None for a label, which has no error."""
    if isinstance(value, dict):
        return {key: _integration_errors(item, relative) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_integration_errors(item, relative) for item in value)
    return abs(value) * max(relative, ROUND_OFF) if isinstance(value, float) else None


def _unknown(value: object) -> object:
    """NaN, in the shape of a value."""
    if isinstance(value, dict):
        return {key: _unknown(each) for key, each in value.items()}
    return type(value)(map(_unknown, value)) if isinstance(value, list | tuple) else math.nan


def record_of(text: str, fields: Fields, report: Report) -> Record:
    if not report.arrived:
        shown = ("value", "mcse", "mean", "sd", "median", "interval")
        unknown = {key: _unknown(fields[key]) for key in shown if fields.get(key) is not None}
        fields = unknown or {"value": math.nan}
    details = Details(**{key: each for key, each in fields.items() if key in _DETAILS})
    own = {key: each for key, each in fields.items() if key not in _DETAILS}
    if report.method == "quadrature" and "mcse" not in own:
        own["mcse"] = _integration_errors(own.get("value", own.get("mean")), report.integration_error)
    own |= {"ess": report.ess, "khat": report.khat, "algorithm": report.algorithm, "_details": details}
    return Record(text, report.method, not report.problems, **own)
