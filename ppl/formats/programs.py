"""Reads a program from a file, whichever kind of file it is."""

import gzip
import os
import sys
import unicodedata
import zlib

from ppl.errors import PplError, Source, Span
from ppl.formats.files import SYSTEM_ERRORS, FilePath, unreadable, within_memory
from ppl.formats.suffixes import check_model_format, is_network
from ppl.syntax.parser import MAX_PROGRAM_SIZE, parse, too_long
from ppl.syntax.tree import Program

_MAX_NETWORK_SIZE = 200_000_000


def read_program(path: FilePath) -> Program:
    """Read ppl text from a file or, for `-`, standard input; or a Bayesian network."""
    with within_memory(path):
        return _program(os.fspath(path))


def _program(name: str) -> Program:
    if is_network(name):
        from ppl.formats.networks.program import network_program

        return network_program(network_source(name))

    content = _read(name, MAX_PROGRAM_SIZE)
    if len(content) > MAX_PROGRAM_SIZE:
        raise too_long(name)
    return parse(_decode(content, name), name)


def network_source(path: FilePath) -> Source:
    """The text of a network file, unpacked if its name ends in `.gz`."""
    name = os.fspath(path)
    content = _read(name, _MAX_NETWORK_SIZE)
    if len(content) > _MAX_NETWORK_SIZE:
        raise PplError(f"{name} is over the limit of {_MAX_NETWORK_SIZE // 10**6} MB of text in a network")
    text = _decode(content, name)
    return Source(name, text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text)


def _read(name: str, limit: int) -> bytes:
    """The file's bytes, or enough of them to show that it is over the limit."""
    check_model_format(name)
    try:
        if name == "-":
            if sys.stdin is None:
                raise PplError("cannot read -: standard input is closed")
            return sys.stdin.buffer.read(limit + 1)
        if os.path.isdir(name):
            raise PplError(f"{name} is a folder, not a file", hint="name a file inside it")
        with gzip.open(name) if name.lower().endswith(".gz") else open(name, "rb") as file:
            return file.read(limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise PplError(f"{name} is not a whole gzip file: {error}") from None
    except SYSTEM_ERRORS as error:
        raise unreadable(name, error) from None


def _decode(content: bytes, name: str) -> str:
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
