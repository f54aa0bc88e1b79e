"""Networks in Hugin's NET language: discrete chance nodes, with their tables written out."""

import re
from functools import partial

from ppl.errors import PplError, Source, Span
from ppl.formats.networks.network import (
    Definition,
    NetworkNode,
    Variable,
    assemble,
    checked_variable,
    not_a_chance_node,
    read_rows,
)
from ppl.formats.networks.scanner import Scanner

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|%.*")
_KEYWORD = re.compile(
    r"(?:discrete\s+)?(net|node|potential|class|instance|continuous|decision|utility|function|temporal)\b"
)
_NAME = re.compile(r'[^\s"(){}|=;,]+')
_VALUE = re.compile(rf'(?:{_STRING}|[^"{{}}=;]++)*+')
_STATE = re.compile(rf'{_STRING}|[^\s"(),]+')


def read_hugin(source: Source) -> list[NetworkNode]:
    text = _STRING_OR_COMMENT.sub(lambda match: match[1] or " " * len(match[0]), source.text)
    scanner = _HuginScanner(source, text)
    variables, definitions = [], []
    while scanner.skip_space() < len(text):
        keyword = scanner.take(_KEYWORD, "Hugin's `net`, `node` or `potential`")
        span = Span(source, *keyword.span())
        match keyword[1]:
            case "net":
                scanner.attributes()
            case "node":
                variables.append(scanner.node())
            case "potential":
                definitions.append(scanner.potential(span))
            case "class" | "instance":
                raise PplError("ppl does not read Hugin's classes", span, "save the model as a flat network")
            case kind:
                raise not_a_chance_node(kind, span)
    return assemble(source, variables, definitions, "`potential`")


class _HuginScanner(Scanner):
    def attributes(self) -> dict[str, Span]:
        """The place of each value in `{ name = value; ... }`."""
        values: dict[str, Span] = {}
        self.expect("{")
        while not self.accept("}"):
            name = self.take(_NAME, "an attribute or `}`")
            if name[0] in values and name[0] in ("states", "data"):
                raise PplError(f"`{name[0]}` is given twice", Span(self.source, *name.span()))
            self.expect("=")
            values[name[0]] = Span(self.source, *self.take(_VALUE, "a value").span())
            if not self.accept(";"):
                raise PplError(f"`{name[0]}` has no `;` to end it", Span(self.source, *name.span()))
        return values

    def node(self) -> Variable:
        name = self.take(_NAME, "a name")
        span = Span(self.source, *name.span())
        listing = self.attributes().get("states")
        if listing is None:
            raise PplError(f"`{name[0]}` has no `states`", span)
        words = _STATE.findall(self.text, listing.start, listing.end)
        states = [re.sub(r'\\(["\\])', r"\1", word[1:-1]) if word[0] == '"' else word for word in words]
        return checked_variable(span, name[0], states, listing)

    def potential(self, keyword: Span) -> Definition:
        self.expect("(")
        family = [self.take(_NAME, "a node")[0]]
        if self.accept("|"):
            while not self.accept(")"):
                family.append(self.take(_NAME, "a parent or `)`")[0])
                self.accept(",")
        else:
            self.expect(")")
        span = keyword._replace(end=self.position)
        attributes = self.attributes()
        # Hugin makes the table afresh from its expressions, so any `data` beside them may be stale.
        if "model_data" in attributes and self.words(attributes["model_data"]).strip():
            raise PplError(
                f"ppl does not read the expressions that define `{family[0]}`",
                attributes["model_data"],
                "have Hugin generate the table, and save it without the expressions",
            )
        if "data" not in attributes:
            raise PplError(f"the `potential` of `{family[0]}` has no `data`", span)
        return Definition(
            span, family, partial(read_rows, self.words(attributes["data"]), attributes["data"])
        )

    def words(self, value: Span) -> str:
        """The value without its comments and brackets."""
        return self.text[value.start : value.end].replace("(", " ").replace(")", " ")
