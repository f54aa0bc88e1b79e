"""What `ppl run --each-row` does."""

import sys
from argparse import Namespace
from collections.abc import Sequence

from ppl.api.rows import answer_rows
from ppl.errors import PplError
from ppl.formats.data.loading import parse_setting
from ppl.frontend import terminal
from ppl.options import Options
from ppl.render.rows import to_csv, to_json
from ppl.syntax.tree import Program

_OTHER_OUTPUTS = ("explain", "plot", "draws", "save", "predict", "prior", "table")


def run_each_row(arguments: Namespace, programs: Sequence[Program], options: Options) -> int:
    for name in _OTHER_OUTPUTS:
        if getattr(arguments, name):
            raise PplError(f"--each-row cannot be used with --{name}", hint="give one case with --set or -e")
    if len(arguments.data) != 1:
        raise PplError("--each-row needs one table of cases", hint="name it with --data FILE")
    labels = [name.strip("`") for name in arguments.labels]
    settings = dict(parse_setting(setting, labels) for setting in arguments.settings)
    warnings: list[str] = []
    try:
        with terminal.PROGRESS:
            columns = answer_rows(programs, arguments.data[0], options, warnings.append, {}, settings, labels)
        text = to_json(columns, warnings) if arguments.json else to_csv(columns)
        if sys.stdout.isatty():
            terminal.show(terminal.safe_lines(text.rstrip("\n")))
        else:
            terminal.write_utf8(text)
    finally:
        for warning in warnings:
            terminal.show_warning(warning)
    return 0
