"""The table of built-in functions. Each takes the context, then the arguments as they are written."""

from collections.abc import Callable
from typing import TypeVar

from ppl.interpreter.values.types import Value

Builtin = Callable[..., Value]
BUILTINS: dict[str, Builtin] = {}
F = TypeVar("F", bound=Builtin)


def builtin(function: F) -> F:
    BUILTINS[function.__name__.rstrip("_")] = function
    return function


def register(name: str, doc: str, function: Builtin) -> None:
    function.__doc__ = doc
    BUILTINS[name] = function
