import random
import re
from pathlib import Path

import pytest

from ppl.errors import PplError
from ppl.syntax.parser import is_incomplete, parse, parse_query

CORPUS = [
    case.rstrip("\n").split("\n-----\n")
    for case in Path(__file__).with_name("bad_programs.txt").read_text(encoding="utf-8").split("=====\n")[1:]
]

VALID = [
    "x ~ Beta(2, 2); observe y ~ Bernoulli(x)\nquery P(x > .5 | do(z[3] = 1), a, mass=9e-1)",
    "def f(a, b) {\n  if a < b <= 2 { return a } else if not b { return } else { factor -1 }\n}\nf(1, 2)",
    "data n = 10\nfor (a, b) in zip(u, 1..n) { t += a ** -b // 2 }\nwhile t not in s { t ~ D }",
    "m = {('a', true): [1, 2.5], \"b\\n\": x[1:, ::2]} # map\nquery q = m[k] | a or b, c",
    "(a, `b c`) = [i if c else θ for i in r if i % 2 for j, k in {k: 1 for k in s}]",
]


@pytest.mark.parametrize(("program", "message"), CORPUS, ids=[program for program, _ in CORPUS])
def test_corpus(program, message):
    with pytest.raises(PplError) as caught:
        parse(program, "bad.ppl")
    assert str(caught.value) == message


def pieces(text):
    return re.findall(r"\w+|\s+|.", text)


def mutants(seed, count):
    generator = random.Random(seed)
    spare = sorted({piece for text in VALID + [program for program, _ in CORPUS] for piece in pieces(text)})
    spare += [*"\0\r\ud800\u2028", *"()[]{},:;\n=|" * 10]
    for _ in range(count):
        parts = pieces(generator.choice(VALID))
        for _ in range(generator.randint(1, 3)):
            at = generator.randrange(len(parts) + 1)
            removed = generator.choice([0, 0, 1, 1, 3, 10, 100])
            parts[at : at + removed] = generator.choices(spare, k=generator.randint(0, 2))
        yield "".join(parts)


def outcome(text):
    is_incomplete(text)
    for read in (parse_query, parse):
        try:
            nodes = [node for statement in read(text).statements for node in statement.descendants()]
        except PplError as error:
            assert error.line and error.message in str(error), text
            result = "refused"
        else:
            assert all(node.span.text for node in nodes), text
            result = "parsed"
    return result


def test_mutants_parse_or_are_refused_with_a_place():
    assert {outcome(text) for text in VALID} == {"parsed"}
    assert {outcome(text) for text in mutants(seed=0, count=500)} == {"parsed", "refused"}
