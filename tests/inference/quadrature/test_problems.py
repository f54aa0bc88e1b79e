"""Problems of a first course, each held to SciPy or to its textbook answer, without a sampler."""

import math

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats
from truth import integral

import ppl

UV = "u ~ Uniform(0, 1); v ~ Uniform(0, 1);"
XY = "x ~ Normal(0, 1); y ~ Normal(0, 1);"
N = stats.norm()
LIGHTS = [-1.2, 0.4, 0.9, 7.5]
LIVES = [3.1, 4.7, 2.2, 6.0, 5.1]


def posterior_mean(weight, lower, upper, value=lambda x: x):
    return integral(lambda x: value(x) * weight(x), lower, upper) / integral(weight, lower, upper)


def lighthouse(m):
    return stats.norm.pdf(m, 0, 10) / np.prod(1 + (np.array(LIGHTS) - m) ** 2)


def lighthouse_quantile(level):
    whole = integral(lighthouse, -80, 80)
    return optimize.brentq(lambda c: integral(lighthouse, -80, c) / whole - level, -9, 9, xtol=1e-13)


def weibull_shape():
    k, s = np.meshgrid(np.exp(np.linspace(-6, 4, 700)), np.exp(np.linspace(-6, 8, 1400)))
    with np.errstate(all="ignore"):
        logs = sum(np.log(k) + k * np.log(t / s) - (t / s) ** k for t in LIVES)
    weights = np.exp(logs) * k**2 * np.exp(-k) * N.pdf(np.log(s) - 1)
    return (k * weights).sum() / weights.sum()


def best_of(counts):
    arms = [stats.beta(1 + k, 21 - k) for k in counts]
    rivals = [[other for other in arms if other is not arm] for arm in arms]
    return [
        integral(lambda p, a=arm, r=others: a.pdf(p) * math.prod(each.cdf(p) for each in r), 0, 1)
        for arm, others in zip(arms, rivals)
    ]


PROBLEMS = {
    "quarter circle": (UV + "query P(u^2 + v^2 < 1)", lambda: math.pi / 4),
    "product of uniforms": (UV + "query P(u * v < 0.3)", lambda: 0.3 - 0.3 * math.log(0.3)),
    "density of a product": (UV + "query Density(u * v, 0.3)", lambda: -math.log(0.3)),
    "median of a product": (UV + "query Median(u * v)", lambda: math.exp(-stats.gamma(2).median())),
    "real roots": (UV + "w ~ Uniform(0, 1); query P(v^2 > 4 * u * w)", lambda: 5 / 36 + math.log(2) / 6),
    "distance from a corner": (UV + "query E(sqrt(u^2 + v^2))", lambda: (2**0.5 + math.asinh(1)) / 3),
    "nearest whole ratio": (UV + "query P(round(u / v) == 1)", lambda: 3 / 4 - 1 / 3),
    "stick broken twice": (
        "u ~ Uniform(0, 1); v ~ Uniform(0, u); query E(u | v < 0.25)",
        lambda: 7 / 8 / (1 + math.log(4)),
    ),
    "longer over shorter": (UV + "query E(min(u, 1 - u) / max(u, 1 - u))", lambda: 2 * math.log(2) - 1),
    "correlation of the extremes": (UV + "query Corr(min(u, v), max(u, v))", lambda: 0.5),
    "dart": (XY + "query E(sqrt(x^2 + y^2))", lambda: math.sqrt(math.pi / 2)),
    "dart in the bull": (XY + "query P(x^2 + y^2 < 1)", lambda: 1 - math.exp(-0.5)),
    "the greater of two": (
        XY + "query E(x | x > y, y > 0)",
        lambda: 8 * integral(lambda x: x * N.pdf(x) * (N.cdf(x) - 0.5), 0, 12),
    ),
    "density of a cubic": (XY + "query Density(x^3 + x, 2)", lambda: N.pdf(1) / 4),
    "call option": (
        "s ~ LogNormal(log(100) - 0.02, 0.2); query E(max(s - 110, 0))",
        lambda: integral(
            lambda s: (s - 110) * stats.lognorm.pdf(s, 0.2, 0, 100 * math.exp(-0.02)), 110, 2000
        ),
    ),
    "deductible and cap": (
        "x ~ Gamma(2, 0.01); query SD(min(max(x - 100, 0), 400))",
        lambda: math.sqrt(
            integral(lambda t: 2 * t * stats.gamma.sf(t + 100, 2, scale=100), 0, 400)
            - integral(lambda t: stats.gamma.sf(t + 100, 2, scale=100), 0, 400) ** 2
        ),
    ),
    "two stages": (
        "a ~ Exponential(1); b ~ Exponential(3); query P(a + b > 2)",
        lambda: 1.5 * math.exp(-2) - 0.5 * math.exp(-6),
    ),
    "first of three": (
        "t ~ Exponential([1, 2, 3]); query P(t[0] < t[1] < t[2])",
        lambda: 1 / 6 * 2 / 5,
    ),
    "uplift": (
        "a ~ Beta(13, 89); b ~ Beta(21, 81); query E(max(a - b, 0))",
        lambda: integral(lambda t: stats.beta.sf(t, 13, 89) * stats.beta.cdf(t, 21, 81), 0, 1),
    ),
    "best of five arms": (
        "p ~ Beta(1, 1, size=5); observe [8, 11, 9, 12, 7] ~ Binomial(20, p); query P(argmax(p) == 1)",
        lambda: best_of([8, 11, 9, 12, 7])[1],
    ),
    "election": (
        "p ~ Dirichlet([48, 42, 13]); query P(p[0] > p[1])",
        lambda: stats.beta.sf(0.5, 48, 42),
    ),
    "lighthouse": (
        f"m ~ Normal(0, 10); observe {LIGHTS} ~ Cauchy(m, 1); query Interval(m)",
        lambda: [lighthouse_quantile(0.025), lighthouse_quantile(0.975)],
    ),
    "imperfect test": (
        "p ~ Beta(1, 1); observe 12 ~ Binomial(100, 0.9 * p + 0.05 * (1 - p)); query E(p)",
        lambda: posterior_mean(lambda p: stats.binom.pmf(12, 100, 0.05 + 0.85 * p), 0, 1),
    ),
    "lifetimes of unknown shape": (
        f"k ~ Gamma(2, 1); s ~ LogNormal(1, 1); observe {LIVES} ~ Weibull(k, s); query E(k)",
        weibull_shape,
    ),
    "next count": (
        "r ~ LogNormal(0, 1); observe [2, 4] ~ Poisson(r); n ~ Poisson(r); query P(n == 0)",
        lambda: posterior_mean(
            lambda r: stats.lognorm.pdf(r, 1) * r**6 * np.exp(-2 * r), 0, 60, lambda r: np.exp(-r)
        ),
    ),
    "which model": (
        "fair ~ Bernoulli(0.5); z ~ Normal(0, 1); observe 15 ~ Binomial(20, 0.5 if fair else sigmoid(z));"
        "query P(fair)",
        lambda: (
            1
            / (
                1
                + 2**20
                * integral(lambda z: N.pdf(z) * special.expit(z) ** 15 * special.expit(-z) ** 5, -12, 12)
            )
        ),
    ),
    "regression to the mean": (
        "skill ~ Normal(100, 15); a ~ Normal(skill, 5); b ~ Normal(skill, 5); query P(b > 130 | a > 130)",
        lambda: (
            integral(lambda s: stats.norm.pdf(s, 100, 15) * N.sf((130 - s) / 5) ** 2, 50, 260)
            / N.sf(30 / math.hypot(15, 5))
        ),
    ),
    "rounded reading": (
        "m ~ Normal(0, 3); x ~ Normal(m, 1); observe round(x) == 2; query E(m)",
        lambda: posterior_mean(lambda m: N.pdf(m / 3) * (N.cdf(2.5 - m) - N.cdf(1.5 - m)), -12, 15),
    ),
    "a random number of stages": (
        "n ~ DiscreteUniform(1, 3); t ~ Gamma(n, 1); w ~ Uniform(0, 4); query P(t < w)",
        lambda: np.mean([integral(stats.gamma(n).cdf, 0, 4) / 4 for n in (1, 2, 3)]),
    ),
    "mixture with unknown labels": (
        "m ~ Logistic(0, 2); bad ~ Bernoulli(0.1, size=12);"
        "observe [1, 2, 1, 3, 2, 9, 1, 2, 2, 0, 1, 2] ~ Normal(m, 1 + 4 * bad); query E(m)",
        lambda: posterior_mean(
            lambda m: (
                stats.logistic.pdf(m, 0, 2)
                * np.prod(
                    [
                        0.9 * N.pdf(y - m) + 0.02 * N.pdf((y - m) / 5)
                        for y in (1, 2, 1, 3, 2, 9, 1, 2, 2, 0, 1, 2)
                    ]
                )
            ),
            -10,
            12,
        ),
    ),
    "bus and walk": (
        "wait ~ Uniform(0, 10); ride ~ Gamma(9, 0.5); query Quantile(wait + ride, 0.9)",
        lambda: optimize.brentq(
            lambda c: integrate.quad(stats.gamma(9, scale=2).cdf, c - 10, c)[0] / 10 - 0.9, 10, 90, xtol=1e-12
        ),
    ),
}


@pytest.mark.parametrize(("program", "truth"), PROBLEMS.values(), ids=PROBLEMS)
def test_problem(program, truth):
    (result,) = ppl.infer(program.replace(";", "\n")).results
    assert result.method != "importance"
    assert result.value == pytest.approx(truth(), rel=1e-8, abs=0)


def test_an_even_function_is_observed_through_both_of_its_roots():
    posterior = ppl.infer("x ~ Normal(1, 2); observe 3 * (x - 0.5)^2 + 1 == 13")
    above, below = stats.norm.pdf([2.5, -1.5], 1, 2)
    assert posterior.query("P(x > 0)").value == pytest.approx(above / (above + below), rel=1e-12)
    assert posterior.query("LogEvidence()").value == pytest.approx(math.log((above + below) / 12), rel=1e-12)


@pytest.mark.parametrize("power", [2, 3])
def test_a_reading_where_its_density_is_infinite_is_refused(power):
    """It would outweigh every other cause, so it must not be given no weight."""
    model = f"k ~ Bernoulli(0.5); x ~ Normal(0, 1); observe (x^{power} if k else x) == 0; query P(k)"
    with pytest.raises(ppl.PplError, match="no density"):
        ppl.infer(model)


def test_an_atom_outweighs_an_infinite_density():
    model = "k ~ Bernoulli(0.5); x ~ Normal(0, 1); observe (x^2 if k else 0) == 0; query P(k)"
    assert ppl.infer(model).results[0].value == 0
