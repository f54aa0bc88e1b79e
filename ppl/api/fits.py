"""A workspace as a fit, and the workspaces that are made from one: loaded, predicting, or of the prior."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from ppl import __version__
from ppl.errors import PplError, Source, Warn
from ppl.formats.data.appending import label_columns
from ppl.formats.data.loading import load_data
from ppl.formats.files import FilePath
from ppl.formats.fits import SAVED_OPTIONS, Fit, SavedSample, SavedStep, encoded, read_fit
from ppl.formats.suffixes import is_fit, is_network
from ppl.formats.writing import write_files
from ppl.options import Options
from ppl.runtime.drawing import read_posterior
from ppl.runtime.execution import ModelState
from ppl.runtime.recall import Basis, Step
from ppl.runtime.storing import UnaddressedError, sample_of
from ppl.runtime.workspace import Workspace
from ppl.syntax.parser import parse
from ppl.syntax.tree import Program


def _require_fit(workspace: Workspace, purpose: str) -> None:
    if not workspace.programs:
        raise PplError(f"there is nothing to {purpose}: the model is empty")
    if workspace.model.basis.predicts:
        raise PplError(
            f"this is itself a prediction, so it has no fit to {purpose}", hint="use the posterior"
        )


def _sample(workspace: Workspace, programs: list[Program]) -> SavedSample | None:
    basis = workspace.model.basis
    if basis.sample is not None and basis.programs == programs and not workspace.options.must_be_exact:
        return basis.sample
    return read_posterior(workspace, lambda query: sample_of(query, programs), "the fit")


def check_destination(path: FilePath) -> None:
    if not is_fit(os.fspath(path)):
        raise PplError(f"cannot save a fit as {os.fspath(path)}", hint="give it a name that ends in .fit")


def save(workspace: Workspace, path: FilePath, warn: Warn, omitted: Collection[Program] = ()) -> None:
    check_destination(path)
    write_files({Path(path): [content_of(workspace, warn, omitted)]})


def content_of(workspace: Workspace, warn: Warn, omitted: Collection[Program] = ()) -> bytes:
    """Of a `.fit` file. The `omitted` programs only ask questions."""
    _require_fit(workspace, "save")
    model, skipped = workspace.model, {each.source for each in omitted}
    steps = [
        Step(tuple(p for p in each.programs if p.source not in skipped), each.interactive)
        for each in model.steps
    ]
    basis = Basis(tuple(each for each in steps if each.programs))
    try:
        sample = _sample(workspace, basis.programs)
    except UnaddressedError as error:
        sample = None
        warn(f"{error.message}, so this fit will sample again when it is asked")
    options = {
        name: getattr(model.options, name)
        for name in SAVED_OPTIONS
        if name != "ess" or model.options.chose_ess
    }
    saved = [SavedStep(tuple(map(_without_folder, each.programs)), each.interactive) for each in basis.steps]
    return encoded(
        Fit(saved, model.data, options, sorted(model.functions), workspace.model.imputes, sample), __version__
    )


def _without_folder(program: Program) -> Source:
    return Source(os.path.basename(program.source.name), program.source.text)


def _parsed(source: Source, interactive: bool) -> Program:
    if is_network(source.name):
        from ppl.formats.networks.program import network_program

        return network_program(source)
    return parse(source.text, source.name, interactive=interactive)


def load(
    path: FilePath,
    functions: Mapping[str, Callable[..., Any]],
    options: Mapping[str, Any],
    keeps_queried: bool = False,
) -> Workspace:
    """The `options` replace those that were saved."""
    fit = read_fit(path)
    steps = tuple(
        Step(tuple(_parsed(source, each.interactive) for source in each.sources), each.interactive)
        for each in fit.steps
    )
    model = ModelState(steps, fit.data, Options(**{**fit.options, **options}), functions, fit.imputes)
    try:
        workspace = Workspace.of(model._replace(basis=Basis(steps, fit.sample), keeps_queried=keeps_queried))
    except PplError as error:
        if lacking := [
            name for name in fit.functions if name not in functions and f"`{name}`" in error.message
        ]:
            error.hint = (
                f"Python lent it to the fit: use ppl.load_posterior(path, functions={{{lacking[0]!r}: ...}})"
            )
        raise
    workspace.take_warnings()  # they were given when it was fitted
    return workspace


def predicted(workspace: Workspace, new: object, warn: Warn) -> Workspace:
    """`new` is a path or a Python table."""
    _require_fit(workspace, "predict from")
    model, rows = workspace.model, load_data(new, warn, label_columns(workspace.data))
    try:
        sample = _sample(workspace, workspace.programs)
    except UnaddressedError:
        sample = None  # the forecast says why it cannot be made
    return _forecast(model._replace(basis=Basis(model.steps, sample, True, rows)), warn)


def prior(model: ModelState, warn: Warn) -> Workspace:
    return _forecast(model._replace(basis=Basis(model.steps, None, True)), warn)


def _forecast(model: ModelState, warn: Warn) -> Workspace:
    workspace = Workspace.of(model._replace(solved=()))
    workspace.take_warnings()
    with workspace.inspected() as execution:
        for message in execution.fitted.warnings if execution.fitted else ():
            warn(message)
    return workspace
