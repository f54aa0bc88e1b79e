"""Every example runs by the command in its header, and its answers are held to a calculation by hand."""

import json
import math
import re
import shlex
import sys
from collections import Counter
from itertools import combinations_with_replacement, product
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from ppl.frontend.cli import main

ROOT = Path(__file__).parents[1]
PROGRAMS = sorted((ROOT / "programs").glob("*.ppl"))
TRUTHS = {}
WARNINGS = {"extinction": ["never ends with probability 0.5"], "missing_values": ["`smokes`", "`coughs`"]}


def truth(function):
    """From a program's inputs, it gives each query's value or, for a distribution, some of its keys."""
    TRUTHS[function.__name__] = function
    return function


def mean(x):
    return {"mean": x}


def moments(frozen):
    return {"mean": frozen.mean(), "sd": frozen.std(), "interval": frozen.interval(0.95)}


def bits(probabilities):
    return stats.entropy(np.ravel(probabilities), base=2)


def information(joint):
    return bits(joint.sum(0)) + bits(joint.sum(1)) - bits(joint)


def normalised(logs):
    return np.exp(logs - special.logsumexp(logs))


@truth
def coin(flips):
    return [moments(stats.beta(4, 3)), 21 / 32, 4 / 7]


@truth
def dice():
    return [{"table": [[total, (6 - abs(total - 7)) / 36] for total in range(2, 13)]}, 35 / 6, 3 / 6, 6 / 30]


@truth
def screening():
    return [0.01 * 0.9**tests / (0.01 * 0.9**tests + 0.99 * 0.05**tests) for tests in range(3)]


@truth
def dentist():
    symptoms = np.array([[0.108, 0.012], [0.072, 0.008]]) + np.array([[0.016, 0.064], [0.144, 0.576]])
    joint = [[[0, 0], 0.064 / 0.2], [[0, 1], 0.016 / 0.2], [[1, 0], 0.012 / 0.2], [[1, 1], 0.108 / 0.2]]
    return [0.28, 0.6, 0.108 / 0.124, information(symptoms), 0, {"table": joint}]


@truth
def burglary():
    sounds = np.array([[0.001, 0.29], [0.94, 0.95]])
    joint = np.outer([0.999, 0.001], [0.998, 0.002])[..., None] * np.stack([1 - sounds, sounds], -1)
    joint *= [0.05 * 0.01, 0.9 * 0.7]
    likeliest = np.unravel_index(joint.argmax(), joint.shape)
    return [joint[1].sum() / joint.sum(), joint[1, 1].sum() / joint[:, 1].sum(), likeliest]


@truth
def monty_hall():
    return [{"table": [[1, 1 / 3], [2, 2 / 3]]}, {"table": [[1, 1 / 2], [2, 1 / 2]]}]


@truth
def wumpus(n):
    frontier = np.array([(a, b, c) for a, b, c in product((0, 1), repeat=3) if (a or b) and (b or c)])
    chances = np.average(frontier, 0, np.where(frontier, 0.2, 0.8).prod(1))
    return [chances[0], chances[1], chances.sum() + 0.2 * (n * n - 6)]


@truth
def cards():
    aces = stats.hypergeom(52, 4, 5)
    table = [[count, aces.pmf(count)] for count in range(5)]
    return [{"table": table}, aces.sf(1) / aces.sf(0), stats.hypergeom(51, 3, 4).sf(0)]


@truth
def craps():
    return [244 / 495, 557 / 165]


@truth
def noisy_wire(noise):
    def carried(given_zero):
        return information(np.array([given_zero, given_zero[::-1]]) / 2)

    flips = stats.binom(3, noise)
    wrong, whole = flips.sf(1), carried(flips.pmf(range(4)))
    return [wrong, 1, carried([1 - noise, noise]), carried([1 - wrong, wrong]), whole, 1 - whole]


@truth
def hidden_markov(umbrella):
    weeks = np.array(list(product((0, 1), repeat=len(umbrella))))
    after = np.array([[0.7, 0.3], [0.2, 0.8]])
    weights = after[weeks[:, :-1], weeks[:, 1:]].prod(1)
    weights *= stats.bernoulli(np.array([0.9, 0.2])[weeks]).pmf(umbrella).prod(1)
    tomorrow = np.average(after[weeks[:, -1]], 0, weights)
    path = [("rain", "sun")[day] for day in weeks[weights.argmax()]]
    return [np.average(weeks == 0, 0, weights), path, {"table": list(zip(("rain", "sun"), tomorrow))}]


@truth
def intervention():
    treated = np.average([0.4, 0.9], weights=[0.4 * 0.9, 0.6 * 0.2])
    return [
        treated - np.average([0.3, 0.8], weights=[0.4 * 0.1, 0.6 * 0.8]),
        0.1,
        0.4 * 0.3 + 0.6 * 0.8 + 0.03,
    ]


@truth
def decision():
    gains = np.array([0.6, 0.3, 0.1]) * [-100, 80, 500]
    blind, informed = gains.sum(), gains @ [0.2, 0.6, 0.9]
    return ["dry", "drill", "sell", blind, informed, informed - blind, ["sell", "drill"]]


@truth
def measurement(grams):
    n, prior = len(grams), 0.01
    shape = 2 + n / 2
    scale = 0.05 + (n * grams.var() + prior * n / (prior + n) * (grams.mean() - 10) ** 2) / 2
    centre = (10 * prior + grams.sum()) / (prior + n)
    weight, reading = (
        stats.t(2 * shape, centre, math.sqrt(scale / shape * (1 / (prior + n) + own))) for own in (0, 1)
    )
    variance = stats.invgamma(shape, scale=scale)
    return [moments(weight), moments(variance), moments(reading), weight.interval(0.9), weight.sf(10)]


@truth
def ab_test():
    old, new = stats.beta(49, 953), stats.beta(67, 955)
    grid = np.linspace(0, 0.2, 2001)

    def above(lift):
        return integrate.simpson(old.pdf(grid) * new.sf(grid * (1 + lift)), x=grid)

    lift = optimize.brentq(lambda lift: above(lift) - 0.5, 0, 1)
    return [moments(old), moments(new), new.mean() - old.mean(), above(0), lift, "switch"]


@truth
def model_comparison():
    fair, free = stats.binom.pmf(61, 100, 0.5), 1 / 101
    bias = np.average([0.5, 62 / 102], weights=[fair, free])
    return [stats.binomtest(61, 100).pvalue, fair / free, bias, math.log((fair + free) / 2)]


@truth
def changepoint(faults):
    weeks = np.arange(1, len(faults))
    early = np.cumsum(faults)[:-1]
    shapes, rates = 2 + np.array([early, faults.sum() - early]), 0.5 + np.array([weeks, len(faults) - weeks])
    weights = normalised((special.gammaln(shapes) - shapes * np.log(rates)).sum(0))
    change = weeks + 1
    return [
        change[weights.argmax()],
        weights[abs(change - 12) <= 1].sum(),
        *map(mean, shapes / rates @ weights),
    ]


def gaussian_given_scale(y, design, prior, noise):
    """The log evidence of y ~ Normal(design @ b, noise) for b ~ Normal(0, prior), and the mean of b."""
    cov = design @ prior @ design.T + np.diag(noise**2 * np.ones(len(y)))
    return stats.multivariate_normal(cov=cov).logpdf(y), prior @ design.T @ np.linalg.solve(cov, y)


@truth
def regression():
    area, rent = np.loadtxt(ROOT / "programs" / "18_regression.csv", delimiter=",", skiprows=1).T
    design, noises = np.column_stack([np.ones_like(area), area]), np.linspace(30, 400, 186)
    logs, means = zip(*(gaussian_given_scale(rent, design, np.diag([500**2, 50**2]), sd) for sd in noises))
    weights = normalised(logs + stats.halfnorm(scale=200).logpdf(noises))
    base, slope = weights @ means
    return list(map(mean, [base, slope, weights @ noises, base + 70 * slope]))


@truth
def dose_response(dose, wilted):
    def likelihood(midpoint, steepness):
        odds = (steepness * (math.log(each) - midpoint) for each in dose)
        return sum(stats.binom.logpmf(count, 20, special.expit(each)) for count, each in zip(wilted, odds))

    midpoint, steepness = np.meshgrid(np.linspace(0, 3, 150), np.linspace(0.2, 5, 150))
    weights = normalised(likelihood(midpoint, steepness) - ((midpoint - 1) / 2) ** 2 / 2 - steepness**2 / 50)
    fit = optimize.minimize(lambda x: -likelihood(*x), [1, 1], method="Nelder-Mead", tol=1e-10)
    return [mean((weights * np.exp(midpoint)).sum()), mean((weights * steepness).sum()), fit.x]


@truth
def mixture(length):
    old = np.array(list(product((0, 1), repeat=len(length))))
    members = np.array([1 - old, old])
    counts, centres = members.sum(-1), np.array([[12], [20]])
    precision, pull = 1 / 9 + counts / 1.5**2, centres / 9 + members @ length / 1.5**2
    weights = normalised(special.betaln(*(2 + counts)) + (pull**2 / precision - np.log(precision)).sum(0) / 2)
    share = (2 + counts[1]) / (4 + len(length))
    return [mean(pull / precision @ weights), mean(share @ weights), old[:, 6] @ weights]


@truth
def hierarchy(estimate, error):
    design, spreads = np.column_stack([np.ones(8), np.eye(8)]), np.exp(np.arange(-25, 7, 0.1))
    priors = (np.diag([25] + [spread**2] * 8) for spread in spreads)
    logs, means = zip(*(gaussian_given_scale(estimate, design, prior, error) for prior in priors))
    weights = normalised(logs + stats.halfcauchy(scale=5).logpdf(spreads) + np.log(spreads))
    return list(map(mean, [(weights @ means)[0], weights @ spreads, design @ (weights @ means)]))


@truth
def survival(hours):
    points, widths = np.polynomial.legendre.leggauss(60)
    log_shape, log_scale = np.meshgrid(1.5 * np.append(points - 1, points + 1), np.arange(3, 16, 0.01))
    life = stats.weibull_min(np.exp(log_shape), scale=np.exp(log_scale))
    logs = sum(life.logpdf(each) if each < 1000 else life.logsf(each) for each in hours)
    weights = normalised(
        logs - 2 * (log_shape - 0.5) ** 2 - (log_scale - 7) ** 2 / 2 + np.log(np.tile(widths, 2))
    )
    return [
        mean((weights * life.median()).sum()),
        weights[log_shape > 0].sum(),
        (weights * life.sf(1500)).sum(),
    ]


@truth
def forecast(sales, promotion):
    weeks, promoted, n = np.arange(len(sales) + 4), np.r_[promotion, 0, 0, 1, 0], len(sales)
    cov = 400 + 25 * np.outer(weeks, weeks) + 4 * np.minimum.outer(weeks, weeks)
    cov = cov + 900 * np.outer(promoted, promoted) + 9 * np.eye(n + 4)
    gain = np.linalg.solve(cov[:n, :n], cov[:n, n:]).T
    return [{"mean": 100 + gain @ (sales - 100), "sd": np.sqrt(np.diag(cov[n:, n:] - gain @ cov[:n, n:]))}]


@truth
def bootstrap(minutes):
    n = len(minutes)
    samples = np.array(list(combinations_with_replacement(np.sort(minutes), n)))
    ways = np.array([1 / math.prod(map(math.factorial, Counter(row).values())) for row in samples.tolist()])
    interval = np.quantile(samples.mean(1), [0.025, 0.975], weights=ways, method="inverted_cdf")
    return [
        minutes.std() / math.sqrt(n),
        interval,
        math.sqrt(np.cov(samples[:, n // 2], aweights=ways, ddof=0)),
    ]


@truth
def varying_slopes(name, pace):
    """Gaussian given the spreads and the correlation, which are summed on a grid."""
    points, widths = np.polynomial.legendre.leggauss(24)
    first, second, r = np.reshape(np.meshgrid(1.1 * (points + 1), 0.55 * (points + 1), points), (3, -1))
    each = np.kron(np.eye(6), np.column_stack([np.ones(3), np.arange(3)]))
    shared, between = np.tile(np.eye(2), (6, 1)), first * second * r
    blocks = np.stack([first**2, between, between, second**2], -1).reshape(-1, 2, 2)
    own = shared @ shared.T + np.kron(np.eye(6), blocks)
    covariance = each @ own @ each.T + 0.15**2 * np.eye(18)
    pulls = np.linalg.solve(covariance, (pace - 5)[:, None])[..., 0]
    logs = -(pulls @ (pace - 5) + np.linalg.slogdet(covariance)[1]) / 2 - 2 * (first**2 + second**2)
    weights = normalised(logs + np.log((1 - r * r) * np.prod(np.meshgrid(*[widths] * 3), axis=0).ravel()))
    effects = np.einsum("k,kij,kj->i", weights, own, pulls @ each)
    return [
        mean(weights @ r),
        mean(weights @ pulls @ each @ shared + [5, 0]),
        effects[6:8] + np.array([5, 0]),
    ]


@truth
def ordinal(arm, relief, patients):
    effect, low, gap = np.meshgrid(np.arange(-3, 5, 0.15), np.arange(-4, 3, 0.1), np.arange(0.05, 5, 0.1))
    logs = -(effect**2) / 2 - (low**2 + (low + gap) ** 2) / 8
    for given, rating, count in zip(arm, relief, patients):
        below = [0, *special.expit(np.stack([low, low + gap]) - effect * (given == "drug")), 1]
        logs = logs + count * np.log(below[rating + 1] - below[rating])
    weights = normalised(logs)
    means = [(weights * x).sum() for x in (effect, low, low + gap, special.expit(effect - low - gap))]
    return [mean(means[0]), mean(means[1:3]), means[3]]


@truth
def extinction():
    return [min(np.roots([0.5, 0.25 - 1, 0.25]))]


@truth
def dice_pool():
    return [stats.binom(20, 0.1).sf(2), 10 * (1 - 0.9**20)]


@truth
def total_variance():
    return [1 / 48, 1 / 36, 7 / 144, 0.1 * (1 - math.log(0.1))]


@truth
def collector():
    def complete(boxes):
        return sum((-1) ** k * math.comb(4, k) * (1 - k / 4) ** boxes for k in range(5))

    return [complete(8), sum(1 - complete(boxes) for boxes in range(8))]


@truth
def random_length():
    rolls = [each for n in range(1, 5) for each in product(range(1, 7), repeat=n) if sum(each) == 7]
    counts = np.array([len(each) for each in rolls])
    weights = normalised(-counts * math.log(6))
    table = [[count, weights[counts == count].sum()] for count in (2, 3, 4)]
    return [{"table": table}, weights @ [len(set(each)) == len(each) for each in rolls]]


@truth
def some_or_all():
    true = np.array([[1, 0, 0, 0], [0, 1, 1, 1], [0, 0, 0, 1]])
    listener = true / true.sum(1, keepdims=True)
    says_some = (listener / listener.sum(0))[1]
    return [{"table": [[passed, says_some[passed] / says_some.sum()] for passed in (1, 2, 3)]}]


@truth
def estimates():
    days, rate = stats.beta(2, 4, 10, 20), stats.lognorm(math.log(1.5) / stats.norm.ppf(0.95), scale=600)
    below = optimize.brentq(lambda q: np.diff(days.pdf(days.ppf([q, q + 0.8])))[0], 0, 0.2)
    grid = np.linspace(10, 30, 2001)
    over = integrate.simpson(days.pdf(grid) * rate.sf(15000 / grid), x=grid)
    return [15, days.ppf([below, below + 0.8]), days.mean() * rate.mean(), over]


@truth
def observed_total():
    train = stats.truncexpon(2, scale=10)  # the two rates differ by 1/10
    return [20 - train.mean(), train.cdf(10)]


@truth
def missing_values():
    # Either habit is as likely. Two of three smokers cough, and neither of two others.
    smokes = (3 / 5) / (3 / 5 + 1 / 4)
    return [0.5, smokes, smokes * 4 / 6 + (1 - smokes) * 3 / 5]


@truth
def covariance(returns):
    return [stats.invwishart(4 + len(returns), np.eye(2) + returns.T @ returns).mean()]


@truth
def cross_validation(calls):
    def predicted(count, total, days):
        return stats.nbinom.logpmf(count, 2 + total, (0.5 + days) / (1.5 + days)).sum()

    days = np.arange(len(calls))
    return [predicted(calls, calls.sum() - calls, days[-1]), predicted(calls, calls.cumsum() - calls, days)]


@truth
def each_row(known_sender, links):
    joint = np.array([0.4, 0.6]) * stats.poisson.pmf(links, [4, 0.5])
    return [joint[0] / joint.sum()]


def flat(value):
    value = list(value.values()) if isinstance(value, dict) else value
    return (
        [leaf for item in value for leaf in flat(item)]
        if isinstance(value, list | tuple | np.ndarray)
        else [value]
    )


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
def test_answers(program, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(sys, "set_int_max_str_digits", lambda digits: None)
    text = program.read_text()
    words = shlex.split(re.search(r"^#   ppl (run .*)", text, re.MULTILINE)[1])
    assert words[1] == f"programs/{program.name}"
    assert main([*words, "--json"]) == 0
    output = json.loads(capsys.readouterr().out)
    for warning, words in zip(output["warnings"], WARNINGS.get(program.stem[3:], []), strict=True):
        assert words in str(warning)

    inputs = {
        name: np.array(json.loads(value)) for name, value in re.findall(r"\ndata (\w+) = ([^#\n]+)", text)
    }
    for result, expected in zip(output["results"], TRUTHS[program.stem[3:]](**inputs), strict=True):
        errors = flat(result.get("mcse", 0))
        relative = 1e-5 if result["method"] == "optimization" else 1e-8
        for key, value in expected.items() if isinstance(expected, dict) else [("value", expected)]:
            for at, (got, wanted) in enumerate(zip(flat(result[key]), flat(value), strict=True)):
                slack = 5 * errors[at % len(errors)] + 1e-12
                wanted = wanted if isinstance(wanted, str) else pytest.approx(wanted, relative, slack)
                assert (got if isinstance(got, str) else float(got)) == wanted, result["query"]
