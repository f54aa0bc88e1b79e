"""Random expressions that are valid in every world.

Text in the form `«a¦b»` has several spellings of one meaning, of which the first is the plainest.
Discrete numbers are multiples of a power of two, so that no comparison turns on round-off.
"""

import itertools

LABELS = ('"a"', '"b"', '"c"')
BOUNDED = ("gaussian", "share", "rate")  # the kinds that conditions put bounds on
LENGTH = 3  # of every array


def either(*spellings):
    return f"«{'¦'.join(spellings)}»"


def array(items):
    return f"[{', '.join(map(str, items))}]"


class Expressions:
    """`scope` maps each name that may be read to its kind. `bent` allows what breaks conjugacy."""

    def __init__(self, random, bent):
        self.random, self.bent, self.scope = random, bent, {}
        self._numbers = itertools.count()

    def fresh(self, stem):
        return f"{stem}{next(self._numbers)}"

    def pick(self, *options):
        """One of the options. Only the function that is picked is called."""
        option = self.random.choice(options)
        return option() if callable(option) else option

    def chance(self, percent):
        return self.random.randrange(100) >= 100 - percent

    def names(self, *kinds):
        return [name for name, kind in self.scope.items() if kind in kinds]

    def name(self, *kinds, otherwise):
        names = self.names(*kinds)
        return self.pick(*names, *names[-2:]) if names else self.pick(otherwise)

    def several(self, make):
        return array(make() for _ in range(LENGTH))

    def small(self):
        return str(self.random.randint(0, 3))

    def decimal(self):
        return self.pick("0.5", "1", "-0.5", "1.5", "0", "-1", "0.25")

    def size(self):
        return self.pick("1", "2", "0.5", "1.5")

    def share(self):
        return self.pick("0.5", "0.25", "0.7", "0.4", "0.9", "0.15")

    def shares(self):
        return self.pick(("0.2", "0.3", "0.5"), ("0.6", "0.1", "0.3"), ("0.5", "0", "0.5"))

    def index(self):
        return self.name("index", otherwise=lambda: f"({self.integer(0)} % {LENGTH})")

    def choice(self, make):
        """A value that depends on a discrete one."""
        if self.chance(30):
            return f"{self.several(make)}[{self.index()}]"
        if self.names("label") and self.chance(40):
            return f"{{{', '.join(f'{label}: {make()}' for label in LABELS)}}}[{self.label()}]"
        test, a, b = self.boolean(0), make(), make()
        return either(
            f"({a} if {test} else {b})",
            f"({b} if not {test} else {a})",
            f"where({test}, {a}, {b})",
            f"[{b}, {a}][{test} + 0]",
        )

    def sometimes_chosen(self, make):
        return self.choice(make) if self.names("boolean", "index", "label") and self.chance(35) else make()

    def label(self):
        return self.name("label", otherwise=lambda: f"{array(LABELS)}[{self.index()}]")

    def integer(self, depth=1):
        if depth <= 0 or self.chance(25):
            return self.name("integer", "index", "boolean", "count", otherwise=self.small)
        a, b, c = self.integer(depth - 1), self.integer(depth - 1), self.small()
        return self.pick(
            either(f"({a} + {b})", f"({b} + {a})", f"sum([{a}, {b}])"),
            either(f"({a} - {b})", f"(-{b} + {a})"),
            either(f"({a} * {b})", f"prod([{a}, {b}])"),
            f"({c} * {a} - 1)",
            f"({a} {self.pick('//', '%')} {self.pick(2, 3, -2)})",
            f"({c} // {a} if {a} != 0 else {b})",
            either(f"({a} ^ 2)", f"({a} * {a})"),
            either(f"abs({a} - {c})", f"max({a} - {c}, {c} - {a})"),
            either(f"min({a}, {b} + 1)", f"({a} if {a} < {b} + 1 else {b} + 1)"),
            lambda: self.choice(lambda: self.integer(depth - 1)),
            lambda: self.reduction(depth),
            lambda: self.reduction(depth) if self.names("integers") else a,
        )

    def reduction(self, depth):
        v, w, k = self.integers(depth - 1), self.integers(0), self.random.randrange(LENGTH)
        return self.pick(
            either(f"sum({v})", f"({v}[0] + {v}[1] + {v}[2])", f"last(cumsum({v}))"),
            either(f"{v}[{k}]", f"reverse({v})[{LENGTH - 1 - k}]", f"concat({w}, {v})[{LENGTH + k}]"),
            either(f"max({v})", f"sort({v})[2]", f"{v}[argmax({v})]"),
            either(f"sum({v} * {w})", f"({v} @ {w})"),
            either(f"sum({v}[1:])", f"(sum({v}) - {v}[0])"),
            f"{self.pick('argmin', 'argmax', 'min', 'prod')}({v})",
            f"sum({v} {self.pick('==', '>', '<=')} {self.integer(0)})",
            f"{v}[{self.index()}]",
            f"[{v}, {w}][{self.integer(0)} % 2, {self.index()}]",
        )

    def integers(self, depth=1):
        if depth <= 0:
            return self.name("integers", otherwise=lambda: self.several(lambda: f"{self.integer(0)} + 0"))
        v, w, a = self.integers(depth - 1), self.integers(0), self.integer(0)
        return self.pick(
            v,
            either(f"({v} + {a})", f"[item + {a} for item in {v}]"),
            either(f"({v} * {w})", f"[{v}[at] * {w}[at] for at in 0..2]"),
            f"{self.pick('sort', 'reverse', 'cumsum')}({v})",
            either(f"{v}[{w} % 3]", f"[{v}[item % 3] for item in {w}]"),
            f"where({v} > {a}, {w}, {self.small()})",
            f"({v} if {self.boolean(0)} else {w})",
        )

    def boolean(self, depth=1):
        if self.names(*BOUNDED) and self.chance(30 if self.bent else 4):
            return self.interval()
        if depth <= 0 and self.names("boolean") and self.chance(70):
            return self.pick(*self.names("boolean"))
        if self.names("label") and self.chance(25):
            label, (a, b, c) = self.label(), self.random.sample(LABELS, 3)
            return either(f"({label} != {a})", f"({label} in [{b}, {c}])", f"(not {label} == {a})")
        x, k = self.integer(depth), self.random.randint(0, 2)
        if depth <= 0 or self.chance(40):
            return self.pick(
                either(f"({x} > {k})", f"({x} >= {k + 1})", f"(not {x} <= {k})"),
                either(f"({x} == {k})", f"({k} <= {x} <= {k})", f"({x} in [{k}])"),
                either(f"({x} != {k})", f"({x} < {k} or {x} > {k})"),
                either(f"({k} <= {x} < {k + 2})", f"({x} in {k}..{k + 1})"),
                f"({x} {self.pick('<=', '==', '!=', '>')} {self.integer(0)})",
            )
        a, b = self.boolean(depth - 1), self.boolean(depth - 1)
        return self.pick(
            either(f"({a} or {b})", f"any([{a}, {b}])", f"(not (not {a} and not {b}))"),
            either(f"({a} and {b})", f"all([{a}, {b}])", f"({b} if {a} else false)"),
            either(f"({a} != {b})", f"({a} + {b} == 1)"),
            f"(not {a})",
            lambda: f"{self.pick('any', 'all')}({self.integers(0)} {self.pick('>', '<=', '!=')} {k})",
            lambda: f"(({x}, {a}) != ({k}, {b}))",
        )

    def interval(self):
        x = self.name(*BOUNDED, otherwise=None)
        low, high = self.pick((0.3, 0.8), (0.45, 0.9), (0.1, 0.6))
        if self.scope[x] == "gaussian" and self.chance(30):
            x = self.affine()
        return self.pick(
            either(f"({x} > {low})", f"(not {x} < {low})", f"(-2 * {x} < {-2 * low})"),
            either(f"({x} < {high})", f"({high} - {x} >= 0)"),
            either(f"({low} < {x} < {high})", f"({x} > {low} and {x} < {high})"),
            either(f"({x} < {low} or {x} > {high})", f"(not {low} < {x} < {high})"),
            f"({x} > {self.name(*BOUNDED, otherwise=None)} * 0.75)",
        )

    def probability(self):
        return self.sometimes_chosen(self._probability)

    def _probability(self):
        if self.names("gaussian") and self.bent and self.chance(30):
            return f"sigmoid({self.affine()})"
        if not self.names("share") or self.chance(15):
            return self.share()
        p, q = self.pick(*self.names("share")), self.pick(*self.names("share"))
        if self.bent and self.chance(50):
            return self.pick(f"({p} / 2)", f"({p} * {q})", f"(0.1 + 0.8 * {p})", f"(({p} + 1 - {q}) / 2)")
        return self.pick(p, p, either(f"(1 - {p})", f"(-{p} + 1)"))

    def rate(self):
        return self.sometimes_chosen(self._rate)

    def _rate(self):
        if not self.names("rate") or self.chance(15):
            return self.size()
        r, s, c = self.pick(*self.names("rate")), self.pick(*self.names("rate")), self.size()
        if self.bent and self.chance(50):
            return self.pick(f"({r} + {c})", f"({r} + {s})", f"sqrt({r})", f"sqrt({r} * {s})")
        return self.pick(r, either(f"({c} * {r})", f"({r} * {c} / 2 + {r} * {c} / 2)"), f"({r} / {c})")

    def affine(self):
        x, y = (self.name("gaussian", otherwise=self.decimal) for _ in range(2))
        a, b = self.decimal(), self.decimal()
        if self.names("gaussians") and self.chance(50):
            v = self.pick(*self.names("gaussians"))
            return self.pick(
                either(f"({v}[0] * {a} + {v}[2] * {b})", f"([{a}, 0, {b}] @ {v})"),
                either(f"mean({v})", f"(sum({v}) / 3)"),
                f"({v}[{self.index()}] + {x})",
                f"cumsum({v})[1]",
            )
        if self.bent and self.chance(35):
            other = self.name("share", "rate", otherwise="2")
            return self.pick(f"abs({x})", f"({x} * {y} / 4)", f"max({x}, {a})", f"({x} + {other})")
        return self.pick(
            x,
            either(f"({a} * {x} + {b})", f"({b} - {x} * -({a}))"),
            either(f"({x} + {a} * {y})", f"([1, {a}] @ [{x}, {y}])"),
            f"(({x} - {y}) / 2)",
            f"({x} + {self.name('boolean', 'index', otherwise=a)})",
            f"({x} * {self.name('boolean', 'index', otherwise=a)})",
        )

    def location(self):
        return self.sometimes_chosen(self.affine)

    def quantity(self):
        """A number to ask about."""
        continuous = self.names("gaussian", "share", "rate", "variance", "real")
        if not (continuous or self.names("gaussians")) or self.chance(20):
            return self.integer(self.pick(0, 1, 2))
        x, y = (self.pick(*continuous or [self.affine]) for _ in range(2))
        if self.names("shares", "rates", "simplex") and self.chance(40):
            v = self.pick(*self.names("shares", "rates", "simplex"))
            return self.pick(f"sum({v})", f"{v}[1]", f"({v}[0] * {v}[2])")
        return self.pick(x, x, x, self.location, f"({x} - 2 * {y})", f"({x} * {y})", f"(1 - {x} / 2)")
