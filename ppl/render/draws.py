"""Draws as a CSV file or a pandas frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.errors import PplError
from ppl.formats.files import FilePath
from ppl.graph.operation import Array
from ppl.render.csv_output import write_table
from ppl.render.extras import require
from ppl.render.spelling import subscript


def nonempty(draws: Mapping[str, Array]) -> Mapping[str, Array]:
    if not draws:
        raise PplError("there is nothing to draw: the model has no variable at top level")
    return draws


def columns(draws: Mapping[str, Array]) -> dict[str, Array]:
    """One column for each element, named like `beta[0]`."""
    return {
        name + subscript(index): array[(slice(None), *index)]
        for name, array in nonempty(draws).items()
        for index in np.ndindex(array.shape[1:])
    }


def write_csv(draws: Mapping[str, Array], path: FilePath) -> None:
    write_table({name: column.tolist() for name, column in columns(draws).items()}, path)


def to_pandas(draws: Mapping[str, Array]) -> Any:
    return require("pandas", "pandas").DataFrame(columns(draws)).rename_axis("draw")
