"""Quadrature agrees with the sampler on generated programs with two continuous draws."""

import os
import random
import warnings

import pytest

import ppl

SEEDS = range(int(os.environ.get("PPL_INTEGRALS", "6")))
TOWERS = {"E": "E(E({0}, given={1}))", "Var": "Var(E({0}, given={1})) + E(Var({0}, given={1}))"}
PRIORS = [
    "Normal({c}, {s})", "Uniform({c}, {c} + {s})", "Exponential({s})", "Gamma({s}, 2)", "Beta({s}, 1.5)",
    "Laplace({c}, {s})", "Logistic({c}, {s})", "LogNormal(0, 0.5)", "StudentT(4, {c}, {s})",
    "HalfNormal({s})", "Weibull(1 + {s}, 1)", "Truncated(Normal({c}, {s}), lower=0)",
]  # fmt: skip
FORMS = [
    "({a} + {b})", "({a} - {b})", "({a} * {b})", "max({a}, {b})", "min({a}, {b})", "abs({a})", "tanh({a})",
    "({a})^2", "({a} if {b} > {c} else {c})", "({a} if coin else {b})", "sqrt(1 + ({a})^2)",
]  # fmt: skip
EVIDENCE = [
    "", "", "observe {c} ~ Normal({a}, 1 + {s})", "observe 1 ~ Bernoulli(sigmoid({a}))",
    "observe {c} ~ Laplace({a}, {s})", "observe {a} > x - 1 or y > 0.5",
    "observe 2 ~ Poisson(0.1 + abs({a}))",
]  # fmt: skip
QUERIES = [
    "P({a} < {b} + {c})", "E(tanh({a}))", "P({a} > {c} and {b} < 1 + {s})", "E(min(abs({a}), {s}))",
    "SD(tanh({a}))", "Cov(tanh({a}), tanh(y))", "Quantile(x + {s} * y, 0.3)", "P(child > {c})", "E(child)",
    "P(child > x | coin)", "P(x > {c} or (y < {s} and coin))",
]  # fmt: skip


def generated(seed):
    rng = random.Random(seed)

    def filled(template, depth=0):
        a, b = (filled(rng.choice(FORMS), depth - 1) if depth else name for name in rng.sample("xy", 2))
        return template.format(a=a, b=b, c=round(rng.uniform(-1, 1), 2), s=round(rng.uniform(0.4, 2), 2))

    second = rng.choice([*PRIORS, "Normal(x, {s})", "Uniform(x, x + {s})", "Exponential(1 + abs(x))"])
    draws = f"coin ~ Bernoulli(0.3)\nx ~ {filled(rng.choice(PRIORS))}\ny ~ {filled(second)}"
    draws += "\nchild ~ Normal(tanh(x), 1)" + rng.choice(["", "\nobserve 0.5 ~ Normal(child, 1)"])
    return (
        f"{draws}\n{filled(rng.choice(EVIDENCE), 1)}\nquery {filled(rng.choice(QUERIES), rng.choice([1, 2]))}"
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_quadrature_agrees_with_the_sampler(seed):
    program = generated(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ppl.PplWarning)
        (found,) = ppl.infer(program).results
        (sampled,) = ppl.infer(program, method="importance", ess=20_000, seed=seed).results
    assert found.method != "importance" or seed >= 6, program
    errors = sum(each.mcse or 0 for each in (found, sampled))
    assert found.value == pytest.approx(sampled.value, abs=4.5 * errors + 3 / 20_000), program


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_given_obeys_the_tower_rule(seed):
    rng = random.Random(seed)
    model = f"x ~ {rng.choice(PRIORS)}\n{rng.choice(EVIDENCE[:5])}\n".format(
        a="x", c=round(rng.uniform(-1, 1), 2), s=round(rng.uniform(0.4, 2), 2)
    )
    operator, value = rng.choice(list(TOWERS)), rng.choice(["tanh(x)", "x > 0.5", "min(abs(x), 1)"])
    tower = TOWERS[operator].format(value, "reading")
    model += "reading ~ " + rng.choice(["Normal(x, 1)", "Logistic(tanh(x), 0.5)", "Exponential(1 + abs(x))"])
    posterior = ppl.infer(model)
    plain, nested = posterior.query(f"{operator}({value})"), posterior.query(tower)
    errors = sum(each.mcse or 0 for each in (plain, nested))
    assert nested.value == pytest.approx(plain.value, rel=2e-8, abs=4.5 * errors), f"{model}\n{tower}"
