import pickle

import numpy as np
import pytest
from compiler.comparison import assert_matches_tape
from inference.enumeration.worlds import brute_force
from interpreter.harness import interpret

from ppl.graph.tape import Tape
from ppl.graph.traverse import Substitution
from ppl.inference import compilation  # noqa: F401  (it registers the rules for sums)
from ppl.inference.enumeration.enumerator import values_at
from ppl.inference.enumeration.lowering.lower import Lowering
from ppl.inference.enumeration.marginalisation import Marginalisation

START = "x ~ Uniform(0, 1, size=3); y = [0.1, 1.2, -0.4, 0.8, 2.0, 0.3, 0.9, -1.0, 0.5]\n"
PROGRAMS = {
    "labels": "z ~ Bernoulli(x[0], size=9); observe y ~ Normal(x[1 + z], 1)",
    "labels in a loop": "for i in range(9) { z[i] ~ Categorical([x[0], 1 - x[0]])\n"
    "observe y[i] ~ Normal(x[z[i]], 1) }",
    "mixture": "observe y ~ Mixture([x[0], 1 - x[0]], [Normal(x[1], 1), Laplace(0, x[2])])",
    "branches": "for v in y { z ~ Bernoulli(x[0])\n"
    "if z { observe v ~ Normal(x[1], 1) } else { observe v ~ Normal(0, x[2]) } }",
    "hub": "h ~ Bernoulli(x[0]); z ~ Bernoulli(x[1] if h else 0.3, size=9); observe y ~ Normal(z * x[2], 1)",
    "chain": "T = [[x[0], 1 - x[0]], [1 - x[1], x[1]]]; z[0] ~ Categorical([0.5, 0.5])\n"
    "for t in 1..6 { z[t] ~ Categorical(T[z[t - 1]]); observe y[t] ~ Normal(x[2] * z[t], 1) }",
    "chain observed after": "z[0] ~ Bernoulli(0.5); for t in 1..8 { z[t] ~ Bernoulli(x[z[t - 1]]) }\n"
    "observe y ~ Normal(x[values(z) + 1], 1)",
    "changepoint": "k ~ DiscreteUniform(0, 9); observe y ~ Normal(where(range(9) < k, x[0], x[1]), x[2])",
    "count": "z ~ Bernoulli(x[0], size=9); observe 2.5 ~ Normal(sum(z) * x[1], x[2])",
    "selection": "z ~ Bernoulli(0.4, size=3); observe y ~ Normal(outer(y, [1, -1, 2]) @ (z * x), 1)",
    "clamped": "n ~ Binomial(4, x[0]); m ~ Binomial(n, x[1]); observe m == 2",
    "threshold": "z ~ Bernoulli(0.9 if x[0] > 0.5 else x[1]); observe 1 ~ Normal(z, x[2])",
    "coupling": "z ~ Bernoulli(0.3, size=6); factor x[0] * sum(z[1:] == z[:5]) - sum(z) / x[1] + x[2]",
    "constant": "z ~ Bernoulli(0.3); observe 1 ~ Normal(z, 1)",
    "noisy or": "z ~ Bernoulli(0.3, size=9)\n"
    "observe 1 ~ Bernoulli(1 - x[1] * prod(1 - z * x[0] * (1..9) / 9))",
}
PARTICLES = np.random.default_rng(0).uniform(0.2, 0.8, (4, 3))


@pytest.mark.parametrize("fuse", [False, True])
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_sum_and_its_gradient_match_brute_force(name, fuse):
    run = interpret(START + PROGRAMS[name])
    x = run.draws[0]
    summed = Marginalisation(Lowering(10**7, 46.0, False, fuse), run.evidence.terms())
    tape = pickle.loads(pickle.dumps(Tape([summed.log_weight], [x])))
    (found,), gradient = tape.differentiate([PARTICLES], [1.0])
    assert found == pytest.approx([np.log(brute_force(run, [], {x: at})[0].sum()) for at in PARTICLES])
    for axis, step in enumerate(1e-6 * np.eye(3)):
        above, below = (tape.run(len(PARTICLES), [PARTICLES + side * step])[0] for side in (1, -1))
        assert gradient[:, axis] == pytest.approx((above - below) / 2e-6, abs=1e-6)


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_particle_draws_from_its_own_conditional(name):
    run, repeats = interpret(START + PROGRAMS[name]), 1000
    x, *discrete = run.draws
    summed, count = Marginalisation(Lowering(10**7, 46.0), run.evidence.terms(), discrete), 2 * repeats
    tables = Tape(summed.inputs, [x]).run(count, [np.repeat(PARTICLES[:2], repeats, axis=0)])
    states = summed.op.upward(*tables).assignments(count, np.random.default_rng(1))
    drawn = values_at(summed.tables, summed.graph.clamped, states, count)
    for particle, at in enumerate(PARTICLES[:2]):
        weights, worlds = brute_force(run, discrete, {x: at})
        for found, values in zip(drawn, worlds):
            mean = np.average(values, axis=0, weights=weights)
            error = np.sqrt(np.average((values - mean) ** 2, axis=0, weights=weights) / repeats)
            own = found[particle * repeats : (particle + 1) * repeats]
            assert np.all(np.abs(own.mean(axis=0) - mean) <= 5 * error + 1e-9)


COMPILED = {
    "total": "z ~ Binomial(10, x[0], size=5); observe 30 ~ Normal(sum(z), 1 + x[1])",
    "wall": "z ~ Bernoulli(x[0], size=2); observe x[1:] > z / 2",
}


@pytest.mark.parametrize("text", COMPILED.values(), ids=COMPILED)
def test_the_compiled_sum_matches_the_tape(text):
    run = interpret(START + text)
    summed = Marginalisation(Lowering(10**7, 46.0, False, False), run.evidence.terms())

    def function(x):
        return [Substitution({run.draws[0]: x})(summed.log_weight)]

    assert not assert_matches_tape(function, PARTICLES).has_foreign_calls
