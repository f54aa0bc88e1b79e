"""A session's programs and data as one program, which gives the same answers when run as a file."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import count

from ppl.errors import PplError
from ppl.formats.data.cells import loosely
from ppl.render.spelling import literal
from ppl.syntax import tree
from ppl.syntax.quoting import quote_name


def file_text(
    program: tree.Program, functions: dict[str, tree.Def], supplied: set[str], fresh: Iterator[str]
) -> str:
    """The program with `query` before each bare expression, and without the inputs that are supplied.

    `functions` holds those defined so far, and gains this program's. `fresh` gives unused names.
    """
    nodes = nodes_of([program])
    local = {id(inner) for node in nodes if isinstance(node, tree.Def) for inner in node.descendants()[1:]}
    edits = []
    for node in sorted(nodes, key=lambda node: node.span.start):
        start, end = node.span.start, node.span.end
        if isinstance(node, tree.Data) and node.name in supplied:
            edits.append((start, end, ""))
        elif isinstance(node, tree.Query) and start == node.value.span.start:
            edits.append((start, start, "query "))
        elif isinstance(node, tree.Bare) and id(node) not in local:
            edits.append((start, end, _bare_text(node, functions, fresh)))
        elif isinstance(node, tree.Def) and id(node) not in local:
            functions[node.name] = node
    text = program.source.text
    for start, end, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement + text[end:]
    return text.strip()


def _bare_text(bare: tree.Bare, functions: Mapping[str, tree.Def], fresh: Iterator[str]) -> str:
    """A call of the model's function keeps what it observes, and is a query only if it returns a value."""
    text = bare.span.text
    if not isinstance(bare.value, tree.Call) or bare.value.function not in functions:
        return f"query {text}"
    body = functions[bare.value.function].descendants()
    if not any(isinstance(node, tree.Return) and node.value for node in body):
        return text
    reached, unvisited = bare.descendants(), dict(functions)
    for node in reached:  # which grows as calls are followed
        if isinstance(node, tree.Call) and node.function in unvisited:
            reached += unvisited.pop(node.function).descendants()
    if not any(isinstance(node, tree.Observe | tree.Factor) for node in reached):
        return f"query {text}"
    name = next(fresh)
    return f"{name} = {text}; query {name}"


def fresh_names(nodes: list[tree.Syntax]) -> Iterator[str]:
    used = {node.name for node in nodes if isinstance(node, tree.Name | tree.Data | tree.Query)}
    return (name for index in count(1) if (name := f"returned_{index}") not in used)


def nodes_of(programs: Sequence[tree.Program]) -> list[tree.Syntax]:
    return [node for program in programs for each in program.statements for node in each.descendants()]


def mentioned_data(nodes: list[tree.Syntax], data: Mapping[str, object]) -> dict[str, object]:
    """The data that the programs name, under the programs' own spellings."""
    folded: dict[str, list[str]] = {}
    for name in data:
        folded.setdefault(loosely(name), []).append(name)
    taken = {node.name for node in nodes if isinstance(node, tree.Query)}
    drawn = (node.target for node in nodes if isinstance(node, tree.Draw))
    bases = (target.base if isinstance(target, tree.Index) else target for target in drawn)
    taken |= {base.name for base in bases if isinstance(base, tree.Name)}
    declared = {node.name for node in nodes if isinstance(node, tree.Data)}
    mentioned = {}
    for name in sorted(declared | {node.name for node in nodes if isinstance(node, tree.Name)}):
        matches = [name] if name in data else folded.get(loosely(name), [])
        if len(matches) != 1 or isinstance(data[matches[0]], PplError):
            continue
        # Of two inputs that differ only in case, supplying one leaves the other its default.
        if name in data or not (name in taken or {name, matches[0]} <= declared):
            mentioned[name] = data[matches[0]]
    return mentioned


def declaration(name: str, value: object) -> str:
    return f"data {quote_name(name)} = {literal(value)}"
