"""Mutants of what ppl itself saves: `.fit` files, and sessions with their `.data.json`."""

import io
import json
import warnings
import zipfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from fuzz import damaging, mutating
from fuzz.commands import QUICK, Command
from fuzz.data_files import json_mutant

import ppl

DATA = {"g": ["a", "b", "a"], "y": [1.5, None, 0.5], "prior": {"a": 1, "b": (2, np.inf)}}
# Each binds `m`, and observes `y`. The first is exact, so its fit has no draws.
MODELS = [
    ("m ~ Normal(prior['a'], 1, over=g)\nobserve y ~ Normal(m[g], 1)\nquery E(m)", "auto"),
    ("m ~ Laplace(0, 1, over=g); s ~ Gamma(4, 2)\nobserve y ~ Normal(m[g], s)\nquery E(s)", "importance"),
    (
        "k ~ Categorical({'u': 0.5, 'v': 0.5}); m = 0\nfor i in 0..1 { m += sample(Beta(2, 2)) }\n"
        "observe y ~ Normal(m, {'u': 1, 'v': 2}[k])\nquery k",
        "importance",
    ),
]
USES = [
    [],
    [],
    ["-q", "m", "--json"],
    ["-q", "E(m | m > 0)", "--explain"],
    ["--save=again.fit", "--draws=d.csv"],
]
USES += [["--predict=new.json"], ["-q", "LOO()"]]
# The values of docs/fit-format.md, well and badly formed.
TAGGED = [
    *({"array": name} for name in ("arrays/0.npy", "arrays/1.npy", "arrays/4.npy", "fit.json", "", None)),
    *({"cells": cells, "shape": [len(cells)]} for cells in ([], [1, "a"], [[1], None], [{"real": "nan"}])),
    *({"cells": [1], "shape": shape} for shape in ([], [1, 1], [-1], None)),
    *({"map": pairs} for pairs in ([], [[None, 1]], [[{"tuple": [1]}, {"error": "e", "hint": None}]])),
    *({"real": text} for text in ("inf", "nan", "1")),
    *({"fraction": parts} for parts in ([1, 3], [1, 0], ["1e9"], [10**400, 3])),
    *({"tuple": []}, {"error": "unreadable", "hint": "mend it"}, "n.bif", "n.net", "exact"),
]


def _saved(model, name):
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore", ppl.PplWarning)
        model().save(Path(folder, name))
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


@cache
def _fit(number):
    text, method = MODELS[number]
    return _saved(lambda: ppl.infer(text, DATA, method=method, ess=100), "m.fit")["m.fit"]


@cache
def _session():
    def session():
        made = ppl.Session({**DATA, "long": np.arange(10_001) % 2}, seed=1)
        made.run(MODELS[0][0])
        made.run("def half(v) { return v / 2 }\np ~ Beta(2, 2); observe long ~ Bernoulli(p)\nE(half(p))")
        return made

    return _saved(session, "s.ppl")


def _index_mutant(content, random):
    index, way = json.loads(content), random.random()
    if way < 0.1:
        return damaging.of_text(content.decode(), random)
    if way < 0.25:
        [program] = index["steps"][0]["programs"]
        program["text"] = random.choice([mutating.mutant, damaging.of_words])(program["text"], random)
    elif way < 0.5:
        index["data"] = damaging.of_json(index["data"], random, random.choice([damaging.VALUES, TAGGED]))
    else:
        index = damaging.of_json(index, random, damaging.VALUES + TAGGED)
    return json.dumps(index).encode()


def _array_mutant(content, random):
    way, end = random.random(), content.index(b"\n")
    if way < 0.15:
        header = damaging.of_words(content[10:end].decode(), random).encode()[:60_000]
        return content[:8] + (len(header) + 1).to_bytes(2, "little") + header + content[end:]
    if way < 0.3:
        return damaging.of_bytes(content, random)
    buffer = io.BytesIO()
    np.save(buffer, damaging.of_array(np.load(io.BytesIO(content)), random))
    return buffer.getvalue()


def _fit_mutant(content, random):
    """The members are changed and packed again, so that their checksums hold; or else the archive is."""
    way, buffer = random.random(), io.BytesIO()
    if way < 0.15:
        start = random.choice([0, content.index(b"PK\1\2")])  # of the directory
        return content[:start] + damaging.of_bytes(content[start:], random)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = random.choice([name for name in members if name != "fit.json"])
    if way < 0.17:
        del members[random.choice([name, "fit.json"])]
    elif way < 0.5:
        members[name] = _array_mutant(members[name], random)
    else:
        members["fit.json"] = _index_mutant(members["fit.json"], random)
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member)
    return buffer.getvalue()


def of_fit(random):
    files = {
        "m.fit": _fit_mutant(_fit(random.randrange(len(MODELS))), random),
        "new.json": b'{"g": ["a", "c"]}',
    }
    return Command(["run", "m.fit", *random.choice(USES), *QUICK], files)


def of_session(random):
    files = dict(_session())
    if random.random() < 0.5:
        files["s.ppl"] = damaging.of_text(files["s.ppl"].decode(), random)
    else:  # cut short, so that most changes are not to yet another element
        data = {name: values[:6] for name, values in json.loads(files["s.data.json"]).items()}
        files["s.data.json"] = json_mutant(data, random)
    return Command(["run", "s.ppl", "--data=s.data.json", *QUICK], files)
