"""Holds the product's answers to the reference's, and to each other."""

import re
import traceback
import warnings
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from differential.laws import InvalidError
from differential.methods import METHODS, SAMPLERS
from differential.paths import Rules
from differential.reference import answers

import ppl

SIGMAS = 5
ROUND_OFF = 1e-7
LEAST_ESS = 300  # below this the reference's own standard error is not to be trusted
LIMITS = {
    "raise --max-time": "out of time",
    "before the time ran out": "out of time",
    "do(...) cannot follow": "refused, for do(...) of a recursion's value",
}


class Disagreement(NamedTuple):
    cause: str
    text: str
    method: str
    detail: str


class Effort(NamedTuple):
    particles: int = 4000
    ess: int = 200
    seed: int = 0
    seconds: float = 10
    rules: Rules = Rules()


def infer(text, method, effort):
    """The product's results, or the exception that it raised."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ppl.PplWarning)
        try:
            return METHODS[method](text, ess=effort.ess, seed=effort.seed, max_time=effort.seconds).results
        except Exception as error:
            return error


def truth(text, effort):
    """The reference's answers, or None if the program is invalid."""
    try:
        return answers(text, effort.particles, effort.seed, effort.rules)
    except InvalidError:
        return None


def wrong_quantile(value, level, result, answer):
    x = answer.arguments[0]
    slack = SIGMAS * (result.mcse or 0) + ROUND_OFF
    below, above = answer.average(x < value - slack)[0], answer.average(x <= value + slack)[0]
    allowed = SIGMAS * 0.5 / np.sqrt(min(answer.ess, result.ess or np.inf)) + ROUND_OFF
    if not below - allowed <= level <= above + allowed:
        return f"{result.query} has {value} at level {level}, where the CDF goes from {below} to {above}"
    return None


def wrong_number(value, estimate, result, answer):
    (expected, own_error), error = estimate, result.mcse or 0
    # An event too rare for any particle to meet it adds nothing to the standard error.
    allowed = SIGMAS * np.hypot(error, own_error) + (ROUND_OFF + 5 / answer.ess) * (
        answer.unit + abs(expected)
    )
    if not abs(value - expected) <= allowed:
        return f"{result.query} has {value} ± {error:.2g} for {expected} ± {own_error:.2g}"
    return None


def number(result):
    """A result's value or, for a distribution, its mean."""
    if result.value is not None or result.mean is not None:
        return float(result.mean if result.value is None else result.value)
    return sum(value * mass for value, mass in result.table)


def false_fraction(result):
    """A fraction that is just a float's 16 or 17 digits, of a number that has a far simpler one."""
    if isinstance(result.fraction, str) and len(repr(result.value)) > 16:
        given = Fraction(result.fraction)
        if (
            given == Fraction(repr(result.value))
            and 0 < abs(given.limit_denominator(10**6) / given - 1) < 1e-15
        ):
            return f"{result.query} has the fraction {result.fraction}"
    return None


def mistakes(result, answer):
    """Something for each check, which is None if the check passes."""
    yield false_fraction(result)
    if answer.operator == "Quantile":
        yield wrong_quantile(result.value, answer.arguments[1].max(), result, answer)
        return
    yield wrong_number(number(result), answer.estimate(), result, answer)
    if result.value is None and is_exact(result):
        for value, mass in (result.table or [])[:4]:
            yield wrong_number(mass, answer.average(np.isclose(answer.arguments[0], value)), result, answer)
        if result.sd is not None:
            yield wrong_number(result.sd**2, replace(answer, operator="Var").estimate(), result, answer)
    if result.median is not None:
        for value, level in zip([result.median, *result.interval], [0.5, 0.025, 0.975]):
            yield wrong_quantile(value, level, result, answer)


def judge(text, method, results, expected):
    """The first disagreement between one run of the product and the reference."""
    if isinstance(results, ppl.PplError):
        if expected is None or (method == "fractions" and "fraction" in str(results)):
            return None
        return Disagreement(f"refused: {results.message[:40]}", text, method, str(results))
    if isinstance(results, Exception):
        frames = traceback.format_exception(results)
        return Disagreement(
            f"crashed: {frames[-2].splitlines()[0].strip()}", text, method, "".join(frames[-4:])
        )
    if expected is None:
        if all(map(is_exact, results)):
            return Disagreement("answered an invalid program", text, method, repr(results))
        return None
    for result, answer in zip(results, expected, strict=True):
        if result.reliable and answer.ess >= LEAST_ESS:
            for detail in filter(None, mistakes(result, answer)):
                return Disagreement(f"wrong by {result.method}", text, method, detail)
    return None


def check(text, method, effort=Effort(), meaning=None):  # noqa: B008
    """One run against the reference, which reads `meaning` in place of the text if that is given."""
    return judge(text, method, infer(text, method, effort), truth(meaning or text, effort))


def is_exact(result):
    return result.reliable and result.method != "importance"


def limit_met(results):
    """The name of the documented limit at which the product refused, if it did."""
    if isinstance(results, ppl.PplError):
        return next((name for words, name in LIMITS.items() if words in str(results)), None)
    return None


def may_be_rational(program):
    is_discrete = program.kind == "discrete" or program.rules.merges
    return is_discrete and not re.search("Normal|Poisson|Gamma|Expon|log|Entropy", program.rewritten)


def trials(program, rivals):
    """Spellings, each with a method. The rival "plain" is the default method on the plain spelling."""
    others = [
        (program.plain, "auto") if rival == "plain" else (program.rewritten, rival)
        for rival in rivals
        if rival != "fractions" or may_be_rational(program)
    ]
    return [(program.rewritten, "auto"), *others]


def exact_differences(runs):
    """Exact answers agree far more closely than a sampled reference can show."""
    (first_text, _, first), *others = runs
    for text, method, results in others:
        for a, b in zip(first, results):
            if is_exact(a) and is_exact(b) and not np.isclose(number(a), number(b), ROUND_OFF, ROUND_OFF):
                detail = f"{b.query} is {number(b)}, but {number(a)} in\n{first_text}"
                yield Disagreement("exact answers differ", text, method, detail)


def compare(program, tally, seconds=10, rivals=("plain", "importance", "fractions")):
    """The disagreements between the default method, its rivals and the reference.

    `tally` counts the results by method.
    """
    rules, found, runs = program.rules, [], []
    effort = Effort(rules.particles, seconds=seconds, rules=rules)
    # A second look has more draws, and cuts off less in case the question is about what was cut.
    closer = Effort(10 * rules.particles, 1000, 1, seconds, rules._replace(negligible=rules.negligible / 1e4))
    expected = truth(program.plain, effort)
    # A sampler spends all the time that it is given in search of an event that cannot happen.
    is_certain = any(
        each.operator == "P" and not 1e-3 < each.estimate()[0] < 0.999 for each in expected or []
    )
    planned = trials(program, rivals)
    if expected is None:
        # A sampler would look for impossible evidence until its time ran out.
        planned = [(program.plain, "exact"), (program.rewritten, "exact")]
        tally["impossible"] += 1
    for text, method in planned:
        is_futile = is_certain and method in SAMPLERS
        results = infer(text, method, Effort(seconds=0.1) if is_futile else effort)
        if limit := limit_met(results):
            tally[limit] += 1
            continue
        disagreement = judge(text, method, results, expected)
        if disagreement and not disagreement.cause.startswith("crashed"):
            # Among thousands of comparisons some fail by chance, and those do not fail again.
            disagreement = check(text, method, closer, program.plain)
        found += [disagreement] if disagreement else []
        if not isinstance(results, Exception):
            runs.append((text, method, results))
            tally.update(result.method if result.reliable else "flagged" for result in results)
            tally.update(
                "of which HMC" for result in results if result.reliable and result.algorithm == "HMC"
            )
            tally.update("of which loaded" for result in results if result.reliable and "saved" in method)
    return found or list(exact_differences(runs) if expected and runs else [])
