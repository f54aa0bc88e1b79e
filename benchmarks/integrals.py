"""Small continuous problems that need no sampler: the whole process's time, and the error."""

import io
import json
import math
import re
import sys
import time
from contextlib import redirect_stdout, suppress

from measure import HERE, PPL, heading, row, script, timed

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
    "the law of total variance": (
        "t ~ Gamma(3, 1); y ~ Normal(t, 1); query Var(E(t, given=y)) + E(Var(t, given=y))",
        3,
    ),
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


def compare(data):
    problems(data)
    cases(data)
    declined(data)


def problems(_):
    heading("Integrals", "problem", "method", "whole process", "relative error")
    for name, (program, truth) in PROBLEMS.items():
        run = timed([*PPL, "-e", program])
        if run.output is None:
            row(name, "", run, "")
            continue
        result = run.output["results"][0]
        row(name, result["method"], run, f"{abs(result['value'] / truth - 1):.0e}")


def _methods(run):
    return ", ".join(sorted({each["method"] for each in run.output["results"]})) if run.output else ""


def cases(_):
    heading("Each integrals case", "program", "methods", "whole process")
    programs = [HERE.parent / "programs" / name for name in ("21_hierarchy.ppl", "22_survival.ppl")]
    for path in [*sorted((HERE.parent / "tests/cases/integrals").glob("*.ppl")), *programs]:
        run = timed([*PPL, path.resolve()], repeats=2)
        row(path.stem, _methods(run), run)


def declined(data):
    """Where quadrature is tried and every answer is then sampled, what the attempt has cost."""
    heading("Declined attempts in posteriordb", "posterior", "CPU seconds", "of which in quadrature")
    for path in sorted((HERE / "posteriordb").glob("*.ppl")):
        (arguments,) = re.findall(r"# args: (.*)", path.read_text())
        run = timed(script("integrals.py", path.resolve(), *arguments.format(data=data).split()), repeats=1)
        if run.output and run.output["declined"]:
            row(path.stem, f"{run.cpu_seconds:.2f}", f"{run.output['declined'] / run.cpu_seconds:.1%}")


def _time_declined_attempts():
    """Runs a program, and prints the CPU seconds of the attempts at quadrature that gave no answer."""
    from ppl.frontend.cli import main
    from ppl.inference.posterior import FactoredPosterior
    from ppl.inference.quadrature import affordability

    wasted = []

    def watched(function):
        def call(*arguments, **options):
            started, found = time.process_time(), function(*arguments, **options)
            if found is None or found is False:
                wasted.append(time.process_time() - started)
            return found

        return call

    FactoredPosterior.try_quadrature = watched(FactoredPosterior.try_quadrature)
    affordability.is_affordable = watched(affordability.is_affordable)
    sys.argv.insert(1, "run")
    with redirect_stdout(io.StringIO()), suppress(SystemExit):
        main()
    print(json.dumps({"declined": sum(wasted)}))


if __name__ == "__main__":
    _time_declined_attempts()
