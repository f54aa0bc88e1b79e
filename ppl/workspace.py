"""A model that grows statement by statement, with the answers to its queries.

The command line, the REPL and the Python API all run on this.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ppl.options import Options
from ppl.result import Result
from ppl.syntax.tree import Program


class Observed(NamedTuple):
    """One observation's data, with its pointwise log likelihood and replicated data for each draw."""

    data: Any
    log_likelihood: Any
    replicated: Any


class Workspace:
    """Every change is atomic: after an error or an interrupt, the model is as it was.

    A data value is a number, truth value, string, None (missing), a NumPy array (NaN, or None among
    objects, is missing), or a list, tuple or dict of those. It may also be a PplError, which is
    raised if the program reads the name.
    """

    programs: list[Program]  # those that have been run, in order
    data: Mapping[str, Any]
    options: Options

    def __init__(
        self,
        data: Mapping[str, Any],
        options: Options,
        functions: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None: ...

    def run(self, *programs: Program, interactive: bool = False) -> list[Result]:
        """Add the programs as one step, and answer their queries. Interactively, a bare expression is one."""

    def ask(self, program: Program) -> list[Result]:
        """Answer as an interactive `run` would, but leave the model as it is."""

    def summarise(self) -> list[Result]:
        """The distribution of every variable drawn at top level."""

    def supply(self, data: Mapping[str, Any]) -> None:
        """Add or replace data as one step, and read the model again with it."""

    def undo(self) -> bool:
        """Take back the last step that changed the model or its data, if there is one."""

    def take_warnings(self) -> list[str]:
        """The warnings since the last call, each once."""

    def unread_data(self) -> set[str]:
        """The supplied names that the model has not read."""

    def names(self) -> list[str]:
        """Every variable, function, named query and data name in reach."""

    def variables(self) -> list[str]:
        """The names drawn at top level."""

    def draws(self, count: int, prior: bool = False) -> dict[str, Any]:
        """Equally weighted joint draws of `variables()`, one a row.

        A family that is not an array has an entry for each member, such as `effect["A"]`. Under
        `prior`, variables that have an improper prior are left out.
        """

    def predictive(self, count: int) -> tuple[dict[str, Any], dict[str, Observed]]:
        """Draws, and beside the same draws each observed name."""

    def explain(self) -> str:
        """How the latest answers were reached."""

    def dot(self) -> str:
        """The model in Graphviz DOT."""
