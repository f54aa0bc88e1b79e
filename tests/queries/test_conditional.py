import numpy as np
import pytest
from scipy import stats
from truth import assert_within_errors, close, error_of, exact, flagged, integral

import ppl

CHAIN = 'y ~ Bernoulli(0.25); x ~ Bernoulli(0.9 if y else 0.2); z ~ Categorical({"a": 0.3, "b": 0.7})'
SURVEY = "profit ~ Normal(10, 30); survey ~ Normal(profit, 20)"
COIN = "p ~ Beta(2, 2); k ~ Binomial(3, p)"


def test_by_itself_it_is_a_table():
    posterior = ppl.infer(CHAIN)
    assert exact(posterior, "E(x, given=y)") == pytest.approx({False: 0.2, True: 0.9})
    assert exact(posterior, "SD(x, given=y)") == pytest.approx({False: 0.4, True: 0.3})
    assert exact(posterior, "Quantile(x, 0.5, given=y)") == {False: 0, True: 1}
    assert exact(posterior, "P(x, given=(y, z))")[True, "b"] == close(0.9)
    assert exact(posterior, 'Decide({"go": 1 - x, "stay": x}, given=y)') == {False: "stay", True: "go"}


def test_a_named_one_is_a_random_variable():
    results = ppl.infer(f"{CHAIN}; query g = E(x, given=y); query Var(g)", fractions=True).results
    assert results[1].fraction == "147/1600"  # 0.25 * 0.75 * 0.7^2


def test_an_infinite_support():
    posterior = ppl.infer("r ~ Gamma(2, 1); k ~ Poisson(r)")
    assert exact(posterior, "Var(E(r, given=k))") == close(stats.nbinom.var(2, 0.5) / 4)


def test_an_intervention_inside_is_a_function_of_the_value_outside():
    model = "u ~ Bernoulli(0.3); t ~ Bernoulli(0.9 if u else 0.1); y ~ Normal(t * (1 + 2 * u), 1)"
    effect = "E(y | do(t = 1), given=u) - E(y | do(t = 0), given=u)"
    assert exact(ppl.infer(model), f"E({effect} | t == 1)") == close(1 + 2 * 0.27 / 0.34)


@pytest.mark.parametrize("inner", ["E(x | y == true, given=y)", "E(profit | survey > 0, given=survey)"])
def test_a_value_that_the_conditions_rule_out_is_an_error(inner):
    assert "rule out" in error_of(f"{CHAIN}; {SURVEY}; query E({inner})").message


def test_a_gaussian_signal():
    posterior, within = ppl.infer(SURVEY), 900 * 400 / 1300
    assert exact(posterior, "Var(profit, given=survey)") == close(within)
    assert exact(posterior, "Var(E(profit, given=profit + survey))") == close(1800**2 / 4000)
    assert exact(posterior, "E(Quantile(profit, 0.9, given=survey))") == close(
        stats.norm.ppf(0.9, 10, within**0.5)
    )
    invests = posterior.query('P(Decide({"in": profit, "out": 0}, given=survey, maximize=true) == "in")')
    assert invests.value == close(stats.norm.sf(0, 10, (900 - within) ** 0.5))


def test_a_class_given_a_continuous_reading():
    def both(y):
        one, other = 0.3 * stats.norm.pdf(y, 2), 0.7 * stats.norm.pdf(y)
        return one * other / (one + other)

    posterior = ppl.infer("z ~ Bernoulli(0.3); y ~ Normal(2 * z, 1)")
    assert posterior.query("E(Var(z, given=y))").value == close(integral(both, -12, 14))


def test_a_value_with_point_masses_and_a_density_is_refused():
    assert "continuous" in error_of(f"{SURVEY}; query E(profit, given=max(survey, 0))").message


def test_sampled_rows_pass_their_errors_on():
    posterior, means = ppl.infer(COIN, method="importance", seed=1), (2 + np.arange(4)) / 7
    table = posterior.query("E(p, given=k)")
    assert all(abs(table.value[k] - means[k]) < 4.5 * table.mcse[k] for k in range(4))
    spread = stats.betabinom.pmf(range(4), 3, 2, 2) @ (means - 0.5) ** 2
    assert_within_errors(posterior.query("Var(E(p, given=k))"), spread)
    assert posterior.query(f"P(E(p, given=k) > {table.value[2]})").mcse > 0.1  # it hangs on that row's error
    flagged(f"{COIN}; query 2 * E(p, given=k)", "Monte Carlo error", method="importance")


def test_conditional_information():
    posterior = ppl.infer(f"{CHAIN}; a ~ Normal(0, 1); b ~ Normal(0, 1); c ~ Normal(a + b, 1)")
    entropies = stats.bernoulli.entropy([0.9, 0.2])
    assert exact(posterior, "Entropy(x, given=y)") == close(entropies @ [0.25, 0.75])
    assert exact(posterior, "MutualInfo(a, b, given=c)") == close(-np.log(1 - 0.5**2) / 2)
