import math

import pytest
from scipy import stats
from truth import close, error_of, exact, integral

import ppl


def test_an_affine_equality_weighs_by_the_density_of_its_expression():
    posterior = ppl.infer("a ~ Normal(0, 1); b ~ Normal(1, 2); observe 3 * a - 2 * b == 1")
    assert exact(posterior, "LogEvidence()") == close(stats.norm(-2, 5).logpdf(1))
    assert exact(posterior, "[E(a), Var(a), Corr(a, b)]") == close([9 / 25, 16 / 25, 1])
    assert exact(posterior, "E(a | 6 * a - 4 * b == 2)") == close(9 / 25)


def test_an_array_of_equalities_is_an_observation():
    noisy = ppl.infer("m ~ Normal(0, 1); e ~ Normal(0, 2, size=3); observe m + e == [1, 2, 4]")
    plain = ppl.infer("m ~ Normal(0, 1); observe [1, 2, 4] ~ Normal(m, 2)")
    assert exact(noisy, "[E(m), LogEvidence()]") == close(exact(plain, "[E(m), LogEvidence()]"))


def test_an_equality_in_a_branch_weighs_that_branch():
    posterior = ppl.infer("c ~ Bernoulli(0.5); x ~ Exponential(1); if c { observe x == 2 }")
    chance = math.exp(-2) / (1 + math.exp(-2))
    assert exact(posterior, "[P(c), E(x)]") == close([chance, 1 + chance])


def test_mass_wins_only_where_the_evidence_leaves_it():
    model = "c ~ Bernoulli(0.3); x ~ Normal(0, 1); y = 1 if c else x"
    assert exact(ppl.infer(model), "P(c | y == 1)") == 1
    assert exact(ppl.infer(model), "LogEvidence(| y == 1, not c)") == close(math.log(0.7 * stats.norm.pdf(1)))


@pytest.mark.parametrize(
    "evidence",
    ["sin(x) == 0.5", "x * y == 1", "exp(x) == exp(y)", "x == 1 or x == 2", "x * u == 1"],
)
def test_other_equalities_are_refused(evidence):
    error = error_of(f"x ~ Normal(0, 1); y ~ Normal(0, 1); u ~ Uniform(0, 1)\nobserve {evidence}", max_time=2)
    assert error.line == 2
    assert "~ Normal(" in error.hint


@pytest.mark.parametrize(
    ("condition", "lower", "upper"),
    [
        ("x > 2", 2, 60),
        ("1 < x <= 2", 1, 2),
        ("5 - 2 * x > 1", 0, 2),
        ("1 / x > 2", 0, 0.5),
        ("not sqrt(x) < 2", 4, 60),
    ],
)
def test_an_interval_truncates(condition, lower, upper):
    posterior = ppl.infer(f"x ~ Gamma(3, 2); observe {condition}")
    law = stats.gamma(3, scale=0.5)
    mass = law.sf(lower) - law.sf(upper)
    assert exact(posterior, "LogEvidence()") == close(math.log(mass))
    assert exact(posterior, "E(x)") == close(integral(lambda x: x * law.pdf(x), lower, upper) / mass)


def test_a_bound_on_a_combination_of_gaussians():
    posterior = ppl.infer("a ~ Normal(0, 1); b ~ Normal(a, 1); observe 0 < a + b < 3")
    total = stats.truncnorm(0, 3 / 5**0.5, scale=5**0.5)
    assert exact(posterior, "Median(a + b)") == close(total.median())
    assert exact(posterior, "[E(a), Var(a)]") == close([0.4 * total.mean(), 0.2 + 0.16 * total.var()])


@pytest.mark.parametrize(
    ("model", "law"),
    [
        (
            "t ~ Gamma(3, 2); m ~ Normal(0, precision=t); x ~ Normal(m, precision=t / 2)",
            stats.t(6, 0, 2**0.5),
        ),
        ("t ~ Gamma(3, 2); x ~ Exponential(t)", stats.lomax(3, scale=2)),
        ("p ~ Dirichlet([1, 2, 3]); x = p[1]", stats.beta(2, 4)),
        ("v ~ InverseGamma(3, 1); x = sqrt(v)", stats.gengamma(3, -2)),
    ],
)
def test_an_interval_on_a_marginal(model, law):
    posterior = ppl.infer(f"{model}; observe 0.3 < x < 0.9")
    mass = law.cdf(0.9) - law.cdf(0.3)
    assert exact(posterior, "LogEvidence()") == close(math.log(mass))
    assert exact(posterior, "E(x)") == close(integral(lambda x: x * law.pdf(x), 0.3, 0.9) / mass)
    assert exact(posterior, "Median(x)") == close(law.ppf(law.cdf(0.3) + mass / 2))


def test_absolute_values_and_rising_functions():
    posterior, law = ppl.infer("x ~ Normal(1, 2)"), stats.norm(1, 2)
    assert exact(posterior, "[P(abs(x) > 30), P(x^2 < 4)]") == close(
        [law.sf(30) + law.cdf(-30), law.cdf(2) - law.cdf(-2)]
    )
    assert exact(posterior, "P(sigmoid(x) > 0.75)") == close(law.sf(math.log(3)))
    assert exact(posterior, "E(x | abs(x - 3) < 2)") == close(stats.truncnorm(0, 2, 1, 2).mean())


def test_a_point_mass_under_a_maximum_or_a_spike():
    assert exact(ppl.infer("x ~ Normal(0, 1)"), "E(x | max(x, 0) == 0)") == close(-stats.halfnorm.mean())
    assert exact(ppl.infer("e ~ Mixture([0.5, 0.5], [Dirac(0), Normal(2, 1)])"), "E(e | e != 0)") == close(2)


def test_a_gap_in_a_vector_is_integrated_out():
    model = "m ~ Normal(0, 1, size=2); observe [2, missing] ~ MultivariateNormal(m, [[1, 0.5], [0.5, 1]])"
    with pytest.warns(ppl.PplWarning, match="missing"):
        assert exact(ppl.infer(model), "E(m)") == close([1, 0])


@pytest.mark.parametrize(
    ("y", "first", "second"),
    [("2 * a if c else a", 2, 1), ("a + b if c else b", 2**0.5, 1), ("v[0] - v[1] if c else 3 * v[1]", 1, 3)],
)
def test_an_affine_equality_under_a_choice(y, first, second):
    model = "a ~ Normal(0, 1); b ~ Normal(0, 1); v ~ MultivariateNormal([0, 0], [[1, 0.5], [0.5, 1]])"
    posterior = ppl.infer(f"c ~ Bernoulli(0.5); {model}; y = {y}; observe y == 1")
    densities = stats.norm.pdf(1, 0, [first, second])
    assert exact(posterior, "[P(c), E(y)]") == close([densities[0] / densities.sum(), 1])
    assert exact(posterior, "LogEvidence()") == close(math.log(densities.mean()))


def test_a_value_that_was_fixed_in_some_worlds_is_no_point_mass():
    model = "x ~ Normal(0, 1); b ~ Bernoulli(0.5); if b { observe x == 1 }; observe x == 1"
    assert "observed already" in error_of(model).message


def test_round_off_does_not_part_a_solved_value_from_itself():
    assert exact(ppl.infer("x ~ Normal(0, 1); observe 3 * x == 0.3"), "[P(x == 0.1), P(x < 0.1)]") == [1, 0]
