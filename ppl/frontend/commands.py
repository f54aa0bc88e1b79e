"""What `ppl run`, `ppl repl`, `ppl compare`, `ppl graph` and `ppl convert` do."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ppl import clock
from ppl.api.unasked import has_queries
from ppl.errors import PplError, Warn, did_you_mean
from ppl.formats.programs import network_source
from ppl.formats.suffixes import is_fit
from ppl.frontend import terminal
from ppl.frontend.flags import inference_options
from ppl.frontend.opening import Run, data_of, opened, queries_of, saved_fit, statements_of
from ppl.options import Options
from ppl.record import Record
from ppl.render.extras import require
from ppl.render.json_output import json_value, to_json
from ppl.render.spelling import in_full
from ppl.render.text import grids_to_text
from ppl.runtime.drawing import draws_of
from ppl.runtime.workspace import Workspace
from ppl.syntax.tree import Program, Query

if TYPE_CHECKING:
    from concurrent.futures import Executor

_CONNECT_SECONDS = 5


def run(arguments: Namespace) -> int:
    _check_outputs(arguments)
    if arguments.each_row:
        from ppl.frontend.each_row import run_each_row

        if any(map(is_fit, arguments.files)):
            hint = "name its program instead, or use --predict FILE for the outcomes of new rows"
            raise PplError(
                "--each-row runs a program afresh for each row, so it takes no saved fit", hint=hint
            )
        with _executor(arguments.scheduler) as executor:
            return run_each_row(arguments, _programs(arguments), Options(**_options(arguments, executor)))
    warnings: list[str] = []
    results, explanation = None, ""
    with _executor(arguments.scheduler) as executor:
        model = Run(arguments, _options(arguments, executor), warnings.append)
        try:
            with terminal.PROGRESS:
                with clock.running(model.fitted.options):
                    results = model.answers()
                warnings += _unread_settings(model.workspace, arguments.settings)
                explanation = _explanation(model.workspace) if arguments.explain else ""
                _write_files(model, results, arguments, warnings.append)
        finally:  # answers are shown even if a file could not be written
            warnings = list(dict.fromkeys(warnings + model.take_warnings()))
            if results is not None and arguments.json:
                terminal.show(to_json(results, warnings))
            elif results is not None:
                with in_full(arguments.all):
                    terminal.show_results(results)
            if explanation:
                terminal.show_prose("\n" + explanation, sys.stderr if arguments.json else sys.stdout)
            for warning in warnings:
                terminal.show_warning(warning)
    return 0


def compare(arguments: Namespace) -> int:
    from ppl.api.comparison import compared

    warnings: list[str] = []
    data = data_of(arguments, warnings.append)
    with _executor(arguments.scheduler) as executor, terminal.PROGRESS:
        workspaces = {file: opened(file, data, _options(arguments, executor)) for file in arguments.files}
        comparison = compared(workspaces)
    warnings += [warning for each in workspaces.values() for warning in each.take_warnings()]
    if arguments.json:
        terminal.show(json.dumps({"models": json_value(comparison.records()), "warnings": warnings}))
    else:
        terminal.show(grids_to_text([comparison.grid()], terminal.style_of(sys.stdout)))
    for warning in warnings:
        terminal.show_warning(warning)
    return 0


def repl(arguments: Namespace) -> int:
    from ppl.frontend.repl import Repl

    data = data_of(arguments, terminal.show_warning)
    with _executor(arguments.scheduler) as executor:
        return Repl(data, **inference_options(arguments), executor=executor).main(arguments.files)


def graph(arguments: Namespace) -> int:
    from ppl.render.dot import to_dot
    from ppl.render.model_graph import model_graph

    data, is_saved = data_of(arguments, terminal.show_warning), any(map(is_fit, arguments.files[:1]))
    workspace = saved_fit(arguments.files[0], data, {}) if is_saved else Workspace(data, Options())
    if programs := statements_of(arguments, arguments.files[is_saved:]):
        workspace.run(*map(_without_queries, programs))
    terminal.write_utf8(to_dot(model_graph(workspace)))
    for warning in workspace.take_warnings():
        terminal.show_warning(warning)
    return 0


def convert(arguments: Namespace) -> int:
    from ppl.formats import convert

    terminal.write_utf8(convert.convert(network_source(arguments.network)))
    return 0


def _options(arguments: Namespace, executor: Executor | None) -> dict[str, Any]:
    return inference_options(arguments) | {"executor": executor, "progress": terminal.PROGRESS}


def _explanation(workspace: Workspace) -> str:
    from ppl.render.explaining.sections import explain

    return explain(workspace)


def _programs(arguments: Namespace) -> list[Program]:
    return [*statements_of(arguments, arguments.files), *queries_of(arguments)]


def _without_queries(program: Program) -> Program:
    rest = Program(program.source, tuple(each for each in program.statements if not isinstance(each, Query)))
    return program if has_queries(rest) else rest  # a query in a block may need the named ones above it


def _unread_settings(workspace: Workspace, settings: list[str]) -> list[str]:
    unread = workspace.unread_data()
    warnings = []
    for name in (setting.partition("=")[0].strip().strip("`") for setting in settings):
        if name in unread:
            hint = did_you_mean(name, set(workspace.names()) - unread)
            warnings.append(f"--set {name} is never read by the program" + (f"; {hint}" if hint else ""))
    return warnings


def _check_outputs(arguments: Namespace) -> None:
    inputs = [
        file for file in [*arguments.files, *arguments.data, arguments.predict or ""] if os.path.exists(file)
    ]
    outputs = [each for each in (arguments.plot, arguments.draws, arguments.table, arguments.save) if each]
    if len(set(map(os.path.realpath, outputs))) < len(outputs):
        raise PplError("two of the outputs have the same file", hint="give each a name of its own")
    for output in outputs:
        if not os.path.isdir(os.path.dirname(output) or "."):
            raise PplError(f"cannot write {output}: its folder does not exist")
        if os.path.isfile(output) and any(os.path.samefile(output, file) for file in inputs):
            raise PplError(f"{output} is an input of this run, so it is not overwritten")
    for flag in ("draws", "table"):
        if (file := getattr(arguments, flag) or "").lower().endswith((".ppl", ".json", ".parquet", ".fit")):
            raise PplError(f"--{flag} writes CSV, so it cannot be saved as {file}", hint="end it in .csv")
    if arguments.save:
        from ppl.api import fits

        fits.check_destination(arguments.save)
    if arguments.plot:
        from ppl.render import plots

        plots.check_destination(arguments.plot)


def _write_files(model: Run, results: list[Record], arguments: Namespace, warn: Warn) -> None:
    workspace = model.workspace
    if arguments.save:
        from ppl.api import fits

        fits.save(model.fitted, arguments.save, warn, model.queries)
    if arguments.table:
        from ppl.render.csv_output import write_table
        from ppl.render.tables import table_of

        write_table(table_of(results), arguments.table)
    if arguments.draws:
        from ppl.render.draws import write_csv

        write_csv(draws_of(workspace, workspace.options.ess, queried=True), arguments.draws)
    if arguments.plot:
        from ppl.render import plots

        shown = (
            results if any(map(plots.is_drawable, results)) or arguments.against else workspace.summarise()
        )
        figure = plots.plot(workspace, shown, warn, arguments.plot_kind, arguments.against, arguments.points)
        plots.save(figure, arguments.plot)


@contextmanager
def _executor(address: str | None) -> Iterator[Executor | None]:
    if address is None:
        yield None
        return
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PplError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            terminal.show_warning(
                f"the Dask cluster at {address} has no workers, so sampling will wait for one"
            )
        yield client.get_executor(pure=False)
