"""Random discrete programs with loops, recursion, nested inference, arrays of random length and pools.

Each public maker gives the lines of a whole program. Every loop and recursion soon ends, in every world.
"""

from differential.expressions import either
from differential.programs import Statements, intervene


class Loops(Statements):
    def outer_choices(self):
        makers = (
            lambda: self.bind("boolean", f"$ ~ {self.coin()}"),
            lambda: self.bind("index", f"$ ~ {self.three_way()}"),
        )
        return [self.pick(*makers) for _ in range(self.pick(0, 1, 1))]

    def questions(self, *quantities):
        """Two queries about what the program computed, and sometimes others about anything."""
        lines = [self.evidence()] if self.chance(20) else []
        for _ in range(2):
            x, y, k = self.pick(*quantities), self.pick(*quantities), self.small()
            given = f" | {self.boolean(0)}" if self.chance(20) else ""
            asked = self.pick(
                either(f"E({x}{given})", f"{x} + 0{given}"),
                f"E({x}{given})",
                f"P({x} {self.pick('==', '>', '<=')} {k}{given})",
                self.pick(f"Var({x}{given})", f"Cov({x}, {y}{given})", f"E({x} * {y}{given})"),
            )
            lines.append(f"query {asked}")
        return lines + self.pick([], [], ["query LogEvidence()"], lambda: [intervene(self.queries(), None)])

    def evidence(self):
        return self.pick(
            f"observe {self.pick(0, 1)} ~ Bernoulli({self.choice(self.share)})",
            f"if {self.boolean(0)} {{ observe 1 ~ Bernoulli({self.share()}) }}",
            f"observe {self.boolean(0)} or sample(Bernoulli({self.pick(0, 0.5)}))",
            f"factor -0.5 * ({self.index()})",
        )

    def again(self):
        """The small chance of another round."""
        return self.sometimes_chosen(lambda: self.pick("0.1", "0.05", "0.125"))

    def state(self):
        lines = [f"s = {self.pick('0', '1', self.index)}", f"t = {self.pick(0, 0, 1)}", "n = 0"]
        self.scope["s"] = "index"
        if self.chance(25):
            self.scope[self.pick("t", "n")] = "count"
        return lines

    def move(self):
        return self.pick(
            lambda: f"s ~ {self.three_way()}",
            lambda: f"s = (s + sample({self.coin()})) % 3",
            lambda: f"s = {self.integer()} % 3",
        )

    def reward(self):
        return self.pick(
            either("t += s", "t = s + t"),
            f"t {self.pick('+=', '-=')} {self.boolean(0)}",
            f"if {self.boolean(0)} {{ t += 2 }}",
            f"t += sample({self.coin()})",
            self.pick("t = max(t, s)", "t = (2 * t + s) % 5", "t = s - t", "t += 0.5", "t = n"),
            f"if {self.boolean(0)} {{ t = 0 }} else {{ t += 1 }}",
        )

    def body(self, *exits):
        parts = [self.move(), self.reward(), "n += 1"]
        parts += [self.evidence()] if self.chance(35) else []
        parts += ["for j in 1..s { if sample(Bernoulli(0.5)) { break }; t += j }"] if self.chance(8) else []
        self.random.shuffle(parts)
        for _ in range(self.pick(0, 0, 1, 1, 2)):
            at, test = self.random.randrange(len(parts)), self.pick(self.boolean(0), "sample(Bernoulli(0.5))")
            parts.insert(at, f"if {test} {{ {self.pick('break', 'continue', *exits)} }}")
        return "; ".join(parts)

    def finished(self, lines):
        self.scope.update(t="integer", n="count")
        return lines + self.questions("t", "t", "n", "s", "(t - n)")

    def repeat(self, body):
        go, test = f"sample(Bernoulli({self.again()}))", self.boolean(0)
        return self.pick(
            either(f"while {go} {{ {body} }}", f"while true {{ if not {go} {{ break }}; {body} }}"),
            either(
                f"while n == 0 and s < 2 and sample(Bernoulli(0.25)) or {go} {{ {body} }}",
                f"while (true if n == 0 and s < 2 and sample(Bernoulli(0.25)) else {go}) {{ {body} }}",
            ),
            either(
                f"while {test} and {go} {{ {body} }}", f"while {go} {{ if not {test} {{ break }}; {body} }}"
            ),
            f"go = 1; while go {{ go = {go}; {body} }}",
            f"x = 2; while 0 < x < {self.pick(3, 4)} {{ x += -1 if sample(Bernoulli(0.03)) else 1; {body} }}",
        )

    def while_loop(self):
        lines = self.outer_choices()
        if self.chance(25):
            outer, start = dict(self.scope), "; ".join(self.state())
            loop = self.repeat(self.body("return t + 1", "return s"))
            self.scope = {**outer, "r": "integer"}
            call = self.pick("f()", "f()", "f() - f()", "max(f(), 1)")
            return [*lines, f"def f() {{ {start}; {loop}; return t }}", f"r = {call}", *self.questions("r")]
        lines += self.state()
        loop = self.repeat(self.body())
        wrapped = self.pick(f"if {self.boolean(0)} {{ {loop} }}", f"for round in 1..2 {{ {loop} }}")
        return self.finished([*lines, wrapped if self.chance(20) else loop])

    def random_range(self):
        lines = self.outer_choices()
        law = self.pick(
            f"Poisson({self.rate()} / 4)", "Geometric(0.9)", f"NegativeBinomial(2, 1 - {self.again()})"
        )
        lines += [f"m ~ {law}", *self.state()]
        self.scope.update({"i": "count"} if self.chance(40) else {})
        body = self.body()
        self.scope.pop("i", None)
        self.scope["m"] = "count"
        loop = either(
            f"for i in 1..m {{ {body} }}",
            f"for i in range(1, m + 1) {{ {body} }}",
            f"i = 0; while i < m {{ i += 1; {body} }}",
        )
        return self.finished([*lines, loop])

    def recursion(self):
        lines, argument = self.outer_choices(), self.pick("0", "2", self.index)
        self.scope["k"] = "index"
        base = self.pick("1", "k", "k + 1", f"{self.boolean(0)} + 0", f"sample({self.coin()})")
        a, b = (f"f({self.pick('k', '(k + 1) % 3', '0', f'sample({self.coin()})')})" for _ in range(2))
        linear = (
            f"1 + {a}",
            f"k + {a}",
            a,
            f"1 - {a}",
            f"({a} * 2 + 1) % 3",
            f"max(k, {a})",
            f"2 + g({self.index()})",
        )
        branching = (
            either(f"{a} + {b}", f"sum([{b}, {a}])"),
            f"1 + max({a}, {b})",
            f"({a} > 0 and {b} > 0) + 0",
            f"({a} + {b}) % 3",
            f"f({a} % 3)",
            f"min({a}, {b})",
        )
        step, stop = self.pick(*self.pick(linear, branching)), f"not sample(Bernoulli({self.again()} / 2))"
        if self.chance(20):
            stop, step = (
                "k == 0",
                self.pick("k + f(k - 1)", "f(k - 1) + f(sample(DiscreteUniform(0, k - 1)))"),
            )
        before, after = (f"{self.evidence()}; " if self.chance(25) else "" for _ in range(2))
        del self.scope["k"]
        body = either(
            f"if {stop} {{ return {base} }}; {after}return {step}",
            f"if {stop} {{ v = {base} }} else {{ {after}v = {step} }}; return v",
        )
        lines += ["def g(k) { return 0 if k == 1 else f(k) }", f"def f(k) {{ {before}{body} }}"]
        lines += [f"r = f({argument}){self.pick('', '', ' + f(1)')}"]
        self.scope["r"] = "integer"
        return lines + self.questions("r")

    def nested_inference(self):
        lines = self.outer_choices()
        outer = dict(self.scope)
        for name, inner in (("f", None), ("g", "f")):
            self.scope = {**outer, "k": "index"}
            draw = f"x ~ {self.three_way()}"
            self.scope["x"] = "index"
            seen = self.pick(self.evidence, "observe x <= k or sample(Bernoulli(0.25))")
            if inner:
                seen = self.pick(
                    f"y ~ Infer(f(x)); observe 1 ~ Bernoulli(0.9 if y == k else {self.share()})",
                    f"y = f(x); {seen}; x = (x + y) % 3",
                    "if k > 0 { y ~ Infer(g(k - 1)); factor -abs(x - y) }",
                    f"while sample(Bernoulli(0.1)) {{ x = (x + 1) % 3; {seen} }}",
                )
            lines.append(f"def {name}(k) {{ {draw}; {seen}; return {self.pick('x', 'x', '(x + k) % 3')} }}")
        self.scope = outer
        law = f"Infer({self.pick('f', 'g', 'g')}({self.index()}))"
        lines.append(either(f"r ~ {law}", f"r = sample({law})", f"d = {law}; r ~ d"))
        self.scope["r"] = "index"
        lines += self.pick(
            [],
            [either("observe 1 ~ Infer(f(r))", "observe sample(Infer(f(r))) == 1")],
            ["for i in 1..2 { r ~ Infer(f(r)) }"],
            ["while sample(Bernoulli(0.1)) { r ~ Infer(f(r)) }"],
            ["r = f(r)"],
        )
        return lines + self.questions("r")

    def summary(self, v):
        """A number from an array that may be empty."""
        k = self.small()
        return self.pick(
            either(f"sum({v})", f"sum(reverse({v}))", f"sum([e for e in {v}])"),
            either(f"sum({v} > {k})", f"len([e for e in {v} if e > {k}])"),
            either(f"len(unique({v}))", f"len(unique(sort({v})))"),
            f"sum(unique({v}))",
            f"sum(sort({v})[{self.pick(':1', ':2', '1:', '2:', '1:3', f':{self.index()}')}])",
            f"sum(reverse(sort({v}))[:{self.pick('2', self.index)}])",
            f"({self.pick('median', 'max', 'min', 'mean', 'last', 'argmax')}({v}) if len({v}) > 0 else -1)",
            f"{self.pick('median', 'max', 'min')}(concat({v}, [{k}]))",
            f"max([sum({v} == face) for face in 0..3])",
            self.pick(f"prod({v})", f"any({v} == {k})", f"all({v} > {k})", f"sum(cumsum({v}))"),
        )

    def random_arrays(self):
        lines = [*self.outer_choices(), f"k ~ {self.three_way()}"]
        self.scope["k"] = "index"
        lines.append(
            self.pick(f"v = {self.several(self.small)}", f"v ~ Bernoulli({self.probability()}, size=3)")
        )
        self.scope["v"] = "integers"
        for _ in range(self.pick(0, 1, 2)):
            at, value = self.index(), f"{self.integer()} + 0"
            assigned = self.pick(
                either(f"v[{at}] = {value}", f"v = [{value} if e == {at} else v[e] for e in 0..2]"),
                f"v[{at}] += {value}",
                f"v[v[{at}] % 3] ~ {self.coin()}",
                "for i in 1..2 { c ~ DiscreteUniform(0, 2); v[c] += i }",
                "while sample(Bernoulli(0.1)) { c ~ DiscreteUniform(0, 2); v[c] = 1 - v[k] % 2 }",
            )
            lines.append(f"if {self.boolean(0)} {{ {assigned} }}" if self.chance(25) else assigned)
        made = (
            "= v[:k]",
            "= v[k:]",
            "= v[v > 0]",
            "= unique(v)",
            "= concat(ones(k), v[:2])",
            "= (1..k) * v[0]",
        )
        lines.append(f"w {self.pick(*made, *[f'~ Binomial(2, {self.probability()}, size=k + 1)'] * 3)}")
        observed = "observe w % 2 ~ Bernoulli(0.7)"
        lines += self.pick([], [], [either("for e in w { observe e % 2 ~ Bernoulli(0.7) }", observed)])
        return lines + self.questions(self.summary("w"), self.summary("w"), self.summary("v"), "len(w)")

    def pool(self):
        lines = self.outer_choices()
        size = self.pick("3", "4", "5", "6", lambda: f"(2 + {self.index()})")
        law = self.pick(
            "DiscreteUniform(1, 3)", "Empirical([0, 1, 1, 4])", f"Binomial(2, {self.probability()})"
        )
        lines.append(
            either(
                f"d ~ {law[:-1]}, size={size})",
                f"d = [sample({law}) for i in 1..{size}]",
                f"def die() {{ return sample({law}) }}; d = [die() for i in 1..{size}]",
            )
        )
        # Some of these make the dice no longer exchangeable.
        changes = ("d = 3 - d", "d = d % 2", "observe d[0] > 0", "d = concat(d, [d[1]])", "d = d[d != 1]")
        lines += self.pick([], [], [self.pick(*changes)], [f"observe {self.summary('d')} != 1"])
        return lines + self.questions(*(self.summary("d") for _ in range(3)))
