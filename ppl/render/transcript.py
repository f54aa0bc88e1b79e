"""A session's programs and data as one program, which gives the same answers when run as a file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from ppl.errors import PplError
from ppl.render.spelling import literal
from ppl.syntax.quoting import quote_name
from ppl.syntax.tree import Bare, Call, Data, Def, Draw, Name, Program, Query, Syntax


def file_text(program: Program, functions: set[str], supplied: set[str]) -> str:
    """The program with `query` before each bare expression, and without the inputs that are supplied.

    A bare call of one of the model's `functions` stays, since it is made for its observations.
    """
    nodes = nodes_of([program])
    local = {id(inner) for node in nodes if isinstance(node, Def) for inner in node.descendants()}
    edits = []
    for node in nodes:
        start, end = node.span.start, node.span.end
        if isinstance(node, Data) and node.name in supplied:
            edits.append((start, end, ""))
        elif isinstance(node, Query) and start == node.value.span.start:
            edits.append((start, start, "query "))
        elif isinstance(node, Bare) and id(node) not in local:
            called = node.value.function if isinstance(node.value, Call) else None
            edits.append((start, start, "" if called in functions else "query "))
    text = program.source.text
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text.strip()


def nodes_of(programs: Sequence[Program]) -> list[Syntax]:
    return [node for program in programs for each in program.statements for node in each.descendants()]


def mentioned_data(nodes: list[Syntax], data: Mapping[str, Any]) -> dict[str, Any]:
    """The data that the programs name, under the programs' own spellings."""
    folded: dict[str, list[str]] = {}
    for name in data:
        folded.setdefault(_fold(name), []).append(name)
    taken = {node.name for node in nodes if isinstance(node, Query)}
    taken |= {node.target.name for node in nodes if isinstance(node, Draw) and isinstance(node.target, Name)}
    mentioned = {}
    for name in sorted({node.name for node in nodes if isinstance(node, Name | Data)} - taken, key=str):
        matches = [name] if name in data else folded.get(_fold(name or ""), [])
        if name and len(matches) == 1 and not isinstance(data[matches[0]], PplError):
            mentioned[name] = data[matches[0]]
    return mentioned


def _fold(name: str) -> str:
    return "".join(name.casefold().split())


def declaration(name: str, value: Any) -> str:
    return f"data {quote_name(name)} = {literal(value)}"
