"""Random programs about a pool of dice `d`, small enough for their worlds to be listed."""

import random

POOLS = [
    "d ~ DiscreteUniform(1, 4, size=5)",
    "d ~ Binomial(3, 0.3, size=5)",
    "d ~ DiscreteUniform(1, 2 + k, size=5)",
    "d ~ Binomial(3, (1 + k) / 5, size=5)",
    "d ~ DiscreteUniform(1, [2, 4, 2, 4, 3])",
    "e ~ Binomial(2, 0.4, size=5); d = e * e / 10 + k / 10",
    "e ~ Bernoulli(0.4, size=(5, 2)); d = 2 * e[:, 0] + e[:, 1] * (k > 0)",
    "def f() { return 1 + sample(Binomial(2, 0.6)) }; d = [f(), f(), 2, f(), f()]",
    "e ~ Binomial(2, 0.4, size=(2, 3)); d = concat(e[0], e[1, :2]); observe e[1, 2] > 0",
    "e ~ Binomial(2, 0.4, size=5); d = e + (k == 1); observe e[0] != 1",
    "e ~ Binomial(1, 0.4, size=6); d = e[1:] + e[:5]",
    "d ~ Shuffle([1, 1, 2, 3, 3, 4], k=5)",
    "d ~ Multinomial(2, [0.1, 0.2, 0.3, 0.2, 0.2])",
]
STATISTICS = [
    "sum(s[3:])",
    "s[1]",
    "s[4] - s[0]",
    "median(d)",
    "sum(s[1:] != s[:4])",
    "sum(s[:4] < s[1:]) + (s[3] <= s[1])",
    "max(s[1:] - s[:4])",
    "all(s[2:] - s[1:4] == 1)",
    "max(c)",
    "any(c == 3) and any(c == 2)",
    "sort(c)[3]",
    "c[1] * s[3] + c[2]",
    "sum([any(d == f) for f in 0..4])",
    "sum(d[:, None] == d)",
    "any([d[i] == d[j] for i in 0..4 for j in 0..4 if i < j])",
    "sum(d) - min(d)",
    "sum(d >= 2)",
    "sum(where(range(5) <= k, reverse(s), 0))",
    "s[k]",
    "min(s[3], 1 + k) + max(s[1], k)",
    "len(unique(d))",
    "cumsum(s)[2 + k]",
    "sort(reverse(s)[:3])[0]",
    "[3, 1, 4, 1, 5][floor(s[2]) % 5]",
    "s[2] + sample(Binomial(2, 1 / (2 + s[4])))",
]
MASKED = ["sort(where(range(5) < 3 + k, d, inf))[2]", "sum(where(range(5) < 3 + k, d, 0))"]
ASYMMETRIC = [
    "d[0]",
    "d[1] - d[3]",
    "sum(d * range(5))",
    "sum(d[1:] == d[:4])",
    "sort(d[1:])[1]",
    "argmax(d)",
]
EVIDENCE = [
    "",
    "observe {} >= 1",
    "observe {} != 2 or k == 1",
    "if k > 0 {{ observe {} < 3 }}",
    "observe 1 ~ Bernoulli(1 / (2 + abs({})))",
    "observe s[3:] > 1; observe {} != 3",
]


def program(seed):
    choose = random.Random(seed).choice
    forms = choose([STATISTICS, STATISTICS, STATISTICS + 2 * ASYMMETRIC, MASKED])
    return "\n".join(
        [
            "k ~ Binomial(2, 0.4)",
            choose(POOLS),
            "s = sort(d); c = [sum(d == f) for f in 0..4]",
            choose(EVIDENCE).format(f"({choose(forms)})"),
            f"q = [{choose(forms)}, {choose([*forms, 'k'])}]",
        ]
    )


ROWS = [
    "median(d, axis=1)",
    "sum(s[:, 1:], axis=1) - max(d, axis=1)",
    "sum(where(range(3) <= k, s, 0), axis=1)",
    "max(sum(d[:, None, :] == [[0], [1], [2]], axis=2), axis=1)",
    "s[:, 0] + reverse(s)[:, 2]",
    "d[:, 0] * s[:, 1] + [k, 1]",
    "sort(d, axis=0)[:, 1]",
]


def program_of_rows(seed):
    choose = random.Random(seed).choice
    chance = choose(["0.3", "(1 + k) / 5", "[[0.2], [0.7]]", "[0.2, 0.2, 0.7]"])
    evidence = choose(EVIDENCE[:-1]).format(f"sum({choose(ROWS)})")
    start = f"k ~ Binomial(2, 0.4); d ~ Binomial(2, {chance}, size=(2, 3)); s = sort(d)"
    return f"{start}\n{evidence}\nq = {choose(ROWS)}"
