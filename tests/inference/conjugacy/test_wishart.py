"""Wishart and InverseWishart updates, against a row-by-row filter of multivariate t predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ppl

X = np.array([[0.5, 0.9], [-1.1, -0.7], [0.3, 0.1], [1.6, 1.2], [-0.4, -0.9]])
SCALE, CENTRE = np.array([[2, 0.5], [0.5, 1]]), np.array([0.3, -0.2])
DATA = {"X": X, "V": SCALE, "m": CENTRE, "g": [1, 0, 1, 1, 0]}
PRIORS = {
    "covariance": "S ~ InverseWishart(6, V)",
    "precision": "Q ~ Wishart(6, inv(V)); S = inv(Q)",
}


def filtered(rows, strength, df=6, scatter=SCALE):
    """The log evidence, and the posterior's df, scatter, mean and strength."""
    log_evidence, centre = 0.0, CENTRE
    for x in rows:
        spread = (1 + 1 / strength) * scatter / (df - 1)
        log_evidence += stats.multivariate_t(centre, spread, df - 1).logpdf(x)
        scatter = scatter + np.outer(x - centre, x - centre) / (1 + 1 / strength)
        centre, strength, df = centre + (x - centre) / (strength + 1), strength + 1, df + 1
    return log_evidence, df, scatter, centre, strength


def answers(program, *queries):
    results = ppl.infer(program + "".join(f"\nquery {each}" for each in queries), DATA).results
    assert all(each.method == "conjugate" for each in results)
    return [each.value for each in results]


@pytest.mark.parametrize("prior", PRIORS)
def test_a_known_mean(prior):
    log_evidence, df, scatter, *_ = filtered(X, np.inf)
    program = f"{PRIORS[prior]}; observe X ~ MultivariateNormal(m, S)"
    found = answers(program, "LogEvidence()", "E(S)", "E(inv(S))" if prior == "covariance" else "E(Q)")
    for got, wanted in zip(found, [log_evidence, scatter / (df - 3), df * np.linalg.inv(scatter)]):
        assert_allclose(got, wanted, rtol=1e-10)


@pytest.mark.parametrize(
    "program",
    [
        "S ~ InverseWishart(6, V); mu ~ MultivariateNormal(m, S / 2); observe X ~ MultivariateNormal(mu, S)",
        "Q ~ Wishart(6, inv(V)); S = inv(Q); mu ~ MultivariateNormal(m, precision=2 * Q)\n"
        "for x in X { observe x ~ MultivariateNormal(mu, precision=Q) }",
        "S ~ InverseWishart(6, V); mu ~ MultivariateNormal(m, 0.5 * S)\n"
        "observe X[:2] + 1 ~ MultivariateNormal(mu + 1, cholesky=cholesky(S))\n"
        "observe X[2:] ~ MultivariateNormal(mu, S)",
    ],
)
def test_an_unknown_mean(program):
    log_evidence, df, scatter, centre, strength = filtered(X, 2.0)
    predicted = stats.t(df - 1, centre[0], np.sqrt((1 + 1 / strength) * scatter[0, 0] / (df - 1)))
    wanted = {
        "LogEvidence()": log_evidence,
        "E(S)": scatter / (df - 3),
        "E(mu)": centre,
        "Cov(mu)": scatter / (df - 3) / strength,
        "Cov(new)": scatter / (df - 3) * (1 + 1 / strength),
        "P(new[0] > 1)": predicted.sf(1),
    }
    for got, each in zip(answers(f"{program}\nnew ~ MultivariateNormal(mu, S)", *wanted), wanted.values()):
        assert_allclose(got, each, rtol=1e-10)


def test_a_mean_for_each_group():
    groups = np.array(DATA["g"])
    first, df, scatter, centre, _ = filtered(X[groups == 0], 2.0)
    second, df, scatter, other, _ = filtered(X[groups == 1], 2.0, df, scatter)
    program = """S ~ InverseWishart(6, V)
        mu ~ MultivariateNormal(m, S / 2, over=g)
        observe X ~ MultivariateNormal(mu[g], S)"""
    found = answers(program, "LogEvidence()", "P(S[1, 1] < 0.5)")
    assert_allclose(found, [first + second, stats.invgamma((df - 1) / 2, scale=scatter[1, 1] / 2).cdf(0.5)])
    [result] = ppl.infer(f"{program}\nquery E(mu)", DATA).results
    assert (np.abs(result.value - np.array([centre, other])) <= 5 * np.array(result.mcse or 1e-12)).all()


def test_the_wrong_way_round_is_left_to_the_sampler():
    """A Wishart covariance, weighed here by its likelihood over draws from the prior."""
    draws = stats.wishart(6, SCALE / 6).rvs(40_000, random_state=0)
    logs = -np.einsum("ni,kij,nj->k", X, np.linalg.inv(draws), X) / 2 - 2.5 * np.linalg.slogdet(draws)[1]
    program = "S ~ Wishart(6, V / 6); observe X ~ MultivariateNormal(zeros(2), S); query E(S[0, 1])"
    [result] = ppl.infer(program, DATA).results
    assert result.reliable
    assert result.value == pytest.approx(
        np.average(draws[:, 0, 1], weights=np.exp(logs)), abs=6 * result.mcse
    )
