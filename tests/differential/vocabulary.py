"""Random programs for the less common families and functions, labelled draws, unknown gaps and policies.

Each public maker gives the lines of a whole program. The first spelling needs no `over=`, gap or `do`.
"""

from differential.expressions import LABELS, array, either
from differential.loops import Loops


class Vocabulary(Loops):
    def scalar_prior(self):
        return self.pick(
            "Gumbel(0, 0.5)",
            "Triangular(-1, 0.5, 2)",
            "PERT(-1, 0, 2)",
            "HalfStudentT(12, 1)",
            "VonMises(0, 2)",
            either("Normal(0.5, 1.5 / 1.6448536269514722)", "Normal(interval=[-1, 2])"),
            either(
                "LogNormal(0, log(2) / 0.6744897501960817 / 2)",
                "LogNormal(interval=[0.5, 2] ^ 0.5, mass=0.5)",
            ),
        )

    def families(self):
        cuts = self.pick(
            "c = [-1, 0.5]", "c ~ Ordered(Normal(0, 1, size=2))", "c ~ Ordered(Uniform([-2, -1], 1))"
        )
        k, y = self.pick(0, 1, 2), self.decimal()
        seen = (
            f"{k} ~ OrderedLogistic(x, c)",
            either(f"{k} ~ Categorical(weights=exp([0, x, c[0]]))", f"{k} ~ Categorical(logit=[0, x, c[0]])"),
            f"{y} ~ Gumbel(x / 2, 2)",
            either(f"{y} ~ VonMises(x, 1)", f"{y} + 4 * pi ~ VonMises(x - 2 * pi, 1)"),
            f"{y} ~ Triangular(-3, 2 * sigmoid(x) - 1, 3)",
            f"{y} ~ PERT(-3, c[0] / (1 + abs(c[0])), 2 + softplus(x))",
            f"{self.size()} ~ HalfStudentT(3, 0.5 + softplus(x))",
        )
        lines = [
            f"x ~ {self.scalar_prior()}",
            cuts,
            *(f"observe {each}" for each in self.random.sample(seen, 2)),
        ]
        lines.append("k ~ OrderedLogistic(x, c)")
        asked = ("E(x)", "P(x > 0.75)", "E(k)", "E(diff(c)[0] + x)", "LogEvidence()")
        return lines + [f"query {each}" for each in self.random.sample(asked, 2)]

    def matrices(self):
        scale = self.pick("[[1, 0], [0, 1]]", "[[2, 0.5], [0.5, 1]]")
        prior, spread = self.pick(
            (f"InverseWishart(12, 9 * {scale})", "cov"),
            (f"Wishart(9, {scale} / 9)", "precision"),
            (f"Wishart(9, {scale} / 9)", "cov"),
            (f"LKJ(2, {self.pick(2, 3.5)})", "cov"),
        )
        mean = self.pick(
            "m = [0.5, 0]",
            f"m ~ MultivariateNormal([0.5, 0], {spread}={self.size()} * M)",
            f"m ~ MultivariateStudentT(12, [0.5, 0], {scale})",
        )
        a, b = (array([self.decimal(), self.decimal()]) for _ in range(2))
        law = f"MultivariateNormal(m, {spread}=M)"
        seen = either(f"observe {a} ~ {law}; observe {b} ~ {law}", f"observe [{a}, {b}] ~ {law}")
        asked = (
            "E(M[0][1])",
            "E(M[1][1] + m[0])",
            "P(M[0][1] > 0.25)",
            "P(m[1] + M[0][0] > 1.1)",
            "LogEvidence()",
        )
        return [f"M ~ {prior}", mean, seen, *(f"query {each}" for each in self.random.sample(asked, 2))]

    def functions(self):
        lines = [self.discrete() for _ in range(2)]
        v, a, k = self.integers(1), self.integer(1), self.pick(0, 1)
        asked = (
            either(f"[1, 1, 2, 6][{a} % 4]", f"factorial({a} % 4)"),
            either(f"{v}[{k + 1}] - {v}[{k}]", f"diff({v})[{k}]"),
            either(f"{v}[2] - 2 * {v}[1] + {v}[0]", f"diff({v}, 2)[0]"),
            either(
                f"{v}[{k + 1}]",
                f"repeat({v}, 2)[{2 * k + 3}]",
                f"reshape(concat({v}, {v}), 2, -1)[1, {k + 1}]",
            ),
            either(f"2 * {v}[0] + {v}[2]", f"sum(repeat({v}, [2, 0, 1]))"),
            either(f"3 * {a}", f"matrix_power([[1, {a}], [0, 1]], 3)[0, 1]"),
            either(f"log(1 + exp({a} % 5))", f"softplus({a} % 5)"),
        )
        return lines + [f"query E({each})" for each in self.random.sample(asked, 3)]

    def tables(self):
        """A child's table, learnt from two columns of labels. A parent's gap is an unknown."""
        parents = [*self.random.sample(LABELS, 3), self.pick(*LABELS)]
        children = array(self.pick('"u"', '"v"') for _ in range(5))
        gap, labels = self.random.randrange(5), array(LABELS)
        law = 'Categorical({"a": 0.2, "b": 0.5, "c": 0.3})'
        column = [array([*parents[:gap], each, *parents[gap:]]) for each in ("unknown", "missing")]
        row = f'Dirichlet({{"u": {self.size()}, "v": 2}}'
        return [
            either(
                f"unknown ~ {law}; parent = {column[0]}; for e in {array(parents)} {{ observe e ~ {law} }}",
                f"parent = {column[1]}; observe parent ~ {law}",
                f"parent = {column[1]}; for i in 0..4 {{ observe parent[i] ~ {law} }}",
            ),
            either(f"for key in {labels} {{ p[key] ~ {row}) }}", f"p ~ {row}, over={array(parents)})"),
            either(
                f"for i in 0..4 {{ observe {children}[i] ~ Categorical(p[parent[i]]) }}",
                f"observe {children} ~ Categorical(p[parent])",
            ),
            f'query E(p[{self.pick(*LABELS)}]["u"])',
            self.pick(f'query P(parent[{gap}] == "a")', "query LogEvidence()"),
        ]

    def policy(self):
        lines = [self.discrete()]
        rule = self.boolean(1)
        chosen = f"(({rule}) or late)"
        natural, late = f"x ~ {self.coin()}", f"late ~ {self.coin()}"
        self.scope["x"] = "boolean"
        rest = f"y ~ Bernoulli(0.2 + 0.3 * x + 0.4 * {self.boolean(1)}); observe 1 ~ Bernoulli(0.3 + 0.5 * y)"
        asked = f"P(late != {self.boolean(1)}"
        return [
            *lines,
            either(
                f"{late}; x = {chosen}; {rest}; query {asked})",
                f"{natural}; {rest}; {late}; query {asked} | do(x = {chosen}))",
            ),
        ]
