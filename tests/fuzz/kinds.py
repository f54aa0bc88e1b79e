"""Every kind of mutant. A mutant is made from its number alone, and has an `outcome()`."""

from functools import partial
from random import Random
from typing import NamedTuple

from fuzz import data_files, mutating, network_files, running, saved_files
from syntax import test_diagnostics


class Program(NamedTuple):
    text: str
    options: dict

    def outcome(self):
        return running.outcome(self.text, **self.options)

    def __str__(self):
        return f"{self.text}\n{self.options}"


class Syntax(NamedTuple):
    text: str

    def outcome(self):
        return test_diagnostics.outcome(self.text).replace("parsed", "answered")


def _program(random, others=()):
    return Program(mutating.mutant(running.original(random, others), random), random.choice(running.STYLES))


def _syntax(random):
    return Syntax(next(test_diagnostics.mutants(random.getrandbits(64), 1)))


# How each is made, and its share of every hundred mutants. The costly kinds have the fewest.
KINDS = {
    "programs": (_program, 20),
    "syntax": (_syntax, 25),
    "csv": (data_files.of_csv, 1),
    "tsv": (data_files.of_tsv, 1),
    "json": (data_files.of_json, 5),
    "parquet": (data_files.of_parquet, 1),
    "set": (data_files.of_setting, 2),
    "bif": (partial(network_files.of_network, "n.bif"), 12),
    "xmlbif": (partial(network_files.of_network, "n.xmlbif"), 12),
    "hugin": (partial(network_files.of_network, "n.net"), 12),
    "gzip": (network_files.of_gzip, 4),
    "session": (saved_files.of_session, 2),
    "fit": (saved_files.of_fit, 3),
}
TURNS = [kind for kind, (_, share) in KINDS.items() for _ in range(share)]


def mutant(kind, number, programs=()):
    """`programs` add to those that are mutated."""
    make, _ = KINDS[kind]
    return make(Random(number), programs) if kind == "programs" else make(Random(number))
