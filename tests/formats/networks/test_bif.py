import random
import re

import numpy as np
import pytest

from ppl.errors import PplError, Source
from ppl.formats.convert import convert
from ppl.formats.networks.program import network_program
from ppl.formats.programs import network_source
from ppl.syntax import tree
from ppl.syntax.parser import parse

PLAIN = """network garden {
}
variable rain {
  type discrete [ 2 ] { yes, no };
}
variable wind {
  type discrete [ 3 ] { low, mid, high };
}
variable wet {
  type discrete [ 2 ] { yes, no };
}
probability ( rain ) {
  table 0.2, 0.8;
}
probability ( wind ) {
  table 0.7, 0.2, 0.1;
}
probability ( wet | rain, wind ) {
  (yes, low) 0.9, 0.1;
  (no, low) 0.3, 0.7;
  (yes, mid) 0.8, 0.2;
  (no, mid) 0.3, 0.7;
  (yes, high) 0.6, 0.4;
  (no, high) 0.0, 1.0;
}
"""
WET = [[[0.9, 0.1], [0.8, 0.2], [0.6, 0.4]], [[0.3, 0.7], [0.3, 0.7], [0.0, 1.0]]]

QUOTED = """// An older style, without commas or a bar
network "the garden" { property "a; b }" ; property url = http://example.org/a ; }
probability ( "wet" "rain" "wind" ) { /* first
  state first; */ table .9 .8 .6 .3 .3 0   .1 .2 .4 .7 .7 1e0 ; }
variable "wet" { //2 values
  property position = (1, 2) ; type discrete[2] { "yes" "no" }; property w = {'a': 1} ;
}
variable "wind" { type discrete[3] { "low" "mid" "high" }; }
variable "rain" { type discrete[2] { "yes" "no" }; }
probability ( "rain" ) { table 0.2 0.8 ; property "x" ; }
probability ( "wind" ) { default 0.7 0.2 0.1 ; }
"""

DEFAULTED = (
    PLAIN[: PLAIN.index("  (yes, low)")]
    + "(no high) 0 1; default 0.3 0.7; ( yes,low ) 0.9 0.1; // (yes, mid) 1 0;\n"
    + '(yes, "mid") 0.8 0.2; (yes, high) 0.6 0.4; }'
)

ODD = """variable if { type discrete [7] { <5, >=7.5, a/b, very high, (0_10], "x, (y); {z} //", None }; }
variable property { type discrete [2] { property , table }; }
probability (if) { table 0.1, 0.1, 0.1, 0.1, 0.1, 0.2, 0.3; }
probability (property | if) {
  default 0.5, 0.5; (very high) 1, 0; ((0_10]) 0, 1; ("x, (y); {z} //") 0.25, 0.75;
}
"""


def tables(text):
    """Each variable's parents and table, in the order of the draws."""
    found = {}
    for draw in network_program(Source("net.bif", text)).statements:
        match draw:
            case tree.Draw(
                tree.Name(name), tree.Call("Categorical", (tree.ProbabilityTable() as table,), (), ())
            ):
                found[name] = (), table
            case tree.Draw(tree.Name(name), tree.Call("Categorical", (tree.Index(table, parents),), (), ())):
                found[name] = tuple(parent.name for parent in parents), table
    return found


@pytest.mark.parametrize(
    "text", [PLAIN, QUOTED, DEFAULTED, PLAIN.replace("\n", "\r\n"), PLAIN.replace("\n", "")]
)
def test_dialects_give_one_network(text):
    network = tables(text)
    assert list(network)[-1] == "wet"
    parents, table = network["wet"]
    assert parents == ("rain", "wind")
    assert table.labels == (("yes", "no"), ("low", "mid", "high"), ("yes", "no"))
    assert table.values.dtype == np.float64 and table.values.tolist() == WET
    assert network["wind"][1].values.tolist() == [0.7, 0.2, 0.1]


def test_odd_names():
    _, table = tables(ODD)["property"]
    assert table.labels == (
        ("<5", ">=7.5", "a/b", "very high", "(0_10]", "x, (y); {z} //", "None"),
        ("property", "table"),
    )
    assert table.values[:, 0].tolist() == [0.5, 0.5, 0.5, 1, 0, 0.25, 0.5]


@pytest.mark.parametrize("third", ["0.33", "0.3333333", "0.334"])
def test_rounded_rows_are_normalised(third):
    _, table = tables(PLAIN.replace("0.7, 0.2, 0.1", f"{third} {third} {third}"))["wind"]
    np.testing.assert_allclose(table.values, 1 / 3, rtol=1e-15)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("0.8, 0.2;", "0.8, 0.1;", 21, "sum to 0.9, not 1"),
        ("0.8, 0.2;", "1.2, -0.2;", 21, "between 0 and 1"),
        ("0.8, 0.2;", "NaN, NaN;", 21, "one is nan"),
        ("0.8, 0.2;", "0.8, O.2;", 21, "`O.2` is not a number"),
        ("0.8, 0.2;", "0.8, 0.1, 0.1;", 21, "needs 2 probabilities here, not 3"),
        ("0.8, 0.2;", "0.8, 0.2", 21, "no `;`"),
        ("0.0, 1.0;", "0.0, 1.0", 24, "no `;`"),
        ("(yes, mid)", "(yes, mild)", 21, "`mild` is not a state of `wind`"),
        ("(yes, mid)", "(yes)", 21, "2, not 1"),
        ("(yes, mid)", "(yes, low)", 21, "second row given (yes, low)"),
        ("(yes, mid) 0.8, 0.2;", "", 18, "no probabilities given (yes, mid)"),
        ("(yes, mid)", "table", 21, "both a `table` and rows"),
        ("table 0.2, 0.8;", "table 0.2, 0.8; table 0.5, 0.5;", 13, "second `table`"),
        ("table 0.2, 0.8;", "tabel 0.2, 0.8;", 13, "expected `table`"),
        ("[ 3 ]", "[ 4 ]", 7, "4 states, but lists 3"),
        ("low, mid, high", "low, mid, low", 7, "`low` twice"),
        ("discrete [ 3 ]", "continuous", 7, "type discrete"),
        ("variable wind", "variable rain", 6, "declared twice"),
        ("rain, wind )", "rain, wand )", 18, "`wand` is not declared"),
        ("rain, wind )", "rain, rain )", 18, "named twice"),
        ("wet | rain, wind", "wet, rain | wind", 18, "exactly one variable"),
        ("probability ( wind )", "probability ( rain )", 15, "second `probability`"),
        ("probability ( rain ) {\n  table 0.2, 0.8;\n}", "", 3, "no `probability` block"),
        ("( rain ) {\n  table", "( rain | wet ) {\n  default", 12, "cycle: rain -> wet -> rain"),
        ("1.0;\n}\n", "1.", 18, "never closed"),
        ("variable wet", "/* variable wet", 9, "`/*` is never closed"),
        ("variable wet", 'variable "wet', 9, '`"` is never closed'),
        (PLAIN, "", 1, "no variables"),
        (PLAIN, "<?xml version='1.0'?>", 1, "not valid XML"),
        (PLAIN, "net { }", 1, "expected `network`"),
    ],
)
def test_a_broken_file_gets_its_line_and_cause(old, new, line, cause):
    with pytest.raises(PplError) as caught:
        tables(PLAIN.replace(old, new))
    assert cause in caught.value.message
    assert caught.value.line == line


def test_a_row_of_endless_brackets_is_refused():
    with pytest.raises(PplError, match="a state for each parent"):
        tables(PLAIN.replace("(yes, mid)", "(" + ") " * 200_000))


def wide(parents):
    names = [f"v{number}" for number in range(parents)]
    return (
        "".join(f"variable {name} {{ type discrete [2] {{ a, b }}; }}" for name in [*names, "child"])
        + "".join(f"probability ({name}) {{ table 1 0; }}" for name in names)
        + f"probability (child | {', '.join(names)}) {{ default 1 0; }}"
    )


def test_a_default_row_cannot_fill_the_memory(tmp_path):
    with pytest.raises(PplError, match="100,000,000 probabilities"):
        tables(wide(40))
    (tmp_path / "wide.bif").write_text(wide(20))
    with pytest.raises(PplError, match="20 MB"):
        convert(network_source(tmp_path / "wide.bif"))


def constant(node):
    match node:
        case tree.MapLiteral(entries):
            return {constant(key): constant(value) for key, value in entries}
        case tree.TupleLiteral(items):
            return tuple(map(constant, items))
        case tree.Name(name) | tree.Literal(str(name)):
            return name
    return float(node.value)


def assert_converts_faithfully(text, path):
    path.write_text(text, encoding="utf-8")
    network = tables(text)
    draws = parse(convert(network_source(path))).statements
    assert [draw.target.name for draw in draws] == list(network)
    for draw, (parents, table) in zip(draws, network.values()):
        (rows,) = draw.distribution.arguments
        if parents:
            assert constant(rows.indices[0]) == (parents if len(parents) > 1 else parents[0])
        written = constant(rows.base if parents else rows)
        for position, probability in np.ndenumerate(table.values):
            *given, state = (labels[at] for labels, at in zip(table.labels, position))
            row = written[tuple(given) if len(given) > 1 else given[0]] if given else written
            assert row[state] == probability


@pytest.mark.parametrize("text", [PLAIN, ODD, PLAIN.replace("0.8, 0.2;", "0.7999, 0.2;")])
def test_converted_text_holds_the_same_numbers(text, tmp_path):
    assert_converts_faithfully(text, tmp_path / "net.bif")


def mutants(seed, count):
    generator = random.Random(seed)
    originals = [re.findall(r"[\w.]+|\s+|.", text) for text in (PLAIN, QUOTED, DEFAULTED, ODD)]
    spare = sorted({piece for pieces in originals for piece in pieces})
    spare += ["nan", "inf", "-1", "1e999", "9" * 30, "\0", "`", "\\", "/*", "//", '""', *'(){};,|"' * 4]
    for _ in range(count):
        parts = list(generator.choice(originals))
        for _ in range(generator.randint(1, 2)):
            at = generator.randrange(len(parts) + 1)
            removed = generator.choice([0, 0, 1, 1, 1, 3, 10, 1000])
            parts[at : at + removed] = generator.choices(spare, k=generator.randint(0, 2))
        yield "".join(parts)


def outcome(text, path):
    try:
        network = tables(text)
    except PplError as error:
        assert error.line and error.message in str(error), text
        return "refused"
    for _, table in network.values():
        np.testing.assert_allclose(table.values.sum(axis=-1), 1, rtol=1e-14)
    assert_converts_faithfully(text, path)
    return "read"


@pytest.mark.filterwarnings("error")
def test_mutants_are_read_or_refused_with_a_place(tmp_path):
    assert {outcome(text, tmp_path / "net.bif") for text in mutants(seed=0, count=500)} == {"read", "refused"}


@pytest.mark.parametrize("between", [", ", ",", " "])
@pytest.mark.parametrize(
    "states", [("(0,2.5]", "(2.5,10]", "(10,Inf)"), ("[-1, 0)", "x[0,1)", "more"), ("(a", "b]", "c")]
)
def test_states_that_are_intervals(states, between):
    text = PLAIN.replace("low, mid, high", between.join(states))
    for old, new in zip(("low", "mid", "high"), states):
        text = text.replace(f", {old})", f"{between}{new})")
    _, table = tables(text)["wet"]
    assert table.labels[1] == states and table.values.tolist() == WET
