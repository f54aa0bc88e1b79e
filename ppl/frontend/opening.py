"""The model that a command's files and flags describe: a program or a saved fit, and what is predicted."""

import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from ppl.api.unasked import has_queries, own_results
from ppl.errors import PplError, Warn
from ppl.formats.data.loading import gather_data
from ppl.formats.programs import read_program
from ppl.formats.suffixes import is_fit
from ppl.frontend.arguments import command_hint
from ppl.options import Options
from ppl.record import Record
from ppl.runtime.execution import ModelState
from ppl.runtime.recall import Step
from ppl.runtime.workspace import Workspace
from ppl.syntax.parser import parse, parse_query
from ppl.syntax.tree import Program, Query


def data_of(arguments: Namespace, warn: Warn) -> dict[str, object]:
    return gather_data(arguments.data, arguments.settings, warn, arguments.labels)


def statements_of(arguments: Namespace, files: Sequence[str]) -> list[Program]:
    for file in files[:1]:
        if not os.path.exists(file) and (hint := command_hint(file)):
            raise PplError(f"there is no file or command named {file}", hint=hint)
    return [*map(read_program, files), *(parse(text, "<-e>") for text in arguments.statements)]


def queries_of(arguments: Namespace) -> list[Program]:
    return [parse_query(text, "<-q>") for text in arguments.queries]


def saved_fit(
    path: str, data: Mapping[str, object], options: Mapping[str, Any], for_draws: bool = False
) -> Workspace:
    from ppl.api import fits

    workspace = fits.load(path, {}, options, for_draws)
    if data:
        workspace.supply(data)
    return workspace


def opened(path: str, data: Mapping[str, object], options: Mapping[str, Any]) -> Workspace:
    """A program or a saved fit, whose queries are not asked."""
    if is_fit(path):
        return saved_fit(path, data, options)
    return Workspace.of(ModelState((Step((read_program(path),), False),), data, Options(**options), {}))


def _only_asks(program: Program) -> bool:
    return all(isinstance(each, Query) for each in program.statements)


class Run:
    """What `ppl run` works on. `fitted` is the posterior, and `workspace` what the answers come from."""

    def __init__(self, arguments: Namespace, options: Mapping[str, Any], warn: Warn) -> None:
        self._arguments, self._warn = arguments, warn
        self._is_saved = any(map(is_fit, arguments.files[:1]))
        self._programs = statements_of(arguments, arguments.files[self._is_saved :])
        self.queries, data = queries_of(arguments), data_of(arguments, warn)
        while arguments.predict and self._programs and _only_asks(self._programs[-1]):
            self.queries.insert(0, self._programs.pop())
        self.fitted = self.workspace = (
            saved_fit(arguments.files[0], data, options, bool(arguments.draws))
            if self._is_saved
            else Workspace(data, Options(**options), keeps_queried=bool(arguments.draws))
        )

    def answers(self) -> list[Record]:
        asked = [*self._programs, *self.queries]
        if self._arguments.prior or self._arguments.predict:
            self._forecast()
            asked = self.queries
        results = self.workspace.run(*asked) if asked else []
        if not results and not any(map(has_queries, asked)):
            results = own_results(self.workspace)
            if not results and not any(map(has_queries, self.workspace.programs)):
                self._warn(
                    "there is nothing to show: the program has no query, and draws no variable at top level"
                )
        return results

    def _forecast(self) -> None:
        from ppl.api import fits

        model = self.fitted.model
        model = model._replace(
            steps=model.steps + (Step(tuple(self._programs), False),) * bool(self._programs)
        )
        if self._arguments.prior:
            self.workspace = fits.prior(model, self._warn)
            return
        self.fitted = Workspace.of(model) if self._programs else self.fitted
        self.workspace = fits.predicted(self.fitted, self._arguments.predict, self._warn)

    def take_warnings(self) -> list[str]:
        return self.fitted.take_warnings() + self.workspace.take_warnings()
