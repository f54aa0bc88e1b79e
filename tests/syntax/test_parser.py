import ast
import json
import logging
import os
import pkgutil
import random
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import lark
import pytest

from ppl.errors import PplError
from ppl.syntax import tree
from ppl.syntax.parser import is_incomplete, parse, parse_query
from ppl.syntax.quoting import RESERVED, quote_name, quote_string


def shape(text, **options):
    return repr(parse(text, **options).statements)


def value(text):
    return parse(f"_ = {text}").statements[0].value


def test_grammar_has_no_conflicts(caplog):
    with caplog.at_level(logging.DEBUG, logger="lark"):
        lark.Lark(pkgutil.get_data("ppl_grammar", "ppl.lark").decode(), parser="lalr", debug=True)
    assert "conflict" not in caplog.text.lower()


def as_python(node):
    """The node as Python text, with every operation in brackets."""
    match node:
        case tree.Name(name):
            return name
        case tree.Unary(operator, operand):
            return f"({operator} {as_python(operand)})"
        case tree.Binary(operator, left, right):
            return f"({as_python(left)} {operator.replace('^', '**')} {as_python(right)})"
        case tree.Comparison(operators, (first, *rest)):
            return f"({as_python(first)}{''.join(f' {o} {as_python(r)}' for o, r in zip(operators, rest))})"
        case tree.Conditional(condition, then, otherwise):
            return f"({as_python(then)} if {as_python(condition)} else {as_python(otherwise)})"


def test_precedence_is_pythons():
    generator = random.Random(0)
    operators = ["+", "-", "*", "/", "//", "%", "@", "**", "<", "==", "in", "not in", "if c else"]
    agreed = 0
    for _ in range(1000):
        # One each of `and` and `or` at most, since Python's tree flattens a run of them.
        chosen = generator.sample([*operators, "and", "or"], 4)
        operands = [generator.choice(["", "", "", "-", "not "]) + name for name in "vwxyz"]
        text = operands[0] + "".join(f" {o} {operand}" for o, operand in zip(chosen, operands[1:]))
        try:
            expected = ast.dump(ast.parse(text))
        except SyntaxError:
            with pytest.raises(PplError):
                value(text)
        else:
            assert ast.dump(ast.parse(as_python(value(text)))) == expected, text
            agreed += 1
    assert agreed > 300


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("_ = x in 1..n + 1", "_ = x in (1..(n + 1))"),
        ("_ = -2^-1^3", "_ = -(2 ** (-(1 ** 3)))"),
        ("_ = sum(x for x in r)", "_ = sum([x for x in r])"),
        ("x += 1; x -= a - b; x[i] *= 2; x /= 2", "x = x + 1; x = x - (a - b); x[i] = x[i] * 2; x = x / 2"),
        ("for a, b in z {}", "for (a, b) in z {}"),
        ("\ufeffx = 1\r\n# note\ry = 2\r\n", "x = 1; y = 2"),
        ("\n;x = 1;;\n\ny = 2 # end", "x = 1; y = 2"),
        ("x =\n1 + # more\n\n2\ny ~\nD", "x = 1 + 2; y ~ D"),
        ("x = f(\n1\n, [2\n,],\n)", "x = f(1, [2])"),
        ("if a {\nx = {\n1:\n2\n}\ny = 3\n}", "if a { x = {1: 2}; y = 3 }"),
        (
            "if a {\n}\n# why\nelse if b\n{\nx = 1\ny = 2\n}\nelse\n{\n}",
            "if a {} else { if b { x = 1; y = 2 } }",
        ),
        ("for k in {\n1: 2\n} {\nx = 1\ny = 2\n}", "for k in {1: 2} { x = 1; y = 2 }"),
        ("x = a if c else {\n1: 2\n}", "x = a if c else {1: 2}"),
        ("if a {}\n{1: 2}[1]", "if a {}; {1: 2}[1]"),
        ("def f() {\nreturn {\n1: 2\n}\n}", "def f() { return {1: 2} }"),
        ("_ = f(x | c, mass=0.9)", "_ = f(x, mass=0.9 | c)"),
        ("_ = f(x | c, mass=0.9)", "_ = f(x | mass=0.9, c)"),
        ("_ = [True, False, 'a']", '_ = [true, false, "a"]'),
        ("θ\u00a0=\tx̄", "`θ` = `x̄`"),
    ],
)
def test_spellings_that_mean_the_same(text, same):
    assert shape(text) == shape(same)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(a, b[0]) ~ D", "Draw(TupleLiteral((Name('a'), Index(Name('b'), (Literal(0),)))), Name('D'))"),
        ("observe y ~ D", "Observe(Name('y'), Name('D'))"),
        ("observe c", "Observe(Name('c'), None)"),
        ("factor -1", "Factor(Unary('-', Literal(1)))"),
        ("factor [x]", "Factor(ArrayLiteral((Name('x'),)))"),
        ("factor = pi", "Assign(Name('factor'), Name('pi'))"),
        ("factor[0] ~ D", "Draw(Index(Name('factor'), (Literal(0),)), Name('D'))"),
        ("data n", "Data('n', None)"),
        ("data data = inf", "Data('data', Name('inf'))"),
        ("data = (a,)", "Assign(Name('data'), TupleLiteral((Name('a'),)))"),
        ("while c { f() }", "While(Name('c'), (Bare(Call('f', (), (), ())),))"),
        ("def f(a, b,) { return }", "Def('f', ('a', 'b'), (Return(None),))"),
        ("query q = x | a, b", "Query('q', Name('x'), (Name('a'), Name('b')), 'q')"),
        ("P(x = 1)", "Bare(Call('P', (), (), (Keyword(Name('x'), Literal(1)),)))"),
        ("f(| c)", "Bare(Call('f', (), (Name('c'),), ()))"),
        (
            "P(y | do(z[3] = 1), c)",
            "Bare(Call('P', (Name('y'),), (Call('do', (), (), "
            "(Keyword(Index(Name('z'), (Literal(3),)), Literal(1)),)), Name('c')), ()))",
        ),
        (
            "x[:, a:, ::b]",
            "Bare(Index(Name('x'), (Slice(None, None, None), Slice(Name('a'), None, None), "
            "Slice(None, None, Name('b')))))",
        ),
        (
            "{k: e for k in r if a if b for j in s}",
            "Bare(Comprehension(Name('k'), Name('e'), (Clause(Name('k'), Name('r'), (Name('a'), Name('b'))), "
            "Clause(Name('j'), Name('s'), ()))))",
        ),
    ],
)
def test_trees(text, expected):
    assert shape(text) == f"({expected},)"


@pytest.mark.parametrize("text", ["0.1", ".5", "2.", "1e-4", "1.25E+3", "1_000.5", "1e308", "5e-324"])
def test_decimals_are_exact(text):
    number = value(text).value
    assert type(number) is Fraction and number == Fraction(text)


def test_extreme_literals():
    assert value("9" * 400).value == 10**400 - 1
    assert value("0e999999999").value == 0
    with pytest.raises(PplError, match="digits"):
        value("9" * 5000)


def test_spans_keep_their_brackets():
    product = value("(a + b) * -(c)")
    assert [node.span.text for node in (product, product.left, product.right)] == [
        "(a + b) * -(c)",
        "(a + b)",
        "-(c)",
    ]


def test_a_querys_text_is_one_line():
    (query,) = parse('query P(\n  x == "#" # why\n) | a,\n  b  # end').statements
    assert query.text == 'P(x == "#") | a, b'


def test_a_query_on_its_own():
    (query,) = parse_query(" factor | c\n", "-q").statements
    assert (query.text, query.value.span.place) == ("factor | c", "-q:1:2")
    assert parse_query("query m = E(x)").statements[0].name == "m"
    for text, message in [("", "empty"), ("x; y = 1", "only one"), ("P(x", "never closed")]:
        with pytest.raises(PplError, match=message):
            parse_query(text)


def test_a_bar_makes_a_query_only_interactively_at_top_level():
    assert shape("x | a, b", interactive=True) == shape("query x | a, b")
    with pytest.raises(PplError, match="bar"):
        parse("if a { x | c }", interactive=True)


@pytest.mark.parametrize(
    "text", ["f(", "x = [1,\n2", "if a {\nx = 1\n", "x ~", "1 + # c", "if a {} else", "x |"]
)
def test_incomplete(text):
    assert is_incomplete(text)


@pytest.mark.parametrize(
    "text", ["", "x = 1", "if a {}", "x = '(", "# (", "f(1))", "f(1 2", "query", "1e999 + ("]
)
def test_complete_or_already_wrong(text):
    assert not is_incomplete(text)


def test_limits():
    assert value("(" * 200 + "1" + ")" * 200).value == 1
    with pytest.raises(PplError, match="more than 200 deep") as caught:
        parse("[" * 100_000)
    assert caught.value.column == 201
    with pytest.raises(PplError, match="20 MB"):
        parse("#" + "θ" * 10_000_000)


def test_long_chains_need_no_recursion():
    assert len(value(" + ".join(["a"] * 5000)).descendants()) == 9999
    assert len(value("-" * 5000 + "a").descendants()) == 5001
    assert len(parse(" else ".join(["if a {}"] * 3000)).statements[0].descendants()) == 6000


def test_threads_do_not_mix_their_programs():
    texts = [f"x = [{', '.join([str(number)] * 1000)}]" for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(shape, texts)) == list(map(shape, texts))


@pytest.mark.skipif(sys.platform != "linux", reason="moves the cache by XDG_CACHE_HOME")
def test_the_cache_may_be_absent_corrupt_or_unwritable(tmp_path):
    def run(folder):
        script = "from ppl.syntax.parser import parse; print(parse('x = 1').statements)"
        environment = {**os.environ, "XDG_CACHE_HOME": str(folder)}
        done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
        assert (done.stdout.strip(), done.stderr) == (shape("x = 1"), "")

    run(tmp_path)
    (cache,) = (tmp_path / "ppl").iterdir()
    cache.write_bytes(cache.read_bytes()[:2000])
    run(tmp_path)
    assert cache.stat().st_size > 2000
    run(tmp_path)
    run(cache)


@pytest.mark.parametrize(
    "text", ["x", "θ", "data", "a b", "2x", "a`b", "`", "x²", '"\\', "\t\0", *sorted(RESERVED)]
)
def test_quoting_reads_back(text):
    assert value(quote_name(text)).name == text
    assert value(quote_string(text + "\n\r\U000e0001")).value == text + "\n\r\U000e0001"


def test_plain_names_are_not_quoted():
    assert [quote_name(name) for name in ("x_1", "θ", "data", "if")] == ["x_1", "θ", "data", "`if`"]


def test_editors_highlight_every_reserved_word():
    rules = json.loads(pkgutil.get_data("ppl_grammar", "ppl.tmLanguage.json"))["patterns"]
    patterns = [re.compile(rule["match"]) for rule in rules if "match" in rule]
    assert all(any(pattern.fullmatch(word) for pattern in patterns) for word in RESERVED)
    assert not any(pattern.search("iffy") for pattern in patterns)
