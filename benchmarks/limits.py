"""Runs a program just past each limit that the manual states, and others within it, in 2 GB of memory.

    python benchmarks/limits.py [WORD ...]

Each is a process of its own, and must end as the manual says: in an answer, a flag, or an error with its
place. Words choose the trials whose names hold them.
"""

import gzip
import io
import json
import re
import resource
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measure import PPL, heading, row

MEMORY, CPU_SECONDS = 2 * 2**30, 90
EXACT, SAMPLED = "enumeration|conjugate", "importance"
ANSWERED = f"{EXACT}|{SAMPLED}|quadrature"
NO_MEMORY = "not enough memory"


class Trial(NamedTuple):
    """`expected` is a pattern for the outcome. A file's content may be a function that gives it."""

    name: str
    expected: str
    content: object
    flags: str = ""
    file: str = "m.ppl"
    data: tuple | None = None  # a name and a content


def network(parents, states):
    """A child of so many parents, whose table is filled by a `default` row."""
    names = [f"p{at}" for at in range(parents)]
    listed, chances = ", ".join(f"s{at}" for at in range(states)), ", ".join([str(1 / states)] * states)
    roots = "".join(
        f"variable {name} {{ type discrete [{states}] {{ {listed} }}; }}\n"
        f"probability ({name}) {{ table {chances}; }}\n"
        for name in names
    )
    child = f"probability (c | {', '.join(names)}) {{ default 0.25, 0.75; }}\n"
    return roots + "variable c { type discrete [2] { yes, no }; }\n" + child


def padded_network(megabytes):
    return gzip.compress(network(1, 2).encode() + b" " * megabytes * 10**6, compresslevel=1)


def fit(version=1, shape=(3,), groups=32):
    """A fit whose data says that it has this shape, with one draw in each group."""
    arrays = {"weights": np.ones(groups), "groups": np.arange(groups), "log_density": np.zeros(1)}
    sample = {"algorithm": "SMC", "ess": groups, "khat": None, "problems": [], "arrived": True}
    site = {"name": "x", "program": 0, "line": 1, "column": 1, "visit": 0, "rounds": [[]]}
    text = "x ~ Laplace(0, 1); observe y ~ Normal(x, 1); query E(x)"
    index = {
        **{"format": "ppl-fit", "version": version, "functions": [], "imputes": False},
        "steps": [{"interactive": False, "programs": [{"name": "m.ppl", "text": text}]}],
        "options": {"method": "importance"},
        "data": {"y": {"array": "y"}},
        "sample": sample | {"sites": [site | {"values": {"array": "x"}}]} | {k: {"array": k} for k in arrays},
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("fit.json", json.dumps(index))
        for name, array in (arrays | {"x": np.linspace(-1, 1, groups)[:, None]}).items():
            with archive.open(name, "w") as member:
                np.save(member, array)
        with archive.open("y", "w") as member:
            np.lib.format.write_array_header_1_0(
                member, {"descr": "<f8", "fortran_order": False, "shape": shape}
            )
            member.write(bytes(24))
    return buffer.getvalue()


def column(values):
    return "t.csv", lambda: "y\n" + "".join(f"{value}\n" for value in values)


def walk(top):
    step = "x += 1 if sample(Bernoulli(0.5)) else -1"
    return f"x = 2\nwhile 0 < x < {top} {{ {step} }}\nquery P(x == 0)"


def entered(states):
    loop = "while x % 3 != 0 { x += sample(Bernoulli(0.5)) }"
    return f"x ~ DiscreteUniform(1, {states})\n{loop}\nquery E(x)"


def descent(depth):
    return f"def f(n) {{ if n == 0 {{ return 0 }}\nreturn 1 + f(n - 1) }}\nquery f({depth})"


def results(count):
    body = f"if sample(Bernoulli(0.5)) {{ return sample(DiscreteUniform(1, {count})) }}\nreturn f()"
    return f"def f() {{ {body} }}\nquery E(f())"


def inferred(values):
    inner = "def f(k) { d ~ Bernoulli(1 / k); return d }"
    return f"{inner}\nk ~ DiscreteUniform(1, {values})\nx ~ Infer(f(k))\nquery P(x)"


def indicators(count):
    rows = f"observe sin(1..{count}) ~ Normal(m * z, 1)"
    return f"m ~ Normal(0, 1); z ~ Bernoulli(0.5, size={count})\n{rows}\nquery E(m)"


def predictive(count):
    return f"p ~ Beta(2, 2); y ~ Bernoulli(p, size={count})\nquery P(all(y[1:] == y[:{count - 1}]))"


def pool(dice):
    return f"d ~ DiscreteUniform(1, 3, size={dice})\nquery P(sort(d)[{dice // 3}] == 1)"


def outcomes(count):
    return f"p ~ Triangular(0, 0.5, 1); observe 1 ~ Normal(p, 1)\nk ~ Binomial({count - 1}, p)\nquery k"


def rejections(count):
    loops = "".join("x = 2\nwhile abs(x) > 1 { x ~ Normal(0, 1) }\nt += x\n" for _ in range(count))
    return f"t = 0\n{loops}query E(t^2)"


def bounded(rounds):
    return (
        f"n ~ DiscreteUniform(1, {rounds}); t = 0\nfor i in 1..n {{ t += sample(Normal(1, 1)) }}\nquery E(t)"
    )


def wide(size, prior="Laplace(0, 1", mean="x"):
    return f"x ~ {prior}, size={size})\nobserve sin(1..{size}) ~ Logistic({mean} + mean(x), 1)\nquery E(x[0])"


def border(size):
    return (
        f"s ~ HalfNormal(1); t ~ HalfNormal(1); b ~ Normal(0, 1, size={size})\n"
        f"X = sin(outer(1..200, 1..{size})); level = cumsum(sample(Normal(0, s, size=200)))\n"
        "observe cos(1..200) + sin((1..200) / 9) ~ Normal(level + X @ b, t)\nquery E(s)"
    )


def gamma_given(values):
    return f"y ~ DiscreteUniform(1, {values}); x ~ Bernoulli(1 / y); observe x or y > 2\nquery P(x, given=y)"


QUICK, STRICT = "--ess 400 --max-time 20", "--method exact"
BRIEF = "--ess 400 --max-time 3"
COUNTING = "i = 0\nwhile i < {} {{ i += 1 }}\nquery i"
ROWS = "ill ~ Bernoulli(0.1); observe y ~ Poisson(30 + ill)\nquery P(ill)"
REFUSED = [
    Trial("elements: 10^7", EXACT, "query sum(ones(10^7))"),
    Trial("elements: 10^8", f"{EXACT}|{NO_MEMORY}", "x = 1..10^8\nquery sum(sqrt(x) * x + x)"),
    Trial(
        "elements: 10^8 draws", f"{ANSWERED}|{NO_MEMORY}", "x ~ Gumbel(0, 1, size=10^8)\nquery E(x[0])", BRIEF
    ),
    Trial("elements: 10^8 + 1", r"10\^8", "query sum(ones(10^8 + 1))"),
    Trial("elements: broadcast", r"10\^8", "query sum(ones(10001)[:, None] * ones(10^4))"),
    Trial("axes: 32", SAMPLED, f"x ~ Gumbel({'[' * 32}1{']' * 32}, 1)\nquery E(x)", "--method importance"),
    Trial("axes: 33", "32", f"query {'[' * 33}1{']' * 33}"),
    Trial("for: 10^4 rounds", EXACT, "t = 0\nfor i in 1..10^4 { t = (t * 3 + i) % 7 }\nquery t"),
    Trial("for: 10^6 + 1 rounds", r"10\^6", "t = 0\nfor i in 0..10^6 { t = (t * 3 + i) % 7 }\nquery t"),
    Trial("while: 10^4 rounds", EXACT, COUNTING.format("10^4")),
    Trial("while: 10^5 + 2 rounds", r"10\^5", COUNTING.format("10^5 + 2")),
    Trial("while: 10^6 in all", r"10\^6", "def f() { i = 0\nwhile i < 91000 { i += 1 } }\n" + "f()\n" * 11),
    Trial("tuples: 10^4", EXACT, "query len(zip(1..10^4, 1..10^4))"),
    Trial("tuples: 2,000,001", "2,000,000", "query zip(0..2000000, 0..2000000)[0]"),
    Trial("nested calls: 1,999", EXACT, descent(1998)),
    Trial("nested calls: 2,001", "2,000", descent(2000)),
    Trial("recursive calls: 262,142", "200,000", "def f(n) { if n > 0 { f(n - 1); f(n - 1) } }\nf(17)"),
    Trial("brackets: 200", EXACT, f"query {'(' * 200}1{')' * 200}"),
    Trial("brackets: 201", "200", f"query {'(' * 201}1{')' * 201}"),
    Trial("brackets: 200 in an array", "axes", f"query {'[' * 200}1{']' * 200}"),
    Trial("text: a sum of 50,000 terms", f"{EXACT}|stack|deep", lambda: "query 1" + " + 1" * 50_000),
    Trial("text: 5 MB of numbers", EXACT, lambda: f"query sum([{'0.1234567, ' * 450_000}1])"),
    Trial("text: over 20 MB", "20 MB", lambda: "#" * 20_000_001),
    Trial("tail: 10^6 terms", EXACT, "query cdf(BetaBinomial(2 * 10^6, 2, 3), 10^6)"),
    Trial("tail: beta-binomial", r"10\^7", "query cdf(BetaBinomial(3 * 10^7, 2, 3), 15 * 10^6)"),
    Trial("tail: hypergeometric", r"10\^7", "query cdf(Hypergeometric(4e15, 2e15, 2e15), 1e15)"),
    Trial("digits: 250,000", EXACT, "query 10^250000 % 7"),
    Trial("digits: 320,000", "digits|too large", "query 10^320000 % 7"),
    Trial("digits: 4,001 written", "4,000", f"query {'9' * 4001}"),
    Trial("network: 199 MB", EXACT, lambda: padded_network(199), file="n.bif.gz"),
    Trial("network: over 200 MB", "200 MB", lambda: padded_network(200), file="n.bif.gz"),
    Trial("network: 10^6 probabilities", EXACT, network(19, 2), "-q c", "n.bif"),
    Trial("network: 6.7e7 probabilities", f"{ANSWERED}|{NO_MEMORY}", network(25, 2), "-q c", "n.bif"),
    Trial("network: 1.3e8 probabilities", "100,000,000", network(26, 2), file="n.bif"),
    Trial("network: 60 parents", ANSWERED, network(60, 1), "-q c", "n.bif"),
    Trial("network: 61 parents", "60 parents", network(61, 1), file="n.bif"),
]
TABLE = "a ~ DiscreteUniform(1, {0}); b ~ DiscreteUniform(1, {0})\nquery P(sin(a * b) > 0)"
CLIQUE = (
    "x ~ Bernoulli(0.5, size={0})\nfor i in 1..{0} - 1 {{ factor sin(i) * x[i] * x[:i] / 9 }}\nquery P(x[0])"
)
BANDED = (
    "x ~ DiscreteUniform(1, 80, size=620)\nfor lag in 1..3 { observe all(x[lag:] != x[:620 - lag]) }\n"
    "query P(x[0] > 7)"
)
RATES = (
    "r ~ Gamma(2, 0.1, size=2); z ~ Bernoulli(0.3, size={0})\nobserve (1..{0})^2 % 53 ~ Poisson(r[z])\n"
    "query E(r[0])"
)
AFFINE = "x ~ Normal(0, 1, size={0}); observe 1 ~ Normal(x[0], 1)\nquery Var(sum(cumsum(x) * sin(1..{0})))"
GIVING_WAY = [
    Trial("table: 10^6 cells", EXACT, TABLE.format(1000)),
    Trial("table: 2^26 cells", ANSWERED, TABLE.format(8192), "--ess 400"),
    Trial("table: over 2^26 cells", SAMPLED, TABLE.format(8193), QUICK),
    Trial("table: over 2^26 cells, exact", "exact", TABLE.format(8193), STRICT),
    Trial("elimination: 2^16 cells", EXACT, CLIQUE.format(16)),
    Trial("elimination: 2 GB", SAMPLED, CLIQUE.format(28), "--ess 400"),
    Trial("elimination: 2 GB, exact", f"{EXACT}|memory", CLIQUE.format(28), STRICT),
    Trial("elimination: over 4 GB, exact", "cells", CLIQUE.format(31), STRICT),
    Trial("elimination: over 2.5e10 cells, exact", "too long", BANDED, STRICT),
    Trial("tied draws: 12", EXACT, indicators(12)),
    Trial("tied draws: 17", ANSWERED, indicators(17), QUICK),
    Trial("tied draws: 27", f"{SAMPLED}|quadrature", indicators(27), QUICK),
    Trial("tied draws: few statistics", EXACT, RATES.format(12)),
    Trial("tied draws: over 2^19 statistics", f"{SAMPLED}|quadrature", RATES.format(400)),
    Trial("predictive draws: 40", EXACT, predictive(40)),
    Trial("predictive draws: 401", ANSWERED, predictive(401), QUICK),
    Trial("affine map: 10^5 weights", EXACT, AFFINE.format(450)),
    Trial("affine map: over 6e7 weights", ANSWERED, AFFINE.format(11_000), QUICK),
    Trial("pool: 100 dice", EXACT, pool(100)),
    Trial("pool: 1,001 dice", ANSWERED, pool(1001), QUICK),
]
GRID = (
    "x = 0; y = 0\nwhile sample(Bernoulli(0.5)) {{\n"
    "x = (x * y + sample(DiscreteUniform(1, {1}))) % {0}; y = (y + x) % {0} }}\nquery P(x == 0)"
)
MIXING = (
    "x = 1\nwhile sample(Bernoulli(0.9)) {{ x = (7 * x + sample(DiscreteUniform(1, 8))) % {} }}\n"
    "query P(x % 3 == 0)"
)
STEPPED = (
    "x = 0; n = 0\nwhile n < {0} and x >= 0 {{ x = (x + sample(DiscreteUniform(1, 300))) % 1000\n"
    "n += 1; if x == 7 {{ x = -1 }} }}\nquery P(x < 0)"
)
ARGUMENTS = (
    "def f(n) {{ if sample(Bernoulli(0.5)) {{ return n % 2 }}\n"
    "return f((n * 7 + sample(DiscreteUniform(1, 8))) % {}) }}\nquery P(f(0))"
)
LONG = (
    "t = 0\nwhile sample(Bernoulli(0.9999)) { t += sample(Normal(1, 1)) }\n"
    "observe 3 ~ Normal(t, 0.001)\nquery E(t)"
)
LOOPS = [
    Trial("chain: 10^4 states", EXACT, walk(10**4)),
    Trial("chain: over 2^20 states", ANSWERED, GRID.format(1100, 4), "--ess 400"),
    Trial("chain: over 2^23 transitions", ANSWERED, GRID.format(300, 100), "--ess 400"),
    Trial("chain: 2,000 states that mix fast", EXACT, MIXING.format(2000)),
    Trial("chain: 40,000 states that mix fast", SAMPLED, MIXING.format(40_000), "--ess 400"),
    Trial("stepping: 3e6 transitions", EXACT, STEPPED.format(10)),
    Trial("stepping: over 2^25 transitions", ANSWERED, STEPPED.format(120), "--ess 400"),
    Trial("entries: 2,000", EXACT, entered(2000)),
    Trial("entries: 20,001", ANSWERED, entered(20_001), QUICK),
    Trial("arguments: 500", EXACT, ARGUMENTS.format(500)),
    Trial("arguments: over 2^15", ANSWERED, ARGUMENTS.format(2**15 + 1), QUICK),
    Trial("results: 100", EXACT, results(100)),
    Trial("results: 1,025", ANSWERED, results(1025), QUICK),
    Trial("unrolling: past 8,192 rounds", f"{ANSWERED}|12,000", LONG, "--ess 400 --max-time 5"),
    Trial(
        "unrolling: past 12,000 steps",
        "flagged|12,000",
        "def f(v) { if sample(Bernoulli(0.5)) { return len(v) }\nreturn f(concat(v, [1])) + f(v) }\n"
        "query E(f([1]))",
        QUICK,
    ),
    Trial("random range: 200", EXACT, bounded(200)),
    Trial("random range: 2,001", ANSWERED, bounded(2001), QUICK),
    Trial("independent trials: 2 loops", f"{EXACT}|quadrature", rejections(2)),
    Trial("independent trials: 9 loops", SAMPLED, rejections(9), QUICK),
    Trial(
        "inner loops: 501",
        ANSWERED,
        "def f() { n = 0\nwhile sample(Bernoulli(0.1)) { n += 1 }\nreturn n }\n"
        "query E(sum(f() for i in 1..501))",
        QUICK,
    ),
    Trial(
        "a return to zero",
        "flagged",
        "x = 1; n = 0\nwhile x != 0 { x += 2 * sample(Bernoulli(0.5)) - 1; n += 1 }\nquery E(n | true)",
        BRIEF,
    ),
    Trial(
        "a recursion that branches",
        ANSWERED,
        "def f() { if sample(Bernoulli(0.6)) { return sample(Normal(1, 1)) }\nreturn f() + f() }\n"
        "query E(f())",
        QUICK,
    ),
    Trial(
        "a chain past 2^53",
        ANSWERED,
        "x = 1\nwhile sample(Bernoulli(0.9)) { x *= 3 }\nquery P(x % 5 == 1)",
        QUICK,
    ),
    Trial("Infer: 100 values", EXACT, inferred(100)),
    Trial("Infer: 5,001 values", "5,000", inferred(5001)),
]
FLAGGED = [
    Trial(
        "a ring",
        ANSWERED,
        "x ~ Normal(0, 1, size=3); observe 1 ~ Normal(sum(x^2), 1e-5)\nquery E(x[0])",
        BRIEF,
    ),
    Trial(
        "MAP, not integrable",
        "integrated out",
        "a ~ Gumbel(0, 1); b ~ Gumbel(a, 1); observe 1 ~ Gumbel(b, 1)\nquery MAP(a)",
    ),
    Trial("entropy with no closed form", "closed form", "x ~ Gumbel(0, 1)\nquery Entropy(sin(x) + x^2)"),
    Trial("given: 2,001 values", f"{EXACT}|2,000", gamma_given(2001)),
    Trial(
        "given a continuous value",
        "closed form",
        "x ~ Gumbel(0, 1, size=6); y ~ Gumbel(prod(x), 1)\nquery E(E(x[0], given=y))",
        QUICK,
    ),
    Trial(
        "do, from a loop",
        "cannot follow",
        "n = 0\nwhile sample(Bernoulli(0.5)) { n += 1 }\nx ~ Poisson(1); y = x + 1\nquery E(y | do(x = n))",
    ),
    Trial(
        "an array of Wisharts",
        SAMPLED,
        "w ~ Wishart(4, eye(2), size=2)\nobserve [1, 2] ~ MultivariateNormal([0, 0], precision=w[0])\n"
        "query E(w[0, 0, 0])",
        QUICK,
    ),
    Trial("past 2^53: a remainder", EXACT, "n ~ DiscreteUniform(1, 99)\nquery P(3^n % 7 == 1)"),
    Trial("past 2^53: lost digits", "digits", "n ~ DiscreteUniform(1, 99)\nquery P(max(3^n, 2^n) % 2 == 1)"),
    Trial("round-off: a variance", "flagged", "x ~ Normal(1e9, 1)\nquery E(x^2) - E(x)^2"),
    Trial("round-off: 0.5^n", f"{EXACT} 0", "n ~ DiscreteUniform(1, 2000)\nquery P(0.5^n == 0)"),
    Trial(
        "round-off: a chance of 1e-301",
        "flagged|enumeration 1000",
        "x = 0\nwhile x < 1500 and sample(Bernoulli(0.5)) { x += 1 }\n"
        "observe 1000 ~ Normal(x, 0.01)\nquery E(x)",
    ),
    Trial("round-off: underflow", f"{EXACT} 0", "x ~ Binomial(2000, 0.5)\nquery P(x == 0)"),
    Trial("round-off: truncation", f"{EXACT}|quadrature", "query E(Truncated(Normal(0, 1), lower=10^6))"),
    Trial("shown: a count of 10^5 rows", EXACT, "x ~ Geometric(1e-4)"),
    Trial("shown: 100,001 rows", EXACT, "x ~ DiscreteUniform(0, 10^5)\nquery x^2"),
    Trial("shown: 2,048 worlds", EXACT, "x ~ Bernoulli(0.3, size=11)"),
    Trial("shown: 25 elements", EXACT, "x ~ Dirichlet(ones(25))"),
    Trial("shown: a quantile above 1e300", "inf", "query Median(Geometric(1e-305))"),
]
POSTERIOR = "x ~ Logistic(0, 1, size={}); observe 1 ~ Logistic(sum(x), 1)\nquery {}"
RING = (
    "x ~ Logistic(0, 1, size={}); observe 1 ~ Logistic(sum(x), 1)\n"
    "observe 1 ~ Logistic(x[0]^2 + x[1]^2, 1e-4)\nquery E(x[2])"
)
NUMERICAL = [
    Trial("quadrature: 200 outcomes", "quadrature", outcomes(200)),
    Trial("quadrature: 257 outcomes", SAMPLED, outcomes(257), QUICK),
    Trial("quadrature: two draws", "quadrature", POSTERIOR.format(2, "P(x[0] > 1)")),
    Trial("quadrature: three, a mean", "quadrature", POSTERIOR.format(3, "E(x[0])")),
    Trial("quadrature: three, a quantile", SAMPLED, POSTERIOR.format(3, "Median(x[0])")),
    Trial("quadrature: four draws", SAMPLED, POSTERIOR.format(4, "E(x[0])")),
    Trial("quadrature: five, exact", "exact", POSTERIOR.format(5, "E(x[0])"), STRICT),
    Trial("quadrature: no moment", "flagged|inf", "x ~ LogNormal(0, 1)\nquery E(exp(x))", BRIEF),
    Trial("quadrature: a far pole", "quadrature [.0-9]+$", "x ~ Normal(13, 1)\nquery E(1 / x)"),
    Trial(
        "thresholds: 3,000 draws", EXACT, "life ~ Exponential(1e-6, size=3000)\nquery P(sum(life < 24) >= 2)"
    ),
    Trial("sampler: 32 dimensions", "HMC", wide(32), QUICK),
    Trial("sampler: 10^5 dimensions", f"{SAMPLED}|{NO_MEMORY}", wide(10**5), "--ess 400 --max-time 10"),
    Trial("sampler: 129 flat", "HMC", wide(129, "Flat(-inf, inf"), QUICK),
    Trial("sampler: 1,201 flat with a bound", "HMC", wide(1201, "Flat(0, inf"), QUICK),
    Trial("sampler: 251 branches", "HMC", wide(251, mean="where(x > 0, x, x / 2)"), QUICK),
    Trial("sampler: 32 rounded", SAMPLED, wide(32, mean="round(10 * x) / 10"), QUICK),
    Trial("sampler: a ring in 300 dimensions", "SMC", RING.format(300), "--ess 400 --max-time 6"),
    Trial("sampler: a ring in 301 dimensions", "HMC, flagged", RING.format(301), "--ess 400 --max-time 6"),
    Trial("sampler: a border of 65", SAMPLED, border(65), QUICK),
    Trial(
        "sampler: counts with no bound",
        SAMPLED,
        "r ~ Gamma(2, 1e-4); p ~ Beta(2, 2); n ~ Poisson(r, size=3)\n"
        "observe [9000, 9100, 8950] ~ Binomial(n, p)\nquery E(p)",
        BRIEF,
    ),
    Trial(
        "sampler: --ess 10^9",
        f"flagged|{NO_MEMORY}",
        POSTERIOR.format(5, "x"),
        "--ess 1000000000 --max-time 5",
    ),
]
FILES = [
    Trial("data: 10^6 rows", EXACT, "query sum(y)", data=column(range(10**6))),
    Trial(
        "data: 3e7 rows",
        f"{EXACT}|[Mm]emory",
        "query sum(y)",
        data=("t.csv", lambda: "y\n" + "1.25\n" * 30_000_000),
    ),
    Trial("data: a cell of 3 MB", f"{EXACT}|t.csv", "query len(y)", data=column(["a", "b" * 3_000_000])),
    Trial(
        "data: 300 columns",
        EXACT,
        "query c7",
        data=("t.csv", lambda: "\n".join(",".join(f"{c}{at}" for at in range(300)) for c in ("c", "", ""))),
    ),
    Trial(
        "data: JSON nested 10^5 deep",
        "deep",
        "query y",
        data=("t.json", '{"y": ' + "[" * 10**5 + "]" * 10**5 + "}"),
    ),
    Trial(
        "data: JSON nested 65 deep",
        "axes|deep",
        "query y",
        data=("t.json", '{"y": ' + "[" * 65 + "1" + "]" * 65 + "}"),
    ),
    Trial(
        "data: 3e7 JSON lists",
        f"{EXACT}|memory",
        "query len(y)",
        data=("t.json", lambda: '{"y": [' + "[1]," * 30_000_000 + "[1]]}"),
    ),
    Trial("each row: 64 values", "rows", ROWS, "--each-row", data=column(range(64))),
    Trial("each row: 65 values", "rows", ROWS, "--each-row", data=column(range(65))),
    Trial("fit: version 1, 32 groups", SAMPLED, fit, file="m.fit"),
    Trial("fit: version 2", "newer", lambda: fit(version=2), file="m.fit"),
    Trial("fit: 33 groups", "groups", lambda: fit(groups=33), file="m.fit"),
    Trial("fit: an array of 80 GB", "damaged", lambda: fit(shape=(10**10,)), file="m.fit"),
]
TRIALS = [*REFUSED, *GIVING_WAY, *LOOPS, *FLAGGED, *NUMERICAL, *FILES]


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def run(trial):
    files = [(trial.file, trial.content), *filter(None, [trial.data])]
    command = [*PPL, trial.file, *trial.flags.split(), *(f"--data={name}" for name, _ in files[1:])]
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files:
            made = content() if callable(content) else content
            Path(folder, name).write_bytes(made.encode() if isinstance(made, str) else made)
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, preexec_fn=capped)


def outcome(process):
    """What the user saw, and whether that is an answer or an error that names its place."""
    if process.returncode == 0:
        output = json.loads(process.stdout)
        if "rows" in output:
            return f"{len(output['rows'])} rows", True
        last = output["results"][-1]
        words = [last["method"], last.get("value", last.get("mean")), last.get("algorithm")]
        shown = " ".join(str(word)[:24] for word in words if word is not None)
        return shown + ("" if last["reliable"] else ", flagged"), True
    errors = [line for line in process.stderr.splitlines() if "error: " in line]
    if process.returncode != 1 or "Traceback" in process.stderr or not errors:
        return f"status {process.returncode}: {process.stderr.strip()[-200:]!r}", False
    return errors[0], bool(re.search(r"\b[mnt]\.(ppl|fit|bif|csv|json)|<-q>", errors[0]))


def verdict_on(trial, seen):
    """`--max-time` is by the wall clock, so on a busy machine any trial may end in its error."""
    if re.search(trial.expected, seen):
        return "ok"
    return "out of time" if "the time ran out" in seen else "UNEXPECTED"


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(words):
    chosen, faults = [each for each in TRIALS if not words or any(word in each.name for word in words)], 0
    heading("Limits in 2 GB", "trial", "verdict", "outcome", "CPU s")
    for trial in chosen:
        before = cpu_seconds()
        seen, is_clear = outcome(run(trial))
        verdict = verdict_on(trial, seen) if is_clear else "FAILED"
        faults += verdict.isupper()
        row(trial.name, verdict, seen[:220].replace("|", "/"), f"{cpu_seconds() - before:.1f}")
    print(f"\n{len(chosen)} trials in {cpu_seconds():.0f} CPU s; {faults} did not end as the manual says")
    return faults > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
