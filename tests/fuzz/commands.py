"""A mutant that is a command and the files that it reads."""

import io
import sys
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ppl.frontend.cli import main

QUICK = ["--ess=100", "--max-time=2"]


class Command(NamedTuple):
    words: list[str]
    files: dict[str, bytes]

    def outcome(self):
        """Whether it is answered or refused. Anything else, a stray warning included, is raised."""
        digits, errors = sys.get_int_max_str_digits(), io.StringIO()
        with TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings():
            warnings.simplefilter("error")
            self.write(Path(folder))
            try:
                with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")), redirect_stderr(errors):
                    status = main(self.words)
            finally:
                sys.set_int_max_str_digits(digits)
        assert status == 0 or (status == 1 and "error: " in errors.getvalue())
        assert "memory for this model and its data" not in errors.getvalue()  # the last resort names no file
        return "refused" if status else "answered"

    def write(self, folder):
        for name, content in self.files.items():
            (folder / name).write_bytes(content)

    def __str__(self):
        files = (f"{name}: {content[:600]!r}" for name, content in self.files.items())
        return "\n".join([f"ppl {[word[:200] for word in self.words]}", *files])
