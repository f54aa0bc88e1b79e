"""Random programs on samples: censoring, order statistics, means and variances, and random sums.

Each public maker gives the lines of a whole program. The first spelling needs no `sort`, `var` or rounding.
"""

from itertools import combinations

from differential.expressions import array, either
from differential.loops import Loops


def ranked(rank, size):
    """The element of `x` that has some rank, from 0 for the least."""
    if rank in (0, size - 1):
        return either("max(x)" if rank else "min(x)", f"sort(x)[{rank}]")
    groups = (array(f"x[{i}]" for i in group) for group in combinations(range(size), rank + 1))
    return either(f"min({array(f'max({group})' for group in groups)})", f"sort(x)[{rank}]")


class Samples(Loops):
    def queries(self, *asked):
        return [f"query {each}" for each in self.random.sample(asked, 2)]

    def lifetimes(self, size):
        """A sample `x` with much of its mass between 0 and 2, whose law rests on `t`."""
        prior = self.pick(
            "t = 1",
            "t ~ Gamma(9, 8)",
            "t ~ Uniform(0.75, 1.5)",
            "t ~ Categorical({0.75: 0.4, 1.5: 0.6})",
        )
        law = self.pick(
            "Exponential(t)", "Gamma(2, 2 * t)", "Uniform(0, 2 * t)", "Normal(t, 1)", "LogNormal(0, t / 2)"
        )
        drawn = either(f"x ~ {law[:-1]}, size={size})", f"x = [sample({law}) for i in range({size})]")
        return [prior, drawn]

    def censoring(self):
        size, low, high = self.pick(1, 2, 3), self.pick(0.25, 0.5), self.pick(1, 1.25)
        step, scale = self.pick(0, 1), self.pick(2, -2)
        seen = self.pick(
            either(f"max(x) < {high}", f"x < {high}", f"not any(x >= {high})", f"min(-x) > -{high}"),
            either(f"min(x) > {low}", f"all(x > {low})", f"max(1 - 2 * x) < 1 - 2 * {low}"),
            f"min({scale} * x) > {scale * (low if scale > 0 else high)}",
            f"max(x) > {high}",
            either(f"{step} <= x[0] < {step + 1}", f"floor(x[0]) == {step}", f"ceil(x[0]) == {step + 1}"),
            either("min(x) > 0.5 and max(x) < 1.5", "round(x) == 1", "floor(x + 0.5) == 1"),
            either(
                f"x[0] > {low} and x[{size - 1}] < {high}", f"x[0] > {low}; observe x[{size - 1}] < {high}"
            ),
        )
        seen = self.pick(f"observe {seen}", f"observe {seen}", f"if c {{ observe {seen} }}")
        other = self.pick("", "", "observe 1 ~ Poisson(t)", "observe 1 ~ Normal(x[0], 1)")
        asked = ("E(t)", "P(c)", "E(x[0])", f"E(t * x[{size - 1}])", "P(x[0] > 0.75)", "LogEvidence()")
        return [*self.lifetimes(size), "c ~ Bernoulli(0.6)", seen, other, *self.queries(*asked)]

    def orders(self):
        size = self.pick(2, 3, 3, 4)
        a, b = (ranked(rank, size) for rank in sorted(self.random.sample(range(size), 2)))
        gap = self.pick(0.25, 0.5, 1)
        asked = self.pick(
            f"P({b} - {a} > {gap})",
            f"P({a} < {gap} and {b} > 1)",
            f"E({b} - {a})",
            f"E({self.pick(a, b)})",
            f"P({self.pick(a, b)} > t)",
            f"P({a} > {gap} / 2 | {b} < 1.5)",
            f"P(x[0] == {b})",
        )
        return [*self.lifetimes(size), f"query {asked}"]

    def moments(self):
        size = self.pick(3, 4, 6)
        mean = self.pick("m = 0.5", "m ~ Normal(0, 1)", "m ~ DiscreteUniform(0, 1)")
        sd = self.pick("s = 1", "s = 1.5", "s ~ Categorical({0.5: 0.3, 1.5: 0.7})")
        squares = "sum((x - mean(x)) ^ 2)"
        variance = either(
            f"{squares} / {size - 1}", "var(x)", "sd(x) ^ 2", f"var(x, ddof=0) * {size / (size - 1)}"
        )
        average = either(f"sum(x) / {size}", "mean(x)")
        asked = self.pick(
            f"P({variance} > {self.size()})",
            f"E({variance})",
            f"E({variance} * {average})",
            f"P({average} - m > sqrt({variance} / {size}))",
            f"P({average} > 0 and {variance} < 1)",
            f"P({variance} > s ^ 2 | {average} > 0)",
            "P(sum((x - m) ^ 2) > 3)",
        )
        drawn = either(f"x ~ Normal(m, s, size={size})", f"z ~ Normal(0, 1, size={size}); x = m + s * z")
        return [mean, sd, drawn, f"query {asked}"]

    def random_sums(self):
        count = self.pick(
            "DiscreteUniform(0, 3)", "Binomial(3, 0.4)", "Bernoulli(0.6)", "Truncated(Poisson(1), upper=3)"
        )
        rate = self.pick("r = 1", "r = 2", "r = 1 + n", "r ~ Gamma(9, 8)", "r ~ DiscreteUniform(1, 2)")
        law = self.pick("Exponential(r)", "Gamma(2, r)", "ChiSquared(2)", "Normal(1, r)")
        weight, start = self.pick(1, 1, 0.5, -1), self.pick(0, 0, 1)
        total = self.pick(
            either(
                f"total = {start}; for i in 1..n {{ x ~ {law}; total += {weight} * x }}",
                f"x ~ {law[:-1]}, size=n); total = {start} + {weight} * sum(x)",
                f"x ~ {law[:-1]}, size=3); total = {start} + sum(where([1, 2, 3] <= n, {weight} * x, 0))",
            ),
            f"x ~ {law}; total = {start}; for i in 1..n {{ total += {weight} * x }}",
            f"total = {start}; for i in 1..3 {{ x ~ {law}; if 3 - i < n {{ total += {weight} * x }} }}",
        )
        bound = start + weight * self.pick(1, 2)
        asked = (
            f"P(total > {bound})",
            f"P(total {self.pick('<=', '==', '>')} {start})",
            f"P(total < {bound} and n > 1)",
            f"E(n | total < {bound})",
            "E(total)",
            "Var(total)",
        )
        return [f"n ~ {count}", rate, total, *self.queries(*asked)]
