"""Random programs of the kinds in which a wrong answer is easily given in silence.

Each public maker gives the lines of a whole program.
"""

from differential.expressions import LABELS, array, either
from differential.loops import Loops


class Edges(Loops):
    def map_of(self, values):
        """A map from the labels, whose spellings differ in the order of the keys."""
        entries = [f"{label}: {value}" for label, value in zip(LABELS, values)]
        return either(*(f"{{{', '.join(self.random.sample(entries, 3))}}}" for _ in range(2)))

    def maps(self):
        lines = self.outer_choices()
        p, q = (self.map_of(self.random.sample(("0.2", "0.3", "0.5"), 3)) for _ in range(2))
        order = array(self.random.sample(LABELS, 3))
        lines.append(f"a = {self.map_of(f'{self.integer(0)} + {i}' for i in range(3))}")
        lines.append(
            self.pick(
                f"b = {q}",
                f"b = {p} if {self.boolean(0)} else {q}",
                f"for key in {order} {{ b[key] ~ Bernoulli({p}[key]) }}",
                f"b = {{key: {q}[key] * 2 for key in {order}}}",
                f"b ~ Dirichlet({self.map_of((1, 2, 5))})",
            )
        )
        lines.append(f"c = {self.pick('a + b', 'b - a', 'a * b', f'b / {p}', f'where({p} > 0.25, a, b)')}")
        lines.append(f"label ~ Categorical(weights={p} * {q})")
        dot = either("(a @ b)", "(b @ a)", "sum(a * b)")
        quantities = (dot, f"(c @ {q})", "c[label]", f"c[{self.pick(*LABELS)}]", f"sum(a > {p} * 5)")
        asked = [f"query E({x})" for x in self.random.sample(quantities, 3)]
        return [*lines, *asked, f"query KL(Categorical({p}), Categorical({q}))"]

    def rare_event(self, x):
        """The lines that bind a name, and an event about it whose chance is far below round-off."""
        k, p = self.random.randint(14, 22), self.pick("0.05", "0.02", "0.1")
        law, bound = self.pick(("Normal(1, 2)", k + 2), ("Exponential(2)", k), ("Gamma(3, 2)", k + 5))
        waiting = either(
            f"{x} ~ Geometric(1 - {p})",
            f"{x} = 1; while sample(Bernoulli({p})) {{ {x} += 1 }}",
            f"def {x}_() {{ return 1 + {x}_() if sample(Bernoulli({p})) else 1 }}; {x} = {x}_()",
        )
        beyond = either(f"{x} > {k}", f"not {x} <= {k}", f"{x} == {k + 1} or {x} > {k + 1}")
        walk = f"{x} = 1; while 0 < {x} < 6 {{ {x} += 1 if sample(Bernoulli(0.0001)) else -1 }}"
        some = either(
            f"any({x})", f"sum({x}) > 0", f"not all({x} == 0)", f"max({x}) == 1", f"{x}[0] or {x}[1]"
        )
        crossing = either(
            f"{x} ~ Bernoulli(sf({law}, {bound}), size=2)",
            f"{x}_ ~ {law[:-1]}, size=2); {x} = {x}_ > {bound}",
        )
        counts = either(f"{x} ~ Poisson(0.75)", f"{x} = sample(Poisson(0.25)) + sample(Poisson(0.5))")
        return self.pick(
            (waiting, beyond),
            (waiting, f"{x} == {k}"),
            (counts, beyond),
            (f"{x} ~ Binomial(25, {self.sometimes_chosen(lambda: self.pick(p, '0.01'))})", beyond),
            (walk, f"{x} == 6"),
            (f"{x} ~ Bernoulli(1e-{k}, size=2)", some),
            (crossing, some),
        )

    def tails(self):
        lines = [f"c ~ Bernoulli({self.share()})"]
        self.scope["c"] = "boolean"
        made, event = self.rare_event("x")
        lines += [made, *self.pick([], [f"observe 1 ~ Bernoulli(0.9 if ({event}) else 0.25)"])]
        asked = (f"P({event})", f"P(({event}) and c)", f"P({event} | c)", f"E(3 * ({event}))")
        return lines + [f"query {one}" for one in self.random.sample(asked, 2)]

    def big_integers(self):
        lines = [
            f"a ~ DiscreteUniform({self.pick('1, 9', '-4, 4', '20, 26')})",
            "n ~ DiscreteUniform(33, 41)",
        ]

        def big():
            return self.pick(
                either("a ^ 22", "a ^ 11 * a ^ 11", "(a ^ 2) ^ 11"),
                either("3 ^ n", "3 * 3 ^ (n - 1)"),
                either("(2 ^ 60 + a)", "(a + 2 ^ 59 + 2 ^ 59)"),
                either("(a * 10 ^ 17 + n)", "sum([n, a * 10 ^ 17])"),
                either("(n ^ 6 * n ^ 6 - a)", "(prod([n ^ 6, n ^ 6]) - a)"),
                "(a ^ n + 1)",
                "(3 ^ n if a > 2 else 5 ^ n + a)",
            )

        m, k = self.pick(2, 7, 10, 23, 1000, -3), self.small()
        lines += [f"x = {big()}", f"y = {big()}", *self.pick([], [], [f"observe x % 5 != {k}"])]
        asked = (
            f"E(x % {m})",
            f"E((x {self.pick('+', '-', '*')} y) % {m})",
            f"P(x % n > {k})",
            f"P(x + {k} == x + a)",
            self.pick("P(x == y)", "P(x == 3 ^ 37 + 1)", "P(x != 2 ^ 60 + 3)"),
        )
        return lines + [f"query {one}" for one in self.random.sample(asked, 2)]

    def mass_or_density(self, i):
        """One datum, to which some worlds give mass and others density."""
        y, test = self.pick("0", "1", "1", "0.5"), self.boolean(0)
        mass = self.pick("Dirac(1)", "Bernoulli(0.25)", "Poisson(1)")
        density = self.pick("Normal(0, 1)", "Normal(1, 0.25)", "Uniform(-1, 2)", "Laplace(0, 1)")
        if self.chance(25):
            law = f"Mixture([0.3, 0.7], [{mass}, {density}])"
            test = "sample(Bernoulli(0.3))"
        else:
            law = f"({mass} if {test} else {density})"
        return either(
            f"observe {y} ~ {law}",
            f"y{i} ~ {law}; observe y{i} == {y}",
            f"if {test} {{ observe {y} ~ {mass} }} else {{ observe {y} ~ {density} }}",
            f"if {test} {{ y{i} ~ {mass} }} else {{ y{i} ~ {density} }}; observe y{i} == {y}",
            f"u{i} ~ {mass}; v{i} ~ {density}; y{i} = u{i} if {test} else v{i}; observe y{i} == {y}",
            f"def see{i}(d) {{ observe {y} ~ d }}; see{i}({law})",
        )

    def masses(self):
        self.scope.update(c="boolean", k="index")
        seen = [self.mass_or_density(i) for i in range(self.pick(1, 2, 3))]
        seen += [f"observe {self.boolean(0)}"] if self.chance(30) else []
        orders = either("\n".join(seen), "\n".join(self.random.sample(seen, len(seen))))
        return ["c ~ Bernoulli(0.4)", "k ~ Categorical([0.2, 0.3, 0.5])", orders, "query P(c)", "query E(k)"]

    def gaps(self):
        cells = [self.small(), self.small(), "missing", self.pick("missing", self.small)]
        self.random.shuffle(cells)
        known = array(cell for cell in cells if cell != "missing")
        lines = [f"y = {array(cells)}", self.pick("r ~ Gamma(3, 2)", "r ~ Empirical([0.5, 1, 2])")]
        law = self.pick("Poisson(r)", "Normal(r, 2)", "Binomial(3, r / (1 + r))")
        total = either("sum(y, skip_missing=true)", "sum(y[not is_missing(y)])", f"sum({known})")
        seen = (
            either(
                f"observe y ~ {law}",
                f"observe y[not is_missing(y)] ~ {law}",
                f"for e in y {{ if not is_missing(e) {{ observe e ~ {law} }} }}",
                f"for i in 0..3 {{ observe y[i] ~ {law} }}",
            ),
            f"observe {total} ~ Poisson(r * sum(not is_missing(y)))",
            "observe y - mean(y, skip_missing=true) ~ Normal(r * [1, 0, -1, 2], 2)",
            "observe is_missing(y) ~ Bernoulli(1 / (1 + r))",
        )
        reduction = self.pick("sum", "mean", "max", "min", "prod")
        scaled = either(f"{reduction}(y * r, skip_missing=true)", f"{reduction}({known} * r)")
        constant = f"{self.pick('median', 'max', 'mean')}(y, skip_missing=true)"
        asked = [f"query E(r * {constant})", f"query E({scaled} / 4)", "query LogEvidence()"]
        return lines + self.random.sample(seen, 2) + asked

    def multiple(self, x, c):
        """`c * x`, also written as a sum of like terms."""
        a = self.decimal()
        return either(
            f"({c} * {x})",
            f"({a} * {x} + ({c} - {a}) * {x})",
            f"(({c} + 1) * {x} - {x})",
            f"(({x} + other) * {c} - {c} * other)",
            f"(sum([{x}, {x}]) * {c} / 2)",
            f"([{x}, other, {x}] @ [{a}, 0, {c} - {a}])",
        )

    def like_terms(self):
        c = self.pick("1", "0.5", "0.25")
        term = self.multiple("x", c)
        prior, seen = self.pick(
            ("Normal(1, 2)", f"{self.decimal()} ~ Normal({term} + {self.multiple('x', self.decimal())}, 1)"),
            ("Gamma(3, 2)", f"{self.small()} ~ Poisson({term})"),
            ("Beta(2, 3)", f"{self.small()} ~ Binomial(3, {term})"),
            ("Uniform(0, 2)", f"1 ~ Normal({term}, 1)"),
        )
        other = self.pick("Normal(0, 1)", "Gamma(2, 1)", "Poisson(0.1)", "Laplace(0, 1)")
        asked = [f"query {operator}({self.multiple('x', self.decimal())})" for operator in ("E", "Var")]
        return [f"x ~ {prior}", f"other ~ {other}", f"observe {seen}", *asked, f"query P({term} > 0.2)"]
