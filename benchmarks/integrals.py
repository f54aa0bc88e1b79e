"""Small continuous problems that need no sampler: the whole process's time, and the error."""

import math

from measure import PPL, heading, row, timed

UNIFORMS = "u ~ Uniform(0, 1); v ~ Uniform(0, 1); "
SCHOOLS = """
overall ~ Normal(0, 5); spread ~ HalfCauchy(5); effect ~ Normal(overall, spread, size=8)
observe [28, 8, -3, 7, -1, 1, 18, 12] ~ Normal(effect, [15, 10, 16, 11, 9, 11, 10, 18])
"""
# The truths that are not formulas are from independent numerical integration, to ten digits.
PROBLEMS = {
    "one Beta above another": ("a ~ Beta(9, 3); b ~ Beta(6, 6); query P(a > b)", 0.9086687307),
    "the best of six arms": (
        "p ~ Beta(1, 1, size=6)\n"
        "observe [48, 66, 59, 41, 63, 52] ~ Binomial([1000, 1020, 990, 1010, 1000, 980], p)\n"
        "query P(argmax(p) == 1)",
        0.4327202937,
    ),
    "eight schools, a mean": (SCHOOLS + "query E(spread)", 3.597705484),
    "eight schools, a median": (SCHOOLS + "query Median(spread)", 2.748731076),
    "a signal and a background": (
        "s ~ Gamma(2, 0.5); b ~ Gamma(3, 1); observe [7, 4, 9] ~ Poisson(s + b); observe 3 ~ Poisson(b)\n"
        "query E(s)",
        3.567329266,
    ),
    "a load above a strength": (
        "strength ~ Weibull(20, 500); load ~ Normal(150, 15); query P(load > strength)",
        1.773375325e-10,
    ),
    "the shortest of three pieces": (
        UNIFORMS + "query E(min(min(u, v), abs(u - v), 1 - max(u, v)))",
        1 / 9,
    ),
    "the density of a share": (UNIFORMS + "query Density(u / (u + v), 0.01)", 0.5 / 0.99**2),
    "real roots of a random quadratic": (
        UNIFORMS + "w ~ Uniform(0, 1); query P(v^2 > 4 * u * w)",
        5 / 36 + math.log(2) / 6,
    ),
}


def compare(_):
    heading("Integrals", "problem", "method", "whole process", "relative error")
    for name, (program, truth) in PROBLEMS.items():
        run = timed([*PPL, "-e", program])
        if run.output is None:
            row(name, "", run, "")
            continue
        result = run.output["results"][0]
        row(name, result["method"], run, f"{abs(result['value'] / truth - 1):.0e}")
