import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from inference.enumeration.worlds import brute_force, distribution, enumerator, marginals
from interpreter.harness import interpret, node_of

from ppl.inference.enumeration.lowering import lower
from ppl.inference.enumeration.lowering.lower import Lowering
from ppl.inference.errors import TooLargeError

DICE = "d ~ DiscreteUniform(1, 4, size=5)\n"
COINS = "c ~ Bernoulli([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.35])\n"
PROGRAMS = {
    "no evidence": "a ~ Bernoulli(0.3); q ~ Bernoulli(0.9 if a else 0.2)",
    "explaining away": "a ~ Bernoulli(0.3); b ~ Bernoulli(0.4); observe a or b; q = [a, b]",
    "clamped": "a ~ Binomial(3, 0.3); b ~ Binomial(a, 0.5); observe b == 1; q = [a, b, a * b]",
    "constant": "a ~ Bernoulli(0.3); observe 1 ~ Bernoulli(0.25); q = 3",
    "sum": DICE + "observe sum(d) > 12; q = d",
    "sum and max": DICE + "observe max(d) == 3; q = sum(d)",
    "mean": DICE + "observe d[0] > d[1]; q = mean(d / 10)",
    "variance": "d ~ DiscreteUniform(1, 3, size=4); q = var(d)",
    "sort": DICE + "observe d[0] != 2; q = sort(d)",
    "argsort": DICE + "q = argsort(d)",
    "argmax": DICE + "observe sum(d) < 11; q = argmax(d)",
    "median": DICE + "q = median(d)",
    "cumsum": DICE + "observe last(cumsum(d)) == 12; q = cumsum(d)",
    "neighbours": DICE + "observe d[1:] >= d[:4]; q = d[1:] - d[:4]",
    "reversed": DICE + "observe d + reverse(d) > 3; q = d * reverse(d)",
    "pairs": DICE + "q = sum(d[:, None] == d)",
    "matching": DICE + "observe any(d == range(5)); q = sum(d == range(5))",
    "own index": DICE + "observe d[d[0]] > 1; q = d[d]",
    "counts": DICE + "q = [sum(d == k) for k in 1..4]; observe max(q) == 2",
    "matrix": COINS + "q = [1..10, reverse(1..10)] @ c % 3; observe q[0] == 1",
    "plate": COINS + "observe [1, 0, 1, 1, 0, 1, 0, 0, 1, 1] ~ Bernoulli(0.2 + 0.5 * c); q = c",
    "hub": "h ~ Binomial(2, 0.4); c ~ Bernoulli(0.2 + 0.3 * h, size=9)\n"
    "observe [1, 0, 1, 1, 0, 1, 0, 0, 1] ~ Bernoulli(0.2 + 0.5 * c); q = c + h",
    "plate in a sum": COINS + "observe ones(10) ~ Bernoulli(0.2 + 0.5 * c); q = sum(c)",
    "derived plate": "a ~ Binomial(1, 0.3, size=8); b ~ Bernoulli(0.6, size=8); observe a or b; q = a + b",
    "noisy or": COINS + "y ~ Bernoulli(1 - prod(1 - c * (1..10) / 11)); observe y; q = c",
    "noisy or by powers": COINS + "q ~ Bernoulli(1 - 0.9 * prod(((1..10) / 11) ^ c)); observe c[0] or c[3]",
    "noisy or observed": COINS + "observe 1 ~ Bernoulli(1 - 0.9 * prod(where(c, (1..10) / 11, 1))); q = c",
    "noisy and": COINS + "observe [0, 1] ~ Bernoulli(prod(1 - c * (1..10) / 11)); q = c",
    "factor": COINS + "factor sum(c * (1..10) / 7); factor -2 * (c[0] == c[9]); q = c",
    "lattice": "q ~ Bernoulli(0.4, size=(3, 3))\n"
    "factor 1 + 0.5 * sum(q[1:] == q[:2]) - sum(q[:, 1:] != q[:, :2]) / 3 - q[0, 0]",
    "grid": "g ~ Bernoulli(0.4, size=(3, 4)); observe sum(g, axis=0) > 0; q = sum(g, axis=1)",
    "transposed": "g ~ Bernoulli(0.4, size=(3, 3)); observe g or transpose(g); q = g @ g",
    "groups": "g ~ Binomial(2, 0.4, size=3); k = [0, 2, 2, 1, 0, 0]\n"
    "observe [1, 0, 1, 1, 0, 1] ~ Bernoulli((1 + g[k]) / 4); q = g",
    "chain": "T = [[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.3, 0, 0.7]]; z[0] ~ Categorical(T[0])\n"
    "for t in 1..6 { z[t] ~ Categorical(T[z[t - 1]]); observe t % 2 ~ Bernoulli((1 + z[t]) / 5) }\nq = z",
    "unlike sizes": "a ~ Bernoulli(0.3); b ~ Binomial(5, 0.4); c ~ Binomial(2, 0.5)\n"
    "v = [a, b, 2, c + a]; observe sum(v) > 5; q = v * reverse(v)",
    "random index": "a ~ Binomial(3, 0.3, size=4); i ~ DiscreteUniform(0, 3); observe a[i] > 1; q = a[3 - i]",
    "changepoint": "k ~ DiscreteUniform(0, 6)\n"
    "observe [0, 0, 1, 0, 1, 1] ~ Bernoulli(where(range(6) < k, 0.2, 0.7))\n"
    "q = range(6) < k",
    "branches": "a ~ Bernoulli(0.3); q = 0\n"
    "if a { b ~ Binomial(3, 0.5); observe b > 0; q = 6 / b } else { observe 1 ~ Bernoulli(0.4) }",
    "random count": "n ~ Binomial(4, 0.5); q = 0; for i in range(n) { q += sample(DiscreteUniform(1, 3)) }\n"
    "observe q != 3",
    "running total": "q = 0; for i in 1..6 { q = (3 * q + sample(DiscreteUniform(0, 3))) % 17 }\n"
    "observe q > 4",
    "shuffle": "q ~ Shuffle([1, 1, 2, 3, 5], k=4); observe q[0] < q[2]",
    "shuffles": "h ~ Shuffle(0..3, k=2, size=2); observe h[0, 0] != h[1, 1]; q = sum(h, axis=1)",
    "derangement": "p ~ Shuffle(range(5)); q = sum(p == range(5))",
    "hand": "h ~ Shuffle(range(8), k=4); observe any(h % 4 == 0); q = [sum(h // 4 == 1), max(h)]",
    "suits": "h ~ Shuffle(range(12), k=4); s = h // 4; observe sum(s == s[0]) == 2; q = h",
    "far cards": "h ~ Shuffle([1, 2, 2, 3, 4, 5]); observe h[5] < 3 and h[1] == 4; q = [h[0], h[3] * h[4]]",
    "pairs of cards": "h ~ Shuffle(range(9), k=4); r = h % 3; q = sum(r[:, None] == r)",
    "unused cards": "h ~ Shuffle(range(6), k=4); observe h[2] % 2; q = h[0] - h[1]",
    "card as a parameter": "h ~ Shuffle(range(6), k=3); q ~ Binomial(h // 2, 0.5); observe sum(q) == 2",
    "sorted rows": "d ~ Binomial(2, 0.4, size=(1, 7)); observe d[0, 0] > 0; q = sort(concat(d, 2 - d))",
    "longest run": COINS + "r = 0; q = 0; for v in c { r = r + 1 if v else 0; q = max(q, r) }",
    "multinomial": "q ~ Multinomial(4, [0.2, 0.3, 0.5]); observe q[0] < q[2]",
    "multinomials": "n ~ Binomial(2, 0.5); m ~ Multinomial(n, [0.2, 0.8], size=2); q = m[0] + m[1]",
    "mixture": "q ~ Mixture([0.3, 0.7], [Binomial(2, 0.5), DiscreteUniform(1, 3)], size=2)\n"
    "observe q[0] > q[1]",
    "observed mixture": "a ~ Bernoulli(0.5); q = a\n"
    "observe [0, 2, 1] ~ Mixture([0.3, 0.7], [Binomial(2, 0.2 + a / 2), DiscreteUniform(1, 3)])",
    "truncated": "q ~ Truncated(Binomial(6, 0.3), 2, 4); observe 1 ~ Hypergeometric(8, q, 3)",
    "strings": 'w ~ Categorical({"a": 0.2, "b": 0.3, "c": 0.5}, size=3)\n'
    'observe w[0] != w[1]; q = sum(w == "a")',
    "weights": "d ~ DiscreteUniform(1, 3, size=4); q ~ Categorical(weights=d); observe d[q] == 2",
}
MODES = {"plain": {}, "fused": {"fuse": True}, "fractions": {"fractions": True}}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", PROGRAMS)
def test_evidence_and_marginals_match_brute_force(name, mode):
    if mode == "fractions" and "factor" in PROGRAMS[name]:
        return
    truth = interpret(PROGRAMS[name])
    weights, (values,) = brute_force(truth, [node_of(truth, "q")])
    run = interpret(PROGRAMS[name], fractions=mode == "fractions")
    exact = enumerator(run, **MODES[mode])
    assert exact.log_evidence == pytest.approx(math.log(weights.sum()), abs=1e-10)
    for found, column in zip(
        marginals(exact, node_of(run, "q")), values.reshape(len(weights), -1).T, strict=True
    ):
        assert found == pytest.approx(distribution(column, weights / weights.sum()))


def joint(values, weights):
    table = Counter()
    for row, weight in zip(np.round(values.reshape(len(values), -1), 9).tolist(), weights):
        table[tuple(row)] += weight
    return table


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_mode_is_the_most_probable_joint_value(name):
    run = interpret(PROGRAMS[name])
    weights, (values,) = brute_force(run, [node_of(run, "q")])
    table = joint(values, weights)
    (mode,) = enumerator(run).most_probable([node_of(run, "q")])
    assert table[tuple(np.round(mode.ravel(), 9).tolist())] == pytest.approx(max(table.values()))


@pytest.mark.parametrize("name", PROGRAMS)
def test_draws_follow_the_posterior(name):
    run, count = interpret(PROGRAMS[name]), 2000
    weights, worlds = brute_force(run, run.draws)
    drawn = enumerator(run).sample(run.draws, count, np.random.default_rng(0))
    worlds, drawn = (np.hstack([each.reshape(len(each), -1) for each in side]) for side in (worlds, drawn))
    assert joint(drawn, np.ones(count)).keys() <= joint(worlds, weights).keys()
    products, drawn_products = (side[:, :, None] * side[:, None, :] for side in (worlds, drawn))
    mean = np.average(products, axis=0, weights=weights)
    error = np.sqrt(np.average((products - mean) ** 2, axis=0, weights=weights) / count)
    assert np.all(np.abs(drawn_products.mean(axis=0) - mean) <= 5 * error + 1e-9)


STRENGTHS = "s = sqrt(1..10) / 4\n" + COINS
NOISY = [
    "observe 1 ~ Bernoulli(1 - prod(1 - s * c))",
    "observe [0, 1] ~ Bernoulli(1 - 0.9 * prod([1 - s, reverse(s)] ^ c, axis=1))",
    "e ~ Bernoulli(prod(where(c, s, 1)), size=2); observe e[0] != e[1] or c[0]",
    "p = 1; for i in range(10) { if c[i] { p = p * s[i] } }; e ~ Bernoulli(1 - p); observe not e",
    "if c[0] { observe c[1] ~ Bernoulli(1 - exp(-0.1 - sum(s * c))) }",
]


@pytest.mark.parametrize("text", NOISY)
def test_a_product_taken_as_trials_gives_the_same_answers(text, monkeypatch):
    monkeypatch.setattr(lower, "_PRODUCT_CELLS", 32)
    run = interpret(STRENGTHS + text)
    weights, (causes,) = brute_force(run, [node_of(run, "c")])
    exact = enumerator(run)
    assert exact.base.schedule.largest < 500
    assert exact.log_evidence == pytest.approx(math.log(weights.sum()))
    found = [each.get(1.0, 0) for each in marginals(exact, node_of(run, "c"))]
    assert found == pytest.approx(np.average(causes, axis=0, weights=weights))


def test_a_noisy_or_of_many_causes():
    strengths = np.random.default_rng(0).random(200)
    text = "c ~ Bernoulli(0.01, size=200); observe 1 ~ Bernoulli(1 - prod(1 - s * c))"
    expected = math.log(1 - np.prod(1 - 0.01 * strengths))
    assert enumerator(interpret(text, {"s": strengths})).log_evidence == pytest.approx(expected)


@pytest.mark.parametrize(
    ("text", "chance"),
    [
        ("h ~ Shuffle(range(52), k=13); observe sum(h < 4) == 2", 6 * math.comb(48, 11) / math.comb(52, 13)),
        ("h ~ Shuffle(range(52), k=5); observe h // 13 == h[0] // 13", 5148 / 2598960),
        ("h ~ Shuffle(range(52), k=5); r = h % 13; observe sum(r[:, None] == r) == 13", 3744 / 2598960),
        ("h ~ Shuffle(range(52)); observe h[0] < 4 and h[51] < 4", 12 / (52 * 51)),
        ("p ~ Shuffle(range(12)); observe p != range(12)", 176214841 / math.factorial(12)),
        ("d ~ DiscreteUniform(1, 6, size=12); observe sort(d)[1] == 6", 61 / 6**12),
    ],
)
def test_classic_counts(text, chance):
    assert enumerator(interpret(text)).log_evidence == pytest.approx(math.log(chance))


@pytest.mark.parametrize(
    "total", ["q = sum(s * c)", "q = 0; for i in range(60) { q += s[i] * c[i] }"], ids=["array", "loop"]
)
def test_a_total_that_never_merges_is_refused_early(total, monkeypatch):
    monkeypatch.setattr(lower, "_HOPELESS_CELLS", 2**12)
    run = interpret(f"c ~ Bernoulli(0.5, size=60); {total}", {"s": np.random.default_rng(0).random(60)})
    with pytest.raises(TooLargeError) as refusal:
        Lowering(10**8, 46.0).tables([node_of(run, "q")])
    assert refusal.value.cells > 2**55


def test_an_event_beyond_the_listed_states_is_known_to_rest_on_a_cut_tail():
    exact = enumerator(interpret("n ~ Poisson(1); observe n > 100"))
    assert exact.log_evidence == -math.inf
    assert exact.truncated


def test_a_lattice_costs_only_its_width():
    text = "s ~ Bernoulli(0.5, size=(8, 8)); factor 0.5 * (sum(s[1:] == s[:7]) + sum(s[:, 1:] == s[:, :7]))"
    assert enumerator(interpret(text)).base.schedule.largest <= 2**12


def test_fractions_are_exact():
    run = interpret("d ~ DiscreteUniform(1, 6, size=3); observe sum(d) == 10; q = d[0]", fractions=True)
    exact = enumerator(run, fractions=True)
    (chances,) = exact.probabilities(exact.lowering.tables([node_of(run, "q")]))
    assert chances.tolist() == [Fraction(ways, 27) for ways in (4, 5, 6, 5, 4, 3)]
