import numpy as np
import pytest
from inference.sampling.sampled import assert_evidence, assert_mean, sampled, terms_of, used, values_of
from scipy import special, stats

from ppl.graph.traverse import draws_under
from ppl.inference.errors import NoWeightError
from ppl.inference.estimators.weights import GROUPS
from ppl.inference.sampling.sampler import sample
from ppl.options import Options


def test_weak_evidence_is_weighed_on_the_prior():
    terms = terms_of("p ~ Beta(2, 2); observe [1, 1, 0] ~ Bernoulli(p)")
    found = sample(terms, Options(ess=3000))
    assert found.draws == draws_under(terms) and found.ess >= 3000 and used(found, "draws from the prior")
    assert len(found.log_evidence) == GROUPS + 1
    assert_mean(found, found.values[0], 4 / 7)
    assert_evidence(found, special.betaln(4, 3) - special.betaln(2, 2))


def test_a_badly_scaled_regression_under_flat_priors():
    x = np.arange(1980.0, 2020.0)
    y = 3e4 * x + np.random.default_rng(0).normal(0, 1e5, 40)
    found = sampled(
        "b ~ Flat(size=2); s ~ Flat(lower=0); observe y ~ Normal(b[0] + b[1] * x, s)", {"x": x, "y": y}
    )
    (slope, _), (squares,), *_ = np.polyfit(x, y, 1, full=True)
    assert used(found, "Student t")
    assert_mean(found, values_of(found, "b")[:, 1], slope)
    assert_mean(found, values_of(found, "s") ** 2, squares / (40 - 5))


def test_modes_are_weighed_by_their_mass():
    found = sampled("x ~ Normal(0.3, 1, size=3); observe [4, 4, 4] ~ Normal(x^2, 0.01)")
    assert used(found, "8 modes")
    assert_mean(found, found.values[0][:, 0] > 0, special.expit(4 * 0.3))


def test_a_narrow_mode_beside_the_one_that_every_start_finds():
    found = sampled("x ~ Normal(0, 1000); factor log(exp(-x^2 / 2) + exp(-(x - 8)^2 * 8) * 4)")
    assert_mean(found, found.values[0] > 5, 0.5)


@pytest.mark.parametrize("broad", [3, 20])
def test_a_spike_far_from_a_broad_mode(broad):
    found = sampled(f"x ~ Normal(0, 10); factor log(pdf(Normal(-20, 0.01), x) + pdf(Normal({broad}, 1), x))")
    spike, rest = stats.norm.pdf([-20, broad], 0, np.hypot(10, [0.01, 1]))
    assert_mean(found, found.values[0] < -10, spike / (spike + rest))


def test_mass_nearer_to_an_end_than_floats_resolve():
    found = sampled("""p ~ Beta(0.05, 0.05); observe 900 ~ Binomial(900, p)
        far ~ Normal(0, 1); observe 3 ~ Normal(far, 0.01)""")
    assert_mean(found, values_of(found, "p") > 1 - 1e-14, stats.beta.cdf(1e-14, 0.05, 900.05))


def test_an_observation_bounds_its_parameter():
    found = sampled("top ~ Flat(lower=0); observe [1, 3.5, 2, 3, 1, 1] ~ Uniform(0, top)")
    assert_mean(found, found.values[0], 3.5 * 5 / 4)


def test_an_ordered_vector():
    found = sampled("x ~ Uniform(0, 1, size=6); observe x[:5] < x[1:]")
    assert_mean(found, found.values[0][:, 1], 2 / 7)
    assert_evidence(found, -np.log(720))


def test_a_constraint_that_no_prior_draw_meets():
    found = sampled("x ~ Normal(0, 1, size=2); observe sum(x) > 7")
    total = stats.truncnorm(7 / np.sqrt(2), np.inf, scale=np.sqrt(2))
    assert used(found, "annealed")
    assert_mean(found, found.values[0].sum(axis=1), total.mean())
    assert_evidence(found, stats.norm.logsf(7 / np.sqrt(2)))


def test_hidden_counts_with_a_continuous_rate():
    y = np.array([31, 22, 27, 40, 25, 29])
    found = sampled("rate ~ Gamma(2, 0.1); n ~ Poisson(rate, size=6); observe y ~ Binomial(n, 0.8)", {"y": y})
    rate = (2 + y.sum()) / (0.1 + 6 * 0.8)
    assert used(found, "annealed")
    assert_mean(found, values_of(found, "rate"), rate)
    assert_mean(found, values_of(found, "n")[:, 3], 40 + 0.2 * rate)
    assert_evidence(
        found, stats.nbinom.logpmf(y.sum(), 2, 0.1 / 4.9) + stats.multinomial.logpmf(y, y.sum(), [1 / 6] * 6)
    )


def test_outcomes_tied_by_their_sum():
    found = sampled("n ~ Poisson([1, 2, 3]); observe sum(n) == 40")
    assert_mean(found, found.values[0][:, 1], 40 / 3)
    assert_evidence(found, stats.poisson.logpmf(40, 6))


def test_a_network_under_unlikely_evidence():
    found = sampled("""a ~ Bernoulli(1e-4); b ~ Bernoulli(6e-5); relay ~ Bernoulli(1 if a or b else 0)
        alarm ~ Bernoulli(0.9 if relay else 1e-9); observe alarm""")
    neither = (1 - 1e-4) * (1 - 6e-5)
    evidence = 0.9 * (1 - neither) + 1e-9 * neither
    assert values_of(found, "alarm").all()
    assert_mean(found, values_of(found, "a"), 0.9 * 1e-4 / evidence)
    assert_evidence(found, np.log(evidence))


def test_a_rare_outcome_that_leaves_no_trace_in_the_weights():
    found = sampled("fault ~ Bernoulli(1e-7); observe 5.7 ~ Normal(5.7 * fault, 1)")
    assert_mean(found, found.values[0], special.expit(special.logit(1e-7) + 5.7**2 / 2))


def test_overflow_gives_no_weight():
    found = sampled("r ~ Normal(0, 1000); observe [400, 420] ~ Poisson(exp(r) * exp(r) / exp(r))")
    assert_mean(found, found.values[0], special.digamma(820) - np.log(2))


@pytest.mark.parametrize(
    "model",
    [
        "x ~ Beta(2, 2); observe x^2 > 2 + sin(x)",
        "x ~ Poisson(3); observe x * x == 2",
        "x ~ Bernoulli(0.3); observe x; observe not x",
    ],
)
def test_impossible_evidence(model):
    with pytest.raises(NoWeightError):
        sampled(model)


@pytest.mark.parametrize(
    ("model", "culprit"),
    [
        ("t ~ Flat(); observe [1, 1, 1] ~ Bernoulli(logit=t)", "t"),
        ("t ~ Flat(); k ~ Bernoulli(0.5); observe 1 ~ Bernoulli(logit=t + k)", "t"),
        ("b ~ Flat(size=2); observe [0, 0, 1, 1] ~ Bernoulli(logit=b[0] + b[1] * x)", "b"),
        (
            "b ~ Flat(size=3); observe [0, 1, 0, 1] ~ Bernoulli(logit=b[0] + b[1] * x + b[2] * (2 * x + 1))",
            "b",
        ),
        ("m ~ Flat(); s ~ Flat(lower=0); observe [1, 2] ~ Normal(m, s)", "s"),
        ("m ~ Flat(); s ~ Flat(lower=0); observe [2, 2, 2, 2] ~ Normal(m, s)", "s"),
        ("m ~ Normal(0, 1); s ~ HalfNormal(1); observe [0.7, 0.7, 0.7] ~ Normal(m, s)", "s"),
        ("s ~ HalfNormal(1); observe [0, 0] ~ Normal(0, s)", "s"),
        ("l ~ Flat(); e ~ Normal(0, exp(l), size=4); observe 9 * x ~ Normal(e, 10)", "l"),
        ("l ~ Flat(); observe 9 * x ~ Normal(0, sqrt(100 + exp(l)^2))", "l"),
        ("l ~ Flat(); observe 40 * x ~ Normal(0, 10 + 1 / sqrt(10^(-4 * l)))", "l"),
    ],
)
def test_an_improper_posterior_is_flagged(model, culprit):
    (problem,) = sampled(model, {"x": np.arange(4.0)}).problems
    assert "appears improper" in problem and f"`{culprit}`" in problem


def test_a_far_wall_is_not_taken_for_overflow():
    found = sampled("m ~ Flat(); observe m * m < 1000^2; observe 1 ~ Bernoulli(logit=m)")
    assert_mean(found, found.values[0], 500)


def test_a_heavy_tail_is_not_taken_for_an_improper_one():
    found = sampled("m ~ Flat(); observe 3 ~ Cauchy(m, 1)")
    assert_mean(found, found.values[0] > 4, 0.25)


@pytest.mark.parametrize(
    "model",
    [
        "x ~ Normal(0, 1); observe 1 ~ Normal(x, 1)",
        "x ~ Normal(0, 1); observe 9 ~ Normal(x, 0.1)",
        "n ~ Poisson(3); observe 45 ~ Normal(n, 1.5)",
    ],
)
def test_running_out_of_time_is_flagged(model):
    found = sampled(model, ess=10**9, max_time=1e-6)
    assert "--max-time" in found.problems[0]
    assert found.weights.sum() == pytest.approx(1)
