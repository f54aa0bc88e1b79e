"""What is shown when the caller asks nothing."""

from ppl.record import Record
from ppl.runtime.workspace import Workspace
from ppl.syntax.tree import Def, For, If, Program, Query, While


def has_queries(program: Program) -> bool:
    blocks = (each for each in program.statements if isinstance(each, Query | If | For | While | Def))
    return any(isinstance(node, Query) for block in blocks for node in block.descendants())


def own_results(workspace: Workspace) -> list[Record]:
    """The outcomes of new rows, the model's own queries, or a summary."""
    if workspace.model.basis.new is not None:
        with workspace.inspected() as execution:
            names = execution.fitted.predicted if execution.fitted else []
        return workspace.summarise(names)
    return workspace.own_answers() if any(map(has_queries, workspace.programs)) else workspace.summarise()
