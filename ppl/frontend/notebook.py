"""The `%%ppl` cell magic for IPython and Jupyter."""

import os
import re
import shlex
from argparse import ArgumentParser
from typing import Any, NoReturn

from ppl.api.model import warn
from ppl.api.result import Results
from ppl.api.session import Session
from ppl.errors import PplError
from ppl.formats.data.loading import gather_data
from ppl.formats.data.objects import is_table
from ppl.frontend.flags import add_data_flags, add_inference_flags, inference_options


class _LineParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise PplError(f"%%ppl: {message}", hint=self.format_usage().strip())


def register(shell: Any) -> None:
    def ppl(line: str, cell: str) -> Results | None:
        """Run the cell as a ppl program: `%%ppl [NAME...] [--data FILE] [--into NAME] [options]`.

        Each NAME is a Python variable to supply as data; a frame or a dict supplies its columns or keys.
        `--into` keeps the Session in a Python variable. The other options are those of `ppl run`.
        """
        try:
            return _run(line, cell, shell.user_ns)
        except PplError as error:
            # IPython then shows the place in the cell, and not a traceback through ppl.
            error._render_traceback_ = str(error).splitlines  # type: ignore[attr-defined]
            raise

    shell.register_magic_function(ppl, magic_kind="cell")


def _words(line: str) -> list[str]:
    """Split as a shell would, but keep Windows paths: a backslash escapes only a space or a quote."""
    hidden = re.sub(r"""\\(?![ "'])""", "\0", line)
    return [word.replace("\0", "\\") for word in shlex.split(hidden)]


def _run(line: str, cell: str, namespace: dict[str, object]) -> Results | None:
    parser = _LineParser(prog="%%ppl", add_help=False, allow_abbrev=False)
    parser.add_argument("names", metavar="NAME", nargs="*")
    parser.add_argument("--into", metavar="NAME")
    add_data_flags(parser)
    add_inference_flags(parser)
    try:
        arguments = parser.parse_intermixed_args(_words(line))
    except ValueError as error:
        parser.error(str(error).lower())
    objects = []
    for name in arguments.names:
        if name not in namespace:
            raise PplError(f"there is no Python variable named `{name}`")
        objects.append(namespace[name] if is_table(namespace[name]) else {name: namespace[name]})
    files = map(os.path.expanduser, arguments.data)
    data = gather_data(files, arguments.settings, warn, arguments.labels, objects)
    # Each cell starts afresh, so that running it again does not count its observations twice.
    session = Session(data, **inference_options(arguments))
    results = session.run(cell)
    if arguments.into:
        namespace[arguments.into] = session
    return results or session.summary() or None
