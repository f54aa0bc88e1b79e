"""The names that a piece of a program binds, reads and calls, as it is written."""

from ppl.syntax import tree


def root_of(expression: tree.Expression) -> tree.Expression:
    """The `x` of `x[i][j]`."""
    while type(expression) is tree.Index:
        expression = expression.base
    return expression


def target_names(target: tree.Expression) -> list[str]:
    if type(target) is tree.TupleLiteral:
        return [name for item in target.items for name in target_names(item)]
    root = root_of(target)
    return [root.name] if type(root) is tree.Name else []


def names_bound_by(statement: tree.Statement) -> list[str]:
    binders = (n for n in statement.descendants() if isinstance(n, tree.Draw | tree.Assign | tree.For))
    return list(dict.fromkeys(name for node in binders for name in target_names(node.target)))


def names_read(syntax: tree.Syntax) -> set[str]:
    return {node.name for node in syntax.descendants() if isinstance(node, tree.Name)}


def functions_called(syntax: tree.Syntax) -> set[str]:
    return {node.function for node in syntax.descendants() if isinstance(node, tree.Call)}
