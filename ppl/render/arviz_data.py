"""Draws as ArviZ's data."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from ppl.graph.operation import Array
from ppl.interpreter.values.types import Key
from ppl.queries.draws import LabelledDraws
from ppl.render.draws import nonempty
from ppl.render.extras import require
from ppl.render.spelling import bare, literal


def to_arviz(draws: LabelledDraws, chains: int) -> Any:
    """ArviZ computes only with numbers, so labels become codes, and an attribute `labels` lists them."""
    arviz, observed = require("arviz", "arviz"), draws.observed
    arrays = {
        "posterior": nonempty(draws.posterior),
        "prior": draws.prior,
        "observed_data": {name: np.atleast_1d(each.data) for name, each in observed.items()},
        "log_likelihood": {name: _pointwise(each.log_likelihood) for name, each in observed.items()},
        "posterior_predictive": {name: _pointwise(each.replicated) for name, each in observed.items()},
    }
    names = _usable_names([*draws.posterior, *observed])
    labels = {name: _labels(group[name] for group in arrays.values() if name in group) for name in names}

    def converted(group: str, name: str, array: Array) -> Array:
        if array.dtype.kind in "OUT":
            codes = {label: code for code, label in enumerate(labels[name])}
            array = np.reshape([codes.get(label, np.nan) for label in array.ravel().tolist()], array.shape)
        array = array.astype(np.int64) if array.dtype == bool else array
        return array if group == "observed_data" else array.reshape(chains, -1, *array.shape[1:])

    groups = {
        group: {names[name]: converted(group, name, array) for name, array in own.items()}
        for group, own in arrays.items()
        if own
    }
    dims = {names[name]: [f"{names[name]}_dim_0"] for name in draws.keys}
    axes = {
        "dims": dims,
        "coords": {dims[names[name]][0]: _coordinates(keys) for name, keys in draws.keys.items()},
    }
    # From version 1, ArviZ takes the groups as one mapping.
    is_old = arviz.__version__.startswith("0.")
    data = arviz.from_dict(**groups, **axes) if is_old else arviz.from_dict(groups, **axes)
    for group in groups:
        for name, array in arrays[group].items():
            attributes = data[group][names[name]].attrs
            attributes |= {"written": name} if names[name] != name else {}
            attributes |= {"labels": list(map(bare, labels[name]))} if array.dtype.kind in "OUT" else {}
    return data


def _labels(arrays: Iterable[Array]) -> list[object]:
    found = {label for array in arrays if array.dtype.kind in "OUT" for label in array.ravel().tolist()}
    return sorted(found - {None}, key=literal)


def _coordinates(keys: list[Key]) -> list[Any]:
    if len(set(map(type, keys))) == 1 and isinstance(keys[0], int | float | str):
        return keys
    texts = list(map(bare, keys))
    return texts if len(set(texts)) == len(texts) else list(map(literal, keys))


def _usable_names(written: list[str]) -> dict[str, str]:
    """xarray reads `/` and `.` as paths, and takes a variable that is named like an axis for that axis."""
    names = {name: re.sub(r"^(chain|draw)_*$", r"\g<0>_", name) for name in written}
    for name in names:
        axis = re.fullmatch(r"(.*)_dim_\d+", name, re.DOTALL)
        if re.search(r"[/\0]|^\.{0,2}$", name) or (axis and axis[1] in names):
            usable = re.sub(r"[/\0]", "_", name)
            while usable in names.values():
                usable += "_"
            names[name] = usable
    return names


def _pointwise(array: Array) -> Array:
    """ArviZ gives even a single observation an axis."""
    return array[:, None] if array.ndim == 1 else array
