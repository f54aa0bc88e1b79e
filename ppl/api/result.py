"""Answers that show as tables, in a terminal or a notebook."""

from collections.abc import Iterable
from typing import Any

from ppl.record import Record
from ppl.render.text import to_text


class Result(Record):
    __doc__ = Record.__doc__

    def __repr__(self) -> str:
        return to_text([self])

    def _repr_html_(self) -> str:
        return Results([self])._repr_html_()

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each element, and its label."""
        return Results([self]).to_pandas()


class Results(list[Result]):
    """A list of results that shows as a table."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        super().__init__(Result(**vars(record)) for record in records)

    def __repr__(self) -> str:
        return to_text(self) or "[]"

    def _repr_html_(self) -> str:
        from ppl.render.html import to_html

        return to_html(self)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each element of each result, and its label."""
        from ppl.render.extras import require
        from ppl.render.tables import table_of

        return require("pandas", "pandas").DataFrame(table_of(self))
