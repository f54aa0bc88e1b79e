"""The `ppl` command: its entry point and exit statuses."""

import gc
import os
import sys
from collections.abc import Sequence

from ppl.errors import PplError
from ppl.frontend.arguments import parse_arguments

# As a shell reports the signals SIGINT and SIGPIPE.
_INTERRUPTED, _PIPE_CLOSED = 130, 141


def main(words: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        return _run(sys.argv[1:] if words is None else words)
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


def _run(words: Sequence[str]) -> int:
    arguments = parse_arguments(words)
    gc.set_threshold(50_000, 20, 100)  # a large model is many small objects, and few are garbage
    # Imported only now, so that help and usage errors do not wait for NumPy.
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
