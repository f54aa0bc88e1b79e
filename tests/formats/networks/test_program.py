import gzip
import random
import re

import pytest

import ppl
from ppl.errors import PplError, Source
from ppl.formats.networks.program import read_network

XMLBIF = """<?xml version="1.0" encoding="US-ASCII"?>
<!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> <!ATTLIST VARIABLE TYPE (nature|decision|utility) "nature"> ]>
<BIF VERSION="0.3"><NETWORK><NAME>garden</NAME>
<VARIABLE><NAME> wet </NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME><PROPERTY>a = 1</PROPERTY></VARIABLE>
<VARIABLE><NAME>rain</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME></VARIABLE>
<VARIABLE><NAME>wind</NAME>
  <OUTCOME>&lt;5%</OUTCOME><OUTCOME>bo&#776;ig</OUTCOME><OUTCOME><![CDATA[a "b"; }]]></OUTCOME></VARIABLE>
<DEFINITION><FOR>wet</FOR><GIVEN>rain</GIVEN><GIVEN>wind</GIVEN>
  <TABLE>0.9 0.1 0.8 0.2 0.6 0.4 <!-- no rain --> 0.3 0.7 0.3 0.7 0 1</TABLE></DEFINITION>
<DEFINITION><FOR>rain</FOR><TABLE>0.2 0.8</TABLE></DEFINITION>
<DEFINITION><FOR>wind</FOR><TABLE>0.7 0.2 0.1</TABLE></DEFINITION>
</NETWORK></BIF>
"""
HUGIN = r"""net { node_size = (80 40); HR_Desc = "a; b }"; }  % a "remark
node wet { label = "Wet grass"; states = ("yes" "no"); }
discrete node rain { states = (yes no); position = (1 2); }
node wind { states = ("<5%" "böig" "a \"b\"; }"); }
potential (wet | rain wind) {
  data = (((0.9 0.1) (0.8 0.2) (0.6 0.4))  % rain=yes; (1 0)
          ((0.3 0.7)(0.3 0.7)(0 1)));
  experience = ((1 1 1) (1 1 1));
}
potential ( rain | ) { data = ( 0.2 0.8 ); }
potential (wind) { model_nodes = (); data = (7e-1 .2 .1); }
"""
FILES = {"n.xmlbif": XMLBIF, "n.XML": XMLBIF, "n.bif": XMLBIF, "n.net": HUGIN, "n.net.gz": HUGIN}


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", FILES)
def test_every_format_gives_the_same_posterior_and_can_be_saved(name, line_end, tmp_path):
    content = FILES[name].replace("\n", line_end).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    session = ppl.Session()
    session.load(tmp_path / name)
    joint = {"<5%": 0.7 * (0.18 + 0.24), "böig": 0.2 * (0.16 + 0.24), 'a "b"; }': 0.1 * 0.12}
    expected = {state: weight / sum(joint.values()) for state, weight in joint.items()}
    for model in (session, ppl.infer(session.text())):
        assert dict(model.query('wind | wet == "yes"').table) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "old", "new", "line", "cause"),
    [
        ("n.xmlbif", "0.8 0.2", "0.8 0.1", 9, "given (yes, böig) sum to 0.9"),
        ("n.xmlbif", "0.2 0.8", "0.2", 10, "needs 2 probabilities here, not 1"),
        ("n.xmlbif", "<GIVEN>wind", "<GIVEN>wand", 8, "`wand` is not declared"),
        ("n.xmlbif", "<FOR>rain</FOR>", "", 10, "needs one <FOR>"),
        ("n.xmlbif", "rain</FOR>", "rain</FRO>", 10, "mismatched tag"),
        ("n.xmlbif", "<VARIABLE><NAME>rain", '<VARIABLE TYPE="decision"><NAME>rain', 5, "decision node"),
        ("n.xmlbif", '"0.3"', '"0.2"', 3, "version 0.3"),
        ("n.xmlbif", XMLBIF, "<smile><nodes/></smile>", 1, "GeNIe"),
        ("n.xmlbif", XMLBIF, '<!DOCTYPE BIF [<!ENTITY a SYSTEM "a.xml">]><BIF>&a;</BIF>', 1, "external"),
        ("n.net", "(0.8 0.2)", "(0.8 O.2)", 6, "`O.2` is not a number"),
        ("n.net", "( 0.2 0.8 )", "(1 1)", 10, "sum to 2"),
        ("n.net", "(yes no);", "(yes no)", 3, "no `;`"),
        ("n.net", "(yes no)", "(yes yes)", 3, "`yes` twice"),
        ("n.net", "discrete node", "continuous node", 3, "continuous node"),
        ("n.net", "model_nodes = ()", "model_data = (Binomial(2, 0.5))", 11, "expressions"),
        ("n.net", "data = ( 0.2 0.8 );", "", 10, "no `data`"),
        ("n.net", "( rain | )", "( rain wind )", 10, "expected `)`"),
        ("n.net", "net {", "class garden {", 1, "classes"),
    ],
)
def test_a_broken_file_gets_its_line_and_cause(name, old, new, line, cause):
    with pytest.raises(PplError) as caught:
        read_network(Source(name, FILES[name].replace(old, new)))
    assert cause in caught.value.message and caught.value.line == line


@pytest.mark.parametrize("name", ["n.xmlbif", "n.net"])
def test_mutants_are_read_or_refused_with_a_place(name):
    generator, pieces = random.Random(0), re.findall(r"<[^<>]*>|[\w.]+|\s+|.", FILES[name])
    for _ in range(500):
        parts, at = list(pieces), generator.randrange(len(pieces))
        parts[at : at + generator.choice([0, 1, 3, 1000])] = generator.choices(
            pieces, k=generator.randint(0, 2)
        )
        try:
            network = read_network(Source(name, "".join(parts)))
        except PplError as error:
            assert error.line and error.message in str(error)
        else:
            assert all(node.probabilities.sum(axis=-1) == pytest.approx(1) for node in network)


@pytest.mark.parametrize(
    ("name", "message"),
    [("n.xdsl", "GeNIe"), ("n.dne", "Netica"), ("n.uai.gz", "UAI"), ("n.csv", "data file")],
)
def test_a_format_that_is_not_read_is_named(name, message, tmp_path):
    (tmp_path / name).write_text("x")
    with pytest.raises(PplError, match=message):
        ppl.load(tmp_path / name)
