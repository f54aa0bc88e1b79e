"""The `.fit` file: a program, its data, its options and its draws, as JSON and NumPy arrays in a zip.

docs/fit-format.md is the specification. Every version that was ever written must stay readable.
"""

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping
from fractions import Fraction
from tokenize import TokenError
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from ppl.errors import PplError, Source
from ppl.formats.files import SYSTEM_ERRORS, FilePath, unreadable

T = TypeVar("T")
Array = NDArray[Any]
_VERSION = 1
_GROUPS = 32  # of the jackknife; the format fixes it, whatever the sampler comes to use
_FORMAT, _INDEX = "ppl-fit", "fit.json"
SAVED_OPTIONS = {"method": str, "ess": int, "max_time": float, "seed": int, "fractions": bool}
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError)
# NumPy reads an array's header as a Python literal, and lets that parser's errors through.
_MALFORMED = (LookupError, TypeError, ValueError, ArithmeticError, SyntaxError, TokenError)


class SavedStep(NamedTuple):
    sources: tuple[Source, ...]
    interactive: bool


class SavedSite(NamedTuple):
    """`values` has an axis for the draws, one for `rounds`, and then the variable's own."""

    name: str
    program: int
    line: int
    column: int
    visit: int
    rounds: list[tuple[int, ...]]
    values: Array


class SavedSample(NamedTuple):
    sites: list[SavedSite]
    weights: Array
    groups: Array
    log_density: Array  # of the first few draws, up to a constant
    algorithm: str
    ess: float
    khat: float | None
    problems: list[str]
    arrived: bool


class Fit(NamedTuple):
    steps: list[SavedStep]
    data: Mapping[str, object]
    options: Mapping[str, Any]
    functions: list[str]
    imputes: bool
    sample: SavedSample | None


def encoded(fit: Fit, release: str) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        writer = _Writer(archive)
        index = {
            "format": _FORMAT,
            "version": _VERSION,
            "written_by": f"ppl {release}",
            "steps": [
                {
                    "interactive": step.interactive,
                    "programs": [{"name": each.name, "text": each.text} for each in step.sources],
                }
                for step in fit.steps
            ],
            "functions": fit.functions,
            "imputes": fit.imputes,
            "options": {
                name: writer.value(SAVED_OPTIONS[name](value)) for name, value in fit.options.items()
            },
            "data": {name: writer.value(value) for name, value in fit.data.items()},
            "sample": fit.sample and writer.sample(fit.sample),
        }
        archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index, allow_nan=False), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


class _Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def array(self, array: Array) -> str:
        member = zipfile.ZipInfo(f"arrays/{len(self._archive.filelist)}.npy")
        # Reals hardly compress, and take ten times as long to read if they are.
        member.compress_type = zipfile.ZIP_STORED if array.dtype.kind == "f" else zipfile.ZIP_DEFLATED
        with self._archive.open(member, "w", force_zip64=True) as file:
            np.lib.format.write_array(
                file, np.ascontiguousarray(array).reshape(array.shape), allow_pickle=False
            )
        return member.filename

    def value(self, value: object) -> object:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return {"array": self.array(value)}
        if isinstance(value, np.ndarray):
            return {"cells": [self.value(each) for each in value.ravel().tolist()], "shape": value.shape}
        if isinstance(value, np.generic):
            return self.value(value.item())
        if isinstance(value, PplError):
            return {"error": value.message, "hint": value.hint}
        if isinstance(value, Mapping):
            return {"map": [[self.value(key), self.value(item)] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            items = [self.value(each) for each in value]
            return {"tuple": items} if isinstance(value, tuple) else items
        if isinstance(value, Fraction):
            return {"fraction": [value.numerator, value.denominator]}
        return {"real": str(value)} if isinstance(value, float) and not math.isfinite(value) else value

    def sample(self, sample: SavedSample) -> dict[str, object]:
        fields = {name: self.value(value) for name, value in sample._asdict().items() if name != "sites"}
        return fields | {
            "sites": [site._asdict() | {"values": self.value(site.values)} for site in sample.sites]
        }


def read_fit(path: FilePath) -> Fit:
    name = os.fspath(path)
    try:
        with open(name, "rb") as file:
            return _read(file, name)
    except SYSTEM_ERRORS as error:
        raise unreadable(name, error) from None


def _read(file: io.BufferedReader, name: str) -> Fit:
    foreign = PplError(f"{name} is not a fit that ppl saved", hint="one is made by --save or posterior.save")
    if file.read(2) != b"PK":
        raise foreign
    try:
        with zipfile.ZipFile(file) as archive:
            index = json.loads(archive.read(_INDEX)) if _INDEX in archive.namelist() else None
            if not isinstance(index, dict) or index.get("format") != _FORMAT:
                raise foreign
            if _typed(index["version"], int) > _VERSION:
                raise PplError(
                    f"{name} is from a newer ppl: its format is version {index['version']}, "
                    f"and this release reads up to {_VERSION}",
                    hint="upgrade ppl",
                )
            return _Reader(archive).fit(index)
    except _UNREADABLE as error:
        raise PplError(f"{name} is damaged or cut short: {error}", hint="copy or save it again") from None
    except _MALFORMED as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise PplError(f"{name} is damaged: {reason}", hint="copy or save it again") from None
    except MemoryError:
        raise PplError(f"{name} is damaged, or too large for this machine's memory") from None


def _typed(value: object, kind: type[T]) -> T:
    if kind is float and type(value) is int:
        value = float(value)
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is not bool):
        raise TypeError(f"it has {str(value)[:40]!r} where there should be a value of type {kind.__name__}")
    return value


class _Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def fit(self, index: dict[str, Any]) -> Fit:
        steps = [
            SavedStep(
                tuple(
                    Source(_typed(each["name"], str), _typed(each["text"], str)) for each in step["programs"]
                ),
                _typed(step["interactive"], bool),
            )
            for step in index["steps"]
        ]
        given = _typed(index["options"], dict)
        return Fit(
            steps,
            {name: self.value(value) for name, value in _typed(index["data"], dict).items()},
            {
                name: _typed(self.value(given[name]), kind)
                for name, kind in SAVED_OPTIONS.items()
                if name in given
            },
            [_typed(name, str) for name in index["functions"]],
            _typed(index["imputes"], bool),
            None if index["sample"] is None else self.sample(index["sample"]),
        )

    def value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return [self.value(each) for each in value] if isinstance(value, list) else value
        if "array" in value:
            with self._archive.open(value["array"]) as file:
                array = np.lib.format.read_array(file, allow_pickle=False)
                file.read()  # to its end, where the checksum is tested
            if array.dtype.kind not in "biuf":
                raise TypeError(f"{value['array']} does not hold numbers")
            with np.errstate(over="ignore"):
                return array.astype(float, copy=False) if array.dtype.kind == "f" else array
        if "cells" in value:
            return np.fromiter(map(self.value, value["cells"]), object).reshape(value["shape"])
        if "error" in value:
            return PplError(_typed(value["error"], str), hint=value["hint"] and _typed(value["hint"], str))
        if "map" in value:
            return {self.value(key): self.value(item) for key, item in value["map"]}
        if "tuple" in value:
            return tuple(map(self.value, value["tuple"]))
        return Fraction(*value["fraction"]) if "fraction" in value else float(value["real"])

    def _array(self, value: object) -> Array:
        array = _typed(self.value(value), np.ndarray)
        if array.dtype.hasobject:
            raise TypeError("its sample holds cells that are not numbers")
        return array

    def sample(self, fields: dict[str, Any]) -> SavedSample:
        weights, groups, log_density = (
            self._array(fields[key]) for key in ("weights", "groups", "log_density")
        )
        with np.errstate(all="ignore"):
            total = weights.sum(dtype=float)
        if weights.ndim != 1 or not (np.all(weights >= 0) and 0 < total < np.inf):
            raise ValueError("its weights are not weights")
        if (
            groups.shape != weights.shape
            or groups.dtype.kind not in "iu"
            or not 0 <= groups.min() <= groups.max() < _GROUPS
        ):
            raise ValueError("its groups do not match its weights")
        if log_density.ndim != 1 or not 0 < len(log_density) <= len(weights):
            raise ValueError("its log densities do not match its weights")
        khat = self.value(fields["khat"])
        return SavedSample(
            [self._site(each, len(weights)) for each in fields["sites"]],
            weights / total,
            groups.astype(np.intp),
            log_density,
            _typed(fields["algorithm"], str),
            _typed(self.value(fields["ess"]), float),
            None if khat is None else _typed(khat, float),
            [_typed(each, str) for each in fields["problems"]],
            _typed(fields["arrived"], bool),
        )

    def _site(self, fields: dict[str, Any], count: int) -> SavedSite:
        program, line, column, visit = (
            _typed(fields[key], int) for key in ("program", "line", "column", "visit")
        )
        rounds = [tuple(_typed(position, int) for position in each) for each in fields["rounds"]]
        name, values = _typed(fields["name"], str), self._array(fields["values"])
        if values.shape[:2] != (count, len(rounds)):
            raise ValueError(f"the draws of `{name}` do not match its weights")
        return SavedSite(name, program, line, column, visit, rounds, values)
