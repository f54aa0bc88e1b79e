"""Runs a mutant the way a user would, from its text to what is shown."""

import warnings

from differential.kinds import TOPICS, generate
from differential.programs import KINDS
from fuzz.mutating import FUNCTIONS, QUERIES, patterns

import ppl
from ppl.render.json_output import to_json

# Short programs that use what the generator does not.
ORIGINALS = [
    "x ~ Beta(2, 2); observe [1, 0, missing] ~ Bernoulli(x)\nquery x\nquery Interval(x | x > 0.2, mass=0.9)",
    'w ~ Categorical({"wet": 0.3, "dry": 0.7})\nu ~ Bernoulli({"wet": 0.9, "dry": 0.1}[w])\nquery (w, u) | u',
    "a ~ Bernoulli(0.3); b ~ Bernoulli(0.8 if a else 0.1)\nquery P(b | do(a = 1))\nquery MutualInfo(a, b)",
    'd ~ DiscreteUniform(1, 6)\nquery Decide({"low": abs(d - 2), "high": abs(d - 5)})\nquery MAP(d | d > 5)',
    "m ~ Flat(); v ~ InverseGamma(2, 1)\nobserve [1, 2.5, 2] ~ Normal(m, sqrt(v))\nquery m",
    "x ~ MultivariateNormal([0, 1], eye(2) + 1); observe x[0] == 1\nquery Cov(x)\nquery Density(x[1], 0)",
    'p ~ Dirichlet({"a": 1, "b": 2}); observe ["a", "b", "b"] ~ Categorical(p)',
    'for c in ["x", "y"] { a[c] ~ Gamma(2, 1) }\nobserve [1, 3, 2] ~ Poisson(a[["x", "y", "x"]])\nquery E(a)',
    "(a, b) ~ Shuffle(1..3, k=2)\nfor (i, j) in zip([1, 2], [a, b]) { factor i * j / 4 }",
    "query KL(Normal(0, 1), Normal(1, 2))\nquery Entropy(Binomial(4, 0.5), base=2)\nquery Var(Beta(2, 2))",
    "data X = [[1, 0], [1, 2]]; b ~ Normal(0, 1, size=2)\nobserve [1, 2] ~ Normal(X @ b, 1)\nquery MAP(b)",
    "m = [[2, 1], [1, 3]]\nquery solve(m, [1, 2]) * det(m)\nquery sum(outer(m[0], m[:, 1]), axis=0)",
    "d = Truncated(Poisson(2), 1, 4); x ~ d\nquery q = cdf(d, 2)\nquery P(x <= quantile(d, 0.5)) - q",
    "r ~ Exponential(1); observe [1, 2] ~ Censored(Exponential(r), upper=2)\nquery MLE(r)",
    "x ~ Bernoulli(0.5, size=[2, 2]); observe any(x[0])\nquery sum(x, axis=1)\nquery CondEntropy(x[0], x[1])",
    "n ~ Binomial(2, 0.5); t = 0\nfor i in 1..n { d ~ DiscreteUniform(1, 2); t += d }\nquery t",
]
# Loops, recursion, quadrature, `given=` and maps, whose mutants take longer.
COSTLY = [
    "x = 1; n = 0\nwhile 0 < x < 3 { x += 1 if sample(Bernoulli(0.4)) else -1; n += 1 }\nquery E(n | x == 3)",
    "x = 2\nwhile abs(x) > 1 { x ~ Normal(0, 1) }\nquery E(x)",
    "def f(k) { if k == 0 or sample(Bernoulli(0.5)) { return 1 }\nreturn f(k - 1) + f(0) }\nquery E(f(2))",
    "def g(k) { d ~ DiscreteUniform(1, 3); observe d > k; return d }\nx ~ Infer(g(1))\nquery P(x == 2)",
    "a ~ Beta(9, 3); b ~ Gamma(2, 3)\nquery P(a > b)",
    "s ~ HalfCauchy(1); observe [1, -2] ~ Normal(0, s)\nquery E(log(s))\nquery LogEvidence()",
    "t ~ Normal(0, 1); y ~ Normal(t, 1)\nquery Var(E(t, given=y))",
    'a ~ Bernoulli(0.3); b ~ Binomial(2, 0.2 + a / 2)\nquery Decide({"go": a, "stay": 0.4}, given=b)',
    'g = ["u", "v", "u"]; e ~ Normal(0, 1, over=g, reference="u")\nobserve [1, 2, 0] ~ Normal(e[g], 1)',
    'w = {"a": 1, "b": 2}; r ~ Gamma(w, 1)\nquery E(sum(r * {k: w[k] + 1 for k in w}))',
    "n ~ DiscreteUniform(1, 2); d ~ DiscreteUniform(1, 3, size=n)\nquery E(sum(sort(d[d > 1])[:1]))",
]
LAWS = """
    Bernoulli(logit=1); Binomial(3, 0.5); Categorical(weights=[1, 2]); DiscreteUniform(0, 2); Poisson(1)
    Geometric(0.9); NegativeBinomial(2, mean=1); BetaBinomial(2, 1, 3); Hypergeometric(5, 2, 3); Dirac(1)
    Multinomial(2, [0.5, 0.5]); DirichletMultinomial(2, [1, 2]); Empirical([1, 2], weights=[1, 3])
    Shuffle([1, 2, 3], k=2); Normal(0, var=2); Uniform(0, 2); Beta(2, 3); Gamma(2, scale=1); ChiSquared(3)
    InverseGamma(3, 1); Exponential(2); StudentT(3, 0, 1); Cauchy(0, 1); Laplace(0, 1); Logistic(0, 1)
    LogNormal(0, 1); HalfNormal(1); HalfCauchy(1); Weibull(2, 1); Pareto(3, 1); Dirichlet([1, 2])
    MultivariateNormal([0, 0], precision=eye(2)); Mixture([0.5, 0.5], [Poisson(1), Dirac(1)])
    Truncated(Normal(0, 1), 0, 2); Censored(Poisson(1), 1, 2); OrderedLogistic(0, [-1, 1]); Gumbel(0, 1)
    HalfStudentT(3, 1); VonMises(0, 2); Triangular(0, 1, 3); PERT(0, 1, 3); LKJ(2, 2); Wishart(3, eye(2))
    InverseWishart(5, eye(2)); MultivariateStudentT(4, [0, 0], eye(2)); Ordered(Normal(0, 1, size=2))
    Normal(interval=[1, 2]); Flat(0, 1)
"""
USES = """
    x ~ $; x ~ $\\nquery E(x); query $; query QUERY($); x ~ $\\nquery QUERY(x); query KL($, $)
    query cdf($, 1); query quantile($, 0.5); observe 1 ~ $\\nquery LogEvidence(); x ~ Truncated($, 1, 2)
    x ~ $\\nobserve x == 1; x ~ $\\nquery Quantile(x, 0.3 | x > 0); query logsf($, 1); query pdf($, 1)
    query HDI($); k ~ Bernoulli(0.5)\\nx ~ $\\nquery E(x * k, given=k)
"""
OPERANDS = [
    "a = [[2, 1], [1, 3]]; b = [1, 0]",
    "a ~ Binomial(2, 0.5, size=2); b = 1",
    "a ~ DiscreteUniform(1, 3); b = [1, 2]",
    "a ~ Gamma(2, 1, size=2); b ~ Bernoulli(0.5)",
    'a["u"] ~ Bernoulli(0.5); a["v"] ~ Beta(1, 2); b = "u"',
]
STYLES = [{}] * 7 + [{"method": "importance"}, {"method": "exact"}, {"fractions": True}]


def original(random, others=()):
    """A program to mutate: a listed one, a generated one, or one use of a distribution or a function."""
    kind = random.random()
    if kind < 0.3:
        use = random.choice(patterns(USES)).replace("QUERY", random.choice(QUERIES))
        return use.replace("$", random.choice(patterns(LAWS)))
    if kind < 0.5:
        arguments = random.choice(["a", "a", "a", "a, b", "a, axis=0"])
        return f"{random.choice(OPERANDS)}\nquery {random.choice(FUNCTIONS)}({arguments})"
    if kind < 0.6:
        return generate(random, random.choice([*KINDS[:2] * 4, *KINDS[2:], *TOPICS])).rewritten
    listed = ORIGINALS + COSTLY
    return random.choice(random.choice([listed, others or listed]))


def outcome(text, **options):
    """Whether the program is answered or refused. Anything else, a stray warning included, is raised."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", ppl.PplWarning)
        try:
            posterior = ppl.infer(text, ess=100, max_time=2, **options)
            assert repr(posterior) and to_json(posterior.results, [])
            posterior.explain()
        except ppl.PplError as error:
            assert error.message in str(error)
            return "refused"
    return "answered"
