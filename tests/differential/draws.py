"""Random statements that draw variables."""

from differential.expressions import LABELS, Expressions, array, either


class Draws(Expressions):
    def __init__(self, random, kind):
        super().__init__(random, bent=kind in ("almost conjugate", "mixed"))
        self.kind, self.nested, self.endless = kind, False, False
        self.priors = random.sample((self.beta, self.gamma, self.gaussian), 3)[: self.pick(1, 1, 2)]

    def bind(self, kind, text):
        """`$` in the text stands for the new name."""
        name = self.fresh(kind[0])
        self.scope[name] = kind
        return text.replace("$", name)

    def coin(self):
        p = self.probability()
        return either(f"Bernoulli({p})", f"Binomial(1, {p})", f"Categorical([1 - {p}, {p}])")

    def three_way(self):
        shares = self.shares()
        if self.names("simplex"):
            return f"Categorical({self.pick(*self.names('simplex'))})"
        return self.pick(
            either(f"Categorical({array(shares)})", f"Categorical(weights={array(shares)} * 3)"),
            either("DiscreteUniform(0, 2)", "Empirical([2, 0, 1])", "BetaBinomial(2, 1, 1)"),
            lambda: f"Binomial(2, {self.probability()})",
            lambda: f"Categorical({self.choice(lambda: array(self.shares()))})",
            lambda: f"DiscreteUniform(0, {self.index()})",
            lambda: f"Binomial({self.index()}, {self.probability()})",
            lambda: f"Mixture([0.3, 0.7], [{self.coin()}, Dirac(2)])",
            lambda: f"({self.coin()} if {self.boolean(0)} else Hypergeometric(5, 2, 3))",
            lambda: f"Truncated(Poisson({self.sometimes_chosen(self.size)}), upper=2)",
        )

    def independent(self, kind, law):
        i = self.fresh("i")
        spellings = (
            f"$ ~ {law[:-1]}, size=3)",
            f"for {i} in 0..2 {{ $[{i}] ~ {law} }}; $ = values($)",
            f"$ = [sample({law}) for {i} in range(3)]",
            f"$ = zeros(3); for {i} in 0..2 {{ $[{i}] ~ {law} }}",
        )
        return self.bind(kind, either(*spellings))

    def chain(self, kind, start, step):
        """Three draws, each of whose distributions reads the one before as `PREVIOUS`."""
        i = self.fresh("i")
        first, second, looped = (step.replace("PREVIOUS", f"$_[{at}]") for at in (1, 2, f"{i} - 1"))
        body = either(f"for {i} in 2..3 {{ $_[{i}] ~ {looped} }}", f"$_[2] ~ {first}; $_[3] ~ {second}")
        return self.bind(kind, f"$_[1] ~ {start}; {body}; $ = values($_)")

    def discrete(self):
        labelled = ", ".join(f"{label}: {share}" for label, share in zip(LABELS, ("0.2", "0.5", "0.3")))
        step = f"Bernoulli({self.probability()} if PREVIOUS == 1 else {self.share()})"
        return self.pick(
            lambda: self.bind("boolean", f"$ ~ {self.coin()}"),
            lambda: self.bind("boolean", f"$ = sample({self.coin()}) == 1"),
            lambda: self.bind("index", f"$ ~ {self.three_way()}"),
            lambda: self.bind("index", f"$ ~ {self.three_way()}"),
            lambda: self.bind("label", f"$ ~ Categorical({{{labelled}}})"),
            lambda: self.independent("integers", f"Bernoulli({self.probability()})"),
            lambda: self.pick(
                lambda: self.chain("integers", self.coin(), step),
                lambda: self.bind("integers", f"$ ~ Bernoulli({self.several(self.probability)})"),
                lambda: self.bind("integers", f"$ ~ Shuffle({self.several(self.small)})"),
                lambda: self.bind("integers", f"$ ~ Multinomial(2, {self.simplex()})"),
                self.unbounded,
                self.grid,
            ),
        )

    def grid(self):
        """A count over a table of draws, which is an array, a family with two keys or one with labels."""
        i, j, p, q = self.fresh("i"), self.fresh("j"), self.probability(), self.share()
        a, b = f"$_{i}", f"$_{j}"
        text = either(
            f"{a} ~ Bernoulli({p}, size=2); {b} ~ Bernoulli({q}, size=2); $ = max({a}) + sum({b})",
            f"for {i} in 0..1 {{ for {j} in 0..1 {{ $_[{i}, {j}] ~ Bernoulli([{p}, {q}][{i}]) }} }}; "
            "$ = max($_[0, 0], $_[0, 1]) + $_[1, 0] + $_[1, 1]",
            f"$_ ~ Bernoulli([{p}, {q}], size=[2, 2]); $ = any($_[:, 0]) + sum($_, axis=0)[1]",
            f'for {i} in ["u", "v"] {{ {a}[{i}] ~ Bernoulli({p}); {b}[{i}] ~ Bernoulli({q}) }}; '
            f'$ = max({a}) + sum({b}[["v", "u"]])',
        )
        return self.bind("integer", text)

    def simplex(self):
        return self.name("simplex", otherwise=array(self.shares()))

    def unbounded(self):
        if self.endless or self.nested:
            return self.bind("integer", f"$ ~ DiscreteUniform(-1, {self.small()})")
        self.endless, f = True, self.fresh("f")
        waiting = either(
            "$ ~ Geometric(0.9)",
            "$ = 1; while sample(Bernoulli(0.1)) { $ += 1 }",
            "$ ~ NegativeBinomial(1, 0.9); $ += 1",
            f"def {f}() {{ if sample(Bernoulli(0.9)) {{ return 1 }}; return 1 + {f}() }}; $ = {f}()",
        )
        return self.bind("count", self.pick(waiting, f"$ ~ Poisson({self.rate()} / 4)"))

    def element(self, kind, plural):
        return self.bind(kind, f"; $ = {self.names(plural)[-1]}[{self.pick('0', '2', self.index)}]")

    def beta(self):
        a, b = self.sometimes_chosen(lambda: self.pick("2", "1", "3.5")), self.pick("2", "1", "4")
        if self.chance(20):
            return self.independent("shares", f"Beta({a}, {b})") + self.element("share", "shares")
        if self.chance(20):
            text = f"$_ ~ Dirichlet([{a}, {b}, 1.5]); $ = $_[{self.pick(0, 1)}]"
            text = self.bind("share", text)
            self.scope[text.split()[0]] = "simplex"
            return text
        law = self.pick(
            either(f"$ ~ Beta({a}, {b})", f"$_ ~ Beta({b}, {a}); $ = 1 - $_"),
            f"$ ~ Beta({a}, {b})",
            either("$ ~ Uniform(0, 1)", "$ ~ Beta(1, 1)"),
            f"$ ~ Mixture([0.4, 0.6], [Beta({a}, {b}), Beta(5, 2)])",
            f"$ ~ {self.pick('Uniform(0.2, 0.9)', 'Truncated(Beta(2, 2), 0.25)')}"
            if self.bent
            else "$ ~ Beta(2, 3)",
        )
        return self.bind("share", law)

    def gamma(self):
        shape, rate = self.pick("3", "4.5", "2"), f"2 * {self.sometimes_chosen(self.size)}"
        if self.chance(20):
            return self.independent("rates", f"Gamma({shape}, {rate})") + self.element("rate", "rates")
        if self.chance(15):
            return self.bind("variance", either("$ ~ InverseGamma(9, 8)", "$_ ~ Gamma(9, 8); $ = 1 / $_"))
        spellings = either(
            f"$ ~ Gamma({shape}, {rate})",
            f"$ ~ Gamma({shape}, scale=1 / ({rate}))",
            f"$_ ~ ChiSquared(2 * {shape}); $ = $_ / (2 * {rate})",
        )
        others = ("$ ~ LogNormal(0, 0.4)", "$ ~ HalfNormal(1.5)") if self.bent else ()
        return self.bind("rate", self.pick(spellings, spellings, f"$ ~ Exponential({rate})", *others))

    def spread(self):
        """The arguments of a Normal after its mean."""
        if self.names("variance") and self.chance(80):
            v = f"{self.size()} * {self.pick(*self.names('variance'))}"
            return either(f"sqrt({v})", f"var={v}", f"precision=1 / ({v})")
        sd = self.sometimes_chosen(lambda: self.pick("1", "2", "1.5"))
        return either(sd, f"var={sd} ^ 2", f"precision={sd} ^ -2")

    def gaussian(self):
        mean, sd = self.location(), self.size()
        covariance = "[[1, 0.5, 0], [0.5, 2, -0.5], [0, -0.5, 1]]"
        standardised = either(f"$ ~ Normal({mean}, {sd})", f"$_ ~ Normal(0, 1); $ = {mean} + {sd} * $_")
        return self.pick(
            lambda: self.bind("gaussian", f"$ ~ Normal({mean}, {self.spread()})"),
            lambda: self.bind("gaussian", standardised),
            lambda: self.bind(
                "gaussian", f"$ ~ {self.pick('Normal', 'Laplace') if self.bent else 'Normal'}(0, 1)"
            ),
            lambda: self.pick(
                lambda: self.independent("gaussians", f"Normal({mean}, {sd})"),
                lambda: self.chain("gaussians", f"Normal({mean}, 1)", f"Normal(PREVIOUS / 2, {sd})"),
                lambda: self.bind("gaussians", f"$ ~ MultivariateNormal([{mean}, 0, 1], {covariance})"),
                lambda: self.bind(
                    "gaussian", f"$ ~ Mixture([0.3, 0.7], [Normal({mean}, 1), Normal(1, {sd})])"
                ),
                lambda: self.bind("variance", "$ ~ InverseGamma(9, 8)"),
            ),
        )

    def prior(self):
        return self.pick(*self.priors)
