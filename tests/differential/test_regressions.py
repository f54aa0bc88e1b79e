"""Programs that were once answered wrongly or not at all, with answers worked by hand."""

import math

import pytest
from scipy import special, stats

import ppl

HEAVY = "x ~ Cauchy(0, 1); z ~ Normal(1, 1); b ~ Bernoulli(0.5)\n"
PINNED = "t ~ Gamma(2, 1); observe t == 1.5; factor logpdf(Gamma(2, t), 1.5)\n"
CLAMPED = "a ~ Categorical([0.6, 0.1, 0.3]); factor logpdf(Normal(a, 1.5), 0.5)\n"
FRACTIONS, SAMPLED = {"fractions": True}, {"method": "importance"}


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("p ~ Beta(2, 4); k ~ Binomial(2, p); query Var(k)", {}, stats.betabinom(2, 2, 4).var()),
        ("v ~ Multinomial(2, [0.6, 0.1, 0.3]); query Var([v, v][1, 1])", {}, 0.18),
        ("v ~ Bernoulli([0.5, 0.5, 0.15]); v[0] ~ Binomial(0, 0.5); query E(sum(v))", FRACTIONS, 0.65),
        ("a ~ Bernoulli(0.15); b ~ Binomial(1, 0.9); query E([a != a, b])[1]", FRACTIONS, 0.9),
        ("v ~ Multinomial(2, [0.5, 0, 0.5]); query Median(sum(v))", {}, 2),
        ("p ~ Dirichlet([1, 1]); query Median(sum(p))", {}, 1),
        (HEAVY + "query E([1, 0] @ [z, x])", {}, 1),
        (HEAVY + "query E(b * x | b == 0)", {}, 0),
        ("x ~ Normal(0, 1); observe max(x, 0) == 0; query E(x)", {}, -math.sqrt(2 / math.pi)),
        (PINNED + "query LogEvidence()", {}, stats.gamma.logpdf(1.5, 2, scale=[1, 1 / 1.5]).sum()),
        (CLAMPED + "query MutualInfo(1, a | not (a != 0))", SAMPLED, 0),
    ],
)
def test_answers(text, options, expected):
    (result,) = ppl.infer(text, **options).results
    assert result.value == pytest.approx(expected, abs=1e-9)


@pytest.mark.filterwarnings("ignore::ppl.PplWarning")
@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x ~ Gamma(0.001, 0.001); query E(log(x))", {}, special.digamma(0.001) - math.log(0.001)),
        ("x ~ Beta(0.001, 0.001); query E(log(x))", {}, special.digamma(0.001) - special.digamma(0.002)),
        ("x ~ Laplace(0, 1); query E(1e9 if abs(x) > 20 else 0)", {}, 1e9 * math.exp(-20)),
        ("x ~ Laplace(0, 1); query E(1e9 if abs(x) > 20 else 0)", SAMPLED, 1e9 * math.exp(-20)),
    ],
)
def test_what_draws_cannot_show_is_right_or_flagged(text, options, expected):
    (result,) = ppl.infer(text, ess=400, **options).results
    assert not result.reliable or result.value == pytest.approx(expected, abs=5 * (result.mcse or 1e-9))


def test_the_median_of_a_mixture_of_counts_is_a_count():
    posterior = ppl.infer("b ~ Bernoulli(0.15); r ~ Gamma(3, [1, 3][b]); k ~ Poisson(r)")
    cdf = 0.85 * stats.nbinom.cdf([1, 2], 3, 1 / 2) + 0.15 * stats.nbinom.cdf([1, 2], 3, 3 / 4)
    assert cdf[0] < 0.5 < cdf[1]
    assert posterior["k"].median == posterior.query("Median(k)").value == 2


def test_a_choice_of_equalities_is_refused_as_one_is():
    with pytest.raises(ppl.PplError, match="equality on a continuous value"):
        ppl.infer("x ~ Normal(0, 1); observe x == 1 or x == 2; query x")


def test_evidence_that_may_be_impossible_is_not_passed_over_by_the_exact_method():
    text = "r ~ Gamma(2, 1); b ~ Bernoulli(0.5); query P(b | r < sin(r))"
    with pytest.raises(ppl.PplError, match="no exact answer"):
        ppl.infer(text, method="exact")
    assert ppl.infer(text.replace("<", ">"), method="exact").results[0].value == 0.5


def test_a_loop_whose_rounds_are_all_ruled_out_is_solved():
    inner = (
        "def g() { x ~ Bernoulli(0.3); while sample(Bernoulli(0.1)) { x = 1 - x; observe false }; return x }"
    )
    assert ppl.infer(f"{inner}\nr ~ Infer(g())\nquery E(r)").results[0].value == pytest.approx(0.3)


@pytest.mark.parametrize("options", [{}, FRACTIONS])
def test_an_inner_model_may_be_invalid_where_it_is_never_reached(options):
    text = """
    def g(k) { x ~ DiscreteUniform(0, k); if k > 0 { y ~ Infer(g(k - 1)); observe x >= y }; return x }
    b ~ Bernoulli(0.25); r ~ Infer(g(b % 3)); query E(r)"""
    assert ppl.infer(text, **options).results[0].value == pytest.approx(0.25 * 0.5)
    with pytest.raises(ppl.PplError, match="DiscreteUniform"):
        ppl.infer(text.replace("k - 1", "k - 2"), **options)


def test_new_draws_are_independent_of_saved_ones(tmp_path):
    text = """
    a ~ Categorical([0.3, 0.3, 0.4]); x ~ Uniform(0, 1); observe 1 ~ Bernoulli(sigmoid([x, x, x][a]))
    b ~ Categorical([0.3, 0.3, 0.4])"""
    fit = ppl.infer(text, method="importance")
    for _ in range(2):
        fit.save(tmp_path / "model.fit")
        fit = ppl.load_posterior(tmp_path / "model.fit")
        result = fit.query("P(a == b)")
        assert result.value == pytest.approx(0.34, abs=4 * result.mcse)


def test_draws_that_are_kept_between_queries_are_independent_of_new_ones():
    text = """
    a ~ Bernoulli(0.5); x ~ Normal(0, 1); observe 1 ~ Bernoulli(sigmoid(x if a else -x))
    b ~ Bernoulli(0.5); query (a + b) % 2; query E((a + b) % 2)"""
    for result in ppl.infer(text, **SAMPLED).results:
        assert (result.mean or result.value) == pytest.approx(0.5, abs=4 * result.mcse)


def test_a_divergence_is_not_corrected_to_below_zero():
    law = 'Categorical({"a": 0.2, "b": 0.8})'
    assert ppl.infer(f"query KL({law}, {law})", **SAMPLED).results[0].value == pytest.approx(0, abs=1e-9)


def test_a_summary_allows_for_a_value_that_no_draw_had():
    (result,) = ppl.infer("b ~ Bernoulli(1e-5); query 1 + 2 * b", **SAMPLED).results
    assert result.mean == pytest.approx(1 + 2e-5, abs=3 * result.mcse)


def test_a_truncated_count_with_a_random_rate_is_bounded():
    text = """
    b ~ Bernoulli(0.5); k ~ Truncated(Poisson(1 + b), upper=2)
    w ~ Bernoulli(0.5, size=k); query E(sum(w))"""
    assert ppl.infer(text).results[0].value == pytest.approx((2 / 2.5 + 6 / 5) / 4)


def test_a_whole_mean_goes_on_as_a_fraction():
    text = "a ~ Binomial(1, 0.25); b ~ Bernoulli(0.5); query E(a | [b, a][b] != a and a) / 3"
    assert ppl.infer(text, **FRACTIONS).results[0].fraction == "1/3"


def test_an_entropy_allows_for_an_outcome_that_no_draw_had():
    (result,) = ppl.infer("b ~ Bernoulli(1e-5); query Entropy(1 + 2 * b)", **SAMPLED).results
    assert result.value == pytest.approx(stats.bernoulli(1e-5).entropy(), abs=3 * result.mcse)
    assert result.mcse > 0


def test_the_evidence_allows_for_a_failure_that_no_draw_had():
    text = "a ~ Bernoulli(0.003, size=2); observe sum(a) < 2; query LogEvidence()"
    (result,) = ppl.infer(text, **SAMPLED).results
    assert result.value == pytest.approx(math.log1p(-(0.003**2)), abs=3 * result.mcse)


def test_a_search_for_evidence_that_ends_for_want_of_time_says_so(monkeypatch):
    monkeypatch.setattr("ppl.clock.remaining", lambda: -0.1)
    text = "x ~ HalfNormal(0.74); y ~ Poisson(x); observe y % 2 == 0 and y % 4 == 1; query E(x)"
    with pytest.raises(ppl.PplError, match=r"(?s)no draw satisfied.*the time ran out"):
        ppl.infer(text, method="importance")
