"""Makes a failing program smaller."""

from ppl.errors import PplError
from ppl.syntax import tree
from ppl.syntax.parser import parse


def nodes(text):
    return [node for statement in parse(text).statements for node in statement.descendants()]


def splice(text, node, replacement):
    return text[: node.span.start] + replacement + text[node.span.end :]


def smaller(text):
    for node in sorted(
        nodes(text), key=lambda node: (not isinstance(node, tree.Statement), -node.span.start)
    ):
        if isinstance(node, tree.Statement):
            yield splice(text, node, "")
            for block in ("then", "otherwise", "body"):
                if getattr(node, block, None):
                    yield splice(text, node, "; ".join(inner.span.text for inner in getattr(node, block)))
    for node in sorted(nodes(text), key=lambda node: -len(node.span.text)):
        if isinstance(node, tree.Expression):
            parts = [
                inner.span.text for inner in node.descendants()[1:] if isinstance(inner, tree.Expression)
            ]
            if parts:
                yield from (
                    splice(text, node, part) for part in ("1", *sorted(set(parts), key=len)[::-1][:3])
                )


def shrink(text, fails, attempts=300):
    """A program for which `fails` still holds, found within so many attempts."""
    tried = {text}
    while True:
        for candidate in smaller(text):
            candidate = "\n".join(filter(None, (line.strip("; ") for line in candidate.splitlines())))
            if candidate in tried:
                continue
            if len(tried) > attempts:
                return text
            tried.add(candidate)
            try:
                parse(candidate)
            except PplError:
                continue
            if fails(candidate):
                text = candidate
                break
        else:
            return text
