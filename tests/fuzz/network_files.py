"""Mutants of Bayesian networks, plain and gzipped."""

import gzip
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from formats.networks.test_bif import DEFAULTED, ODD, PLAIN, QUOTED
from formats.networks.test_program import HUGIN, XMLBIF
from fuzz import damaging

import ppl
from ppl.formats.convert import convert
from ppl.formats.programs import network_source

ORIGINALS = {"n.bif": [PLAIN, QUOTED, DEFAULTED, ODD], "n.xmlbif": [XMLBIF], "n.net": [HUGIN]}


class Network(NamedTuple):
    name: str
    content: bytes

    def outcome(self):
        """A network that is read must be answered, and must convert to a program."""
        with TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("error")
            self.write(Path(folder))
            path = Path(folder, self.name)
            try:
                model = ppl.load(path)
            except ppl.PplError as error:
                assert self.name in str(error)
                return "refused"
            assert repr(model.infer()) and ppl.Model(convert(network_source(path)))
        return "answered"

    def write(self, folder):
        (folder / self.name).write_bytes(self.content)

    def __str__(self):
        return f"{self.name}: {self.content[:1500]!r}"


def of_network(name, random):
    return Network(name, damaging.of_text(random.choice(ORIGINALS[name]), random))


def of_gzip(random):
    """Damaged before it is packed, or afterwards."""
    name = random.choice(list(ORIGINALS))
    if random.random() < 0.3:
        return Network(f"{name}.gz", gzip.compress(of_network(name, random).content, mtime=0))
    packed = gzip.compress(random.choice(ORIGINALS[name]).encode(), mtime=0)
    return Network(f"{name}.gz", damaging.of_bytes(packed, random))
