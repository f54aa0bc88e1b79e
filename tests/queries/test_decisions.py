import pytest
from truth import close, error_of, exact, flagged

import ppl

CHAIN = "x ~ Normal(0, 1); y ~ Normal(x, 1); z ~ Normal(x + y, 1)"


def test_a_decision_shows_every_loss():
    result = ppl.infer("p ~ Beta(1, 3)").query('Decide({"risk": 10 * p, "pay": 2})')
    assert (result.value, result.losses) == ("pay", pytest.approx({"risk": 2.5, "pay": 2}))


@pytest.mark.usefixtures("without_quadrature")
def test_a_decision_within_its_error_is_flagged():
    flagged('x ~ Normal(0, 1); query Decide({"a": sin(x), "b": 0})', "Monte Carlo error")


def test_an_intervention_cuts_a_variable_from_its_causes():
    posterior = ppl.infer(CHAIN)
    assert exact(posterior, "[E(z | y == 2), E(z | do(y = 2))]") == close([3, 2])
    assert exact(posterior, "E(x | do(y = 2), z == 1)") == close(-0.5)
    assert exact(posterior, "[E(z | do(y = v, x = 1)) for v in 1..2]") == close([2, 3])


def test_an_intervention_sets_the_latest_binding_or_a_member():
    model = (
        "a ~ Bernoulli(0.5); before = a; a ~ Bernoulli(0.1); s[0] = 0; "
        "for t in 1..4 { s[t] ~ Normal(s[t - 1], 1) }"
    )
    assert exact(ppl.infer(model), "E(before + a | do(a = 1))") == close(1.5)
    assert exact(ppl.infer(model), "[E(s[4] | do(s[2] = 5)), Var(s[4] | do(s[2] = 5))]") == close([5, 2])


@pytest.mark.parametrize(
    ("condition", "words"), [("do(w = 1)", "binds"), ("do(y == 1)", "single ="), ("do(x = y)", "depend")]
)
def test_mistakes(condition, words):
    assert words in str(error_of(f"{CHAIN}; query E(z | {condition})"))


def test_conditions_belong_to_their_operator_or_their_query():
    posterior = ppl.infer("c ~ Bernoulli(0.5); x ~ Bernoulli(0.5); y = x + c")
    assert exact(posterior, "E(y | do(x = 1)) | c") == close(2)
    assert exact(posterior, "[E(y - E(y) | c), E(y - E(y) | do(x = 1))]") == close([0.5, 0.5])


def test_a_value_from_before_an_intervention_is_refused():
    assert "other side of do" in error_of(f"{CHAIN}; query [E(v | do(x = 1)) for v in [y]]").message


def test_an_intervention_may_change_how_many_queries_come_before():
    results = ppl.infer("n = 2; y = 0; for i in 1..n { y += 1; query y }; query E(y | do(n = 5))").results
    assert results[-1].value == 5
