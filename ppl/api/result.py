"""Answers that show as tables, in a terminal or a notebook."""

from collections.abc import Iterable

from ppl.record import Record
from ppl.render.text import to_text


class Result(Record):
    __doc__ = Record.__doc__

    def __repr__(self) -> str:
        return to_text([self])

    def _repr_html_(self) -> str:
        return Results([self])._repr_html_()


class Results(list[Result]):
    """A list of results that shows as a table."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        super().__init__(Result(**vars(record)) for record in records)

    def __repr__(self) -> str:
        return to_text(self) or "[]"

    def _repr_html_(self) -> str:
        from ppl.render.html import to_html

        return to_html(self)
