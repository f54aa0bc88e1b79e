"""Reductions of an array or family of maps. Axis 0 runs over the maps, and axis 1 over each one's keys."""

import inspect
from functools import wraps

from ppl.errors import PplError
from ppl.interpreter.builtins.registry import BUILTINS, Builtin
from ppl.interpreter.context import Context
from ppl.interpreter.values.arrays import array_of, numbers, tensor_of, whole_number
from ppl.interpreter.values.selection import gather
from ppl.interpreter.values.tables import holds_maps, rows_in, table_of
from ppl.interpreter.values.types import Map, Value, is_keyed

_FOLDS = ("sum", "prod", "mean", "var", "sd", "median", "min", "max", "any", "all", "logsumexp")
_PLACES = ("argmin", "argmax")


def extend_builtins() -> None:
    BUILTINS.update({name: _over_tables(name, BUILTINS[name]) for name in _FOLDS + _PLACES})


def _over_tables(name: str, plain: Builtin) -> Builtin:
    @wraps(plain)
    def reduce(context: Context, *arguments: Value, **keywords: Value) -> Value:
        x = arguments[0] if arguments else None
        table = table_of(rows_in(x)) if holds_maps(x) else None
        if table is None or table.block.ndim != 2:
            return plain(context, *arguments, **keywords)
        options = inspect.signature(plain).bind(context, *arguments, **keywords).arguments
        if "others" in options:
            return plain(context, *arguments, **keywords)
        del options["context"], options["x"]
        folded = plain(context, table.block, **options)
        if options.get("axis") is None:
            if name in _PLACES:
                raise PplError(f"{name} of several maps needs an axis", hint="axis=1 gives each one's key")
            return folded
        axes = [x.key_list() if is_keyed(x) else None, table.keys]
        along = axes.pop(whole_number(options["axis"], "an axis"))
        if name in _PLACES and along is not None:
            folded = gather(array_of(along), numbers(folded, name))
        return folded if axes[0] is None else Map.of_rows(axes[0], tensor_of(folded, name))

    return reduce
