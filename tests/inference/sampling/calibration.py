"""Coverage of the standard errors, and simulation-based calibration. The benchmark runs both in full."""

import warnings

import numpy as np
from inference.sampling.sampled import sampled, values_of
from scipy import special, stats

import ppl

EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12])


def _on_grid(x, log_density, threshold, cell):
    """The mean, the mass above a threshold that lies between two points, and the log of the total."""
    weights = special.softmax(log_density)
    return [weights @ x, weights @ (x > threshold), special.logsumexp(log_density) + np.log(cell)]


def _midpoints(lower, upper, cell=1e-3):
    return np.arange(lower, upper, cell) + cell / 2


def _logit_coin():
    x = _midpoints(-15, 15)
    density = stats.norm.logpdf(x, 0, 2) + stats.binom.logpmf(7, 10, special.expit(x))
    return "x ~ Normal(0, 2); observe 7 ~ Binomial(10, logit=x)", 1, _on_grid(x, density, 1, 1e-3)


def _skewed_rate():
    truth = [4 / 400.1, stats.gamma.sf(0.01, 4, scale=1 / 400.1), stats.nbinom.logpmf(3, 1, 0.1 / 400.1)]
    return "x ~ Gamma(1, 0.1); observe 3 ~ Poisson(400 * x)", 0.01, truth


def _two_modes():
    x = _midpoints(-4, 4)
    density = stats.norm.logpdf(x, 0.2, 1) + stats.norm.logpdf(4, x * x, 0.05)
    return "x ~ Normal(0.2, 1); observe 4 ~ Normal(x^2, 0.05)", 0, _on_grid(x, density, 0, 1e-3)


def _funnel():
    x = _midpoints(0, 80, 0.02)
    marginals = (stats.multivariate_normal(np.zeros(8), 400 + (tau**2 + 49) * np.eye(8)) for tau in x)
    density = stats.halfnorm.logpdf(x, 0, 20) + [each.logpdf(EFFECTS) for each in marginals]
    text = f"""m ~ Normal(0, 20); x ~ HalfNormal(20); effect ~ Normal(m, x, size=8)
               observe {EFFECTS.tolist()} ~ Normal(effect, 7)"""
    return text, 5, _on_grid(x, density, 5, 0.02)


def _wide_funnel():
    """Enough groups for the few-chain sampler, with as many weak as strong."""
    x, sds = _midpoints(0, 10, 0.01), np.resize([0.5, 3.0], 24)
    y = np.round(2 + np.hypot(sds, 0.5) * np.random.default_rng(0).standard_normal(24), 2)
    marginals = (stats.multivariate_normal(np.zeros(24), 100 + np.diag(tau**2 + sds**2)) for tau in x)
    density = stats.halfnorm.logpdf(x, 0, 2) + [each.logpdf(y) for each in marginals]
    text = f"""m ~ Normal(0, 10); x ~ HalfNormal(2); effect ~ Normal(0, x, size=24)
               observe {y.tolist()} ~ Normal(m + effect, {sds.tolist()})"""
    return text, 0.3, _on_grid(x, density, 0.3, 0.01)


def _many_skewed_rates():
    counts = np.arange(40) % 4
    shape, rate = 0.5 + counts[0], 3
    truth = [
        shape / rate,
        stats.gamma.sf(0.1, shape, scale=1 / rate),
        stats.nbinom.logpmf(counts, 0.5, 1 / 3).sum(),
    ]
    return f"r ~ Gamma(0.5, 1, size=40); observe {counts.tolist()} ~ Poisson(2 * r); x = r[0]", 0.1, truth


def _far_wall():
    x = _midpoints(-6, 12)
    density = stats.norm.logpdf(x) + stats.norm.logsf(8 - x, 0, np.sqrt(2))
    text = "v ~ Normal(0, 1, size=3); observe sum(v) > 8; x = v[0]"
    return text, 3, _on_grid(x, density, 3, 1e-3)


def _far_count():
    x = np.arange(100)
    density = stats.poisson.logpmf(x, 3) + stats.norm.logpdf(25, x, 1.5)
    return "x ~ Poisson(3); observe 25 ~ Normal(x, 1.5)", 20.5, _on_grid(x, density, 20.5, 1)


KNOWN = {
    "logit coin": _logit_coin,
    "skewed rate": _skewed_rate,
    "two modes": _two_modes,
    "funnel": _funnel,
    "wide funnel": _wide_funnel,
    "many skewed rates": _many_skewed_rates,
    "far wall": _far_wall,
    "far count": _far_count,
}
QUANTITIES = "mean", "probability", "log evidence"


def errors_in_standard_errors(name, seeds, **options):
    """Laid out as [seed, quantity]; and how many seeds were flagged."""
    text, threshold, truth = KNOWN[name]()
    model = ppl.Model(f"{text}\nquery E(x); query P(x > {threshold}); query LogEvidence()")
    with warnings.catch_warnings(action="ignore", category=ppl.PplWarning):
        runs = [model.infer(method="importance", seed=seed, **options).results for seed in seeds]
    scores = [[(each.value - true) / each.mcse for each, true in zip(results, truth)] for results in runs]
    return np.array(scores), sum(not all(each.reliable for each in results) for results in runs)


def _logistic_regression(generator):
    X, b = generator.normal(size=(60, 3)), generator.normal(0, 1.5, 3)
    y = generator.binomial(1, special.expit(X @ b))
    text = "b ~ Normal(0, 1.5, size=3); observe y ~ Bernoulli(logit=X @ b)"
    return text, {"X": X, "y": y}, {"b": b}, lambda b: stats.bernoulli.logpmf(y, special.expit(b @ X.T))


def _random_effects(generator):
    m, s = generator.normal(1.5, 1), abs(generator.normal(0, 0.7))
    y = generator.poisson(np.exp(u := generator.normal(m, s, 6)))
    text = "m ~ Normal(1.5, 1); s ~ HalfNormal(0.7); u ~ Normal(m, s, size=6); observe y ~ Poisson(exp(u))"
    return text, {"y": y}, {"m": m, "s": s, "u": u}, lambda m, s, u: stats.poisson.logpmf(y, np.exp(u))


def _hidden_counts(generator):
    rate = generator.gamma(3, 5)
    y = generator.binomial(n := generator.poisson(rate, 4), 0.7)
    text = "rate ~ Gamma(3, 0.2); n ~ Poisson(rate, size=4); observe y ~ Binomial(n, 0.7)"
    return text, {"y": y}, {"rate": rate, "n": n}, lambda rate, n: stats.binom.logpmf(y, n, 0.7)


SIMULATED = {
    "logistic regression": _logistic_regression,
    "random effects": _random_effects,
    "hidden counts": _hidden_counts,
}


def ranks(name, seeds, **options):
    """For each test quantity, the posterior mass below its true value. These are uniform if all is well."""
    found = {}
    for seed in seeds:
        generator = np.random.default_rng([seed, 1])
        text, data, truth, log_likelihood = SIMULATED[name](generator)
        particles = sampled(text, data, seed=seed, **options)
        drawn = {each: values_of(particles, each) for each in truth}
        pairs = {
            each: (drawn[each].reshape(len(drawn[each]), -1)[:, 0], np.ravel(truth[each])[0])
            for each in truth
        }
        pairs["log likelihood"] = log_likelihood(**drawn).sum(axis=-1), log_likelihood(**truth).sum()
        for quantity, (values, true) in pairs.items():
            below = (values < true) + generator.random() * (values == true)
            found.setdefault(quantity, []).append(particles.weights @ below)
    return found


def uniformity(found):
    return {quantity: stats.kstest(each, "uniform").pvalue for quantity, each in found.items()}
