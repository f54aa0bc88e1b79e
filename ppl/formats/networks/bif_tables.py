"""The numbers of a BIF `probability` block, as an array."""

import math
import re
from itertools import product

import numpy as np

from ppl.errors import PplError, Span, did_you_mean
from ppl.formats.networks.bif_text import ProbabilityBlock, split_names
from ppl.formats.networks.network import Reals, Variable, given, normalise, read_numbers

_KEYWORD = re.compile(r"\s*(table|default)\b", re.IGNORECASE)


class TableParser:
    """A row is one combination of the parents' states; an entry is the text up to a `;`."""

    def __init__(self, block: ProbabilityBlock, variable: Variable, parents: list[Variable]) -> None:
        self.block = block
        self.variable = variable
        self.parents = parents
        self.shape = tuple(len(parent.states) for parent in parents)
        self.height = math.prod(self.shape)
        self.width = len(variable.states)
        self.entries = block.body.split(";")
        self.positions: list[dict[str, int]] = []

    def read(self) -> Reals:
        """The probabilities, with an axis for each parent and then the variable's own."""
        if self.entries[-1].strip():
            raise self.error("this line has no `;` to end it", len(self.entries) - 1)
        entry_of_row: dict[int, int] = {}
        numbers_of_entry: dict[int, str] = {}
        special: dict[str, tuple[int, str]] = {}
        usual_labels = self.usual_labels()
        for entry, text in enumerate(self.entries):
            label, _, numbers = text.rpartition(")")
            row = usual_labels.get(label.lstrip())
            if row is None:
                if keyword := _KEYWORD.match(text):
                    word = keyword[1].lower()
                    if special.setdefault(word, (entry, text[keyword.end() :]))[0] != entry:
                        raise self.error(f"`{self.variable.name}` has a second `{word}`", entry)
                    continue
                if not text.strip():
                    continue
                row = self.row(label.lstrip(), entry)
            if entry_of_row.setdefault(row, entry) != entry:
                raise self.error(f"`{self.variable.name}` has a second row{given(self.parents, row)}", entry)
            numbers_of_entry[entry] = numbers

        values = np.empty((self.height, self.width))
        if "default" in special:
            values[:] = self.rows(dict([special["default"]]))
        if "table" in special:
            if entry_of_row:
                raise self.error(f"`{self.variable.name}` has both a `table` and rows", special["table"][0])
            values[:] = self.whole_table(*special["table"])
        elif entry_of_row:
            values[list(entry_of_row)] = self.rows(numbers_of_entry)
        if not special and len(entry_of_row) < self.height:
            absent = next(row for row in range(self.height) if row not in entry_of_row)
            raise PplError(
                f"`{self.variable.name}` has no probabilities{given(self.parents, absent)}", self.block.span
            )
        return values.reshape(*self.shape, self.width)

    def usual_labels(self) -> dict[str, int]:
        """Each row's label as most tools write it, so that it need not be taken apart."""
        if self.height > len(self.entries) or '"' in self.block.body:
            return {}
        combinations = product(*(parent.states for parent in self.parents))
        return {"(" + ", ".join(states): row for row, states in enumerate(combinations)}

    def row(self, label: str, entry: int) -> int:
        if not label.startswith("("):
            raise self.error("expected `table`, `default` or the parents' states in brackets", entry)
        line, _, later_lines = label.partition("\n")
        if ")" in line and later_lines.lstrip().startswith("("):
            raise self.error("this line has no `;` to end it", entry)
        states = split_names(label[1:], len(self.parents))
        if len(states) != len(self.parents):
            raise self.error(
                f"this row needs a state for each parent of `{self.variable.name}`: "
                f"{len(self.parents)}, not {len(states)}",
                entry,
            )
        if not self.positions:
            self.positions = [
                {state: at for at, state in enumerate(parent.states)} for parent in self.parents
            ]
        row = 0
        for state, parent, positions in zip(states, self.parents, self.positions):
            if state not in positions:
                hint = did_you_mean(state, positions)
                raise self.error(f"`{state}` is not a state of `{parent.name}`", entry, hint)
            row = row * len(positions) + positions[state]
        return row

    def rows(self, numbers_of_entry: dict[int, str]) -> Reals:
        """The entries' rows, in order. Large tables repeat a few rows, so each is converted once."""
        distinct: dict[str, int] = {}
        order = [distinct.setdefault(numbers, len(distinct)) for numbers in numbers_of_entry.values()]
        try:
            values = np.array([numbers.replace(",", " ").split() for numbers in distinct], dtype=np.float64)
        except ValueError:
            values = np.empty((0, 0))
        if values.shape[1] != self.width:
            # Again one at a time, to find the entry at fault.
            for entry, numbers in numbers_of_entry.items():
                self.numbers(entry, numbers, self.width)
        if fault := normalise(values):
            raise self.error(
                f"the probabilities of `{self.variable.name}` {fault.reason}",
                list(numbers_of_entry)[order.index(fault.row)],
            )
        return values[order]

    def whole_table(self, entry: int, numbers: str) -> Reals:
        """In a `table`, the variable's own state changes slowest and the last parent's fastest."""
        values = self.numbers(entry, numbers, self.width * self.height).reshape(self.width, self.height).T
        if fault := normalise(values):
            hint = (
                "a `table` gives the first state's probability under every combination of parents, and so on"
            )
            raise self.error(
                fault.message(self.variable, self.parents), entry, hint if self.parents else None
            )
        return values

    def numbers(self, entry: int, numbers: str, count: int) -> Reals:
        try:
            return read_numbers(numbers, count, self.variable)
        except PplError as error:
            raise self.error(error.message, entry) from None

    def error(self, message: str, entry: int, hint: str | None = None) -> PplError:
        end = self.block.offset + sum(map(len, self.entries[: entry + 1])) + entry
        span = Span(self.block.span.source, end - len(self.entries[entry].lstrip()), end)
        return PplError(message, span, hint)
