import pytest
from scipy import optimize, stats
from truth import assert_within_errors, close, error_of, exact, flagged

import ppl


def shortest(law, mass):
    tail = optimize.brentq(
        lambda p: law.pdf(law.ppf(p)) - law.pdf(law.ppf(p + mass)), 1e-12, 1 - mass - 1e-12, xtol=1e-15
    )
    return law.ppf([tail, tail + mass])


def test_closed_forms():
    posterior = ppl.infer('x ~ Gamma([3, 5], 1); c ~ Categorical({"a": 0.3, "b": 0.7})')
    assert exact(posterior, "Mode(x)") == close([2, 4])
    assert exact(posterior, "Mode(c)") == "b"
    assert exact(posterior, "Mode(Poisson(3.5))") == 3
    assert exact(posterior, "HDI(x, mass=0.9)") == close([shortest(stats.gamma(a), 0.9) for a in (3, 5)])
    assert exact(posterior, "HDI(Beta(3, 1))") == close([0.05 ** (1 / 3), 1])
    assert exact(posterior, "HDI(Categorical([0.2, 0.05, 0.3, 0.35, 0.1]), mass=0.6)") == [2, 3]


def test_a_mode_is_marginal():
    posterior = ppl.infer("(a, b) ~ Categorical({(0, 0): 0.4, (1, 1): 0.3, (1, 2): 0.3})")
    assert exact(posterior, "Mode([a, b])") == [1, 0]


def test_a_mixtures_interval_lies_in_its_heavy_part():
    posterior = ppl.infer("c ~ Bernoulli(0.8); x ~ Normal(50 * c, 1)")
    assert exact(posterior, "HDI(x, mass=0.4)") == close(stats.norm.interval(0.5, 50))


@pytest.mark.parametrize("seed", range(3))
def test_sampled_ones_lie_within_their_errors(seed):
    posterior = ppl.infer("x ~ Gamma(3, 1); e ~ Exponential(1)", method="importance", seed=seed)
    assert_within_errors(posterior.query("Mode(x)"), 2)
    assert_within_errors(posterior.query("Mode(e)"), 0)
    assert_within_errors(posterior.query("HDI(x)"), shortest(stats.gamma(3), 0.95))


@pytest.mark.parametrize("model", ["x ~ Uniform(0, 1)", "c ~ Bernoulli(0.5); x ~ Normal(9 * c, 1)"])
def test_no_single_peak_is_flagged(model):
    flagged(f"{model}; query Mode(x)", "no single", method="importance")


def test_a_programs_own_names_win():
    assert exact(ppl.infer("def Mode(x) { return x + 1 }; HDI = 3"), "Mode(HDI)") == 4


def test_a_bad_mass_is_an_error():
    assert "between 0 and 1" in error_of("query HDI(Normal(0, 1), mass=95)").message


def test_a_sampled_density_is_never_negative():
    result = flagged("x ~ Uniform(0, 1); query Density(x, 1.04)", "edge", method="importance")
    assert result.value >= 0


@pytest.mark.parametrize("noise", ["0", "sample(Uniform(0, 0.1))"])
def test_the_error_of_an_interval_spans_a_rival_that_the_draws_cannot_rule_out(noise):
    text = f"b ~ Bernoulli(0.5); query HDI(10 * b + {noise}, mass=0.4)"
    (result,) = ppl.infer(text, method="importance", seed=1).results
    assert result.mcse == pytest.approx([5, 5], rel=0.2)


def test_of_equally_short_sampled_intervals_the_fullest_is_chosen():
    text = "k ~ Categorical([0.2, 0.45, 0.35]); query HDI(k, mass=0.6)"
    assert ppl.infer(text, method="importance").results[0].value == [1, 2]


def test_a_sampled_interval_keeps_an_infinite_end():
    text = "b ~ Bernoulli(0.3); u ~ Uniform(0, 1); query HDI(log(b * u))"
    assert ppl.infer(text, method="importance").results[0].value[0] == float("-inf")
