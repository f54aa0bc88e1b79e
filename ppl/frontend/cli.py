"""The `ppl` command: its entry point and exit statuses."""

import atexit
import gc
import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

from ppl.errors import PplError
from ppl.frontend.arguments import parse_arguments

# As a shell reports the signals SIGINT and SIGPIPE.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(words: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        return _run(parse_arguments(sys.argv[1:] if words is None else words), owns_process=words is None)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except OSError as error:
        # Python would fail again at exit, flushing what could not be written.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _PIPE_CLOSED
        print(f"error: {error}", file=sys.stderr)
        return 1


@contextmanager
def _loading_for_good() -> Iterator[None]:
    """Hide the modules from the collector: searching them, now and at exit, is a sixth of a small run."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)


def _run(arguments: Namespace, owns_process: bool) -> int:
    gc.set_threshold(50_000, 20, 100)  # a large model is many small objects, and few are garbage
    # Imported only now, so that help and usage errors do not wait for NumPy.
    with _loading_for_good() if owns_process else nullcontext():
        from ppl.frontend import commands, terminal

    terminal.prepare_streams()
    sys.set_int_max_str_digits(0)  # an exact answer may be a very long integer
    try:
        return int(getattr(commands, arguments.command)(arguments))
    except PplError as error:
        terminal.show_error(error)
    except MemoryError:
        terminal.show_error(PplError("there is not enough memory for this model and its data"))
    return 1
