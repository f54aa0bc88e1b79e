"""Integrands that a quadrature rule can get wrong without noticing. Each must be right, or declined."""

import math

import numpy as np
import pytest
from scipy import special, stats
from truth import integral

import ppl
from ppl.inference.quadrature import affordability

Z = "z ~ Normal(0, 1);"
U = "u ~ Uniform(0, 1); v ~ Uniform(0, 1);"
NORMAL = stats.norm()


def by_quadrature(program):
    """None if it declines, since `exact` has no sampler to fall back on."""
    try:
        result = ppl.infer(program.replace(";", "\n"), method="exact").results[-1]
    except ppl.PplError as error:
        assert "no exact answer" in str(error) or "improper" in str(error)
        return None
    assert result.reliable
    return result


def two_modes(sd):
    """The mean of z ~ Normal(1, 2), given that z^2 was read as 9 with this error."""
    masses = [
        [
            integral(
                lambda z, k=k: z**k * stats.norm.pdf(z, 1, 2) * stats.norm.pdf(9, z * z, sd),
                c - 2 * sd,
                c + 2 * sd,
            )
            for c in (-3, 3)
        ]
        for k in (0, 1)
    ]
    return sum(masses[1]) / sum(masses[0])


def spike_and_slab(sd):
    spike, slab = stats.norm.pdf(0.37, 0, math.hypot(1, sd)), stats.norm.pdf(0.37, 0, math.hypot(1, 3))
    return (spike * 0.37 / (1 + sd**2) + slab * 0.037) / (spike + slab)


ANSWERED = {
    "narrow peak": (
        "m ~ Cauchy(0, 100); observe 37.3 ~ Normal(m, 1e-5); query LogEvidence()",
        stats.cauchy.logpdf(37.3, 0, 100),
    ),
    "peak far out in the prior's tail": (
        "m ~ Laplace(0, 1); observe 300 ~ Normal(m, 0.01); query E(m)",
        300 - 1e-4,
    ),
    "narrow peak in two dimensions": (
        "a ~ Cauchy(0, 10); b ~ Cauchy(0, 10); observe [3, 1] ~ Normal([a + b, a - b], 1e-4);"
        "query LogEvidence()",
        stats.cauchy.logpdf([2, 1], 0, 10).sum() - math.log(2),
    ),
    "second mode": ("z ~ Normal(1, 2); observe 9 ~ Normal(z^2, 1e-4); query E(z)", two_modes(1e-4)),
    "spike under a slab": (
        Z + "observe 0.37 ~ Mixture([1, 1], [Normal(z, 1e-5), Normal(z, 3)]); query E(z)",
        spike_and_slab(1e-5),
    ),
    "spike in one world": (
        "z ~ Logistic(0, 1); k ~ Bernoulli(0.5); observe 0.37 ~ Normal(z if k else 0, 1e-6 if k else 1);"
        "query P(k)",
        1 / (1 + NORMAL.pdf(0.37) / stats.logistic.pdf(0.37)),
    ),
    "spike in the question": (
        Z + "query E(1 + 1e5 * exp(-((z - 0.37) / 1e-5)^2 / 2))",
        1 + math.sqrt(math.tau) * NORMAL.pdf(0.37),
    ),
    "spike in two dimensions": (
        U + "query E(1 + 1e6 * exp(-((u - 0.37)^2 + (v - 0.61)^2) / 2e-6))",
        1 + math.tau,
    ),
    "narrow window": (
        U + "query P(u^2 > 0.81 or abs(u^3 - 0.125) < 1e-6)",
        0.1 + np.ptp(np.cbrt([0.125001, 0.124999])),
    ),
    "window that a narrow error passes through": (
        "x ~ Uniform(0, 1000); y = x + sample(Logistic(0, 0.01)); query P(y < 100 or abs(y - 371.4) < 0.1)",
        0.1002,
    ),
    "three close roots": (
        Z + "query P((z - 1) * (z - 1.001) * (z - 1.002) > 0)",
        NORMAL.cdf(1.001) - NORMAL.cdf(1) + NORMAL.sf(1.002),
    ),
    "small disc": (U + "query P(u > 0.9 or (u - 0.37)^2 + (v - 0.61)^2 < 1e-6)", 0.1 + math.pi * 1e-6),
    "small triangle": (U + "query P(u > 0.9 or (v > u + 0.2 and v > 1 - u and v < 0.601))", 0.1 + 1e-6),
    "narrow ramp": (U + "query E(1 + 1e3 * (sigmoid(1e7 * (u - 0.37)) - sigmoid(1e7 * (u - 0.3701))))", 1.1),
    "many narrow arcs": (U + "query P(sin(40 * pi * u) > 0.9999)", math.acos(0.9999) / math.pi),
    "kink": (Z + "query E(abs(z - 0.3)^3)", 2.09 * 2 * NORMAL.pdf(0.3) + 0.927 * (2 * NORMAL.cdf(0.3) - 1)),
    "kinks in two dimensions": (U + "query E(abs(u - v) * max(u, v))", 0.25),
    "jumps": ("x ~ Exponential(1); query E(floor(x))", 1 / (math.e - 1)),
    "edge of a likelihood": ("t ~ Uniform(0, 1); observe 0.5 ~ Uniform(0, t); query E(t)", 0.5 / math.log(2)),
    "sliver of a likelihood": (
        Z + "observe [0.1, 1.0999] ~ Uniform(z, z + 1); query LogEvidence()",
        math.log(NORMAL.cdf(0.1) - NORMAL.cdf(0.0999)),
    ),
    "singular ends": ("p ~ Beta(0.3, 0.2); query E(sin(p))", special.hyp1f1(0.3, 0.5, 1j).imag),
    "singular integrand": (U + "query E(log(u) * log(v) / sqrt(u))", 4.0),
    "heavy tail": ("x ~ Cauchy(0, 1); query E(sqrt(abs(x)))", math.sqrt(2)),
    "far tail": (Z + "w ~ Laplace(0, 1); query P(z + w > 200)", math.exp(0.5 - 200) / 2),
    "overflow where there is no weight": (
        "y ~ Exponential(1); z ~ Normal(0, 1); query E(abs(z * y)^3)",
        12 * math.sqrt(2 / math.pi),
    ),
    "far corner": (U + "query P(u + sqrt(v) < 1e-20)", 1e-60 / 3),
    "flat prior": ("m ~ Flat(); observe 1000 ~ Logistic(m, 0.01); query Var(m)", (0.01 * math.pi) ** 2 / 3),
    "evidence that no prior draw meets": (
        U + "observe u * v > 1 - 1e-3; query LogEvidence()",
        math.log(1e-3 + 0.999 * math.log1p(-1e-3)),
    ),
}
RIGHT_OR_DECLINED = {
    "peak below round-off": (
        "m ~ Cauchy(0, 1); observe 0.37 ~ Normal(m, 1e-15); query LogEvidence()",
        stats.cauchy.logpdf(0.37),
    ),
    "window below round-off": (U + "query P(abs(u^3 + u - 0.625) < 1e-14)", 2e-14 / 1.75),
    "interior singularity": (U + "query E(abs(u - 0.37)^-0.9)", 10 * (0.37**0.1 + 0.63**0.1)),
    "mass beyond the floats": ("x ~ Gamma(0.001, 1); query E(cos(x))", ((1 - 1j) ** -0.001).real),
    "singular beside 1": (U + "query E((1 - u^2)^-0.9)", special.beta(0.5, 0.1) / 2),
    "barely a mean": ("x ~ Pareto(1.05, 1); query E(sqrt(x^2 - 1))", 1.05 * special.beta(0.025, 1.5) / 2),
    "equal on a far branch": (Z + "query P(sqrt((z + 3)^2) == -(z + 3))", NORMAL.sf(3)),
    "quick waves": (Z + "query E(cos(3000 * z)^2)", 0.5),
}
NO_ANSWER = [
    "x ~ Cauchy(0, 1); query E(abs(x))",
    "x ~ Cauchy(0, 1); query E(x * tanh(x^2))",
    Z + "w ~ Normal(0, 1); query E(z / w)",
    Z + "query E(1 / (z - 0.3))",
    Z + "query E(exp(z^2 / 2))",
    Z + "query E(exp(z^2))",
    U + "query E(1 / (1 - u^2))",
    U + "query E(1 / (u - v)^2)",
    "p ~ Beta(2, 1); query E(1 / (1 - p^2))",
    "x ~ StudentT(2, 0, 1); query Var(abs(x))",
    "x ~ StudentT(30, 0, 1); query E(exp(x))",
    "m ~ Flat(); observe 1 ~ Bernoulli(sigmoid(m)); query P(m > 0)",
    "s ~ Flat(0, inf); observe 1 ~ Cauchy(0, s); query P(s > 1)",
    "a ~ Flat(); b ~ Cauchy(0, 1); observe 1 ~ Bernoulli(sigmoid(a + b)); query P(a > 0)",
    "m ~ Flat(); observe 1 ~ Mixture([1, 1e-30], [Logistic(m, 1), Normal(0, 1)]); query P(m > 0)",
    "s ~ HalfCauchy(1); observe [0, 0] ~ Laplace(0, s); query P(s > 1)",
    "s ~ HalfCauchy(1); observe 1 ~ Laplace(0, s); y ~ Normal(0, s^2); query E(y)",
]


@pytest.mark.parametrize(("program", "truth"), ANSWERED.values(), ids=ANSWERED)
def test_it_is_right(program, truth):
    result = by_quadrature(program)
    assert result is not None
    assert result.value == pytest.approx(truth, rel=1e-8, abs=0)


@pytest.mark.parametrize(("program", "truth"), RIGHT_OR_DECLINED.values(), ids=RIGHT_OR_DECLINED)
def test_it_is_right_or_declined(program, truth):
    result = by_quadrature(program)
    assert result is None or result.value == pytest.approx(truth, rel=1e-8, abs=0)


@pytest.mark.parametrize("program", NO_ANSWER)
def test_a_divergent_integral_gets_no_number(program):
    result = by_quadrature(program)
    assert result is None or not math.isfinite(result.value)


THREE = "b ~ Logistic([0.3, 0, 0], 1); observe [1, 0.5, 2] ~ Normal([{}, b[0] + b[1], b[1] + b[2]], {});"


def test_three_smooth_dimensions_are_integrated():
    grid = np.meshgrid(*[np.linspace(-6, 8, 71)] * 3, indexing="ij")
    readings = np.array([1 - grid[0], 0.5 - grid[0] - grid[1], 2 - grid[1] - grid[2]])
    logs = sum(stats.logistic.logpdf(x, at) for x, at in zip(grid, (0.3, 0, 0))) - 2 * (readings**2).sum(
        axis=0
    )
    (result,) = ppl.infer(THREE.format("b[0]", 0.5) + "query E(b)").results
    assert result.method == "quadrature"
    assert result.value == pytest.approx([np.average(x, weights=np.exp(logs)) for x in grid], rel=1e-8)


def test_a_lattice_declines_a_second_mode(monkeypatch):
    monkeypatch.setattr(affordability, "_MOST_WORK", 3e8)  # too little for nested rules
    assert by_quadrature(THREE.format("b[0]^2", 1e-3) + "query E(b[0])") is None
    assert by_quadrature(THREE.format("b[0]^3", 1e-3) + "query E(b[0])").value == pytest.approx(1, rel=1e-5)


def test_a_lattice_declines_twin_modes(monkeypatch):
    monkeypatch.setattr(affordability, "_MOST_WORK", 3e8)
    assert by_quadrature(THREE.format("100 * (b[0] - 2)^2", 0.01) + "query SD(b[0])") is None


@pytest.mark.parametrize("seed", range(10))
def test_twin_peaks_are_both_found(seed):
    centre, power = np.random.default_rng(seed).uniform([-2, -3.5], [2, -1])
    gap = 10**power
    program = f"x ~ Uniform(-3, 3); factor -(((x - ({centre}))^2 / {gap**2} - 1) / 1e-4)^2; query SD(x)"
    assert by_quadrature(program).value == pytest.approx(gap, rel=1e-7)
