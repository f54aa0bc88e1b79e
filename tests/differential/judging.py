"""Holds the product's answers to the reference's, and to each other."""

import re
import traceback
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from differential.laws import InvalidError
from differential.paths import Rules
from differential.reference import answers

import ppl

SIGMAS = 5
ROUND_OFF = 1e-7
LEAST_ESS = 300  # below this the reference's own standard error is not to be trusted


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
            options = {"fractions": True} if method == "fractions" else {"method": method}
            return ppl.infer(
                text, **options, ess=effort.ess, seed=effort.seed, max_time=effort.seconds
            ).results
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


def mistakes(result, answer):
    """Something for each check, which is None if the check passes."""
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


def compare(program, tally, seconds=10):
    """The disagreements over a program and its rewriting. `tally` counts the results by method."""
    effort, found, runs = Effort(seconds=seconds, rules=program.rules), [], []
    # A second look has more draws, and cuts off less in case the question is about what was cut.
    closer = Effort(
        40_000, 1000, 1, seconds, program.rules._replace(negligible=program.rules.negligible / 1e4)
    )
    expected = truth(program.plain, effort)
    # A sampler spends all the time that it is given in search of an event that cannot happen.
    is_certain = any(
        each.operator == "P" and not 1e-3 < each.estimate()[0] < 0.999 for each in expected or []
    )
    trials = [(program.plain, "auto"), (program.rewritten, "auto"), (program.rewritten, "importance")]
    may_be_rational = program.kind == "discrete" or program.rules.merges
    if may_be_rational and not re.search("Normal|Poisson|Gamma|Expon|log|Entropy", program.rewritten):
        trials.append((program.rewritten, "fractions"))
    if expected is None:
        # A sampler would look for impossible evidence until its time ran out.
        trials = [(program.plain, "exact"), (program.rewritten, "exact")]
        tally["impossible"] += 1
    for text, method in trials:
        results = infer(
            text, method, Effort(seconds=0.1) if is_certain and method == "importance" else effort
        )
        disagreement = judge(text, method, results, expected)
        if disagreement and not disagreement.cause.startswith(("crashed", "refused: the time ran out")):
            # Among thousands of comparisons some fail by chance, and those do not fail again.
            disagreement = check(text, method, closer, program.plain)
        found += [disagreement] if disagreement else []
        runs.append([] if isinstance(results, Exception) else results)
        tally.update(result.method if result.reliable else "flagged" for result in runs[-1])
    for a, b in zip(*runs[:2]):
        if (
            expected
            and not found
            and is_exact(a)
            and is_exact(b)
            and not np.isclose(number(a), number(b), ROUND_OFF, ROUND_OFF)
        ):
            detail = f"{b.query} is {number(b)}, but {number(a)} in\n{program.plain}"
            found.append(Disagreement("spellings differ", program.rewritten, "auto", detail))
    return found
