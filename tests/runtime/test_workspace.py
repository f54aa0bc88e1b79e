"""Steps, their undoing, and the depth to which a model is read."""

import pickle

import pytest
from scipy import stats
from truth import assert_within_errors, close, error_of, exact, flagged

import ppl
from ppl.options import Options
from ppl.runtime.drawing import predictive_draws_of
from ppl.runtime.workspace import Workspace
from ppl.syntax.parser import parse


def test_a_deeper_reading_sees_every_step():
    session = ppl.Session()
    session.run("n ~ Poisson(3)")
    session.run("observe 40 ~ Normal(n, 1)")
    weights = stats.poisson.pmf(range(200), 3) * stats.norm.pdf(40, range(200))
    assert exact(session, "E(n)") == close(weights @ range(200) / weights.sum())
    session.undo()
    assert exact(session, "E(n * (n - 1) * (n - 2))") == close(27)


def test_a_failed_step_changes_nothing():
    session = ppl.Session()
    session.run("n = 1; while sample(Bernoulli(0.5)) { n += 1 }")
    for text in ("m = 2; observe n < 0", "observe n > 1; query 1 / (n - 2)"):
        with pytest.raises(ppl.PplError):
            session.run(text)
    assert "m" not in session.names()
    assert exact(session, "E(n)") == close(2)


def test_evidence_beyond_the_first_depth():
    posterior = ppl.infer("n = 1; while sample(Bernoulli(0.5)) { n += 1 }")
    assert exact(posterior, "E(n | n > 70)") == close(72)
    assert exact(ppl.infer("n ~ Poisson(1)"), "P(n == 61 | n > 60)") == close(
        stats.poisson.pmf(61, 1) / stats.poisson.sf(60, 1)
    )


def test_a_compound_sum():
    posterior = ppl.infer("n ~ Poisson(2); s = 0; for i in 1..n { s += sample(DiscreteUniform(1, 3)) }")
    assert exact(posterior, "[E(s), Var(s)]") == close([4, 2 * 14 / 3])


def test_a_loop_over_continuous_draws_is_sampled():
    posterior = ppl.infer("s = 0; n = 0; while s < 1 { s += sample(Uniform(0, 1)); n += 1 }")
    assert_within_errors(posterior.query("E(n)"), 2.718281828)


@pytest.mark.parametrize("base", [1.99, 2])
def test_an_answer_that_does_not_settle_is_flagged(base):
    flagged(f"n ~ Geometric(0.5); query E({base}^n)", "not settled")


def test_a_loop_that_some_worlds_never_leave_is_refused():
    error = error_of("b ~ Bernoulli(0.5)\nwhile b { c = 1 }")
    assert (error.line, "never end" in error.message) == (2, True)


def test_an_error_counts_only_in_possible_worlds():
    assert exact(ppl.infer("k ~ DiscreteUniform(0, 2); observe k > 0; r = 1 / k"), "E(r)") == close(0.75)
    assert error_of("k ~ DiscreteUniform(0, 2)\nr = 1 / k\nobserve k > 0").line == 2
    assert error_of("s ~ Normal(1, 1)\nx ~ Normal(0, s)").line == 2
    assert exact(ppl.infer("s ~ Normal(0, 1); observe s > 0; x ~ Normal(3, s)"), "E(x)") == close(3)


def test_the_explanation_tells_what_ran():
    posterior = ppl.infer("x ~ Beta(2, 2); observe [1, 0, 1] ~ Bernoulli(x); query x")
    assert "x: Beta(2, 2) with 2 successes in 3 Bernoulli trials gives Beta(4, 3)" in posterior.explain()
    posterior = ppl.infer("pit ~ Bernoulli(0.2, size=100); observe pit[0] or pit[1]; query P(pit[0])")
    assert "98 of 100 discrete variables cannot affect the query" in posterior.explain()
    posterior = ppl.infer("x ~ Beta(2, 2)\nobserve 1 ~ Bernoulli(x^2)\nquery x")
    assert "line 2 is not conjugate because x is squared" in posterior.explain()


def test_readings_that_both_stop_short_are_not_believed():
    model = "b ~ Bernoulli(0.5); k ~ Poisson(2); j ~ Binomial(100, 0.01); observe (k if b else j) == 60"
    assert exact(ppl.infer(model), "P(b)") == close(1)
    posterior = ppl.infer("n = 0; while sample(Bernoulli(0.5)) { n += 1 }")
    assert exact(posterior, "log2(P(n > 60))") == close(-61)


@pytest.mark.parametrize(
    "model",
    [
        "x ~ Normal(0, 1); observe x == -1\ny ~ Poisson(x)",
        "x ~ Normal(6, 1)\ny ~ Poisson(x); observe -9 ~ Normal(x, 0.1)",
    ],
)
def test_an_error_where_only_the_posterior_goes(model):
    assert error_of(model).line == 2


def test_a_world_with_an_improper_posterior_is_refused_unless_it_is_ruled_out():
    model = "k ~ DiscreteUniform(0, 2); m ~ Flat(size=2); observe [1, 3] ~ Normal(m[(0..1) >= k], 1)"
    assert "improper" in error_of(model).message
    assert exact(ppl.infer(f"{model}; observe k == 1"), "E(m)") == close([1, 3])


def test_a_result_can_be_pickled():
    result = ppl.infer("x ~ Beta(2, 2)")["x"]
    assert pickle.loads(pickle.dumps(result)) == result


def test_an_observation_in_a_branch_is_not_silently_left_out_of_predictions():
    workspace = Workspace({"y": [1, 2]}, Options())
    workspace.run(
        parse("c ~ Bernoulli(0.5); observe y ~ Normal(0, 1); if c { observe y ~ Normal(1, 1) }", "m")
    )
    assert predictive_draws_of(workspace, 10)[1] == {}
    assert "under a random condition" in workspace.take_warnings()[0]


def test_draws_come_from_a_settled_reading():
    weights = stats.poisson.pmf(range(150), 1) * stats.norm.pdf(100, range(150))
    draws = ppl.infer("k ~ Poisson(1); observe 100 ~ Normal(k, 1)").draws(400)["k"]
    assert draws.mean() == pytest.approx(weights @ range(150) / weights.sum(), abs=4 * stats.sem(draws))
