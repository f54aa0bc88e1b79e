"""Random programs for quadrature, for `given=` a continuous value, and for the compiled sampler.

Each public maker gives the lines of a whole program. The evidence is weak, so that the reference's likelihood
weighting can check it. The first spelling has no `given=`: the others equal it by the tower rule.
"""

from differential.expressions import array, either
from differential.programs import Statements


class Continuous(Statements):
    def centre(self):
        return round(self.random.uniform(-1, 1), 2)

    def width(self):
        return round(self.random.uniform(0.4, 2), 2)

    def drawn(self, name, *parents):
        """A draw, perhaps also spelt as a function of a standard one."""
        c, s = self.pick(self.centre, *parents), self.width()
        rate = self.pick(s, *(f"({s} + abs({each}))" for each in parents))
        law, standard, function = self.pick(
            (f"Normal({c}, {s})", "Normal(0, 1)", f"{c} - {s} * $"),
            (f"Uniform({c}, {c} + {s})", "Uniform(0, 1)", f"{c} + {s} * $"),
            (f"Laplace({c}, {s})", "Laplace(0, 1)", f"{c} + {s} * $"),
            (f"Logistic({c}, {s})", "Uniform(0, 1)", f"{c} + {s} * logit($)"),
            (f"StudentT(9, {c}, {s})", "StudentT(9, 0, 1)", f"{s} * $ + {c}"),
            (f"Exponential({rate})", "Uniform(0, 1)", f"-log($) / {rate}"),
            (f"Gamma({s}, 2)", f"Gamma({s}, 1)", "$ / 2"),
            (f"Beta({s}, 1.5)", f"Beta(1.5, {s})", "1 - $"),
            ("LogNormal(0, 0.5)", "Normal(0, 0.5)", "exp($)"),
            (f"HalfNormal({s})", f"Normal(0, {s})", "abs($)"),
            (f"Weibull(1 + {s}, 1)", "Exponential(1)", f"$ ^ (1 / (1 + {s}))"),
            (f"Truncated(Normal({s}, 1), lower=0)", f"Truncated(Normal(0, 1), upper={s})", f"{s} - $"),
        )
        plain = f"{name} ~ {law}"
        return either(plain, plain, f"{name}_ ~ {standard}; {name} = {function.replace('$', f'{name}_')}")

    def form(self, names, depth):
        """A function of the draws, with kinks and jumps."""
        if not depth:
            return self.pick(*names)
        a, b, c = self.form(names, depth - 1), self.form(names, self.random.randrange(depth)), self.centre()
        return self.pick(
            either(f"({a} + {b})", f"({b} + {a})"),
            f"({a} - {self.width()} * {b})",
            f"({a} * {b})",
            either(f"max({a}, {b})", f"(-min(-{a}, -{b}))", f"({a} if {a} > {b} else {b})"),
            either(f"min({a}, {c})", f"({c} if {c} < {a} else {a})"),
            either(f"abs({a})", f"max({a}, -{a})"),
            either(f"tanh({a})", f"(2 * sigmoid(2 * {a}) - 1)"),
            either(f"({a} ^ 2)", f"({a} * {a})"),
            f"({a} if {b} > {c} else {c})",
            either(f"({a} if coin else {b})", f"(coin * {a} + (1 - coin) * {b})"),
            f"sqrt(1 + {a} ^ 2)",
        )

    def weak_evidence(self, names):
        a, c, s = self.form(names, self.pick(0, 1)), self.centre(), self.width()
        value, law = self.pick(
            (c, f"Normal({a}, 1 + {s})"),
            (c, f"Normal(0, 1 + abs({a}))"),
            (c, f"Laplace({a}, {s})"),
            (1, either(f"Bernoulli(sigmoid({a}))", f"Bernoulli(logit={a})")),
            (2, f"Poisson(0.5 + abs({a}))"),
        )
        return self.pick(
            either(f"observe {value} ~ {law}", f"factor logpdf({law}, {value})"),
            either(f"observe {value} ~ {law}", f"reading ~ {law}; observe reading == {value}"),
            f"if coin {{ observe 1 ~ Bernoulli(sigmoid({a})) }}",
            f"observe {a} > {self.centre()} + 0.001 or coin",
        )

    def small_model(self, names):
        lines = ["coin ~ Bernoulli(0.3)"]
        lines += [self.drawn(name, *names[:at]) for at, name in enumerate(names)]
        return lines + [self.weak_evidence(names) for _ in range(self.pick(0, 1, 1))]

    def event(self, names):
        """The odd threshold is none of the program's constants, so that no tie turns on round-off."""
        return f"{self.form(names, self.pick(0, 1))} > {self.pick(*names, 0)} + {self.centre() + 0.003:.3f}"

    def integral(self):
        names = self.pick("x", "x", "xy")
        a, event = self.form(names, self.pick(1, 1, 2)), self.event(names)
        b = f"tanh({self.pick(*names)})"
        asked = self.pick(
            either(f"P({event})", f"1 - P(not {event})", f"E({event})"),
            f"P({event} | coin)",
            f"P({event} {self.pick('and', 'or')} {self.event(names)})",
            f"E(tanh({a}))",
            f"E(min(abs({a}), {self.width()}))",
            either(f"Var(tanh({a}))", f"SD(tanh({a})) ^ 2"),
            f"Cov(tanh({a}), {b})",
            f"Quantile(x + {self.width()} * {b}, {self.pick(0.1, 0.3, 0.85)})",
            "LogEvidence()",
            "x",
        )
        return [*self.small_model(names), f"query {asked}"]

    def tower(self):
        signal = self.pick("Normal(x, 1)", "Normal(x + coin, 2)", "Logistic(tanh(x), 0.5)", "Poisson(abs(x))")
        signal = self.pick(signal, signal, "Exponential(1 + abs(x))", "Bernoulli(sigmoid(x))")
        value = self.pick("x", "tanh(x)", "(x > 0.503)", "min(abs(x), 1)", "coin")
        given = f"given={self.pick('y', 'y', 'y', '(y, coin)', 'y > 0.5')}"
        weight = "(y > 0.5)" if "0.5" in given else self.pick("tanh(y)", "(y > 0.5)", "1")
        plain, nested = self.pick(
            (f"E({value} * {weight})", f"E(E({value}, {given}) * {weight})"),
            (f"E((x > 0.503) * {weight})", f"E(P(x > 0.503, {given}) * {weight})"),
            (f"Var({value})", f"Var(E({value}, {given})) + E(Var({value}, {given}))"),
        )
        # A spelling is chosen at random, so the nested one is given most of the places.
        return [*self.small_model("x"), f"y ~ {signal}", f"query {either(plain, *[nested] * 9)}"]

    def effects(self, count):
        s = "spread"
        return self.pick(
            either(
                f"u ~ Normal(centre, {s}, size={count})",
                f"z ~ Normal(0, 1, size={count}); u = centre + {s} * z",
                f"u = zeros({count}); for j in 0..{count - 1} {{ u[j] ~ Normal(centre, {s}) }}",
            ),
            f"u ~ {self.pick('StudentT(9, ', 'Laplace(', 'Logistic(', 'Gumbel(')}centre, {s}, size={count})",
            either(
                f"z ~ Normal(0, {s}, size={count}); u = centre + cumsum(z)",
                f"u = zeros({count}); u[0] ~ Normal(centre, {s}); "
                f"for j in 1..{count - 1} {{ u[j] ~ Normal(u[j - 1], {s}) }}",
            ),
            f"z ~ Gamma(2 + 1 / {s}, 2 + 1 / {s}, size={count}); u = centre + log(z)",
            f"z ~ Beta(2 + {s}, 2 + exp(centre), size={count}); u = logit(z)",
        )

    def rows_of(self, count):
        """A few rows, each with the effect of one of the groups."""
        rows = self.pick(3, 4, 6)
        group = array(self.random.randrange(count) for _ in range(rows))
        eta = f"u[{group}] + slope * {array(self.centre() for _ in range(rows))}"
        law, datum = self.pick(
            (either(f"Bernoulli(sigmoid({eta}))", f"Bernoulli(logit={eta})"), lambda: self.pick(0, 1)),
            (either(f"Binomial(3, sigmoid({eta}))", f"Binomial(3, logit={eta})"), self.small),
            (either(f"Poisson(exp({eta}))", f"Poisson(log_rate={eta})"), lambda: self.pick(0, 1, 2)),
            (f"NegativeBinomial(2, sigmoid({eta}))", self.small),
            (f"Normal({eta}, 1 + spread)", self.decimal),
            (f"StudentT(4, {eta}, 1.5)", self.decimal),
            (f"Gamma(2, 1 + softplus({eta}))", self.size),
            (f"Weibull(1.5, 0.5 + softplus({eta}))", self.size),
            (f"LogNormal({eta}, 1.5)", self.size),
            (f"Beta(1 + softplus({eta}), 2)", self.share),
            (f"Logistic({eta}, 1)", self.decimal),
        )
        return f"observe {array(datum() for _ in range(rows))} ~ {law}"

    def hierarchy(self):
        count = self.pick(2, 3, 5)
        spread = self.pick("HalfNormal(0.7)", "Exponential(3)", "LogNormal(-1, 0.5)", "Uniform(0.1, 1)")
        lines = [f"centre ~ Normal({self.centre()}, 0.7)", f"spread ~ {spread}", "slope ~ Normal(0, 0.5)"]
        asked = ("E(u[0])", "E(spread)", "P(u[0] > u[1])", "Var(centre)", "slope", "LogEvidence()")
        queries = [f"query {each}" for each in self.random.sample(asked, 2)]
        return [*lines, self.effects(count), self.rows_of(count), *queries]
