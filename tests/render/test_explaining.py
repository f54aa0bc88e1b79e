"""What `--explain` writes, against sums and integrals done here."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from truth import integral

import ppl

PROGRAMS = Path(__file__).parents[2] / "programs"
SCREENING = "ill ~ Bernoulli(0.01); positive ~ Bernoulli(0.9 if ill else 0.05)\n"


def lines_of(text, **options):
    return [" ".join(line.split()) for line in ppl.infer(text, **options).explain().splitlines()]


def row(lines, label):
    (found,) = (line for line in lines if re.match(rf"{re.escape(label)} [-\d]", line))
    return [float(cell) for cell in found.removeprefix(label).split()]


def shown(*numbers):
    return pytest.approx(numbers, rel=1e-5)


def test_bayes_rule():
    lines = lines_of(SCREENING + "observe positive; query P(ill)")
    assert lines[1:3] == ["Bayes' rule, given positive", "ill prior likelihood product posterior"]
    assert row(lines, "false") == shown(0.99, 0.05, 0.0495, 0.0495 / 0.0585)
    assert row(lines, "true") == shown(0.01, 0.9, 0.009, 0.009 / 0.0585)
    assert row(lines, "total") == shown(1, 0.0585, 1)


def test_bayes_rule_in_fractions():
    lines = lines_of((PROGRAMS / "06_monty_hall.ppl").read_text(), fractions=True)
    assert lines[3:6] == ["1 1/3 1/2 1/6 1/3", "2 1/3 1 1/3 2/3", "3 1/3 0 0 0"]


def test_a_likelihood_with_a_parameter_integrated_out():
    lines = lines_of(
        "fair ~ Bernoulli(0.4); p ~ Beta(2, 3); observe 6 ~ Binomial(9, 0.5 if fair else p); query P(fair)"
    )
    table = lines[lines.index("fair prior likelihood product posterior") :]
    assert row(table, "false")[:2] == shown(0.6, stats.betabinom.pmf(6, 9, 2, 3))
    assert row(table, "true")[:2] == shown(0.4, stats.binom.pmf(6, 9, 0.5))


def test_a_likelihood_too_small_for_a_float_is_not_shown_as_zero():
    lines = lines_of("c ~ Bernoulli(0.5); observe ones(3000) ~ Bernoulli(0.9 if c else 0.1); query P(c)")
    assert "false 0.5 1e-3000 5e-3001 0" in lines


def test_a_density_counts_for_nothing_beside_a_mass():
    lines = lines_of("c ~ Bernoulli(0.25); u ~ Uniform(0, 10); observe (4 if c else u) == 4; query P(c)")
    assert "false 0.75 0 0 0" in lines and "true 0.25 1 0.25 1" in lines


def test_evidence_under_a_random_branch_says_so():
    lines = lines_of("c ~ Bernoulli(0.5); if c { observe 1 ~ Bernoulli(0.2) }; query P(c)")
    assert lines[1] == "Bayes' rule, given 1 ~ Bernoulli(0.2) (where its branch is taken)"


def test_a_heavy_tailed_count_is_not_listed():
    lines = lines_of("p ~ Beta(3, 2); b ~ Bernoulli(p); g ~ Geometric(p); n = 0 if b else g; query E(n)")
    assert not any("case" in line for line in lines)


@pytest.mark.parametrize(
    "text",
    [
        "k ~ DiscreteUniform(0, 3); observe k > 0; y ~ Bernoulli(1 / k); query y",
        "n = 0; while n < 9 and sample(Bernoulli(0.5)) { n += 1; observe 1 ~ Bernoulli(0.2) }\n"
        "m = 0; while sample(Bernoulli(0.5)) { m = 1 - m; observe 1 ~ Bernoulli(0.5) }; query m",
    ],
)
def test_no_prior_is_shown_where_it_cannot_be_parted_from_the_evidence(text):
    assert not any("prior" in line for line in lines_of(text))


def test_total_probability_and_variance():
    lines = lines_of(SCREENING + "query P(positive)")
    assert row(lines, "true") == shown(0.01, 0.9, 0.009) and row(lines, "total") == shown(1, 0.0585)
    lines = lines_of("d ~ DiscreteUniform(1, 6); query SD(d)")
    assert row(lines, "1") == shown(1 / 6, 6.25, 6.25 / 6) and row(lines, "total") == shown(1, 35 / 12)


def test_a_table_of_losses():
    lines = lines_of(SCREENING + 'query Decide({"treat": 1, "wait": 20 * ill} | positive)')
    losses = lines[lines.index('ill posterior "treat" "wait"') :]
    assert row(losses, "true") == shown(2 / 13, 1, 20) and row(losses, "expected") == shown(1, 40 / 13)
    assert lines[-1] == '"treat" has the least expected loss'


def test_a_table_is_shown_once():
    lines = lines_of(SCREENING + "observe positive; query P(ill); query MAP(ill)")
    assert lines.count("ill prior likelihood product posterior") == 1
    assert "Bayes' rule, given positive: as above, under P(ill)" in lines


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("x ~ Beta(2, 2); observe [1, 0, 1] ~ Bernoulli(x)", "= Beta(2 + 2, 2 + 1) = Beta(4, 3)"),
        ("x ~ Gamma(2, 1); observe [3, 5] ~ Poisson(x * [1, 2])", "= Gamma(2 + 8, 1 + 3) = Gamma(10, 4)"),
        (
            "x ~ Dirichlet([1, 1]); observe [0, 1, 1] ~ Categorical(x)",
            "= Dirichlet([1 + 1, 1 + 2]) = Dirichlet([2, 3])",
        ),
        ("x ~ Normal(1, 2); observe [4, 6] ~ Normal(x, 1)", "= (0.25 * 1 + 2 * 5) / 2.25 = 4.55556"),
        ("x ~ Normal(0, 1); y ~ Normal(x, 1); observe 3 ~ Normal(y, 1)", "y 2 0.816497"),
    ],
)
def test_updates(text, line):
    assert line in lines_of(f"{text}; query x")


def test_an_event_of_a_parameter_is_an_area_and_not_a_table():
    lines = lines_of("x ~ Beta(2, 2); observe [1, 0, 1] ~ Bernoulli(x); query P(x > 0.5)")
    assert lines[-1] == "P(x > 0.5) = 0.65625, the area under the density of x ~ Beta(4, 3) where this holds"


def test_first_step_equations():
    walk = "x = 2; n = 0; while 0 < x < 4 { x += 1 if sample(Bernoulli(0.4)) else -1; n += 1 }; query E(n)"
    lines = lines_of(walk, fractions=True)
    assert "h(x = 1) = 2/5 h(x = 2) + 3/5 [x = 0]" in lines
    assert "m(x = 2) = 1 + 3/5 m(x = 1) + 2/5 m(x = 3)" in lines
    assert "x = 2 x = 0 9/13 50/13" in lines and "x = 4 4/13" in lines


def test_an_integral():
    lines = lines_of("x ~ Normal(0, 1); observe 2.5 ~ StudentT(3, x, 1); query P(x > 1)")
    assert "x runs from -inf to inf, with the density of Normal(0, 1)" in lines
    assert "P(x > 1) = the integral of the posterior over the region where x > 1" in lines
    (total,) = (float(line.rpartition("=")[2]) for line in lines if "where Z" in line)
    assert (total,) == shown(integral(lambda x: stats.norm.pdf(x) * stats.t.pdf(2.5 - x, 3), -12, 12))


def test_only_what_was_integrated_is_said_to_be():
    lines = lines_of("x ~ Beta(2, 3); query E(x) + E(sin(9 * x^x))")
    assert [line for line in lines if "= the integral" in line] == [
        "E(sin(9 * x^x)) = the integral of (sin(9 * x^x)) * density over x"
    ]


def test_the_noise_behind_a_gaussian_posterior_is_not_called_by_its_name():
    lines = lines_of("a ~ Normal(0, 9); observe 4 ~ Normal(a, 1); query E(sigmoid(a * a * a))")
    assert "the variable behind a runs from -inf to inf, with the density of Normal(0, 1)" in lines


def test_the_elements_of_an_integrated_vector_share_a_line():
    lines = lines_of("r ~ Gamma(2, 1, size=2); observe 1 ~ Logistic(sum(r), 1); query E(r[0])")
    assert sum("r runs from" in line for line in lines) == 1


def test_draws_whose_worlds_were_listed_are_not_said_to_be_irrelevant():
    model = "k ~ Bernoulli(0.5); z ~ Bernoulli(k, size=30); observe sin(1..30) ~ Normal(m * z, 1)"
    text = " ".join(lines_of(f"m ~ Normal(0, 1); {model}; query E(m)"))
    assert "each of 2 possible worlds" in text and "cannot affect" not in text


def test_a_large_model_keeps_the_short_summary():
    lines = lines_of("pit ~ Bernoulli(0.2, size=100); observe pit[0] or pit[1]; query P(pit[0])")
    assert len(lines) == 2 and "98 of 100 discrete variables cannot affect the query" in lines[1]


def test_a_notebook_gets_tables_and_labels_stay_text():
    model = 'w ~ Categorical({"<b>$x$": 0.5, "&": 0.5}); observe 1 ~ Bernoulli(0.9 if w == "&" else 0.2)'
    html = ppl.infer(f"{model}; query w").explain()._repr_html_()
    assert "<table>" in html and "&lt;b&gt;$x$" in html and "<b>$x$" not in html and "mathjax_ignore" in html


@pytest.mark.parametrize("seed", range(6))
def test_priors_and_likelihoods_against_brute_force(seed):
    """With a value of prior 0, a value of likelihood 0, several observations and one in a branch."""
    generator = np.random.default_rng(seed)
    prior = generator.permutation([0, 0.125, 0.375, 0.5])
    link, sign = generator.integers(1, 10, 4) / 10, generator.permutation([0, 0.3, 0.6, 0.9])
    lines = lines_of(
        f"h ~ Categorical({prior.tolist()}); m ~ Bernoulli({link.tolist()}[h])\n"
        f"observe [1, 0, 1] ~ Bernoulli({sign.tolist()}[h])\n"
        "if m { observe 2 ~ Poisson(h + 1) } else { observe h != 2 }; query h"
    )
    for h in np.flatnonzero(prior):
        branches = link[h] * stats.poisson.pmf(2, h + 1) + (1 - link[h]) * (h != 2)
        likelihood = sign[h] ** 2 * (1 - sign[h]) * branches
        assert row(lines, str(h))[:3] == shown(prior[h], likelihood, prior[h] * likelihood)


@pytest.mark.parametrize("query", ["n = flips(); query E(n)", "query Var(flips())"])
def test_the_stand_in_for_a_counter_is_not_shown_as_its_distribution(query):
    flips = "def flips() { return 1 if sample(Bernoulli(0.5)) else 1 + flips() }\n"
    assert lines_of(flips + query, fractions=True)[2:] == [
        "every call ends, and one step gives",
        "E(flips()) = 1 + 1/2 E(flips())",
        "unknown solution",
        "E(flips()) 2",
    ]


@pytest.mark.filterwarnings("ignore:.*never ends")
def test_the_equations_of_a_recursion():
    lines = lines_of(
        "def dies() { return dies() and dies() if sample(Bernoulli(0.6)) else true }; query P(dies())"
    )
    assert "P(dies() = true) = 0.6 P(dies() = true) * P(dies() = true) + 0.4" in lines
    assert row(lines[-1:], "P(dies() = true)") == shown(2 / 3)
    walk = 'step = Categorical({"on": 0.5, "up": 0.2, "x": 0.3})\n'
    walk += 'def walk(s) { return s if s != "on" else walk(sample(step)) }'
    assert 'P(walk(s="on") = "up") 0.4' in lines_of(f'{walk}; query walk("on")')


def test_a_name_means_what_it_did_at_the_query():
    lines = lines_of("x ~ Bernoulli(0.1); y ~ Bernoulli(0.7); z = not y; query P(z | x or y); x = y; y = z")
    assert not any(line.startswith("x prior") for line in lines)
    lines = lines_of("x ~ Bernoulli(0.1); y ~ Bernoulli(0.7); x = y; query P(y | x)")
    assert "y prior likelihood product posterior" in lines


def test_what_only_a_querys_condition_makes_valid_has_no_prior():
    assert not any(
        "prior" in line for line in lines_of("d ~ DiscreteUniform(0, 2); query [5, 7][d - 1] | d > 0")
    )


def test_short_arrays_and_families():
    lines = lines_of("c ~ Bernoulli(0.2, size=2); query c | c[0] or c[1]")
    for a, b in itertools.product([0, 1], repeat=2):
        prior, label = 0.2 ** (a + b) * 0.8 ** (2 - a - b), f"{bool(a)} {bool(b)}".lower()
        assert row(lines, label) == shown(prior, a or b, prior * (a or b), prior * (a or b) / 0.36)
    lines = lines_of('e ~ Bernoulli(0.5, over=["u", "v"]); query P(e | e["u"] or e["v"])')
    assert 'P(e["v"]) = 0.666667, from the row where it holds' in lines


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("c ~ Bernoulli(0.5); factor 2 * c; query c", "Bayes' rule, given factor 2 * c"),
        (
            'c ~ Bernoulli(0.3); query Decide({"a": 30, "b": 100 * c})',
            '"a", "b" tie for the least expected loss',
        ),
        ("c ~ Bernoulli(0.5); query MAP(c)", "MAP(c) is one of the rows of greatest probability"),
        (
            "r ~ Gamma(2, 3); observe 4 ~ Exponential(2 * r); query r",
            "posterior = Gamma(shape + n, rate + weighted waiting time)",
        ),
        (
            "r ~ Gamma(2, 3); observe 4 ~ Exponential(r); query r",
            "posterior = Gamma(shape + n, rate + total waiting time)",
        ),
        (
            "m ~ Normal(0, 1); observe 4 ~ Normal(2 * m, 1); query m",
            "each observation is first restated as a measurement of m",
        ),
        (
            "f ~ Bernoulli(0.3); x ~ Gamma(2 + f, 1); observe 1 ~ Normal(x, 1); query E(x)",
            "each integral is also summed over f",
        ),
    ],
)
def test_the_words_fit_the_numbers(text, line):
    assert line in lines_of(text)


def test_a_policy_has_a_table_of_losses_for_each_case():
    lines = lines_of(SCREENING + 'query Decide({"treat": 1, "wait": 20 * ill}, given=positive)')
    split = lines.index("where positive = true:")
    assert lines[split + 1] == "Bayes' rule, given positive = true"
    assert row(lines[:split], "expected") == shown(1, 20 * 0.001 / (0.001 + 0.99 * 0.95))
    assert row(lines[split:], "expected") == shown(1, 40 / 13)
