"""Mutants of data: delimited text, JSON, Parquet and `--set`, each with a command that reads them."""

import base64
import datetime
import io
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
from fuzz import damaging
from fuzz.commands import QUICK, Command

TABLE = {"g": ["a", "Köln", "a"], "x": [1.5, None, -2.25], "n": [3, 0, 12], "ok": [True, False, True]}
COMMAS = [
    "g,x,n,ok\na,1.5,3,true\nKöln,NA,0,false\na,-2.25,12,TRUE\n",
    'Survey of 2024\n\n"g", "x", "n", "ok",\n"a, ""b""", "1,250.5", 3, true,\n"c\nd", 2e-3, 0, false,\n',
    "g;x;n;ok\r\na;1,5;3;true\r\nb;1.250,25;0;false\r\n;;;\r\na;−2;1;true\r\n",
    "x\n1.5\n\n2\nNA\n",
]
TABS = [
    "g\tx\tn\tok\na\t1.5\t3\ttrue\nb\t\t0\tfalse\na\t2\t1\ttrue\n",
    "g|x|n|ok\na|1,5|3|true\nb|2,25|0|false\n",
    '"g" "x" "n" "ok"\n"1" "a b" 1.5 3 TRUE\n"2" "c \\"d\\"" NA 0 FALSE\n',
    "# notes\ng x n ok\na 1.5 3 true\nb 2.5 0 false\nb 1 1 true\n",
    "g\tx\tn\tok\nr1\ta\t1.5\t3\ttrue\nr2\tb\t2\t0\tfalse\n",
]
OBJECTS = [
    TABLE,
    [dict(zip(TABLE, row)) for row in zip(*TABLE.values())],
    {"g": "a", "x": [[1, 2.5], [3, "NA"]], "n": {"a": 1, "b": 2}, "ok": True},
]
SETTINGS = ["1,0,NA,1", ".5", "true", "Boston,Köln", "[[1, 2], [3, 4]]", '{"a": 0.5}', '"007"', '"a b", c,']
USES = [
    ["-q", "x"],
    ["-q", "g", "-q", "x", "-q", "n", "-q", "ok", "--json"],
    ["-q", "mean(x, skip_missing=true)", "-q", "sum(n) + sum(ok)", "-q", "unique(g)"],
    ["-q", "x", "--labels", "x"],
    ["-e", "m ~ Normal(0, 1); observe x ~ Normal(m, 1)", "-q", "E(m)"],
    ["-e", "r ~ Gamma(2, 1, over=g); observe n ~ Poisson(r[g])", "-q", "E(r)"],
    ["-e", "ill ~ Bernoulli(0.5 if ok else 0.1); observe n ~ Poisson(1 + ill)", "-q", "P(ill)", "--each-row"],
]
PREDICTION = ["-e", "m ~ Normal(0, 1, over=g); observe x ~ Normal(m[g], 1)", "--set=g=a,b", "--set=x=1,2"]
_MOMENT = datetime.datetime(2024, 1, 31, 12, 30)
COLUMNS = [
    pa.array([2**64 - 1, 0, None], pa.uint64()),
    pa.array([float("inf"), float("nan"), 1], pa.float32()),
    pa.array([Decimal("1.25"), None, Decimal(10**30)], pa.decimal128(38, 2)),
    pa.array([Decimal(10**50), None, Decimal(1)], pa.decimal256(60, 2)),
    pa.array([_MOMENT.date(), None, datetime.date.min]),
    pa.array([_MOMENT, None, _MOMENT], pa.timestamp("ns", "Europe/Oslo")),
    pa.array([2**62, -(2**62), 0], pa.timestamp("ms")),
    pa.array([_MOMENT.time()] * 3),
    pa.array([1, None, 2**62], pa.duration("ms")),
    pa.array([[1], [], None], pa.list_(pa.duration("s"))),
    pa.array([[1.0, 2.0], [3.0, None], [5.0, 6.0]], pa.list_(pa.float64(), 2)),
    pa.array([[["a"]], [[], None], None]),
    pa.array([{"a": 1, 'b"': _MOMENT}, None, {"a": None, 'b"': None}]),
    pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int8())),
    pa.array([[([1], 1)], [], None], pa.map_(pa.list_(pa.int8()), pa.int8())),
    pa.array(["1", "x", None]).dictionary_encode(),
    pa.array([b"\xff", b"", None]),
    pa.array([bytes(16)] * 3, pa.binary(16)),
    pa.nulls(3),
]


def _reading(name, content, random):
    use = (
        ["--predict", name, *PREDICTION] if random.random() < 0.1 else ["--data", name, *random.choice(USES)]
    )
    return Command(["run", *use, *QUICK], {name: content})


def of_csv(random):
    return _reading("table.csv", damaging.of_text(random.choice(COMMAS), random), random)


def of_tsv(random):
    name = random.choice(["table.tsv", "table.txt", "table.txt"])
    return _reading(name, damaging.of_text(random.choice(TABS), random), random)


def json_mutant(value, random):
    """Of its text, or more often of its structure."""
    if random.random() < 0.4:
        return damaging.of_text(json.dumps(value, ensure_ascii=False), random)
    for _ in range(random.choice([1, 1, 2])):
        value = damaging.of_json(value, random)
    return json.dumps(value).encode()


def of_json(random):
    return _reading("table.json", json_mutant(random.choice(OBJECTS), random), random)


def of_setting(random):
    value = damaging.of_words(random.choice(SETTINGS), random)
    use = random.choice([each for each in USES if not {"g", "--each-row"} & set(each)])
    return Command(
        ["run", f"--set=x={value}", "--set=g=a,b", "--set=n=1,2", "--set=ok=1,0", *use, *QUICK], {}
    )


def of_parquet(random):
    """A table with a column of an odd type. Then a name, its Arrow schema or its other bytes may change."""
    columns = {name: pa.array(values) for name, values in TABLE.items()}
    columns[random.choice(["x", "x", "g", "n", "other"])] = random.choice(COLUMNS)
    names, way = list(columns), random.random()
    if way < 0.1:
        names[random.randrange(len(names))] = random.choice([*damaging.WORDS, "x", "X", ""])
    table = pa.table(list(columns.values()), names).slice(0, random.choice([3] * 8 + [1, 0]))
    schema = table.schema.serialize().to_pybytes()
    buffer, compression = io.BytesIO(), random.choice(["none", "none", "snappy", "gzip", "zstd"])
    pq.write_table(table, buffer, compression=compression, use_dictionary=random.random() < 0.5)
    content = buffer.getvalue()
    if 0.3 < way < 0.45:
        changed = damaging.of_bytes(schema, random).ljust(len(schema), b"\0")[: len(schema)]
        content = content.replace(base64.b64encode(schema), base64.b64encode(changed))
    elif way > 0.45:
        end = content.find(b"ARROW:schema")
        content = damaging.of_bytes(content[:end], random) + content[end:]
    return _reading("table.parquet", content, random)
