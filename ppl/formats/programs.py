"""Reads a program from a file, whichever kind of file it is."""

import os
import sys
import unicodedata
import zlib
from typing import BinaryIO, Protocol

from ppl.errors import PplError, Source, Span
from ppl.syntax.tree import Program

_MAX_NETWORK_SIZE = 200_000_000
_CHUNK = 1 << 20


class _Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def read_program(path: str | os.PathLike[str]) -> Program:
    """Read ppl text from a file or, for `-`, standard input; or a network from `.bif` or `.bif.gz`."""
    name = os.fspath(path)
    if name.lower().endswith((".bif", ".bif.gz")):
        from ppl.formats.networks.program import network_program

        return network_program(network_source(name))

    from ppl.syntax.parser import MAX_PROGRAM_SIZE, parse, too_long

    content = _read(name, MAX_PROGRAM_SIZE)
    if len(content) > MAX_PROGRAM_SIZE:
        raise too_long(name)
    return parse(_decode(content, name), name)


def network_source(path: str | os.PathLike[str]) -> Source:
    """The text of a network file, unpacked if its name ends in `.gz`."""
    name = os.fspath(path)
    content = _read(name, _MAX_NETWORK_SIZE)
    if len(content) > _MAX_NETWORK_SIZE:
        raise PplError(f"{name} is over the limit of {_MAX_NETWORK_SIZE // 10**6} MB of text in a network")
    return Source(name, _decode(content, name))


def _read(name: str, limit: int) -> bytearray:
    """The file's bytes, or enough of them to show that it is over the limit."""
    try:
        if name == "-":
            if sys.stdin is None:
                raise PplError("cannot read -: standard input is closed")
            return _take(sys.stdin.buffer, limit)
        if os.path.isdir(name):
            raise PplError(f"{name} is a folder, not a file", hint="name a file inside it")
        with open(name, "rb") as file:
            return _unpack(file, name, limit) if name.lower().endswith(".gz") else _take(file, limit)
    except FileNotFoundError:
        raise PplError(f"there is no file called {name}") from None
    except (OSError, ValueError) as error:
        raise PplError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None


def _unpack(file: BinaryIO, name: str, limit: int) -> bytearray:
    import gzip

    try:
        return _take(gzip.GzipFile(fileobj=file), limit)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise PplError(f"{name} is not a whole gzip file: {error}") from None


def _take(file: _Readable, limit: int) -> bytearray:
    content = bytearray()
    while len(content) <= limit:
        chunk = file.read(_CHUNK)
        content += chunk
        # Not reading again after a short chunk lets one Ctrl-D end a terminal's input.
        if len(chunk) < _CHUNK:
            break
    return content


def _decode(content: bytearray, name: str) -> str:
    try:
        # Accents are composed, as in data files, so that labels that look alike are equal.
        return unicodedata.normalize("NFC", content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        offset = len(error.object[: error.start].decode())
        raise PplError(
            "this file is not UTF-8 text",
            Span(Source(name, error.object.decode(errors="replace")), offset, offset + 1),
            "save it again with the encoding UTF-8",
        ) from None
