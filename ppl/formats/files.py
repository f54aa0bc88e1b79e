"""What the readers and writers of files share: a path, and the error when the system refuses one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ppl.errors import PplError

FilePath = str | os.PathLike[str]
SYSTEM_ERRORS = (OSError, ValueError)  # a name that holds a NUL gives the second


def cannot(verb: str, path: FilePath, error: Exception, hint: str | None = None) -> PplError:
    return PplError(f"cannot {verb} {path}: {getattr(error, 'strerror', None) or error}", hint=hint)


def unreadable(path: FilePath, error: Exception) -> PplError:
    if isinstance(error, FileNotFoundError):
        return PplError(f"there is no file called {path}")
    return cannot("read", path, error)


@contextmanager
def within_memory(path: FilePath) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise PplError(f"cannot read {path}: there is not enough memory for it") from None
