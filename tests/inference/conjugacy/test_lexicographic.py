"""Mass outweighs density, however the model is spelt and in whatever order it is observed."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats
from truth import close, error_of, exact

import ppl

ROW = "for y in ys {{ z ~ Bernoulli(w); {} }}"
ZERO_INFLATED = [
    "observe ys ~ Mixture([w, 1 - w], [Dirac(0), Exponential(1)])",
    "z ~ Bernoulli(w, size=4); x ~ Exponential(1, size=4); observe where(z, 0, x) == ys",
    ROW.format("if z { v = 0 } else { v ~ Exponential(1) }; observe v == y"),
    ROW.format("observe y ~ (Dirac(0) if z else Exponential(1))"),
    ROW.format("if z { observe y ~ Poisson(1) } else { observe y ~ Exponential(1) }"),
    ROW.format("if z == 0 { observe y ~ Exponential(1) }; if z > 0 { observe y ~ Poisson(1) }"),
    ROW.format("if z { observe y ~ Dirac(0) } else { observe y ~ Exponential(1) }"),
    "n = 0; " + ROW.format("n = 2 * n + z; if z { observe y ~ Dirac(0) } else { observe y ~ Gamma(1, 1) }"),
]


def assert_near(posterior, query, truth):
    result = posterior.query(query)
    assert result.value == pytest.approx(truth, abs=5 * (result.mcse or 0) + 1e-12)


@pytest.mark.parametrize("method", ["auto", "importance"])
@pytest.mark.parametrize("spelling", ZERO_INFLATED)
def test_zero_inflation(spelling, method):
    posterior = ppl.infer(f"w ~ Beta(2, 1); ys = [0, 0, 1.3, 0.5]; {spelling}; query 1", method=method)
    assert_near(posterior, "E(w)", 4 / 7)


def test_many_rows_are_decided_at_once():
    ys = np.where(np.arange(20_000) % 4, 0.5, 0)
    body = "if z { observe y ~ Poisson(1) } else { observe y ~ Exponential(r) }"
    posterior = ppl.infer(f"w ~ Beta(1, 1); r ~ Gamma(1, 1); {ROW.format(body)}; query 1", data={"ys": ys})
    assert exact(posterior, "E([w, r])") == close([5001 / 20_002, 15_001 / 7501])


@pytest.mark.parametrize("seed", range(12))
def test_against_a_count_of_densities_in_every_world(seed):
    generator = np.random.default_rng(seed)
    has_mass, sds = generator.random((4, 5)) < 0.5, generator.uniform(0.5, 2, 5).round(2)
    values = generator.choice([0, 0, 0, 1], (4, 5)) * (np.arange(4) > 0)[:, None]
    chances = [0.1, 0.2, 0.3, 0.4]
    lines = [
        f"x{j} ~ Normal(0, {sds[j]}); "
        f"observe ({values[:, j].tolist()}[k] if {has_mass[:, j].astype(int).tolist()}[k] else x{j}) == 0"
        for j in generator.permutation(5)
    ]
    weights = chances * np.where(has_mass, values == 0, stats.norm(0, sds).pdf(0)).prod(axis=1)
    densities = np.where(weights > 0, (~has_mass).sum(axis=1), math.inf)
    weights *= densities == densities.min()
    posterior = ppl.infer("\n".join([f"k ~ Categorical({chances})", *lines, "query 1"]))
    assert exact(posterior, "E(k == [0, 1, 2, 3])") == close(list(weights / weights.sum()))
    assert exact(posterior, "LogEvidence()") == close(math.log(weights.sum()))


RIVALS = "if k { observe y ~ Poisson(1) } else { observe y ~ Exponential(3) }"
COIN = "k ~ Bernoulli(0.5); "


@pytest.mark.parametrize(
    ("model", "chance"),
    [
        (f"y = 0; {RIVALS}", 1),
        (f"y = [0, 1.5]; {RIVALS}", 0),
        (f"y = 0; {RIVALS}; observe not k", 0),
        ("observe [0, 1.3] ~ (Dirac(0) if k else Exponential(1))", 0),
        ("observe 1 ~ Censored(Normal(0, 1), -inf, 1 if k else 2)", 1),
        ("observe 0 ~ (Dirac(0) if k else Censored(Normal(0, 1), 0, inf))", 2 / 3),
        ("z ~ Bernoulli(0.5, size=2000); x ~ Normal(0, 1, size=2000); observe where(k and z, 0, x) == 0", 1),
        (
            "a = 2; b = 2; if k { observe a ~ Poisson(1) } else { observe b ~ Exponential(1) }",
            math.e / (math.e + 2),
        ),
        (
            "x ~ Exponential(1); c ~ Bernoulli(0.5); if k { observe (0 if c else x) == 1 }",
            1 / (1 + 2 * math.e),
        ),
        ("x ~ Exponential(1); c ~ Bernoulli(0.5); if k { observe (1 if c else x) == 1 }", 1 / 3),
        (
            "x ~ Normal(0, 1, size=3); c ~ Bernoulli(0.5, size=3); y = where(c, 0, x); "
            "if k { observe y[0] == 0 } else { observe y[1:] == 0 }",
            2 / 3,
        ),
    ],
)
def test_only_the_branches_that_observe_a_value_compete_for_it(model, chance):
    assert exact(ppl.infer(f"{COIN}{model}; query 1"), "P(k)") == close(chance)


def test_a_mass_that_continuous_evidence_rules_out_does_not_count():
    lines = ["observe x < 0", "observe (1 if x > 0 else u) == 1"]
    for order in itertools.permutations(lines):
        posterior = ppl.infer("; ".join(["x ~ Normal(0, 1); u ~ Normal(0, 1)", *order, "query 1"]))
        assert exact(posterior, "LogEvidence()") == close(math.log(stats.norm.pdf(1) / 2))


def test_data_that_the_branches_split_differently_are_refused():
    model = "y = [0, 1]; if k { observe y ~ Poisson(r) } else { observe y[0] ~ Normal(0, 1) }"
    assert "a mass in some worlds" in str(error_of(f"{COIN}r ~ Gamma(1, 1); {model}; query P(k)"))
