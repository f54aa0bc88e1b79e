"""A model built a step at a time, as in the REPL or a notebook."""

import json
import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any, Unpack

import numpy as np

from ppl.api.model import (
    BY_KEYWORD,
    Functions,
    InferenceOptions,
    Queryable,
    checked_options,
    program_text,
    warn,
)
from ppl.api.result import Results
from ppl.errors import PplError
from ppl.formats.data.loading import load_data
from ppl.formats.files import FilePath
from ppl.formats.programs import read_program
from ppl.formats.suffixes import check_model_format, is_fit, is_network
from ppl.formats.writing import write_files
from ppl.options import Options
from ppl.render import transcript
from ppl.render.spelling import printable
from ppl.runtime.workspace import Workspace
from ppl.syntax.parser import parse
from ppl.syntax.quoting import quote_name
from ppl.syntax.tree import Def, Program

_LARGEST_INLINE = 10_000  # elements of an array that is saved within the program


class Session(Queryable):
    """A model that grows. A call that fails or is interrupted changes nothing.

    The arguments are those of `Model.infer`.
    """

    _how_to_supply = BY_KEYWORD

    def __init__(
        self, data: object = None, *, functions: Functions | None = None, **options: Unpack[InferenceOptions]
    ) -> None:
        self._functions = dict(functions or {})
        super().__init__(
            Workspace(load_data(data, warn), checked_options(options, self._how_to_supply), self._functions)
        )
        self._saved: dict[Path, bytes] = {}

    def run(self, text: str) -> Results:
        """Add statements as one step, and answer any queries among them. A bare expression is a query."""
        return self._add(parse(program_text(text), "<input>", interactive=True), interactive=True)

    def load(self, path: FilePath) -> Results:
        """Add a program file or a Bayesian network as one step, and answer its queries.

        An empty session can load a saved fit, and takes on its data and options.
        """
        if is_fit(os.fspath(path)):
            return self._load_fit(path)
        return self._add(read_program(path), interactive=False)

    def _load_fit(self, path: FilePath) -> Results:
        from ppl.api import fits

        with self._working() as workspace:
            if workspace.programs:
                raise PplError("a saved fit can only be loaded into an empty model", hint="reset it first")
            own, usual = vars(workspace.options), vars(Options())
            changed = {name: value for name, value in own.items() if value != usual[name]}
            loaded = fits.load(path, self._functions, changed)
            if workspace.data:
                loaded.supply(workspace.data)
            workspace.adopt(loaded)
        return Results()

    def _add(self, program: Program, interactive: bool) -> Results:
        with self._working() as workspace:
            return Results(workspace.run(program, interactive=interactive))

    def supply(self, data: object) -> None:
        """Add or replace data as one step. The whole model sees it, earlier statements included."""
        values = load_data(data, warn)
        with self._working() as workspace:
            workspace.supply(values)

    def undo(self) -> bool:
        """Take back the last step that changed the model or its data. False if there was none."""
        with self._working() as workspace:
            return workspace.undo()

    def reset(self) -> None:
        """Forget the model and its data, and keep the options."""
        with self._lock:
            self._workspace = Workspace({}, self._workspace.options, self._functions)

    @property
    def data(self) -> Mapping[str, Any]:
        """The data supplied so far, to read and not to change."""
        return MappingProxyType(self._workspace.data)

    def names(self) -> list[str]:
        """Every variable, function, named query and data name in reach."""
        with self._working() as workspace:
            return workspace.names()

    def text(self) -> str:
        """The statements so far, as a file would have them."""
        with self._lock:
            return "\n".join(self._texts(set()))

    def save(self, path: FilePath, *, overwrite: bool = False) -> list[Path]:
        """Write a program that gives the same answers, and return the files written.

        Data is written into the program, except that large arrays go to `NAME.data.json` beside it.
        A name that ends in `.fit` saves the fit instead, as `Posterior.save` does.
        Without `overwrite`, a file is replaced only if it is as this session last saved it.
        """
        with self._lock:
            contents = self._fit(Path(path)) if is_fit(os.fspath(path)) else self._contents(Path(path))
            for file in contents:
                if not overwrite and self._would_lose(file):
                    hint = "choose another name, or replace it with :save! or overwrite=True"
                    raise PplError(f"{file} already exists", hint=hint)
            write_files({file: [content] for file, content in contents.items()})
            self._saved |= {file.resolve(): content for file, content in contents.items()}
        return list(contents)

    def _fit(self, path: Path) -> dict[Path, bytes]:
        from ppl.api import fits

        with self._working() as workspace:
            return {path: fits.content_of(workspace, warn)}

    def _would_lose(self, file: Path) -> bool:
        """Whether the file holds anything but what this session last saved there."""
        with suppress(OSError):
            return file.is_file() and file.read_bytes() != self._saved.get(file.resolve())
        return os.path.exists(file)

    def _texts(self, supplied: set[str]) -> list[str]:
        from ppl.formats.convert import convert

        programs = self._workspace.programs
        functions: dict[str, Def] = {}
        fresh = transcript.fresh_names(transcript.nodes_of(programs))
        texts = [
            convert(program.source).strip()
            if is_network(program.source.name)
            else transcript.file_text(program, functions, supplied, fresh)
            for program in programs
        ]
        return [text for text in texts if text]

    def _contents(self, path: Path) -> dict[Path, bytes]:
        workspace = self._workspace
        if not workspace.programs:
            raise PplError("there is nothing to save: the model is empty")
        if not path.name or is_network(path.name) or path.suffix.lower() == ".gz":
            raise PplError(f"cannot save a program as {path}", hint="give it a name that ends in .ppl")
        check_model_format(path.name)
        data = transcript.mentioned_data(transcript.nodes_of(workspace.programs), workspace.data)
        large = {
            name: value.tolist()
            for name, value in data.items()
            if isinstance(value, np.ndarray) and value.size > _LARGEST_INLINE
        }
        beside = path.with_suffix(".data.json")
        data_flag = ["--data", beside.name] if large else []
        command = ["ppl", "run", path.name, *data_flag, *_flags(workspace.options)]
        lines = [f"# {printable(shlex.join(command))}"]
        if self._functions:
            lines.append(
                f"# Calls to {printable(', '.join(self._functions))} need ppl.load(..., functions=...)."
            )
        lines += [
            f"data {quote_name(name)}" if name in large else transcript.declaration(name, value)
            for name, value in data.items()
        ]
        contents = {path: "\n".join([*lines, *self._texts(set(data)), ""]).encode()}
        return contents | {beside: json.dumps(large).encode()} if large else contents

    def __repr__(self) -> str:
        return f"<Session: {', '.join(self) or 'no variables'}>"


def _flags(options: Options) -> list[str]:
    """The flags for the options that differ from the defaults and can change an answer."""
    flags = ["--fractions"] if options.fractions else []
    for name in ("method", "ess", "max_time", "seed"):
        if getattr(options, name) != getattr(Options(), name):
            flags += [f"--{name.replace('_', '-')}", str(getattr(options, name))]
    return flags
