"""Mutants of valid programs, most of which still parse and so reach the interpreter."""

import re

from differential.shrinking import nodes, splice

from ppl.distributions.registry import FAMILIES
from ppl.errors import PplError
from ppl.interpreter.builtins import BUILTINS
from ppl.queries.registry import OPERATORS
from ppl.syntax import tree


def patterns(text):
    """The pieces between semicolons and line ends. Within a piece, a new line is written as an escape."""
    return [pattern.strip().replace("\\n", "\n") for pattern in re.split("[;\n]", text.strip())]


DISTRIBUTIONS = sorted(FAMILIES)
TWO_PARAMETERS = [
    *("Normal", "Uniform", "Beta", "Gamma", "InverseGamma", "StudentT", "Cauchy", "Laplace", "Logistic"),
    *("LogNormal", "Weibull", "Pareto", "Flat", "Binomial", "DiscreteUniform", "NegativeBinomial"),
    *("Gumbel", "VonMises", "HalfStudentT", "OrderedLogistic", "LKJ"),
]
FUNCTIONS = sorted(BUILTINS)
QUERIES = sorted(OPERATORS)
VALUES = """
    0; 1; -1; 2; 3; 0.5; -0.5; 1e-320; 1e308; 1e999; 2^70; -2^70; 10^400; inf; -inf; true; false; missing
    None; "a"; ""; []; [[]]; [1]; [0, 1]; [0.5, 0.5]; [1, 2, 3]; [1, missing]; ["a", "b"]; [1, "a"]
    [true, false]; [[1, 0], [0, 1]]; [[1, 2], [3]]; (1, 2); ("a", 1); [(1, 2), (3, 4)]; {}
    {"a": 0.5, "b": 0.5}; {0: 1, 1: 2}; {(1, 2): 1}; {"a": [1, 2]}; (1..0); (0..2); zeros(0); Normal(0, 1)
    Bernoulli(0.5); [Normal(0, 1), Poisson(1)]; sample(Bernoulli(0.5)); sample(Normal(0, 1))
    sample(Poisson(1)); sample(Beta(1, 1)); sample(Dirichlet([1, 2]))
    sample(Categorical({"a": 0.5, "b": 0.5})); sample(Bernoulli(0.5, size=2))
    sample(Normal(0, 1, size=2))
"""
VALUES = patterns(VALUES)
NUMBERS = [*VALUES[:17], "sample(Bernoulli(0.5))", "sample(Binomial(2, 0.5))", "sample(Beta(2, 2))", "[1, 1]"]
SYMBOLS = ["+", "-", "*", "/", "//", "%", "@", "^", "..", "and", "or", "==", "!=", "<", ">=", "in", "not in"]
KEYWORDS = """
    size axis ddof lower upper mass base maximize weights k logit var precision scale mean cholesky given over
    reference interval skip_missing log_rate
"""
# $ is the text that is replaced, and each ? is some other expression.
EXPRESSIONS = """
    ?; ?; ?; ?; -$; (not $); [$]; [$, ?]; ($, ?); {?: $}; {$: ?}; $[?]; ?[$]; $[?, ?]; $[?:]; $[:?]
    $[::?]; $[:, None]; ($ if ? else ?); (? if $ else ?); [$ for each in ?]; [each for each in $ if ?]
    {each: $ for each in ?}; ($ SYMBOL ?); (? SYMBOL $); ($ SYMBOL ?); ($ SYMBOL $); FUNCTION($)
    FUNCTION($); FUNCTION($); FUNCTION($, ?); FUNCTION(?, $, ?); FUNCTION($, KEYWORD=?); sample(LAW($))
    sample(LAW($, ?)); LAW(?, $); Truncated($, ?, ?); Censored($, ?); Mixture([0.5, 0.5], [$, ?])
"""
STATEMENTS = """
    ; $\\n$; if ? { $ }; if ? { $ } else { observe ? }; for each in ? { $ }; for each in 0..2 { $ }
    while sample(Bernoulli(0.1)) { $ }; def wrapped() { $ }\\nwrapped(); $\\nobserve ?; $\\nfactor ?
    $\\nobserve ? == ?; $\\nobserve ? ~ LAW(?, ?); $\\nobserve ? ~ LAW(?); $\\nNAME = ?; $\\nNAME[?] = ?
    $\\nNAME[?] ~ LAW(?); $\\n(NAME, other) = ?; $\\nquery ?; $\\nquery (?, ?); $\\nquery ? | ?
    $\\nquery QUERY(?); $\\nquery QUERY(NAME); $\\nquery QUERY(?, ?); $\\nquery QUERY(NAME, NAME)
    $\\nquery QUERY(NAME | ?); $\\nquery QUERY(?, KEYWORD=?); $\\nquery QUERY(NAME | do(NAME = ?))
    $\\nquery NAME; $\\nquery FUNCTION(NAME); $\\nquery QUERY(NAME, given=NAME)
    for each in 0..2 { if ? { break }\\n$ }
"""


def mutate_tree(text, random):
    found = nodes(text)
    expressions = [node for node in found if isinstance(node, tree.Expression)]
    targets = [node.target for node in found if hasattr(node, "target")]
    bound = [inner for target in targets for inner in target.descendants() if isinstance(inner, tree.Name)]
    # Most changes to a bound name only make later lines fail to find it.
    node = random.choice([node for node in found if node not in bound or random.random() < 0.1])

    def fill(match):
        earlier = [other for other in expressions if other.span.end <= node.span.end] or expressions
        names = [name.name for name in bound if name.span.end <= node.span.end] or ["1"]
        nearby = [f"({random.choice(earlier).span.text})"] if earlier else VALUES
        options = {
            "$": [node.span.text],
            "?": random.choice([NUMBERS, VALUES, names, names, nearby]),
            "SYMBOL": SYMBOLS,
            "FUNCTION": FUNCTIONS,
            "LAW": DISTRIBUTIONS,
            "QUERY": QUERIES,
            "KEYWORD": KEYWORDS.split(),
            "NAME": names,
        }
        return random.choice(options[match[0]])

    if isinstance(node, tree.Call) and random.random() < 0.6:
        kin = next((names for names in (DISTRIBUTIONS, QUERIES) if node.function in names), FUNCTIONS)
        if random.random() < 0.7:
            return splice(text, node, node.span.text.replace(node.function, random.choice(kin), 1))
        pattern = node.span.text[:-1] + random.choice([", ?)", ", KEYWORD=?)", ", size=?)"])
    else:
        pattern = random.choice(patterns(STATEMENTS if isinstance(node, tree.Statement) else EXPRESSIONS))
    return splice(text, node, re.sub(r"[$?]|SYMBOL|FUNCTION|LAW|QUERY|KEYWORD|NAME", fill, pattern))


def mutate_token(text, random):
    """Replace a number, a word or an operator with another of its kind."""
    variables = re.findall(r"(\w+) [~=] ", text) or ["x"]
    pattern, spare = random.choice(
        [
            (r"\b\d+(\.\d+)?\b", NUMBERS),
            (r"\b\d+(\.\d+)?\b", VALUES),
            (rf"\b({'|'.join(variables)})\b(?! [~=] )", variables + NUMBERS[:3]),
            (r"(?<= )([-+*/<>%^]|[<>=!]=|and|or)(?= )", SYMBOLS),
            (r"(?<=query )[A-Z]\w*(?=\()", QUERIES),
            (r"(?<=~ )[A-Z]\w*(?=\([^,\n]*,[^,\n]*\))", TWO_PARAMETERS),
        ]
    )
    token = random.choice([*re.finditer(pattern, text)] or [None])
    return text[: token.start()] + random.choice(spare) + text[token.end() :] if token else text


def mutant(text, random):
    """A changed program that parses."""
    changed, wanted = text, random.choice([1, 1, 1, 1, 2, 3])
    while wanted > 0 or changed == text:
        candidate = random.choice([mutate_tree, mutate_token])(changed, random)
        try:
            if nodes(candidate):
                changed, wanted = candidate, wanted - 1
        except PplError:
            pass
    return changed
