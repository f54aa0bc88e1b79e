"""Networks in XMLBIF 0.3."""

import re
import unicodedata
from functools import partial
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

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
from ppl.formats.suffixes import NETWORK_HINT

_OTHER_ROOTS = {"SMILE": "GeNIe's XDSL", "PROBMODELXML": "ProbModelXML", "ANALYSISNOTEBOOK": "XBN"}


def read_xmlbif(source: Source) -> list[NetworkNode]:
    document = _Document(source)
    root = document.root
    if root.tag != "BIF":
        kind = _OTHER_ROOTS.get(root.tag, "not XMLBIF")
        raise PplError(f"this XML is {kind}, and ppl does not read it", document.spans[root], NETWORK_HINT)
    if (version := root.get("VERSION", "0.3")) != "0.3":
        raise PplError(f"ppl reads version 0.3 of XMLBIF, not {version}", document.spans[root], NETWORK_HINT)
    network = document.only(root, "NETWORK")
    variables = map(document.variable, network.iterfind("VARIABLE"))
    return assemble(
        source, variables, map(document.definition, network.iterfind("DEFINITION")), "<DEFINITION>"
    )


class _Document:
    """The elements, with their tags and attributes in capitals, and the place of each."""

    def __init__(self, source: Source) -> None:
        self.spans: dict[Element, Span] = {}
        line_starts = [0, *(match.end() for match in re.finditer("\n", source.text))]
        builder, parser = TreeBuilder(), expat.ParserCreate()

        def place(length: int) -> Span:
            offset = line_starts[parser.CurrentLineNumber - 1] + parser.CurrentColumnNumber
            return Span(source, offset, offset + length)

        def start(tag: str, attributes: dict[str, str]) -> None:
            element = builder.start(tag.upper(), {key.upper(): value for key, value in attributes.items()})
            self.spans[element] = place(len(tag) + 1)

        parser.buffer_text = True
        parser.StartElementHandler = start
        parser.EndElementHandler = lambda tag: builder.end(tag.upper())
        parser.CharacterDataHandler = builder.data
        parser.ExternalEntityRefHandler = lambda *_: 0  # an error, where they would be left out unseen
        try:
            parser.Parse(source.text, True)
        except expat.ExpatError as error:
            raise PplError(f"this is not valid XML: {expat.ErrorString(error.code)}", place(1)) from None
        self.root = builder.close()

    def only(self, parent: Element, tag: str) -> Element:
        found = parent.findall(tag)
        if len(found) != 1:
            raise PplError(f"this <{parent.tag}> needs one <{tag}>, not {len(found)}", self.spans[parent])
        return found[0]

    def variable(self, element: Element) -> Variable:
        span, name = self.spans[element], _name(self.only(element, "NAME"))
        if (kind := element.get("TYPE", "nature").lower()) not in ("nature", "chance", "discrete"):
            raise not_a_chance_node(kind, span)
        if not name:
            raise PplError("this variable has no name", span)
        return checked_variable(span, name, [_name(each) for each in element.iterfind("OUTCOME")], span)

    def definition(self, element: Element) -> Definition:
        family = [_name(each) for each in (self.only(element, "FOR"), *element.iterfind("GIVEN"))]
        table = self.only(element, "TABLE")
        read = partial(read_rows, " ".join(table.itertext()), self.spans[table])
        return Definition(self.spans[element], family, read)


def _name(element: Element) -> str:
    # Character references can spell an accent that the file's own composing did not see.
    return unicodedata.normalize("NFC", " ".join("".join(element.itertext()).split()))
