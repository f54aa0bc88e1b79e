"""Writes files so that a failure leaves the old ones whole."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ppl.formats.files import SYSTEM_ERRORS, cannot


def write_files(contents: Mapping[Path, Iterable[bytes]]) -> None:
    """Write each file beside its place, and rename them only when all are whole."""
    with ExitStack() as cleanup:
        renames = {}
        for path, chunks in contents.items():
            with _reporting(path):
                if (stream := _stream(path)) is not None:
                    with open(stream, "wb") as file:
                        file.writelines(chunks)
                    continue
                target = path.resolve()
                temporary = target.with_name(f".ppl-{os.urandom(8).hex()}")
                with open(temporary, "xb") as file:
                    cleanup.callback(temporary.unlink, missing_ok=True)
                    _copy_permissions(target, temporary)
                    file.writelines(chunks)
                    file.flush()
                    os.fsync(file.fileno())
                renames[path] = temporary, target
        for path, (temporary, target) in renames.items():
            with _reporting(path):
                temporary.replace(target)


@contextmanager
def _reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except SYSTEM_ERRORS as error:
        raise cannot("write", path, error) from None


def _stream(path: Path) -> Path | int | None:
    """What to open in place of a file that cannot be replaced: a pipe, a device or ppl's own output."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    for descriptor in (1, 2):
        with suppress(OSError):  # it may be closed
            if os.path.samestat(status, os.fstat(descriptor)):
                return os.dup(descriptor)  # which shares its position, so neither overwrites the other
    return None if path.resolve().is_file() else path


def _copy_permissions(target: Path, temporary: Path) -> None:
    if not target.exists():
        return
    os.close(os.open(target, os.O_WRONLY))  # a rename alone would replace a read-only file
    status = target.stat()
    if sys.platform != "win32":
        with suppress(OSError):  # only some users may give a file away
            os.chown(temporary, -1, status.st_gid)
            os.chown(temporary, status.st_uid, -1)
    temporary.chmod(stat.S_IMODE(status.st_mode))
