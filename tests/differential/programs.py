"""Random well-formed programs, each in two spellings that mean the same."""

import itertools
import re
from random import Random
from typing import NamedTuple

from differential.draws import Draws
from differential.expressions import BOUNDED, LABELS, array, either
from differential.paths import Rules

KINDS = ("discrete", "conjugate", "almost conjugate", "mixed")
# For each kind of array: distributions that its elements can be parameters of, with values that they give.
ROWS = {
    "integers": [("Normal({}, 2)", "012"), ("Bernoulli(0.2 + 0.5 * ({} > 0))", "01")],
    "gaussians": [("Normal({}, 2)", "012"), ("Normal(1 - {} / 2, 1)", "012")],
    "shares": [("Bernoulli({})", "01"), ("Binomial(3, 1 - {})", "0123")],
    "rates": [("Poisson({})", "012"), ("Poisson(0.5 * {})", "01"), ("Exponential({})", "12")],
}
OTHERS = {
    "Bernoulli": "Bernoulli(0.3)",
    "Binomial": "Poisson(1)",
    "Exponential": "Gamma(2, 1)",
    "Normal": "Normal(1, 2)",
    "Poisson": "Dirac(0)",
}


class Program(NamedTuple):
    kind: str
    plain: str
    rewritten: str
    rules: Rules = Rules()


class Statements(Draws):
    hazardous = False

    def likelihood(self):
        """A distribution, and a maker of values that it can give."""
        prior = self.random.choice(self.priors) if self.kind != "discrete" else None
        bit, positive = (lambda: self.pick("1", "0")), (lambda: self.pick("1", "2", "3"))
        if prior == self.gaussian or (prior is None and self.chance(15)):
            return f"Normal({self.location()}, {self.spread()})", self.decimal
        if prior == self.gamma or (prior is None and self.chance(15)):
            r = self.rate()
            return self.pick(
                (either(f"Poisson({r})", f"Poisson(log_rate=log({r}))"), self.small),
                (either(f"Exponential({r})", f"Gamma(1, {r})", f"Exponential(scale=1 / {r})"), self.size),
                (self.pick(f"Gamma(2, {r})", f"Censored(Exponential({r}), upper=2)"), self.size),
                (either(f"Normal(0.5, precision={r})", f"Normal(0.5, 1 / sqrt({r}))"), self.decimal),
                (f"Normal({self.location()}, {self.spread()})", self.decimal),
            )
        p = self.probability()
        return self.pick(
            (either(f"Bernoulli({p})", f"Binomial(1, {p})", f"Bernoulli(logit=logit({p}))"), bit),
            (f"Binomial(3, {p})", self.small),
            (self.pick(f"Geometric({p})", f"NegativeBinomial(2, {p})"), positive),
            (self.three_way(), bit),
        )

    def observation(self):
        if self.chance(35 if self.kind == "discrete" else 10):
            c = self.boolean(self.pick(1, 2))
            return either(
                f"observe {c}", f"if not {c} {{ observe false }}", f"observe 1 ~ Bernoulli({c} + 0)"
            )
        if self.names(*ROWS) and self.chance(20 if self.kind == "discrete" else 50):
            return self.rows()
        if self.chance(8):
            return self.latent_rows()
        if self.kind == "conjugate" and self.names("gaussian") and not self.nested and self.chance(25):
            return self.equality()
        (law, datum), t = self.likelihood(), self.fresh("t")
        a, b = datum(), datum()
        if self.chance(30):
            return either(
                f"observe {a} ~ {law}; observe {b} ~ {law}",
                f"observe [{a}, {b}] ~ {law}",
                f"for {t} in [{a}, {b}] {{ observe {t} ~ {law} }}",
            )
        spellings = [f"observe {a} ~ {law}"] * 2 + [f"factor logpdf({law}, {a})"]
        # Under a branch, equality evidence would set a density against a mass, which means something else.
        if not self.nested:
            spellings += [f"{t} ~ {law}; observe {t} == {a}"] * 2
        return either(*spellings)

    def rows(self):
        """Three observations, each with a parameter of its own: at once, or in a loop."""
        kind = self.pick(*[kind for kind in ROWS if self.names(kind)])
        (law, datum), v, i = self.pick(*ROWS[kind]), self.pick(*self.names(kind)), self.fresh("i")
        y = array(self.pick(*datum) for _ in range(3))
        groups = self.pick("[0, 1, 2]", "[0, 0, 2]", "[2, 1, 1]", lambda: f"({self.integers(0)} % 3)")
        kept = f"{self.integers(0)}[{i}] != 1" if self.chance(25) else None
        one = f"observe {y}[{i}] ~ {law.format(f'{v}[{groups}[{i}]]')}"
        if kept:
            unrolled = "; ".join(f"{i} = {k}; if {kept} {{ {one} }}" for k in range(3))
            return either(unrolled, f"for {i} in 0..2 {{ if {kept} {{ {one} }} }}")
        return either(
            f"for {i} in 0..2 {{ {one} }}",
            f"observe {y} ~ {law.format(f'{v}[{groups}]')}",
            f"for ({i}, {i}_) in zip({y}, {groups}) {{ observe {i} ~ {law.format(f'{v}[{i}_]')} }}",
            f"observe concat({y}, [missing]) ~ {law.format(f'{v}[concat({groups}, [0])]')}",
        )

    def latent_rows(self):
        """Observations with a hidden label each, which is a mixture."""
        (first, datum), i, p = self.likelihood(), self.fresh("i"), self.probability()
        family = spell(first, lambda spellings: spellings[0]).partition("(")[0]
        second = OTHERS.get(family, first)
        y = array([datum(), datum()])
        return either(
            f"observe {y} ~ Mixture([{p}, 1 - {p}], [{first}, {second}])",
            f"for {i} in {y} {{ if sample(Bernoulli({p})) {{ observe {i} ~ {first} }} "
            f"else {{ observe {i} ~ {second} }} }}",
            f"{i}_ ~ Bernoulli({p}, size=2); "
            f"for {i} in 0..1 {{ observe {y}[{i}] ~ ({first} if {i}_[{i}] else {second}) }}",
        )

    def equality(self):
        """Evidence that an affine function of Gaussians has a value."""
        mean, sd, a, t = self.affine(), self.size(), self.decimal(), self.fresh("t")
        text = either(
            f"observe {a} ~ Normal({mean}, {sd}); $ = {a}",
            f"$ ~ Normal({mean}, {sd}); observe $ == {a}",
            f"{t} ~ Normal(0, 1); $ = {mean} + {sd} * {t}; observe {a} == $",
        )
        return self.bind("real", text)

    def hazard(self):
        """An operation that is invalid in some worlds, which may or may not have been ruled out."""
        x, k, self.hazardous = self.integer(), self.pick(0, 1, 2, 3), True
        risky = self.pick(f"6 // ({x} - {k})", f"[1, 0, 2][{x} + 1]", f"sample(Bernoulli({x} / 2))")
        guard = self.pick(f"observe {x} != {k}; ", f"observe 0 <= {x} <= 1; ", f"observe 0 <= {x} <= 1; ", "")
        return self.bind("integer", f"{guard}$ = {risky}")

    def assignment(self):
        return self.pick(
            lambda: self.bind("integer", f"$ = {self.integer(2)}"),
            lambda: self.bind("boolean", f"$ = {self.boolean(2)}"),
            lambda: self.bind("integers", f"$ = {self.integers(2)}"),
            lambda: self.bind("label", f"$ = {self.choice(lambda: self.pick(*LABELS))}"),
            self.update if self.kind != "discrete" else self.hazard,
        )

    def update(self):
        names = self.names("integer", "integers", "boolean", "index", "gaussian", "share")
        name = self.pick(*[name for name in names if not name.startswith("loop")] or [None])
        match self.scope.get(name):
            case "integer":
                return f"{name} {self.pick('+=', '=', '-=')} {self.integer()}"
            case "integers":
                return f"{name}[{self.random.randrange(3)}] = {self.integer()} + 0"
            case "boolean":
                return self.pick(f"{name} = {self.boolean()}", f"{name} ~ {self.coin()}")
            case "index":
                return f"{name} ~ {self.three_way()}"
            case "gaussian":
                return self.pick(f"{name} ~ Normal({self.location()}, 1)", f"{name} += {self.affine()}")
            case "share":
                return self.pick(f"{name} = 1 - {name}", f"{name} ~ Beta(3, 1)")
        return self.bind("integer", f"$ = {self.integer()}")

    def block(self, depth, last=None, **local):
        outer, nested = dict(self.scope), self.nested
        self.scope.update(local)
        self.nested = True
        lines = [self.statement(depth - 1) for _ in range(self.pick(1, 1, 2) - bool(last))]
        lines += [last()] if last else []
        self.scope, self.nested = outer, nested
        return "; ".join(lines)

    def branch(self, depth):
        test = self.boolean()
        if self.chance(40):
            return f"if {test} {{ {self.block(depth, self.random.choice((None, self.observation)))} }}"
        kind, laws = "index", self.three_way
        if self.kind != "discrete" and self.chance(50):
            kind, laws = self.pick(
                ("gaussian", lambda: f"Normal({self.location()}, {self.size()})"),
                ("share", lambda: f"Beta({self.pick(1, 2, 5)}, 2)"),
                ("rate", lambda: f"Gamma({self.pick(2, 5)}, 2)"),
            )
        a, b = (self.block(depth, lambda: f"$ ~ {laws()}") for _ in range(2))
        return self.bind(
            kind, either(f"if {test} {{ {a} }} else {{ {b} }}", f"if not {test} {{ {b} }} else {{ {a} }}")
        )

    def loop(self, depth):
        i, last = self.fresh("loop"), self.pick("1", "2", self.index)
        bound, start = self.fresh("n"), self.bind("integer", "$ = 0")
        total = start.split()[0]
        step = self.random.choice((self.observation, lambda: f"{total} += {self.integer()}", None))
        body = self.block(depth, step, **{i: "index"})
        spellings = [
            f"for {i} in 1..{last} {{ {body} }}",
            f"{bound} = {last}; {i} = 0; while {i} < {bound} {{ {i} += 1; {body} }}",
            f"{bound} = {last}; for {i} in 1..2 {{ if {i} <= {bound} {{ {body} }} }}",
        ]
        # A family that is bound in a loop's body would live on into the next round.
        return start if re.search(r"\w\[\w+\] ~", body) else f"{start}; {either(*spellings)}"

    def function(self):
        f, k, argument = self.fresh("f"), self.fresh("loop"), self.index()
        self.scope[k] = "index"
        test, early = self.boolean(), self.integer()
        # A function cannot bind outer names again, so it only draws and observes.
        outer, self.nested = dict(self.scope), True
        rest = f"{self.pick(self.observation, self.discrete, self.observation)}; RESULT {self.integer()}"
        self.scope, self.nested = outer, False
        del self.scope[k]
        called = f"def {f}({k}) {{ if {test} {{ return {early} }}; {rest.replace('RESULT', 'return')} }}"
        inlined = f"{k} = {argument}; if {test} {{ $ = {early} }} else {{ {rest.replace('RESULT', '$ =')} }}"
        if self.chance(30):
            other = self.boolean(0)
            return self.bind("integer", f"{called}; $ = {f}({argument}) + ({f}(1) if {other} else 0)")
        return self.bind("integer", either(f"{called}; $ = {f}({argument})", inlined))

    def search(self):
        """The first round in which a condition holds: a return from within a loop."""
        f, i = self.fresh("f"), self.fresh("loop")
        self.scope[i], self.nested = "index", True
        test, seen = self.boolean(), self.observation()
        del self.scope[i]
        self.nested = False
        text = either(
            f"def {f}() {{ for {i} in 0..1 {{ if {test} {{ return {i} }}; {seen} }}; return 2 }}; $ = {f}()",
            f"def {f}({i}) {{ if {i} == 2 or {test} {{ return {i} }}; {seen}; return {f}({i} + 1) }}; "
            f"$ = {f}(0)",
            f"$ = 2; for {i} in 0..1 {{ if $ == 2 {{ if {test} {{ $ = {i} }} else {{ {seen} }} }} }}",
        )
        return self.bind("index", text)

    def statement(self, depth):
        options = [self.observation, self.observation, self.update]
        if self.kind in ("discrete", "mixed"):
            options += [self.discrete, self.discrete, self.assignment]
        if self.kind != "discrete":
            options += [self.prior, self.observation, self.discrete, self.predictive]
        if depth > 0:
            options += [lambda: self.branch(depth), lambda: self.loop(depth)]
            options += [] if self.nested else [lambda: self.pick(self.function, self.search)]
        return self.pick(*options)

    def predictive(self):
        if self.names("rate") and self.chance(60):
            return self.bind("real", f"$ ~ Poisson({self.rate()})")
        return (
            self.bind("gaussian", f"$ ~ Normal({self.location()}, {self.spread()})")
            if self.gaussian in self.priors
            else self.discrete()
        )

    def query(self):
        """`?` marks the place for conditions."""
        x, y = self.quantity(), self.quantity()
        c = self.interval() if self.names(*BOUNDED) and self.chance(50) else self.boolean(self.pick(1, 2))
        chance = either(f"P({c}?)", f"P({c}?)", f"E({c}?)", f"1 - P(not {c}?)", f"{c}?")
        mean = either(f"E({x}?)", f"{x} + 0?", f"{x} + 0?", f"E([{y}, {x}]?)[1]", f"E({x} + {y}?) - E({y}?)")
        level = self.pick(0.31, 0.57, 0.83)
        a, b = self.integer(), self.integer(0)
        entropy = either(
            f"Entropy({a}, {b}?)",
            f"Entropy([{a}, {b}]?)",
            f"Entropy({b}?) + CondEntropy({a}, {b}?)",
            f"Entropy({a}?) + Entropy({b}?) - MutualInfo({a}, {b}?)",
        )
        return "query " + self.pick(
            chance,
            chance,
            mean,
            mean,
            either(f"Var({x}?)", f"Cov({x}, {x}?)", f"Var([{x}, {y}]?)[0]"),
            either(f"Cov({x}, {y}?)", f"Cov([{x}, {y}]?)[1, 0]", f"E({x} * {y}?) - E({x}?) * E({y}?)"),
            either(f"Quantile({x} + 0, {level}?)", f"Quantile([{x} + 0, {y}], {level}?)[0]"),
            entropy if self.kind == "discrete" else mean,
        )

    def queries(self):
        """`!` marks the place for an intervention."""
        asked = f"{self.query()}\n{self.query()}"
        bare = asked.replace("?", " |!")
        if not self.chance(30):
            return bare
        c = self.interval() if self.names(*BOUNDED) and self.chance(50) else self.boolean()
        return either(asked.replace("?", f" | {c},!"), f"observe {c}\n{bare}")


def intervene(queries, action):
    return (
        queries.replace("|!", f"| {action}").replace(",!", f", {action}")
        if action
        else re.sub(r"( \||,)!", "", queries)
    )


def spell(text, choose):
    count = 1
    while count:
        text, count = re.subn("«([^«»]*)»", lambda match: choose(match[1].split("¦")), text)
    return text


def reorder(lines, random):
    """Swap some neighbours of which neither binds a name that the other mentions."""

    def touches(a, b):
        bound = re.findall(r"(\w+)(?:\[[^\]]*\])? (?:~|[+-]?=) ", a)
        return any(re.search(rf"\b{name}\b", b) for name in bound if not name.isdigit())

    for i in range(len(lines) - 1):
        a, b = lines[i : i + 2]
        if not touches(a, b) and not touches(b, a) and random.randrange(2):
            lines[i : i + 2] = b, a
    return lines


def generate(random, kind):
    maker = Statements(random, kind)
    # The plain spelling sets this name. The other draws it, and then sets it with do(...).
    setting = maker.pick(0, 1, 2) if maker.chance(12) else None
    if setting is not None:
        maker.scope["loop_set"] = "index"
    lines = [maker.discrete() for _ in range(maker.pick(1, 2) - (kind in ("conjugate", "almost conjugate")))]
    if kind != "discrete":
        lines += [prior() for prior in maker.priors] + [maker.observation()]
    early = [maker.query().replace("?", "")] if setting is None and maker.chance(15) else []
    later = [maker.statement(maker.pick(1, 1, 2)) for _ in range(random.randint(1, 3))]
    evidence = ["query LogEvidence()"] if setting is None and maker.chance(50) else []
    queries = maker.queries()

    def written(choose, arrange, intervenes):
        parts = [arrange([spell(line, choose) for line in part]) for part in (lines, early, later)]
        start = "loop_set ~ DiscreteUniform(0, 2)" if intervenes else f"loop_set = {setting}"
        end = intervene(spell(queries, choose), intervenes and f"do(loop_set = {setting})")
        return "\n".join([*[start] * (setting is not None), *itertools.chain(*parts), *evidence, end])

    # Hypothesis would run out of choices if it made one for every spelling.
    speller = Random(random.randrange(2**16))
    intervenes = setting is not None and not maker.hazardous
    # An operation is valid or not according to the observations above it, so those must stay above it.
    arrange = list if maker.hazardous else lambda part: reorder(part, speller)
    rewritten = written(speller.choice, arrange, intervenes)
    return Program(kind, written(lambda spellings: spellings[0], list, False), rewritten)
