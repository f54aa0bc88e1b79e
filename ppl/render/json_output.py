"""Results as JSON."""

import json
import math
from collections.abc import Iterable
from dataclasses import fields

from ppl.record import Record
from ppl.render.spelling import bare, literal

_KEYS = [field.name for field in fields(Record) if not field.name.startswith("_")]


def to_json(results: Iterable[Record], warnings: list[str]) -> str:
    objects = [
        {key: json_value(value) for key in _KEYS if (value := getattr(result, key)) is not None}
        for result in results
    ]
    return json.dumps({"results": objects, "warnings": warnings}, allow_nan=False)


def json_value(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else str(float(value))
    if isinstance(value, list | tuple):
        return [json_value(item) for item in value]
    if isinstance(value, dict):
        keys = list(map(bare, value))
        if len(set(keys)) < len(keys):  # 1 and "1" must stay apart
            keys = [literal(key) for key in value]
        return {key: json_value(item) for key, item in zip(keys, value.values())}
    return value
